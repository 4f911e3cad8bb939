//! What another site can make a visitor's browser do to the dashboard.

use super::{BROWSER, LIST, READER, cookie, get, guarded, log_in};
use crate::api::problem;
use crate::support::{Backend, Server};

#[test]
fn without_a_password_the_dashboard_answers_only_as_localhost() {
    let server = Server::start(Backend::Embedded);
    let status =
        |server: &Server, path, host| get(&server.dashboard, path, &[("host", host)]).status;
    for host in [
        "localhost",
        "LOCALHOST:8080",
        "ab.localhost",
        "127.0.0.1:5001",
        "[::1]:5001",
    ] {
        assert_eq!(status(&server, LIST, host), 200, "{host}");
    }
    for host in [
        "example.com",
        "localhost.example.com",
        "127.0.0.1.example.com",
        "notlocalhost",
    ] {
        assert_eq!(
            [
                status(&server, LIST, host),
                status(&server, "/_status", host)
            ],
            [403, 200],
            "{host}"
        );
    }
    assert_eq!(
        status(
            &Server::with(Backend::Embedded, &["--guarded-by-proxy"], &[]),
            LIST,
            "example.com"
        ),
        200
    );
    let guarded = guarded(Backend::Embedded, &[]);
    assert_eq!(
        get(&guarded.dashboard, LIST, &[("host", "example.com"), READER]).status,
        200
    );
}

#[test]
fn another_site_cannot_write_even_with_a_login() {
    let server = guarded(Backend::Embedded, &[]);
    let login = log_in(&server, "open sesame, 100%+", "");
    let pause = |from: &[(&str, &str)]| {
        let headers = [&[cookie(&login), ("if-match", "*")], from].concat();
        server.dashboard.send(
            "PATCH",
            "/api/v1/experiments/x",
            &headers,
            br#"{"status": "paused"}"#,
        )
    };
    for from in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://example.com"),
        ("origin", &server.tracking.url),
        ("origin", "null"),
    ] {
        problem(&pause(&[from]), 403);
        problem(
            &server
                .dashboard
                .send("POST", "/login", &[from], b"password=just+looking"),
            403,
        );
    }
    let linked = get(
        &server.dashboard,
        LIST,
        &[cookie(&login), ("sec-fetch-site", "cross-site")],
    );
    assert_eq!(linked.ok()["experiments"][0]["status"], "running");
    pause(&[("origin", &server.dashboard.url)]).ok();
    pause(&[
        ("origin", "http://ab.example.com"),
        ("x-forwarded-host", "ab.example.com"),
    ])
    .ok();
}

#[test]
fn every_answer_forbids_scripts_and_frames() {
    let server = guarded(Backend::Embedded, &[]);
    for (path, header) in [
        ("/", READER),
        ("/", BROWSER),
        ("/login", BROWSER),
        ("/nothing", READER),
        (LIST, READER),
    ] {
        let answer = get(&server.dashboard, path, &[header]);
        let policy = answer.header("content-security-policy");
        assert!(
            policy.starts_with("default-src 'none';") && policy.contains("frame-ancestors 'none'"),
            "{path}"
        );
        assert!(
            !policy.contains("unsafe") && !policy.contains("script-src"),
            "{policy}"
        );
        assert_eq!(answer.header("x-content-type-options"), "nosniff");
        assert_eq!(answer.header("cache-control"), "private, no-cache");
    }
}
