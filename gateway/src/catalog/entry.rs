//! One tool, prompt, resource or template, ready to list and to call.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::names::{self, prefixed};
use super::tool::Tool;
use super::{schema, uris};
use crate::call::{Caller, Subject};
use crate::config::UpstreamConfig;
use crate::expr::{Data, Scope};
use crate::memory;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, apps, content};
use crate::wire::uri_template::UriTemplate;

pub struct Entry {
    pub subject: Subject,
    /// The upstream's prefix and the entry's name, before they were made legal and unique.
    pub full_name: Arc<str>,
    /// The length of that prefix; zero if there is none.
    pub prefix_len: usize,
    /// `subject.upstream_name` as JSON, ready to go into a request.
    pub quoted_upstream_name: Json,
    /// The definition for lists. It has every parameter, even those that some callers are not shown.
    pub definition: Json,
    /// A hash of `definition`, which can be compared only within this process.
    pub digest: u64,
    /// `None` for everything but an upstream's listed tool.
    pub tool: Option<Arc<Tool>>,
    definition_with_object_schemas: OnceLock<Json>,
    /// Whether a parameter has `advertise_if`. It spares a long list a visit to each tool's settings.
    has_conditional_parameters: OnceLock<bool>,
    template: OnceLock<Option<UriTemplate>>,
}

impl Entry {
    /// An entry that `upstream` lists under `upstream_name`.
    pub fn new(
        kind: ListKind,
        upstream: &UpstreamConfig,
        upstream_name: &str,
        definition: Object,
        tool: Option<Tool>,
    ) -> Entry {
        let prefix = if matches!(kind, ListKind::Tools | ListKind::Prompts) { upstream.prefix() } else { "" };
        let configured_name = tool.as_ref().and_then(|tool| tool.settings.name.as_deref());
        let full_name = prefixed(prefix, configured_name.unwrap_or(upstream_name));
        let name = names::preferred(kind, &full_name, &upstream.name, upstream_name, upstream.max_name());
        let second_name = (kind == ListKind::Tools)
            .then(|| names::stable(&full_name, &upstream.name, upstream_name))
            .filter(|stable| *stable != name);
        let aliases = match kind {
            ListKind::Tools => {
                let before_renaming = prefixed(prefix, upstream_name);
                let exposed_before_renaming = names::preferred(
                    kind,
                    &before_renaming,
                    &upstream.name,
                    upstream_name,
                    upstream.max_name(),
                );
                let stable_before_renaming = names::stable(&before_renaming, &upstream.name, upstream_name);
                let legal = [names::legal(&full_name), names::legal(&before_renaming)];
                [full_name.clone(), before_renaming, exposed_before_renaming, stable_before_renaming]
                    .into_iter()
                    .chain(legal)
                    .collect()
            }
            ListKind::Resources => uris::other_spellings(upstream_name),
            ListKind::Prompts | ListKind::Templates => Vec::new(),
        };
        // Expressions see the stable name, so that setting `max_name` changes no rule.
        let variable = tool_variable(second_name.as_ref().unwrap_or(&name), &upstream.name, upstream_name)
            .with("read_only", tool.as_ref().is_none_or(|tool| tool.read_only))
            .with("destructive", tool.as_ref().is_some_and(|tool| tool.destructive))
            .with("labels", Json::of(&upstream.labels_of(tool.as_ref().map(|tool| &*tool.settings))));
        let subject = Subject {
            kind,
            aliases: distinct_from(&name, aliases),
            traversal_target: match kind {
                ListKind::Resources => uris::traversal_target(upstream_name).map(Into::into),
                _ => None,
            },
            name: name.into(),
            second_name: second_name.map(Into::into),
            upstream: upstream.name.as_str().into(),
            upstream_name: upstream_name.into(),
            variable: Data::new(variable),
        };
        Entry {
            full_name: full_name.into(),
            prefix_len: prefix.len(),
            tool: tool.map(Arc::new),
            ..Entry::of_subject(subject, definition)
        }
    }

    /// A tool that the gateway runs itself.
    pub fn built_in(name: &str, definition: Object) -> Entry {
        let may_write = definition
            .get("annotations")
            .and_then(|hints| hints.get("destructiveHint"))
            .is_some_and(|hint| hint.is_true());
        let variable = tool_variable(name, "", name)
            .with("read_only", !may_write)
            .with("destructive", may_write)
            .with("labels", Json::literal("[]"));
        let subject = Subject {
            kind: ListKind::Tools,
            name: name.into(),
            upstream: "".into(),
            upstream_name: name.into(),
            aliases: Box::default(),
            traversal_target: None,
            second_name: None,
            variable: Data::new(variable),
        };
        Entry::of_subject(subject, definition)
    }

    /// Stands in for a tool of which only the variable `tool` is known, as from a task's id.
    pub fn from_tool_variable(
        variable: &Json,
        upstreams: &IndexMap<String, Arc<UpstreamConfig>>,
    ) -> Option<Entry> {
        let upstream = variable.string("upstream")?;
        let upstream_name = variable.string("upstream_name")?;
        let as_listed = |config: &Arc<UpstreamConfig>| {
            Entry::new(ListKind::Tools, config, &upstream_name, Object::new(), None)
        };
        let aliases = upstreams
            .get(&upstream)
            .map(|config| as_listed(config).subject.all_names().map(Arc::from).collect());
        // The labels are those of the config in force, which the variable may be older than.
        let labels_in = |config: &Arc<UpstreamConfig>| {
            Json::of(&config.labels_of(Some(&config.tools.for_tool(&upstream_name))))
        };
        let labelled = variable
            .object()?
            .with("labels", upstreams.get(&upstream).map_or(Json::literal("[]"), labels_in));
        let subject = Subject {
            kind: ListKind::Tools,
            name: variable.string("name")?.into(),
            upstream: upstream.into(),
            upstream_name: upstream_name.into(),
            aliases: aliases.unwrap_or_default(),
            traversal_target: None,
            second_name: None,
            variable: Data::new(labelled),
        };
        Some(Entry::of_subject(subject, Object::new()))
    }

    /// An entry with no tool settings. `definition` is given the subject's name.
    pub fn of_subject(subject: Subject, mut definition: Object) -> Entry {
        let identifier = subject.kind.identifier();
        if definition.str(identifier).as_deref() != Some(&subject.name) {
            definition.set(identifier, &*subject.name);
        }
        let definition = definition.to_json();
        Entry {
            full_name: subject.name.clone(),
            prefix_len: 0,
            quoted_upstream_name: Json::from(&*subject.upstream_name),
            digest: foldhash::quality::FixedState::default().hash_one(&definition),
            definition,
            tool: None,
            definition_with_object_schemas: OnceLock::new(),
            has_conditional_parameters: OnceLock::new(),
            template: OnceLock::new(),
            subject,
        }
    }

    /// The same entry under another exposed name. The old name becomes an alias, so deny rules, limits and hooks that
    /// name it still apply.
    /// `stable_name` is a tool's new second name.
    pub fn renamed(&self, name: Arc<str>, stable_name: Option<Arc<str>>) -> Entry {
        let variable = self.subject.variable.json().object().unwrap_or_default();
        let variable = variable.with("name", &**stable_name.as_ref().unwrap_or(&name));
        let opaque_uri =
            || uris::qualify_opaquely(&self.subject.upstream, &self.subject.upstream_name).into();
        let subject = Subject {
            aliases: distinct_from(&name, self.subject.all_names().map(String::from).collect()),
            variable: Data::new(variable),
            second_name: (self.subject.kind == ListKind::Resources)
                .then(opaque_uri)
                .filter(|uri| *uri != name)
                .or(stable_name),
            name,
            ..self.subject.clone()
        };
        self.rebuilt(subject, self.definition.object().unwrap_or_default())
    }

    /// The same entry, for when its second name belongs to another. That name becomes an alias.
    pub fn without_second_name(&self) -> Entry {
        self.renamed(self.subject.name.clone(), None)
    }

    /// The same tool, with its app at `uri`.
    pub fn with_app_at(&self, uri: &str) -> Entry {
        let mut definition = self.definition.object().unwrap_or_default();
        apps::set_uri(&mut definition, uri);
        self.with_definition(definition)
    }

    pub fn with_definition(&self, definition: Object) -> Entry {
        self.rebuilt(self.subject.clone(), definition)
    }

    fn rebuilt(&self, subject: Subject, definition: Object) -> Entry {
        Entry {
            full_name: self.full_name.clone(),
            prefix_len: self.prefix_len,
            tool: self.tool.clone(),
            ..Entry::of_subject(subject, definition)
        }
    }

    /// The `ui://` resource of this tool's app, as its upstream calls it.
    pub fn app_uri(&self) -> Option<&str> {
        self.tool.as_ref()?.app.uri.as_deref()
    }

    /// The arguments as expressions and hooks see them: a renamed one is there under its other spellings too.
    pub fn with_other_spellings(&self, arguments: &Json) -> Json {
        let renamed = self.tool.as_deref().map(Tool::renamed_arguments).filter(|renamed| !renamed.is_empty());
        let Some((renamed, mut all)) = renamed.and_then(|renamed| Some((renamed, arguments.object()?)))
        else {
            return arguments.clone();
        };
        for (other, name) in renamed {
            if let Some(value) = all.get(name).cloned() {
                all.insert(other, value);
            }
        }
        all.into()
    }

    pub fn is_read_only(&self) -> bool {
        self.subject.variable.json().get("read_only").is_some_and(|flag| flag.is_true())
    }

    /// False for a tool that only its server's app may call.
    pub fn is_for_model(&self) -> bool {
        self.tool.as_ref().is_none_or(|tool| tool.app.is_for_model)
    }

    /// The names of the parameters whose `advertise_if` doesn't hold for this caller.
    pub fn parameters_hidden_from<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = &'a str> {
        let scope =
            Scope { caller: Some(&caller.claims), tool: Some(&self.subject.variable), ..Scope::default() };
        let has_any =
            *self.has_conditional_parameters.get_or_init(|| self.conditional_parameters().next().is_some());
        let tool = if has_any { self.tool.as_ref() } else { None };
        let params = tool.into_iter().flat_map(|tool| &tool.settings.params);
        let hidden = params.filter(move |(_, param)| {
            param.advertise_if.as_ref().is_some_and(|condition| condition.test(&scope) != Ok(true))
        });
        hidden.map(|(name, _)| name.as_str())
    }

    /// The definition as one caller is shown it. `needs_object_schemas` is that of their `ClientInfo`.
    pub fn definition_for(&self, caller: &Caller, needs_object_schemas: bool) -> Cow<'_, Json> {
        let whole = if needs_object_schemas && self.subject.kind == ListKind::Tools {
            self.definition_with_object_schemas
                .get_or_init(|| memory::uncharged(|| content::tool_with_object_schemas(&self.definition)))
        } else {
            &self.definition
        };
        without_parameters(whole, self.parameters_hidden_from(caller))
    }

    /// The definition with only the parameters that every caller is shown.
    pub fn definition_for_everyone(&self) -> Json {
        without_parameters(&self.definition, self.conditional_parameters()).into_owned()
    }

    fn conditional_parameters(&self) -> impl Iterator<Item = &str> {
        let params = self.tool.iter().flat_map(|tool| &tool.settings.params);
        params.filter(|(_, param)| param.advertise_if.is_some()).map(|(name, _)| name.as_str())
    }

    /// Whether this resource template, as its upstream wrote it, can expand to `uri`.
    pub fn can_expand_to(&self, uri: &str) -> bool {
        let template = self.template.get_or_init(|| UriTemplate::new(&self.subject.upstream_name));
        template.as_ref().is_some_and(|template| template.matches(uri))
    }
}

fn tool_variable(name: &str, upstream: &str, upstream_name: &str) -> Object {
    Object::new().with("name", name).with("upstream", upstream).with("upstream_name", upstream_name)
}

fn distinct_from(name: &str, mut aliases: Vec<String>) -> Box<[Arc<str>]> {
    aliases.retain(|alias| alias != name);
    aliases.sort();
    aliases.dedup();
    aliases.into_iter().map(Arc::from).collect()
}

fn without_parameters<'a, 'b>(definition: &'a Json, names: impl Iterator<Item = &'b str>) -> Cow<'a, Json> {
    let mut names = names.peekable();
    if names.peek().is_none() {
        return Cow::Borrowed(definition);
    }
    let mut tool = definition.object().unwrap_or_default();
    tool.edit("inputSchema", |schema| names.for_each(|name| schema::remove_property(schema, &[name])));
    Cow::Owned(tool.into())
}
