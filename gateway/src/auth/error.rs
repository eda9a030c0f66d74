//! The reasons for which a sign-in is refused.

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SignInError {
    /// The `reason` label of `trunkline_auth_failures_total`.
    pub reason: &'static str,
    /// What the caller is told.
    pub advice: &'static str,
}

impl SignInError {
    pub const MISSING: SignInError = SignInError {
        reason: "missing",
        advice: "Sign in, and send the token as `Authorization: Bearer <token>`.",
    };
    /// The request has only an `X-API-Key`, and the config has no keys.
    pub(super) const NO_API_KEYS: SignInError = SignInError {
        reason: "missing",
        advice: "The API key is not known here. Sign in, and send the token as `Authorization: Bearer <token>`.",
    };
    pub(super) const MALFORMED: SignInError = SignInError {
        reason: "malformed",
        advice: "The token or key is not known here: it may be cut short, or revoked. Send it whole, or get a new one.",
    };
    pub(super) const UNKNOWN_API_KEY: SignInError = SignInError {
        reason: "api_key",
        advice: "The key or token is not known here. Check it, or get a new one.",
    };
    pub(super) const UNKNOWN_ISSUER: SignInError = SignInError {
        reason: "issuer",
        advice: "The token's issuer is not accepted here. Sign in with this gateway's provider.",
    };
    pub(super) const WRONG_AUDIENCE: SignInError = SignInError {
        reason: "audience",
        advice: "The token is for another audience. Get one for this gateway.",
    };
    pub(super) const EXPIRED: SignInError =
        SignInError { reason: "expired", advice: "The token or key has expired. Get a new one." };
    pub(super) const NOT_YET_VALID: SignInError = SignInError {
        reason: "not_yet_valid",
        advice: "The token is not valid yet. Check the clocks, and try again.",
    };
    pub(super) const MISSING_CLAIM: SignInError = SignInError {
        reason: "claims",
        advice: "The token needs `exp` and `sub` claims. Get one that has them.",
    };
    pub(super) const WRONG_ALGORITHM: SignInError = SignInError {
        reason: "algorithm",
        advice: "The token's algorithm is not that of the issuer's key. Get a new one.",
    };
    pub(super) const UNKNOWN_KEY: SignInError = SignInError {
        reason: "unknown_key",
        advice: "The token's signing key is not known here. Try again shortly, or get a new one.",
    };
    /// The store or the provider can't be reached, so the token is neither accepted nor refused.
    pub const UNAVAILABLE: SignInError = SignInError {
        reason: "unavailable",
        advice: "The gateway can't check this token or key right now. Keep it, and try again shortly.",
    };
    pub(super) const REVOKED: SignInError =
        SignInError { reason: "revoked", advice: "This sign-in has been ended. Sign in again." };
    pub(super) const INACTIVE: SignInError = SignInError {
        reason: "inactive",
        advice: "The provider says that this is no active access token. Get a new one.",
    };
    pub(super) const NOT_ALLOWED: SignInError = SignInError {
        reason: "not_allowed",
        advice: "This user, client or key may no longer use the gateway. Sign in again, or ask its operator.",
    };
    pub(super) const OWNER_UNCHECKED: SignInError = SignInError {
        reason: "expired",
        advice: "This key works again once its owner has signed in to the gateway's console.",
    };
    pub(super) const BAD_SIGNATURE: SignInError =
        SignInError { reason: "signature", advice: "The token's signature is wrong. Get a new one." };
}
