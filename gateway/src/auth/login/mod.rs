//! The authorization server behind `auth.login`. It knows nothing of HTTP: `doors/oauth` has its routes and pages.
//!
//! A sign-in takes these steps, and writes nothing until the provider has vouched for a user:
//!
//! 1. `registration`, `documents` or the config makes a client known. `clients` finds it, and `redirects` says where
//!    its codes may go.
//! 2. `authorize` checks the client's request, which is sealed into the consent page.
//! 3. `flow` sends the browser to the provider with a sealed cookie, and takes it back at the callback.
//! 4. `token_endpoint` exchanges the code, and then each refresh token. `tokens` has their formats.
//!
//! `admission` makes a caller of a user's claims, and `recheck` asks the provider whether those still hold.
//! `pacing` limits how often the provider is asked anything.

mod admission;
pub mod authorize;
pub mod clients;
mod documents;
mod error;
pub mod flow;
mod pacing;
mod params;
pub mod recheck;
mod redirects;
pub mod registration;
mod server;
pub mod token_endpoint;
pub mod tokens;

pub use admission::UserAdmission;
pub use error::OAuthError;
pub use params::FormParams;
pub use server::{AuthorizationServer, Login};
