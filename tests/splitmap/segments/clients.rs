//! Looking a client up, correcting them, and releasing them by archiving.

use serde_json::{Value, json};

use super::{activate, ask, assert_verified, client, correct, crowd, deliver, each};
use crate::support::{Backend, Server, eventually, in_parallel};

on_every_store!(
    a_lookup_shows_each_experiment_with_attributes_and_conversions,
    a_correction_moves_a_client_between_segments,
    a_correction_to_the_same_value_writes_nothing,
    a_correction_survives_a_redelivery_and_a_rollback,
    corrections_at_once_leave_each_client_in_one_segment,
    archiving_releases_the_client_ids_and_keeps_every_report,
);

pub(super) const PEOPLE: &str = "alternative=arm&control=a&client=id&attribute=country";

/// Each country's participants.
fn countries(server: &Server) -> Value {
    let segments = &ask(server, "breakdown?by=country").ok()["segments"];
    json!([
        each(segments, "/value"),
        each(segments, "/report/participants")
    ])
}

fn a_lookup_shows_each_experiment_with_attributes_and_conversions(backend: Backend) {
    let server = Server::start(backend);
    let id = "ada+1@example.com/å";
    server.enrol(
        "x",
        "bo",
        "a",
        "&attr.country=NO&datetime=2026-03-02T09:00:00Z",
    );
    server.enrol(
        "x",
        id,
        "b",
        "&attr.country=SE&datetime=2026-03-02T09:00:00Z",
    );
    server.convert("x", id, "&kpi=buy&value=19.9&datetime=2026-03-04T10:00:00Z");
    server.convert("x", "bo", "&kpi=buy");
    server.participate("y", id, "&traffic_fraction=0.000000001");
    server.participate("z", "bo", "");
    deliver(
        &server,
        "march",
        "client=id&time=day&kpi=call",
        &format!("id,day,call\n{id},2026-03-03,yes\n"),
    );

    let expected = json!({"client_id": id, "linked_ids": 0, "event_count": 0, "events": [], "experiments": [
        {
            "experiment": "x", "status": "running", "standing": "participant", "alternative": "b",
            "excluded": false, "meets_exclude": false, "saw_several": false,
            "exposed_at": "2026-03-02T09:00:00Z", "attributes": {"country": "SE"}, "conversion_count": 2,
            "conversions": [
                {"kpi": "call", "at": "2026-03-03", "value": null, "chunk": "march"},
                {"kpi": "buy", "at": "2026-03-04T10:00:00Z", "value": 19.9, "chunk": null},
            ],
        },
        {
            "experiment": "y", "status": "running", "standing": "excluded", "alternative": null,
            "excluded": false, "meets_exclude": false, "saw_several": false,
            "exposed_at": null, "attributes": {}, "conversion_count": 0, "conversions": [],
        },
    ]});
    assert_eq!(client(&server, "GET", id), expected);
    assert_eq!(client(&server, "GET", "stranger")["experiments"], json!([]));
}

fn a_correction_moves_a_client_between_segments(backend: Backend) {
    // Everything is still in the journal.
    let server = Server::with(backend, &["--fold-ms", "3600000"], &[]);
    for experiment in ["x", "y"] {
        server.participate(experiment, "ada", "&attr.country=SE&attr.plan=free");
    }
    server.participate("z", "ada", "");
    server.participate("x", "bo", "&attr.country=SE");
    server.participate("x", "cy", "");
    assert_eq!(
        each(&client(&server, "GET", "ada")["experiments"], "/attributes")[0]["plan"],
        "free"
    );

    let ada = correct(&server, "ada", json!({"country": "NO", "plan": null})).ok();
    assert_eq!(
        each(&ada["experiments"], "/attributes"),
        json!([{"country": "NO"}, {"country": "NO"}, {}])
    );
    assert_eq!(countries(&server), json!([["NO", "SE", null], [1, 1, 1]]));
    correct(&server, "cy", json!({"country": "NO"})).ok();
    assert_eq!(countries(&server), json!([["NO", "SE"], [2, 1]]));
    let ada = server
        .api(
            "PATCH",
            "/client?id=ada&experiment=y",
            &json!({"attributes": {"country": "DK"}}),
        )
        .ok();
    assert_eq!(
        each(&ada["experiments"], "/attributes"),
        json!([{"country": "NO"}, {"country": "DK"}, {}])
    );
    assert_verified(&server);
}

fn a_correction_to_the_same_value_writes_nothing(backend: Backend) {
    let mut server = Server::start(backend);
    server.participate("x", "ada", "&attr.country=SE");
    server.participate("x", "bo", "&attr.plan=free");
    let before = server.dump();

    correct(&server, "ada", json!({"country": "SE", "plan": null})).ok();
    assert_eq!(server.dump(), before);
}

fn a_correction_survives_a_redelivery_and_a_rollback(backend: Backend) {
    let server = Server::start(backend);
    let first = deliver(
        &server,
        "all",
        PEOPLE,
        "id,arm,country\nada,a,SE\nbo,b,SE\n",
    );
    correct(&server, "ada", json!({"country": "FI"})).ok();
    correct(&server, "ada", json!({"country": "NO"})).ok();

    deliver(
        &server,
        "all",
        PEOPLE,
        "id,arm,country\nbo,b,DK\nada,a,DK\n",
    );
    assert_eq!(countries(&server), json!([["DK", "NO"], [1, 1]]));
    deliver(&server, "all", PEOPLE, "id,arm,country\nbo,b,DK\ncy,a,DK\n");
    assert_eq!(countries(&server), json!([["DK"], [2]]));
    assert_eq!(
        client(&server, "GET", "ada")["experiments"][0]["standing"],
        "not_counted"
    );
    activate(&server, "all", &first);
    assert_eq!(countries(&server), json!([["NO", "SE"], [1, 1]]));
}

fn corrections_at_once_leave_each_client_in_one_segment(backend: Backend) {
    let server = Server::start(backend);
    crowd(&server, 4, |_| json!({"country": "SE"}));
    in_parallel(6, &Vec::from_iter(0..24), |number| {
        correct(
            &server,
            &format!("client-{}", number % 4),
            json!({"country": format!("C{}", number % 5)}),
        )
        .ok();
        let segments = &ask(&server, "breakdown?by=country").ok()["segments"];
        assert!(
            !each(segments, "/kind").to_string().contains("unknown"),
            "{}",
            each(segments, "/value")
        );
    });

    let any = "participants?segment=country:SE";
    let totals = (0..5).map(|number| {
        ask(&server, &format!("{any}&segment=country:C{number}")).ok()["total"].as_u64()
    });
    assert_eq!(totals.sum::<Option<u64>>(), Some(4));
    assert_verified(&server);
}

#[test]
fn a_bad_correction_changes_nothing() {
    let server = Server::start(Backend::Embedded);
    server.participate("x", "ada", "&attr.country=SE");

    let misspelled = correct(&server, "ada", json!({"country": "NO", "contry": "NO"}));
    assert_eq!(
        (misspelled.status, &misspelled.json()["parameter"]),
        (400, &json!("attributes.contry"))
    );
    for bad in [
        json!({"country": "N".repeat(257)}),
        json!({"country": ["NO"]}),
        json!({"a:b": "NO"}),
        json!("NO"),
    ] {
        assert_eq!(correct(&server, "ada", bad).status, 400);
    }
    assert_eq!(correct(&server, "", json!({"country": "NO"})).status, 400);
    assert_eq!(
        correct(&server, "stranger", json!({"country": "NO"})).status,
        404
    );
    assert_eq!(countries(&server), json!([["SE"], [1]]));
}

fn archiving_releases_the_client_ids_and_keeps_every_report(backend: Backend) {
    let mut server = Server::with(backend, &["--fold-ms", "1000"], &[]);
    crowd(
        &server,
        100_000,
        |number| json!({"country": (["SE", "NO", "DK"][number % 3])}),
    );
    server.convert("x", "client-3", "&kpi=buy&value=20&event_id=1");
    let questions = [
        "report",
        "report?segment=country:SE",
        "breakdown?by=country",
        "funnel?step=buy",
        "delays",
    ];
    let answers = |server: &Server| questions.map(|question| ask(server, question).ok());
    let mut before = answers(&server);
    let memory = |server: &Server| {
        let mut redis = ::redis::Client::open(&*server.store.location).unwrap();
        let info: ::redis::InfoDict = ::redis::cmd("INFO")
            .arg("memory")
            .query(&mut redis)
            .unwrap();
        info.get::<u64>("used_memory").unwrap()
    };
    let held = (backend == Backend::Redis).then(|| memory(&server));

    server
        .api("PATCH", "/experiments/x", &json!({"status": "archived"}))
        .ok();
    for id in ["client-4", "newcomer"] {
        server.participate("x", id, "&attr.country=SE");
        server.try_convert("x", id, "&kpi=buy&value=5");
    }

    // Only the advice changes, since an archived experiment cannot keep running.
    let after = answers(&server);
    assert_eq!(after[0]["recommendation"]["action"], "keep_control");
    before[0]["recommendation"] = after[0]["recommendation"].clone();
    assert_eq!(after, before);
    if let Some(held) = held {
        eventually("Redis has freed 50 bytes a client", || {
            memory(&server) + 5_000_000 < held
        });
    }
    assert_eq!(
        super::erasure::traces(&server.dump(), &["client-", "newcomer"]),
        [""; 0]
    );
    server.restart();
    assert_eq!(answers(&server), before);
    assert_eq!(client(&server, "GET", "client-3")["experiments"], json!([]));
    let listed = ask(&server, "participants?limit=1").ok();
    assert_eq!(
        listed["participants"],
        json!([{"client_id": null, "alternative": "a"}])
    );
}
