//! What the tasks of discovery share with the one that applies their findings.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::config::Discovered;
use crate::telemetry::metrics::METRICS;

#[derive(Default)]
pub struct SharedDiscovery {
    pub found: Mutex<Discovered>,
    pub changed: Notify,
}

impl SharedDiscovery {
    pub fn update(&self, change: impl FnOnce(&mut Discovered)) {
        change(&mut self.found.lock());
        self.changed.notify_one();
    }
}

/// Whether the API server or a name can be asked, for the log and for `trunkline_discovery_up`.
pub struct SourceHealth {
    source: String,
    /// `None` while the source answers.
    last_error: Option<String>,
}

impl SourceHealth {
    pub fn new(source: String) -> SourceHealth {
        SourceHealth { source, last_error: None }
    }

    pub fn record(&mut self, outcome: Result<(), &str>) {
        match outcome {
            Ok(()) if self.last_error.is_some() => {
                tracing::info!(source = self.source, "discovery works again")
            }
            Err(error) if self.last_error.as_deref() != Some(error) => {
                tracing::warn!(source = self.source, error, "discovery fails, so the last known set serves");
            }
            _ => {}
        }
        self.last_error = outcome.err().map(String::from);
        METRICS.discovery_up.with_label_values(&[&self.source]).set(outcome.is_ok().into());
    }
}

impl Drop for SourceHealth {
    fn drop(&mut self) {
        let _ = METRICS.discovery_up.remove_label_values(&[&self.source]);
    }
}
