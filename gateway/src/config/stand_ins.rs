//! Made-up secrets for `check --no-secrets`, each of a form that its setting takes.

use super::confinement::Confinement;
use super::node::{ConfigNode, Content};
use crate::util::crypto::{hex, sha256};

/// A value for the missing variable or file `name`. `keys` lead to the setting, whose text so far is `before`.
pub fn value(name: &str, keys: &[&str], before: &str) -> String {
    let digits = hex(&sha256(name.as_bytes()));
    let host = format!("{}.invalid", &digits[..16]);
    let is_address = |key: &str| key == "url" || key == "issuer" || key.ends_with("_url");
    let is_port =
        before.ends_with(':') && before.contains("://") && keys.last().is_some_and(|key| is_address(key));
    match keys {
        _ if is_port => "1".into(),
        _ if !before.is_empty() => digits[..32].into(),
        ["store"] | ["store", "url"] => format!("postgres://{host}/trunkline"),
        ["cluster", "redis"] | ["cluster", "redis", "url" | "sentinels"] => format!("redis://{host}"),
        [.., key] if is_address(key) => format!("https://{host}"),
        _ => digits,
    }
}

/// Takes out the settings whose key files are missing. No made-up key would fit a certificate. What a delegated file must
/// not write is left in, to be refused.
pub fn replace_missing_key_files(root: &mut ConfigNode, confinement: Option<&Confinement>) {
    if confinement.is_none() {
        if root.get("tls").is_some_and(|tls| lacks_file(tls, "key_file") || lacks_file(tls, "cert_file")) {
            root.remove("tls");
        }
        if let Some(issuers) = root.get_mut("auth").and_then(|auth| auth.get_mut("jwt")) {
            replace_key_sets(issuers);
        }
    }
    remove_client_keys(root, confinement);
}

/// Gives each issuer whose `jwks_file` is missing a URL in its place, which a plain `check` never fetches.
fn replace_key_sets(node: &mut ConfigNode) {
    if let Content::List(issuers) = &mut node.content {
        issuers.iter_mut().for_each(replace_key_sets);
    } else if lacks_file(node, "jwks_file") && node.get("jwks_url").is_none() {
        node.remove("jwks_file");
        node.set("jwks_url", ConfigNode::from_text("https://keys.invalid", &node.place));
    }
}

fn remove_client_keys(node: &mut ConfigNode, confinement: Option<&Confinement>) {
    let may_be_read = |file: &ConfigNode| {
        confinement
            .zip(file.text())
            .is_none_or(|(limits, path)| limits.is_in_folder(&file.place.resolve(&path)))
    };
    if let Some(tls) = node.get_mut("tls")
        && tls.members().iter().all(|file| may_be_read(&file.value))
    {
        if lacks_file(tls, "key_file") || lacks_file(tls, "cert_file") {
            tls.remove("key_file");
            tls.remove("cert_file");
        }
        if lacks_file(tls, "ca_file") {
            tls.remove("ca_file");
        }
    }
    if confinement.is_none()
        && node.at(&["credentials", "signed_jwt"]).is_some_and(|signed| lacks_file(signed, "key_file"))
    {
        node.remove("credentials");
    }
    let remove_under = |inner: &mut ConfigNode| remove_client_keys(inner, confinement);
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(remove_under),
        Content::Map(members) => members.iter_mut().map(|member| &mut member.value).for_each(remove_under),
        _ => {}
    }
}

fn lacks_file(section: &ConfigNode, key: &str) -> bool {
    section.get(key).is_some_and(|file| file.text().is_some_and(|path| !file.place.resolve(&path).exists()))
}
