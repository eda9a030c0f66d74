//! Loads config files into checked settings.
//!
//! A file is parsed into a tree that knows its lines (`node`), rewritten if a desktop client wrote it
//! (`client_settings`), and substituted (`substitute`). `main_config` joins the main file with its plain `includes`,
//! reads the tree into the structs of `settings`, `upstream`, `tool` and `access`, and has them checked (`checks`).
//! Each team's file and discovered Service is read alone (`delegated`). `load` puts all of it together.

mod access;
mod agents;
mod approvals;
mod audit;
mod checks;
pub mod client_settings;
mod confinement;
mod connections;
mod delegated;
pub mod error;
mod expose;
mod fallback;
pub mod files;
pub mod formats;
mod globs;
mod guards;
mod includes;
mod known_keys;
mod kubernetes;
mod load;
mod main_config;
mod name_or_glob;
pub mod node;
mod policy_test;
mod protected_paths;
mod read_settings;
mod reader;
mod redirect_uri;
mod revocations;
mod sandbox;
mod schema;
mod script_text;
mod secrets;
mod settings;
mod short_or;
mod sign_in;
mod stand_ins;
mod substitute;
mod switch;
mod tls;
mod tool;
mod tree_loader;
mod upstream;
mod url_pattern;
mod values;

pub use access::*;
pub use agents::{LargeResults, ScriptLimits};
pub use approvals::NotifyConfig;
pub use audit::{AuditConfig, AuditedArguments};
pub use confinement::is_link_local;
pub use connections::{AuthorizationCode, UserSecret};
pub use error::{ConfigError, FileLine};
pub use expose::ExposeFilter;
pub use files::{Files, InputScope};
pub use kubernetes::{Discovered, KubernetesConfig, KubernetesService};
pub use policy_test::PolicyTest;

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
