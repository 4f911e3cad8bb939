//! Leaving participants out of reports: one by one, and by their attributes.

use serde_json::{Value, json};

use super::clients::PEOPLE;
use super::{activate, ask, assert_verified, client, correct, deliver, each, restored};
use crate::support::http::{Answer, escape};
use crate::support::server::totals;
use crate::support::{Backend, Server};

on_every_store!(
    an_excluded_client_leaves_reports_and_can_come_back,
    an_exclusion_outlasts_all_but_a_reset,
    exclusions_follow_deliveries_and_rollbacks,
    a_condition_leaves_out_those_who_meet_every_entry,
    erasure_does_not_bring_back_those_whom_a_condition_left_out,
);

/// Each orders another power of two, so a sum tells who counts. Nothing is folded unless something needs it.
fn shop(backend: Backend) -> Server {
    let server = Server::with(backend, &["--fold-ms", "3600000"], &[]);
    let people = [
        ("ada", "a", "&attr.country=SE&attr.plan=free&attr.age=9"),
        ("bo", "b", "&attr.country=SE&attr.plan=paid&attr.age=18"),
        ("cy", "a", "&attr.country=NO&attr.age=70"),
        ("di", "b", ""),
    ];
    for (number, (id, alternative, attributes)) in people.into_iter().enumerate() {
        server.enrol("x", id, alternative, attributes);
        server.convert("x", id, &format!("&kpi=buy&value={}", 1 << number));
    }
    server
}

#[track_caller]
fn exclude(server: &Server, query: &str, excluded: bool) -> Value {
    server
        .api(
            "PATCH",
            &format!("/client?id={query}"),
            &json!({"excluded": excluded}),
        )
        .ok()
}

fn set_condition(server: &Server, condition: &Value) -> Answer {
    server
        .api("PATCH", "/experiments/x", &json!({"exclude": null}))
        .ok();
    server.api("PATCH", "/experiments/x", &json!({"exclude": condition}))
}

/// The sum of the orders that count, and how many participants are excluded.
#[track_caller]
fn counted(server: &Server) -> (f64, u64) {
    let report = server.report("x", "");
    (
        totals(&report, "buy").sum,
        report["excluded"].as_u64().unwrap(),
    )
}

fn an_excluded_client_leaves_reports_and_can_come_back(backend: Backend) {
    let server = shop(backend);
    server.enrol("y", "bo", "a", "");
    let sixpack = || server.dashboard.get("/experiments/x.json").ok();
    let before = (server.report("x", ""), sixpack());

    let record = exclude(&server, "bo&experiment=x", true);

    let listed = ask(&server, "participants?limit=2").ok();
    let expected = json!([{"client_id": "ada", "alternative": "a"}, {"client_id": "bo", "alternative": "b", "excluded": true}]);
    assert_eq!(listed["participants"], expected);
    assert_eq!(
        each(&record["experiments"], "/excluded"),
        json!([true, false])
    );
    assert_eq!(counted(&server), (13.0, 1));
    assert_eq!(ask(&server, "breakdown?by=country").ok()["participants"], 3);
    assert_eq!(
        (sixpack(), server.participate("x", "bo", "")),
        (before.1, "b".into())
    );
    assert!(
        server
            .dashboard
            .get("/experiments/x/")
            .text()
            .contains("leave out 1 excluded participant.")
    );
    let csv = ask(&server, "report.csv").text();
    let mut lines = csv.lines().map(|line| line.rsplit(','));
    let (header, first) = (lines.next().unwrap(), lines.next().unwrap());
    let mut cells = header.zip(first);
    assert_eq!(
        cells.find(|&(name, _)| name == "excluded"),
        Some(("excluded", "1"))
    );
    assert!(
        server
            .dashboard
            .get("/client?id=bo")
            .text()
            .contains("Include again")
    );

    assert_eq!(
        server
            .dashboard
            .post_form("/client/exclude?id=bo", "experiment=x&excluded=false")
            .status,
        303
    );
    assert_eq!(server.report("x", ""), before.0);
    assert_eq!(
        each(&exclude(&server, "bo", true)["experiments"], "/excluded"),
        json!([true, true])
    );
    let status = |id, body| {
        server
            .api("PATCH", &format!("/client?id={id}"), &body)
            .status
    };
    assert_eq!(
        [
            status("nobody", json!({"excluded": true})),
            status("bo", json!({}))
        ],
        [404, 400]
    );
}

fn an_exclusion_outlasts_all_but_a_reset(backend: Backend) {
    let mut server = shop(backend);
    exclude(&server, "ada", true);
    exclude(&server, "bo", true);

    client(&server, "DELETE", "ada");
    server.restart();
    assert_eq!(counted(&server), (12.0, 2));
    assert_verified(&server);
    let restored = restored(&server);
    assert_eq!(counted(&restored), (12.0, 2));
    exclude(&restored, "bo", false);
    assert_eq!(counted(&restored), (14.0, 1));
    server
        .api("PATCH", "/experiments/x", &json!({"status": "archived"}))
        .ok();
    assert_eq!(counted(&server), (12.0, 2));

    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();
    server.enrol("x", "bo", "a", "");
    server.convert("x", "bo", "&kpi=buy&value=5");
    assert_eq!(counted(&server), (5.0, 0));
}

fn exclusions_follow_deliveries_and_rollbacks(backend: Backend) {
    let server = Server::start(backend);
    let columns = format!("{PEOPLE}&kpi=buy");
    let first = deliver(
        &server,
        "all",
        &columns,
        "id,arm,country,buy\nada,a,SE,2\nbo,b,NO,4\ncy,b,SE,8\n",
    );
    exclude(&server, "ada", true);
    set_condition(&server, &json!({"country": ["NO"]})).ok();
    assert_eq!(counted(&server), (8.0, 2));

    let file = "id,arm,country,buy\ncy,b,SE,8\nbo,b,SE,4\nada,a,SE,2\n";
    let second = deliver(&server, "all", &format!("{columns}&stage=true"), file);
    let compared = ask(
        &server,
        &format!(
            "deliveries/all/versions/{}/comparison",
            second.as_str().unwrap()
        ),
    );
    assert_eq!(
        compared.ok()["participants"],
        json!({"before": 1, "after": 2})
    );
    activate(&server, "all", &second);
    assert_eq!(counted(&server), (12.0, 1));
    activate(&server, "all", &first);
    assert_eq!(counted(&server), (8.0, 2));
    assert_verified(&server);
}

fn a_condition_leaves_out_those_who_meet_every_entry(backend: Backend) {
    let server = shop(backend);
    let cases = [
        (json!({}), (15.0, 0)),
        (json!({"country": ["SE", "DK"]}), (12.0, 2)),
        (json!({"plan": {"not": ["free"]}}), (1.0, 3)),
        (json!({"age": {"gte": 18}}), (9.0, 2)),
        (json!({"age": {"gte": 10, "lte": 65}}), (13.0, 1)),
        (
            json!({"country": ["SE", "NO"], "plan": {"not": ["paid"]}}),
            (10.0, 2),
        ),
        (json!({"unseen": [true]}), (15.0, 0)),
    ];
    let check = |place: &str| {
        for (condition, expected) in &cases {
            set_condition(&server, condition).ok();
            assert_eq!(counted(&server), *expected, "{condition} in the {place}");
        }
    };
    check("journal");
    correct(&server, "di", json!({"country": "FI"})).ok();
    check("index");

    set_condition(&server, &json!({"country": ["SE"]})).ok();
    correct(&server, "ada", json!({"country": "NO"})).ok();
    correct(&server, "di", json!({"country": "SE"})).ok();
    assert_eq!(counted(&server), (5.0, 2));
    assert_eq!(
        client(&server, "GET", "di")["experiments"][0]["meets_exclude"],
        true
    );
}

fn erasure_does_not_bring_back_those_whom_a_condition_left_out(backend: Backend) {
    let server = shop(backend);
    set_condition(&server, &json!({"country": ["SE"]})).ok();

    client(&server, "DELETE", "bo");
    client(&server, "DELETE", "cy");

    assert_eq!(counted(&server), (12.0, 2));
    assert_verified(&server);
}

#[test]
fn an_excluded_clients_value_does_not_turn_a_rate_into_a_value() {
    let server = shop(Backend::Embedded);
    server.convert("x", "ada", "&kpi=signup");
    server.convert("x", "bo", "&kpi=signup&value=99");

    exclude(&server, "bo", true);

    assert_eq!(
        each(&server.report("x", "")["kpis"], "/metric"),
        json!(["value", "rate"])
    );
}

#[test]
fn a_condition_that_makes_no_sense_is_refused() {
    let server = shop(Backend::Embedded);
    let many: Vec<_> = (0..1001).collect();
    let bad = [
        json!("SE"),
        json!([]),
        json!({}),
        json!([""]),
        json!([["SE"]]),
        json!({"not": []}),
        json!({"gt": 1}),
        json!({"gte": 2, "lte": 1}),
        json!(many),
    ];
    for requirement in bad {
        let answer = set_condition(&server, &json!({"age": requirement}));
        assert!(
            answer.status == 400 && answer.text().contains("exclude"),
            "{requirement}: {}",
            answer.text()
        );
    }
}

#[test]
fn the_form_edits_a_condition_as_rows_and_keeps_what_was_not_touched() {
    let server = shop(Backend::Embedded);
    set_condition(&server, &json!({"city": ["Paris, TX"]})).ok();
    let save = |rows: &[[&str; 3]]| {
        let page = server.dashboard.get("/experiments/x/edit").text();
        let hidden = |name: &str| {
            let value = page
                .split(&format!("name=\"{name}\" value=\""))
                .nth(1)
                .unwrap()
                .split('"')
                .next();
            format!("{name}={}&", escape(&value.unwrap().replace("&#34;", "\"")))
        };
        let mut form = hidden("began") + "alternative=a&alternative=b&stopping=sequential";
        for [attribute, comparison, values] in rows.iter().map(|row| row.map(escape)) {
            form += &format!(
                "&exclude_attribute={attribute}&exclude_comparison={comparison}&exclude_values={values}"
            );
        }
        let status = server
            .dashboard
            .post_form("/experiments/x/edit", &form)
            .status;
        (
            status,
            server.api("GET", "/experiments/x", &Value::Null).ok()["exclude"].take(),
        )
    };

    let rows = [
        ["city", "", r#""Paris, TX""#],
        ["age", "gte", "18"],
        ["age", "not", "20, 21"],
        ["", "", ""],
    ];
    let saved = json!({"city": ["Paris, TX"], "age": {"gte": 18.0, "not": ["20", "21"]}});
    assert_eq!(save(&rows), (303, saved.clone()));
    assert_eq!(save(&[["age", "lte", "old"]]), (400, saved));
    assert_eq!(save(&[["", "not", ""]]), (303, Value::Null));
}
