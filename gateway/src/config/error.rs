//! What is wrong with a config, and where.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::util::suggest::did_you_mean;

/// How many errors one load reports.
const MAX_ERRORS: usize = 200;

#[derive(Debug, Clone, PartialEq)]
pub struct FileLine {
    pub file: Arc<Path>,
    /// 0 where the source has no lines, as for a discovered Service.
    pub line: u64,
}

impl fmt::Display for FileLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let here = std::env::current_dir().unwrap_or_default();
        let file = self.file.strip_prefix(here).unwrap_or(&self.file).display();
        if self.line == 0 { write!(formatter, "{file}") } else { write!(formatter, "{file}:{}", self.line) }
    }
}

impl FileLine {
    /// A function from a byte offset in `text` to its place in `file`.
    pub fn locator(text: &str, file: &Arc<Path>) -> impl Fn(usize) -> FileLine {
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        move |offset| FileLine {
            file: file.clone(),
            line: line_ends.partition_point(|end| *end < offset) as u64 + 1,
        }
    }

    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError { place: Some(self.clone()), ..ConfigError::new(message) }
    }

    /// A path as this line writes it: relative to the file's folder, or after `~/` to the user's home.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder().join(path),
        }
    }

    pub fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("."))
    }
}

/// A fault in a config. Its message quotes nothing that was substituted, so it shows no secret.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigError {
    pub place: Option<FileLine>,
    /// The keys that lead to the fault, innermost first.
    keys: Vec<String>,
    message: String,
    /// The file at fault, if `place` is only where another file names it.
    blamed: Option<Arc<Path>>,
    /// The errors that were found together with this one. `Display` leaves them out.
    others: Vec<ConfigError>,
}

impl ConfigError {
    pub fn new(message: impl Into<String>) -> ConfigError {
        ConfigError {
            place: None,
            keys: Vec::new(),
            message: message.into(),
            blamed: None,
            others: Vec::new(),
        }
    }

    /// Fails with all of `errors`, if there is any. Of several about one setting only the first is kept, since the
    /// others follow from it.
    pub fn none_of(errors: impl IntoIterator<Item = ConfigError>) -> Result<(), ConfigError> {
        let mut all: Vec<ConfigError> = Vec::new();
        for error in errors.into_iter().flat_map(ConfigError::into_all) {
            let is_same_setting = |known: &ConfigError| {
                (&known.place, &known.keys, &known.blamed) == (&error.place, &error.keys, &error.blamed)
                    && (known.message == error.message || !known.keys.is_empty())
            };
            if all.len() < MAX_ERRORS && !all.iter().any(is_same_setting) {
                all.push(error);
            }
        }
        let mut all = all.into_iter();
        all.next().map_or(Ok(()), |first| Err(ConfigError { others: all.collect(), ..first }))
    }

    /// This error, and those that were found together with it.
    pub fn into_all(mut self) -> Vec<ConfigError> {
        let others = std::mem::take(&mut self.others);
        [self].into_iter().chain(others).collect()
    }

    /// This error and those that were found together with it, one on each line.
    pub fn all_lines(&self) -> String {
        [self].into_iter().chain(&self.others).map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    /// The file that must change to mend this error, if it is known.
    pub fn faulty_file(&self) -> Option<&Arc<Path>> {
        self.blamed.as_ref().or(self.place.as_ref().map(|place| &place.file))
    }

    /// The top-level key that this error is under, if any.
    pub fn section(&self) -> Option<&str> {
        self.keys.last().map(String::as_str)
    }

    /// The name of the upstream that this error is about, if any.
    pub fn upstream(&self) -> Option<&str> {
        match &self.keys[..] {
            [.., name, section] if section == "upstreams" => Some(name),
            _ => None,
        }
    }

    /// Adds words to the end of the message.
    #[must_use]
    pub fn continued(self, words: &str) -> ConfigError {
        ConfigError { message: format!("{} {words}", self.message), ..self }
    }

    /// For a setting that was read as if it stood under another top-level key.
    #[must_use]
    pub fn with_outermost_key(mut self, key: &str) -> ConfigError {
        self.keys.pop();
        self.under(key)
    }

    #[must_use]
    pub fn blaming(self, file: &Path) -> ConfigError {
        ConfigError { blamed: Some(file.into()), ..self }
    }

    /// Sets the place, unless a more exact one is known.
    #[must_use]
    pub fn at(mut self, place: &FileLine) -> ConfigError {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    /// Like `at`, for a place that may be unknown.
    #[must_use]
    pub fn near(mut self, place: Option<&FileLine>) -> ConfigError {
        self.place = self.place.or_else(|| place.cloned());
        self
    }

    /// Adds the key that encloses those added so far.
    #[must_use]
    pub fn under(mut self, key: &str) -> ConfigError {
        self.keys.push(key.into());
        self
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(formatter, "{place}: ")?;
        }
        if !self.keys.is_empty() {
            write!(
                formatter,
                "{}: ",
                self.keys.iter().rev().map(String::as_str).collect::<Vec<_>>().join(".")
            )?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

impl serde::de::Error for ConfigError {
    fn custom<T: fmt::Display>(message: T) -> ConfigError {
        ConfigError::new(message.to_string())
    }

    /// Says what kind of value was found, never the value.
    fn invalid_type(found: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> ConfigError {
        use serde::de::Unexpected;
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Unsigned(_) | Unexpected::Signed(_) | Unexpected::Float(_) => "another number",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a map",
            Unexpected::Unit => "nothing",
            _ => "text",
        };
        let expected = match expected.to_string().as_str() {
            "u32" | "u64" | "usize" => "a whole number, 0 or more".into(),
            "f64" => "a number".into(),
            "a boolean" => "true or false".into(),
            text if text.starts_with("a nonzero") => "a whole number, 1 or more".into(),
            "struct UserSecret" => "a map, such as {description: Your API key}".into(),
            text if text.starts_with("struct ") => "a map of keys".into(),
            text => text.to_owned(),
        };
        ConfigError::new(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> ConfigError {
        ConfigError::invalid_type(found, expected)
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> ConfigError {
        let means_oauth =
            matches!(key, "oauth" | "auth" | "authorization_code") && known.contains(&"user_secrets");
        let hint = match did_you_mean(key, known.iter().copied()) {
            _ if means_oauth => {
                "; for each user to sign in there, write `credentials: {authorization_code: {}}`".into()
            }
            hint if hint.is_empty() => format!("; the keys here are {}", known.join(", ")),
            hint => hint,
        };
        ConfigError::new(format!("unknown key `{key}`{hint}"))
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> ConfigError {
        ConfigError::new(format!("expected one of {}", known.join(", ")))
    }

    fn missing_field(key: &'static str) -> ConfigError {
        ConfigError::new(format!("add the required key `{key}`"))
    }
}
