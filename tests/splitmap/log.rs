//! The event log: `/track`, `/identify`, and what is stored of them.

mod model;
mod tracking;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Server;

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
