//! What `/console/connections/NAME` shows, and one upstream's row in the list of connections.

use http::StatusCode;
use maud::{Markup, html};

use super::error::{ConsoleResult, OrUnavailable};
use super::frame::{CONNECTIONS, confirmation, form};
use super::viewer::Viewer;
use crate::config::UserSecret;
use crate::connections::rows::ConnectionRecord;
use crate::connections::secrets::SecretErrors;
use crate::connections::{ConnectError, UserConnections};
use crate::doors::pages::FormTargets;
use crate::doors::pages::widgets::{foreign_text, host_of, moment, tags};

/// What came of the user's last action.
pub enum AccountOutcome {
    None,
    /// The `done` parameter of a redirect.
    Done(String),
    Invalid(SecretErrors),
    Failed(ConnectError),
}

/// The scopes that the upstream has asked for since the user last connected.
fn missing_scopes(record: &ConnectionRecord) -> Vec<String> {
    record.wanted_scopes.iter().filter(|scope| !record.scopes.contains(scope)).cloned().collect()
}

pub fn status_tag(connections: &UserConnections, record: Option<&ConnectionRecord>) -> Markup {
    match record {
        None => html! { span.tag { "Not connected" } },
        Some(record) if !connections.is_complete(record) => html! { span.tag.warn { "Needs connecting" } },
        Some(record) if !missing_scopes(record).is_empty() => html! { span.tag.warn { "Needs more access" } },
        Some(_) => html! { span.tag.good { "Connected" } },
    }
}

pub fn disconnect_form(viewer: &Viewer, connections: &UserConnections) -> Markup {
    form(viewer, &format!("{}/disconnect", connections.page_path()), html! { button.danger { "Disconnect" } })
}

pub async fn account_page(
    viewer: &Viewer,
    connections: &UserConnections,
    outcome: AccountOutcome,
) -> ConsoleResult {
    let record = connections.record_of(&viewer.account_holder()).await.or_unavailable(&viewer.site)?;
    let usable = record.as_ref().filter(|record| connections.owns(record));
    let config = &connections.config;
    let (no_errors, missing) = (SecretErrors::new(), usable.map(missing_scopes).unwrap_or_default());
    let errors = if let AccountOutcome::Invalid(errors) = &outcome { errors } else { &no_errors };
    let has_tokens = usable.is_some_and(|record| record.tokens.is_some());
    let content = html! {
        (outcome_message(&outcome, usable.is_some_and(|record| connections.is_complete(record)), record.is_some()))
                @if connections.has_refused_secrets(&viewer.account_holder()) {
            p.callout.warn role="status" { "The service has refused a call made with what you saved. Check it, and enter it again." }
        }
        section.panel {

            header { h2 { (foreign_text(&config.name)) " " (status_tag(connections, record.as_ref())) }
                p.quiet.small { "Connect once, and all your clients can use it as you. The gateway keeps what you give it, and never hands that to a client." } }
            div.body { dl.facts {
                div { dt { "For" } dd { (foreign_text(&viewer.label())) } }
                @if let Some(url) = config.url.first() { div { dt { "Service" } dd { (host_of(url.0.as_str())) } } }
                @if let Some(record) = usable {
                    div { dt { "Last connected" } dd { (moment(record.connected_at)) } }
                    @if !record.scopes.is_empty() { div { dt { "Asked for" } dd { (tags(&record.scopes)) } } }
                }
                @if !missing.is_empty() { div { dt { "Also needs" } dd { (tags(&missing)) } } }
            } }
            @if !config.user_secrets.is_empty() {
                div.body { (form(viewer, &format!("{}/save", connections.page_path()), html! { div.stack {
                    @for (name, secret) in &config.user_secrets {
                        (secret_field(name, secret, usable.is_some_and(|record| record.secrets.contains_key(name)), errors.get(name).copied()))
                    }
                    button.primary { "Save" }
                } })) }
            }
            @if config.authorization_code().is_some() || record.is_some() {
                div.body.actions {
                    @if config.authorization_code().is_some() {
                        (form(viewer, &format!("{}/connect", connections.page_path()), html! { button.primary[!has_tokens || !missing.is_empty()] { "Connect" } }))
                    }
                    @if record.is_some() { (disconnect_form(viewer, connections)) }
                    @if config.authorization_code().is_some() {
                        p.quiet.small { @if has_tokens { "Connect again to renew the sign-in, or to change the account." } @else { "You will sign in at the service, and then come back here." } }
                    }
                }
            }
        }
        p { a href=(viewer.site.link(CONNECTIONS.path)) { "All connections" } }
    };
    let status = match outcome {
        AccountOutcome::None | AccountOutcome::Done(_) => StatusCode::OK,
        AccountOutcome::Invalid(_) | AccountOutcome::Failed(ConnectError::Invalid(_)) => {
            StatusCode::BAD_REQUEST
        }
        AccountOutcome::Failed(ConnectError::Upstream(_)) => StatusCode::BAD_GATEWAY,
        AccountOutcome::Failed(ConnectError::Store) => StatusCode::SERVICE_UNAVAILABLE,
    };
    Ok(CONNECTIONS.show_with(viewer, status, FormTargets::Anywhere, content))
}

/// Anyone can write `done` into a link, so it is believed only as far as the connection bears it out.
fn outcome_message(outcome: &AccountOutcome, is_complete: bool, has_row: bool) -> Markup {
    match outcome {
        AccountOutcome::Failed(error) => html! { p.callout.bad role="alert" { (error.advice()) } },
        AccountOutcome::Done(done) => match done.as_str() {
            "connected" | "saved" if is_complete => {
                confirmation("You are connected. You can close this page, and go back to your client.")
            }
            "connected" | "saved" if has_row => confirmation("That is saved. One step is left, below."),
            "revoked" if !has_row => confirmation("You are disconnected."),
            "deleted" if !has_row => html! { p.callout.warn role="status" {
                "You are disconnected. The gateway could not revoke its access at the service, so end that there too."
            } },
            _ => html! {},
        },
        AccountOutcome::None | AccountOutcome::Invalid(_) => html! {},
    }
}

fn secret_field(name: &str, secret: &UserSecret, is_saved: bool, error: Option<&str>) -> Markup {
    let (id, error_id) = (format!("secret-{name}"), format!("error-{name}"));
    html! { div.field {
        label for=(id) { (secret.description.as_deref().unwrap_or(name)) }
        input id=(id) name=(name) type="password" autocomplete="off" spellcheck="false" required[!is_saved]
            placeholder=[is_saved.then_some("Saved. Enter a new one to replace it")]
            aria-invalid=[error.map(|_| "true")] aria-describedby=[error.map(|_| &error_id)];
        @if let Some(error) = error { p.field-error id=(error_id) { (error) } }
        @if let Some(url) = &secret.url {
            p.quiet.small { "Get one at " a href=(url.0.as_str()) target="_blank" rel="noopener noreferrer" { (host_of(url.0.as_str())) } "." }
        }
    } }
}
