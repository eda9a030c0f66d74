//! What makes several replicas one gateway: sealed ids that any of them can open, and Redis between them.
//!
//! Without Redis the same functions work, and reach no further than this process.

mod bus;
mod leases;
mod maps;
mod message;
mod outbox;
mod redis_address;
mod redis_client;
mod replica;
mod replica_name;
mod seal;
mod supervisor;
mod undelivered;
mod values;

pub use bus::{ReceivedMessage, Responder, ResponseStream};
pub use leases::LeaseState;
pub use message::{ClusterMessage, ForwardedRequest, SessionEvent};
pub use replica::Cluster;
pub use seal::{SealPurpose, Sealer};
pub use undelivered::Undelivered;
