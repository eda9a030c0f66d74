//! The entries that some callers get from one upstream, beside those that all callers share.

use std::sync::Arc;

use super::entry_plan::EntryPlan;
use crate::catalog::{Catalog, RouteId, UpstreamCatalog};

pub struct CallerCatalog {
    pub route_id: RouteId,
    pub upstream: Arc<UpstreamCatalog>,
    pub catalog: Catalog<EntryPlan>,
    /// The version of the snapshot whose settings and names it was built with.
    pub(super) snapshot_version: u64,
}
