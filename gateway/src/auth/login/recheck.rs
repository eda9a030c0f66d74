//! Asks the provider whether a user may still sign in, and what their claims are now.
//!
//! A provider may end a refresh token at its first use, and the whole grant at its second. So one replica at a time
//! holds a lease on the user's row, the work is never cancelled, and the new tokens are saved before all else.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::admission::UserAdmission;
use super::error::OAuthError;
use super::server::Login;
use crate::auth::accounts::Accounts;
use crate::auth::accounts::users::{self, ProviderClaims, ProviderTokens, StoredUser};
use crate::auth::provider::{ProviderError, TokenResponse};
use crate::store::StoreError;
use crate::telemetry::{millis, now_ms};
use crate::util::backoff::Backoff;

/// How long the provider's token endpoint may take, with any second try.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(12);
/// How long a request waits for the result, which is enough to outlast the lease of a replica that was killed.
const MAX_WAIT: Duration = Duration::from_secs(20);
/// How long saving new tokens is tried while the store is down.
const SAVE_TIMEOUT: Duration = Duration::from_secs(600);

/// The user as the provider now describes them. `None` if they are signed out, or must sign in again.
pub async fn recheck(
    login: &Arc<Login>,
    accounts: &Arc<Accounts>,
    user_id: &str,
) -> Result<Option<StoredUser>, OAuthError> {
    let start = || check_in_turn(login.clone(), accounts.clone(), user_id.into());
    let checking = login.rechecks.join_detached(user_id.into(), (), start).work;
    timeout(MAX_WAIT, checking).await.unwrap_or_else(|_| Err(provider_unavailable()))
}

fn provider_unavailable() -> OAuthError {
    OAuthError::unavailable("the identity provider")
}

async fn check_in_turn(
    login: Arc<Login>,
    accounts: Arc<Accounts>,
    user_id: String,
) -> Result<Option<StoredUser>, OAuthError> {
    let give_up_at = Instant::now() + MAX_WAIT;
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(250));
    let mut first_checked_at = None;
    while Instant::now() < give_up_at {
        let Some(stored) = users::load(&accounts.store, &user_id).await? else { return Ok(None) };
        // One provider's tokens must never be sent to another.
        if stored.user.claims.id_token.string("iss").as_deref() != Some(login.settings.issuer()) {
            return Ok(None);
        }
        let was_checked_meanwhile = *first_checked_at.get_or_insert(stored.checked_at) != stored.checked_at;
        if was_checked_meanwhile || !stored.user.tokens.can_check_user() {
            return Ok(Some(stored).filter(|stored| now_ms() < stored.vouched_until()));
        }
        if stored.lease_until < now_ms() {
            let _renewal = accounts.renewals.add();
            let mut check = UserCheck { login: &login, accounts: &accounts, stored };
            if let CheckOutcome::Checked = check.run().await? {
                return Ok(Some(check.stored));
            }
        }
        backoff.wait().await;
    }
    Err(provider_unavailable())
}

enum CheckOutcome {
    Checked,
    /// The row was deleted, or someone else has written it.
    ReadAgain,
}

/// One replica's turn at a user's row.
struct UserCheck<'a> {
    login: &'a Login,
    accounts: &'a Accounts,
    stored: StoredUser,
}

impl UserCheck<'_> {
    async fn run(&mut self) -> Result<CheckOutcome, OAuthError> {
        let lost_at = self.stored.user.tokens.unanswered_since;
        self.stored.user.tokens.unanswered_since = lost_at.or(Some(now_ms()));
        if !self.write(now_ms() + millis(LEASE), Announce::No).await? {
            return Ok(CheckOutcome::ReadAgain);
        }
        let provider = &self.login.provider;
        let response = match &self.stored.user.tokens.refresh_token {
            Some(token) => {
                let timed_out = |_| Err(ProviderError::NoAnswer("its token endpoint took too long".into()));
                timeout(RENEWAL_TIMEOUT, provider.refresh(token)).await.unwrap_or_else(timed_out)
            }
            None => Ok(TokenResponse { tokens: self.stored.user.tokens.clone(), id_token: None }),
        };
        let response = match response {
            Ok(response) => response,
            Err(error) => return self.fail(error, lost_at).await,
        };
        self.stored.user.tokens = ProviderTokens { unanswered_since: None, ..response.tokens.clone() };
        if !self.save_tokens().await? {
            return Ok(CheckOutcome::ReadAgain);
        }
        match provider.current_claims(&response, &self.stored.user.claims).await {
            Ok(claims) => self.accept(claims).await,
            Err(error) => self.fail(error, None).await,
        }
    }

    async fn accept(&mut self, claims: ProviderClaims) -> Result<CheckOutcome, OAuthError> {
        let has_changed = claims != self.stored.user.claims;
        let admission = UserAdmission::of(&self.login.auth, &self.login.settings, &claims.merged());
        if let Some(admission) = &admission {
            if let Some(why) = &admission.refusal
                && self.login.admits(&self.stored)
            {
                return self.delete_user(why).await;
            }
            self.stored.user.label = admission.caller.label();
        }
        self.stored.user.claims = claims;
        self.stored.checked_at = now_ms().max(self.stored.checked_at + 1);
        let is_written = self.write(0, if has_changed { Announce::Yes } else { Announce::No }).await?;
        Ok(if is_written { CheckOutcome::Checked } else { CheckOutcome::ReadAgain })
    }

    /// `lost_at` is when an earlier renewal went unanswered.
    async fn fail(&mut self, error: ProviderError, lost_at: Option<i64>) -> Result<CheckOutcome, OAuthError> {
        let tokens = &mut self.stored.user.tokens;
        let may_be_replaced = !tokens.keeps_refresh_token && !tokens.is_lasting;
        match (&error, lost_at) {
            // The refusal may be of a token that was replaced, rather than of the user. They keep what a user with no
            // refresh token has, counted from the loss.
            (ProviderError::Refused(_), Some(lost_at)) if may_be_replaced => {
                tracing::warn!(
                    sub = self.stored.user.sub,
                    "a user's refresh token at the provider was lost, so they must sign in within a day"
                );
                tokens.refresh_token = None;
                self.stored.checked_at = lost_at;
                self.write(0, Announce::Yes).await?;
                Ok(CheckOutcome::ReadAgain)
            }
            (ProviderError::Refused(cause), _) => {
                if users::suspend(self.accounts, &self.stored).await? {
                    tracing::info!(
                        sub = self.stored.user.sub,
                        "a user is signed out of every client: {cause}"
                    );
                }
                Ok(CheckOutcome::ReadAgain)
            }
            _ => {
                tracing::warn!("the provider can't be asked about a user: {}", error.cause());
                if !matches!(error, ProviderError::NoAnswer(_)) {
                    tokens.unanswered_since = lost_at;
                }
                self.write(0, Announce::No).await?;
                Err(match error {
                    ProviderError::ClientRefused(_) => OAuthError::refused_by_provider(),
                    _ => provider_unavailable(),
                })
            }
        }
    }

    async fn delete_user(&self, why: &str) -> Result<CheckOutcome, OAuthError> {
        if users::revoke_version(self.accounts, &self.stored.id, self.stored.version).await? {
            tracing::info!(sub = self.stored.user.sub, "a user is signed out of every client: {why}");
        }
        Ok(CheckOutcome::ReadAgain)
    }

    /// Writes the new tokens, and tries again while the store is down, since nothing else holds them.
    async fn save_tokens(&mut self) -> Result<bool, StoreError> {
        let give_up_at = Instant::now() + SAVE_TIMEOUT;
        loop {
            match self.write(now_ms() + millis(LEASE), Announce::No).await {
                Err(_) if Instant::now() < give_up_at => sleep(Duration::from_millis(250)).await,
                saved => return saved,
            }
        }
    }

    /// Writes the row with this lease, unless someone else has written it.
    async fn write(&mut self, lease_until: i64, announce: Announce) -> Result<bool, StoreError> {
        let next = StoredUser { version: users::new_version(), lease_until, ..self.stored.clone() };
        let update = next.update(&self.accounts.store, self.stored.version);
        let is_written = match announce {
            Announce::Yes => self.accounts.commit_change(vec![update], &next.id).await?,
            Announce::No => self.accounts.store.commit([update]).await?,
        };
        self.stored = next;
        Ok(is_written)
    }
}

/// Whether replicas must drop what they remember of the user.
#[derive(Clone, Copy)]
enum Announce {
    Yes,
    No,
}
