//! A page's query string, which holds its filters, its sorting and its place in a list.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use http::request::Parts;
use maud::{Markup, html};

use super::frame::with_query;

/// Longer values match nothing that a page shows.
const MAX_VALUE_LEN: usize = 1000;
const MAX_PARAMETERS: usize = 32;

#[derive(Default)]
pub struct PageQuery(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for PageQuery {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<PageQuery, Infallible> {
        let pairs = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let tidy = |text: &str| text[..text.floor_char_boundary(MAX_VALUE_LEN)].trim().to_owned();
        let pairs = pairs.map(|(name, value)| (tidy(&name), tidy(&value)));
        Ok(PageQuery(pairs.filter(|(_, value)| !value.is_empty()).take(MAX_PARAMETERS).collect()))
    }
}

impl PageQuery {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The query string with these parameters changed. An empty value removes one, and `done` is never repeated.
    pub fn changed(&self, changes: &[(&str, &str)]) -> String {
        let is_kept = |name: &str| name != "done" && changes.iter().all(|(changed, _)| *changed != name);
        let kept = self
            .0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .filter(|(name, _)| is_kept(name));
        let link = with_query(String::new(), &kept.chain(changes.iter().copied()).collect::<Vec<_>>());
        if link.is_empty() { "?".into() } else { link }
    }

    /// Lets a form keep the parameters that it has no field for.
    pub fn hidden_fields(&self, names: &[&str]) -> Markup {
        html! { @for name in names { @if let Some(value) = self.get(name) { input type="hidden" name=(name) value=(value); } } }
    }

    /// The words of `q`, in lower case.
    pub fn search(&self) -> SearchWords {
        SearchWords(self.get("q").unwrap_or_default().split_whitespace().map(str::to_lowercase).collect())
    }

    /// The field for `q`.
    pub fn search_field(&self, label: &str) -> Markup {
        html! { input type="search" name="q" value=[self.get("q")] aria-label=(label) placeholder=(label); }
    }
}

pub struct SearchWords(Vec<String>);

impl SearchWords {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each word is in one of the texts.
    pub fn are_all_in(&self, texts: &[&str]) -> bool {
        self.is_empty() || {
            let text = texts.join("\n").to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }
}
