//! Client id metadata documents, from a mock host on loopback.

use super::clients::assert_refused_here;
use super::kit::*;

/// A company whose config names a host of documents, and that host, which serves `documents` by path.
fn company_and_host(database: Database, client_urls: impl Fn(&str) -> Value) -> (Company, Backend) {
    let certificates = Certificates::generate();
    let host = Backend::with_tls(Some(certificates.server(false)), |_, out| out.status(404));
    let login = json!({"client_urls": client_urls(&host.url), "tls": {"ca_file": "ca.pem"}});
    let company = Company::plan(database, Shape::Standard, json!({"auth": {"login": login}}));
    company.setup.write("ca.pem", &certificates.ca);
    (company.started(), host)
}

/// Has the host serve a document with `changes` at `path`, and gives its client.
fn publish(company: &Company, host: &Backend, path: &str, changes: Value) -> App {
    let id = format!("{}{path}", host.url);
    let mut document = json!({"client_id": id, "client_name": "Published", "redirect_uris": [REDIRECT]});
    merge(&mut document, &changes);
    host.set(move |_, out| out.json(200, &document));
    App::with_id(&company.front, &id)
}

fn documents_shaped_like_those_of_real_clients_sign_in(database: Database) {
    let (company, host) = company_and_host(database, |url| json!(format!("{url}/*")));
    let loopbacks = json!(["http://localhost/callback", "http://127.0.0.1/callback"]);
    let chatgpt = "https://chatgpt.com/connector_platform_oauth_redirect";
    for (path, changes, redirect) in [
        ("/claude-code", json!({"redirect_uris": loopbacks}), "http://localhost:60123/callback"),
        (
            "/claude",
            json!({"redirect_uris": ["https://claude.ai/api/mcp/auth_callback"], "grant_types": ["authorization_code", "urn:ietf:params:oauth:grant-type:jwt-bearer"]}),
            "https://claude.ai/api/mcp/auth_callback",
        ),
        (
            "/vscode.json",
            json!({"redirect_uris": ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"], "grant_types": ["urn:ietf:params:oauth:grant-type:device_code"]}),
            "https://vscode.dev/redirect",
        ),
        ("/copilot.json", json!({"redirect_uris": ["http://127.0.0.1:33418/"]}), "http://127.0.0.1:50999/"),
        (
            "/cursor.json",
            json!({"redirect_uris": ["https://grok.com/callback", "http://localhost:8787/callback"]}),
            "http://localhost:8787/callback",
        ),
        (
            "/chatgpt.json",
            json!({"redirect_uris": [chatgpt], "token_endpoint_auth_method": "private_key_jwt", "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"]}),
            chatgpt,
        ),
        ("/codex.json", json!({"redirect_uris": loopbacks}), "http://127.0.0.1:1455/callback"),
    ] {
        let app = publish(&company, &host, path, changes).redirecting_to(redirect);
        let tokens = app.sign_in(&company.browser("ann"), &[("scope", "read write offline_access")]);
        assert_eq!(company.caller(&tokens.access)["scopes"], json!(["read", "write"]), "{path}");
    }
}

fn a_document_is_cached_and_no_refresh_needs_it(database: Database) {
    let (mut company, host) = company_and_host(database, |url| json!(format!("{url}/client.json")));
    let app = publish(
        &company,
        &host,
        "/client.json",
        json!({"redirect_uris": [REDIRECT, "https://evil.test/cb"]}),
    );
    assert_has(
        &company.browser("ann").get(&app.authorize_url(&[])).text,
        format!("Published by {}", host.url.replace("https://", "")),
    );
    assert_refused_here(&company, &app.redirecting_to("https://evil.test/cb"));
    let tokens = app.sign_in(&company.browser("ann"), &[]);
    assert_eq!(host.requests().len(), company.gateways.len());

    host.stop();
    company.restart();
    let tokens = app.refresh(&tokens);
    company.assert_status(&tokens.access, 200);
    company.reconfigure(json!({"auth": {"login": {"client_urls": []}}}));
    company.assert_status(&tokens.access, 401);
}

fn a_bad_document_is_refused_and_never_shown(database: Database) {
    let (company, host) = company_and_host(database, |url| json!(format!("{url}/*")));
    let refused = |app: &App| assert_lacks(&assert_refused_here(&company, app).text, "private-words");
    for (index, changes) in [
        json!({"client_id": "https://private-words.test/client.json"}),
        json!({"client_name": "private-words", "padding": "x".repeat(16 << 10)}),
        json!({"client_name": "private-words", "redirect_uris": null}),
        json!({"client_secret": "private-words"}),
        json!({"token_endpoint_auth_method": "private_key_jwt"}),
    ]
    .into_iter()
    .enumerate()
    {
        refused(&publish(&company, &host, &format!("/{index}.json"), changes));
    }
    let app = App::with_id(&company.front, &format!("{}/client.json", host.url));
    for status in [200, 500] {
        host.set(move |_, out| out.send(status, "text/plain", "private-words"));
        refused(&app);
    }
    host.set(|_, out| out.header("location", "/moved.json").status(302));
    refused(&app);
    assert!(host.requests_to("/moved.json").is_empty());
    host.set(|_, out| out.begin("application/json").hang());
    refused(&app);
    company.wait_logged("it took too long");

    let fetches = host.requests().len();
    for path in ["/", "/a/../client.json", "/client.json#x"] {
        refused(&publish(&company, &host, path, json!({})));
    }
    refused(&App::with_id(&company.front, &app.id.replace("https://", "http://")));
    refused(&App::with_id(&company.front, &app.id.replace("https://", "https://user@")));
    assert_eq!(host.requests().len(), fetches);
}

fn a_private_host_is_reached_only_if_the_config_names_it(database: Database) {
    let (mut company, host) = company_and_host(database, |_| json!(null));
    let app = publish(&company, &host, "/client.json", json!({}));
    let port = host.url.rsplit(':').next().unwrap();
    for client_urls in [json!(null), json!("https://*:*/*"), json!("https://127.0.0.*:*/*")] {
        company.reconfigure(
            json!({"instructions": client_urls.to_string(), "auth": {"login": {"client_urls": client_urls}}}),
        );
        for name in ["127.0.0.1", "localhost", "[::ffff:7f00:1]"] {
            assert_refused_here(
                &company,
                &App::with_id(&company.front, &format!("https://{name}:{port}/client.json")),
            );
        }
    }
    company.wait_logged("its host has a private address");
    assert_lacks(company.log(), "certificate");
    assert!(host.requests().is_empty());
    company.reconfigure(json!({"auth": {"login": {"client_urls": "https://127.0.0.1:*/*"}}}));
    app.sign_in(&company.browser("ann"), &[]);
}

on_both_stores!(
    documents_shaped_like_those_of_real_clients_sign_in,
    a_document_is_cached_and_no_refresh_needs_it,
    a_bad_document_is_refused_and_never_shown,
    a_private_host_is_reached_only_if_the_config_names_it,
);
