//! The `state_dir` folder, for what should outlast a restart. The gateway can serve without it, so a failed write
//! returns no error, and only the first one logs a warning.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use crate::util::crypto::random_id;

#[derive(Clone)]
pub struct StateDir {
    folder: Option<PathBuf>,
    warned: Arc<Once>,
}

impl StateDir {
    pub fn new(configured: Option<&Path>) -> StateDir {
        let under_variable = |variable, subfolder| {
            let base = std::env::var_os(variable).filter(|base| !base.is_empty())?;
            Some(Path::new(&base).join(subfolder))
        };
        let folder = configured
            .map(Path::to_path_buf)
            .or_else(|| under_variable("XDG_STATE_HOME", "trunkline"))
            .or_else(|| under_variable("HOME", ".local/state/trunkline"));
        StateDir { folder, warned: Arc::new(Once::new()) }
    }

    /// A `StateDir` that stores nothing, and does not warn about it.
    pub fn none() -> StateDir {
        let state = StateDir { folder: None, warned: Arc::new(Once::new()) };
        state.warned.call_once(|| {});
        state
    }

    pub fn path_of(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(name))
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.path_of(name)?).ok()
    }

    /// Replaces a file atomically.
    pub fn write(&self, name: &str, bytes: &[u8]) {
        self.write_with(name, |path| write_atomically(path, bytes, 0o600));
    }

    /// Writes a file unless it already exists. If several processes try at once, the first one's file stays.
    pub fn create(&self, name: &str, bytes: &[u8]) {
        self.write_with(name, |path| {
            let temporary = write_temporary(path, bytes, 0o600)?;
            // A link fails if the file exists. A rename is the fallback for file systems without hard links.
            let placed = match fs::hard_link(&temporary, path) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::rename(&temporary, path),
                _ => Ok(()),
            };
            let _ = fs::remove_file(temporary);
            placed
        });
    }

    fn write_with(&self, name: &str, write: impl FnOnce(&Path) -> io::Result<()>) {
        let folder =
            self.folder.as_ref().ok_or_else(|| io::Error::other("neither HOME nor XDG_STATE_HOME is set"));
        let written = folder.and_then(|folder| {
            let path = folder.join(name);
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(folder))?;
            write(&path)
        });
        if let Err(error) = written {
            self.warned.call_once(|| {
                tracing::warn!(
                    "state_dir can't be written ({error}), so catalogs and sessions won't outlast a restart; \
                     set state_dir to a writable folder"
                );
            });
        }
    }
}

fn write_temporary(path: &Path, bytes: &[u8], mode: u32) -> io::Result<PathBuf> {
    let temporary = path.with_file_name(format!(".draft-{}", random_id()));
    let mut file = fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(&temporary)?;
    file.write_all(bytes)
        .and_then(|()| file.sync_all())
        .inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    Ok(temporary)
}

pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let temporary = write_temporary(path, bytes, mode)?;
    fs::rename(&temporary, path).inspect_err(|_| drop(fs::remove_file(&temporary)))
}
