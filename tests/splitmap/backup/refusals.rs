//! Backups and restores that go wrong.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use serde_json::Value;

use super::Saved;
use super::run::{run, run_on};
use super::verify::overwrite;
use crate::support::redis::RedisServer;
use crate::support::server::totals;
use crate::support::{Backend, Server, Store, splitmap};

on_every_store!(
    a_damaged_file_is_refused_before_anything_is_written,
    a_store_with_other_data_is_refused,
    an_interrupted_restore_shows_nothing_half_restored_and_can_be_run_again,
    a_damaged_experiment_does_not_cost_the_others_or_the_last_backup,
);

/// Each experiment has one participant, who paid 5.
fn serving(backend: Backend, names: impl IntoIterator<Item = impl ToString>) -> Server {
    let server = Server::start(backend);
    for name in names.into_iter().map(|name| name.to_string()) {
        server.participate(&name, "ada", "&datetime=2026-03-01");
        server.convert(&name, "ada", "&value=5");
    }
    server
}

/// The names of the experiments, each of which must be as [`serving`] made it.
fn whole_experiments(store: &Arc<Store>) -> Vec<String> {
    let server = Server::on(store.clone(), &[], &[]);
    let listed = server.api("GET", "/experiments", &Value::Null).ok();
    let names = listed["experiments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|listed| listed["name"].as_str().unwrap());
    let whole = |name: &&str| assert_eq!(totals(&server.report(name, ""), "_default").sum, 5.0);
    names.inspect(whole).map(String::from).collect()
}

fn a_damaged_file_is_refused_before_anything_is_written(backend: Backend) {
    let saved = Saved::of(&serving(Backend::Embedded, ["x", "y"]));
    let (whole, store) = (std::fs::read(&saved.path).unwrap(), Store::new(backend));
    let refused = |bytes: &[u8], message| {
        std::fs::write(&saved.path, bytes).unwrap();
        run_on(&store, &["restore", &saved.path]).fails_with(message);
    };
    for length in [
        0,
        18,
        20,
        whole.len() / 2,
        whole.len() - 32,
        whole.len() - 1,
    ] {
        refused(&whole[..length], "truncated or damaged");
    }
    for at in [20, whole.len() / 2, whole.len() - 40, whole.len() - 1] {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        refused(&flipped, "truncated or damaged");
    }
    refused(&[&whole[..], b"\n"].concat(), "truncated or damaged");
    refused(b"client,alternative\nada,a\n", "not a Splitmap backup");
    match backend {
        Backend::Embedded => assert!(!Path::new(&store.location).exists()),
        _ => assert!(store.redis_keys().is_empty()),
    }
}

fn a_store_with_other_data_is_refused(backend: Backend) {
    let mut server = serving(backend, ["x"]);
    let (own, other) = (Saved::of(&server), Saved::of(&serving(backend, ["y"])));
    server.participate("x", "later", "");
    server.kill();
    for saved in [own, other] {
        run_on(&server.store, &["restore", &saved.path])
            .fails_with("not empty: it holds the experiment x");
    }
    assert_eq!(whole_experiments(&server.store), ["x"]);
}

fn an_interrupted_restore_shows_nothing_half_restored_and_can_be_run_again(backend: Backend) {
    let (saved, store) = (
        Saved::of(&serving(Backend::Embedded, 10..40)),
        Arc::new(Store::new(backend)),
    );
    let mut restore = splitmap()
        .args(["restore", &saved.path])
        .args(store.flags())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let log = BufReader::new(restore.stderr.as_mut().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(
        log.filter(|line| line.contains("restoring"))
            .nth(2)
            .is_some()
    );
    restore.kill().unwrap();
    restore.wait().unwrap();

    whole_experiments(&store);
    for _ in 0..2 {
        assert!(
            run_on(&store, &["restore", &saved.path])
                .ok()
                .contains("Restored 30 experiments.")
        );
    }
    assert_eq!(whole_experiments(&store).len(), 30);
    run_on(&store, &["verify"]).ok();
}

#[test]
fn a_restore_that_does_not_fit_leaves_the_store_empty() {
    let saved = Saved::of(&serving(Backend::Embedded, 100..400));
    // Latency histograms would take all the room.
    let redis = RedisServer::start(&["latency-tracking no"]);
    let room = redis.info("used_memory").parse::<u64>().unwrap() + 600_000;
    redis.run::<()>(&format!("CONFIG SET maxmemory {room}"));

    let store = Store::at(redis.url(), [&redis]);
    let told = run_on(&store, &["restore", &saved.path]).fails_with("maxmemory");
    assert!(told.contains("restoring experiment=101"), "{told}");
    assert_eq!(
        store
            .redis_keys()
            .into_iter()
            .map(|(key, ..)| key)
            .collect::<Vec<_>>(),
        ["format"]
    );
}

#[test]
fn a_backup_works_while_redis_refuses_every_write() {
    let redis = RedisServer::start(&[]);
    let server = Server::on(Arc::new(Store::at(redis.url(), [&redis])), &[], &[]);
    server.participate("x", "ada", "");
    server.convert("x", "ada", "&value=5");
    redis.run::<()>("CONFIG SET min-replicas-to-write 1");
    assert_eq!(server.try_convert("x", "ada", "&value=1").status, 503);

    let saved = Saved::of(&server);
    let store = Arc::new(Store::new(Backend::Embedded));
    run_on(&store, &["restore", &saved.path]).ok();
    assert_eq!(whole_experiments(&store), ["x"]);
}

fn a_damaged_experiment_does_not_cost_the_others_or_the_last_backup(backend: Backend) {
    let mut server = serving(backend, ["w", "x", "y"]);
    let saved = Saved::of(&server);
    let complete = std::fs::read(&saved.path).unwrap();
    server.wait_for_fold();
    server.kill();
    overwrite(&server.store, "f:x:live:p:2026-03-01", None);
    server.restart();

    let told =
        run(&["backup", &saved.path, "--url", &server.dashboard.url]).fails_with("incomplete");
    assert!(
        told.contains("lacks x: the key f:x:live:p:2026-03-01 is damaged"),
        "{told}"
    );
    assert_eq!(std::fs::read(&saved.path).unwrap(), complete);
    assert!(
        server
            .dashboard
            .try_send("GET", "/api/v1/backup", &[], &[])
            .is_err()
    );

    let store = Arc::new(Store::new(backend));
    assert!(
        run_on(&store, &["restore", &format!("{}.partial", saved.path)])
            .ok()
            .contains("lacks x")
    );
    assert_eq!(whole_experiments(&store), ["w", "y"]);
}

#[test]
fn a_failed_backup_says_why_and_leaves_no_file() {
    let server = Server::with(
        Backend::Embedded,
        &[],
        &[("SPLITMAP_PASSWORD", "open sesame")],
    );
    let folder = tempfile::TempDir::new().unwrap();
    let backup = |file: &Path, url: &str| run(&["backup", file.to_str().unwrap(), "--url", url]);
    let file = folder.path().join("splitmap.backup");
    backup(&file, &server.dashboard.url).fails_with("set SPLITMAP_PASSWORD");
    backup(&file, &server.tracking.url).fails_with("is that the dashboard's address");
    backup(folder.path(), &server.dashboard.url).fails_with("it is not a file");
    backup(&folder.path().join("absent/x"), &server.dashboard.url).fails_with("cannot write");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
