//! The names and addresses that only one file or Service can have.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::Url;

use super::restrictions::is_this_machine;
use crate::config::{ConfigError, Settings, UpstreamConfig, UpstreamKind};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ClaimKey {
    /// An upstream's name or prefix. They are one kind, since tools fall back to the name after a clash.
    Name(String),
    Endpoint(String),
    /// A host and port.
    Server(String),
    /// What the names of a team's variables start with.
    Variables(String),
}

#[derive(Clone)]
pub struct Claim {
    pub key: ClaimKey,
    /// For an MCP server, its path. A REST upstream can reach any path, so it claims them all.
    path: Option<String>,
    /// The error for whoever can't have it, if it is someone else's, up to the name of the owner.
    conflict: ConfigError,
}

impl Claim {
    pub fn new(key: ClaimKey, conflict: ConfigError) -> Claim {
        Claim { key, path: None, conflict }
    }

    pub fn of_name(name: &str, conflict: ConfigError) -> Claim {
        let as_in_tools =
            name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_").to_lowercase();
        // The tools of a prefix `a__b` start like those of a prefix `a`.
        let first_part = as_in_tools.split("__").next().unwrap_or_default().trim_end_matches('_');
        Claim::new(ClaimKey::Name(first_part.into()), conflict)
    }

    /// All that `settings` claim.
    pub fn all_of(settings: &Settings) -> Vec<Claim> {
        let mut claims = Vec::new();
        for upstream in settings.upstreams.values() {
            let (name, prefix) = (&upstream.name, upstream.prefix());
            claims.push(Claim::of_name(name, upstream.error(format!("the name `{name}` is taken by"))));
            claims.push(Claim::of_name(prefix, upstream.error(format!("the prefix `{prefix}` is taken by"))));
            claims.extend(upstream.url.iter().map(|url| Claim::of_address(&url.0, upstream)));
        }
        claims.extend(settings.endpoints.keys().map(|name| {
            let conflict = ConfigError::new("this name is taken by").under(name).under("endpoints");
            Claim::new(ClaimKey::Endpoint(name.clone()), conflict)
        }));
        claims
    }

    fn of_address(url: &Url, upstream: &UpstreamConfig) -> Claim {
        let host = if is_this_machine(url) { "localhost" } else { url.host_str().unwrap_or_default() };
        // A Kubernetes Service has a short, a middle and a long name.
        let host = host.trim_end_matches('.').trim_end_matches(".cluster.local").trim_end_matches(".svc");
        let key = ClaimKey::Server(format!("{host}:{}", url.port_or_known_default().unwrap_or_default()));
        let decoded = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
        let segments: Vec<_> = decoded.split('/').filter(|segment| !segment.is_empty()).collect();
        let path = (upstream.kind() != UpstreamKind::Rest).then(|| segments.join("/"));
        Claim { key, path, conflict: upstream.error("its address is taken by") }
    }

    pub fn is_same_as(&self, other: &Claim) -> bool {
        self.key == other.key && self.path == other.path
    }
}

/// Who has what.
#[derive(Default)]
pub struct ClaimTable(HashMap<ClaimKey, Vec<ClaimOwner>>);

struct ClaimOwner {
    source: Arc<Path>,
    path: Option<String>,
}

impl ClaimTable {
    pub fn insert<'a>(&mut self, source: &Arc<Path>, claims: impl IntoIterator<Item = &'a Claim>) {
        for claim in claims {
            let owner = ClaimOwner { source: source.clone(), path: claim.path.clone() };
            self.0.entry(claim.key.clone()).or_default().push(owner);
        }
    }

    /// The error, if someone other than `source` has what `claim` is for.
    pub fn conflict(&self, source: &Arc<Path>, claim: &Claim) -> Option<ConfigError> {
        let overlaps = |owner: &&ClaimOwner| {
            owner.source != *source
                && (owner.path.is_none() || claim.path.is_none() || owner.path == claim.path)
        };
        let owner = &self.0.get(&claim.key)?.iter().find(overlaps)?.source;
        let name = if owner.is_absolute() {
            owner.file_name()?.display().to_string()
        } else {
            owner.display().to_string()
        };
        Some(claim.conflict.clone().continued(&name))
    }
}
