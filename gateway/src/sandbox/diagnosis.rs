//! Reads a sandboxed child's standard error for what it was refused. The kernel tells nobody else.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::command::ChildCommand;
use super::restrictions::{Restrictions, real_path};
use super::{install, launcher};
use crate::config::UpstreamConfig;

const MAX_PATHS: usize = 3;

/// What a child's output suggests that its sandbox lacks.
pub struct Diagnosis {
    restrictions: Restrictions,
    cwd: PathBuf,
    /// The folder of the script that an interpreter was given.
    script_folder: Option<PathBuf>,
    /// The gateway's secret files, which no advice may offer.
    secrets: Vec<PathBuf>,
    /// The latest paths that the child says it was refused.
    refused: VecDeque<PathBuf>,
    /// The latest paths in its other errors. A program often takes a refused file for a missing or broken one.
    suspected: VecDeque<PathBuf>,
    lacks_module: bool,
    needs_network: bool,
    is_command_missing: bool,
}

#[expect(
    clippy::expect_used,
    reason = "the patterns are fixed, and any test of a failing child would meet a bad one"
)]
static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        r"(?i)permission denied|\bEACCES\b|\bEPERM\b|not permitted|cannot open|can't open|cannot access",
        r"(?i)error|fatal|cannot|not found",
        r#"\B['"`‘]([^'"`’]+)['"`’]|(/[^\s'"`:,()]+)"#,
        r"(?i)\b(EAI_AGAIN|ENOTFOUND|getaddrinfo|name resolution|dns error|connect|socket)\b",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

impl Diagnosis {
    pub fn new(upstream: &UpstreamConfig, restrictions: Restrictions) -> Diagnosis {
        let command = ChildCommand::of(upstream);
        let protected = upstream.sandbox().into_iter().flat_map(|sandbox| &sandbox.protected);
        Diagnosis {
            restrictions,
            script_folder: install::script_of(upstream, &command).and_then(|it| Some(it.parent()?.into())),
            cwd: command.cwd,
            secrets: protected.filter(|it| it.is_secret).map(|it| it.path.clone()).collect(),
            refused: VecDeque::new(),
            suspected: VecDeque::new(),
            lacks_module: false,
            needs_network: false,
            is_command_missing: false,
        }
    }

    pub fn read_line(&mut self, line: &str) {
        let [refusal, error, path, network] = &*PATTERNS;
        self.needs_network |= network.is_match(line);
        self.lacks_module |= line.contains("No module named");
        self.is_command_missing |= line.starts_with(launcher::NOT_FOUND);
        let paths = match (refusal.is_match(line), error.is_match(line)) {
            (true, _) => &mut self.refused,
            (_, true) => &mut self.suspected,
            _ => return,
        };
        let mut found: Vec<_> = path
            .captures_iter(line)
            .filter_map(|groups| groups.iter().skip(1).flatten().next())
            .take(MAX_PATHS)
            .collect();
        // In `/bin/program: can't open /file`, the first path is the program that speaks.
        if found.len() > 1 {
            found.retain(|written| written.start() > 0);
        }
        for written in found {
            let path = self.cwd.join(written.as_str());
            if !paths.contains(&path) {
                paths.push_back(path);
            }
        }
        paths.drain(..paths.len().saturating_sub(4 * MAX_PATHS));
    }

    /// What to try, as whole sentences. `None` if the sandbox is plainly not at fault.
    pub fn advice(&self) -> Option<String> {
        if self.is_command_missing {
            return None;
        }
        let mut sentences: Vec<_> =
            self.refused.iter().rev().filter_map(|path| self.on_refused(path)).take(MAX_PATHS).collect();
        sentences.dedup();
        if sentences.is_empty() {
            // Python takes a folder that it may not list for an empty one.
            let modules = self.script_folder.iter().filter(|_| self.lacks_module);
            let mut suspects = self.suspected.iter().rev().chain(modules);
            let suspect =
                suspects.find(|it| it.exists() && it.parent().is_some() && !self.restrictions.covers(it));
            sentences.extend(suspect.and_then(|path| self.on_refused(path)));
        }
        if self.needs_network && self.restrictions.ports.is_some() {
            sentences.push(
                "Its sandbox may be keeping it from the network: set `sandbox.network` to its ports, or to true."
                    .into(),
            );
        }
        if sentences.is_empty() {
            sentences.push(
                "It runs in a sandbox. If it works without one, `strace -f -Z trunkline check --connect` shows \
                 EACCES beside each path that it is refused."
                    .into(),
            );
        }
        Some(sentences.join(" "))
    }

    fn on_refused(&self, path: &Path) -> Option<String> {
        if self.restrictions.write.iter().any(|folder| path.starts_with(folder)) {
            return None;
        }
        if !path.exists() {
            // Any quoted word reads as a file in `cwd`, so that folder is no evidence.
            let folder = path.ancestors().find(|it| it.exists());
            let folder = folder.filter(|it| *it != self.cwd && it.parent().is_some())?;
            let fix = self.unless_secret(folder, format!("add {} to `sandbox.write`", folder.display()));
            return Some(format!("Its sandbox may have stopped it from making {}: {fix}.", path.display()));
        }
        if self.restrictions.covers(path) {
            let advice =
                format!("Its sandbox lets it only read {}: move that to `sandbox.write`.", path.display());
            return (!path.starts_with("/usr")).then_some(advice);
        }
        // One package needs the others, so a single file of it would only lead to the next refusal.
        let path = install::packages_around(path).unwrap_or(path);
        let fix =
            self.unless_secret(path, "add that to `sandbox.read`, or to `write` if it must change it".into());
        Some(format!("Its sandbox refuses {}: {fix}.", path.display()))
    }

    /// `fix`, unless it would grant `path` and the config would then be refused.
    fn unless_secret(&self, path: &Path, fix: String) -> String {
        let path = real_path(path);
        let mut secrets = self.secrets.iter().map(|secret| real_path(secret));
        if secrets.any(|secret| secret.starts_with(&path) || path.starts_with(&secret)) {
            return "that can't be granted, since it holds the gateway's own files; give the server a separate folder"
                .into();
        }
        fix
    }
}
