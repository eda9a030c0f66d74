//! `/console`: what waits for the viewer, the gateway's address, and the settings to paste into each client.

use http::StatusCode;
use maud::html;
use serde_json::{Value, json};

use super::at_a_glance::{traffic, waiting_panel};
use super::error::ConsoleResult;
use super::frame::{OVERVIEW, panel};
use super::viewer::Viewer;
use crate::doors::pages::widgets::snippet;

/// How to add the gateway to one client.
struct ClientSetup {
    client: &'static str,
    /// Where `text` goes.
    place: &'static str,
    text: String,
}

pub async fn show(viewer: Viewer) -> ConsoleResult {
    let settings = viewer.site.settings();
    let url = format!("{}/mcp", viewer.site.visited_url());
    let auth = settings.auth_config();
    // An issuer whose name is no URL has no page at which to sign in.
    let needs_header = auth.is_some_and(|auth| {
        auth.login.is_none() && !auth.outside_issuers().any(|issuer| issuer.starts_with("http"))
    });
    let summary = match auth {
        None => "Give this to any MCP client. It needs no sign-in.",
        Some(_) if needs_header => {
            "Give this to any MCP client, with your key or token in place of KEY below."
        }
        Some(_) => "Give this to any MCP client. It opens your browser for you to sign in.",
    };
    let addresses = html! {
        div.body.stack {
            (snippet(&url))
            @if !settings.endpoints.is_empty() {
                p.quiet.small {
                    "For a part of the tools, add an endpoint's name: "
                    @for (index, name) in settings.endpoints.keys().enumerate() {
                        @if index > 0 { ", " }
                        code { "/mcp/" (name) }
                    }
                }
            }
        }
    };
    let setups = html! {
        @for (index, setup) in client_setups(&url, needs_header).iter().enumerate() {
            details open[index == 0] {
                summary { (setup.client) }
                div.stack { p.quiet.small { (setup.place) } (snippet(&setup.text)) }
            }
        }
    };
    let content = html! {
        (waiting_panel(&viewer).await?)
        @if viewer.is_admin { (traffic(&viewer).await?) }
        (panel("Address", summary, addresses))
        (panel("Add it to your client", "Pick yours, and paste its settings.", setups))
    };
    Ok(OVERVIEW.show(&viewer, StatusCode::OK, content))
}

fn client_setups(url: &str, needs_header: bool) -> [ClientSetup; 6] {
    let settings = |section: &str, mut server: Value| {
        if needs_header {
            server["headers"] = json!({"Authorization": "Bearer KEY"});
        }
        format!("{:#}", json!({section: {"trunkline": server}}))
    };
    let if_keyed = |text| if needs_header { text } else { "" };
    let mut bridge = json!({"command": "trunkline", "args": ["bridge", url]});
    if needs_header {
        bridge["env"] = json!({"TRUNKLINE_TOKEN": "KEY"});
    }
    [
        ClientSetup {
            client: "Claude Code",
            place: "In the project's .mcp.json:",
            text: settings("mcpServers", json!({"type": "http", "url": url})),
        },
        ClientSetup {
            client: "Codex",
            place: "In ~/.codex/config.toml:",
            text: format!(
                "[mcp_servers.trunkline]\nurl = {}{}",
                json!(url),
                if_keyed("\nhttp_headers = { Authorization = \"Bearer KEY\" }")
            ),
        },
        ClientSetup {
            client: "Cursor",
            place: "In ~/.cursor/mcp.json:",
            text: settings("mcpServers", json!({"url": url})),
        },
        ClientSetup {
            client: "Gemini CLI",
            place: "In ~/.gemini/settings.json:",
            text: settings("mcpServers", json!({"httpUrl": url})),
        },
        ClientSetup {
            client: "VS Code",
            place: "In .vscode/mcp.json:",
            text: settings("servers", json!({"type": "http", "url": url})),
        },
        ClientSetup {
            client: "A client that only starts programs",
            place: "In its settings. If the gateway asks you to sign in, first run trunkline login with the same address.",
            text: format!("{:#}", json!({"mcpServers": {"trunkline": bridge}})),
        },
    ]
}
