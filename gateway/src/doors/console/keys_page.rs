//! What `/console/keys` shows: a user's own keys, and to an admin all keys and users.

use std::time::Duration;

use maud::{Markup, html};

use super::data_table::{Column, DataTable};
use super::error::{Diverted, OrUnavailable};
use super::frame::{KEYS, confirmation, form, panel, revoke_cell};
use super::numbers::in_days;
use super::query::PageQuery;
use super::viewer::Viewer;
use crate::auth::accounts::keys::{self, NewKey, StoredKey};
use crate::auth::accounts::users::{self, UserSummary};
use crate::auth::login::FormParams;
use crate::auth::may_have_personal_keys;
use crate::config::IssuedKeysConfig;
use crate::doors::pages::widgets::{empty_state, foreign_text, moment, snippet};
use crate::net::offload;
use crate::telemetry::now_ms;
use crate::util::crypto::random_id;

pub const MAX_NAME_CHARS: usize = 80;
const DAY: u64 = 86_400;

/// What came of the form for a new key.
pub enum KeyOutcome {
    None,
    Made(NewKey),
    Invalid { field: &'static str, advice: &'static str },
    NotMade(String),
}

pub fn may_make_keys(viewer: &Viewer) -> bool {
    viewer.has_account
        && viewer
            .site
            .settings()
            .auth_config()
            .is_some_and(|auth| may_have_personal_keys(auth, &viewer.caller))
}

/// `params` is the form that was posted to the page, if any.
pub async fn keys_page(
    viewer: &Viewer,
    query: &PageQuery,
    params: &FormParams,
    outcome: KeyOutcome,
) -> Result<Markup, Diverted> {
    let limits = viewer.site.settings().auth_config().and_then(|auth| auth.issued_keys.as_ref());
    let user_id = viewer.user_id();
    let mut own_keys =
        keys::list(&viewer.accounts.store, Some(&user_id)).await.or_unavailable(&viewer.site)?;
    let for_admins = if viewer.is_admin {
        admin_panels(viewer, query).await?
    } else {
        html! {}
    };
    let own = html! {
        @if let Some(limits) = limits.filter(|_| may_make_keys(viewer)) {
            div.body { (new_key_form(viewer, limits, params, &outcome)) }
        }
        @if !own_keys.is_empty() {
            (key_table(viewer, query, &mut own_keys, ShowOwners::No))
        } @else if limits.is_none() {
            (empty_state("Keys are off", html! { "An operator can turn them on with " code { "auth.issued_keys" } "." }))
        } @else if may_make_keys(viewer) {
            (empty_state("You have no keys", html! { "Make one above, for a script that should act as you." }))
        } @else if viewer.has_account {
            (empty_state("You may not make keys", html! { "Ask the gateway's operator if you need one." }))
        } @else {
            (empty_state("You signed in by a link", html! { "Personal keys are for those who sign in at the provider." }))
        }
    };
    Ok(html! {
        @match (&outcome, query.get("done")) {
            (KeyOutcome::Made(key), _) => div.callout.good.stack role="status" {
                p { strong { "Copy your new key now." } " It won't be shown again. It expires " (moment(key.expires_at)) "." }
                (snippet(&key.text))
                p.small { "Send it as " code { "Authorization: Bearer KEY" } ", or as " code { "X-API-Key" } "." }
            },
            (KeyOutcome::NotMade(why), _) => p.callout.warn role="alert" { (why) },
            (_, Some("key")) => (confirmation("That key is revoked.")),
            (_, Some("user")) => (confirmation("That user's clients, keys and browsers are signed out. They can sign in again unless the provider or the config stops them.")),
            _ => {},
        }
        (panel("Your keys", "A personal key acts as you, with the groups that you have at the time.", own))
        (for_admins)
    })
}

fn new_key_form(
    viewer: &Viewer,
    limits: &IssuedKeysConfig,
    params: &FormParams,
    outcome: &KeyOutcome,
) -> Markup {
    let error_of = |name| match outcome {
        KeyOutcome::Invalid { field, advice } if *field == name => Some(*advice),
        _ => None,
    };
    let is_invalid = |name| error_of(name).map(|_| "true");
    let error_id = |name| error_of(name).map(|_| "field-error");
    let error =
        |name| html! { @if let Some(advice) = error_of(name) { p #field-error .field-error { (advice) } } };
    let entered = |name| params.only(name).filter(|_| matches!(outcome, KeyOutcome::Invalid { .. }));
    let endpoints = &viewer.site.settings().endpoints;
    let fields = html! {
        input type="hidden" name="form" value=(random_id());
        div.fields {
            div.field.wide {
                label for="name" { "What is it for?" }
                input #name name="name" maxlength=(MAX_NAME_CHARS) placeholder="Nightly report" autocomplete="off"
                    value=[entered("name")] aria-invalid=[is_invalid("name")] aria-describedby=[error_id("name")];
                (error("name"))
            }
            div.field {
                label for="ttl" { "Expires in" }
                select #ttl name="ttl" aria-invalid=[is_invalid("ttl")] aria-describedby=[error_id("ttl")] {
                    @for ttl in lifetimes(limits) {
                        option value={ (ttl.as_secs()) "s" } selected[ttl == limits.default_ttl()] { (in_days(ttl)) }
                    }
                }
                (error("ttl"))
            }
            @if !endpoints.is_empty() || error_of("endpoint").is_some() {
                div.field {
                    label for="endpoint" { "Opens" }
                    select #endpoint name="endpoint" aria-invalid=[is_invalid("endpoint")] aria-describedby=[error_id("endpoint")] {
                        option value="" { "Everything" }
                        @for name in endpoints.keys() {
                            option value=(name) selected[entered("endpoint") == Some(name)] { "Only /mcp/" (name) }
                        }
                    }
                    (error("endpoint"))
                }
            }
            button.primary { "Create key" }
        }
    };
    form(viewer, KEYS.path, fields)
}

fn lifetimes(limits: &IssuedKeysConfig) -> impl Iterator<Item = Duration> {
    let usual = [1, 7, 30, 90, 365].map(|days| Duration::from_secs(days * DAY));
    usual.into_iter().filter(|ttl| *ttl < limits.max_ttl.0).chain([limits.max_ttl.0])
}

#[derive(Clone, Copy, PartialEq)]
enum ShowOwners {
    Yes,
    No,
}

fn key_table(viewer: &Viewer, query: &PageQuery, keys: &mut [StoredKey], owners: ShowOwners) -> Markup {
    let mut columns: Vec<Column<StoredKey>> = vec![
        Column::Text("Key", |stored| &stored.key.terms.name),
        Column::Unsorted("Opens"),
        Column::Time("Last used", |stored| stored.last_used_at),
        Column::Time("Expires", |stored| stored.key.expires_at),
        Column::Unsorted(""),
    ];
    if owners == ShowOwners::Yes {
        columns.insert(1, Column::Text("Acts as", |stored| &stored.key.terms.label));
    }
    let prefix = if owners == ShowOwners::Yes { "keys_" } else { "own_" };
    DataTable::new(query, prefix, columns).show(keys, |StoredKey { id, key, last_used_at }| {
        html! {
            td {
                @if !key.terms.name.is_empty() { strong { (foreign_text(&key.terms.name)) } }
                p.quiet.small { code { (id) } }
            }
            @if owners == ShowOwners::Yes {
                td data-label="Acts as" { span {
                    (foreign_text(&key.terms.label))
                    @if key.terms.user_id.is_none() { " " span.tag { "service" } }
                } }
            }
            td data-label="Opens" { @match &key.terms.endpoint { Some(name) => code { "/mcp/" (name) }, None => "Everything" } }
            td data-label="Last used" { (moment(*last_used_at)) }
            td data-label="Expires" { @if key.expires_at <= now_ms() { span.tag.bad { "Expired" } } @else { (moment(key.expires_at)) } }
            (revoke_cell(viewer, "/console/keys/revoke", id, &format!("the key {id} {}", key.terms.name)))
        }
    })
}

async fn admin_panels(viewer: &Viewer, query: &PageQuery) -> Result<Markup, Diverted> {
    // Every row is unsealed, which would hold up the worker's calls.
    offload::leave_worker().await;
    let words = query.search();
    let mut keys = keys::list(&viewer.accounts.store, None).await.or_unavailable(&viewer.site)?;
    keys.retain(|StoredKey { id, key, .. }| {
        words.are_all_in(&[id, &key.terms.name, &key.terms.label, &key.terms.sub])
    });
    let mut users = users::list(&viewer.accounts.store).await.or_unavailable(&viewer.site)?;
    users.retain(|user| words.are_all_in(&[&user.label, &user.sub]));

    let nothing = |title, advice| {
        if words.is_empty() {
            empty_state(title, advice)
        } else {
            empty_state("Nothing matches", html! { "Try fewer letters." })
        }
    };
    let all_keys = if keys.is_empty() {
        nothing(
            "There are no keys",
            html! { "Make one for a service with " code { "trunkline key new" } "." },
        )
    } else {
        key_table(viewer, query, &mut keys, ShowOwners::Yes)
    };
    let all_users = if users.is_empty() {
        nothing(
            "There are no users yet",
            html! { "People show here once they sign in through " code { "auth.login" } "." },
        )
    } else {
        user_table(viewer, query, &mut users)
    };
    Ok(html! {
        form.search role="search" action=(viewer.site.link(KEYS.path)) {
            (query.search_field("Search all keys and users"))
            button { "Search" }
        }
        (panel("All keys", "Everyone's personal keys, and those of services.", all_keys))
        (panel("Users", "Revoking a user ends all their clients, keys and browser sign-ins.", all_users))
    })
}

fn user_table(viewer: &Viewer, query: &PageQuery, users: &mut [UserSummary]) -> Markup {
    let columns: Vec<Column<UserSummary>> = vec![
        Column::Text("User", |user| &user.label),
        Column::Number("Clients", |user| user.client_count),
        Column::Number("Keys", |user| user.key_count),
        Column::Time("Last checked", |user| user.checked_at),
        Column::Unsorted(""),
    ];
    DataTable::new(query, "users_", columns).show(users, |user| {
        html! {
            td {
                strong { (foreign_text(&user.label)) }
                @if user.sub != user.label { p.quiet.small { code { (foreign_text(&user.sub)) } } }
            }
            td.number data-label="Clients" { (user.client_count) }
            td.number data-label="Keys" { (user.key_count) }
            td data-label="Last checked" { (moment(user.checked_at)) }
            (revoke_cell(viewer, "/console/users/revoke", &user.id, &user.label))
        }
    })
}
