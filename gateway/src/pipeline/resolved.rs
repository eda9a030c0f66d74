//! A call whose subject has been found in the catalog.

use super::context::CallContext;
use crate::call::Subject;
use crate::catalog::{Entry, Tool};
use crate::memory::Reservation;
use crate::policy::Seen;
use crate::snapshot::{CatalogRow, CatalogView, EntryPlan};
use crate::wire::json::Json;

/// A request together with the catalog entry that it names. Each step of `invoke` takes one.
pub struct ResolvedCall<'a> {
    pub context: &'a CallContext,
    /// The view that `row` was found in.
    pub view: &'a CatalogView<'a>,
    pub row: &'a CatalogRow,
    pub plan: &'a EntryPlan,
    /// The name or URI as the client wrote it, which a refusal repeats.
    pub requested_name: &'a str,
    /// The call's arguments: at first the client's, then as `defaults`, `inject` and inspectors have changed them.
    pub arguments: Option<Json>,
    /// The arguments exactly as the client sent them.
    pub own_arguments: Option<&'a Json>,
    /// The arguments as the client sent them, once `inject` or `defaults` has replaced them.
    pub sent_arguments: Option<Json>,
    /// Covers the trees that validation, rules and templates parse large arguments into, until the call is sent.
    pub parsing_reservation: Option<Box<Reservation>>,
    /// The request is about a call that has already begun: it resumes that call, or asks after its task. The
    /// caller must still be allowed the subject, but the request is not a call of its own.
    pub is_follow_up: bool,
    /// Someone has confirmed or approved this call, which holds for one request to its upstream.
    pub runs_only_once: bool,
    /// The caller's labels when the call was judged. `None` if no rule reads them.
    pub seen: Option<Box<Seen>>,
}

impl<'a> ResolvedCall<'a> {
    pub fn new(
        context: &'a CallContext,
        view: &'a CatalogView<'a>,
        row: &'a CatalogRow,
        requested_name: &'a str,
        arguments: Option<Json>,
    ) -> ResolvedCall<'a> {
        let plan = context.snapshot.plan(row);
        ResolvedCall {
            context,
            view,
            row,
            plan,
            requested_name,
            arguments,
            own_arguments: None,
            sent_arguments: None,
            parsing_reservation: None,
            is_follow_up: false,
            runs_only_once: false,
            seen: None,
        }
    }

    #[must_use]
    pub fn into_follow_up(self) -> ResolvedCall<'a> {
        ResolvedCall { is_follow_up: true, ..self }
    }

    pub fn entry(&self) -> &'a Entry {
        &self.row.entry
    }

    pub fn subject(&self) -> &'a Subject {
        self.row.subject()
    }

    /// `None` unless the subject is an upstream's tool.
    pub fn tool(&self) -> Option<&'a Tool> {
        self.row.entry.tool.as_deref()
    }
}
