//! What must not sway a verdict or a forecast: the cache, a late plan, a stray date, a reversed sign.

use serde_json::{Value, json};

use crate::support::{Backend, Server, in_parallel};

on_every_store!(
    a_range_of_days_reads_the_same_from_a_cold_and_a_warm_cache,
    a_plan_made_after_launch_does_not_retune_the_test,
);

/// 200 clients in each alternative, of whom that many convert.
fn fill(server: &Server, day: &str, converters: [u32; 2], arrival: &str, conversion: &str) {
    for (alternative, converters) in ["a", "b"].into_iter().zip(converters) {
        in_parallel(4, &(0..200).collect::<Vec<_>>(), |&number| {
            let client = format!("{day}-{alternative}-{number}");
            server.enrol(
                "x",
                &client,
                alternative,
                &format!("&datetime={day}{arrival}"),
            );
            (number < converters).then(|| {
                server.convert(
                    "x",
                    &client,
                    &format!("&kpi=buy&datetime={day}{conversion}"),
                )
            })
        });
    }
}

fn versus_control(report: &Value) -> &Value {
    &report["kpis"][0]["alternatives"][1]["rate"]["versus_control"]
}

fn a_range_of_days_reads_the_same_from_a_cold_and_a_warm_cache(backend: Backend) {
    let server = Server::start(backend);
    fill(&server, "2024-01-01", [40, 100], "&pre.buy=1", "");
    fill(&server, "2024-01-10", [40, 100], "", "");
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"stopping": "fixed", "planned_size": 700}),
        )
        .ok();
    server.wait_for_fold();

    let cold = server.report("x", "from=2024-01-10");
    server.report("x", "");
    assert_eq!(server.report("x", "from=2024-01-10"), cold);
    assert_eq!(versus_control(&cold)["verdict"], "better");
}

fn a_plan_made_after_launch_does_not_retune_the_test(backend: Backend) {
    let server = Server::start(backend);
    fill(&server, "2024-01-01", [40, 60], "", "");
    let unplanned = server.report("x", "");
    for size in [400, 20_000] {
        server
            .api("PATCH", "/experiments/x", &json!({"planned_size": size}))
            .ok();
        assert_eq!(
            versus_control(&server.report("x", ""))["sequential"],
            versus_control(&unplanned)["sequential"]
        );
    }
    assert_eq!(
        server.report("x", "")["recommendation"]["more_participants"],
        19_600
    );

    server.act("x", "reset/", "");
    fill(&server, "2024-01-01", [40, 60], "", "");
    assert_ne!(
        versus_control(&server.report("x", ""))["sequential"],
        versus_control(&unplanned)["sequential"]
    );
}

#[test]
fn one_client_dated_far_ahead_does_not_change_the_pace() {
    let server = Server::start(Backend::Embedded);
    fill(&server, "2024-01-01", [40, 40], "", "");
    server.participate("x", "stray", "&datetime=2025-01-01");
    server
        .api("PATCH", "/experiments/x", &json!({"planned_size": 4401}))
        .ok();
    assert_eq!(server.report("x", "")["recommendation"]["more_days"], 10);
}

#[test]
fn negative_values_where_lower_is_better_get_a_warning() {
    let server = Server::start(Backend::Embedded);
    fill(&server, "2024-01-01", [20, 80], "", "&value=-20");
    assert_eq!(server.report("x", "")["warnings"], json!([]));
    server
        .api(
            "PATCH",
            "/experiments/x",
            &json!({"kpis": {"buy": {"direction": "lower"}}}),
        )
        .ok();
    assert_eq!(
        server.report("x", "")["warnings"][0]["code"],
        "negative_values"
    );
}
