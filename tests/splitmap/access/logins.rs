//! Logins, and people whom a proxy has signed in.

use serde_json::{Value, json};

use super::keys::{PASSWORD, call};
use super::{BROWSER, CLIENT, EDITOR, LIST, cookie, get, guarded, log_in};
use crate::api::problem;
use crate::support::http::escape;
use crate::support::{Backend, Server, splitmap};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

#[test]
fn a_login_means_nothing_to_another_store_with_the_same_password() {
    let server = guarded(Backend::Embedded, &[]);
    let other = guarded(Backend::Embedded, &[]);
    let login = log_in(&server, PASSWORD, "");
    log_in(&other, PASSWORD, "");
    assert_eq!(get(&server.dashboard, LIST, &[cookie(&login)]).status, 200);
    problem(&get(&other.dashboard, LIST, &[cookie(&login)]), 401);
}

#[test]
fn a_browser_may_keep_forms_but_no_page_that_shows_a_client() {
    let server = guarded(Backend::Embedded, &[]);
    let caching = |path: &str| {
        let page = get(&server.dashboard, path, &[EDITOR, BROWSER]);
        assert_eq!(page.status, 200, "{path}");
        page.header("cache-control").to_owned()
    };
    assert_eq!(caching(&format!("/client?id={CLIENT}")), "no-store");
    assert_eq!(caching(&format!("/client/erase?id={CLIENT}")), "no-store");
    assert_eq!(caching("/experiments/x/edit"), "private, no-cache");
}

#[test]
fn a_form_that_meets_an_expired_login_is_kept_and_never_sent_with_the_password() {
    let server = guarded(Backend::Embedded, &[]);
    let form = b"description=%22%3Cb%3E&next=mine";
    let asked = server
        .dashboard
        .send("POST", "/new?a=b", &[BROWSER, FORM], form);
    assert_eq!(asked.status, 401);
    let carried = r#"name="typed.description" value="&#34;&#60;b&#62;""#;
    assert!(
        asked.text().contains(carried) && asked.text().contains(r#"name="next" value="/new?a=b""#)
    );

    let answer = |password: &str| {
        let typed = "resume=true&typed.description=%22%3Cb%3E&typed.next=mine";
        let form = format!("password={}&next=/new%3Fa=b&{typed}", escape(password));
        server.dashboard.post_form("/login", &form)
    };
    assert!(answer("wrong").text().contains(carried));
    let resumed = answer(PASSWORD);
    let page = resumed.text();
    assert!(page.contains(r#"action="/new?a=b""#) && page.contains(r#"name="next" value="mine""#));
    assert!(!page.contains("sesame"));
    assert_eq!(
        get(&server.dashboard, LIST, &[cookie(&resumed)]).status,
        200
    );
}

#[test]
fn only_a_trusted_proxy_can_name_a_person() {
    let flags = |proxy| {
        [
            "--user-header",
            "X-Forwarded-Email",
            "--trusted-proxy",
            proxy,
        ]
    };
    let ada = ("x-forwarded-email", "ada@example.com");
    let elsewhere = guarded(Backend::Embedded, &flags("192.0.2.1"));
    problem(&get(&elsewhere.dashboard, LIST, &[ada]), 401);

    let server = guarded(Backend::Embedded, &flags("127.0.0.1"));
    problem(&get(&server.dashboard, LIST, &[(ada.0, " ")]), 401);
    problem(&get(&server.dashboard, LIST, &[(ada.0, "eve"), ada]), 401);
    let headers = [
        ada,
        ("authorization", "Bearer the proxy's own"),
        ("if-match", "*"),
    ];
    let pause = json!({ "status": "paused" }).to_string();
    let path = "/api/v1/experiments/x";
    server
        .dashboard
        .send("PATCH", path, &headers, pause.as_bytes())
        .ok();
    let history = call(
        &server,
        PASSWORD,
        "GET",
        "/experiments/x/history",
        &Value::Null,
    )
    .ok();
    assert_eq!(history["history"][1]["actor"], ada.1);

    // The password makes her an administrator, under her own name.
    let login = log_in(&server, PASSWORD, "");
    let made = server.dashboard.send(
        "POST",
        "/keys",
        &[ada, cookie(&login), FORM],
        b"name=ci&scope=read",
    );
    assert_eq!(made.status, 201);
    let keys = call(&server, PASSWORD, "GET", "/keys", &Value::Null).ok();
    assert_eq!(keys["keys"][0]["created_by"], ada.1);
}

#[test]
fn without_a_password_a_named_person_gets_in_under_any_host() {
    let flags = ["--user-header", "x-user", "--trusted-proxy", "127.0.0.1"];
    let server = Server::with(Backend::Embedded, &flags, &[]);
    let host = ("host", "ab.example.com");
    assert_eq!(get(&server.dashboard, "/api/v1/keys", &[host]).status, 403);
    assert_eq!(
        get(
            &server.dashboard,
            "/api/v1/keys",
            &[host, ("x-user", "ada")]
        )
        .status,
        200
    );

    let refusal = splitmap()
        .args(["serve", "--user-header", "x-user"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("--trusted-proxy"));
}
