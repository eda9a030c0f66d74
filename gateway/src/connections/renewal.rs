//! Renews a connection's tokens.
//!
//! A service may end a refresh token at its first use, and the whole grant at its second. So one replica at a time holds
//! a lease on the row, the work is never cancelled, and the answer is saved however long that takes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Shared};
use tokio::time::{sleep, timeout};

use super::hub::{ConnectionHub, UNSAVED, Visibility};
use super::oauth::{TokenError, UpstreamOAuth};
use super::registration;
use super::rows::{self, ClientOrigin, ConnectionRecord, StoredConnection, UpstreamTokens};
use super::slot::{ConnectionSlot, LoadedConnection};
use crate::call::{Blame, Code, Failure, Fault};
use crate::store::StoreError;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::{millis, now_ms};
use crate::util::backoff::Backoff;
use crate::util::counter::CounterGuard;
use crate::util::crypto::random_id;

/// How long the token endpoint may take, with any second try.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(12);
/// A lease that has run out may belong to a replica that holds new tokens, and has been waiting for the store to return.
/// It gets this long to save them, which is more than one try at the store may take.
const TAKEOVER_DELAY: Duration = Duration::from_secs(6);
/// Enough to outlast the lease of a replica that was killed.
const MAX_WAIT: Duration = Duration::from_secs(20);
const SAVE_RETRY_DELAY: Duration = Duration::from_millis(200);
const SAVE_TIMEOUT: Duration = Duration::from_secs(3600);
/// Calls this soon after a failed renewal get the same failure, and cause no request.
const FAILURE_TTL: Duration = Duration::from_secs(1);
/// An upstream that refuses every token must not cost a renewal for each call.
const REFUSAL_WINDOW: Duration = Duration::from_secs(10);
const MAX_RENEWALS_AFTER_REFUSALS: usize = 3;

pub fn unavailable(cause: impl Into<String>) -> Failure {
    let advice = "The gateway can't get your token for the service behind this, and nothing was run. It is safe to try again.";
    Failure::new(Code::Unavailable, advice).blaming(Blame::Refusal).because(cause)
}

pub fn store_failure(error: StoreError) -> Failure {
    unavailable(format!("the store failed: {error}"))
        .waiting(Duration::from_secs(5))
        .with_fault(Fault::Gateway)
}

/// Starts replacing the tokens in `seen`, or joins the renewal that is under way. It ends with the slot up to date, or
/// in `Code::ConnectionRequired` if the upstream refuses the token and no other can be had.
pub fn start(
    hub: &Arc<ConnectionHub>,
    oauth: &Arc<UpstreamOAuth>,
    slot: &Arc<ConnectionSlot>,
    seen: &Arc<LoadedConnection>,
) -> Shared<BoxFuture<'static, Result<(), Failure>>> {
    let renewal = || {
        Arc::new(Renewal { hub: hub.clone(), oauth: oauth.clone(), slot: slot.clone(), seen: seen.clone() })
            .run()
    };
    hub.renewals.join_detached(slot.row_id.clone(), (), renewal).work
}

struct Renewal {
    hub: Arc<ConnectionHub>,
    oauth: Arc<UpstreamOAuth>,
    slot: Arc<ConnectionSlot>,
    seen: Arc<LoadedConnection>,
}

impl Renewal {
    async fn run(self: Arc<Self>) -> Result<(), Failure> {
        if let Some((at, failure)) = &self.slot.renewals.lock().last_failure
            && at.elapsed() < FAILURE_TTL
        {
            return Err(failure.clone());
        }
        let renewed = self.renew_in_turn().await.unwrap_or_else(|error| Err(store_failure(error)));
        let failure = renewed.as_ref().err().filter(|failure| failure.code == Code::Unavailable);
        let earlier = std::mem::replace(
            &mut self.slot.renewals.lock().last_failure,
            failure.map(|it| (Instant::now(), it.clone())),
        );
        if let (Some(failure), None) = (failure, earlier) {
            tracing::warn!(
                upstream = self.oauth.upstream,
                caller = &*self.slot.caller_id,
                "a user's token can't be renewed: {}",
                failure.reason()
            );
        }
        renewed
    }

    async fn renew_in_turn(self: &Arc<Self>) -> Result<Result<(), Failure>, StoreError> {
        let store = self.hub.store()?;
        let started = Instant::now();
        let mut expired_since: Option<Instant> = None;
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(100));
        while started.elapsed() < MAX_WAIT {
            // The row is read first, since another replica may have renewed the token already.
            let stored = rows::load(store, &self.slot.row_id).await?;
            let Some((mut stored, tokens)) =
                stored.and_then(|stored| self.tokens_to_renew(&stored).map(|tokens| (stored, tokens)))
            else {
                return self.hub.reload(&self.slot).await.map(Ok);
            };
            expired_since =
                (stored.lease_until < now_ms()).then(|| expired_since.unwrap_or_else(Instant::now));
            if stored.lease_until == 0 || expired_since.is_some_and(|since| since.elapsed() > TAKEOVER_DELAY)
            {
                if !self.oauth.has_client_for(&tokens.server)
                    || (now_ms() < tokens.renew_at && !self.may_renew_early(&tokens))
                {
                    // The config's change may be undone, and a refusal may be the upstream's own fault, so the row stays.
                    self.hub.reload(&self.slot).await?;
                    return Ok(Err(Failure::new(Code::ConnectionRequired, "")));
                }
                let unsaved = UNSAVED.add();
                if self.hub.is_stopping.load(SeqCst) {
                    return Ok(Err(unavailable("the gateway is stopping").with_fault(Fault::Gateway)));
                }
                stored.lease_until = now_ms() + millis(LEASE);
                if store.commit([stored.write(store)]).await? {
                    return self.clone().refresh(tokens, unsaved).await;
                }
            }
            backoff.wait().await;
        }
        Ok(Err(unavailable("another replica is taking too long over it")))
    }

    /// The row's tokens, unless they are another account's, or newer than those that were seen and still fresh.
    fn tokens_to_renew(&self, stored: &StoredConnection) -> Option<UpstreamTokens> {
        let (tokens, seen) = stored.record.tokens.as_ref().zip(self.seen.record.tokens.as_ref())?;
        let is_refused = tokens.is_same_as(seen) && self.seen.is_refused.load(Relaxed);
        (stored.record.account == self.seen.record.account && (is_refused || now_ms() >= tokens.renew_at))
            .then(|| tokens.clone())
    }

    fn may_renew_early(&self, tokens: &UpstreamTokens) -> bool {
        let earlier = &mut self.slot.renewals.lock().after_refusals;
        earlier.retain(|at| at.elapsed() < REFUSAL_WINDOW);
        let is_allowed = tokens.refresh_token.is_some() && earlier.len() < MAX_RENEWALS_AFTER_REFUSALS;
        earlier.extend(is_allowed.then(Instant::now));
        is_allowed
    }

    /// Asks the service, while this replica holds the lease.
    async fn refresh(
        self: Arc<Self>,
        old: UpstreamTokens,
        unsaved: CounterGuard,
    ) -> Result<Result<(), Failure>, StoreError> {
        let answer = match old.refresh_token.as_deref() {
            Some(token) => {
                let grant = [("grant_type", "refresh_token"), ("refresh_token", token)];
                let answer =
                    timeout(REQUEST_TIMEOUT, self.oauth.request_tokens(&old.server, &grant, Some(token)))
                        .await;
                answer.unwrap_or_else(|_| {
                    Err(TokenError::Unavailable("its token endpoint took too long".into()))
                })
            }
            None => Err(TokenError::Refused("its token has expired, and came with no refresh token".into())),
        };
        let count = |result| {
            METRICS.credential_fetches.with_label_values(&[self.oauth.upstream.as_str(), result]).inc()
        };
        let failure = match (answer, &old.server.client.origin) {
            (Ok(new), _) => {
                count("ok");
                self.save_or_keep_trying(old, new, unsaved).await;
                return Ok(Ok(()));
            }
            (Err(TokenError::ClientRefused(cause)), ClientOrigin::Configured(..)) => {
                let advice = "The service behind this refuses the gateway's own credentials, and nothing was run. Ask the \
                    gateway's operator to check them.";
                unavailable(format!("{cause}; check `client_id` and `client_secret`"))
                    .advising(advice)
                    .with_fault(Fault::Gateway)
            }
            (Err(TokenError::Unavailable(cause)), _) => unavailable(cause),
            (Err(error), _) => {
                count("denied");
                return self.end(&old, error).await.map(Ok);
            }
        };
        count("error");
        self.replace(&old, Visibility::Quiet, |_| {}).await?;
        Ok(Err(failure))
    }

    /// Ends the lease and applies `change`, unless the row no longer holds the `old` tokens.
    async fn replace(
        &self,
        old: &UpstreamTokens,
        visibility: Visibility,
        change: impl Fn(&mut ConnectionRecord),
    ) -> Result<bool, StoreError> {
        let edit = |stored: &mut StoredConnection| {
            let is_same = stored.record.tokens.as_ref().is_some_and(|tokens| tokens.is_same_as(old));
            change(&mut stored.record);
            stored.lease_until = 0;
            is_same
        };
        self.hub.edit(&self.slot, visibility, edit).await
    }

    /// Drops tokens that the service no longer takes. The user's secrets and scopes stay, for when they connect again.
    async fn end(&self, old: &UpstreamTokens, error: TokenError) -> Result<(), StoreError> {
        if matches!(error, TokenError::ClientRefused(_)) {
            registration::forget(self.hub.store()?, &old.server.client).await?;
        }
        tracing::info!(
            upstream = self.oauth.upstream,
            caller = &*self.slot.caller_id,
            "a user must connect again: {}",
            error.cause()
        );
        let drop_tokens =
            |record: &mut ConnectionRecord| (record.tokens, record.account) = (None, random_id());
        self.replace(old, Visibility::Announced, drop_tokens).await.map(drop)
    }

    async fn save(&self, old: &UpstreamTokens, new: &UpstreamTokens) -> Result<(), StoreError> {
        let is_saved =
            self.replace(old, Visibility::Quiet, |record| record.tokens = Some(new.clone())).await?;
        // The user has disconnected meanwhile, which revoked only the old tokens.
        if !is_saved && self.slot.current.load().is_none() {
            self.oauth.revoke(new).await;
        }
        Ok(())
    }

    /// While the store is down, this replica's calls use the new tokens from memory.
    async fn save_or_keep_trying(
        self: Arc<Self>,
        old: UpstreamTokens,
        new: UpstreamTokens,
        unsaved: CounterGuard,
    ) {
        if self.save(&old, &new).await.is_ok() {
            return;
        }
        self.slot.current.rcu(|current| match current {
            Some(loaded) if loaded.key == self.seen.key => Some(LoadedConnection::new(ConnectionRecord {
                tokens: Some(new.clone()),
                ..loaded.record.clone()
            })),
            other => other.clone(),
        });
        tokio::spawn(timeout(SAVE_TIMEOUT, async move {
            let _unsaved = unsaved;
            while self.save(&old, &new).await.is_err() {
                sleep(SAVE_RETRY_DELAY).await;
            }
        }));
    }
}
