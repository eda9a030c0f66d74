//! How connecting an account fails.

use crate::store::StoreError;

/// Each text is a sentence for the user, and holds nothing that a server sent but an error's code.
pub enum ConnectError {
    /// The user's request can't be used, or they refused it.
    Invalid(String),
    /// The upstream or its authorization server is down, or doesn't fit the config.
    Upstream(String),
    Store,
}

impl ConnectError {
    pub fn advice(&self) -> &str {
        match self {
            ConnectError::Invalid(advice) | ConnectError::Upstream(advice) => advice,
            ConnectError::Store => "The gateway can't reach its store. Try again shortly.",
        }
    }
}

impl From<StoreError> for ConnectError {
    fn from(error: StoreError) -> ConnectError {
        tracing::warn!("the store failed a request: {error}");
        ConnectError::Store
    }
}
