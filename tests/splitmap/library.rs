//! The KPI library, and the copies that experiments get from it.

use std::sync::Arc;

use serde_json::{Value, json};

use splitmap::storage::Timestamp;

use crate::backup::Saved;
use crate::backup::run::run_on;
use crate::support::http::Answer;
use crate::support::{Backend, Server, Store, assert_close};

on_every_store!(an_experiment_keeps_its_copy_whatever_happens_to_the_library);

fn save(server: &Server, name: &str, kpi: Value) -> Value {
    server.api("PUT", &format!("/kpis/{name}"), &kpi).ok()
}

fn create(server: &Server, name: &str, kpis: Value) -> Value {
    let alternatives = json!([{"name": "a"}, {"name": "b"}]);
    let body = json!({"name": name, "alternatives": alternatives, "kpis": kpis});
    server.api("POST", "/experiments", &body).ok()["kpis"].take()
}

fn kpis(server: &Server, experiment: &str) -> Value {
    let path = format!("/experiments/{experiment}");
    server.api("GET", &path, &Value::Null).ok()["kpis"].take()
}

fn an_experiment_keeps_its_copy_whatever_happens_to_the_library(backend: Backend) {
    let mut server = Server::start(backend);
    let revenue = json!({"event": "purchase", "minus": "refund", "description": "Net of refunds"});
    save(&server, "revenue", revenue);
    server.restart();
    let listed = server.api("GET", "/kpis", &Value::Null).ok();
    let shown = &listed["kpis"][0];
    assert_eq!(
        json!([
            shown["name"],
            shown["minus"],
            shown["description"],
            shown["default"]
        ]),
        json!(["revenue", "refund", "Net of refunds", false])
    );

    create(&server, "x", json!({"revenue": {}}));
    server.enrol("x", "ada", "a", "");
    server.convert("x", "ada", "&kpi=purchase&value=100");
    server.convert("x", "ada", "&kpi=refund&value=30");
    save(&server, "revenue", json!({"event": "payment"}));
    assert_eq!(
        server.api("DELETE", "/kpis/revenue", &Value::Null).status,
        204
    );
    assert_eq!(server.api("GET", "/kpis/revenue", &Value::Null).status, 404);

    let kpi = &server.report("x", "")["kpis"][0];
    assert_eq!(
        json!([
            kpi["name"],
            kpi["role"],
            kpi["alternatives"][0]["value"]["estimate"]
        ]),
        json!(["revenue", "primary", 70.0])
    );
}

#[test]
fn settings_go_on_top_of_the_librarys_unless_they_say_what_to_measure() {
    let server = Server::start(Backend::Embedded);
    let latency =
        json!({"event": "load", "metric": "quantile", "quantile": 0.95, "direction": "lower"});
    save(&server, "latency", latency);
    let fields = |kpis: Value| {
        let kpi = &kpis["latency"];
        json!([
            kpi["event"],
            kpi["quantile"],
            kpi["direction"],
            kpi["margin"]
        ])
    };
    let on_top = create(&server, "x", json!({"latency": {"margin": 0.05}}));
    assert_eq!(fields(on_top), json!(["load", 0.95, "lower", 0.05]));
    let own = create(&server, "y", json!({"latency": {"metric": "value"}}));
    assert_eq!(fields(own), json!([null, null, "higher", null]));

    for (name, has_conversions, event) in
        [("later", false, json!("load")), ("sent", true, Value::Null)]
    {
        create(&server, name, json!({}));
        if has_conversions {
            server.enrol(name, "ada", "a", "");
            server.convert(name, "ada", "&kpi=latency&value=200");
        }
        let patch = json!({"kpis": {"latency": {"role": "primary"}}});
        server
            .api("PATCH", &format!("/experiments/{name}"), &patch)
            .ok();
        assert_eq!(kpis(&server, name)["latency"]["event"], event);
    }
}

#[test]
fn every_new_experiment_gets_the_default_kpis_however_it_is_created() {
    let server = Server::start(Backend::Embedded);
    create(&server, "earlier", json!({}));
    save(
        &server,
        "errors",
        json!({"role": "guardrail", "direction": "lower", "default": true}),
    );
    save(&server, "other", json!({}));

    let created = create(&server, "by-api", json!({"signup": {}}));
    assert_eq!(created["signup"]["role"], "primary");
    server.participate("by-request", "ada", "");
    let path = "/api/v1/experiments/by-file/deliveries?chunk=all&client=id&alternative=arm&control=a&kpi=bought";
    let file = b"id,arm,bought\n1,a,1\n2,b,0\n";
    server.dashboard.send("POST", path, &[], file).ok();
    assert_eq!(kpis(&server, "by-file")["bought"]["role"], "primary");
    for name in ["by-api", "by-request", "by-file"] {
        let kpis = kpis(&server, name);
        assert_eq!(
            json!([kpis["errors"]["role"], kpis["other"]]),
            json!(["guardrail", null]),
            "{name}"
        );
    }
    assert_eq!(kpis(&server, "earlier"), json!({}));
}

#[test]
fn replacing_or_deleting_a_kpi_needs_its_etag() {
    let server = Server::start(Backend::Embedded);
    let send = |method: &str, etag: Option<&str>, body: &Value| -> Answer {
        let headers: Vec<_> = etag.map(|etag| ("if-match", etag)).into_iter().collect();
        let body = body.to_string();
        server
            .dashboard
            .send(method, "/api/v1/kpis/k", &headers, body.as_bytes())
    };
    let added = send("PUT", None, &json!({}));
    assert_eq!(added.status, 201);
    let first = added.header("etag");
    assert_eq!(send("PUT", None, &json!({})).status, 428);
    assert_eq!(send("DELETE", None, &json!({})).status, 428);
    let replaced = send("PUT", Some(first), &added.json());
    assert_eq!(replaced.status, 200);
    assert_eq!(send("PUT", Some(first), &json!({})).status, 412);
    assert_eq!(send("DELETE", Some(first), &json!({})).status, 412);
    assert_eq!(
        send("DELETE", Some(replaced.header("etag")), &json!({})).status,
        204
    );
    assert_eq!(send("PUT", Some(first), &json!({})).status, 412);
}

#[test]
fn a_kpi_that_cannot_work_is_refused_by_its_field_and_not_stored() {
    let server = Server::start(Backend::Embedded);
    for (kpi, field) in [
        (json!({"metric": "ratio"}), "per"),
        (json!({"metrik": "rate"}), "metrik"),
        (json!({"default": "yes"}), "default"),
        (json!({"description": "x".repeat(5000)}), "description"),
    ] {
        let answer = server.api("PUT", "/kpis/k", &kpi);
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (400, &json!(field))
        );
    }
    assert_eq!(server.api("PUT", "/kpis/a:b", &json!({})).status, 400);
    assert_eq!(
        server.api("GET", "/kpis", &Value::Null).ok(),
        json!({"kpis": []})
    );

    for place in 0..25 {
        save(&server, &format!("k{place}"), json!({"default": true}));
    }
    assert_eq!(
        server
            .api("PUT", "/kpis/k25", &json!({"default": true}))
            .status,
        409
    );
}

#[test]
fn a_backup_carries_the_library() {
    let server = Server::start(Backend::Embedded);
    let mut saved = save(
        &server,
        "revenue",
        json!({"event": "purchase", "default": true}),
    );
    let backup = Saved::of(&server);
    let store = Store::new(Backend::Embedded);
    run_on(&store, &["restore", &backup.path]).ok();
    let restored = Server::on(Arc::new(store), &[], &[]);
    let found = restored.api("GET", "/kpis/revenue", &Value::Null).ok();
    saved["etag"] = found["etag"].clone();
    assert_eq!(found, saved);
}

#[test]
fn the_planner_measures_its_baseline_from_tracked_events() {
    let server = Server::start(Backend::Embedded);
    let post = |events: Vec<Value>| {
        let body = json!(events).to_string();
        server
            .tracking
            .send("POST", "/events", &[], body.as_bytes())
            .ok()
    };
    let now = Timestamp::now().epoch();
    let event = |client: String, event: &str, value: Option<f64>, days_ago: i64| {
        let time = Timestamp::from_epoch(now - days_ago * 86_400 - 60);
        json!({"type": "track", "client_id": client, "event": event, "value": value, "datetime": time})
    };
    let plan = |query: &str| server.api("GET", &format!("/plan?lift=0.1&{query}"), &Value::Null);

    // Of 200 visitors in ten days, 20 log in and spend 50. One purchase is too old to count.
    let mut purchases = vec![event("old".into(), "purchase", Some(900.0), 40)];
    purchases.extend((0..20).map(|place| event(format!("user{place}"), "purchase", Some(50.0), 0)));
    post(purchases);
    assert!(
        plan("kpi=purchase")
            .text()
            .contains("track an event that all visitors have")
    );
    post(
        (0..200)
            .map(|place| event(format!("device{place}"), "visit", None, place % 10))
            .collect(),
    );
    let login = |place| json!({"type": "identify", "client_id": format!("user{place}"), "anonymous_id": format!("device{place}")});
    post((0..20).map(login).collect());

    let revenue = plan("kpi=purchase").ok();
    let found = &revenue["baseline"];
    assert_eq!(
        json!([
            found["metric"],
            found["mean"],
            found["people"],
            found["days"],
            found["daily_participants"]
        ]),
        json!(["value", 5.0, 200, 10, 20.0])
    );
    assert_close(&found["stddev"], (45_000.0_f64 / 199.0).sqrt(), 1e-9);

    save(
        &server,
        "bought",
        json!({"event": "purchase", "metric": "rate"}),
    );
    let typed = plan("baseline=0.1&daily_participants=20").ok();
    assert_eq!(
        plan("kpi=bought&among=visit").ok()["planned"],
        typed["planned"]
    );
    for (query, parameter) in [("kpi=purchsae", "kpi"), ("kpi=bought&among=vist", "among")] {
        assert_eq!(plan(query).json()["parameter"], parameter);
    }
}
