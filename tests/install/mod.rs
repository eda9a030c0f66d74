//! The ways to install: the archive and the wheel that `deploy/release` makes, and the crate.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use regex::Regex;

use crate::sdk::peers::installed;
use crate::support::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// For packing or unpacking a debug binary on a busy machine.
const TOOL_TIMEOUT: Duration = Duration::from_secs(180);

#[track_caller]
fn finish(command: &mut Command) -> Output {
    let process = Process::start(command);
    process.close_input();
    process.wait_up_to(TOOL_TIMEOUT)
}

/// Runs a program in `folder`, and gives its standard output.
#[track_caller]
fn run(folder: &Setup, program: impl AsRef<Path>, args: &[&str]) -> String {
    finish(&mut folder.command_of(program.as_ref(), args)).ok().to_owned()
}

/// Starts the demo with `command`, which takes the gateway's arguments, and makes the first call that it prints.
#[track_caller]
fn assert_runs_the_demo(folder: &Setup, mut command: Command) {
    let demo = folder.launch(command.arg("demo").args(FREE_PORTS)).ready();
    let call = demo.wait_line(&["curl ", "/mcp "]);
    let reply = Process::run(Command::new("sh").args(["-c", call.as_str()]).env("no_proxy", "*"));
    assert_has(reply.ok(), "served_by");
}

/// The newest glibc that a binary asks for, as `[2, 35]`.
fn glibc_needed_by(folder: &Setup, binary: &str) -> [u32; 2] {
    let listing = run(folder, "readelf", &["--version-info", binary]);
    let version = Regex::new(r"Name: GLIBC_(\d+)\.(\d+)").unwrap();
    let needed = version
        .captures_iter(&listing)
        .map(|found| [1, 2].map(|at: usize| found[at].parse::<u32>().unwrap()));
    needed.max().unwrap()
}

/// One test, because packing is most of its time.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "a release is made on Linux")]
fn the_archive_and_the_wheel_match_their_checksums_and_run_the_demo_outside_the_checkout() {
    // Without this check, the script would download it.
    installed("release/bin/auditwheel");
    let folder = Setup::empty();
    run(&folder, "strip", &["-o", "stripped", binary().to_str().unwrap()]);
    run(&folder, repo().join("deploy/release"), &["--binary", "stripped", "--out", ".", "--fast"]);

    let checked = run(&folder, "sha256sum", &["--check", "--strict", "SHA256SUMS"]);
    let files: Vec<&str> = checked.lines().map(|line| line.split(':').next().unwrap()).collect();
    let [archive, wheel] = files[..] else { panic!("expected an archive and a wheel: {checked}") };

    let unpacked = format!("trunkline-{VERSION}-linux-{}", std::env::consts::ARCH);
    assert_eq!(archive, format!("{unpacked}.tar.gz"));
    run(&folder, "tar", &["-xzf", archive]);
    for file in
        ["README.md", "LICENSE", "config/wiki.yaml", "docs/install.md", "deploy/systemd/trunkline.service"]
    {
        assert!(folder.path(&unpacked).join(file).is_file(), "the archive lacks {file}");
    }
    assert_runs_the_demo(&folder, folder.command_of(&folder.path(&unpacked).join("trunkline"), &[]));

    let tag = Regex::new(r"-py3-none-.*?manylinux_(\d+)_(\d+)_").unwrap().captures(wheel).expect(wheel);
    let promised = [1, 2].map(|at: usize| tag[at].parse::<u32>().unwrap());
    assert!(promised >= glibc_needed_by(&folder, "stripped"), "{wheel} installs where it can't run");

    // Giving the new environment a pip of its own would take longer than all the rest.
    run(&folder, installed("release/bin/python"), &["-m", "venv", "--without-pip", "venv"]);
    let install =
        ["--python", "venv/bin/python", "install", "--no-index", "--disable-pip-version-check", wheel];
    run(&folder, installed("release/bin/pip"), &install);
    assert_runs_the_demo(&folder, folder.command_of(&folder.path("venv/bin/trunkline"), &[]));

    let mut uvx = folder.command_of(Path::new(&installed("uv/bin/uvx")), &["--offline", "--no-config"]);
    uvx.arg("--python").arg(installed("uv/bin/python")).args(["--from", wheel, "trunkline"]);
    uvx.env("UV_CACHE_DIR", folder.path("uv-cache")).env("UV_TOOL_DIR", folder.path("uv-tools"));
    assert_runs_the_demo(&folder, uvx);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "a release is made on Linux")]
fn the_release_script_refuses_what_is_not_this_version_of_the_gateway() {
    installed("release/bin/auditwheel");
    let folder = Setup::empty();
    let cases: [(&[&str], &str); 4] = [
        (&["--binary", "/bin/true"], "is not trunkline"),
        (&["--binary", "missing"], "is not a program"),
        (&["--binary"], "needs a value"),
        (&["--publish"], "usage:"),
    ];
    for (args, reason) in cases {
        let mut release = folder.command_of(&repo().join("deploy/release"), &["--out", "files"]);
        assert_has(finish(release.args(args)).exits(2), reason);
        assert!(!folder.path("files").exists());
    }
}

#[test]
fn the_release_workflow_lints() {
    let mut lint = Command::new(installed("bin/actionlint"));
    lint.arg("-shellcheck").arg(installed("lint/bin/shellcheck"));
    finish(lint.arg(".github/workflows/release.yml").current_dir(repo())).ok();
}

#[test]
fn the_crate_holds_every_file_that_its_source_includes() {
    let root = repo().join("gateway");
    let mut package = Command::new(env!("CARGO"));
    package.args(["package", "--list", "--allow-dirty", "--locked", "--offline"]).current_dir(&root);
    let listing = finish(&mut package).ok().to_owned();
    for file in ["Cargo.lock", "README.md", "src/main.rs"] {
        assert!(listing.lines().any(|line| line == file), "the crate lacks {file}");
    }

    let sources = listing.lines().filter(|line| line.starts_with("src/"));
    let packed: BTreeSet<PathBuf> = sources.map(|line| root.join(line).canonicalize().unwrap()).collect();
    let include = Regex::new(r#"include_(?:str|bytes)!\(\s*(?:"([^"]+)")?"#).unwrap();
    let mut checked = 0;
    for file in glob::glob(root.join("src/**/*.rs").to_str().unwrap()).unwrap().flatten() {
        assert!(packed.contains(&file.canonicalize().unwrap()), "the crate lacks {}", file.display());
        let code = std::fs::read_to_string(&file).unwrap();
        for found in include.captures_iter(&code) {
            let Some(name) = found.get(1) else { panic!("{} includes a computed path", file.display()) };
            let included = file.parent().unwrap().join(name.as_str()).canonicalize().unwrap();
            assert!(packed.contains(&included), "the crate lacks {}", included.display());
            checked += 1;
        }
    }
    assert!(checked > 10, "only {checked} included files were found");
}
