//! `splitmap verify`, on stores that were damaged behind its back.

use roaring::RoaringBitmap;

use super::run::{run, run_on};
use crate::support::keys::{assert_equal_rollups, folder, rollups};
use crate::support::{Backend, Server, Store};

on_every_store!(
    verify_names_each_wrong_rollup_and_repair_rebuilds_them,
    damaged_facts_are_named_and_do_not_stop_the_other_experiments,
    a_sum_may_differ_in_its_last_digits,
    verify_reads_the_client_tables,
    a_lost_table_of_client_ids_is_named_but_erased_clients_are_not,
);

/// Two equal experiments, `x` and `y`, all folded.
fn shop(backend: Backend) -> Server {
    let server = Server::start(backend);
    for name in ["x", "y"] {
        for (client, arm, value) in [("ada", "a", "10"), ("bo", "a", "2.5"), ("cy", "b", "0.1")] {
            server.enrol(name, client, arm, "&datetime=2026-03-01&attr.country=SE");
            server.convert(
                name,
                client,
                &format!("&kpi=buy&datetime=2026-03-02&value={value}"),
            );
        }
    }
    server.wait_for_fold();
    server
}

/// Replaces a key of the experiment `x` with a string, or with nothing. The server is stopped.
pub fn overwrite(store: &Store, key: &str, bytes: Option<&[u8]>) {
    if store.backend != Backend::Embedded {
        let (key, mut redis) = store.reach(key);
        let command = bytes.map_or_else(
            || ::redis::Cmd::del(&key),
            |bytes| ::redis::Cmd::set(&key, bytes),
        );
        return command.exec(&mut redis).unwrap();
    }
    let area = if key.starts_with('f') { 'f' } else { '0' };
    let entry = format!("x\0{area}{}\0", key.replacen(":x", "", 1)).into_bytes();
    let mut changes = removal(store, &entry);
    changes.extend(bytes.map(|bytes| (entry, Some(bytes.into()))));
    folder::change(store, &changes);
}

/// Of the embedded store's keys that start with `prefix`.
fn removal(store: &Store, prefix: &[u8]) -> Vec<folder::Change> {
    folder::entries(store)
        .into_keys()
        .filter(|key| key.starts_with(prefix))
        .map(|key| (key, None))
        .collect()
}

fn bitmap(ids: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    RoaringBitmap::from_iter(ids)
        .serialize_into(&mut bytes)
        .unwrap();
    bytes
}

fn verify_names_each_wrong_rollup_and_repair_rebuilds_them(backend: Backend) {
    let mut server = shop(backend);
    let before = rollups(&server.dump(), "x");
    assert_eq!(
        run(&["verify", "--url", &server.dashboard.url]).ok(),
        "x: ok\ny: ok\nVerified 2 experiments.\n"
    );
    server.kill();
    let store = server.store.clone();
    overwrite(&store, "p:x:a:all", Some(&bitmap(&[0, 2])));
    overwrite(&store, "p:x:b:2026", Some(b"rubbish"));
    overwrite(&store, "c:x/buy:a:sum:all", Some(b"12.6"));
    overwrite(&store, "c:x/buy:a:vals:2026-03", None);
    overwrite(&store, "i:x:country", None);
    overwrite(&store, "e:x:kpis", None);
    overwrite(&store, "p:x:b:2020", Some(&bitmap(&[1])));
    if backend != Backend::Embedded {
        let (registry, mut redis) = store.reach("e:x:rollups");
        ::redis::Cmd::sadd(registry, "p:b:2020")
            .exec(&mut redis)
            .unwrap();
    }

    let told = run_on(&store, &["verify"]).fails_with("1 of 2 experiments failed");
    let lines: Vec<_> = told
        .lines()
        .filter(|line| line.starts_with([' ', 'x', 'y']))
        .collect();
    assert_eq!(
        lines,
        [
            "x: FAILED",
            "  c:x/buy:a:sum:all differs: it holds 12.6, and the facts give 12.5",
            "  c:x/buy:a:vals:2026-03 is missing: the facts give it",
            "  e:x:kpis is missing: the facts give it",
            "  i:x:country is missing: the facts give it",
            "  p:x:a:all differs: it holds 2 clients, and the facts give 2 clients, but not the same ones",
            "  p:x:b:2026 is damaged: not a roaring bitmap (unknown cookie value)",
            "  p:x:b:2020 is surplus: no fact gives it",
            "y: ok",
        ]
    );

    server.restart();
    let told = run(&["verify", "--repair", "--url", &server.dashboard.url]).ok();
    assert_eq!(told.matches("(repaired)").count(), 7, "{told}");
    assert!(
        run(&["verify", "--url", &server.dashboard.url])
            .ok()
            .starts_with("x: ok\n")
    );
    assert_equal_rollups(&rollups(&server.dump(), "x"), &before);
    assert_eq!(server.report("x", "segment=country:SE")["participants"], 3);
}

fn damaged_facts_are_named_and_do_not_stop_the_other_experiments(backend: Backend) {
    let mut server = shop(backend);
    server.kill();
    overwrite(&server.store, "f:x:live:p:2026-03-01", None);
    overwrite(&server.store, "f:x:live:c/buy:2026-03-02", Some(b"rubbish"));

    let told = run_on(&server.store, &["verify", "--repair"]).fails_with("need a backup");
    for line in [
        "  f:x:live:p:2026-03-01 is damaged",
        "  f:x:live:c/buy:2026-03-02 is damaged",
        "y: ok",
    ] {
        assert!(told.contains(line), "{told}");
    }
    server.restart();
    assert_eq!(server.report("y", "")["participants"], 3);
}

fn a_sum_may_differ_in_its_last_digits(backend: Backend) {
    let mut server = shop(backend);
    server.kill();
    overwrite(&server.store, "c:x/buy:a:sum:all", Some(b"12.500000009"));
    run_on(&server.store, &["verify"]).ok();
    overwrite(&server.store, "c:x/buy:a:sum:all", Some(b"12.500000011"));
    run_on(&server.store, &["verify"]).fails_with("c:x/buy:a:sum:all differs");
}

fn verify_reads_the_client_tables(backend: Backend) {
    let mut server = shop(backend);
    server.enrol("x", "dee", "b", "&attr.country=DK");
    server.convert("x", "dee", "&kpi=buy&value=1&event_id=o1");
    server.kill();
    let store = &server.store;
    run_on(store, &["verify"]).ok();

    // Ada moves to `b`, Bo's id is given to a second client, Dee's is lost, and so is the event id.
    if backend == Backend::Embedded {
        let mut changes = [
            removal(store, b"x\0v"),
            removal(store, b"x\0i\0\0\0\0\0\0\0\x03"),
        ]
        .concat();
        changes.push((b"x\0cada".into(), Some(vec![0, 0, 0, 0, 2])));
        changes.push((b"x\0cbo".into(), Some(vec![2, 0, 0, 0, 1])));
        folder::change(store, &changes);
    } else {
        let (users, mut redis) = store.reach("e:x:users");
        ::redis::Cmd::setrange(store.reach("e:x:arms").0, 0, &[2u8])
            .exec(&mut redis)
            .unwrap();
        ::redis::Cmd::zadd(&users, "another", 1)
            .exec(&mut redis)
            .unwrap();
        ::redis::Cmd::zrem(&users, "dee").exec(&mut redis).unwrap();
        overwrite(store, "e:x:events", None);
    }

    let told = run_on(store, &["verify", "--repair"]).fails_with("need a backup");
    let lines: Vec<_> = told
        .lines()
        .filter(|line| line.starts_with([' ', 'x', 'y']))
        .collect();
    assert_eq!(
        lines,
        [
            "x: FAILED",
            "  e:x:users is damaged: it lacks the id of 1 client",
            "  e:x:users is damaged: it does not pair ids one to one for 1 client",
            "  e:x:arms is damaged: the facts give another alternative for 1 client",
            "  e:x:events is damaged: it lacks the event id of 1 conversion",
            "y: ok",
        ]
    );
}

fn a_lost_table_of_client_ids_is_named_but_erased_clients_are_not(backend: Backend) {
    let mut server = Server::start(backend);
    for client in 0..25 {
        server.participate("x", &client.to_string(), "");
    }
    server.participate("y", "ada", "&attr.country=SE");
    for client in ["ada", "7"] {
        server
            .api(
                "DELETE",
                &format!("/client?id={client}"),
                &serde_json::Value::Null,
            )
            .ok();
    }
    server.kill();
    let store = &server.store;
    run_on(store, &["verify"]).ok();

    if backend == Backend::Embedded {
        folder::change(
            store,
            &[removal(store, b"x\0c"), removal(store, b"x\0i")].concat(),
        );
    } else {
        overwrite(store, "e:x:users", None);
    }
    run_on(store, &["verify"]).fails_with("e:x:users is damaged: it lacks the id of 25 clients");
}

#[test]
fn verify_creates_no_store_in_a_mistyped_folder() {
    let parent = tempfile::TempDir::new().unwrap();
    for folder in [parent.path().join("splitmap-dta"), parent.path().into()] {
        run(&["verify", "--store", folder.to_str().unwrap()]).fails_with("there is no store in");
    }
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[test]
fn verify_creates_no_store_under_a_mistyped_prefix() {
    let store = Store::new(Backend::Redis);
    run_on(&store, &["verify"]).fails_with("there is no store under");
    assert_eq!(store.redis_keys().len(), 0);
}
