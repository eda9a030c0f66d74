//! Who a command acts as.

use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

use super::arguments::CallerArgs;
use super::error::CliError;
use crate::auth::Authenticator;
use crate::auth::accounts::Accounts;
use crate::call::Caller;
use crate::cluster::Sealer;
use crate::config::Config;
use crate::store;
use crate::telemetry::secrets;

/// A caller, with the headers that its requests come with.
#[derive(Clone)]
pub struct CommandCaller {
    pub caller: Arc<Caller>,
    pub headers: HeaderMap,
}

impl CommandCaller {
    pub fn anonymous() -> CommandCaller {
        CommandCaller { caller: Arc::new(Caller::anonymous()), headers: HeaderMap::new() }
    }

    /// The caller that the flags describe. A token or key is verified as the gateway would verify it.
    pub async fn new(flags: &CallerArgs, config: &Config) -> Result<CommandCaller, CliError> {
        let headers = headers_of(flags, flags.token.as_deref())?;
        let caller = match &flags.claims {
            Some(claims) => Arc::new(Authenticator::new(config, None)?.caller_with_claims(claims)),
            None if signs_in(&headers) => verified_caller(&headers, config).await?,
            None => Arc::new(Caller::anonymous()),
        };
        Ok(CommandCaller { caller, headers })
    }
}

/// Whether `headers` hold a token or an API key.
pub fn signs_in(headers: &HeaderMap) -> bool {
    headers.contains_key(AUTHORIZATION) || headers.contains_key("x-api-key")
}

/// The headers of `--header`, and `token` as a bearer token. Their secrets are masked from now on.
pub fn headers_of(flags: &CallerArgs, token: Option<&str>) -> Result<HeaderMap, CliError> {
    let mut headers = flags.headers()?;
    if let Some(token) = token.map(str::trim) {
        let value = HeaderValue::try_from(format!("Bearer {token}"));
        let invalid = |_| CliError::Usage("the token holds a line break or a control character".into());
        headers.insert(AUTHORIZATION, value.map_err(invalid)?);
    }
    let values = headers.iter().filter(|(name, _)| crate::config::is_secret_name(name.as_str()));
    let texts = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
    secrets::add(&texts.filter(|text| text.len() >= 8).map(String::from).collect::<Vec<_>>());
    Ok(headers)
}

/// It has an authenticator of its own, since a command's opens no store.
async fn verified_caller(headers: &HeaderMap, config: &Config) -> Result<Arc<Caller>, CliError> {
    let mut authenticator = Authenticator::new(config, None)?;
    if let Some(auth) = config.auth_config().filter(|auth| auth.login.is_some() || auth.issued_keys.is_some())
    {
        let sealer = Sealer::new(&store::sealing_secrets(config)).map_err(CliError::Failed)?;
        authenticator.use_store(auth, Accounts::new(store::open(config)?), Arc::new(sealer));
    }
    authenticator.start();
    let refused = |advice| CliError::Failed(format!("the token or key is refused. {advice}"));
    authenticator.caller(headers).await.map_err(|error| refused(error.advice))
}
