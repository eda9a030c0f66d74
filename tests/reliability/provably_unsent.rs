//! What provably did not run is not called unknown.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpListener;

use futures_util::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::kit::*;
use crate::replicas::nginx::Nginx;
use crate::replicas::valkey::with_certificates;
use crate::support::*;

const WRITE_TOOL: &str = "type: rest, tools: {write: {request: {method: POST, path: /, body: '{{ args }}'}, params: {id: {type: integer}, padding: {type: string}}}}";

/// A gateway whose upstream `a` is `api`, behind nginx with HTTP/2. Only a REST upstream is reached with HTTP/2.
fn behind_http2(api: &Backend, settings: &str) -> (Gateway, Nginx, Port) {
    let (certificates, port) = (Certificates::generate(), Port::reserve());
    let config = include_str!("http2_proxy.conf").replace("$backend", api.url.trim_start_matches("http://"));
    let nginx = Nginx::with_config(&port, &config, with_certificates(Setup::empty(), &certificates));
    let config = upstream(
        "a",
        &format!("https://{}", port.address),
        &format!("{WRITE_TOOL}, tls: {{ca_file: ca.pem}}, {settings}"),
    );
    (with_certificates(Setup::new(config), &certificates).serve(), nginx, port)
}

#[test]
fn behind_nginx_with_http2_and_ten_requests_a_connection_5000_concurrent_writes_each_run_once() {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let server = Backend::answering(200, "{}");
    let (gateway, _nginx, _port) = behind_http2(&server, "max_concurrency: 5000, timeout: 1h");
    let batch = |batch: usize| {
        let call = |id: usize| json!({"tool_name": "a__write", "parameters": {"id": 100 * batch + id}});
        let request = post(
            format!("{}/v1/batch", gateway.url),
            json!({"calls": (0..100).map(call).collect::<Vec<_>>()}),
        );
        async { request.timeout(LONG_PATIENCE).send().await.unwrap().text().await.unwrap() }
    };
    for reply in block_on(join_all((0..50).map(batch))) {
        let results = parse(&reply)["results"].as_array().unwrap().clone();
        assert_eq!(results.len(), 100);
        results.iter().for_each(|result| assert_eq!(result["success"], true, "{result}"));
    }
    let calls = server.requests();
    let ids: HashSet<_> = calls.iter().map(|call| call.json["id"].as_u64()).collect();
    assert_eq!((calls.len(), ids.len()), (5000, 5000));
    assert_eq!(calls[0].header("x-protocol"), "HTTP/2.0");
    assert_lacks(gateway.stderr(), "out of service");
}

#[test]
fn a_413_that_comes_before_the_request_is_read_is_a_refusal_and_not_an_unknown_outcome() {
    let server = Backend::answering(200, "{}");
    let (gateway, _nginx, _port) = behind_http2(&server, "");
    for _ in 0..4 {
        assert_has(gateway.client(MODERN).call("a__write", padded(8 << 20)).fails("upstream_error"), "413");
    }
    assert_eq!((server.requests().len(), first_target(&gateway)["state"].clone()), (0, json!("up")));

    // Over HTTP/1.1, a server that hangs up at once resets the connection while the request is being written.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = socket.read(&mut [0; 1024]);
            let _ =
                socket.write_all(b"HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
        }
    });
    let gateway = Gateway::serve(upstream("a", &url, WRITE_TOOL));
    for _ in 0..4 {
        assert_has(gateway.client(MODERN).call("a__write", padded(8 << 20)).fails("upstream_error"), "413");
    }
}

#[test]
fn keep_alive_sets_how_long_an_idle_connection_is_used_again() {
    for (keep_alive, connections) in [("1h", 1), ("0s", 3)] {
        let api = Backend::new(|_, out| {
            out.json(200, json!({"thread": format!("{:?}", std::thread::current().id())}))
        });
        let settings = format!(
            "type: rest, tools: {{read: {{request: {{method: GET, path: /}}}}}}, keep_alive: {keep_alive}"
        );
        let gateway = Setup::new(upstream("a", &api.url, &settings)).flags(&["--workers", "1"]).serve();
        // The backend has a thread for each connection.
        let threads: HashSet<_> =
            (0..3).map(|_| gateway.client(MODERN).call("a__read", "{}").text().to_owned()).collect();
        assert_eq!(threads.len(), connections, "with {keep_alive}");
    }
}
