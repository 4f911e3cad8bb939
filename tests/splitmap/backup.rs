//! `splitmap backup` and `restore`.

mod refusals;
pub mod run;
mod verify;

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tempfile::TempDir;

use self::run::{run, run_on};
use crate::support::http::escape;
use crate::support::keys::{assert_equal_rollups, rollups};
use crate::support::server::totals;
use crate::support::{Backend, Server, Store, assert_close, eventually, in_parallel};

on_every_store!(
    a_backup_under_load_is_one_state_of_each_experiment,
    the_other_kind_of_store_answers_as_the_first_did,
    a_delivery_can_be_rolled_back_after_a_restore,
    a_large_experiment_is_saved_whole_or_as_a_reset_left_it,
);

/// A backup file, which ends with the test.
pub struct Saved {
    pub path: String,
    _folder: TempDir,
}

impl Saved {
    pub fn of(server: &Server) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("splitmap.backup").display().to_string();
        run(&["backup", &path, "--url", &server.dashboard.url]).ok();
        Self {
            path,
            _folder: folder,
        }
    }

    /// A server on the kind of store that `backend` is not.
    pub fn moved_from(&self, backend: Backend) -> Server {
        let store = Store::new(if backend == Backend::Embedded {
            Backend::Redis
        } else {
            Backend::Embedded
        });
        run_on(&store, &["restore", &self.path]).ok();
        run_on(&store, &["verify"]).ok();
        Server::on(Arc::new(store), &[], &[])
    }
}

/// The last digits of a figure depend on the order in which clients arrived.
#[track_caller]
fn assert_same(found: &Value, expected: &Value) {
    match (found, expected) {
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => found
            .iter()
            .zip(expected)
            .for_each(|(found, expected)| assert_same(found, expected)),
        (Value::Object(found), Value::Object(expected)) if found.keys().eq(expected.keys()) => {
            found
                .values()
                .zip(expected.values())
                .for_each(|(found, expected)| assert_same(found, expected))
        }
        (_, Value::Number(number)) if number.is_f64() => {
            assert_close(found, number.as_f64().unwrap(), 1e-6)
        }
        _ => assert_eq!(found, expected),
    }
}

/// Forced, so that only a stored alternative gives the same answer again.
fn alternative(client: usize) -> &'static str {
    ["a", "b"][client % 2]
}

/// A client's whole visit, which may be sent again.
fn visit(server: &Server, client: usize) {
    let (id, day) = (
        client.to_string(),
        format!("&datetime=2026-03-0{}", 1 + client % 5),
    );
    server.enrol(
        "x",
        &id,
        alternative(client),
        &format!("{day}&attr.group=g{}", client % 3),
    );
    server.convert(
        "x",
        &id,
        &format!("{day}&kpi=buy&event_id=order&value={client}"),
    );
}

fn a_backup_under_load_is_one_state_of_each_experiment(backend: Backend) {
    const THREADS: usize = 4;
    let server = Server::with(backend, &["--fold-ms", "50"], &[]);
    let (started, stop) = (AtomicUsize::new(0), AtomicBool::new(false));
    let finished = std::sync::Mutex::new(Vec::new());
    let (before, saved) = std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                while !stop.load(SeqCst) && started.load(SeqCst) < 5000 {
                    let client = started.fetch_add(1, SeqCst);
                    visit(&server, client);
                    finished.lock().unwrap().push(client);
                }
            });
        }
        eventually("the load has run a while", || {
            finished.lock().unwrap().len() >= 300
        });
        let before = finished.lock().unwrap().clone();
        let saved = Saved::of(&server);
        stop.store(true, SeqCst);
        (before, saved)
    });

    let restored = saved.moved_from(backend);
    let counted = totals(&restored.report("x", ""), "buy");
    assert!(counted.converters >= before.len() as u64);
    assert!(
        counted.participants - counted.converters <= THREADS as u64,
        "{counted:?} was never true"
    );
    in_parallel(THREADS, &before, |&client| {
        assert_eq!(
            restored.participate("x", &client.to_string(), "&prefetch=true"),
            alternative(client)
        );
    });

    // A client id or an event id from after the backup's moment would make its event a repeat here,
    // and a missing one would count it twice.
    in_parallel(THREADS, &finished.into_inner().unwrap(), |&client| {
        visit(&restored, client)
    });
    let (all, counted) = (
        started.into_inner() as u64,
        totals(&restored.report("x", ""), "buy"),
    );
    assert_eq!(
        (counted.participants, counted.magnitudes, counted.sum),
        (all, all, (all * (all - 1) / 2) as f64)
    );
    for query in ["period=day", "segment=group:g1"] {
        assert_same(&restored.report("x", query), &server.report("x", query));
    }
}

fn the_other_kind_of_store_answers_as_the_first_did(backend: Backend) {
    // Only a correction and an erasure fold here, so the later events are still in the journal.
    let server = Server::with(backend, &["--fold-ms", "3600000"], &[]);
    let names = [
        "archived",
        "decided",
        "empty",
        "knapp färg",
        "reset",
        "sampled",
        "x",
    ];
    for name in ["archived", "decided", "knapp färg", "reset", "x"] {
        for (client, arm) in [("åsa", "a"), ("bo", "b"), ("cy", "b")] {
            server.enrol(
                name,
                client,
                arm,
                "&datetime=2026-03-01T10:00:00Z&attr.country=SE&pre.buy=3",
            );
            server.convert(name, client, "&datetime=2026-04-02&kpi=buy&value=19.9");
        }
    }
    server
        .api(
            "POST",
            "/experiments",
            &json!({"name": "empty", "alternatives": [{"name": "a"}, {"name": "b"}]}),
        )
        .ok();
    server
        .api(
            "PATCH",
            "/experiments/archived",
            &json!({"status": "archived"}),
        )
        .ok();
    server
        .api(
            "PATCH",
            "/experiments/decided",
            &json!({"status": "paused", "winner": "b", "tags": ["q1"]}),
        )
        .ok();
    server.act("reset", "reset/", "");
    server
        .api(
            "PATCH",
            "/client?id=bo",
            &json!({"attributes": {"country": "NO"}}),
        )
        .ok();
    server.api("DELETE", "/client?id=cy", &Value::Null).ok();
    (0..40).for_each(|client| {
        drop(server.participate("sampled", &client.to_string(), "&traffic_fraction=0.5"))
    });
    (0..10).for_each(|client| visit(&server, client));

    let mut restored = Saved::of(&server).moved_from(backend);
    let of_each = names.into_iter().flat_map(|name| {
        ["", "/history", "/report?period=day"]
            .map(|part| format!("/experiments/{}{part}", escape(name)))
    });
    let clients = ["åsa", "bo", "cy"]
        .map(escape)
        .into_iter()
        .chain((0..40).map(|client| client.to_string()));
    let others = [
        "/experiments",
        "/experiments/x/breakdown?by=country",
        "/experiments/x/participants",
    ];
    for path in of_each
        .chain(clients.map(|id| format!("/client?id={id}")))
        .chain(others.map(String::from))
    {
        let [found, expected] =
            [&restored, &server].map(|server| server.api("GET", &path, &Value::Null));
        assert_eq!(
            (found.ok(), found.header("etag")),
            (expected.ok(), expected.header("etag")),
            "{path}"
        );
    }

    // Those who were left out stay out, and a newcomer gets an id that nobody has had.
    let sampled = restored.report("sampled", "")["participants"]
        .as_u64()
        .unwrap();
    (0..40).for_each(|client| {
        drop(restored.participate("sampled", &client.to_string(), "&traffic_fraction=1"))
    });
    restored.participate("sampled", "newcomer", "");
    assert!(sampled < 40);
    assert_eq!(restored.report("sampled", "")["participants"], sampled + 1);

    let store = server.store.clone();
    drop(server);
    let expected = rollups(&Server::on(store, &[], &[]).dump(), "x");
    assert_equal_rollups(&rollups(&restored.dump(), "x"), &expected);
}

fn a_delivery_can_be_rolled_back_after_a_restore(backend: Backend) {
    let server = Server::start(backend);
    (0..2).for_each(|client| visit(&server, client));
    let imported = "chunk=all&client=user&alternative=arm&kpi=buy";
    let orders = "chunk=all&client=user&kpi=buy&event_id=order";
    let first = [
        (
            "x",
            server
                .upload("x", orders, "user,buy,order\n1,30,order\n")
                .ok(),
        ),
        (
            "y",
            server
                .upload("y", imported, "user,arm,buy\nada,control,30\nbo,b,0\n")
                .ok(),
        ),
    ];
    server
        .upload("x", orders, "user,buy,order\n0,5,other\n")
        .ok();
    server
        .upload("y", imported, "user,arm,buy\nada,control,2\ncy,b,4\n")
        .ok();

    let restored = Saved::of(&server).moved_from(backend);
    for (name, version) in first {
        let (path, sum) = (format!("/experiments/{name}/deliveries"), || {
            totals(&restored.report(name, ""), "buy").sum
        });
        assert_eq!(
            restored.api("GET", &path, &Value::Null).ok(),
            server.api("GET", &path, &Value::Null).ok()
        );
        assert_eq!(sum(), 6.0);
        restored
            .api(
                "PUT",
                &format!("{path}/all/active"),
                &json!({"version": version["id"]}),
            )
            .ok();
        assert_eq!(sum(), 30.0);
    }
    // A later chunk finds the clients of the earlier ones.
    restored
        .upload("y", "chunk=more&client=user&kpi=buy", "user,buy\nbo,7\n")
        .ok();
    assert_eq!(totals(&restored.report("y", ""), "buy").sum, 37.0);
    run(&["verify", "--url", &restored.dashboard.url]).ok();
}

fn a_large_experiment_is_saved_whole_or_as_a_reset_left_it(backend: Backend) {
    // More than one page of everything, and more bytes than the buffers between server and reader hold.
    let (server, note) = (Server::start(backend), "n".repeat(250));
    let rows: String = (0..51_000)
        .map(|n| format!("{n},{},2,{},{note}\n", alternative(n), n % 6000))
        .collect();
    let columns = "client=user&alternative=arm&control=a&kpi=buy&attribute=team&attribute=note&attribute=again=note";
    server
        .upload(
            "x",
            &format!("chunk=all&{columns}"),
            &format!("user,arm,buy,team,note\n{rows}"),
        )
        .ok();
    let saved = Saved::of(&server);
    let restored = saved.moved_from(backend);
    assert_eq!(totals(&restored.report("x", ""), "buy").sum, 102_000.0);
    assert_eq!(
        restored.api("GET", "/client?id=50999", &Value::Null).ok()["experiments"][0]["alternative"],
        "b"
    );

    let download = ureq::get(format!("{}/api/v1/backup", server.dashboard.url))
        .config()
        .proxy(None)
        .build();
    let (mut download, mut bytes) = (
        download.call().unwrap().into_body().into_reader(),
        vec![0; 1000],
    );
    download.read_exact(&mut bytes).unwrap();
    server.act("x", "reset/", "");
    download.read_to_end(&mut bytes).unwrap();
    std::fs::write(&saved.path, bytes).unwrap();
    assert_eq!(saved.moved_from(backend).report("x", "")["participants"], 0);
}
