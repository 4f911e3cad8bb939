//! What `/track` and `/identify` take, and what they refuse.

use serde_json::{Value, json};

use super::{PUBLIC, catalogue, counts};
use crate::support::http::escape;
use crate::support::{Backend, Server};

on_every_store!(events_are_listed_at_once_and_after_a_fold_and_a_restart);

fn events_are_listed_at_once_and_after_a_fold_and_a_restart(backend: Backend) {
    let mut server = Server::start(backend);
    assert_eq!(counts(&server), []);
    for query in [
        "client_id=ada&event=Order+Completed&value=12.5&prop.plan=pro&datetime=2026-01-28T17:06:00Z",
        "client_id=bob&event=Order+Completed&prop.coupon=spring&anonymous_id=device&datetime=2026-01-02",
        "client_id=ada&event=view&datetime=2026-03-01T10:00:00%2B02:00",
    ] {
        let answer = server.tracking.get(&format!("/track?{query}"));
        assert_eq!(answer.ok(), json!({"status": "ok"}));
    }
    let expected = json!({"events": [
        {"name": "Order Completed", "count": 2, "last_seen": "2026-01-28T17:06:00Z", "properties": ["coupon", "plan"]},
        {"name": "view", "count": 1, "last_seen": "2026-03-01T08:00:00Z", "properties": []},
    ]});
    let listed = |server: &Server| server.api("GET", "/events", &Value::Null).ok();
    assert_eq!(listed(&server), expected);
    server.wait_for_fold();
    assert_eq!(listed(&server), expected);
    server.restart();
    assert_eq!(listed(&server), expected);
    let experiments = server.api("GET", "/experiments", &Value::Null).ok();
    assert_eq!(experiments["experiments"], json!([]));
}

#[test]
fn a_refusal_names_its_field_and_stores_nothing() {
    let server = Server::start(Backend::Embedded);
    let buy = "/track?client_id=ada&event=buy";
    for (path, parameter) in [
        ("/track?event=buy".into(), "client_id"),
        ("/track?event=buy&client_id=undefined".into(), "client_id"),
        ("/track?client_id=ada".into(), "event"),
        ("/track?client_id=ada&event=a:b".into(), "event"),
        ("/track?client_id=ada&event=_links".into(), "event"),
        (format!("{buy}&value=NaN"), "value"),
        (format!("{buy}&anonymous_id=null"), "anonymous_id"),
        (format!("{buy}&datetime=soon"), "datetime"),
        (format!("{buy}&datetime=1950-01-01T00:00:00Z"), "datetime"),
        (format!("{buy}&age_seconds=-1"), "age_seconds"),
        (format!("{buy}&age_seconds=604801"), "age_seconds"),
        (
            format!("{buy}&age_seconds=5&datetime=2026-01-02"),
            "age_seconds",
        ),
        (format!("{buy}&event_id={}", "x".repeat(257)), "event_id"),
        ("/identify?client_id=ada".into(), "anonymous_id"),
        ("/identify?anonymous_id=device".into(), "client_id"),
    ] {
        let answer = server.tracking.get(&path);
        assert_eq!(answer.status, 400, "{path}");
        assert_eq!(answer.json()["parameter"], parameter, "{path}");
    }
    let dated = format!("{buy}&datetime=2026-01-02");
    let answer = server.tracking.send("GET", &dated, PUBLIC, &[]);
    assert_eq!(answer.status, 403);
    assert_eq!(answer.json()["parameter"], "datetime");
    let robot = server.tracking.get(&format!("{buy}&user_agent=Googlebot"));
    assert_eq!(robot.ok()["excluded"], "true");
    assert_eq!(counts(&server), []);
}

#[test]
fn a_public_caller_may_give_an_age() {
    let server = Server::start(Backend::Embedded);
    let now = || chrono::Utc::now().timestamp();
    let before = now();
    let path = "/track?client_id=ada&event=buy&age_seconds=604800";
    server.tracking.send("POST", path, PUBLIC, &[]).ok();
    let seen = catalogue(&server)["buy"]["last_seen"].clone();
    let seen = chrono::DateTime::parse_from_rfc3339(seen.as_str().unwrap()).unwrap();
    assert!((before..=now()).contains(&(seen.timestamp() + 604_800)));
}

#[test]
fn a_batch_keeps_its_good_events_and_their_first_32_scalar_properties() {
    let server = Server::start(Backend::Embedded);
    let mut properties =
        json!({"items": [1], "$browser": "x", "url": "x".repeat(257), "none": null});
    for number in 0..200 {
        properties[format!("p{number:03}")] = json!(number);
    }
    let events = json!([
        {"type": "track", "client_id": "ada", "event": "buy", "prop": properties},
        {"type": "track", "client_id": "ada", "event": "buy", "value": "much"},
        {"type": "participate", "client_id": "ada", "experiment": "x", "alternatives": ["a", "b"]},
        {"type": "identify", "client_id": "ada", "anonymous_id": "device"},
        {"type": "track", "client_id": "ada", "event": "buy", "prop": 7},
    ]);
    let body = events.to_string();
    let answer = server
        .tracking
        .send("POST", "/events", &[], body.as_bytes());
    let results = answer.ok()["results"].clone();
    assert_eq!(results[0], json!({"status": "ok", "code": 200}));
    assert_eq!(results[1]["parameter"], "value");
    assert_eq!(results[2]["participating"], true);
    assert_eq!(results[3], json!({"status": "ok", "code": 200}));
    assert_eq!(results[4]["parameter"], "prop");

    let kept: Vec<_> = (0..32).map(|number| format!("p{number:03}")).collect();
    assert_eq!(catalogue(&server)["buy"]["properties"], json!(kept));
    assert_eq!(counts(&server), [("buy".into(), 1)]);
    let dropped =
        |reason| server.metric(&format!("dropped_properties_total{{reason=\"{reason}\"}}"));
    assert_eq!(
        ["not_scalar", "invalid", "too_many"].map(dropped),
        [1.0, 2.0, 168.0]
    );
}

#[test]
fn public_callers_get_100_of_the_1000_names() {
    let server = Server::start(Backend::Embedded);
    let taken = |prefix: &str, count: usize, headers| {
        let event = |number| json!({"type": "track", "client_id": "ada", "event": format!("{prefix}{number}")});
        let body = Value::from_iter((0..count).map(event)).to_string();
        let answer = server
            .tracking
            .send("POST", "/events", headers, body.as_bytes());
        let results = answer.ok()["results"].as_array().unwrap().clone();
        results
            .iter()
            .filter(|result| result["code"] == 200)
            .count()
    };
    let track = |name: &str, headers| {
        let path = format!("/track?client_id=ada&event={}", escape(name));
        server.tracking.send("GET", &path, headers, &[])
    };
    assert_eq!(taken("junk", 150, PUBLIC), 100);
    let refused = track("buy", PUBLIC);
    assert_eq!(refused.status, 400);
    assert_eq!(refused.json()["parameter"], "event");
    track("buy", &[]).ok();
    track("buy", PUBLIC).ok();
    assert_eq!(taken("own", 1000, &[]), 899);
    assert_eq!(track("more", &[]).status, 400);
    assert_eq!(counts(&server).len(), 1000);
}
