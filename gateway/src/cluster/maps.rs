//! Small maps in Redis that any replica can add to. Each is a hash with plain names and sealed values.

use std::collections::BTreeMap;
use std::time::Duration;

use super::redis_client::{COMMAND_TIMEOUT, CommandError, PREFIX, RedisClient, millis};
use super::seal::{CurrentSealer, SealPurpose};
use crate::wire::json::Object;

/// The key's own expiry ends a map, so a value's seal must outlast any number of extensions.
const SEAL_LIFETIME: Duration = Duration::from_secs(10 * 366 * 86_400);

/// Sets the members that follow the lifetime, and extends the key's life to that, if it is longer.
const ADD_SCRIPT: &str = "redis.call('HSET', KEYS[1], unpack(ARGV, 2))
     if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[1]) then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end";

pub struct SharedMaps<'a> {
    pub redis: &'a RedisClient,
    pub sealer: &'a CurrentSealer,
}

impl SharedMaps<'_> {
    pub async fn add(
        &self,
        name: &str,
        members: &BTreeMap<String, String>,
        lifetime: Duration,
    ) -> Result<(), CommandError> {
        let mut command = redis::cmd("EVAL");
        command.arg(ADD_SCRIPT).arg(1).arg(format!("{PREFIX}{name}")).arg(millis(lifetime));
        for (member, text) in members {
            let content = Object::new().with("text", &**text);
            command.arg(member).arg(self.sealer.seal(SealPurpose::Stored, name, SEAL_LIFETIME, &content));
        }
        self.run(&command).await
    }

    /// A value that no secret opens is `None`.
    pub async fn read(&self, name: &str) -> Result<BTreeMap<String, Option<String>>, CommandError> {
        let sealed: BTreeMap<String, String> =
            self.run(redis::cmd("HGETALL").arg(format!("{PREFIX}{name}"))).await?;
        let open =
            |sealed: &str| self.sealer.open(SealPurpose::Stored, name, sealed)?.str("text").map(String::from);
        Ok(sealed.into_iter().map(|(member, sealed)| (member, open(&sealed))).collect())
    }

    /// While Redis refuses writes, what it holds is out of date, so it is not read either.
    async fn run<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, CommandError> {
        if self.redis.error().is_some() {
            return Err(CommandError::NotSent);
        }
        self.redis.run(command, COMMAND_TIMEOUT).await
    }
}
