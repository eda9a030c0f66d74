//! The gateway as a server: finds out a client's revision, and checks what a stateless request says about its client.

use http::{HeaderMap, HeaderName};

pub use super::client_hop::{Continuation, ServerOffer, without_hop_fields};
use super::codes::{HEADER_MISMATCH, UNSUPPORTED_VERSION};
use super::{Capabilities, LogLevel, Method, Revision, headers, meta};
use crate::wire::json::{Json, Kind, Object};
use crate::wire::rpc::{self, INVALID_PARAMS};

/// The members of a request's `_meta` that concern only the hop from the client, and are not relayed.
pub struct HopFields {
    version: Option<Json>,
    capabilities: Option<Json>,
    log_level: Option<Json>,
    pub progress_token: Option<Json>,
    pub client_info: Option<Json>,
}

/// What a stateless request says about its client, in place of a handshake.
pub struct StatedClient {
    pub revision: Revision,
    pub capabilities: Capabilities,
    pub log_level: Option<LogLevel>,
}

impl HopFields {
    /// Removes the hop's members from `params._meta`.
    pub fn take(params: &mut Object) -> HopFields {
        let hop_keys =
            [meta::VERSION, meta::CAPABILITIES, meta::LOG_LEVEL, "progressToken", meta::CLIENT_INFO];
        let [version, capabilities, log_level, progress_token, client_info] =
            params.take_from("_meta", hop_keys);
        let non_null = |value: Option<Json>| value.filter(|value| !value.is_null());
        HopFields {
            version: non_null(version),
            capabilities: non_null(capabilities),
            log_level: non_null(log_level),
            progress_token: non_null(progress_token),
            client_info,
        }
    }

    /// Reads what a stateless request says about its client, and checks that its headers agree with its body. Returns
    /// `Ok(None)` for a request of a revision with sessions, and a JSON-RPC error if the request is refused.
    /// `request_headers` is `None` on a transport that has no headers.
    pub fn stated_client(
        &self,
        method: &str,
        params: &Object,
        request_headers: Option<&HeaderMap>,
    ) -> Result<Option<StatedClient>, Json> {
        // A client that opens with `initialize` may name a revision that we have never heard of.
        if self.version.is_none() {
            let stated = match request_headers {
                Some(request_headers) if method != Method::Initialize.name() => {
                    stated_revision(request_headers)
                }
                _ => None,
            };
            if stated.transpose().map_err(unsupported)?.is_none_or(Revision::has_sessions) {
                return Ok(None);
            }
        }
        let missing = |key| rpc::error(INVALID_PARAMS, format!("Add \"{key}\" to params._meta."));
        let version = self.version.as_ref().and_then(Json::as_str).ok_or_else(|| missing(meta::VERSION))?;
        let capabilities = self.capabilities.clone().filter(|declared| declared.kind() == Kind::Object);
        let capabilities = Capabilities::new(capabilities.ok_or_else(|| missing(meta::CAPABILITIES))?);
        let expect = |name: HeaderName, body: &str| match request_headers {
            Some(request_headers) => headers::expect(request_headers, &name, body)
                .map_err(|text| rpc::error(HEADER_MISMATCH, text)),
            None => Ok(()),
        };

        expect(headers::VERSION, &version)?;
        let revision = Revision::parse(&version).filter(|revision| !revision.has_sessions());
        let revision = revision.ok_or_else(|| unsupported(&version))?;
        expect(headers::METHOD, method)?;
        if let Some(subject) = revision.method(method).and_then(|method| params.str(method.subject_param()?))
        {
            expect(headers::NAME, &subject)?;
        }
        let log_level = self.log_level.as_ref().map(|level| LogLevel::parse(level).ok_or_else(bad_log_level));
        Ok(Some(StatedClient { revision, capabilities, log_level: log_level.transpose()? }))
    }
}

pub fn bad_log_level() -> Json {
    rpc::error(INVALID_PARAMS, format!("The log level must be one of {}.", LogLevel::NAMES.join(", ")))
}

/// The revision in the version header, or the header's text if it names none that we know.
pub fn stated_revision(request_headers: &HeaderMap) -> Option<Result<Revision, &str>> {
    let name = request_headers.get(headers::VERSION)?.to_str().unwrap_or_default().trim_ascii();
    Some(Revision::parse(name).ok_or(name))
}

fn unsupported(requested: &str) -> Json {
    // A revision with sessions is spoken only after `initialize`, so asking again for it would loop.
    let needs_handshake = Revision::parse(requested).is_some();
    let supported = Revision::ALL.iter().filter(|revision| !(needs_handshake && revision.has_sessions()));
    let supported: Vec<_> = supported.map(|revision| revision.name()).collect();
    let message = format!("Unsupported protocol version. Use one of: {}.", supported.join(", "));
    let data = Object::new().with("supported", Json::of(&supported)).with("requested", requested);
    rpc::error_with(UNSUPPORTED_VERSION, message, data)
}

/// The `input_required` result, which has a client ask its user and send the request again. `rest` is
/// whatever else the upstream's result held.
pub fn input_required(rest: Object, questions: Option<Json>, state: Option<Json>) -> Object {
    rest.with("resultType", "input_required")
        .with_some("inputRequests", questions)
        .with_some("requestState", state)
}
