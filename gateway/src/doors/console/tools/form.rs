//! Shows a form's fields, with what was entered and what is wrong with it.

use maud::{Markup, html};

use super::entries::{FieldErrors, MAX_ITEMS, count_name, item_count, member_name, removal_name};
use super::fields::{Field, FieldKind};
use super::posted::PostedValues;
use crate::doors::pages::widgets::foreign_text;
use crate::manual::one_line;
use crate::wire::json::Json;

const MAX_DESCRIPTION_LEN: usize = 400;
/// With more optional fields than this, they are folded away.
const MAX_UNFOLDED: usize = 5;

pub struct FormView<'a> {
    pub values: &'a PostedValues,
    pub errors: &'a FieldErrors,
    /// The first control under this name gets the focus.
    pub focus: std::cell::Cell<Option<String>>,
}

/// What stands above a control.
struct Caption<'a> {
    label: &'a str,
    field: Option<&'a Field>,
}

impl FormView<'_> {
    pub fn fields(&self, fields: &[Field], parent: &str) -> Markup {
        let (required, optional): (Vec<_>, Vec<_>) = fields.iter().partition(|field| field.is_required);
        let show = |fields: &[&Field]| {
            html! { @for field in fields {
                (self.field(&field.kind, &member_name(parent, &field.name), &Caption { label: &field.name, field: Some(field) }))
            } }
        };
        html! {
            (show(&required))
            @if optional.len() <= MAX_UNFOLDED || required.is_empty() { (show(&optional)) } @else {
                @let is_in_use = optional.iter().any(|field| self.is_in_use(&member_name(parent, &field.name)));
                details.group open[is_in_use] { summary { (optional.len()) " optional fields" } div.stack { (show(&optional)) } }
            }
        }
    }

    fn is_in_use(&self, name: &str) -> bool {
        let is_growing =
            self.values.text("action").strip_prefix("add:").is_some_and(|list| list.starts_with(name));
        is_growing || self.values.has_any_under(name) || self.errors.keys().any(|key| key.starts_with(name))
    }

    fn field(&self, kind: &FieldKind, name: &str, caption: &Caption<'_>) -> Markup {
        let description =
            caption.field.map(|field| one_line(&field.description, MAX_DESCRIPTION_LEN)).unwrap_or_default();
        let error = self.errors.get(name);
        let notes = html! {
            @if !description.is_empty() || error.is_some() {
                div id={ "notes:" (name) } {
                    @if let Some(error) = error { p.field-error { (error) } }
                    @if !description.is_empty() { p.quiet.small { (foreign_text(&description)) } }
                }
            }
        };
        let title = html! {
            (foreign_text(caption.label))
            @if caption.field.is_some_and(|field| field.is_required) { " " span.required { "required" } }
        };
        let members = match kind {
            FieldKind::Object(fields) => self.fields(fields, name),
            FieldKind::List(item) => self.list(item, name, caption.label),
            _ => {
                return html! { div.field { label for=(name) { (title) } (self.control(kind, name, caption, !notes.0.is_empty())) (notes) } };
            }
        };
        html! { fieldset.stack { legend { (title) } (notes) (members) } }
    }

    fn list(&self, item: &FieldKind, name: &str, label: &str) -> Markup {
        let count = item_count(self.values, name);
        html! {
            input type="hidden" name=(count_name(name)) value=(count);
            @for index in 0..count {
                (self.field(item, &format!("{name}/{index}"), &Caption { label: &format!("Item {}", index + 1), field: None }))
            }
            div.actions {
                @if count < MAX_ITEMS {
                    button.compact name="action" value={ "add:" (name) } aria-label={ "Add an item to " (label) } { "Add an item" }
                }
                @if count > 1 { span.quiet.small { "An empty item is left out." } }
            }
        }
    }

    fn control(&self, kind: &FieldKind, name: &str, caption: &Caption<'_>, has_notes: bool) -> Markup {
        let text = self.values.text(name);
        let is_wrong = self.errors.contains_key(name);
        let (invalid, notes) = (is_wrong.then_some("true"), has_notes.then(|| format!("notes:{name}")));
        let focus = self.focus.take();
        let has_focus = focus
            .as_ref()
            .is_some_and(|focus| name.starts_with(focus) && (is_wrong || self.errors.is_empty()));
        self.focus.set(focus.filter(|_| !has_focus));
        let default = caption.field.and_then(|field| field.default.as_ref()).map(plain);
        match kind {
            FieldKind::Choice(choices) => html! {
                select id=(name) name=(name) aria-invalid=[invalid] aria-describedby=[notes] autofocus[has_focus] {
                    option value="" { @match default { Some(default) => { "Default: " (default) }, None => "Not set" } }
                    @for choice in choices { option value=(choice.text()) selected[choice.text() == text] { (plain(choice)) } }
                }
            },
            FieldKind::File { .. } => html! {
                // A browser can't put a file back into a field, so the page carries it. A new one comes later, and wins.
                @let is_kept = self.values.text(&removal_name(name)).is_empty();
                @if let Some(file_name) = self.values.json(name).and_then(|file| file.string("filename")).filter(|_| is_kept) {
                    input type="hidden" name=(name) value=(text);
                    label.check { input type="checkbox" name=(removal_name(name)); "Remove " (foreign_text(&file_name)) }
                }
                input type="file" id=(name) name=(name) aria-invalid=[invalid] aria-describedby=[notes] autofocus[has_focus];
            },
            FieldKind::Text { is_long: true } | FieldKind::Json { .. } => {
                let is_json = matches!(kind, FieldKind::Json { .. });
                let hint = if matches!(kind, FieldKind::Json { takes_text: true }) {
                    "Text, or JSON"
                } else {
                    "JSON"
                };
                let placeholder = default.or(is_json.then(|| hint.into()));
                // A browser drops the first line break after the tag.
                html! {
                    textarea.code[is_json] id=(name) name=(name) rows="3" placeholder=[placeholder] spellcheck="false"
                        aria-invalid=[invalid] aria-describedby=[notes] autofocus[has_focus] { "\n" (text) }
                }
            }
            _ => {
                let hint = match kind {
                    FieldKind::Number { is_whole: true } => Some("A whole number".into()),
                    FieldKind::Number { is_whole: false } => Some("A number".into()),
                    _ => None,
                };
                html! {
                    input id=(name) name=(name) value=(text) placeholder=[default.or(hint)] autocomplete="off" spellcheck="false"
                        aria-invalid=[invalid] aria-describedby=[notes] autofocus[has_focus];
                }
            }
        }
    }
}

/// A string without its quotes, or any other value as JSON.
fn plain(value: &Json) -> String {
    one_line(&value.as_str().filter(|text| !text.is_empty()).unwrap_or(value.text().into()), 200)
}

pub fn has_file(fields: &[Field]) -> bool {
    fn takes_file(kind: &FieldKind) -> bool {
        match kind {
            FieldKind::File { .. } => true,
            FieldKind::Object(fields) => has_file(fields),
            FieldKind::List(item) => takes_file(item),
            _ => false,
        }
    }
    fields.iter().any(|field| takes_file(&field.kind))
}
