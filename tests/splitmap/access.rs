//! Who may use the dashboard port, and from where.

mod audit;
mod keys;
mod logins;
mod other_sites;
mod roles;
mod units;

use serde_json::json;

use crate::api::problem;
use crate::support::http::{Answer, Port, escape};
use crate::support::{Backend, Server, Store, splitmap};

on_every_store!(a_login_holds_on_every_node_until_its_password_changes,);

const PASSWORDS: [(&str, &str); 2] = [
    ("SPLITMAP_PASSWORD", "open sesame, 100%+"),
    ("SPLITMAP_READ_ONLY_PASSWORD", "just looking"),
];
const EDITOR: (&str, &str) = ("authorization", "Bearer open sesame, 100%+");
const READER: (&str, &str) = ("authorization", "Bearer just looking");
const BROWSER: (&str, &str) = ("accept", "text/html,*/*");
const LIST: &str = "/api/v1/experiments";
const CLIENT: &str = "ada@example.com";

/// With both passwords, and one participant in `x`.
fn guarded(backend: Backend, flags: &[&str]) -> Server {
    let server = Server::with(backend, flags, &PASSWORDS);
    server.participate("x", CLIENT, "&attr.country=SE");
    server.convert("x", CLIENT, "");
    server
}

fn get(port: &Port, path: &str, headers: &[(&str, &str)]) -> Answer {
    port.send("GET", path, headers, &[])
}

fn log_in(server: &Server, password: &str, next: &str) -> Answer {
    server.dashboard.post_form(
        "/login",
        &format!("password={}&next={}", escape(password), escape(next)),
    )
}

fn cookie(answer: &Answer) -> (&str, &str) {
    (
        "cookie",
        answer.header("set-cookie").split(';').next().unwrap(),
    )
}

/// Every operation in the OpenAPI document, and some of each other kind, as methods and paths.
fn routes(server: &Server) -> Vec<(String, String)> {
    let mut routes = Vec::new();
    let described = get(&server.dashboard, "/api/v1/openapi.json", &[EDITOR]).ok();
    for (path, item) in described["paths"].as_object().unwrap() {
        let path = path.replace("{name}", "x").replace(['{', '}'], "");
        let path = format!("/api/v1{path}?id={CLIENT}&segment=country:SE&by=country&step=_default");
        routes.extend(
            item.as_object()
                .unwrap()
                .keys()
                .map(|method| (method.to_uppercase(), path.clone())),
        );
    }
    let reads = [
        "/",
        "/new",
        "/metrics",
        "/experiments.json",
        "/experiments/x/",
        "/api/v1/openapi.json",
        "/nothing",
    ];
    let writes = [
        "/new",
        "/experiments/x/delete/",
        "/experiments/x/pause",
        "/experiments/x/actions/reset",
    ];
    routes.push(("GET".into(), format!("/client?id={CLIENT}")));
    routes.extend(reads.map(|path| ("GET".into(), path.into())));
    routes.extend(writes.map(|path| ("POST".into(), path.into())));
    routes
}

#[test]
fn a_password_guards_every_route_but_the_status() {
    let server = guarded(Backend::Embedded, &[]);
    for (method, path) in routes(&server) {
        let answer = server
            .dashboard
            .send(&method, &path, &[("if-match", "*")], &[]);
        problem(&answer, 401);
        assert_eq!(answer.header("www-authenticate"), "Bearer");
    }
    assert_eq!(server.dashboard.get("/_status").ok()["status"], "ok");
    assert_eq!(
        get(&server.dashboard, LIST, &[EDITOR]).ok()["experiments"][0]["status"],
        "running"
    );

    let sent = get(&server.dashboard, "/experiments/x/?period=week", &[BROWSER]);
    assert_eq!(
        (sent.status, sent.header("location")),
        (303, "/login?next=%2Fexperiments%2Fx%2F%3Fperiod%3Dweek")
    );
    assert!(
        server
            .dashboard
            .get(sent.header("location"))
            .text()
            .contains("/experiments/x/?period=week")
    );
    assert_eq!(server.dashboard.get("/static/dashboard.css").status, 200);
}

#[test]
fn the_read_only_password_reads_results_and_nothing_else() {
    let server = guarded(Backend::Embedded, &[]);
    let login = log_in(&server, "just looking", "");
    for reader in [READER, cookie(&login)] {
        for (method, path) in routes(&server) {
            let answer = server
                .dashboard
                .send(&method, &path, &[reader, ("if-match", "*")], &[]);
            assert!(
                method == "GET" || answer.status == 403,
                "{method} {path}: {}",
                answer.status
            );
            assert!(!answer.text().contains(CLIENT), "{path} shows a client id");
        }
        for path in [
            "backup",
            "%62ackup",
            "client?id=x",
            "experiments/x/participants",
            "experiments/x/%70articipants",
        ] {
            problem(
                &get(&server.dashboard, &format!("/api/v1/{path}"), &[reader]),
                403,
            );
        }
        for path in [
            "/",
            "/experiments/x/",
            "/metrics",
            "/api/v1/experiments/x/report.csv",
        ] {
            assert_eq!(
                get(&server.dashboard, path, &[reader]).status,
                200,
                "{path}"
            );
        }
        assert_eq!(
            server
                .dashboard
                .send("POST", "/experiments/x/export", &[reader], &[])
                .status,
            200
        );
        let page = get(&server.dashboard, "/experiments/x/edit", &[reader, BROWSER]);
        assert_eq!(
            (page.status, page.header("content-type")),
            (403, "text/html; charset=utf-8")
        );
    }
    let lookup = get(
        &server.dashboard,
        &format!("/api/v1/client?id={CLIENT}"),
        &[EDITOR],
    );
    assert_eq!(lookup.ok()["experiments"].as_array().unwrap().len(), 1);
}

fn a_login_holds_on_every_node_until_its_password_changes(backend: Backend) {
    let mut first = guarded(backend, &[]);
    let (editor, reader) = (
        log_in(&first, "open sesame, 100%+ ", "/experiments/x/"),
        log_in(&first, "just looking", ""),
    );
    assert_eq!(
        (editor.status, editor.header("location")),
        (303, "/experiments/x/")
    );
    assert!(
        editor
            .header("set-cookie")
            .contains("; HttpOnly; SameSite=Lax; Path=/;")
    );
    first.kill();

    let mut second = Server::on(first.store.clone(), &[], &PASSWORDS);
    assert_eq!(
        second
            .dashboard
            .send("POST", "/experiments/x/pause", &[cookie(&editor)], &[])
            .status,
        302
    );
    let left = second
        .dashboard
        .send("POST", "/logout", &[cookie(&editor)], &[]);
    assert_eq!(
        (cookie(&left).1, left.header("location")),
        ("splitmap_session=", "/login")
    );
    second.kill();

    let third = Server::on(
        first.store.clone(),
        &[],
        &[("SPLITMAP_PASSWORD", "a new one"), PASSWORDS[1]],
    );
    let refused = get(&third.dashboard, LIST, &[cookie(&editor)]);
    assert_eq!(
        (refused.status, cookie(&refused).1),
        (401, "splitmap_session=")
    );
    assert_eq!(get(&third.dashboard, LIST, &[cookie(&reader)]).status, 200);
}

#[test]
fn under_a_base_path_every_redirect_and_address_stays_under_it() {
    let server = guarded(Backend::Embedded, &["--base-path", "/tools/ab"]);
    let port = &server.dashboard;
    assert_eq!(
        get(port, "/", &[BROWSER]).header("location"),
        "/tools/ab/login?next=%2Ftools%2Fab%2F"
    );
    let login = log_in(&server, "just looking", "/tools/ab/../wiki");
    assert_eq!(login.header("location"), "/tools/ab/");
    assert!(login.header("set-cookie").contains("Path=/tools/ab/;"));
    assert_eq!(
        port.post_form("/logout", "").header("location"),
        "/tools/ab/login"
    );

    let body =
        json!({ "name": "y", "alternatives": [{ "name": "a" }, { "name": "b" }] }).to_string();
    assert_eq!(
        port.send("POST", LIST, &[EDITOR], body.as_bytes())
            .header("location"),
        "/tools/ab/api/v1/experiments/y"
    );
    assert_eq!(
        get(port, "/api/v1/openapi.json", &[READER]).ok()["servers"][0]["url"],
        "/tools/ab/api/v1"
    );
    problem(&get(port, "/api/v1/backup", &[READER]), 403);
    assert_eq!(port.get("/_status").status, 200);

    let root = Port::new(port.url.trim_end_matches("/tools/ab"));
    assert_eq!(root.get("/_status").status, 200);
    assert_eq!(
        [root.get(LIST).status, get(&root, LIST, &[EDITOR]).status],
        [401, 404]
    );
}

#[test]
fn a_login_leads_only_to_this_dashboard() {
    let server = guarded(Backend::Embedded, &[]);
    for next in [
        "https://example.com/",
        "//example.com",
        "/\\example.com",
        "/\t/example.com",
        "/.//example.com",
    ] {
        assert_eq!(
            log_in(&server, "just looking", next).header("location"),
            "/",
            "{next}"
        );
    }
    let over_https = [
        ("sec-fetch-site", "same-origin"),
        ("origin", "https://ab.example.com"),
    ];
    let login = server
        .dashboard
        .send("POST", "/login", &over_https, b"password=just+looking");
    assert!(login.header("set-cookie").contains("; Secure"));
}

#[test]
fn wrong_passwords_are_throttled_however_they_are_tried() {
    let server = guarded(Backend::Embedded, &[]);
    let login = log_in(&server, "just looking", "");
    assert_eq!(get(&server.dashboard, LIST, &[cookie(&login)]).status, 200);
    let guess = |number: usize| {
        let claimed = ("x-forwarded-for", &*format!("192.0.2.{number}"));
        match number % 3 {
            0 => log_in(&server, "guess", ""),
            1 => get(
                &server.dashboard,
                LIST,
                &[("authorization", "Bearer guess"), claimed],
            ),
            _ => get(
                &server.tracking,
                "/experiments/x",
                &[("authorization", "Bearer guess"), claimed],
            ),
        }
    };
    for number in 0..10 {
        assert_eq!(
            get(&server.dashboard, LIST, &[READER]).status,
            200,
            "a right password forgives nothing"
        );
        assert_eq!(guess(number).status, 401);
    }
    for answer in [guess(0), guess(1), get(&server.dashboard, LIST, &[EDITOR])] {
        assert_eq!(answer.status, 429);
        assert!((1..=30).contains(&answer.header("retry-after").parse::<u32>().unwrap()));
    }
    assert_eq!(
        get(&server.tracking, "/experiments/x", &[EDITOR]).status,
        401
    );
    assert_eq!(
        get(&server.dashboard, LIST, &[cookie(&login)]).status,
        200,
        "those logged in stay in"
    );
    assert!(!server.log().contains("guess") && !server.log().contains("looking"));
}

#[test]
fn behind_a_trusted_proxy_a_guesser_shuts_out_only_themselves() {
    let server = guarded(
        Backend::Embedded,
        &["--trusted-proxy", "127.0.0.1,10.0.0.0/8"],
    );
    let status = |hops: &str, password| {
        get(
            &server.dashboard,
            LIST,
            &[("x-forwarded-for", hops), password],
        )
        .status
    };
    for claim in 0..10 {
        let hops = format!("198.51.100.{claim}, 192.0.2.1, 10.1.2.3");
        assert_eq!(status(&hops, ("authorization", "Bearer guess")), 401);
    }
    assert_eq!(
        [
            status("192.0.2.1:4711", EDITOR),
            status("192.0.2.2", EDITOR)
        ],
        [429, 200]
    );
}

#[test]
fn details_on_the_tracking_port_need_the_password_unless_opened() {
    let server = guarded(Backend::Embedded, &[]);
    let login = log_in(&server, "just looking", "");
    let statuses = [BROWSER, cookie(&login), READER, EDITOR];
    assert_eq!(
        statuses.map(|header| get(&server.tracking, "/experiments/x", &[header]).status),
        [401, 401, 200, 200]
    );
    assert_eq!(
        guarded(Backend::Embedded, &["--public-details"])
            .tracking
            .get("/experiments/x")
            .status,
        200
    );
}

#[test]
fn a_server_refuses_to_start_with_less_protection_than_was_meant() {
    let store = Store::new(Backend::Embedded);
    for (variables, advice) in [
        (
            &[("SPLITMAP_DASHBOARD", "0.0.0.0:0")][..],
            "set SPLITMAP_PASSWORD, or pass --guarded-by-proxy",
        ),
        (&[("SPLITMAP_PASSWORD", "")], "SPLITMAP_PASSWORD is empty"),
        (&[("SPLITMAP_PASSWORD", "hunter2\r")], "line break"),
        (&[("SPLITMAP_PASSWORD", "hunter2ö")], "ASCII"),
        (
            &[("SPLITMAP_READ_ONLY_PASSWORD", "hunter2")],
            "needs a SPLITMAP_PASSWORD",
        ),
        (
            &[
                ("SPLITMAP_READ_ONLY_PASSWORD", "hunter2"),
                ("SPLITMAP_PASSWORD", "hunter2"),
            ],
            "differs",
        ),
    ] {
        let mut serve = splitmap();
        serve.arg("serve").args(store.flags());
        serve.envs([
            ("SPLITMAP_LISTEN", "127.0.0.1:0"),
            ("SPLITMAP_DASHBOARD", "127.0.0.1:0"),
        ]);
        let output = serve.envs(variables.iter().copied()).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(advice) && !message.contains("hunter2"),
            "{message}"
        );
    }
}
