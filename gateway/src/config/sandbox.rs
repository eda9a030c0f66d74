//! The `sandbox` of a stdio upstream, as it is written.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::{Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::values::schema;
use crate::expr::{CALLER, Template, WithVariables};

/// What a child process may reach, beside its own program and the system's libraries.
#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// The files and folders that it may read. Templates, with `isolation: caller`.
    #[schemars(with = "Vec<String>")]
    pub read: Vec<WithVariables<Template, CALLER>>,
    /// Those that it may also change. Templates, with `isolation: caller`.
    #[schemars(with = "Vec<String>")]
    pub write: Vec<WithVariables<Template, CALLER>>,
    /// `true`, or the TCP ports that it may connect to. Default `false`.
    pub network: NetworkAccess,

    /// The gateway's own files, which no path may hold.
    #[serde(skip)]
    pub protected: Vec<ProtectedPath>,
    /// The fixed paths that each other sandbox may write, after its upstream's name.
    #[serde(skip)]
    pub writable_by_others: Vec<(String, PathBuf)>,
}

impl SandboxConfig {
    pub fn paths(&self) -> impl Iterator<Item = &Template> {
        self.read.iter().chain(&self.write).map(|path| &path.0)
    }
}

#[derive(Clone)]
pub struct ProtectedPath {
    pub path: PathBuf,
    /// What it is, for an error.
    pub role: &'static str,
    /// False for a file that holds no secret, which a child must only not change.
    pub is_secret: bool,
}

#[derive(Default, Clone, PartialEq)]
pub enum NetworkAccess {
    #[default]
    None,
    Ports(Vec<u16>),
    All,
}

schema!("NetworkAccess", NetworkAccess, {"anyOf": [{"type": "boolean"}, {"type": "array", "items": {"type": "integer"}}]});

impl<'de> Deserialize<'de> for NetworkAccess {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<NetworkAccess, D::Error> {
        deserializer.deserialize_any(NetworkVisitor)
    }
}

struct NetworkVisitor;

impl<'de> Visitor<'de> for NetworkVisitor {
    type Value = NetworkAccess;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("true, false, or a list of ports such as [443]; hosts can't be named")
    }

    fn visit_unit<E: Error>(self) -> Result<NetworkAccess, E> {
        Ok(NetworkAccess::None)
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<NetworkAccess, E> {
        Ok(if is_on { NetworkAccess::All } else { NetworkAccess::None })
    }

    fn visit_u64<E: Error>(self, port: u64) -> Result<NetworkAccess, E> {
        let port = u16::try_from(port).ok().filter(|port| *port > 0);
        port.map(|port| NetworkAccess::Ports(vec![port]))
            .ok_or_else(|| E::custom("a port is from 1 to 65535"))
    }

    /// A `${VARIABLE}` gives its value as text.
    fn visit_str<E: Error>(self, text: &str) -> Result<NetworkAccess, E> {
        match (text.trim().parse(), text.trim().to_lowercase().parse()) {
            (Ok(port), _) => self.visit_u64(port),
            (_, Ok(is_on)) => self.visit_bool(is_on),
            _ => Err(E::invalid_value(Unexpected::Str(text), &self)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<NetworkAccess, A::Error> {
        let mut ports = Vec::new();
        while let Some(item) = items.next_element()? {
            let NetworkAccess::Ports(more) = item else {
                return Err(A::Error::custom("expected a list of ports"));
            };
            ports.extend(more);
        }
        Ok(if ports.is_empty() { NetworkAccess::None } else { NetworkAccess::Ports(ports) })
    }
}
