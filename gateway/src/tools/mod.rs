//! The built-in tools, which the gateway runs itself. Each is an entry in the catalog, and its calls take the
//! same steps as any other. They need no policy rule, since they show only what the caller may use.

mod arguments;
mod call_tool;
mod hints;
mod local_tool;
mod man;
mod read_result;
mod run_script;
mod search_reply;
mod search_tools;

use std::borrow::Cow;
use std::sync::Arc;

pub use call_tool::unwrap_call_tool;
pub use hints::no_such_tool;
pub use local_tool::{LocalCall, LocalTool};
pub use search_tools::{HOW_TO_SEARCH, update_search_index};

use crate::catalog::{BuiltInEntry, Entry, Executor};
use crate::snapshot::{CatalogRow, CatalogView};
use crate::wire::json::Json;

/// The built-in tools, in the order in which they are listed. `Executor::Local` holds an index into this array.
pub const ALL: [&dyn LocalTool; 5] = [
    &man::Man,
    &search_tools::SearchTools,
    &call_tool::CallTool,
    &run_script::RunScript,
    &read_result::ReadResult,
];

pub fn catalog_entries() -> Vec<BuiltInEntry> {
    let entry = |(index, tool): (usize, &dyn LocalTool)| {
        // Going through `Value` drops the file's white space.
        let definition = Json::of(&Json::literal(tool.definition()).read::<serde_json::Value>()).object()?;
        Some(BuiltInEntry {
            entry: Arc::new(Entry::built_in(&definition.str("name")?, definition.clone())),
            executor: Executor::Local { index, need: tool.need() },
        })
    };
    ALL.into_iter().enumerate().filter_map(entry).collect()
}

/// Any entry's definition as one caller is shown it. `needs_object_schemas` is that of their `ClientInfo`.
pub fn definition_for<'a>(
    view: &CatalogView<'_>,
    row: &'a CatalogRow,
    needs_object_schemas: bool,
) -> Cow<'a, Json> {
    let definition = row.entry.definition_for(view.caller, needs_object_schemas);
    match row.executor {
        Executor::Local { index, .. } => {
            Cow::Owned(ALL[index].adapt_definition(definition.into_owned(), view))
        }
        _ => definition,
    }
}
