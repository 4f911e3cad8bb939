//! KPIs that are defined over events, as a team would meet them.

use serde_json::{Value, json};
use splitmap::storage::Timestamp;

use super::messy::{totals_in_csv, with};
use super::{arms, conversion, create, edit, exposure, page, track};
use crate::support::{Backend, Server, assert_close};

on_every_store!(a_faster_variant_wins_on_latency_however_many_more_requests_it_makes);

fn a_faster_variant_wins_on_latency_however_many_more_requests_it_makes(backend: Backend) {
    let mut server = Server::start(backend);
    let latency =
        json!({"event": "request", "metric": "value_per_conversion", "direction": "lower"});
    create(&server, "x", &["slow", "fast"], json!({"latency": latency}));
    let mut events = Vec::new();
    for (alternative, slowness, requests) in [("slow", 1.0, 2), ("fast", 0.85, 4)] {
        for place in 0..300 {
            let client = format!("{alternative}{place}");
            let half = json!({"half": place % 2});
            events.push(with(exposure("x", &client, alternative), "attr", half));
            let milliseconds = (200.0 + f64::from(place) / 3.0) * slowness;
            let request = conversion("x", &client, "request", Some(milliseconds));
            events.extend(vec![request; requests]);
        }
    }
    track(&server, events);
    server.restart();

    let report = server.report("x", "");
    assert_eq!(report["recommendation"]["action"], "ship");
    let versus = &arms(&report)[1]["value_per_conversion"]["versus_control"];
    assert_close(&versus["lift"], -0.15, 1e-9);
    let alone = server.report("x", "kpi=latency");
    assert_eq!(alone["kpis"][0], report["kpis"][0]);
    let halves = server
        .api("GET", "/experiments/x/breakdown?by=half", &Value::Null)
        .ok();
    assert_eq!(halves["heterogeneity"][0]["compared"], 2);

    let p95 = json!({"metric": "quantile", "quantile": 0.95, "margin": 0.01});
    edit(&server, "x", json!({"kpis": {"latency": p95}}));
    let report = server.report("x", "");
    assert_eq!(report["recommendation"]["action"], "ship");
    let fast = &arms(&report)[1]["quantile"];
    assert_close(&fast["estimate"], (200.0 + 284.0 / 3.0) * 0.85, 1e-9);
    assert_eq!(fast["versus_control"]["non_inferior"], true);
    assert!(page(&server, "x").contains("P95 of values · of “request”"));
    let row = &totals_in_csv(&server, "x", "")[1];
    assert_eq!(
        [&row["measure"], &row["verdict"]],
        ["P95 of values, of “request”", "better"]
    );
    assert!(row["estimate"].starts_with("250.46"));
}

#[test]
fn week_two_retention_reads_its_true_rate() {
    let server = Server::start(Backend::Embedded);
    let retained = json!({"event": "visit", "after_hours": 168, "window_hours": 336});
    create(&server, "x", &["a", "b"], json!({"retained": retained}));
    let days_ago = |days: i64| {
        json!(Timestamp::from_epoch(
            Timestamp::now().epoch() - days * 86_400 - 3600
        ))
    };
    let mut events = Vec::new();
    for came in 0..20 {
        for place in 0..20 {
            let client = format!("{came}-{place}");
            let exposure = exposure("x", &client, ["a", "b"][place % 2]);
            events.push(with(exposure, "datetime", days_ago(came)));
            // Everyone is back the next day, and two in five in their second week.
            let visits = [came - 1]
                .into_iter()
                .chain((place < 8).then_some(came - 12));
            for visited in visits.filter(|&visited| visited >= 0) {
                let visit = conversion("x", &client, "visit", None);
                events.push(with(visit, "datetime", days_ago(visited)));
            }
        }
    }
    track(&server, events);

    let report = server.report("x", "");
    let control = &arms(&report)[0];
    assert_eq!(
        json!([
            control["rate"]["estimate"],
            control["participants"],
            report["kpis"][0]["open_windows"]
        ]),
        json!([0.4, 60, 280])
    );
    assert!(
        page(&server, "x").contains("7 to 14 days after exposure · 280 participants not counted")
    );
}

#[test]
fn a_setting_that_cannot_work_is_refused_by_its_name() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", &["a", "b"], json!({}));
    for (settings, field) in [
        (json!({"metric": "ratio"}), "per"),
        (json!({"per": "view"}), "per"),
        (json!({"metric": "ratio", "per": "k"}), "per"),
        (json!({"metric": "quantile"}), "quantile"),
        (json!({"metric": "quantile", "quantile": 95}), "quantile"),
        (json!({"quantile": 0.5}), "quantile"),
        (json!({"metric": "rate", "minus": "refund"}), "minus"),
        (json!({"minus": "k"}), "minus"),
        (
            json!({"metric": "value_per_conversion", "cap": 0.99}),
            "cap",
        ),
        (json!({"after_hours": 168}), "after_hours"),
        (
            json!({"after_hours": 168, "window_hours": 168}),
            "after_hours",
        ),
        (
            json!({"after_hours": -1, "window_hours": 168}),
            "after_hours",
        ),
        (json!({"where": {"plan": []}}), "where.plan"),
        (json!({"event": "a/b"}), "event"),
    ] {
        let answer = server.api("PATCH", "/experiments/x", &json!({"kpis": {"k": settings}}));
        assert_eq!(answer.status, 400, "{settings}");
        assert!(
            answer.text().contains(&format!("kpis.k.{field}")),
            "{}",
            answer.text()
        );
    }
    assert_eq!(
        server.api("GET", "/experiments/x", &Value::Null).ok()["kpis"],
        json!({})
    );
}
