//! Removing events: by age, and by name.

use chrono::{Days, Utc};
use serde_json::{Value, json};

use super::{PUBLIC, assert_verifies, bought, counts, experiment, track};
use crate::support::http::Port;
use crate::support::{Backend, Server, eventually};

on_every_store!(retention_removes_old_events_but_no_link_and_nothing_that_an_experiment_reads);

fn days_ago(days: u64) -> String {
    (Utc::now().date_naive() - Days::new(days)).to_string()
}

fn retention_removes_old_events_but_no_link_and_nothing_that_an_experiment_reads(backend: Backend) {
    let server = Server::start(backend);
    let kpis = json!({"buy": {"minus": "refund", "metric": "value"}});
    experiment(&server, "running", &kpis, &["ada"], &days_ago(100));
    experiment(
        &server,
        "over",
        &json!({"signup": {}}),
        &["ada"],
        &days_ago(100),
    );
    let link = format!(
        "/identify?client_id=ada&anonymous_id=phone&datetime={}",
        days_ago(300)
    );
    server.tracking.get(&link).ok();
    for name in ["buy", "refund", "signup", "view"] {
        let value = if name == "buy" { 5 } else { 1 };
        for age in [200, 128, 50, 3] {
            track(
                &server,
                &format!(
                    "client_id=phone&event={name}&value={value}&datetime={}",
                    days_ago(age)
                ),
            );
        }
    }
    track(
        &server,
        &format!(
            "client_id=ada&event=gone&prop.a=b&datetime={}",
            days_ago(20)
        ),
    );
    let archive = json!({"status": "archived"});
    server.api("PATCH", "/experiments/over", &archive).ok();
    server.wait_for_fold();
    let reports =
        |server: &Server| ["running", "over"].map(|name| server.report(name, "")["kpis"].take());
    let before = reports(&server);
    assert_eq!(bought(&server, "running").converters, 1);
    let store = server.store.clone();
    drop(server);

    let server = Server::on(store, &["--keep-events-days", "10"], &[]);
    let expected = [("buy", 3), ("refund", 3), ("signup", 1), ("view", 1)];
    let expected = expected.map(|(name, count)| (name.to_owned(), count));
    eventually("old events are gone", || counts(&server) == expected);
    assert_eq!(reports(&server), before);
    assert_verifies(&server);
}

#[test]
fn junk_names_keep_out_no_event_that_a_kpi_reads_and_can_be_deleted() {
    let server = Server::with(Backend::Embedded, &["--fold-ms", "20"], &[]);
    let junk =
        |number| json!({"type": "track", "client_id": "x", "event": format!("junk {number}")});
    let body = Value::from_iter((0..100).map(junk)).to_string();
    server
        .tracking
        .send("POST", "/events", PUBLIC, body.as_bytes())
        .ok();
    let status = |name| {
        let path = format!("/track?client_id=ada&event={name}");
        server.tracking.send("GET", &path, PUBLIC, &[]).status
    };
    assert_eq!([status("buy"), status("view")], [400, 400]);

    experiment(&server, "x", &json!({"orders": {"event": "buy"}}), &[], "");
    eventually("the KPI's event is taken", || status("buy") == 200);
    assert_eq!(status("view"), 400);

    let delete = |name: &str| {
        server
            .api("DELETE", &format!("/events/{name}"), &Value::Null)
            .status
    };
    assert_eq!(["junk%207", "junk%207", "buy"].map(delete), [204, 404, 409]);
    assert_eq!(status("view"), 200);
    assert_eq!(counts(&server).len(), 101);
    assert_verifies(&server);
}

#[test]
fn events_can_be_deleted_from_a_redis_that_is_full() {
    let server = Server::start(Backend::Redis);
    track(&server, "client_id=ada&event=view");
    track(&server, "client_id=ada&event=buy");
    server.wait_for_fold();
    let mut redis = ::redis::Client::open(&*server.store.location).unwrap();
    let mut limit = |bytes: &str| {
        let set = ["SET", "maxmemory", bytes];
        ::redis::cmd("CONFIG").arg(&set).exec(&mut redis).unwrap();
    };
    limit("1");
    let send = |port: &Port, method, path| port.try_send(method, path, &[], &[]).unwrap().status;
    assert_eq!(
        send(&server.tracking, "GET", "/track?client_id=bo&event=buy"),
        503
    );

    assert_eq!(
        send(&server.dashboard, "DELETE", "/api/v1/events/view"),
        204
    );
    assert_eq!(counts(&server), [("buy".into(), 1)]);
    limit("0");
    assert_verifies(&server);
}
