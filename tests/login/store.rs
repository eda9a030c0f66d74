//! The store: what it shows, what it outlasts, and what happens without it.

use std::os::unix::fs::PermissionsExt;

use super::keys::{personal_key, with_keys};
use super::kit::*;

const SECOND_SECRET: &str = "the-second-cluster-secret-of-32-bytes-or-more";

fn failed_start(setup: &Setup) -> String {
    setup.run(&[&["serve"], &FREE_PORTS[..]].concat()).exits(2)
}

fn no_secret_is_readable_in_the_database_the_log_or_the_audit_file(database: Database) {
    let changes = json!({"auth": {"issued_keys": {"personal": true}}, "audit": {"path": "audit.log", "arguments": true}});
    let mut company = Company::plan(database, Shape::Standard, changes);
    company.setup = company.setup.env("TRUNKLINE_LOG", "trace");
    let company = company.started();
    let (app, browser) = (
        App::register(&company.front, json!({"token_endpoint_auth_method": "client_secret_post"})),
        company.browser("ann"),
    );
    let code = app.code(&browser, &[]);
    let first = Tokens::from(app.redeem(&code, &[]));
    let second = app.refresh(&first);
    let keys = [
        personal_key(&browser, &[]),
        text(&company.new_key(&["--sub", "ci", "--claims", r#"{"team": "a-private-claim"}"#])["key"]),
    ];
    keys.iter().chain([&second.access]).for_each(|secret| company.assert_status(secret, 200));
    // A provider that quotes what it was sent.
    company.provider.set(|request, out| {
        out.json(500, json!({"error": "oops", "error_description": request.body.replace('&', " ")}))
    });
    let error = app.try_refresh(&second).text;
    company.wait_logged("oops");

    let mut stored =
        TABLES.map(|table| format!("{:?}", company.sql(&format!("SELECT * FROM {table}")))).concat();
    for name in ["state/store.db", "state/store.db-wal"] {
        stored += &String::from_utf8_lossy(&std::fs::read(company.setup.path(name)).unwrap_or_default());
    }
    let written =
        [&stored, &company.log(), &company.setup.read("audit.log"), &error].map(String::as_str).concat();
    let own = [code, first.access, first.refresh, second.access, second.refresh, app.secret];
    let cookies: Vec<_> = browser.cookies.lock().values().cloned().collect();
    let providers = company.provider.state().secrets.clone();
    for secret in own.iter().chain(&keys).chain(&cookies).chain(&providers).map(String::as_str).chain([
        PROVIDER_SECRET,
        DB_PASSWORD,
        CLUSTER_SECRET,
    ]) {
        assert!(!written.contains(&secret[secret.len() - 16..]), "{secret} was written");
    }
    for claim in ["ann@example.com", "a-private-claim", "Test client"] {
        assert_lacks(&stored, claim);
    }
}

fn a_sealed_value_does_not_open_in_another_row(database: Database) {
    let mut company = with_keys(database, json!({}));
    let ((_, ann), (_, bob)) = (company.sign_in("ann"), company.sign_in("bob"));
    let keys = ["weak", "strong"].map(|sub| text(&company.new_key(&["--sub", sub])["key"]));
    for table in ["users", "api_keys"] {
        company.sql(&format!("UPDATE {table} SET sealed = (SELECT min(sealed) FROM {table})"));
    }
    company.restart();
    for pair in [[&ann.access, &bob.access], [&keys[0], &keys[1]]] {
        let mut statuses = pair.map(|token| status_for(&company.gateways[0], token));
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 503]);
    }
    assert_has(company.run(&["store", "reseal"]).exits(1), "--drop-unreadable");
    assert_eq!(parse(company.run(&["store", "reseal", "--drop-unreadable", "--json"]).ok())["dropped"], 2);
}

fn everything_outlasts_a_kill_and_a_full_change_of_secret(database: Database) {
    let mut company = with_keys(database, json!({}));
    let (browser, (app, tokens)) = (company.browser("ann"), company.sign_in("ann"));
    let keys = [personal_key(&browser, &[]), text(&company.new_key(&["--sub", "ci"])["key"])];
    company.kill();
    company.restart();
    company.assert_status(&tokens.access, 200);

    assert!(!company.try_reconfigure(json!({"cluster": {"secret": SECOND_SECRET}})));
    assert_has(failed_start(&company.setup), "trunkline store reseal");
    company.reconfigure(json!({"cluster": {"secret": [SECOND_SECRET, CLUSTER_SECRET]}}));
    company.assert_status(&tokens.access, 200);
    assert_eq!(parse(company.run(&["store", "reseal", "--json"]).ok()), json!({"resealed": 5, "dropped": 0}));
    company.reconfigure(json!({"cluster": {"secret": SECOND_SECRET}}));
    // An access token is sealed and not stored, so it ends with its secret, and its client refreshes.
    company.assert_status(&tokens.access, 401);
    let tokens = app.refresh(&tokens);
    company.kill();
    company.restart();
    keys.iter().chain([&app.refresh(&tokens).access]).for_each(|secret| company.assert_status(secret, 200));
    assert_eq!(browser.get("/console").status, 200);
    app.sign_in(&browser, &[]);
}

fn a_store_whose_secret_is_lost_can_be_emptied(database: Database) {
    let mut company = with_keys(database, json!({}));
    let (app, tokens) = company.sign_in("ann");
    company.gateways.clear();
    company.try_reconfigure(json!({"cluster": {"secret": SECOND_SECRET}}));
    assert_has(company.run(&["store", "reseal"]).exits(1), "--drop-unreadable");
    assert_has(company.run(&["store", "reseal", "--drop-unreadable"]).exits(1), "add --all");
    assert_eq!(company.row_count("grants"), 1);
    company.run(&["store", "reseal", "--drop-unreadable", "--all"]).ok();
    company.restart();
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
    company.assert_status(&app.sign_in(&company.browser("ann"), &[]).access, 200);
}

#[test]
fn setting_a_cluster_secret_for_the_first_time_loses_nothing() {
    let mut company = Company::start(Database::Sqlite, json!({"cluster": null}));
    let (app, tokens) = company.sign_in("ann");
    company.reconfigure(json!({"cluster": {"secret": SECOND_SECRET}}));
    let tokens = app.refresh(&tokens);
    company.run(&["store", "reseal"]).ok();
    std::fs::remove_file(company.setup.path("state/secret.v1")).unwrap();
    company.restart();
    company.assert_status(&app.refresh(&tokens).access, 200);
}

fn a_store_of_a_newer_version_stops_the_start(database: Database) {
    let mut company = Company::start(database, json!({}));
    company.gateways.clear();
    company.sql("UPDATE trunkline SET version = 99");
    assert_has(failed_start(&company.setup), "it has version 99");
}

#[test]
fn a_store_that_cannot_be_written_stops_the_start() {
    let config = "state_dir: state\nauth: {issued_keys: {}}";
    assert_has(
        failed_start(&Setup::new(config).file("state", "a file, not a folder")),
        "state/store.db can't be used",
    );
    assert_has(
        failed_start(&Setup::new(config).file("state/store.db", "text ".repeat(100))),
        "not a database",
    );

    let mut company = Company::start(Database::Postgres, json!({}));
    company.gateways.clear();
    company.sql("ALTER DATABASE $database SET default_transaction_read_only = on");
    assert_has(failed_start(&company.setup), "read-only");
    company.postgres.as_ref().unwrap().relay.set_down(true);
    let error = failed_start(&company.setup);
    assert_has(&error, "the store at postgres://127.0.0.1:");
    assert_lacks(&error, "pass#word");
    assert_has(company.run(&["check", "--connect"]).exits(1), "FAILED  store");
}

fn while_the_store_is_down_those_who_are_signed_in_carry_on(database: Database) {
    let mut company = with_keys(database, json!({}));
    let (browser, (app, tokens)) = (company.browser("ann"), company.sign_in("ann"));
    let [warm, cold] = [0, 1].map(|_| personal_key(&browser, &[]));
    [&tokens.access, &warm].into_iter().for_each(|secret| company.assert_status(secret, 200));
    let stream = company.gateways[0].prepare(MODERN).token(&warm).listen(&[]);

    company.set_store_down(true);
    company.reconfigure(json!({"upstreams": {"a": {"prefix": "b"}}}));
    stream.until("notifications/tools/list_changed");
    [&tokens.access, &warm].into_iter().for_each(|secret| company.assert_status(secret, 200));
    let refused = get(company.front.at("/v1/tools")).bearer_auth(&cold).fetch();
    assert_eq!(
        (refused.status, refused.header("retry-after"), refused.header("www-authenticate")),
        (503, "5", "")
    );
    assert_eq!((browser.get("/console/keys").status, app.revoke(&tokens.refresh).status), (503, 503));
    let gateway = &company.gateways[0];
    assert_eq!(
        (gateway.admin_get("/readyz").status, &gateway.admin_get("/status.json").json()["store"]),
        (200, &json!("down"))
    );

    company.set_store_down(false);
    company.assert_status(&cold, 200);
}

#[test]
fn a_replica_that_missed_changes_forgets_everything() {
    let company = with_keys(Database::Postgres, json!({}));
    let key = text(&company.new_key(&["--sub", "ci"])["key"]);
    company.assert_status(&key, 200);
    company.sql("DELETE FROM api_keys; UPDATE trunkline SET revision = revision + 5");
    company.wait_status(&key, 401);
}

fn what_has_expired_is_deleted(database: Database) {
    let mut company = with_keys(database, json!({}));
    personal_key(&company.browser("ann"), &[]);
    company.sign_in("ann");
    for table in ["grants", "api_keys", "sessions", "finished_flows"] {
        company.sql(&format!("UPDATE {table} SET expires_at = 1"));
    }
    company.sign_in("bob");
    company.sql("UPDATE users SET checked_at = 1");
    company.restart();
    eventually("only bob to be left", || {
        ["users", "grants", "api_keys", "sessions"].map(|table| company.row_count(table)) == [1, 1, 0, 0]
    });
}

#[test]
fn no_store_opens_until_a_feature_needs_it() {
    let gateway = Gateway::serve(format!("state_dir: state\n{AUTH}"));
    assert_eq!(status_for(&gateway, &token("ann")), 200);
    assert_has(gateway.setup.run(&["key", "list"]).exits(2), "keeps no store");
    assert!(!gateway.setup.path("state/store.db").exists());
    assert_lacks(gateway.admin_get("/metrics").text, "trunkline_store_up");
    for path in ["/console", "/oauth/authorize", "/.well-known/oauth-authorization-server"] {
        assert_eq!(get(format!("{}{path}", gateway.url)).fetch().status, 404);
    }
    reload(&gateway, format!("state_dir: state\n{AUTH}  issued_keys:\n"));
    assert_eq!(
        std::fs::metadata(gateway.setup.path("state/store.db")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(status_for(&gateway, gateway.setup.run(&["key", "new", "--sub", "ci"]).ok().trim()), 200);

    let database = Backend::new(|_, _| {});
    database.stop();
    Gateway::serve(format!(
        "store: {}/db\ncluster: {{secret: {SECRET}}}\n{AUTH}",
        database.url.replace("http", "postgres")
    ));
}

#[test]
fn with_no_state_dir_each_config_has_a_store_of_its_own() {
    let config = "auth: {issued_keys: {}}";
    let gateway = Setup::new(config).file("trial/trunkline.yaml", config).serve();
    assert_has(gateway.wait_line(&["the store is open"]), "xdg-state/trunkline/stores/");
    for (path, status) in [("trial/../trunkline.yaml", 200), ("trial/trunkline.yaml", 401)] {
        assert_eq!(
            status_for(&gateway, gateway.setup.run(&["-c", path, "key", "new", "--sub", "ci"]).ok().trim()),
            status
        );
    }
}

#[test]
fn postgresql_is_reached_over_tls_that_is_verified() {
    let postgres = Postgres::create();
    let list_keys = |store: Value, ca: &str| {
        let config = json!({"store": store, "cluster": {"secret": SECRET}, "auth": {"issued_keys": {}}});
        Setup::new(config.to_string()).file("ca.pem", ca).run(&["key", "list"])
    };
    let with_ca = json!({"url": postgres.url(), "tls": {"ca_file": "ca.pem"}});
    list_keys(with_ca.clone(), postgres.ca()).ok();
    assert_has(list_keys(with_ca, &Certificates::generate().ca).exits(1), "certificate");
    assert_has(
        list_keys(json!(format!("{}?sslmode=verify-full", postgres.url())), "").exits(1),
        "store.tls.ca_file",
    );
}

fn a_secret_that_has_sealed_rows_cannot_be_dropped_before_a_reseal(database: Database) {
    let mut company = Company::start(database, json!({}));
    let (app, tokens) = company.sign_in("ann");
    company.reconfigure(json!({"cluster": {"secret": [SECOND_SECRET, CLUSTER_SECRET]}}));
    let tokens = app.refresh(&tokens);
    assert!(!company.try_reconfigure(json!({"cluster": {"secret": CLUSTER_SECRET}})));
    if database == Database::Postgres {
        assert_has(company.run(&["check", "--connect"]).exits(1), "FAILED  store");
    }
    company.reconfigure(json!({"cluster": {"secret": [CLUSTER_SECRET, SECOND_SECRET]}}));
    company.run(&["store", "reseal"]).ok();
    company.reconfigure(json!({"cluster": {"secret": CLUSTER_SECRET}}));
    company.assert_status(&app.refresh(&tokens).access, 200);
}

on_both_stores!(
    no_secret_is_readable_in_the_database_the_log_or_the_audit_file,
    a_sealed_value_does_not_open_in_another_row,
    everything_outlasts_a_kill_and_a_full_change_of_secret,
    a_store_whose_secret_is_lost_can_be_emptied,
    a_store_of_a_newer_version_stops_the_start,
    while_the_store_is_down_those_who_are_signed_in_carry_on,
    what_has_expired_is_deleted,
    a_secret_that_has_sealed_rows_cannot_be_dropped_before_a_reseal,
);
