//! `kill -9`, and backups, while events are tracked.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use splitmap::event_log::Feed;
use splitmap::storage::Timestamp;

use super::assert_verifies;
use super::model::{node, with_store};
use crate::backup::Saved;
use crate::backup::run::run_on;
use crate::support::{Backend, Server, Store, eventually};

on_every_store!(every_acknowledged_event_outlives_kill_9_once_and_is_in_a_backup_once);

/// The value of each stored event, none of which may be there twice.
fn stored_values(store: &Store) -> BTreeSet<u64> {
    let rows = with_store(store, async |store| {
        let log = node(&store);
        let feed = Feed::whole("buy".parse().unwrap());
        let state = log.state().await.unwrap();
        log.events(&state, &feed, Timestamp::from_epoch(0))
            .await
            .unwrap()
    });
    let values: BTreeSet<_> = rows.iter().map(|row| row.value.unwrap() as u64).collect();
    assert_eq!(values.len(), rows.len(), "an event was stored twice");
    values
}

fn every_acknowledged_event_outlives_kill_9_once_and_is_in_a_backup_once(backend: Backend) {
    // Half of the events are a day old, so compaction runs too.
    let mut server = Server::with(backend, &["--fold-ms", "5"], &[]);
    let acknowledged = Mutex::new(BTreeSet::new());
    let mut backup = None;
    for round in 1..=4 {
        let port = server.tracking.clone();
        std::thread::scope(|scope| {
            for thread in 0..6 {
                let port = &port;
                let acknowledged = &acknowledged;
                scope.spawn(move || {
                    for value in (round * 100 + thread) * 1_000_000u64.. {
                        let age = value % 2 * 86_400;
                        let path = format!(
                            "/track?client_id=c{value}&event=buy&value={value}&age_seconds={age}"
                        );
                        match port.try_send("GET", &path, &[], &[]) {
                            Ok(answer) if answer.status == 200 => {
                                acknowledged.lock().unwrap().insert(value)
                            }
                            Ok(_) => continue,
                            Err(_) => return,
                        };
                    }
                });
            }
            let before = acknowledged.lock().unwrap().len();
            eventually("the load has run a while", || {
                acknowledged.lock().unwrap().len() >= before + 400
            });
            if round == 3 {
                let before = acknowledged.lock().unwrap().clone();
                backup = Some((before, Saved::of(&server)));
            }
            server.kill();
        });
        server.restart();
    }
    assert_verifies(&server);
    let store = Arc::clone(&server.store);
    drop(server);
    assert!(
        acknowledged
            .lock()
            .unwrap()
            .is_subset(&stored_values(&store))
    );

    let (before, saved) = backup.unwrap();
    let restored = Store::new(Backend::Embedded);
    run_on(&restored, &["restore", &saved.path]).ok();
    assert!(before.is_subset(&stored_values(&restored)));
}
