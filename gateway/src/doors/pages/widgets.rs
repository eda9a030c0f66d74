//! Small parts that several pages show.

use maud::{Markup, html};
use url::{Position, Url};

use crate::auth::accounts::{ClientIdentity, ClientSource};
use crate::config::is_loopback_redirect;
use crate::telemetry::{escape_invisible, now_ms, time_at_ms, timestamp};
use crate::wire::json::{Json, Shallow};

const MAX_BLOCK_LEN: usize = 256 << 10;

/// A name that someone else chose. It can't hide characters, or turn the text around it.
pub fn foreign_text(text: &str) -> Markup {
    html! { bdi { (escape_invisible(text)) } }
}

pub fn client_name(client: &ClientIdentity) -> Markup {
    foreign_text(if client.name.is_empty() { "an unnamed application" } else { &client.name })
}

/// Who vouches for a client's name.
pub fn client_source(client: &ClientIdentity) -> String {
    match &client.source {
        ClientSource::Configured(_) => "Registered by this gateway's operator".into(),
        ClientSource::Document(url) => format!("Published by {}", host_of(url)),
        ClientSource::Dynamic => "Not verified: it chose this name itself".into(),
    }
}

/// A URL's host, with any port. A name that is not ASCII stays in punycode, so that it can't pass for another.
pub fn host_of(url: &str) -> String {
    Url::parse(url).map(|url| url[Position::BeforeHost..Position::AfterPort].into()).unwrap_or_default()
}

/// Where a redirect URI leads, in words.
pub fn destination(redirect_uri: &str) -> String {
    match Url::parse(redirect_uri) {
        Ok(url) if is_loopback_redirect(&url) => {
            format!("This computer ({})", url.host_str().unwrap_or_default())
        }
        Ok(url) if url.scheme() != "https" => format!("The app that opens {}: links", url.scheme()),
        _ => host_of(redirect_uri),
    }
}

/// Text to copy, with a button that the script shows.
pub fn snippet(text: &str) -> Markup {
    html! {
        div.snippet {
            pre { code { (text) } }
            button.copy.compact type="button" aria-live="polite" hidden { "Copy" }
        }
    }
}

/// Text from elsewhere, with its line breaks. Only the start of a very long one is shown.
pub fn text_block(text: &str) -> Markup {
    let shown = &text[..text.floor_char_boundary(MAX_BLOCK_LEN)];
    html! {
        (whole_text_block(shown))
        @if shown.len() < text.len() { p.quiet.small { "This is the first " (shown.len() >> 10) " KiB of " (text.len() >> 10) "." } }
    }
}

fn whole_text_block(text: &str) -> Markup {
    // It may scroll, which a keyboard can do only once it has the focus.
    html! { pre.block tabindex=[(text.len() > 400 || text.lines().nth(15).is_some()).then_some(0)] { code { (escape_invisible(text)) } } }
}

pub fn json_block(json: &Json) -> Markup {
    if json.bytes().len() > MAX_BLOCK_LEN {
        text_block(json.text())
    } else {
        text_block(&readable_json(json))
    }
}

/// For what someone must see all of, before they agree to it. No part is cut, or scrolled out of sight.
pub fn whole_json_block(json: &Json) -> Markup {
    html! { pre.block.whole { code { (escape_invisible(&readable_json(json))) } } }
}

/// Indented, with every number as it was written.
pub fn readable_json(json: &Json) -> String {
    let mut text = Vec::new();
    match Shallow::new(json.clone()) {
        Ok(shallow) => shallow.write_readable(&mut text),
        Err(_) => text.extend(json.bytes()),
    }
    String::from_utf8_lossy(&text).into()
}

/// A time to the second, in UTC. The script shows it in the reader's own zone.
pub fn clock_time(unix_ms: i64) -> Markup {
    let exact = timestamp(time_at_ms(unix_ms));
    html! { time.clock datetime=(exact) title=(exact) { (exact.get(..19).unwrap_or_default().replace('T', " ")) " UTC" } }
}

pub fn tags(names: &[String]) -> Markup {
    html! { ul.tags { @for name in names { li.tag { (foreign_text(name)) } } } }
}

pub fn empty_state(title: &str, advice: Markup) -> Markup {
    html! { p.empty { strong { (title) } (advice) } }
}

/// A time as its distance from now, with the exact time on hover. 0 is never.
pub fn moment(unix_ms: i64) -> Markup {
    if unix_ms == 0 {
        return html! { span.quiet { "Never" } };
    }
    let exact = timestamp(time_at_ms(unix_ms));
    html! { time datetime=(exact) title=(exact) { (distance((unix_ms - now_ms()) / 1000)) } }
}

fn distance(seconds_ahead: i64) -> String {
    let seconds = seconds_ahead.abs();
    let (size, unit) = match seconds {
        0..60 => return if seconds_ahead > 0 { "in under a minute" } else { "just now" }.into(),
        60..3570 => (60, "minute"),
        3570..84_600 => (3600, "hour"),
        _ => (86_400, "day"),
    };
    let count = (seconds + size / 2) / size;
    let span = format!("{count} {unit}{}", if count == 1 { "" } else { "s" });
    if seconds_ahead > 0 { format!("in {span}") } else { format!("{span} ago") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_distance_is_rounded_to_its_largest_unit() {
        let said = [-5, -60, -3599, 86_399, 30 * 86_400 - 1].map(super::distance);
        assert_eq!(said, ["just now", "1 minute ago", "1 hour ago", "in 1 day", "in 30 days"]);
    }
}
