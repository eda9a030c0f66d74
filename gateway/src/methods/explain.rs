//! `trunkline explain`: a dry run of a tool call through the real steps, and the reasons for what they decided.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::call::{CallResult, Code, Outcome};
use crate::catalog::names::after_prefix;
use crate::expr::Data;
use crate::pipeline::{CallContext, Record, ResolvedCall, invoke, seen_by};
use crate::policy::{CallFacts, Effect, Rule};
use crate::snapshot::{CatalogRow, CatalogView};
use crate::tools::unwrap_call_tool;
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

#[derive(Serialize)]
pub struct Explanation {
    pub tool: String,
    /// Whether policy and the tool's `doors` let this caller see the tool.
    pub listed: bool,
    /// `allow`, `deny`, `confirm`, `approve`, `insufficient_scope` or `unknown`.
    pub decision: &'static str,
    pub reason: String,
    /// The rules that select the tool, in the config's order.
    pub rules: Vec<ExplainedRule>,
    /// The upstream, then its fallbacks.
    pub route: Vec<ExplainedHop>,
}

#[derive(Serialize)]
pub struct ExplainedRule {
    /// Where the config has it, as `file:line`.
    pub rule: Arc<str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub effect: String,
    /// Whether its `when` holds for this caller.
    pub applies: bool,
    pub reads_arguments: bool,
    #[serde(skip)]
    reads_seen: bool,
    /// Why one of its expressions could not be evaluated.
    pub failed: Option<String>,
    pub message: Option<String>,
    /// Whether this is the rule that decided the call.
    pub decides: bool,
}

impl ExplainedRule {
    /// Its part in the decision, in words.
    pub fn state(&self, has_arguments: bool) -> &'static str {
        if self.decides {
            "decides"
        } else if !self.applies {
            "its `when` does not hold"
        } else if self.reads_seen {
            "does not decide for this tool and what the caller has seen"
        } else if self.reads_arguments && has_arguments {
            "does not decide for these arguments"
        } else if self.reads_arguments {
            "depends on the arguments"
        } else {
            "applies"
        }
    }
}

#[derive(Serialize)]
pub struct ExplainedHop {
    pub upstream: String,
    pub tool: String,
    pub targets: Vec<String>,
}

/// Whether to ask the upstreams with `catalog: caller` for the caller's lists, which takes the caller's credentials.
pub enum OwnCatalogs {
    Fetch,
    Skip,
}

/// The context's origin must be `DryRun`.
pub async fn explain(mut context: CallContext, own_catalogs: OwnCatalogs) -> Explanation {
    context.wait_until_settled().await;
    let inner_call = unwrap_call_tool(&context);
    let params = inner_call.as_ref().unwrap_or(&context.request.params);
    let tool = params.str("name").unwrap_or_default().into_owned();
    let view = match own_catalogs {
        OwnCatalogs::Fetch => context.full_view(&[ListKind::Tools]).await,
        OwnCatalogs::Skip => context.shared_view(),
    };
    let found =
        view.find(ListKind::Tools, &tool).filter(|row| inner_call.is_none() || row.entry.is_for_model());
    // A built-in tool that this `discovery` leaves out doesn't exist.
    let Some(row) = found.filter(|row| !row.subject().is_built_in() || view.sees(row)) else {
        let (decision, reason) = explain_missing(&context, &view, &tool);
        return Explanation { tool, listed: false, decision, reason, rules: Vec::new(), route: Vec::new() };
    };

    let sent = params.get("arguments");
    let mut record = Record::for_verdict(&context);
    let send_nothing: BoxFuture<'_, CallResult> = Box::pin(async { Ok(Outcome::Result(Object::new())) });
    let result =
        invoke(ResolvedCall::new(&context, &view, row, &tool, sent.cloned()), send_nothing, &mut record)
            .await;
    // If another step refused the call, the rule in the record only let it get that far.
    let deciding_rule =
        if result.is_ok() || record.was_refused_by_policy { record.rule.as_ref() } else { None };
    let (decision, reason) = decision(&context, row, &result, deciding_rule.map(|rule| &**rule));

    let arguments = Data::new(record.arguments.as_ref().or(sent).unwrap_or(&Json::EMPTY_OBJECT));
    let seen = if context.snapshot.plan(row).rules_read_seen {
        Some(seen_by(&context).await.variable())
    } else {
        None
    };
    let facts = CallFacts { arguments, seen };
    let explain_rule = |rule: &Arc<Rule>| ExplainedRule {
        decides: deciding_rule.is_some_and(|deciding| deciding.index == rule.index),
        ..explain_rule(&context, row, rule, &facts)
    };
    Explanation {
        listed: view.sees(row),
        decision,
        reason,
        rules: context.snapshot.plan(row).rules.iter().map(explain_rule).collect(),
        route: route(&context, row),
        tool,
    }
}

fn explain_missing(context: &CallContext, view: &CatalogView<'_>, name: &str) -> (&'static str, String) {
    let snapshot = &context.snapshot;
    // An upstream with `catalog: caller` is not asked for its list by a caller who could use nothing of it.
    let unasked =
        snapshot.caller_catalog_routes.iter().filter(|id| !view.may_see_some_of(**id, &[ListKind::Tools]));
    let mut upstreams = unasked.filter_map(|id| snapshot.routes().at(*id)).map(|route| &route.config);
    let has_its_prefix = |prefix: &str| {
        !prefix.is_empty()
            && after_prefix(name, ListKind::Tools, prefix, snapshot.config().max_name()).is_some()
    };
    if let Some(upstream) = upstreams.find(|upstream| has_its_prefix(upstream.prefix())) {
        return ("deny", format!("policy lets this caller use no tool of upstream `{}`", upstream.name));
    }
    let or_withheld = if snapshot.runtime.pins.is_some() {
        ", or it is withheld until `trunkline pin` accepts it"
    } else {
        ""
    };
    ("unknown", format!("no upstream exposes a tool of that name{or_withheld}"))
}

fn decision(
    context: &CallContext,
    row: &CatalogRow,
    result: &CallResult,
    rule: Option<&Rule>,
) -> (&'static str, String) {
    let request = &context.request;
    let is_door_open = context.snapshot.plan(row).is_open_to(request.client.door);
    let (decision, reason) = match (result.as_ref().map_err(|failure| failure.code), rule) {
        (Ok(_), None) if row.subject().is_built_in() => ("allow", "it is built in, and needs no rule"),
        (Ok(_), None) => ("allow", "there is no policy, so every caller may use everything"),
        (Ok(_), Some(rule)) if rule.effect == Effect::Confirm => {
            ("confirm", "the user must accept the call first")
        }
        (Ok(_), Some(rule)) if rule.effect == Effect::Approve => {
            ("approve", "it must be approved in the console first")
        }
        (Ok(_), Some(_)) => ("allow", "a rule allows it, and none denies it"),
        (Err(Code::NotFound), None) if !is_door_open => ("deny", "its `doors` leave out MCP"),
        (Err(Code::NotFound), None) => ("deny", "no rule allows it for this caller"),
        (Err(Code::NotFound), Some(_)) => ("deny", "a rule denies it for this caller"),
        (Err(Code::InsufficientScope), _) => {
            ("insufficient_scope", "the caller lacks a scope that the rule asks for")
        }
        (Err(_), Some(rule)) if rule.settings.reads_seen() => {
            ("deny", "a rule refuses it after what the caller has seen")
        }
        (Err(_), Some(_)) if !request.params.has("arguments") => {
            ("deny", "a rule reads the arguments, and refuses a call with none; give them with --args")
        }
        (Err(_), Some(_)) => ("deny", "a rule refuses these arguments"),
        (Err(_), None) => {
            ("deny", result.as_ref().err().map_or("", |failure| failure.advice.trim_end_matches('.')))
        }
    };
    (decision, reason.into())
}

fn explain_rule(context: &CallContext, row: &CatalogRow, rule: &Rule, facts: &CallFacts) -> ExplainedRule {
    let caller = &context.request.caller;
    let scope = facts.scope(caller, row.subject());
    let mut conditions =
        [rule.settings.when.as_deref(), rule.settings.when_args.as_deref()].into_iter().flatten();
    ExplainedRule {
        rule: rule.location.clone(),
        name: rule.settings.name.clone(),
        effect: format!("{:?}", rule.effect).to_lowercase(),
        applies: context.snapshot.runtime.policy.when_evaluator(caller, row.subject())(rule),
        reads_arguments: rule.settings.when_args.is_some(),
        reads_seen: rule.settings.reads_seen(),
        failed: conditions.find_map(|condition| condition.test(&scope).err()).map(|error| error.to_string()),
        message: rule.settings.message.clone(),
        decides: false,
    }
}

fn route(context: &CallContext, row: &CatalogRow) -> Vec<ExplainedHop> {
    let routes = context.snapshot.routes();
    let Some(route) = row.route_id().and_then(|id| routes.at(id)) else { return Vec::new() };
    let hops = routes.chain(route, row.entry.tool.as_ref().map(|tool| &*tool.settings));
    hops.map(|hop| ExplainedHop {
        upstream: hop.route.config.name.clone(),
        tool: hop.tool.unwrap_or(&row.subject().upstream_name).into(),
        targets: hop.route.targets.iter().map(|target| target.label.clone()).collect(),
    })
    .collect()
}
