//! From what upstreams list to what the gateway exposes.
//!
//! An upstream gives a `Listing`. With its settings, the pins and the guards, that becomes an `UpstreamCatalog` of checked
//! entries, which is rebuilt only when one of those changes. All of those, with the built-in tools, are
//! merged into a `Catalog`, in which each entry has its one exposed name.

mod apps;
mod entry;
mod exposure;
mod guarded;
pub mod last_known;
pub mod lints;
mod listing;
mod merged;
pub mod names;
pub mod pins;
mod portable;
pub mod remarks;
pub mod schema;
mod tool;
mod upstream_catalog;
pub mod uris;
mod validate;

pub use entry::Entry;
pub use listing::{ListedEntry, Listing, OperationFacts};
pub use merged::{BuiltInEntry, Catalog, CatalogParts, Executor, ReservedNames, RouteId, Row, ToolNeed};
pub use tool::{Repeat, Tool};
pub use upstream_catalog::{CatalogChecks, UpstreamCatalog, WithheldDefinition};
