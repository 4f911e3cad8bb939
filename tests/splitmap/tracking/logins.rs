//! One alternative for one person, under each of their ids.

use serde_json::{Value, json};

use super::{arrive, sizes};
use crate::backup::Saved;
use crate::support::server::totals;
use crate::support::{Backend, Server, eventually};

on_every_store!(
    a_person_keeps_their_alternative_at_login_and_on_a_second_device,
    a_link_reaches_every_experiment_that_one_id_had_joined,
    aliases_outlast_a_restore_and_go_with_the_clients,
);

/// The alternative that an id has in an experiment, if it is a participant there.
fn own(server: &Server, experiment: &str, client: &str) -> Option<String> {
    let path = format!("/participate?experiment={experiment}&client_id={client}&prefetch=true");
    let answer = server.tracking.get(&path).ok();
    let name = answer["alternative"]["name"].as_str().unwrap().to_owned();
    (answer["participating"] == true).then_some(name)
}

fn a_person_keeps_their_alternative_at_login_and_on_a_second_device(backend: Backend) {
    let server = Server::start(backend);
    let mut expected = [0, 0];
    for number in 0..20 {
        let user = format!("user{number}");
        let phone = format!("phone{number}");
        let laptop = format!("laptop{number}");
        let first = server.participate("x", &phone, "");
        expected[usize::from(first == "b")] += 1;
        let later = [
            server.participate("x", &user, &format!("&anonymous_id={phone}")),
            server.participate("x", &user, ""),
            server.participate("x", &user, &format!("&anonymous_id={laptop}")),
            server.participate("x", &laptop, ""),
        ];
        assert_eq!(later, [&first; 4].map(String::clone));

        let order = "&value=5&event_id=order";
        assert_eq!(server.convert("x", &user, order)["repeated"], Value::Null);
        assert_eq!(server.convert("x", &laptop, order)["repeated"], true);
    }
    let report = server.report("x", "");
    assert_eq!(sizes(&report), expected);
    assert_eq!(totals(&report, "_default").sum, 100.0);
}

#[test]
fn a_conversion_finds_the_anonymous_id_and_another_user_of_the_device_is_another_participant() {
    let server = Server::start(Backend::Embedded);
    server.enrol("x", "kiosk", "b", "");
    let paid = server.convert("x", "ada", "&anonymous_id=kiosk&kpi=new");
    assert_eq!(paid["alternative"]["name"], "b");

    let stranger = server.try_convert("x", "bo", "&anonymous_id=kiosk");
    assert_eq!(stranger.status, 400);
    server.enrol("x", "bo", "a", "&anonymous_id=kiosk");
    let alternatives = ["kiosk", "ada", "bo"].map(|client| own(&server, "x", client).unwrap());
    assert_eq!(alternatives, ["b", "b", "a"]);
    let details = server.tracking.get("/experiments/x").ok();
    assert_eq!(details["total_participants"], 2);
}

#[test]
fn batches_and_open_feature_take_the_anonymous_id_and_a_prefetch_links_nobody() {
    let server = Server::start(Backend::Embedded);
    for device in ["d1", "d2", "d3"] {
        server.enrol("x", device, "b", "");
    }
    let post = |path, body: Value| {
        let body = body.to_string();
        server
            .tracking
            .send("POST", path, &[], body.as_bytes())
            .ok()
    };
    let looked = arrive(&server, "u3", "&anonymous_id=d3&prefetch=true");
    assert_eq!(looked["participating"], true);
    let event =
        json!({"type": "participate", "experiment": "x", "client_id": "u1", "anonymous_id": "d1"});
    post("/events", json!([event]));
    let context = json!({"targetingKey": "u2", "anonymous_id": "d2"});
    post("/ofrep/v1/evaluate/flags/x", json!({"context": context}));

    let found = ["u1", "u2", "u3"].map(|client| own(&server, "x", client));
    assert_eq!(found, [Some("b".into()), Some("b".into()), None]);
    assert_eq!(sizes(&server.report("x", "")), [0, 3]);

    let path = "/participate?experiment=x&client_id=u4&anonymous_id=undefined";
    assert_eq!(
        server.tracking.get(path).json()["parameter"],
        "anonymous_id"
    );
}

fn a_link_reaches_every_experiment_that_one_id_had_joined(backend: Backend) {
    let server = Server::start(backend);
    server.enrol("browser", "phone", "b", "");
    server.enrol("server", "ada", "a", "");
    server.enrol("both", "phone", "a", "");
    server.enrol("both", "ada", "b", "");
    server.enrol("neither", "bo", "a", "");
    let links = [
        "/identify?client_id=ada&anonymous_id=phone",
        "/track?event=login&client_id=ada&anonymous_id=laptop",
        "/participate?experiment=server&client_id=ada&anonymous_id=tablet",
    ];
    for path in links {
        server.tracking.get(path).ok();
    }
    eventually("the last link has reached both experiments", || {
        ["browser", "both"].map(|name| own(&server, name, "tablet").is_some()) == [true; 2]
    });
    let found = |experiment| {
        let ids = ["ada", "phone", "laptop", "tablet"];
        ids.map(|client| own(&server, experiment, client).unwrap_or("-".into()))
    };
    assert_eq!(found("browser"), ["b"; 4]);
    assert_eq!(found("server"), ["a"; 4]);
    assert_eq!(found("both"), ["b", "a", "b", "b"]);
    assert_eq!(found("neither"), ["-"; 4]);
    assert_eq!(sizes(&server.report("browser", "")), [0, 1]);
}

fn aliases_outlast_a_restore_and_go_with_the_clients(backend: Backend) {
    let mut server = Server::start(backend);
    for experiment in ["x", "reset", "archived", "deleted"] {
        server.enrol(experiment, "phone", "b", "&attr.plan=pro");
        server.participate(experiment, "ada", "&anonymous_id=phone");
    }
    server.enrol("x", "cy", "a", "&anonymous_id=tablet");

    let restored = Saved::of(&server).moved_from(backend);
    assert_eq!(own(&restored, "x", "ada").unwrap(), "b");
    assert_eq!(own(&restored, "x", "tablet").unwrap(), "a");
    restored.enrol("x", "bo", "a", "&anonymous_id=phone");
    assert_eq!(own(&restored, "x", "bo").unwrap(), "a");

    server.act("reset", "reset/", "");
    server.act("archived", "archive", "");
    let deleted = server.api("DELETE", "/experiments/deleted", &Value::Null);
    assert_eq!(deleted.status, 204);
    server.api("DELETE", "/client?id=ada", &Value::Null).ok();
    let verified = server.api("POST", "/verify", &Value::Null).ok();
    for experiment in verified["experiments"].as_array().unwrap() {
        assert_eq!(experiment["findings"], json!([]));
    }

    let dump = server.dump();
    let tables = dump.iter().filter(|(key, _)| key.ends_with(":aliases"));
    let kept: Vec<_> = tables
        .flat_map(|(key, ids)| {
            ids.keys()
                .map(move |id| format!("{key} {}", id.escape_ascii()))
        })
        .collect();
    assert_eq!(kept, ["e:x:aliases cy", "e:x:aliases tablet"]);
    let users: Vec<_> = dump["e:x:users"].keys().collect();
    assert_eq!(users, [b"cy"]);
}
