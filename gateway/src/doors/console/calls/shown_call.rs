//! An audit line as one viewer may see it.

use maud::{Markup, html};

use crate::call::Code;
use crate::call_log::{Key, LoggedCall, why_it_failed};
use crate::doors::console::frame::CALLS;
use crate::doors::console::numbers::duration;
use crate::doors::console::viewer::Viewer;
use crate::wire::json::{Json, Object};

/// What only admins see: the config's paths, and what an upstream's address may be in.
const FOR_ADMINS: [&str; 2] = ["rule", "cause"];
/// What would tell a user that a tool which is hidden from them exists.
const OF_HIDDEN_TOOL: [&str; 3] = ["hidden", "upstream", "rule_name"];

pub struct ShownCall {
    pub line: Object,
    /// When it ended, in Unix microseconds.
    pub at: i64,
    pub user: Key,
}

impl ShownCall {
    pub fn new(call: &LoggedCall, is_for_admin: bool) -> ShownCall {
        let mut line = call.line();
        let names_nothing =
            line.has("hidden") || line.str("outcome").as_deref() == Some(Code::NotFound.name());
        line.retain(|name, value| {
            let is_private = FOR_ADMINS.contains(&name) || names_nothing && OF_HIDDEN_TOOL.contains(&name);
            !value.is_null() && (is_for_admin || !is_private)
        });
        ShownCall { line, at: call.at, user: call.user }
    }

    /// Empty if the line lacks the member.
    pub fn text(&self, name: &str) -> String {
        let as_text = |value: &Json| value.as_str().map_or_else(|| value.text().into(), String::from);
        self.line.get(name).map(as_text).unwrap_or_default()
    }

    pub fn ms(&self, name: &str) -> Option<f64> {
        self.line.get(name)?.read()
    }

    pub fn duration(&self) -> String {
        self.ms("duration_ms").map(duration).unwrap_or_default()
    }

    /// What was called. A failed sign-in has called nothing.
    pub fn subject(&self) -> String {
        match self.text("tool") {
            name if !name.is_empty() => name,
            _ if self.line.has("reason") => "(sign-in)".into(),
            _ => format!("({})", self.text("method")),
        }
    }

    pub fn link(&self, viewer: &Viewer) -> String {
        viewer.site.link(&format!("{}/{}", CALLS.path, self.text("id")))
    }

    pub fn why(&self) -> String {
        why_it_failed(&self.line)
    }

    pub fn outcome_tag(&self) -> Markup {
        let outcome = self.text("outcome");
        let tone = match outcome.as_str() {
            "ok" => "good",
            "started" | "cancelled" => "",
            "approval_pending" | "input_required" | "connection_required" | "rate_limited" => "warn",
            _ => "bad",
        };
        html! { span.tag.(tone) { (outcome) } }
    }

    /// A tag for each kind of thing that guards found in the call.
    pub fn finding_tags(&self) -> Markup {
        let kinds: Vec<String> = self.line.get("findings").and_then(Json::read).unwrap_or_default();
        html! { @for kind in kinds { " " span.tag.warn title="Found by a guard" { (kind) } } }
    }
}
