//! What a grant remembers of its client.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct ClientIdentity {
    /// The SHA-256 of its client id, in hex.
    pub digest: String,
    pub name: String,
    pub source: ClientSource,
}

/// How the gateway knows a client. Its tokens end when the config no longer allows that.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientSource {
    /// It is in `auth.login.clients`, under this id.
    Configured(String),
    /// It has a metadata document at this URL.
    Document(String),
    /// It registered itself, so its name is only its own word.
    Dynamic,
}
