//! With a tracking token, the public can take part and convert, and no more.

use serde_json::{Value, json};

use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(
    only_the_token_creates_an_experiment,
    record_force_and_datetime_need_the_token,
    a_traffic_fraction_without_the_token_is_ignored,
    anyone_may_take_part_preview_and_convert,
    each_batched_event_is_held_to_the_same_rules,
);

const TOKEN: &[(&str, &str)] = &[("authorization", "Bearer s3cret")];
const ENTER: &str = "/participate?experiment=x&alternatives=a&alternatives=b";

fn guarded(backend: Backend) -> Server {
    Server::with(backend, &[], &[("SPLITMAP_TRACKING_TOKEN", "s3cret")])
}

fn with_ada_in_x(backend: Backend) -> Server {
    let server = guarded(backend);
    trusted(&server, &format!("{ENTER}&client_id=ada"));
    server
}

#[track_caller]
fn trusted(server: &Server, path: &str) -> Value {
    server.tracking.send("GET", path, TOKEN, &[]).ok()
}

fn only_the_token_creates_an_experiment(backend: Backend) {
    let server = guarded(backend);
    let path = format!("{ENTER}&client_id=ada");

    for more in ["", "&prefetch=true", "&force=b"] {
        for authorization in ["", "Bearer ", "Bearer s3cre", "Bearer s3cret2", "s3cret"] {
            let answer = server.tracking.send(
                "GET",
                &format!("{path}{more}"),
                &[("authorization", authorization)],
                &[],
            );
            assert_eq!(json!([answer.status, answer.json()["parameter"]]), json!([403, "experiment"]));
        }
    }

    assert_eq!(server.tracking.get("/experiments/x").status, 404);
    assert_eq!(trusted(&server, &path)["participating"], true);
}

fn record_force_and_datetime_need_the_token(backend: Backend) {
    let server = with_ada_in_x(backend);
    let cases = [
        (format!("{ENTER}&client_id=bob&force=b&record_force=true"), "record_force"),
        (format!("{ENTER}&client_id=cy&datetime=2024-01-30"), "datetime"),
        ("/convert?experiment=x&client_id=ada&datetime=2024-01-30".into(), "datetime"),
        ("/convert?experiment=_all&client_id=cy&datetime=2024-01-30".into(), "datetime"),
    ];
    let counts = || {
        let found = totals(&server.report("x", ""), "_default");
        (found.participants, found.converters)
    };

    for (path, parameter) in &cases {
        let answer = server.tracking.get(path);
        let refusal = json!([answer.status, answer.json()["status"], answer.json()["parameter"]]);
        assert_eq!(refusal, json!([403, "failed", parameter]), "{path}");
    }
    assert_eq!(counts(), (1, 0));

    for (path, _) in &cases {
        trusted(&server, path);
    }
    assert_eq!(counts(), (3, 2));
}

fn a_traffic_fraction_without_the_token_is_ignored(backend: Backend) {
    let server = with_ada_in_x(backend);
    let enter = |client, fraction| format!("{ENTER}&client_id={client}&traffic_fraction={fraction}");

    assert_eq!(server.tracking.get(&enter("bob", "1e-12")).ok()["participating"], true);
    assert_eq!(trusted(&server, &enter("cy", "1e-12"))["participating"], false);
    assert_eq!(server.tracking.get(&enter("dee", "1")).ok()["participating"], false);
}

fn anyone_may_take_part_preview_and_convert(backend: Backend) {
    let server = with_ada_in_x(backend);

    server.participate("x", "bob", "&attr.country=SE&record_force=false");
    assert_eq!(server.participate("x", "cy", "&force=b"), "b");
    server.convert("x", "bob", "&kpi=buy&value=5");
    server.convert("_all", "ada", "&kpi=buy&value=2");
    server
        .tracking
        .send("POST", "/ofrep/v1/evaluate/flags/x", &[], br#"{"context": {"targetingKey": "dee"}}"#)
        .ok();

    let found = totals(&server.report("x", ""), "buy");
    assert_eq!((found.participants, found.converters, found.sum), (3, 2, 7.0));
}

fn each_batched_event_is_held_to_the_same_rules(backend: Backend) {
    let server = with_ada_in_x(backend);
    let events = json!([
        {"type": "participate", "experiment": "new", "client_id": "ada", "alternatives": ["a", "b"]},
        {"type": "participate", "experiment": "x", "client_id": "bob", "force": "b", "record_force": true},
        {"type": "convert", "experiment": "x", "client_id": "ada", "datetime": "2024-01-30"},
        {"type": "convert", "experiment": "x", "client_id": "ada"},
    ]);
    let codes = |headers| {
        let answer = server.tracking.send("POST", "/events", headers, events.to_string().as_bytes()).ok();
        Value::from_iter(answer["results"].as_array().unwrap().iter().map(|result| result["code"].clone()))
    };

    assert_eq!(codes(&[]), json!([403, 403, 403, 200]));
    assert_eq!(codes(TOKEN), json!([200, 200, 200, 200]));
}
