//! Whose tools a page shows: the viewer's own, or for an admin who asks with `as`, another user's.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use maud::{Markup, html};

use crate::call::{Caller, ClientInfo, Door, Request};
use crate::doors::console::error::Diverted;
use crate::doors::console::frame::TOOLS;
use crate::doors::console::known_users::known_user;
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::Notice;
use crate::doors::pages::widgets::foreign_text;
use crate::pipeline::CallContext;
use crate::snapshot::CatalogView;
use crate::wire::json::Object;
use crate::wire::revision::{ListKind, Method};

pub struct Perspective {
    pub caller: Arc<Caller>,
    /// The value of `as`. With it, the page is read-only.
    pub other_user: Option<String>,
}

impl Perspective {
    pub fn own(viewer: &Viewer) -> Perspective {
        Perspective { caller: viewer.account_holder(), other_user: None }
    }

    pub async fn of(viewer: &Viewer, query: &PageQuery) -> Result<Perspective, Diverted> {
        let Some(name) = query.get("as") else { return Ok(Perspective::own(viewer)) };
        viewer.require_admin()?;
        let caller = known_user(viewer, name).await?.ok_or_else(|| {
            let advice = "The gateway knows those who have signed in, have a key, or are in the call log. For anyone else, run `trunkline explain --claims`.";
            let notice = Notice::new(StatusCode::NOT_FOUND, "That user is not known here", advice);
            Diverted::to(&viewer.site, notice.leading_to("Back to the tools", TOOLS.path))
        })?;
        Ok(Perspective { caller: Arc::new(caller), other_user: Some(name.into()) })
    }

    /// The query parameter that keeps this perspective in a link.
    pub fn parameter(&self) -> (&'static str, &str) {
        ("as", self.other_user.as_deref().unwrap_or_default())
    }

    /// A context in which nothing is counted or called.
    pub fn dry_run(&self, viewer: &Viewer, params: Object) -> CallContext {
        let client = ClientInfo::plain(Door::Console, HeaderMap::new());
        let request = Request::new(self.caller.clone(), client, Method::CallTool, params);
        viewer.site.doors.gateway().dry_run(viewer.site.snapshot.clone(), request)
    }

    /// A list of a user's own can only be had with their token, so another user's view has none.
    pub async fn view<'a>(&self, context: &'a CallContext) -> CatalogView<'a> {
        match self.other_user {
            Some(_) => context.shared_view(),
            None => context.full_view(&[ListKind::Tools]).await,
        }
    }

    pub fn banner(&self, viewer: &Viewer) -> Markup {
        let snapshot = &viewer.site.snapshot;
        let routes = snapshot.caller_catalog_routes.iter().filter_map(|id| snapshot.routes().at(*id));
        let unlisted: Vec<_> = routes.map(|route| route.config.name.as_str()).collect();
        html! {
            @if self.other_user.is_some() {
                p.callout {
                    "This is what " strong { (foreign_text(&self.caller.label())) } " may use. Nothing here calls a tool, or uses a token of theirs. "
                    @if !unlisted.is_empty() { "So it lacks the tools of " (unlisted.join(", ")) ", which are listed for each user. " }
                    a href=(viewer.site.link(TOOLS.path)) { "Back to your own tools" }
                }
            }
        }
    }
}
