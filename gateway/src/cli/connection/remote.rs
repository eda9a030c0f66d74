//! A running gateway, reached as an MCP upstream, or through its REST door if that fails.

use std::sync::Arc;

use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use serde_json::json;

use crate::auth::protected_resource;
use crate::call::{Blame, CallResult, Code, Failure, Outcome, Ran, Reply, Steps};
use crate::cli::caller::CommandCaller;
use crate::cli::direct_upstreams::DirectUpstreams;
use crate::cli::error::CliError;
use crate::cli::gateway_url::GatewayUrl;
use crate::cli::output;
use crate::cli::request::{follow_to_end, request, tools_in};
use crate::config::Config;
use crate::memory;
use crate::net::client::{Address, HttpClient, JSON};
use crate::telemetry::excerpt;
use crate::upstreams::{AttemptState, UpstreamCall};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method};

pub struct RemoteGateway {
    /// A generated config whose only upstream is the gateway's MCP endpoint.
    mcp: DirectUpstreams,
    url: GatewayUrl,
    /// The headers for requests to the REST door.
    headers: HeaderMap,
}

impl RemoteGateway {
    pub fn new(gateway: &GatewayUrl, mut headers: HeaderMap) -> Result<RemoteGateway, CliError> {
        // The gateway becomes the only upstream of a config, so config syntax in the URL and token is escaped.
        let escape = |text: &str| text.replace("${", "$${").replace("{{", "{{ '{{' }}");
        let written = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), escape(&String::from_utf8_lossy(value.as_bytes())).into())
        };
        let sent: serde_json::Map<_, _> = headers.iter().map(written).collect();
        let url = gateway.mcp.as_str().replace("${", "$${");
        let text = json!({"upstreams": {"gateway": {"url": url, "type": "http", "isolation": "shared", "headers": sent}}}).to_string();
        let mcp = DirectUpstreams::new(Config::from_text(&text, "--url".as_ref(), Arc::default())?)?;
        headers.insert(CONTENT_TYPE, JSON);
        Ok(RemoteGateway { mcp, url: gateway.clone(), headers })
    }

    pub async fn close(self) {
        self.mcp.close().await;
    }

    pub async fn tools(&self) -> Result<Vec<Json>, Failure> {
        match self.mcp.only_target()?.upstream.list(None).await {
            Ok(listing) => {
                Ok(listing.of(ListKind::Tools).iter().map(|tool| tool.definition.clone()).collect())
            }
            Err(failure) => self.over_rest(failure, &[], None).await.map(tools_in),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Json) -> CallResult {
        let mut reply = self.over_mcp(Object::new().with("name", tool).with("arguments", &arguments))?;
        match follow_to_end(async || reply.step().await).await {
            Err(failure) => self.over_rest(failure, &[tool], Some(arguments)).await,
            result => result,
        }
    }

    fn over_mcp(&self, params: Object) -> Result<Reply, Failure> {
        let target = self.mcp.only_target()?.clone();
        let params = params.with("_meta", Object::new().with("trunkline/result", "whole"));
        let request = Arc::new(request(&CommandCaller::anonymous(), Method::CallTool, params));
        let sent = request.clone();
        let sending = async move {
            let call = UpstreamCall {
                request: &sent,
                method: sent.method,
                params: &sent.params,
                entry: None,
                state: None,
                answers: None,
                takes_task: false,
                trace: None,
            };
            target.upstream.send(call, &AttemptState::default()).await
        };
        Ok(Reply::new(request, Box::pin(sending)))
    }

    /// Asks the gateway why it answers 401.
    async fn sign_in_advice(&self) -> String {
        let token =
            self.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let probing =
            async { protected_resource::probe(&HttpClient::new(None)?, &self.url.mcp, token).await };
        let challenge = probing.await.map(|(_, headers)| headers).unwrap_or_default();
        let param = |name| protected_resource::challenge_param(&challenge, name);
        let reason = param("error_description").map(|text| format!(" ({})", excerpt(text.as_bytes(), 300)));
        let login = param("resource_metadata")
            .map(|_| format!("sign in with `trunkline login {}`, or ", self.url.base()));
        format!(
            "the gateway answered 401{}; {}give a valid token with --token",
            reason.unwrap_or_default(),
            login.unwrap_or_default()
        )
    }

    /// Tries the REST door after MCP failed, but only if MCP could not be reached, so a call is never made
    /// twice. `segments` are appended to `/v1/tools`. With `arguments` it calls a tool, and without, it lists them.
    async fn over_rest(
        &self,
        mcp_failure: Failure,
        segments: &[&str],
        arguments: Option<Json>,
    ) -> CallResult {
        if mcp_failure.status == Some(401) {
            return Err(Failure::new(Code::Unauthenticated, self.sign_in_advice().await));
        }
        let may_try_rest = mcp_failure.blame != Blame::Call
            && (mcp_failure.ran == Ran::CertainlyNot || arguments.is_none())
            && mcp_failure.status != Some(429);
        let unreached = || {
            Failure::new(
                mcp_failure.code,
                format!(
                    "can't reach {}: {}; check --url",
                    self.mcp.only_target().map_or("the gateway", |target| &target.label),
                    mcp_failure.reason()
                ),
            )
        };
        if !may_try_rest {
            let message = format!("{} ({})", mcp_failure.advice, mcp_failure.reason());
            return Err(Failure::new(mcp_failure.code, message));
        }
        let mut url = self.url.rest_tools().ok_or_else(unreached)?;
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        let method = if arguments.is_some() { http::Method::POST } else { http::Method::GET };
        let client = HttpClient::new(None).map_err(Failure::unreachable)?;
        let body = arguments.map(Json::into_bytes).unwrap_or_default();
        let sent = client.send(method, &Address::new(url), || self.headers.clone(), body.into()).await;
        let mut response =
            sent.map_err(|error| if error.may_have_run { error.into() } else { unreached() })?;
        let answer = Json::parse(response.bytes(memory::max_result()).await?)
            .ok()
            .and_then(|json| json.object())
            .ok_or_else(unreached)?;
        if response.status.is_success() || answer.get("result").is_some() {
            output::note("MCP can't be reached there, so the REST door was used.");
        }
        match (response.status.is_success(), answer.object("result"), answer.str("detail")) {
            (true, ..) => Ok(Outcome::Result(answer.clone())),
            (_, Some(tool_error), _) => Ok(Outcome::Result(tool_error)),
            (.., Some(detail)) => Err(Failure::new(
                answer.get("code").and_then(Json::read).unwrap_or(Code::UpstreamError),
                detail,
            )),
            _ => Err(unreached()),
        }
    }
}
