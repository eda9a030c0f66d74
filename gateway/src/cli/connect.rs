//! `connect` and `disconnect`: the connections of a gateway with no `auth`, whose one user is `anonymous`.

use std::io::IsTerminal;

use indexmap::IndexMap;
use serde_json::json;

use super::arguments::{Arguments, ConnectArgs};
use super::direct_upstreams::DirectUpstreams;
use super::error::{CliError, CommandResult};
use super::login::CallbackListener;
use super::output;
use crate::call::Caller;
use crate::connections::removal::{self, Removal};
use crate::connections::{ConnectError, UserConnections, flow, rows, secrets};
use crate::util::suggest::did_you_mean;

impl From<ConnectError> for CliError {
    fn from(error: ConnectError) -> CliError {
        CliError::Failed(error.advice().into())
    }
}

/// The connections of the upstream with this name, once the store is open.
fn open<'a>(upstreams: &'a DirectUpstreams, name: &str) -> Result<&'a UserConnections, CliError> {
    let (config, routes) = (&upstreams.runtime.config, &upstreams.runtime.routes);
    let Some(route) = routes.named(name) else {
        let hint = did_you_mean(name, config.upstreams.keys().map(String::as_str));
        return Err(CliError::Usage(format!("no upstream is named `{name}`{hint}")));
    };
    let connections = route.outbound.connections.as_ref().ok_or_else(|| {
        CliError::Usage(format!("`{name}` has no accounts to connect; give it `credentials: {{authorization_code: {{}}}}`, or `user_secrets`"))
    })?;
    if config.login().is_some() {
        let page = format!("{}{}", upstreams.own_url(), connections.page_path());
        return Err(CliError::Usage(format!(
            "this gateway signs its users in, so each of them does this at {page}"
        )));
    }
    upstreams.open_connections()?;
    Ok(connections)
}

pub async fn connect(arguments: &Arguments, options: &ConnectArgs) -> CommandResult {
    let upstreams = DirectUpstreams::new(arguments.load()?)?;
    let (connections, caller) = (open(&upstreams, &options.name)?, Caller::anonymous());
    if !connections.config.user_secrets.is_empty() {
        enter_secrets(connections, &caller).await?;
    }
    if let Some(settings) = connections.config.authorization_code() {
        // An application that was registered by hand has the gateway's own port in its redirect URI.
        let own_port = settings.client_id.as_ref().map(|_| upstreams.runtime.config.listen().port());
        let listener = match (
            CallbackListener::bind(options.port.or(own_port).unwrap_or(0)).await,
            options.port,
        ) {
            (Ok(listener), _) => Ok(listener),
            (Err(error), Some(port)) => {
                return Err(CliError::Failed(format!("can't listen on port {port}: {error}")));
            }
            (Err(_), None) => {
                let page = format!("{}{}", upstreams.own_url(), connections.page_path());
                output::note(&format!(
                    "The gateway's port is in use. If the service refuses another, connect at {page} instead."
                ));
                CallbackListener::bind(0).await
            }
        };
        let listener =
            listener.map_err(|error| CliError::Failed(format!("can't listen for the browser: {error}")))?;
        sign_in(connections, &caller, listener, options.no_browser).await?;
    }
    output::report(
        arguments.json,
        &json!({"connected": options.name}),
        &format!("Connected to {}.", options.name),
    );
    Ok(())
}

async fn sign_in(
    connections: &UserConnections,
    caller: &Caller,
    listener: CallbackListener,
    no_browser: bool,
) -> CommandResult {
    let callback = connections.oauth_url(&listener.origin, "callback");
    let (address, state) = flow::begin(connections, caller, &callback).await?;
    let answer = listener.send_user_to(&address, &state, no_browser).await.map_err(CliError::Failed)?;
    Ok(flow::finish(connections, caller, &answer).await?)
}

async fn enter_secrets(connections: &UserConnections, caller: &Caller) -> CommandResult {
    let mut values = IndexMap::new();
    for (name, secret) in &connections.config.user_secrets {
        let source = secret.url.as_ref().map(|url| format!(" (from {})", url.0)).unwrap_or_default();
        let prompt = format!("{}{source}: ", secret.description.as_deref().unwrap_or(name));
        let value = read_unseen(&prompt)
            .map_err(|error| CliError::Failed(format!("can't read `{name}`: {error}")))?;
        values.insert(name.as_str(), value);
    }
    let errors = secrets::save(connections, caller, |name| values.get(name).map(String::as_str)).await?;
    errors
        .first()
        .map_or(Ok(()), |(name, fault)| Err(CliError::Failed(format!("`{name}` was not saved. {fault}"))))
}

/// Reads one line, which a terminal doesn't show.
fn read_unseen(prompt: &str) -> std::io::Result<String> {
    if std::io::stdin().is_terminal() {
        return rpassword::prompt_password(prompt);
    }
    std::io::stdin().lines().next().unwrap_or(Ok(String::new()))
}

pub async fn disconnect(arguments: &Arguments, name: &str) -> CommandResult {
    let upstreams = DirectUpstreams::new(arguments.load()?)?;
    let connections = open(&upstreams, name)?;
    let removal = removal::disconnect(connections, &Caller::anonymous().id).await?;
    let as_json = json!({"deleted": !matches!(removal, Removal::NothingToRemove), "revoked": matches!(removal, Removal::Revoked)});
    output::report(
        arguments.json,
        &as_json,
        &match removal {
            Removal::NothingToRemove => format!("You are not connected to {name}."),
            Removal::Revoked => format!("Disconnected from {name}."),
            Removal::DeletedOnly if connections.config.authorization_code().is_none() => format!(
                "Disconnected from {name}. What you entered is deleted here, and works until you end it at the service."
            ),
            Removal::DeletedOnly => format!(
                "Disconnected from {name}. Its access could not be revoked there, so end that at the service too."
            ),
        },
    );
    Ok(())
}

/// Ends every connection of the user with this id, `sub` or email. Returns how many there were.
pub async fn disconnect_user(upstreams: &DirectUpstreams, name: &str) -> Result<usize, CliError> {
    let hub = &upstreams.runtime.connections;
    let records = rows::of_user(hub.store()?, name).await?;
    for record in &records {
        if let Some(connections) = upstreams
            .runtime
            .routes
            .named(&record.upstream)
            .and_then(|route| route.outbound.connections.as_ref())
        {
            removal::disconnect(connections, &record.caller_id.as_str().into()).await?;
        } else {
            removal::delete_row(hub, &record.upstream, &record.caller_id).await?;
        }
    }
    Ok(records.len())
}
