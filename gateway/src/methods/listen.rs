//! `subscriptions/listen`, and a session's GET stream: notifications of changes to lists, resources and tasks.
//! A client hears only of what it may see.
//!
//! A stream may stay open for days. So between changes it holds no snapshot, and the work that it does only now
//! and then is boxed, to keep its future small.

use std::any::Any;
use std::collections::HashMap;
use std::future::pending;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use indexmap::IndexSet;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{sleep, timeout};

use super::lists::list_digest;
use super::subscriptions::{MAX_SUBSCRIPTIONS, watch_resource};
use super::unnamed::invoke_without_entry;
use super::watched_tasks::WatchedTasks;
use crate::call::{CallResult, Code, Failure, Outcome, Request};
use crate::deferred::Deferred;
use crate::net::offload;
use crate::pipeline::{CallContext, Origin, Record, Services, filter_stream};
use crate::snapshot::{RuntimeConfig, SnapshotEvent};
use crate::upstreams::Watch;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, tasks};

const JOB_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Keeps a subscription open at its upstreams until it is dropped.
type SubscriptionGuard = Box<dyn Any + Send + Sync>;

/// What one stream listens for.
struct ListenStream {
    services: Arc<Services>,
    request: Arc<Request>,
    /// The lists that the client listens to, each with its `list_digest` at the last check.
    lists: Vec<(ListKind, u64)>,
    /// The resource subscriptions of a stateless stream, by URI. A session keeps its own in `Session::subscriptions`.
    resources: HashMap<String, SubscriptionGuard>,
    /// The config that the subscriptions were made under.
    subscribed_under: Weak<RuntimeConfig>,
    tasks: WatchedTasks,
}

/// Serves one stream. Its first event says which notifications were granted. The stream ends when the caller's token
/// expires, the session ends, or the gateway stops.
pub async fn listen(context: CallContext, deferred: &Deferred, record: &mut Record) -> CallResult {
    let changes = context.services.snapshots.subscribe();
    let services = context.services.clone();
    let request = context.request.clone();
    let mut stream = ListenStream::new(&context);
    Box::pin(stream.open(context, deferred, record)).await?;
    let token_expired = async {
        match request.caller.expires {
            Some(expiry) => sleep(expiry.duration_since(SystemTime::now()).unwrap_or_default()).await,
            None => pending().await,
        }
    };
    let session_ended = async {
        match &request.client.session {
            Some(session) => session.ended.cancelled().await,
            None => pending().await,
        }
    };
    // A revocation may have come between the sign-in and the subscription.
    let listening = async {
        if !Box::pin(stream.is_revoked()).await {
            stream.run(changes).await;
        }
    };
    tokio::select! {
        () = listening => {}
        () = token_expired => {}
        () = session_ended => {}
        () = services.draining.cancelled() => {}
    }
    Ok(Outcome::Result(Object::new()))
}

impl ListenStream {
    fn new(context: &CallContext) -> ListenStream {
        ListenStream {
            services: context.services.clone(),
            request: context.request.clone(),
            lists: Vec::new(),
            resources: HashMap::new(),
            subscribed_under: Weak::new(),
            tasks: WatchedTasks::default(),
        }
    }

    async fn open(
        &mut self,
        mut context: CallContext,
        deferred: &Deferred,
        record: &mut Record,
    ) -> CallResult {
        context.wait_until_settled().await;
        self.subscribed_under = Arc::downgrade(&context.snapshot.runtime);
        filter_stream(&context);
        let opening = async {
            let granted = self.subscribe_to_wanted(&context, deferred).await?;
            self.request.events.acknowledge(Object::new().with("notifications", granted));
            if self.request.client.session.is_some() {
                // A reload may have come while the session had no stream.
                self.renew_subscriptions(&self.renewal_context()).await;
            }
            Ok(Outcome::Result(Object::new()))
        };
        invoke_without_entry(&context, record, Box::pin(opening)).await
    }

    /// Gives what was granted, in the shape of the request's `notifications`.
    async fn subscribe_to_wanted(
        &mut self,
        context: &CallContext,
        deferred: &Deferred,
    ) -> Result<Object, Failure> {
        let wanted = context.request.params.object("notifications");
        let wanted = wanted
            .ok_or_else(|| Failure::invalid_params("Say what to listen for in params.notifications."))?;
        if wanted.has("taskIds") && !context.request.client.capabilities.has_tasks() {
            return Err(Failure::protocol(Code::InvalidArguments, tasks::undeclared_error()));
        }
        let items =
            |key| wanted.get(key).map(|list| list.items().take(MAX_SUBSCRIPTIONS).collect::<Vec<_>>());
        let mut granted = Object::new();

        let is_wanted = |kind: &ListKind| wanted.get(kind.listen_flag()).is_some_and(Json::is_true);
        let kinds: Vec<_> = ListKind::ALL.into_iter().filter(is_wanted).collect();
        let view = context.full_view(&kinds).await;
        for kind in kinds {
            self.lists.push((kind, list_digest(&view, kind)));
            granted.set(kind.listen_flag(), true);
        }
        if let Some(uris) = items("resourceSubscriptions") {
            let uris: IndexSet<String> =
                uris.iter().filter_map(|uri| uri.as_str().map(String::from)).collect();
            let subscribed = join_all(uris.iter().map(|uri| subscribe(context, uri))).await;
            let mut granted_uris = Vec::new();
            for (uri, watches) in uris.into_iter().zip(subscribed) {
                if let Ok(watches) = watches {
                    granted_uris.push(Json::from(&*uri));
                    self.resources.insert(uri, Box::new(watches));
                }
            }
            granted.set("resourceSubscriptions", Json::array(&granted_uris));
        }
        if let Some(ids) = items("taskIds") {
            self.tasks = WatchedTasks::start(context, &deferred.jobs, ids).await;
            granted.set("taskIds", self.tasks.ids());
        }
        Ok(granted)
    }

    /// Notifies the client of changes. It returns when a reload makes the caller's credentials invalid.
    async fn run(&mut self, mut changes: Receiver<SnapshotEvent>) {
        loop {
            let change = if self.tasks.has_jobs() {
                Box::pin(timeout(JOB_POLL_INTERVAL, changes.recv())).await.ok()
            } else {
                Some(changes.recv().await)
            };
            match change {
                None => Box::pin(self.poll_jobs()).await,
                Some(Ok(SnapshotEvent::CallerCatalog(caller_id))) if caller_id != self.request.caller.id => {}
                Some(Ok(SnapshotEvent::Connection(Some(caller_id))))
                    if caller_id != self.request.caller.id => {}
                Some(Ok(SnapshotEvent::SignIns)) => {
                    if Box::pin(self.is_revoked()).await {
                        return;
                    }
                }
                Some(Err(RecvError::Closed)) => return,
                Some(change) => {
                    // Subscriptions were made as the earlier account, so they are made again as after a reload.
                    let may_be_connection = matches!(change, Ok(SnapshotEvent::Connection(_)) | Err(_));
                    if may_be_connection && !self.services.snapshots.current().connect_catalogs.is_empty() {
                        self.subscribed_under = Weak::new();
                    }
                    if Box::pin(self.catch_up()).await.is_break() {
                        return;
                    }
                }
            }
        }
    }

    async fn is_revoked(&self) -> bool {
        self.request.caller.is_revocable && !self.services.snapshots.still_signs_in(&self.request).await
    }

    /// The stream's request under the current snapshot.
    fn renewal_context(&self) -> CallContext {
        let snapshot = self.services.snapshots.current();
        CallContext {
            services: self.services.clone(),
            snapshot,
            request: self.request.clone(),
            origin: Origin::Renewal,
        }
    }

    async fn poll_jobs(&mut self) {
        self.tasks.poll_jobs(&self.renewal_context()).await;
    }

    /// Brings the stream up to date with the current snapshot. It breaks if the caller is no longer signed in.
    async fn catch_up(&mut self) -> ControlFlow<()> {
        // Every stream is woken at once, and together they would hold the worker for seconds.
        offload::leave_worker().await;
        let context = self.renewal_context();
        let runtime = &context.snapshot.runtime;
        let was_reloaded = self.subscribed_under.as_ptr() != Arc::as_ptr(runtime);
        let headers = &self.request.client.headers;
        // A stream that has lagged may have missed a revocation. A stdio client has no headers, and no sign-in to lose.
        if (was_reloaded || self.request.caller.is_revocable)
            && !headers.is_empty()
            && !runtime.authenticator.is_still_valid(&self.request.caller, headers).await
        {
            return ControlFlow::Break(());
        }
        self.notify_of_changed_lists(&context).await;
        if was_reloaded {
            self.subscribed_under = Arc::downgrade(runtime);
            filter_stream(&context);
            self.tasks.drop_denied(&context);
            self.renew_subscriptions(&context).await;
        }
        ControlFlow::Continue(())
    }

    async fn notify_of_changed_lists(&mut self, context: &CallContext) {
        let request = &self.request;
        let kinds: Vec<_> = self.lists.iter().map(|(kind, _)| *kind).collect();
        let view = context.full_view(&kinds).await;
        // Resources and templates share one notification.
        let mut notifications = IndexSet::new();
        for (kind, known_digest) in &mut self.lists {
            let digest = list_digest(&view, *kind);
            if std::mem::replace(known_digest, digest) != digest {
                notifications.insert(kind.change_notification());
            }
        }
        // Of a session's streams, only the newest is told.
        let session = request.client.session.as_ref();
        if session.is_none_or(|session| session.stream().is_some_and(|newest| Arc::ptr_eq(&newest, request)))
        {
            for notification in notifications {
                request.events.notify(notification, Object::new());
            }
        }
    }

    /// Subscribes anew, since a reload may have replaced the upstream. The old subscription is dropped only once
    /// there is a new one, so that no update is missed.
    async fn renew_subscriptions(&mut self, context: &CallContext) {
        let session = self.request.client.session.clone();
        let mut uris: Vec<String> = self.resources.keys().cloned().collect();
        if let Some(session) = &session {
            uris.extend(session.subscriptions.lock().keys().cloned());
        }
        for uri in uris {
            let guard: SubscriptionGuard = match subscribe(context, &uri).await {
                Ok(watches) => Box::new(watches),
                // The URI is kept with an empty guard, in case a later reload allows it again.
                Err(failure)
                    if matches!(
                        failure.code,
                        Code::NotFound | Code::Denied | Code::InsufficientScope | Code::ConnectionRequired
                    ) =>
                {
                    Box::new(())
                }
                Err(_) => {
                    // This makes the next change look like a reload, so the subscription is tried again then.
                    self.subscribed_under = Weak::new();
                    continue;
                }
            };
            let replaced = match &session {
                Some(session) => {
                    session.subscriptions.lock().get_mut(&uri).map(|old| std::mem::replace(old, guard))
                }
                None => self.resources.insert(uri, guard),
            };
            drop(replaced);
        }
    }
}

/// Each of a stream's URIs is judged and recorded as a `resources/subscribe` of its own.
async fn subscribe(context: &CallContext, uri: &str) -> Result<Vec<Watch>, Failure> {
    let mut record = Record::start_as(context, Method::Subscribe);
    record.set_name(uri, None);
    let watches = watch_resource(context, uri, &mut record).await;
    record.finish(&mut watches.as_ref().map(|_| Outcome::Result(Object::new())).map_err(Failure::clone));
    watches
}
