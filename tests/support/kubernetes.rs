//! A real Kubernetes API server and its etcd, on loopback. It has no nodes or controllers, so no pod ever runs.
//!
//! It refuses loopback addresses in an EndpointSlice. To reach a test's server, make a Service of
//! `type: ExternalName` with `externalName: localhost`, and never send traffic to a cluster address.

use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::*;
use reqwest::{Method, RequestBuilder};

use super::*;
use crate::reliability::kit::Port;
use crate::sdk::peers::installed;

/// The API server takes several seconds of CPU to start, which a busy machine stretches past `PATIENCE`.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Paths are the REST API's own, as in `/api/v1/namespaces/default/services`.
pub struct KubeCluster {
    /// `https://127.0.0.1:PORT`.
    pub url: String,
    /// `ca` is the authority that a client must trust.
    pub certificates: Certificates,
    api_server: Option<Process>,
    etcd: Process,
    api_port: Port,
    /// For clients, and for peers.
    etcd_ports: [Port; 2],
    folder: Setup,
}

impl KubeCluster {
    /// The token of a user who may do anything.
    pub const ADMIN_TOKEN: &str = "token-of-admin";

    /// Each of `users` can sign in with `KubeCluster::token_of`, and has no role until a test binds one.
    #[track_caller]
    pub fn start(users: &[&str]) -> Self {
        let mut tokens = format!("{},admin,admin,system:masters\n", Self::ADMIN_TOKEN);
        for user in users {
            tokens.push_str(&format!("{},{user},{user}\n", Self::token_of(user)));
        }
        let certificates = Certificates::generate();
        let folder = Setup::empty()
            .file("tokens.csv", tokens)
            .file("cert.pem", &certificates.cert)
            .file("key.pem", &certificates.key);
        let (api_port, etcd_ports) = (Port::reserve(), [Port::reserve(), Port::reserve()]);
        let etcd = launch_etcd(&etcd_ports, &folder);
        let url = format!("https://{}", api_port.address);
        let mut cluster = Self { url, certificates, api_server: None, etcd, api_port, etcd_ports, folder };
        cluster.start_api_server();
        cluster
    }

    pub fn token_of(user: &str) -> String {
        format!("token-of-{user}")
    }

    /// A token such as a pod that runs as this service account would get.
    #[track_caller]
    pub fn service_account_token(&self, namespace: &str, name: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        self.create(&path, json!({"spec": {}}))["status"]["token"].as_str().unwrap().to_owned()
    }

    /// The text of a kubeconfig that signs in with `token`, and names no other file. It is JSON, and so YAML too.
    pub fn kubeconfig(&self, token: &str) -> String {
        let authority = BASE64_STANDARD.encode(&self.certificates.ca);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        config.to_string()
    }

    /// Any request, as the holder of `token`. Each has a connection of its own, so a restart leaves none stale.
    pub fn request(&self, method: &str, path: &str, token: &str) -> RequestBuilder {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        self.certificates.client().request(method, format!("{}{path}", self.url)).bearer_auth(token)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        accepted(self.request("GET", path, Self::ADMIN_TOKEN))
    }

    /// `collection` is the path without the object's name. The object needs no `apiVersion` or `kind`.
    #[track_caller]
    pub fn create(&self, collection: &str, object: Value) -> Value {
        accepted(self.request("POST", collection, Self::ADMIN_TOKEN).json(&object))
    }

    #[track_caller]
    pub fn create_namespace(&self, name: &str) {
        self.create("/api/v1/namespaces", json!({"metadata": {"name": name}}));
    }

    /// Applies a JSON merge patch, in which `null` removes a key.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        let request = self.request("PATCH", path, Self::ADMIN_TOKEN);
        accepted(request.header("content-type", "application/merge-patch+json").body(patch.to_string()))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        accepted(self.request("DELETE", path, Self::ADMIN_TOKEN));
    }

    /// Kills the API server, which cuts every watch. Its objects stay in etcd.
    pub fn stop_api_server(&mut self) {
        if let Some(api_server) = self.api_server.take() {
            api_server.signal(Signal::SIGKILL);
        }
    }

    /// Starts the API server on its usual port, and waits until it is ready.
    #[track_caller]
    pub fn start_api_server(&mut self) {
        assert!(self.api_server.is_none(), "the API server is already running");
        let mut command = Command::new(installed("bin/kube-apiserver"));
        command.args([
            format!("--etcd-servers=http://{}", self.etcd_ports[0].address),
            format!("--secure-port={}", self.api_port.address.port()),
            format!("--service-account-issuer={}", self.url),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The reconciler would refuse to advertise a loopback address.
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]);
        let api_server = Process::start(command.current_dir(self.folder.path("")));
        let start = Instant::now();
        // The namespace `default` is made in the background.
        while !(self.answers("/readyz") && self.answers("/api/v1/namespaces/default")) {
            assert!(api_server.is_running() && self.etcd.is_running(), "the API server or etcd has ended");
            assert!(start.elapsed() < START_TIMEOUT, "gave up waiting for the API server");
            std::thread::sleep(Duration::from_millis(100));
        }
        self.api_server = Some(api_server);
    }

    fn answers(&self, path: &str) -> bool {
        let request = self.request("GET", path, Self::ADMIN_TOKEN).timeout(PATIENCE);
        block_on(async { request.send().await.is_ok_and(|response| response.status().is_success()) })
    }
}

impl Drop for KubeCluster {
    // Asked politely, the API server would wait for its watches to end.
    fn drop(&mut self) {
        self.stop_api_server();
        self.etcd.signal(Signal::SIGKILL);
    }
}

fn launch_etcd([clients, peers]: &[Port; 2], folder: &Setup) -> Process {
    let mut command = Command::new(installed("bin/etcd"));
    command.args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
        format!("--listen-client-urls=http://{}", clients.address),
        format!("--advertise-client-urls=http://{}", clients.address),
        format!("--listen-peer-urls=http://{}", peers.address),
        format!("--initial-advertise-peer-urls=http://{}", peers.address),
        format!("--initial-cluster=default=http://{}", peers.address),
    ]);
    let etcd = Process::start(command.current_dir(folder.path("")));
    clients.wait_listening();
    etcd
}

#[track_caller]
fn accepted(request: RequestBuilder) -> Value {
    let response = request.fetch();
    assert!((200..300).contains(&response.status), "the API server refused: {}", response.text);
    response.json()
}
