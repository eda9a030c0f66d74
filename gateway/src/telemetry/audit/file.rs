//! The sink for `audit.path`: standard output, or a file that may be rotated.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::queue::{LineSink, LineTag};

pub struct AuditFile {
    /// `None` for standard output.
    path: Option<PathBuf>,
    file: Option<File>,
    /// Lines that were taken from the workers, and are not yet written.
    unwritten: Vec<u8>,
}

impl AuditFile {
    /// With no path, it is standard output.
    pub fn open(path: Option<&Path>) -> Result<AuditFile, String> {
        let mut file = None;
        if let Some(path) = path {
            current_file(path, &mut file)
                .map_err(|error| format!("can't open {}: {error}", path.display()))?;
        }
        Ok(AuditFile { path: path.map(PathBuf::from), file, unwritten: Vec::new() })
    }

    /// After an error, `unwritten` still holds what is left.
    fn write_unwritten(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            let count = match &self.path {
                Some(path) => current_file(path, &mut self.file)?.write(&self.unwritten)?,
                None => io::stdout().write(&self.unwritten)?,
            };
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.unwritten.drain(..count);
        }
        if self.path.is_none() { io::stdout().flush() } else { Ok(()) }
    }
}

impl LineSink for AuditFile {
    fn name(&self) -> &'static str {
        "the audit file"
    }

    fn flush_interval(&self) -> Duration {
        Duration::from_millis(50)
    }

    fn accept(&mut self, line: &[u8], _: &LineTag) {
        self.unwritten.extend_from_slice(line);
    }

    fn write(&mut self, _: bool) -> Result<(), String> {
        self.write_unwritten().map_err(|error| error.to_string())
    }
}

/// Opens the path anew if the file was moved away, as rotation does.
fn current_file<'a>(path: &Path, open: &'a mut Option<File>) -> io::Result<&'a mut File> {
    let identity =
        |metadata: io::Result<std::fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
    let file = match open.take().filter(|file| identity(file.metadata()) == identity(path.metadata())) {
        Some(file) => file,
        None => OpenOptions::new().append(true).create(true).mode(0o640).open(path)?,
    };
    Ok(open.insert(file))
}
