//! GitHub, which has no discovery and no ID token: its API says who the user is.

use url::Url;

use super::api;
use super::error::ProviderError;
use crate::auth::accounts::users::ProviderClaims;
use crate::net::client::HttpClient;
use crate::wire::json::{Json, Object};

pub const DEFAULT_SCOPE: &str = "read:user user:email read:org";
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 20;

/// What discovery would say, if GitHub had it.
pub fn metadata(issuer: &str) -> Json {
    Object::new()
        .with("issuer", issuer)
        .with("authorization_endpoint", format!("{issuer}/login/oauth/authorize"))
        .with("token_endpoint", format!("{issuer}/login/oauth/access_token"))
        .with("token_endpoint_auth_methods_supported", Json::literal(r#"["client_secret_post"]"#))
        .into()
}

/// github.com and its data-residency hosts have an API host of their own. GitHub Enterprise Server has a path.
fn api_base(issuer: &str) -> String {
    match issuer.strip_prefix("https://") {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{issuer}/api/v3"),
    }
}

pub async fn claims(
    client: &HttpClient,
    issuer: &str,
    access_token: &str,
) -> Result<ProviderClaims, ProviderError> {
    let github = GithubApi { client, base: api_base(issuer), access_token };
    let user = api::get_required(client, &github.url("/user")?, access_token).await?;
    // A login can be changed, and then taken by someone else. The number can't.
    let id = user
        .get("id")
        .and_then(|id| id.as_u64())
        .ok_or_else(|| ProviderError::Invalid("/user has no `id`".into()))?;
    let (email, organizations, teams) =
        tokio::try_join!(github.verified_email(), github.list("/user/orgs"), github.list("/user/teams"))?;
    let team_name = |team: &Json| {
        Some(format!("{}/{}", team.get("organization")?.string("login")?, team.string("slug")?))
    };
    let mut groups: Vec<String> =
        organizations.iter().filter_map(|organization| organization.string("login")).collect();
    groups.extend(teams.iter().filter_map(team_name));
    groups.sort();
    let userinfo = Object::new()
        .with_some("login", user.string("login"))
        .with_some("name", user.string("name"))
        .with_some("email", email.or_else(|| user.string("email")))
        .with("groups", Json::of(&groups));
    let id_token = Object::new().with("iss", issuer).with("sub", id.to_string());
    Ok(ProviderClaims { id_token: id_token.into(), userinfo: userinfo.into() })
}

struct GithubApi<'a> {
    client: &'a HttpClient,
    base: String,
    access_token: &'a str,
}

impl GithubApi<'_> {
    fn url(&self, path: &str) -> Result<Url, ProviderError> {
        Url::parse(&format!("{}{path}", self.base))
            .map_err(|error| ProviderError::Unavailable(error.to_string()))
    }

    /// `None` if the token may not read the user's addresses.
    async fn verified_email(&self) -> Result<Option<String>, ProviderError> {
        let (status, emails) = api::get(self.client, &self.url("/user/emails")?, self.access_token).await?;
        if status.is_server_error() {
            return Err(ProviderError::Unavailable(format!("/user/emails answered {status}")));
        }
        let is_main = |email: &Json| {
            ["primary", "verified"].iter().all(|flag| email.get(flag).is_some_and(|it| it.is_true()))
        };
        Ok(emails.items().find(is_main).and_then(|email| email.string("email")))
    }

    /// Every page, or an error: a `deny` rule would miss a user whose groups were cut short.
    async fn list(&self, path: &str) -> Result<Vec<Json>, ProviderError> {
        let mut entries = Vec::new();
        for page in 1..=MAX_PAGES {
            let url = self.url(&format!("{path}?per_page={PAGE_SIZE}&page={page}"))?;
            entries.extend(api::get_required(self.client, &url, self.access_token).await?.items());
            if entries.len() < page * PAGE_SIZE {
                return Ok(entries);
            }
        }
        Err(ProviderError::Invalid(format!("{path} has over {} entries", MAX_PAGES * PAGE_SIZE)))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_github_has_its_api_elsewhere() {
        assert_eq!(super::api_base("https://github.com"), "https://api.github.com");
        assert_eq!(super::api_base("https://acme.ghe.com"), "https://api.acme.ghe.com");
        assert_eq!(super::api_base("https://git.example.com"), "https://git.example.com/api/v3");
    }
}
