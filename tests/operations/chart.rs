//! The Helm chart: it lints, renders valid manifests, and the gateway runs on what they would give it.

mod cluster;

use base64::prelude::*;

use super::*;
use crate::login::kit::{DB_PASSWORD, Postgres};

const CHART: &str = "deploy/helm/trunkline";
const EVERYTHING: [&str; 6] = [
    "--values",
    "tests/operations/values.yaml",
    "--set-file",
    "monitoring.alerts=deploy/monitoring/alerts.yml",
    "--set-file",
    "monitoring.dashboard=deploy/monitoring/dashboard.json",
];
const KEYS: &str =
    "--set-literal=config=auth: {issued_keys: {}}\ncluster: {secret: '${TRUNKLINE_CLUSTER_SECRET}'}";
const ONE_REPLICA: &str = "--set=replicas=1";
const STORE: &str = "--set=store.url=postgres://db/trunkline";
const ROLE: &str = "--set=rbac.create=true";

/// The flag that gives a config whose `kubernetes` is `section`.
fn discovering(section: &str) -> String {
    format!("--set-literal=config=auth: none\ncluster: {{secret: {SECRET}}}\nkubernetes: {section}")
}

fn template(flags: &[&str]) -> Output {
    finish(program("bin/helm").args(["template", "edge", CHART]).args(flags))
}

/// What Helm prints after an install. A dry run needs no cluster, so it is given an address that has none.
fn notes(flags: &[&str]) -> String {
    let (_reserved, nothing) = vacant_address();
    let cluster = format!("--kube-apiserver=http://{nothing}");
    let install = ["install", "edge", CHART, "--dry-run=client", cluster.as_str()];
    let output = finish(program("bin/helm").args(install).args(flags));
    output.ok().split_once("\nNOTES:").unwrap().1.to_owned()
}

/// The flags that install one replica with `config`, which is kept in `folder`.
fn config_flags(folder: &Setup, config: &str) -> [String; 2] {
    folder.write(CONFIG_FILE, config);
    ["--set=replicas=1".to_owned(), format!("--set-file=config={}", folder.path(CONFIG_FILE).display())]
}

/// Reads `512MiB`, and Kubernetes's `512Mi`.
fn byte_count(size: &Value) -> u64 {
    text(size).parse::<bytesize::ByteSize>().unwrap().as_u64()
}

/// The most resident memory that the gateway may take with a config that sets these limits.
fn memory_bound(config: &Value) -> u64 {
    const PROCESS: u64 = 64 << 20;
    const CATALOG: u64 = 192 << 20;
    const CONNECTION: u64 = 32 << 10;
    let limits = &config["limits"];
    // Each call in flight may hold a connection to an upstream.
    let connections = limits["max_connections"].as_u64().unwrap() + limits["max_in_flight"].as_u64().unwrap();
    let (cache, buffered) = (byte_count(&config["cache"]["max_size"]), byte_count(&limits["max_buffered"]));
    PROCESS + CATALOG + connections * CONNECTION + cache + buffered * 5 / 4
}

struct Release(Vec<Value>);

impl Release {
    fn render(flags: &[&str]) -> Self {
        Self(template(flags).ok().split("---\n# Source").skip(1).map(|it| yaml(&format!("#{it}"))).collect())
    }

    fn find(&self, kind: &str, suffix: &str) -> &Value {
        let name = format!("edge-trunkline{suffix}");
        let found = self.0.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == *name);
        found.unwrap_or_else(|| panic!("no {kind} named {name}"))
    }

    fn pod(&self) -> &Value {
        &self.find("Deployment", "")["spec"]["template"]
    }

    fn container(&self) -> &Value {
        &self.pod()["spec"]["containers"][0]
    }

    fn strategy(&self) -> &Value {
        &self.find("Deployment", "")["spec"]["strategy"]
    }

    fn state_volume(&self) -> &Value {
        items(&self.pod()["spec"]["volumes"]).iter().find(|volume| volume["name"] == "state").unwrap()
    }

    fn has(&self, kind: &str) -> bool {
        self.0.iter().any(|it| it["kind"] == kind)
    }

    fn config(&self) -> &str {
        text(&self.find("ConfigMap", "")["data"]["trunkline.yaml"])
    }

    fn secret(&self, name: &str) -> String {
        String::from_utf8(BASE64_STANDARD.decode(text(&self.find("Secret", "")["data"][name])).unwrap())
            .unwrap()
    }

    /// The ConfigMap's files and the Secret's variables, as a pod would have them.
    fn setup(&self) -> Setup {
        let data = |kind| self.find(kind, "")["data"].as_object().unwrap();
        let setup =
            data("ConfigMap").iter().fold(Setup::empty(), |it, (name, body)| it.file(name, text(body)));
        data("Secret").keys().fold(setup, |it, name| it.env(name, &self.secret(name)))
    }
}

fn selects(selector: &Value, object: &Value) -> bool {
    selector.as_object().unwrap().iter().all(|(name, value)| object["metadata"]["labels"][name] == *value)
}

#[test]
fn the_chart_lints_and_its_manifests_and_config_are_valid() {
    let folder = Setup::empty();
    let releases =
        [("default.yaml", &[][..]), ("everything.yaml", &EVERYTHING), ("sqlite.yaml", &[KEYS, ONE_REPLICA])];
    for (name, flags) in releases {
        finish(program("bin/helm").args(["lint", "--strict", CHART]).args(flags)).ok();
        folder.write(name, template(flags).ok());
        Release::render(flags).setup().run(&["check"]).ok();
    }
    folder.write("own-secret.yaml", template(&[KEYS, "--set=store.existingSecret=db"]).ok());
    let mut validate = program("checks/bin/kubernetes-validate");
    let report = finish(
        validate
            .args(["--strict", "own-secret.yaml"])
            .args(releases.map(|(name, _)| name))
            .current_dir(folder.path("")),
    );
    // It only warns of a kind that it has no schema for.
    let kinds = "configmap deployment horizontalpodautoscaler ingress persistentvolumeclaim poddisruptionbudget \
                 secret service";
    for kind in kinds.split(' ') {
        assert_has(report.exits(0), format!("passed for resource {kind}/"));
    }
}

#[test]
fn the_gateway_starts_with_the_pods_arguments_and_passes_its_probes() {
    let release = Release::render(&[]);
    let (setup, container) = (release.setup(), release.container());
    let mount = items(&container["volumeMounts"]).iter().find(|mount| mount["name"] == "config").unwrap();
    let args = items(&container["args"]).iter().map(|arg| match text(arg) {
        "0.0.0.0:8080" | "0.0.0.0:8081" => "127.0.0.1:0".into(),
        arg => arg.replace(text(&mount["mountPath"]), "."),
    });
    let gateway = setup.launch(setup.command(&[]).args(args)).ready();

    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        assert_eq!(container[probe]["httpGet"]["port"], "admin");
        assert_eq!(gateway.admin_get(text(&container[probe]["httpGet"]["path"])).status, 200);
    }
    let tools = || get(format!("{}/v1/tools", gateway.url));
    assert_eq!(tools().fetch().status, 401);
    assert_eq!(tools().bearer_auth(release.secret("TRUNKLINE_API_KEY")).fetch().status, 200);
}

#[test]
fn the_parts_of_a_release_fit_together() {
    let release = Release::render(&EVERYTHING);
    let (pod, admin) = (release.pod(), release.find("Service", "-admin"));
    let public = release.find("Service", "");
    assert!(selects(&public["spec"]["selector"], pod) && selects(&admin["spec"]["selector"], pod));
    assert!(selects(&release.find("PodDisruptionBudget", "")["spec"]["selector"]["matchLabels"], pod));
    assert_eq!([&public["spec"]["type"], &admin["spec"]["type"]], ["LoadBalancer", "ClusterIP"]);
    assert!(items(&public["spec"]["ports"]).iter().all(|port| port["targetPort"] == "mcp"));

    // Sign-in needs /oauth, /console and /.well-known as well as the doors.
    let route = &release.find("Ingress", "")["spec"]["rules"][0]["http"]["paths"][0];
    assert_eq!([&route["path"], &route["pathType"]], ["/", "Prefix"]);
    assert_eq!(route["backend"]["service"]["name"], public["metadata"]["name"]);

    let monitor = &release.find("ServiceMonitor", "")["spec"];
    let selector = &monitor["selector"]["matchLabels"];
    assert!(selects(selector, admin) && !selects(selector, public));
    assert_eq!(monitor["endpoints"][0]["port"], admin["spec"]["ports"][0]["name"]);
    assert_eq!(release.find("PrometheusRule", "")["spec"], yaml(&source("deploy/monitoring/alerts.yml")));
    let dashboard = &release.find("ConfigMap", "-dashboard")["data"]["trunkline.json"];
    assert_eq!(text(dashboard), source("deploy/monitoring/dashboard.json"));

    assert!(release.find("Deployment", "")["spec"]["replicas"].is_null(), "it would fight the autoscaler");
    let delay: u64 =
        text(&release.container()["lifecycle"]["preStop"]["exec"]["command"][1]).parse().unwrap();
    assert!(pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap() > delay + DEFAULT_DRAIN);

    let given = &yaml(&source("tests/operations/values.yaml"))["config"];
    assert!(release.config().starts_with(text(given)), "the config's own text was changed");
    let in_clear = release.0.iter().any(|it| it.to_string().contains(&release.secret("GRAPH_TOKEN")));
    assert!(!in_clear, "a secret is outside the Secret");
}

#[test]
fn the_gateways_limits_fit_the_containers_memory() {
    let defaults = yaml(&source("deploy/helm/trunkline/values.yaml"))["configDefaults"].take();
    // The first is the chart's own config, and the second a user's that sets no limits.
    for flags in [&[][..], &EVERYTHING[..]] {
        let release = Release::render(flags);
        let config = yaml(release.config());
        let bound = memory_bound(&config);
        let memory = byte_count(&release.container()["resources"]["limits"]["memory"]);
        assert!(bound <= memory, "the gateway may take {bound} bytes, and is killed at {memory}");
        assert_eq!(config["limits"], defaults["limits"]);
        assert_eq!(config["cache"], defaults["cache"]);
        assert_lacks(notes(flags), "WARNING");
    }
}

#[test]
fn the_notes_warn_as_soon_as_the_memory_limit_is_under_the_bound() {
    let bound = memory_bound(&yaml(Release::render(&[]).config()));
    let notes_at = |memory: u64| notes(&["--set", format!("resources.limits.memory={memory}").as_str()]);
    assert_lacks(notes_at(bound), "WARNING");
    assert_has(notes_at(bound - 1), "Raise resources.limits.memory");
    assert_lacks(notes(&["--set", "resources.limits=null"]), "WARNING");
}

#[test]
fn limits_are_added_only_where_that_is_safe_and_the_notes_warn_of_the_rest() {
    let folder = Setup::empty();
    // A config, whether anything is added to it, and the warning.
    let cases: [(&str, bool, Option<&str>); 9] = [
        ("auth: none # no line break", true, None),
        ("---\nauth: none\ncache: {max_size: 0.1 GB}\n", true, None),
        ("auth: none\ncache: {max_size: 1073741824}\n", true, Some("may take 2358Mi")),
        ("auth: none\nlimits: {drain: 5s}\n", true, Some("may take 3539Mi")),
        ("auth: none\nlimits: {max_buffered: '${SIZE:-1GiB}'}\n", true, Some("can't tell")),
        ("{\"auth\": \"none\"}\n", false, Some("may take 3667Mi")),
        ("  auth: none\n", false, Some("may take 3667Mi")),
        ("auth: none\n...\n", false, Some("may take 3667Mi")),
        ("// JSON\n{\"auth\": \"none\"}\n", false, Some("can't tell")),
    ];
    for (config, is_extended, warning) in cases {
        let flags = config_flags(&folder, config);
        let flags = [flags[0].as_str(), flags[1].as_str()];
        let release = Release::render(&flags);
        assert!(release.config().starts_with(config), "{config}");
        assert_eq!(release.config() != config, is_extended, "{config}");
        release.setup().run(&["check"]).ok();
        match warning {
            Some(warning) => assert_has(notes(&flags), warning),
            None => assert_lacks(notes(&flags), "WARNING"),
        }
    }
}

#[test]
fn a_config_that_cannot_work_in_a_cluster_stops_the_install_with_the_fix() {
    assert_has(template(&["--set", "config=page_size: 5"]).exits(1), "needs `auth`");
    assert_has(template(&["--set", "config=auth: none"]).exits(1), "TRUNKLINE_CLUSTER_SECRET");
    template(&["--set", "config=auth: none", "--set", "replicas=1"]).ok();
    assert_has(template(&["--set", "config.auth=none"]).exits(1), "--set-file");
    assert_has(template(&["--set", "ingress.enabled=true"]).exits(1), "ingress.host");
}

#[test]
fn a_number_among_the_secrets_variables_or_files_keeps_its_digits_or_stops_the_install() {
    let folder = Setup::empty().file(
        "exact.yaml",
        "secrets: {PIN: 123456789012}\nenv: {ACCOUNT: 12345678, RATIO: 0.1, EMPTY: null}\nfiles: {id.txt: 100000000}",
    );
    let release = Release::render(&["--values", folder.path("exact.yaml").to_str().unwrap()]);
    assert_eq!(release.secret("PIN"), "123456789012");
    assert_eq!(release.find("ConfigMap", "")["data"]["id.txt"], "100000000");
    for variable in
        [json!({"name": "ACCOUNT", "value": "12345678"}), json!({"name": "RATIO", "value": "0.1"})]
    {
        assert!(items(&release.container()["env"]).contains(&variable), "{variable}");
    }
    assert_lacks(release.container()["env"].to_string(), "nil");
    for number in ["12345678901234567890", "1.10"] {
        folder.write("rounded.yaml", format!("secrets: {{PIN: {number}}}"));
        assert_has(
            template(&["--values", folder.path("rounded.yaml").to_str().unwrap()]).exits(1),
            "secrets.PIN is a number",
        );
    }
}

#[test]
fn replicas_share_the_store_whose_url_is_only_in_the_secret() {
    let postgres = Postgres::create();
    for value in ["store", "store.url"] {
        let flag = format!("--set={value}={}", postgres.url());
        assert_lacks(template(&[KEYS, &flag]).ok(), DB_PASSWORD);
        assert_eq!(Release::render(&[KEYS, &flag]).secret("TRUNKLINE_STORE_URL"), postgres.url());
    }
    let release = Release::render(&[KEYS, &format!("--set=store.url={}", postgres.url())]);
    let replicas = [release.setup().serve(), release.setup().serve()];
    assert!(accepts_key(&replicas[1], &issue_key(&replicas[0].setup)));

    assert!(release.strategy()["rollingUpdate"].is_object() && !release.has("PersistentVolumeClaim"));
    let moved = Release::render(&[KEYS, STORE]);
    assert_ne!(release.pod()["metadata"], moved.pod()["metadata"], "a new URL must replace the pods");
    assert_has(notes(&[KEYS, STORE]), "Keep a copy of TRUNKLINE_CLUSTER_SECRET");
}

#[test]
fn the_stores_url_may_come_from_an_existing_secret_or_from_the_config() {
    for (flag, key) in
        [("--set=store.existingSecret=db", "url"), ("--set=store.existingSecret=db,store.key=uri", "uri")]
    {
        let release = Release::render(&[KEYS, flag]);
        let variable =
            json!({"name": "TRUNKLINE_STORE_URL", "valueFrom": {"secretKeyRef": {"name": "db", "key": key}}});
        assert_eq!(release.container()["env"], json!([variable]));
        assert_eq!(yaml(release.config())["store"], "${TRUNKLINE_STORE_URL}");
    }
    let own = format!("{KEYS}\nstore: postgres://trunkline:${{DB_PASSWORD}}@db/trunkline");
    Release::render(&[&own, "--set=secrets.DB_PASSWORD=hush-hush"]).setup().run(&["check"]).ok();
    let full_form = format!("{KEYS}\nstore: {{url: '${{TRUNKLINE_STORE_URL}}', tls: {{}}}}");
    Release::render(&[&full_form, STORE]).setup().run(&["check"]).ok();

    assert_has(template(&[&own, STORE]).exits(1), "doesn't use the chart's `store`");
    let json =
        r#"--set-literal=config={"auth": "none", "cluster": {"secret": "${TRUNKLINE_CLUSTER_SECRET}"}}"#;
    assert_has(template(&[json, STORE]).exits(1), "doesn't use the chart's `store`");
    assert_has(template(&[STORE, "--set=store.existingSecret=db"]).exits(1), "not both");
    assert_has(template(&["--set=store.uri=postgres://db"]).exits(1), "but not uri");
    assert_has(template(&["--set=store=db:5432"]).exits(1), "must be a URL");
    assert_has(
        template(&["--set=config=auth: none", ONE_REPLICA, STORE]).exits(1),
        "TRUNKLINE_CLUSTER_SECRET",
    );
}

#[test]
fn several_replicas_on_sqlite_stop_the_install_with_the_fix() {
    let config = |rest: &str| format!("--set-literal=config=cluster: {{secret: {SECRET}}}\n{rest}");
    for (rest, feature) in [
        ("auth: {login: {issuer: 'https://login.example.com', client_id: a}}", "auth.login"),
        ("auth:\n  issued_keys:\n", "auth.issued_keys"),
        ("auth: none\nconsole:\n", "console"),
        ("auth: none\naudit: {keep: 30d}\n", "audit.keep"),
        ("auth: none\npolicy: [{allow: '*'}, {approve: a}, {approve: b}]\n", "an approve rule"),
        ("auth: none\nconsole: {}\nstore:\n", "console"),
    ] {
        let refusal = template(&[&config(rest)]).exits(1);
        for part in [&format!("config has {feature}, so"), "store.url", "replicas=1"] {
            assert_has(&refusal, part);
        }
        let scaled = template(&[&config(rest), ONE_REPLICA, "--set=autoscaling.enabled=true"]);
        assert_has(scaled.exits(1), "autoscaling.enabled=false");
    }
    let release =
        Release::render(&[&config("auth: {login: null, jwt: []}\nupstreams: {console: {url: 'http://a'}}")]);
    assert!(
        release.strategy()["rollingUpdate"].is_object() && release.state_volume()["emptyDir"].is_object()
    );

    let unreadable = "--set-literal=config=// JSON\n{\"auth\": {\"issued_keys\": {}}}";
    assert_has(notes(&[unreadable]), "seems to keep sign-ins or keys in SQLite");
}

#[test]
fn one_replica_keeps_sqlite_on_a_volume_or_is_warned() {
    let release = Release::render(&[KEYS, ONE_REPLICA, "--set=persistence.storageClass=fast"]);
    let claim = release.find("PersistentVolumeClaim", "-state");
    assert_eq!(release.state_volume()["persistentVolumeClaim"]["claimName"], claim["metadata"]["name"]);
    assert_eq!(claim["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(claim["spec"]["storageClassName"], "fast");
    assert_eq!(*release.strategy(), json!({"type": "Recreate"}));
    let mount = json!({"name": "state", "mountPath": "/var/lib/trunkline"});
    assert!(items(&release.container()["volumeMounts"]).contains(&mount));
    assert_lacks(notes(&[KEYS, ONE_REPLICA]), "WARNING");

    let own = Release::render(&[KEYS, ONE_REPLICA, "--set=persistence.existingClaim=mine"]);
    assert_eq!(own.state_volume()["persistentVolumeClaim"]["claimName"], "mine");
    assert!(!own.has("PersistentVolumeClaim"));

    let off = "--set=persistence.enabled=false";
    let fleeting = Release::render(&[KEYS, ONE_REPLICA, off]);
    assert!(fleeting.state_volume()["emptyDir"].is_object());
    assert_eq!(fleeting.strategy()["type"], "Recreate");
    assert_has(notes(&[KEYS, ONE_REPLICA, off]), "lost whenever the pod is replaced");

    let elsewhere = format!("{KEYS}\nstate_dir: /tmp/state");
    assert_has(template(&[&elsewhere, ONE_REPLICA]).exits(1), "outside the state volume");
    template(&[&elsewhere, ONE_REPLICA, off]).ok();
    template(&[&format!("{KEYS}\nstate_dir: /var/lib/trunkline"), ONE_REPLICA]).ok();
    assert_has(template(&["--set=persistence.enabled=true"]).exits(1), "can't share the state volume");
}

#[test]
fn an_unknown_or_mistyped_value_stops_the_install_and_free_form_maps_stay_open() {
    let defaults = yaml(&source("deploy/helm/trunkline/values.yaml"));
    let free_form =
        "affinity configDefaults env files nodeSelector podAnnotations podLabels resources secrets";
    let sections = defaults.as_object().unwrap().iter().filter(|(_, value)| value.is_object());
    for (name, _) in sections.filter(|(name, _)| !free_form.split(' ').any(|it| it == name.as_str())) {
        assert_has(template(&[&format!("--set={name}.mistake=1")]).exits(1), "'mistake' not allowed");
    }
    assert_has(template(&["--set=replicaCount=3"]).exits(1), "'replicaCount' not allowed");
    // As text, "false" would count as true.
    assert_has(template(&["--set-string=rbac.create=false"]).exits(1), "/rbac/create");

    let more = "global service.annotations ingress.annotations monitoring.labels";
    let open: Vec<_> =
        free_form.split(' ').chain(more.split(' ')).map(|it| format!("{it}.any=thing")).collect();
    template(&["--set", &open.join(",")]).ok();
}

#[test]
fn a_pod_gets_a_role_and_a_token_only_when_asked() {
    let account_and_token = |release: &Release| {
        let pod = &release.pod()["spec"];
        json!([pod["serviceAccountName"], pod["automountServiceAccountToken"]])
    };
    let (section, own) = (discovering("{selector: a=b}"), "--set=serviceAccountName=mine");
    let with_kubeconfig = discovering("{kubeconfig: /etc/cluster/kubeconfig}");
    let without_role: [(&[&str], Value); 4] = [
        (&[], json!([null, false])),
        (&[own], json!(["mine", false])),
        (&[own, section.as_str()], json!(["mine", true])),
        (&[with_kubeconfig.as_str()], json!([null, false])),
    ];
    for (flags, expected) in without_role {
        let release = Release::render(flags);
        assert_eq!(account_and_token(&release), expected, "{flags:?}");
        for kind in ["ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"] {
            assert!(!release.has(kind), "{flags:?} made a {kind}");
        }
    }

    let release = Release::render(&[ROLE, &section]);
    assert_eq!(account_and_token(&release), json!(["edge-trunkline", true]));
    assert!(release.has("ServiceAccount") && release.has("ClusterRole") && !release.has("Role"));

    let release = Release::render(&[ROLE, own, "--namespace=home", &discovering("{namespaces: [data]}")]);
    assert_eq!(account_and_token(&release), json!(["mine", true]));
    assert!(!release.has("ServiceAccount") && !release.has("ClusterRole"));
    let binding = release.find("RoleBinding", ":home");
    assert_eq!(binding["metadata"]["namespace"], "data");
    assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "mine", "namespace": "home"}]));
}

#[test]
fn discovery_with_no_role_or_with_namespaces_that_the_chart_cannot_read_stops_the_install() {
    let unreadable =
        "--set-literal=config=// JSON\n{\"auth\": \"none\", \"kubernetes\": {\"namespaces\": [\"a\"]}}";
    for config in [discovering("{selector: a=b}").as_str(), discovering("{}").as_str(), unreadable] {
        assert_has(template(&[config]).exits(1), "set rbac.create=true, or set serviceAccountName");
    }
    assert_has(template(&[ROLE, unreadable]).exits(1), "can't tell which namespaces");
    for namespace in ["'${NAMESPACE}'", "no", "''"] {
        let config = discovering(&format!("{{namespaces: [{namespace}]}}"));
        assert_has(template(&[ROLE, &config]).exits(1), "can't make a role in");
    }
}
