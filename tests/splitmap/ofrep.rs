//! OpenFeature's remote evaluation protocol. In `button`, Sixpack gives client u2 blue and u0 red.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::http::{Answer, escape};
use crate::support::redis::{Fault, RedisServer, Wire};
use crate::support::{Backend, Server, Store, eventually, in_parallel};

on_every_store!(
    evaluating_one_flag_assigns_and_records_the_exposure_once,
    fetching_all_flags_records_nothing_and_honours_earlier_assignments,
    all_flags_are_what_a_prefetch_of_each_would_give,
);

const FLAGS: &str = "/ofrep/v1/evaluate/flags";

fn create(server: &Server, name: &str, mut definition: Value) {
    definition["name"] = name.into();
    definition["alternatives"] = json!([{"name": "red"}, {"name": "blue"}]);
    server.api("POST", "/experiments", &definition).ok();
}

fn with_button(backend: Backend) -> Server {
    let server = Server::start(backend);
    create(
        &server,
        "button",
        json!({"attributes": ["country", "seats"]}),
    );
    server
}

fn evaluate(server: &Server, key: &str, context: Value) -> Answer {
    let body = json!({"context": context}).to_string();
    server.tracking.send(
        "POST",
        &format!("{FLAGS}/{}", escape(key)),
        &[],
        body.as_bytes(),
    )
}

fn fetch_all(server: &Server, context: Value, headers: &[(&str, &str)]) -> Answer {
    server.tracking.send(
        "POST",
        FLAGS,
        headers,
        json!({"context": context}).to_string().as_bytes(),
    )
}

fn client(id: &str) -> Value {
    json!({"targetingKey": id})
}

fn evaluating_one_flag_assigns_and_records_the_exposure_once(backend: Backend) {
    let server = with_button(backend);

    for _ in 0..2 {
        assert_eq!(
            evaluate(&server, "button", client("u2")).ok(),
            json!({"key": "button", "value": "blue", "variant": "blue", "reason": "SPLIT", "metadata": {"participating": true}})
        );
    }

    assert_eq!(server.report("button", "")["participants"], 1);
    assert_eq!(
        server.convert("button", "u2", "")["alternative"]["name"],
        "blue"
    );
}

#[test]
fn only_declared_context_fields_become_attributes() {
    let mut server = with_button(Backend::Embedded);
    let context = json!({"targetingKey": "u2", "country": "SE", "seats": 5, "email": "u2@example.com", "cart": [{}]});

    evaluate(&server, "button", context).ok();
    evaluate(
        &server,
        "button",
        json!({"targetingKey": "u0", "country": "", "seats": null}),
    )
    .ok();

    assert_eq!(
        server.report("button", "segment=country:SE&segment=seats:5")["participants"],
        1
    );
    let stored: Vec<u8> = server
        .dump()
        .into_values()
        .flatten()
        .flat_map(|(name, value)| [name, value].concat())
        .collect();
    let stored = String::from_utf8_lossy(&stored);
    assert!(
        stored.contains("country") && !stored.contains("email") && !stored.contains("example.com")
    );
}

#[test]
fn the_reason_says_why_a_client_is_not_split() {
    let server = Server::start(Backend::Embedded);
    let cases = [
        ("decided", json!({"winner": "blue"}), "blue", "STATIC"),
        (
            "på paus 50%",
            json!({"status": "paused"}),
            "red",
            "DISABLED",
        ),
        ("archived", json!({"status": "archived"}), "red", "DISABLED"),
        ("rare", json!({"traffic_fraction": 1e-12}), "red", "SPLIT"),
    ];

    for (key, patch, variant, reason) in cases {
        create(&server, key, json!({}));
        server
            .api("PATCH", &format!("/experiments/{}", escape(key)), &patch)
            .ok();

        assert_eq!(
            evaluate(&server, key, client("u2")).ok(),
            json!({"key": key, "value": variant, "variant": variant, "reason": reason, "metadata": {"participating": false}})
        );
    }
}

#[test]
fn an_error_has_the_key_a_code_and_details() {
    let server = with_button(Backend::Embedded);
    let long = json!({"context": client(&"x".repeat(257))}).to_string();
    let u2 = r#"{"context": {"targetingKey": "u2"}}"#;
    let cases = [
        ("unknown", u2, 404, "FLAG_NOT_FOUND"),
        ("no/name", u2, 404, "FLAG_NOT_FOUND"),
        ("button", "", 400, "PARSE_ERROR"),
        ("button", r#"{"context": "#, 400, "PARSE_ERROR"),
        ("button", "{}", 400, "TARGETING_KEY_MISSING"),
        (
            "button",
            r#"{"context": {"targetingKey": ""}}"#,
            400,
            "TARGETING_KEY_MISSING",
        ),
        ("button", r#"{"context": "u2"}"#, 400, "INVALID_CONTEXT"),
        ("button", &long, 400, "INVALID_CONTEXT"),
        (
            "button",
            r#"{"context": {"targetingKey": ["u2"]}}"#,
            400,
            "INVALID_CONTEXT",
        ),
    ];

    for (key, body, status, code) in cases {
        let answer = server
            .tracking
            .send("POST", &format!("{FLAGS}/{key}"), &[], body.as_bytes());
        let error = answer.json();
        assert_eq!(
            json!([answer.status, error["key"], error["errorCode"]]),
            json!([status, key, code]),
            "{body}"
        );
        assert_ne!(error["errorDetails"].as_str().unwrap(), "");
    }

    let anonymous = fetch_all(&server, json!({}), &[]);
    assert_eq!(
        (anonymous.status, &anonymous.json()["errorCode"]),
        (400, &json!("TARGETING_KEY_MISSING"))
    );
    assert_eq!(server.report("button", "")["participants"], 0);
}

fn fetching_all_flags_records_nothing_and_honours_earlier_assignments(backend: Backend) {
    let mut server = with_button(backend);
    server.enrol("forced-a", "u2", "a", "");
    server.enrol("forced-b", "u2", "b", "");
    create(&server, "rare", json!({"traffic_fraction": 1e-12}));
    let before = server.dump();

    let flags = fetch_all(&server, json!({"targetingKey": "u2", "country": "SE"}), &[]).ok();

    let flag =
        |key, variant| json!({"key": key, "value": variant, "variant": variant, "reason": "SPLIT"});
    let expected = [
        flag("button", "blue"),
        flag("forced-a", "a"),
        flag("forced-b", "b"),
        flag("rare", "red"),
    ];
    assert_eq!(flags, json!({"flags": expected}));
    assert_eq!(server.dump(), before);
}

#[test]
fn the_etag_of_all_flags_changes_only_with_the_answer() {
    let server = with_button(Backend::Embedded);
    let first = fetch_all(&server, client("u2"), &[]);
    let status = |id| {
        fetch_all(
            &server,
            client(id),
            &[("if-none-match", first.header("etag"))],
        )
        .status
    };

    evaluate(&server, "button", client("u2")).ok();
    server
        .api(
            "PATCH",
            "/experiments/button",
            &json!({"description": "Now explained"}),
        )
        .ok();
    assert_eq!((status("u2"), status("u0")), (304, 200));

    server.act("button", "pause", "");
    assert_eq!(status("u2"), 200);
}

#[test]
fn a_list_or_long_text_in_an_attribute_is_dropped_and_the_flag_is_given() {
    let server = with_button(Backend::Embedded);

    for (id, country) in [
        ("u0", json!(["SE"])),
        ("u1", json!({})),
        ("u2", json!("x".repeat(257))),
    ] {
        let context = json!({"targetingKey": id, "country": country, "seats": 5});
        assert_eq!(
            fetch_all(&server, context.clone(), &[]).ok()["flags"][0]["reason"],
            "SPLIT"
        );
        assert_eq!(
            evaluate(&server, "button", context).ok()["metadata"]["participating"],
            true
        );
    }

    assert_eq!(
        server.report("button", "segment=seats:5")["participants"],
        3
    );
    assert_eq!(
        server.metric(r#"dropped_attributes_total{reason="unusable"}"#),
        3.0
    );
}

#[test]
fn the_public_is_told_only_of_client_side_experiments() {
    let server = Server::start(Backend::Embedded);
    create(&server, "banner", json!({"client_side": true}));
    create(&server, "secret-price", json!({}));
    let page = [("origin", "https://shop.example")];
    let listed = |headers| {
        let answer = fetch_all(&server, client("u2"), headers).ok();
        Value::from_iter(
            answer["flags"]
                .as_array()
                .unwrap()
                .iter()
                .map(|flag| flag["key"].clone()),
        )
    };

    assert_eq!(listed(&page), json!(["banner"]));
    assert_eq!(listed(&[]), json!(["banner", "secret-price"]));

    server
        .api(
            "PATCH",
            "/experiments/banner",
            &json!({"client_side": false}),
        )
        .ok();
    assert_eq!(listed(&page), json!([]));
}

#[test]
fn while_redis_refuses_writes_fetching_all_flags_fails_whole() {
    let server = with_button(Backend::Redis);
    let before = fetch_all(&server, client("u2"), &[]).ok();
    let (_, mut redis) = server.store.reach("e:button");

    for setting in ["maxmemory", "min-replicas-to-write"] {
        ::redis::cmd("CONFIG")
            .arg(&["SET", setting, "1"])
            .exec(&mut redis)
            .unwrap();
        let answer = fetch_all(&server, client("u2"), &[]);
        assert_eq!(
            (answer.status, &answer.json()["errorCode"]),
            (500, &json!("GENERAL")),
            "{setting}"
        );

        ::redis::cmd("CONFIG")
            .arg(&["SET", setting, "0"])
            .exec(&mut redis)
            .unwrap();
        assert_eq!(fetch_all(&server, client("u2"), &[]).ok(), before);
    }
}

#[test]
fn a_context_field_that_exclude_tests_is_kept_without_being_listed() {
    let server = Server::start(Backend::Embedded);
    create(
        &server,
        "button",
        json!({"exclude": {"plan": {"not": ["paid"]}}}),
    );

    for (id, plan) in [("u0", "paid"), ("u1", "paid"), ("u2", "free")] {
        evaluate(&server, "button", json!({"targetingKey": id, "plan": plan})).ok();
    }

    let report = server.report("button", "");
    assert_eq!(
        (&report["participants"], &report["excluded"]),
        (&json!(2), &json!(1))
    );
}

fn all_flags_are_what_a_prefetch_of_each_would_give(backend: Backend) {
    let server = Server::with(backend, &["--store-timeout-ms", "10000"], &[]);
    let in_layer =
        |is_public| json!({"layer": "cart", "layer_share": 0.5, "client_side": is_public});
    create(&server, "hold", json!({}));
    create(&server, "left", in_layer(true));
    create(&server, "right", in_layer(false));
    create(
        &server,
        "tested",
        json!({"holdout": "hold", "client_side": true}),
    );
    create(
        &server,
        "won",
        json!({"holdout": "hold", "client_side": true, "winner": "blue"}),
    );
    let names = ["hold", "left", "right", "tested", "won"];
    let mut visitors = Vec::new();
    for number in 0..16 {
        let (user, device) = (format!("user{number}"), format!("device{number}"));
        // An id's hash would put it elsewhere about half the time.
        for name in ["hold", "right", "tested"].iter().take(number % 4) {
            let path = format!("/participate?experiment={name}&client_id={device}");
            server.tracking.get(&path).ok();
        }
        visitors.extend([(device.clone(), String::new()), (user, device)]);
    }

    // At once, so that they share surveys.
    in_parallel(8, &visitors, |(id, anonymous)| {
        let prefetch = |name: &str| {
            let query =
                format!("experiment={name}&client_id={id}&anonymous_id={anonymous}&prefetch=true");
            let answer = server.tracking.get(&format!("/participate?{query}")).ok();
            json!([name, answer["alternative"]["name"]])
        };
        let fetched = |headers: &[(&str, &str)]| {
            let context = json!({"targetingKey": id, "anonymous_id": anonymous});
            let answer = fetch_all(&server, context, headers).ok();
            let flags = answer["flags"].as_array().unwrap().iter();
            Vec::from_iter(flags.map(|flag| json!([flag["key"], flag["value"]])))
        };
        assert_eq!(fetched(&[]), names.map(prefetch), "{id}");
        assert_eq!(
            fetched(&[("origin", "https://shop.example")]),
            ["left", "tested", "won"].map(prefetch),
            "{id}"
        );
    });
}

#[test]
fn all_flags_follow_what_another_node_creates_edits_and_deletes() {
    let server = with_button(Backend::Redis);
    let other = Server::on(server.store.clone(), &[], &[]);
    let fetched = || {
        let answer = fetch_all(&server, client("u2"), &[]).ok();
        let flags = answer["flags"].as_array().unwrap().iter();
        Value::from_iter(flags.map(|flag| json!([flag["key"], flag["reason"]])))
    };
    assert_eq!(fetched(), json!([["button", "SPLIT"]]));

    create(&other, "banner", json!({}));
    other
        .api("PATCH", "/experiments/button", &json!({"status": "paused"}))
        .ok();
    assert_eq!(
        fetched(),
        json!([["banner", "SPLIT"], ["button", "DISABLED"]])
    );

    assert!(
        other
            .api("DELETE", "/experiments/banner", &Value::Null)
            .status
            < 300
    );
    assert_eq!(fetched(), json!([["button", "DISABLED"]]));
}

#[test]
fn all_flags_take_one_round_trip_to_redis() {
    let redis = RedisServer::start(&[]);
    let wire = Wire::to(&redis);
    let store = Arc::new(Store::at(wire.url.clone(), [&redis]));
    let server = Server::on(
        store,
        &["--store-timeout-ms", "20000", "--fold-ms", "3600000"],
        &[],
    );
    let names = Vec::from_iter((0..120).map(|number| format!("x{number}")));
    for name in &names {
        server.enrol(name, "u2", "b", "");
    }
    let before = fetch_all(&server, client("u2"), &[]).ok();
    server
        .api(
            "PATCH",
            "/experiments/x7",
            &json!({"description": "Edited"}),
        )
        .ok();

    // From its first command on, the request hears nothing on that connection.
    wire.set("SMEMBERS\r\n$5\r\nsxp:e\r\n", Fault::ReplyHeld);
    assert_eq!(fetch_all(&server, client("u2"), &[]).ok(), before);

    eventually("every experiment was asked without a reply", || {
        let sent = wire.unanswered();
        let is_asked = |key: String| sent.contains(&format!("\r\nsxp:e:{key}\r\n"));
        names
            .iter()
            .all(|name| is_asked(name.clone()) && is_asked(format!("{name}:users")))
    });
}
