//! The report as CSV, beside the report as JSON.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::create;
use crate::support::http::escape;
use crate::support::{Backend, Server, in_parallel};

on_every_store!(an_export_covers_what_was_asked_for_and_text_stays_text,);

type Row = HashMap<String, String>;

fn export(server: &Server, experiment: &str, query: &str) -> Vec<Row> {
    let name = escape(experiment);
    table(
        server,
        &format!("/api/v1/experiments/{name}/report.csv?{query}"),
    )
}

pub fn table(server: &Server, path: &str) -> Vec<Row> {
    let answer = server.dashboard.get(path);
    assert_eq!(
        (answer.status, answer.header("content-type")),
        (200, "text/csv; charset=utf-8")
    );
    let table = answer
        .bytes
        .strip_prefix(b"\xef\xbb\xbf")
        .expect("a byte order mark, for Excel");
    csv::Reader::from_reader(table)
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

/// Each row's cells in those columns, a bar apart.
pub fn cells(rows: &[Row], columns: &[&str]) -> Vec<String> {
    rows.iter()
        .map(|row| Vec::from_iter(columns.iter().map(|&column| &*row[column])).join("|"))
        .collect()
}

#[test]
fn where_lower_is_better_the_lower_one_leads_in_json_and_csv_alike() {
    let server = Server::start(Backend::Embedded);
    create(
        &server,
        "x",
        json!({ "kpis": { "refund": { "direction": "lower" } } }),
    );
    in_parallel(8, &Vec::from_iter(0..1000), |&number| {
        for (arm, refunds) in [("a", 100), ("b", 50)] {
            server.enrol("x", &format!("{arm}{number}"), arm, "");
            if number < refunds {
                server.convert("x", &format!("{arm}{number}"), "&kpi=refund");
            }
        }
    });

    for (stopping, p_value) in [("sequential", "p_value"), ("fixed", "adjusted_p_value")] {
        server
            .api("PATCH", "/experiments/x", &json!({ "stopping": stopping }))
            .ok();
        let (report, mut rows) = (server.report("x", ""), export(&server, "x", ""));
        rows.retain(|row| row["period"] == "all");
        assert_eq!(
            cells(
                &rows,
                &[
                    "alternative",
                    "participants",
                    "converters",
                    "rate",
                    "lift",
                    "verdict"
                ]
            ),
            ["a|1000|100|0.1||", "b|1000|50|0.05|-0.5|better"]
        );
        let rate = &report["kpis"][0]["alternatives"][1]["rate"];
        let test = &rate["versus_control"][stopping];
        assert_eq!(rate["versus_control"]["verdict"], "better");
        assert_eq!(report["recommendation"]["alternative"], "b");
        assert!(rate["chance_best"].as_f64() > Some(0.99));
        for (column, figure) in [
            ("chance_best", &rate["chance_best"]),
            ("estimate_low", &rate["interval"][0]),
            ("p_value", &test[p_value]),
            (
                "difference_high",
                &rate["versus_control"]["deciding"]["interval"][1],
            ),
            ("lift_low", &test["lift_interval"][0]),
        ] {
            assert_eq!(
                &rows[1][column].parse::<Value>().unwrap(),
                figure,
                "{stopping} {column}"
            );
        }
    }
}

fn an_export_covers_what_was_asked_for_and_text_stays_text(backend: Backend) {
    let server = Server::start(backend);
    let (name, arm, kpi, plan) = ("å \"x\"; y", "5 €, \"flat\"", "pay, now", "=1+1,\"€\"");
    let body = json!({ "name": name, "alternatives": [{ "name": "a" }, { "name": arm }] });
    server.api("POST", "/experiments", &body).ok();
    for (client, plan, day) in [
        ("ada", plan, "01-05"),
        ("bo", plan, "02-05"),
        ("cy", "free", "01-05"),
    ] {
        let [name, arm, plan] = [name, arm, plan].map(escape);
        let query = format!(
            "experiment={name}&client_id={client}&force={arm}&record_force=true&attr.plan={plan}"
        );
        server
            .tracking
            .get(&format!("/participate?{query}&datetime=2024-{day}"))
            .ok();
    }
    for (client, value) in [("ada", 10), ("ada", -4), ("cy", 100)] {
        server.convert(
            name,
            client,
            &format!("&kpi={}&value={value}&datetime=2024-02-06", escape(kpi)),
        );
    }
    server.convert(name, "bo", "&kpi=other");

    let query = format!(
        "period=month&kpi={}&segment=plan:{}",
        escape(kpi),
        escape(plan)
    );
    let rows = export(&server, name, &query);
    assert_eq!(
        cells(
            &rows,
            &[
                "period",
                "participants",
                "converters",
                "magnitude_sum",
                "value"
            ]
        ),
        [
            "all|0|0||",
            "2024-01|0|0||",
            "2024-02|0|0||",
            "all|2|1|6.0|3.0",
            "2024-01|1|0||",
            "2024-02|1|1|6.0|"
        ]
    );
    assert_eq!(
        cells(&rows[3..4], &["kpi", "alternative", "segments"]),
        [format!("{kpi}|{arm}|plan:{plan}")]
    );

    let answer = server
        .dashboard
        .get(&format!("/api/v1/experiments/{}/report.csv", escape(name)));
    assert_eq!(
        answer.header("content-disposition"),
        "attachment; filename=\"___x___y.csv\"; filename*=UTF-8''%C3%A5%20%22x%22%3B%20y.csv"
    );
}

#[test]
fn an_export_before_any_conversion_holds_the_traffic() {
    let server = Server::start(Backend::Embedded);
    server.enrol("x", "ada", "b", "&datetime=2024-01-05");
    assert_eq!(
        cells(
            &export(&server, "x", "period=year"),
            &["kpi", "alternative", "period", "participants"]
        ),
        ["|a|all|0", "|a|2024|0", "|b|all|1", "|b|2024|1"]
    );
}

#[test]
fn no_export_holds_a_formula_for_a_spreadsheet_that_splits_at_semicolons() {
    let (server, text) = (Server::start(Backend::Embedded), "x;=1+1");
    let alternatives = json!([{ "name": "a" }, { "name": text }]);
    let body = json!({ "name": text, "alternatives": alternatives, "description": "x\n=1+1\t@y" });
    server.api("POST", "/experiments", &body).ok();
    let name = escape(text);
    let query = format!("experiment={name}&client_id={name}&force={name}&record_force=true");
    server
        .tracking
        .get(&format!(
            "/participate?{query}&attr.{name}={name}&pre.{name}=1"
        ))
        .ok();
    server.convert(text, text, &format!("&kpi={name}"));

    for answer in [
        server.dashboard.get(&format!(
            "/api/v1/experiments/{name}/report.csv?segment={name}:{name}"
        )),
        server
            .dashboard
            .get(&format!("/api/v1/experiments/{name}/events.csv")),
        server
            .dashboard
            .post_form(&format!("/experiments/{name}/export"), ""),
    ] {
        let table = answer.text();
        assert!(table.contains("x;'=1+1"), "{table}");
        assert!(
            !table
                .split([';', '\t', '\n'])
                .any(|cell| cell.starts_with(['=', '@'])),
            "{table}"
        );
    }
}
