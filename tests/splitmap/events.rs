//! `POST /events`, conversions in every experiment, and the files of the browser tracker.

use std::io::Read;

use serde_json::{Value, json};

use crate::backup::run::run;
use crate::support::http::Answer;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, eventually};

on_every_store!(
    each_event_is_answered_as_its_own_route_would,
    events_apply_in_order_within_each_experiment,
    a_thousand_events_share_a_few_store_calls_and_a_repeat_counts_once,
    more_attribute_values_than_one_fold_takes_are_all_indexed,
    a_conversion_in_all_reaches_the_open_experiments_that_the_client_is_in,
);

fn post(server: &Server, body: &str) -> Answer {
    server.tracking.send(
        "POST",
        "/events",
        &[("content-type", "text/plain")],
        body.as_bytes(),
    )
}

#[track_caller]
fn results(server: &Server, events: impl ToString) -> Vec<Value> {
    post(server, &events.to_string()).ok()["results"]
        .as_array()
        .unwrap()
        .clone()
}

fn codes(results: &[Value]) -> Vec<u64> {
    results
        .iter()
        .map(|result| result["code"].as_u64().unwrap())
        .collect()
}

fn join(experiment: &str, client: &str) -> Value {
    json!({"type": "participate", "experiment": experiment, "client_id": client, "alternatives": ["a", "b"]})
}

fn buy(experiment: &str, client: &str, value: f64, event: &str) -> Value {
    json!({"type": "convert", "experiment": experiment, "client_id": client, "kpi": "buy", "value": value, "event_id": event})
}

fn bought(server: &Server, experiment: &str) -> Totals {
    totals(&server.report(experiment, ""), "buy")
}

fn each_event_is_answered_as_its_own_route_would(backend: Backend) {
    let cases = [
        (
            "/participate?experiment=x&client_id=ada&alternatives=a&alternatives=b",
            join("x", "ada"),
        ),
        (
            "/participate?experiment=w&client_id=ada&alternatives=a&alternatives=b&weights=0&weights=1",
            json!({"type": "participate", "experiment": "w", "client_id": "ada", "alternatives": ["a", "b"], "weights": [0, 1]}),
        ),
        (
            "/participate?experiment=x&client_id=bob&prefetch=true",
            json!({"type": "participate", "experiment": "x", "client_id": "bob", "prefetch": true, "alternatives": null}),
        ),
        (
            "/convert?experiment=x&client_id=ada&kpi=buy&value=19.9&event_id=1",
            buy("x", "ada", 19.9, "1"),
        ),
        (
            "/convert?experiment=x&client_id=bob&kpi=buy&value=1&event_id=2",
            buy("x", "bob", 1.0, "2"),
        ),
        (
            "/convert?experiment=_all&client_id=ada&kpi=buy&value=1&event_id=3",
            buy("_all", "ada", 1.0, "3"),
        ),
        (
            "/convert?user_agent=Googlebot",
            json!({"type": "convert", "user_agent": "Googlebot"}),
        ),
        (
            "/convert?experiment=x",
            json!({"type": "convert", "experiment": "x"}),
        ),
    ];
    let (single, batched) = (Server::start(backend), Server::start(backend));

    let found = results(
        &batched,
        Value::from_iter(cases.iter().map(|(_, event)| event.clone())),
    );

    assert_eq!(codes(&found), [200, 200, 200, 200, 400, 200, 200, 400]);
    for ((path, _), found) in cases.iter().zip(found) {
        let answer = single.tracking.get(path);
        let mut expected = answer.json();
        expected["code"] = answer.status.into();
        assert_eq!(found, expected, "{path}");
    }
}

#[test]
fn a_bad_event_is_named_and_does_not_stop_the_others() {
    let server = Server::start(Backend::Embedded);
    let ada = r#""experiment": "x", "client_id": "ada""#;
    let bad = [
        ("7".to_owned(), "event"),
        ("null".to_owned(), "type"),
        (format!("{{{ada}}}"), "type"),
        (format!(r#"{{"type": "click", {ada}}}"#), "type"),
        (
            format!(r#"{{"type": "convert", {ada}, "value": 1e999}}"#),
            "value",
        ),
        (
            format!(r#"{{"type": "convert", {ada}, "value": "lots"}}"#),
            "value",
        ),
        (
            format!(r#"{{"type": "convert", {ada}, "kpi": ["buy"]}}"#),
            "kpi",
        ),
        (
            format!(r#"{{"type": "convert", {ada}, "event_id": "\ud800"}}"#),
            "event_id",
        ),
        (
            format!(r#"{{"type": "participate", {ada}, "alternatives": "a,b"}}"#),
            "alternatives",
        ),
        (
            format!(r#"{{"type": "participate", {ada}, "attr": "SE"}}"#),
            "attr",
        ),
        (
            format!(r#"{{"type": "participate", {ada}, "attr": {{"geo": {{"city": "Lund"}}}}}}"#),
            "attr.geo",
        ),
        (
            format!(r#"{{"type": "participate", {ada}, "pre": {{"buy": true}}}}"#),
            "pre.buy",
        ),
    ];
    let middle: Vec<_> = bad.iter().map(|(event, _)| event.as_str()).collect();

    let found = results(
        &server,
        format!(
            "[{}, {}, {}]",
            join("x", "ada"),
            middle.join(","),
            buy("x", "ada", 5.0, "1")
        ),
    );

    assert_eq!(found.len(), bad.len() + 2);
    for ((event, parameter), found) in bad.iter().zip(&found[1..]) {
        let named = json!([found["status"], found["code"], found["parameter"]]);
        assert_eq!(named, json!(["failed", 400, parameter]), "{event}");
    }
    assert_eq!(
        bought(&server, "x"),
        Totals {
            participants: 1,
            converters: 1,
            magnitudes: 1,
            sum: 5.0
        }
    );
}

fn events_apply_in_order_within_each_experiment(backend: Backend) {
    let server = Server::start(backend);

    let found = results(
        &server,
        json!([
            join("x", "ada"),
            buy("x", "bob", 1.0, "early"),
            join("y", "bob"),
            join("x", "bob"),
            buy("x", "bob", 20.0, "order"),
            buy("y", "bob", 7.0, "order"),
            buy("x", "bob", 300.0, "order"),
        ]),
    );

    assert_eq!(codes(&found), [200, 400, 200, 200, 200, 200, 200]);
    assert_eq!(
        (bought(&server, "x").sum, bought(&server, "y").sum),
        (20.0, 7.0)
    );
}

fn a_thousand_events_share_a_few_store_calls_and_a_repeat_counts_once(backend: Backend) {
    let server = Server::start(backend);
    let clients = (0..500).map(|client| format!("c{client}"));
    let events = Value::from_iter(
        clients.flat_map(|client| [join("x", &client), buy("x", &client, 2.0, "1")]),
    );

    for _ in 0..2 {
        assert_eq!(codes(&results(&server, &events)), [200; 1_000]);
    }

    let expected = Totals {
        participants: 500,
        converters: 500,
        magnitudes: 500,
        sum: 1_000.0,
    };
    assert_eq!(bought(&server, "x"), expected);
    assert!((2.0..=10.0).contains(&server.metric("batch_size_count")));
}

fn more_attribute_values_than_one_fold_takes_are_all_indexed(backend: Backend) {
    let mut server = Server::with(backend, &[], &[("SPLITMAP_FOLD_MS", "3600000")]);
    // 60 entries of the journal, with 12,000 values between them.
    for request in 0..60 {
        let events = Value::from_iter((0..10).map(|index| {
            let client = format!("{request}-{index}");
            let mut event = join("x", &client);
            event["attr"] = (0..20)
                .map(|name| (format!("a{name}"), client.as_str()))
                .collect();
            event
        }));
        assert_eq!(codes(&results(&server, events)), [200; 10]);
    }
    assert_eq!(server.report("x", "")["participants"], 600);

    server.kill();
    let server = Server::on(server.store.clone(), &[], &[]);
    server.wait_for_fold();

    for (segment, participants) in [("", 600), ("segment=a0:0-0", 1), ("segment=a19:59-9", 1)] {
        assert_eq!(server.report("x", segment)["participants"], participants);
    }
    run(&["verify", "--url", &server.dashboard.url]).ok();
}

#[test]
fn attributes_and_ids_may_be_numbers_and_keep_their_digits() {
    let server = Server::start(Backend::Embedded);

    let found = results(
        &server,
        r#"[{"type": "participate", "experiment": "x", "alternatives": [1, 2], "client_id": 123456789012345678901,
             "attr": {"account": 42, "member": true, "city": "Malmö & Lund", "coupon": null}, "pre": {"buy": 12.5}},
            {"type": "participate", "experiment": "x", "client_id": 123456789012345678902}]"#,
    );

    assert_eq!(found[0]["client_id"], "123456789012345678901");
    let segment = "segment=account:42&segment=member:true&segment=city:Malm%C3%B6+%26+Lund";
    assert_eq!(server.report("x", segment)["participants"], 1);
    assert_eq!(server.report("x", "")["participants"], 2);
}

#[test]
fn a_body_that_is_not_a_short_array_is_refused_whole() {
    let server = Server::start(Backend::Embedded);
    let event = join("x", "ada");
    let refused = [
        (String::new(), 400, "JSON array"),
        (event.to_string(), 400, "JSON array"),
        (format!("[{event}, {{"), 400, "line 1"),
        (
            json!(vec![&event; 1_001]).to_string(),
            413,
            "at most 1000 events",
        ),
        (
            format!("[{event}]")
                .chars()
                .chain(std::iter::repeat(' '))
                .take((4 << 20) + 1)
                .collect(),
            413,
            "4 MiB",
        ),
    ];

    for (body, status, cause) in refused {
        let answer = post(&server, &body);
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (status, &json!("body"))
        );
        assert!(
            answer.json()["detail"].as_str().unwrap().contains(cause),
            "{}",
            answer.text()
        );
    }

    assert_eq!(server.tracking.get("/experiments/x").status, 404);
    let fetched = server.tracking.get("/events");
    assert_eq!((fetched.status, fetched.header("allow")), (405, "POST"));
    assert_eq!(results(&server, "[]").len(), 0);
}

#[test]
fn any_content_type_will_do_and_so_will_a_byte_order_mark() {
    let server = Server::start(Backend::Embedded);

    for (client, content_type, start) in [
        ("ada", "application/json", ""),
        ("bob", "application/x-www-form-urlencoded", "\u{feff}"),
    ] {
        let body = format!("{start}[{}]\r\n", join("x", client));
        server
            .tracking
            .send(
                "POST",
                "/events",
                &[("content-type", content_type)],
                body.as_bytes(),
            )
            .ok();
    }

    assert_eq!(bought(&server, "x").participants, 2);
}

fn a_conversion_in_all_reaches_the_open_experiments_that_the_client_is_in(backend: Backend) {
    let server = Server::start(backend);
    for experiment in ["first", "second", "paused"] {
        server.participate(experiment, "ada", "");
    }
    server.participate("other", "bob", "");
    server.participate("excluded", "ada", "&traffic_fraction=1e-12");
    server.act("paused", "pause", "");

    for _ in 0..2 {
        let answer = server.convert("_all", "ada", "&kpi=buy&value=20&event_id=order");
        assert_eq!(answer, json!({"status": "ok"}));
    }

    let sums =
        ["first", "second", "paused", "other", "excluded"].map(|name| bought(&server, name).sum);
    assert_eq!(sums, [20.0, 20.0, 20.0, 0.0, 0.0]);
    eventually("Sixpack's counts have it", || {
        let details = server.dashboard.get("/experiments/first.json?kpi=buy");
        details.status == 200 && details.json()["total_conversions"] == 1
    });
}

#[test]
fn a_conversion_in_all_counts_for_a_participation_that_came_with_it() {
    let server = Server::start(Backend::Embedded);
    results(
        &server,
        json!([join("x", "ada"), buy("_all", "ada", 5.0, "1")]),
    );
    assert_eq!(bought(&server, "x").sum, 5.0);
}

#[test]
fn a_kpi_from_all_that_was_deleted_stays_away_until_its_next_conversion() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "&datetime=2026-01-01");
    server.convert("_all", "ada", "&kpi=buy&value=1&age_seconds=60");
    assert_eq!(bought(&server, "x").sum, 1.0);

    let deleted = server.api("DELETE", "/experiments/x/kpis/buy", &Value::Null);
    assert!(deleted.status < 300, "{}", deleted.text());
    server.wait_for_fold();
    assert_eq!(bought(&server, "x").converters, 0);

    // Times are whole seconds, and one in the second of the deletion is not after it.
    eventually("the KPI is back", || {
        server.convert("_all", "ada", "&kpi=buy");
        bought(&server, "x").converters == 1
    });
}

#[test]
fn with_redis_down_batches_openfeature_and_the_metrics_each_tell_of_it() {
    let server = Server::start(Backend::Redis);
    // A busy machine can outlast that timeout while Redis is up.
    eventually("ada takes part", || {
        codes(&results(&server, json!([join("known", "ada")]))) == [200]
    });
    let mut redis = ::redis::Client::open(&*server.store.location)
        .unwrap()
        .get_connection()
        .unwrap();
    ::redis::cmd("SHUTDOWN")
        .arg("NOSAVE")
        .exec(&mut redis)
        .unwrap_err();

    assert_eq!(
        codes(&results(&server, json!([buy("known", "ada", 1.0, "1")]))),
        [503]
    );
    let context = br#"{"context": {"targetingKey": "bo"}}"#;
    for path in ["/ofrep/v1/evaluate/flags/known", "/ofrep/v1/evaluate/flags"] {
        let answer = server.tracking.send("POST", path, &[], context);
        assert_eq!(
            (answer.status, &answer.json()["errorCode"]),
            (500, &json!("GENERAL")),
            "{path}"
        );
    }
    assert!(server.metric("store_errors_total") > 0.0);

    let found = results(
        &server,
        json!([
            join("x", "ada"),
            7,
            buy("_all", "ada", 1.0, "1"),
            join("y", "ada")
        ]),
    );
    assert_eq!(codes(&found), [503, 400, 503, 503]);
}

#[test]
fn the_tracker_is_under_5_kb_as_served_and_is_cached_by_etag() {
    let server = Server::start(Backend::Embedded);
    let fetch = |headers| server.tracking.send("GET", "/splitmap.js", headers, &[]);

    let (plain, gzipped) = (
        fetch(&[]),
        fetch(&[("accept-encoding", "gzip, deflate, br")]),
    );

    assert_eq!(plain.text(), include_str!("../../static/splitmap.js"));
    assert!(gzipped.bytes.len() < 5_000, "{} bytes", gzipped.bytes.len());
    let mut unpacked = String::new();
    flate2::read::GzDecoder::new(&gzipped.bytes[..])
        .read_to_string(&mut unpacked)
        .unwrap();
    assert_eq!(unpacked, plain.text());
    let held = [("if-none-match", plain.header("etag"))];
    let again = fetch(&held);
    assert_eq!(
        (again.status, again.bytes.len(), again.header("etag")),
        (304, 0, plain.header("etag"))
    );
    assert_eq!(fetch(&[("if-none-match", "\"older\"")]).status, 200);
    assert_eq!(
        server.tracking.get("/splitmap.d.ts").text(),
        include_str!("../../static/splitmap.d.ts")
    );
}

#[test]
fn a_cache_keeps_the_tracker_apart_by_encoding_and_by_allowed_origin() {
    let server = Server::with(
        Backend::Embedded,
        &["--cors-origin", "https://shop.example"],
        &[],
    );

    let script = server.tracking.get("/splitmap.js");

    assert_eq!(
        Vec::from_iter(script.headers.get_all("vary")),
        ["Accept-Encoding", "Origin"]
    );
}

#[test]
fn only_the_demo_serves_the_shop() {
    assert_eq!(
        Server::start(Backend::Embedded)
            .tracking
            .get("/shop")
            .status,
        404
    );
}
