//! Load balancing, health checks, timeouts, retries and fallbacks: where a call goes, and what follows a failure.
//!
//! A `Route` is one configured upstream, and a `Target` is one of its replicas. Three questions are kept apart:
//! `discovery` says which targets exist, `health` whether each is in service, and `selection` which one gets a call.
//!
//! A call enters at `Routes::send`. `attempts` is the gateway's only retry loop. After each failure it asks `retry`
//! where the call may go next, and `retry` never lets a write that may have run be sent again.

mod attempts;
mod concurrency;
mod credential_status;
mod deadline;
mod discovery;
#[cfg(test)]
mod fixtures;
mod health;
mod monitor;
mod plan;
mod prober;
mod retry;
mod route;
mod routes;
mod selection;
mod target;

pub use health::HealthState;
pub use plan::{Affinity, Hop, RoutePlan};
pub use route::Route;
pub use routes::Routes;
pub use target::{Target, TargetDeps};
