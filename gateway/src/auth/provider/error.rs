//! How a request to the provider fails. Each cause is for the log.

#[derive(Clone)]
pub enum ProviderError {
    /// It is down. That says nothing about the user.
    Unavailable(String),
    /// It refuses the gateway's own id or secret, which says nothing about the user either.
    ClientRefused(String),
    /// It gave no answer to a request that it may have acted on.
    NoAnswer(String),
    /// It no longer accepts this user's code or token.
    Refused(String),
    /// Its ID token or userinfo failed a check.
    Invalid(String),
}

impl ProviderError {
    pub fn cause(&self) -> &str {
        let (ProviderError::Unavailable(cause)
        | ProviderError::ClientRefused(cause)
        | ProviderError::NoAnswer(cause)
        | ProviderError::Refused(cause)
        | ProviderError::Invalid(cause)) = self;
        cause
    }
}
