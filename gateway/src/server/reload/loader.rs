//! Reads a changed config, and checks that a running gateway may switch to it.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::config::{Config, ConfigError, FilePath, Files, RedisConfig};
use crate::server::checks::{audits_to_standard_output, require_auth};
use crate::server::listener::HttpListener;
use crate::server::options::ServeOptions;
use crate::server::tls::{ReloadableTls, TlsUpdate, listener_tls};

/// Loads the config file again. It remembers how the process was started, which limits what a reload may change.
pub struct ConfigLoader {
    at_start: StartupSettings,
    /// The main listener's address, if there is such a listener.
    listening_at: Option<SocketAddr>,
    tls: Option<ReloadableTls>,
    is_stdio: bool,
}

/// A config that has passed the checks for a reload.
pub struct LoadedConfig {
    pub config: Config,
    pub tls: Option<TlsUpdate>,
    /// The keys that have changed, but whose change takes a restart.
    pub needs_restart: Vec<&'static str>,
}

impl ConfigLoader {
    pub fn new(
        config: &Config,
        options: &ServeOptions,
        main_listener: Option<&HttpListener>,
    ) -> ConfigLoader {
        let unless_overridden =
            |flag: Option<SocketAddr>, address| (flag.is_none() && !options.stdio).then_some(address);
        ConfigLoader {
            at_start: StartupSettings {
                listen: unless_overridden(options.listen, config.listen()),
                admin_listen: unless_overridden(options.admin_listen, config.admin_listen()),
                has_tls: config.tls.is_some(),
                state_dir: config.state_dir.clone(),
                redis: config.cluster.redis(),
            },
            listening_at: main_listener.map(|listener| listener.address.socket),
            tls: main_listener.and_then(|listener| listener.tls.clone()),
            is_stdio: options.stdio,
        }
    }

    /// Loads the config that should replace `current`, and notes in `files` each file that it reads. It blocks.
    pub fn load(&self, files: Arc<Files>, current: &Config) -> Result<LoadedConfig, ConfigError> {
        let config = current.reload(files)?;
        if config.is_blank() && !current.is_blank() {
            return Err(ConfigError::new("the file is empty; write `upstreams: {}` to serve nothing"));
        }
        let would_open = |key| {
            ConfigError::new("removing all of it would open the gateway, so that takes a restart").under(key)
        };
        if current.auth_config().is_some() && config.auth_config().is_none() {
            return Err(would_open("auth"));
        }
        if current.main_settings().policy.is_some() && config.main_settings().policy.is_none() {
            return Err(would_open("policy"));
        }
        require_auth(&config, self.listening_at)?;
        if self.is_stdio && audits_to_standard_output(&config) {
            return Err(ConfigError::new("--stdio needs standard output for MCP; name a file").under("audit"));
        }
        let tls =
            self.tls.clone().zip(listener_tls(&config)?).map(|(current, next)| TlsUpdate { current, next });
        let mut needs_restart = self.at_start.keys_changed_in(&config);
        if current.needs_store() && current.store() != config.store() {
            needs_restart.push("store");
        }
        Ok(LoadedConfig { needs_restart, config, tls })
    }
}

/// The settings that only a restart changes. An address is `None` if the command line overrides the config's.
struct StartupSettings {
    listen: Option<SocketAddr>,
    admin_listen: Option<SocketAddr>,
    has_tls: bool,
    state_dir: Option<FilePath>,
    redis: Option<RedisConfig>,
}

impl StartupSettings {
    fn keys_changed_in(&self, config: &Config) -> Vec<&'static str> {
        let keys = [
            ("listen", self.listen.is_some_and(|address| address != config.listen())),
            ("admin.listen", self.admin_listen.is_some_and(|address| address != config.admin_listen())),
            ("tls", self.has_tls != config.tls.is_some()),
            ("state_dir", self.state_dir != config.state_dir),
            ("cluster.redis", self.redis != config.cluster.redis()),
        ];
        keys.into_iter().filter(|(_, has_changed)| *has_changed).map(|(key, _)| key).collect()
    }
}
