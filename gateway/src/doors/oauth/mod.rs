//! The routes of the authorization server, whose logic is in `auth::login`. `endpoints` has those that clients call,
//! and `browser` those that people visit.

mod browser;
mod consent_page;
mod endpoints;

pub use browser::{browser_routes, posted_answer, set_session_cookie, start_flow};
pub use endpoints::{endpoint_routes, is_endpoint_path};
