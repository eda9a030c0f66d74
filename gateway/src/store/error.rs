//! How a use of the store fails.

use std::fmt;

/// The cause, for the log or an operator's terminal. A caller is told only that the store can't be reached.
#[derive(Debug, Clone)]
pub struct StoreError(pub String);

impl fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
