//! The metrics, log line and audit line of a request that could not sign in, and so has no `Record`.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderMap;

use crate::auth::SignInError;
use crate::call::{Code, Door, new_call_id};
use crate::snapshot::Snapshot;
use crate::telemetry::audit::{AuditLine, LineNotes};
use crate::telemetry::metrics::METRICS;

/// Gives the id of the audit line, if there is one.
pub fn record_failed_sign_in(
    snapshot: &Snapshot,
    door: Door,
    headers: &HeaderMap,
    address: Option<IpAddr>,
    error: SignInError,
) -> Option<Arc<str>> {
    let outcome =
        if error == SignInError::UNAVAILABLE { Code::Unavailable } else { Code::Unauthenticated }.name();
    METRICS.auth_failures.with_label_values(&[error.reason]).inc();
    METRICS.calls.with_label_values(&[door.name(), "", "", outcome]).inc();
    match error {
        SignInError::MISSING => tracing::debug!(reason = error.reason, "a sign-in was refused"),
        _ => tracing::info!(reason = error.reason, "a sign-in was refused: {}", error.advice),
    }
    let audit = snapshot.runtime.audit.as_ref()?;
    let id = new_call_id();
    let notes =
        LineNotes { error: Some(error.advice.into()), reason: Some(error.reason), ..LineNotes::default() };
    audit.record(&AuditLine {
        id: &id,
        address,
        headers: Some(headers),
        door: door.name(),
        outcome,
        notes: Some(&notes),
        ..AuditLine::default()
    });
    Some(id)
}
