//! `/console/usage`: charts and tables from the call log's rollups. `report` reads what a query asks for, and `page` shows it.

pub mod page;
mod report;

pub use report::{UsagePeriod, all_calls};
