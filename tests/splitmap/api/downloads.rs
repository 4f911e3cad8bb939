//! What the dashboard's pages offer as files: a report as one page, and their tables as CSV.

use super::export::{cells, table};
use crate::support::{Backend, Server};

/// Five participants. `ada` puts something in the cart after 30 seconds, and buys after two hours.
fn shop() -> Server {
    let server = Server::start(Backend::Embedded);
    for (client, alternative, day, more) in [
        ("ada", "a", "05", "&attr.country=SE"),
        ("bo", "a", "05", "&attr.country=SE"),
        ("cy", "b", "05", "&attr.country=SE"),
        ("di", "b", "12", "&attr.country=%3D1%2B1"),
        ("ed", "a", "12", ""),
    ] {
        let more = format!("&datetime=2026-01-{day}T10:00:00Z{more}");
        server.enrol("x", client, alternative, &more);
    }
    server.convert("x", "ada", "&kpi=cart&datetime=2026-01-05T10:00:30Z");
    server.convert("x", "cy", "&kpi=cart&datetime=2026-01-05T10:05:00Z");
    server.convert("x", "ada", "&kpi=buy&datetime=2026-01-05T12:00:00Z");
    server
}

/// The page's link to that file.
fn link(server: &Server, page: &str, file: &str) -> String {
    let html = server
        .dashboard
        .get(&format!("/experiments/x/{page}"))
        .text();
    let start = html
        .find(&format!("/api/v1/experiments/x/{file}"))
        .expect(&html);
    html[start..]
        .split('"')
        .next()
        .unwrap()
        .replace("&#38;", "&")
}

#[test]
fn a_breakdown_has_a_row_for_each_segment_and_text_stays_text() {
    let server = shop();
    let rows = table(
        &server,
        &(link(&server, "breakdown", "breakdown.csv") + "&kpi=cart"),
    );
    let columns = [
        "attribute",
        "attribute_value",
        "segment_kind",
        "alternative",
        "participants",
        "converters",
    ];
    assert_eq!(
        cells(&rows, &columns),
        [
            "country|SE|value|a|2|1",
            "country|SE|value|b|1|1",
            "country|'=1+1|value|a|0|0",
            "country|'=1+1|value|b|1|0",
            "country||unknown|a|1|0",
            "country||unknown|b|0|0",
        ]
    );
    assert_eq!(cells(&rows, &["exploratory"]), ["true"; 6]);

    let nobody = "/api/v1/experiments/x/breakdown.csv?by=country&from=2026-02-01";
    let header = server.dashboard.get(nobody).text();
    assert!(
        header.starts_with("\u{feff}attribute,") && header.lines().count() == 1,
        "{header}"
    );
}

#[test]
fn a_funnel_is_exported_with_the_steps_and_filters_in_view() {
    let server = shop();
    let rows = table(
        &server,
        &link(&server, "funnel?segment=country:SE", "funnel.csv"),
    );
    assert_eq!(
        cells(
            &rows,
            &[
                "step",
                "kpi",
                "alternative",
                "participants",
                "continued",
                "rate",
                "segments"
            ]
        ),
        [
            "0||a|2|||country:SE",
            "0||b|1|||country:SE",
            "1|cart|a|1|0.5|0.5|country:SE",
            "1|cart|b|1|1.0|1.0|country:SE",
            "2|buy|a|1|1.0|0.5|country:SE",
            "2|buy|b|0|0.0|0.0|country:SE",
        ]
    );
}

#[test]
fn timing_is_exported_as_weeks_and_as_delays() {
    let server = shop();
    let weeks = table(
        &server,
        &(link(&server, "timing", "cohorts.csv") + "?kpi=cart"),
    );
    assert_eq!(
        cells(
            &weeks,
            &["cohort", "alternative", "participants", "converters"]
        ),
        [
            "2026-W02|a|2|1",
            "2026-W02|b|1|1",
            "2026-W03|a|1|0",
            "2026-W03|b|1|0"
        ]
    );
    let mut delays = table(&server, &link(&server, "timing", "delays.csv"));
    delays.retain(|row| row["converters"] != "0");
    assert_eq!(
        cells(
            &delays,
            &[
                "kpi",
                "alternative",
                "row",
                "low_seconds",
                "high_seconds",
                "median_seconds"
            ]
        ),
        [
            "cart|a|all|||30.0",
            "cart|a|bin|0|60|",
            "cart|b|all|||300.0",
            "cart|b|bin|60|600|",
            "buy|a|all|||7200.0",
            "buy|a|bin|3600|21600|",
        ]
    );
}

#[test]
fn a_saved_report_shows_every_kpi_in_view_and_needs_no_server() {
    let server = shop();
    let saved = server
        .dashboard
        .get(&link(&server, "?segment=country:SE", "report.html"));
    assert!(
        saved
            .header("content-disposition")
            .starts_with("attachment; filename=\"x.html\"")
    );
    assert!(
        saved
            .header("content-security-policy")
            .contains("style-src 'unsafe-inline'")
    );
    let page = saved.text();
    for shown in [
        "<h2>cart</h2>",
        "<h2>buy</h2>",
        "3 participants",
        "country:SE",
        "Exploratory view",
    ] {
        assert!(page.contains(shown), "{shown}");
    }
    for address in page.split("href=\"").skip(1) {
        assert!(
            address.starts_with('#') || address.starts_with("data:"),
            "{}",
            &address[..40]
        );
    }
    assert!(!page.contains(" src=") && !page.contains("<script"));
    let unknown = server
        .dashboard
        .get("/api/v1/experiments/x/report.html?kpi=revenu");
    assert_eq!(unknown.status, 400);
}
