//! The bridge's side towards the gateway: streamable HTTP, with a token that is renewed as needed.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;

use crate::auth::protected_resource::challenge_param;
use crate::cli::gateway_url::GatewayUrl;
use crate::cli::login::TokenKeeper;
use crate::net::client::{Address, HttpResponse, JSON};
use crate::wire::json::{Json, Object};
use crate::wire::lines::Line;
use crate::wire::revision::headers::{METHOD, MirroredParams, SESSION, VERSION};
use crate::wire::revision::{Method as McpMethod, Revision};
use crate::wire::sse;

/// The gateway bounds what it sends, so this only stops a server that is not one.
pub const MAX_MESSAGE_SIZE: usize = 1 << 30;
pub const CONNECTION_LOST: &str = "The connection to the gateway was lost. If this was a call, it may have run: check before calling again.";

pub struct BridgedGateway {
    url: GatewayUrl,
    address: Address,
    keeper: Arc<TokenKeeper>,
    /// A token or key that was given in place of the saved ones.
    fixed_token: Option<String>,
    /// The headers that name the client's session and its revision, once it has sent `initialize`.
    session_headers: Mutex<HeaderMap>,
    /// The arguments that a stateless call must repeat in headers, by tool, from the lists that have passed by.
    mirrored: Mutex<HashMap<String, MirroredParams>>,
}

impl BridgedGateway {
    pub fn new(url: GatewayUrl, fixed_token: Option<String>) -> Result<BridgedGateway, String> {
        Ok(BridgedGateway {
            address: Address::pooled(url.mcp.clone()),
            keeper: Arc::new(TokenKeeper::new(&url)?),
            url,
            fixed_token,
            session_headers: Mutex::default(),
            mirrored: Mutex::default(),
        })
    }

    pub fn session_id(&self) -> Option<HeaderValue> {
        self.session_headers.lock().get(SESSION).cloned()
    }

    /// Notes the session that the answer to `initialize` opens.
    pub fn begin_session(&self, response_headers: &HeaderMap, answer: &Json) {
        let revision = answer
            .at(&["result", "protocolVersion"])
            .and_then(|name| HeaderValue::from_str(&name.as_str()?).ok());
        let headers = [(SESSION, response_headers.get(SESSION).cloned()), (VERSION, revision)];
        *self.session_headers.lock() =
            headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    }

    pub fn learn_tools(&self, answer: &Json) {
        let mut mirrored = self.mirrored.lock();
        for tool in answer.at(&["result", "tools"]).iter().flat_map(Json::items) {
            let params = tool.get("inputSchema").and_then(|schema| MirroredParams::of(&schema).ok());
            mirrored.insert(tool.string("name").unwrap_or_default(), params.unwrap_or_default());
        }
    }

    /// Posts one of the client's messages. An error is advice for the client.
    pub async fn post(&self, message: &Json) -> Result<HttpResponse, String> {
        let params = message.get("params").and_then(|params| params.object()).unwrap_or_default();
        let method = message.string("method").unwrap_or_default();
        let mut headers = match Revision::stated_in(&params) {
            Some(stated) => self.stateless_headers(&stated, &method, &params),
            None if method == McpMethod::Initialize.name() => HeaderMap::new(),
            None => self.session_headers.lock().clone(),
        };
        headers.insert(CONTENT_TYPE, JSON);
        self.send(Method::POST, headers, message.clone().into_bytes()).await
    }

    fn stateless_headers(&self, stated_revision: &str, method_name: &str, params: &Object) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(method) = Revision::LATEST.method(method_name) {
            Revision::LATEST.write_headers(method, params, &mut headers);
            if method == McpMethod::CallTool
                && let Some(mirrored) = self.mirrored.lock().get(&*params.str("name").unwrap_or_default())
            {
                mirrored.write(params.get("arguments"), &mut headers);
            }
        }
        // The gateway is the one to refuse a revision or a method that is not known here.
        for (name, text) in [(VERSION, stated_revision), (METHOD, method_name)] {
            if let Ok(value) = HeaderValue::from_str(text) {
                headers.insert(name, value);
            }
        }
        headers
    }

    /// GET opens the session's own stream, and DELETE ends the session.
    pub async fn to_session(&self, method: Method) -> Result<HttpResponse, String> {
        let headers = self.session_headers.lock().clone();
        self.send(method, headers, Bytes::new()).await
    }

    /// A task gets the token, so that a request which is cancelled during a refresh doesn't lose the new one.
    async fn saved_token(&self, refused: Option<String>) -> Result<Option<String>, String> {
        let keeper = self.keeper.clone();
        tokio::spawn(async move { keeper.token(refused.as_deref()).await })
            .await
            .map_err(|error| error.to_string())?
    }

    /// A request that got 401 has not run, so it is sent again with a renewed token.
    async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<HttpResponse, String> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let mut refused = None;
        loop {
            let token = match &self.fixed_token {
                Some(token) => Some(token.clone()),
                None => self
                    .saved_token(refused.clone())
                    .await
                    .map_err(|why| format!("Nothing was run: {why}."))?,
            };
            let bearer = token
                .as_ref()
                .and_then(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())).ok());
            if let Some(bearer) = bearer {
                headers.insert(AUTHORIZATION, bearer);
            }
            let sent = self
                .keeper
                .client
                .send(method.clone(), &self.address, || headers.clone(), body.clone().into())
                .await;
            let response = sent.map_err(|error| match error.may_have_run {
                true => CONNECTION_LOST.into(),
                false => format!(
                    "The gateway at {} can't be reached ({}), and nothing was run.",
                    self.url.base(),
                    error.cause
                ),
            })?;
            match (response.status, challenge_param(&response.headers, "scope")) {
                (StatusCode::UNAUTHORIZED, _) if self.fixed_token.is_some() => {
                    return Err(
                        "The gateway refuses the token that the bridge was given. Give it a new one.".into(),
                    );
                }
                (StatusCode::UNAUTHORIZED, _) if token.is_some() && refused.is_none() => refused = token,
                (StatusCode::UNAUTHORIZED, _) => {
                    return Err(format!(
                        "You are not signed in: {}, and try again.",
                        self.keeper.sign_in_advice()
                    ));
                }
                (StatusCode::FORBIDDEN, Some(scope)) if self.fixed_token.is_none() => {
                    let flags = scope.replace(' ', " --scope ");
                    return Err(format!(
                        "This needs more access: run `trunkline login {} --scope {flags}`, and try again.",
                        self.url.base()
                    ));
                }
                _ => return Ok(response),
            }
        }
    }
}

/// The messages in a response, which is JSON or an event stream.
pub struct ResponseMessages {
    pub response: HttpResponse,
    decoder: sse::Decoder,
    unread: Bytes,
}

impl ResponseMessages {
    pub fn new(response: HttpResponse) -> ResponseMessages {
        ResponseMessages {
            response,
            decoder: sse::Decoder::new(MAX_MESSAGE_SIZE, None),
            unread: Bytes::new(),
        }
    }

    /// `None` once the response has ended or broken off.
    pub async fn next(&mut self) -> Option<Json> {
        if !self.response.is_event_stream() {
            return Json::parse(self.response.bytes(MAX_MESSAGE_SIZE).await.ok()?).ok();
        }
        loop {
            match self.decoder.next(&mut self.unread).map(|event| event.data) {
                Some(Line::Whole(data)) => return Json::parse(data).ok(),
                Some(Line::Skipped(_)) => return None,
                None => self.unread = self.response.chunk().await.ok()??,
            }
        }
    }
}
