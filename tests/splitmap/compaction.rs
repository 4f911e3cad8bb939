//! Blocks that trickled in are merged.

use serde_json::json;

use crate::segments::assert_verified;
use crate::support::{Backend, Server, eventually};

on_every_store!(small_blocks_are_merged_and_nothing_else_changes);

const DAYS: usize = 28;
const FOLDS: usize = 7;

/// The most blocks in any partition of facts.
fn most_blocks(server: &mut Server) -> usize {
    let dump = server.dump();
    let partitions = dump.iter().filter(|(key, _)| key.starts_with("f:x:"));
    partitions.map(|(_, blocks)| blocks.len()).max().unwrap()
}

fn small_blocks_are_merged_and_nothing_else_changes(backend: Backend) {
    let mut server = Server::start(backend);
    let mut reports = Vec::new();
    for fold in 0..FOLDS {
        let mut events = Vec::new();
        for day in 1..=DAYS {
            let client = format!("{fold}-{day}");
            let time = format!("2025-02-{day:02}T12:00:0{fold}Z");
            events.push(json!({
                "type": "participate", "experiment": "x", "alternatives": ["a", "b"],
                "client_id": client, "datetime": time, "attr": {"fold": fold},
            }));
            events.push(json!({
                "type": "convert", "experiment": "x", "client_id": client, "datetime": time,
                "kpi": "buy", "value": day, "event_id": "1",
            }));
        }
        let body = json!(events).to_string();
        server
            .tracking
            .send("POST", "/events", &[], body.as_bytes())
            .ok();
        reports = vec![server.report("x", ""), server.report("x", "segment=fold:0")];
        server.wait_for_fold();
    }
    assert_eq!(reports[0]["participants"], DAYS * FOLDS);

    // The sixth fold makes it due, so the seventh may or may not be merged too.
    eventually("the blocks are merged", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        most_blocks(&mut server) <= 2
    });
    assert_eq!(
        reports,
        [server.report("x", ""), server.report("x", "segment=fold:0")]
    );
    assert_verified(&server);
}
