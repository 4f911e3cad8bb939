//! The event log: `/track`, `/identify`, and what is stored of them.

mod backup;
mod crashes;
mod model;
mod segment;
mod tracking;
mod upkeep;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::Server;
use crate::support::server::{Totals, totals};

/// What a proxy adds, which makes a caller public.
const PUBLIC: &[(&str, &str)] = &[("x-forwarded-for", "203.0.113.9")];

/// `GET /api/v1/events`, by name.
fn catalogue(server: &Server) -> BTreeMap<String, Value> {
    let list = server.api("GET", "/events", &Value::Null).ok();
    let events = list["events"].as_array().unwrap().iter();
    let named = |event: &Value| (event["name"].as_str().unwrap().to_owned(), event.clone());
    events.map(named).collect()
}

fn counts(server: &Server) -> Vec<(String, u64)> {
    let count = |(name, event): (String, Value)| (name, event["count"].as_u64().unwrap());
    catalogue(server).into_iter().map(count).collect()
}

/// Creates an experiment with these KPIs, in which each of the clients has been since that time.
fn experiment(server: &Server, name: &str, kpis: &Value, clients: &[&str], since: &str) {
    let definition =
        json!({"name": name, "alternatives": [{"name": "a"}, {"name": "b"}], "kpis": kpis});
    server.api("POST", "/experiments", &definition).ok();
    for client in clients {
        server.participate(name, client, &format!("&datetime={since}"));
    }
}

fn bought(server: &Server, experiment: &str) -> Totals {
    totals(&server.report(experiment, ""), "buy")
}

#[track_caller]
fn track(server: &Server, query: &str) {
    server.tracking.get(&format!("/track?{query}")).ok();
}

#[track_caller]
fn assert_verifies(server: &Server) {
    let verification = server.api("POST", "/verify", &Value::Null).ok();
    assert_eq!(
        verification["event_log"],
        json!({"findings": [], "error": null})
    );
}
