//! The steps that every request takes, whatever its method, door or origin. `invoke` is the only way for a
//! call to reach an upstream. The door has signed the caller in, and a file in `methods/` has found what is called.

mod approval_wait;
mod approve;
mod arguments;
mod authorize;
pub mod capacity;
mod confirm;
mod connection;
mod context;
pub mod execute;
mod failed_sign_in;
mod guard;
mod handler;
mod inspect;
mod keep;
mod labels;
mod observe;
mod rate_limit;
pub mod request_state;
mod resolved;
mod revocation;
mod truncate;

pub use approval_wait::ApprovalWait;
pub use authorize::not_found;
pub use context::{CallContext, NestedCalls, Origin, Services};
pub use failed_sign_in::record_failed_sign_in;
pub use guard::filter_stream;
pub use handler::Handler;
pub use keep::open_kept_result;
pub use labels::seen_by;
pub use observe::Record;
pub use resolved::ResolvedCall;

use crate::call::CallResult;

/// Runs a call through every step, in order. A step refuses the call by returning early. The steps only fill in
/// `record`: it is written when its owner drops it, however the call ends.
pub async fn invoke(
    mut call: ResolvedCall<'_>,
    mut handler: impl Handler,
    record: &mut Record,
) -> CallResult {
    record.set_subject(&call);
    authorize::subject(&call, record)?;
    if call.is_follow_up {
        // The call that this request follows up, such as a job, takes the other steps itself.
        labels::record(call.context, call.plan, call.subject()).await;
        return execute::run(&call, handler, record).await;
    }
    arguments::check_mirrored_headers(&call)?;
    record.admit()?;
    connection::require(&call).await?;
    rate_limit::take(&call, record).await?;
    guard::arguments(&mut call)?;
    arguments::prepare(&mut call).await?;
    inspect::call(&mut call).await?;
    labels::read(&mut call).await;
    let conditions = authorize::arguments(&call, record)?;
    handler.on_admitted(&call)?;
    let mut approval = approve::require(&call, conditions.approve, record).await?;
    if let Some(rule) = conditions.confirm {
        confirm::ask(&mut call, &rule, record).await?;
        // A reload may have changed the rules while the user was deciding.
        labels::read(&mut call).await;
        let conditions = authorize::arguments(&call, record)?;
        approval = approve::require(&call, conditions.approve, record).await?;
    }
    let used_approval = match approval {
        Some(approval) => Some(Box::pin(approve::use_up(&mut call, approval, record)).await?),
        None => None,
    };
    call.parsing_reservation = None;
    let guards = guard::begin(&call);
    labels::record(call.context, call.plan, call.subject()).await;
    let result = match record.write_ahead(&call).await {
        Ok(()) => execute::run(&call, handler, record).await,
        Err(failure) => Err(failure),
    };
    if let Some(used) = used_approval {
        Box::pin(approve::give_back_unless_run(used, &result)).await;
    }
    labels::record_again_if_slow(&call, record).await;
    let mut result = inspect::result(&call, result).await;
    if !guards.is_empty() {
        result = Box::pin(guard::outcome(&call, &guards, result)).await;
    }
    keep::apply(&call, truncate::apply(&call, result)).await
}
