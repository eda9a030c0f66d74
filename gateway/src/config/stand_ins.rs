//! Made-up secrets for `check --no-secrets`, each of a form that its setting takes.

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

/// Takes out the settings whose key files are missing. No made-up key would fit a certificate.
pub fn replace_missing_key_files(root: &mut ConfigNode) {
    if root.get("tls").is_some_and(|tls| lacks_file(tls, "key_file") || lacks_file(tls, "cert_file")) {
        root.remove("tls");
    }
    remove_client_keys(root);
}

fn remove_client_keys(node: &mut ConfigNode) {
    if let Some(tls) = node.get_mut("tls") {
        if lacks_file(tls, "key_file") || lacks_file(tls, "cert_file") {
            tls.remove("key_file");
            tls.remove("cert_file");
        }
        if lacks_file(tls, "ca_file") {
            tls.remove("ca_file");
        }
    }
    if node.at(&["credentials", "signed_jwt"]).is_some_and(|signed| lacks_file(signed, "key_file")) {
        node.remove("credentials");
    }
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(remove_client_keys),
        Content::Map(members) => members.iter_mut().for_each(|member| remove_client_keys(&mut member.value)),
        _ => {}
    }
}

fn lacks_file(section: &ConfigNode, key: &str) -> bool {
    section.get(key).is_some_and(|file| file.text().is_some_and(|path| !file.place.resolve(&path).exists()))
}
