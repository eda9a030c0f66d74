//! Follows the addresses of a host name, for `replicas: dns`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::shared::{SharedDiscovery, SourceHealth};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 256;

/// The name's addresses, sorted. There is at least one.
pub async fn addresses_of(host: &str) -> Result<Vec<IpAddr>, String> {
    let answer = timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((host, 0))).await;
    let found = answer.map_err(|_| "DNS gave no answer")?.map_err(|error| error.to_string())?;
    let addresses: BTreeSet<_> = found.map(|address| address.ip()).collect();
    if addresses.is_empty() {
        return Err("the name has no address".into());
    }
    Ok(addresses.into_iter().take(MAX_ADDRESSES).collect())
}

pub async fn follow(host: String, interval: Duration, shared: Arc<SharedDiscovery>) {
    let mut health = SourceHealth::new(format!("dns:{host}"));
    loop {
        let found = addresses_of(&host).await;
        health.record(found.as_ref().map(drop).map_err(String::as_str));
        if let Ok(addresses) = found
            && shared.found.lock().addresses.get(&host) != Some(&addresses)
        {
            shared.update(|found| drop(found.addresses.insert(host.clone(), addresses)));
        }
        sleep(interval).await;
    }
}
