//! Walks a config's tree to each place that may hold a secret.

use std::collections::{BTreeSet, HashMap};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use super::names::NameKind;
use super::shapes::is_secret;
use crate::config::node::{ConfigNode, Content};
use crate::util::{database_url, marks};

/// The shortest secret that is masked. Shorter text is too likely to turn up by chance in other text.
const MIN_LEN: usize = 8;
/// The same bound for a key such as `client_secret`, whose value is certain to be a secret.
const MIN_DECLARED_LEN: usize = 4;

/// A value that took the place of a `${...}`.
pub struct Substitution {
    /// The variable's name, or the file's name without its folder and extension.
    pub name: String,
    pub value: String,
}

/// The config's secrets, sorted. `substitutions` are those that were made in `root`.
pub fn find(root: &ConfigNode, substitutions: &[Substitution]) -> Vec<String> {
    let mut finder = SecretFinder { substituted: HashMap::new(), found: BTreeSet::new() };
    for Substitution { name, value } in substitutions {
        let kind = finder.substituted.entry(value).or_insert(NameKind::Unknown);
        *kind = NameKind::of(name).max(*kind);
    }
    finder.walk("", root);
    finder.found.into_iter().collect()
}

struct SecretFinder<'a> {
    /// Each substituted value, with what the name of its variable or file says about it.
    substituted: HashMap<&'a str, NameKind>,
    found: BTreeSet<String>,
}

impl SecretFinder<'_> {
    /// Collects the secrets under `node`, which is the value of `key`. The key decides how values are judged.
    fn walk(&mut self, key: &str, node: &ConfigNode) {
        match (key, &node.content) {
            // Their members have names of the user's choosing, which must not be taken for keys.
            ("upstreams" | "mcpServers" | "endpoints" | "tools", Content::Map(members)) => {
                members.iter().for_each(|member| self.walk("", &member.value));
            }
            ("params" | "policy" | "claims" | "guards", _) => {}
            ("headers" | "env", Content::Map(members)) => {
                for member in members {
                    if let Content::Text(marked) = &member.value.content {
                        self.in_value(NameKind::of(&member.key), marked);
                    }
                }
            }
            // A chat service's webhook has its secret in the path.
            ("notify", Content::Map(members)) => {
                let url =
                    node.get("url").and_then(ConfigNode::text).and_then(|text| url::Url::parse(&text).ok());
                for segment in url.iter().flat_map(|url| url.path().split('/')) {
                    self.add_if_secret(NameKind::Unknown, segment);
                }
                members.iter().for_each(|member| self.walk(&member.key, &member.value));
            }
            ("args", _) => self.in_command_line(node.items()),
            ("inject" | "defaults" | "query" | "body" | "form", Content::Map(_)) => {
                self.in_call_data("", node)
            }
            ("secret" | "client_secret" | "key" | "password", Content::Text(_) | Content::Number(..)) => {
                self.found.extend(node.text().filter(|text| text.len() >= MIN_DECLARED_LEN));
            }
            (_, Content::Map(members)) => {
                members.iter().for_each(|member| self.walk(&member.key, &member.value))
            }
            (_, Content::List(items)) => items.iter().for_each(|item| self.walk(key, item)),
            (
                "url" | "token_url" | "jwks_url" | "openapi" | "redis" | "sentinels" | "store",
                Content::Text(marked),
            ) => {
                self.in_url(&marks::strip(marked));
            }
            _ => {}
        }
    }

    /// Searches the value of a variable, a header or a flag. A secret may be all of it, or a substituted part.
    fn in_value(&mut self, name: NameKind, marked: &str) {
        let text = marks::strip(marked);
        if is_url(&text) {
            return self.in_url(&text);
        }
        let name = name.max(self.origin_of(&text));
        for part in substituted_parts(marked) {
            self.add_if_secret(name, part);
        }
        // A template's own text is never sent as it is.
        if !text.contains("{{") && is_secret(name, &text) {
            self.add(&text);
            // The token counts alone too, since a backend may echo it without its scheme.
            if let Some((scheme, token)) = text.split_once(' ') {
                self.add_if_secret(name.max(NameKind::of(scheme)), token);
            }
        }
    }

    /// Searches a tool's arguments, or parts of its request. Random-looking ids are common here, so a value counts
    /// only if its key, or the variable that it was substituted from, has a secret's name.
    fn in_call_data(&mut self, key: &str, node: &ConfigNode) {
        match &node.content {
            Content::Map(members) => {
                members.iter().for_each(|member| self.in_call_data(&member.key, &member.value));
            }
            Content::List(items) => items.iter().for_each(|item| self.in_call_data(key, item)),
            Content::Text(marked) if NameKind::of(key) == NameKind::Secret || is_url(marked) => {
                self.in_value(NameKind::of(key), marked);
            }
            Content::Text(marked) => {
                for part in substituted_parts(marked) {
                    if self.origin_of(part) == NameKind::Secret {
                        self.add_if_secret(NameKind::Secret, part);
                    }
                }
            }
            _ => {}
        }
    }

    /// Searches a stdio server's `args`. Literal text, such as a package's name, is a secret only after a
    /// flag that says so. Substituted text is also judged by its shape.
    fn in_command_line(&mut self, arguments: &[ConfigNode]) {
        let mut previous_flag = NameKind::Unknown;
        for argument in arguments {
            let flag = std::mem::replace(&mut previous_flag, NameKind::Unknown);
            let Content::Text(marked) = &argument.content else { continue };
            let text = marks::strip(marked);
            let (name, value) = text.split_once(['=', ':']).unwrap_or((&text, ""));
            // In a shell command only the last word before the `=` is the name.
            let name = name.split_whitespace().next_back().unwrap_or_default();
            if is_url(&text) {
                self.in_url(&text);
            } else if is_url(value) {
                self.in_url(value);
            } else if flag == NameKind::Secret && !text.starts_with("--") {
                self.add_if_secret(flag, &text);
            } else if !value.is_empty() && NameKind::of(name) == NameKind::Secret {
                self.add_if_secret(NameKind::Secret, value.trim());
                self.add_if_secret(NameKind::Secret, value.rsplit(' ').next().unwrap_or_default());
            } else if !marked.starts_with(['/', '.', '~']) {
                self.in_substituted_argument(flag, marked);
            }
            if text.starts_with('-') && value.is_empty() {
                previous_flag = NameKind::of(name);
            }
        }
    }

    /// Judges each substituted part as if the word before it were its name, as in `run --token ${X}`. With no such
    /// word, `flag` is used, which is the kind of the flag before this argument.
    fn in_substituted_argument(&mut self, flag: NameKind, marked: &str) {
        let mut name = flag;
        for (piece, is_substituted) in marks::pieces(marked) {
            if is_substituted {
                self.add_if_secret(name, piece);
            } else if let Some(word) = piece.split_whitespace().next_back() {
                name = NameKind::of(word);
            }
        }
    }

    /// Only parts of a URL can be secret: its password, a token in the place of its user, and its query values.
    fn in_url(&mut self, text: &str) {
        let Ok(url) = url::Url::parse(&database_url::with_password_encoded(text)) else { return };
        let decode = |written: &str| percent_decode_str(written).decode_utf8_lossy().into_owned();
        let mut candidates = Vec::new();
        match url.password() {
            Some(password) => {
                let basic: Vec<u8> = percent_decode_str(&format!("{}:{password}", url.username())).collect();
                self.add(&BASE64_STANDARD.encode(basic));
                self.add(password);
                self.add(&decode(password));
            }
            None => candidates.push(("", url.username())),
        }
        let query = url.query().unwrap_or_default().split('&');
        candidates.extend(query.map(|pair| pair.split_once('=').unwrap_or(("", pair))));
        for (name, written) in candidates {
            let decoded = decode(written);
            if is_secret(NameKind::of(name).max(self.origin_of(&decoded)), &decoded) {
                self.add(written);
                self.add(&decoded);
            }
        }
    }

    /// What the name of the variable or file that `text` came from says about it.
    fn origin_of(&self, text: &str) -> NameKind {
        self.substituted.get(text).copied().unwrap_or(NameKind::Unknown)
    }

    fn add_if_secret(&mut self, name: NameKind, text: &str) {
        if is_secret(name.max(self.origin_of(text)), text) {
            self.add(text);
        }
    }

    fn add(&mut self, text: &str) {
        if text.len() >= MIN_LEN {
            self.found.insert(text.into());
        }
    }
}

fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['=', ' ']))
}

fn substituted_parts(marked: &str) -> impl Iterator<Item = &str> {
    marks::pieces(marked).filter(|(_, is_substituted)| *is_substituted).map(|(piece, _)| piece)
}
