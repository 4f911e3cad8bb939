//! What the tracking port does for web pages alone: their addresses, and their cookie.

use serde_json::json;

use crate::support::{Backend, Server};

const PAGE: (&str, &str) = ("origin", "https://shop.example");
const ENTER: &str = "/participate?experiment=x&alternatives=a&alternatives=b";

fn is_counted(server: &Server, headers: &[(&str, &str)]) -> bool {
    let path = format!("{ENTER}&client_id=ada");
    server.tracking.send("GET", &path, headers, &[]).ok()["participating"] == true
}

#[test]
fn a_browser_at_an_ignored_address_is_ignored_on_every_route_and_a_program_there_is_not() {
    let server = Server::with(Backend::Embedded, &["--ignore-ip", "127.0.0.0/8"], &[]);
    assert!(is_counted(&server, &[]));
    let from_page = |path, body: &str| {
        server
            .tracking
            .send("POST", path, &[PAGE], body.as_bytes())
            .ok()
    };

    assert!(!is_counted(&server, &[PAGE]));
    for path in [
        "/convert?experiment=x&client_id=ada",
        "/track?event=purchase&client_id=ada",
        "/identify?client_id=ada&anonymous_id=device",
    ] {
        assert_eq!(from_page(path, "")["excluded"], "true", "{path}");
    }
    let events = json!([{"type": "participate", "experiment": "x", "client_id": "bob"}]);
    from_page("/events", &events.to_string());
    let context = json!({"context": {"targetingKey": "cleo"}});
    from_page("/ofrep/v1/evaluate/flags/x", &context.to_string());
    assert_eq!(server.report("x", "")["participants"], 1);
}

#[test]
fn behind_a_proxy_the_visitors_address_is_judged_and_never_the_proxys() {
    let ignored = ["--ignore-ip", "127.0.0.0/8,203.0.113.0/24"];
    for named in [&[][..], &["--trusted-proxy", "127.0.0.1"]] {
        let server = Server::with(Backend::Embedded, &[&ignored, named].concat(), &[]);
        let from = |address| is_counted(&server, &[PAGE, ("x-forwarded-for", address)]);

        assert!(from("198.51.100.7"));
        assert!(!from("203.0.113.7"));
        assert!(is_counted(&server, &[PAGE, ("via", "1.1 edge")]));
    }
}

#[test]
fn the_server_sets_only_the_id_that_the_browser_already_has() {
    let server = Server::start(Backend::Embedded);
    let renew = |path, cookie| {
        server
            .tracking
            .send("POST", path, &[("cookie", cookie)], &[])
    };

    let renewed = renew(
        "/cookie?domain=shop.example",
        "a=1; sixpack_client_id=auth0%7C42; b=2",
    );

    assert_eq!(
        renewed.header("set-cookie"),
        "sixpack_client_id=auth0%7C42; Max-Age=34560000; Path=/; SameSite=Lax; Domain=shop.example"
    );
    assert_eq!(renewed.header("cache-control"), "no-store");
    let stranger = renew("/cookie", "old_sixpack_client_id=1");
    assert_eq!(
        (stranger.status, stranger.headers.get("set-cookie")),
        (204, None)
    );
    assert_eq!(
        renew("/cookie?domain=a%3BPath%3D", "sixpack_client_id=1").status,
        400
    );
    assert_eq!(server.tracking.get("/cookie").status, 405);
}
