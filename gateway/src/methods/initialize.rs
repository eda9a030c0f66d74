//! `initialize` and `server/discover`: what the gateway says of itself, and of the upstreams behind it.

use super::unnamed::invoke_without_entry;
use crate::call::{CallResult, Outcome};
use crate::catalog::UpstreamCatalog;
use crate::catalog::names::common_starts;
use crate::config::{Discovery, UpstreamConfig};
use crate::pipeline::{CallContext, Record};
use crate::snapshot::{CatalogView, sees_skill};
use crate::tools::HOW_TO_SEARCH;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, apps, skills};

/// Claude Code reads only the first 2 KB of `instructions`, so a longer text starts by naming every upstream.
const MAX_UNCUT_LEN: usize = 2000;

/// Gives `instructions` and `extensions`. The door puts them in its revision's form.
pub async fn describe_server(mut context: CallContext, record: &mut Record) -> CallResult {
    context.wait_until_settled().await;
    let describe = async { Ok(Outcome::Result(description(&context.full_view(&ListKind::ALL).await))) };
    invoke_without_entry(&context, record, Box::pin(describe)).await
}

fn description(view: &CatalogView<'_>) -> Object {
    let is_visible = visible_upstreams(view);
    let upstreams: Vec<_> = (0..)
        .zip(view.snapshot.config().upstreams.values())
        .filter(|(route_id, upstream)| is_visible[*route_id] && !upstream.exposes_nothing())
        .filter_map(|(route_id, upstream)| Some((&**upstream, view.upstream_catalog(route_id)?)))
        .collect();
    let instructions = Some(instructions(view, &upstreams)).filter(|text| !text.is_empty());
    Object::new().with("extensions", extensions(&upstreams)).with_some("instructions", instructions)
}

fn instructions(view: &CatalogView<'_>, upstreams: &[(&UpstreamConfig, &UpstreamCatalog)]) -> String {
    let of_endpoint = view.named_endpoint().and_then(|endpoint| endpoint.instructions.as_ref());
    let mut parts: Vec<String> =
        of_endpoint.or(view.snapshot.config().instructions.as_ref()).cloned().into_iter().collect();
    if view.discovery() != Discovery::Full {
        parts.push(HOW_TO_SEARCH.into());
    }
    let heading = |upstream: &UpstreamConfig| match upstream.prefix() {
        "" => upstream.name.clone(),
        prefix => {
            let [start, _] = common_starts(ListKind::Tools, prefix, upstream.max_name());
            format!("{} (its tools start with `{start}`)", upstream.name)
        }
    };
    for (upstream, catalog) in upstreams {
        parts.extend(catalog.instructions.as_ref().map(|text| format!("## {}\n\n{text}", heading(upstream))));
    }
    let text = parts.join("\n\n");
    if text.len() <= MAX_UNCUT_LEN || upstreams.is_empty() {
        return text;
    }
    let names: Vec<_> = upstreams.iter().map(|(upstream, _)| upstream.name.as_str()).collect();
    format!("This gateway serves: {}. The tool `man` lists their tools.\n\n{text}", names.join(", "))
}

/// The extensions that the gateway serves for these upstreams. Any other is left out, since a client would send
/// methods that the gateway can't judge by policy.
fn extensions(upstreams: &[(&UpstreamConfig, &UpstreamCatalog)]) -> Object {
    let declared = |name| upstreams.iter().filter_map(move |(_, catalog)| catalog.extension(name));
    let has_apps = upstreams.iter().any(|(_, catalog)| catalog.has_apps);
    let of_apps = declared(apps::EXTENSION).next().or(has_apps.then_some(Json::EMPTY_OBJECT));
    let all_read_directories = declared(skills::EXTENSION)
        .all(|settings| settings.get(skills::DIRECTORY_READ).is_some_and(|flag| flag.is_true()));
    let of_skills = declared(skills::EXTENSION)
        .next()
        .map(|_| Object::new().with_some(skills::DIRECTORY_READ, all_read_directories.then_some(true)));
    Object::new().with_some(apps::EXTENSION, of_apps).with_some(skills::EXTENSION, of_skills)
}

/// By `RouteId`, whether the caller may know of the upstream: nothing is hidden, or they see one of its entries.
fn visible_upstreams(view: &CatalogView<'_>) -> Vec<bool> {
    let mut is_visible = vec![!view.is_filtered(); view.snapshot.config().upstreams.len()];
    if view.is_filtered() {
        for row in ListKind::ALL.into_iter().flat_map(|kind| view.all_rows(kind)) {
            if let Some(route_id) = row.route_id()
                && !is_visible[route_id]
            {
                is_visible[route_id] = view.sees(row);
            }
        }
        for (route_id, is_visible) in
            is_visible.iter_mut().enumerate().filter(|(_, is_visible)| !**is_visible)
        {
            let mut listed = view.upstream_catalog(route_id).into_iter().flat_map(|catalog| &catalog.skills);
            *is_visible = listed.any(|skill| sees_skill(view, route_id, skill));
        }
    }
    is_visible
}
