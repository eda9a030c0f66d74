//! One upstream's connections, as its requests use them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::hub::{ConnectionHub, Slots, Visibility};
use super::oauth::UpstreamOAuth;
use super::renewal::{self};
use super::rows::{ConnectionRecord, StoredConnection};
use super::slot::{ConnectionSlot, UserAccount, digest_of};
use crate::auth::protected_resource::challenge_param;
use crate::call::{Blame, Caller, Code, ConnectionNeed, Failure, Fault};
use crate::config::UpstreamConfig;
use crate::store::StoreError;
use crate::telemetry::now_ms;
use crate::util::crypto::random_id;

const MAX_USERS: usize = 100_000;
/// The most text that a connection's scopes may grow to, as an upstream asks for more.
const MAX_SCOPES_LEN: usize = 4096;
const PATH_SEGMENT: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct UserConnections {
    pub config: Arc<UpstreamConfig>,
    pub(super) hub: Arc<ConnectionHub>,
    /// `None` if the upstream has only `user_secrets`.
    pub(super) oauth: Option<Arc<UpstreamOAuth>>,
    slots: Arc<Slots>,
    /// See `ConnectionRecord::addresses`.
    pub(super) addresses: Vec<String>,
    addresses_digest: [u8; 32],
}

impl UserConnections {
    /// `None` for an upstream to which users connect nothing.
    pub fn new(
        config: &Arc<UpstreamConfig>,
        hub: &Arc<ConnectionHub>,
    ) -> Result<Option<UserConnections>, String> {
        if !config.connects_users() {
            return Ok(None);
        }
        let mut addresses: Vec<String> = config.url.iter().map(|url| url.redacted()).collect();
        if addresses.is_empty() {
            addresses.extend(config.command.clone());
        }
        Ok(Some(UserConnections {
            config: config.clone(),
            hub: hub.clone(),
            oauth: config
                .authorization_code()
                .map(|settings| UpstreamOAuth::new(settings, config))
                .transpose()?
                .map(Arc::new),
            slots: hub.slots_of(&config.name),
            addresses_digest: digest_of(&addresses),
            addresses,
        }))
    }

    /// The gateway's path of the page on which a user connects.
    pub fn page_path(&self) -> String {
        format!("/console/connections/{}", utf8_percent_encode(&self.config.name, PATH_SEGMENT))
    }

    /// One of this upstream's OAuth routes, such as `callback`, at a gateway with this URL.
    pub fn oauth_url(&self, own_url: &str, route: &str) -> String {
        format!("{own_url}/oauth/upstreams/{}/{route}", utf8_percent_encode(&self.config.name, PATH_SEGMENT))
    }

    pub(super) fn slot(&self, caller_id: &Arc<str>) -> Arc<ConnectionSlot> {
        self.slots.get(caller_id).unwrap_or_else(|| {
            let new_slot = || Arc::new(ConnectionSlot::new(&self.config.name, caller_id.clone()));
            self.slots.get_or_add(caller_id.clone(), MAX_USERS, new_slot).unwrap_or_else(new_slot)
        })
    }

    /// Whether the record was made for what this upstream is now.
    pub fn owns(&self, record: &ConnectionRecord) -> bool {
        // A team must not be able to add an address of its own to a name and address that were another's.
        if self.config.confinement.is_some() {
            return self.addresses.iter().all(|address| record.addresses.contains(address));
        }
        record.addresses.iter().any(|address| self.addresses.contains(address))
    }

    pub fn owns_account(&self, account: &UserAccount) -> bool {
        self.owns(&account.loaded.record)
    }

    /// Whether the record has all that a request needs.
    pub fn is_complete(&self, record: &ConnectionRecord) -> bool {
        self.owns(record) && self.has_credentials(record)
    }

    fn has_credentials(&self, record: &ConnectionRecord) -> bool {
        (self.oauth.is_none() || record.tokens.is_some())
            && self.config.user_secrets.keys().all(|name| record.secrets.contains_key(name))
    }

    fn account_in(&self, slot: Arc<ConnectionSlot>) -> Option<UserAccount> {
        let loaded = slot.current.load_full().filter(|loaded| {
            (loaded.addresses_digest == self.addresses_digest || self.owns(&loaded.record))
                && self.has_credentials(&loaded.record)
        })?;
        Some(UserAccount { slot, loaded })
    }

    /// The caller's account, as far as this replica knows without a query.
    pub fn known_account(&self, caller: &Caller) -> Option<UserAccount> {
        self.account_in(self.slots.get(&caller.id)?)
    }

    /// As `known_account`, unless its row has changed since it was read.
    pub fn current_account(&self, caller: &Caller) -> Option<UserAccount> {
        self.known_account(caller).filter(|account| !account.slot.is_stale.load(Relaxed))
    }

    /// The caller's account. Before it says that there is none, it asks the store, since they may just have connected at
    /// another replica.
    pub async fn account(&self, caller: &Caller) -> Result<UserAccount, Failure> {
        match self.current_account(caller) {
            Some(account) => Ok(account),
            None => Box::pin(self.read_account(caller)).await,
        }
    }

    /// As `account`, for work that can wait half a second for the news of a connection, and so asks the store only once.
    pub async fn remembered_account(&self, caller: &Caller) -> Result<UserAccount, Failure> {
        let slot = self.slot(&caller.id);
        if slot.is_stale.load(SeqCst) || !slot.was_loaded.load(SeqCst) {
            return self.read_account(caller).await;
        }
        self.account_in(slot).ok_or_else(|| self.not_connected())
    }

    async fn read_account(&self, caller: &Caller) -> Result<UserAccount, Failure> {
        let slot = self.slot(&caller.id);
        let was_loaded = slot.was_loaded.load(SeqCst);
        let is_store_down = self.hub.store().is_ok_and(|store| store.last_error.load().is_some());
        if !(was_loaded && is_store_down)
            && let Err(error) = self.hub.reload(&slot).await
            && !was_loaded
        {
            return Err(renewal::store_failure(error));
        }
        self.account_in(slot).ok_or_else(|| self.not_connected())
    }

    /// The user's row, for a page.
    pub async fn record_of(&self, caller: &Caller) -> Result<Option<ConnectionRecord>, StoreError> {
        let slot = self.slot(&caller.id);
        self.hub.reload(&slot).await?;
        Ok(slot.current.load().as_ref().map(|loaded| loaded.record.clone()))
    }

    /// Changes the user's connection, or makes it. It is another account from then on.
    pub(super) async fn connect(
        &self,
        caller: &Caller,
        change: impl Fn(&mut ConnectionRecord),
    ) -> Result<(), StoreError> {
        let write = |stored: &mut StoredConnection| {
            let kept = Some(std::mem::take(&mut stored.record)).filter(|record| self.owns(record));
            stored.record = ConnectionRecord {
                upstream: self.config.name.clone(),
                caller_id: caller.id.to_string(),
                sub: caller.name.string("sub").unwrap_or_default(),
                label: caller.label(),
                addresses: self.addresses.clone(),
                account: random_id(),
                connected_at: now_ms(),
                ..kept.unwrap_or_default()
            };
            change(&mut stored.record);
            true
        };
        self.hub.edit(&self.slot(&caller.id), Visibility::Announced, write).await?;
        tracing::info!(caller = &*caller.id, upstream = self.config.name, "a user connected their account");
        Ok(())
    }

    /// The value of `Authorization` for this account, renewed if need be. `None` if the upstream has only secrets.
    pub async fn authorization(&self, account: &UserAccount) -> Result<Option<HeaderValue>, Failure> {
        let mut latest = account.latest().ok_or_else(|| self.account_ended(account))?;
        let (Some(oauth), Some(tokens)) = (&self.oauth, &latest.record.tokens) else { return Ok(None) };
        let (now, is_refused) = (now_ms(), latest.is_refused.load(Relaxed));
        if is_refused || now >= tokens.renew_at {
            let renewing = renewal::start(&self.hub, oauth, &account.slot, &latest);
            if is_refused || now >= tokens.expires_at {
                renewing.await.map_err(|failure| match failure.code {
                    Code::ConnectionRequired => self.refused(account),
                    _ => failure,
                })?;
                latest = account.latest().ok_or_else(|| self.account_ended(account))?;
            }
        }
        Ok(latest.authorization.clone())
    }

    /// The failure for a 401. The next attempt gets another token, if one can be had.
    pub fn unauthorized(&self, account: &UserAccount, sent: &HeaderMap) -> Failure {
        if let Some(latest) =
            account.latest().filter(|latest| latest.authorization.as_ref() == sent.get(AUTHORIZATION))
        {
            latest.is_refused.store(true, Relaxed);
        }
        *account.slot.refused_key.lock() = Some(account.key().clone());
        self.refused(account).blaming(if self.oauth.is_some() { Blame::Stale } else { Blame::Refusal })
    }

    /// The failure for a 403 with these headers, if it says `insufficient_scope`.
    pub async fn lacks_scope(&self, account: &UserAccount, response: &HeaderMap) -> Option<Failure> {
        self.oauth.as_ref()?;
        challenge_param(response, "error").filter(|error| error == "insufficient_scope")?;
        let needed = challenge_param(response, "scope").unwrap_or_default();
        let record = &account.latest()?.record;
        let missing: Vec<_> =
            needed.split_whitespace().filter(|scope| !record.scopes.iter().any(|it| it == scope)).collect();
        let name = &self.config.name;
        let mut failure = if missing.is_empty() {
            let advice = format!(
                "The service `{name}` says that your account lacks a scope for this, though you were asked for all that it \
                 names. Nothing was run. Ask that service's administrator for access."
            );
            Failure::new(Code::Denied, advice).with_fault(Fault::Caller)
        } else {
            let add_missing = |stored: &mut StoredConnection| {
                let wanted = &mut stored.record.wanted_scopes;
                let count_before = wanted.len();
                for scope in &missing {
                    if !wanted.iter().any(|it| it == scope)
                        && wanted.iter().map(String::len).sum::<usize>() + scope.len() < MAX_SCOPES_LEN
                    {
                        wanted.push((*scope).into());
                    }
                }
                self.owns(&stored.record) && stored.record.wanted_scopes.len() > count_before
            };
            match self.hub.edit(&account.slot, Visibility::Quiet, add_missing).await {
                Ok(_) => self.required(
                    Some(account),
                    &format!("This needs more access to your `{name}` account than you have given"),
                ),
                Err(error) => renewal::store_failure(error),
            }
        };
        failure.status = Some(403);
        Some(failure)
    }

    fn not_connected(&self) -> Failure {
        self.required(None, &format!("Your `{}` account is not connected", self.config.name))
    }

    fn refused(&self, account: &UserAccount) -> Failure {
        let mut failure = self.required(
            Some(account),
            &format!("The service `{}` does not accept your connection", self.config.name),
        );
        failure.status = Some(401);
        failure
    }

    /// A request that began under an account which has been replaced is sent again, as the new one.
    fn account_ended(&self, account: &UserAccount) -> Failure {
        match self.account_in(account.slot.clone()) {
            Some(_) => renewal::unavailable("the user has connected anew").blaming(Blame::Stale),
            None => self.not_connected(),
        }
    }

    /// The page's address, if there is one, and what to ask the user to do.
    fn way_to_connect(&self) -> (Option<String>, String) {
        let url = self.hub.own_url().map(|own_url| format!("{own_url}{}", self.page_path()));
        let step = match &url {
            Some(url) => format!("open {url} and connect it there"),
            None => format!("run `trunkline connect {}` in a terminal", self.config.name),
        };
        (url, step)
    }

    /// Restates the failure to start one user's child. It may have exited for their secret, which says nothing of the
    /// other users' children.
    pub fn child_failed(&self, failure: Failure) -> Failure {
        let advice = format!(
            "The server `{}` did not start, and nothing was run. If the secret that the user saved for it may be wrong, ask them to {}.",
            self.config.name,
            self.way_to_connect().1
        );
        failure.advising(advice).blaming(Blame::Refusal)
    }

    /// Whether this replica has seen the service answer 401 to the secrets that the caller has saved.
    pub fn has_refused_secrets(&self, caller: &Caller) -> bool {
        self.oauth.is_none()
            && self
                .known_account(caller)
                .is_some_and(|account| account.slot.refused_key.lock().as_ref() == Some(account.key()))
    }

    /// `insufficient` is the account that the user has, if it won't do.
    fn required(&self, insufficient: Option<&UserAccount>, why: &str) -> Failure {
        let (url, step) = self.way_to_connect();
        let advice = format!("{why}, so nothing was run. Ask the user to {step}, and then call again.");
        let mut failure =
            Failure::new(Code::ConnectionRequired, advice).blaming(Blame::Refusal).with_fault(Fault::Caller);
        failure.connection = Some(ConnectionNeed {
            upstream: self.config.name.clone(),
            url,
            insufficient_account: insufficient.map(|account| account.loaded.record.account.clone()),
        });
        failure
    }

    /// Whether the caller now has the connection that they lacked.
    pub async fn is_met(&self, need: &ConnectionNeed, caller: &Caller) -> bool {
        let account = self.remembered_account(caller).await;
        account
            .is_ok_and(|account| need.insufficient_account.as_ref() != Some(&account.loaded.record.account))
    }
}
