//! The console's layout, and the parts that its pages share.

use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};

use super::viewer::Viewer;
use crate::doors::pages::widgets::foreign_text;
use crate::doors::pages::{FormTargets, brand, document, html_response};

#[derive(Clone, Copy, PartialEq)]
pub struct ConsolePage {
    pub path: &'static str,
    title: &'static str,
    summary: &'static str,
}

pub const OVERVIEW: ConsolePage = ConsolePage {
    path: "/console",
    title: "Overview",
    summary: "One address for all the tools that you may use.",
};
pub const CONNECTIONS: ConsolePage = ConsolePage {
    path: "/console/connections",
    title: "Connections",
    summary: "The accounts that you have connected, and the clients that can act as you.",
};
pub const KEYS: ConsolePage = ConsolePage {
    path: "/console/keys",
    title: "Keys",
    summary: "For scripts and clients that can't sign in through a browser.",
};
const PAGES: [ConsolePage; 3] = [OVERVIEW, CONNECTIONS, KEYS];

impl ConsolePage {
    pub fn show(self, viewer: &Viewer, status: StatusCode, content: Markup) -> Response {
        self.show_with(viewer, status, FormTargets::OwnOrigin, content)
    }

    pub fn show_with(
        self,
        viewer: &Viewer,
        status: StatusCode,
        form_targets: FormTargets,
        content: Markup,
    ) -> Response {
        let site = &viewer.site;
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            div.console {
                header.sidebar { div {
                    a.brand href=(site.link(OVERVIEW.path)) { (brand(site)) }
                    nav aria-label="Console" {
                        @for page in PAGES {
                            a href=(site.link(page.path)) aria-current=[(page == self).then_some("page")] { (page.title) }
                        }
                    }
                    div.account {
                        span { (foreign_text(&viewer.label())) @if viewer.is_admin { " " span.tag { "admin" } } }
                        @if viewer.session.is_some() {
                            (form(viewer, "/console/sign-out", html! { button.compact { "Sign out" } }))
                        }
                    }
                } }
                main #content {
                    div { h1 { (self.title) } p.quiet { (self.summary) } }
                    (content)
                }
            }
        };
        html_response(status, form_targets, document(site, self.title, body))
    }
}

/// A form that `ConsoleForm` will accept.
pub fn form(viewer: &Viewer, path: &str, content: Markup) -> Markup {
    html! {
        form method="post" action=(viewer.site.link(path)) {
            input type="hidden" name="csrf" value=[viewer.csrf_token()];
            (content)
        }
    }
}

/// A row's last cell, with the button that ends what the row shows. `name` tells the buttons apart for a screen reader.
pub fn revoke_cell(viewer: &Viewer, path: &str, id: &str, name: &str) -> Markup {
    let content = html! {
        input type="hidden" name="id" value=(id);
        button.compact.danger aria-label={ "Revoke " (name) }  { "Revoke" }
    };
    html! { td.action { (form(viewer, path, content)) } }
}

pub fn panel(title: &str, summary: &str, content: Markup) -> Markup {
    html! {
        section.panel {
            header { h2 { (title) } p.quiet.small { (summary) } }
            (content)
        }
    }
}

/// A table whose last column holds each row's action.
pub fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        table {
            thead { tr {
                @for column in columns { th scope="col" { (column) } }
                th scope="col" { span.visually-hidden { "Action" } }
            } }
            tbody { (rows) }
        }
    }
}

/// Says that an action has worked.
pub fn confirmation(text: &str) -> Markup {
    html! { p.callout.good role="status" { (text) } }
}
