//! Certificates and keys: those that the listener serves, and those for outgoing connections.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::FileText;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListenerTls {
    /// The certificate chain, in PEM.
    pub cert_file: FileText,
    /// Its private key, in PEM.
    pub key_file: FileText,
}

#[derive(Default, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClientTls {
    /// The authorities to trust in place of the system's, in PEM.
    pub ca_file: Option<FileText>,
    /// A client certificate chain, in PEM.
    pub cert_file: Option<FileText>,
    /// Its private key, in PEM.
    pub key_file: Option<FileText>,
}
