//! The gateway as its doors see it: `begin` takes any request, and hands it to its method.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use http::HeaderMap;
use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::cache::{ResultCache, invalidate_with_fallbacks};
use crate::call::{CallResult, Caller, ConnectionNeed, Reply, Request, boxed};
use crate::cluster::{Cluster, ClusterMessage, ReceivedMessage};
use crate::deferred::{Deferred, Exchange, resume_for_replica};
use crate::kept_results::KeptResults;
use crate::methods::explain::{self, Explanation, OwnCatalogs};
use crate::methods::{
    completions, connect, initialize, listen, lists, prompts, resources, skills, subscriptions, tasks, tools,
    unnamed,
};
use crate::pipeline::capacity::{self, Capacity};
use crate::pipeline::{CallContext, Origin, Record, Services};
use crate::policy::SeenStore;
use crate::search::Search;
use crate::snapshot::{CallerCatalogs, Snapshot, SnapshotEvent, Snapshots};
use crate::tools::update_search_index;
use crate::upstreams::Identity;
use crate::util::fair_counter::FairCounter;
use crate::util::state_dir::StateDir;
use crate::wire::json::Object;
use crate::wire::revision::Method;

/// How long a client's `notifications/roots/list_changed` waits for the upstreams to take it.
const ROOTS_NOTIFY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long shutdown waits for the calls that it has cancelled to end.
const CUT_OFF_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Gateway {
    pub cluster: Arc<Cluster>,
    /// Cancelled when the gateway starts to stop.
    pub draining: CancellationToken,
    pub capacity: Capacity,
    services: Arc<Services>,
    deferred: Deferred,
}

impl Gateway {
    pub fn new(snapshot: Snapshot, cluster: Arc<Cluster>, state: StateDir) -> Arc<Gateway> {
        let cache = ResultCache::new(snapshot.config().cache.max_size.0);
        let snapshots = Arc::new(Snapshots::new(snapshot));
        let draining = CancellationToken::new();
        let services = Arc::new(Services {
            caller_catalogs: CallerCatalogs::new(snapshots.clone()),
            snapshots,
            cluster: cluster.clone(),
            cache,
            search: Search::new(state),
            kept_results: KeptResults::new(cluster.clone()),
            seen: SeenStore::new(cluster.clone()),
            running_scripts: FairCounter::default(),
            cutting_off: Default::default(),
            draining: draining.clone(),
            nested_calls: Box::new(tools::NestedToolCalls),
        });
        let deferred = Deferred::new(&services);
        Arc::new(Gateway { cluster, draining, capacity: Capacity::default(), services, deferred })
    }

    /// Starts a request's `Record` (its metrics, audit line and span), and returns the `Exchange` that the door polls
    /// to run it. `snapshot` is the one that the door authenticated the caller with.
    pub fn begin(self: &Arc<Self>, snapshot: Arc<Snapshot>, mut request: Request) -> Exchange {
        let may_be_connecting = request.continuation.state.is_some() && snapshot.config().connects_users();
        let connecting = may_be_connecting
            .then(|| connect::take_answer(&mut request, &self.cluster).map(Box::new))
            .flatten();
        let (admission, refusal) = match self.capacity.admit(&request, &snapshot.config().limits) {
            Ok(admission) => (Some(admission), None),
            Err(refusal) => (None, Some(refusal)),
        };
        let context = self.context(snapshot, request, Origin::Direct);
        let request = context.request.clone();
        let mut record = Record::start(&context);
        let gateway = self.clone();
        let running = boxed(|| async move {
            let request = context.request.clone();
            let mut result = match (refusal, connecting) {
                (Some(refusal), _) => Err(refusal),
                (None, Some(answer)) => {
                    Box::pin(gateway.serve_after_answer(context, *answer, &mut record)).await
                }
                (None, None) => match gateway.serve(context, &mut record).await {
                    Err(failure) if failure.connection.is_some() => {
                        Box::pin(gateway.ask_to_connect(&request, Err(failure), &mut record)).await
                    }
                    result => result,
                },
            };
            capacity::hand_over(&request, &mut result);
            record.finish(&mut result);
            result
        });
        Exchange::new(Reply::new(request, running), &self.deferred.suspended, admission)
    }

    /// Dispatches on the method. Each future is boxed separately, so that a small one doesn't take the memory of the
    /// largest.
    fn serve<'a>(&'a self, context: CallContext, record: &'a mut Record) -> BoxFuture<'a, CallResult> {
        let deferred = &self.deferred;
        match context.request.method {
            Method::CallTool => boxed(|| tools::call(context, deferred, record)),
            Method::GetPrompt => boxed(|| prompts::get(context, deferred, record)),
            Method::ReadResource => boxed(|| resources::read(context, deferred, record)),
            Method::ListSkills => boxed(|| skills::list(context, record)),
            Method::GetSkill | Method::ReadDirectory => boxed(|| skills::read(context, record)),
            Method::Complete => boxed(|| completions::complete(context, record)),
            Method::List(kind) => boxed(|| lists::list(context, kind, record)),
            Method::DescribeTool => boxed(|| lists::describe_tool(context, record)),
            Method::Initialize | Method::Discover => boxed(|| initialize::describe_server(context, record)),
            Method::Subscribe => boxed(|| subscriptions::subscribe(context, record)),
            Method::Unsubscribe => boxed(|| subscriptions::unsubscribe(context, record)),
            Method::Listen => boxed(|| listen::listen(context, deferred, record)),
            Method::GetTask | Method::UpdateTask | Method::CancelTask | Method::AwaitTask => {
                boxed(|| tasks::serve(context, deferred, record))
            }
            Method::ListTasks => boxed(|| tasks::list(context, deferred, record)),
            Method::Ping | Method::SetLogLevel => boxed(|| unnamed::empty_result(context, record)),
        }
    }

    /// If `result` says that the user must connect an account, asks them to where their client allows, and then serves
    /// the request again. Each try has a record of its own.
    async fn ask_to_connect(
        &self,
        request: &Arc<Request>,
        mut result: CallResult,
        record: &mut Record,
    ) -> CallResult {
        result = result.map_err(|failure| connect::after_earlier_rounds(request, failure));
        for _ in 0..connect::MAX_CONNECT_QUESTIONS {
            let Some(need) = connect::askable_need(request, &result) else { break };
            record.take().finish(&mut result);
            if request.client.answers_in_rounds {
                return Ok(connect::as_round(request, &self.cluster, need));
            }
            if !connect::ask(&self.current_context(request), &need).await {
                return Err(connect::declined(&need));
            }
            result = self.serve_again(request, record).await;
        }
        result
    }

    /// Serves a request that brings the user's answer to `connect::as_round`.
    async fn serve_after_answer(
        &self,
        context: CallContext,
        (need, has_agreed): (ConnectionNeed, bool),
        record: &mut Record,
    ) -> CallResult {
        if !(has_agreed && connect::wait(&context, &need).await) {
            return Err(connect::declined(&need));
        }
        record.is_recorded_elsewhere = true;
        let result = self.serve_again(&context.request, record).await;
        self.ask_to_connect(&context.request, result, record).await
    }

    /// Serves a request that has waited for its user, under the config and the sign-ins as they are now.
    async fn serve_again(&self, request: &Arc<Request>, record: &mut Record) -> CallResult {
        let context = self.current_context(request);
        *record = Record::start(&context);
        connect::check_sign_in(&context).await?;
        self.serve(context, record).await
    }

    fn current_context(&self, request: &Arc<Request>) -> CallContext {
        CallContext {
            services: self.services.clone(),
            snapshot: self.snapshot(),
            request: request.clone(),
            origin: Origin::Direct,
        }
    }

    /// What would become of a `tools/call`, without making it.
    pub async fn explain(&self, request: Request) -> Explanation {
        explain::explain(self.dry_run(self.snapshot(), request), OwnCatalogs::Fetch).await
    }

    /// A context for looking at a caller's catalog and rules. Nothing is counted or called in it.
    pub fn dry_run(&self, snapshot: Arc<Snapshot>, request: Request) -> CallContext {
        self.context(snapshot, request, Origin::DryRun)
    }

    fn context(&self, snapshot: Arc<Snapshot>, request: Request, origin: Origin) -> CallContext {
        CallContext { services: self.services.clone(), snapshot, request: Arc::new(request), origin }
    }

    /// Returns once, after a reload or a revocation, these headers no longer authenticate `caller` with the same claims.
    pub async fn until_signed_out(&self, caller: &Caller, headers: &HeaderMap) {
        let mut changes = self.subscribe();
        // A revocation may have come between the sign-in and this subscription.
        let mut may_have_changed = caller.is_revocable;
        loop {
            if may_have_changed
                && !Box::pin(self.snapshot().runtime.authenticator.is_still_valid(caller, headers)).await
            {
                return;
            }
            may_have_changed = match changes.recv().await {
                Ok(SnapshotEvent::CallerCatalog(_) | SnapshotEvent::Connection(_)) => false,
                Ok(SnapshotEvent::SignIns) => caller.is_revocable,
                Ok(SnapshotEvent::Snapshot) | Err(_) => true,
            };
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<SnapshotEvent> {
        self.services.snapshots.subscribe()
    }

    /// Makes open streams check their sign-in again.
    pub fn announce_sign_ins_changed(&self) {
        self.services.snapshots.announce(SnapshotEvent::SignIns);
    }

    /// Makes the open streams of one caller, or with `None` of all, list and subscribe again.
    pub fn announce_connection_changed(&self, caller_id: Option<Arc<str>>) {
        self.services.snapshots.announce(SnapshotEvent::Connection(caller_id));
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.services.snapshots.current()
    }

    /// Returns when start-up is over: every upstream has given its lists or failed, or the wait for them has timed
    /// out.
    pub async fn until_settled(&self) {
        self.services.snapshots.wait_until_settled_or(|_| false).await;
    }

    /// Makes `snapshot` the current one. Only the one task that builds snapshots calls this.
    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        self.services.cache.resize(snapshot.config().cache.max_size.0);
        update_search_index(&self.services.search, &snapshot);
        self.services.snapshots.publish(snapshot);
    }

    /// Fetches one caller's lists again, since the upstream has said that they changed.
    pub fn refresh_caller_catalog(&self, upstream: &str, identity: Arc<Identity>) {
        self.services.caller_catalogs.refresh(upstream, identity);
    }

    /// Acts on a message from another replica. One that is about a client's session or stream is given back, for
    /// the MCP door.
    pub fn receive(self: &Arc<Self>, received: ReceivedMessage) -> Option<ReceivedMessage> {
        let ReceivedMessage { message, responder } = received;
        let snapshot = self.snapshot();
        match message {
            // One of the missed messages may have told of a write.
            ClusterMessage::MessagesMissed => {
                snapshot.routes().iter().for_each(|route| route.invalidate_cache());
                self.services.seen.mark_all_unshared();
                self.services.seen.share_again();
                tokio::spawn(self.deferred.jobs.clone().reconcile());
            }
            ClusterMessage::WroteTo { upstream } => {
                if let Some(route) = snapshot.routes().named(&upstream) {
                    invalidate_with_fallbacks(snapshot.routes(), route);
                }
            }
            ClusterMessage::Job { key, method, answers } => {
                let response =
                    Object::new().with_some("task", self.deferred.jobs.apply(&key, method, answers.as_ref()));
                tokio::spawn(async move { responder.respond(response).await });
            }
            ClusterMessage::Resume { key, answers } => {
                let suspended_calls = self.deferred.suspended.clone();
                // The call was admitted when it began, so no limit applies. It is counted, so that a drain waits for it.
                let in_flight = self.capacity.in_flight.try_add(usize::MAX, None);
                tokio::spawn(async move {
                    resume_for_replica(&suspended_calls, &key, answers.as_ref(), responder).await;
                    drop(in_flight);
                });
            }
            ClusterMessage::Session { .. }
            | ClusterMessage::ClientResponse { .. }
            | ClusterMessage::Forwarded(_)
            | ClusterMessage::Posted { .. } => {
                return Some(ReceivedMessage { message, responder });
            }
        }
        None
    }

    /// Closes the upstream sessions and processes that belonged to a client's session.
    pub fn end_session(&self, key: &str) {
        for server in self.snapshot().routes().targets().filter_map(|target| target.upstream.as_mcp()) {
            server.end_session(key);
        }
    }

    /// Tells the upstreams that hold a session for this client that its roots have changed.
    pub async fn roots_changed(&self, request: Request) {
        let snapshot = self.snapshot();
        let request = Arc::new(request);
        let targets = snapshot.routes().targets().filter(|target| target.config().roots);
        let servers = targets.filter_map(|target| target.upstream.as_mcp());
        let _ = timeout(ROOTS_NOTIFY_TIMEOUT, join_all(servers.map(|server| server.roots_changed(&request))))
            .await;
    }

    /// Drops what has expired. It is called every half second, and with `thorough` every few seconds.
    pub fn sweep(&self, thorough: bool) {
        self.deferred.sweep();
        self.services.seen.share_again();
        let snapshot = self.snapshot();
        for server in snapshot.routes().targets().filter_map(|target| target.upstream.as_mcp()) {
            server.sweep();
        }
        if thorough {
            snapshot.runtime.authenticator.forget_expired();
            snapshot.runtime.connections.sweep();
            snapshot.runtime.rate_limits.iter().for_each(|limit| limit.sweep());
            snapshot.routes().iter().for_each(|route| route.outbound.sweep());
            self.services.cache.sweep();
            self.services.kept_results.sweep();
            self.services.seen.sweep();
            self.services.caller_catalogs.sweep();
        }
    }

    /// The suspended calls and running jobs.
    pub fn deferred_count(&self) -> usize {
        self.deferred.count()
    }

    pub fn kept_result_bytes(&self) -> usize {
        self.services.kept_results.bytes()
    }

    pub fn running_script_count(&self) -> usize {
        self.services.running_scripts.get()
    }

    pub fn cached_bytes(&self) -> u64 {
        self.services.cache.bytes()
    }

    /// The number of calls that a graceful shutdown should wait for, with the jobs whose results Redis has yet to get.
    /// The listener is closed by then, so suspended calls count only while another replica can pass their answers on.
    pub fn unfinished(&self) -> usize {
        let deferred = if self.cluster.is_connected() {
            self.deferred.count()
        } else {
            self.deferred.running_job_count()
        };
        let in_background = self
            .snapshot()
            .runtime
            .accounts
            .as_ref()
            .map_or(0, |accounts| accounts.renewals.get() + accounts.unsent_notices.get());
        self.capacity.in_flight.get() + deferred + self.deferred.jobs.uploads.pending() + in_background
    }

    /// Cancels what is still running, so that upstreams are told and audit lines are written.
    pub async fn cut_off(&self) {
        self.deferred.suspended.cancel_all();
        self.services.cutting_off.cancel();
        self.snapshot().routes().targets().for_each(|target| target.cut_off());
        let is_busy = || self.capacity.in_flight.get() + self.deferred.count() > 0;
        if is_busy() {
            let ended = async {
                while is_busy() {
                    sleep(Duration::from_millis(5)).await;
                }
                // The calls' answers are still to be written to their sockets.
                sleep(Duration::from_millis(20)).await;
            };
            let _ = timeout(CUT_OFF_TIMEOUT, ended).await;
        }
    }
}
