//! Who did what: an experiment's history, and the audit log.

use serde_json::{Value, json};

use super::keys::{PASSWORD, bearer, call, make_key};
use super::{CLIENT, EDITOR, get, guarded};
use crate::api::problem;
use crate::support::{Backend, Server};

on_every_store!(the_audit_log_outlives_the_experiment_and_holds_no_client_id);

fn audit(server: &Server, query: &str) -> Value {
    call(
        server,
        PASSWORD,
        "GET",
        &format!("/audit?{query}"),
        &Value::Null,
    )
    .ok()
}

/// The named fields of each entry, with spaces between them.
fn lines(entries: &Value, fields: &[&str]) -> Vec<String> {
    let line = |entry: &Value| {
        let words: Vec<_> = fields
            .iter()
            .filter_map(|field| entry[field].as_str())
            .collect();
        words.join(" ")
    };
    entries.as_array().unwrap().iter().map(line).collect()
}

fn the_audit_log_outlives_the_experiment_and_holds_no_client_id(backend: Backend) {
    let mut server = guarded(backend, &[]);
    let key = make_key(&server, "bo", &["write", "export"]);
    let client = format!("/client?id={CLIENT}");
    let nothing = Value::Null;
    let run = |steps: &[(&str, &str, &Value)]| {
        for (method, path, body) in steps {
            let answer = call(&server, &key, method, path, body);
            assert!(answer.status < 300, "{method} {path}: {}", answer.text());
        }
    };
    let edit = json!({ "status": "paused", "description": format!("{CLIENT} is a tester") });
    run(&[
        ("PATCH", "/experiments/x", &edit),
        ("PATCH", "/experiments/x", &edit),
        ("GET", "/experiments/x/report", &nothing),
        ("GET", &client, &nothing),
        (
            "PATCH",
            &client,
            &json!({ "attributes": { "country": "NO" }, "excluded": true }),
        ),
        ("GET", "/experiments/x/participants", &nothing),
        ("GET", "/experiments/x/events.csv", &nothing),
        ("GET", "/backup", &nothing),
        ("DELETE", &client, &nothing),
        ("DELETE", "/experiments/x/attributes/country", &nothing),
        ("POST", "/experiments/x/reset", &nothing),
    ]);
    let history = call(&server, &key, "GET", "/experiments/x/history", &nothing).ok();
    assert_eq!(
        lines(&history["history"], &["actor", "action"]),
        [
            "tracking created",
            "bo edited",
            "bo edited",
            "bo removed",
            "bo reset"
        ]
    );
    run(&[("DELETE", "/experiments/x", &nothing)]);
    assert_eq!(
        call(&server, &key, "DELETE", "/experiments/x", &nothing).status,
        404
    );
    assert_eq!(
        call(&server, PASSWORD, "DELETE", "/keys/bo", &nothing).status,
        204
    );
    assert!(!server.log().contains(CLIENT));
    server.restart();

    let log = audit(&server, "");
    assert_eq!(
        lines(
            &log["entries"],
            &["actor", "action", "experiment", "detail"]
        ),
        [
            "dashboard@127.0.0.1 key_revoked bo",
            "bo deleted x",
            "bo reset x",
            "bo removed x attribute country",
            "bo client_erased",
            "bo backup_made",
            "bo exported x events",
            "bo exported x participants",
            "bo client_excluded x",
            "bo client_corrected x",
            "bo client_looked_up",
            "bo edited x description, status: paused",
            "dashboard@127.0.0.1 key_created bo (export, write)",
        ]
    );
    assert_eq!(log["next"], Value::Null);
    let page = get(&server.dashboard, "/audit?experiment=x", &[EDITOR]).text();
    assert!(page.contains("x: Deleted") && !page.contains("Key revoked"));
}

#[test]
fn deliveries_are_in_the_history_and_the_audit_log_under_the_key() {
    let server = guarded(Backend::Embedded, &[]);
    let key = make_key(&server, "nightly", &["write"]);
    let path = "/api/v1/experiments/y/deliveries?chunk=jan&alternative=arm&client=id&kpi=buy";
    let file = b"id,arm,buy\n1,control,1\n2,b,0\n";
    let imported = server
        .dashboard
        .send("POST", path, &[("authorization", &bearer(&key))], file)
        .ok();
    let version = imported["id"].as_str().unwrap();
    let chunk = "/experiments/y/deliveries/jan";
    call(
        &server,
        &key,
        "PUT",
        &format!("{chunk}/active"),
        &json!({ "version": null }),
    )
    .ok();
    call(
        &server,
        &key,
        "DELETE",
        &format!("{chunk}/versions/{version}"),
        &Value::Null,
    );

    let history = call(&server, &key, "GET", "/experiments/y/history", &Value::Null).ok();
    assert_eq!(lines(&history["history"], &["actor"]), ["nightly"; 4]);
    assert_eq!(
        lines(
            &audit(&server, "actor=nightly")["entries"],
            &["action", "experiment"]
        ),
        ["version_deleted y", "version_activated y", "imported y"]
    );
}

#[test]
fn the_library_events_copies_and_layers_are_in_the_audit_log() {
    let server = guarded(Backend::Embedded, &[]);
    server.tracking.get("/track?client_id=ada&event=typo").ok();
    call(&server, PASSWORD, "DELETE", "/events/typo", &Value::Null);
    call(
        &server,
        PASSWORD,
        "POST",
        "/experiments/x/copy",
        &json!({ "name": "y" }),
    )
    .ok();
    let layer = json!({ "layer": "checkout", "layer_share": 0.5 });
    call(&server, PASSWORD, "PATCH", "/experiments/y", &layer).ok();
    call(&server, PASSWORD, "PUT", "/kpis/revenue", &json!({})).ok();
    call(&server, PASSWORD, "DELETE", "/kpis/revenue", &Value::Null);
    assert_eq!(
        lines(&audit(&server, "")["entries"], &["action", "detail"]),
        [
            "kpi_deleted revenue",
            "kpi_saved revenue",
            "edited layer, layer_share",
            "created",
            "events_deleted typo"
        ]
    );
}

#[test]
fn pages_of_the_audit_log_neither_skip_nor_repeat_while_it_grows() {
    let server = guarded(Backend::Embedded, &[]);
    let create = |name: String| {
        let new = json!({ "name": name, "alternatives": [{ "name": "a" }, { "name": "b" }] });
        call(&server, PASSWORD, "POST", "/experiments", &new).ok();
    };
    for number in 0..6 {
        create(format!("e{number}"));
    }
    let mut pages = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(at) = cursor {
        let page = audit(&server, &format!("limit=2&cursor={at}"));
        pages.push(lines(&page["entries"], &["experiment"]).join(" "));
        cursor = page["next"].as_str().map(String::from);
        create(format!("later{}", pages.len()));
    }
    assert_eq!(pages, ["e5 e4", "e3 e2", "e1 e0"]);
    problem(
        &call(&server, PASSWORD, "GET", "/audit?cursor=2", &Value::Null),
        400,
    );
}

#[test]
fn a_damaged_entry_does_not_keep_the_experiments_out_of_a_partial_backup() {
    let server = guarded(Backend::Redis, &[]);
    make_key(&server, "ci", &["read"]);
    let (entries, mut redis) = server.store.reach("d:audit");
    let names: Vec<String> = ::redis::cmd("HKEYS")
        .arg(&entries)
        .query(&mut redis)
        .unwrap();
    ::redis::cmd("HSET")
        .arg(&entries)
        .arg(&names[0])
        .arg("junk")
        .exec(&mut redis)
        .unwrap();

    let backup = call(
        &server,
        PASSWORD,
        "GET",
        "/backup?partial=true",
        &Value::Null,
    )
    .text();
    assert!(backup.contains(CLIENT) && backup.contains("some keys, KPIs or audit entries"));
}

#[test]
fn no_key_or_person_passes_for_a_built_in_actor() {
    let proxy = ["--trusted-proxy", "127.0.0.1", "--user-header", "x-user"];
    let server = guarded(Backend::Embedded, &proxy);
    let create = |name: &str, header: (&str, &str)| {
        let body = json!({"name": name, "alternatives": [{"name": "a"}, {"name": "b"}]});
        let path = "/api/v1/experiments";
        let dashboard = &server.dashboard;
        (dashboard.send("POST", path, &[header], body.to_string().as_bytes())).ok();
        let path = format!("/experiments/{name}/history");
        let history = call(&server, PASSWORD, "GET", &path, &Value::Null).text();
        let actor = audit(&server, "")["entries"][0]["actor"].clone();
        assert!(history.contains(&format!("\"actor\":{actor}")), "{history}");
        actor
    };
    for (at, (name, actor)) in [
        ("tracking", "named:tracking"),
        ("Command Line", "named:Command Line"),
        ("dashboard@127.0.0.1", "named:dashboard@127.0.0.1"),
        ("tr\u{430}cking\u{200b}", "named:tr\u{430}cking\u{200b}"),
        ("tracking-eu", "tracking-eu"),
        ("dashboard", "dashboard"),
        ("Светлана", "Светлана"),
    ]
    .into_iter()
    .enumerate()
    {
        let key = bearer(&make_key(&server, name, &["write"]));
        assert_eq!(create(&format!("x{at}"), ("authorization", &key)), actor);
    }
    let person = create("y", ("x-user", "command-line"));
    assert_eq!(person, "named:command-line");
}
