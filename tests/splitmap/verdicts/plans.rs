//! Planned stopping and margins, from the planner to the final test.

use serde_json::{Value, json};

use super::{arms, conversion, edit, exposure, of_rates, track};
use crate::pages::{assert_says, filled};
use crate::support::{Backend, Server, assert_close};

on_every_store!(a_plan_is_settled_before_launch_and_ends_with_a_final_test);

fn a_plan_is_settled_before_launch_and_ends_with_a_final_test(backend: Backend) {
    let server = Server::start(backend);
    let alternatives = json!([{"name": "a"}, {"name": "b"}]);
    let create = |name, size: Value| {
        server
            .api(
                "POST",
                "/experiments",
                &json!({"name": name, "alternatives": alternatives, "planned_size": size}),
            )
            .ok()
    };
    assert_eq!(
        [
            &create("x", json!(10))["stopping"],
            &create("open", Value::Null)["stopping"]
        ],
        ["planned", "sequential"]
    );
    edit(
        &server,
        "x",
        json!({"planned_size": 2000, "kpis": {"buy": {"window_hours": 24, "margin": 0.01}}}),
    );
    let on_day = |day: &str, places: std::ops::Range<u32>| {
        let events = places.flat_map(|place| {
            [("a", 100), ("b", 135)]
                .map(|(arm, buyers)| (format!("{arm}{place}"), arm, place < buyers))
        });
        let events = events.flat_map(|(client, arm, buys)| {
            [exposure("x", &client, arm)]
                .into_iter()
                .chain(buys.then(|| conversion("x", &client, "buy", None)))
        });
        track(
            &server,
            events.map(|mut event| {
                event["datetime"] = json!(format!("{day}T10:00:00Z"));
                event
            }),
        );
    };

    on_day("2026-01-05", 0..900);
    let page = server.dashboard.get("/experiments/x/");
    assert_says(
        &page,
        200,
        "1,800 of 2,000 planned participants Should end on",
    );
    assert_eq!(
        arms(&server.report("x", ""))[1]["rate"]["versus_control"]["final"],
        Value::Null
    );
    server.participate("open", "ada", "");
    for (name, patch) in [
        ("x", json!({"planned_size": 1800})),
        ("x", json!({"stopping": "sequential"})),
        ("open", json!({"stopping": "planned", "planned_size": 1})),
    ] {
        let refusal = server.api("PATCH", &format!("/experiments/{name}"), &patch);
        assert!(
            refusal.status == 409 && refusal.text().contains("before the first client"),
            "{}",
            refusal.text()
        );
    }

    on_day("2026-01-06", 900..1200);
    let report = server.report("x", "");
    let versus = &arms(&report)[1]["rate"]["versus_control"];
    assert_eq!(
        json!([report["participants"], report["as_of"]]),
        json!([2000, "2026-01-07T23:59:59Z"])
    );
    // By SciPy.
    assert_close(&versus["final"]["p_value"], 0.019978197433324737, 1e-6);
    assert_eq!(
        json!([
            versus["verdict"],
            versus["non_inferior"],
            report["recommendation"]["action"]
        ]),
        json!(["better", true, "ship"])
    );
    assert_says(
        &server.dashboard.get("/experiments/x/"),
        200,
        "2,000 of 2,000 planned participants Ended on 2026-01-07",
    );
}

#[test]
fn the_planner_gives_a_plan_for_a_lift_or_a_margin() {
    let server = Server::start(Backend::Embedded);
    let plan = |query: &str| {
        server
            .dashboard
            .get(&format!("/api/v1/plan?baseline=0.05&{query}"))
    };

    // By the textbook formula, with SciPy's normal quantiles.
    let for_lift = plan("lift=0.1&daily_participants=5000&window_hours=168").ok();
    assert_eq!(
        json!([
            for_lift["stopping"],
            for_lift["planned_size"],
            for_lift["planned"]["days"]
        ]),
        json!(["planned", 67_942, 21])
    );
    assert_eq!(plan("margin=0.01").ok()["planned_size"], 6_423_938);
    assert_eq!(
        plan("margin=0.1&direction=lower").ok()["planned_size"],
        71_698
    );
    for (query, parameter) in [
        ("", "lift"),
        ("margin=1", "margin"),
        ("margin=0.1&lift=0.1", "margin"),
        ("lift=0.1&window_hours=0", "window_hours"),
    ] {
        assert_eq!(plan(query).json()["parameter"], parameter);
    }
}

#[test]
fn the_form_plans_for_the_largest_size_that_any_margin_needs_and_sets_the_windows() {
    let server = Server::start(Backend::Embedded);
    let form = "name=x&timezone=UTC&alternative=a&alternative=b&kpi=buy&role=primary&direction=higher&margin=\
                &kpi=refund&role=guardrail&direction=lower&margin=10&baseline=5&baseline_unit=rate&lift=10&delay=3&intent=plan";
    assert_says(
        &server.dashboard.post_form("/new", form),
        200,
        "Baseline of refund: give a rate",
    );
    assert_says(
        &server
            .dashboard
            .post_form("/new", &form.replace("role=primary", "role=")),
        200,
        "a plan is for the primary KPI",
    );

    let planned = server.dashboard.post_form(
        "/new",
        &format!("{form}&other_kpi=refund&other_baseline=5&other_unit=rate"),
    );
    assert_says(
        &planned,
        200,
        "clear the margin of “refund” if it is unchanged, plan on 71,698 participants",
    );
    server.dashboard.post_form("/new", &filled(&planned, &[]));
    let created = server.api("GET", "/experiments/x", &Value::Null).ok();
    let [buy, refund] = ["buy", "refund"].map(|kpi| &created["kpis"][kpi]);
    assert_eq!(
        json!([
            created["stopping"],
            created["planned_size"],
            buy["window_hours"],
            refund["window_hours"],
            refund["margin"]
        ]),
        json!(["planned", 71_698, 72.0, 72.0, 0.1])
    );
}

#[test]
fn editing_what_decides_after_the_end_raises_a_warning_and_a_new_kpi_changes_nothing() {
    let mut server = Server::start(Backend::Embedded);
    of_rates(&server, "x", 1000, &[("buy", [100, 160])]);
    edit(&server, "x", json!({"kpis": {"buy": {"window_hours": 24}}}));
    edit(&server, "x", json!({"winner": "b"}));
    server.convert("x", "a1", "&kpi=newsletter");
    edit(
        &server,
        "x",
        json!({"description": "Done", "kpis": {"buy": {"tracking_checked": true}}}),
    );
    server.wait_for_fold();
    server.restart();
    for query in ["kpi=buy", ""] {
        let report = server.report("x", query);
        assert_eq!(
            json!([report["recommendation"]["action"], report["warnings"]]),
            json!(["ship", []])
        );
    }

    edit(&server, "x", json!({"kpis": {"buy": {"window_hours": 48}}}));
    assert_eq!(
        server.report("x", "")["warnings"][0]["code"],
        "settings_changed"
    );
    assert_says(
        &server.dashboard.get("/experiments/x/"),
        200,
        "were changed after the winner was chosen",
    );
}
