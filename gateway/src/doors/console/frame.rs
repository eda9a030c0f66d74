//! The console's layout, and the parts that its pages share.

use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};

use super::viewer::Viewer;
use crate::doors::pages::widgets::foreign_text;
use crate::doors::pages::{FormTargets, brand, document, html_response};

/// One entry of the navigation, and the page that it leads to.
#[derive(Clone, Copy, PartialEq)]
pub struct ConsolePage {
    pub path: &'static str,
    title: &'static str,
    summary: &'static str,
    /// An SVG path, stroked in a box of 20 by 20.
    icon: &'static str,
}

pub const OVERVIEW: ConsolePage = ConsolePage {
    path: "/console",
    title: "Overview",
    summary: "One address for all the tools that you may use.",
    icon: "M3 3h5.5v7H3zM11.5 3H17v4h-5.5zM11.5 10H17v7h-5.5zM3 13h5.5v4H3z",
};
pub const TOOLS: ConsolePage = ConsolePage {
    path: "/console/tools",
    title: "Tools",
    summary: "Find a tool, read its manual, and try it.",
    icon: "M2.5 7h15v9.5h-15zM7 7V4h6v3M2.5 11.5h15M7 10v3M13 10v3",
};
pub const APPROVALS: ConsolePage = ConsolePage {
    path: "/console/approvals",
    title: "Approvals",
    summary: "Calls that run only once a person agrees.",
    icon: "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15zM6.8 10.2l2.2 2.2 4.2-4.6",
};
pub const CALLS: ConsolePage = ConsolePage {
    path: "/console/calls",
    title: "Calls",
    summary: "What was called, and how it ended.",
    icon: "M3 5h1M7 5h10M3 10h1M7 10h10M3 15h1M7 15h10",
};
pub const USAGE: ConsolePage = ConsolePage {
    path: "/console/usage",
    title: "Usage",
    summary: "Tool calls, errors and latency over time.",
    icon: "M3 3v14h14M7 13.5V10M11 13.5V6M15 13.5V8.5",
};
pub const CONNECTIONS: ConsolePage = ConsolePage {
    path: "/console/connections",
    title: "Connections",
    summary: "The accounts that you have connected, and the clients that can act as you.",
    icon: "M7.5 2.5v4M12.5 2.5v4M5 6.5h10V9a5 5 0 0 1-10 0zM10 14v3.5",
};
pub const KEYS: ConsolePage = ConsolePage {
    path: "/console/keys",
    title: "Keys",
    summary: "For scripts and clients that can't sign in through a browser.",
    icon: "M6.5 10a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5",
};
pub const UPSTREAMS: ConsolePage = ConsolePage {
    path: "/console/upstreams",
    title: "Upstreams",
    summary: "The servers behind the gateway, as the replica that served this page sees them.",
    icon: "M3 3.5h14v5.5H3zM3 11h14v5.5H3zM6 6.3h.5M6 13.8h.5",
};
const PAGES: [ConsolePage; 8] = [OVERVIEW, TOOLS, APPROVALS, CALLS, USAGE, CONNECTIONS, KEYS, UPSTREAMS];

/// The top of a page that shows one thing, under its section's page.
pub struct Heading<'a> {
    pub title: &'a str,
    pub summary: Markup,
    /// Links to what belongs with it.
    pub actions: Markup,
}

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
        let main = html! {
            div.page-heading { div { h1 { (self.title) } p.quiet { (self.summary) } } }
            (content)
        };
        html_response(status, form_targets, self.frame(viewer, self.title, main))
    }

    pub fn show_item(
        self,
        viewer: &Viewer,
        status: StatusCode,
        heading: &Heading<'_>,
        content: Markup,
    ) -> Response {
        let main = html! {
            div.page-heading {
                div {
                    a.back href=(viewer.site.link(self.path)) { (self.title) }
                    h1 { (foreign_text(heading.title)) }
                    div.quiet { (heading.summary) }
                }
                div.actions { (heading.actions) }
            }
            (content)
        };
        html_response(status, FormTargets::OwnOrigin, self.frame(viewer, heading.title, main))
    }

    fn frame(self, viewer: &Viewer, title: &str, main: Markup) -> Markup {
        let site = &viewer.site;
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            div.console {
                header.sidebar { div {
                    a.brand href=(site.link(OVERVIEW.path)) { (brand(site)) }
                    nav aria-label="Console" {
                        @for page in PAGES.into_iter().filter(|page| viewer.is_admin || *page != UPSTREAMS) {
                            a href=(site.link(page.path)) aria-current=[(page == self).then_some("page")] {
                                svg viewBox="0 0 20 20" aria-hidden="true" { path d=(page.icon) {} }
                                (page.title)
                            }
                        }
                    }
                    div.account {
                        span { (foreign_text(&viewer.label())) @if viewer.is_admin { " " span.tag { "admin" } } }
                        @if viewer.session.is_some() {
                            (form(viewer, "/console/sign-out", html! { button.compact { "Sign out" } }))
                        }
                    }
                } }
                main #content { (main) }
            }
        };
        document(site, title, body)
    }

    /// The page's address with these query parameters.
    pub fn link(self, viewer: &Viewer, parameters: &[(&str, &str)]) -> String {
        with_query(viewer.site.link(self.path), parameters)
    }
}

/// Parameters with no value are left out.
pub fn with_query(address: String, parameters: &[(&str, &str)]) -> String {
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    let query = query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty())).finish();
    if query.is_empty() { address } else { format!("{address}?{query}") }
}

/// A form that `ConsoleForm` will accept.
pub fn form(viewer: &Viewer, path: &str, content: Markup) -> Markup {
    html! { form method="post" action=(viewer.site.link(path)) { (csrf_field(viewer)) (content) } }
}

pub fn csrf_field(viewer: &Viewer) -> Markup {
    html! { input type="hidden" name="csrf" value=[viewer.csrf_token()]; }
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
    panel_with_actions(title, summary, html! {}, content)
}

pub fn panel_with_actions(title: &str, summary: &str, actions: Markup, content: Markup) -> Markup {
    html! {
        section.panel {
            header {
                div { h2 { (title) } @if !summary.is_empty() { p.quiet.small { (summary) } } }
                @if !actions.0.is_empty() { div.actions { (actions) } }
            }
            (content)
        }
    }
}

/// A short table that needs no sorting. A column with no title holds each row's action.
pub fn table(columns: &[&str], rows: Markup) -> Markup {
    html! {
        table {
            thead { tr { @for column in columns { (plain_header(column)) } } }
            tbody { (rows) }
        }
    }
}

pub fn plain_header(title: &str) -> Markup {
    html! { th scope="col" { @if title.is_empty() { span.visually-hidden { "Action" } } @else { (title) } } }
}

/// Links of which one leads to the page as it is. Each tab is its title, its address, and whether it is that one.
pub fn tabs(label: &str, tabs: impl IntoIterator<Item = (Markup, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (title, address, is_current) in tabs {
                a href=(address) aria-current=[is_current.then_some("true")] { (title) }
            }
        }
    }
}

/// One line of a `dl.facts`.
pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// Says that an action has worked.
pub fn confirmation(text: &str) -> Markup {
    html! { p.callout.good role="status" { (text) } }
}
