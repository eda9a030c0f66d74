//! What a declared script takes from the tools that it `uses`.

use std::collections::HashMap;

use crate::catalog::{Tool, UpstreamCatalog};
use crate::config::ToolSettings;
use crate::wire::revision::ListKind;

/// The upstreams' tools, by the names that `uses` may give. Several may want one name, until the catalog is merged.
pub struct ToolsByName<'a>(HashMap<&'a str, Vec<&'a Tool>>);

impl<'a> ToolsByName<'a> {
    pub fn of(catalogs: impl Iterator<Item = &'a UpstreamCatalog>) -> ToolsByName<'a> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for entry in catalogs.flat_map(|catalog| catalog.of(ListKind::Tools)) {
            for name in entry.subject.second_name.iter().chain([&entry.subject.name]) {
                by_name.entry(&**name).or_default().extend(entry.tool.as_deref());
            }
        }
        ToolsByName(by_name)
    }

    /// Whether all that the script uses, through other scripts too, is known to be read-only.
    pub fn only_reads(&self, script: &ToolSettings) -> bool {
        let mut names: Vec<_> = script.uses.iter().collect();
        let mut next = 0;
        while let Some(name) = names.get(next) {
            let Some(tools) = self.0.get(name.as_str()) else { return false };
            for tool in tools {
                if tool.settings.script.is_none() && !tool.read_only {
                    return false;
                }
                let further: Vec<_> =
                    tool.settings.uses.iter().filter(|name| !names.contains(name)).collect();
                names.extend(further);
            }
            next += 1;
        }
        true
    }
}
