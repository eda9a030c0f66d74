//! What the gateway tells the launcher.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The port of DNS, which a list of ports implies.
pub const DNS_PORT: u16 = 53;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Restrictions {
    /// What the child may read and run. A path that doesn't exist is skipped.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The TCP ports that it may connect to. With none, it gets no socket. `None` leaves the network open.
    pub ports: Option<Vec<u16>>,
}

impl Restrictions {
    /// Whether the child may read `path`.
    pub fn covers(&self, path: &Path) -> bool {
        let path = real_path(path);
        self.read.iter().chain(&self.write).any(|granted| path.starts_with(real_path(granted)))
    }
}

/// The path with its symbolic links and `..` resolved, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    let real = path.ancestors().find_map(resolved).unwrap_or_else(|| path.into());
    // Joining an empty rest adds a slash, which would name a file as a folder.
    real.components().collect()
}
