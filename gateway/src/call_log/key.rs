//! The digests that stand for names in the call log's columns. They are a stored format.

use std::fmt;

use crate::store::SqlValue;
use crate::util::crypto::sha256;

/// What calls are filtered and counted by.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Dimension {
    Team,
    User,
    Upstream,
    Tool,
}

impl Dimension {
    pub fn name(self) -> &'static str {
        match self {
            Dimension::Team => "team",
            Dimension::User => "user",
            Dimension::Upstream => "upstream",
            Dimension::Tool => "tool",
        }
    }

    /// A user's name is their `caller.id`.
    pub fn key(self, name: &str) -> Key {
        Key::of(self.name(), name)
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub i64);

impl Key {
    /// No team, no upstream, or a tool that the caller doesn't have.
    pub const NONE: Key = Key(0);

    fn of(kind: &str, name: &str) -> Key {
        let digest = sha256(&[kind.as_bytes(), b"\n", name.as_bytes()].concat());
        Key(digest[..8].iter().fold(0, |key, byte| key << 8 | i64::from(*byte)))
    }

    pub fn of_sub(sub: &str) -> Key {
        Key::of("sub", sub)
    }

    pub fn of_label(label: &str) -> Key {
        Key::of("label", &label.to_lowercase())
    }

    /// Reads what `Display` wrote.
    pub fn parse(hex: &str) -> Option<Key> {
        u64::from_str_radix(hex, 16).ok().filter(|_| hex.len() == 16).map(|key| Key(key.cast_signed()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl From<Key> for SqlValue {
    fn from(key: Key) -> SqlValue {
        key.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_never_changes() {
        let key = Dimension::Tool.key("billing__refund");
        assert_eq!(key.to_string(), "d29482dfe5acfd56");
        assert_eq!(Key::parse(&key.to_string()), Some(key));
        assert_eq!(Key::parse(&Key(-2).to_string()), Some(Key(-2)));
    }
}
