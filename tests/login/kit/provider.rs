//! A mock identity provider, which can take the shape of several real ones. It signs in whoever the browser's
//! `x-user` header names, and it is strict about the client's secret, PKCE and the redirect URI.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use base64::prelude::*;
use parking_lot::{Mutex, MutexGuard};

use super::*;
use crate::access::kit::{Key, key_set};

pub const PROVIDER_SECRET: &str = "the gateway's secret at the provider: +/%";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Shape {
    /// Rotates refresh tokens, and ends all of a user's at a second use of one.
    Standard,
    EntraId,
    Okta,
    Google,
    /// Keeps one refresh token for each user.
    Dex,
    GitHub,
}

type Hook = Arc<dyn Fn(&Request, &mut Responder) -> bool + Send + Sync>;

#[derive(Default)]
pub struct ProviderState {
    /// Each user's claims, beside `sub`. One who is not here is disabled.
    pub users: HashMap<String, Value>,
    /// Whom it signs in without an `x-user` header.
    pub user_of_real_browsers: String,
    pub gives_no_refresh_token: bool,
    /// Laid over every ID token's claims, and over every userinfo.
    pub id_token_changes: Value,
    pub userinfo_changes: Value,
    pub signs_with_another_key: bool,
    /// How many refreshes were refused for using a token twice.
    pub reuses: usize,
    /// Every code and token that it has given out.
    pub secrets: Vec<String>,
    /// Sees each request once it has had its effect, and may answer in place of the provider.
    pub after_acting: Option<Hook>,
    codes: HashMap<String, (String, Params)>,
    access_tokens: HashMap<String, String>,
    /// The user, and whether the token has been used up.
    refresh_tokens: HashMap<String, (String, bool)>,
}

pub struct Provider {
    pub issuer: String,
    backend: Backend,
    logic: Arc<Logic>,
}

impl Deref for Provider {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

struct Logic {
    shape: Shape,
    issuer: String,
    key: Key,
    state: Mutex<ProviderState>,
}

enum Answer {
    Json(u16, Value),
    Redirect(String),
}

impl Provider {
    /// It knows `ann`, of the group `eng`, and `bob`, of `sales`.
    pub fn new(shape: Shape) -> Self {
        let backend = Backend::new(|_, _| {});
        let issuer = format!("{}{}", backend.url, if shape == Shape::EntraId { "/tenant/v2.0" } else { "" });
        let logic =
            Arc::new(Logic { shape, issuer: issuer.clone(), key: Key::new("k"), state: Mutex::default() });
        let provider = Self { issuer, backend, logic };
        provider.set_user("ann", json!({"groups": ["eng"]}));
        provider.set_user("bob", json!({"groups": ["sales"]}));
        provider.recover();
        provider
    }

    pub fn state(&self) -> MutexGuard<'_, ProviderState> {
        self.logic.state.lock()
    }

    pub fn set_user(&self, name: &str, mut claims: Value) {
        claims["email"] = format!("{name}@example.com").into();
        self.state().users.insert(name.into(), claims);
    }

    pub fn disable(&self, name: &str) {
        self.state().users.remove(name);
    }

    /// Makes `path` answer with this status once it has had its effect, until it is called with `None`.
    pub fn fail_after_acting(&self, failure: Option<(&'static str, u16)>) {
        self.state().after_acting = failure.map(|(path, status)| -> Hook {
            Arc::new(move |request, out| {
                if request.path() == path {
                    out.status(status);
                }
                request.path() == path
            })
        });
    }

    /// Serves as a provider again, after `set` has made it fail.
    pub fn recover(&self) {
        let logic = self.logic.clone();
        self.backend.set(move |request, out| {
            let answer = logic.answer(request);
            let hook = logic.state.lock().after_acting.clone();
            match answer {
                _ if hook.is_some_and(|hook| hook(request, out)) => {}
                Answer::Redirect(to) => out.header("location", &to).status(302),
                Answer::Json(status, body)
                    if logic.shape == Shape::GitHub && !request.header("accept").contains("json") =>
                {
                    out.send(
                        status,
                        "application/x-www-form-urlencoded",
                        format!("access_token={}", body["access_token"]),
                    );
                }
                Answer::Json(status, body) => out.json(status, body),
            }
        });
    }

    /// The parameters of each request to its sign-in page.
    pub fn authorizations(&self) -> Vec<Params> {
        let requests = self.requests().into_iter().filter(|request| request.path().ends_with("/authorize"));
        requests.map(|request| params_of(&request.target)).collect()
    }

    /// The forms that its token endpoint got with this `grant_type`.
    pub fn grants(&self, kind: &str) -> Vec<Params> {
        let forms = self.requests().into_iter().map(|request| params_of(&request.body));
        forms.filter(|form| form.get("grant_type").is_some_and(|it| it == kind)).collect()
    }

    /// The user whose access token this is.
    pub fn owner_of(&self, access_token: &str) -> Option<String> {
        self.state().access_tokens.get(access_token).cloned()
    }
}

fn get<'a>(params: &'a Params, name: &str) -> &'a str {
    params.get(name).map_or("", String::as_str)
}

fn overlaid(mut claims: Value, changes: &Value) -> Value {
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.retain(|_, value| !value.is_null());
    claims
}

impl ProviderState {
    fn fresh(&mut self, kind: &str) -> String {
        self.secrets.push(format!("provider{kind}{:016x}", fastrand::u64(..)));
        self.secrets.last().unwrap().clone()
    }
}

impl Logic {
    fn answer(&self, request: &Request) -> Answer {
        let state = &mut *self.state.lock();
        let bearer = request.header("authorization").replace("Bearer ", "");
        let user = state
            .access_tokens
            .get(&bearer)
            .and_then(|name| Some((name.clone(), state.users.get(name)?.clone())));
        match (request.path().rsplit('/').next().unwrap(), user) {
            ("openid-configuration", _) if self.shape != Shape::GitHub => Answer::Json(200, self.metadata()),
            ("jwks", _) => Answer::Json(200, key_set(&[&self.key])),
            ("authorize", _) => self.authorize(state, request),
            ("token" | "access_token", _) => self.token(state, request),
            (_, None) => Answer::Json(401, json!({})),
            ("userinfo", Some((name, claims))) => {
                let claims =
                    if self.shape == Shape::EntraId { json!({"email": claims["email"]}) } else { claims };
                Answer::Json(
                    200,
                    overlaid(overlaid(claims, &json!({"sub": self.sub(&name)})), &state.userinfo_changes),
                )
            }
            (_, Some((name, claims))) => github_api(request, &name, &claims),
        }
    }

    fn sub(&self, name: &str) -> String {
        if self.shape == Shape::EntraId { format!("pairwise-{name}") } else { name.into() }
    }

    fn metadata(&self) -> Value {
        let endpoint = |name| format!("{}/{name}", self.issuer);
        let metadata = json!({
            "issuer": self.issuer,
            "authorization_endpoint": endpoint("authorize"),
            "token_endpoint": endpoint("token"),
            "userinfo_endpoint": endpoint("userinfo"),
            "jwks_uri": endpoint("jwks"),
            "scopes_supported": ["openid", "email", "profile", "offline_access"],
            "code_challenge_methods_supported": ["S256"],
        });
        overlaid(
            metadata,
            &match self.shape {
                Shape::Standard => json!({"authorization_response_iss_parameter_supported": true}),
                Shape::EntraId => {
                    json!({"code_challenge_methods_supported": null, "tenant_region_scope": "EU"})
                }
                Shape::Google => json!({"scopes_supported": ["openid", "email", "profile"]}),
                _ => json!({}),
            },
        )
    }

    fn authorize(&self, state: &mut ProviderState, request: &Request) -> Answer {
        let params = params_of(&request.target);
        let user = &match request.header("x-user") {
            "" => state.user_of_real_browsers.clone(),
            named => named.into(),
        };
        let is_refused = params.contains_key("resource")
            || (self.shape == Shape::Google && get(&params, "scope").contains("offline_access"))
            || (self.shape == Shape::EntraId && get(&params, "prompt") == "consent");
        let code = state.fresh("code");
        let outcome = match state.users.contains_key(user) {
            _ if is_refused => ("error", "invalid_request"),
            true => ("code", code.as_str()),
            false => ("error", "access_denied"),
        };
        let issuer = if self.shape == Shape::Standard { &self.issuer } else { "" };
        let query = encode(&changed(&[outcome, ("state", get(&params, "state")), ("iss", issuer)], &[]));
        let to = format!("{}?{query}", params["redirect_uri"]);
        state.codes.insert(code, (user.into(), params));
        Answer::Redirect(to)
    }

    fn refusal(&self) -> Answer {
        match self.shape {
            Shape::GitHub => Answer::Json(200, json!({"error": "bad_verification_code"})),
            Shape::Dex => Answer::Json(400, json!({"error": "invalid_request"})),
            _ => Answer::Json(400, json!({"error": "invalid_grant"})),
        }
    }

    fn token(&self, state: &mut ProviderState, request: &Request) -> Answer {
        let form = params_of(&request.body);
        let basic = BASE64_STANDARD.decode(request.header("authorization").replace("Basic ", "")).unwrap();
        let basic = params_of(&String::from_utf8(basic).unwrap().replacen(':', "=", 1));
        let secret =
            if self.shape == Shape::GitHub { get(&form, "client_secret") } else { get(&basic, "gateway") };
        if secret != PROVIDER_SECRET {
            return Answer::Json(401, json!({"error": "invalid_client"}));
        }
        let granted = match get(&form, "grant_type") {
            "authorization_code" => self.redeem(state, &form),
            _ => self.refresh(state, &form),
        };
        let Some((name, nonce, wants_refresh_token)) =
            granted.filter(|(name, ..)| state.users.contains_key(name))
        else {
            return self.refusal();
        };
        let access_token = state.fresh("access");
        state.access_tokens.insert(access_token.clone(), name.clone());
        if self.shape == Shape::GitHub {
            return Answer::Json(
                200,
                json!({"access_token": access_token, "scope": "read:org,read:user", "token_type": "bearer"}),
            );
        }
        let mut reply = json!({"access_token": access_token, "token_type": "Bearer", "expires_in": 3600});
        if wants_refresh_token && !state.gives_no_refresh_token {
            if self.shape == Shape::Dex {
                state.refresh_tokens.retain(|_, (user, _)| *user != name);
            }
            reply["refresh_token"] = state.fresh("refresh").into();
            state.refresh_tokens.insert(text(&reply["refresh_token"]), (name.clone(), false));
        }
        // Entra ID narrows a refresh that names no scope, and then gives no ID token.
        if self.shape != Shape::EntraId || nonce.is_some() || get(&form, "scope").contains("openid") {
            reply["id_token"] = self.id_token(state, &name, nonce).into();
        }
        Answer::Json(200, reply)
    }

    /// The user, the nonce, and whether a refresh token is due.
    fn redeem(&self, state: &mut ProviderState, form: &Params) -> Option<(String, Option<String>, bool)> {
        let (name, asked) = state.codes.remove(get(form, "code"))?;
        let is_offline = match self.shape {
            Shape::Google => {
                get(&asked, "access_type") == "offline"
                    && state.refresh_tokens.values().all(|(user, _)| *user != name)
            }
            _ => get(&asked, "scope").contains("offline_access"),
        };
        let is_genuine = challenge_of(get(form, "code_verifier")) == get(&asked, "code_challenge")
            && get(form, "redirect_uri") == asked["redirect_uri"];
        is_genuine.then(|| (name, asked.get("nonce").cloned(), is_offline))
    }

    fn refresh(&self, state: &mut ProviderState, form: &Params) -> Option<(String, Option<String>, bool)> {
        let rotates = matches!(self.shape, Shape::Standard | Shape::Dex);
        let (name, is_used) = state.refresh_tokens.get_mut(get(form, "refresh_token"))?;
        let name = name.clone();
        if std::mem::replace(is_used, rotates) {
            state.reuses += 1;
            state.refresh_tokens.retain(|_, (user, _)| *user != name);
            return None;
        }
        Some((name, None, self.shape != Shape::Google))
    }

    fn id_token(&self, state: &ProviderState, name: &str, nonce: Option<String>) -> String {
        let issuer = if self.shape == Shape::Google {
            self.issuer.replace("http://", "")
        } else {
            self.issuer.clone()
        };
        let own = json!({"iss": issuer, "aud": "gateway", "sub": self.sub(name), "iat": now(), "exp": now() + 600, "nonce": nonce, "jti": fastrand::u64(..).to_string()});
        let about_user = if self.shape == Shape::Okta { json!({}) } else { state.users[name].clone() };
        let claims = overlaid(overlaid(about_user, &own), &state.id_token_changes);
        if state.signs_with_another_key { Key::new("k").sign(&claims) } else { self.key.sign(&claims) }
    }
}

/// A user's `groups` hold their organizations and their teams, as `org` and `org/team`.
fn github_api(request: &Request, name: &str, claims: &Value) -> Answer {
    let query = params_of(&request.target);
    let size = get(&query, "per_page").parse().unwrap_or(30).min(100);
    let skipped = (get(&query, "page").parse().unwrap_or(1) - 1) * size;
    let groups = claims["groups"].as_array().unwrap().iter().map(|group| group.as_str().unwrap());
    let page = |entries: Vec<Value>| entries.into_iter().skip(skipped).take(size).collect();
    Answer::Json(
        200,
        match request.path() {
            "/api/v3/user" => json!({"id": 583_231 + name.len(), "login": name, "email": null}),
            "/api/v3/user/emails" => {
                json!([{"email": "old@example.com", "primary": false, "verified": true}, {"email": claims["email"], "primary": true, "verified": true}])
            }
            "/api/v3/user/orgs" => {
                page(groups.filter(|it| !it.contains('/')).map(|org| json!({"login": org})).collect())
            }
            "/api/v3/user/teams" => page(
                groups
                    .filter_map(|it| it.split_once('/'))
                    .map(|(org, team)| json!({"slug": team, "organization": {"login": org}}))
                    .collect(),
            ),
            _ => return Answer::Json(404, json!({})),
        },
    )
}
