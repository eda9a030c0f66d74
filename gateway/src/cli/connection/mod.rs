//! What `tools`, `man` and `call` talk to: a pipeline in this process, or a running gateway.

mod remote;

use super::arguments::{Arguments, CallerArgs, Command, GatewayArgs, token_or_from_environment};
use super::caller::{CommandCaller, headers_of, signs_in};
use super::error::CliError;
use super::gateway_url::GatewayUrl;
use super::login::TokenKeeper;
use super::output::{self, UPSTREAMS};

pub use super::request::request;
use super::request::{follow_to_end, tools_in};
use crate::auth::protected_resource;
use crate::call::{CallResult, Failure, Outcome, Steps};
use crate::doors::ListenerAddress;
use crate::routing::{HealthState, Route};
use crate::server::{RunMode, RunningGateway};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, serving};
use http::StatusCode;
use remote::RemoteGateway;

/// The gateway that a command talks to.
pub enum GatewayHandle {
    /// One started in this process from the config, with the caller that the command acts as.
    Local(RunningGateway, Box<CommandCaller>),
    /// The one at `--url`.
    Remote(Box<RemoteGateway>),
}

/// Starts a gateway in this process, and gives the caller that `flags` describe.
pub async fn start_local(
    arguments: &Arguments,
    flags: &CallerArgs,
) -> Result<(RunningGateway, CommandCaller), CliError> {
    let config = arguments.load_with_discovery().await?;
    let caller = CommandCaller::new(flags, &config).await?;
    // With no `auth.login`, a link would have no server, so a caller is told to run `trunkline connect` instead.
    let own_url = config.login().map(|_| ListenerAddress::configured(&config).url());
    let mode = if matches!(arguments.command, Command::Call(_)) { RunMode::Call } else { RunMode::Command };
    let local = RunningGateway::start(config, mode)?;
    if let Some(url) = own_url {
        let _ = local.gateway.snapshot().runtime.connections.listener_url.set(url);
    }
    Ok((local, caller))
}

/// The token that `login` got, if any. The gateway may refuse one before it expires, as after a change of its secret, so
/// it is tried first, and renewed if need be.
async fn saved_token(url: &GatewayUrl) -> Result<Option<String>, String> {
    let keeper = TokenKeeper::new(url)?;
    let Some(token) = keeper.token(None).await? else { return Ok(None) };
    match protected_resource::probe(&keeper.client, &url.mcp, Some(&token)).await {
        Ok((StatusCode::UNAUTHORIZED, _)) => keeper.token(Some(&token)).await,
        _ => Ok(Some(token)),
    }
}

impl GatewayHandle {
    pub async fn open(arguments: &Arguments, gateway_args: &GatewayArgs) -> Result<GatewayHandle, CliError> {
        match &gateway_args.url {
            Some(url) => {
                let url = GatewayUrl::new(&url.0);
                let flags = &gateway_args.caller;
                let token = match token_or_from_environment(flags.token.as_deref()) {
                    _ if flags.token.is_none() && signs_in(&flags.headers()?) => None,
                    Some(token) => Some(token),
                    None => saved_token(&url).await.map_err(CliError::Failed)?,
                };
                let headers = headers_of(flags, token.as_deref())?;
                Ok(GatewayHandle::Remote(Box::new(RemoteGateway::new(&url, headers)?)))
            }
            None => start_local(arguments, &gateway_args.caller)
                .await
                .map(|(local, caller)| GatewayHandle::Local(local, Box::new(caller))),
        }
    }

    pub async fn close(self) {
        match self {
            GatewayHandle::Local(local, _) => {
                if let Err(error) = local.stop().await {
                    let (CliError::Failed(message) | CliError::Usage(message)) = error.into();
                    output::note(&format!("warning: {message}"));
                }
            }
            GatewayHandle::Remote(remote) => remote.close().await,
        }
    }

    pub async fn tools(&self) -> Result<Vec<Json>, Failure> {
        match self {
            GatewayHandle::Local(local, caller) => {
                let request = request(caller, Method::List(ListKind::Tools), Object::new());
                output::waiting_for(UPSTREAMS, local.gateway.begin(local.gateway.snapshot(), request).end())
                    .await
                    .map(tools_in)
            }
            GatewayHandle::Remote(remote) => remote.tools().await,
        }
    }

    pub async fn definition(&self, tool: &str) -> Option<Json> {
        match self {
            GatewayHandle::Local(local, caller) => {
                let request = request(caller, Method::DescribeTool, Object::new().with("name", tool));
                let exchange = local.gateway.begin(local.gateway.snapshot(), request);
                match output::waiting_for(UPSTREAMS, exchange.end()).await {
                    Ok(Outcome::Result(definition)) => Some(definition.into()),
                    _ => None,
                }
            }
            GatewayHandle::Remote(_) => self
                .tools()
                .await
                .ok()?
                .into_iter()
                .find(|definition| definition.string("name").as_deref() == Some(tool)),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Json) -> CallResult {
        let calling = async {
            match self {
                GatewayHandle::Local(local, caller) => {
                    let params = Object::new().with("name", tool).with("arguments", &arguments);
                    let request = request(caller, Method::CallTool, params);
                    let mut exchange = local.gateway.begin(local.gateway.snapshot(), request);
                    follow_to_end(async || exchange.step().await).await
                }
                GatewayHandle::Remote(remote) => remote.call(tool, arguments).await,
            }
        };
        match output::waiting_for(tool, calling).await? {
            Outcome::Result(result) => Ok(Outcome::Result(serving::without_hop_fields(result))),
            other => Ok(other),
        }
    }

    /// The upstreams whose tools may be missing because they are not in service.
    pub fn missing_upstreams(&self) -> Vec<String> {
        let GatewayHandle::Local(local, _) = self else { return Vec::new() };
        let snapshot = local.gateway.snapshot();
        let is_missing = |route: &&Route| {
            route.listing().is_none()
                && !route.config.connects_users()
                && route.targets.iter().all(|it| it.health.state() != HealthState::Up)
        };
        snapshot
            .routes()
            .iter()
            .filter(|route| !route.config.exposes_nothing())
            .filter(is_missing)
            .map(|route| route.config.name.clone())
            .collect()
    }
}

/// Says on standard error which upstreams' tools are missing.
pub fn note_missing(upstreams: &[String]) {
    if !upstreams.is_empty() {
        output::note(&format!(
            "The tools of these upstreams are missing: {}. `trunkline check --connect` says why.",
            upstreams.join(", ")
        ));
    }
}
