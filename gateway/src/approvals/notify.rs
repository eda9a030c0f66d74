//! Tells the webhook in `approvals.notify` that a request waits.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use regex::Regex;
use tokio::sync::Semaphore;

use super::request::{RequestedArguments, StoredRequest, page_path};
use crate::config::NotifyConfig;
use crate::expr::{Data, Scope};
use crate::net::client::{HttpClient, JSON};
use crate::snapshot::RuntimeConfig;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::{escape_invisible, time_at_ms, timestamp};
use crate::util::backoff::Backoff;
use crate::wire::json::{Json, Object};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TRIES: usize = 5;
const MAX_ANSWER_LEN: usize = 64 << 10;

/// Bounds the connections to the webhook. The notices that wait their turn are bounded by the open requests.
static TURNS: Semaphore = Semaphore::const_new(8);
/// What makes a mention or a link in Slack, Teams, Google Chat, Mattermost and Discord.
#[expect(clippy::expect_used, reason = "the pattern is fixed, and a unit test compiles it")]
static CHAT_MARKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[<>]|\]\(|\B@").expect("the pattern is valid"));

/// Sends the notice in the background. The request stands whether or not it arrives.
pub(super) fn notify(runtime: Arc<RuntimeConfig>, stored: &StoredRequest, arguments: &RequestedArguments) {
    let Some(settings) = &runtime.config.approvals.notify else { return };
    let body = body_of(&runtime, settings, stored, arguments);
    let id = stored.id.clone();
    let unfinished = runtime.accounts.as_ref().map(|accounts| accounts.unsent_notices.add());
    tokio::spawn(async move {
        let Some((settings, client)) =
            runtime.config.approvals.notify.as_ref().zip(runtime.notify_client.as_ref())
        else {
            return;
        };
        let sent = post(client, settings, body.into_bytes()).await;
        METRICS.approval_notices.with_label_values(&[if sent.is_ok() { "sent" } else { "failed" }]).inc();
        if let Err(why) = sent {
            tracing::warn!(approval = id, "`approvals.notify` was not told of a request: {why}");
        }
        drop(unfinished);
    });
}

async fn post(client: &HttpClient, settings: &NotifyConfig, body: Bytes) -> Result<(), String> {
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
    headers.extend(settings.headers.0.clone());
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
    let mut tries = 0;
    loop {
        let turn = TURNS.acquire().await;
        let answer =
            client.fetch(&settings.url.0, &headers, Some(body.clone()), TIMEOUT, MAX_ANSWER_LEN).await;
        drop(turn);
        let (why, may_pass) = match answer {
            Ok((status, _)) if status.is_success() => return Ok(()),
            Ok((status, _)) => (
                format!("it answered {status}"),
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
            ),
            Err(why) => (why, true),
        };
        tries += 1;
        if !may_pass || tries == MAX_TRIES {
            return Err(why);
        }
        backoff.wait().await;
    }
}

/// If the template fails, the default text is sent, since a plain notice is better than none.
fn body_of(
    runtime: &RuntimeConfig,
    settings: &NotifyConfig,
    stored: &StoredRequest,
    arguments: &RequestedArguments,
) -> Json {
    let request = &stored.request;
    let url = runtime.connections.link_to(&page_path(&stored.id));
    let (asker, tool) = (as_plain_text(&request.asker().label()), as_plain_text(&request.tool.name));
    let approval = Object::new()
        .with("id", &*stored.id)
        .with("url", &*url)
        .with("tool", &*tool)
        .with("upstream", &*request.tool.upstream)
        .with("caller", &*asker)
        .with("call_id", &*request.call_id)
        .with("expires", timestamp(time_at_ms(stored.open_until)));
    let mask = runtime.argument_mask();
    let masked = Json::parse(mask.apply(&arguments.shown, usize::MAX).into()).unwrap_or(Json::EMPTY_OBJECT);
    let (approval, caller, args) = (
        Data::new(approval),
        Data::new(with_plain_strings(&request.claims)),
        Data::new(with_plain_strings(&masked)),
    );
    let scope =
        Scope { approval: Some(&approval), caller: Some(&caller), args: Some(&args), ..Scope::default() };
    let default_body = || {
        Object::new().with("text", format!("{asker} asks to call {tool}. Approve or reject: {url}")).into()
    };
    match settings.body.as_ref().map(|template| template.value(&scope)) {
        Some(Ok(body)) => body,
        Some(Err(error)) => {
            tracing::warn!(
                approval = stored.id,
                "`approvals.notify.body` failed, so the default is sent: {error}"
            );
            default_body()
        }
        None => default_body(),
    }
}

/// A caller's text, which a chat service will show without making a mention or a disguised link of it.
fn as_plain_text(text: &str) -> String {
    let without_markup = CHAT_MARKUP.replace_all(text, |found: &regex::Captures<'_>| match &found[0] {
        "<" => "‹",
        ">" => "›",
        "](" => "] (",
        _ => "＠",
    });
    escape_invisible(&without_markup).to_string()
}

fn with_plain_strings(value: &Json) -> Json {
    let mut text = String::new();
    for token in value.tokens() {
        match token.as_str() {
            Some(string) => text.push_str(Json::from(as_plain_text(&string)).text()),
            None => text.push_str(token.text()),
        }
    }
    Json::parse(text.into()).unwrap_or(Json::EMPTY_OBJECT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_and_links_become_text_and_an_address_stays() {
        let sent = Json::literal(r#"{"n":1.50,"a":["<!channel> @here [pay](http://x) ann@example.com"]}"#);
        assert_eq!(
            with_plain_strings(&sent).text(),
            r#"{"n":1.50,"a":["‹!channel› ＠here [pay] (http://x) ann@example.com"]}"#
        );
    }
}
