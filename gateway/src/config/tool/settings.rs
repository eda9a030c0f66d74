//! The settings of one tool.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::defaults::DefaultValue;
use super::params::Param;
use super::rest::{Poll, RestRequest, RestResponse};
use crate::config::fallback::FallbackSetting;
use crate::config::values::{CallTemplate, Size, TimeSpan};
use crate::expr::{ARGS, Compile};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    /// Replaces the upstream's name. It still gets the prefix.
    pub name: Option<String>,
    /// Replaces the upstream's description.
    pub description: Option<String>,
    /// Replaces the upstream's annotations, one by one.
    pub annotations: Option<Annotations>,
    /// Its heading in `man`.
    pub category: Option<String>,
    /// Its line in `man`.
    pub summary: Option<String>,
    /// More text for its manual page.
    pub manual: Option<String>,
    /// By name: JSON Schema keywords, plus `required`, `advertise_if`, `style` and `explode`.
    pub params: IndexMap<String, Param>,
    /// By name or dotted path: a template that the gateway always sets.
    pub inject: IndexMap<String, CallTemplate>,
    /// By name or dotted path: a value, template or chain for an argument that is left out.
    pub defaults: IndexMap<String, DefaultValue>,
    /// The doors that serve it. Default `[mcp, rest]`.
    pub doors: Option<Vec<DoorName>>,
    /// More labels, beside its upstream's.
    pub labels: Vec<String>,
    /// Whether the gateway checks arguments. Default true for REST tools and tools with `params`.
    pub validate: Option<bool>,
    /// Longer text in a result is cut to this size.
    pub truncate: Option<Size>,
    /// Whether running a call twice is harmless. It overrules the annotations.
    pub idempotent: Option<bool>,
    /// In place of the upstream's `timeout`.
    pub timeout: Option<TimeSpan>,
    /// In place of the upstream's `fallback`.
    pub fallback: Option<FallbackSetting>,
    /// Keeps its results.
    pub cache: Option<ToolCache>,
    /// The HTTP request that a call becomes, on a REST upstream.
    pub request: Option<RestRequest>,
    /// How to wait for a job that the request created.
    pub poll: Option<Poll>,
    /// How to read the reply.
    pub response: Option<RestResponse>,
    /// The body of an async JavaScript function, on an upstream with `type: script`.
    pub script: Option<String>,
    /// A file that holds the script, in place of `script`.
    pub file: Option<String>,
    /// The names of the tools that the script may call.
    pub uses: Vec<String>,

    /// Whether `cache` came from a glob, not from the tool's own entry.
    #[serde(skip)]
    pub cached_by_glob: bool,
}

impl ToolSettings {
    /// The top-level arguments that `params`, `inject` and `defaults` name, alone or at the start of a dotted path.
    pub fn argument_names(&self) -> impl Iterator<Item = &str> {
        let paths = self.params.keys().chain(self.inject.keys()).chain(self.defaults.keys());
        paths.flat_map(|path| [path.as_str(), path.split('.').next().unwrap_or_default()])
    }

    pub fn names_argument(&self, name: &str) -> bool {
        self.argument_names().any(|named| named == name)
    }

    /// Whether an `inject`, or the reading of a REST reply, uses any argument.
    pub fn has_template_of_arguments(&self) -> bool {
        let of_inject = self.inject.values().fold(0, |all, template| all | template.0.used_variables());
        let of_poll = self.poll.as_ref().map_or(0, Poll::used_variables);
        let of_response = self.response.as_ref().map_or(0, RestResponse::used_variables);
        (of_inject | of_poll | of_response) & ARGS != 0
    }

    /// Whether a REST call's request, or the reading of its reply, tells one caller from another.
    pub fn depends_on_caller(&self) -> bool {
        self.request.as_ref().is_some_and(RestRequest::depends_on_caller)
            || self.poll.as_ref().is_some_and(Poll::depends_on_caller)
            || self.response.as_ref().is_some_and(RestResponse::depends_on_caller)
    }
}

#[derive(Default, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Annotations {
    /// A name for people.
    pub title: Option<String>,
    /// It changes nothing, so it may be sent again.
    pub read_only_hint: Option<bool>,
    /// It may destroy something.
    pub destructive_hint: Option<bool>,
    /// Running it twice on the same upstream is harmless.
    pub idempotent_hint: Option<bool>,
    /// It reaches outside systems.
    pub open_world_hint: Option<bool>,
}

/// One of the APIs through which callers reach tools.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DoorName {
    Mcp,
    Rest,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCache {
    /// How long a result is fresh.
    pub ttl: TimeSpan,
    /// Who shares a result. Default `caller`.
    #[serde(default)]
    pub scope: CacheScope,
    /// How long after that it is still served when nothing else can be.
    pub stale_if_error: Option<TimeSpan>,
}

/// Whether a cached result or catalog serves all callers, or only the one that it was fetched for.
#[derive(Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CacheScope {
    Shared,
    #[default]
    Caller,
}
