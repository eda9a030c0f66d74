//! One tool's page: a form that calls it, and its manual.

use std::net::IpAddr;

use axum::extract::Path;
use axum::response::Response;
use http::StatusCode;
use maud::{Markup, html};

use super::entries::{Entries, FieldErrors, count_name, item_count};
use super::fields::{Field, fields_of};
use super::form::{FormView, has_file};
use super::links::tool_link;
use super::perspective::Perspective;
use super::posted::{PostedValues, ToolForm};
use super::reasons::{access_of, effect_tag, reasons_panels};
use super::result::result_panel;
use super::trial::{self, OpenQuestions, Trial};
use crate::auth::accounts::sessions;
use crate::call::Outcome;
use crate::doors::console::error::{ConsoleResult, Diverted, OrUnavailable};
use crate::doors::console::frame::{CALLS, Heading, TOOLS, USAGE, csrf_field, panel};
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::Notice;
use crate::doors::pages::widgets::{foreign_text, json_block, readable_json};
use crate::manual::{self, ToolDoc};
use crate::snapshot::{CatalogRow, CatalogView};
use crate::util::crypto::random_id;
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::ListKind;
use crate::wire::revision::serving::Continuation;

/// The start of the name of each argument's field.
const ROOT: &str = "args";
/// The field that holds the arguments as JSON, in place of all the others.
const RAW: &str = "json";
/// The field whose random value tells one showing of the form from another.
const FORM_ID: &str = "form";

/// A tool as one user has it.
struct ShownTool<'a> {
    viewer: &'a Viewer,
    view: &'a CatalogView<'a>,
    row: &'a CatalogRow,
    doc: ToolDoc,
}

/// The form as it stands, and what its last use came to.
#[derive(Default)]
struct FormState {
    values: PostedValues,
    is_raw: bool,
    errors: FieldErrors,
    focus: Option<String>,
    questions: Option<OpenQuestions>,
    trial: Option<Trial>,
}

/// A hidden tool gets the same answer as one that doesn't exist.
fn no_such_tool(viewer: &Viewer) -> Diverted {
    let notice = Notice::new(
        StatusCode::NOT_FOUND,
        "There is no such tool",
        "It may have been removed, or is not open to you.",
    );
    Diverted::to(&viewer.site, notice.leading_to("See your tools", TOOLS.path))
}

pub async fn show(viewer: Viewer, Path(name): Path<String>, query: PageQuery) -> ConsoleResult {
    let perspective = Perspective::of(&viewer, &query).await?;
    let mut context = perspective.dry_run(&viewer, Object::new());
    context.wait_until_listed(ListKind::Tools, &name).await;
    let view = perspective.view(&context).await;
    // An admin may ask about a tool that policy hides from them, though they can't call it.
    let is_hidden_from_admin =
        viewer.is_admin && view.find(ListKind::Tools, &name).is_some_and(|row| !view.sees(row));
    if perspective.other_user.is_none() && !is_hidden_from_admin {
        let tool = ShownTool::find(&viewer, &view, &name)?;
        return Ok(tool.with_form(&fields_of(&tool.doc.definition), FormState::default()));
    }
    let reasons =
        html! { (perspective.banner(&viewer)) (reasons_panels(&viewer, &perspective, &query, &name).await) };
    Ok(match view.find(ListKind::Tools, &name) {
        Some(row) => {
            let tool = ShownTool {
                viewer: &viewer,
                view: &view,
                row,
                doc: ToolDoc::of(&row.entry, Some(view.caller)),
            };
            tool.page(StatusCode::OK, html! { (reasons) (tool.manual_panel()) })
        }
        None => TOOLS.show_item(
            &viewer,
            StatusCode::OK,
            &Heading { title: &name, summary: html! {}, actions: html! {} },
            reasons,
        ),
    })
}

pub async fn submit(
    Path(name): Path<String>,
    ToolForm { viewer, values, address }: ToolForm,
) -> ConsoleResult {
    let perspective = Perspective::own(&viewer);
    let mut context = perspective.dry_run(&viewer, Object::new());
    context.wait_until_listed(ListKind::Tools, &name).await;
    let view = perspective.view(&context).await;
    let tool = ShownTool::find(&viewer, &view, &name)?;
    let fields = fields_of(&tool.doc.definition);
    let action = values.text("action").to_owned();
    let mut state = FormState { is_raw: values.text("mode") == RAW, values, ..FormState::default() };
    match action.as_str() {
        "edit_json" => {
            let arguments = Entries::read(&fields, ROOT, &state.values).0;
            state.values.set(RAW, &readable_json(&arguments));
            (state.is_raw, state.focus) = (true, Some(RAW.into()));
        }
        "accept" | "decline" => tool.answer(&mut state, action == "accept", address).await,
        _ if let Some(list) = action.strip_prefix("add:") => {
            let count = item_count(&state.values, list);
            state.values.set(&count_name(list), &(count + 1).to_string());
            state.focus = Some(format!("{list}/{count}"));
        }
        _ => match tool.arguments(&fields, &state) {
            Ok(_) if tool.is_repeated_write(&state).await? => {
                let why = "This form was sent before, so nothing was run this time. To make the call again, choose Call tool.";
                state.errors.insert(ROOT.into(), why.into());
            }
            Ok(arguments) => tool.call(&mut state, arguments, Continuation::default(), address).await,
            Err(errors) => (state.errors, state.focus) = (errors, Some(String::new())),
        },
    }
    Ok(tool.with_form(&fields, state))
}

impl<'a> ShownTool<'a> {
    fn find(viewer: &'a Viewer, view: &'a CatalogView<'a>, name: &str) -> Result<ShownTool<'a>, Diverted> {
        let row = view.find_tool_for_model(name).ok_or_else(|| no_such_tool(viewer))?;
        Ok(ShownTool { viewer, view, row, doc: ToolDoc::of(&row.entry, Some(view.caller)) })
    }

    /// Reloading a result's page posts its form again.
    async fn is_repeated_write(&self, state: &FormState) -> Result<bool, Diverted> {
        let form_id = state.values.text(FORM_ID);
        if self.row.entry.is_read_only() || form_id.is_empty() {
            return Ok(false);
        }
        Ok(!sessions::claim_form(&self.viewer.accounts.store, form_id)
            .await
            .or_unavailable(&self.viewer.site)?)
    }

    /// Raw JSON is not checked against the schema, so that it is a way round a form or a schema that is wrong.
    fn arguments(&self, fields: &[Field], state: &FormState) -> Result<Json, FieldErrors> {
        if state.is_raw {
            return self
                .raw_arguments(state.values.text(RAW))
                .map_err(|why| FieldErrors::from([(RAW.into(), why)]));
        }
        let (arguments, mut entries) = Entries::read(fields, ROOT, &state.values);
        if let Some(validator) =
            self.row.entry.tool.as_ref().and_then(|tool| tool.validator(self.row.subject()))
        {
            entries.validate(validator, ROOT, &arguments);
        }
        if entries.errors.is_empty() { Ok(arguments) } else { Err(entries.errors) }
    }

    fn raw_arguments(&self, text: &str) -> Result<Json, String> {
        let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        let arguments =
            Json::parse(text.to_owned().into()).map_err(|why| format!("This is not JSON: {why}."))?;
        if arguments.kind() != Kind::Object {
            return Err("The arguments are one object, as in {\"name\": \"value\"}.".into());
        }
        if arguments.is_deeper_than(self.viewer.site.settings().limits.max_depth.get()) {
            return Err("This is nested deeper than limits.max_depth.".into());
        }
        Ok(arguments)
    }

    async fn answer(&self, state: &mut FormState, accepts: bool, address: Option<IpAddr>) {
        let Some(asked) = OpenQuestions::posted(&state.values) else { return };
        match (self.raw_arguments(asked.arguments.text()), asked.answers(&state.values, accepts)) {
            (Ok(arguments), Ok(continuation)) => self.call(state, arguments, continuation, address).await,
            (Ok(_), Err(errors)) => {
                (state.errors, state.questions, state.focus) = (errors, Some(asked), Some(String::new()))
            }
            (Err(_), _) => {}
        }
    }

    async fn call(
        &self,
        state: &mut FormState,
        arguments: Json,
        continuation: Continuation,
        address: Option<IpAddr>,
    ) {
        let trial = trial::call(self.viewer, address, &self.doc.name, &arguments, continuation).await;
        match trial.result {
            Ok(Outcome::NeedsInput { questions: Some(questions), state: sealed, .. }) => {
                state.questions = Some(OpenQuestions { arguments, questions, state: sealed });
            }
            _ => state.trial = Some(trial),
        }
    }

    fn with_form(&self, fields: &[Field], state: FormState) -> Response {
        let view =
            FormView { values: &state.values, errors: &state.errors, focus: state.focus.clone().into() };
        let link = tool_link(self.viewer, &self.doc.name);
        let arguments = html! {
            @if let Some(error) = state.errors.get(ROOT) { p.callout.bad role="alert" { (error) } }
            @if state.is_raw { (raw_field(&state)) }
            @else if fields.is_empty() { p.quiet { "It takes no arguments." } }
            @else { (view.fields(fields, ROOT)) }
        };
        let form = html! {
            form.body.stack method="post" action={ (link) "#result" } enctype=[has_file(fields).then_some("multipart/form-data")] {
                @if let Some(questions) = &state.questions {
                    div #result.stack { (questions.fields(&view)) }
                    // The arguments ride along, so that the form has them again after the answer.
                    div hidden { (arguments) }
                } @else {
                    // Enter presses a form's first button, which would otherwise add an item to a list.
                    button hidden name="action" value="call" {}
                    (arguments)
                    div.actions {
                        button.primary name="action" value="call" { "Call tool" }
                        @if state.is_raw { a href=(link) { "Back to the form" } }
                        @else { button name="action" value="edit_json" { "Edit as JSON" } }
                    }
                }
                input type="hidden" name=(FORM_ID) value=(random_id());
                (csrf_field(self.viewer))
            }
        };
        let form_panel = match state.questions {
            Some(_) => panel("The call has a question", "It waits for your answer.", form),
            None => panel("Try it", "This makes a real call, as you.", form),
        };
        let content = html! {
            div.columns.top {
                (form_panel)
                div.stack {
                    @if let Some(trial) = &state.trial { (result_panel(self.viewer, trial)) }
                    (self.manual_panel())
                }
            }
        };
        self.page(StatusCode::OK, content)
    }

    fn manual_panel(&self) -> Markup {
        let content = html! {
            div.body.manual { (manual_lines(&manual::page(&self.doc, true))) }
            details { summary { "The definition, as JSON" } div { (json_block(&self.doc.definition)) } }
        };
        panel("Manual", "What an agent reads about it.", content)
    }

    fn page(&self, status: StatusCode, content: Markup) -> Response {
        let (viewer, name) = (self.viewer, &*self.doc.name);
        let (access, tone) = access_of(self.view, self.row);
        let heading = Heading {
            title: name,
            summary: html! {
                p { (foreign_text(&self.doc.summary())) }
                p.tags {
                    @if !self.doc.upstream.is_empty() { span.tag { (self.doc.upstream) } }
                    (effect_tag(self.row)) span.tag.(tone) { (access) }
                }
            },
            actions: html! {
                @if viewer.site.settings().call_log_retention().is_some() {
                    a.button href=(CALLS.link(viewer, &[("tool", name)])) { (if viewer.is_admin { "Who called it" } else { "Your calls" }) }
                    @if viewer.is_admin { a.button href=(USAGE.link(viewer, &[("tool", name)])) { "Its usage" } }
                }
            },
        };
        TOOLS.show_item(viewer, status, &heading, content)
    }
}

/// A manual page's headings stand at the margin. Its other lines keep their indentation when they wrap.
fn manual_lines(page: &str) -> Markup {
    html! {
        @for line in page.lines().filter(|line| !line.trim().is_empty()) {
            @match line.strip_prefix("    ") {
                Some(text) if text.starts_with("    ") => p.quiet.indented { (foreign_text(text.trim())) },
                Some(text) => p { (foreign_text(text)) },
                None => h3 { (foreign_text(line)) },
            }
        }
    }
}

/// The hidden fields of a form on another page, which makes a call with these arguments.
pub fn call_fields(arguments: &str) -> Markup {
    html! {
        input type="hidden" name="mode" value=(RAW);
        input type="hidden" name=(RAW) value=(arguments);
        input type="hidden" name=(FORM_ID) value=(random_id());
    }
}

fn raw_field(state: &FormState) -> Markup {
    let error = state.errors.get(RAW);
    html! {
        div.field {
            input type="hidden" name="mode" value=(RAW);
            label for=(RAW) { "Arguments, as JSON" }
            textarea.code id=(RAW) name=(RAW) rows="12" spellcheck="false" autofocus[state.focus.is_some()]
                aria-invalid=[error.map(|_| "true")] aria-describedby=[error.map(|_| "json-error")] { (state.values.text(RAW)) }
            @if let Some(error) = error { p #json-error.field-error { (error) } }
        }
    }
}
