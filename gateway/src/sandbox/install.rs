//! Finds the files that make up a child's own program, which may be under a home folder.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::command::ChildCommand;
use super::restrictions::real_path;
use crate::config::UpstreamConfig;
use crate::expr::Scope;

/// What an install keeps beside its `bin`. The rest of that folder is left out: it may be a home, or hold credentials.
const BESIDE_BIN: [&str; 6] = ["bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg"];
/// Programs whose first argument is the script to run.
const INTERPRETERS: [&str; 8] = ["node", "bun", "deno", "python", "ruby", "perl", "sh", "bash"];
/// How many interpreters deep a script is followed.
const MAX_DEPTH: usize = 4;

/// A program inside a `writable` path is not followed, since the child could have made it a link to anywhere.
pub fn paths_of(upstream: &UpstreamConfig, command: &ChildCommand, writable: &[PathBuf]) -> Vec<PathBuf> {
    let own_search_path = upstream.env.iter().find(|(name, _)| name == "PATH");
    let search_path = own_search_path
        .and_then(|(_, template)| template.text(&Scope::default()).ok().map(OsString::from))
        .or_else(|| std::env::var_os("PATH"))
        .unwrap_or_default();
    let mut finder = InstallFinder { search_path, writable, found: Vec::new() };
    finder.add_program(&command.program, 0);
    if let Some(script) = script_of(upstream, command) {
        finder.add_file(&script);
    }
    finder.found.sort();
    finder.found.dedup();
    finder.found
}

/// The file that the command runs, if the command is an interpreter.
pub fn script_of(upstream: &UpstreamConfig, command: &ChildCommand) -> Option<PathBuf> {
    let name = command.program.file_name()?.to_string_lossy();
    if !INTERPRETERS.contains(&name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.')) {
        return None;
    }
    let script = upstream.args.iter().find(|argument| !argument.starts_with('-') && *argument != "run")?;
    Some(command.cwd.join(script)).filter(|script| script.is_file())
}

/// The outermost `node_modules` that holds `path`.
pub fn packages_around(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|folder| folder.ends_with("node_modules")).last()
}

struct InstallFinder<'a> {
    search_path: OsString,
    writable: &'a [PathBuf],
    found: Vec<PathBuf>,
}

impl InstallFinder<'_> {
    fn add_program(&mut self, program: &Path, depth: usize) {
        let in_search_path =
            || std::env::split_paths(&self.search_path).map(|it| it.join(program)).find(|it| it.is_file());
        let path = if program.components().count() > 1 { Some(program.to_owned()) } else { in_search_path() };
        let Some(path) = path.filter(|_| depth < MAX_DEPTH) else { return };
        if !self.add_file(&path) {
            return;
        }
        // A script of a Python environment may start its interpreter through a shell.
        let real = real_path(&path);
        let of_environment =
            real.parent().filter(|bin| bin.with_file_name("pyvenv.cfg").exists()).map(|it| it.join("python"));
        for interpreter in interpreter_of(&real).into_iter().chain(of_environment) {
            self.add_program(&interpreter, depth + 1);
        }
    }

    /// Adds a file, and the install that it is part of: both where it is named, and where that leads. Returns false for
    /// a file that the child may write.
    fn add_file(&mut self, path: &Path) -> bool {
        if self.writable.iter().any(|folder| path.starts_with(folder)) {
            return false;
        }
        for path in [path.to_owned(), real_path(path)] {
            match (packages_around(&path), path.parent().zip(path.ancestors().nth(2))) {
                (Some(packages), _) => self.found.push(packages.into()),
                (_, Some((bin, root))) if bin.ends_with("bin") => {
                    self.found.extend(BESIDE_BIN.iter().map(|name| root.join(name)).filter(|it| it.exists()));
                }
                // A version manager, such as pyenv, picks one of the installs in its own folder.
                (_, Some((shims, root))) if shims.ends_with("shims") => self.found.push(root.into()),
                _ => {}
            }
            self.found.push(path);
        }
        true
    }
}

/// The program that a script's first line names, directly or through `env`.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    std::fs::File::open(script).ok()?.take(512).read_to_end(&mut start).ok()?;
    let line = str::from_utf8(start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?).ok()?;
    line.split_whitespace().find(|word| !word.ends_with("/env") && !word.starts_with('-')).map(PathBuf::from)
}
