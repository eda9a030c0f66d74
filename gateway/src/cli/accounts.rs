//! The commands that work on the store: `key`, `revoke`, `console` and `store reseal`. A running gateway learns of
//! their changes through the store.

use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::{Arguments, KeyCommand, NewKeyArgs};
use super::connect::disconnect_user;
use super::direct_upstreams::DirectUpstreams;
use super::error::{CliError, CommandResult};
use super::output;
use crate::approvals;
use crate::auth::accounts::keys::{self, KeyTerms, StoredKey};
use crate::auth::accounts::sessions::{self, SessionHolder};
use crate::auth::accounts::{Accounts, users};
use crate::config::{Config, ConfigError};
use crate::doors::ListenerAddress;
use crate::store;
use crate::telemetry::{escape_invisible, now_ms, secrets, time_at_ms};
use crate::util::crypto::random_bytes;
use crate::util::suggest::did_you_mean;
use crate::wire::json::Json;

fn require_store(config: &Config) -> CommandResult {
    if config.needs_store() {
        return Ok(());
    }
    Err(CliError::Usage(
        "this config keeps no store: it has none of `auth.login`, `auth.issued_keys`, `console`, `audit.keep`, `approve` rules and connections".into(),
    ))
}

fn open(config: &Config) -> Result<Arc<Accounts>, CliError> {
    require_store(config)?;
    Ok(Accounts::new(store::open(config)?))
}

/// Revoking must work while the config is broken, so only the errors that could lead to another store stop it.
fn load_to_revoke(arguments: &Arguments) -> Result<Config, CliError> {
    let loaded = Config::load_partly(&arguments.config, Arc::default(), None).and_then(|config| {
        secrets::add(&config.secrets);
        let may_hide_the_store = |error: &&ConfigError| {
            error.faulty_file().is_none_or(|file| **file == *config.path)
                && (!config.needs_store()
                    || matches!(error.section(), None | Some("store" | "state_dir" | "cluster")))
        };
        ConfigError::none_of(config.errors().iter().filter(may_hide_the_store).cloned()).map(|()| config)
    });
    let config = loaded.inspect_err(|_| {
        output::note("Nothing was done. An admin can also revoke in the running gateway's console.")
    })?;
    config
        .errors()
        .iter()
        .for_each(|error| output::note(&format!("warning: {}", secrets::mask(&error.to_string()))));
    Ok(config)
}

/// With another config than the gateway's, a command works on another store, and only this would show it.
fn name_store(arguments: &Arguments, accounts: &Accounts) {
    output::note(&format!(
        "Using the store of {}, at {}.",
        arguments.config.display(),
        accounts.store.location
    ));
}

/// RFC 3339, to the second.
fn time_text(unix_ms: i64) -> String {
    humantime::format_rfc3339_seconds(time_at_ms(unix_ms)).to_string()
}

pub async fn key(arguments: &Arguments, command: &KeyCommand) -> CommandResult {
    let config =
        if matches!(command, KeyCommand::New(_)) { arguments.load()? } else { load_to_revoke(arguments)? };
    match command {
        KeyCommand::New(options) => new_key(arguments, &config, options).await,
        KeyCommand::List => list_keys(arguments, &*open(&config)?).await,
        KeyCommand::Revoke { id } => {
            // Whoever has found a leaked key has the key, and not its id.
            let id = keys::id_in(id.trim()).unwrap_or(id.trim());
            let accounts = open(&config)?;
            name_store(arguments, &accounts);
            if !keys::revoke(&accounts, id).await? {
                return Err(CliError::Failed(
                    "there is no key with that id; `trunkline key list` shows them".into(),
                ));
            }
            output::report(arguments.json, &json!({"revoked": id}), &format!("Revoked the key {id}."));
            Ok(())
        }
    }
}

async fn new_key(arguments: &Arguments, config: &Config, options: &NewKeyArgs) -> CommandResult {
    let limits = config.auth_config().and_then(|auth| auth.issued_keys.as_ref());
    let limits = limits.ok_or_else(|| {
        CliError::Usage("the config takes no issued keys; add `issued_keys: {}` under `auth`".into())
    })?;
    let ttl = options.ttl.map_or(limits.default_ttl(), |ttl| ttl.0);
    if ttl.is_zero() || ttl > limits.max_ttl.0 {
        return Err(CliError::Usage(format!(
            "--ttl must be above zero, and at most auth.issued_keys.max_ttl ({})",
            match limits.max_ttl.0.as_secs() {
                seconds if seconds % 86_400 == 0 => format!("{}d", seconds / 86_400),
                _ => humantime::format_duration(limits.max_ttl.0).to_string(),
            }
        )));
    }
    if let Some(name) = options.endpoint.as_ref().filter(|name| !config.endpoints.contains_key(*name)) {
        let hint = did_you_mean(name, config.endpoints.keys().map(String::as_str));
        return Err(CliError::Usage(format!("no endpoint is named `{name}`{hint}")));
    }
    let terms = KeyTerms {
        user_id: None,
        sub: options.sub.clone(),
        label: options.sub.clone(),
        name: options.name.clone().unwrap_or_default(),
        claims: options.claims.clone().unwrap_or(Json::EMPTY_OBJECT),
        endpoint: options.endpoint.clone(),
    };
    let accounts = open(config)?;
    let key = keys::create(&accounts.store, keys::id_for(&random_bytes::<16>()), terms, ttl).await?;
    let key = key.ok_or_else(|| CliError::Failed("its random id is taken; try again".into()))?;
    let expires = time_text(key.expires_at);
    output::report(arguments.json, &json!({"id": key.id, "key": key.text, "expires": expires}), &key.text);
    if !arguments.json {
        let store = &accounts.store.location;
        output::note(&format!(
            "The key {} is in the store at {store}, until {expires}. It can't be shown again.",
            key.id
        ));
    }
    Ok(())
}

async fn list_keys(arguments: &Arguments, accounts: &Accounts) -> CommandResult {
    let keys = keys::list(&accounts.store, None).await?;
    let kind = |stored: &StoredKey| if stored.key.terms.user_id.is_some() { "personal" } else { "service" };
    let last_used = |stored: &StoredKey| (stored.last_used_at > 0).then(|| time_text(stored.last_used_at));
    if arguments.json {
        let describe = |stored: &StoredKey| {
            let terms = &stored.key.terms;
            json!({
                "id": stored.id,
                "kind": kind(stored),
                "sub": terms.sub,
                "name": terms.name,
                "claims": terms.claims.read::<Value>().filter(|_| terms.user_id.is_none()),
                "endpoint": terms.endpoint,
                "created": time_text(stored.key.created_at),
                "expires": time_text(stored.key.expires_at),
                "last_used": last_used(stored),
            })
        };
        output::print(&keys.iter().map(describe).collect::<Value>().to_string());
    } else if keys.is_empty() {
        output::note(&format!("There are no keys in the store at {}.", accounts.store.location));
    } else {
        let heading = ["ID", "KIND", "ACTS AS", "ENDPOINT", "EXPIRES", "LAST USED", "NAME"].map(String::from);
        let row = |stored: &StoredKey| {
            let terms = &stored.key.terms;
            [
                stored.id.clone(),
                kind(stored).into(),
                escape_invisible(&terms.label),
                terms.endpoint.clone().unwrap_or("any".into()),
                if stored.key.expires_at <= now_ms() {
                    "expired".into()
                } else {
                    time_text(stored.key.expires_at)
                },
                last_used(stored).unwrap_or("never".into()),
                escape_invisible(&terms.name),
            ]
        };
        output::print_table(&std::iter::once(heading).chain(keys.iter().map(row)).collect::<Vec<_>>());
    }
    Ok(())
}

/// Many providers' `sub` is a number that nobody knows, so a user's email will do as well.
pub async fn revoke(arguments: &Arguments, name: &str, disconnects: bool) -> CommandResult {
    // Ending connections takes every upstream's settings.
    let config = if disconnects { arguments.load()? } else { load_to_revoke(arguments)? };
    let accounts = open(&config)?;
    name_store(arguments, &accounts);
    let mut named = users::list(&accounts.store).await?;
    // The log names a caller by `iss#sub`.
    let is_exact = |user: &users::UserSummary| user.sub == name || user.id == users::id_of(name);
    if named.iter().any(is_exact) {
        named.retain(is_exact);
    } else {
        named.retain(|user| user.label.eq_ignore_ascii_case(name));
    }
    for user in &named {
        users::revoke(&accounts, &user.id).await?;
    }
    let linked_count = sessions::end_linked(&accounts.store, name).await?
        + approvals::revoke_linked_approver(&accounts.store, name).await?;
    let all_keys = keys::list(&accounts.store, None).await?;
    for stored in
        all_keys.iter().filter(|stored| stored.key.terms.user_id.is_none() && stored.key.terms.sub == name)
    {
        output::note(&format!(
            "A service key has that name, and stays: `trunkline key revoke {}` ends it.",
            stored.id
        ));
    }
    let mut connection_count = None;
    if disconnects {
        let upstreams = DirectUpstreams::new(config)?;
        upstreams.runtime.connections.use_store(accounts.clone());
        connection_count = Some(disconnect_user(&upstreams, name).await?);
    }
    if named.is_empty() && linked_count == 0 && connection_count.unwrap_or(0) == 0 {
        return Err(CliError::Failed(format!("nobody with the `sub` or email `{name}` is signed in")));
    }
    let clients: i64 = named.iter().map(|user| user.client_count).sum();
    let keys: i64 = named.iter().map(|user| user.key_count).sum();
    let mut text =
        format!("Signed {name} out of every browser. Clients ended: {clients}. Personal keys ended: {keys}.");
    let mut counts = json!({"users": named.len(), "clients": clients, "keys": keys});
    if let Some(count) = connection_count {
        text += &format!(" Accounts disconnected: {count}.");
        counts["connections"] = count.into();
    }
    output::report(arguments.json, &counts, &text);
    Ok(())
}

pub async fn console(arguments: &Arguments, claims: Option<&Json>) -> CommandResult {
    let config = arguments.load()?;
    if !config.has_console() {
        return Err(CliError::Usage("the console is off; add `console: {}` to the config".into()));
    }
    let accounts = open(&config)?;
    name_store(arguments, &accounts);
    let configured = ListenerAddress::configured(&config).own_url(&config);
    let served = store::served_url(&accounts.store).await?.filter(|_| config.public_url.is_none());
    let secret = sessions::create_link(
        &accounts.store,
        claims.cloned().map_or(SessionHolder::Operator, SessionHolder::Claims),
    )
    .await?;
    let url = format!("{}/console/sign-in?link={secret}", served.unwrap_or(configured));
    output::report(arguments.json, &json!({"url": url}), &url);
    Ok(())
}

pub async fn reseal(arguments: &Arguments, drops_unreadable: bool, may_drop_all: bool) -> CommandResult {
    let config = arguments.load()?;
    require_store(&config)?;
    let store = if drops_unreadable { store::open_unverified(&config) } else { store::open(&config) }?;
    if drops_unreadable && !may_drop_all && !store::knows_any_secret(&store).await? {
        return Err(CliError::Failed(format!(
            "no secret of this config has ever sealed the store at {}, so every sign-in and key in it would be deleted. \
             Check that `cluster.secret` is the gateway's here. If that secret is really lost, add --all",
            store.location
        )));
    }
    let done = store::reseal(&store, drops_unreadable).await?;
    if done.unreadable > 0 && !drops_unreadable {
        return Err(CliError::Failed(format!(
            "{} rows were resealed, but no secret opens {} others; list their secret in `cluster.secret` too, or delete \
             them with --drop-unreadable",
            done.resealed, done.unreadable
        )));
    }
    let text = format!(
        "Rows resealed: {}. Rows dropped: {}. The store needs only the first secret now.",
        done.resealed, done.unreadable
    );
    output::report(arguments.json, &json!({"resealed": done.resealed, "dropped": done.unreadable}), &text);
    Ok(())
}
