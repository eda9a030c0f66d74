//! The address of a running gateway, as a user types it: with or without `/mcp`.

use url::Url;

#[derive(Clone)]
pub struct GatewayUrl {
    /// `/mcp`, or a named endpoint under it.
    pub mcp: Url,
    /// The path before `/mcp`, which a proxy may add.
    prefix: String,
}

impl GatewayUrl {
    pub fn new(given: &Url) -> GatewayUrl {
        let path = given.path().trim_end_matches('/');
        let parts = path.rsplit_once("/mcp").filter(|(_, rest)| rest.is_empty() || rest.starts_with('/'));
        let (prefix, endpoint) = parts.unwrap_or((path, ""));
        let mut mcp = given.clone();
        mcp.set_path(&format!("{prefix}/mcp{endpoint}"));
        GatewayUrl { mcp, prefix: prefix.into() }
    }

    /// What all of the gateway's addresses start with.
    pub fn base(&self) -> String {
        format!("{}{}", self.mcp.origin().ascii_serialization(), self.prefix)
    }

    /// The REST door's `/v1/tools`. `None` for a named endpoint, since the REST door would not apply that endpoint's
    /// restrictions.
    pub fn rest_tools(&self) -> Option<Url> {
        let mut url = self.mcp.clone();
        url.set_path(&format!("{}/v1/tools", self.prefix));
        (self.mcp.path() == format!("{}/mcp", self.prefix)).then_some(url)
    }
}
