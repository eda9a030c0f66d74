//! The image, the Compose file and the systemd unit, as far as they can be checked without running them.

use std::path::Path;

use super::prometheus::Prometheus;
use super::*;
use crate::login::kit::{DB_PASSWORD, Postgres, postgres_programs};

const KEY: &str = "an-api-key-for-the-tests-0123456789";

const COMPOSE_SECRETS: [(&str, &str); 3] =
    [("TRUNKLINE_API_KEY", KEY), ("TRUNKLINE_CLUSTER_SECRET", SECRET), ("POSTGRES_PASSWORD", DB_PASSWORD)];

/// Reads the Compose file with these variables changed, and without any `.env` of the developer's.
fn compose_config(changes: &[(&str, &str)]) -> Output {
    let args = ["-f", "deploy/compose/compose.yaml", "--env-file", "/dev/null", "config", "--format", "json"];
    finish(program("bin/docker-compose").args(args).envs(COMPOSE_SECRETS).envs(changes.iter().copied()))
}

/// The list that follows an instruction's last use in the Dockerfile.
fn docker_list(instruction: &str) -> Vec<String> {
    let dockerfile = source("deploy/Dockerfile");
    serde_json::from_str(dockerfile.lines().rev().find_map(|line| line.strip_prefix(instruction)).unwrap())
        .unwrap()
}

#[test]
fn the_dockerfile_lints_and_its_command_and_health_check_work() {
    finish(program("checks/bin/hadolint").arg("deploy/Dockerfile")).ok();

    let dockerfile = source("deploy/Dockerfile");
    let builder = dockerfile.lines().find(|line| line.ends_with(" AS build")).unwrap();
    assert!(
        builder.starts_with("FROM rust:") && !builder.contains("slim"),
        "it needs a C toolchain: {builder}"
    );

    let setup = Setup::new("auth: none\nupstreams: {}").env("TRUNKLINE_CONFIG", CONFIG_FILE);
    let args = docker_list("CMD ").into_iter();
    let args = args.map(|arg| if arg.starts_with("0.0.0.0:") { "127.0.0.1:0".into() } else { arg });
    let gateway = setup.launch(setup.command(&[]).args(args)).ready();

    let check = docker_list("    CMD ");
    let health_of = |url: &str| {
        let script = check[2].replace("8081", url.rsplit(':').next().unwrap());
        Process::run(Command::new(&check[0]).args([&check[1], &script])).status
    };
    assert_eq!(health_of(&gateway.admin), 0);
    assert_eq!(health_of(&Backend::answering(503, "{}").url), 1);
}

#[test]
fn the_build_context_holds_all_that_the_build_reads() {
    let context = Setup::empty();
    for kept in source(".dockerignore").lines().filter_map(|line| line.strip_prefix('!')) {
        finish(Command::new("cp").args(["-R", "--parents", kept]).arg(context.path("")).current_dir(repo()))
            .ok();
    }
    let mut training =
        context.command_of(Path::new("python3"), &["tests/bench/training.py", "--calls", "20"]);
    finish(training.arg(binary())).ok();
    assert_has(
        finish(&mut context.command_of(&context.path("deploy/build"), &["--help"])).ok(),
        "guided/trunkline",
    );

    let mut metadata = Command::new(env!("CARGO"));
    finish(metadata.args(["metadata", "--no-deps", "--offline", "--locked"]).current_dir(context.path("")))
        .ok();

    let include = regex::Regex::new(r#"include_(?:str|bytes)!\(\s*"([^"]+)""#).unwrap();
    for file in glob::glob(context.path("gateway/src/**/*.rs").to_str().unwrap()).unwrap().flatten() {
        for found in include.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
            assert!(
                file.parent().unwrap().join(&found[1]).exists(),
                "{} is left out of the image",
                &found[1]
            );
        }
    }
}

#[test]
fn the_compose_file_is_valid_mounts_real_files_and_publishes_only_on_loopback() {
    for (name, _) in COMPOSE_SECRETS {
        assert_has(compose_config(&[(name, "")]).exits(1), format!("{name} is missing a value: choose a"));
    }

    let services = parse(compose_config(&[]).ok())["services"].take();
    for service in services.as_object().unwrap().values() {
        assert!(items(&service["ports"]).iter().all(|port| port["host_ip"] == "127.0.0.1"), "{service}");
        for mount in items(&service["volumes"]).iter().filter(|mount| mount["type"] == "bind") {
            assert!(Path::new(text(&mount["source"])).exists(), "{mount}");
        }
    }
    let gateway = &services["trunkline"];
    assert_has(
        source(text(&gateway["build"]["dockerfile"])),
        format!(" AS {}\n", text(&gateway["build"]["target"])),
    );
    assert!(
        humantime::parse_duration(text(&gateway["stop_grace_period"])).unwrap().as_secs() > DEFAULT_DRAIN
    );

    let provider = yaml(&source("deploy/compose/grafana/dashboards.yml"));
    let dashboard = format!("{}/trunkline.json", text(&provider["providers"][0]["options"]["path"]));
    assert!(items(&services["grafana"]["volumes"]).iter().any(|mount| mount["target"] == *dashboard));
    let data_source = yaml(&source("deploy/compose/grafana/datasource.yml"));
    let port = &services["prometheus"]["ports"][0]["target"];
    assert_eq!(data_source["datasources"][0]["url"], format!("http://prometheus:{port}"));
}

#[test]
fn the_compose_config_offers_prometheus_as_a_tool_and_keeps_keys_in_postgresql() {
    let services = parse(compose_config(&[]).ok())["services"].take();
    let (database, config) = (&services["postgres"], source("deploy/compose/config/trunkline.yaml"));
    let login =
        json!({"POSTGRES_USER": "trunkline", "POSTGRES_DB": "trunkline", "POSTGRES_PASSWORD": DB_PASSWORD});
    assert_eq!(database["environment"], login);
    assert!(database["ports"].is_null() && database["volumes"][0]["type"] == "volume", "{database}");
    assert_eq!(services["trunkline"]["depends_on"]["postgres"]["condition"], "service_healthy");
    assert_has(&config, "${POSTGRES_ADDRESS:-postgres:5432}");

    let (postgres, (_reserved, nothing)) = (Postgres::named("trunkline"), vacant_address());
    let check: Vec<_> = items(&database["healthcheck"]["test"]).iter().map(text).collect();
    let port = postgres.relay.address.port().to_string();
    finish(Command::new(postgres_programs().join(check[1])).args(&check[2..]).args(["--port", &port])).ok();

    let prometheus = Prometheus::scraping(&nothing);
    let variables = services["trunkline"]["environment"].as_object().unwrap();
    let setup =
        variables.iter().fold(Setup::new(config), |setup, (name, value)| setup.env(name, text(value)));
    let setup = setup
        .env("PROMETHEUS_URL", &prometheus.url)
        .env("POSTGRES_ADDRESS", &postgres.relay.address.to_string());
    let gateway = setup.serve();
    assert!(accepts_key(&gateway, &issue_key(&setup)));
    let call = post(format!("{}/v1/tools/metrics__query", gateway.url), json!({"expression": "6 * 7"}));
    let response = call.bearer_auth(KEY).fetch();
    assert_eq!(response.json()["structuredContent"]["result"][1], "42", "{}", response.text);
}

#[test]
fn the_systemd_unit_starts_and_reloads_the_gateway() {
    let setup = Setup::new("listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\nupstreams: {}");
    let unit = source("deploy/systemd/trunkline.service")
        .replace("/usr/local/bin/trunkline", binary().to_str().unwrap())
        .replace("/etc/trunkline/", setup.path("").to_str().unwrap());
    let values =
        |key: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='));
    let first = |key| values(key).next().unwrap();

    let gateway = setup.launch(setup.command(&[]).args(first("ExecStart").split(' ').skip(1))).ready();
    for line in values("ExecReload") {
        Process::run(Command::new("sh").args(["-c", line]).env("MAINPID", gateway.pid.to_string())).ok();
    }
    gateway.wait_line(&["config reloaded"]);
    assert!(humantime::parse_duration(first("TimeoutStopSec")).unwrap().as_secs() > DEFAULT_DRAIN);
    let bad = Setup::new("no_such_key: 1").run(&["serve"]);
    bad.exits(first("RestartPreventExitStatus").parse().unwrap());

    if Command::new("systemd-analyze").arg("--version").output().is_err() {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), b"skipped: systemd-analyze is missing\n");
        return;
    }
    setup.write("trunkline.service", &unit);
    let report = finish(Command::new("systemd-analyze").arg("verify").arg(setup.path("trunkline.service")));
    // An unknown key is only a warning.
    assert_lacks(report.exits(0), "trunkline.service");
}

#[test]
fn under_the_units_and_the_images_variables_sqlite_and_its_secret_are_in_the_state_folder() {
    let unit = source("deploy/systemd/trunkline.service");
    assert_has(&unit, "\nStateDirectory=trunkline\n");
    let variable = regex::Regex::new(r"\b(HOME|XDG_STATE_HOME)=/(\S+)").unwrap();
    for file in [unit, source("deploy/Dockerfile")] {
        let setup =
            variable.captures_iter(&file).fold(Setup::new("auth: {issued_keys: {}}"), |setup, found| {
                let folder = setup.path(&found[2]);
                setup.env(&found[1], folder.to_str().unwrap())
            });
        let key = issue_key(&setup);
        assert!(accepts_key(&setup.serve().restart(), &key));
        for name in ["stores/*.db", "secret.v1"] {
            let pattern = setup.path("var/lib/trunkline").join(name);
            assert_eq!(glob::glob(pattern.to_str().unwrap()).unwrap().count(), 1, "{name}");
        }
    }
}
