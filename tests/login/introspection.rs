//! Opaque tokens, checked at a provider's introspection endpoint.

use super::kit::*;

/// A gateway, and an endpoint that answers each token with the JSON that the token is the hex of.
fn gateway_and_endpoint(settings: Value) -> (Gateway, Backend, Mcp) {
    let endpoint = Backend::new(|request, out| {
        let token = &params_of(&request.body)["token"];
        let bytes: Option<Vec<u8>> = (0..token.len() / 2)
            .map(|at| u8::from_str_radix(token.get(2 * at..2 * at + 2)?, 16).ok())
            .collect();
        out.json(
            200,
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(r#"{"active": false}"#.into()),
        );
    });
    let mut introspection = json!({"url": endpoint.url, "issuer": "https://login.test", "audience": "mcp", "client_id": "gateway", "client_secret": "its-secret"});
    merge(&mut introspection, &settings);
    let server = Mcp::new(MODERN);
    let config = format!(
        "{AUTH}  issued_keys:\n  introspection: {introspection}\n{}",
        upstream("a", &server.url, INJECT_CALLER)
    );
    (Gateway::serve(config), endpoint, server)
}

fn opaque(changes: Value) -> String {
    let mut answer = json!({"active": true, "sub": "ann", "aud": ["other", "mcp"], "scope": "read write", "token_type": "Bearer"});
    merge(&mut answer, &changes);
    answer.to_string().bytes().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn an_active_token_makes_a_caller_and_is_asked_about_once() {
    let (gateway, endpoint, _server) = gateway_and_endpoint(json!({"claims": {"groups": "claims.roles"}}));
    let token = opaque(json!({"roles": ["eng"]}));
    for caller in at_once(10, |_| seen_caller(&gateway, &token)) {
        assert_eq!(
            (&caller["id"], &caller["scopes"], &caller["groups"]),
            (&json!("https://login.test#ann"), &json!(["read", "write"]), &json!(["eng"]))
        );
    }
    assert_eq!(endpoint.requests().len(), 1);
    assert_eq!(endpoint.requests()[0].header("authorization"), "Basic Z2F0ZXdheTppdHMtc2VjcmV0");
    let metadata = get(format!("{}/.well-known/oauth-protected-resource/mcp", gateway.url)).fetch().json();
    assert_eq!(metadata["authorization_servers"], json!([ISSUER, "https://login.test"]));
}

#[test]
fn any_other_answer_is_refused() {
    let (gateway, endpoint, _server) = gateway_and_endpoint(json!({}));
    for changes in [
        json!({"active": false}),
        json!({"active": "true"}),
        json!({"aud": "other"}),
        json!({"aud": null}),
        json!({"iss": "https://other.test"}),
        json!({"exp": now() - 1}),
        json!({"sub": null}),
        json!({"token_type": "refresh_token"}),
        json!({"typ": "Refresh"}),
    ] {
        assert_eq!(status_for(&gateway, &opaque(changes.clone())), 401, "{changes}");
    }
    gateway.wait_line(&["an active token doesn't fit", "other"]);
    let refused =
        gateway.setup.run(&["tools", "--url", &gateway.url, "--token", &opaque(json!({"aud": "other"}))]);
    assert_has(refused.exits(1), "The token is for another audience");
    // The gateway's own secrets and its issuers' JWTs are none of the provider's business.
    let asked = endpoint.requests().len();
    for (token, status) in [
        ("tlk_mistyped", 401),
        ("tla_old", 401),
        ("tlr1_x", 401),
        (&token("ann"), 200),
        (&token_with(json!({"exp": 1})), 401),
    ] {
        assert_eq!(status_for(&gateway, token), status);
    }
    assert_eq!(
        get(format!("{}/v1/tools", gateway.url)).header("x-api-key", opaque(json!({}))).fetch().status,
        401
    );
    assert_eq!(endpoint.requests().len(), asked);
}

#[test]
fn a_revoked_token_ends_within_the_ttl_and_its_streams_too() {
    let (gateway, endpoint, _server) = gateway_and_endpoint(json!({"ttl": "300ms"}));
    let token = opaque(json!({}));
    let stream = gateway.prepare(MODERN).token(&token).listen(&[]);
    endpoint.set(|_, out| out.json(200, json!({"active": false})));
    while stream.try_next().is_some() {}
    assert_eq!(status_for(&gateway, &token), 401);
}

#[test]
fn while_the_endpoint_fails_a_new_token_gets_503_and_a_known_one_works() {
    let (gateway, endpoint, _server) = gateway_and_endpoint(json!({}));
    let (known, new) = (opaque(json!({})), opaque(json!({"sub": "bob"})));
    assert_eq!(status_for(&gateway, &known), 200);
    endpoint.stop();
    assert_eq!([&known, &new].map(|token| status_for(&gateway, token)), [200, 503]);
    endpoint.start();
    assert_eq!(status_for(&gateway, &new), 200);
    endpoint.set(|_, out| out.json(401, json!({"error": "invalid_client"})));
    assert_eq!(status_for(&gateway, &opaque(json!({"sub": "cy"}))), 503);
    gateway.wait_line(&["auth.introspection can't check tokens", "invalid_client"]);
    assert_has(gateway.setup.run(&["check", "--connect"]).exits(1), "FAILED  auth.introspection");
}
