//! Starts a child through the sandbox's launcher.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use super::watchdog::own_program;
use crate::call::{Blame, Code, Failure, Fault};
use crate::config::{SandboxConfig, UpstreamConfig};
use crate::expr::Scope;
use crate::sandbox::{self, Restrictions, launcher};

/// One child's sandbox. Dropping it deletes the child's temporary folder.
pub struct ConfinedChild {
    pub restrictions: Restrictions,
    temporary: TempDir,
}

impl ConfinedChild {
    pub fn new(
        upstream: &UpstreamConfig,
        sandbox: &SandboxConfig,
        scope: &Scope<'_>,
    ) -> Result<ConfinedChild, Failure> {
        let cause = |why: String| format!("its sandbox can't be set up: {why}");
        let mut restrictions = sandbox::grants_for(upstream, sandbox, scope).map_err(|why| {
            // If the sandbox works for others, the fault is in this caller's claims, and the server stays in service.
            if scope.caller.is_none() || sandbox::grants_for(upstream, sandbox, &Scope::default()).is_err() {
                return Failure::unreachable(cause(why));
            }
            let advice = "The service behind this needs a folder for you, which can't be made from your sign-in. Nothing \
                          was run. Tell the gateway's operator.";
            Failure::new(Code::Denied, advice).blaming(Blame::Call).with_fault(Fault::Caller).because(cause(why))
        })?;
        let temporary = tempfile::Builder::new()
            .prefix("trunkline-sandbox-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
            .map_err(|error| {
                Failure::unreachable(cause(format!("no temporary folder can be made: {error}")))
            })?;
        restrictions.write.push(temporary.path().into());
        Ok(ConfinedChild { restrictions, temporary })
    }

    /// A command that runs `program` in the sandbox. The program's own arguments are to follow.
    pub fn launcher_of(&self, program: &Path) -> io::Result<Command> {
        let mut command = Command::new(own_program()?);
        command.arg(launcher::COMMAND).arg(serde_json::to_string(&self.restrictions)?).arg(program);
        Ok(command)
    }

    /// Variables that keep programs away from files which they would be refused, and then fail on. `env` overrules them.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        let folder = self.temporary.path().as_os_str();
        let network: &[_] = match self.restrictions.ports.as_deref() {
            // `npx` and `uvx` would keep trying, in silence, for longer than `check --connect` waits.
            Some([]) => &[("npm_config_fetch_retries", "0"), ("UV_HTTP_RETRIES", "0")],
            // Where UDP can't be kept to one port the child gets none. Elsewhere it stays, as some resolvers have no TCP.
            Some(_) if !launcher::limits_udp() => &[("RES_OPTIONS", "use-vc")],
            _ => &[],
        };
        let network = network.iter().map(|(name, value)| (*name, OsStr::new(*value)));
        [("HOME", folder), ("TMPDIR", folder), ("GIT_CONFIG_NOSYSTEM", "1".as_ref())]
            .into_iter()
            .chain(network)
    }
}
