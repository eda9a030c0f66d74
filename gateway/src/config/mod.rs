//! Loads config files into checked settings.
//!
//! `load` runs the steps. A file is parsed into a tree that knows its lines (`node`), rewritten if a
//! desktop client wrote it (`client_settings`), substituted (`substitute`) and joined with its includes.
//! The tree is then read (`reader`) into the structs of `settings`, `upstream`, `tool` and `access`,
//! and those are checked as a whole (`checks`).

mod access;
mod agents;
mod approvals;
mod audit;
mod checks;
pub mod client_settings;
mod connections;
pub mod error;
mod expose;
mod fallback;
pub mod files;
pub mod formats;
mod globs;
mod guards;
mod known_keys;
mod load;
mod name_or_glob;
pub mod node;
mod protected_paths;
mod reader;
mod redirect_uri;
mod sandbox;
mod schema;
mod script_text;
mod secrets;
mod settings;
mod short_or;
mod sign_in;
mod substitute;
mod switch;
mod tls;
mod tool;
mod upstream;
mod url_pattern;
mod values;

pub use access::*;
pub use agents::{LargeResults, ScriptLimits};
pub use approvals::NotifyConfig;
pub use audit::{AuditConfig, AuditedArguments};
pub use connections::{AuthorizationCode, UserSecret};
pub use error::{ConfigError, FileLine};
pub use expose::ExposeFilter;
pub use files::Files;
pub use globs::Globs;
pub use guards::{GuardAction, GuardConfig, GuardStage, PinKind, PinsConfig};
pub use known_keys::known_keys;
pub use load::Config;
pub use name_or_glob::NameOrGlob;
pub use redirect_uri::{is_loopback_redirect, parse_redirect_uri};
pub use sandbox::{NetworkAccess, SandboxConfig};
pub use schema::schema;
pub use secrets::is_secret_name;
pub use settings::*;
pub use short_or::ShortOr;
pub use sign_in::*;
pub use switch::Switch;
pub use tls::{ClientTls, ListenerTls};
pub use tool::*;
pub use upstream::*;
pub use url_pattern::UrlPattern;
pub use values::*;
