//! All that a config and the upstreams' lists decide, worked out ahead of the calls.
//!
//! A `RuntimeConfig` is one config, compiled. A `Snapshot` adds the catalog. Neither ever changes: a reload or
//! a new list makes another, and `Snapshots` holds the current one, which a request loads without a lock.
//! A `CatalogView` is a snapshot's catalog as one caller sees it.

mod app_calls;
mod build;
mod caller_catalog;
mod caller_catalogs;
mod connect_tool;
mod current;
mod declared_scripts;
mod entry_plan;
mod resource_owners;
mod runtime_config;
mod session_state;
mod skills;
mod view;

pub use app_calls::tool_for_bare_name;
pub use build::Snapshot;
pub use caller_catalog::CallerCatalog;
pub use caller_catalogs::CallerCatalogs;
pub use current::{SnapshotEvent, Snapshots};
pub use entry_plan::{CallMetrics, CatalogRow, EntryPlan};
pub use resource_owners::{exposed_uri, resource_candidates, unlisted_resource};
pub use runtime_config::RuntimeConfig;
pub use session_state::may_use_session_state;
pub use skills::{sees_resource, sees_skill, visible_skills};
pub use view::CatalogView;
