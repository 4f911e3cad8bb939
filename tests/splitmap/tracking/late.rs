//! Participations that come out of order, and calls that have waited.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::support::keys::{Rollup, rollups};
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(the_earliest_dated_participation_is_the_exposure);

fn enrolment(server: &Server, client: &str) -> Value {
    let path = format!("/client?id={client}");
    server.api("GET", &path, &Value::Null).ok()["experiments"][0].take()
}

fn the_earliest_dated_participation_is_the_exposure(backend: Backend) {
    let mut server = Server::start(backend);
    server.enrol("x", "bo", "a", "&datetime=2024-03-05");
    server.enrol(
        "x",
        "ada",
        "b",
        "&attr.plan=pro&datetime=2024-03-05T10:00:00Z",
    );
    server.convert("x", "ada", "&datetime=2024-01-01");
    server.wait_for_fold();
    assert_eq!(totals(&server.report("x", ""), "_default").converters, 0);
    for time in [
        "2024-02-01",
        "2023-12-31T23:00:00Z",
        "2023-12-31T22:00:00Z",
        "2024-04-01",
    ] {
        server.enrol("x", "ada", "a", &format!("&attr.plan=free&datetime={time}"));
    }

    for _ in ["in the journal", "folded"] {
        let ada = enrolment(&server, "ada");
        assert_eq!(ada["exposed_at"], "2023-12-31T22:00:00Z");
        assert_eq!(ada["alternative"], "b");
        assert_eq!(ada["attributes"], json!({"plan": "pro"}));
        let december = totals(
            &server.report("x", "to=2023-12-31&segment=plan:pro"),
            "_default",
        );
        assert_eq!((december.participants, december.converters), (1, 1));
        let listed = |days| {
            let path = format!("/experiments/x/participants?{days}");
            server.api("GET", &path, &Value::Null).ok()["total"].take()
        };
        assert_eq!([listed("to=2023-12-31"), listed("from=2024-01-01")], [1, 1]);
        server.wait_for_fold();
    }

    let verified = server.api("POST", "/verify", &Value::Null).ok();
    assert_eq!(verified["experiments"][0]["findings"], json!([]));
    let keys = rollups(&server.dump(), "x");
    let of_b: Vec<_> = keys.keys().filter(|key| key.starts_with("p:E:b")).collect();
    let expected = [
        "p:E:b:2023",
        "p:E:b:2023-12",
        "p:E:b:2023-12-31",
        "p:E:b:all",
    ];
    assert_eq!(of_b, expected);
    let bo = Rollup::Clients(BTreeSet::from(["bo".into()]));
    assert_eq!(keys["p:E:_all:2024"], bo);
}

#[test]
fn any_caller_dates_a_call_by_its_age_and_an_exposure_only_moves_earlier() {
    let server = Server::start(Backend::Embedded);
    let public = |path: &str| {
        let from_a_proxy = [("x-forwarded-for", "192.0.2.1")];
        server.tracking.send("GET", path, &from_a_proxy, &[])
    };
    let visit = "/participate?experiment=x&alternatives=a&alternatives=b&client_id=ada";
    let hours_ago = |time: &Value| {
        let time = DateTime::parse_from_rfc3339(time.as_str().unwrap()).unwrap();
        (Utc::now() - time.to_utc()).num_hours()
    };
    public(&format!("{visit}&age_seconds=7200")).ok();
    public("/convert?experiment=x&client_id=ada&age_seconds=3600").ok();
    public(&format!("{visit}&age_seconds=60")).ok();
    let ada = enrolment(&server, "ada");
    assert_eq!(hours_ago(&ada["exposed_at"]), 2);
    assert_eq!(hours_ago(&ada["conversions"][0]["at"]), 1);

    public(&format!("{visit}&age_seconds=36000")).ok();
    assert_eq!(hours_ago(&enrolment(&server, "ada")["exposed_at"]), 10);

    // The exposure was held up on its way, and the purchase was sent again with its true age.
    server.participate("x", "bo", "");
    public("/convert?experiment=x&client_id=bo&age_seconds=300").ok();
    assert_eq!(totals(&server.report("x", ""), "_default").converters, 2);

    let too_old = public(&format!("{visit}&age_seconds=604801"));
    assert_eq!(too_old.json()["parameter"], "age_seconds");
}
