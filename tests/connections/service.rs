//! A hosted service: an MCP server that takes only its own authorization server's tokens.
//!
//! The authorization server is strict. It checks PKCE and the client, rotates refresh tokens, and ends a grant whose
//! refresh token is used twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::login::kit::*;

struct ServiceGrant {
    user: String,
    scope: String,
    client: String,
    refresh_token: String,
    has_ended: bool,
}

#[derive(Default)]
pub struct ServiceState {
    pub metadata: Value,
    pub resource_metadata: Value,
    pub token_seconds: u64,
    pub clients: HashSet<String>,
    /// The status and body that every refresh gets, in place of tokens. With the status 0 it gets no answer.
    pub refresh_failure: Option<(u16, Value)>,
    pub omits_refresh_token: bool,
    /// A refresh takes effect at once, and its answer waits for this.
    pub refresh_gate: Option<Gate>,
    /// How many refresh tokens were used a second time.
    pub reuses: usize,
    /// Each token's grant, and its expiry.
    access_tokens: HashMap<String, (usize, Instant)>,
    refresh_tokens: HashMap<String, usize>,
    grants: Vec<ServiceGrant>,
    /// The authorization request of each code, with `user` added.
    codes: HashMap<String, Params>,
    counter: u64,
}

impl ServiceState {
    fn fresh(&mut self, kind: &str) -> String {
        self.counter += 1;
        format!("{kind}.{}", self.counter)
    }

    pub fn expire_access_tokens(&mut self) {
        self.access_tokens.clear();
    }

    pub fn live_grants(&self) -> usize {
        self.grants.iter().filter(|grant| !grant.has_ended).count()
    }

    fn grant_of(&self, request: &Request) -> Option<&ServiceGrant> {
        let token = request.header("authorization").strip_prefix("Bearer ")?;
        let (grant, expires) = self.access_tokens.get(token)?;
        Some(&self.grants[*grant]).filter(|grant| !grant.has_ended && Instant::now() < *expires)
    }

    fn issue(&mut self, grant: usize, with_refresh_token: bool) -> (u16, Value) {
        let access = self.fresh(&format!("service-access.{}", self.grants[grant].user));
        let expires = Instant::now() + Duration::from_secs(self.token_seconds);
        self.access_tokens.insert(access.clone(), (grant, expires));
        let mut answer =
            json!({"access_token": access, "token_type": "Bearer", "expires_in": self.token_seconds});
        if with_refresh_token {
            let refresh = self.fresh("service-refresh");
            self.refresh_tokens.insert(refresh.clone(), grant);
            answer["refresh_token"] = refresh.as_str().into();
            self.grants[grant].refresh_token = refresh;
        }
        (200, answer)
    }

    fn redeem(&mut self, form: &Params) -> Option<(u16, Value)> {
        let asked = self.codes.remove(&form["code"])?;
        let is_bound = asked["code_challenge"] == challenge_of(&form["code_verifier"])
            && ["client_id", "redirect_uri", "resource"]
                .iter()
                .all(|name| asked.get(*name) == form.get(*name));
        self.grants.push(ServiceGrant {
            user: is_bound.then(|| asked["user"].clone())?,
            scope: asked.get("scope").cloned().unwrap_or_default(),
            client: asked["client_id"].clone(),
            refresh_token: String::new(),
            has_ended: false,
        });
        Some(self.issue(self.grants.len() - 1, true))
    }

    fn refresh(&mut self, form: &Params) -> Option<(u16, Value)> {
        let index = *self.refresh_tokens.get(&form["refresh_token"])?;
        let grant = &mut self.grants[index];
        if grant.refresh_token != form["refresh_token"] {
            grant.has_ended = true;
            self.reuses += 1;
        }
        let is_good = !grant.has_ended && grant.client == form["client_id"];
        is_good.then(|| self.issue(index, !self.omits_refresh_token))
    }

    fn answer_token_request(&mut self, form: &Params) -> (u16, Value) {
        let answer = match form["grant_type"].as_str() {
            _ if !form.get("client_id").is_some_and(|id| self.clients.contains(id)) => {
                Some((401, json!({"error": "invalid_client"})))
            }
            "authorization_code" => self.redeem(form),
            _ => self.refresh_failure.clone().or_else(|| self.refresh(form)),
        };
        answer.unwrap_or((400, json!({"error": "invalid_grant"})))
    }
}

pub struct Service {
    pub mcp: Mcp,
    pub authority: Backend,
    state: Arc<Mutex<ServiceState>>,
}

/// The user whose token a request carries.
pub fn user_of(request: &Request) -> &str {
    request.header("authorization").split('.').nth(1).unwrap_or_default()
}

impl Service {
    /// Its tool `whoami` names the token's user, and `publish` needs the scope `write`. Under `/api` it is a REST API.
    pub fn new(revision: &'static str) -> Self {
        let (mcp, state) = (Mcp::new(revision), Arc::<Mutex<ServiceState>>::default());
        let (served, guarded) = (state.clone(), state.clone());
        let authority = Backend::new(move |request, out| serve_authority(&served, request, out));
        let metadata_url = format!("{}/.well-known/oauth-protected-resource/mcp", (*mcp).url);
        mcp.intercept(move |request, out| guard(&guarded.lock(), &metadata_url, request, out));
        mcp.read_only("whoami", |call| call.text(user_of(call.request)));
        mcp.tool("publish", |call| call.text("published"));
        let service = Self { mcp, authority, state };
        let url = &service.authority.url;
        *service.state() = ServiceState {
            metadata: json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "registration_endpoint": format!("{url}/register"),
                "revocation_endpoint": format!("{url}/revoke"),
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            }),
            resource_metadata: json!({"resource": service.mcp.url, "authorization_servers": [url], "scopes_supported": ["read"]}),
            token_seconds: 3600,
            ..ServiceState::default()
        };
        service
    }

    pub fn state(&self) -> MutexGuard<'_, ServiceState> {
        self.state.lock()
    }

    pub fn refresh_count(&self) -> usize {
        self.authority
            .requests_to("/token")
            .iter()
            .filter(|it| it.body.contains("grant_type=refresh_token"))
            .count()
    }

    pub fn registration_count(&self) -> usize {
        self.authority.requests_to("/register").len()
    }

    /// Holds back the answers to refreshes, until the gate that it gives is opened.
    pub fn hold_refreshes(&self) -> Gate {
        let (gate, held) = Gate::pair();
        self.state().refresh_gate = Some(held);
        gate
    }
}

/// Answers every request that the MCP server must not see.
fn guard(state: &ServiceState, metadata_url: &str, request: &Request, out: &mut Responder) -> bool {
    let challenge = format!("Bearer resource_metadata=\"{metadata_url}\"");
    match state.grant_of(request) {
        _ if request.path().starts_with("/.well-known/") => out.json(200, &state.resource_metadata),
        None => out.header("www-authenticate", &challenge).status(401),
        Some(grant) if request.path().starts_with("/api/") => out.json(200, json!({"user": grant.user})),
        Some(grant) if request.json["params"]["name"] == "publish" && !grant.scope.contains("write") => {
            let challenge = format!("{challenge}, error=\"insufficient_scope\", scope=\"write\"");
            out.header("www-authenticate", &challenge).status(403);
        }
        Some(_) => return false,
    }
    true
}

fn serve_authority(state: &Mutex<ServiceState>, request: &Request, out: &mut Responder) {
    let form = params_of(&request.body);
    let mut state = state.lock();
    match request.path() {
        "/register" => {
            let id = state.fresh("client");
            state.clients.insert(id.clone());
            out.json(201, json!({"client_id": id, "client_secret": "service-client-secret"}));
        }
        "/authorize" => {
            let (mut asked, code) = (params_of(&request.target), state.fresh("service-code"));
            asked.insert("user".into(), request.header("x-user").into());
            let answer = encode(&[("code", &code), ("state", &asked["state"])]);
            out.header("location", &format!("{}?{answer}", asked["redirect_uri"])).status(302);
            state.codes.insert(code, asked);
        }
        "/token" => {
            let (status, answer) = state.answer_token_request(&form);
            let gate = state.refresh_gate.clone().filter(|_| form["grant_type"] == "refresh_token");
            drop(state);
            while gate.as_ref().is_some_and(|gate| !gate.is_open()) && out.is_open() {}
            if status == 0 { out.hang() } else { out.json(status, answer) }
        }
        "/revoke" => {
            if let Some(grant) = state.refresh_tokens.get(&form["token"]).copied() {
                state.grants[grant].has_ended = true;
            }
            out.status(200);
        }
        path if path.starts_with("/.well-known/oauth-authorization-server") => out.json(200, &state.metadata),
        _ => out.status(404),
    }
}
