//! What a caller may do: rules, rate limits, hooks and guards, compiled from the config.
//!
//! Nothing here decides when it is applied. The pipeline does that, in one order for every request.

mod guard;
mod hook;
mod inspector;
mod rate_limit;
mod rules;
mod seen;
mod seen_store;

pub use guard::{Guard, GuardChain, GuardRefusal, Guarded, scanner_of};
pub use hook::Hook;
pub use inspector::{InspectedCall, Inspection, Inspector};
pub use rate_limit::RateLimit;
pub use rules::{CallFacts, Effect, HiddenBy, Policy, Rule, Verdict, reads_arguments};
pub use seen::Seen;
pub use seen_store::SeenStore;

#[cfg(test)]
mod tests;
