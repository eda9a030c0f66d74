//! Finds the program and the working folder of a stdio upstream.

use std::path::{Path, PathBuf};

use crate::config::{FileLine, UpstreamConfig};

/// What a stdio upstream runs, and where.
pub struct ChildCommand {
    /// A path, or a name to look for in `PATH`.
    pub program: PathBuf,
    pub cwd: PathBuf,
}

impl ChildCommand {
    pub fn of(upstream: &UpstreamConfig) -> ChildCommand {
        let folder = upstream.place.as_ref().map_or(Path::new("."), FileLine::folder);
        let cwd = upstream.cwd.as_ref().map_or(folder, |cwd| &cwd.0);
        let name = upstream.command.as_deref().unwrap_or_default();
        // A relative path is looked for beside the config, and then in `cwd`.
        let resolved =
            [upstream.resolve(name), cwd.join(name)].into_iter().find(|it| name.contains('/') && it.exists());
        ChildCommand { program: resolved.unwrap_or_else(|| name.into()), cwd: cwd.into() }
    }
}
