//! Puts a config together from the main file, the teams' files and what discovery has found.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::delegated::{self, Candidate, RefusedSource};
use super::error::ConfigError;
use super::files::{Files, digest};
use super::kubernetes::Discovered;
use super::main_config::MainConfig;
use super::revocations::Revocations;
use super::settings::Settings;

/// The settings, with what was learnt while loading them.
pub struct Config {
    pub settings: Settings,
    /// The main file.
    pub path: PathBuf,
    /// Every file that was read, so that a change to any of them can be noticed.
    pub files: Arc<Files>,
    pub warnings: Vec<String>,
    /// Text to mask in logs, errors and all other output.
    pub secrets: Vec<String>,
    /// Changes with all that decides what the guards do.
    pub guards_digest: u64,
    /// The delegated files and Services whose present version is not in force.
    pub refused: Vec<RefusedSource>,
    /// Whether a later version of the main file, which was refused, has taken some access away.
    pub has_revocations: bool,
    sources: ConfigSources,
}

/// What a config is put together from. Any one of them can change while the others stay.
#[derive(Clone)]
struct ConfigSources {
    main: Arc<MainConfig>,
    revocations: Option<Arc<Revocations>>,
    team_files: Vec<Candidate>,
    services: Vec<Candidate>,
    discovered: Arc<Discovered>,
}

impl Deref for Config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Config {
    /// `files` records what was read, even if the load fails. A broken delegated file is no error: see `refused`.
    pub fn load(path: &Path, files: Arc<Files>) -> Result<Config, ConfigError> {
        Config::load_partly(path, files, None)?.complete()
    }

    pub fn from_text(text: &str, path: &Path, files: Arc<Files>) -> Result<Config, ConfigError> {
        Config::of_main(MainConfig::from_text(text, path, files)?, None).complete()
    }

    /// Loads the files again. A delegated file that is broken now keeps what it has in this config.
    pub fn reload(&self, files: Arc<Files>) -> Result<Config, ConfigError> {
        Config::load_partly(&self.path, files, Some(self))?.complete()
    }

    /// Loads all that has no error, so that `check` can go on to look for more. Such a config must never serve.
    pub fn load_partly(
        path: &Path,
        files: Arc<Files>,
        previous: Option<&Config>,
    ) -> Result<Config, ConfigError> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let text = files
            .text(&path)
            .map_err(|message| ConfigError::new(format!("{message}; name the config with -c FILE")))?;
        Ok(Config::of_main(MainConfig::from_text(&text, &path, files)?, previous))
    }

    /// The errors in the main file and its plain includes. Only `load_partly` gives a config that has any.
    pub fn errors(&self) -> &[ConfigError] {
        &self.sources.main.report.errors
    }

    fn complete(self) -> Result<Config, ConfigError> {
        ConfigError::none_of(self.errors().iter().cloned()).map(|()| self)
    }

    fn of_main(mut main: MainConfig, previous: Option<&Config>) -> Config {
        let error_in_defaults = delegated::check_service_defaults(&main).err();
        main.report.errors.extend(error_in_defaults);
        let previous = previous.map(|previous| &previous.sources);
        let discovered = previous.map(|it| it.discovered.clone()).unwrap_or_default();
        Config::assemble(ConfigSources {
            team_files: delegated::read_team_files(&main, previous.map_or(&[], |it| &it.team_files)),
            services: delegated::read_services(&main, &discovered, previous.map_or(&[], |it| &it.services)),
            main: Arc::new(main),
            revocations: None,
            discovered,
        })
    }

    /// This config, with other Services and addresses.
    pub fn with_discovered(&self, discovered: Discovered) -> Config {
        let sources = self.next_sources();
        let services = delegated::read_services(&sources.main, &discovered, &self.sources.services);
        Config::assemble(ConfigSources { services, discovered: Arc::new(discovered), ..sources })
    }

    /// This config, less the keys and issuers that the main file no longer has, and with its new `deny` rules. `None` if
    /// there is nothing to change.
    pub fn with_revocations(&self) -> Option<Config> {
        let revocations = Some(Arc::new(Revocations::read(&self.path, &Files::default())?));
        let config = Config::assemble(ConfigSources { revocations, ..self.next_sources() });
        (config.has_revocations || self.has_revocations).then_some(config)
    }

    /// This config, without the versions of delegated files and Services that `error` is about. If some of `error` is
    /// about anything else, it fails with all of it.
    pub fn without_faulty(&self, error: ConfigError) -> Result<Config, ConfigError> {
        let mut sources = self.sources.clone();
        let mut errors = error.clone().into_all();
        for candidate in sources.team_files.iter_mut().chain(&mut sources.services) {
            let own = errors.extract_if(.., |error| error.faulty_file() == Some(&candidate.source));
            if let Err(error) = ConfigError::none_of(own) {
                candidate.reject_version_in_force(error);
            }
        }
        if errors.is_empty() { Ok(Config::assemble(sources)) } else { Err(error) }
    }

    fn next_sources(&self) -> ConfigSources {
        let mut sources = self.sources.clone();
        sources.team_files.iter_mut().chain(&mut sources.services).for_each(Candidate::keep_version_in_force);
        sources
    }

    fn assemble(mut sources: ConfigSources) -> Config {
        let main = sources.main.clone();
        let mut settings = main.settings.clone();
        let has_revocations = sources.revocations.as_ref().is_some_and(|it| it.apply(&mut settings));
        let mut candidates: Vec<_> = sources.team_files.iter_mut().chain(&mut sources.services).collect();
        let refused = delegated::admit(&main, &mut candidates);

        let mut warnings = main.report.warnings.clone();
        let mut secrets = main.secrets.clone();
        for additions in candidates.iter().filter_map(|candidate| candidate.in_force.as_ref()) {
            additions.add_to(&mut settings);
            warnings.extend_from_slice(&additions.warnings);
            secrets.extend_from_slice(&additions.secrets);
        }
        // A Service that a rule names may come and go.
        let may_exist = |name: &str| {
            settings.upstreams.contains_key(name) || settings.kubernetes.is_some() && name.contains('-')
        };
        let unknown = main.report.unknown_upstreams.iter().filter(|(name, _)| !may_exist(name));
        warnings.extend(unknown.map(|(_, warning)| warning.clone()));

        let guards_digest =
            main.guards.as_ref().map_or(0, |guards| digest(&(guards.to_value().to_string(), &secrets)));
        let (path, files) = (main.path.clone(), main.files.clone());
        Config { settings, path, files, warnings, secrets, guards_digest, refused, has_revocations, sources }
    }

    /// The settings of the main file and its plain includes alone.
    pub fn main_settings(&self) -> &Settings {
        &self.sources.main.settings
    }

    /// Whether the main file has no key at all, as may happen while it is being rewritten.
    pub fn is_blank(&self) -> bool {
        self.sources.main.is_blank
    }

    /// Whether both come from one reading of the files.
    pub fn has_files_of(&self, other: &Config) -> bool {
        Arc::ptr_eq(&self.sources.main, &other.sources.main)
    }

    pub fn discovered(&self) -> &Discovered {
        &self.sources.discovered
    }

    /// The main file, and all that it includes.
    pub fn config_files(&self) -> impl Iterator<Item = &Path> {
        let included = &self.sources.main.included;
        [&self.path].into_iter().chain(&included.plain).chain(&included.delegated).map(PathBuf::as_path)
    }

    /// A file's path from the main file's folder, as metrics and the status give it.
    pub fn relative_path(&self, file: &Path) -> String {
        let relative = self.path.parent().and_then(|folder| file.strip_prefix(folder).ok());
        relative.unwrap_or(file).to_string_lossy().into_owned()
    }
}
