//! Errors at the HTTP level, and the three formats in which the doors write them.

use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::response::json_response;
use crate::call::{Code, Failure, Fault};
use crate::telemetry::metrics::METRICS;
use crate::wire::json::{Json, Object};
use crate::wire::rpc;

/// An HTTP error that can be written as a JSON-RPC error, a problem document, or an `execute-tool` result.
/// It is boxed to keep a `Result` small.
pub struct Refusal(Box<RefusalDetails>);

struct RefusalDetails {
    status: StatusCode,
    /// The name of the error, for programs.
    code: &'static str,
    /// What went wrong and what to do next, for people and models.
    detail: String,
    rpc_code: i64,
    headers: HeaderMap,
    /// Extension members of the problem document.
    members: Object,
}

fn status_of(failure: &Failure) -> StatusCode {
    match failure.code {
        Code::InvalidArguments => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Denied | Code::InsufficientScope => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::InputRequired | Code::ConnectionRequired | Code::ApprovalPending | Code::Cancelled => {
            StatusCode::CONFLICT
        }
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Timeout => StatusCode::GATEWAY_TIMEOUT,
        Code::UpstreamError if failure.status.is_none_or(|status| status < 500) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        Code::UpstreamError | Code::OutcomeUnknown | Code::TooLarge | Code::RpcError => {
            StatusCode::BAD_GATEWAY
        }
    }
}

/// The `Retry-After` header, for a failure that says how long to wait.
pub fn retry_after(failure: &Failure) -> Option<(HeaderName, HeaderValue)> {
    failure.retry_after_ms().map(|ms| (RETRY_AFTER, ms.div_ceil(1000).into()))
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Refusal {
        Refusal(Box::new(RefusalDetails {
            status,
            code,
            detail: detail.into(),
            rpc_code: rpc::INVALID_REQUEST,
            headers: HeaderMap::new(),
            members: Object::new(),
        }))
    }

    pub fn bad_request(detail: impl Into<String>) -> Refusal {
        Refusal::new(StatusCode::BAD_REQUEST, Code::InvalidArguments.name(), detail)
    }

    pub fn not_json(why: &str) -> Refusal {
        let mut refusal = Refusal::bad_request(format!(
            "The body is not valid JSON: {why}. Correct it, and send it again."
        ));
        refusal.0.rpc_code = rpc::PARSE_ERROR;
        refusal
    }

    pub fn not_found(detail: impl Into<String>) -> Refusal {
        Refusal::new(StatusCode::NOT_FOUND, Code::NotFound.name(), detail)
    }

    pub fn no_such_path() -> Refusal {
        Refusal::not_found(
            "Nothing is served at this path. MCP is at /mcp; metrics, health and the status page are on the admin listener.",
        )
    }

    /// For a key that is tied to `endpoint`, and is used elsewhere.
    pub fn wrong_endpoint(endpoint: &str) -> Refusal {
        Refusal::new(
            StatusCode::FORBIDDEN,
            Code::Denied.name(),
            format!("This key opens only /mcp/{endpoint}. Use that address, or another key."),
        )
    }

    pub fn method_not_allowed() -> Refusal {
        Refusal::new(
            StatusCode::METHOD_NOT_ALLOWED,
            Code::InvalidArguments.name(),
            "This path does not take that method. See the Allow header.",
        )
    }

    /// The reply to a request whose handler panicked.
    pub fn internal_error() -> Refusal {
        let detail = "The gateway failed while serving this request. A call may have run. Report this to its operator.";
        let mut refusal = Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", detail);
        refusal.0.rpc_code = rpc::INTERNAL_ERROR;
        refusal
    }

    /// Refuses a request that is itself over `limit`, a key under `limits`, and counts that in the metrics.
    pub fn over_limit(status: StatusCode, limit: &'static str, detail: String) -> Refusal {
        METRICS.refused(limit, Fault::Caller);
        let code =
            if status == StatusCode::PAYLOAD_TOO_LARGE { Code::TooLarge } else { Code::InvalidArguments };
        Refusal::new(status, code.name(), detail)
    }

    /// Refuses a request for lack of room under a limit, and counts that in the metrics.
    pub fn no_room(failure: Failure) -> Refusal {
        METRICS.count_if_refused(&failure);
        failure.into()
    }

    #[must_use]
    pub fn header(mut self, header: Option<(HeaderName, HeaderValue)>) -> Refusal {
        self.0.headers.extend(header);
        self
    }

    /// Adds an extension member to the problem document.
    #[must_use]
    pub fn member(mut self, name: &'static str, value: impl Into<Json>) -> Refusal {
        self.0.members.set(name, value);
        self
    }

    pub fn to_rpc_error(&self) -> Json {
        let data = Object::new().with("code", self.0.code).with_some("id", self.0.members.get("id"));
        rpc::error_with(self.0.rpc_code, &self.0.detail, data)
    }

    /// The MCP door's format: a JSON-RPC error response with a null id.
    pub fn into_rpc(self) -> Response {
        let body = rpc::response(&Json::NULL, &Err(self.to_rpc_error()));
        self.finish(|status| json_response(status, body))
    }

    /// The format of the REST and admin routes: a problem document (RFC 9457).
    pub fn into_problem(self) -> Response {
        let RefusalDetails { status, code, detail, members, .. } = &*self.0;
        let mut problem = Object::new()
            .with("type", "about:blank")
            .with("title", status.canonical_reason().unwrap_or_default())
            .with("status", u64::from(status.as_u16()))
            .with("detail", &**detail)
            .with("code", *code);
        for (name, value) in members.iter() {
            problem.push(&name, value);
        }
        let mut response = self.finish(|status| json_response(status, problem));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        response
    }

    /// The format of `execute-tool`, and of each member of a REST batch.
    pub fn to_execute_tool_body(&self) -> Object {
        let RefusalDetails { code, detail, members, .. } = &*self.0;
        let execution = Object::new()
            .with("success", false)
            .with("result", Json::NULL)
            .with("error", &**detail)
            .with("code", *code);
        execution
            .with_some("id", members.get("id"))
            .with_some("retry_after_ms", members.get("retry_after_ms"))
            .with_some("url", members.get("url"))
    }

    pub fn into_execute_tool_response(self) -> Response {
        let body = self.to_execute_tool_body();
        self.finish(|status| json_response(status, body))
    }

    fn finish(self, respond: impl FnOnce(StatusCode) -> Response) -> Response {
        let mut response = respond(self.0.status);
        response.headers_mut().extend(self.0.headers);
        response
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Refusal {
        let mut refusal = Refusal::new(status_of(&failure), failure.code.name(), &*failure.advice)
            .header(retry_after(&failure));
        refusal.0.members = failure.members();
        refusal.0.rpc_code = rpc::SERVER_ERROR;
        refusal
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.into_problem()
    }
}

/// The error type of a routed MCP handler, which axum writes as a JSON-RPC error rather than a problem document.
pub struct RpcRefusal(Refusal);

impl From<Refusal> for RpcRefusal {
    fn from(refusal: Refusal) -> RpcRefusal {
        RpcRefusal(refusal)
    }
}

impl IntoResponse for RpcRefusal {
    fn into_response(self) -> Response {
        self.0.into_rpc()
    }
}
