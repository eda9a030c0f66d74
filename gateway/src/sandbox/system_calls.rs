//! Refuses, by seccomp, what Landlock doesn't see, or sees only on the newest kernels.

use std::collections::BTreeMap;
use std::error::Error;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::restrictions::Restrictions;

/// Ways into other processes, into what the user's processes share, and for root into the kernel. `io_uring` would make
/// sockets without the call that is filtered here.
#[rustfmt::skip]
const REFUSED: [libc::c_long; 28] = [
    libc::SYS_ptrace, libc::SYS_process_vm_readv, libc::SYS_process_vm_writev, libc::SYS_pidfd_getfd, libc::SYS_setns,
    libc::SYS_io_uring_setup, libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_open_by_handle_at,
    libc::SYS_fanotify_init, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key, libc::SYS_shmget, libc::SYS_shmat,
    libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv, libc::SYS_semget, libc::SYS_mq_open, libc::SYS_init_module,
    libc::SYS_finit_module, libc::SYS_delete_module, libc::SYS_kexec_load, libc::SYS_reboot, libc::SYS_swapon,
    libc::SYS_acct, libc::SYS_syslog,
];
/// The bits of `socket`'s second argument that are not flags.
const SOCKET_TYPE_MASK: u64 = 0xF;

/// A comparison of a call's argument, by its position.
type ArgumentTest = (u8, SeccompCmpOp, libc::c_int);

/// `limits_udp` says that Landlock keeps UDP to DNS. If it can't, a list of ports allows no UDP at all.
pub fn filter(restrictions: &Restrictions, limits_udp: bool) -> Result<(), Box<dyn Error>> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let is_type = |kind| (1, MaskedEq(SOCKET_TYPE_MASK), kind);
    // A Unix socket could reach a container engine or an agent for SSH. So could a pair that sends datagrams.
    let mut sockets =
        vec![vec![(0, Ne, libc::AF_INET), (0, Ne, libc::AF_INET6)], vec![is_type(libc::SOCK_RAW)]];
    let pairs = vec![vec![is_type(libc::SOCK_DGRAM)], vec![is_type(libc::SOCK_RAW)]];
    // The obsolete type 10 makes a packet socket, whatever the family.
    sockets.push(vec![is_type(10)]);
    let mut refused: Vec<(libc::c_long, Vec<Vec<ArgumentTest>>)> =
        REFUSED.map(|call| (call, Vec::new())).into();
    refused.extend([(libc::SYS_socketpair, pairs), (libc::SYS_prlimit64, vec![vec![(0, Ne, 0)]])]);
    match restrictions.ports.as_deref() {
        None => {}
        // With no conditions, every such call is refused.
        Some([]) => sockets.clear(),
        // Landlock checks only plain TCP and UDP, and neither a connection by Fast Open nor a port that `listen` picks.
        Some(_) => {
            sockets.push(vec![(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP), (2, Ne, libc::IPPROTO_UDP)]);
            sockets.extend([libc::SOCK_SEQPACKET, libc::SOCK_DCCP].map(|kind| vec![is_type(kind)]));
            if !limits_udp {
                sockets.push(vec![is_type(libc::SOCK_DGRAM), (0, Eq, libc::AF_INET)]);
                sockets.push(vec![is_type(libc::SOCK_DGRAM), (0, Eq, libc::AF_INET6)]);
            }
            let fast_open = |flags| {
                vec![vec![(flags, MaskedEq(libc::MSG_FASTOPEN.unsigned_abs().into()), libc::MSG_FASTOPEN)]]
            };
            refused.extend([
                (libc::SYS_listen, Vec::new()),
                (libc::SYS_sendto, fast_open(3)),
                (libc::SYS_sendmsg, fast_open(2)),
                (libc::SYS_sendmmsg, fast_open(3)),
            ]);
        }
    }
    refused.push((libc::SYS_socket, sockets));
    seccompiler::apply_filter(&compile(refused)?)?;
    Ok(seccompiler::apply_filter(&refusing_x32())?)
}

/// Each call is refused if all the tests of any one of its lists hold, or if it has no list.
fn compile(refused: Vec<(libc::c_long, Vec<Vec<ArgumentTest>>)>) -> Result<BpfProgram, Box<dyn Error>> {
    let condition = |(position, operator, value): ArgumentTest| {
        SeccompCondition::new(position, SeccompCmpArgLen::Dword, operator, value.unsigned_abs().into())
    };
    let rule = |tests: Vec<ArgumentTest>| {
        SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let mut rules = BTreeMap::new();
    for (call, lists) in refused {
        rules.insert(call, lists.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let refusal = SeccompAction::Errno(libc::EACCES.unsigned_abs());
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()?)
}

/// On x86-64, each call has a second number with bit 30 set, which a list of refused numbers would miss.
fn refusing_x32() -> BpfProgram {
    let instruction =
        |code: u32, jump_if_false, k| sock_filter { code: code as u16, jt: 0, jf: jump_if_false, k };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 1 << 30),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.unsigned_abs()),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
