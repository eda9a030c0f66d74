//! Works out what one child may reach, and refuses what would open the gateway's own files to it.

use std::path::{Path, PathBuf};

use super::command::ChildCommand;
use super::restrictions::{Restrictions, real_path};
use super::{install, launcher};
use crate::config::{ConfigError, NetworkAccess, SandboxConfig, UpstreamConfig};
use crate::expr::{Compile, EvalError, Scope, Template};

/// What any program needs of the system. `docs/sandbox.md` lists the same.
#[rustfmt::skip]
const SYSTEM_PATHS: &[&str] = &[
    // Programs and libraries.
    "/bin", "/lib", "/lib32", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib32", "/usr/lib64", "/usr/libexec", "/usr/share",
    "/usr/local/bin", "/usr/local/lib", "/usr/local/libexec", "/usr/local/share", "/nix/store", "/etc/ld.so.cache",
    // Certificates, time zones and media types.
    "/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/pki/ca-trust", "/etc/pki/tls/openssl.cnf",
    "/etc/crypto-policies", "/etc/ca-certificates", "/etc/localtime", "/etc/timezone", "/etc/mime.types",
    // The resolver's files.
    "/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf", "/etc/services",
    "/etc/protocols",
    // Devices, and the size of the machine. To the launcher, `/proc/self` is the child's own process.
    "/dev/zero", "/dev/random", "/dev/urandom", "/proc/self", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat",
    "/sys/devices/system/cpu",
];
/// The inherited variables that name certificates.
const CERTIFICATE_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

/// Why a template gives no path.
struct BadPath(String);

impl From<EvalError> for BadPath {
    fn from(error: EvalError) -> BadPath {
        BadPath(error.to_string())
    }
}

/// Each value must be one name, so that no claim can lead into another caller's folder.
fn rendered(upstream: &UpstreamConfig, template: &Template, scope: &Scope<'_>) -> Result<PathBuf, String> {
    let one_name = |value: String| {
        if matches!(&*value, "" | "." | "..") || value.contains(['/', '\0']) {
            return Err(BadPath("a claim in it is not a plain name, which `caller.slug` always is".into()));
        }
        Ok(value)
    };
    let text =
        template.text_with(scope, one_name).map_err(|BadPath(why)| format!("a path can't be made: {why}"))?;
    Ok(upstream.resolve(&text))
}

/// Paths whose templates `scope` doesn't cover are left out, as for the process that health probes use.
fn restrictions(
    upstream: &UpstreamConfig,
    sandbox: &SandboxConfig,
    scope: &Scope<'_>,
) -> Result<Restrictions, String> {
    let paths = |templates: Vec<&Template>| -> Result<Vec<_>, _> {
        let covered = templates.into_iter().filter(|template| scope.covers(template.used_variables()));
        covered.map(|template| rendered(upstream, template, scope)).collect()
    };
    let (mut read, mut write) = (
        paths(sandbox.read.iter().map(|it| &it.0).collect())?,
        paths(sandbox.write.iter().map(|it| &it.0).collect())?,
    );
    // The child could replace a path inside one that it may write with a link to anywhere, for its next start.
    let writable = write.clone();
    let is_inside_writable =
        |path: &PathBuf| writable.iter().any(|outer| path != outer && path.starts_with(outer));
    read.retain(|path| !is_inside_writable(path));
    write.retain(|path| !is_inside_writable(path));
    // Another sandboxed server could do the same to a path inside one that it may write.
    for (other, folder) in &sandbox.writable_by_others {
        let leads_out =
            |path: &&PathBuf| path.starts_with(folder) && !real_path(path).starts_with(real_path(folder));
        if let Some(path) = read.iter().chain(&write).find(leads_out) {
            return Err(format!(
                "{} is a link that leads out of a folder which `{other}` may write",
                path.display()
            ));
        }
    }
    refuse_protected(sandbox, &read, false, "")?;
    refuse_protected(sandbox, &write, true, "")?;

    let mut implied: Vec<_> = SYSTEM_PATHS.iter().map(PathBuf::from).collect();
    implied.extend(CERTIFICATE_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from));
    implied.extend(install::paths_of(upstream, &ChildCommand::of(upstream), &writable));
    refuse_protected(sandbox, &implied, false, ", which the program needs,")?;
    read.extend(implied);
    write.push("/dev/null".into());
    let ports = match &sandbox.network {
        NetworkAccess::None => Some(Vec::new()),
        NetworkAccess::Ports(ports) => Some(ports.clone()),
        NetworkAccess::All => None,
    };
    Ok(Restrictions { read, write, ports })
}

fn refuse_protected(
    sandbox: &SandboxConfig,
    paths: &[PathBuf],
    are_writable: bool,
    remark: &str,
) -> Result<(), String> {
    let protected = sandbox.protected.iter().filter(|protected| are_writable || protected.is_secret);
    let protected: Vec<_> = protected.map(|protected| (real_path(&protected.path), protected)).collect();
    for path in paths {
        let real = real_path(path);
        // A link to the config can be replaced too, so the folder that holds the link counts.
        let holds = |other: &Path, written: &Path| {
            other.starts_with(&real)
                || real.starts_with(other)
                || are_writable && written.parent().is_some_and(|folder| real_path(folder).starts_with(&real))
        };
        if let Some((_, held)) = protected.iter().find(|(other, protected)| holds(other, &protected.path)) {
            return Err(format!(
                "{}{remark} would give the server {} ({}); keep the two in separate folders",
                path.display(),
                held.role,
                held.path.display()
            ));
        }
    }
    Ok(())
}

/// The restrictions for a child that is about to start. A caller's own folder under `write` is made if it is missing.
pub fn grants_for(
    upstream: &UpstreamConfig,
    sandbox: &SandboxConfig,
    scope: &Scope<'_>,
) -> Result<Restrictions, String> {
    let restrictions = restrictions(upstream, sandbox, scope)?;
    launcher::check_kernel(&restrictions)?;
    if let Some(path) = missing_paths(upstream, sandbox).next() {
        return Err(format!("{} does not exist; create it, or correct the path", path.display()));
    }
    let of_caller =
        sandbox.write.iter().filter(|it| it.used_variables() != 0 && scope.covers(it.used_variables()));
    for template in of_caller {
        use std::os::unix::fs::DirBuilderExt;
        let folder = rendered(upstream, template, scope)?;
        if !folder.exists() {
            let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.map_err(|error| format!("{} can't be made: {error}", folder.display()))?;
        }
    }
    Ok(restrictions)
}

fn missing_paths<'a>(
    upstream: &'a UpstreamConfig,
    sandbox: &'a SandboxConfig,
) -> impl Iterator<Item = PathBuf> + 'a {
    let fixed = sandbox.paths().filter(|template| template.used_variables() == 0);
    fixed
        .filter_map(|template| rendered(upstream, template, &Scope::default()).ok())
        .filter(|path| !path.exists())
}

/// Refuses a sandbox that holds the gateway's own files. What only this machine lacks gives warnings, since a config
/// is often checked elsewhere than it runs.
pub fn check(upstream: &UpstreamConfig) -> Result<Vec<String>, ConfigError> {
    let Some(sandbox) = upstream.sandbox() else { return Ok(Vec::new()) };
    let refusal = |why| upstream.error(format!("sandbox: {why}"));
    let restrictions = restrictions(upstream, sandbox, &Scope::default()).map_err(refusal)?;
    // A template that starts inside `state_dir` would be refused to every caller, one at a time.
    let templates = sandbox.paths().filter(|template| template.used_variables() != 0);
    let of_any_caller: Vec<_> = templates
        .filter_map(|it| Some(upstream.resolve(&format!("{}…", it.fixed_texts().first()?))))
        .collect();
    refuse_protected(sandbox, &of_any_caller, false, "").map_err(refusal)?;
    let missing =
        missing_paths(upstream, sandbox).map(|path| format!("{} does not exist here", path.display()));
    let reasons = launcher::check_kernel(&restrictions).err().into_iter().chain(missing);
    let mut warnings: Vec<_> =
        reasons.map(|why| format!("its sandbox can't be set up, so it won't start: {why}")).collect();

    // A server may be given the folder that holds each caller's own.
    let starts: Vec<_> =
        sandbox.paths().filter_map(|it| Some(upstream.resolve(it.fixed_texts().first()?))).collect();
    let cwd = ChildCommand::of(upstream).cwd;
    let named =
        upstream.args.iter().filter(|argument| argument.contains('/')).map(|argument| cwd.join(argument));
    let is_granted =
        |path: &PathBuf| restrictions.covers(path) || starts.iter().any(|start| start.starts_with(path));
    warnings.extend(named.filter(|path| path.exists() && !is_granted(path)).map(|path| {
        format!(
            "its `args` name {}, which is outside its sandbox; add that to `sandbox.read` or `write`",
            path.display()
        )
    }));
    // A variable may name a file that the server is yet to make.
    for (name, value) in upstream.env.iter().filter(|(name, _)| name != "PATH") {
        let path = PathBuf::from(value.fixed_texts().concat());
        let is_file =
            path.is_absolute() && path.parent().is_some_and(|it| it.is_dir() && it.parent().is_some());
        if value.used_variables() == 0 && is_file && !is_granted(&path) {
            warnings.push(format!(
                "its `env` {name} names a path outside its sandbox; add that path's folder to `sandbox.read` or `write`"
            ));
        }
    }
    Ok(warnings)
}
