//! Skills as one caller sees them. A skill's files are resources, so the rules for resources decide.

use super::resource_owners::{resource_candidates, unlisted_resource};
use super::view::CatalogView;
use crate::catalog::{RouteId, uris};
use crate::wire::json::Json;
use crate::wire::revision::skills;

/// Whether the caller may know of the resource that an upstream calls `uri`.
pub fn sees_resource(view: &CatalogView<'_>, route_id: RouteId, uri: &str) -> bool {
    !view.is_filtered() || unlisted_resource(view, route_id, uri, uri).is_some_and(|row| view.sees(&row))
}

/// A skill's entry must list all of its files, so one that has a hidden file is hidden whole.
pub fn sees_skill(view: &CatalogView<'_>, route_id: RouteId, skill: &Json) -> bool {
    skills::uris(skill).all(|uri| sees_resource(view, route_id, &uri))
}

/// The skills of every upstream that the caller sees. One whose files would be read from another upstream gets
/// qualified URIs.
pub fn visible_skills<'a>(view: &'a CatalogView<'_>) -> impl Iterator<Item = Json> + 'a {
    let upstreams =
        (0..).zip(view.snapshot.routes().iter()).filter(|(_, route)| !route.config.exposes_nothing());
    upstreams.flat_map(move |(route_id, route)| {
        let listed = view.upstream_catalog(route_id).into_iter().flat_map(|catalog| &catalog.skills);
        listed.filter(move |skill| sees_skill(view, route_id, skill)).filter_map(move |skill| {
            let leads_here = |uri: String| {
                resource_candidates(view, &uri).first().is_some_and(|row| {
                    row.route_id() == Some(route_id) && *row.subject().upstream_name == uri
                })
            };
            if skills::uris(skill).all(leads_here) {
                return Some(skill.clone());
            }
            let qualify = |uri: &str| uris::qualify_in_place(&route.config.name, uri);
            let sees_qualified = |uri: String| {
                unlisted_resource(view, route_id, &uri, &qualify(&uri)).is_some_and(|row| view.sees(&row))
            };
            skills::uris(skill).all(sees_qualified).then(|| skills::with_uris(skill, qualify))
        })
    })
}
