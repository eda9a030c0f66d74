//! A REST backend. A call becomes an HTTP request by a declared `request`, an OpenAPI operation or `execute`.

mod client;
mod declared;
mod description;
mod poll;
mod reply;
mod rest_call;
mod shown_headers;

use crate::net::client::HttpClient;
use std::collections::HashSet;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method as HttpMethod};
use url::Url;

pub use description::Description;

use super::outbound::CallVariables;
use super::{AttemptState, Outbound, UpstreamCall};
use crate::call::{Blame, CallResult, Failure, Fault, Outcome};
use crate::catalog::{ListedEntry, Listing};
use crate::config::{self, HttpUrl, ToolSettings};
use crate::expr::{ARGS, CALL_VARIABLES, Compile, Scope};
use crate::memory;
use crate::net::client::{Address, JSON, ReadError};
use crate::openapi::encode::BackendRequest;
use crate::wire::json::{Json, Object, Rope};
use crate::wire::revision::Method;
use client::RestClient;
use rest_call::RestCall;

/// How much of the page at `health.path` a probe reads.
const MAX_HEALTH_PAGE_SIZE: usize = 64 << 10;

/// One target of a REST upstream.
pub struct RestUpstream {
    client: RestClient,
    /// `None` where the OpenAPI description's own addresses are used.
    url: Option<Url>,
    api: Option<Arc<Description>>,
}

impl RestUpstream {
    pub fn new(
        outbound: Arc<Outbound>,
        http: Arc<HttpClient>,
        url: Option<&HttpUrl>,
        api: Option<Arc<Description>>,
    ) -> RestUpstream {
        let url = url.map(|url| url.0.clone());
        RestUpstream { client: RestClient::new(outbound, http, url.as_ref()), url, api }
    }

    fn config(&self) -> &config::UpstreamConfig {
        &self.client.outbound.config
    }

    /// The OpenAPI description's operations, then the other tools that the config declares.
    pub async fn list(&self) -> Result<Listing, Failure> {
        let mut tools = match &self.api {
            Some(api) => api.tools(&self.client.outbound).await?,
            None => Vec::new(),
        };
        let known: HashSet<String> = tools.iter().filter_map(|tool| tool.definition.string("name")).collect();
        for name in self.config().tools.names().filter(|name| !known.contains(*name)) {
            let settings = self.config().tools.for_tool(name);
            if settings.request.is_some() || self.config().execute.is_some() {
                tools.push(ListedEntry::from(memory::uncharged(|| declared::definition(name, &settings))));
            }
        }
        Ok(Listing::of_tools(tools))
    }

    pub fn has_probe(&self) -> bool {
        self.config().health.path.is_some()
    }

    /// Gets `health.path`. Without one, it only checks that something answers at the address.
    pub async fn probe(&self) -> Result<(), Failure> {
        let outbound = &self.client.outbound;
        let Some(path) = &self.config().health.path else {
            // Nothing is sent that needs the token, but fetching it shows whether the credentials are good.
            outbound.headers(None, Scope::default()).await?;
            if let Some(root) = self.url.as_ref().and_then(|url| url.join("/").ok()) {
                self.client
                    .http
                    .send(HttpMethod::OPTIONS, &Address::new(root), HeaderMap::new, Rope::default())
                    .await?;
            }
            return Ok(());
        };
        let url = self.url.as_ref().and_then(|url| url.join(path).ok());
        let mut url = url.ok_or_else(|| Failure::unreachable("`health.path` is no path"))?;
        let mut headers = HeaderMap::new();
        // The path may lead to another origin, which must not see the secrets in the upstream's headers and query.
        let is_own_origin = self.url.as_ref().is_some_and(|base| base.origin() == url.origin());
        if let Some(base) = &self.url
            && is_own_origin
        {
            headers = outbound.headers(None, Scope::default()).await?;
            if url.query().is_none() {
                url.set_query(base.query());
            }
        }
        let mut response = self
            .client
            .http
            .send(HttpMethod::GET, &Address::new(url), || headers.clone(), Rope::default())
            .await?;
        // A long page is no fault, but one that breaks off is.
        if let Err(ReadError::Broken(cause)) = response.bytes(MAX_HEALTH_PAGE_SIZE).await {
            return Err(Failure::unreachable(cause));
        }
        match response.status.as_u16() {
            401 | 403 if is_own_origin && outbound.fault_for_refusal() == Fault::Credential => {
                let cause = format!(
                    "its `health.path` answered {}; check its `headers` or `credentials`",
                    response.status
                );
                let mut failure = outbound.unauthorized(None, &headers).because(cause);
                failure.status = Some(response.status.as_u16());
                Err(failure)
            }
            200..=399 | 401 | 403 | 429 => Ok(()),
            _ => Err(Failure::unreachable(format!("its `health.path` answered {}", response.status))),
        }
    }

    /// Opens a TCP connection, and closes it again. `None` if there is no one address to try, or a proxy is in between.
    pub async fn check_connection(&self) -> Option<Result<(), Failure>> {
        Some(self.client.http.check_connection(self.url.as_ref()?).await?.map_err(Failure::from))
    }

    pub async fn send(&self, call: UpstreamCall<'_>, attempt_state: &AttemptState) -> CallResult {
        let (Method::CallTool, Some(name)) = (call.method, call.params.str("name")) else {
            return Err(unsupported("anything but tools"));
        };
        // When this upstream serves as a fallback, the entry is another upstream's, and its settings don't apply.
        let own_entry = call.entry.filter(|entry| *entry.subject.upstream == self.config().name);
        let settings = match own_entry.and_then(|entry| entry.tool.as_ref()) {
            Some(tool) => tool.settings.clone(),
            None => self.config().tools.for_tool(&name),
        };
        let has_templates =
            settings.request.is_some() || settings.poll.is_some() || settings.response.is_some();
        let variables = CallVariables::new(call, if has_templates { CALL_VARIABLES } else { 0 });
        let scope = variables.scope();
        let rest_call = self.translate(&name, &settings, call, &scope)?;
        let result = match &settings.poll {
            Some(poll) => poll::run_job(&self.client, &rest_call, poll, call, scope, attempt_state).await?,
            None => {
                let reply =
                    self.client.send(&rest_call.request, &rest_call.base, call, attempt_state).await?;
                reply.into_result(&rest_call, scope)?
            }
        };
        Ok(Outcome::Result(result))
    }

    /// Builds a call's request from the tool's `request`, or else its OpenAPI operation, or else `execute`.
    fn translate<'a>(
        &self,
        name: &str,
        settings: &'a ToolSettings,
        call: UpstreamCall<'a>,
        scope: &Scope<'_>,
    ) -> Result<RestCall<'a>, Failure> {
        let params = call.params;
        let tool = call.entry.and_then(|entry| entry.tool.as_deref());
        let operation = self.api.as_ref().and_then(|api| api.operation(name));
        let base = self
            .url
            .clone()
            .or_else(|| operation.as_ref()?.server.clone())
            .or_else(|| self.api.as_ref()?.first_server())
            .ok_or_else(|| unsupported("a tool with no address; set `url`"))?;
        let request = if let Some(declared) = &settings.request {
            declared::request(declared, scope)?
        } else if let Some(operation) = &operation {
            let arguments = params.object("arguments").unwrap_or_default();
            // An argument may be meant for a template, or for the upstream that this one is the fallback of.
            let is_used_elsewhere = |name: &str| {
                let uses = |settings: &ToolSettings| {
                    settings.names_argument(name) || settings.has_template_of_arguments()
                };
                uses(settings)
                    || tool.is_some_and(|tool| {
                        uses(&tool.settings) || tool.declared_names.iter().any(|declared| declared == name)
                    })
                    || self.config().headers.values().any(|header| header.used_variables() & ARGS != 0)
            };
            operation
                .plan
                .check_declared(&arguments, is_used_elsewhere)
                .and_then(|()| operation.plan.build(&arguments))
                .map_err(|reason| Failure::invalid_arguments(&reason))?
        } else if let Some(path) = &self.config().execute {
            execute_request(path, name, params)
        } else {
            return Err(unsupported(&format!(
                "`{name}`, for which it has no `request`, operation or `execute`"
            )));
        };
        Ok(RestCall {
            request,
            base,
            settings,
            uses_execute: settings.request.is_none() && operation.is_none(),
            operation,
            tool,
        })
    }
}

/// A POST of the tool's name and arguments to the upstream's `execute` path.
fn execute_request(path: &str, name: &str, params: &Object) -> BackendRequest {
    let arguments = params.get("arguments").filter(|arguments| !arguments.is_null());
    let parameters = arguments.unwrap_or(&Json::EMPTY_OBJECT).clone();
    let body = Object::new().with("tool_name", name).with("parameters", parameters);
    BackendRequest {
        method: HttpMethod::POST,
        path: path.into(),
        query: Vec::new(),
        headers: HeaderMap::from_iter([(CONTENT_TYPE, JSON)]),
        body: Some(body.to_json().into_bytes()),
    }
}

fn unsupported(what: &str) -> Failure {
    Failure::unreachable(format!("a REST upstream can't serve {what}")).blaming(Blame::Refusal)
}
