//! The launcher: this program, started as `trunkline sandbox-launcher RESTRICTIONS PROGRAM ARGS...`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use super::restrictions::Restrictions;

/// The argument that makes this program run as the launcher.
pub const COMMAND: &str = "sandbox-launcher";
/// How the launcher starts to say that there is no such program.
pub const NOT_FOUND: &str = "command not found: `";
/// What a shell exits with when it can't run a program.
const CANNOT_RUN: u8 = 126;

#[cfg(target_os = "linux")]
use super::linux::restrict;
#[cfg(target_os = "linux")]
pub use super::linux::{check_kernel, limits_udp};

#[cfg(not(target_os = "linux"))]
pub fn limits_udp() -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
pub fn check_kernel(_: &Restrictions) -> Result<(), String> {
    Err("a sandbox needs Linux".into())
}

#[cfg(not(target_os = "linux"))]
fn restrict(restrictions: &Restrictions) -> Result<(), Box<dyn std::error::Error>> {
    Ok(check_kernel(restrictions)?)
}

/// The launcher's `main`. It returns only if the program could not be started in its sandbox.
pub fn run(mut arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let restrictions: Option<Restrictions> =
        arguments.next().and_then(|text| serde_json::from_slice(text.as_encoded_bytes()).ok());
    let Some((restrictions, program)) = restrictions.zip(arguments.next()) else {
        eprintln!("{COMMAND} is for the gateway's own use");
        return ExitCode::from(CANNOT_RUN);
    };
    match restrict(&restrictions).map(|()| Command::new(&program).args(arguments).exec()) {
        Ok(error) if error.kind() == ErrorKind::NotFound => {
            eprintln!("{NOT_FOUND}{}`; install it, or give its full path in `command`", program.display());
        }
        Ok(error) => eprintln!("`{}` can't be run: {error}", program.display()),
        Err(error) => eprintln!("the sandbox can't be set up: {error}"),
    }
    ExitCode::from(CANNOT_RUN)
}
