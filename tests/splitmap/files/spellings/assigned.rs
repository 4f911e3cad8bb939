//! Tables of assignments that spell one participant's id in two ways.

use std::ops::Range;

use serde_json::Value;

use super::{activate, assert_refused, id};
use crate::files::{arm, assert_notes, folder};
use crate::segments::assert_verified;
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(a_version_that_was_imported_alone_may_not_double_participants);

const ASSIGNED: &str = "client=user&alternative=arm";

fn users(pattern: &str, numbers: Range<usize>, arm: impl Fn(usize) -> &'static str) -> String {
    let rows = numbers.map(|at| format!("{},{}\n", id(pattern, at), arm(at)));
    rows.collect()
}

fn file(rows: &str) -> String {
    format!("user,arm\n{rows}")
}

/// It agrees with `arm` half of the time.
fn other_arm(at: usize) -> &'static str {
    arm(at / 2)
}

#[test]
fn ids_are_one_persons_if_their_alternatives_agree_beyond_chance() {
    let server = Server::start(Backend::Embedded);
    let padded = users("00#", 0..100, arm);
    let mostly_control = |at: usize| arm(usize::from(at.is_multiple_of(20)));
    let one_strays = |at: usize| arm(at + usize::from(at == 70));
    let both = users("#", 50..150, arm) + &users("00#", 50..100, arm);
    let cases = [
        (&padded, users("#", 50..150, arm), 150, 0),
        (&users("#", 0..100, arm), users("#.0", 50..150, arm), 150, 0),
        (&users("U#", 0..100, arm), users("u#", 50..150, arm), 150, 0),
        (&padded, users("#", 50..150, one_strays), 149, 1),
        (&padded, users("#", 50..150, other_arm), 200, 0),
        // Too few to tell, at an even split and at an uneven one.
        (&padded, users("#", 95..150, arm), 155, 0),
        (
            &users("00#", 0..100, mostly_control),
            users("#", 80..150, mostly_control),
            170,
            0,
        ),
        // One file has both spellings.
        (&padded, both.clone(), 200, 0),
        (&both, users("#.0", 50..100, arm), 200, 0),
    ];
    for (at, (first, second, participants, conflicts)) in cases.into_iter().enumerate() {
        let files = [("1.csv", file(first)), ("2.csv", file(&second))];
        let name = format!("x{at}");
        for (chunk, rows) in &files {
            let query = format!("chunk={}&{ASSIGNED}", &chunk[..1]);
            server.upload(&name, &query, rows).ok();
        }
        let analyzed = folder(&files).report("1.csv 2.csv --client user --alternative arm");
        for report in [analyzed, server.report(&name, "")] {
            let found = [&report["participants"], &report["conflicts"]];
            assert_eq!(found, [participants, conflicts], "case {at}");
        }
    }
    assert_verified(&server);
}

#[test]
fn an_order_in_a_third_spelling_finds_the_united_participant() {
    let files = folder(&[
        ("1.csv", file(&users("00#", 0..20, arm))),
        ("2.csv", file(&users("#", 0..20, arm))),
        ("orders.csv", "user,buy\n101.0,5\n102,2\n".into()),
    ]);
    let report = files.report("1.csv 2.csv orders.csv --client user --alternative arm --kpi buy");
    assert_notes(&report, "as \"###\" for \"00###\": 20.");
    let bought = totals(&report, "buy");
    assert_eq!((bought.participants, bought.sum), (20, 7.0));
}

fn a_version_that_was_imported_alone_may_not_double_participants(backend: Backend) {
    let server = Server::start(backend);
    let upload = |chunk: &str, rows: String| {
        let query = format!("chunk={chunk}&{ASSIGNED}");
        server.upload("x", &query, &file(&rows)).ok()
    };
    let padded = upload("1", users("00#", 0..100, arm));
    activate(&server, "1", &Value::Null).ok();
    upload("2", users("#", 50..150, arm));
    let refusal = activate(&server, "1", &padded["id"]);
    assert_refused(&refusal, "would count twice");

    let again = upload("1", users("00#", 0..100, arm));
    assert_notes(&again, "as \"00###\" for \"###\": 50.");
    activate(&server, "1", &Value::Null).ok();
    activate(&server, "1", &again["id"]).ok();
    assert_eq!(server.report("x", "")["participants"], 150);
}
