//! Sends one request to a REST backend, with the upstream's headers and credentials, and reads the whole reply.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderValue;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RANGE};
use url::Url;

use super::reply::BackendReply;
use crate::call::{Blame, Failure, Fault};
use crate::net::client::Address;
use crate::net::client::HttpClient;
use crate::openapi::encode::BackendRequest;
use crate::upstreams::{AttemptState, Outbound, UpstreamCall};

/// The longest URL to send, just under the HTTP client's own limit. A longer one is refused as invalid arguments,
/// since the client's error would count against the target's health.
const MAX_URL_LEN: usize = 65_000;

pub struct RestClient {
    pub outbound: Arc<Outbound>,
    /// The upstream's client, or with `replicas: dns` this replica's own.
    pub http: Arc<HttpClient>,
    /// The address of a plain HTTP backend, which uses the gateway's own connection pool. `None` over TLS, where a
    /// backend may speak HTTP/2, which needs reqwest.
    pooled_address: Option<Box<Address>>,
}

impl RestClient {
    pub fn new(outbound: Arc<Outbound>, http: Arc<HttpClient>, url: Option<&Url>) -> RestClient {
        let plain_url = url.filter(|url| url.scheme() == "http");
        RestClient {
            outbound,
            http,
            pooled_address: plain_url.map(|url| Box::new(Address::pooled(url.clone()))),
        }
    }

    pub async fn send(
        &self,
        request: &BackendRequest,
        base: &Url,
        call: UpstreamCall<'_>,
        attempt_state: &AttemptState,
    ) -> Result<BackendReply, Failure> {
        let identity = self.outbound.connected_identity(call.request).await?;
        let mut headers = self.outbound.headers_for(&identity, call).await?;
        let is_declared = call
            .entry
            .and_then(|entry| entry.tool.as_ref())
            .is_some_and(|tool| tool.settings.request.is_some());
        for (name, value) in &request.headers {
            // An argument never replaces a header that the config supplies; a declared request may.
            if is_declared || name == CONTENT_TYPE || !headers.contains_key(name) {
                headers.insert(name, value.clone());
            }
        }
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json, */*;q=0.8"));
        // A range of a compressed body could not be decoded.
        if !headers.contains_key(RANGE) {
            headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        }
        let url = request.url(base);
        if url.as_str().len() > MAX_URL_LEN {
            let reason = format!("they make a URL of over {MAX_URL_LEN} characters. Send shorter values");
            return Err(Failure::invalid_arguments(&reason));
        }
        let address = match &self.pooled_address {
            Some(pooled) => pooled.with_url(url),
            None => Address::new(url),
        };
        let body = request.body.clone().unwrap_or_default().into();
        attempt_state.sent.store(true, Relaxed);
        let mut response = self.http.send(request.method.clone(), &address, || headers.clone(), body).await?;
        call.request.backend_status.store(response.status.as_u16(), Relaxed);
        let body = response.read_into(self.outbound.reply_collector()).await?;
        let caller = Some(&*call.request.caller);
        let refusal = match response.status.as_u16() {
            401 => Some(self.outbound.unauthorized(caller, &headers)),
            403 => Box::pin(self.outbound.lacks_scope(caller, &response.headers)).await,
            _ => None,
        };
        let missing_header = matches!(response.status.as_u16(), 400 | 401 | 403)
            .then(|| self.outbound.missing_forwarded_header(&headers).cloned())
            .flatten();
        let mut reply = BackendReply::new(&mut response, body, &self.outbound.config.name, headers);
        reply.token_invalidated = refusal.as_ref().is_some_and(|failure| failure.blame == Blame::Stale);
        reply.account_refusal = refusal.filter(|_| identity.account.is_some() && !response.follows_a_write);
        reply.missing_header = missing_header;
        reply.fault_for_401 =
            if response.status == 401 { self.outbound.fault_for_refusal() } else { Fault::Upstream };
        Ok(reply)
    }
}
