//! Who is trusted on the tracking port, and what everyone else may do.

mod names;
mod values;

use serde_json::{Value, json};

use crate::support::http::Answer;
use crate::support::server::totals;
use crate::support::{Backend, Server, in_parallel};

on_every_store!(the_public_may_create_100_experiments_that_the_team_has_not_touched,);

const TOKEN: &[(&str, &str)] = &[("authorization", "Bearer s3cret")];
const PAGE: &[(&str, &str)] = &[("origin", "https://shop.example")];
const ENTER: &str = "/participate?experiment=x&alternatives=a&alternatives=b";

fn guarded(backend: Backend) -> Server {
    Server::with(backend, &[], &[("SPLITMAP_TRACKING_TOKEN", "s3cret")])
}

fn with_ada_in_x(backend: Backend) -> Server {
    let server = guarded(backend);
    trusted(&server, &format!("{ENTER}&client_id=ada"));
    server
}

#[track_caller]
fn trusted(server: &Server, path: &str) -> Value {
    server.tracking.send("GET", path, TOKEN, &[]).ok()
}

#[track_caller]
fn public(server: &Server, path: &str) -> Answer {
    server.tracking.send("GET", path, PAGE, &[])
}

#[test]
fn only_the_token_creates_an_experiment() {
    let server = guarded(Backend::Embedded);
    let path = format!("{ENTER}&client_id=ada");

    for more in ["", "&prefetch=true", "&force=b"] {
        for authorization in ["", "Bearer ", "Bearer s3cre", "Bearer s3cret2", "s3cret"] {
            let answer = server.tracking.send(
                "GET",
                &format!("{path}{more}"),
                &[("authorization", authorization)],
                &[],
            );
            assert_eq!(
                json!([answer.status, answer.json()["parameter"]]),
                json!([403, "experiment"])
            );
        }
    }

    assert_eq!(
        server
            .tracking
            .send("GET", "/experiments/x", TOKEN, &[])
            .status,
        404
    );
    assert_eq!(trusted(&server, &path)["participating"], true);
}

#[test]
fn record_force_and_datetime_need_the_token() {
    let server = with_ada_in_x(Backend::Embedded);
    let cases = [
        (
            format!("{ENTER}&client_id=bob&force=b&record_force=true"),
            "record_force",
        ),
        (
            format!("{ENTER}&client_id=cy&datetime=2024-01-30"),
            "datetime",
        ),
        (
            "/convert?experiment=x&client_id=ada&datetime=2099-01-30".into(),
            "datetime",
        ),
        (
            "/convert?experiment=_all&client_id=cy&datetime=2024-01-30".into(),
            "datetime",
        ),
    ];
    let counts = || {
        let found = totals(&server.report("x", ""), "_default");
        (found.participants, found.converters)
    };

    for (path, parameter) in &cases {
        let answer = server.tracking.get(path);
        let refusal = json!([
            answer.status,
            answer.json()["status"],
            answer.json()["parameter"]
        ]);
        assert_eq!(refusal, json!([403, "failed", parameter]), "{path}");
    }
    assert_eq!(counts(), (1, 0));

    for (path, _) in &cases {
        trusted(&server, path);
    }
    assert_eq!(counts(), (3, 2));
}

#[test]
fn a_traffic_fraction_without_the_token_is_ignored() {
    let server = with_ada_in_x(Backend::Embedded);
    let enter =
        |client, fraction| format!("{ENTER}&client_id={client}&traffic_fraction={fraction}");

    assert_eq!(
        server.tracking.get(&enter("bob", "1e-12")).ok()["participating"],
        true
    );
    assert_eq!(
        trusted(&server, &enter("cy", "1e-12"))["participating"],
        false
    );
    assert_eq!(
        server.tracking.get(&enter("dee", "1")).ok()["participating"],
        false
    );
}

#[test]
fn anyone_may_take_part_preview_and_convert() {
    let server = with_ada_in_x(Backend::Embedded);

    server.participate("x", "bob", "&attr.country=SE&record_force=false");
    assert_eq!(server.participate("x", "cy", "&force=b"), "b");
    server.convert("x", "bob", "&kpi=buy&value=5");
    server.convert("_all", "ada", "&kpi=buy&value=2");
    server
        .tracking
        .send(
            "POST",
            "/ofrep/v1/evaluate/flags/x",
            &[],
            br#"{"context": {"targetingKey": "dee"}}"#,
        )
        .ok();

    let found = totals(&server.report("x", ""), "buy");
    assert_eq!(
        (found.participants, found.converters, found.sum),
        (3, 2, 7.0)
    );
}

#[test]
fn each_batched_event_is_held_to_the_same_rules() {
    let server = with_ada_in_x(Backend::Embedded);
    let events = json!([
        {"type": "participate", "experiment": "new", "client_id": "ada", "alternatives": ["a", "b"]},
        {"type": "participate", "experiment": "x", "client_id": "bob", "force": "b", "record_force": true},
        {"type": "convert", "experiment": "x", "client_id": "ada", "datetime": "2024-01-30"},
        {"type": "convert", "experiment": "x", "client_id": "ada"},
    ]);
    let codes = |headers| {
        let answer = server
            .tracking
            .send("POST", "/events", headers, events.to_string().as_bytes())
            .ok();
        Value::from_iter(
            answer["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|result| result["code"].clone()),
        )
    };

    assert_eq!(codes(&[]), json!([403, 403, 403, 200]));
    assert_eq!(codes(TOKEN), json!([200, 200, 200, 200]));
}

#[test]
fn without_a_token_the_public_cannot_date_force_or_read() {
    let server = Server::start(Backend::Embedded);
    public(&server, &format!("{ENTER}&client_id=ada")).ok();

    for path in [
        &format!("{ENTER}&client_id=bob&force=b&record_force=true"),
        &format!("{ENTER}&client_id=cy&datetime=2024-01-30"),
        "/convert?experiment=x&client_id=ada&datetime=2024-01-30",
        "/convert?experiment=_all&client_id=ada&datetime=2024-01-30",
        "/experiments/x",
        "/experiments/unknown",
    ] {
        let answer = public(&server, path);
        assert_eq!(answer.status, 403, "{path}");
        assert!(
            answer.text().contains("--trusted-network"),
            "{}",
            answer.text()
        );
    }

    assert_eq!(
        public(&server, &format!("{ENTER}&client_id=dee&force=b")).ok()["alternative"]["name"],
        "b"
    );
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!(
        [
            &details["total_participants"],
            &details["total_conversions"]
        ],
        [1, 0]
    );
}

#[test]
fn a_public_callers_fraction_is_read_only_at_creation() {
    let server = Server::start(Backend::Embedded);

    for (client, fraction) in [("ada", "1e-12"), ("bob", "1")] {
        let answer = public(
            &server,
            &format!("{ENTER}&client_id={client}&traffic_fraction={fraction}"),
        );
        assert_eq!(answer.ok()["participating"], false);
    }

    assert_eq!(
        server.tracking.get("/experiments/x").ok()["traffic_fraction"],
        1e-12
    );
}

fn the_public_may_create_100_experiments_that_the_team_has_not_touched(backend: Backend) {
    let mut server = Server::start(backend);
    let enter = |server: &Server, name: &str| {
        public(
            server,
            &format!("/participate?experiment={name}&alternatives=a&alternatives=b&client_id=ada"),
        )
    };
    server.participate("ours", "ada", "");
    let names: Vec<_> = (0..110).map(|number| format!("e{number}")).collect();

    let statuses = in_parallel(8, &names, |name| enter(&server, name).status);

    let created: Vec<_> = names
        .iter()
        .zip(&statuses)
        .filter(|(_, status)| **status == 200)
        .collect();
    assert_eq!(created.len(), 100);
    server.restart();
    let refusal = enter(&server, "more");
    assert_eq!(
        (refusal.status, &refusal.json()["parameter"]),
        (403, &json!("experiment"))
    );
    enter(&server, created[0].0).ok();
    server.participate("ours-too", "ada", "");

    server
        .api(
            "PATCH",
            &format!("/experiments/{}", created[0].0),
            &json!({"owner": "growth"}),
        )
        .ok();
    server.act(created[1].0, "delete/", "");
    assert_eq!(
        ["more", "again", "too-many"].map(|name| enter(&server, name).status),
        [200, 200, 403]
    );
}

/// Whether a request from loopback with these headers may give a `datetime`.
fn is_trusted(server: &Server, headers: &[(&str, &str)]) -> bool {
    let path = "/convert?experiment=_all&client_id=ada&datetime=2024-01-30";
    match server.tracking.send("GET", path, headers, &[]).status {
        200 => true,
        403 => false,
        other => panic!("{other} for {headers:?}"),
    }
}

#[test]
fn a_proxy_or_a_web_page_is_public_even_on_the_trusted_network() {
    let public: [&[(&str, &str)]; 9] = [
        &[("x-forwarded-for", "127.0.0.1")],
        &[("x-forwarded-proto", "https")],
        &[("forwarded", "for=127.0.0.1")],
        &[("x-real-ip", "127.0.0.1")],
        &[("via", "1.1 varnish")],
        &[("origin", "null")],
        &[("referer", "http://localhost:3000/")],
        &[("sec-fetch-site", "cross-site")],
        &[
            (
                "user-agent",
                "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0",
            ),
            ("accept-language", "sv"),
        ],
    ];
    let trusted: [&[(&str, &str)]; 4] = [
        &[],
        &[
            ("user-agent", "node"),
            ("sec-fetch-mode", "cors"),
            ("accept-language", "*"),
        ],
        &[(
            "user-agent",
            "Mozilla/5.0 (Windows NT 10.0) PowerShell/7.4.0",
        )],
        &[
            ("user-agent", "Mozilla/5.0"),
            ("accept-language", "sv"),
            ("sec-fetch-site", "none"),
        ],
    ];

    for flags in [&[][..], &["--trusted-network", "127.0.0.0/8"]] {
        let server = Server::with(Backend::Embedded, flags, &[]);
        for headers in public {
            assert!(!is_trusted(&server, headers), "{flags:?} {headers:?}");
        }
        for headers in trusted {
            assert!(is_trusted(&server, headers), "{flags:?} {headers:?}");
        }
    }
}

#[test]
fn loopback_is_trusted_only_under_its_own_name_and_until_a_flag_says_otherwise() {
    // For a plain request, one to a public name, and one from a page that has the token.
    let cases: [(&[&str], [bool; 3]); 7] = [
        (&[], [true, false, false]),
        (&["--trusted-proxy", "127.0.0.1"], [false, false, false]),
        (&["--trusted-network", "10.0.0.0/8"], [false, false, false]),
        (
            &[
                "--trusted-network",
                "10.0.0.0/8",
                "--trusted-network",
                "127.0.0.1",
            ],
            [true, true, false],
        ),
        (
            &[
                "--trusted-network",
                "127.0.0.0/8",
                "--trusted-proxy",
                "127.0.0.1",
            ],
            [false, false, false],
        ),
        (&["--tracking-token", "s3cret"], [false, false, true]),
        (
            &[
                "--tracking-token",
                "s3cret",
                "--trusted-network",
                "127.0.0.1",
            ],
            [true, true, true],
        ),
    ];

    for (flags, expected) in cases {
        let server = Server::with(Backend::Embedded, flags, &[]);
        let requests: [&[_]; 3] = [&[], &[("host", "ab.example.com")], &[PAGE[0], TOKEN[0]]];
        assert_eq!(
            requests.map(|headers| is_trusted(&server, headers)),
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn public_details_opens_an_experiments_figures_to_everyone() {
    let server = Server::with(Backend::Embedded, &["--public-details"], &[]);
    server.participate("x", "ada", "");

    assert_eq!(
        public(&server, "/experiments/x").ok()["total_participants"],
        1
    );
}
