//! Journals that grow faster than they are folded.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use ::redis::Commands;
use serde_json::{Value, json};

use crate::support::redis::RedisServer;
use crate::support::{Backend, MEMORY_CAP, Server, Store, eventually, in_parallel};

on_every_store!(a_journal_under_a_lease_stops_at_its_limit_and_loses_nothing);

const MIB: f64 = 1024.0 * 1024.0;

/// Sends 200 new clients with 8 kB of attributes each, and gives the answer for each.
fn send_heavy_clients(server: &Server, batch: usize) -> Vec<Value> {
    let attributes: serde_json::Map<_, _> = (0..32)
        .map(|number| (format!("a{number}"), json!("v".repeat(250))))
        .collect();
    let event = json!({
        "type": "participate", "experiment": "x", "alternatives": ["a", "b"], "client_id": "?", "attr": attributes,
    });
    let event = event.to_string();
    let events: Vec<_> = (0..200)
        .map(|number| event.replace('?', &format!("{batch}-{number}")))
        .collect();
    let body = format!("[{}]", events.join(","));
    let answer = server
        .tracking
        .send("POST", "/events", &[], body.as_bytes())
        .ok();
    answer["results"].as_array().unwrap().clone()
}

fn acknowledged(results: &[Value]) -> usize {
    results
        .iter()
        .filter(|result| result["code"] == 200)
        .count()
}

/// A backup holds an experiment's lease until its reader has taken the experiment, or has gone.
fn begin_a_backup_and_stop_reading(server: &Server) -> TcpStream {
    let address = server.dashboard.url.trim_start_matches("http://");
    let mut reader = TcpStream::connect(address).unwrap();
    write!(
        reader,
        "GET /api/v1/backup HTTP/1.1\r\nhost: {address}\r\n\r\n"
    )
    .unwrap();
    reader.read_exact(&mut [0; 4096]).unwrap();
    reader
}

/// Makes a Redis that is the test's own hang up on whoever asks for more than `size` at once.
fn limit_replies(server: &Server, size: &str) {
    if server.store.backend == Backend::Redis {
        let setting = [
            "SET",
            "client-output-buffer-limit",
            &format!("normal {size} 0 0"),
        ];
        ::redis::cmd("CONFIG")
            .arg(&setting)
            .exec(&mut server.store.reach("e:x").1)
            .unwrap();
    }
}

fn a_journal_under_a_lease_stops_at_its_limit_and_loses_nothing(backend: Backend) {
    // The only 503 here must be the journal's, however long these batches of 1.6 MB take.
    let server = Server::with(
        backend,
        &["--fold-ms", "1000", "--store-timeout-ms", "60000"],
        &MEMORY_CAP,
    );
    // More than the sockets of a backup can hold.
    let mut clients: usize = (0..7)
        .map(|batch| acknowledged(&send_heavy_clients(&server, batch)))
        .sum();
    assert_eq!(clients, 1400);
    server.wait_for_fold();
    let backup = begin_a_backup_and_stop_reading(&server);
    // Half of the journal.
    limit_replies(&server, "16mb");

    let refusal = (7..40).find_map(|batch| {
        let results = send_heavy_clients(&server, batch);
        clients += acknowledged(&results);
        results.into_iter().find(|result| result["code"] != 200)
    });
    assert_eq!(refusal.expect("the journal has a limit")["code"], 503);
    assert_eq!(acknowledged(&send_heavy_clients(&server, 40)), 0);
    let refusal = server
        .tracking
        .get("/participate?experiment=x&client_id=ada&alternatives=a&alternatives=b");
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
    assert!(refusal.text().contains("32 MiB"), "{}", refusal.text());
    eventually("the metrics show the wait", || {
        server.metric("journal_bytes") >= 32.0 * MIB && server.metric("journal_lag_seconds") >= 1.0
    });
    assert!(server.metric("journal_bytes") < 34.0 * MIB);
    server.participate("other", "ada", "");

    // A copy of the journal for each of these readers would not fit in memory.
    let counted = || server.dashboard.get("/experiments/x.json").ok()["total_participants"].clone();
    assert_eq!(
        in_parallel(24, &[(); 24], |()| counted()),
        vec![json!(clients); 24]
    );

    // A report reads its facts all at once.
    limit_replies(&server, "0");
    drop(backup);
    eventually("the journal is folded", || {
        assert_eq!(server.report("x", "")["participants"], clients);
        server.metric("journal_bytes") == 0.0 && server.metric("journal_lag_seconds") == 0.0
    });
    server.participate("x", "ada", "");
    assert_eq!(counted(), clients + 1);
}

#[test]
fn a_backfill_keeps_no_other_experiment_from_folding_and_shows_as_lag() {
    let redis = RedisServer::start(&[]);
    let store = Arc::new(Store::at(redis.url(), [&redis]));
    let mut idle = Server::on(store.clone(), &["--fold-ms", "3600000"], &[]);
    idle.participate("backfill", "ada", "");
    idle.convert("backfill", "ada", "&value=1");
    idle.participate("small", "ada", "");
    idle.kill();

    // A million repeats of the conversion, which take 200 folds.
    let (mut connection, journal) = (
        redis.client().get_connection().unwrap(),
        "sxp:e:backfill:journal",
    );
    let entry = redis
        .run::<Vec<u8>>(&format!("LINDEX {journal} -1"))
        .repeat(5000);
    connection
        .rpush::<_, _, ()>(journal, vec![&entry; 200])
        .unwrap();
    redis.run::<()>(&format!(
        "HINCRBY sxp:e:backfill:state journal_bytes {}",
        entry.len() * 200
    ));

    let node = Server::on(store, &[], &[]);
    eventually("the small experiment is folded", || {
        redis.run("EXISTS sxp:p:small:_all:all")
    });
    assert!(redis.run::<u32>(&format!("LLEN {journal}")) > 100);
    eventually("the lag shows", || {
        node.metric("journal_lag_seconds") >= 1.0
    });
    assert!(redis.run::<u32>(&format!("LLEN {journal}")) > 0);
}
