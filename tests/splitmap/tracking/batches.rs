//! Events that share a request or a store call, and what their JSON stands for.

use serde_json::{Value, json};

use crate::support::server::totals;
use crate::support::{Backend, Server};

fn post(server: &Server, events: impl ToString) -> Vec<Value> {
    let body = events.to_string();
    let answer = server
        .tracking
        .send("POST", "/events", &[], body.as_bytes());
    answer.ok()["results"].as_array().unwrap().clone()
}

#[test]
fn a_damaged_experiment_does_not_fail_those_that_share_its_call() {
    let server = Server::start(Backend::Redis);
    let names = ["before", "broken", "after"];
    for name in names {
        server.participate(name, "ada", "");
    }
    let (key, mut redis) = server.store.reach("e:broken:users");
    ::redis::cmd("SET")
        .arg(key)
        .arg("text")
        .exec(&mut redis)
        .unwrap();

    let events =
        names.map(|name| json!({"type": "participate", "experiment": name, "client_id": "bo"}));
    let results = post(&server, json!(events));

    assert_eq!(
        Vec::from_iter(results.iter().map(|result| &result["code"])),
        [200, 503, 200]
    );
    for name in ["before", "after"] {
        assert_eq!(server.report(name, "")["participants"], 2);
    }
}

#[test]
fn a_json_number_is_the_same_id_however_it_is_spelled() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "first", "");
    let cases = [
        ("3", "3"),
        ("3.0", "3"),
        ("30e-1", "3"),
        ("0.3E+1", "3"),
        ("3e2", "300"),
        ("100", "100"),
        ("10.50", "10.5"),
        ("-0.0", "0"),
        ("-25e-3", "-0.025"),
        ("0.0025e1", "0.025"),
        (
            "123456789012345678901234567890.0",
            "123456789012345678901234567890",
        ),
        ("1e99999999999", "1e99999999999"),
        (r#""3.0""#, "3.0"),
        (r#""\u00e5""#, "å"),
    ];
    for (sent, id) in cases {
        let event =
            format!(r#"[{{"type": "participate", "experiment": "x", "client_id": {sent}}}]"#);
        assert_eq!(post(&server, event)[0]["client_id"], id, "{sent}");
    }
}

#[test]
fn a_number_meets_a_condition_however_either_spells_it() {
    let server = Server::start(Backend::Embedded);
    let definition = json!({
        "name": "x", "alternatives": [{"name": "a"}, {"name": "b"}],
        "audience": {"seats": [3.0]}, "kpis": {"buy": {"where": {"items": [2]}}},
    });
    server.api("POST", "/experiments", &definition).ok();

    for (client, seats, items) in [("ada", json!(3), json!(2.0)), ("bo", json!(3.0), json!(2))] {
        let events = json!([
            {"type": "participate", "experiment": "x", "client_id": client, "attr": {"seats": seats}},
            {"type": "track", "event": "buy", "client_id": client, "prop": {"items": items}},
        ]);
        post(&server, events);
    }

    assert_eq!(totals(&server.report("x", ""), "buy").converters, 2);
}

#[test]
fn a_conversion_in_one_experiment_refuses_properties_and_one_in_all_keeps_them() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "");

    let refused = server.try_convert("x", "ada", "&kpi=buy&prop.plan=pro");
    assert_eq!(
        (refused.status, &refused.json()["parameter"]),
        (400, &json!("prop.plan"))
    );
    assert!(refused.text().contains("/track"));

    server.convert("_all", "ada", "&kpi=buy&prop.plan=pro");
    let events = server.api("GET", "/events", &Value::Null).ok();
    assert_eq!(events["events"][0]["properties"], json!(["plan"]));
}
