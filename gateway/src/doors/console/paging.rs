//! Shows a long list one page at a time.

use maud::{Markup, html};

use crate::auth::login::FormParams;

const PAGE_SIZE: usize = 25;

/// The page of `items` that the query parameter `name` asks for, and the links to its neighbours. Those keep the
/// search `q`.
pub fn page_of<'a, T>(items: &'a [T], query: &FormParams, name: &str) -> (&'a [T], Markup) {
    let page_count = items.len().div_ceil(PAGE_SIZE).max(1);
    let number = query.only(name).and_then(|text| text.parse().ok()).unwrap_or(1).clamp(1, page_count);
    let shown = items.chunks(PAGE_SIZE).nth(number - 1).unwrap_or_default();
    let first = (number - 1) * PAGE_SIZE + 1;
    let link = |number: usize| {
        let mut link = url::form_urlencoded::Serializer::for_suffix(String::from("?"), 1);
        link.extend_pairs(query.only("q").map(|search| ("q", search)))
            .append_pair(name, &number.to_string())
            .finish()
    };
    let links = html! {
        @if page_count > 1 {
            div.pager {
                span.quiet.small { (first) " to " (first + shown.len() - 1) " of " (items.len()) }
                @if number > 1 { a.button.compact href=(link(number - 1)) { "Previous" } }
                @if number < page_count { a.button.compact href=(link(number + 1)) { "Next" } }
            }
        }
    };
    (shown, links)
}
