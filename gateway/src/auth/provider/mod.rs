//! The company's identity provider, of which the gateway is one client. `client` makes the requests that all
//! providers share, and `oidc` and `github` say who the user is.

mod api;
mod client;
mod error;
mod github;
mod oidc;

pub use client::{Provider, ProviderLeg, TokenResponse};
pub use error::ProviderError;
