//! Nobody's requests can take the names of KPIs and attributes that the team needs.

use serde_json::{Value, json};

use super::public;
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(public_callers_share_half_of_each_table,);

const DROPPED: &str = r#"dropped_attributes_total{reason="no_room"}"#;

fn with_x(backend: Backend, mut definition: Value) -> Server {
    let server = Server::start(backend);
    definition["name"] = "x".into();
    definition["alternatives"] = json!([{"name": "a"}, {"name": "b"}]);
    server.api("POST", "/experiments", &definition).ok();
    server
}

/// 32 attributes and 100 covariates, whose names start with `stem`.
fn flood(stem: &str) -> String {
    let attributes = (0..32).map(|number| format!("&attr.{stem}{number}=1"));
    attributes
        .chain((0..100).map(|number| format!("&pre.{stem}{number}=1")))
        .collect()
}

#[track_caller]
fn enter_from_a_page(server: &Server, client: &str, more: &str) {
    let answer = public(
        server,
        &format!("/participate?experiment=x&client_id={client}{more}"),
    );
    assert_eq!(answer.ok()["participating"], true);
}

fn convert_from_a_page(server: &Server, more: &str) -> u16 {
    public(
        server,
        &format!("/convert?experiment=x&client_id=ada{more}"),
    )
    .status
}

#[test]
fn declared_names_have_places_kept_for_them() {
    let server = with_x(
        Backend::Embedded,
        json!({"kpis": {"buy": {}, "refund": {}}, "attributes": ["country"]}),
    );
    server.participate("x", "flood", &flood("junk"));
    assert_eq!(server.metric(DROPPED), 3.0);

    let path = "/api/v1/experiments/x/deliveries?chunk=orders&client=user&kpi=other";
    let delivery = server
        .dashboard
        .send("POST", path, &[], b"user,other\nflood,5\n");
    assert!(
        delivery.status == 400 && delivery.text().contains("kept for"),
        "{}",
        delivery.text()
    );

    enter_from_a_page(
        &server,
        "ada",
        "&attr.country=SE&attr.device=phone&pre.refund=2",
    );

    assert_eq!(
        ["&kpi=buy", "&kpi=refund"].map(|kpi| convert_from_a_page(&server, kpi)),
        [200, 200]
    );
    assert_eq!(server.try_convert("x", "ada", "&kpi=other").status, 400);
    let swedes = totals(&server.report("x", "segment=country:SE"), "buy");
    assert_eq!(
        (
            swedes.participants,
            swedes.converters,
            server.metric(DROPPED)
        ),
        (1, 1, 4.0)
    );
}

fn public_callers_share_half_of_each_table(backend: Backend) {
    let server = with_x(backend, json!({}));
    server.participate("x", "first", "&attr.ours=1&pre.ours=1");

    enter_from_a_page(&server, "ada", &flood("junk"));
    assert_eq!(server.metric(DROPPED), 16.0 + 50.0);
    enter_from_a_page(&server, "bob", "&attr.junk15=1&attr.more=1&attr.ours=1");
    assert_eq!(server.metric(DROPPED), 67.0);

    let kpis = ["&kpi=junk49", "&kpi=junk50", "&kpi=ours", ""];
    assert_eq!(
        kpis.map(|kpi| convert_from_a_page(&server, kpi)),
        [200, 400, 200, 200]
    );
    // With `ours` and the unnamed KPI, that leaves the team 15 attributes and 48 KPIs.
    server.participate("x", "cy", &flood("team"));
    assert_eq!(server.metric(DROPPED), 67.0 + 17.0 + 52.0);
    assert_eq!(server.report("x", "segment=team14:1")["participants"], 1);
}

#[test]
fn declaring_a_name_takes_it_out_of_the_publics_share() {
    let server = with_x(Backend::Embedded, json!({}));
    enter_from_a_page(&server, "ada", &flood("junk"));
    let refusal = public(&server, "/convert?experiment=x&client_id=ada&kpi=buy");
    assert!(
        refusal.status == 400 && refusal.text().contains("declare"),
        "{}",
        refusal.text()
    );

    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"kpis": {"buy": {}, "junk0": {}}}),
        )
        .ok();

    let kpis = ["&kpi=buy", "&kpi=new", "&kpi=newer"];
    assert_eq!(
        kpis.map(|kpi| convert_from_a_page(&server, kpi)),
        [200, 200, 400]
    );
}
