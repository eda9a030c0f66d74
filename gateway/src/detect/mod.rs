//! Finds secrets, personal data and hidden text in JSON. The config's `guards` decide what becomes of them.
//!
//! `scanner` decodes the JSON's strings (`escapes`), takes out what is invisible (`hidden_text`), and gives the rest to
//! `secrets`, `personal_data` and the user's own patterns. Every step takes time in proportion to the text.

mod escapes;
mod finding;
mod hidden_text;
mod personal_data;
mod scanner;
mod secret_rules;
mod secrets;

pub use finding::{TooManyFindings, has_marker, redact};
pub use scanner::{Detector, Scanner};

#[cfg(test)]
mod tests;
