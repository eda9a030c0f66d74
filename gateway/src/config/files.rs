//! Reads the files that a config is made of, and remembers them so that a change can be noticed.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use aws_lc_rs::digest::{Context, SHA256};
use indexmap::IndexSet;
use parking_lot::Mutex;

use super::confinement::Confinement;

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

/// An input that was read.
#[derive(Debug, Clone)]
struct ReadInput {
    input: ConfigInput,
    /// The limits under which it was read, if it is a team's.
    confinement: Option<Arc<Confinement>>,
    /// A digest of what it held.
    digest: u64,
}

/// Which inputs a digest covers.
#[derive(Clone, Copy, PartialEq)]
pub enum InputScope {
    All,
    /// All but those of delegated files.
    Main,
}

/// Reads a config's inputs, and keeps a record of them. Clones share the record.
#[derive(Debug, Default, Clone)]
pub struct Files {
    inputs: Arc<Mutex<Vec<ReadInput>>>,
    /// Each file's digest when it was last polled, which holds for as long as its metadata is the same.
    polled: Arc<Mutex<HashMap<PathBuf, (FileVersion, u64)>>>,
    confinement: Option<Arc<Confinement>>,
    /// What this confined reader has read, since one small file may name a large one many times.
    bytes_read: Arc<AtomicUsize>,
    stands_in_for_secrets: bool,
}

const MAX_CONFINED_BYTES: usize = 64 << 20;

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
    /// For `check --no-secrets`: a variable or a secret's file that is missing gets a made-up value.
    pub fn with_stand_ins() -> Files {
        Files { stands_in_for_secrets: true, ..Files::default() }
    }

    pub fn stands_in_for_secrets(&self) -> bool {
        self.stands_in_for_secrets
    }

    /// A reader for a delegated file, which adds to the same record.
    pub fn confined(&self, confinement: Arc<Confinement>) -> Files {
        Files { confinement: Some(confinement), bytes_read: Arc::default(), ..self.clone() }
    }

    pub fn confinement(&self) -> Option<&Arc<Confinement>> {
        self.confinement.as_ref()
    }

    /// The files that were read, in that order.
    pub fn paths(&self) -> IndexSet<PathBuf> {
        let path_of = |read: &ReadInput| match &read.input {
            ConfigInput::File(path) => Some(path.clone()),
            ConfigInput::Pattern(_) => None,
        };
        self.inputs.lock().iter().filter_map(path_of).collect()
    }

    /// The files that were read, and the patterns that were expanded.
    pub fn paths_and_patterns(&self) -> Vec<PathBuf> {
        let path_of = |read: &ReadInput| {
            let (ConfigInput::File(path) | ConfigInput::Pattern(path)) = &read.input;
            path.clone()
        };
        self.inputs.lock().iter().map(path_of).collect()
    }

    /// Reads a file as text, and records it even if that fails.
    pub fn text(&self, path: &Path) -> Result<String, String> {
        if self.confinement.is_some() && self.bytes_read.load(Relaxed) > MAX_CONFINED_BYTES {
            return Err(format!(
                "a delegated file may read at most {} MiB of files in all",
                MAX_CONFINED_BYTES >> 20
            ));
        }
        let read = read_file(path, self.confinement.as_deref());
        self.bytes_read.fetch_add(read.as_ref().map_or(0, Vec::len), Relaxed);
        self.record(ConfigInput::File(path.into()), digest(&read.as_ref().ok()));
        let text = read.and_then(|bytes| decode(&bytes));
        text.map_err(|reason| format!("can't read {}: {reason}", path.display()))
    }

    /// The files that match a pattern, in name order.
    pub fn matching(&self, pattern: &Path) -> Result<Vec<PathBuf>, String> {
        let found = expand_pattern(pattern);
        self.record(ConfigInput::Pattern(pattern.into()), digest(&found));
        found
    }

    fn record(&self, input: ConfigInput, digest: u64) {
        self.inputs.lock().push(ReadInput { input, confinement: self.confinement.clone(), digest });
    }

    /// How many inputs have been read so far.
    pub fn count(&self) -> usize {
        self.inputs.lock().len()
    }

    /// A digest of what the inputs held when they were read. It skips those before index `first`, an earlier `count()`.
    pub fn digest_from(&self, first: usize) -> u64 {
        digest(&self.inputs.lock().iter().skip(first).map(|read| read.digest).collect::<Vec<_>>())
    }

    /// A digest of what the inputs held when they were read.
    pub fn digest_as_read(&self, scope: InputScope) -> u64 {
        digest(&self.inputs_in(scope).iter().map(|read| read.digest).collect::<Vec<_>>())
    }

    /// A digest of what the inputs hold now. The result equals `digest_as_read` if none has changed.
    pub fn digest_now(&self, scope: InputScope) -> u64 {
        let now = self.inputs_in(scope).into_iter().map(|read| match &read.input {
            ConfigInput::File(path) => self.file_digest_now(path, read.confinement.as_deref()),
            ConfigInput::Pattern(pattern) => digest(&expand_pattern(pattern)),
        });
        digest(&now.collect::<Vec<_>>())
    }

    fn inputs_in(&self, scope: InputScope) -> Vec<ReadInput> {
        let is_in_scope = |read: &&ReadInput| scope == InputScope::All || read.confinement.is_none();
        self.inputs.lock().iter().filter(is_in_scope).cloned().collect()
    }

    fn file_digest_now(&self, path: &Path, confinement: Option<&Confinement>) -> u64 {
        if confinement.is_some_and(|confinement| confinement.check_file(path).is_err()) {
            return digest(&None::<Vec<u8>>);
        }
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

fn read_file(path: &Path, confinement: Option<&Confinement>) -> Result<Vec<u8>, String> {
    confinement.map_or(Ok(()), |confinement| confinement.check_file(path))?;
    std::fs::read(path).map_err(|error| error.to_string())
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
