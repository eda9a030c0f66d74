//! Reads the files that a config is made of, and remembers them so that a change can be noticed.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{Context, SHA256};
use indexmap::IndexSet;
use parking_lot::Mutex;

/// Text from bytes: UTF-8, or UTF-16 with a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err("it is not UTF-8 text; save it as UTF-8".into()),
    }
}

/// Something on disk that a config depends on: a file's content, or the list of files that match a pattern.
#[derive(Debug, Clone, PartialEq, Hash)]
enum ConfigInput {
    File(PathBuf),
    Pattern(PathBuf),
}

/// The inputs that were read, in order, each with a digest of what it held.
#[derive(Debug, Default)]
pub struct Files {
    inputs: Mutex<Vec<(ConfigInput, u64)>>,
    /// Each file's digest when it was last polled, which holds for as long as its metadata is the same.
    polled: Mutex<HashMap<PathBuf, (FileVersion, u64)>>,
}

/// A file that was changed more recently is read at every poll. A second change within one tick of the file system's
/// clock would leave its metadata the same.
const SETTLE_TIME: Duration = Duration::from_secs(3);

/// The metadata that changes with a file's content, or when a symlink leads to another file.
#[derive(Debug, Clone, Copy, PartialEq)]
struct FileVersion {
    device_and_inode: (u64, u64),
    size: u64,
    /// The status change time, which no program can set back, in seconds and nanoseconds.
    changed_at: (i64, i64),
}

impl FileVersion {
    /// `None` unless the file exists and has settled.
    fn of(path: &Path) -> Option<FileVersion> {
        let metadata = std::fs::metadata(path).ok()?;
        let changed_at =
            SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(metadata.ctime().try_into().ok()?))?;
        changed_at.elapsed().is_ok_and(|age| age > SETTLE_TIME).then(|| FileVersion {
            device_and_inode: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            changed_at: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

/// A hash that is the same in every process, which the standard hasher doesn't promise.
pub fn digest(value: &impl Hash) -> u64 {
    struct Sha256Hasher(Context);

    impl Hasher for Sha256Hasher {
        fn write(&mut self, bytes: &[u8]) {
            self.0.update(bytes);
        }

        fn finish(&self) -> u64 {
            self.0.clone().finish().as_ref().first_chunk().map_or(0, |first| u64::from_be_bytes(*first))
        }
    }

    let mut hasher = Sha256Hasher(Context::new(&SHA256));
    value.hash(&mut hasher);
    hasher.finish()
}

impl Files {
    /// The files that were read, in that order.
    pub fn paths(&self) -> IndexSet<PathBuf> {
        let path_of = |(input, _): &(ConfigInput, u64)| match input {
            ConfigInput::File(path) => Some(path.clone()),
            ConfigInput::Pattern(_) => None,
        };
        self.inputs.lock().iter().filter_map(path_of).collect()
    }

    /// The files that were read, and the patterns that were expanded.
    pub fn paths_and_patterns(&self) -> Vec<PathBuf> {
        let path_of =
            |(ConfigInput::File(path) | ConfigInput::Pattern(path), _): &(ConfigInput, u64)| path.clone();
        self.inputs.lock().iter().map(path_of).collect()
    }

    /// Reads a file as text, and records it even if that fails.
    pub fn text(&self, path: &Path) -> Result<String, String> {
        let read = std::fs::read(path);
        self.inputs.lock().push((ConfigInput::File(path.into()), digest(&read.as_ref().ok())));
        let text = read.map_err(|error| error.to_string()).and_then(|bytes| decode(&bytes));
        text.map_err(|reason| format!("can't read {}: {reason}", path.display()))
    }

    /// The files that match a pattern, in name order.
    pub fn matching(&self, pattern: &Path) -> Result<Vec<PathBuf>, String> {
        let found = expand_pattern(pattern);
        self.inputs.lock().push((ConfigInput::Pattern(pattern.into()), digest(&found)));
        found
    }

    /// How many inputs have been read so far.
    pub fn count(&self) -> usize {
        self.inputs.lock().len()
    }

    /// A digest of what the inputs held when they were read. It skips those before index `first`, an earlier `count()`.
    pub fn digest_from(&self, first: usize) -> u64 {
        digest(&self.inputs.lock().iter().skip(first).map(|(_, digest)| digest).collect::<Vec<_>>())
    }

    /// A digest of what the inputs hold now. The result equals `digest_from(0)` if none has changed.
    pub fn digest_now(&self) -> u64 {
        let inputs = self.inputs.lock().clone();
        let now = inputs.iter().map(|(input, _)| match input {
            ConfigInput::File(path) => self.file_digest_now(path),
            ConfigInput::Pattern(pattern) => digest(&expand_pattern(pattern)),
        });
        digest(&now.collect::<Vec<_>>())
    }

    fn file_digest_now(&self, path: &Path) -> u64 {
        let version = FileVersion::of(path);
        if let Some((polled_version, polled_digest)) = self.polled.lock().get(path)
            && version == Some(*polled_version)
        {
            return *polled_digest;
        }
        let read = std::fs::read(path).ok();
        let content_digest = digest(&read);
        if let Some(version) = version.filter(|_| read.is_some()) {
            self.polled.lock().insert(path.into(), (version, content_digest));
        }
        content_digest
    }
}

fn expand_pattern(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let text = pattern.to_string_lossy();
    if !text.contains(['*', '?', '[']) || pattern.is_file() {
        return Ok(vec![pattern.into()]);
    }
    // Editors and Kubernetes keep their working copies under names that start with a dot.
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let paths =
        glob::glob_with(&text, options).map_err(|error| format!("not a valid pattern: {}", error.msg))?;
    Ok(paths.flatten().filter(|path| path.is_file()).collect())
}

#[cfg(test)]
mod tests {
    /// A rate limit's Redis key is made from such a pair. `Hash` may give other bytes with a new compiler.
    #[test]
    #[cfg(all(target_pointer_width = "64", target_endian = "little"))]
    fn the_digest_in_a_redis_key_stays_as_it_was_released() {
        assert_eq!(super::digest(&(&String::from(r#"{"limit":1}"#), 0usize)), 0x3fe78164ce6d807d);
    }
}
