//! The join's projection into the `c:` keys.

use serde_json::{Value, json};

use super::{create, edit, identify, on, track};
use crate::segments::{assert_verified, restored};
use crate::support::keys::{Rollup, rollups};
use crate::support::{Backend, Server, eventually};

on_every_store!(tracked_events_reach_the_keys_and_leave_them_again);

/// Sixpack's count of converters, which comes straight from the bitmaps.
fn converters(server: &Server, kpi: &str) -> Option<u64> {
    let answer = server
        .dashboard
        .get(&format!("/experiments/x.json?kpi={kpi}"));
    (answer.status == 200).then(|| answer.json()["total_conversions"].as_u64().unwrap())
}

fn tracked_events_reach_the_keys_and_leave_them_again(backend: Backend) {
    let mut server = Server::start(backend);
    create(&server, "x", json!({"buy": {}}));
    server.enrol("x", "ada", "a", &on(2));
    server.enrol("x", "phone", "b", &on(2));
    server.enrol("x", "laptop", "b", &on(3));
    track(&server, "ada", "buy", &format!("&value=99{}", on(1)));
    track(&server, "phone", "buy", &format!("&value=2{}", on(6)));
    track(&server, "laptop", "buy", &format!("&value=4{}", on(4)));
    eventually("the events are projected", || {
        converters(&server, "buy") == Some(2)
    });

    // A conversion and a tracked event share the keys, and one event id is in them once.
    server.convert("x", "ada", &format!("&kpi=buy&value=1&event_id=7{}", on(5)));
    track(
        &server,
        "ada",
        "buy",
        &format!("&value=1&event_id=7{}", on(5)),
    );
    server.convert("x", "phone", &format!("&kpi=buy&value=6{}", on(5)));
    assert_eq!(converters(&server, "buy"), Some(3));
    assert_verified(&server);

    identify(&server, "user", "phone");
    identify(&server, "user", "laptop");
    eventually("the link is projected", || {
        converters(&server, "buy") == Some(2)
    });
    let keys = rollups(&server.dump(), "x");
    let clients = |names: &[&str]| Rollup::Clients(names.iter().map(|&name| name.into()).collect());
    assert_eq!(keys["c:E/buy:_all:users:all"], clients(&["ada", "phone"]));
    assert_eq!(keys["c:E/buy:b:users:2025-03-04"], clients(&["phone"]));
    assert_eq!(
        keys["c:E/buy:b:vals:all"],
        Rollup::Values(vec![2.0, 4.0, 6.0])
    );
    assert_eq!(keys["c:E/buy:b:stddev:2025-03"], Rollup::Number(2.0));
    assert_eq!(keys["c:E/buy:_all:sum:2025"], Rollup::Number(13.0));
    assert_verified(&server);
    assert_eq!(rollups(&restored(&server).dump(), "x"), keys);

    edit(&server, json!({"kpis": {"again": {"event": "buy"}}}));
    eventually("a new KPI is projected", || {
        converters(&server, "again") == Some(2)
    });
    server.api("DELETE", "/experiments/x/kpis/again", &Value::Null);
    assert_eq!(rollups(&server.dump(), "x"), keys);
    assert_verified(&server);
}
