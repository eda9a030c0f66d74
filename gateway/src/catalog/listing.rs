//! An upstream's lists of tools, prompts, resources and templates, before any check or setting is applied.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::config::files::digest;
use crate::util::crypto::sha256;
use crate::wire::json::Json;
use crate::wire::revision::{ListKind, skills};

/// One tool, prompt, resource or template of a `Listing`.
#[derive(Clone)]
pub struct ListedEntry {
    pub definition: Json,
    /// The OpenAPI tag of a REST tool, by which `man` groups it.
    pub category: Option<Arc<str>>,
    /// The input schema to validate with, if the one in `definition` was shortened to save tokens.
    pub full_schema: Option<Json>,
    pub operation: Option<Arc<OperationFacts>>,
}

/// What an OpenAPI description says of a tool, beyond its definition.
#[derive(Clone, Hash, Serialize, Deserialize)]
pub struct OperationFacts {
    pub method: String,
    pub path: String,
    pub tags: Vec<String>,
    /// Pairs of an argument's other spelling and its name.
    pub renamed_arguments: Vec<(String, String)>,
    /// The names and types in a successful reply. A last known catalog lacks it.
    #[serde(skip)]
    pub reply_schema: Option<Json>,
}

impl From<Json> for ListedEntry {
    fn from(definition: Json) -> ListedEntry {
        ListedEntry { definition, category: None, full_schema: None, operation: None }
    }
}

pub struct Listing {
    /// Indexed by `ListKind`.
    entries: [Vec<ListedEntry>; 4],
    /// The entries of the Skills extension's list.
    pub skills: Vec<Json>,
    pub instructions: Option<String>,
    pub capabilities: Json,
    /// Tells whether a new listing differs from this one. The order of the entries doesn't affect it.
    pub digest: u64,
    pub made_at: Instant,
    /// How long until the lists are read again.
    pub ttl: Duration,
}

impl Listing {
    const MIN_TTL: Duration = Duration::from_secs(1);
    pub const MAX_TTL: Duration = Duration::from_secs(60);

    pub fn new(entries: [Vec<ListedEntry>; 4], instructions: Option<String>, capabilities: Json) -> Listing {
        let sum_of_digests = |entries: &Vec<ListedEntry>| {
            let digests = entries.iter().map(|entry| {
                digest(&(&entry.definition, &entry.category, &entry.full_schema, &entry.operation))
            });
            digests.fold(0, u64::wrapping_add)
        };
        let digest = digest(&(entries.each_ref().map(sum_of_digests), &instructions, &capabilities));
        Listing {
            entries,
            skills: Vec::new(),
            instructions,
            capabilities,
            digest,
            made_at: Instant::now(),
            ttl: Listing::MAX_TTL,
        }
    }

    /// Adds those of `listed` that are well formed.
    #[must_use]
    pub fn with_skills(mut self, mut listed: Vec<Json>) -> Listing {
        listed.retain(skills::is_well_formed);
        self.digest = listed.iter().map(digest).fold(self.digest, u64::wrapping_add);
        Listing { skills: listed, ..self }
    }

    /// Applies the server's own `ttlMs`, if it gave one.
    #[must_use]
    pub fn with_ttl(self, ttl: Option<Duration>) -> Listing {
        Listing { ttl: ttl.unwrap_or(self.ttl).clamp(Listing::MIN_TTL, Listing::MAX_TTL), ..self }
    }

    pub fn of_tools(tools: Vec<ListedEntry>) -> Listing {
        Listing::new([tools, Vec::new(), Vec::new(), Vec::new()], None, Json::EMPTY_OBJECT)
    }

    pub fn of(&self, kind: ListKind) -> &[ListedEntry] {
        &self.entries[kind as usize]
    }

    /// Equal only for equal listings, even if someone has tried to make two of them collide.
    pub fn content_digest(&self) -> [u8; 32] {
        let definitions =
            |entries: &Vec<ListedEntry>| Json::array(entries.iter().map(|entry| &entry.definition));
        let rest = [Json::array(&self.skills), Json::of(&self.instructions), self.capabilities.clone()];
        sha256(Json::array(self.entries.each_ref().map(definitions).iter().chain(&rest)).bytes())
    }

    pub fn entry_count(&self) -> usize {
        self.entries.iter().map(Vec::len).sum()
    }

    pub fn byte_len(&self) -> usize {
        let definitions = self.entries.iter().flatten().map(|listed| &listed.definition);
        definitions.chain(&self.skills).map(|definition| definition.bytes().len()).sum()
    }
}
