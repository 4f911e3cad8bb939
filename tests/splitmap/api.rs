//! The management API: definitions, ETags, history and errors.

mod codes;
mod downloads;
mod export;
mod listing;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Barrier;

use serde_json::{Value, json};

use crate::support::http::Answer;
use crate::support::{Backend, Server, in_parallel};

on_every_store!(
    the_least_body_creates_a_running_experiment,
    of_twenty_edits_with_one_etag_exactly_one_wins,
    traffic_never_changes_an_etag,
    an_edit_that_would_invalidate_results_is_refused_with_the_reason,
    the_history_holds_every_change_with_its_old_and_new_values,
    any_name_survives_the_path,
);

const X: &str = "/api/v1/experiments/x";

/// An experiment of `a` and `b`, with more `fields`.
#[track_caller]
pub fn create(server: &Server, name: &str, mut fields: Value) -> Answer {
    fields["name"] = name.into();
    fields["alternatives"] = json!([{ "name": "a" }, { "name": "b" }]);
    let created = server.api("POST", "/experiments", &fields);
    assert_eq!(created.status, 201, "{}", created.text());
    created
}

fn patch(server: &Server, etag: &str, body: &Value) -> Answer {
    let headers = [
        ("content-type", "application/merge-patch+json"),
        ("if-match", etag),
    ];
    server
        .dashboard
        .send("PATCH", X, &headers, body.to_string().as_bytes())
}

fn etag(server: &Server) -> String {
    server
        .dashboard
        .send("HEAD", X, &[], &[])
        .header("etag")
        .into()
}

/// The problem document's `detail`.
#[track_caller]
pub fn problem(answer: &Answer, status: u16) -> String {
    assert_eq!(
        (answer.status, answer.header("content-type")),
        (status, "application/problem+json"),
        "{}",
        answer.text()
    );
    assert_eq!(answer.json()["status"], status);
    answer.json()["detail"].as_str().unwrap().into()
}

fn the_least_body_creates_a_running_experiment(backend: Backend) {
    let server = Server::with(backend, &["--timezone", "Asia/Tokyo"], &[]);
    let created = create(&server, "x", json!({}));
    let document = created.json();
    let fields = [
        "status",
        "winner",
        "readmit",
        "timezone",
        "traffic_fraction",
        "effective_traffic_fraction",
    ];
    assert_eq!(
        json!(fields.map(|field| &document[field])),
        json!(["running", null, true, "Asia/Tokyo", null, 1.0])
    );
    assert_eq!(
        (created.header("location"), created.header("etag")),
        (X, &*etag(&server))
    );
    assert_eq!(server.dashboard.get(X).ok(), document);
    assert_eq!(
        server
            .tracking
            .get("/participate?experiment=x&client_id=ada")
            .ok()["participating"],
        true
    );

    assert!(problem(&server.api("POST", "/experiments", &document), 409).contains("already"));
    let other = create(&server, "y", json!({ "readmit": false, "timezone": "UTC" })).json();
    assert_eq!(
        (&other["readmit"], &other["timezone"]),
        (&json!(false), &json!("UTC"))
    );
}

#[test]
fn a_change_needs_the_current_etag() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({}));
    let stale = etag(&server);
    assert_eq!(
        patch(
            &server,
            &format!("\"0\", {stale}"),
            &json!({ "owner": "ada" })
        )
        .status,
        200
    );
    let current = etag(&server);

    let changes = [
        ("PATCH", X, r#"{"owner": "bo"}"#),
        ("POST", &format!("{X}/reset"), ""),
        ("DELETE", X, ""),
    ];
    for (method, path, body) in changes {
        problem(
            &server.dashboard.send(method, path, &[], body.as_bytes()),
            428,
        );
        for wrong in [&stale, &format!("W/{current}"), "nonsense"] {
            problem(
                &server
                    .dashboard
                    .send(method, path, &[("if-match", wrong)], body.as_bytes()),
                412,
            );
        }
    }
    assert_eq!(etag(&server), current);

    let overridden = patch(&server, "*", &json!({ "owner": "cy" }));
    let reset = server.dashboard.send(
        "POST",
        &format!("{X}/reset"),
        &[("if-match", overridden.header("etag"))],
        &[],
    );
    assert_eq!(reset.ok()["owner"], "cy");
    assert_eq!(
        server
            .dashboard
            .send("DELETE", X, &[("if-match", reset.header("etag"))], &[])
            .status,
        204
    );
    problem(&server.dashboard.get(X), 404);
    problem(&patch(&server, "*", &json!({})), 404);

    create(&server, "x", json!({}));
    problem(&patch(&server, &stale, &json!({ "owner": "bo" })), 412);
}

fn of_twenty_edits_with_one_etag_exactly_one_wins(backend: Backend) {
    let first = Server::start(backend);
    let second = (backend != Backend::Embedded).then(|| Server::on(first.store.clone(), &[], &[]));
    let nodes = [&first, second.as_ref().unwrap_or(&first)];
    create(&first, "x", json!({}));
    for round in 0..5 {
        let (etag, start) = (etag(&first), Barrier::new(20));
        let owner = |editor| format!("{round}-{editor}");
        let mut statuses = in_parallel(20, &Vec::from_iter(0..20), |&editor| {
            start.wait();
            (
                patch(nodes[editor % 2], &etag, &json!({ "owner": owner(editor) })).status,
                editor,
            )
        });
        statuses.sort();
        assert_eq!(
            Vec::from_iter(statuses.iter().map(|(status, _)| *status)),
            [&[200], &[412; 19][..]].concat()
        );
        for node in nodes {
            assert_eq!(node.dashboard.get(X).ok()["owner"], owner(statuses[0].1));
        }
    }
    assert_eq!(
        first.dashboard.get(&format!("{X}/history")).ok()["history"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
}

fn traffic_never_changes_an_etag(backend: Backend) {
    let mut server = Server::start(backend);
    let before = create(&server, "x", json!({}));
    server.enrol("x", "ada", "b", "&attr.country=SE&pre.spend=3");
    server.convert("x", "ada", "&kpi=spend&value=5");
    server.participate("x", "bo", "&traffic_fraction=0.25");
    server.wait_for_fold();
    server.restart();

    assert_eq!(etag(&server), before.header("etag"));
    let edited = patch(&server, before.header("etag"), &json!({ "owner": "ada" })).ok();
    assert_eq!(
        (
            &edited["traffic_fraction"],
            &edited["effective_traffic_fraction"]
        ),
        (&Value::Null, &json!(0.25))
    );
}

#[test]
fn a_fraction_set_here_outlasts_the_defaults_of_client_libraries() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({ "traffic_fraction": 0.1 }));
    let participants = || {
        for client in 0..200 {
            server.participate(
                "x",
                &client.to_string(),
                ["", "&traffic_fraction=1"][client % 2],
            );
        }
        server.report("x", "")["participants"].as_u64().unwrap()
    };
    // 20 are expected, give or take 4.
    assert!((8..=32).contains(&participants()));
    assert_eq!(
        server.dashboard.get(X).ok()["effective_traffic_fraction"],
        0.1
    );

    patch(&server, "*", &json!({ "traffic_fraction": 1 })).ok();
    assert_eq!(participants(), 200, "raising it readmits");
}

#[test]
fn a_patch_changes_only_what_it_names() {
    let server = Server::start(Backend::Embedded);
    let kpis = json!({ "refund": { "role": "guardrail" }, "spend": { "cap": 0.99 } });
    let mut expected = create(
        &server,
        "x",
        json!({ "owner": "ada", "tags": ["q1"], "kpis": kpis }),
    )
    .json();
    let change = json!({ "status": "paused", "owner": null, "kpis": { "refund": { "direction": "lower" }, "spend": null } });
    let edited = patch(&server, "*", &change).ok();

    expected["status"] = "paused".into();
    expected["owner"] = Value::Null;
    expected["kpis"] = json!({
        "refund": { "role": "guardrail", "direction": "lower", "metric": null, "cap": null, "window_hours": null,
                    "margin": null, "max_value": null, "trusted_only": false, "tracking_checked": false,
                    "event": null, "where": null, "per": null, "quantile": null, "minus": null, "after_hours": null },
    });
    expected["etag"] = etag(&server).into();
    assert_eq!(edited, expected);
}

#[test]
fn a_document_can_be_sent_back_as_it_came() {
    let server = Server::start(Backend::Embedded);
    server.enrol(
        "x",
        "ada",
        "a",
        "&weights=90&weights=10&traffic_fraction=0.5",
    );
    let mut document = patch(
        &server,
        "*",
        &json!({ "kpis": { "spend": { "cap": 0.99 } } }),
    )
    .ok();
    assert_eq!(patch(&server, &etag(&server), &document).ok(), document);

    document["description"] = "A **new** one".into();
    let edited = patch(&server, document["etag"].as_str().unwrap(), &document).ok();
    assert_eq!(
        (&edited["description"], &edited["traffic_fraction"]),
        (&document["description"], &Value::Null)
    );
}

fn an_edit_that_would_invalidate_results_is_refused_with_the_reason(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", json!({}));
    let weighted = |a: u32| json!({ "alternatives": [{ "name": "a", "weight": a }, { "name": "b", "weight": 1 }] });
    patch(&server, "*", &weighted(3)).ok();
    server.participate("x", "ada", "");
    let before = etag(&server);

    for (change, reason) in [
        (weighted(9), "reset the experiment first"),
        (
            json!({ "alternatives": [{ "name": "b" }, { "name": "a" }] }),
            "alternatives and weights cannot change",
        ),
        (json!({ "name": "y" }), "cannot be renamed"),
        (json!({ "timezone": "Asia/Tokyo" }), "fixed at creation"),
    ] {
        let detail = problem(&patch(&server, "*", &change), 409);
        assert!(detail.contains(reason), "{detail}");
    }
    assert_eq!(
        (etag(&server), &server.report("x", "")["participants"]),
        (before, &json!(1))
    );

    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();
    patch(&server, "*", &weighted(9)).ok();
}

fn the_history_holds_every_change_with_its_old_and_new_values(backend: Backend) {
    let server = Server::start(backend);
    let created = create(&server, "x", json!({ "kpis": { "refund": {} } })).json();
    patch(
        &server,
        "*",
        &json!({ "owner": "ada", "kpis": { "refund": { "direction": "lower" } } }),
    )
    .ok();
    patch(&server, "*", &json!({ "owner": "ada" })).ok();
    problem(&patch(&server, "*", &json!({ "winner": "c" })), 400);
    server.act("x", "pause", "");
    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();

    let mut history = server.dashboard.get(&format!("{X}/history")).ok()["history"].take();
    for entry in history.as_array_mut().unwrap() {
        let at = entry.as_object_mut().unwrap().remove("at").unwrap();
        assert!(at.as_str() >= created["created_at"].as_str(), "{at}");
        let actor = entry.as_object_mut().unwrap().remove("actor").unwrap();
        assert_eq!(actor, "dashboard@127.0.0.1");
    }
    let change = |field, old: Value, new| json!({ "field": field, "old": old, "new": new });
    let edits = [
        change("kpis.refund.direction", "higher".into(), "lower"),
        change("owner", Value::Null, "ada"),
    ];
    let expected = json!([
        { "action": "created", "changes": [] },
        { "action": "edited", "changes": edits },
        { "action": "edited", "changes": [change("status", "running".into(), "paused")] },
        { "action": "reset", "changes": [change("status", "paused".into(), "running")] },
    ]);
    assert_eq!(history, expected);
}

fn any_name_survives_the_path(backend: Backend) {
    let server = Server::start(backend);
    for name in [
        "knapp färg",
        "50% off?",
        "a+b#c",
        "a%20b",
        "a%2Fb",
        "a%41",
        "x.json",
        "按钮",
        "a\\\"b",
    ] {
        let created = create(&server, name, json!({}));
        assert_eq!(
            server.dashboard.get(created.header("location")).ok()["name"],
            name
        );
    }
}

#[test]
fn a_refused_body_names_its_field_and_changes_nothing() {
    let server = Server::start(Backend::Embedded);
    let created = create(&server, "x", json!({}));
    for (change, field) in [
        (json!({ "alternatives": null }), "alternatives"),
        (json!({ "alternatives": [{ "name": "a" }] }), "alternatives"),
        (
            json!({ "alternatives": [{ "name": "a" }, { "name": "b:c" }] }),
            "alternatives[1].name",
        ),
        (json!({ "traffic_fraction": 10 }), "traffic_fraction"),
        (json!({ "traffic_fraction": "0.5" }), "traffic_fraction"),
        (json!({ "status": "stopped" }), "status"),
        (json!({ "timezone": "Mars/Olympus" }), "timezone"),
        (
            json!({ "kpis": { "refund": { "direction": "down" } } }),
            "kpis.refund.direction",
        ),
        (
            json!({ "kpis": { "spend": { "cap": 99 } } }),
            "kpis.spend.cap",
        ),
        (json!({ "winer": "a" }), "winer"),
        (json!({ "winer": null }), "winer"),
    ] {
        let mut body = json!({ "name": "y", "alternatives": [{ "name": "a" }, { "name": "b" }] });
        body.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        for answer in [
            patch(&server, "*", &change),
            server.api("POST", "/experiments", &body),
        ] {
            problem(&answer, 400);
            assert_eq!(answer.json()["parameter"], field, "{change}");
        }
    }
    assert_eq!(
        server.dashboard.get("/api/v1/experiments").ok()["experiments"],
        json!([created.json()])
    );
}

#[test]
fn every_error_is_a_problem_document() {
    let server = Server::start(Backend::Embedded);
    let post = |body: &[u8]| {
        server
            .dashboard
            .send("POST", "/api/v1/experiments", &[], body)
    };
    for body in [
        &b""[..],
        b"{",
        b"[]",
        b"null",
        b"{\"name\": \"\xff\"}",
        &[b'['; 100_000],
    ] {
        assert!(problem(&post(body), 400).contains("JSON object"));
    }
    assert!(problem(&post(&vec![b' '; 1024 * 1024 + 1]), 413).contains("1 MiB"));
    for path in [
        "/api/v1",
        "/api/v1/nothing",
        X,
        "/api/v1/experiments/a:b/history",
        "/api/v2/experiments",
    ] {
        problem(&server.dashboard.get(path), 404);
    }
    let wrong_method = server.dashboard.send("PUT", X, &[], b"{}");
    problem(&wrong_method, 405);
    assert_eq!(wrong_method.header("allow"), "GET, PATCH, DELETE");
    assert_eq!(
        server
            .dashboard
            .get("/api/v1/experiments?status=done")
            .json()["parameter"],
        "status"
    );

    let saved_on_windows =
        "\u{feff}{\"name\": \"x\", \"alternatives\": [{\"name\": \"a\"}, {\"name\": \"b\"}]}\r\n";
    assert_eq!(post(saved_on_windows.as_bytes()).status, 201);
}

#[test]
fn a_body_that_stalls_is_given_up_on() {
    let server = Server::start(Backend::Embedded);
    let mut stream =
        TcpStream::connect(server.dashboard.url.trim_start_matches("http://")).unwrap();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(90)))
        .unwrap();
    stream
        .write_all(
            b"POST /api/v1/experiments HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
        )
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 408") && answer.contains("application/problem+json"),
        "{answer}"
    );
}
