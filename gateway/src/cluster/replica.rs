//! This process as a member of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::bus::{Bus, ReceivedMessage, ResponseStream, WhileReconnecting};
use super::leases::LeaseState;
use super::maps::SharedMaps;
use super::message::ClusterMessage;
use super::redis_address::RedisAddress;
use super::redis_client::{CALL_PATH_TIMEOUT, COMMAND_TIMEOUT, PREFIX, RedisClient};
use super::replica_name;
use super::seal::{CurrentSealer, SealPurpose, Sealer};
use super::supervisor::{self, Supervisor};
use super::undelivered::Undelivered;
use crate::call::Failure;
use crate::config::RedisConfig;
use crate::wire::json::Object;

const INBOX_LEN: usize = 1024;
/// How long a replica has to give its one response to a request that it has received.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(6);
/// How long Redis remembers which replica has taken over a session.
const SUCCESSOR_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// This replica's access to what replicas share: the key that seals (encrypts and authenticates) ids, and Redis if it
/// is configured.
pub struct Cluster {
    /// A random name for this process, so a restart is a new replica.
    pub replica: Arc<str>,
    sealer: Arc<CurrentSealer>,
    /// These two are `None` without `cluster.redis`.
    address: Option<Arc<RedisAddress>>,
    bus: Option<Arc<Bus>>,
}

impl Cluster {
    /// Checks the settings, and connects to nothing yet.
    pub fn new(sealer: Arc<Sealer>, redis: Option<&RedisConfig>) -> Result<Cluster, String> {
        let replica = replica_name::generate();
        let sealer = Arc::new(CurrentSealer::new(sealer));
        let address = redis.map(RedisAddress::new).transpose()?.map(Arc::new);
        let bus = redis.map(|_| Arc::new(Bus::new(replica.clone(), sealer.clone())));
        Ok(Cluster { replica, sealer, address, bus })
    }

    /// Connects to Redis on `runtime`, and gives the messages that other replicas send to this one.
    pub fn join(&self, runtime: &Handle) -> mpsc::Receiver<ReceivedMessage> {
        let (inbox, messages) = mpsc::channel(INBOX_LEN);
        if let Some((address, bus)) = self.address.clone().zip(self.bus.clone()) {
            runtime.spawn(Supervisor { address, bus, inbox }.run());
        }
        messages
    }

    /// Asks the other replicas to take over this one's sessions, since it is stopping.
    pub fn begin_drain(&self) {
        if let Some(bus) = &self.bus {
            bus.leases.begin_drain();
        }
    }

    pub async fn lease_of(&self, replica: &str) -> Result<LeaseState, Undelivered> {
        Ok(self.bus()?.leases.state_of(replica).await)
    }

    /// Tells the other replicas what they have yet to hear, and that this one has stopped.
    pub async fn leave(&self) {
        if let Some(bus) = self.bus.as_ref().filter(|bus| bus.redis.is_connected()) {
            let leaving = async {
                bus.send_outbox().await;
                bus.leases.give_up().await;
            };
            let _ = timeout(COMMAND_TIMEOUT, leaving).await;
        }
    }

    /// Tries Redis once, for `check --connect`.
    pub async fn try_redis(&self) -> Result<(), String> {
        let Some((address, bus)) = self.address.as_ref().zip(self.bus.as_ref()) else { return Ok(()) };
        supervisor::try_once(address, bus).await
    }

    pub fn use_sealer(&self, sealer: Arc<Sealer>) {
        self.sealer.replace(sealer);
    }

    /// Encrypts `content` into a string that only the caller with the id `owner` can open, for the same `purpose`.
    pub fn seal(&self, purpose: SealPurpose, owner: &str, lifetime: Duration, content: &Object) -> String {
        self.sealer.seal(purpose, owner, lifetime, content)
    }

    pub fn open(&self, purpose: SealPurpose, owner: &str, sealed: &str) -> Option<Object> {
        self.sealer.open(purpose, owner, sealed)
    }

    fn redis(&self) -> Option<&RedisClient> {
        self.bus.as_ref().map(|bus| &*bus.redis)
    }

    pub fn has_redis(&self) -> bool {
        self.bus.is_some()
    }

    /// Whether Redis answers, and takes writes and scripts. `None` if the config has no `cluster.redis`.
    pub fn redis_is_up(&self) -> Option<bool> {
        self.redis().map(RedisClient::is_up)
    }

    /// Why Redis is not up.
    pub fn redis_error(&self) -> Option<String> {
        self.redis()?.error()
    }

    /// Whether messages can pass between replicas, which they do even while Redis refuses writes.
    pub fn is_connected(&self) -> bool {
        self.redis().is_some_and(RedisClient::is_connected)
    }

    /// Zero while Redis is connected, and without `cluster.redis`.
    pub fn disconnected_for(&self) -> Duration {
        self.redis().map_or(Duration::ZERO, RedisClient::disconnected_for)
    }

    /// Takes one call from a rate limit's shared bucket, or says how long to wait. If Redis doesn't answer in
    /// time, the call passes.
    pub async fn take_token(
        &self,
        bucket: &[u8],
        refill_interval: Duration,
        burst: u32,
    ) -> Result<(), Duration> {
        let Some(redis) = self.redis() else { return Ok(()) };
        match redis.take_token(&self.sealer.opaque_name(bucket), refill_interval, burst).await {
            Some(wait) if !wait.is_zero() => Err(wait),
            _ => Ok(()),
        }
    }

    fn bus(&self) -> Result<&Arc<Bus>, Undelivered> {
        self.bus.as_ref().ok_or(Undelivered::NoRedis)
    }

    /// Stores `content` in Redis, sealed for `owner`, so that it outlives this replica. Returns `false`, and changes
    /// nothing, if the name has a value already.
    pub async fn store(
        &self,
        name: &str,
        owner: &str,
        lifetime: Duration,
        content: &Object,
    ) -> Result<bool, Undelivered> {
        self.bus()?.values.store(name, owner, lifetime, content).await.map_err(|_| Undelivered::NotSent)
    }

    pub async fn remove(&self, name: &str) {
        if let Some(bus) = &self.bus {
            bus.values.remove(name).await;
        }
    }

    /// `None` if there is no such value, or if its sealed size is over `max_size`. An error means that it is not known.
    pub async fn load(&self, name: &str, owner: &str, max_size: usize) -> Result<Option<Object>, Failure> {
        self.bus()?.values.load(name, owner, max_size).await
    }

    fn maps(&self) -> Result<SharedMaps<'_>, Undelivered> {
        Ok(SharedMaps { redis: &self.bus()?.redis, sealer: &self.sealer })
    }

    /// Sets members of a map in Redis, which then lasts for at least `lifetime`.
    pub async fn add_to_map(
        &self,
        name: &str,
        members: &BTreeMap<String, String>,
        lifetime: Duration,
    ) -> Result<(), Undelivered> {
        self.maps()?.add(name, members, lifetime).await.map_err(|_| Undelivered::NotSent)
    }

    /// Empty if there is no such map. A value that was sealed under a lost secret is `None`.
    pub async fn read_map(&self, name: &str) -> Result<BTreeMap<String, Option<String>>, Undelivered> {
        self.maps()?.read(name).await.map_err(|_| Undelivered::NotSent)
    }

    /// The replica that holds a session in place of `gone`. The first replica to ask becomes it.
    pub async fn successor(&self, session_key: &str, gone: &str) -> Result<Arc<str>, Undelivered> {
        let redis = &self.bus()?.redis;
        let key = successor_key(gone, session_key);
        let claimed = redis.set_if_absent(&key, self.replica.as_bytes(), SUCCESSOR_LIFETIME).await;
        if claimed.is_ok_and(|is_first| is_first) {
            return Ok(self.replica.clone());
        }
        redis.get(&key).await.ok().flatten().map(Arc::from).ok_or(Undelivered::NotSent)
    }

    /// The replica that took over one of this replica's sessions, while it was cut off for longer than its lease.
    pub async fn own_successor(&self, session_key: &str) -> Option<Arc<str>> {
        let bus = self.bus.as_ref().filter(|bus| bus.leases.has_lapsed())?;
        bus.redis.get(&successor_key(&self.replica, session_key)).await.ok()?.map(Arc::from)
    }

    /// Sends a message to the other replicas. It waits for Redis for at most `CALL_PATH_TIMEOUT`, and after that the
    /// message is sent in the background.
    pub async fn broadcast(&self, message: ClusterMessage) {
        if let Some(bus) = &self.bus {
            bus.broadcast(message, CALL_PATH_TIMEOUT).await;
        }
    }

    /// Sends one replica a request that it may answer any number of times. It waits while either side reconnects.
    pub async fn request_stream(
        &self,
        replica: &str,
        message: ClusterMessage,
    ) -> Result<ResponseStream, Undelivered> {
        self.bus()?.request_stream(replica, &message, WhileReconnecting::Wait).await
    }

    /// Sends one replica a request that it answers once.
    pub async fn request(&self, replica: &str, message: ClusterMessage) -> Result<Object, Undelivered> {
        only_response(self.request_stream(replica, message).await?).await
    }

    /// As `request`, but it fails at once while either side reconnects. It is for what clients poll anyway.
    pub async fn request_without_waiting(
        &self,
        replica: &str,
        message: ClusterMessage,
    ) -> Result<Object, Undelivered> {
        only_response(self.bus()?.request_stream(replica, &message, WhileReconnecting::Fail).await?).await
    }
}

async fn only_response(mut responses: ResponseStream) -> Result<Object, Undelivered> {
    timeout(RESPONSE_TIMEOUT, responses.next()).await.unwrap_or(Err(Undelivered::ContactLost))
}

fn successor_key(gone: &str, session_key: &str) -> String {
    format!("{PREFIX}successor:{gone}:{session_key}")
}
