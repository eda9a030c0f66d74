//! The types that pass between a door (the MCP server, the REST API or the command line) and an upstream. They belong
//! to no MCP revision and no transport.
//!
//! A door makes a `Request`, which says who calls (`Caller`) and with what client (`ClientInfo`). The pipeline finds
//! what is called (`Subject`). The door holds a `Reply`, which gives events and then one `CallResult`. Events bypass
//! the pipeline, from the upstream straight to the door, so that the steps in between can be straight-line code.

mod caller;
mod events;
mod failure;
mod findings;
mod id;
mod outcome;
mod reply;
mod request;
mod session;
mod subject;

pub use caller::{AuditIdentity, Caller, ProviderTokenSource, RuleCache, Team, lasting_claims};
pub use events::{Ask, Event, Events, MessageFilter, Unanswered};
pub use failure::{Blame, Code, ConnectionNeed, Failure, Fault, Ran};
pub use findings::Findings;
pub use id::{new_call_id, time_in_call_id};
pub use outcome::{CallResult, Outcome, rpc_error_code};
pub use reply::{Reply, Step, Steps, boxed};
pub use request::{ClientId, ClientInfo, Door, Request, ScriptScope, Session, UserId, detached_headers};
pub use subject::{Matching, Subject, SubjectRange};
