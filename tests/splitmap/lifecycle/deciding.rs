//! What a reset and a decision draw anew, and what they keep.

use serde_json::{Value, json};

use super::calls::{assert_refused, assert_share, create, crowd, edit, get, reset};
use crate::backup::Saved;
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(a_reset_draws_new_assignments_and_keeps_the_last_report);

fn last_entry(server: &Server) -> Value {
    let mut history = get(server, "/experiments/x/history");
    history["history"].as_array_mut().unwrap().pop().unwrap()
}

fn a_reset_draws_new_assignments_and_keeps_the_last_report(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", json!({}));
    let first = crowd(&server, "x", 500);
    server.convert("x", "7", "&value=12.5");
    let report = server.report("x", "");

    reset(&server, "x", "reshuffle=false").ok();
    let entry = last_entry(&server);
    assert_eq!(
        [&entry["action"], &entry["report"]],
        [&json!("reset"), &report]
    );
    assert_eq!(crowd(&server, "x", 500), first);

    assert_refused(reset(&server, "x", "reshuffle=perhaps"), 400, "reshuffle");
    reset(&server, "x", "").ok();
    let second = crowd(&server, "x", 500);
    let unmoved = first
        .iter()
        .zip(&second)
        .filter(|(before, now)| before == now);
    assert_share(unmoved.count(), 500, 0.5);

    // Sixpack's own route keeps the salt, and so does a backup.
    server.act("x", "reset/", "");
    let restored = Saved::of(&server).moved_from(backend);
    assert_eq!(crowd(&restored, "x", 500), second);
    assert_eq!(last_entry(&restored)["report"]["participants"], 500);
}

#[test]
fn a_decision_keeps_the_report_as_it_stood_and_is_found_by_what_was_learned() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({}));
    create(&server, "y", json!({}));
    crowd(&server, "x", 50);
    server.convert("x", "7", "");
    let learned = "Free **shipping** beat the discount.";
    edit(&server, "x", json!({"winner": "b", "learned": learned})).ok();
    server.convert("x", "8", "&age_seconds=600");
    assert_eq!(totals(&server.report("x", ""), "_default").converters, 2);

    let kept = totals(&last_entry(&server)["report"], "_default");
    assert_eq!((kept.participants, kept.converters), (50, 1));
    edit(&server, "x", json!({"status": "archived"})).ok();
    assert_eq!(last_entry(&server)["report"], Value::Null);
    let found = get(&server, "/experiments?q=Shipping+discount");
    let found = found["experiments"].as_array().unwrap();
    assert_eq!(
        found.iter().map(|one| &one["learned"]).collect::<Vec<_>>(),
        [learned]
    );
}
