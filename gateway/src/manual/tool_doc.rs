//! What the manual and the search know about one tool.

use std::sync::Arc;

use super::text::{first_sentence, one_line};
use crate::call::Caller;
use crate::catalog::Entry;
use crate::wire::json::Json;

const BUILT_IN_CATEGORY: &str = "Finding tools";
const MAX_SUMMARY_BYTES: usize = 120;

/// A tool's definition, with the texts that the config adds to it.
#[derive(Clone, PartialEq)]
pub struct ToolDoc {
    pub name: Arc<str>,
    /// The MCP tool as this caller sees it.
    pub definition: Json,
    /// Empty for a built-in tool.
    pub upstream: Arc<str>,
    pub category: Arc<str>,
    pub summary: Option<Arc<str>>,
    pub manual: Option<Arc<str>>,
    /// See `Tool::reply_schema`.
    pub reply_schema: Option<Json>,
}

impl ToolDoc {
    /// Describes a tool as `caller` sees it, or with no caller, as everyone does.
    pub fn of(entry: &Entry, caller: Option<&Caller>) -> ToolDoc {
        let settings = entry.tool.as_ref().map(|tool| &tool.settings);
        ToolDoc {
            name: entry.subject.name.clone(),
            upstream: entry.subject.upstream.clone(),
            definition: match caller {
                Some(caller) => entry.definition_for(caller, false).into_owned(),
                None => entry.definition_for_everyone(),
            },
            category: entry
                .tool
                .as_ref()
                .map_or_else(|| BUILT_IN_CATEGORY.into(), |tool| tool.category.clone()),
            summary: settings.and_then(|settings| settings.summary.as_deref()).map(Into::into),
            reply_schema: entry.tool.as_ref().and_then(|tool| tool.reply_schema().cloned()),
            manual: settings.and_then(|settings| settings.manual.as_deref()).map(Into::into),
        }
    }

    pub fn description(&self) -> String {
        self.definition.string("description").unwrap_or_default()
    }

    pub fn title(&self) -> String {
        let title = self.definition.string("title");
        title.or_else(|| self.definition.get("annotations")?.string("title")).unwrap_or_default()
    }

    /// `None` if the definition does not say.
    pub fn read_only_hint(&self) -> Option<bool> {
        Some(self.definition.get("annotations")?.get("readOnlyHint")?.is_true())
    }

    /// The tool's own summary, else its description's first sentence, else its title.
    pub fn summary(&self) -> String {
        match (&self.summary, first_sentence(&self.description())) {
            (Some(summary), _) => one_line(summary, MAX_SUMMARY_BYTES * 2),
            (None, "") => one_line(&self.title(), MAX_SUMMARY_BYTES),
            (None, sentence) => one_line(sentence, MAX_SUMMARY_BYTES),
        }
    }

    pub(super) fn headline(&self) -> String {
        let summary = self.summary();
        if summary.is_empty() { self.name.to_string() } else { format!("{} - {summary}", self.name) }
    }
}
