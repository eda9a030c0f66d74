//! Finds the Redis server to use: the one in the config, or the master that Sentinel names.

use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult, TlsCertificates, TlsMode,
};
use tokio::sync::Mutex;

use crate::config::{ClientTls, FileText, RedisConfig, Secret};
use crate::net;
use crate::util::database_url;

const BAD_URL: &str = "expected a URL such as redis://:password@host:6379, or rediss:// with `tls`";
const BAD_SENTINEL: &str =
    "expected sentinels such as host:26379 or redis://:password@host:26379, all rediss:// with `tls`";
const SENTINEL_PORT: u16 = 26379;

pub enum RedisAddress {
    Fixed(Box<Client>),
    Sentinel(Box<Mutex<SentinelClient>>),
}

impl RedisAddress {
    /// Checks the settings, and connects to nothing.
    pub fn new(settings: &RedisConfig) -> Result<RedisAddress, String> {
        let certificates = settings.tls.as_ref().map(certificates).transpose()?;
        let Some(url) = &settings.url else {
            let sentinels = sentinel_client(settings, certificates)?;
            return Ok(RedisAddress::Sentinel(Box::new(Mutex::new(sentinels))));
        };
        let server = parse(url.expose()).ok_or(BAD_URL)?;
        let mut login = server.redis_settings().clone();
        if let Some(username) = &settings.username {
            login = login.set_username(username);
        }
        if let Some(password) = &settings.password {
            login = login.set_password(password.expose());
        }
        let server = server.set_redis_settings(login);
        let client = match certificates {
            None => Client::open(server),
            Some(certificates) => Client::build_with_tls(server, certificates),
        };
        Ok(RedisAddress::Fixed(Box::new(client.map_err(|_| BAD_URL)?)))
    }

    pub fn can_move(&self) -> bool {
        matches!(self, RedisAddress::Sentinel(_))
    }

    /// A client for the server that is the master now.
    pub async fn find(&self) -> RedisResult<Client> {
        match self {
            RedisAddress::Fixed(client) => Ok(Client::clone(client)),
            RedisAddress::Sentinel(sentinels) => sentinels.lock().await.async_get_client().await,
        }
    }
}

fn parse(url: &str) -> Option<ConnectionInfo> {
    database_url::with_password_encoded(url).as_ref().into_connection_info().ok()
}

fn parse_sentinel(address: &Secret) -> Option<ConnectionInfo> {
    let address = address.expose();
    let url = if address.contains("://") { address.into() } else { format!("redis://{address}") };
    let mut url = url::Url::parse(&database_url::with_password_encoded(&url)).ok()?;
    if url.port().is_none() {
        url.set_port(Some(SENTINEL_PORT)).ok()?;
    }
    url.into_connection_info().ok()
}

/// The master is reached with TLS if the sentinels are.
fn sentinel_client(
    settings: &RedisConfig,
    certificates: Option<TlsCertificates>,
) -> Result<SentinelClient, String> {
    let sentinels: Vec<_> =
        settings.sentinels.iter().map(parse_sentinel).collect::<Option<_>>().ok_or(BAD_SENTINEL)?;
    let first = sentinels.first().ok_or(BAD_SENTINEL)?;
    let login_of = |sentinel: &ConnectionInfo| {
        let login = sentinel.redis_settings();
        (login.username().map(String::from), login.password().map(String::from))
    };
    if sentinels.iter().any(|sentinel| login_of(sentinel) != login_of(first)) {
        return Err("give every sentinel the same user and password".into());
    }
    let addresses = sentinels.iter().map(|sentinel| sentinel.addr().clone());
    let master = settings.master.as_deref().unwrap_or_default();
    let mut builder = SentinelClientBuilder::new(addresses, master, SentinelServerType::Master)
        .map_err(|_| BAD_SENTINEL)?;
    if let Some(username) = first.redis_settings().username() {
        builder = builder.set_client_to_sentinel_username(username);
    }
    if let Some(password) = first.redis_settings().password() {
        builder = builder.set_client_to_sentinel_password(password);
    }
    if let Some(username) = &settings.username {
        builder = builder.set_client_to_redis_username(username);
    }
    if let Some(password) = &settings.password {
        builder = builder.set_client_to_redis_password(password.expose());
    }
    if matches!(first.addr(), ConnectionAddr::TcpTls { .. }) {
        builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
    }
    if let Some(certificates) = certificates {
        builder = builder
            .set_client_to_sentinel_certificates(certificates.clone())
            .set_client_to_redis_certificates(certificates);
    }
    builder.build().map_err(|_| BAD_SENTINEL.into())
}

fn certificates(tls: &ClientTls) -> Result<TlsCertificates, String> {
    // Only to check the certificates: the Redis client reads them itself.
    net::tls::client(tls)?;
    let pem = |file: &FileText| file.0.clone().into_bytes();
    let pair = tls.cert_file.as_ref().zip(tls.key_file.as_ref());
    let client_tls =
        pair.map(|(cert, key)| redis::ClientTlsConfig { client_cert: pem(cert), client_key: pem(key) });
    Ok(TlsCertificates { client_tls, root_cert: tls.ca_file.as_ref().map(pem) })
}
