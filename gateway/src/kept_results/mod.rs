//! Results that are too large to give a model whole, under `large_results`.
//!
//! `preview` takes the bulk out of a result, and says what the model gets in its place. The `store` holds that bulk for
//! its owner, and `parts` reads from it.

mod parts;
mod path;
mod preview;
mod store;

pub use parts::{PartQuery, read_part};
pub use preview::Bulk;
pub use store::{KeptResult, KeptResults};
