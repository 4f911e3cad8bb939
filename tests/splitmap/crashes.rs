//! `kill -9` under load.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::support::keys::{Rollup, rollups};
use crate::support::server::totals;
use crate::support::{Backend, Server, eventually};

on_every_store!(every_acknowledged_event_outlives_kill_9_once);

fn every_acknowledged_event_outlives_kill_9_once(backend: Backend) {
    let mut server = Server::with(backend, &["--fold-ms", "20"], &[]);
    // Each client has a number, and converts once with it as the value and no event id.
    let (joined, paid) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeSet::new()));
    for round in 1..=5 {
        let port = server.tracking.clone();
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let (port, joined, paid) = (&port, &joined, &paid);
                let acknowledged = move |path: String| {
                    port.try_send("GET", &path, &[], &[])
                        .is_ok_and(|answer| answer.status == 200)
                };
                scope.spawn(move || {
                    for client in (round * 100 + thread) * 1_000_000u64.. {
                        if !acknowledged(format!(
                            "/participate?experiment=x&alternatives=a&alternatives=b&client_id={client}"
                        )) {
                            return;
                        }
                        joined.lock().unwrap().insert(client);
                        if !acknowledged(format!("/convert?experiment=x&client_id={client}&value={client}")) {
                            return;
                        }
                        paid.lock().unwrap().insert(client);
                    }
                });
            }
            eventually("the load has run a while", || {
                paid.lock().unwrap().len() as u64 >= round * 300
            });
            server.kill();
        });
        server.restart();
    }

    let keys = rollups(&server.dump(), "x");
    let (Rollup::Clients(participants), Rollup::Values(values)) =
        (&keys["p:E:_all:all"], &keys["c:E:_all:vals:all"])
    else {
        panic!()
    };
    let distinct: BTreeSet<u64> = values.iter().map(|&value| value as u64).collect();
    assert_eq!(distinct.len(), values.len(), "a value was counted twice");
    assert!(paid.lock().unwrap().is_subset(&distinct));
    assert!(
        joined
            .lock()
            .unwrap()
            .iter()
            .all(|client| participants.contains(&client.to_string()))
    );
    let report = totals(&server.report("x", ""), "_default");
    assert_eq!(
        (report.participants, report.magnitudes, report.sum),
        (
            participants.len() as u64,
            values.len() as u64,
            values.iter().sum()
        )
    );
}
