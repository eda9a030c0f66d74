//! The settings under `approvals`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::tls::ClientTls;
use super::values::{FixedHeaders, HttpUrl, TimeSpan};
use crate::expr::{APPROVAL, ARGS, CALLER, Template, WithVariables};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalsConfig {
    /// How long a call waits for a decision, before it ends as `approval_pending`. Default `45s`.
    pub wait: TimeSpan,
    /// How long a request, and its decision, last. Default `24h`.
    pub ttl: TimeSpan,
    /// A webhook that is told of each new request.
    pub notify: Option<NotifyConfig>,
}

impl Default for ApprovalsConfig {
    fn default() -> ApprovalsConfig {
        ApprovalsConfig { wait: TimeSpan::seconds(45), ttl: TimeSpan::seconds(86_400), notify: None }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotifyConfig {
    /// Where to post.
    pub url: HttpUrl,
    /// A template of the JSON to post, over `approval`, `caller` and `args`. Default: a `text` that chat services show.
    pub body: Option<WithVariables<Template, { APPROVAL | CALLER | ARGS }>>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: FixedHeaders,
    /// Certificates for reaching it.
    pub tls: Option<ClientTls>,
}
