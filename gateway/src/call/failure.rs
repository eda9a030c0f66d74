//! Why a call gave no outcome, and whether it may have run.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use super::events::Unanswered;
use crate::config::Size;
use crate::memory::{self, Overflow};
use crate::net::client::{ReadError, SendError};
use crate::util::fair_counter::Exhausted;
use crate::wire::json::{Json, Object, TooDeep};
use crate::wire::revision::content;
use crate::wire::rpc;

/// The `code` of an error as callers see it, and the `outcome` in metrics and audit lines.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArguments,
    Denied,
    InputRequired,
    ConnectionRequired,
    ApprovalPending,
    RateLimited,
    Unavailable,
    Timeout,
    OutcomeUnknown,
    TooLarge,
    UpstreamError,
    NotFound,
    Unauthenticated,
    InsufficientScope,
    RpcError,
    Cancelled,
}

impl Code {
    pub const ALL: [Code; 16] = [
        Code::InvalidArguments,
        Code::Denied,
        Code::InputRequired,
        Code::ConnectionRequired,
        Code::ApprovalPending,
        Code::RateLimited,
        Code::Unavailable,
        Code::Timeout,
        Code::OutcomeUnknown,
        Code::TooLarge,
        Code::UpstreamError,
        Code::NotFound,
        Code::Unauthenticated,
        Code::InsufficientScope,
        Code::RpcError,
        Code::Cancelled,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Code::InvalidArguments => "invalid_arguments",
            Code::Denied => "denied",
            Code::InputRequired => "input_required",
            Code::ConnectionRequired => "connection_required",
            Code::ApprovalPending => "approval_pending",
            Code::RateLimited => "rate_limited",
            Code::Unavailable => "unavailable",
            Code::Timeout => "timeout",
            Code::OutcomeUnknown => "outcome_unknown",
            Code::TooLarge => "too_large",
            Code::UpstreamError => "upstream_error",
            Code::NotFound => "not_found",
            Code::Unauthenticated => "unauthenticated",
            Code::InsufficientScope => "insufficient_scope",
            Code::RpcError => "rpc_error",
            Code::Cancelled => "cancelled",
        }
    }
}

/// Whether a failed call may have had an effect. `CertainlyNot` must rest on proof, since it allows a retry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ran {
    CertainlyNot,
    Maybe,
}

/// What a failed attempt says about its target.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Blame {
    /// The fault is in the call and not in the target, so another attempt would end the same way.
    Call,
    /// The target is alive and turned this call away.
    Refusal,
    /// The target is at fault, which counts against its health.
    Target,
    /// The gateway's session with the target, its token for it, or its list of the target's tools was out of date, and
    /// is being renewed.
    Stale,
}

/// Who must act for a failure to stop. It decides which alert fires, where `Blame` decides where the call goes next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Upstream,
    /// The gateway is at a limit, or lacks something of its own.
    Gateway,
    /// The gateway's own credential for an upstream is refused.
    Credential,
    /// This caller alone is affected, by what they sent or by how much they hold.
    Caller,
}

impl Fault {
    /// The label `fault` of `trunkline_call_failures_total`.
    pub fn name(self) -> &'static str {
        match self {
            Fault::Upstream => "upstream",
            Fault::Gateway | Fault::Credential => "gateway",
            Fault::Caller => "caller",
        }
    }
}

/// The connection that a caller must make before their call can run.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct ConnectionNeed {
    pub upstream: String,
    /// The page on which they connect. `None` if the gateway serves no pages.
    pub url: Option<String>,
    /// The account that they have connected, if it is refused or lacks a scope.
    pub insufficient_account: Option<String>,
}

/// A boxed `FailureDetails`, which keeps every `Result` that holds one small.
///
/// There is no `From` for I/O errors: only the code that sent the bytes knows whether the call may have run.
#[derive(Debug, Clone)]
pub struct Failure(Box<FailureDetails>);

#[derive(Debug, Clone)]
pub struct FailureDetails {
    pub code: Code,
    pub ran: Ran,
    pub blame: Blame,
    pub fault: Fault,
    /// The text for the caller: what to do next, with no secret or internal address.
    pub advice: String,
    /// The text for operators, which never reaches the caller.
    pub cause: Option<String>,
    pub retry_after: Option<Duration>,
    /// The HTTP status that an upstream gave.
    pub status: Option<u16>,
    /// The setting under `limits` that stopped the call, such as `max_in_flight`.
    pub limit: Option<&'static str>,
    /// For `Code::InsufficientScope`, the OAuth scopes that the call needs.
    pub scopes: Vec<String>,
    /// Set for `Code::ConnectionRequired`.
    pub connection: Option<ConnectionNeed>,
    /// For `Code::ApprovalPending`, the page of the request.
    pub url: Option<String>,
    /// The call's id, where an audit line or a request for approval has it too.
    pub call_id: Option<Arc<str>>,
    /// The JSON-RPC error to send, where MCP wants one in place of a result with `isError`.
    pub rpc: Option<Json>,
}

impl Deref for Failure {
    type Target = FailureDetails;

    fn deref(&self) -> &FailureDetails {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut FailureDetails {
        &mut self.0
    }
}

impl Failure {
    /// A refusal before anything was sent.
    pub fn new(code: Code, advice: impl Into<String>) -> Failure {
        Failure(Box::new(FailureDetails {
            code,
            ran: Ran::CertainlyNot,
            blame: Blame::Call,
            fault: Fault::Upstream,
            advice: advice.into(),
            cause: None,
            retry_after: None,
            status: None,
            limit: None,
            scopes: Vec::new(),
            connection: None,
            url: None,
            call_id: None,
            rpc: None,
        }))
    }

    /// The request never reached the target.
    pub fn unreachable(cause: impl Into<String>) -> Failure {
        let advice = "The service behind this can't be reached just now, and nothing was run. It is safe to try again.";
        Failure::new(Code::Unavailable, advice).blaming(Blame::Target).because(cause)
    }

    /// The request was sent, and no usable answer came.
    pub fn lost(cause: impl Into<String>) -> Failure {
        let advice = "The call was sent, but its answer was lost, so it may have run. Check whether it did before trying again.";
        Failure::new(Code::OutcomeUnknown, advice).after_running().blaming(Blame::Target).because(cause)
    }

    /// The gateway's own code panicked, at an unknown point of the call.
    pub fn panicked() -> Failure {
        let advice = "The gateway met an internal error, and the call may have run. Check whether it did before trying again, and tell the gateway's operator.";
        Failure::new(Code::OutcomeUnknown, advice).after_running().with_fault(Fault::Gateway)
    }

    /// A failure that MCP wants sent as this JSON-RPC error.
    pub fn protocol(code: Code, error: Json) -> Failure {
        let mut failure = Failure::new(code, rpc::error_message(&error));
        failure.rpc = Some(error);
        failure
    }

    /// Bad arguments, reported as a tool's result so that the model can read why. For a JSON-RPC error, use
    /// `invalid_params`.
    pub fn invalid_arguments(why: &str) -> Failure {
        Failure::new(Code::InvalidArguments, format!("Invalid arguments: {why}."))
    }

    pub fn invalid_params(advice: impl AsRef<str>) -> Failure {
        Failure::protocol(Code::InvalidArguments, rpc::error(rpc::INVALID_PARAMS, advice))
    }

    pub fn not_found(advice: impl AsRef<str>) -> Failure {
        Failure::protocol(Code::NotFound, rpc::error(rpc::INVALID_PARAMS, advice))
    }

    pub fn unknown_cursor() -> Failure {
        Failure::invalid_params("Unknown cursor. List again from the start, without one.")
    }

    pub fn unknown_task() -> Failure {
        Failure::not_found(
            "Unknown task: it has expired, belongs to another caller, or runs a tool that you can't use here.",
        )
    }

    /// The call has a question, and the client lacks this capability.
    pub fn cannot_ask(capability: &str) -> Failure {
        let advice = format!(
            "This call needs input, and this client can't be asked for it. Call again from an MCP client that supports {capability}."
        );
        Failure::new(Code::InputRequired, advice)
    }

    pub fn cancelled() -> Failure {
        Failure::new(Code::Cancelled, "The call was cancelled, and may have run in part.").after_running()
    }

    /// The gateway as a whole is at `limit`, a key under `limits`.
    pub fn overloaded(limit: &'static str) -> Failure {
        let advice =
            format!("The gateway is at its limits.{limit}, and nothing was run. Try again in a moment.");
        Failure::new(Code::Unavailable, advice)
            .waiting(Duration::from_secs(1))
            .at_limit(limit, Fault::Gateway)
    }

    /// The caller holds as much of `limit` as one caller may.
    pub fn over_share(limit: &'static str) -> Failure {
        let advice = format!(
            "You have your share of the gateway's limits.{limit}, and nothing was run. Let your other calls finish, and try again."
        );
        Failure::overloaded(limit).advising(advice).with_fault(Fault::Caller)
    }

    pub fn exhausted(limit: &'static str, exhausted: Exhausted) -> Failure {
        match exhausted {
            Exhausted::Limit => Failure::overloaded(limit),
            Exhausted::Share => Failure::over_share(limit),
        }
    }

    /// A call that has not been sent, and whose memory can't be reserved.
    pub fn no_memory(overflow: Overflow) -> Failure {
        match overflow {
            Overflow::NoRoom => Failure::overloaded("max_buffered"),
            Overflow::OverShare => Failure::over_share("max_buffered"),
            Overflow::TooLarge => {
                let advice = format!(
                    "The request holds so many values that reading them would take more than one caller may of limits.max_buffered ({}). Nothing was run. Send less at a time.",
                    Size(memory::max_buffered())
                );
                Failure::invalid_arguments("").advising(advice).at_limit("max_buffered", Fault::Caller)
            }
        }
    }

    pub fn out_of_files(cause: impl Into<String>) -> Failure {
        let advice = "The gateway is at its limit of open files, and nothing was run. Try again in a moment.";
        Failure::overloaded("open_files").advising(advice).because(cause)
    }

    /// An upstream's result that could not be held.
    pub fn overflow(overflow: Overflow) -> Failure {
        let failure = Failure::new(Code::TooLarge, "").after_running();
        let no_room = "The call ran, but limits.max_buffered leaves no room for its result just now. Ask for less, or later.";
        match overflow {
            Overflow::TooLarge => {
                let size = Size(memory::max_result());
                let advice = format!(
                    "The call ran, but its result is over limits.max_result ({size}). Ask for less at a time."
                );
                failure.advising(advice).at_limit("max_result", Fault::Caller)
            }
            Overflow::NoRoom => failure.advising(no_room).at_limit("max_buffered", Fault::Gateway),
            Overflow::OverShare => failure.advising(no_room).at_limit("max_buffered", Fault::Upstream),
        }
    }

    #[must_use]
    pub fn at_limit(mut self, limit: &'static str, fault: Fault) -> Failure {
        self.limit = Some(limit);
        self.with_fault(fault)
    }

    #[must_use]
    pub fn with_fault(mut self, fault: Fault) -> Failure {
        self.fault = fault;
        self
    }

    /// `by` names the limit in the message: "Too many calls for {by}".
    pub fn rate_limited(by: &str, wait: Duration) -> Failure {
        let advice = format!(
            "Too many calls for {by}. Wait {} s, then try again.",
            wait.as_secs_f64().ceil().max(1.0)
        );
        Failure::new(Code::RateLimited, advice).waiting(wait)
    }

    /// Sets `retry_after`.
    #[must_use]
    pub fn waiting(mut self, wait: Duration) -> Failure {
        self.retry_after = Some(wait);
        self
    }

    /// Marks the call as one that may have had an effect (`Ran::Maybe`).
    #[must_use]
    pub fn after_running(mut self) -> Failure {
        self.ran = Ran::Maybe;
        self
    }

    /// Adapts the failure of a call's second or later request: the first has run, so "nothing was run" is untrue.
    #[must_use]
    pub fn after_earlier_request(self) -> Failure {
        match (self.code, self.ran) {
            (Code::ConnectionRequired, Ran::CertainlyNot) => {
                let advice = self.advice.replace("so nothing was run", "and the call may have run in part");
                self.advising(advice).after_running()
            }
            (Code::Unavailable | Code::RateLimited | Code::Timeout, Ran::CertainlyNot) => {
                Failure::lost(self.reason()).with_fault(self.fault)
            }
            _ => self.after_running(),
        }
    }

    #[must_use]
    pub fn blaming(mut self, blame: Blame) -> Failure {
        self.blame = blame;
        self
    }

    /// Sets `cause`, the text for operators.
    #[must_use]
    pub fn because(mut self, cause: impl Into<String>) -> Failure {
        self.cause = Some(cause.into());
        self
    }

    /// Replaces `advice`, the text for the caller.
    #[must_use]
    pub fn advising(mut self, advice: impl Into<String>) -> Failure {
        self.advice = advice.into();
        self
    }

    /// Puts the upstream's name into the advice. Most failures are made where it is not known, and so speak of "the
    /// service behind this".
    #[must_use]
    pub fn naming(mut self, upstream: &str) -> Failure {
        const UNNAMED: &str = "service behind this";
        if !upstream.is_empty() && self.advice.contains(UNNAMED) {
            self.advice = self.advice.replace(UNNAMED, &format!("service `{upstream}`"));
        }
        self
    }

    /// The server is alive, and turned the request away for its credentials or its rate.
    pub fn was_turned_away(&self) -> bool {
        matches!(self.status, Some(401 | 403 | 429))
    }

    /// `limits.max_buffered` had no room for it, which says nothing about the server's health.
    pub fn is_for_lack_of_memory(&self) -> bool {
        self.limit == Some("max_buffered")
    }

    /// Whether the same request might well succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, Code::Unavailable | Code::Timeout | Code::OutcomeUnknown | Code::RateLimited)
    }

    /// The most detailed text there is, for logs and the status page.
    pub fn reason(&self) -> &str {
        self.cause.as_deref().unwrap_or(&self.advice)
    }

    pub fn retry_after_ms(&self) -> Option<u64> {
        self.retry_after
            .map(|wait| u64::try_from(wait.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX).max(1))
    }

    /// What every door tells a program beside the code.
    pub fn members(&self) -> Object {
        let url = self.connection.as_ref().and_then(|need| need.url.as_deref());
        Object::new()
            .with_some("id", self.call_id.as_deref())
            .with_some("retry_after_ms", self.retry_after_ms())
            .with_some("url", url.or(self.url.as_deref()))
    }

    fn error_data(&self) -> Object {
        let mut data = Object::new().with("code", self.code.name());
        self.members().iter().for_each(|(name, value)| data.push(&name, value));
        data
    }

    /// The failure as a tool's result, which a model can read.
    pub fn to_result(&self) -> Object {
        let meta = Object::new().with("trunkline/error", self.error_data());
        content::text_result(&self.advice).with("isError", true).with("_meta", meta)
    }

    /// What `to_result` would have given, for an error that `to_rpc_error` made. `None` for any other error, and for a
    /// cancelled call, which has no result.
    pub fn result_for_rpc_error(error: &Json) -> Option<Object> {
        let data = error.get("data")?;
        let mut failure = Failure::new(
            data.get("code")?.read().filter(|code| *code != Code::Cancelled)?,
            rpc::error_message(error),
        );
        failure.retry_after =
            data.get("retry_after_ms").and_then(|wait| wait.as_u64()).map(Duration::from_millis);
        failure.url = data.string("url");
        failure.call_id = data.string("id").map(Arc::from);
        Some(failure.to_result())
    }

    pub fn to_rpc_error(&self) -> Json {
        let code =
            if self.code == Code::InvalidArguments { rpc::INVALID_PARAMS } else { rpc::INTERNAL_ERROR };
        self.rpc.clone().unwrap_or_else(|| rpc::error_with(code, &self.advice, self.error_data()))
    }
}

impl From<SendError> for Failure {
    fn from(error: SendError) -> Failure {
        match error {
            SendError { may_have_run: true, cause, .. } => Failure::lost(cause),
            SendError { is_out_of_files: true, cause, .. } => Failure::out_of_files(cause),
            SendError { cause, .. } => Failure::unreachable(cause),
        }
    }
}

/// A reply is read only after its request was sent, so the call may have run.
impl From<ReadError> for Failure {
    fn from(error: ReadError) -> Failure {
        match error {
            ReadError::Broken(why) => Failure::lost(why),
            ReadError::Overflow(overflow) => Failure::overflow(overflow),
        }
    }
}

impl From<Unanswered> for Failure {
    fn from(reason: Unanswered) -> Failure {
        match reason {
            Unanswered::MissingCapability(capability) => Failure::cannot_ask(capability),
            Unanswered::Gone => Failure::new(
                Code::InputRequired,
                "This call needs input, and the question was not answered. Call again, and answer it.",
            ),
            Unanswered::RedisDown => Failure::new(
                Code::InputRequired,
                "A question got no answer while Redis was down, and one sent to another replica can't arrive. Call again, and answer it.",
            ),
            Unanswered::RefusedBefore => Failure::new(
                Code::Denied,
                "The user has refused a question of this script, so it may ask no more.",
            ),
            Unanswered::Withheld => Failure::new(
                Code::Denied,
                "This call asked a question that a guard has withheld, so it can't go on.",
            ),
            Unanswered::TooSlow => Failure::new(
                Code::InputRequired,
                "A question was not answered within limits.max_ask. Call again, and answer it.",
            ),
        }
    }
}

impl From<TooDeep> for Failure {
    fn from(_: TooDeep) -> Failure {
        Failure::invalid_arguments("they are nested too deeply; flatten them")
    }
}
