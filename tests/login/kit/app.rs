//! An OAuth client of the gateway, whose every parameter a test can change.

use base64::prelude::*;
use reqwest::RequestBuilder;

use super::*;

/// Nothing listens there: `UserAgent::authorize` stops before it.
pub const REDIRECT: &str = "http://127.0.0.1:1/callback";
pub const VERIFIER: &str = "a-code-verifier-that-has-43-characters-or-more";
pub const STATE: &str = "the client's state: é&=+";

pub fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, verifier.as_bytes()))
}

#[derive(Clone)]
pub struct App {
    pub id: String,
    pub secret: String,
    pub redirect: String,
    front: Front,
}

#[derive(Clone, Debug)]
pub struct Tokens {
    pub access: String,
    pub refresh: String,
    pub scope: String,
}

impl From<Response> for Tokens {
    #[track_caller]
    fn from(response: Response) -> Self {
        assert_eq!(
            (response.status, response.header("cache-control")),
            (200, "no-store"),
            "{}",
            response.text
        );
        let body = response.json();
        assert_eq!(body["token_type"], "Bearer");
        Self {
            access: text(&body["access_token"]),
            refresh: text(&body["refresh_token"]),
            scope: text(&body["scope"]),
        }
    }
}

pub fn try_register(front: &Front, changes: Value) -> Response {
    let mut metadata = json!({"client_name": "Test client", "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"});
    merge(&mut metadata, &changes);
    post(front.at("/oauth/register"), metadata).fetch()
}

impl App {
    pub fn with_id(front: &Front, id: &str) -> Self {
        Self { id: id.into(), secret: String::new(), redirect: REDIRECT.into(), front: front.clone() }
    }

    #[track_caller]
    pub fn register(front: &Front, changes: Value) -> Self {
        let response = try_register(front, changes);
        assert_eq!(response.status, 201, "{}", response.text);
        let secret = response.json()["client_secret"].as_str().unwrap_or_default().into();
        Self { secret, ..Self::with_id(front, &text(&response.json()["client_id"])) }
    }

    pub fn redirecting_to(&self, redirect: &str) -> Self {
        Self { redirect: redirect.into(), ..self.clone() }
    }

    pub fn authorize_url(&self, changes: &[(&str, &str)]) -> String {
        let (challenge, resource) = (challenge_of(VERIFIER), format!("{}/mcp", self.front.url));
        let params = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", &self.redirect),
            ("state", STATE),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("resource", &resource),
        ];
        format!("{}/oauth/authorize?{}", self.front.url, encode(&changed(&params, changes)))
    }

    /// The parameters of a redirect to this client, once its address, `state` and `iss` are checked.
    #[track_caller]
    pub fn read_answer(&self, address: &str) -> Params {
        assert!(address.starts_with(&format!("{}?", self.redirect)), "{address}");
        let answer = params_of(address);
        assert_eq!((answer["state"].as_str(), &answer["iss"]), (STATE, &self.front.url));
        answer
    }

    #[track_caller]
    pub fn answer(&self, browser: &UserAgent, changes: &[(&str, &str)]) -> Params {
        self.read_answer(&browser.authorize(&self.authorize_url(changes)))
    }

    #[track_caller]
    pub fn code(&self, browser: &UserAgent, changes: &[(&str, &str)]) -> String {
        let answer = self.answer(browser, changes);
        answer.get("code").unwrap_or_else(|| panic!("no code in {answer:?}")).clone()
    }

    pub fn prepare_post(
        &self,
        path: &str,
        fields: &[(&str, &str)],
        changes: &[(&str, &str)],
    ) -> RequestBuilder {
        let all = [&[("client_id", self.id.as_str()), ("client_secret", &self.secret)], fields].concat();
        request("POST", self.front.at(path)).form(&changed(&all, changes))
    }

    pub fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> Response {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect),
            ("code_verifier", VERIFIER),
        ];
        self.prepare_post("/oauth/token", &fields, changes).fetch()
    }

    #[track_caller]
    pub fn sign_in(&self, browser: &UserAgent, changes: &[(&str, &str)]) -> Tokens {
        self.redeem(&self.code(browser, changes), &[]).into()
    }

    pub fn prepare_refresh(&self, token: &str, changes: &[(&str, &str)]) -> RequestBuilder {
        self.prepare_post(
            "/oauth/token",
            &[("grant_type", "refresh_token"), ("refresh_token", token)],
            changes,
        )
    }

    pub fn try_refresh(&self, tokens: &Tokens) -> Response {
        self.prepare_refresh(&tokens.refresh, &[]).fetch()
    }

    #[track_caller]
    pub fn refresh(&self, tokens: &Tokens) -> Tokens {
        Tokens::from(self.try_refresh(tokens))
    }

    pub fn revoke(&self, token: &str) -> Response {
        self.prepare_post("/oauth/revoke", &[("token", token)], &[]).fetch()
    }
}
