//! Replicas report no final state on a guess, make up what they missed, and count Valkey as up only while it works.

use super::cluster::*;
use super::valkey::*;
use crate::reliability::kit::*;
use crate::support::*;

const MIB: usize = 1 << 20;

fn config(server: &Mcp) -> String {
    format!("{AUTH}{}", upstream("a", &server.url, ""))
}

#[track_caller]
fn wait_redis_error(gateway: &Gateway, part: &str) {
    eventually(&format!("Redis to be down with {part:?}"), || {
        let status = gateway.admin_get("/status.json").json();
        status["redis"] == "down" && status["redis_error"].as_str().is_some_and(|error| error.contains(part))
    });
    assert_eq!(gateway.metric("trunkline_redis_up", &[]), 0.0);
}

#[test]
fn a_job_whose_replica_is_only_reconnecting_is_not_reported_as_failed() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let gate = add_hold(&server);
    let cluster = Cluster::with_valkey(&valkey, &config(&server));
    let job = cluster.begin_job("a__hold", "{}", "alice");
    cluster.replicas[0].signal(Signal::SIGSTOP);
    valkey.command("CLIENT KILL TYPE pubsub");
    eventually("the other replica to be back", || {
        valkey.command("PUBSUB NUMSUB trunkline:1:mail:all").contains(":1\r")
    });
    assert_refused(&cluster.job(1, "GET", &job, "alice"), 503, "Ask again");
    cluster.replicas[0].signal(Signal::SIGCONT);
    cluster.wait_job(1, &job, "alice", "working");
    gate.open();
    cluster.wait_job(1, &job, "alice", "completed");
}

#[test]
fn a_job_that_was_reported_lost_stays_so_when_its_replica_turns_out_to_live() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let gate = add_hold(&server);
    let cluster = Cluster::with_valkey(&valkey, &config(&server));
    let job = cluster.begin_job("a__hold", "{}", "alice");
    cluster.replicas[0].signal(Signal::SIGSTOP);
    valkey.command("CLIENT KILL TYPE pubsub");
    assert_has(cluster.wait_job(1, &job, "alice", "failed").to_string(), "outcome_unknown");
    cluster.replicas[0].signal(Signal::SIGCONT);
    cluster.wait_job(0, &job, "alice", "failed");
    gate.open();
    eventually("the call to end", || cluster.replicas[0].metric("trunkline_held", &[]) == 0.0);
    for index in [0, 1] {
        assert_eq!(cluster.job(index, "GET", &job, "alice").json()["status"], "failed");
    }
}

#[test]
fn jobs_that_ended_before_or_during_an_outage_outlast_both_it_and_their_replica() {
    let (mut valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    server.tool("large", |call| call.text("x".repeat(3 * MIB)));
    let cluster = Cluster::with_valkey(&valkey, &config(&server));
    let before = cluster.begin_job("a__large", "{}", "alice");
    let large = cluster.wait_job(1, &before, "alice", "completed");
    valkey.kill();
    cluster.wait_redis("down");
    let during = cluster.begin_job("a__echo", "{}", "alice");
    cluster.wait_job(0, &during, "alice", "completed");

    cluster.replicas[0].signal(Signal::SIGTERM);
    eventually("the drain to begin", || cluster.replicas[0].admin_get("/readyz").status == 503);
    valkey.revive();
    cluster.replicas[0].wait().exits(0);
    cluster.wait_job(1, &during, "alice", "completed");
    assert!(cluster.wait_job(1, &before, "alice", "completed") == large);
    assert_lacks(valkey.command("KEYS *"), "upload");
}

#[test]
fn a_valkey_that_refuses_writes_or_scripts_is_down_and_says_why() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let gateway = Gateway::serve(valkey_section(&valkey.url) + &config(&server));
    let nowhere = Port::reserve();
    let demote = format!("REPLICAOF 127.0.0.1 {}", nowhere.address.port());
    for (fault, repair, reason) in [
        (&*demote, "REPLICAOF NO ONE", "read-only"),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "maxmemory"),
        ("ACL SETUSER default -eval", "ACL SETUSER default +eval", "eval"),
    ] {
        eventually("Redis to be up", || gateway.metric("trunkline_redis_up", &[]) == 1.0);
        assert_has(valkey.command(fault), "OK");
        wait_redis_error(&gateway, reason);
        assert_has(gateway.setup.run(&["check", "--connect"]).exits(0), reason);
        gateway.client_as(MODERN, "alice").call("a__echo", "{}").ok();
        assert_has(valkey.command(repair), "OK");
    }
    eventually("Redis to be up", || gateway.metric("trunkline_redis_up", &[]) == 1.0);
    assert_lacks(gateway.setup.run(&["check", "--connect"]).exits(0), "cluster.redis");
}

#[test]
fn a_redis_cluster_is_refused() {
    let valkey = Valkey::in_cluster_mode();
    wait_redis_error(&Gateway::serve(valkey_section(&valkey.url) + "upstreams: {}\n"), "Redis Cluster");
}

#[test]
fn a_generated_password_works_as_it_is_pasted_and_is_never_shown() {
    const GENERATED: &str = "k9/Zq+7w?x#y@z==";
    let valkey = Valkey::start();
    assert_has(valkey.command(&format!("ACL SETUSER default >{GENERATED}")), "OK");
    let apart = json!({"url": format!("redis://127.0.0.1:{}", valkey.port()), "password": GENERATED});
    for redis in [json!(valkey.url.replace(PASSWORD, GENERATED)), apart] {
        let server = Mcp::new(MODERN);
        server.on("tools/list", |call| call.error(-32603, &format!("it knows {GENERATED}")));
        let gateway = Gateway::serve(
            format!("cluster: {{secret: {CLUSTER_SECRET}, redis: {redis}}}\n") + &config(&server),
        );
        eventually("Redis to be up", || gateway.metric("trunkline_redis_up", &[]) == 1.0);
        assert_lacks(gateway.wait_line(&["it knows"]), GENERATED);
    }
}

#[test]
fn a_redis_setting_that_is_incomplete_says_what_is_missing() {
    for (redis, advice) in [
        ("{}", "either `url`"),
        ("{url: 'redis://127.0.0.1:1', sentinels: ['127.0.0.1:2'], master: m}", "either `url`"),
        ("{sentinels: ['127.0.0.1:2']}", "`master`"),
        ("{sentinels: ['http://127.0.0.1:2'], master: m}", "host:26379"),
    ] {
        let setup =
            Setup::new(format!("cluster: {{secret: {CLUSTER_SECRET}, redis: {redis}}}\nupstreams: {{}}\n"));
        assert_has(setup.run(&["check"]).exits(2), advice);
    }
}

#[test]
fn with_valkey_down_a_confirmation_that_is_answered_at_the_other_replica_hangs_nowhere() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let cluster = Cluster::with_valkey(
        &valkey,
        &format!("policy: [{{allow: '*'}}, {{confirm: '*'}}]\n{}", config(&server)),
    );
    let ([legacy, legacy_elsewhere], [modern, modern_elsewhere]) =
        (cluster.client(LEGACY, "alice"), cluster.client(MODERN, "alice"));
    let call = legacy.begin_call("a__echo", "{}");
    let (question, answer) = (call.until("elicitation/create"), answer_for(&modern, "a__echo", "Ada"));
    valkey.kill();
    cluster.wait_redis("down");

    assert_has(modern_elsewhere.request("tools/call", &answer).fails("unavailable"), "safe to try again");
    modern.request("tools/call", &answer).ok();
    let response = json!({"jsonrpc": "2.0", "id": question["id"], "result": accept("Ada")});
    assert_refused(&legacy_elsewhere.post(response).fetch(), 503, "Redis");
    assert_has(call.finish().fails("input_required"), "Redis was down");
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn a_confirmation_that_is_answered_at_the_other_replica_in_a_short_outage_arrives_after_it() {
    let (mut valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let cluster = Cluster::with_valkey(
        &valkey,
        &format!("policy: [{{allow: '*'}}, {{confirm: '*'}}]\n{}", config(&server)),
    );
    let [asker, elsewhere] = cluster.client(LEGACY, "alice");
    let call = asker.begin_call("a__echo", "{}");
    let question = call.until("elicitation/create");
    valkey.kill();
    cluster.wait_redis("down");
    let response = json!({"jsonrpc": "2.0", "id": question["id"], "result": accept("Ada")});
    assert_eq!(elsewhere.post(response).fetch().status, 503);
    valkey.revive();
    call.finish().ok();
}

#[test]
fn what_a_client_sends_is_never_published_to_all_replicas_at_any_size_or_for_ever() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let cluster = Cluster::with_valkey(&valkey, &config(&server));
    let [client, _] = cluster.client(LEGACY, "alice");
    let monitor = valkey.monitor();
    assert_ne!(client.post(json!({"jsonrpc": "2.0", "id": "all:x", "result": {}})).fetch().status, 202);
    client.notify("notifications/cancelled", json!({"requestId": "x".repeat(MIB)}));
    assert_lacks(monitor.finish(), "mail:all");
}

#[test]
fn finished_jobs_are_charged_once() {
    let server = Mcp::new(MODERN);
    server.tool("large", |call| call.text("x".repeat(4 * MIB)));
    let cluster = Cluster::with_secret_alone(&config(&server));
    cluster.wait_job(0, &cluster.begin_job("a__large", "{}", "alice"), "alice", "completed");
    eventually("only the result to be held", || {
        (4 * MIB..5 * MIB).contains(&(cluster.replicas[0].metric("trunkline_buffered_bytes", &[]) as usize))
    });
}

#[test]
fn a_user_with_only_the_documented_commands_is_enough() {
    let (valkey, server) = (Valkey::start(), Mcp::new(MODERN));
    let manual = std::fs::read_to_string(repo().join("docs/replicas.md")).unwrap();
    let section = manual.split("### ").find(|section| section.starts_with("Commands to allow")).unwrap();
    let rows = section.lines().filter(|line| line.starts_with('|') && !line.contains("Sentinel"));
    let commands: String =
        rows.flat_map(|row| row.split('`').skip(1).step_by(2)).flat_map(|name| [" +", name]).collect();
    assert_has(
        valkey.command(&format!(
            "ACL SETUSER gateway on >its-password ~trunkline:1:* &trunkline:1:*{commands}"
        )),
        "OK",
    );
    let redis = json!({"url": format!("redis://127.0.0.1:{}", valkey.port()), "username": "gateway", "password": "its-password"});
    server.tool("large", |call| call.text("x".repeat(MIB)));
    let shared =
        format!("cluster: {{secret: {CLUSTER_SECRET}, redis: {redis}}}\n{}", five_an_hour("a__echo"));
    let policy = "policy: [{allow: '*'}, {deny: b__echo, when_args: \"'private' in seen\"}]\n";
    let labelled = entry("b", &server.url, "labels: [private]");
    let cluster = Cluster::start(|| Setup::new(format!("{shared}{policy}{}{labelled}", config(&server))));
    cluster.wait_redis("up");
    cluster.check_limit_is_shared("a__echo");
    let [first, second] = cluster.client(MODERN, "alice");
    first.call("b__echo", "{}").ok();
    assert_has(second.call("b__echo", "{}").fails("denied"), "private (from b__echo)");
    let job = cluster.begin_job("a__large", "{}", "alice");
    cluster.wait_job(1, &job, "alice", "completed");
    cluster.replicas[0].signal(Signal::SIGTERM);
    cluster.replicas[0].wait().exits(0);
    cluster.wait_job(1, &job, "alice", "completed");
}
