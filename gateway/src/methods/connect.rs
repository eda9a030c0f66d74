//! Asks a client with URL elicitation to have its user connect an account, and lets the call go on once they have.
//!
//! Nothing has run by then, so the request is simply served again, under the config of that time. For a client that
//! answers in rounds nothing is kept meanwhile, and its next request may come to any replica.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::call::{CallResult, Code, ConnectionNeed, Failure, Outcome, Ran, Request};
use crate::cluster::Cluster;
use crate::pipeline::CallContext;
use crate::pipeline::request_state::RequestState;
use crate::util::crypto::random_id;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{Method, Question};

/// How often a waiting call looks at what this replica knows of the connection, which takes no query.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const QUESTION_KEY: &str = "connect";
/// How often one call asks its user to connect: for an account, for a further scope, and for a fallback.
pub const MAX_CONNECT_QUESTIONS: usize = 3;

/// A call that is past its first round has run in part, so it must not be started again once the user has connected.
pub fn after_earlier_rounds(request: &Request, failure: Failure) -> Failure {
    let is_later_round = request.continuation.state.is_some();
    if is_later_round && failure.code == Code::ConnectionRequired {
        failure.after_earlier_request()
    } else {
        failure
    }
}

/// The need that a call has ended in, if its client can be asked about it.
pub fn askable_need(request: &Request, result: &CallResult) -> Option<ConnectionNeed> {
    let failure = result.as_ref().err().filter(|failure| failure.ran == Ran::CertainlyNot)?;
    let need = failure.connection.as_ref()?;
    let can_wait = matches!(request.method, Method::CallTool | Method::GetPrompt | Method::ReadResource);
    (can_wait && need.url.is_some() && request.client.capabilities.lacks(&question(need)).is_none())
        .then(|| need.clone())
}

fn question(need: &ConnectionNeed) -> Question {
    let message = match need.insufficient_account {
        Some(_) => format!("Connect your {} account again, so that this request can go on.", need.upstream),
        None => format!("Connect your {} account, so that this request can go on.", need.upstream),
    };
    let params =
        Object::new().with("mode", "url").with("message", message).with_some("url", need.url.as_deref());
    Question { method: Question::ELICIT, params }
}

/// The result that puts the question to a client that answers in rounds.
pub fn as_round(request: &Request, cluster: &Cluster, need: ConnectionNeed) -> Outcome {
    let questions = Object::new().with(QUESTION_KEY, question(&need).to_input_request());
    let state = RequestState::Connecting(need).seal(request, cluster);
    Outcome::NeedsInput { questions: Some(questions.into()), state: Some(state), rest: Object::new() }
}

/// If the request answers `as_round`, makes it a first request again, and gives the need and whether the user agreed.
pub fn take_answer(request: &mut Request, cluster: &Cluster) -> Option<(ConnectionNeed, bool)> {
    let Ok(Some(RequestState::Connecting(need))) = RequestState::of(request, cluster) else { return None };
    request.continuation.state = None;
    let action =
        request.continuation.answers.take().and_then(|answers| answers.at(&[QUESTION_KEY, "action"]));
    Some((need, action.is_some_and(|action| action.is_str("accept"))))
}

/// Asks a client that can be sent a request, and waits. Returns whether the user has connected.
pub async fn ask(context: &CallContext, need: &ConnectionNeed) -> bool {
    let (request, id) = (&context.request, random_id());
    let mut question = question(need);
    question.params.set("elicitationId", &*id);
    // The answer may go to another replica, so the connection is watched for meanwhile.
    let mut connecting = pin!(wait(context, need));
    let is_connected = tokio::select! {
        biased;
        answer = request.ask(question) => {
            let action = answer.ok().and_then(Result::ok).and_then(|answer| answer.get("action").cloned());
            action.as_ref().is_some_and(|action: &Json| action.is_str("accept")) && connecting.await
        }
        is_connected = &mut connecting => is_connected,
    };
    if is_connected {
        request.events.notify("notifications/elicitation/complete", Object::new().with("elicitationId", id));
    }
    is_connected
}

/// Waits up to `limits.max_ask`. Returns whether the user has connected.
pub async fn wait(context: &CallContext, need: &ConnectionNeed) -> bool {
    let is_met = async || {
        let snapshot = context.services.snapshots.current();
        match snapshot.routes().named(&need.upstream).and_then(|route| route.outbound.connections.as_ref()) {
            Some(connections) => connections.is_met(need, &context.request.caller).await,
            // A reload has taken the need away.
            None => true,
        }
    };
    let connecting = timeout(context.request.client.ask_timeout, async {
        while !is_met().await {
            sleep(POLL_INTERVAL).await;
        }
    });
    matches!(context.services.draining.run_until_cancelled(connecting).await, Some(Ok(())))
}

/// Refuses a call whose key or token has been revoked while it waited.
pub async fn check_sign_in(context: &CallContext) -> Result<(), Failure> {
    if context.has_sign_in_ended().await? {
        let advice = "Your API key or sign-in was changed or revoked while the user was connecting, so nothing was run. Call again.";
        return Err(Failure::new(Code::Denied, advice));
    }
    Ok(())
}

pub fn declined(need: &ConnectionNeed) -> Failure {
    let url = need.url.as_deref().unwrap_or_default();
    let advice = format!(
        "The user did not connect their `{}` account, so nothing was run. If they want to, they can at {url}",
        need.upstream
    );
    let mut failure = Failure::new(Code::ConnectionRequired, advice);
    failure.connection = Some(need.clone());
    failure
}
