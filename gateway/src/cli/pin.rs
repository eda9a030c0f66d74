//! `pin`: shows how the definitions differ from the lock file, and accepts them.

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::{Arguments, CallerArgs};
use super::caller::CommandCaller;
use super::direct_upstreams::{self, DirectUpstreams};
use super::error::{CliError, CommandResult};
use super::output;
use crate::call::Failure;
use crate::catalog::pins::UpstreamPins;
use crate::catalog::{Listing, UpstreamCatalog};
use crate::config::PinKind;
use crate::routing::Route;
use crate::telemetry::{escape_invisible, secrets};
use crate::util::state_dir;

/// A definition that is not the one in the lock file.
#[derive(Serialize)]
struct PinDifference {
    upstream: String,
    kind: PinKind,
    /// The name of the tool or the prompt.
    tool: String,
    /// `new`, `changed` or `removed`.
    change: &'static str,
    before: Option<Value>,
    after: Option<Value>,
}

pub async fn run(arguments: &Arguments, only_compare: bool, flags: &CallerArgs) -> CommandResult {
    let mut upstreams = DirectUpstreams::new(arguments.load_with_discovery().await?)?;
    let no_pins = || CliError::Usage("the config names no lock file; add `pins: trunkline.lock`".into());
    let (settings, mut pins) =
        upstreams.runtime.config.pins.clone().zip(upstreams.runtime.pins.take()).ok_or_else(no_pins)?;
    if upstreams.runtime.config.connects_users() {
        upstreams.open_connections()?;
    }
    let caller = CommandCaller::new(flags, &upstreams.runtime.config).await?;
    for refused in &upstreams.runtime.config.refused {
        output::note(&format!(
            "warning: skipped, so its pins stay: {}",
            secrets::mask(&refused.error.to_string())
        ));
    }
    let routes = upstreams
        .runtime
        .routes
        .iter()
        .filter(|route| route.config.is_pinned() && !route.config.exposes_nothing());
    let listing = join_all(routes.map(async |route| (route, first_listing(route, &caller).await)));
    let mut differences = Vec::new();
    let mut unreached = Vec::new();
    for (route, listed) in output::waiting_for(output::UPSTREAMS, listing).await {
        let name = &route.config.name;
        let listing = match listed {
            Ok(listing) => listing,
            Err(failure) => {
                unreached.push(format!("{name} ({})", secrets::mask(failure.reason())));
                continue;
            }
        };
        for kind in PinKind::ALL.into_iter().filter(|kind| settings.covers(*kind)) {
            let locked = pins.of_upstream(name, kind);
            // This caller may not see everything, so the pins of what was not listed are kept.
            let mut listed_now =
                if route.config.has_catalog_by_caller() { locked.clone() } else { UpstreamPins::new() };
            listed_now.extend(UpstreamCatalog::pins_of(&route.config, &listing, kind));
            differences.extend(replace_pins(name, kind, locked, listed_now));
        }
    }
    let path = &settings.path;
    upstreams.close().await;
    if arguments.json {
        output::print(&json!({"changes": differences, "unreached": unreached}).to_string());
    } else {
        differences.iter().for_each(print_difference);
    }
    if !only_compare && (!differences.is_empty() || !path.0.exists()) {
        let written = state_dir::write_atomically(&path.0, pins.into_text().as_bytes(), 0o644);
        written.map_err(|error| CliError::Failed(format!("can't write {}: {error}", path.0.display())))?;
        output::note(&format!("Wrote {}.", path.0.display()));
    }
    if !unreached.is_empty() {
        let unreached = unreached.join(", ");
        return Err(CliError::Failed(format!(
            "these upstreams can't be listed, and keep their pins: {unreached}"
        )));
    }
    if differences.is_empty() {
        output::note("No tool differs from the lock file.");
    } else if only_compare {
        return Err(CliError::Failed(
            "the tools differ from the lock file; `trunkline pin` accepts them".into(),
        ));
    }
    Ok(())
}

/// An upstream's lists, from the first of its targets that answers.
async fn first_listing(route: &Route, caller: &CommandCaller) -> Result<Listing, Failure> {
    let mut listed = Err(Failure::unreachable("it has no target"));
    for target in &route.targets {
        listed = direct_upstreams::list(route, target, Some(caller)).await;
        if listed.is_ok() {
            break;
        }
    }
    listed
}

/// Replaces an upstream's pins, and gives what differs.
fn replace_pins(
    upstream: &str,
    kind: PinKind,
    locked: &mut UpstreamPins,
    listed_now: UpstreamPins,
) -> Vec<PinDifference> {
    let before = std::mem::replace(locked, listed_now);
    let tools: std::collections::BTreeSet<_> = before.keys().chain(locked.keys()).collect();
    let differ = |tool: &String| {
        let (old, new) = (before.get(tool), locked.get(tool));
        let change = match (old, new) {
            (Some(old), Some(new)) => (old.sha256 != new.sha256).then_some("changed")?,
            (None, _) => "new",
            (_, None) => "removed",
        };
        let [before, after] = [old, new].map(|pin| pin.map(|pin| pin.definition.clone()));
        Some(PinDifference { upstream: upstream.into(), kind, tool: tool.clone(), change, before, after })
    };
    tools.into_iter().filter_map(differ).collect()
}

fn print_difference(PinDifference { upstream, kind, tool, change, before, after }: &PinDifference) {
    let noun = if *kind == PinKind::Prompts { "the prompt " } else { "" };
    output::print(&escape_invisible(&format!("{change:7}  {upstream}: {noun}{tool}")));
    let members =
        |side: &Option<Value>| side.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
    let (old, new) = (members(before), members(after));
    let keys: indexmap::IndexSet<_> = new
        .keys()
        .chain(old.keys())
        .filter(|key| after.is_some() && *key != "name" && old.get(*key) != new.get(*key))
        .collect();
    for key in keys {
        for (sign, side) in [('-', &old), ('+', &new)] {
            if let Some(value) = side.get(key) {
                output::print(&escape_invisible(&format!("  {sign} {key}: {value}")));
            }
        }
    }
}
