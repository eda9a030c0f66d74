//! What a delegated file or a discovered Service may read and reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::{Component, Path, PathBuf};

/// The largest delegated file, so that parsing one can't hold up a reload.
const MAX_OWN_FILE_SIZE: u64 = 4 << 20;
/// The largest file that it may name, such as an OpenAPI description.
const MAX_NAMED_FILE_SIZE: u64 = 64 << 20;

/// The default allows no file and no variable.
#[derive(Debug, Default)]
pub struct Confinement {
    /// The delegated file.
    file: PathBuf,
    /// The folder beside it that has its name.
    folder: Option<PathBuf>,
    /// What the names of its variables start with.
    pub variable_prefix: Option<String>,
    /// See `Settings::via_name`.
    pub via: String,
}

impl Confinement {
    pub fn of_service(via: String) -> Confinement {
        Confinement { via, ..Confinement::default() }
    }

    pub fn of_file(file: &Path, via: String) -> Confinement {
        let team = file.file_stem().unwrap_or_default().to_string_lossy();
        let words = || team.split(['-', '_', '.']);
        // With two separators in a row, one team's variables would start like another's.
        let is_plain =
            words().all(|word| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric()));
        let variable_prefix =
            is_plain.then(|| format!("TEAM_{}__", Vec::from_iter(words()).join("_").to_uppercase()));
        Confinement { file: file.into(), folder: Some(file.with_file_name(&*team)), variable_prefix, via }
    }

    pub fn check_variable(&self, name: &str) -> Result<(), String> {
        match &self.variable_prefix {
            Some(prefix) if name.starts_with(prefix) => Ok(()),
            Some(prefix) => {
                Err(format!("a delegated file may read only the variables {prefix}*, and not {name}"))
            }
            None => Err(format!("the variable {name} can't be read here")),
        }
    }

    /// Whether `path` is written as one under the team's folder. It may not exist, or be a link that leads out.
    pub fn is_in_folder(&self, path: &Path) -> bool {
        let rest = self.folder.as_ref().and_then(|folder| path.strip_prefix(folder).ok());
        rest.is_some_and(|rest| rest.components().all(|part| part != Component::ParentDir))
    }

    /// Fails unless `path` may be read. Outside the folder, the error says nothing about what is there.
    pub fn check_file(&self, path: &Path) -> Result<(), String> {
        let is_own_file = path == self.file;
        if !is_own_file && !self.leads_into_folder(path) && (path.exists() || !self.is_in_folder(path)) {
            let name = self.folder.as_deref().and_then(Path::file_name).unwrap_or_default().display();
            return Err(format!("a delegated file may read only the files under {name}/ beside it"));
        }
        let metadata = std::fs::metadata(path).map_err(|error| error.to_string())?;
        let max_size = if is_own_file { MAX_OWN_FILE_SIZE } else { MAX_NAMED_FILE_SIZE };
        // Reading a pipe or a device may never end.
        if !metadata.is_file() {
            return Err("it is not a regular file".into());
        }
        if metadata.len() > max_size {
            return Err(format!("it is over {} MiB", max_size >> 20));
        }
        Ok(())
    }

    /// Follows links. The folder itself may be one, as in a Kubernetes ConfigMap, but only to a folder of the same name
    /// that is further down.
    fn leads_into_folder(&self, path: &Path) -> bool {
        let resolve = || {
            let written = self.folder.as_ref()?;
            let folder = written.canonicalize().ok()?;
            let is_in_place = folder.starts_with(written.parent()?.canonicalize().ok()?)
                && folder.file_name() == written.file_name();
            Some(is_in_place && path.canonicalize().ok()?.starts_with(folder))
        };
        resolve() == Some(true)
    }
}

/// Whether an address is link-local, or is one of the few others at which a cloud serves a machine's own credentials.
pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_link_local() || matches!(address.octets(), [100, 100, 100, 200] | [168, 63, 129, 16])
        }
        IpAddr::V6(address) => match address.octets() {
            // NAT64, which carries an IPv4 address.
            [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => is_link_local(Ipv4Addr::new(a, b, c, d).into()),
            _ => {
                address.is_unicast_link_local()
                    || address == Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use super::{Confinement, is_link_local};

    #[test]
    fn link_local_addresses_are_known_in_every_form() {
        let check = |address: &str| is_link_local(address.parse().unwrap());
        for address in
            ["169.254.0.9", "::ffff:169.254.0.9", "64:ff9b::169.254.0.9", "fe80::1", "fd00:ec2::254"]
        {
            assert!(check(address), "{address}");
        }
        for address in ["10.0.0.1", "127.0.0.1", "169.253.0.1", "::1", "fd00::1", "64:ff9b::8.8.8.8"] {
            assert!(!check(address), "{address}");
        }
    }

    #[test]
    fn no_teams_variables_start_like_anothers() {
        let prefix = |file: &str| Confinement::of_file(file.as_ref(), String::new()).variable_prefix;
        assert_eq!(prefix("/teams/data.yaml").as_deref(), Some("TEAM_DATA__"));
        assert_eq!(prefix("/teams/data-eng.yml").as_deref(), Some("TEAM_DATA_ENG__"));
        for file in ["/teams/data__x.yaml", "/teams/data_.yaml", "/teams/data-.yaml", "/teams/da ta.yaml"] {
            assert_eq!(prefix(file), None, "{file}");
        }
    }
}
