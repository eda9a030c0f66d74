//! The gateway's own files, which a sandbox must not be given.

use std::path::PathBuf;

use super::files::Files;
use super::sandbox::ProtectedPath;
use super::settings::Settings;
use crate::util::state_dir::StateDir;

/// `config_files` are the main file, its includes and their patterns, and the files of `${file:...}`. `files` also has
/// those that the settings name.
pub fn of(settings: &Settings, config_files: &[PathBuf], files: &Files) -> Vec<ProtectedPath> {
    let secret = |role| move |path| ProtectedPath { path, role, is_secret: true };
    let public = |role| move |path| ProtectedPath { path, role, is_secret: false };
    let state_dir = StateDir::new(settings.state_dir.as_ref().map(|folder| &*folder.0)).path_of("");
    let audit_file = settings.audit.as_ref().and_then(|audit| audit.file_path()).map(PathBuf::from);
    let holds_key =
        |path: &PathBuf| std::fs::read_to_string(path).is_ok_and(|text| text.contains("PRIVATE KEY-----"));

    let mut protected: Vec<_> = config_files.iter().cloned().map(secret("the config")).collect();
    protected.extend(state_dir.map(secret("state_dir")));
    protected.extend(audit_file.map(secret("the audit file")));
    protected.extend(files.paths().into_iter().filter(holds_key).map(secret("a private key")));
    protected.extend(files.paths().into_iter().map(public("a file that the config names")));
    protected.extend(settings.pins.as_ref().map(|pins| pins.path.0.clone()).map(public("the lock file")));
    protected.extend(std::env::current_exe().ok().map(public("the gateway's program")));
    protected
}
