//! Settings of sign-in that can't work are refused, with their cure.

use super::kit::*;

fn check(changes: Value) -> Output {
    let mut config =
        json!({"auth": {"login": {"issuer": "https://login.example.com", "client_id": "gateway"}}});
    merge(&mut config, &changes);
    Setup::new(format!("{config:#}")).run(&["check"])
}

#[test]
fn a_login_that_cannot_work_or_is_unsafe_is_refused() {
    let client = |uri: &str| json!({"client_id": "app", "redirect_uris": uri});
    for (login, part) in [
        (json!({"issuer": "https://accounts.google.com"}), "anyone can have a Google account"),
        (json!({"type": "github", "issuer": null}), "anyone can have a GitHub account"),
        (json!({"issuer": null}), "auth.login.issuer"),
        (json!({"issuer": "http://login.example.com"}), "https"),
        (
            json!({"issuer": "https://login.example.com/.well-known/openid-configuration"}),
            "the issuer itself",
        ),
        (json!({"client_secret": "pasted\n"}), "line break"),
        (json!({"client_id": null}), "auth.login.client_id"),
        (json!({"scope": "email groups"}), "openid"),
        (json!({"params": {"redirect_uri": "x"}}), "sets this parameter itself"),
        (json!({"claims": {"iss": "'x'"}}), "can't be replaced"),
        (json!({"when": "tool.read_only"}), "tool"),
        (json!({"token_ttl": "0s"}), "a second or more"),
        (json!({"redirect_uris": "https://*.example.com/cb"}), "matched exactly"),
        (json!({"redirect_uris": "http://app.example.com/cb"}), "only a loopback address may use http"),
        (json!({"clients": [client("javascript:alert(1)")]}), "not safe"),
        (json!({"clients": [client(REDIRECT), client(REDIRECT)]}), "an id of its own"),
        (json!({"client_urls": "example.com"}), "https://*.example.com/*"),
        (json!({"registration": "dinamic"}), "dynamic"),
    ] {
        assert_has(check(json!({"auth": {"login": login}})).exits(2), part);
    }
}

#[test]
fn settings_that_do_not_fit_together_are_refused() {
    let introspection =
        json!({"url": "http://login.example.com/i", "issuer": "x", "audience": "mcp", "client_id": "c"});
    for (changes, part) in [
        (json!({"listen": "0.0.0.0:8080"}), "public_url"),
        (json!({"public_url": "http://mcp.example.com"}), "must be https"),
        (json!({"auth": {"scopes_supported": "offline_access"}}), "leave out `offline_access`"),
        (json!({"rest": {"execute_path": "/oauth/run"}}), "use another path"),
        (json!({"store": "postgres://db/trunkline"}), "cluster.secret"),
        (json!({"store": "sqlite://store.db"}), "leave `store` out for SQLite"),
        (json!({"store": "postgres://db/trunkline?sslmode=maybe", "cluster": {"secret": SECRET}}), "sslmode"),
        (
            json!({"auth": {"issued_keys": {}, "jwt": [{"issuer": "issued-key", "audience": "a", "secret": SECRET}]}}),
            "no other issuer",
        ),
        (json!({"auth": {"introspection": introspection}}), "use https"),
        (
            json!({"auth": {"issued_keys": {}}, "upstreams": {"a": {"url": "http://a.test", "forward_headers": {"x-api-key": "x-key"}}}}),
            "never forwarded",
        ),
        (
            json!({"upstreams": {"a": {"url": "http://a.test", "forward_headers": {"cookie": "cookie"}}}}),
            "never forwarded",
        ),
    ] {
        assert_has(check(changes).exits(2), part);
    }
}

#[test]
fn a_scope_that_nobody_can_get_and_keys_that_nobody_can_make_are_warned_of() {
    assert_has(check(json!({"public_url": "https://mcp.example.com/mcp"})).exits(0), "leave out the /mcp");
    let policy = json!([{"allow": "*", "scopes": "deploy"}]);
    assert_has(check(json!({"policy": policy})).exits(0), "needs the scope `deploy`");
    assert_lacks(
        check(json!({"policy": policy, "auth": {"scopes_supported": "deploy"}})).exits(0),
        "warning",
    );
    assert_has(
        check(json!({"auth": {"login": null, "issued_keys": {"personal": true}}})).exits(0),
        "without `auth.login`",
    );
}

#[test]
fn check_tries_the_provider_and_the_database_and_explain_applies_the_logins_claims() {
    let changes = json!({"auth": {"login": {"claims": {"groups": "claims.roles"}}}, "policy": [{"allow": "*", "when": "'eng' in caller.groups"}]});
    let company = Company::plan(Database::Postgres, Shape::Standard, changes);
    assert_has(
        company.run(&["check", "--connect"]).ok(),
        "register the redirect URI https://gateway.test/oauth/callback",
    );
    assert_has(
        company.run(&["explain", "a__echo", "--claims", r#"{"sub": "ann", "roles": ["eng"]}"#]).ok(),
        "a__echo: allow",
    );
    assert_eq!(company.row_count("pg_tables WHERE schemaname = 'public'"), 0);
    company.provider.stop();
    assert_has(company.run(&["check", "--connect"]).exits(1), "FAILED  auth.login");
}
