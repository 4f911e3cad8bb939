//! Which tracked events count, and for whom.

use serde_json::{Value, json};

use super::{create, edit, figures, identify, on, track};
use crate::segments::{assert_verified, client, each, restored};
use crate::support::{Backend, Server};

on_every_store!(
    an_order_may_come_before_its_exposure_a_link_after_both_and_the_kpi_last,
    an_archived_report_no_longer_follows_the_log,
);

fn an_order_may_come_before_its_exposure_a_link_after_both_and_the_kpi_last(backend: Backend) {
    let server = Server::start(backend);
    track(&server, "user", "order", &format!("&value=30{}", on(5)));
    track(&server, "user", "order", &format!("&value=7{}", on(1)));
    server.enrol("x", "phone", "b", &format!("&attr.country=SE{}", on(3)));
    server.enrol("x", "other", "a", &format!("&attr.country=NO{}", on(3)));
    identify(&server, "user", "phone");
    assert_eq!(server.report("x", "")["kpis"], json!([]));

    edit(&server, json!({"kpis": {"revenue": {"event": "order"}}}));
    let report = server.report("x", "");
    assert_eq!(figures(&report, "revenue"), [(1, 0, 0.0), (1, 1, 30.0)]);
    assert_eq!(report["kpis"][0]["left_out"]["before_exposure"], 0);
    let swedes = server.report("x", "segment=country:SE");
    assert_eq!(figures(&swedes, "revenue"), [(0, 0, 0.0), (1, 1, 30.0)]);

    let ask = |question: &str| {
        server
            .dashboard
            .get(&format!("/api/v1/experiments/x/{question}"))
    };
    let breakdown = ask("breakdown?by=country").ok();
    let converters = "/report/kpis/0/alternatives/1/converters";
    assert_eq!(each(&breakdown["segments"], "/value"), json!(["NO", "SE"]));
    assert_eq!(each(&breakdown["segments"], converters), json!([0, 1]));
    let export = ask("events.csv").text();
    assert!(
        export.contains("phone,b,2025-03-05T12:00:00Z,revenue,30,SE"),
        "{export}"
    );

    for id in ["user", "phone"] {
        let record = client(&server, "GET", id);
        assert_eq!(record["linked_ids"], 1);
        assert_eq!(each(&record["events"], "/value"), json!([7.0, 30.0]));
        assert_eq!(each(&record["experiments"], "/alternative"), json!(["b"]));
        assert_eq!(
            each(&record["experiments"], "/conversions/0/value"),
            json!([30.0])
        );
    }
}

/// A person on two devices, who saw `b` first and bought on both.
fn two_devices(server: &Server) {
    create(server, "x", json!({"buy": {}}));
    server.enrol("x", "laptop", "a", &on(4));
    server.enrol("x", "phone", "b", &on(2));
    server.enrol("x", "other", "a", &on(2));
    track(server, "phone", "buy", &format!("&value=1{}", on(3)));
    server.convert("x", "laptop", &format!("&kpi=buy&value=2{}", on(5)));
    identify(server, "user", "laptop");
    identify(server, "user", "phone");
}

#[test]
fn a_person_who_saw_two_alternatives_counts_once_in_the_first() {
    let server = Server::start(Backend::Embedded);
    two_devices(&server);
    let report = server.report("x", "");
    assert_eq!(figures(&report, "buy"), [(1, 0, 0.0), (1, 1, 3.0)]);
    assert_eq!(report["saw_several"], 1);
    let laptop = client(&server, "GET", "laptop");
    assert_eq!(each(&laptop["experiments"], "/alternative"), json!(["b"]));
    assert_eq!(each(&laptop["experiments"], "/saw_several"), json!([true]));
}

#[test]
fn a_person_who_is_excluded_under_one_id_is_excluded_under_all() {
    let server = Server::start(Backend::Embedded);
    two_devices(&server);
    let exclude = |id: &str, excluded: bool| {
        let patch = json!({"excluded": excluded});
        server
            .api("PATCH", &format!("/client?id={id}"), &patch)
            .ok();
        figures(&server.report("x", ""), "buy")[1]
    };
    assert_eq!(exclude("laptop", true), (0, 0, 0.0));
    assert_eq!(exclude("user", false), (1, 1, 3.0));
}

#[test]
fn two_users_of_one_device_stay_two_people() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    server.enrol("x", "tablet", "b", &on(1));
    let buy = |user, value: u32, day| {
        let more = format!("&anonymous_id=tablet&value={value}{}", on(day));
        track(&server, user, "buy", &more);
    };
    buy("second", 100, 3);
    buy("first", 1, 2);
    assert_eq!(figures(&server.report("x", ""), "buy")[1], (1, 1, 1.0));

    // A user is nobody's anonymous id.
    identify(&server, "second", "first");
    assert_eq!(figures(&server.report("x", ""), "buy")[1], (1, 1, 1.0));
}

#[test]
fn a_user_who_took_the_alternative_of_anothers_device_is_not_counted_apart() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    server.enrol("x", "tablet", "b", &on(2));
    let login = format!("&anonymous_id=tablet{}", on(3));
    assert_eq!(server.participate("x", "guest", &login), "b");
    track(&server, "guest", "buy", &format!("&value=100{}", on(4)));
    track(&server, "owner", "buy", &format!("&value=1{}", on(4)));
    let counted = || figures(&server.report("x", ""), "buy");
    assert_eq!(counted(), [(0, 0, 0.0), (1, 1, 100.0)]);

    let earlier_login = format!("&anonymous_id=tablet{}", on(1));
    track(&server, "owner", "login", &earlier_login);
    assert_eq!(server.participate("x", "guest", ""), "b");
    assert_eq!(counted(), [(0, 0, 0.0), (1, 1, 1.0)]);
}

#[test]
fn one_event_id_counts_once_whichever_ways_it_came() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    server.enrol("x", "ada", "a", &on(2));
    let sum = || figures(&server.report("x", ""), "buy")[0].2;

    let from_a_page = [("x-forwarded-for", "203.0.113.9")];
    let path = "/track?client_id=ada&event=buy&event_id=1&value=900";
    server.tracking.send("GET", path, &from_a_page, &[]).ok();
    assert_eq!(sum(), 900.0);
    server.convert("x", "ada", &format!("&kpi=buy&event_id=1&value=8{}", on(6)));
    assert_eq!(sum(), 8.0);
    track(
        &server,
        "ada",
        "buy",
        &format!("&event_id=1&value=4{}", on(5)),
    );
    assert_eq!(sum(), 4.0);
    let orders = "chunk=orders&client=id&kpi=buy&event_id=order";
    server.upload("x", orders, "id,buy,order\nada,2,1\n").ok();
    assert_eq!(sum(), 2.0);

    // The retry of an order from before the exposure is still that order.
    track(
        &server,
        "ada",
        "buy",
        &format!("&event_id=2&value=50{}", on(1)),
    );
    track(&server, "ada", "buy", "&event_id=2&value=50");
    assert_eq!(sum(), 2.0);
}

#[test]
fn a_condition_that_no_event_meets_leaves_its_kpi_empty() {
    let server = Server::start(Backend::Embedded);
    let paid = json!({"event": "buy", "where": {"plan": {"not": ["free"]}}});
    create(&server, "x", json!({"buy": {}, "paid": paid}));
    server.enrol("x", "ada", "a", &on(1));
    server.convert("x", "ada", "&kpi=buy&value=1");
    track(&server, "ada", "buy", "&value=10&prop.plan=free");
    let report = server.report("x", "");
    assert_eq!(figures(&report, "buy")[0], (1, 1, 11.0));
    assert_eq!(figures(&report, "paid")[0], (1, 1, 1.0));
}

#[test]
fn an_event_that_is_sent_after_a_winner_or_before_a_reset_does_not_count() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    let sum = || figures(&server.report("x", ""), "buy")[0].2;
    server.enrol("x", "ada", "a", "");
    track(&server, "ada", "buy", "&value=1");
    edit(&server, json!({"winner": "b"}));
    track(&server, "ada", "buy", "&value=10");
    assert_eq!(sum(), 1.0);

    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();
    server.enrol("x", "ada", "a", "");
    assert_eq!(sum(), 0.0);
}

fn an_archived_report_no_longer_follows_the_log(backend: Backend) {
    let server = Server::start(backend);
    two_devices(&server);
    track(
        &server,
        "other",
        "buy",
        &format!("&value=5&prop.size=L{}", on(1)),
    );
    track(
        &server,
        "other",
        "buy",
        &format!("&value=8&prop.size=L{}", on(6)),
    );
    let large = json!({"event": "buy", "where": {"size": ["L"]}});
    edit(&server, json!({"kpis": {"large": large}}));
    let before = server.report("x", "");
    assert_eq!(figures(&before, "large"), [(1, 1, 8.0), (1, 0, 0.0)]);

    edit(&server, json!({"status": "archived"}));
    track(&server, "other", "buy", &format!("&value=100{}", on(7)));
    identify(&server, "user", "other");
    for server in [&server, &restored(&server)] {
        let after = server.report("x", "");
        assert_eq!(after["kpis"], before["kpis"]);
        assert_eq!(after["saw_several"], 1);
        assert_verified(server);
    }
    let other_event = json!({"kpis": {"views": {"event": "view"}}});
    assert_eq!(
        server.api("PATCH", "/experiments/x", &other_event).status,
        409
    );
}

/// A page tells of an order, and the payment webhook confirms it.
fn order_twice(server: &Server, order: u32, from_the_page: &str, from_the_webhook: &str) {
    let path = format!("/track?client_id=ada&event=buy&event_id={order}{from_the_page}");
    let forwarded = [("x-forwarded-for", "203.0.113.9")];
    server.tracking.send("GET", &path, &forwarded, &[]).ok();
    track(
        server,
        "ada",
        "buy",
        &format!("&event_id={order}{from_the_webhook}"),
    );
}

#[test]
fn a_webhook_without_a_value_keeps_the_pages_unless_only_trusted_values_count() {
    let server = Server::start(Backend::Embedded);
    let trusted = json!({"event": "buy", "trusted_only": true});
    create(&server, "x", json!({"buy": {}, "trusted": trusted}));
    server.enrol("x", "ada", "a", &on(1));
    order_twice(&server, 1, "&value=30", "");
    for patch in [json!({}), json!({"status": "archived"})] {
        edit(&server, patch);
        let report = server.report("x", "");
        assert_eq!(figures(&report, "buy")[0], (1, 1, 30.0));
        assert_eq!(figures(&report, "trusted")[0], (1, 1, 0.0));
    }
}

#[test]
fn an_order_that_comes_twice_falls_on_one_side_of_a_condition() {
    let server = Server::start(Backend::Embedded);
    let kpis = json!({
        "pro": {"event": "buy", "where": {"plan": ["pro"]}},
        "others": {"event": "buy", "where": {"plan": {"not": ["pro"]}}},
    });
    create(&server, "x", kpis);
    server.enrol("x", "ada", "a", &on(1));
    order_twice(&server, 1, "&value=1&prop.plan=pro", "&value=1");
    order_twice(
        &server,
        2,
        "&value=2&prop.plan=pro",
        "&value=2&prop.plan=free",
    );
    order_twice(
        &server,
        3,
        "&value=4&prop.plan=free",
        "&value=4&prop.plan=pro",
    );
    order_twice(&server, 4, "&value=8", "&value=8");
    let report = server.report("x", "");
    assert_eq!(figures(&report, "pro")[0].2, 5.0);
    assert_eq!(figures(&report, "others")[0].2, 10.0);
}

#[test]
fn a_late_webhook_does_not_move_an_order_out_of_its_window() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {"window_hours": 24}}));
    let days_ago = |days: u32| format!("&age_seconds={}", days * 86_400);
    server.enrol("x", "ada", "a", &days_ago(3));
    order_twice(&server, 1, &days_ago(3), "&value=1");
    // This order came before the exposure, and the next has a time of its own.
    order_twice(&server, 2, &days_ago(4), "&value=2");
    order_twice(
        &server,
        3,
        &days_ago(3),
        &format!("&value=4{}", days_ago(1)),
    );
    let path = format!("/track?client_id=ada&event=buy&event_id=4{}", days_ago(4));
    let forwarded = [("x-forwarded-for", "203.0.113.9")];
    server.tracking.send("GET", &path, &forwarded, &[]).ok();
    server.convert("x", "ada", "&kpi=buy&event_id=4&value=8");
    for patch in [json!({}), json!({"status": "archived"})] {
        edit(&server, patch);
        assert_eq!(figures(&server.report("x", ""), "buy")[0], (1, 1, 1.0));
    }
}
