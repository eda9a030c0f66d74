//! `resources/read`.

use crate::call::{CallResult, Code, Failure, Outcome, Ran};
use crate::deferred::{Deferred, Resume};
use crate::pipeline::request_state::{RequestState, Round, Ticket};
use crate::pipeline::{CallContext, Handler, Record, ResolvedCall, execute, invoke, not_found};
use crate::snapshot::{CatalogRow, CatalogView, resource_candidates, unlisted_resource};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, RESOURCE_NOT_FOUND};
use crate::wire::rpc;

/// Policy judges several spellings of a URI for each upstream, so its length must be bounded.
const MAX_URI_LEN: usize = 64 << 10;

pub(super) fn uri_of(params: &Object) -> Result<String, Failure> {
    match params.str("uri") {
        Some(uri) if uri.len() <= MAX_URI_LEN => Ok(uri.into()),
        Some(_) => {
            Err(Failure::invalid_params(format!("A URI may have {MAX_URI_LEN} bytes. Send a shorter one.")))
        }
        None => Err(Failure::invalid_params("Name the resource in params.uri.")),
    }
}

/// A URI that nobody lists is tried at each upstream that may have it, until one does.
pub async fn read(mut context: CallContext, deferred: &Deferred, record: &mut Record) -> CallResult {
    let state = RequestState::of(&context.request, &context.services.cluster)?;
    let uri = uri_of(&context.request.params)?;
    context.wait_until_listed(ListKind::Resources, &uri).await;
    let view = context.view_for_uri(&uri).await;
    let round = match state {
        Some(RequestState::Suspended(ticket)) => {
            return resume(&context, &view, &uri, deferred, ticket, record).await;
        }
        Some(RequestState::Round(round)) => Some(round),
        Some(RequestState::Connecting(_)) | None => None,
    };
    let mut candidates = resource_candidates(&view, &uri);
    if let Some(round) = &round
        && candidates.len() > 1
    {
        candidates.retain(|row| row.subject().upstream == round.affinity.upstream);
    }
    try_each(&context, &view, &uri, &candidates, ReadResource { round: round.as_ref() }, record).await
}

/// Runs `handler` for each upstream that may have the resource, until one does.
pub(super) async fn try_each(
    context: &CallContext,
    view: &CatalogView<'_>,
    uri: &str,
    candidates: &[CatalogRow],
    handler: impl Handler + Copy,
    record: &mut Record,
) -> CallResult {
    let has_several = candidates.len() > 1;
    let mut result = Err(not_found(context.request.method, ListKind::Resources, uri));
    for row in candidates {
        let call = ResolvedCall::new(context, view, row, uri, None);
        match invoke(call, handler, record).await {
            // Try the next upstream. If none has it, the caller gets the gateway's own "not found", so that a missing
            // resource can't be told from a hidden one.
            Ok(Outcome::RpcError(error)) if (has_several || view.is_filtered()) && means_missing(&error) => {}
            // The next upstream may have it. If none does, this error says more than "not found".
            failed @ (Ok(Outcome::RpcError(_)) | Err(_)) if has_several && !was_withheld(&failed) => {
                result = failed
            }
            read => return read,
        }
    }
    result
}

fn means_missing(error: &Json) -> bool {
    matches!(rpc::error_code(error), Some(RESOURCE_NOT_FOUND | rpc::METHOD_NOT_FOUND | rpc::INVALID_PARAMS))
}

/// Whether an inspector has withheld a resource that was found, so that no other upstream's may take its place.
fn was_withheld(result: &CallResult) -> bool {
    result.as_ref().is_err_and(|failure| failure.code == Code::Denied && failure.ran == Ran::Maybe)
}

/// Resumes a suspended read. Policy is checked for the upstream that the read went to, although a new read might go
/// elsewhere by now.
async fn resume(
    context: &CallContext,
    view: &CatalogView<'_>,
    uri: &str,
    deferred: &Deferred,
    ticket: Ticket,
    record: &mut Record,
) -> CallResult {
    let upstream = ticket.resource_upstream.as_deref().unwrap_or_default();
    let row = resource_candidates(view, uri)
        .into_iter()
        .find(|row| *row.subject().upstream == *upstream)
        .or_else(|| unlisted_resource(view, context.snapshot.routes().index_of(upstream)?, uri, uri))
        .ok_or_else(|| not_found(context.request.method, ListKind::Resources, uri))?;
    let call = ResolvedCall::new(context, view, &row, uri, None);
    Resume { suspended_calls: &deferred.suspended, ticket }.invoke(call, record).await
}

#[derive(Clone, Copy)]
struct ReadResource<'a> {
    round: Option<&'a Round>,
}

impl Handler for ReadResource<'_> {
    async fn execute(self, call: &ResolvedCall<'_>, record: &mut Record) -> CallResult {
        let request = &call.context.request;
        let upstream_uri = &*call.subject().upstream_name;
        let is_qualified = call.requested_name != upstream_uri;
        *request.resource_upstream.lock() = Some(call.subject().upstream.clone());
        let mut params = request.params.clone();
        if is_qualified {
            params.set("uri", &call.entry().quoted_upstream_name);
        }
        let mut outcome = execute::forward(call, &params, self.round, record).await?;
        if let Outcome::Result(result) = &mut outcome {
            if is_qualified {
                result.edit_items("contents", |item| {
                    let item =
                        item.object().filter(|item| item.str("uri").as_deref() == Some(upstream_uri))?;
                    Some(item.with("uri", call.requested_name).into())
                });
            }
            // A cache between here and the client must not serve it to someone whom the gateway would refuse.
            if result.has("cacheScope") && (call.view.is_filtered() || request.caller.signed_in) {
                result.set("cacheScope", "private");
            }
        }
        Ok(outcome)
    }
}
