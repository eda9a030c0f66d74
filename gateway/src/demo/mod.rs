//! `trunkline demo`: some MCP servers and a REST backend on loopback, a config that puts them behind one gateway, and
//! users who call them.

mod backends;
mod billing;
mod servers;
mod traffic;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::auth;
use crate::auth::accounts::keys::{self, KeyTerms};
use crate::auth::accounts::sessions::{self, SessionHolder};
use crate::config::Config;
use crate::doors::ListenerAddress;
use crate::store::{Store, StoreError};
use crate::util::crypto::{hex, random_bytes};
use crate::wire::json::Json;
use traffic::DemoClients;

const CONFIG: &str = include_str!("demo.yaml");
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// The claims of the user whose token the demo prints.
const USER: &str = r#"{"sub":"demo","email":"support@example.com","department":"Support"}"#;
const ADMIN: &str = r#"{"sub":"lead","email":"finance-lead@example.com","department":"Finance","groups":["finance-leads","platform"]}"#;
const SERVICE: &str = r#"{"sub":"nightly-report","department":"Data","groups":["reports"]}"#;

/// What a user needs to try the running demo. Dropping it deletes its config and its store.
pub struct Demo {
    folder: TempDir,
    user_token: String,
    admin_token: String,
    /// The REST backend's URL.
    backend: String,
}

impl Demo {
    pub async fn start() -> Result<(Demo, Config), String> {
        let backends::DemoUrls { weather, backend } =
            backends::start().await.map_err(|error| format!("the demo's upstreams can't start: {error}"))?;
        let text = CONFIG
            .replace("WEATHER", &weather)
            .replace("BACKEND", &backend)
            .replace("SECRET", &hex(&random_bytes::<32>()));
        let no_folder = |error| format!("the demo needs a temporary folder; set TMPDIR to one: {error}");
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("trunkline-demo-")
            .permissions(private)
            .tempdir()
            .map_err(no_folder)?;
        let path = config_path_in(&folder);
        std::fs::write(&path, text).map_err(no_folder)?;
        let config = Config::load(&path, Arc::default()).map_err(|error| error.to_string())?;
        let issuer =
            config.auth_config().and_then(|auth| auth.jwt.first()).ok_or("the demo has no issuer")?;
        let token_of = |claims| {
            let claims = Json::literal(claims).object().unwrap_or_default();
            auth::mint(issuer, &claims.str("sub").unwrap_or_default(), &claims, TOKEN_LIFETIME)
        };
        Ok((Demo { folder, user_token: token_of(USER)?, admin_token: token_of(ADMIN)?, backend }, config))
    }

    pub fn config_path(&self) -> PathBuf {
        config_path_in(&self.folder)
    }

    /// Starts the users' calls, and gives the text that says what to try.
    pub async fn open(
        &self,
        store: &Store,
        public: ListenerAddress,
        admin: Option<ListenerAddress>,
    ) -> Result<String, String> {
        let url = public.url();
        let (service, links) =
            sign_ins(store, &url).await.map_err(|error| format!("the demo's store: {error}"))?;
        let clients = DemoClients {
            url: url.clone(),
            user: self.user_token.clone(),
            admin: self.admin_token.clone(),
            service,
        };
        clients.start().await.map_err(|error| format!("the demo can't call itself: {error}"))?;
        Ok(self.instructions(&url, &admin.map(ListenerAddress::url).unwrap_or_default(), &links))
    }

    fn instructions(&self, url: &str, admin_url: &str, [admin_link, user_link]: &[String; 2]) -> String {
        let Demo { user_token: token, backend, .. } = self;
        let config = self.config_path();
        let config = config.display();
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "weather__forecast", "arguments": {"city": "Lisbon"}}});
        let settings = json!({"mcpServers": {"trunkline": {"type": "http", "url": format!("{url}/mcp"), "headers": {"Authorization": format!("Bearer {token}")}}}});
        format!(
            "
trunkline is serving three MCP servers and a REST backend at {url}/mcp
Its status page is at {admin_url}/

Open the console as an admin and finance lead. A refund waits there for your approval:

{admin_link}

Or, in a private window, as the user who asked for it:

{user_link}

Each link works once, within 5 minutes. For a new one:

trunkline -c {config} console --claims '{ADMIN}'

That user's token, good for a day:

{token}

1. Call a tool. The answer's served_by says that the MCP server gave it.

curl -s {url}/mcp -H 'Authorization: Bearer {token}' -H 'Content-Type: application/json' -d '{call}'

2. Take that MCP server down, and call again. The REST backend answers in its place.

curl -s -X POST {backend}/weather-server/stop

3. Bring it back. Within a second or two, calls return to it.

curl -s -X POST {backend}/weather-server/start

Settings for an MCP client:

{settings:#}

Press Ctrl-C to stop."
        )
    }
}

fn config_path_in(folder: &TempDir) -> PathBuf {
    folder.path().join("trunkline.yaml")
}

/// The service's key, and the admin's and the user's links to the console.
async fn sign_ins(store: &Store, url: &str) -> Result<(String, [String; 2]), StoreError> {
    let claims = Json::literal(SERVICE);
    let sub = claims.string("sub").unwrap_or_default();
    let terms = KeyTerms {
        user_id: None,
        label: sub.clone(),
        sub,
        name: "The nightly report".into(),
        claims,
        endpoint: None,
    };
    let key = keys::create(store, keys::id_for(&random_bytes::<16>()), terms, TOKEN_LIFETIME).await?;
    let link_for = async |claims| {
        let secret = sessions::create_link(store, SessionHolder::Claims(Json::literal(claims))).await?;
        Ok::<_, StoreError>(format!("{url}/console/sign-in?link={secret}"))
    };
    Ok((key.map(|key| key.text).unwrap_or_default(), [link_for(ADMIN).await?, link_for(USER).await?]))
}
