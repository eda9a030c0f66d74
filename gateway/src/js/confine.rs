//! Takes from this process all that a script doesn't need.

use std::error::Error;

use nix::sys::resource::{Resource, setrlimit};

use super::contract::ProcessConfinement;

pub fn apply(confinement: &ProcessConfinement) -> Result<(), Box<dyn Error>> {
    // This limit is in whole seconds. On Linux a timer ends the script first.
    let seconds = confinement.cpu.as_secs().saturating_add(1);
    setrlimit(Resource::RLIMIT_CPU, seconds, seconds.saturating_add(1))?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    #[cfg(target_os = "linux")]
    let filtered = {
        super::linux::limit_resources(confinement)?;
        super::linux::filter_system_calls()
    };
    #[cfg(not(target_os = "linux"))]
    let filtered = Err("only Linux has seccomp".into());
    if confinement.may_lack_seccomp { Ok(()) } else { filtered }
}
