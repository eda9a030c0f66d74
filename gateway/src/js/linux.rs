//! The parts of confinement that only Linux has.

use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::contract::ProcessConfinement;
use crate::util::inherited_files;

type Confined = Result<(), Box<dyn std::error::Error>>;

/// Reading and writing the open pipes, memory, locks, the clock, and ending. After a crash, Rust's signal handler
/// must be able to remove itself, or the process would crash again without end.
const ALLOWED_CALLS: [libc::c_long; 16] = [
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_getrandom,
    libc::SYS_futex,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

pub fn limit_resources(confinement: &ProcessConfinement) -> Confined {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    if std::os::unix::process::parent_id() != confinement.gateway_pid {
        return Err("the gateway has ended already".into());
    }
    inherited_files::close_all()?;

    // The engine keeps to `memory` by its own count. This bounds an engine that has been subverted.
    let status = std::fs::read_to_string("/proc/self/status")?;
    let mapped = status.lines().find_map(|line| line.strip_prefix("VmSize:")?.trim().strip_suffix(" kB"));
    let mapped = mapped.unwrap_or_default().parse::<u64>()? << 10;
    let max_mapped = (confinement.memory as u64).saturating_mul(2).saturating_add(mapped + (64 << 20));
    setrlimit(Resource::RLIMIT_AS, max_mapped, max_mapped)?;

    let signal = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGXCPU, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_PROCESS_CPUTIME_ID, signal)?;
    timer.set(Expiration::OneShot(confinement.cpu.into()), TimerSetTimeFlags::empty())?;
    std::mem::forget(timer);
    Ok(())
}

/// Any other call fails, and doesn't kill, since printing a `Date` tries to open the time zone's file.
pub fn filter_system_calls() -> Confined {
    let filter = SeccompFilter::new(
        ALLOWED_CALLS.into_iter().map(|call| (call, Vec::new())).collect(),
        SeccompAction::Errno(libc::EPERM.unsigned_abs()),
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    /// The filter holds for one thread, which can then do nothing but write its findings to a pipe.
    #[test]
    fn under_the_filter_no_file_or_socket_opens_and_no_program_starts() {
        let attempts = || {
            let results = [
                std::fs::File::open("/dev/null").is_ok(),
                std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
                std::process::Command::new("true").status().is_ok(),
            ];
            results.map(u8::from)
        };
        assert_eq!(attempts(), [1; 3]);
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        std::thread::spawn(move || {
            super::filter_system_calls().unwrap();
            writer.write_all(&attempts()).unwrap();
            std::mem::forget(writer);
        });
        let mut findings = [1; 3];
        reader.read_exact(&mut findings).unwrap();
        assert_eq!(findings, [0; 3]);
    }
}
