//! Slices of an experiment, and single clients.

mod clients;
mod erasure;
mod exclusion;
mod laws;
mod reads;
mod removal;
mod slices;

use serde_json::{Value, json};

use crate::backup::Saved;
use crate::backup::run::run_on;
use crate::support::http::{Answer, escape};
use crate::support::{Server, Store};

/// A question about the experiment `x`, such as `breakdown?by=country`.
#[track_caller]
fn ask(server: &Server, question: &str) -> Answer {
    server
        .dashboard
        .get(&format!("/api/v1/experiments/x/{question}"))
}

#[track_caller]
pub fn client(server: &Server, method: &str, id: &str) -> Value {
    server
        .api(method, &format!("/client?id={}", escape(id)), &Value::Null)
        .ok()
}

#[track_caller]
fn correct(server: &Server, id: &str, attributes: Value) -> Answer {
    server.api(
        "PATCH",
        &format!("/client?id={}", escape(id)),
        &json!({"attributes": attributes}),
    )
}

/// Imports a file into `x`, and gives the version's id.
#[track_caller]
fn deliver(server: &Server, chunk: &str, columns: &str, file: &str) -> Value {
    let path = format!("/api/v1/experiments/x/deliveries?chunk={chunk}&{columns}");
    server
        .dashboard
        .send(
            "POST",
            &path,
            &[("content-type", "text/csv")],
            file.as_bytes(),
        )
        .ok()["id"]
        .take()
}

#[track_caller]
fn activate(server: &Server, chunk: &str, version: &Value) {
    server
        .api(
            "PUT",
            &format!("/experiments/x/deliveries/{chunk}/active"),
            &json!({"version": version}),
        )
        .ok();
}

/// Fails unless the rollups and the index are what a rebuild from the facts would make them.
#[track_caller]
pub fn assert_verified(server: &Server) {
    let verification = server.api("POST", "/verify", &Value::Null).ok();
    let findings = each(&verification["experiments"], "/findings");
    assert!(
        list(&findings)
            .iter()
            .all(|findings| list(findings).is_empty()),
        "{verification}"
    );
}

/// A server on a new store of the same kind, filled from a backup of this one.
pub fn restored(server: &Server) -> Server {
    let store = Store::new(server.store.backend);
    run_on(&store, &["restore", &Saved::of(server).path]).ok();
    Server::on(store.into(), &[], &[])
}

#[track_caller]
pub fn list(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

/// What each item of an array has at a JSON pointer.
#[track_caller]
pub fn each(array: &Value, pointer: &str) -> Value {
    list(array)
        .iter()
        .map(|item| item.pointer(pointer).expect(pointer).clone())
        .collect()
}

/// Puts clients in `x` by their numbers, in `a` and `b` by turns.
fn crowd(server: &Server, count: usize, attributes: impl Fn(usize) -> Value) {
    for start in (0..count).step_by(1000) {
        let events = (start..count.min(start + 1000)).map(|number| {
            json!({
                "type": "participate", "experiment": "x", "alternatives": ["a", "b"],
                "client_id": format!("client-{number}"), "attr": attributes(number),
                "force": (["a", "b"][number % 2]), "record_force": true,
            })
        });
        let body = Value::from_iter(events).to_string();
        let results = server
            .tracking
            .send("POST", "/events", &[], body.as_bytes())
            .ok();
        assert!(
            list(&results["results"])
                .iter()
                .all(|result| result["status"] == "ok"),
            "{results}"
        );
    }
}
