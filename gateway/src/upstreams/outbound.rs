//! What an upstream's targets share: its HTTP settings, and the headers that go with each request.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName};

use super::attempt::UpstreamCall;
pub use super::call_variables::CallVariables;
use super::credentials::Credentials;
use super::header_values::forwarded_header;
pub use super::header_values::{header, named_header};
use super::identity::Identity;
use crate::call::{Blame, Caller, Code, Failure, Fault, Request};
use crate::config::{ConfigError, UpstreamConfig};
use crate::connections::{ConnectionHub, UserAccount, UserConnections};
use crate::expr::{CALLER, Compile, Scope, Template, Variables};
use crate::memory::{self, Collector, Holder};
use crate::net::client::HttpClient;
use crate::util::crypto::{hex, sha256};
use crate::wire::json::Json;

/// How the gateway presents itself, and its callers, to one upstream.
pub struct Outbound {
    pub config: Arc<UpstreamConfig>,
    /// It fetches an OpenAPI file. Each target has a client of its own, made from this one.
    pub client: HttpClient,
    /// The configured headers that read no variable.
    fixed_headers: HeaderMap,
    header_templates: Vec<(HeaderName, Template)>,
    /// The variables that `header_templates` read.
    header_variables: Variables,
    credentials: Option<Credentials>,
    /// `None` unless users connect their own accounts to it.
    pub connections: Option<UserConnections>,
    pub memory_holder: Holder,
}

impl Outbound {
    /// `issuer` is the gateway's own name, for tokens that it signs.
    pub fn new(
        config: Arc<UpstreamConfig>,
        issuer: &str,
        hub: &Arc<ConnectionHub>,
    ) -> Result<Outbound, ConfigError> {
        let client =
            HttpClient::for_upstream(&config, None).map_err(|error| config.error(format!("tls: {error}")))?;
        let client = client.with_keep_alive(config.keep_alive.map(|span| span.0));
        let credentials = Credentials::new(&config, issuer)
            .map_err(|error| config.error(format!("credentials: {error}")))?;
        let connections = UserConnections::new(&config, hub)
            .map_err(|error| config.error(format!("credentials: {error}")))?;
        let mut fixed_headers = HeaderMap::new();
        let mut header_templates = Vec::new();
        let mut header_variables = 0;
        for (name, template) in &config.headers {
            if template.used_variables() != 0 {
                header_variables |= template.used_variables();
                header_templates.push((name.0.clone(), template.0.clone()));
                continue;
            }
            let value = named_header(&name.0, template, &Scope::default());
            if let Some(value) = value.map_err(|failure| config.error(&*failure.advice))? {
                fixed_headers.insert(&name.0, value);
            }
        }
        let memory_holder = Holder::Upstream(config.name.as_str().into());
        Ok(Outbound {
            memory_holder,
            config,
            client,
            fixed_headers,
            header_templates,
            header_variables,
            credentials,
            connections,
        })
    }

    /// Who the sender of `request` is to this upstream, with the account that they are known to have connected.
    pub fn identity(&self, request: &Request) -> Identity {
        self.identity_as(request, self.connections.as_ref().and_then(|it| it.known_account(&request.caller)))
    }

    /// As `identity`, for a request that is about to be sent. It fails if the caller has yet to connect an account.
    pub async fn connected_identity(&self, request: &Request) -> Result<Identity, Failure> {
        let account = match &self.connections {
            Some(connections) => Some(connections.account(&request.caller).await?),
            None => None,
        };
        Ok(self.identity_as(request, account))
    }

    /// The caller's id alone can't be the identity's key: one subject may forward different headers, hold tokens with
    /// different claims, such as for two tenants, or connect another account. The key covers whatever of these reaches
    /// the upstream.
    pub fn identity_as(&self, request: &Request, account: Option<UserAccount>) -> Identity {
        let caller = request.caller.clone();
        let mut forwarded = HeaderMap::new();
        let mut key_parts = Vec::new();
        for (from, to) in &self.config.forward_headers {
            if let Some(received) = request.client.headers.get(&from.0)
                && let Some(value) = forwarded_header(&from.0, &to.0, received)
            {
                key_parts.extend([to.0.as_str().as_bytes(), b"\n", value.as_bytes(), b"\n"].concat());
                forwarded.insert(&to.0, value);
            }
        }
        let scope = Scope { caller: Some(&caller.claims), ..Scope::default() };
        let header_templates = self.header_templates.iter().map(|(_, template)| template);
        for template in header_templates.chain(self.config.process_templates()) {
            if template.used_variables() == CALLER {
                key_parts.extend(Json::of(&template.text(&scope).ok()).bytes());
            } else if template.used_variables() & CALLER != 0 {
                // This template can't be rendered outside a call, so any claim may matter.
                key_parts.extend(caller.claims_digest());
            }
        }
        if self.credentials.as_ref().is_some_and(Credentials::depends_on_caller) {
            key_parts.extend(caller.claims_digest());
        }
        let user = account.as_ref().map_or(&caller.id, UserAccount::key);
        let key = if key_parts.is_empty() {
            user.clone()
        } else {
            format!("{}\n{user}", hex(&sha256(&key_parts))).into()
        };
        Identity { caller, forwarded, account, key }
    }

    /// The headers for a call, with its trace context.
    pub async fn headers_for(
        &self,
        identity: &Identity,
        call: UpstreamCall<'_>,
    ) -> Result<HeaderMap, Failure> {
        let are_all_fixed =
            self.header_templates.is_empty() && identity.forwarded.is_empty() && self.credentials.is_none();
        let mut headers = if are_all_fixed && self.connections.is_none() {
            self.fixed_headers.clone()
        } else if are_all_fixed
            && let Some(token) = identity.account.as_ref().and_then(UserAccount::fresh_authorization)
        {
            let mut headers = self.fixed_headers.clone();
            headers.insert(AUTHORIZATION, token);
            headers
        } else {
            Box::pin(async {
                self.headers(Some(identity), CallVariables::new(call, self.header_variables).scope()).await
            })
            .await?
        };
        if let Some(trace) = call.trace {
            for (name, value) in [("traceparent", &trace.traceparent), ("tracestate", &trace.tracestate)] {
                if let Some(value) = value.as_ref().and_then(|value| value.parse().ok()) {
                    headers.insert(HeaderName::from_static(name), value);
                }
            }
        }
        Ok(headers)
    }

    /// The headers for any request. One whose template reads a variable that `scope` lacks is left out, as
    /// happens for a list or a probe.
    pub async fn headers(&self, identity: Option<&Identity>, scope: Scope<'_>) -> Result<HeaderMap, Failure> {
        let mut headers = self.fixed_headers.clone();
        let Scope { caller, secrets, .. } = identity.map(Identity::scope).unwrap_or_default();
        let scope = Scope { caller, secrets, ..scope };
        for (name, template) in &self.header_templates {
            if scope.covers(template.used_variables())
                && let Some(value) = named_header(name, template, &scope)?
            {
                headers.insert(name, value);
            }
        }
        if let Some(identity) = identity {
            for (name, value) in &identity.forwarded {
                headers.insert(name, value.clone());
            }
        }
        if let Some(credentials) = &self.credentials
            && let Some(token) =
                Box::pin(credentials.token(identity.map(|identity| &identity.caller))).await?
        {
            headers.insert(AUTHORIZATION, token);
        }
        if let Some((connections, account)) =
            self.connections.as_ref().zip(identity.and_then(|it| it.account.as_ref()))
            && let Some(token) = connections.authorization(account).await?
        {
            headers.insert(AUTHORIZATION, token);
        }
        Ok(headers)
    }

    /// The failure for a 401. If the refused token was one that the gateway fetched, the next attempt gets a
    /// new one.
    pub fn unauthorized(&self, caller: Option<&Caller>, sent: &HeaderMap) -> Failure {
        let will_renew = match (&self.credentials, sent.get(AUTHORIZATION)) {
            (Some(credentials), Some(token)) => credentials.invalidate(caller, token),
            _ => false,
        };
        if let Some((connections, account)) = self.account_of(caller) {
            let failure = connections.unauthorized(&account, sent);
            return if will_renew { failure.blaming(Blame::Stale) } else { failure };
        }
        let forwarded = self
            .missing_forwarded_header(sent)
            .or_else(|| self.config.forward_headers.keys().next().map(|name| &name.0));
        let advice = match forwarded.filter(|_| self.config.takes_callers_credentials()) {
            Some(name) => format!("The service behind this answered 401. Send a valid {name} header, and try again."),
            None => "The service behind this answered 401 to the gateway's credentials. Ask the gateway's operator to check them.".into(),
        };
        let mut failure = Failure::new(Code::UpstreamError, advice)
            .blaming(if will_renew { Blame::Stale } else { Blame::Refusal })
            .with_fault(self.fault_for_refusal())
            .because("it answered 401 Unauthorized; check its `headers` or `credentials`");
        failure.status = Some(401);
        failure
    }

    /// The failure for a 403 with these headers, if it asks the caller's account for another scope.
    pub async fn lacks_scope(&self, caller: Option<&Caller>, response: &HeaderMap) -> Option<Failure> {
        let (connections, account) = self.account_of(caller)?;
        connections.lacks_scope(&account, response).await
    }

    fn account_of(&self, caller: Option<&Caller>) -> Option<(&UserConnections, UserAccount)> {
        let connections = self.connections.as_ref()?;
        Some((connections, connections.known_account(caller?)?))
    }

    /// The caller's name for the first of `forward_headers` that a request went without.
    pub fn missing_forwarded_header(&self, sent: &HeaderMap) -> Option<&HeaderName> {
        self.config.forward_headers.iter().find(|(_, to)| !sent.contains_key(&to.0)).map(|(from, _)| &from.0)
    }

    /// Whose credential it is that the upstream refuses.
    pub fn fault_for_refusal(&self) -> Fault {
        if self.config.takes_callers_credentials() { Fault::Caller } else { Fault::Credential }
    }

    /// A collector for one reply, within `limits.max_result` and this upstream's share of `limits.max_buffered`.
    pub fn reply_collector(&self) -> Collector {
        Collector::new(memory::max_result(), Some(self.memory_holder.clone()))
    }

    /// Drops the cached tokens of callers who have gone.
    pub fn sweep(&self) {
        if let Some(credentials) = &self.credentials {
            credentials.sweep();
        }
    }
}
