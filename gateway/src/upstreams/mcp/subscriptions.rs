//! Subscriptions to a resource or a task: one with the server for each, however many clients listen.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::connection_handle::ConnectionHandle;
use super::connection_pool::{ConnectionPool, ConnectionUse};
use super::exchange;
use super::listening::{ReconnectBackoff, listen};
use super::subscribers::{ServerSubscription, Sink, SubscribeOutcome, Topic};
use crate::call::{Blame, Code, Failure, Request};
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

/// How long a server has to answer a subscribe or an unsubscribe.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(10);

/// One client's share in a subscription, which ends when this is dropped.
pub struct Watch {
    handle: Arc<ConnectionHandle>,
    topic: Topic,
    subscriber_id: u64,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.handle.owner.subscribers.remove(&self.topic, self.subscriber_id);
    }
}

pub async fn subscribe(
    pool: &ConnectionPool,
    request: &Arc<Request>,
    topic: Topic,
    sink: Sink,
) -> Result<Watch, Failure> {
    let identity = pool.server.outbound.connected_identity(request).await?;
    let handle = pool.get_or_add(&identity, ConnectionUse::Subscription(request))?;
    handle.owner.record_use(identity, Some(request));
    let subscribe_at_server = || {
        let (report, outcome) = watch::channel(None);
        let stop = CancellationToken::new();
        tokio::spawn(keep_subscribed(Arc::downgrade(&handle), topic.clone(), report, stop.clone()));
        ServerSubscription { outcome, _stop_on_drop: stop.drop_guard() }
    };
    let Some((subscriber_id, mut outcome)) = handle.owner.subscribers.add(&topic, sink, subscribe_at_server)
    else {
        let advice = "The service behind this has too many subscriptions. End some, and try again.";
        return Err(Failure::new(Code::Unavailable, advice));
    };
    let watch = Watch { handle, topic, subscriber_id };
    match timeout(SUBSCRIBE_TIMEOUT, async { outcome.wait_for(Option::is_some).await.ok()?.clone() }).await {
        Ok(Some(outcome)) => outcome.map(|()| watch),
        _ => Err(Failure::unreachable("it did not take a subscription in time")),
    }
}

/// Subscribes again on each new connection until `stop`, and then unsubscribes.
async fn keep_subscribed(
    handle: Weak<ConnectionHandle>,
    topic: Topic,
    report: watch::Sender<SubscribeOutcome>,
    stop: CancellationToken,
) {
    let mut last_connection = None;
    let resubscribing = async {
        let mut backoff = ReconnectBackoff::new();
        while let Some(handle) = handle.upgrade() {
            let ended = match handle.connect().await.map(|connection| connection.unowned()) {
                Ok(connection) => {
                    hold_subscription(last_connection.insert(connection), &topic, &report).await
                }
                Err(failure) => Err(failure),
            };
            if let Err(failure) = ended
                && failure.blame != Blame::Stale
            {
                report.send_modify(|outcome| {
                    outcome.get_or_insert(Err(failure));
                });
            }
            drop(handle);
            backoff.wait(None).await;
        }
    };
    stop.run_until_cancelled(resubscribing).await;
    if let Some(connection) = last_connection {
        unsubscribe(&connection, &topic).await;
    }
}

/// Subscribes, and waits until the server or the connection ends the subscription.
async fn hold_subscription(
    connection: &Arc<Connection>,
    topic: &Topic,
    report: &watch::Sender<SubscribeOutcome>,
) -> Result<(), Failure> {
    let report_accepted = || drop(report.send_replace(Some(Ok(()))));
    let filter = |key, name: &str| Object::new().with(key, Json::array(&[name.into()]));
    let answer = match topic {
        Topic::Resource(uri) if connection.revision().has_sessions() => {
            let in_order = connection.owner.subscribers.request_order.lock().await;
            let params = Object::new().with("uri", uri.as_str());
            let answer = exchange::send_internal(connection, Method::Subscribe, params, None).await?;
            drop(in_order);
            if answer.is_ok() {
                report_accepted();
                connection.closed.cancelled().await;
            }
            answer
        }
        Topic::Resource(uri) => {
            listen(connection, filter("resourceSubscriptions", uri), report_accepted).await?
        }
        Topic::Task(id) => listen(connection, filter("taskIds", id), report_accepted).await?,
    };
    answer.map(drop).map_err(|error| Failure::protocol(Code::RpcError, error))
}

/// Sends `resources/unsubscribe`, unless the topic has a new subscriber by now. Only a revision with sessions needs
/// it: a `subscriptions/listen` is cancelled by being dropped.
async fn unsubscribe(connection: &Arc<Connection>, topic: &Topic) {
    let Topic::Resource(uri) = topic else { return };
    if !connection.is_open() || !connection.revision().has_sessions() {
        return;
    }
    let subscribers = &connection.owner.subscribers;
    let _in_order = subscribers.request_order.lock().await;
    if !subscribers.has_topic(topic) {
        let params = Object::new().with("uri", uri.as_str());
        let unsubscribing = exchange::send_internal(connection, Method::Unsubscribe, params, None);
        let _ = timeout(SUBSCRIBE_TIMEOUT, unsubscribing).await;
    }
}
