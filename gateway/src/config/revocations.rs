//! The changes to the main file that take effect even while the config as a whole is refused: those that only take
//! access away.

use std::collections::HashSet;
use std::path::Path;

use super::access::{ApiKey, Auth, IssuerConfig, RuleConfig};
use super::files::Files;
use super::read_settings::read_settings;
use super::settings::Settings;
use super::short_or::ShortOr;
use super::tree_loader::TreeLoader;

/// The main file's sign-in and `deny` rules, as it has them now.
pub struct Revocations {
    /// `None` if the file has no `auth`, which would open the gateway and so is not applied.
    auth: Option<Auth>,
    deny_rules: Vec<RuleConfig>,
}

impl Revocations {
    /// `None` if the main file's own text has an error, since it may then be half written.
    pub fn read(path: &Path, files: &Files) -> Option<Revocations> {
        let mut loader = TreeLoader::new(files);
        let mut root = loader.load_tree(&files.text(path).ok()?, path).ok()?;
        let settings = read_settings(&mut root, None, files, &mut loader.errors).ok()?;
        if !loader.errors.is_empty() || root.is_blank() {
            return None;
        }
        let only_denies = |rule: &&RuleConfig| matches!(rule.selections(), [None, Some(_), None, None]);
        let deny_rules = settings.policy.iter().flatten().filter(only_denies).cloned().collect();
        Some(Revocations { auth: settings.auth_config().cloned(), deny_rules })
    }

    /// Takes from `settings` what the main file no longer grants. Returns whether that was anything.
    pub fn apply(&self, settings: &mut Settings) -> bool {
        let has_lost_a_way_in = match (&mut settings.auth, &self.auth) {
            (Some(ShortOr::Full(in_force)), Some(now)) => keep_common(in_force, now),
            _ => false,
        };
        let known: HashSet<_> = settings.policy.iter().flatten().map(|rule| rule.digest).collect();
        let new_rules: Vec<_> =
            self.deny_rules.iter().filter(|rule| !known.contains(&rule.digest)).cloned().collect();
        if new_rules.is_empty() {
            return has_lost_a_way_in;
        }
        settings.add_rules(&new_rules, []);
        true
    }
}

/// Leaves in `in_force` only the ways to sign in that `now` has too. Returns whether it has lost any.
fn keep_common(in_force: &mut Auth, now: &Auth) -> bool {
    let count = |auth: &Auth| {
        let sections = [auth.introspection.is_some(), auth.issued_keys.is_some(), auth.login.is_some()];
        auth.api_keys.len() + auth.jwt.len() + sections.into_iter().filter(|is_set| *is_set).count()
    };
    let count_before = count(in_force);
    let digests: HashSet<_> = now.api_keys.iter().map(ApiKey::digest).collect();
    in_force.api_keys.retain(|key| digests.contains(&key.digest()));
    // An issuer whose secret was replaced must stop too, since the old secret may have leaked.
    let is_same =
        |old: &IssuerConfig, new: &IssuerConfig| old.issuer == new.issuer && old.secret == new.secret;
    in_force.jwt.retain(|old| now.jwt.iter().any(|new| is_same(old, new)));
    in_force
        .introspection
        .take_if(|old| now.introspection.as_ref().is_none_or(|new| new.issuer != old.issuer));
    in_force.issued_keys.take_if(|_| now.issued_keys.is_none());
    in_force.login.take_if(|old| now.login.as_ref().is_none_or(|new| new.issuer() != old.issuer()));
    count(in_force) < count_before
}
