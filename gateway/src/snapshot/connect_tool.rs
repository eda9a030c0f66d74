//! The tool `<prefix>__connect`, which stands for an MCP upstream until its user has connected their account.

use std::sync::Arc;

use crate::catalog::{BuiltInEntry, Entry, Executor, ListedEntry, RouteId, Tool};
use crate::config::UpstreamConfig;
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

pub fn connect_tool(route_id: RouteId, upstream: &UpstreamConfig) -> BuiltInEntry {
    let name = &upstream.name;
    let description = format!(
        "Connects the user's own {name} account. Call it when they want anything from {name}: its tools appear only once \
         they have connected, which they do once, in their browser."
    );
    let mut definition = Object::new()
        .with("name", "connect")
        .with("description", description)
        .with("inputSchema", Json::literal(r#"{"type":"object","properties":{}}"#))
        .with("annotations", Json::literal(r#"{"readOnlyHint":true,"openWorldHint":false}"#));
    // The upstream's own settings for tools, such as `inject` under a glob, are not meant for this one.
    let listed = ListedEntry::from(definition.to_json());
    let tool = Tool::new(&UpstreamConfig::default(), "connect", &listed, &mut definition).ok();
    let entry = Entry::new(ListKind::Tools, upstream, "connect", definition, tool);
    BuiltInEntry { entry: Arc::new(entry), executor: Executor::Connect(route_id) }
}
