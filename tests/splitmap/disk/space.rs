//! Giving the disk back, and a load that must not outgrow its logs.

use serde_json::{Value, json};

use super::{restart_and_flush, size};
use crate::backup::run::run;
use crate::support::{Backend, Server, eventually, in_parallel};

/// An empty log has this much room.
const LOG_BYTES: u64 = 300 << 10;

/// A text that does not compress.
fn client_id(number: u64, parts: u64) -> String {
    let part = |part| xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), part);
    (0..parts)
        .map(|index| format!("{:016x}", part(index)))
        .collect()
}

/// It has a large experiment `x` in its tables, and a small one, `y`. Also gives the store's size.
fn filled() -> (Server, u64) {
    let mut server = Server::start(Backend::Embedded);
    let row = |client| {
        format!(
            "{},{},1\n",
            client_id(client, 3),
            ["a", "b"][client as usize % 2]
        )
    };
    let rows: String = (0..30_000).map(row).collect();
    let columns = "chunk=all&client=user&alternative=arm&kpi=spend&control=a";
    server
        .upload("x", columns, &format!("user,arm,spend\n{rows}"))
        .ok();
    server.participate("y", "ada", "");
    restart_and_flush(&mut server);
    let full = size(&server.store.location);
    assert!(full > 3_000_000, "{full}");
    (server, full)
}

#[test]
fn deleting_gives_the_disk_back_even_after_a_kill() {
    let (mut server, full) = filled();
    assert_eq!(
        server.api("DELETE", "/experiments/x", &Value::Null).status,
        204
    );
    server.restart();
    eventually("the space is back", || {
        size(&server.store.location) < LOG_BYTES + full / 100
    });
    assert_eq!(server.report("y", "")["participants"], 1);
}

#[test]
fn archiving_gives_back_the_space_of_the_client_ids() {
    let (server, full) = filled();
    server
        .api("PATCH", "/experiments/x", &json!({"status": "archived"}))
        .ok();
    eventually("the space is back", || {
        size(&server.store.location) < LOG_BYTES + full / 5
    });
    assert_eq!(server.report("x", "")["participants"], 30_000);
    run(&["verify", "--url", &server.dashboard.url]).ok();
}

/// The load of `benches/run --only soak`, for long enough to pass several checkpoints. Whatever waits in
/// memory is in a log too, so a stuck flush shows as logs that grow or writes that stop.
#[test]
fn batches_over_200_experiments_keep_the_logs_short_and_are_all_counted() {
    const BATCHES: u64 = 2400;
    let mut server = Server::with(Backend::Embedded, &["--fold-ms", "10000"], &[]);
    let experiments: Vec<_> = (0..200).map(|number| format!("x{number}")).collect();
    for name in &experiments {
        server
            .api(
                "POST",
                "/experiments",
                &json!({"name": name, "alternatives": [{"name": "a"}, {"name": "b"}]}),
            )
            .ok();
    }
    let folder = std::path::Path::new(&server.store.location).to_owned();
    in_parallel(4, &Vec::from_iter(0..BATCHES), |&batch| {
        let client = client_id(batch, 15);
        let event = |name| json!({"type": "participate", "experiment": name, "client_id": client});
        let events: Vec<_> = experiments
            .iter()
            .skip(batch as usize % 10)
            .step_by(10)
            .map(event)
            .collect();
        server
            .tracking
            .send("POST", "/events", &[], json!(events).to_string().as_bytes())
            .ok();
        assert!(size(&folder).saturating_sub(size(folder.join("tree"))) < 80 << 20);
    });
    eventually("the first logs are flushed", || {
        !folder.join("2.log").exists() && !folder.join("1.log").exists()
    });

    server.restart();
    for name in &experiments {
        assert_eq!(server.report(name, "")["participants"], BATCHES / 10);
    }
}
