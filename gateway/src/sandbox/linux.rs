//! Restricts this process, and all that it starts, by Landlock.

use std::error::Error;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};

use super::restrictions::{DNS_PORT, Restrictions};
use super::system_calls;
use crate::util::inherited_files;

/// The first version that can stop a file from being truncated.
const ABI_FOR_FILES: ABI = ABI::V3;
const ABI_FOR_TCP: ABI = ABI::V4;
const ABI_FOR_UDP: ABI = ABI::V10;
/// Whatever else the kernel has up to this version is used too.
const NEWEST_ABI: ABI = ABI::V10;

fn can_handle(add: impl FnOnce(Ruleset) -> Result<Ruleset, landlock::RulesetError>) -> bool {
    add(Ruleset::default().set_compatibility(CompatLevel::HardRequirement)).is_ok()
}

/// Whether this kernel can keep UDP to the port of DNS.
pub fn limits_udp() -> bool {
    can_handle(|rules| rules.handle_access(AccessNet::from_all(ABI_FOR_UDP)))
}

/// Says why this kernel can't enforce the restrictions, if it can't.
pub fn check_kernel(restrictions: &Restrictions) -> Result<(), String> {
    if !can_handle(|rules| rules.handle_access(AccessFs::from_all(ABI_FOR_FILES))) {
        return Err("this kernel lacks Landlock, or a container forbids it; it needs Linux 6.2 or later, with landlock \
                    among its security modules"
            .into());
    }
    let lists_ports = restrictions.ports.as_ref().is_some_and(|ports| !ports.is_empty());
    if lists_ports && !can_handle(|rules| rules.handle_access(AccessNet::from_all(ABI_FOR_TCP))) {
        return Err(
            "a list of ports needs Landlock of Linux 6.7 or later; set `network` to true or false".into()
        );
    }
    Ok(())
}

pub fn restrict(restrictions: &Restrictions) -> Result<(), Box<dyn Error>> {
    check_kernel(restrictions)?;
    inherited_files::close_all()?;
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_ABI))?
        .scope(Scope::from_all(NEWEST_ABI))?;
    if restrictions.ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST_ABI))?;
    }
    // A device node that root makes in its own folder would open the whole disk.
    let write_access = AccessFs::from_all(NEWEST_ABI) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut rules = ruleset
        .create()?
        .add_rules(path_beneath_rules(&restrictions.read, AccessFs::from_read(NEWEST_ABI)))?
        .add_rules(path_beneath_rules(&restrictions.write, write_access))?;

    let ports = restrictions.ports.as_deref().unwrap_or_default();
    let limits_udp = limits_udp();
    if !ports.is_empty() {
        for port in ports.iter().chain([&DNS_PORT]) {
            rules = rules.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
        }
        if limits_udp {
            // Port 0 lets the system pick the port that a query is sent from.
            rules = rules.add_rule(NetPort::new(DNS_PORT, AccessNet::ConnectSendUdp))?;
            rules = rules.add_rule(NetPort::new(0, AccessNet::BindUdp))?;
        }
    }
    if rules.restrict_self()?.ruleset == RulesetStatus::NotEnforced {
        return Err("Landlock is not enforced".into());
    }
    system_calls::filter(restrictions, limits_udp)
}
