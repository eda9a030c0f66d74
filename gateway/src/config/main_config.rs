//! The main file with its plain includes, which load together or not at all.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checks::{self, CheckReport};
use super::error::ConfigError;
use super::files::Files;
use super::includes::{IncludedFiles, include_all};
use super::node::ConfigNode;
use super::read_settings::{read_settings, unread_upstreams};
use super::secrets;
use super::settings::Settings;
use super::tree_loader::TreeLoader;

/// The keys without which checks of other settings would report errors that aren't there.
const KEYS_THAT_CHECKS_NEED: [&str; 4] = ["auth", "public_url", "cluster", "store"];

pub struct MainConfig {
    pub settings: Settings,
    pub path: PathBuf,
    pub files: Arc<Files>,
    pub included: IncludedFiles,
    /// Whether the file has no key at all, as may happen while it is being rewritten.
    pub is_blank: bool,
    /// If it has errors, `settings` lack what they are about.
    pub report: CheckReport,
    pub secrets: Vec<String>,
    /// The names of the upstreams that are written but not in `settings`, which no team may take either.
    pub disabled: Vec<String>,
    /// The `guards` and `kubernetes.defaults` sections, as they are written.
    pub guards: Option<ConfigNode>,
    pub service_defaults: Option<ConfigNode>,
}

impl MainConfig {
    /// Fails only if the main file can't be parsed. Other errors are in `report`.
    pub fn from_text(text: &str, path: &Path, files: Arc<Files>) -> Result<MainConfig, ConfigError> {
        let mut loader = TreeLoader::new(&files);
        let mut root = loader.load_tree(text, path)?;
        let is_blank = root.is_blank();
        let included = include_all(&mut root, path, &mut loader);
        let TreeLoader { mut errors, warnings, mut disabled, substitutions, .. } = loader;
        let secrets = secrets::find(&root, &substitutions);

        let has_keys = |root: &ConfigNode| KEYS_THAT_CHECKS_NEED.map(|key| root.get(key).is_some());
        let written_keys = has_keys(&root);
        let settings = read_settings(&mut root, None, &files, &mut errors)?;
        disabled.extend(unread_upstreams(&root, &settings));
        if included.is_incomplete {
            disabled.extend(settings.upstreams.values().flat_map(|upstream| upstream.fallback_names()));
        }

        let delegates = included.delegates || settings.kubernetes.is_some();
        let mut report = if has_keys(&root) == written_keys {
            checks::of_main(&settings, &root, &disabled, delegates)
        } else {
            CheckReport::default()
        };
        report.errors.splice(..0, errors);
        report.warnings.splice(..0, warnings);
        let guards = root.remove("guards");
        let service_defaults =
            root.get_mut("kubernetes").and_then(|kubernetes| kubernetes.remove("defaults"));
        if let Some(defaults) = &service_defaults
            && !secrets::find(defaults, &substitutions).is_empty()
        {
            let message = "this holds a secret, which anyone who can label a Service would be sent; list an upstream \
                           that needs one under `upstreams`";
            report.errors.push(defaults.first_place().error(message).under("defaults").under("kubernetes"));
        }
        let path = path.into();
        Ok(MainConfig {
            settings,
            path,
            files,
            included,
            is_blank,
            report,
            secrets,
            disabled,
            guards,
            service_defaults,
        })
    }
}
