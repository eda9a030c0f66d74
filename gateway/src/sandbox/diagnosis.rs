//! Reads a sandboxed child's standard error for what it was refused. The kernel tells nobody else.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::restrictions::Restrictions;

const MAX_PATHS: usize = 3;

/// What a child's output suggests that its sandbox lacks.
pub struct Diagnosis {
    restrictions: Restrictions,
    cwd: PathBuf,
    /// The latest paths that it has complained of.
    paths: VecDeque<PathBuf>,
    needs_network: bool,
}

#[expect(
    clippy::expect_used,
    reason = "the patterns are fixed, and any test of a failing child would meet a bad one"
)]
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"(?i)permission denied|EACCES|EPERM|not permitted|cannot open|can't open|cannot find module|cannot access",
        r#"['"`‘]([^'"`’]+)['"`’]|(/[^\s'"`:,()]+)"#,
        r"(?i)EAI_AGAIN|ENOTFOUND|getaddrinfo|name resolution|dns error|\bconnect\b|\bsocket\b",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

impl Diagnosis {
    pub fn new(restrictions: Restrictions, cwd: PathBuf) -> Diagnosis {
        Diagnosis { restrictions, cwd, paths: VecDeque::new(), needs_network: false }
    }

    pub fn read_line(&mut self, line: &str) {
        let [refusal, path, network] = &*PATTERNS;
        self.needs_network |= network.is_match(line);
        if !refusal.is_match(line) {
            return;
        }
        for groups in path.captures_iter(line).take(MAX_PATHS) {
            let written = groups.iter().skip(1).flatten().next().map_or("", |group| group.as_str());
            let path = self.cwd.join(written);
            if !self.paths.contains(&path) {
                self.paths.push_back(path);
            }
        }
        self.paths.drain(..self.paths.len().saturating_sub(4 * MAX_PATHS));
    }

    /// What to try, as whole sentences.
    pub fn advice(&self) -> String {
        let is_writable = |path: &Path| self.restrictions.write.iter().any(|folder| path.starts_with(folder));
        let mut sentences = Vec::new();
        for path in self.paths.iter().rev().filter(|path| !is_writable(path)) {
            let folder =
                path.ancestors().find(|it| it.exists()).filter(|it| *it != self.cwd && it.parent().is_some());
            match (path.exists(), self.restrictions.covers(path), folder) {
                (true, false, _) => sentences.push(format!(
                    "Its sandbox refuses {}: add that to `sandbox.read`, or to `write` if it must change it.",
                    path.display()
                )),
                (false, _, Some(folder)) => sentences.push(format!(
                    "Its sandbox may have stopped it from making {}: add {} to `sandbox.write`.",
                    path.display(),
                    folder.display()
                )),
                (true, true, _) if !path.starts_with("/usr") => sentences.push(format!(
                    "Its sandbox lets it only read {}: move that to `sandbox.write`.",
                    path.display()
                )),
                _ => {}
            }
        }
        sentences.truncate(MAX_PATHS);
        if self.needs_network && self.restrictions.ports.is_some() {
            sentences.push("It may need the network: set `sandbox.network` to its ports, or to true.".into());
        }
        if sentences.is_empty() {
            return "It runs in a sandbox. If it works without one, `strace -f -Z trunkline check --connect` shows \
                    EACCES beside each path that it is refused."
                .into();
        }
        sentences.join(" ")
    }
}
