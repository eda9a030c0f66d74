//! Authentication: who a caller is. What the caller may do is for `policy` to say.
//!
//! `Authenticator` takes a provider's JWT (`jwt`) or opaque token (`introspection`), a key from the config, or a token
//! or key that the gateway has `issued`. `login` is the authorization server that issues tokens, in front of a
//! `provider`, and `accounts` is what both keep in the store.

pub mod accounts;
mod authenticator;
mod claims;
pub mod discovery;
mod error;
mod introspection;
mod issued;
mod jwt;
pub mod login;
pub mod oauth_client;
pub mod pkce;
pub mod protected_resource;
mod provider;

pub use authenticator::Authenticator;
pub use error::SignInError;
pub use issued::may_have_personal_keys;
pub use jwt::mint;
