//! Erasing a person who has several ids, tracked events and archived experiments.

use std::io::Read;

use flate2::read::DeflateDecoder;
use serde_json::{Value, json};

use super::{create, edit, figures, identify, on, track};
use crate::segments::{assert_verified, client, restored};
use crate::support::{Backend, Server};

on_every_store!(
    erasing_one_id_erases_the_whole_person_and_keeps_the_totals,
    erasure_reaches_an_archived_experiment,
    reports_keep_their_totals_while_people_are_erased,
);

/// Whether any value in the store holds the text. The log's blocks are deflated.
fn holds(server: &mut Server, text: &str) -> bool {
    let has = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text);
    let has_packed = |bytes: &[u8]| {
        let mut rows = Vec::new();
        DeflateDecoder::new(bytes).read_to_end(&mut rows).is_ok() && has(&rows)
    };
    let dump = server.dump();
    let mut parts = dump.values().flatten();
    parts.any(|(name, value)| has(name) || has(value) || has_packed(value))
}

fn erasing_one_id_erases_the_whole_person_and_keeps_the_totals(backend: Backend) {
    let mut server = Server::start(backend);
    create(&server, "x", json!({"buy": {}}));
    server.enrol(
        "x",
        "first-phone",
        "b",
        &format!("&attr.town=Kiruna{}", on(1)),
    );
    server.enrol(
        "x",
        "old-laptop",
        "a",
        &format!("&attr.town=Visby{}", on(2)),
    );
    server.enrol("x", "bystander", "a", &format!("&attr.town=Lund{}", on(2)));
    server.enrol("y", "old-laptop", "a", "");
    track(&server, "the-user", "buy", "&value=5&prop.coupon=BIRTHDAY");
    track(&server, "bystander", "buy", "&value=1&prop.coupon=SPRING");
    identify(&server, "the-user", "first-phone");
    identify(&server, "the-user", "old-laptop");
    let totals = [(1, 1, 1.0), (1, 1, 5.0)];
    assert_eq!(figures(&server.report("x", ""), "buy"), totals);

    let erased = client(&server, "DELETE", "first-phone");
    assert_eq!(erased["experiments"], json!(["x", "y"]));
    for id in ["the-user", "first-phone", "old-laptop"] {
        let record = client(&server, "GET", id);
        let found = [
            &record["experiments"],
            &record["events"],
            &record["linked_ids"],
        ];
        assert_eq!(json!(found), json!([[], [], 0]), "{id}");
    }
    for gone in [
        "the-user",
        "first-phone",
        "old-laptop",
        "Kiruna",
        "Visby",
        "BIRTHDAY",
    ] {
        assert!(!holds(&mut server, gone), "{gone}");
    }
    assert!(holds(&mut server, "Lund") && holds(&mut server, "SPRING"));

    // Whoever has the id now is someone new.
    track(&server, "the-user", "buy", "&value=100");
    for server in [&server, &restored(&server)] {
        assert_eq!(figures(&server.report("x", ""), "buy"), totals);
        assert_verified(server);
    }
}

fn erasure_reaches_an_archived_experiment(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "ada", "a", "&attr.town=Kiruna");
    server.enrol("x", "bo", "b", "&attr.town=Lund");
    server.convert("x", "ada", "&kpi=buy&value=3");
    edit(&server, json!({"status": "archived"}));
    assert!(holds(&mut server, "Kiruna"));

    assert_eq!(
        client(&server, "DELETE", "ada")["experiments"],
        json!(["x"])
    );
    assert!(!holds(&mut server, "Kiruna") && holds(&mut server, "Lund"));
    assert_eq!(
        figures(&server.report("x", ""), "buy"),
        [(1, 1, 3.0), (1, 0, 0.0)]
    );
    assert_eq!(
        client(&server, "DELETE", "ada")["experiments"],
        Value::Array(Vec::new())
    );
    assert_verified(&server);
}

#[test]
fn a_report_on_many_events_is_answered_at_once_after_an_erasure() {
    let server = Server::start(Backend::Embedded);
    let names: Vec<String> = (0..30).map(|number| format!("step{number}")).collect();
    create(
        &server,
        "x",
        names.iter().map(|name| (name.clone(), json!({}))).collect(),
    );
    server.enrol("x", "ada", "a", "");
    for name in &names {
        track(&server, "ada", name, "&value=2");
    }
    let totals = [(1, 1, 2.0), (0, 0, 0.0)];
    assert_eq!(figures(&server.report("x", ""), "step29"), totals);
    client(&server, "DELETE", "ada");
    assert_eq!(figures(&server.report("x", ""), "step29"), totals);
}

#[test]
fn an_id_that_is_erased_while_the_log_is_empty_is_nobodys_afterwards() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    server.enrol("x", "ada", "a", "");
    server.convert("_all", "ada", "&kpi=stray");
    server.report("x", "");
    let deleted = server.api("DELETE", "/events/stray", &Value::Null);
    assert_eq!(deleted.status, 204);
    client(&server, "DELETE", "ada");
    track(&server, "ada", "buy", "&value=2");
    let totals = [(1, 0, 0.0), (0, 0, 0.0)];
    assert_eq!(figures(&server.report("x", ""), "buy"), totals);
}

/// Person `number` is exposed on a phone, and orders for 1 under that id and for 2 as a user.
fn shoppers(server: &Server, count: u64) {
    create(server, "x", json!({"buy": {}}));
    for number in 0..count {
        let (phone, user) = (format!("phone-{number}"), format!("user-{number}"));
        server.enrol("x", &phone, "a", &format!("&attr.town=Lund{}", on(1)));
        track(server, &phone, "buy", &format!("&value=1{}", on(2)));
        let order = format!("&anonymous_id={phone}&value=2{}", on(3));
        track(server, &user, "buy", &order);
    }
}

fn reports_keep_their_totals_while_people_are_erased(backend: Backend) {
    let server = Server::start(backend);
    shoppers(&server, 8);
    std::thread::scope(|scope| {
        let erasing = scope.spawn(|| {
            for number in 0..8 {
                client(&server, "DELETE", &format!("user-{number}"));
            }
        });
        let mut is_done = false;
        while !is_done {
            is_done = erasing.is_finished();
            assert_eq!(figures(&server.report("x", ""), "buy")[0], (8, 8, 24.0));
        }
    });
}

#[test]
fn an_archive_made_while_an_erasure_is_half_done_keeps_the_persons_events() {
    let server = Server::start(Backend::Redis);
    shoppers(&server, 2);
    server.wait_for_fold();
    let (_, key, mut redis) = (server.store.redis_keys().into_iter())
        .find(|(key, ..)| key.starts_with("f:x:") && key.contains(":p:"))
        .unwrap();
    let mut rename = |from: &str, to: &str| {
        let mut command = ::redis::cmd("RENAME");
        command.arg(from).arg(to).exec(&mut redis).unwrap()
    };
    // The erasure fails in the experiment, and goes on to the log.
    rename(&key, "aside");
    let failed = server.api("DELETE", "/client?id=user-0", &Value::Null);
    assert_eq!(failed.status, 500);
    rename("aside", &key);

    let totals = || figures(&server.report("x", ""), "buy")[0];
    assert_eq!(totals(), (2, 2, 6.0));
    edit(&server, json!({"status": "archived"}));
    client(&server, "DELETE", "user-0");
    assert_eq!(totals(), (2, 2, 6.0));
    assert_verified(&server);
}
