//! An OAuth error, as RFC 6749 has a client told of it.

use crate::store::StoreError;

#[derive(Clone)]
pub struct OAuthError {
    pub code: &'static str,
    /// What to do next. It never quotes the request or a provider.
    pub description: String,
}

impl OAuthError {
    const UNAVAILABLE: &'static str = "temporarily_unavailable";

    pub fn new(code: &'static str, description: impl Into<String>) -> OAuthError {
        OAuthError { code, description: description.into() }
    }

    pub fn invalid_request(description: impl Into<String>) -> OAuthError {
        OAuthError::new("invalid_request", description)
    }

    /// The one error that makes a client send its user to sign in again.
    pub fn invalid_grant(why: &str) -> OAuthError {
        OAuthError::new("invalid_grant", format!("{why} Sign in again."))
    }

    /// `what` can't be reached. Nothing was used up, so the same request can be sent again.
    pub fn unavailable(what: &str) -> OAuthError {
        OAuthError::new(
            OAuthError::UNAVAILABLE,
            format!("The gateway can't reach {what}. Try again shortly."),
        )
    }

    /// The user is not at fault, so their client must keep its tokens.
    pub fn refused_by_provider() -> OAuthError {
        let advice =
            "The identity provider refuses the gateway's own credentials. Tell the gateway's operator.";
        OAuthError::new(OAuthError::UNAVAILABLE, advice)
    }

    pub fn is_unavailable(&self) -> bool {
        self.code == OAuthError::UNAVAILABLE
    }
}

impl From<StoreError> for OAuthError {
    fn from(error: StoreError) -> OAuthError {
        tracing::warn!("the store failed a request: {error}");
        OAuthError::unavailable("its store")
    }
}
