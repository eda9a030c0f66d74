//! Globs of HTTPS URLs.

use globset::{Glob, GlobMatcher};
use serde::de::{Deserialize, Deserializer, Error};
use url::{Position, Url};

use super::globs::Globs;
use super::values::schema;

/// A glob such as `https://*.example.com/*`. Its host and its path are matched apart, so that a `*` in the host can't
/// match `evil.test/x`.
#[derive(Clone)]
pub struct UrlPattern {
    /// The host, with any port.
    authority: GlobMatcher,
    path: GlobMatcher,
}

schema!("UrlPattern", UrlPattern, {"type": "string", "examples": ["https://*.example.com/*"]});

impl UrlPattern {
    fn new(written: &str) -> Result<UrlPattern, String> {
        let full = if written == "*" { "https://*/*" } else { written };
        let (authority, path) = full.strip_prefix("https://").and_then(|rest| rest.split_once('/')).ok_or(
            "expected an https URL with a path, such as https://*.example.com/*, or `*` for any public host",
        )?;
        let compile = |glob: &str| {
            Glob::new(glob)
                .map(|glob| glob.compile_matcher())
                .map_err(|error| format!("`{written}` is not a valid glob: {}", error.kind()))
        };
        let authority = authority.strip_suffix(":443").unwrap_or(authority).to_ascii_lowercase();
        Ok(UrlPattern { authority: compile(&authority)?, path: compile(&format!("/{path}"))? })
    }

    pub fn matches(&self, url: &Url) -> bool {
        self.authority.is_match(&url[Position::BeforeHost..Position::AfterPort])
            && self.path.is_match(&url[Position::BeforePath..])
    }

    /// Whether the host is written out. Its port may be `*`.
    pub fn names_its_host(&self) -> bool {
        let authority = self.authority.glob().glob();
        !Globs::is_pattern(authority.strip_suffix(":*").unwrap_or(authority))
    }

    /// Whether it matches one URL only.
    pub fn is_exact(&self) -> bool {
        [&self.authority, &self.path].iter().all(|part| !Globs::is_pattern(part.glob().glob()))
    }
}

impl<'de> Deserialize<'de> for UrlPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<UrlPattern, D::Error> {
        UrlPattern::new(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_in_the_host_never_reaches_into_the_path() {
        let pattern = UrlPattern::new("https://*.Example.com/*").unwrap();
        let matches = |url: &str| pattern.matches(&url.parse().unwrap());
        assert!(matches("https://app.example.com/a/client.json"));
        assert!(!matches("https://evil.test/.example.com/client.json"));
        assert!(!matches("https://app.example.com.evil.test/client.json"));
        assert!(!matches("https://app.example.com:8443/client.json"));
    }

    #[test]
    fn only_a_host_with_no_glob_is_named() {
        let is_named = |written| UrlPattern::new(written).unwrap().names_its_host();
        assert!(is_named("https://apps.corp/*") && is_named("https://localhost:*/*"));
        assert!(!is_named("*") && !is_named("https://*.corp/a") && !is_named("https://apps.corp*/a"));
    }
}
