//! A run in which clients get the alternatives that they had in the one before.

use serde_json::{Value, json};

use super::calls::{create, crowd, crowd_with, reset};
use crate::backup::Saved;
use crate::support::{Backend, Server};

on_every_store!(what_an_earlier_run_did_is_no_covariate);

const CLIENTS: usize = 400;

/// What a client spends when nothing is wrong. Without the noise, a covariate would leave no variance.
fn spend(client: usize, run: usize) -> f64 {
    (100 + client % 61 + client * run % 5) as f64
}

/// Each client spends as usual, after an exposure that gives `pre` or else leaves it to their history.
fn run(server: &Server, fields: impl Fn(usize) -> Value) -> Value {
    crowd_with(server, "x", CLIENTS, fields);
    let order = |client| json!({"type": "convert", "kpi": "buy", "value": spend(client, 2)});
    crowd_with(server, "x", CLIENTS, order);
    server.report("x", "")["kpis"][0].take()
}

fn assert_undecided_and_unadjusted(kpi: &Value) {
    let verdict = &kpi["alternatives"][1]["value"]["versus_control"]["verdict"];
    assert_eq!(
        (verdict, &kpi["cuped"]),
        (&json!("undecided"), &json!(false))
    );
}

fn what_an_earlier_run_did_is_no_covariate(backend: Backend) {
    let server = Server::start(backend);
    let settings = json!({"kpis": {"buy": {"metric": "value"}}});
    create(&server, "x", settings.clone());
    // A bug takes 3 off each order in b, which is too little to show as an imbalance.
    let first = crowd(&server, "x", CLIENTS);
    let harmed = |client: usize| spend(client, 1) - if first[client].0 == "b" { 3.0 } else { 0.0 };
    let order = |client: usize| json!({"type": "track", "event": "buy", "client_id": client.to_string(), "value": harmed(client), "age_seconds": 60});
    let orders = json!((0..CLIENTS).map(order).collect::<Vec<_>>()).to_string();
    server
        .tracking
        .send("POST", "/events", &[], orders.as_bytes())
        .ok();
    let by_history = |_| json!({});
    let by_pre = |client| json!({"pre": {"buy": harmed(client)}});

    // The second reset finds no clients, and must not forget the first run's.
    reset(&server, "x", "reshuffle=false").ok();
    server.act("x", "reset/", "");
    assert_undecided_and_unadjusted(&run(&server, by_history));

    assert_eq!(
        server.api("DELETE", "/experiments/x", &Value::Null).status,
        204
    );
    let server = Saved::of(&server).moved_from(backend);
    create(&server, "x", settings);
    assert_undecided_and_unadjusted(&run(&server, by_pre));

    reset(&server, "x", "").ok();
    assert_eq!(run(&server, by_history)["cuped"], true);
}
