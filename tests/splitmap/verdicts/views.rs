//! What breakdowns, cohorts and filters may say of a verdict.

use serde_json::json;

use super::messy::{totals_in_csv, with};
use super::{arms, conversion, create, exposure, track};
use crate::pages::assert_says;
use crate::support::{Backend, Server, assert_close};

on_every_store!(the_experiments_alarm_shows_on_every_view);

/// Adds a segment of clients, of whom this many buy in `a` and in `b`.
fn add_segment(server: &Server, plan: &str, day: &str, tallies: [(u32, u32); 2]) {
    for (arm, (buyers, size)) in ["a", "b"].into_iter().zip(tallies) {
        let client = |place| format!("{plan}-{arm}{place}");
        let joined = |place| {
            with(
                with(
                    exposure("x", &client(place), arm),
                    "attr",
                    json!({"plan": plan}),
                ),
                "datetime",
                json!(day),
            )
        };
        track(server, (0..size).map(joined));
        track(
            server,
            (0..buyers).map(|place| conversion("x", &client(place), "buy", None)),
        );
    }
}

fn the_experiments_alarm_shows_on_every_view(backend: Backend) {
    let mut server = Server::start(backend);
    create(&server, "x", &["a", "b"], json!({}));
    // Neither half is uneven enough to raise an alarm of its own.
    add_segment(&server, "free", "2026-01-05", [(150, 1500), (250, 1350)]);
    add_segment(&server, "paid", "2026-01-12", [(150, 1500), (250, 1350)]);
    server.wait_for_fold();
    server.restart();

    for query in ["from=2026-01-12", "segment=plan:free", "kpi=buy"] {
        let report = server.report("x", query);
        let reason = &arms(&report)[1]["rate"]["versus_control"]["reason_code"];
        assert_eq!(
            [reason, &report["warnings"][0]["code"]],
            ["sample_ratio_mismatch"; 2],
            "{query}"
        );
        assert!(totals_in_csv(&server, "x", query)[1]["warnings"].contains("47.4%"));
    }
    for route in [
        "breakdown?by=plan",
        "cohorts",
        "funnel?step=buy&segment=plan:free",
        "delays",
    ] {
        let answer = server
            .dashboard
            .get(&format!("/api/v1/experiments/x/{route}"));
        assert_eq!(answer.ok()["warnings"][0]["code"], "sample_ratio_mismatch");
        assert!(!answer.text().contains("\"better\""), "{route}");
    }
    for view in [
        "breakdown",
        "timing",
        "funnel",
        "?segment=plan:free",
        "?from=2026-01-12",
    ] {
        let answer = server.dashboard.get(&format!("/experiments/x/{view}"));
        assert_says(
            &answer,
            200,
            "“b” has 47.4% of the participants instead of 50.0%",
        );
        assert!(
            answer.text().contains(">Withheld<") && !answer.text().contains(">Better<"),
            "{view}"
        );
    }
}

#[test]
fn segments_are_compared_on_the_lifts_that_the_page_shows() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", &["a", "b"], json!({}));
    add_segment(&server, "free", "2026-01-05", [(900, 3000), (1080, 3000)]);
    add_segment(&server, "paid", "2026-01-05", [(150, 3000), (180, 3000)]);
    add_segment(&server, "trial", "2026-01-05", [(1, 5), (2, 5)]);

    let test = &server
        .dashboard
        .get("/api/v1/experiments/x/breakdown?by=plan")
        .ok()["heterogeneity"][0];
    assert_close(&test["p_value"], 1.0, 1e-6);
    assert_eq!(
        json!([test["scale"], test["differs"], test["left_out"]]),
        json!(["lift", false, ["trial"]])
    );
    let sentence = "The lifts vary between segments no more than chance allows, so go by the overall result. This leaves out “trial”";
    assert_says(
        &server.dashboard.get("/experiments/x/breakdown"),
        200,
        sentence,
    );
}
