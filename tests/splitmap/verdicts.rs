//! Verdicts, KPI settings and the planner, as the API gives them.

mod designs;
mod kinds;
mod messy;
mod plans;
pub mod reference;
mod size;
mod views;

use serde_json::{Value, json};

use crate::support::{Backend, Server, assert_close, json_fixture};

on_every_store!(a_window_counts_from_the_first_visit,);

/// Posts the events in order, and expects each to be accepted.
pub fn track(server: &Server, events: impl IntoIterator<Item = Value>) {
    for batch in events.into_iter().collect::<Vec<_>>().chunks(1000) {
        let answer = server
            .tracking
            .send("POST", "/events", &[], json!(batch).to_string().as_bytes())
            .ok();
        let results = answer["results"].as_array().unwrap();
        assert_eq!(results.iter().find(|result| result["status"] != "ok"), None);
    }
}

fn exposure(experiment: &str, client: &str, alternative: &str) -> Value {
    json!({
        "type": "participate", "experiment": experiment, "client_id": client,
        "force": alternative, "record_force": true,
    })
}

fn conversion(experiment: &str, client: &str, kpi: &str, value: Option<f64>) -> Value {
    json!({"type": "convert", "experiment": experiment, "client_id": client, "kpi": kpi, "value": value})
}

fn create(server: &Server, experiment: &str, alternatives: &[&str], kpis: Value) {
    let alternatives: Vec<_> = alternatives
        .iter()
        .map(|name| json!({"name": name}))
        .collect();
    server
        .api(
            "POST",
            "/experiments",
            &json!({"name": experiment, "alternatives": alternatives, "kpis": kpis}),
        )
        .ok();
}

fn edit(server: &Server, experiment: &str, patch: Value) {
    server
        .api("PATCH", &format!("/experiments/{experiment}"), &patch)
        .ok();
}

/// An experiment with the clients `a0`, `a1`... in `a` and as many in `b`, and how many of each convert.
fn of_rates(server: &Server, experiment: &str, size: u32, kpis: &[(&str, [u32; 2])]) {
    create(server, experiment, &["a", "b"], json!({}));
    let mut events = Vec::new();
    for (arm, alternative) in ["a", "b"].into_iter().enumerate() {
        let client = |place| format!("{alternative}{place}");
        events.extend((0..size).map(|place| exposure(experiment, &client(place), alternative)));
        for (kpi, converters) in kpis {
            events.extend(
                (0..converters[arm]).map(|place| conversion(experiment, &client(place), kpi, None)),
            );
        }
    }
    track(server, events);
}

fn arms(report: &Value) -> &Value {
    &report["kpis"][0]["alternatives"]
}

fn page(server: &Server, experiment: &str) -> String {
    let answer = server.dashboard.get(&format!("/experiments/{experiment}/"));
    assert_eq!(answer.status, 200);
    answer.text()
}

fn a_window_counts_from_the_first_visit(backend: Backend) {
    let server = Server::start(backend);
    for day in [10, 16] {
        server.enrol(
            "x",
            "ada",
            "a",
            &format!("&datetime=2026-01-{day}T12:00:00Z"),
        );
    }
    for (day, value) in [(9, 5), (11, 10), (17, 20)] {
        server.convert(
            "x",
            "ada",
            &format!("&kpi=buy&value={value}&datetime=2026-01-{day:02}T12:00:00Z"),
        );
    }
    edit(&server, "x", json!({"kpis": {"buy": {"window_hours": 48}}}));

    let report = server.report("x", "");
    let control = &arms(&report)[0];
    assert_eq!(
        json!([control["value"]["estimate"], control["magnitudes"]["sum"]]),
        json!([10.0, 10.0])
    );
}

#[test]
fn extreme_rates_give_figures_or_nulls_and_pages_that_load() {
    let server = Server::start(Backend::Embedded);
    let versus = |experiment: &str, size, converters| {
        of_rates(&server, experiment, size, &[("buy", converters)]);
        edit(
            &server,
            experiment,
            json!({"kpis": {"buy": {"role": "primary"}}}),
        );
        let page = page(&server, experiment);
        assert!(!page.contains("NaN") && !page.contains("inf%"), "{page}");
        arms(&server.report(experiment, ""))[1]["rate"]["versus_control"].clone()
    };

    let from_nothing = versus("from-nothing", 100, [0, 30]);
    assert!(from_nothing["fixed"]["p_value"].as_f64().unwrap() < 1e-8);
    assert_eq!(
        json!([from_nothing["difference"], from_nothing["lift"]]),
        json!([0.3, null])
    );

    for (experiment, converters, reason) in [
        ("none", 0, "too_few_converters"),
        ("all", 100, "too_few_non_converters"),
    ] {
        let alike = versus(experiment, 100, [converters; 2]);
        let found = json!([
            alike["difference"],
            alike["fixed"]["p_value"],
            alike["reason_code"]
        ]);
        assert_eq!(found, json!([0.0, null, reason]));
        // The far limit of Wilson's interval for 0 of 100, by SciPy.
        assert_close(&alike["fixed"]["interval"][1], 0.03699349820698568, 1e-9);
        assert_close(&alike["chance_to_beat"], 0.5, 1e-4);
    }

    let empty = versus("empty", 0, [0, 0]);
    let found = json!([empty["difference"], empty["verdict"], empty["reason_code"]]);
    assert_eq!(found, json!([null, "undecided", "no_participants"]));
}

#[test]
fn a_segment_without_enough_data_says_why_and_leaves_the_others_alone() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", &["a", "b"], json!({}));
    let lonely = [("lonely", "a", 7.0)].into_iter();
    let flat = (0..100).flat_map(|_| [("flat", "a", 10.0), ("flat", "b", 10.0)]);
    let varied = (0..100).flat_map(|place| {
        [("a", 1), ("b", 6)].map(|(arm, least)| ("varied", arm, f64::from(least + place % 2)))
    });
    let events =
        lonely
            .chain(flat)
            .chain(varied)
            .enumerate()
            .flat_map(|(client, (plan, arm, value))| {
                let mut joined = exposure("x", &client.to_string(), arm);
                joined["attr"] = json!({"plan": plan});
                [
                    joined,
                    conversion("x", &client.to_string(), "spend", Some(value)),
                ]
            });
    track(&server, events);

    let outcome = |plan: &str| {
        let report = server.report("x", &format!("segment=plan:{plan}"));
        let [a, b] = [0, 1].map(|arm| &arms(&report)[arm]);
        let versus = &b["value"]["versus_control"];
        assert!(
            versus["reason"]
                .as_str()
                .is_some_and(|reason| !reason.is_empty())
        );
        let tested = versus["sequential"]["p_value"].is_number();
        let means = [&a["value"]["estimate"], &b["value"]["estimate"]];
        json!([
            a["converters"],
            b["converters"],
            means,
            versus["difference"],
            tested,
            versus["reason_code"]
        ])
    };
    assert_eq!(
        outcome("lonely"),
        json!([1, 0, [7.0, null], null, false, "no_participants"])
    );
    assert_eq!(
        outcome("flat"),
        json!([100, 100, [10.0, 10.0], 0.0, false, "no_variance"])
    );
    assert_eq!(
        outcome("varied"),
        json!([100, 100, [1.5, 6.5], 5.0, true, "significant"])
    );
}

#[test]
fn a_cap_is_not_zero_when_few_buy() {
    let server = Server::start(Backend::Embedded);
    of_rates(&server, "x", 500, &[]);
    let purchases = [
        ("a0", 10.0),
        ("a1", 20.0),
        ("b0", 30.0),
        ("b1", 40.0),
        ("b2", 5000.0),
    ];
    track(
        &server,
        purchases.map(|(client, value)| conversion("x", client, "spend", Some(value))),
    );

    for (quantile, cap, capped, mean) in [(0.99, 5000.0, 0, 10.14), (0.8, 40.0, 1, 0.22)] {
        edit(&server, "x", json!({"kpis": {"spend": {"cap": quantile}}}));
        let report = server.report("x", "");
        assert_eq!(
            report["kpis"][0]["cap"],
            json!({"quantile": quantile, "value": cap, "capped": capped})
        );
        assert_close(&arms(&report)[1]["value"]["estimate"], mean, 1e-12);
    }
}

#[test]
fn where_lower_is_better_the_lower_rate_leads_in_every_output() {
    let server = Server::start(Backend::Embedded);
    of_rates(&server, "x", 1000, &[("refund", [100, 50])]);
    assert_eq!(
        server.report("x", "")["recommendation"]["action"],
        "keep_control"
    );
    edit(
        &server,
        "x",
        json!({"kpis": {"refund": {"direction": "lower"}}}),
    );

    let report = server.report("x", "");
    let rate = &arms(&report)[1]["rate"];
    let versus = &rate["versus_control"];
    assert_eq!(
        json!([versus["verdict"], versus["difference"], versus["lift"]]),
        json!(["better", -0.05, -0.5])
    );
    assert_close(&rate["chance_best"], 1.0, 1e-4);
    assert_close(&versus["chance_to_beat"], 1.0, 1e-4);
    // The posterior means are 101/1002 and 51/1002.
    assert_close(
        &arms(&report)[0]["rate"]["expected_loss"],
        50.0 / 1002.0,
        1e-4,
    );
    assert_eq!(report["recommendation"]["alternative"], "b");

    let page = page(&server, "x");
    assert!(
        page.contains("Ship “b”") && page.contains(">Better<") && !page.contains(">Worse<"),
        "{page}"
    );

    let export = server
        .dashboard
        .get("/api/v1/experiments/x/report.csv")
        .bytes;
    let rows = csv::Reader::from_reader(&export[..])
        .into_deserialize::<std::collections::HashMap<String, String>>();
    let total = rows
        .map(Result::unwrap)
        .find(|row| row["alternative"] == "b" && row["period"] == "all")
        .unwrap();
    assert_eq!(
        [&total["verdict"], &total["difference"]],
        ["better", "-0.05"]
    );
}

#[test]
fn a_guardrail_that_is_worse_blocks_shipping() {
    let server = Server::start(Backend::Embedded);
    of_rates(
        &server,
        "x",
        500,
        &[("buy", [50, 120]), ("refund", [20, 80])],
    );
    edit(&server, "x", json!({"kpis": {"buy": {"role": "primary"}}}));
    assert_eq!(server.report("x", "")["recommendation"]["action"], "ship");

    edit(
        &server,
        "x",
        json!({"kpis": {"refund": {"role": "guardrail", "direction": "lower"}}}),
    );
    assert_eq!(
        server.report("x", "")["recommendation"]["action"],
        "keep_control"
    );
    assert_eq!(server.report("x", "kpi=buy")["recommendation"], Value::Null);
}

#[test]
fn a_plan_can_be_stored_and_then_says_how_many_remain() {
    let server = Server::start(Backend::Embedded);
    let plan = server
        .dashboard
        .get("/api/v1/plan?baseline=0.05&lift=0.1&daily_participants=5000&stopping=sequential")
        .ok();
    let expected = &json_fixture("reference.json")["planning_rate_5pct_lift_10pct"];
    assert_eq!(
        plan["sequential"],
        json!({"participants": expected["sequential"], "days": 24})
    );
    assert_eq!(
        plan["fixed"],
        json!({"participants": expected["fixed"], "days": 13})
    );

    of_rates(&server, "x", 100, &[("buy", [5, 6])]);
    edit(&server, "x", json!({"planned_size": plan["planned_size"]}));
    let advice = &server.report("x", "")["recommendation"];
    assert_eq!(
        json!([advice["action"], advice["more_participants"]]),
        json!(["keep_running", 119_408])
    );
}

#[test]
fn a_plan_allows_for_values_weights_power_and_comparisons() {
    let server = Server::start(Backend::Embedded);
    let size = |query: &str| {
        server.dashboard.get(&format!("/api/v1/plan?{query}")).ok()["planned_size"].clone()
    };

    // By the textbook formula, with SciPy's normal quantiles.
    assert_eq!(size("baseline=2&stddev=10&lift=0.1&stopping=fixed"), 78_489);
    assert_eq!(
        size("baseline=2&stddev=10&lift=-0.1&stopping=fixed&weights=90&weights=10&power=0.9"),
        291_873
    );
    assert_eq!(
        size("baseline=0.05&lift=0.1&alternatives=3&primary_kpis=2&stopping=sequential"),
        226_259
    );
    let huge_effect = size("baseline=0.1&lift=8&stopping=fixed").as_u64().unwrap();
    assert!(
        huge_effect >= 200,
        "no verdict comes before 100 in each alternative"
    );
}

#[test]
fn a_plan_that_makes_no_sense_is_refused_with_the_parameter_at_fault() {
    let server = Server::start(Backend::Embedded);
    for (query, parameter) in [
        ("lift=0.1", "baseline"),
        ("baseline=5&lift=0.1", "baseline"),
        ("baseline=NaN&lift=0.1", "baseline"),
        ("baseline=0.05&lift=0", "lift"),
        ("baseline=0.5&lift=10", "lift"),
        ("baseline=0.05&lift=1e-200", "lift"),
        ("baseline=1e-300&lift=1e-300&stddev=1e-300", "lift"),
        ("baseline=0.5&lift=0.1&stddev=0", "stddev"),
        ("baseline=0.5&lift=0.1&stdev=3", "stdev"),
        ("baseline=0.05&lift=0.1&power=80", "power"),
        ("baseline=0.05&lift=0.1&alternatives=1", "alternatives"),
        (
            "baseline=0.05&lift=0.1&alternatives=3&weights=1&weights=1",
            "weights",
        ),
        ("baseline=0.05&lift=0.1&weights=1&weights=0", "weights"),
        ("baseline=0.05&lift=0.1&primary_kpis=0", "primary_kpis"),
        (
            "baseline=0.05&lift=0.1&daily_participants=0",
            "daily_participants",
        ),
        ("baseline=0.05&lift=0.1&stopping=never", "stopping"),
    ] {
        let answer = server.dashboard.get(&format!("/api/v1/plan?{query}"));
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (400, &json!(parameter)),
            "{query}"
        );
    }
}
