//! The chart, installed and upgraded on a real API server. It is one test, because a cluster is slow to start.

use super::*;

const HOME: &str = "gateway";
const NAME: &str = "edge-trunkline";
/// A service account beside the chart's that has no role.
const BYSTANDER: &str = "bystander";

#[track_caller]
fn helm(cluster: &KubeCluster, action: &str, namespace: &str, flags: &[&str]) {
    let folder = Setup::empty().file("kubeconfig", cluster.kubeconfig(KubeCluster::ADMIN_TOKEN));
    let mut command = program("bin/helm");
    command.args([action, "edge", CHART, "--namespace", namespace]).args(flags);
    command.arg("--kubeconfig").arg(folder.path("kubeconfig")).env("KUBECACHEDIR", folder.path("cache"));
    finish(&mut command).ok();
}

/// The API key and the cluster secret, in base64.
fn generated_secrets(cluster: &KubeCluster, namespace: &str) -> [String; 2] {
    let secret = cluster.get(&format!("/api/v1/namespaces/{namespace}/secrets/{NAME}"));
    ["TRUNKLINE_API_KEY", "TRUNKLINE_CLUSTER_SECRET"].map(|name| text(&secret["data"][name]).to_owned())
}

/// All that the holder of `token` may do in a namespace, beyond what every service account may.
fn granted(cluster: &KubeCluster, token: &str, namespace: &str) -> Vec<Value> {
    let rules_of = |token: &str| {
        let review = cluster.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", token);
        let response = review.json(&json!({"spec": {"namespace": namespace}})).fetch();
        assert_eq!(response.status, 201, "{}", response.text);
        let status = response.json()["status"].take();
        [items(&status["resourceRules"]), items(&status["nonResourceRules"])].concat()
    };
    let everyones = rules_of(&cluster.service_account_token(HOME, BYSTANDER));
    rules_of(token).into_iter().filter(|rule| !everyones.contains(rule)).collect()
}

#[test]
fn upgrades_keep_the_generated_secrets_and_the_role_reads_services_and_nothing_else() {
    let cluster = KubeCluster::start(&[]);
    for namespace in [HOME, "data", "web", "other"] {
        cluster.create_namespace(namespace);
    }
    let accounts = format!("/api/v1/namespaces/{HOME}/serviceaccounts");
    cluster.create(&accounts, json!({"metadata": {"name": BYSTANDER}}));

    helm(&cluster, "install", HOME, &[]);
    let secrets = generated_secrets(&cluster, HOME);
    assert_ne!(secrets[0], secrets[1]);

    helm(&cluster, "upgrade", HOME, &[ROLE, &discovering("{namespaces: [data, web]}")]);
    assert_eq!(generated_secrets(&cluster, HOME), secrets);
    let token = cluster.service_account_token(HOME, NAME);
    let status = |method: &str, path: &str| {
        cluster.request(method, &format!("/api/v1/{path}"), &token).open().head().status
    };
    let read_services =
        [json!({"apiGroups": [""], "resources": ["services"], "verbs": ["get", "list", "watch"]})];
    for namespace in ["data", "web"] {
        let services = format!("namespaces/{namespace}/services");
        eventually("the role to apply", || status("GET", &services) == 200);
        assert_eq!(status("GET", &format!("{services}?watch=true")), 200);
        assert_eq!(status("DELETE", &format!("{services}/any")), 403);
        assert_eq!(status("GET", &format!("namespaces/{namespace}/secrets")), 403);
        assert_eq!(granted(&cluster, &token, namespace), read_services);
    }
    assert_eq!(status("GET", "services"), 403);
    for namespace in [HOME, "other"] {
        assert!(granted(&cluster, &token, namespace).is_empty(), "it has a role in {namespace}");
    }

    let everywhere = discovering("{selector: a=b}");
    helm(&cluster, "upgrade", HOME, &[ROLE, &everywhere]);
    assert_eq!(generated_secrets(&cluster, HOME), secrets);
    eventually("the cluster role to apply", || status("GET", "services") == 200);
    assert_eq!(status("GET", "services?watch=true"), 200);
    assert_eq!(granted(&cluster, &token, "other"), read_services);

    // A release of the same name in another namespace has a cluster role and secrets of its own.
    helm(&cluster, "install", "other", &[ROLE, &everywhere]);
    assert_ne!(generated_secrets(&cluster, "other")[0], secrets[0]);

    helm(&cluster, "upgrade", HOME, &["--set=secrets.TRUNKLINE_API_KEY=chosen"]);
    assert_eq!(generated_secrets(&cluster, HOME), [BASE64_STANDARD.encode("chosen"), secrets[1].clone()]);
    eventually("the role to be gone", || status("GET", "services") != 200);
}
