//! One config's audit settings, with the queues that its lines go to.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::line::AuditLine;
use super::masking::ArgumentMask;
use super::queue::{LineQueue, LineTag};
use super::teams;
use crate::call::{AuditIdentity, Caller};
use crate::config::AuditConfig;
use crate::expr::Scope;
use crate::wire::json::{Json, Kind};

const FAILED_SIGN_INS_A_MINUTE: NonZeroU32 = NonZeroU32::MIN.saturating_add(59);
const MAX_TEAM_LEN: usize = 100;
/// A longer claim is left out, since every line of its caller would repeat it.
const MAX_CLAIM_LEN: usize = 4 << 10;
/// Room for a usual line.
const LINE_CAPACITY: usize = 512;

pub struct Audit {
    pub settings: AuditConfig,
    /// Tells this config's `AuditIdentity` of a caller from one that was made before a reload.
    id: u64,
    mask: Arc<ArgumentMask>,
    pub file: Option<Arc<LineQueue>>,
    call_log: Option<Arc<LineQueue>>,
    /// Anyone can fail to sign in, and must not fill the store by that.
    failed_sign_ins: DefaultDirectRateLimiter,
}

impl Audit {
    pub fn new(
        settings: &AuditConfig,
        file: Option<Arc<LineQueue>>,
        call_log: Option<Arc<LineQueue>>,
        mask: Arc<ArgumentMask>,
    ) -> Audit {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Audit {
            settings: settings.clone(),
            id: NEXT_ID.fetch_add(1, Relaxed),
            mask,
            file,
            call_log,
            failed_sign_ins: RateLimiter::direct(Quota::per_minute(FAILED_SIGN_INS_A_MINUTE)),
        }
    }

    /// The queue that `audit.required` is about: the file's, or else the call log's.
    fn main_queue(&self) -> Option<&Arc<LineQueue>> {
        self.file.as_ref().or(self.call_log.as_ref())
    }

    /// Whether `audit.required` forbids a call now, because its line might be lost. Beside a file, the call log may fall
    /// behind for as long as its queue has room.
    pub fn forbids_calls(&self) -> bool {
        self.settings.required
            && (self.main_queue().is_some_and(|queue| queue.is_stuck())
                || self.file.iter().chain(&self.call_log).any(|queue| queue.is_nearly_full()))
    }

    /// What lines say of a caller. It is worked out once for each token.
    pub fn identity_of(&self, caller: &Caller) -> Arc<AuditIdentity> {
        if let Some(known) = caller.audit_identity.load_full().filter(|known| known.audit_id == self.id) {
            return known;
        }
        let claims = caller.claims.json();
        let mut name = caller.name.object().unwrap_or_default();
        for claim in self.settings.claims.iter().filter(|claim| !matches!(claim.as_str(), "iss" | "sub")) {
            if let Some(value) = claims.get(claim).filter(|value| value.bytes().len() <= MAX_CLAIM_LEN) {
                name.insert(claim, value);
            }
        }
        let mut name_on_one_line = Vec::new();
        name.to_json().write_on_one_line(&mut name_on_one_line);
        let identity = Arc::new(AuditIdentity {
            audit_id: self.id,
            caller_id: caller.id.clone(),
            name: name_on_one_line,
            label: caller.label(),
            claims: claims.clone(),
            team: self.team_of(caller).map(|team| teams::labelled(&team)),
            token_client: ["azp", "client_id"].into_iter().find_map(|claim| claims.string(claim)),
        });
        caller.audit_identity.store(Some(identity.clone()));
        identity
    }

    /// Of a list, such as `caller.groups`, the first item counts.
    fn team_of(&self, caller: &Caller) -> Option<String> {
        let scope = Scope { caller: Some(&caller.claims), ..Scope::default() };
        let value = self.settings.team.as_ref()?.value(&scope).ok()?;
        let value: Json = if value.kind() == Kind::Array { value.items().next()? } else { value };
        let text = match value.kind() {
            Kind::String => value.as_str()?,
            Kind::Number => value.text().into(),
            _ => return None,
        };
        let text = text.trim();
        (!text.is_empty()).then(|| text[..text.floor_char_boundary(MAX_TEAM_LEN)].into())
    }

    /// Counts a tool call in `trunkline_team_calls_total`, if `audit.team` is set.
    pub fn count_for_team(
        &self,
        identity: &AuditIdentity,
        upstream: Option<&Arc<str>>,
        outcome: &'static str,
    ) {
        if self.settings.team.is_some() {
            teams::count_call(identity.team.as_ref(), upstream, outcome);
        }
    }

    /// Queues a line, and gives its number in the main queue. `None` if that has no room for it.
    pub fn record(&self, line: &AuditLine<'_>) -> Option<u64> {
        let mut text = Vec::with_capacity(LINE_CAPACITY);
        let (time, tool) = (SystemTime::now(), line.masked_tool(&self.mask));
        line.write(time, tool.as_deref(), &self.mask, &mut text);
        let must_be_kept = self.settings.required && line.was_admitted;
        let push = |queue: &LineQueue, summary| {
            queue.push(&text, LineTag { identity: line.identity.cloned(), summary }, must_be_kept)
        };
        let in_file = self.file.as_ref().map(|file| push(file, None));
        let has_room = || line.identity.is_some() || self.failed_sign_ins.check().is_ok();
        let call_log = self.call_log.as_ref().filter(|_| has_room());
        let in_call_log = call_log.map(|log| push(log, Some(Box::new(line.summary(time, tool.as_deref())))));
        in_file.or(in_call_log).flatten()
    }

    /// Waits for the line that `record` has numbered. Returns whether it was written in time, so that it would outlast a
    /// kill.
    pub async fn until_written(&self, number: Option<u64>) -> bool {
        match self.main_queue().zip(number) {
            Some((queue, number)) => queue.until_written(number).await,
            None => false,
        }
    }

    /// Writes the last lines at a clean stop, and returns whether it could.
    pub fn finish(&self) -> bool {
        let finished: Vec<_> =
            self.file.iter().chain(&self.call_log).map(|queue| queue.clone().finish()).collect();
        !finished.contains(&false)
    }
}
