//! Ends a connection.

use std::sync::Arc;

use super::hub::ConnectionHub;
use super::rows::{self, ConnectionRecord};
use super::upstream::UserConnections;
use crate::store::{StoreError, changes};

pub enum Removal {
    NothingToRemove,
    /// The row is deleted, and the service has taken back its tokens.
    Revoked,
    /// The row is deleted. What it held may still work, until the user ends it at the service.
    DeletedOnly,
}

/// The row is deleted first, so that it goes whatever the service does.
pub async fn disconnect(connections: &UserConnections, caller_id: &Arc<str>) -> Result<Removal, StoreError> {
    let slot = connections.slot(caller_id);
    let Some(record) = delete_row(&connections.hub, &connections.config.name, caller_id).await? else {
        return Ok(Removal::NothingToRemove);
    };
    // If this fails, the news of the change reaches this replica as it does the others.
    let _ = connections.hub.reload(&slot).await;
    Ok(match connections.oauth.as_ref().zip(record.tokens.as_ref()) {
        Some((oauth, tokens)) if oauth.revoke(tokens).await && record.secrets.is_empty() => Removal::Revoked,
        _ => Removal::DeletedOnly,
    })
}

/// Gives what the row held. It is all that can be done for an upstream that the config no longer has.
pub async fn delete_row(
    hub: &ConnectionHub,
    upstream: &str,
    caller_id: &str,
) -> Result<Option<ConnectionRecord>, StoreError> {
    let (store, id) = (hub.store()?, rows::id_of(upstream, caller_id));
    while let Some(stored) = rows::load(store, &id).await? {
        if changes::commit_and_announce(store, vec![stored.delete()], &id).await? {
            tracing::info!(caller = caller_id, upstream, "a user's account was disconnected");
            return Ok(Some(stored.record));
        }
    }
    Ok(None)
}
