//! Takes the values that a user enters for an upstream's `user_secrets`.

use indexmap::IndexMap;

use super::rows::ConnectionRecord;
use super::upstream::UserConnections;
use crate::call::Caller;
use crate::config::UserSecret;
use crate::store::StoreError;

const MAX_LEN: usize = 8192;

/// What is wrong with each value that can't be used, by the secret's name. No text repeats a value.
pub type SecretErrors = IndexMap<String, &'static str>;

/// Saves all of the values, or none. One that is left out stays as it was, if there is one.
pub async fn save<'a>(
    connections: &UserConnections,
    caller: &Caller,
    entered: impl Fn(&str) -> Option<&'a str>,
) -> Result<SecretErrors, StoreError> {
    let earlier =
        connections.record_of(caller).await?.filter(|record| connections.owns(record)).unwrap_or_default();
    let (mut values, mut errors) = (IndexMap::new(), SecretErrors::new());
    for (name, secret) in &connections.config.user_secrets {
        // Spaces around a pasted value are never part of it.
        let value =
            entered(name).map(|value| value.trim_matches([' ', '\t'])).filter(|value| !value.is_empty());
        match value.map(|value| (value, fault_in(secret, value))) {
            Some((value, None)) => drop(values.insert(name.clone(), value.to_owned())),
            Some((_, Some(fault))) => drop(errors.insert(name.clone(), fault)),
            None if earlier.secrets.contains_key(name) => {}
            None => drop(errors.insert(name.clone(), "Enter a value.")),
        }
    }
    if errors.is_empty() && !values.is_empty() {
        let store_values = |record: &mut ConnectionRecord| {
            record.secrets.retain(|name, _| connections.config.user_secrets.contains_key(name));
            record.secrets.extend(values.clone());
        };
        connections.connect(caller, store_values).await?;
    }
    Ok(errors)
}

fn fault_in(secret: &UserSecret, value: &str) -> Option<&'static str> {
    let matches = |pattern: &String| regex::Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(value));
    if value.contains(char::is_control) {
        Some("It holds a line break or a control character. Paste it again, as one line.")
    } else if value.len() > MAX_LEN {
        Some("It is too long.")
    } else {
        (!secret.pattern.as_ref().is_none_or(matches))
            .then_some("It doesn't have the form that this service uses. Check that you copied all of it.")
    }
}
