//! Refuses arguments that the upstream's parser could read differently from the gateway's, such as a repeated
//! key. Otherwise a rule could judge one value while the upstream uses another.

use crate::call::Failure;
use crate::catalog::Entry;
use crate::expr::MAX_VALUES;
use crate::snapshot::EntryPlan;
use crate::wire::json::{Json, Shallow, differs_only_by_case};

/// Checks the arguments only if a rule, an inspector or a tool's setting reads them. Otherwise they pass as they are.
pub fn refuse_if_ambiguous(entry: &Entry, plan: &EntryPlan, arguments: Option<&Json>) -> Result<(), Failure> {
    let tool = entry.tool.as_deref();
    let are_read =
        plan.rules_read_arguments || plan.is_inspected() || tool.is_some_and(|tool| tool.reads_arguments());
    let Some(arguments) = arguments.filter(|_| are_read) else { return Ok(()) };

    let max_values = if plan.rules_read_arguments { MAX_VALUES } else { 5 * MAX_VALUES };
    if arguments.has_more_values_than(max_values) {
        return Err(Failure::invalid_arguments(&format!(
            "they hold over {max_values} values, which is more than can be checked; send less at a time"
        )));
    }
    let arguments = Shallow::new(arguments.clone())?;
    let ambiguous = |reason: String| Err(Failure::invalid_params(format!("Invalid arguments: {reason}.")));
    if let Some(key) = arguments.repeated_key() {
        return ambiguous(format!("the key {key:?} is repeated or reserved; send each key once"));
    }
    match find_miscased(&arguments, tool.map_or(&[], |tool| &tool.declared_names), &plan.guarded_names) {
        Some(Miscased { key, meant }) => ambiguous(format!("the key {key:?} must be written {meant:?}")),
        None => Ok(()),
    }
}

/// A key that differs from a known name only in letter case, which Go's parser, for one, ignores.
struct Miscased {
    key: String,
    meant: String,
}

/// Finds a key that is a known name in another case. The schema's names (`declared`) count at this level only. Those
/// that rules read or `inject` sets (`guarded`) count at every level.
fn find_miscased(value: &Shallow, declared: &[String], guarded: &[String]) -> Option<Miscased> {
    if declared.is_empty() && guarded.is_empty() {
        return None;
    }
    let names = || declared.iter().chain(guarded).map(String::as_str);
    for (key, member) in value.members() {
        if !names().any(|name| name == key)
            && let Some(meant) = names().find(|name| differs_only_by_case(&key, name))
        {
            return Some(Miscased { key: key.into(), meant: meant.into() });
        }
        if let Some(miscased) = find_miscased(&member, &[], guarded) {
            return Some(miscased);
        }
    }
    value.items().find_map(|item| find_miscased(&item, &[], guarded))
}
