//! The routing table: every upstream by name, and the fallback chains between them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::attempts;
use super::concurrency::ConcurrencyLimit;
use super::plan::{Answered, Hop, RoutePlan};
use super::retry::RetryState;
use super::route::Route;
use super::target::{Target, TargetDeps};
use crate::call::Failure;
use crate::config::{Config, ConfigError, ToolSettings, UpstreamKind};
use crate::upstreams::UpstreamCall;
use crate::util::table::Hasher;
use crate::wire::revision::Method;

/// The upstreams, in the config's order.
pub struct Routes(IndexMap<String, Route, Hasher>);

impl Routes {
    /// Builds the table, without opening any connection. A target of `previous` whose settings are unchanged is kept,
    /// with its sessions.
    pub fn new(config: &Config, previous: Option<&Routes>, deps: &TargetDeps) -> Result<Routes, ConfigError> {
        let issuer = config.public_url.as_ref().map_or_else(|| "trunkline".into(), |url| url.redacted());
        let issuer: Arc<str> = issuer.trim_end_matches('/').into();
        let mut routes = IndexMap::default();
        let mut errors = Vec::new();
        for (name, upstream) in &config.upstreams {
            let previous = previous.and_then(|previous| previous.named(name));
            let built = Route::new(upstream, previous, config, &issuer, deps);
            let Ok(mut route) = built.map_err(|error| errors.push(error)) else { continue };
            let max_in_flight = config.limits.max_in_flight.get();
            let share = (max_in_flight - max_in_flight.div_ceil(4)).max(1);
            let capacity = route.targets.len() * ConcurrencyLimit::capacity(upstream.max_concurrency());
            if config.upstreams.len() > 1 && capacity > share {
                route.max_calls = Some(share);
            }
            routes.insert(name.clone(), route);
        }
        ConfigError::none_of(errors).map(|()| Routes(routes))
    }

    /// Starts each target's monitor, and tells its health which targets could take its calls.
    pub fn start(&self) {
        for route in self.iter() {
            let in_chain: Vec<_> = self.chain(route, None).flat_map(|hop| &hop.route.targets).collect();
            for target in &route.targets {
                let others = in_chain.iter().filter(|other| !Arc::ptr_eq(other, target));
                target.health.set_alternatives(others.map(|other| Arc::downgrade(&other.health)).collect());
                target.start();
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.values()
    }

    pub fn named(&self, name: &str) -> Option<&Route> {
        self.0.get(name)
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.0.get_index_of(name)
    }

    pub fn at(&self, index: usize) -> Option<&Route> {
        self.0.get_index(index).map(|(_, route)| route)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.iter().flat_map(|route| &route.targets)
    }

    /// Sends a call, with all the retries and fallbacks that `plan` allows.
    pub async fn send<'a>(
        &'a self,
        plan: RoutePlan<'a>,
        call: UpstreamCall<'_>,
    ) -> Result<Answered<'a>, Failure> {
        let mut retries = RetryState::new(plan, self.hops(plan, call.method), call.method);
        attempts::run(&mut retries, &call).await
    }

    /// An upstream, then its fallback, then that one's. Loading the config has ruled out cycles.
    pub fn chain<'a>(
        &'a self,
        route: &'a Route,
        settings: Option<&'a ToolSettings>,
    ) -> impl Iterator<Item = Hop<'a>> + Clone {
        std::iter::successors(Some(Hop { route, tool: None, share: 0.0 }), move |hop| {
            let tool_fallback = match settings {
                Some(settings) if hop.route.is(route) => settings.fallback.as_ref(),
                _ => None,
            };
            let (name, tool, share) = tool_fallback.or(hop.route.config.fallback.as_ref())?.parts();
            Some(Hop { route: self.named(name)?, tool: tool.or(hop.tool), share })
        })
    }

    /// The upstreams that one call may try, in order.
    ///
    /// A resumed call has only the upstream where it began. Any other has the whole chain, which a fallback's
    /// `share` may rotate: the hops that the call skips then come last.
    pub(super) fn hops<'a>(
        &'a self,
        plan: RoutePlan<'a>,
        method: Method,
    ) -> impl Iterator<Item = Hop<'a>> + Clone {
        let resumed = plan.resume_at.and_then(|affinity| {
            Some(Hop { route: self.named(&affinity.upstream)?, tool: affinity.tool.as_deref(), share: 0.0 })
        });
        let is_new_call = plan.resume_at.is_none();
        // A REST upstream serves only tools.
        let can_serve = move |hop: &Hop<'_>| {
            is_new_call && (method == Method::CallTool || hop.route.config.kind() != UpstreamKind::Rest)
        };
        let chain = self.chain(plan.route, plan.settings).filter(can_serve);
        let skipped =
            chain.clone().skip(1).take_while(|hop| hop.share > 0.0 && fastrand::f64() < hop.share).count();
        resumed.into_iter().chain(chain.clone().skip(skipped)).chain(chain.take(skipped))
    }
}
