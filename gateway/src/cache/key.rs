//! A cache key, which holds all that a result may depend on, so that no caller gets another's.

use crate::call::Request;
use crate::catalog::Entry;
use crate::config::CacheScope;
use crate::routing::{Route, Routes};
use crate::util::crypto::sha256;
use crate::wire::json::Shallow;

/// A longer key is replaced by its digest.
const MAX_KEY_LEN: usize = 256;

pub type CacheKey = Vec<u8>;

/// The call that a key is made for.
pub struct KeyParts<'a> {
    pub routes: &'a Routes,
    pub route: &'a Route,
    pub entry: &'a Entry,
    pub request: &'a Request,
    /// A digest of the definition and settings that the result depends on.
    pub definition_digest: u64,
    /// A tool's arguments, or a resource's URI.
    pub input: &'a Shallow,
}

impl KeyParts<'_> {
    pub fn key(&self, scope: CacheScope) -> CacheKey {
        let tool = self.entry.tool.as_ref().map(|tool| &*tool.settings);
        let mut key = Vec::with_capacity(MAX_KEY_LEN);
        key.extend(self.definition_digest.to_le_bytes());
        self.input.write_canonical(&mut key);
        // A fallback may give the result, so the key covers every upstream in the fallback chain.
        for hop in self.routes.chain(self.route, tool) {
            let upstream = &hop.route.config;
            key.extend(upstream.digest.to_le_bytes());
            // An upstream that is told who calls gets a key for each caller, even under `scope: shared`. The
            // config's check refuses most such settings, but can't see which tools two globs have in common.
            let by_caller = scope == CacheScope::Caller
                || tool.is_some() && upstream.depends_on_caller()
                || upstream.connects_users();
            if by_caller {
                let identity = hop.route.outbound.identity(self.request).key;
                key.extend(identity.len().to_le_bytes().iter().chain(identity.as_bytes()));
            }
            // The claims go into the key if the tool's settings read the caller. On a fallback, those are the settings
            // for the tool's name there.
            let by_claims = if std::ptr::eq(hop.route, self.route) {
                tool.is_some_and(|tool| tool.depends_on_caller())
            } else {
                upstream
                    .tools
                    .for_tool(hop.tool.unwrap_or(&self.entry.subject.upstream_name))
                    .depends_on_caller()
            };
            if by_claims || by_caller && upstream.credentials.is_some() {
                key.extend(self.request.caller.claims_digest());
            }
        }
        if key.len() > MAX_KEY_LEN { sha256(&key).into() } else { key }
    }
}
