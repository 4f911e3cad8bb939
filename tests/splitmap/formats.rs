//! What earlier releases stored, which this one must open. docs/backup.md says how the samples are made.

mod newer;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::backup::Saved;
use crate::backup::run::{run, run_on};
use crate::support::redis::RedisServer;
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server, Store, fixture};

on_every_store!(a_backup_of_format_1_restores);

/// On a server that folds only where it must, so that the last events stay in the journal.
fn sample(store: Store) -> Server {
    let server = Server::on(
        Arc::new(store),
        &["--fold-ms", "3600000", "--timezone", "Europe/Stockholm"],
        &[],
    );
    for (client, arm, country) in [
        ("åsa", "a", "SE"),
        ("bo", "b", "SE"),
        ("cy", "b", "DK"),
        ("dee", "a", "DK"),
    ] {
        server.enrol(
            "shop",
            client,
            arm,
            &format!("&datetime=2026-02-28T23:30:00Z&attr.country={country}&pre.buy=3"),
        );
    }
    server.convert(
        "shop",
        "åsa",
        "&datetime=2026-03-02&kpi=buy&value=10&event_id=o1",
    );
    server.convert("shop", "bo", "&datetime=2026-03-03&kpi=buy&value=2.5");
    server.convert("shop", "cy", "");
    for rows in [
        "åsa,2026-03-02,12,o1\n",
        "åsa,2026-03-02,20,o1\ncy,2026-04-01,7,o2\n",
    ] {
        let columns = "chunk=orders&client=user&time=day&kpi=buy&event_id=order";
        server
            .upload("shop", columns, &format!("user,day,buy,order\n{rows}"))
            .ok();
    }
    server
        .api(
            "PATCH",
            "/client?id=bo",
            &json!({"attributes": {"country": "NO"}}),
        )
        .ok();
    server.api("DELETE", "/client?id=dee", &Value::Null).ok();
    let settings = json!({"description": "A *green* button", "tags": ["web"], "client_side": true, "kpis": {"buy": {"role": "primary"}}});
    server.api("PATCH", "/experiments/shop", &settings).ok();
    server.enrol("shop", "eve", "a", "&datetime=2026-03-05&attr.country=SE");
    server.convert(
        "shop",
        "eve",
        "&datetime=2026-03-05&kpi=buy&value=4&event_id=o3",
    );

    server.participate("sampled", "out", "&traffic_fraction=0.000001");
    let rows = "user,arm,spend\nåsa,control,30\nbo,new,0\ncy,new,8\nfay,new,1\nfay,control,1\n";
    server
        .upload(
            "email",
            "chunk=all&client=user&alternative=arm&kpi=spend",
            rows,
        )
        .ok();
    server.enrol("old", "åsa", "b", "");
    server
        .api(
            "PATCH",
            "/experiments/old",
            &json!({"winner": "b", "status": "archived"}),
        )
        .ok();
    server
}

fn get(server: &Server, path: &str) -> Value {
    server.api("GET", path, &Value::Null).ok()
}

fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| &item[field])
        .collect()
}

fn assert_holds_the_sample(server: &Server) {
    let verify = || run(&["verify", "--url", &server.dashboard.url]).ok();
    assert_eq!(
        verify(),
        "email: ok\nold: ok\nsampled: ok\nshop: ok\nVerified 4 experiments.\n"
    );

    let shop = get(server, "/experiments/shop");
    assert_eq!(
        [&shop["description"], &shop["tags"][0], &shop["timezone"]],
        ["A *green* button", "web", "Europe/Stockholm"]
    );
    let history = get(server, "/experiments/shop/history");
    let mut actions: Vec<_> = each(&history["history"], "action")
        .iter()
        .map(|action| action.as_str().unwrap())
        .collect();
    actions.sort();
    assert_eq!(actions, ["created", "delivered", "delivered", "edited"]);

    let bought = |query| totals(&server.report("shop", query), "buy");
    assert_eq!(
        bought(""),
        Totals {
            participants: 5,
            converters: 4,
            magnitudes: 4,
            sum: 33.5
        }
    );
    assert_eq!(bought("from=2026-03-01&to=2026-03-01").participants, 4);
    let by_country = [
        "segment=country:SE",
        "segment=country:NO",
        "segment=country:DK",
    ]
    .map(bought);
    assert_eq!(
        by_country.map(|totals| (totals.participants, totals.sum)),
        [(2, 24.0), (1, 2.5), (1, 7.0)]
    );
    assert_eq!(totals(&server.report("shop", ""), "_default").converters, 1);
    assert_eq!(get(server, "/client?id=dee")["experiments"], json!([]));

    for (client, arm) in [("åsa", "a"), ("bo", "b"), ("cy", "b"), ("eve", "a")] {
        assert_eq!(server.participate("shop", client, ""), arm);
    }
    server.convert("shop", "åsa", "&kpi=buy&value=100&event_id=o1");
    server.convert("shop", "eve", "&kpi=buy&value=100&event_id=o3");
    let first =
        get(server, "/experiments/shop/deliveries")["chunks"][0]["versions"][0]["id"].take();
    for (version, sum) in [(first, 18.5), (Value::Null, 16.5)] {
        server
            .api(
                "PUT",
                "/experiments/shop/deliveries/orders/active",
                &json!({"version": version}),
            )
            .ok();
        assert_eq!((bought("").participants, bought("").sum), (5, sum));
    }

    ["out", "in"]
        .iter()
        .for_each(|client| drop(server.participate("sampled", client, "&traffic_fraction=1")));
    assert_eq!(server.report("sampled", "")["participants"], 1);
    let email = server.report("email", "");
    assert_eq!(
        totals(&email, "spend"),
        Totals {
            participants: 3,
            converters: 2,
            magnitudes: 2,
            sum: 38.0
        }
    );
    assert_eq!(email["conflicts"], 1);
    let old = get(server, "/experiments/old");
    assert_eq!([&old["status"], &old["winner"]], ["archived", "b"]);
    let report = server.report("old", "");
    let history = get(server, "/experiments/old/history");
    let decided = history["history"]
        .as_array()
        .unwrap()
        .iter()
        .find(|entry| entry["action"] == "edited")
        .unwrap();
    assert_eq!(
        [&report["participants"], &report["as_of"]],
        [&json!(1), &decided["at"]]
    );
    assert_eq!(shop["client_side"], true);
    verify();
}

fn tar(flags: &[&str], archive: &Path, store: &Store, members: &[&str]) {
    let mut tar = Command::new("tar");
    tar.args(flags)
        .arg("--file")
        .arg(archive)
        .args(["--directory", &store.location])
        .args(members);
    assert!(tar.status().unwrap().success());
}

pub fn unpacked(archive: &Path) -> Store {
    let store = Store::new(Backend::Embedded);
    fs::create_dir(&store.location).unwrap();
    tar(&["--extract", "--gzip"], archive, &store, &[]);
    store
}

fn loaded(dump: &Path) -> (RedisServer, Store) {
    let redis = RedisServer::start_in(
        |folder| {
            fs::copy(dump, folder.path().join("dump.rdb"))
                .map(drop)
                .unwrap()
        },
        &[],
    );
    let store = Store::at(redis.url(), [&redis]);
    (redis, store)
}

pub fn assert_opens(store: Store) {
    assert_holds_the_sample(&Server::on(Arc::new(store), &[], &[]));
}

#[test]
fn an_embedded_store_of_format_1_opens() {
    assert_opens(unpacked(&fixture("format-1/embedded.tar.gz")));
}

#[test]
fn a_redis_store_of_format_1_opens() {
    let (_redis, store) = loaded(&fixture("format-1/redis.rdb"));
    assert!(
        store
            .redis_keys()
            .iter()
            .any(|(key, ..)| key == "e:shop:journal")
    );
    assert_opens(store);
}

fn a_backup_of_format_1_restores(backend: Backend) {
    let store = Store::new(backend);
    run_on(
        &store,
        &[
            "restore",
            fixture("format-1/sample.backup").to_str().unwrap(),
        ],
    )
    .ok();
    assert_opens(store);
}

/// `SPLITMAP_WRITE_FIXTURES` names a folder to keep them in.
#[test]
fn this_release_writes_samples_that_it_opens() {
    let scratch = tempfile::TempDir::new().unwrap();
    let folder = std::env::var_os("SPLITMAP_WRITE_FIXTURES")
        .map_or(scratch.path().into(), std::path::PathBuf::from);
    fs::create_dir_all(&folder).unwrap();

    let mut server = sample(Store::new(Backend::Embedded));
    fs::write(
        folder.join("sample.backup"),
        fs::read(&Saved::of(&server).path).unwrap(),
    )
    .unwrap();
    assert!(server.signal("TERM").success());
    tar(
        &["--create", "--gzip", "--numeric-owner"],
        &folder.join("embedded.tar.gz"),
        &server.store,
        &["."],
    );
    assert_opens(unpacked(&folder.join("embedded.tar.gz")));

    let redis = RedisServer::start(&[]);
    drop(sample(Store::at(redis.url(), [&redis])));
    redis.run::<()>("SAVE");
    fs::copy(
        redis.folder.path().join("dump.rdb"),
        folder.join("redis.rdb"),
    )
    .unwrap();
    let (_redis, store) = loaded(&folder.join("redis.rdb"));
    assert_opens(store);
}

#[test]
fn a_newer_format_is_refused() {
    const ADVICE: &str =
        "has format 3, and this release of Splitmap reads format 2; upgrade Splitmap";
    let embedded = unpacked(&fixture("format-1/embedded.tar.gz"));
    {
        let database = fjall::Database::builder(&embedded.location).open().unwrap();
        database
            .keyspace("meta", fjall::KeyspaceCreateOptions::default)
            .unwrap()
            .insert("format", "3")
            .unwrap();
    }
    let newer = Store::new(Backend::Embedded);
    fs::create_dir(&newer.location).unwrap();
    fs::write(Path::new(&newer.location).join("version"), "splitmap 3\n").unwrap();
    let (redis, on_redis) = loaded(&fixture("format-1/redis.rdb"));
    redis.run::<()>("SET sxp:format 3");
    for store in [&embedded, &newer, &on_redis] {
        run_on(
            store,
            &[
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--dashboard",
                "127.0.0.1:0",
            ],
        )
        .fails_with(ADVICE);
        run_on(store, &["verify", "--repair"]).fails_with(ADVICE);
    }

    let (mut backup, file) = (
        fs::read(fixture("format-1/sample.backup")).unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    backup[16] = 3;
    fs::write(&file, backup).unwrap();
    run_on(
        &Store::new(Backend::Embedded),
        &["restore", file.path().to_str().unwrap()],
    )
    .fails_with(ADVICE);
}
