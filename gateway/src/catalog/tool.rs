//! What the pipeline needs to know of a tool, worked out once from its definition and settings.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;

use super::listing::{ListedEntry, OperationFacts};
use super::{portable, schema};
use crate::call::Subject;
use crate::config::files::digest;
use crate::config::{ToolCache, ToolSettings, UpstreamConfig, UpstreamKind};
use crate::wire::json::{Json, Object};
use crate::wire::revision::apps::AppSettings;
use crate::wire::revision::headers::MirroredParams;
use crate::wire::revision::tasks;

/// Where a call may be retried after a failure that leaves it unknown whether it ran.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repeat {
    Nowhere,
    SameUpstream,
    Anywhere,
}

/// An upstream's tool: what its definition and the config's settings decide about how it is called.
pub struct Tool {
    pub settings: Arc<ToolSettings>,
    pub read_only: bool,
    pub destructive: bool,
    pub repeat: Repeat,
    /// `None` if the tool's results are not cached.
    pub cache: Option<ToolCaching>,
    /// The group that the built-in tool `man` lists the tool under.
    pub category: Arc<str>,
    pub has_output_schema: bool,
    /// The upstream's definition has `execution.taskSupport: required`.
    pub runs_only_as_task: bool,
    /// Whether the gateway checks arguments against `schema`.
    pub validates: bool,
    pub app: AppSettings,
    pub(super) operation: Option<Arc<OperationFacts>>,
    /// The arguments that clients repeat in `Mcp-Param-*` headers.
    pub exposed_mirrors: MirroredParams,
    /// The arguments that the gateway repeats in such headers for the upstream, injected ones too.
    pub upstream_mirrors: MirroredParams,
    /// The schema of what clients send: without injected arguments, and whole even if the listed one is cut.
    pub schema: Json,
    /// The names of the top-level arguments.
    pub declared_names: Vec<String>,
    /// The schema of what the upstream gets, which has the injected arguments.
    upstream_schema: Object,
    validator: OnceLock<Option<Validator>>,
}

pub struct ToolCaching {
    pub settings: ToolCache,
    /// A digest of the definition and the upstream's settings. It is part of every key, so a change empties the cache.
    pub definition_digest: u64,
}

impl Tool {
    /// Also applies the settings to `definition`.
    pub fn new(
        upstream: &UpstreamConfig,
        upstream_name: &str,
        listed: &ListedEntry,
        definition: &mut Object,
    ) -> Result<Tool, String> {
        let settings = upstream.tools.for_tool(upstream_name);
        let listed_schema = definition.get("inputSchema").cloned().unwrap_or(Json::EMPTY_OBJECT);
        let advertised_schema = schema::with_settings(&settings, &listed_schema);
        let validates = settings.validate.unwrap_or(!upstream.kind().is_mcp() || !settings.params.is_empty());
        // An MCP server's schema passes as it came, unless the gateway checks calls against it. A schema made from OpenAPI
        // has `items` on every array.
        let may_need_rewrite = (validates || upstream.kind() == UpstreamKind::Rest)
            && (listed.operation.is_none()
                || !settings.params.is_empty()
                || portable::may_have_unportable_pattern(&advertised_schema));
        let portable_schema = may_need_rewrite.then(|| portable::rewritten(&advertised_schema)).flatten();
        definition.set("inputSchema", portable_schema.as_ref().unwrap_or(&advertised_schema));
        apply_overrides(&settings, definition);

        let hint = |name| Some(definition.get("annotations")?.get(name)?.is_true());
        let read_only = hint("readOnlyHint") == Some(true);
        let destructive = !read_only && hint("destructiveHint") != Some(false);
        let repeat = repeat_rule(&settings, read_only, hint("idempotentHint") == Some(true));
        // A glob that sets `cache` may cover writes by accident, so it counts only for read-only tools.
        let cache_settings = if read_only || !settings.cached_by_glob { settings.cache } else { None };
        let category = settings.category.as_deref().map(Arc::from).or_else(|| listed.category.clone());
        let runs_only_as_task =
            tasks::is_required(&Object::new().with_some("execution", definition.get("execution")).to_json());
        if runs_only_as_task || settings.poll.is_some() {
            // The gateway waits for a client that can't take a task, and runs one for a client that asks.
            definition.edit("execution", |execution| execution.set("taskSupport", "optional"));
        }
        let upstream_schema = with_configured_params(&listed_schema, &settings);
        let properties = upstream_schema.object("properties").unwrap_or_default();
        Ok(Tool {
            read_only,
            destructive,
            repeat,
            cache: cache_settings.map(|settings| ToolCaching {
                settings,
                definition_digest: digest(&(upstream.digest, upstream_name, &listed.definition)),
            }),
            category: category.unwrap_or_else(|| "General".into()),
            has_output_schema: definition.has("outputSchema"),
            runs_only_as_task,
            validates,
            app: AppSettings::of(definition),
            operation: listed.operation.clone(),
            exposed_mirrors: MirroredParams::of(&advertised_schema)?,
            upstream_mirrors: MirroredParams::of(&listed_schema)?,
            schema: listed
                .full_schema
                .as_ref()
                .map_or(advertised_schema, |full| schema::with_settings(&settings, full)),
            declared_names: properties.iter().map(|(name, _)| name.into_owned()).collect(),
            upstream_schema,
            validator: OnceLock::new(),
            settings,
        })
    }

    pub fn sets_arguments(&self) -> bool {
        !self.settings.inject.is_empty() || !self.settings.defaults.is_empty()
    }

    /// What its OpenAPI description says that it answers with. `None` if `response.result` gives something else.
    pub fn reply_schema(&self) -> Option<&Json> {
        let is_reshaped = self.settings.poll.is_some()
            || self.settings.request.is_some()
            || self.settings.response.as_ref().is_some_and(|response| response.result.is_some());
        self.operation.as_ref()?.reply_schema.as_ref().filter(|_| !is_reshaped)
    }

    /// Whether any of the tool's own settings makes the gateway look into a call's arguments.
    pub fn reads_arguments(&self) -> bool {
        self.validates
            || !self.renamed_arguments().is_empty()
            || self.sets_arguments()
            || self.cache.is_some()
            || !self.exposed_mirrors.is_empty()
    }

    /// Pairs of an argument's other spelling and its name.
    pub fn renamed_arguments(&self) -> &[(String, String)] {
        self.operation.as_ref().map_or(&[], |operation| &operation.renamed_arguments)
    }

    /// Undoes `Entry::with_other_spellings` in what a hook has made of `shown`. If both spellings are there, the one that
    /// it changed counts.
    pub fn without_other_spellings(&self, replacement: &Json, shown: Option<&Json>) -> Json {
        let Some(mut arguments) =
            Some(replacement).filter(|_| !self.renamed_arguments().is_empty()).and_then(Json::object)
        else {
            return replacement.clone();
        };
        for (other, name) in self.renamed_arguments() {
            if let Some(value) = arguments.remove(other)
                && (!arguments.has(name) || shown.and_then(|shown| shown.get(other)).as_ref() != Some(&value))
            {
                arguments.insert(name, value);
            }
        }
        arguments.into()
    }

    /// Whether a null at this path of the arguments may mean "clear this field", as it does in a patch.
    pub fn null_may_clear(&self, keys: &[String]) -> bool {
        match (&self.settings.request, &self.operation) {
            (Some(request), _) => request.method() == http::Method::PATCH,
            (None, Some(operation)) => operation.method == "PATCH" && keys.len() > 1 && keys[0] == "body",
            (None, None) => false,
        }
    }

    /// Compiled on first use. `None` if the schema won't compile, which leaves checking to the upstream.
    pub fn validator(&self, subject: &Subject) -> Option<&Validator> {
        let compile = || {
            let options = jsonschema::options().should_validate_formats(false).offline();
            let compiled = options.build(&self.schema.read()?);
            if let Err(error) = &compiled {
                tracing::warn!(
                    upstream = &*subject.upstream,
                    tool = &*subject.name,
                    "its schema won't compile, so arguments go unchecked: {error}"
                );
            }
            compiled.ok()
        };
        self.validator.get_or_init(compile).as_ref()
    }

    pub fn is_validator_compiled(&self) -> bool {
        self.validator.get().is_some()
    }

    /// Splits a dotted path from `inject` or `defaults` into the keys of the nested arguments that it names.
    pub fn keys_of<'a>(&self, path: &'a str) -> Vec<&'a str> {
        schema::path_keys(path, &self.upstream_schema)
    }

    /// Converts a value from the config to the type that the argument at `keys` takes.
    pub fn to_declared_type(&self, keys: &[&str], value: &Json) -> Json {
        let descend = |schema: Object, key: &&str| schema.object("properties")?.object(key);
        schema::as_declared_type(
            value,
            &keys.iter().try_fold(self.upstream_schema.clone(), descend).unwrap_or_default(),
        )
    }
}

/// Puts the config's `description` and `annotations` into a definition.
fn apply_overrides(settings: &ToolSettings, definition: &mut Object) {
    if let Some(description) = &settings.description {
        definition.set("description", &**description);
    }
    if let Some(overrides) = settings.annotations.as_ref().and_then(|overrides| Json::of(overrides).object())
    {
        definition.edit("annotations", |annotations| {
            for (name, value) in overrides.iter().filter(|(_, value)| !value.is_null()) {
                annotations.insert(&name, value);
            }
        });
    }
}

fn repeat_rule(settings: &ToolSettings, read_only: bool, has_idempotent_hint: bool) -> Repeat {
    match settings.idempotent {
        Some(true) => Repeat::Anywhere,
        Some(false) => Repeat::Nowhere,
        // A request with `poll` creates a job at the backend, whatever its HTTP method.
        None if settings.poll.is_some() => Repeat::Nowhere,
        None if read_only => Repeat::Anywhere,
        // The hint says nothing of a second write to a fallback, which may have other data.
        None if has_idempotent_hint => Repeat::SameUpstream,
        None => Repeat::Nowhere,
    }
}

/// An upstream's schema, with the `params` of the config that it doesn't declare itself.
fn with_configured_params(listed_schema: &Json, settings: &ToolSettings) -> Object {
    let mut schema = listed_schema.object().unwrap_or_default();
    schema.edit("properties", |properties| {
        for (name, param) in &settings.params {
            if !properties.has(name) {
                properties.push(name, param.schema.clone());
            }
        }
    });
    schema
}
