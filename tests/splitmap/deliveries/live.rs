//! Deliveries of conversions to an experiment that is tracked live.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::{Value, json};

use super::ORDERS;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server};

on_every_store!(
    delivered_conversions_join_live_participants_and_the_summary_says_what_was_left_out,
    of_one_event_id_in_two_chunks_the_greatest_key_wins_in_either_order,
    tracking_goes_on_while_versions_are_activated,
);

fn delivered_conversions_join_live_participants_and_the_summary_says_what_was_left_out(
    backend: Backend,
) {
    let server = Server::start(backend);
    server.enrol("x", "ada", "a", "&datetime=2026-01-10");
    server.enrol("x", "bo", "b", "&datetime=2026-01-10");
    server.convert(
        "x",
        "ada",
        "&kpi=buy&value=20&event_id=1&datetime=2026-01-11",
    );
    let orders = "user,day,amount,order\n\
        ada,2026-01-11,18,1\nbo,2026-01-12,5,2\nbo,2026-01-12,5,2\nbo,2026-01-09,7,3\ncy,2026-01-12,9,4\n";

    let version = server
        .upload("x", &format!("chunk=january&{ORDERS}"), orders)
        .ok();

    let left_out = json!({"not_a_participant": 1, "before_exposure": 1, "in_two_alternatives": 0, "repeated_event_id": 1});
    assert_eq!(
        version["collections"],
        json!([{"kpi": "buy", "used": 2, "left_out": left_out, "supersedes": 1}])
    );
    assert_eq!(
        (&version["rows"], &version["notes"]),
        (&json!(5), &json!([]))
    );
    let bought = || totals(&server.report("x", ""), "buy");
    assert_eq!(
        bought(),
        Totals {
            participants: 2,
            converters: 2,
            magnitudes: 2,
            sum: 23.0
        }
    );

    server.convert("x", "bo", "&kpi=buy&value=6&event_id=2");
    assert_eq!(bought().sum, 23.0);
    server.activate("january", &Value::Null);
    assert_eq!(bought().sum, 26.0);

    let without_ids = server
        .upload(
            "x",
            "chunk=january&client=user&kpi=buy",
            "user,buy\nada,1\n",
        )
        .ok();
    assert!(
        without_ids["notes"][0].as_str().unwrap().contains("add up"),
        "{without_ids}"
    );
    assert_eq!(bought().sum, 27.0);
}

fn of_one_event_id_in_two_chunks_the_greatest_key_wins_in_either_order(backend: Backend) {
    let server = Server::start(backend);
    let (first, second) = (("week-1", "2026-01-12,30"), ("week-2", "2026-01-11,7"));
    for (experiment, chunks) in [("y", [first, second]), ("x", [second, first])] {
        server.enrol(experiment, "ada", "a", "&datetime=2026-01-10");
        for (chunk, cells) in chunks {
            let orders = format!("user,day,amount,order\nada,{cells},1\n");
            server
                .upload(experiment, &format!("chunk={chunk}&{ORDERS}"), &orders)
                .ok();
        }
        let bought = totals(&server.report(experiment, ""), "buy");
        assert_eq!(
            bought,
            Totals {
                participants: 1,
                converters: 1,
                magnitudes: 1,
                sum: 7.0
            }
        );
    }
    server.activate("week-2", &Value::Null);
    assert_eq!(totals(&server.report("x", ""), "buy").sum, 30.0);
}

fn tracking_goes_on_while_versions_are_activated(backend: Backend) {
    let mut server = Server::with(backend, &["--fold-ms", "20"], &[]);
    server.enrol("x", "ada", "a", "&datetime=2026-01-10");
    let done = AtomicBool::new(false);
    let tracked = thread::scope(|scope| {
        let tracking = scope.spawn(|| {
            let track = |client: &u32| {
                server.participate("x", &client.to_string(), "");
                server.convert("x", &client.to_string(), "&kpi=buy&value=1");
            };
            (0..)
                .take_while(|&client| client < 20 || !done.load(Ordering::Relaxed))
                .inspect(track)
                .count() as u64
        });
        let deliver = |amount| {
            server.upload(
                "x",
                &format!("chunk=c&{ORDERS}"),
                &format!("user,day,amount,order\nada,2026-01-11,{amount},1\n"),
            )
        };
        let statuses: Vec<_> = (991..=1000).map(|amount| deliver(amount).status).collect();
        done.store(true, Ordering::Relaxed);
        assert_eq!(statuses, [201; 10]);
        tracking.join().unwrap()
    });

    let (count, sum) = (tracked + 1, tracked as f64 + 1000.0);
    assert_eq!(
        totals(&server.report("x", ""), "buy"),
        Totals {
            participants: count,
            converters: count,
            magnitudes: count,
            sum
        }
    );
    assert_eq!(
        server.dump()["c:x/buy:_all:sum:all"][&Vec::new()],
        sum.to_string().as_bytes()
    );
}
