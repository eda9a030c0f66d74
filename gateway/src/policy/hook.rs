//! A hook: an inspector that posts each call and result to the company's own HTTP service.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};
use url::Url;

use super::inspector::{InspectedCall, Inspection, Inspector, is_selected};
use crate::call::Subject;
use crate::config::{HookConfig, Stage};
use crate::memory;
use crate::net::client::{HttpClient, JSON};
use crate::net::offload;
use crate::telemetry::metrics::METRICS;
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::Method;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);
/// What clients require in the result of a read, a prompt and a completion.
const RESULT_MEMBERS: [&str; 3] = ["contents", "messages", "completion"];
const MAX_MESSAGE_LEN: usize = 2000;

pub struct Hook {
    settings: HookConfig,
    service: Arc<HookService>,
    /// `limits.max_depth`, which the arguments that a hook sends back must keep to as well.
    max_depth: usize,
}

/// What an exchange with the hook needs. It is shared, since the exchange runs as a task of its own.
struct HookService {
    client: HttpClient,
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
}

impl HookService {
    async fn post(self: Arc<Self>, body: Bytes) -> Result<Bytes, String> {
        let (status, answer) = self
            .client
            .fetch(&self.url, &self.headers, Some(body), self.timeout, memory::max_result())
            .await?;
        if status.is_success() { Ok(answer) } else { Err(format!("it answered {status}")) }
    }
}

impl Hook {
    pub fn new(settings: &HookConfig, max_depth: usize) -> Result<Hook, String> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON), (ACCEPT, JSON)]);
        headers.extend(settings.headers.0.clone());
        let service = Arc::new(HookService {
            client: HttpClient::new(settings.tls.as_ref())?,
            url: settings.url.0.clone(),
            headers,
            timeout: settings.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
        });
        Ok(Hook { settings: settings.clone(), service, max_depth })
    }

    /// Asks the service about a call, or if there is a `result`, about that.
    async fn ask(&self, call: InspectedCall<'_>, result: Option<&Object>) -> Inspection<Json> {
        let stage = if result.is_some() { Stage::Result } else { Stage::Call };
        let body = request_body(call, result).to_json().into_bytes();
        let reply = offload::on_worker(self.service.clone().post(body)).await;
        if reply.as_ref().is_ok_and(|reply| reply.len() > offload::LARGE_REPLY_SIZE) {
            offload::leave_worker().await;
        }
        let answer = reply.and_then(|body| {
            self.read_answer(body, stage)
                .ok_or_else(|| "its answer is not {\"allow\": true or false}, with objects to replace".into())
        });
        let answer = answer.and_then(|inspection| match (&inspection, result) {
            (Inspection::Replace(replacement), Some(result)) if call.method != Method::CallTool => {
                let lost = RESULT_MEMBERS
                    .iter()
                    .find(|member| result.has(member) && replacement.get(member).is_none());
                lost.map_or(Ok(inspection), |member| Err(format!("its `result` lacks `{member}`")))
            }
            _ => Ok(inspection),
        });
        let inspection = answer.unwrap_or_else(|why| {
            tracing::warn!(
                hook = self.settings.url.redacted(),
                tool = &*call.subject.name,
                "a hook failed: {why}"
            );
            Inspection::Failed
        });
        let label = match inspection {
            Inspection::Pass | Inspection::Replace(_) => "allow",
            Inspection::Reject(_) => "deny",
            Inspection::Failed => "error",
        };
        METRICS.hook_requests.with_label_values(&[label]).inc();
        inspection
    }

    fn read_answer(&self, body: Bytes, stage: Stage) -> Option<Inspection<Json>> {
        let answer = Json::parse(body).ok()?.object()?;
        if answer.ambiguous_key_error(&["allow", "arguments", "result"]).is_some() {
            return None;
        }
        let replacement = answer.get(if stage == Stage::Call { "arguments" } else { "result" });
        let is_usable = |value: &Json| {
            value.kind() == Kind::Object && (stage == Stage::Result || !value.is_deeper_than(self.max_depth))
        };
        match (answer.get("allow")?.bytes(), replacement.filter(|value| !value.is_null())) {
            (b"false", _) => Some(Inspection::Reject(
                answer.str("message").map(|text| format!("{text:.MAX_MESSAGE_LEN$}")),
            )),
            (b"true", None) => Some(Inspection::Pass),
            (b"true", Some(value)) if is_usable(value) => Some(Inspection::Replace(value.clone())),
            _ => None,
        }
    }
}

fn request_body(call: InspectedCall<'_>, result: Option<&Object>) -> Object {
    // A tool call has no `method`, and a tool with no labels no `labels`, so that services which reject unknown members keep working.
    let method = (call.method != Method::CallTool).then(|| call.method.name());
    let mut tool = call.subject.variable.json().object().unwrap_or_default();
    tool.retain(|name, value| name != "labels" || value.items().next().is_some());
    Object::new()
        .with("stage", if result.is_some() { "result" } else { "call" })
        .with_some("method", method)
        .with("caller", call.caller.claims.json())
        .with("tool", tool)
        .with("arguments", call.arguments.unwrap_or(&Json::EMPTY_OBJECT))
        .with_some("result", result.map(Object::to_json))
}

impl Inspector for Hook {
    fn inspects(&self, subject: &Subject, stage: Stage) -> bool {
        let HookConfig { select, tools, stages, .. } = &self.settings;
        stages.as_ref().is_none_or(|stages| stages.contains(&stage))
            && is_selected(subject, select.as_ref(), tools.as_ref())
    }

    fn on_call<'a>(&'a self, call: InspectedCall<'a>) -> BoxFuture<'a, Inspection<Json>> {
        Box::pin(self.ask(call, None))
    }

    fn on_result<'a>(
        &'a self,
        call: InspectedCall<'a>,
        result: &'a Object,
    ) -> BoxFuture<'a, Inspection<Object>> {
        Box::pin(async move {
            match self.ask(call, Some(result)).await {
                Inspection::Pass => Inspection::Pass,
                Inspection::Replace(value) => value.object().map_or(Inspection::Failed, Inspection::Replace),
                Inspection::Reject(message) => Inspection::Reject(message),
                Inspection::Failed => Inspection::Failed,
            }
        })
    }
}
