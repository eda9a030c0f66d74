//! The background work of sign-in and the store: following its changes, and tidying it. While no store is open and
//! introspection is off, these tasks only wait for a reload.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::auth::accounts::{Accounts, users};
use crate::auth::login::Login;
use crate::auth::login::recheck::recheck;
use crate::call_log;
use crate::doors::ListenerAddress;
use crate::gateway::Gateway;
use crate::snapshot::RuntimeConfig;
use crate::store::{self, StoreError};
use crate::telemetry::metrics::METRICS;
use crate::telemetry::{millis, now_ms};

/// How often the store is asked for changes. A revocation must reach every replica within 5 s.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIDY_INTERVAL: Duration = Duration::from_secs(1);
const PURGE_INTERVAL: Duration = Duration::from_secs(60);
const MAX_OWNER_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// How many owners of keys one replica asks the provider about at once.
const MAX_CHECKS_AT_ONCE: i64 = 16;

pub async fn run(gateway: Arc<Gateway>) {
    tokio::join!(
        follow_changes(&gateway),
        follow_connections(&gateway),
        tidy(&gateway),
        purge_call_log(&gateway),
        follow_key_owners(&gateway),
        recheck_opaque_tokens(&gateway)
    );
}

/// What `pick` finds in the config in force, as soon as it finds anything.
async fn once_configured<T>(gateway: &Gateway, pick: impl Fn(&RuntimeConfig) -> Option<T>) -> T {
    let mut changes = gateway.subscribe();
    loop {
        if let Some(found) = pick(&gateway.snapshot().runtime) {
            return found;
        }
        let _ = changes.recv().await;
    }
}

pub async fn follow_changes(gateway: &Gateway) {
    loop {
        let accounts = once_configured(gateway, |runtime| runtime.accounts.clone()).await;
        let followed = accounts.follow_changes().await;
        if let Ok(Some(changed)) = &followed {
            gateway.snapshot().runtime.connections.note_changes(changed);
            gateway.announce_sign_ins_changed();
        }
        METRICS.store_up.with_label_values::<&str>(&[]).set(followed.is_ok().into());
        let error = followed.err().map(|error| Arc::new(error.0));
        match (accounts.store.last_error.swap(error.clone()), error) {
            (None, Some(error)) => tracing::warn!(
                "the store can't be reached, so only those who are signed in are served: {error}"
            ),
            (Some(_), None) => tracing::info!("the store answers again"),
            _ => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Keeps connections in step with the store, and tells a user's open streams when one of theirs has changed.
async fn follow_connections(gateway: &Gateway) {
    let hub = gateway.snapshot().runtime.connections.clone();
    let mut changed_callers = hub.changed_callers.subscribe();
    let announcing = async {
        loop {
            gateway.announce_connection_changed(changed_callers.recv().await.ok());
        }
    };
    tokio::join!(hub.keep_slots_current(), announcing);
}

async fn tidy(gateway: &Gateway) {
    let mut next_purge = Instant::now();
    loop {
        let accounts = once_configured(gateway, |runtime| runtime.accounts.clone()).await;
        // An error here is the store's, which `follow_changes` reports.
        let _ = accounts.record_uses().await;
        if Instant::now() >= next_purge {
            next_purge = Instant::now() + PURGE_INTERVAL;
            let _ = accounts.purge().await;
        }
        sleep(TIDY_INTERVAL).await;
    }
}

/// A purge that fails is simply made again later.
async fn purge_call_log(gateway: &Gateway) {
    let with_call_log =
        |runtime: &RuntimeConfig| runtime.accounts.clone().zip(runtime.config.call_log_retention());
    loop {
        let (accounts, keep) = once_configured(gateway, with_call_log).await;
        if let Err(error) = call_log::purge(&accounts.store, keep).await {
            tracing::debug!("the call log could not be purged: {error}");
        }
        sleep((keep / 10).clamp(TIDY_INTERVAL, PURGE_INTERVAL)).await;
    }
}

/// A key is never refreshed, so its owner is checked on a timer: before `token_ttl` has passed since the last check.
async fn follow_key_owners(gateway: &Gateway) {
    let with_personal_keys = |runtime: &RuntimeConfig| {
        let login = runtime.authenticator.login.clone()?;
        login.auth.issued_keys.as_ref()?.personal.as_ref()?;
        Some((login, runtime.accounts.clone()?))
    };
    loop {
        let (login, accounts) = once_configured(gateway, with_personal_keys).await;
        if !check_key_owners(&login, &accounts).await.unwrap_or(false) {
            sleep((login.settings.token_ttl.0 / 10).min(MAX_OWNER_CHECK_INTERVAL)).await;
        }
    }
}

/// Checks some of the owners who are due. Returns whether to go on at once with more.
async fn check_key_owners(login: &Arc<Login>, accounts: &Arc<Accounts>) -> Result<bool, StoreError> {
    let (now, ttl) = (now_ms(), millis(login.settings.token_ttl.0));
    let due = users::take_key_owners_to_check(
        &accounts.store,
        now - ttl * 3 / 4,
        now + ttl / 10,
        MAX_CHECKS_AT_ONCE,
    )
    .await?;
    let checks = join_all(due.iter().map(|user_id| recheck(login, accounts, user_id))).await;
    Ok(checks.iter().any(Result::is_ok))
}

/// Nothing tells the gateway when an opaque token is revoked, so open streams ask again as often as answers expire.
async fn recheck_opaque_tokens(gateway: &Gateway) {
    loop {
        sleep(once_configured(gateway, |runtime| runtime.authenticator.introspection_ttl()).await).await;
        gateway.announce_sign_ins_changed();
    }
}

/// Notes in the store where the gateway serves, for `trunkline console`.
pub async fn record_address(gateway: Arc<Gateway>, address: ListenerAddress) {
    let accounts = once_configured(&gateway, |runtime| runtime.accounts.clone()).await;
    while store::set_served_url(&accounts.store, &address.url()).await.is_err() {
        sleep(TIDY_INTERVAL).await;
    }
}
