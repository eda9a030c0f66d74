//! An upstream whose tools are scripts in the config. It only lists them: `scripts/` runs them.

use crate::catalog::{ListedEntry, Listing};
use crate::config::{ToolSettings, UpstreamConfig};
use crate::memory;
use crate::wire::json::{Json, Object};

/// The catalog adds the configured description and `params`, as it does for any tool.
pub fn listing(upstream: &UpstreamConfig, is_read_only: impl Fn(&ToolSettings) -> bool) -> Listing {
    let definition = |name| {
        let annotations = Object::new().with("readOnlyHint", is_read_only(&upstream.tools.for_tool(name)));
        let schema = Json::literal(r#"{"type":"object","properties":{}}"#);
        let definition =
            Object::new().with("name", name).with("inputSchema", schema).with("annotations", annotations);
        ListedEntry::from(definition.to_json())
    };
    Listing::of_tools(memory::uncharged(|| upstream.tools.names().map(definition).collect()))
}
