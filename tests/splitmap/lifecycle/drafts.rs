//! Drafts, the check before launch, and copies.

use serde_json::json;

use super::calls::{assert_refused, count, counted, create, crowd, edit, get, reset, shown, visit};
use crate::support::{Backend, Server};

on_every_store!(a_draft_serves_control_and_records_nothing_until_it_is_launched);

fn a_draft_serves_control_and_records_nothing_until_it_is_launched(backend: Backend) {
    let server = Server::start(backend);
    create(&server, "x", json!({"status": "draft"}));
    assert_eq!(count(&crowd(&server, "x", 20), &shown("a")), 20);
    let forced = "&force=b&record_force=true";
    assert_eq!(visit(&server, "x", "ada", forced), shown("b"));
    assert_eq!(server.try_convert("x", "ada", "").status, 400);
    let context = br#"{"context": {"targetingKey": "ada"}}"#;
    let flag = server
        .tracking
        .send("POST", "/ofrep/v1/evaluate/flags/x", &[], context)
        .ok();
    assert_eq!(
        json!([flag["value"], flag["reason"]]),
        json!(["a", "DISABLED"])
    );
    assert_eq!(server.report("x", "")["participants"], 0);
    assert_refused(edit(&server, "x", json!({"winner": "b"})), 400, "launch it");

    let weighted = json!([{"name": "a", "weight": 1}, {"name": "b", "weight": 9}]);
    let launch = json!({"alternatives": weighted, "status": "running"});
    edit(&server, "x", launch).ok();
    let kept = format!("{forced}&age_seconds=3600");
    assert_eq!(visit(&server, "x", "ada", &kept), shown("b"));
    assert_eq!(server.report("x", "")["participants"], 0);
    assert_eq!(visit(&server, "x", "ada", forced), counted("b"));
    assert_refused(
        edit(&server, "x", json!({"status": "draft"})),
        409,
        "pause it",
    );
}

#[test]
fn a_call_that_waited_through_a_pause_or_a_reset_enters_nobody() {
    let server = Server::start(Backend::Embedded);
    let only_b = json!([{"name": "a", "weight": 0}, {"name": "b", "weight": 1}]);
    create(&server, "x", json!({"alternatives": only_b}));
    let waited = |client| visit(&server, "x", client, "&age_seconds=3600");
    assert_eq!(waited("ada"), counted("b"));

    for status in ["paused", "running"] {
        edit(&server, "x", json!({"status": status})).ok();
    }
    assert_eq!([waited("ada"), waited("bo")], [counted("b"), shown("a")]);
    reset(&server, "x", "").ok();
    assert_eq!(waited("ada"), shown("a"));
    assert_eq!(server.report("x", "")["participants"], 0);
}

#[test]
fn the_check_before_launch_asks_for_a_primary_kpi_a_plan_and_its_events() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"status": "draft"}));
    let failing = || {
        let checks = get(&server, "/experiments/x/checks");
        let all = checks["checks"].as_array().unwrap().iter();
        let failed = all.filter(|check| check["passed"] == false);
        let codes: Vec<_> = failed.map(|check| check["code"].clone()).collect();
        assert_eq!(checks["ready"], codes.is_empty());
        codes
    };
    assert_eq!(failing(), ["primary_kpi", "plan", "events"]);

    let kpis = json!({"pro": {"event": "buy", "where": {"plan": ["pro"]}}});
    edit(&server, "x", json!({"kpis": kpis, "planned_size": 1000})).ok();
    let track = |more| {
        server
            .tracking
            .get(&format!("/track?client_id=ada&event=buy{more}"))
            .ok()
    };
    assert_eq!(failing(), ["events"]);
    track("&datetime=2020-01-01");
    assert_eq!(failing(), ["events"]);
    track("");
    let events = &get(&server, "/experiments/x/checks")["checks"][2];
    assert_eq!(
        events["detail"],
        "No “buy” event has had the property “plan”."
    );
    track("&prop.plan=free");
    assert!(failing().is_empty());
}

#[test]
fn a_copy_is_a_draft_with_the_settings_and_nothing_of_the_run() {
    let server = Server::start(Backend::Embedded);
    let alternatives = json!([{"name": "a"}, {"name": "b"}, {"name": "c", "stopped": true}]);
    let settings = json!({
        "alternatives": alternatives, "audience": {"country": ["SE"]}, "kpis": {"buy": {"cap": 0.99}}, "layer": "cart",
    });
    create(&server, "x", settings);
    visit(&server, "x", "ada", "&attr.country=SE");
    let original = edit(
        &server,
        "x",
        json!({"winner": "b", "learned": "Bolder sells."}),
    )
    .ok();

    let copy = |body| server.api("POST", "/experiments/x/copy", &body);
    assert_refused(copy(json!({})), 400, "name");
    assert_refused(copy(json!({"name": "x"})), 409, "already");
    assert_refused(copy(json!({"name": "y"})), 409, "layer_share");
    let copied = copy(json!({"name": "y", "layer": null})).ok();
    assert_eq!(
        json!([
            copied["status"],
            copied["winner"],
            copied["learned"],
            copied["alternatives"][2]["stopped"]
        ]),
        json!(["draft", null, "", false])
    );
    assert_eq!(
        [&copied["audience"], &copied["kpis"]],
        [&original["audience"], &original["kpis"]]
    );
    assert_eq!(server.report("y", "")["participants"], 0);
}
