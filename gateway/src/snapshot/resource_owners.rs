//! Which upstream a URI belongs to. Unlike a tool's name, a URI has no upstream prefix, and needn't be in any list.

use std::sync::Arc;

use super::entry_plan::CatalogRow;
use super::view::CatalogView;
use crate::catalog::{Entry, RouteId, uris};
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

/// A row for each upstream that may have this resource, the likeliest first.
///
/// A URI that is listed, qualified or an app's has one owner. If the caller may see no owner, one hidden row is given, so that
/// the refusal is recorded with its rule.
pub fn resource_candidates(view: &CatalogView<'_>, uri: &str) -> Vec<CatalogRow> {
    let shared = &view.snapshot.catalog;
    let is_free_to_take = |upstream: &str| !is_kept_from(view, upstream, uri);
    if shared.find(ListKind::Resources, uri).is_none()
        && let Some(upstream) = shared.app_owner(uri).filter(|upstream| is_free_to_take(upstream))
    {
        let route_id = view.snapshot.routes().index_of(upstream);
        return route_id.and_then(|id| unlisted_resource(view, id, uri, uri)).into_iter().collect();
    }
    if let Some(row) =
        view.find(ListKind::Resources, uri).filter(|row| is_free_to_take(&row.subject().upstream))
    {
        return vec![CatalogRow::new(row.entry.clone(), row.executor)];
    }
    if let Some(qualified) = uris::unqualify(uri) {
        let route_id = view.snapshot.routes().index_of(&qualified.upstream);
        return route_id
            .and_then(|id| unlisted_resource(view, id, &qualified.uri, uri))
            .into_iter()
            .collect();
    }
    let visible_at = |route_id| unlisted_resource(view, route_id, uri, uri).filter(|row| view.sees(row));
    let has_skill = |route_id: &RouteId| {
        view.upstream_catalog(*route_id).is_some_and(|catalog| catalog.has_skill_at(uri))
    };
    let by_skill = (0..view.snapshot.config().upstreams.len()).filter(has_skill).find_map(visible_at);
    let mut templates = view.all_rows(ListKind::Templates).filter(|row| row.entry.can_expand_to(uri));
    let by_template = templates.find_map(|template| visible_at(template.route_id()?));
    if let Some(row) = by_skill.into_iter().chain(by_template).min_by_key(CatalogRow::route_id) {
        return vec![row];
    }
    let mut rows = Vec::new();
    for (route_id, route) in view.snapshot.routes().iter().enumerate() {
        if route.is_in_service()
            && let Some(catalog) = view.upstream_catalog(route_id)
        {
            let declares_resources = catalog.listing.capabilities.get("resources").is_some();
            rows.extend(unlisted_resource(view, route_id, uri, uri).map(|row| (declares_resources, row)));
        }
    }
    rows.sort_by_key(|(declares_resources, row)| {
        (is_delegated(view, &row.subject().upstream), !declares_resources)
    });
    let (visible, mut hidden): (Vec<_>, Vec<_>) =
        rows.into_iter().map(|(_, row)| row).partition(|row| view.sees(row));
    hidden.truncate(1);
    if visible.is_empty() { hidden } else { visible }
}

fn is_delegated(view: &CatalogView<'_>, upstream: &str) -> bool {
    view.snapshot.routes().named(upstream).is_some_and(|route| route.config.confinement.is_some())
}

/// Whether `upstream` is a delegated one that must not take this URI by listing it: the URI names another upstream, or
/// fits a template of one in the main file.
fn is_kept_from(view: &CatalogView<'_>, upstream: &str, uri: &str) -> bool {
    if !is_delegated(view, upstream) {
        return false;
    }
    match uris::unqualify(uri) {
        Some(qualified) => qualified.upstream != upstream,
        None => view
            .all_rows(ListKind::Templates)
            .any(|row| !is_delegated(view, &row.subject().upstream) && row.entry.can_expand_to(uri)),
    }
}

/// A row for the resource that an upstream calls `upstream_uri`, which a client asked for as `requested_uri`.
/// It has every name that the resource could be asked for by, so that rules judge all of them alike.
pub fn unlisted_resource(
    view: &CatalogView<'_>,
    route_id: RouteId,
    upstream_uri: &str,
    requested_uri: &str,
) -> Option<CatalogRow> {
    let upstream = &view.snapshot.routes().at(route_id)?.config;
    if !upstream.kind().is_mcp() || upstream.exposes_nothing() {
        return None;
    }
    let qualified = uris::qualify(&upstream.name, upstream_uri);
    if let Some(listed) =
        view.find(ListKind::Resources, &qualified).filter(|row| row.route_id() == Some(route_id))
    {
        return Some(CatalogRow::new(listed.entry.clone(), listed.executor));
    }
    let mut entry = Entry::new(ListKind::Resources, upstream, upstream_uri, Object::new(), None);
    let is_qualified_template_of_it = |template: &CatalogRow| {
        let subject = template.subject();
        template.route_id() == Some(route_id)
            && subject.name != subject.upstream_name
            && template.entry.can_expand_to(upstream_uri)
    };
    if requested_uri != upstream_uri || view.all_rows(ListKind::Templates).any(is_qualified_template_of_it) {
        let more = [
            qualified.into(),
            uris::qualify_opaquely(&upstream.name, upstream_uri).into(),
            uris::qualify_in_place(&upstream.name, upstream_uri).into(),
            requested_uri.into(),
        ];
        entry.subject.aliases = entry.subject.aliases.into_iter().chain(more).collect();
    }
    Some(view.snapshot.unlisted_row(Arc::new(entry)))
}

/// The URI by which a client reads the resource that an upstream calls `upstream_uri`, if the two differ.
///
/// That is so if the plain URI would be read from a different upstream, although this one has the resource too.
/// A link to what only another upstream has is left as it is.
pub fn exposed_uri(view: &CatalogView<'_>, route_id: RouteId, upstream_uri: &str) -> Option<String> {
    let own = view.upstream_catalog(route_id)?;
    if resource_candidates(view, upstream_uri).first()?.route_id() == Some(route_id) {
        return None;
    }
    let has_it = own.has_skill_at(upstream_uri)
        || own.of(ListKind::Tools).iter().any(|tool| tool.app_uri() == Some(upstream_uri))
        || own.of(ListKind::Templates).iter().any(|template| template.can_expand_to(upstream_uri))
        || own.of(ListKind::Resources).iter().any(|entry| *entry.subject.upstream_name == *upstream_uri);
    let upstream = &view.snapshot.routes().at(route_id)?.config.name;
    has_it.then(|| uris::qualify(upstream, upstream_uri))
}
