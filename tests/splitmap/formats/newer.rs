//! A running node beside a later release, which has added fields or upgraded the store.

use std::sync::Arc;

use redis::Commands;
use serde_json::{Value, json};

use crate::backup::Saved;
use crate::backup::run::run_on;
use crate::support::keys::redis_dump;
use crate::support::{Backend, Server, Store, eventually};

const ADVICE: &str = "has format 3, and this release of Splitmap reads format 2; upgrade Splitmap";

#[test]
fn a_node_on_redis_stops_at_once_when_the_format_is_raised() {
    Backend::Redis.run(|backend| {
        let server = started(backend);
        set_format(&server, "3");
        assert_writes_nothing(&server, "x");
        assert_status_fails(&server);
    });
}

#[test]
fn a_node_on_a_cluster_leaves_an_upgraded_experiment_at_once_and_then_the_store() {
    Backend::Cluster.run(|backend| {
        let server = started(backend);
        server.enrol("y", "ada", "a", "");
        let (key, mut redis) = server.store.reach("e:x:format");
        redis.set::<_, _, ()>(key, 3).unwrap();
        assert_writes_nothing(&server, "x");
        server.convert("y", "ada", "");

        set_format(&server, "3");
        eventually("the node has noticed", || {
            server.try_convert("y", "ada", "").status == 503
        });
        assert_writes_nothing(&server, "y");
        assert_status_fails(&server);
    });
}

/// A server with one participant in `x`, which folds nothing by itself.
fn started(backend: Backend) -> Server {
    let server = Server::with(backend, &["--fold-ms", "3600000"], &[]);
    server.enrol("x", "ada", "a", "");
    server
}

fn set_format(server: &Server, format: &str) {
    let (_, key, mut redis) = server
        .store
        .redis_keys()
        .into_iter()
        .find(|(key, ..)| key == "format")
        .unwrap();
    redis.set::<_, _, ()>(key, format).unwrap();
}

fn assert_writes_nothing(server: &Server, experiment: &str) {
    let before = redis_dump(&server.store);
    let path = format!("/experiments/{experiment}");
    assert_eq!(server.try_convert(experiment, "ada", "").status, 503);
    assert_eq!(
        server
            .api("PATCH", &path, &json!({"status": "paused"}))
            .status,
        503
    );
    assert_eq!(server.api("DELETE", &path, &Value::Null).status, 503);
    assert_eq!(
        server
            .api("GET", &format!("{path}/report"), &Value::Null)
            .status,
        503
    );
    assert_eq!(redis_dump(&server.store), before);
}

fn assert_status_fails(server: &Server) {
    let new = json!({"name": "new", "alternatives": [{"name": "a"}, {"name": "b"}]});
    assert_eq!(server.api("POST", "/experiments", &new).status, 503);
    assert_eq!(server.tracking.get("/_status").status, 503);
    assert_eq!(server.dashboard.get("/_status").status, 503);
    eventually("the log gives the cause", || server.log().contains(ADVICE));
}

/// The objects of the document in which a later release may add fields.
const IN_DOCUMENT: [&str; 6] = [
    "",
    "/definition",
    "/definition/alternatives/1",
    "/definition/kpis/buy",
    "/observed",
    "/observed/kpis/0",
];

/// The same for the manifest.
const IN_MANIFEST: [&str; 3] = ["", "/chunks/orders", "/chunks/orders/versions/0"];

fn stored_manifest(server: &Server) -> Value {
    let (key, mut redis) = server.store.reach("e:x:manifest");
    serde_json::from_str(&redis.get::<_, String>(key).unwrap()).unwrap()
}

fn deliver(server: &Server, value: u32) {
    server
        .upload(
            "x",
            "chunk=orders&client=user&kpi=spend",
            &format!("user,spend\nada,{value}\n"),
        )
        .ok();
}

fn stored_document(server: &Server) -> Value {
    let (key, mut redis) = server.store.reach("e:x");
    serde_json::from_str(&redis.hget::<_, _, String>(key, "document").unwrap()).unwrap()
}

/// Adds a field to each of these objects, whose value says where it is.
fn with_later_fields(mut stored: Value, objects: &[&str]) -> String {
    for object in objects {
        stored.pointer_mut(object).unwrap()["later"] = json!({"in": object});
    }
    stored.to_string()
}

#[track_caller]
fn assert_has_later_fields(stored: &Value, objects: &[&str]) {
    for object in objects {
        assert_eq!(
            stored.pointer(object).unwrap()["later"],
            json!({"in": object}),
            "{stored}"
        );
    }
}

/// A server on a new Redis, to which a backup has gone by way of an embedded store.
fn moved(server: &Server) -> Server {
    let restore = |from: &Server, backend| {
        let store = Store::new(backend);
        run_on(&store, &["restore", &Saved::of(from).path]).ok();
        Server::on(Arc::new(store), &[], &[])
    };
    let embedded = restore(server, Backend::Embedded);
    embedded
        .api("PATCH", "/experiments/x", &json!({"owner": "bo"}))
        .ok();
    restore(&embedded, Backend::Redis)
}

#[test]
fn fields_of_a_later_release_outlast_edits_traffic_and_backups() {
    Backend::Redis.run(|backend| {
        let server = Server::start(backend);
        server.enrol("x", "ada", "a", "");
        server.convert("x", "ada", "&kpi=buy");
        server
            .api(
                "PATCH",
                "/experiments/x",
                &json!({"kpis": {"buy": {"role": "primary"}}}),
            )
            .ok();
        deliver(&server, 5);
        server.wait_for_fold();
        let (key, mut redis) = server.store.reach("e:x:manifest");
        redis
            .set::<_, _, ()>(
                key,
                with_later_fields(stored_manifest(&server), &IN_MANIFEST),
            )
            .unwrap();
        let (key, mut redis) = server.store.reach("e:x");
        let document = with_later_fields(stored_document(&server), &IN_DOCUMENT);
        redis
            .hset::<_, _, _, ()>(key, "document", document)
            .unwrap();

        let edit = json!({"description": "Why", "kpis": {"buy": {"direction": "lower"}}});
        let shown = server.api("PATCH", "/experiments/x", &edit).ok();
        assert!(!shown.to_string().contains("later"), "{shown}");
        assert_eq!(
            server
                .api("PATCH", "/experiments/x", &json!({"later": 1}))
                .status,
            400
        );
        server.convert("x", "ada", "&kpi=refund&value=2");
        deliver(&server, 6);
        server.wait_for_fold();
        assert_eq!(stored_document(&server)["definition"]["description"], "Why");
        assert_has_later_fields(&stored_document(&server), &IN_DOCUMENT);
        assert_has_later_fields(&stored_manifest(&server), &IN_MANIFEST);

        let server = moved(&server);
        assert_has_later_fields(&stored_document(&server), &IN_DOCUMENT);
        assert_has_later_fields(&stored_manifest(&server), &IN_MANIFEST);

        // What was said of a KPI goes with it, and what belongs to the data goes with a reset.
        server
            .api("PATCH", "/experiments/x", &json!({"kpis": {"buy": null}}))
            .ok();
        server
            .api("PATCH", "/experiments/x", &json!({"kpis": {"buy": {}}}))
            .ok();
        assert!(
            server
                .api("POST", "/experiments/x/reset", &Value::Null)
                .status
                < 300
        );
        let document = stored_document(&server);
        assert_has_later_fields(&document, &IN_DOCUMENT[..3]);
        assert_eq!(document.to_string().matches("later").count(), 3);
    });
}
