//! Separate imports into one experiment that write its client ids, or its answers, in their own ways.

mod assigned;

use serde_json::{Value, json};

use super::{arm, assert_notes, counts, folder, table};
use crate::segments::assert_verified;
use crate::support::http::Answer;
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(
    orders_find_participants_of_another_import_in_any_spelling,
    orders_find_tracked_participants_and_their_aliases,
    participants_may_not_arrive_beside_their_orders_in_another_spelling,
);

const USERS: &str = "chunk=users&client=user&alternative=arm";
const ORDERS: &str = "chunk=orders&client=user&kpi=amount";
/// Of 100 participants, the first 20 order.
const ALL_FOUND: [(u64, u64); 2] = [(10, 50); 2];

fn id(pattern: &str, at: usize) -> String {
    pattern.replace('#', &(100 + at).to_string())
}

fn users(pattern: &str) -> String {
    table("user,arm", 100, |at| {
        format!("{},{}", id(pattern, at), arm(at))
    })
}

/// The last is a stranger's.
fn orders(pattern: &str) -> String {
    table("user,amount", 20, |at| format!("{},5", id(pattern, at))) + &id(pattern, 800) + ",5\n"
}

fn activate(server: &Server, chunk: &str, version: &Value) -> Answer {
    let path = format!("/experiments/x/deliveries/{chunk}/active");
    server.api("PUT", &path, &json!({"version": version}))
}

#[track_caller]
fn assert_refused(answer: &Answer, expected: &str) {
    let detail = answer.json()["detail"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    assert!(
        answer.status == 409 && detail.contains(expected),
        "{}",
        answer.text()
    );
}

#[test]
fn the_note_on_spellings_keeps_no_client_id() {
    let server = Server::start(Backend::Embedded);
    server.upload("x", USERS, &users("ada#@example.com")).ok();
    server.upload("x", ORDERS, &orders("Ada#@example.com")).ok();
    let listing = server.api("GET", "/experiments/x/deliveries", &Value::Null);
    let listing = listing.text();
    assert!(listing.contains("Xxx###@xxxxxxx.xxx"), "{listing}");
    assert!(!listing.contains("example"), "{listing}");
}

fn orders_find_participants_of_another_import_in_any_spelling(backend: Backend) {
    let server = Server::start(backend);
    for (at, (assigned, ordered, shapes)) in [
        ("00#", "#", ["###", "00###"]),
        ("00#", "#.0", ["###.0", "00###"]),
        ("#.0", "0#", ["0###", "###.0"]),
        (
            "Ada#@Example.com",
            "ada#@example.com",
            ["xxx###@xxxxxxx.xxx", "Xxx###@Xxxxxxx.xxx"],
        ),
        ("U#", "u#", ["x###", "X###"]),
        ("user#", "USER#", ["XXXX###", "xxxx###"]),
    ]
    .into_iter()
    .enumerate()
    {
        let name = format!("x{at}");
        server.upload(&name, USERS, &users(assigned)).ok();
        // The second takes the place of the first.
        for _ in 0..2 {
            let version = server.upload(&name, ORDERS, &orders(ordered)).ok();
            let [written, known] = shapes;
            assert_notes(&version, &format!("as {written:?} for {known:?}: 20."));
            assert_eq!(counts(&server.report(&name, "")), ALL_FOUND, "{ordered}");
        }
    }
    assert_verified(&server);
}

fn orders_find_tracked_participants_and_their_aliases(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("x", "0012", "a", "");
    server.enrol("x", "phone", "a", "");
    server.enrol("x", "Bo@example.com", "a", "&anonymous_id=phone");
    let rows = "user,amount\n12,5\nbo@example.com,2\n13,100\n";
    server.upload("x", ORDERS, rows).ok();
    let bought = totals(&server.report("x", ""), "amount");
    assert_eq!((bought.converters, bought.sum), (2, 7.0));
}

fn participants_may_not_arrive_beside_their_orders_in_another_spelling(backend: Backend) {
    let server = Server::start(backend);
    server.upload("x", USERS, &users("#")).ok();
    let first = server.upload("x", ORDERS, &orders("#")).ok();
    let padded = users("00#");
    let refusal = server.upload("x", USERS, &padded);
    assert_refused(&refusal, "as \"100\" for \"00100\"; leave that chunk out");
    let staged = server
        .upload("x", &format!("{USERS}&stage=true"), &padded)
        .ok();
    assert_refused(
        &activate(&server, "users", &staged["id"]),
        "the chunk \"orders\"",
    );
    assert_eq!(counts(&server.report("x", "")), ALL_FOUND);

    assert!(activate(&server, "orders", &Value::Null).status < 300);
    assert!(activate(&server, "users", &staged["id"]).status < 300);
    assert_refused(
        &activate(&server, "orders", &first["id"]),
        "import its file again",
    );
    server.upload("x", ORDERS, &orders("#")).ok();
    assert_eq!(counts(&server.report("x", "")), ALL_FOUND);
    assert_verified(&server);
}

#[test]
fn a_months_file_finds_earlier_participants_and_is_not_refused_for_orders_before_an_exposure() {
    let server = Server::start(Backend::Embedded);
    let header = "user,arm,day,amount";
    for (month, rows) in [
        (
            "jan",
            "001,control,2025-01-05,\n002,new,2025-01-05,\n3,,2025-01-06,100",
        ),
        ("feb", "003,new,2025-02-05,\n1,,2025-02-06,5"),
        ("mar", "004,new,2025-03-05,\n3,,2025-03-06,2"),
    ] {
        let query = format!("chunk={month}&client=user&alternative=arm&time=day&kpi=amount");
        server
            .upload("x", &query, &format!("{header}\n{rows}\n"))
            .ok();
    }
    let bought = totals(&server.report("x", ""), "amount");
    assert_eq!((bought.converters, bought.sum), (2, 7.0));
}

#[test]
fn letter_case_tells_clients_apart_where_participants_show_that_it_does() {
    // Twenty numbers are among the participants with both letters.
    let rows = table("user,arm", 100, |at| {
        let letter = if at < 80 { "a" } else { "A" };
        format!("{letter}{},{}", at % 80, arm(at))
    });
    let strangers = table("user,amount", 20, |at| format!("A{},5", 40 + at)) + "a0,5\n";
    let server = Server::start(Backend::Embedded);
    server.upload("x", USERS, &rows).ok();
    let version = server.upload("x", ORDERS, &strangers).ok();
    assert_notes(
        &version,
        "only in letter case, as \"X##\" from \"x##\": 20.",
    );
    assert_eq!(counts(&server.report("x", "")), [(1, 50), (0, 50)]);

    let files = folder(&[("users.csv", users("U#")), ("orders.csv", orders("u#"))]);
    let report = files.report("users.csv orders.csv --alternative arm --client user --kpi amount");
    assert_eq!(counts(&report), ALL_FOUND);
}

#[test]
fn answers_that_are_imported_alone_need_their_code_for_yes_too() {
    let server = Server::start(Backend::Embedded);
    server.upload("x", USERS, &users("#")).ok();
    let answers = table("user,amount", 100, |at| {
        format!("{},{}", id("#", at), 1 + u8::from(at < 20))
    });
    let refusal = server.upload("x", ORDERS, &answers);
    assert_eq!(
        (refusal.status, &refusal.json()["parameter"]),
        (400, &json!("yes"))
    );
    server
        .upload("x", &format!("{ORDERS}&yes=amount=2"), &answers)
        .ok();
    assert_eq!(counts(&server.report("x", "")), ALL_FOUND);
}
