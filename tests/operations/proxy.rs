//! Behind nginx, set up as the manual shows, under a path prefix that it strips.

use super::*;

/// The manual's `location` block, with this gateway's address.
fn nginx_config(address: &str, gateway: &Gateway) -> String {
    let manual = source("docs/deployment.md");
    let location = manual.split("```nginx").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let location = location.replace("http://127.0.0.1:8080", &gateway.url);
    let folders =
        ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"].map(|it| format!("{it}_temp_path temp;"));
    format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {} server {{ listen {address}; {location} }} }}",
        folders.concat()
    )
}

fn start_nginx(address: &str, gateway: &Gateway) -> Process {
    gateway.setup.write("nginx.conf", nginx_config(address, gateway));
    let flags = ["-c", "nginx.conf", "-e", "stderr", "-p"];
    let nginx = Process::start(program("bin/nginx").args(flags).arg(gateway.setup.path("")));
    eventually("nginx to listen", || std::net::TcpStream::connect(address).is_ok());
    nginx
}

#[test]
fn addresses_that_the_gateway_hands_out_resolve_under_the_public_url() {
    let (server, (_reserved, address)) = (Mcp::new(MODERN), vacant_address());
    let public = format!("http://{address}/tools");
    let gateway = Gateway::serve(format!("public_url: {public}\n{AUTH}{}", upstream("a", &server.url, "")));
    let _nginx = start_nginx(&address, &gateway);
    let alice = token("alice");

    for (path, revision) in [("mcp", MODERN), ("mcp", LEGACY), ("sse", SSE_2024)] {
        let client = Client::new(format!("{public}/{path}"), revision).token(&alice).connect();
        assert!(client.url.starts_with(&format!("{public}/")), "messages go to {}", client.url);
        assert_eq!(client.call("a__echo", json!({"x": 1})).structured()["x"], 1);
    }

    let call = format!("{public}/v1/tools/a__echo");
    let accepted = post(&call, "{}").bearer_auth(&alice).header("prefer", "respond-async").fetch();
    let job = url::Url::parse(&call).unwrap().join(accepted.header("location")).unwrap();
    assert!(job.as_str().starts_with(&format!("{public}/v1/jobs/")), "the job is at {job}");
    eventually("the job to end", || get(&job).bearer_auth(&alice).fetch().json()["status"] == "completed");

    let refusal = post(format!("{public}/mcp"), "{}").fetch();
    let challenge = refusal.header("www-authenticate");
    let metadata = challenge.split("resource_metadata=\"").nth(1).and_then(|rest| rest.split('"').next());
    assert_eq!(get(metadata.unwrap()).fetch().json()["resource"], format!("{public}/mcp"), "{challenge}");
}

#[test]
fn a_client_finds_the_authorization_server_and_a_sign_in_comes_back_under_the_public_url() {
    let ((_provider, login), (_reserved, address)) = (provider(), vacant_address());
    let public = format!("http://{address}/tools");
    let gateway = Gateway::serve(format!("public_url: {public}\nauth: {{login: {login}}}"));
    let _nginx = start_nginx(&address, &gateway);

    let metadata =
        get(format!("http://{address}/.well-known/oauth-authorization-server/tools")).fetch().json();
    assert_eq!(metadata["issuer"], public);
    assert_has(request("POST", text(&metadata["token_endpoint"])).body("a=b").fetch().text, "invalid_client");
    assert_has(return_from_provider(&public, "error=access_denied").text, "You are not signed in");
}
