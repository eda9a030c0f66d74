//! The steps of `login` and `logout`.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use serde_json::json;

use super::callback::CallbackListener;
use super::saved::{SavedLogin, TokenKeeper};
use crate::auth::discovery::MetadataOrder;
use crate::auth::login::FormParams;
use crate::auth::oauth_client::REQUEST_TIMEOUT;
use crate::auth::{discovery, pkce, protected_resource};
use crate::cli::arguments::LoginArgs;
use crate::cli::error::{CliError, CommandResult};
use crate::cli::gateway_url::GatewayUrl;
use crate::cli::output;
use crate::config::HttpUrl;
use crate::net::client::{HttpClient, JSON};
use crate::telemetry::excerpt;
use crate::util::crypto::{random_id, random_secret};
use crate::wire::json::Json;

const MAX_REPLY_SIZE: usize = 64 << 10;

pub async fn login(options: &LoginArgs) -> CommandResult {
    if options.url.0.scheme() != "https" && !options.url.is_loopback() {
        return Err(CliError::Usage(
            "tokens would cross the network in the clear; use the gateway's https address".into(),
        ));
    }
    let gateway = GatewayUrl::new(&options.url.0);
    let failed = |why| CliError::Failed(format!("can't sign in to {}: {why}", gateway.base()));
    let keeper = TokenKeeper::new(&gateway).map_err(failed)?;
    // A folder that can't be written should fail the command before the user has signed in for nothing.
    drop(keeper.lock().await.map_err(failed)?);
    let login = sign_in(&keeper, &gateway, options).await.map_err(failed)?;
    let lock = keeper.lock().await.map_err(failed)?;
    let replaced = keeper.read();
    keeper.write(&lock, Some(&login)).map_err(failed)?;
    drop(lock);
    if let Some(replaced) = replaced {
        let _ = revoke(&keeper.client, &replaced).await;
    }
    output::print(&format!("Signed in to {}.", gateway.base()));
    let refused: Vec<_> = options
        .scope
        .iter()
        .filter(|scope| !login.scope.split(' ').any(|it| it == *scope))
        .cloned()
        .collect();
    if !refused.is_empty() {
        output::note(&format!("warning: you were not granted: {}", refused.join(" ")));
    }
    Ok(())
}

async fn sign_in(
    keeper: &TokenKeeper,
    gateway: &GatewayUrl,
    options: &LoginArgs,
) -> Result<SavedLogin, String> {
    let client = &keeper.client;
    let (status, challenge) = protected_resource::probe(client, &gateway.mcp, None).await?;
    if status != StatusCode::UNAUTHORIZED {
        return Err(format!("it asks for no sign-in, and answered {status}; check the address"));
    }
    let hint = protected_resource::challenge_param(&challenge, "resource_metadata");
    let hint = hint.ok_or("it names no place to sign in, so it takes only keys; give one with --token")?;
    let document = protected_resource::fetch_document(client, &gateway.mcp, Some(&hint)).await?;
    let resource = protected_resource::ResourceMetadata::read(&document, &gateway.mcp)?;
    if !resource
        .issuer
        .parse::<HttpUrl>()
        .is_ok_and(|url| url.0.scheme() == "https" || options.url.is_loopback())
    {
        return Err("its authorization server is not at an https address".into());
    }
    let metadata = discovery::issuer_metadata(client, &resource.issuer, MetadataOrder::OAuthFirst).await?;
    discovery::require_pkce(&metadata)?;
    let listener = CallbackListener::bind(options.port)
        .await
        .map_err(|error| format!("can't listen on port {}: {error}", options.port))?;
    let redirect_uri = format!("{}/callback", listener.origin);
    let mut login = SavedLogin {
        client_id: match &options.client_id {
            Some(id) => id.clone(),
            None => register(client, &metadata, &redirect_uri).await?,
        },
        token_url: discovery::endpoint(&metadata, "token_endpoint")?.into(),
        revocation_url: discovery::endpoint(&metadata, "revocation_endpoint").ok().map(String::from),
        resource: resource.resource,
        ..SavedLogin::default()
    };
    // A second sign-in, for one more scope, keeps those that the first one had.
    let earlier = keeper.read().map(|earlier| earlier.scope).unwrap_or_default();
    let offered = discovery::listed(&metadata, "scopes_supported").unwrap_or_default();
    let wanted =
        protected_resource::challenge_param(&challenge, "scope").unwrap_or(resource.scopes.join(" "));
    let scopes: indexmap::IndexSet<&str> = wanted
        .split_whitespace()
        .chain(options.scope.iter().map(String::as_str))
        .chain(earlier.split_whitespace())
        .chain(offered.iter().map(String::as_str).filter(|scope| *scope == "offline_access"))
        .collect();
    login.scope = Vec::from_iter(scopes).join(" ");

    let (state, verifier) = (random_id(), random_secret());
    let mut address = discovery::endpoint(&metadata, "authorization_endpoint")?;
    let params = [
        ("response_type", "code"),
        ("client_id", &login.client_id),
        ("redirect_uri", &redirect_uri),
        ("scope", &login.scope),
        ("resource", &login.resource),
        ("state", &state),
        ("code_challenge", &pkce::challenge_of(&verifier)),
        ("code_challenge_method", "S256"),
    ];
    address.query_pairs_mut().extend_pairs(params.into_iter().filter(|(_, value)| !value.is_empty()));
    let answer = listener.send_user_to(&address, &state, options.no_browser).await?;
    let fields = [
        ("grant_type", "authorization_code"),
        ("code", code_in(&answer, &metadata)?),
        ("redirect_uri", &redirect_uri),
        ("code_verifier", &verifier),
        ("resource", &login.resource),
    ];
    let reply = login.post(client, &login.token_url, &fields).await?;
    if login.update(&reply) { Ok(login) } else { Err(reply.describe()) }
}

async fn register(client: &HttpClient, metadata: &Json, redirect_uri: &str) -> Result<String, String> {
    let url = discovery::endpoint(metadata, "registration_endpoint")
        .map_err(|_| "clients can't register themselves there; ask its operator for an id, and give it with --client-id")?;
    let request = json!({
        "client_name": "trunkline command line",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
    let (status, body) = client
        .fetch(&url, &headers, Some(request.to_string().into()), REQUEST_TIMEOUT, MAX_REPLY_SIZE)
        .await?;
    let id = Json::parse(body.clone()).ok().and_then(|reply| reply.string("client_id"));
    id.ok_or_else(|| format!("registering was answered with {status}: {}", excerpt(&body, 300)))
}

fn code_in<'a>(answer: &'a FormParams, metadata: &Json) -> Result<&'a str, String> {
    if !discovery::is_answer_from(metadata, answer.only("iss")) {
        return Err("the answer came from another authorization server".into());
    }
    answer.only("code").ok_or_else(|| {
        let said = answer.only("error_description").or(answer.only("error")).unwrap_or("there is no code");
        excerpt(said.as_bytes(), 300)
    })
}

pub async fn logout(url: &HttpUrl) -> CommandResult {
    let gateway = GatewayUrl::new(&url.0);
    let keeper = TokenKeeper::new(&gateway).map_err(CliError::Failed)?;
    let lock = keeper.lock().await.map_err(CliError::Failed)?;
    let Some(login) = keeper.read() else {
        output::print(&format!("You are not signed in to {}.", gateway.base()));
        return Ok(());
    };
    let revoked = revoke(&keeper.client, &login).await;
    keeper.write(&lock, None).map_err(CliError::Failed)?;
    if let Err(why) = revoked {
        output::note(&format!(
            "warning: the tokens are gone from this computer, but were not revoked ({why}); end them in the console"
        ));
    }
    output::print(&format!("Signed out of {}.", gateway.base()));
    Ok(())
}

async fn revoke(client: &HttpClient, login: &SavedLogin) -> Result<(), String> {
    let url = login.revocation_url.as_ref().ok_or("it has no revocation endpoint")?;
    let reply = login
        .post(client, url, &[("token", login.refresh_token.as_ref().unwrap_or(&login.access_token))])
        .await?;
    if reply.status.is_success() { Ok(()) } else { Err(format!("it answered {}", reply.status)) }
}
