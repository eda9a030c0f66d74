//! Which requests may reach an upstream that keeps state for each client session.

use super::build::Snapshot;
use crate::catalog::Executor;
use crate::config::Isolation;
use crate::routing::Route;
use crate::wire::json::Object;
use crate::wire::revision::{ListKind, Method};

/// Whether a request may go to an upstream with `isolation: session`. In doubt, it may.
pub fn may_use_session_state(snapshot: &Snapshot, method: Method, params: &Object) -> bool {
    let named = |kind| snapshot.catalog.find(kind, &params.str("name").unwrap_or_default());
    let row = match method {
        Method::CallTool => match named(ListKind::Tools) {
            // `call_tool` reaches the upstream of the tool which its arguments name.
            Some(row) if row.subject().is_built_in() && !row.runs_a_script() => {
                match params.get("arguments").and_then(|inner| inner.string("name")) {
                    Some(name) => snapshot.catalog.find(ListKind::Tools, &name),
                    None => return false,
                }
            }
            row => row,
        },
        Method::GetPrompt => named(ListKind::Prompts),
        Method::ReadResource | Method::Subscribe => {
            snapshot.catalog.find(ListKind::Resources, &params.str("uri").unwrap_or_default())
        }
        Method::Complete | Method::GetSkill | Method::ReadDirectory => None,
        _ => return false,
    };
    let keeps_state = |route: &Route| route.config.isolation() == Isolation::Session;
    let routes = snapshot.routes();
    if row.is_some_and(|row| row.runs_a_script()) {
        return routes.iter().any(keeps_state);
    }
    match row.map(|row| row.executor) {
        Some(Executor::Upstream(route_id)) => routes
            .at(route_id)
            .is_some_and(|route| routes.chain(route, None).any(|hop| keeps_state(hop.route))),
        Some(Executor::Local { .. } | Executor::Connect(_) | Executor::Method) => false,
        // What the shared catalog lacks may be in a caller's own, or be a resource that nobody lists.
        None => (0..).zip(routes.iter()).any(|(route_id, route)| {
            keeps_state(route)
                && snapshot.upstream_catalog(route_id).is_none_or(|catalog| match method {
                    // An app calls its server's tools by their bare names.
                    Method::CallTool => catalog.has_apps,
                    Method::GetPrompt => false,
                    Method::Complete => catalog.has_resources() || !catalog.of(ListKind::Prompts).is_empty(),
                    _ => catalog.has_resources(),
                })
        }),
    }
}
