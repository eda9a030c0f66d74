//! Opens a connection, and finds out which transport and revision the server speaks.
//!
//! A server of 2026-07-28 or later answers `server/discover`. An earlier one refuses that probe, in one of
//! many ways, and wants `initialize`. Throughout, `pinned` is the revision that the config's `protocol` names.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::timeout;

use super::connection::{Connection, Transport};
use super::exchange::{self, McpRequest};
use super::initialize::initialize;
use super::owned_connection::OwnedConnection;
use super::owner::ConnectionOwner;
use super::server::{DetectedProtocol, McpServer};
use super::{legacy_sse, listening, sending, stdio};
use crate::call::{Failure, Ran};
use crate::config::UpstreamKind;
use crate::wire::json::Object;
use crate::wire::revision::calling::{
    DiscoverOutcome, ServerDescription, classify_discover, lists_stateless_revision,
};
use crate::wire::revision::{Method, Revision};
use crate::wire::rpc::{self, Answer};

const HTTP_TIMEOUT: Duration = Duration::from_secs(15);
/// A command such as `npx` may first have to download the server.
const STDIO_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a child has to answer the probe. Some old servers ignore a method that they don't know.
const CHILD_PROBE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn connect(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
) -> Result<OwnedConnection, Failure> {
    let limit = if server.is_child_process() { STDIO_TIMEOUT } else { HTTP_TIMEOUT };
    // A server may take as long over its handshake as over a call.
    let limit = limit.max(server.config().timeout());
    timeout(limit, connect_and_listen(server, owner)).await.unwrap_or_else(|_| {
        Err(Failure::unreachable(format!("it did not finish its handshake within {} s", limit.as_secs())))
    })
}

async fn connect_and_listen(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
) -> Result<OwnedConnection, Failure> {
    let detected = *server.detected.lock();
    let connected = match server.config().kind() {
        UpstreamKind::Stdio => over_stdio(server, owner, detected).await,
        _ => over_http(server, owner, detected).await,
    };
    let connection = connected.inspect_err(|failure| {
        if !failure.was_turned_away() && !failure.is_for_lack_of_memory() {
            *server.detected.lock() = None;
        }
    })?;
    *server.detected.lock() = Some(DetectedProtocol {
        revision: connection.revision(),
        is_legacy_sse: matches!(connection.transport, Transport::LegacySse { .. }),
    });
    if connection.revision().has_sessions() {
        let initialized = rpc::notification("notifications/initialized", &Object::new());
        // Some servers answer any notification with an error, and serve requests all the same.
        if let Err(failure) = sending::send_one_way(&connection, initialized, None).await
            && (!connection.is_open() || failure.ran == Ran::CertainlyNot)
        {
            return Err(failure);
        }
    }
    listening::start(&connection).await;
    Ok(connection)
}

/// Whether to send `server/discover`. It is skipped for a server that is known to want `initialize`.
fn needs_probe(pinned: Option<Revision>, detected: Option<DetectedProtocol>) -> bool {
    !pinned.or(detected.map(|protocol| protocol.revision)).is_some_and(Revision::has_sessions)
}

async fn over_http(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
    detected: Option<DetectedProtocol>,
) -> Result<OwnedConnection, Failure> {
    let config = server.config();
    let address = server.address.clone().ok_or_else(|| Failure::unreachable("it has no url"))?;
    let pinned = config.protocol.0;
    if config.kind == Some(UpstreamKind::Sse) || detected.is_some_and(|protocol| protocol.is_legacy_sse) {
        return over_legacy_sse(server, owner).await;
    }
    let new_connection = || {
        OwnedConnection::new(
            server,
            owner,
            Transport::Http { address: address.clone(), session_id: OnceLock::new() },
        )
    };
    let connection = new_connection();
    if needs_probe(pinned, detected)
        && let Some(description) = probe_over_http(&connection, pinned).await?
    {
        return establish(connection, description);
    }
    let may_be_legacy_sse = config.kind.is_none() && pinned.is_none_or(Revision::has_sessions);
    match initialize(pinned, new_connection).await {
        Ok((connection, description)) => establish(connection, description),
        Err(failure) if may_be_legacy_sse && matches!(failure.status, Some(400 | 404 | 405)) => {
            over_legacy_sse(server, owner).await.map_err(|sse_failure| {
                let has_reached_sse = sse_failure.status == Some(401) || sse_failure.is_for_lack_of_memory();
                if has_reached_sse { sse_failure } else { failure }
            })
        }
        Err(failure) => Err(failure),
    }
}

/// Returns `None` if the server wants `initialize`.
async fn probe_over_http(
    connection: &Arc<Connection>,
    pinned: Option<Revision>,
) -> Result<Option<ServerDescription>, Failure> {
    // An older server may refuse the probe in any way, even by a 500 or by hanging up. But these statuses, a connection
    // that can't be made, and a reply that finds no room say nothing about its revision.
    let is_inconclusive = |failure: &Failure| match failure.status {
        _ if failure.is_for_lack_of_memory() => true,
        Some(status) => matches!(status, 300..=399 | 401 | 403 | 429 | 502..),
        None => failure.ran == Ran::CertainlyNot,
    };
    match discover(connection).await {
        Ok(answer) => read_discovery(&answer, pinned),
        Err(failure) if pinned.is_some() || is_inconclusive(&failure) => Err(failure),
        Err(_) => Ok(None),
    }
}

async fn over_legacy_sse(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
) -> Result<OwnedConnection, Failure> {
    let connection = legacy_sse::connect(server, owner).await?;
    let description = initialize_on(&connection, server.config().protocol.0).await?;
    establish(connection, description)
}

async fn over_stdio(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
    detected: Option<DetectedProtocol>,
) -> Result<OwnedConnection, Failure> {
    let pinned = server.config().protocol.0;
    if needs_probe(pinned, detected) {
        let connection = stdio::spawn(server, owner, true)?;
        match probe_or_initialize_child(&connection, pinned).await {
            Ok(description) => return establish(connection, description),
            // The probe may be what killed the child, so the child is started once more, with no probe.
            Err(_) if !connection.is_open() && pinned.is_none() => {}
            Err(failure) => return Err(failure),
        }
    }
    let connection = stdio::spawn(server, owner, false)?;
    let description = initialize_on(&connection, pinned).await?;
    establish(connection, description)
}

async fn probe_or_initialize_child(
    connection: &Arc<Connection>,
    pinned: Option<Revision>,
) -> Result<ServerDescription, Failure> {
    let mut probe = pin!(async { read_discovery(&discover(connection).await?, pinned) });
    if pinned.is_some() {
        return probe
            .await?
            .ok_or_else(|| Failure::unreachable("it does not speak the revision in `protocol`"));
    }
    if let Ok(probed) = timeout(CHILD_PROBE_TIMEOUT, &mut probe).await {
        return match probed? {
            Some(description) => Ok(description),
            None => initialize_on(connection, None).await,
        };
    }
    // The child may only be slow to start. Then it answers in order, and the probe's answer decides.
    let mut initializing = pin!(initialize_on(connection, None));
    tokio::select! {
        biased;
        probed = &mut probe => match probed? {
            Some(description) => Ok(description),
            None => initializing.await,
        },
        initialized = &mut initializing => match initialized {
            Ok(description) => Ok(description),
            Err(failure) => match timeout(CHILD_PROBE_TIMEOUT, probe).await {
                Ok(Ok(Some(description))) => Ok(description),
                _ => Err(failure),
            },
        },
    }
}

/// Sends the probe, and once more if its refusal lists a revision that the gateway speaks, as happens in a
/// rolling upgrade.
async fn discover(connection: &Arc<Connection>) -> Result<Answer, Failure> {
    let send_probe = async || {
        let mut request = McpRequest::internal(connection, Method::Discover, Object::new(), None).await?;
        request.revision = Revision::LATEST;
        exchange::send(connection, connection.next_request_id(), request).await
    };
    match send_probe().await? {
        Err(error) if lists_stateless_revision(&error) => send_probe().await,
        answer => Ok(answer),
    }
}

/// Returns `None` if the server wants `initialize`.
fn read_discovery(answer: &Answer, pinned: Option<Revision>) -> Result<Option<ServerDescription>, Failure> {
    match classify_discover(answer) {
        DiscoverOutcome::Stateless(description) => Ok(Some(description)),
        DiscoverOutcome::Refused(error) => {
            Err(Failure::unreachable(format!("it refused server/discover: {}", rpc::error_message(&error))))
        }
        DiscoverOutcome::Sessions if pinned.is_some() => {
            Err(Failure::unreachable("it does not speak the revision in `protocol`; remove that key"))
        }
        DiscoverOutcome::Sessions => Ok(None),
    }
}

async fn initialize_on(
    connection: &Arc<Connection>,
    pinned: Option<Revision>,
) -> Result<ServerDescription, Failure> {
    Ok(initialize(pinned, || connection).await?.1)
}

/// Records what the server said of itself, which makes the connection ready for calls.
fn establish(
    connection: OwnedConnection,
    description: ServerDescription,
) -> Result<OwnedConnection, Failure> {
    tracing::debug!(upstream = connection.server.name(), revision = description.revision.name(), "connected");
    connection
        .description
        .set(description)
        .map_err(|_| Failure::unreachable("it finished two handshakes"))?;
    Ok(connection)
}
