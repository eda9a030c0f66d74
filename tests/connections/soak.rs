//! Many users with short, rotating tokens, on two replicas that restart in turn.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;

use super::kit::*;

const USERS: usize = 200;
const CALLERS: usize = 8;
const RESTARTS: usize = 4;

/// Calls as each of `people` in turn. Every fifth call is cancelled at once.
fn keep_calling(
    people: &[Person],
    replicas: &RwLock<Vec<String>>,
    is_over: &AtomicBool,
    served: &AtomicUsize,
) {
    for (turn, person) in people.iter().cycle().enumerate().take_while(|_| !is_over.load(Relaxed)) {
        let round = turn + turn / people.len();
        let url = replicas.read()[round % 2].clone();
        let request = Client::new(url, MODERN)
            .token(&person.token)
            .post_call("s__whoami", json!({"sent_by": person.name}));
        if round.is_multiple_of(5) {
            // Giving up after a few milliseconds lands the cancellation before, in or after a refresh.
            let patience = std::time::Duration::from_millis(1 + turn as u64 % 20);
            let _ = block_on(async { request.timeout(patience).send().await });
        } else if let Ok(body) = block_on(async { request.send().await?.text().await }) {
            // A replica that is stopping may refuse a call, but none may ask for a new connection.
            assert_lacks(&body, "connection_required");
            served.fetch_add(usize::from(body.contains(&format!(r#""text":"{}""#, person.name))), Relaxed);
        }
    }
}

#[test]
fn no_connection_is_lost_and_no_call_carries_another_users_token() {
    let service = Service::new(MODERN);
    service.state().token_seconds = 2;
    let mut company = plan(Database::Postgres, &service, json!({})).started();
    let people: Vec<_> =
        (0..USERS).map(|number| Person::connected(&company, &format!("user{number}"))).collect();
    let replicas =
        RwLock::new(company.gateways.iter().map(|gateway| gateway.mcp.clone()).collect::<Vec<_>>());
    let (is_over, served) = (AtomicBool::new(false), AtomicUsize::new(0));

    std::thread::scope(|scope| {
        for group in people.chunks(USERS / CALLERS) {
            scope.spawn(|| keep_calling(group, &replicas, &is_over, &served));
        }
        let restarting = scope.spawn(|| {
            for restart in 0..RESTARTS {
                let goal = service.refresh_count() + USERS;
                eventually("as many refreshes as there are users", || service.refresh_count() >= goal);
                let old = std::mem::replace(&mut company.gateways[restart % 2], company.setup.serve());
                replicas.write()[restart % 2].clone_from(&company.gateways[restart % 2].mcp);
                old.signal(Signal::SIGTERM);
                old.wait().ok();
            }
        });
        let restarted = restarting.join();
        is_over.store(true, Relaxed);
        restarted.unwrap();
    });

    for call in service.mcp.calls() {
        assert_eq!(call.json["params"]["arguments"]["sent_by"], user_of(&call));
    }
    assert!(served.load(Relaxed) >= USERS);
    people.iter().for_each(|person| person.assert_served(&company));
    let state = service.state();
    assert_eq!((state.reuses, state.live_grants()), (0, USERS));
}
