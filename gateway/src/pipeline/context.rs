//! What a request has at hand: the services that all requests share, its snapshot, and its caller's view of
//! the catalog.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::cache::ResultCache;
use crate::call::{CallResult, ClientInfo, Code, Failure, Fault, Reply, Request, ScriptScope, Steps};
use crate::catalog::{Entry, RouteId, names};
use crate::cluster::Cluster;
use crate::config::GuardStage;
use crate::kept_results::KeptResults;
use crate::net::offload;
use crate::policy::SeenStore;
use crate::policy::{GuardChain, Guarded};
use crate::search::Search;
use crate::snapshot::{CallerCatalog, CallerCatalogs, CatalogRow, CatalogView, Snapshot, Snapshots};
use crate::util::fair_counter::FairCounter;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, apps};

/// How long a list waits for an upstream with `catalog: caller`, before it is sent without that upstream's entries.
const CALLER_CATALOG_WAIT: Duration = Duration::from_secs(2);
/// Whoever takes a view of more entries leaves the worker, since a rule may take microseconds to judge each.
const LARGE_CATALOG_LEN: usize = 2000;
/// The same for skills, each of whose files is judged anew for every request.
const MANY_SKILLS: usize = 50;

/// The state that outlives a reload. What a config decides is in a `Snapshot`.
pub struct Services {
    pub snapshots: Arc<Snapshots>,
    pub cluster: Arc<Cluster>,
    pub cache: ResultCache,
    pub caller_catalogs: Arc<CallerCatalogs>,
    pub search: Arc<Search>,
    pub kept_results: KeptResults,
    pub seen: Arc<SeenStore>,
    pub running_scripts: FairCounter,
    /// Cancelled when the gateway starts to stop.
    pub draining: CancellationToken,
    /// Cancelled when the time to drain is over.
    pub cutting_off: CancellationToken,
    pub nested_calls: Box<dyn NestedCalls>,
}

/// Lets a step call a tool. `methods/` implements it, since that layer is above this one.
pub trait NestedCalls: Send + Sync {
    /// Serves the context's `tools/call` request, with a record of its own.
    fn call_tool(&self, context: CallContext) -> BoxFuture<'static, CallResult>;
}

/// How a call came to be made.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A client sent it.
    Direct,
    /// A client sent it inside the built-in tool `call_tool`.
    CallTool,
    /// The config asks for it, to find a value for another call's `defaults`.
    DefaultLookup,
    /// A script makes it. The request's `script` says which.
    Script,
    /// `trunkline explain` asks what would become of it. Nothing is counted, asked or sent.
    DryRun,
    /// The gateway makes a client's subscription anew after a reload.
    Renewal,
}

impl Origin {
    /// Whether the call counts against rate limits, and leaves a record.
    pub fn is_new_work(self) -> bool {
        !matches!(self, Origin::DryRun | Origin::Renewal)
    }
}

/// One request, with the snapshot that it is served from.
#[derive(Clone)]
pub struct CallContext {
    pub services: Arc<Services>,
    pub snapshot: Arc<Snapshot>,
    pub request: Arc<Request>,
    pub origin: Origin,
}

impl CallContext {
    /// Calls a tool as the same caller, at the same endpoint. The nested call can't ask the user anything.
    pub async fn call_tool(&self, name: &str, arguments: Json, origin: Origin) -> CallResult {
        let outer = &self.request.client;
        let client = ClientInfo {
            endpoint: outer.endpoint.clone(),
            session: outer.session.clone(),
            connection_key: outer.connection_key.clone(),
            implementation: outer.implementation.clone(),
            address: outer.address,
            ..ClientInfo::plain(outer.door, outer.headers.clone())
        };
        let params = Object::new().with("name", name).with("arguments", arguments);
        let request = Request::new(self.request.caller.clone(), client, Method::CallTool, params);
        let request = Arc::new(request.inside(&self.request));
        let context = CallContext { request: request.clone(), origin, ..self.clone() };
        Reply::new(request, self.services.nested_calls.call_tool(context)).end().await
    }

    /// Starts a call for the script that this context runs, under the config in force now. The script passes its
    /// questions on, so it can be asked whatever the script's own client can.
    pub fn begin_call_of_script(&self, params: Object, script: Arc<ScriptScope>) -> Reply {
        let outer = &self.request;
        let client =
            ClientInfo { answers_in_rounds: false, mirrors_arguments: false, ..outer.client.clone() };
        let mut request = Request::new(outer.caller.clone(), client, Method::CallTool, params).inside(outer);
        request.script = Some(script);
        let (services, request) = (self.services.clone(), Arc::new(request));
        let context = CallContext {
            snapshot: services.snapshots.current(),
            services,
            request: request.clone(),
            origin: Origin::Script,
        };
        Reply::new(request, self.services.nested_calls.call_tool(context))
    }

    /// Whether the caller's key or token has been revoked, or its claims changed, while the call waited for a person.
    pub async fn has_sign_in_ended(&self) -> Result<bool, Failure> {
        let Request { caller, client, .. } = &*self.request;
        if !caller.signed_in || client.headers.is_empty() {
            return Ok(false);
        }
        let runtime = self.services.snapshots.current().runtime.clone();
        let is_valid = runtime.authenticator.is_valid_but_for_expiry(caller, &client.headers).await;
        let advice = "Your sign-in can't be checked just now, so nothing was run. Try again in a moment.";
        is_valid
            .map(|is_valid| !is_valid)
            .map_err(|_| Failure::new(Code::Unavailable, advice).with_fault(Fault::Gateway))
    }

    /// During start-up, waits for the upstreams that are still connecting.
    pub async fn wait_until_settled(&mut self) {
        if !self.snapshot.is_settled {
            self.snapshot = Box::pin(self.services.snapshots.wait_until_settled_or(|_| false)).await;
        }
    }

    /// During start-up, waits until some upstream lists this name, or all have connected.
    pub async fn wait_until_listed(&mut self, kind: ListKind, name: &str) {
        if !self.snapshot.is_settled {
            let is_listed = |snapshot: &Snapshot| snapshot.catalog.find(kind, name).is_some();
            self.snapshot = Box::pin(self.services.snapshots.wait_until_settled_or(is_listed)).await;
        }
    }

    /// The caller's view of the catalog that all callers share.
    pub fn shared_view(&self) -> CatalogView<'_> {
        self.view_of(&self.snapshot)
    }

    /// The caller's view of any snapshot, such as one newer than the request's.
    pub fn view_of<'a>(&'a self, snapshot: &'a Snapshot) -> CatalogView<'a> {
        let mut view = CatalogView::new(snapshot, &self.request);
        view.is_internal = self.origin == Origin::DefaultLookup
            || self.request.script.as_ref().is_some_and(|script| script.uses.is_some());
        view
    }

    /// The shared view, plus the caller's own catalogs (from upstreams with `catalog: caller`) that may have an entry
    /// of these kinds for them.
    pub async fn full_view(&self, kinds: &[ListKind]) -> CatalogView<'_> {
        let mut view = self.shared_view();
        if kinds.iter().any(|kind| self.snapshot.catalog.rows(*kind).len() > LARGE_CATALOG_LEN) {
            offload::leave_worker().await;
        }
        if !self.snapshot.caller_catalog_routes.is_empty() {
            let routes =
                self.snapshot.caller_catalog_routes.iter().filter(|id| view.may_see_some_of(**id, kinds));
            let fetches: Vec<_> =
                routes.map(|id| timeout(CALLER_CATALOG_WAIT, self.caller_catalog(*id))).collect();
            view.caller_catalogs = join_all(fetches).await.into_iter().flatten().flatten().collect();
        }
        if kinds.contains(&ListKind::Resources) && view.skill_count() > MANY_SKILLS {
            offload::leave_worker().await;
        }
        view
    }

    /// A view that has this resource, if any catalog does.
    pub async fn view_for_uri(&self, uri: &str) -> CatalogView<'_> {
        match self.snapshot.catalog.find(ListKind::Resources, uri) {
            Some(_) => self.shared_view(),
            // Whether an app may be read depends on the tools that the caller may use.
            None if apps::is_app_uri(uri) => self.full_view(&[ListKind::Resources, ListKind::Tools]).await,
            None => self.full_view(&[ListKind::Resources]).await,
        }
    }

    /// Adds to `view` the caller's own catalog that has this tool, if that is at hand. It spares most calls the work of
    /// `add_catalogs_for`.
    pub fn add_kept_catalog_for(&self, view: &mut CatalogView<'_>, tool: &str) {
        let route_id = self.snapshot.only_caller_catalog_for(tool);
        let kept =
            route_id.and_then(|id| self.services.caller_catalogs.kept(&self.snapshot, id, &self.request));
        view.caller_catalogs.extend(kept.filter(|own| own.catalog.find(ListKind::Tools, tool).is_some()));
    }

    /// Adds to `view` the caller's own catalogs that could hold this tool or prompt, and no others, so that a
    /// slow upstream doesn't hold up calls to the rest. It fails if one that may have the name can't be read.
    pub async fn add_catalogs_for(
        &self,
        view: &mut CatalogView<'_>,
        kind: ListKind,
        name: &str,
    ) -> Result<(), Failure> {
        let could_hold = |route_id: &RouteId| {
            self.snapshot.could_have_name(*route_id, kind, name) && view.may_see_some_of(*route_id, &[kind])
        };
        let routes: Vec<_> = self.snapshot.caller_catalog_routes.iter().copied().filter(could_hold).collect();
        let fetched = join_all(routes.iter().map(|route_id| self.caller_catalog(*route_id))).await;
        let mut failure = None;
        for (route_id, catalog) in routes.into_iter().zip(fetched) {
            match catalog {
                Ok(catalog) => view.caller_catalogs.push(catalog),
                // The failure would reveal the upstream to a caller who could use nothing of that name.
                Err(_) if !self.would_see(view, route_id, kind, name) => {}
                Err(unreadable) => failure = failure.or(Some(unreadable)),
            }
        }
        match failure {
            Some(failure) if view.find(kind, name).is_none() => Err(failure),
            _ => Ok(()),
        }
    }

    /// Whether the caller would see an entry with this name, if the upstream listed one.
    fn would_see(&self, view: &CatalogView<'_>, route_id: RouteId, kind: ListKind, name: &str) -> bool {
        self.snapshot.routes().at(route_id).is_some_and(|route| {
            let upstream_name =
                names::after_prefix(name, kind, route.config.prefix(), route.config.max_name())
                    .unwrap_or(name);
            let entry = Entry::new(kind, &route.config, upstream_name, Object::new(), None)
                .renamed(name.into(), None);
            view.sees(&self.snapshot.unlisted_row(Arc::new(entry)))
        })
    }

    /// The connect tool that answers for a name which no catalog has. That is its own name, or any under the prefix of an
    /// upstream that the caller has yet to connect, since clients keep old lists.
    pub async fn connect_tool_for(
        &self,
        view: &CatalogView<'_>,
        kind: ListKind,
        name: &str,
    ) -> Option<&CatalogRow> {
        for own in &self.snapshot.connect_catalogs {
            let could_be_meant = self.snapshot.could_have_name(own.route_id, kind, name)
                && self.would_see(view, own.route_id, kind, name);
            let is_unconnected = async || {
                self.check_connection(own.route_id).await.is_err_and(|it| it.code == Code::ConnectionRequired)
            };
            if own.catalog.find(kind, name).is_some() || could_be_meant && is_unconnected().await {
                return own.catalog.rows(ListKind::Tools).first();
            }
        }
        None
    }

    /// Fails unless the caller has connected an account at this upstream, and gets any lists of their own with it.
    pub async fn check_connection(&self, route_id: RouteId) -> Result<(), Failure> {
        if self.snapshot.caller_catalog_routes.contains(&route_id) {
            return self
                .services
                .caller_catalogs
                .get(&self.snapshot, route_id, &self.request)
                .await
                .map(drop)
                .map_err(|failure| self.guarded(failure));
        }
        let route =
            self.snapshot.routes().at(route_id).ok_or_else(|| Failure::unreachable("it was removed"))?;
        route.outbound.connected_identity(&self.request).await.map(drop)
    }

    /// For a caller who has yet to connect, it holds only the connect tool.
    async fn caller_catalog(&self, route_id: RouteId) -> Result<Arc<CallerCatalog>, Failure> {
        let upstream = self.snapshot.routes().at(route_id).map_or("", |route| &route.config.name);
        let catalog = self.services.caller_catalogs.get(&self.snapshot, route_id, &self.request).await;
        catalog.or_else(|failure| match self.snapshot.connect_catalog(route_id) {
            Some(connect_only) if failure.code == Code::ConnectionRequired => Ok(connect_only.clone()),
            _ => Err(self.guarded(failure).naming(upstream)),
        })
    }

    /// Shows the failure of an upstream's list to the guards, since it may quote the upstream. It belongs to no tool, so
    /// `select` doesn't narrow them.
    fn guarded(&self, mut failure: Failure) -> Failure {
        // The link in this one is the gateway's own.
        if failure.code == Code::ConnectionRequired {
            return failure;
        }
        let guarded =
            Guarded { stage: GuardStage::Result, may_change: true, findings: Some(&self.request.findings) };
        if self.guards_of_any_upstream().inspect_text(&mut failure.advice, guarded).is_err() {
            failure.advice = "The upstream's lists can't be read, and a guard withholds its error.".into();
        }
        failure
    }

    /// The guards for what an upstream says outside any call.
    pub(super) fn guards_of_any_upstream(&self) -> GuardChain {
        GuardChain::of(&self.snapshot.runtime.guards, |guard| {
            guard.has_stage(GuardStage::Result) && guard.applies(Some(&self.request.caller), None)
        })
    }
}
