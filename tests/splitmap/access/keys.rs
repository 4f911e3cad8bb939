//! Named keys: what they open, and how they end.

use serde_json::{Value, json};

use super::{CLIENT, EDITOR, LIST, PASSWORDS, cookie, get, guarded, log_in};
use crate::api::problem;
use crate::support::http::Answer;
use crate::support::{Backend, Server, Store, eventually, splitmap};

on_every_store!(
    a_key_works_on_every_node_until_it_is_revoked,
    a_backup_holds_keys_and_the_audit_log_but_no_secret,
);

pub fn bearer(key: &str) -> String {
    format!("Bearer {key}")
}

/// A call under `/api/v1` with this password or key.
pub fn call(server: &Server, secret: &str, method: &str, path: &str, body: &Value) -> Answer {
    let headers = [("authorization", &*bearer(secret)), ("if-match", "*")];
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let path = format!("/api/v1{path}");
    server
        .dashboard
        .send(method, &path, &headers, body.as_bytes())
}

pub const PASSWORD: &str = PASSWORDS[0].1;

pub fn make_key(server: &Server, name: &str, scopes: &[&str]) -> String {
    let new = json!({ "name": name, "scopes": scopes });
    let answer = call(server, PASSWORD, "POST", "/keys", &new);
    assert_eq!(answer.status, 201, "{}", answer.text());
    answer.json()["key"].as_str().unwrap().into()
}

fn revoke(server: &Server, secret: &str, name: &str) -> u16 {
    call(
        server,
        secret,
        "DELETE",
        &format!("/keys/{name}"),
        &Value::Null,
    )
    .status
}

/// Only a trusted caller may give a time.
fn is_trusted(server: &Server, key: &str) -> bool {
    let path =
        "/participate?experiment=x&alternatives=a&alternatives=b&client_id=bo&datetime=2026-01-02";
    let headers = [
        ("authorization", &*bearer(key)),
        ("x-forwarded-for", "192.0.2.1"),
    ];
    let status = get(&server.tracking, path, &headers).status;
    assert!([200, 403].contains(&status), "{status}");
    status == 200
}

fn a_key_works_on_every_node_until_it_is_revoked(backend: Backend) {
    let first = guarded(backend, &[]);
    let second =
        (backend != Backend::Embedded).then(|| Server::on(first.store.clone(), &[], &PASSWORDS));
    let other = second.as_ref().unwrap_or(&first);

    let key = make_key(&first, "ada", &["track", "read"]);
    assert_eq!(
        call(other, &key, "GET", "/experiments", &Value::Null).status,
        200
    );
    assert!(is_trusted(other, &key));
    let login = log_in(&first, &key, "");
    assert!(
        get(&other.dashboard, "/", &[cookie(&login)])
            .text()
            .contains(">ada<")
    );

    assert_eq!(revoke(&first, PASSWORD, "ada"), 204);
    assert!(!is_trusted(&first, &key));
    eventually("the other node knows", || !is_trusted(other, &key));
    problem(&call(other, &key, "GET", "/experiments", &Value::Null), 401);
    // A new key of the same name brings back neither the old one nor its logins.
    make_key(&first, "ada", &["read"]);
    problem(&call(other, &key, "GET", "/experiments", &Value::Null), 401);
    problem(&get(&other.dashboard, LIST, &[cookie(&login)]), 401);
}

#[test]
fn a_key_is_shown_once_and_stored_as_a_hash() {
    let mut server = Server::start(Backend::Embedded);
    let key = make_key(&server, "ci", &["write", "read", "write"]);
    let listed = server.api("GET", "/keys", &Value::Null).ok();
    assert_eq!(
        listed["keys"],
        json!([{
            "name": "ci",
            "scopes": ["read", "write"],
            "created_at": listed["keys"][0]["created_at"],
            "created_by": "dashboard@127.0.0.1",
        }])
    );
    let random = key.strip_prefix("splitmap_").unwrap();
    assert!(!server.log().contains(random));
    assert!(!server.dashboard.get("/keys").text().contains(random));
    let stored = server
        .dump()
        .into_values()
        .flatten()
        .map(|(_, value)| value);
    let stored = String::from_utf8_lossy(&stored.collect::<Vec<_>>().concat()).into_owned();
    assert!(stored.contains(r#""name":"ci""#) && !stored.contains(random));
}

#[test]
fn a_double_click_makes_one_key_and_shows_it_both_times() {
    let server = Server::start(Backend::Embedded);
    let create = |seed: &str| {
        let form = format!("name=ci&scope=read&seed={}", seed.repeat(64));
        let page = server.dashboard.post_form("/keys", &form).text();
        page.find("splitmap_")
            .map(|start| page[start..start + 73].to_owned())
    };
    let key = create("1").unwrap();
    assert_eq!(create("1").as_ref(), Some(&key));
    assert_eq!(create("2"), None);
    call(&server, &key, "GET", "/experiments", &Value::Null).ok();
    let audit = server.api("GET", "/audit", &Value::Null).ok();
    assert_eq!(audit["entries"].as_array().unwrap().len(), 1);
}

#[test]
fn a_bad_key_is_refused_with_the_field_at_fault() {
    let server = guarded(Backend::Embedded, &[]);
    make_key(&server, "ci", &["read"]);
    let create = |new| call(&server, PASSWORD, "POST", "/keys", &new);
    for (new, parameter) in [
        (json!({ "name": "a/b", "scopes": ["read"] }), "name"),
        (json!({ "name": "ci ", "scopes": ["read"] }), "name"),
        (json!({ "name": "a", "scopes": [] }), "scopes"),
        (json!({ "name": "a", "scopes": ["root"] }), "scopes[0]"),
    ] {
        let answer = create(new);
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (400, &json!(parameter))
        );
    }
    let taken = create(json!({ "name": "ci", "scopes": ["admin"] }));
    assert_eq!(
        (taken.status, &taken.json()["code"]),
        (409, &json!("name_taken"))
    );
    assert_eq!(revoke(&server, PASSWORD, "nobody"), 404);
}

#[test]
fn on_the_tracking_port_only_track_gives_trust_and_only_read_gives_figures() {
    let server = guarded(Backend::Embedded, &[]);
    for scope in ["read", "export", "write", "track", "admin"] {
        let key = make_key(&server, scope, &[scope]);
        assert_eq!(is_trusted(&server, &key), scope == "track", "{scope}");
        let details = get(
            &server.tracking,
            "/experiments/x",
            &[("authorization", &bearer(&key))],
        );
        assert_eq!(
            details.status,
            if scope == "track" { 401 } else { 200 },
            "{scope}"
        );
        assert_eq!(
            log_in(&server, &key, "").status,
            if scope == "track" { 403 } else { 303 }
        );
    }
    assert!(!is_trusted(&server, PASSWORD));
}

#[test]
fn a_key_that_may_change_a_client_is_not_shown_their_record() {
    let server = guarded(Backend::Embedded, &[]);
    let path = format!("/client?id={CLIENT}");
    let exclude = json!({ "excluded": true });
    let writer = make_key(&server, "writer", &["write"]);
    let answer = call(&server, &writer, "PATCH", &path, &exclude);
    assert_eq!((answer.status, answer.text().as_str()), (204, ""));
    let both = make_key(&server, "both", &["write", "export"]);
    let record = call(&server, &both, "PATCH", &path, &exclude).ok();
    assert_eq!(record["experiments"][0]["excluded"], true);
}

#[test]
fn without_a_password_a_key_names_and_limits_its_holder_and_locks_nobody_out() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", CLIENT, "");
    let reader = make_key(&server, "reader", &["read"]);
    let pause = json!({ "status": "paused" });
    problem(
        &call(&server, &reader, "PATCH", "/experiments/x", &pause),
        403,
    );
    call(
        &server,
        "a token of some proxy",
        "PATCH",
        "/experiments/x",
        &pause,
    )
    .ok();
    let login = log_in(&server, &reader, "");
    assert_eq!(
        get(&server.dashboard, "/new", &[cookie(&login)]).status,
        403
    );

    assert_eq!(
        server.api("DELETE", "/keys/reader", &Value::Null).status,
        204
    );
    problem(
        &call(&server, &reader, "GET", "/experiments", &Value::Null),
        401,
    );
    assert_eq!(server.dashboard.get("/new").status, 200);
}

#[test]
fn the_password_outlasts_the_last_admin_key_and_a_revoked_key_throttles_nobody() {
    let server = guarded(Backend::Embedded, &[]);
    let admin = make_key(&server, "admin", &["admin"]);
    assert_eq!(revoke(&server, &admin, "admin"), 204);
    for _ in 0..15 {
        problem(&call(&server, &admin, "GET", "/keys", &Value::Null), 401);
    }
    let next = make_key(&server, "admin", &["admin"]);

    for _ in 0..10 {
        problem(&call(&server, "guess", "GET", "/keys", &Value::Null), 401);
    }
    assert_eq!(get(&server.dashboard, LIST, &[EDITOR]).status, 429);
    call(&server, &next, "GET", "/keys", &Value::Null).ok();
}

fn a_backup_holds_keys_and_the_audit_log_but_no_secret(backend: Backend) {
    let server = guarded(backend, &[]);
    let key = make_key(&server, "nightly", &["export"]);
    let login = log_in(&server, PASSWORD, "");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("all.backup");
    let mut backup = splitmap();
    backup
        .arg("backup")
        .arg(&file)
        .args(["--url", &server.dashboard.url]);
    let output = backup.env("SPLITMAP_PASSWORD", &key).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(&key[9..]));

    let store = Store::new(backend);
    let restore = |store: &Store| {
        let mut command = splitmap();
        command.arg("restore").arg(&file).args(store.flags());
        command.output().unwrap()
    };
    for _ in 0..2 {
        let output = restore(&store);
        assert!(output.status.success(), "{output:?}");
    }
    let restored = Server::on(store.into(), &[], &PASSWORDS);
    call(&restored, &key, "GET", "/experiments", &Value::Null).ok();
    problem(&get(&restored.dashboard, LIST, &[cookie(&login)]), 401);
    let audit = call(&restored, PASSWORD, "GET", "/audit", &Value::Null).ok();
    let actions: Vec<_> = audit["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry["action"])
        .collect();
    assert_eq!(actions[..2], ["backup_restored", "backup_restored"]);
    assert_eq!(actions[2..], ["backup_made", "key_created"]);

    let mut other = Server::with(backend, &[], &PASSWORDS);
    make_key(&other, "another", &["read"]);
    other.kill();
    let refusal = restore(&other.store);
    assert!(
        String::from_utf8_lossy(&refusal.stderr).contains("the store is not empty"),
        "{refusal:?}"
    );
}
