//! Tracked events and links, joined into experiments.

mod erasure;
mod joining;
mod keys;
mod laws;
mod logins;
mod shop;

use serde_json::{Value, json};

use crate::segments::list;
use crate::support::Server;

/// Creates an experiment of `a` and `b` with these KPIs.
#[track_caller]
fn create(server: &Server, name: &str, kpis: Value) {
    let definition = json!({
        "name": name, "alternatives": [{"name": "a"}, {"name": "b"}], "kpis": kpis,
    });
    server.api("POST", "/experiments", &definition).ok();
}

#[track_caller]
fn edit(server: &Server, patch: Value) {
    server.api("PATCH", "/experiments/x", &patch).ok();
}

/// Noon of a day in March 2025, as a parameter.
fn on(day: u32) -> String {
    format!("&datetime=2025-03-{day:02}T12:00:00Z")
}

/// `more` is like `&value=5`.
#[track_caller]
fn track(server: &Server, client: &str, event: &str, more: &str) {
    let path = format!("/track?client_id={client}&event={event}{more}");
    server.tracking.get(&path).ok();
}

#[track_caller]
fn identify(server: &Server, user: &str, anonymous: &str) {
    let path = format!("/identify?client_id={user}&anonymous_id={anonymous}");
    server.tracking.get(&path).ok();
}

/// Sends the events in batches, and gives the result of each. All must succeed.
#[track_caller]
fn send(server: &Server, events: &[Value], headers: &[(&str, &str)]) -> Vec<Value> {
    let mut all = Vec::new();
    for events in events.chunks(1000) {
        let body = json!(events).to_string();
        let answer = server
            .tracking
            .send("POST", "/events", headers, body.as_bytes());
        let answer = answer.ok();
        let results = list(&answer["results"]);
        assert!(
            results.iter().all(|result| result["status"] == "ok"),
            "{answer}"
        );
        all.extend_from_slice(results);
    }
    all
}

#[track_caller]
fn kpi<'a>(report: &'a Value, name: &str) -> &'a Value {
    let found = list(&report["kpis"]).iter().find(|kpi| kpi["name"] == name);
    found.unwrap_or_else(|| panic!("no KPI {name} in {report}"))
}

/// For each alternative: its participants, its converters and the sum of their values.
#[track_caller]
fn figures(report: &Value, name: &str) -> Vec<(u64, u64, f64)> {
    let of = |arm: &Value| {
        (
            arm["participants"].as_u64().unwrap(),
            arm["converters"].as_u64().unwrap(),
            arm["magnitudes"]["sum"].as_f64().unwrap_or(0.0),
        )
    };
    list(&kpi(report, name)["alternatives"])
        .iter()
        .map(of)
        .collect()
}
