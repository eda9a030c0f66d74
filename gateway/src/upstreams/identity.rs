//! Who a caller is to one upstream.

use std::sync::Arc;

use http::HeaderMap;

use crate::call::Caller;
use crate::connections::UserAccount;
use crate::expr::Scope;

/// A caller as one upstream sees them: who they are, and the headers that are forwarded for them.
pub struct Identity {
    pub caller: Arc<Caller>,
    /// The caller's `forward_headers`, under the names that they are sent by.
    pub(super) forwarded: HeaderMap,
    /// The account that the caller has connected, at an upstream that takes one.
    pub account: Option<UserAccount>,
    /// Equal for two requests that may share a session, a catalog and cached results.
    pub key: Arc<str>,
}

impl Identity {
    /// The variables that templates can read outside a call.
    pub fn scope(&self) -> Scope<'_> {
        Scope {
            caller: Some(&self.caller.claims),
            secrets: self.account.as_ref().map(UserAccount::secrets),
            ..Scope::default()
        }
    }
}
