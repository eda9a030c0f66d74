//! The lock file: the definitions that the team has accepted.
//!
//! It is JSON, made to be read in a diff. Format 1 has `version`, and under `upstreams`, by upstream and by the
//! upstream's own tool name, the `sha256` of the definition with its keys sorted, and the `definition`. Format 2 adds
//! `prompts` and `instructions` in the same form. A file that has neither is written as format 1.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::listing::Listing;
use crate::config::{Files, PinKind, PinsConfig};
use crate::telemetry::is_invisible;
use crate::util::crypto::{hex, sha256};
use crate::wire::json::{Json, Object, Shallow};
use crate::wire::revision::ListKind;

const TOOLS_ONLY_VERSION: u64 = 1;
const VERSION: u64 = 2;
/// The name under which an upstream's instructions are pinned.
const INSTRUCTIONS: &str = "instructions";

/// The lock file's content.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pins {
    version: u64,
    upstreams: BTreeMap<String, UpstreamPins>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    prompts: BTreeMap<String, UpstreamPins>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    instructions: BTreeMap<String, UpstreamPins>,
}

/// One upstream's pins of one kind, by its own names.
pub type UpstreamPins = BTreeMap<String, Pin>;

/// One accepted definition. Only the digest is compared: the definition is kept so that a change can be shown.
#[derive(Serialize, Deserialize, Clone)]
pub struct Pin {
    pub sha256: String,
    #[serde(default)]
    pub definition: Value,
}

impl Pin {
    pub fn of(definition: &Json) -> Pin {
        Pin { sha256: fingerprint(definition), definition: definition.read().unwrap_or_default() }
    }
}

/// The digest of a definition's canonical form. A definition that is too deep for that is never served.
fn fingerprint(definition: &Json) -> String {
    let mut canonical = Vec::new();
    match Shallow::new(definition.clone()) {
        Ok(definition) => definition.write_canonical(&mut canonical),
        Err(_) => canonical.extend(definition.bytes()),
    }
    hex(&sha256(&canonical))
}

/// The kind of pin that covers entries of this kind, if there is one.
pub fn kind_for(kind: ListKind) -> Option<PinKind> {
    match kind {
        ListKind::Tools => Some(PinKind::Tools),
        ListKind::Prompts => Some(PinKind::Prompts),
        ListKind::Resources | ListKind::Templates => None,
    }
}

/// A listing's instructions, as the name and the definition that are pinned.
pub fn instructions_of(listing: &Listing) -> Option<(String, Json)> {
    Some((INSTRUCTIONS.into(), Object::new().with("text", listing.instructions.as_deref()?).into()))
}

/// What has been accepted of one upstream, by `PinKind`. A kind that pins don't cover is `None`.
#[derive(Default, Clone, Copy)]
pub struct AcceptedPins<'a>(pub [Option<&'a UpstreamPins>; 3]);

impl<'a> AcceptedPins<'a> {
    pub fn accepts(self, kind: PinKind, name: &str, definition: &Json) -> bool {
        self.0[kind as usize].is_none()
            || self.get(kind, name).is_some_and(|pin| pin.sha256 == fingerprint(definition))
    }

    pub fn get(self, kind: PinKind, name: &str) -> Option<&'a Pin> {
        self.0[kind as usize]?.get(name)
    }

    /// Equal only if the same is accepted.
    pub fn digests(self) -> [Option<Vec<(&'a String, &'a String)>>; 3] {
        self.0.map(|pins| Some(pins?.iter().map(|(name, pin)| (name, &pin.sha256)).collect()))
    }
}

impl Pins {
    /// A missing file gives no pins, so all that they cover is withheld until `trunkline pin` has run.
    pub fn read(settings: &PinsConfig, files: &Files) -> Result<Pins, String> {
        let path = &settings.path.0;
        let text = match files.text(path) {
            Err(_) if !path.exists() => return Ok(Pins::default()),
            read => read?,
        };
        match serde_json::from_str::<Pins>(&text) {
            Ok(pins) if (TOOLS_ONLY_VERSION..=VERSION).contains(&pins.version) => Ok(pins),
            Ok(_) => Err(format!("{} was written by a newer trunkline; upgrade this one", path.display())),
            Err(error) => Err(format!(
                "{} is damaged ({error}); restore it, or delete it and run `trunkline pin`",
                path.display()
            )),
        }
    }

    pub fn accepted(&self, upstream: &str, settings: &PinsConfig) -> AcceptedPins<'_> {
        static NOTHING: UpstreamPins = UpstreamPins::new();
        let by_kind = [&self.upstreams, &self.prompts, &self.instructions];
        AcceptedPins(PinKind::ALL.map(|kind| {
            settings.covers(kind).then(|| by_kind[kind as usize].get(upstream).unwrap_or(&NOTHING))
        }))
    }

    pub fn of_upstream(&mut self, upstream: &str, kind: PinKind) -> &mut UpstreamPins {
        let by_upstream = match kind {
            PinKind::Tools => &mut self.upstreams,
            PinKind::Prompts => &mut self.prompts,
            PinKind::Instructions => &mut self.instructions,
        };
        by_upstream.entry(upstream.into()).or_default()
    }

    pub fn into_text(mut self) -> String {
        self.prompts.retain(|_, pins| !pins.is_empty());
        self.instructions.retain(|_, pins| !pins.is_empty());
        let has_only_tools = self.prompts.is_empty() && self.instructions.is_empty();
        self.version = if has_only_tools { TOOLS_ONLY_VERSION } else { VERSION };
        // A reviewer of the file's diff must see what a model would read.
        let mut text = String::new();
        for character in serde_json::to_string_pretty(&self).unwrap_or_default().chars() {
            if is_invisible(character) {
                text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                text.push(character);
            }
        }
        text + "\n"
    }
}
