//! What the sign-in tests share, on top of `support`.

mod app;
mod company;
mod postgres;
mod provider;
mod relay;
mod user_agent;

use std::collections::HashMap;

pub use app::*;
pub use company::*;
pub use postgres::*;
pub use provider::*;
pub use relay::*;
pub use user_agent::*;

pub use crate::access::kit::{INJECT_CALLER, at_once, reload, seen_caller, status_for};
pub use crate::reliability::kit::Port;
pub use crate::support::*;

pub type Params = HashMap<String, String>;

/// The parameters of a form, or of an address's query.
pub fn params_of(text: &str) -> Params {
    let query = text.split_once('?').map_or(text, |(_, query)| query);
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

pub fn encode(pairs: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

/// `defaults`, where each of `changes` replaces those of its name. An empty value removes them.
pub fn changed<'a>(
    defaults: &[(&'a str, &'a str)],
    changes: &[(&'a str, &'a str)],
) -> Vec<(&'a str, &'a str)> {
    let kept = defaults.iter().filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    kept.chain(changes).filter(|(_, value)| !value.is_empty()).copied().collect()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected text: {value}")).into()
}

#[track_caller]
pub fn assert_error(response: &Response, status: u16, code: &str) {
    assert_eq!((response.status, &response.json()["error"]), (status, &json!(code)), "{}", response.text);
}
