//! What an HTTP error status says about a request: above all, whether the request ran.
//!
//! A server's transport refuses a request for an expired session with 400 or 404, and the call can then safely
//! be sent again. But a tool that has run can end in the same status and much the same words, and real
//! transports differ: some echo the request's id, and some send no JSON-RPC at all. So an error that only
//! looks like such a refusal is tested with a probe, which runs no tool. If the probe gets the same error, the
//! error comes from the transport. If not, it is the call's answer.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method as HttpMethod, StatusCode};

use super::connection::{Connection, Transport};
use super::http_requests::{self, SentRequest};
use super::pending_requests::parse_request_id;
use crate::call::{Blame, Code, Failure, Fault, Ran};
use crate::net::client::HttpResponse;
use crate::telemetry::{excerpt, without_sent_secrets};
use crate::wire::json::{Json, Object};
use crate::wire::revision::calling::{ClientContext, is_stateless_refusal};
use crate::wire::revision::{Capabilities, Method, UNSUPPORTED_VERSION};
use crate::wire::rpc::{self, Message};

const MAX_ERROR_SIZE: usize = 1 << 20;
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The TypeScript SDK's error code for a session that it doesn't know.
const SESSION_NOT_FOUND: i64 = -32001;

/// A response whose status is no success.
struct HttpErrorResponse {
    status: StatusCode,
    body: Bytes,
    /// The JSON-RPC error that the body holds, if it holds one.
    rpc_error: Option<Json>,
    /// Whether that error carries the id of the request.
    has_request_id: bool,
}

/// Reads a response whose status is no success. Returns the server's JSON-RPC error, if that is the answer.
/// `sent` is `None` for anything but a JSON-RPC request.
pub async fn read_error(
    connection: &Connection,
    mut response: HttpResponse,
    sent_headers: &HeaderMap,
    sent: Option<&SentRequest<'_>>,
) -> Result<Json, Failure> {
    let error = HttpErrorResponse::read(&mut response, sent).await;
    let status = error.status;
    let call = sent.and_then(|sent| sent.request);
    let cause = format!("it answered {status}: {}", quote(&error.body, sent_headers, call.is_some()));
    // Whether the transport refused the request before it ran. An error with a call's id is instead that call's
    // answer, unless a probe shows that every request gets it.
    let is_refusal = async || {
        call.is_none() || !error.has_request_id || probe_gets_same_error(connection, &error, sent).await
    };
    let owner = connection.owner.identity();
    let caller = owner.as_ref().map(|owner| &*owner.caller).or(call.map(|call| &*call.caller));
    if status == StatusCode::FORBIDDEN
        && !response.follows_a_write
        && let Some(failure) = connection.server.outbound.lacks_scope(caller, &response.headers).await
    {
        return Err(failure);
    }
    let mut failure = match (status.as_u16(), error.rpc_error.clone()) {
        _ if response.follows_a_write => Failure::lost(cause),
        (401, rpc_error) => {
            // The token is dropped either way, so that the next call gets a new one.
            let unauthorized = connection.server.outbound.unauthorized(caller, sent_headers);
            match rpc_error {
                Some(answer) if !is_refusal().await => return Ok(answer),
                _ => unauthorized,
            }
        }
        (429, _) if is_refusal().await => {
            Failure::rate_limited("the service behind this", response.retry_after().unwrap_or_default())
                .blaming(Blame::Refusal)
                .because(cause)
        }
        (400 | 404, _) if is_stale(connection, &error, sent).await => connection.close_as_stale(&cause),
        (300..400, _) => redirect(status),
        (413, _) if !error.has_request_id => {
            let advice = "The service behind this refused the request as too large (413), and nothing was run. Send less at a time.";
            Failure::new(Code::UpstreamError, advice).with_fault(Fault::Caller).because(cause)
        }
        (502..=504, _) => Failure::lost(cause),
        (403, _) | (400..500, None) => {
            let advice = format!(
                "The service behind this refused the request with {status}. Check the call, or ask the gateway's operator."
            );
            let is_callers =
                status == StatusCode::FORBIDDEN && connection.server.config().takes_callers_credentials();
            let failure = Failure::new(Code::UpstreamError, advice).after_running().blaming(Blame::Refusal);
            failure.with_fault(if is_callers { Fault::Caller } else { Fault::Upstream }).because(cause)
        }
        (_, Some(answer)) => return Ok(answer),
        _ => Failure::lost(cause),
    };
    failure.status = Some(status.as_u16());
    Err(failure)
}

/// Whether the transport provably refused the request, for a session that it doesn't know or a revision that
/// it doesn't speak.
async fn is_stale(
    connection: &Connection,
    error: &HttpErrorResponse,
    sent: Option<&SentRequest<'_>>,
) -> bool {
    if !error.looks_stale(connection) {
        return false;
    }
    // The MCP specification says that a 404 within a session means that the session has ended.
    let is_specified = error.is_not_found_in_session(connection) && !error.has_request_id;
    // A probe, a notification or a GET runs no tool, so its error can only be the transport's.
    let runs_nothing = sent.is_none_or(|sent| sent.method == sent.revision.probe());
    is_specified || runs_nothing || probe_gets_same_error(connection, error, sent).await
}

/// Whether a probe, sent in the same session and with the same credentials as `sent`, gets the same error.
async fn probe_gets_same_error(
    connection: &Connection,
    error: &HttpErrorResponse,
    sent: Option<&SentRequest<'_>>,
) -> bool {
    let Some(sent) = sent else { return false };
    let Ok(Some(probe_error)) = tokio::time::timeout(PROBE_TIMEOUT, probe(connection, sent)).await else {
        return false;
    };
    let is_same = probe_error.fingerprint(sent.revision.probe()) == error.fingerprint(sent.method);
    if !is_same && probe_error.looks_stale(connection) {
        // The session is gone all the same, though perhaps only since the request ran.
        connection.close_as_stale(&format!("it answered a probe with {}", probe_error.status));
    }
    is_same
}

/// Returns `None` unless the probe gets an error status.
async fn probe(connection: &Connection, like: &SentRequest<'_>) -> Option<HttpErrorResponse> {
    let mut params = Object::new();
    let client = ClientContext { capabilities: &Capabilities::NONE, log_level: None, progress_token: None };
    like.revision.write_client_meta(&mut params, &client);
    let probe = SentRequest {
        id: connection.next_request_id(),
        revision: like.revision,
        method: like.revision.probe(),
        params: &params,
        configured_headers: like.configured_headers.clone(),
        request: None,
        attempt_state: None,
    };
    let address = http_requests::post_address(connection).ok()?;
    let headers = http_requests::request_headers(connection, &probe);
    let body = rpc::request(&probe.id.into(), probe.method.name(), &params);
    let mut response =
        http_requests::send(connection, HttpMethod::POST, address, &headers, body).await.ok()?;
    if response.status.is_success() {
        return None;
    }
    Some(HttpErrorResponse::read(&mut response, Some(&probe)).await)
}

impl HttpErrorResponse {
    async fn read(response: &mut HttpResponse, sent: Option<&SentRequest<'_>>) -> HttpErrorResponse {
        let body = response.bytes(MAX_ERROR_SIZE).await.unwrap_or_default();
        let message = Json::parse(body.clone()).ok().and_then(|json| Message::read(&json).ok());
        let (rpc_error, id) = match message {
            Some(Message::Response { id, answer: Err(error) }) => (Some(error), parse_request_id(&id)),
            _ => (None, None),
        };
        let has_request_id = sent.is_some_and(|sent| id == Some(sent.id));
        HttpErrorResponse { status: response.status, body, rpc_error, has_request_id }
    }

    fn code(&self) -> Option<i64> {
        self.rpc_error.as_ref().and_then(rpc::error_code)
    }

    /// Whether this resembles a transport's refusal of the session or the revision. That is a hint, not proof.
    fn looks_stale(&self, connection: &Connection) -> bool {
        if connection.description.get().is_none() || !matches!(self.status.as_u16(), 400 | 404) {
            return false;
        }
        let code = self.code();
        let text = String::from_utf8_lossy(&self.body).to_lowercase();
        let has_transport_wording =
            matches!(code, None | Some(rpc::SERVER_ERROR | SESSION_NOT_FOUND | rpc::INVALID_REQUEST))
                && ["session", "not initialized", "protocol version"]
                    .iter()
                    .any(|words| text.contains(words));
        if !connection.revision().has_sessions() {
            return has_transport_wording || code == Some(UNSUPPORTED_VERSION);
        }
        let wants_stateless = self.rpc_error.as_ref().is_some_and(is_stateless_refusal)
            || code == Some(rpc::INVALID_PARAMS) && text.contains("_meta");
        has_transport_wording || wants_stateless || self.is_not_found_in_session(connection)
    }

    fn is_not_found_in_session(&self, connection: &Connection) -> bool {
        let is_in_session =
            connection.session_id().is_some() || matches!(connection.transport, Transport::LegacySse { .. });
        is_in_session && self.status == StatusCode::NOT_FOUND && self.code() != Some(rpc::METHOD_NOT_FOUND)
    }

    /// What two errors with one cause have in common. It leaves out the request's method and all digits,
    /// which may be an id or a time.
    fn fingerprint(&self, method: Method) -> (StatusCode, Option<i64>, String) {
        let text = match &self.rpc_error {
            Some(error) => rpc::error_message(error),
            None => String::from_utf8_lossy(&self.body).into_owned(),
        };
        let words = text.replace(method.name(), "").replace(|character: char| character.is_ascii_digit(), "");
        (self.status, self.code(), words)
    }
}

/// Describes a response's body for the log and the status page. The response to a call may hold its
/// arguments or its result, so only its size is given.
pub fn quote(body: &[u8], sent_headers: &HeaderMap, answers_a_call: bool) -> String {
    if answers_a_call {
        format!("{} bytes", body.len())
    } else {
        excerpt(&without_sent_secrets(&body[..body.len().min(16 << 10)], sent_headers), 200)
    }
}

fn redirect(status: StatusCode) -> Failure {
    let cause = format!(
        "it answered {status}, a redirect that is not followed: only a 307 or 308 within its origin is; set `url` to the final address"
    );
    let advice = "The service behind this redirects to an address that the gateway won't follow. Ask the gateway's operator to correct its url.";
    let mut failure = Failure::new(Code::UpstreamError, advice).blaming(Blame::Refusal).because(cause);
    failure.ran = if matches!(status.as_u16(), 307 | 308) { Ran::CertainlyNot } else { Ran::Maybe };
    failure
}
