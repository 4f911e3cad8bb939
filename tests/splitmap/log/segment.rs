//! Segment's HTTP API. `tests/clients/segment.test.js` drives it with the real SDKs.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{PUBLIC, bought, catalogue, counts, experiment};
use crate::support::http::Answer;
use crate::support::{Backend, Server};

const TOKEN: &str = "a-token-of-some-length-for-tests";

fn post(server: &Server, route: &str, headers: &[(&str, &str)], body: &Value) -> Answer {
    let path = format!("/v1/{route}");
    server
        .tracking
        .send("POST", &path, headers, body.to_string().as_bytes())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_batch_that_is_sent_twice_counts_once_for_the_whole_person() {
    let server = Server::start(Backend::Embedded);
    experiment(&server, "x", &json!({"buy": {}}), &["phone"], "2026-01-01");
    let buy = |id: &str, more: Value| {
        let mut message = json!({"type": "track", "event": "buy", "messageId": id});
        json_patch::merge(&mut message, &more);
        message
    };
    let batch = json!({"context": {"library": "x"}, "batch": [
        buy("1", json!({"userId": 7, "properties": {"revenue": 1, "value": 100}})),
        buy("2", json!({"anonymousId": "phone", "properties": {"value": "2"}})),
        buy("3", json!({"userId": "None", "anonymousId": "laptop", "properties": {"revenue": "$4.00"}})),
        buy("4", json!({"userId": 7, "properties": {"value": "blue", "products": [{"sku": 1}]}})),
        buy("5", json!({"userId": 7, "properties": {"revenue": "much"}})),
        buy("6", json!({"properties": {"revenue": 100}})),
        buy("7", json!({"userId": 7, "properties": {"revenue": 100}, "context": {"userAgent": "Googlebot"}})),
        {"type": "identify", "userId": 7, "anonymousId": "phone", "traits": {"email": "ada@example.com"}},
        {"type": "identify", "userId": 7},
        {"type": "alias", "userId": "7", "previousId": "laptop"},
        {"type": "group", "userId": 7, "groupId": "acme"},
        {"type": "shout", "userId": 7},
        3,
    ]});
    for _ in 0..2 {
        let answer = post(&server, "batch", &[], &batch).ok();
        assert_eq!(
            (&answer["success"], &answer["dropped"]),
            (&json!(true), &json!(4))
        );
        let errors = answer["errors"].as_array().unwrap().iter();
        let errors =
            Value::from_iter(errors.map(|error| json!([error["index"], error["parameter"]])));
        assert_eq!(
            errors,
            json!([
                [4, "properties.revenue"],
                [5, "userId"],
                [11, "type"],
                [12, "batch"]
            ])
        );
    }
    let totals = bought(&server, "x");
    assert_eq!(
        (totals.converters, totals.magnitudes, totals.sum),
        (1, 3, 7.0)
    );
    assert_eq!(
        server.metric("dropped_events_total{reason=\"invalid\"}"),
        8.0
    );
    assert_eq!(
        catalogue(&server)["buy"]["properties"],
        json!(["revenue", "value"])
    );
}

#[test]
fn single_calls_keep_the_names_that_apps_already_send() {
    let server = Server::start(Backend::Embedded);
    for event in [
        "Order Completed",
        "Cart: Item Added",
        "checkout/step {2}",
        "$pageleave ",
    ] {
        post(
            &server,
            "track",
            PUBLIC,
            &json!({"anonymousId": "a", "event": event}),
        )
        .ok();
    }
    let page = json!({"anonymousId": "a", "name": "Pricing", "properties": {"path": "/pricing"}});
    for route in ["page", "p", "screen"] {
        post(&server, route, PUBLIC, &page).ok();
    }
    let expected = [
        ("Cart_ Item Added", 1),
        ("Order Completed", 1),
        ("checkout_step _2_", 1),
        ("page", 2),
        ("pageleave", 1),
        ("screen", 1),
    ];
    assert_eq!(
        counts(&server),
        expected.map(|(name, count)| (name.to_owned(), count))
    );
    assert_eq!(
        catalogue(&server)["page"]["properties"],
        json!(["name", "path"])
    );

    for (route, body, parameter) in [
        ("track", json!({"userId": "a"}), "event"),
        ("track", json!({"userId": "a", "event": "!!"}), "event"),
        ("track", json!({"userId": {}, "event": "x"}), "userId"),
        (
            "track",
            json!({"userId": "a", "event": "x", "timestamp": "noon"}),
            "timestamp",
        ),
        (
            "track",
            json!({"userId": "a", "event": "x", "properties": []}),
            "properties",
        ),
        ("alias", json!({"userId": "a"}), "previousId"),
        ("batch", json!({"batch": {}}), "batch"),
        ("batch", json!([]), "body"),
    ] {
        let answer = post(&server, route, PUBLIC, &body);
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (400, &json!(parameter)),
            "{body}"
        );
    }
    assert_eq!(counts(&server).len(), 6);
}

#[test]
fn only_a_trusted_write_key_sets_the_time_and_any_other_gives_an_age() {
    let server = Server::with(
        Backend::Embedded,
        &[],
        &[("SPLITMAP_TRACKING_TOKEN", TOKEN)],
    );
    let send = |event: &str, basic: &str, key: &str, sent_at: &str| {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{basic}:")));
        let message = json!({"type": "track", "userId": "a", "event": event, "timestamp": "2020-05-05T10:00:00.900+0200"});
        let body = json!({"batch": [message], "writeKey": key, "sentAt": sent_at});
        post(&server, "batch", &[("authorization", &basic)], &body).ok()
    };
    let late = "2020-06-01T00:00:00Z";
    send("by header", TOKEN, "", late);
    send("by body", "other", TOKEN, late);
    assert_eq!(
        send("too old", "other", "other", late)["errors"][0]["parameter"],
        "timestamp"
    );
    let before = Utc::now().timestamp();
    send("public", "other", "other", "2020-05-05T09:00:01.100Z");
    let after = Utc::now().timestamp();

    let events = catalogue(&server);
    assert_eq!(
        Vec::from_iter(events.keys()),
        ["by body", "by header", "public"]
    );
    assert_eq!(events["by header"]["last_seen"], "2020-05-05T08:00:00Z");
    assert_eq!(events["by body"]["last_seen"], "2020-05-05T08:00:00Z");
    let seen = DateTime::parse_from_rfc3339(events["public"]["last_seen"].as_str().unwrap());
    assert!((before..=after).contains(&(seen.unwrap().timestamp() + 3600)));
}

#[test]
fn a_gzipped_body_may_unpack_to_the_limit_of_a_plain_one() {
    let server = Server::start(Backend::Embedded);
    let send = |body: &[u8]| {
        let headers = [("content-encoding", "gzip")];
        server
            .tracking
            .send("POST", "/v1/track", &headers, body)
            .status
    };
    let padded = |bytes: usize| {
        let mut body = json!({"userId": "a", "event": "buy"})
            .to_string()
            .into_bytes();
        body.resize(bytes, b' ');
        gzip(&body)
    };
    assert_eq!(send(&padded(4 << 20)), 200);
    assert_eq!(send(&padded((4 << 20) + 1)), 413);
    assert_eq!(send(&padded(1 << 20).repeat(200)), 413);
    assert_eq!(send(b"{}"), 400);
    assert_eq!(counts(&server), [("buy".into(), 1)]);
}
