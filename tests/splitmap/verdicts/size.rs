//! A few events that span many alternatives, KPIs and days must not make a huge answer.

use serde_json::json;

use super::{conversion, create, exposure, track};
use crate::support::{Backend, MEMORY_CAP, Server};

/// One client a day, each in the next alternative and with a conversion on the next KPI.
fn scatter(server: &Server, name: &str, kinds: usize, days: u64) {
    let alternatives: Vec<String> = (0..kinds).map(|arm| format!("v{arm}")).collect();
    create(
        server,
        name,
        &alternatives.iter().map(String::as_str).collect::<Vec<_>>(),
        json!({}),
    );
    let events = (0..days).flat_map(|day| {
        let (client, kind) = (day.to_string(), day as usize % kinds);
        let events = [
            exposure(name, &client, &alternatives[kind]),
            conversion(name, &client, &format!("k{kind}"), None),
        ];
        events.map(|mut event| {
            event["datetime"] = json!((1_600_000_000 + day * 86_400).to_string());
            event
        })
    });
    track(server, events);
}

#[test]
fn a_report_on_scattered_events_stays_small_or_is_refused() {
    let server = Server::with(Backend::Embedded, &["--fold-ms", "3600000"], &MEMORY_CAP);
    scatter(&server, "wide", 100, 1900);
    scatter(&server, "daily", 65, 65);
    let ask = |path: &str| server.dashboard.get(&format!("/api/v1/experiments/{path}"));

    let report = ask("wide/report");
    assert!(
        report.bytes.len() < 40 << 20,
        "{} bytes",
        report.bytes.len()
    );
    assert_eq!(
        json!([report.ok()["participants"], report.ok()["period"]]),
        json!([1900, "year"])
    );
    assert_eq!(ask("wide/report?kpi=k0&period=week").ok()["period"], "week");
    for (path, parameter) in [
        ("wide/report?period=day", "period"),
        ("daily/cohorts?period=day", "kpi"),
    ] {
        let refusal = ask(path);
        assert_eq!(
            (refusal.status, &refusal.json()["parameter"]),
            (400, &json!(parameter))
        );
    }
    assert_eq!(
        ask("daily/cohorts?period=month&kpi=k0").ok()["cohorts"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}
