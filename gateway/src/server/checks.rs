//! Checks of a config that depend on how the gateway is run. Both a start and a reload make them.

use std::net::SocketAddr;

use crate::config::{Config, ConfigError};

/// Refuses a config with no `auth` if other machines can reach the listener, so that none is left open by oversight.
pub fn require_auth(config: &Config, listen: Option<SocketAddr>) -> Result<(), ConfigError> {
    if config.login().is_some()
        && config.public_url.is_none()
        && listen.is_some_and(|address| !address.ip().is_loopback())
    {
        let advice = "it needs `public_url`, the https address at which people reach the gateway, unless `listen` is on loopback";
        return Err(ConfigError::new(advice).under("login").under("auth"));
    }
    if config.connects_users()
        && config.login().is_none()
        && listen.is_some_and(|address| !address.ip().is_loopback())
    {
        let advice = "an upstream connects users' own accounts, which needs `auth.login` unless `listen` is on loopback";
        return Err(ConfigError::new(advice));
    }
    let why = match listen {
        Some(address) if config.auth.is_none() && !address.ip().is_loopback() => {
            format!("{address} can be reached from other machines")
        }
        Some(_) if config.auth.is_none() && config.public_url.is_some() => "`public_url` is set".into(),
        _ => return Ok(()),
    };
    Err(ConfigError::new(format!(
        "{why}, so `auth` is required: add `jwt` or `api_keys`, or write `auth: none` to let everyone in"
    )))
}

/// Whether audit lines would go to standard output, which `--stdio` needs for MCP.
pub fn audits_to_standard_output(config: &Config) -> bool {
    config.audit.as_ref().is_some_and(|audit| audit.is_standard_output())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_listener_that_others_can_reach_needs_auth() {
        let check = |text: &str, listen: &str| {
            let config = Config::from_text(text, "/trunkline.yaml".as_ref(), Arc::default()).unwrap();
            require_auth(&config, listen.parse().ok()).is_ok()
        };
        assert!(check("", "127.0.0.1:1") && check("", "[::1]:1") && check("", "no listener"));
        assert!(
            !check("", "0.0.0.0:1") && !check("listen: 127.0.0.1:1", "[::]:1") && !check("", "192.0.2.1:1")
        );
        assert!(check("auth: none", "0.0.0.0:1"));
    }
}
