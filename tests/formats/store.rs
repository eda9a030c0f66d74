//! Each version of the store, on both databases. `credentials.json` has what the first sample's clients were given.
//!
//! That sample is sealed with `CLUSTER_SECRET`, for `PUBLIC_URL`. Ann and Bob each signed in at a client, and the provider
//! gave a refresh token only for Ann. She also made a key, connected `tracker`, and saved a secret for `wiki`.

use crate::login::kit::*;
use crate::login::on_both_stores;

on_both_stores!(
    tokens_and_keys_of_format_1_keep_their_callers,
    refresh_tokens_of_format_1_open,
    connections_of_format_1_reach_their_upstreams,
    a_browser_of_format_1_is_still_signed_in,
    calls_and_approvals_of_format_2_open,
    a_compressed_block_of_format_3_opens,
);

/// Where the provider and the upstreams were when the sample was written. Nothing listens there.
const OLD_ORIGIN: &str = "http://127.0.0.1:1";

fn restore(company: &Company, dump: &str) {
    match &company.postgres {
        Some(postgres) => drop(postgres.sql(dump)),
        None => {
            company.setup.write("state/store.db", "");
            rusqlite::Connection::open(company.setup.path("state/store.db"))
                .unwrap()
                .execute_batch(dump)
                .unwrap();
        }
    }
}

struct Sample {
    company: Company,
    credentials: Value,
}

impl Sample {
    fn serve(database: Database) -> Self {
        let read =
            |name: &str| std::fs::read_to_string(repo().join("tests/formats/store-v1").join(name)).unwrap();
        let auth =
            json!({"login": {"issuer": OLD_ORIGIN}, "issued_keys": {"personal": "'eng' in caller.groups"}});
        let mut company = Company::plan(database, Shape::Standard, json!({"auth": auth}));

        // A connection holds while its upstream keeps one of its addresses, so the mock joins as a second replica.
        let replicas = json!([company.server.url, format!("{OLD_ORIGIN}/mcp")]);
        let upstreams = json!({
            "tracker": {"url": replicas, "credentials": {"authorization_code": {"issuer": OLD_ORIGIN}}},
            "wiki": {
                "url": replicas,
                "user_secrets": {"token": {}},
                "headers": {"x-api-key": "{{ secrets.token }}"},
            },
        });
        merge(&mut company.config["upstreams"], &upstreams);
        company.setup.write(CONFIG_FILE, company.config.to_string());

        restore(&company, &read("store.sql"));
        Self { company: company.started(), credentials: parse(&read("credentials.json")) }
    }

    fn credential(&self, pointer: &str) -> String {
        text(self.credentials.pointer(pointer).unwrap())
    }

    fn refresh(&self, user: &str) -> Response {
        let app = App::with_id(&self.company.front, &self.credential(&format!("/{user}/client_id")));
        app.prepare_refresh(&self.credential(&format!("/{user}/refresh_token")), &[]).fetch()
    }
}

fn tokens_and_keys_of_format_1_keep_their_callers(database: Database) {
    let sample = Sample::serve(database);
    for (credential, issuer, sub, group) in [
        ("/ann/access_token", OLD_ORIGIN, "ann", "eng"),
        ("/bob/access_token", OLD_ORIGIN, "bob", "eng"),
        ("/ann/personal_key", OLD_ORIGIN, "ann", "eng"),
        ("/service_key", "issued-key", "ci", "bots"),
    ] {
        let caller = sample.company.caller(&sample.credential(credential));
        assert_eq!(
            json!([caller["iss"], caller["sub"], caller["groups"]]),
            json!([issuer, sub, [group]]),
            "{credential}"
        );
    }
}

fn refresh_tokens_of_format_1_open(database: Database) {
    let sample = Sample::serve(database);
    let tokens = Tokens::from(sample.refresh("bob"));
    assert_eq!(tokens.scope, "read");
    assert_eq!(sample.company.caller(&tokens.access)["sub"], "bob");

    // The gateway finds Ann's refresh token at the provider, so it tries to ask about her.
    assert_error(&sample.refresh("ann"), 503, "temporarily_unavailable");
    sample.company.wait_logged("the provider can't be asked about a user");
}

fn connections_of_format_1_reach_their_upstreams(database: Database) {
    let sample = Sample::serve(database);
    for gateway in &sample.company.gateways {
        let [ann, bob] = ["/ann/access_token", "/bob/access_token"]
            .map(|token| gateway.prepare(MODERN).token(&sample.credential(token)));
        for (tool, header, value) in [
            ("tracker__echo", "authorization", "Bearer anns-tracker-token"),
            ("wiki__echo", "x-api-key", "anns-wiki-key"),
        ] {
            ann.call(tool, "{}").ok();
            assert_eq!(sample.company.server.calls().last().unwrap().header(header), value);
            bob.call(tool, "{}").fails("connection_required");
        }
    }
}

fn a_browser_of_format_1_is_still_signed_in(database: Database) {
    let sample = Sample::serve(database);
    for (path, part) in [("/console/keys", "laptop"), ("/console/connections", "Sample client")] {
        let page =
            get(sample.company.front.at(path)).header("cookie", sample.credential("/ann/cookies")).fetch();
        assert_eq!(page.status, 200, "{path}");
        assert_has(&page.text, part);
    }
}

/// A company with the config and the store of a sample, whose upstream is at `origin`.
fn restore_sample(folder: &str, database: Database, origin: &str) -> Company {
    let read =
        |name: &str| std::fs::read_to_string(repo().join("tests/formats").join(folder).join(name)).unwrap();
    let company = Company::plan(database, Shape::Standard, json!({}));
    let store =
        company.postgres.as_ref().map(|postgres| format!("store: {}\n", postgres.url())).unwrap_or_default();
    company.setup.write(CONFIG_FILE, store + &read("trunkline.yaml").replace(OLD_ORIGIN, origin));
    restore(&company, &read("store.sql"));
    company
}

/// The console finds each of `lines` by its id.
fn assert_have_pages(gateway: &Gateway, lines: &Value) {
    let browser = UserAgent::new(&Front::direct(&gateway.url), "");
    browser.open(&gateway.console_link());
    for line in lines.as_array().unwrap() {
        let page = browser.open(&format!("/console/calls/{}", text(&line["id"])));
        assert_eq!(page.status, 200, "{line}");
        assert_has(&page.text, "a__refund");
    }
}

fn calls_and_approvals_of_format_2_open(database: Database) {
    let backend = Backend::answering(200, json!({"success": true}));
    let company = restore_sample("store-v2", database, &backend.url);
    let lines = parse(company.run(&["calls", "--json", "--sub", "ann@example.com"]).ok());
    assert_eq!([&lines[0]["arguments"]["amount"], &lines[1]["arguments"]["amount"]], [2, 1]);
    let teams = parse(company.run(&["usage", "--json", "--by", "team"]).ok());
    assert_eq!((&teams[0]["team"], &teams[0]["calls"]), (&json!("eng"), &json!(2)));

    let gateway = company.setup.serve();
    assert_have_pages(&gateway, &lines);
    let refund = |amount| {
        post(format!("{}/v1/tools/a__refund", gateway.url), json!({"amount": amount}))
            .bearer_auth("the-key-of-the-sample")
            .fetch()
    };
    assert_eq!(refund(1).json()["id"], lines[1]["id"]);
    assert_eq!(refund(2).status, 200);
}

fn a_compressed_block_of_format_3_opens(database: Database) {
    let company = restore_sample("store-v3", database, OLD_ORIGIN);
    let lines = parse(company.run(&["calls", "--json"]).ok());
    let amounts: Vec<_> = lines.as_array().unwrap().iter().map(|line| &line["arguments"]["amount"]).collect();
    assert_eq!(amounts, [3, 2, 1]);
    assert_have_pages(&company.setup.serve(), &lines);
}
