//! What the ways of getting a token have in common.

use std::time::Duration;

/// A token, as a token endpoint or the gateway's own signer gave it.
pub struct IssuedToken {
    pub token: String,
    /// With no lifetime, the token is used until it is refused.
    pub lifetime: Option<Duration>,
}
