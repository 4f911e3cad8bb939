//! Two real experiments, with every figure of their reports held to SciPy's in reference.json.
//!
//! A covariate cannot be switched off, so Hillstrom's columns are tracked under a name for each setting.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{conversion, create, edit, exposure, track};
use crate::support::{Backend, Server, assert_close, json_fixture, real_data};

on_every_store!(
    #[ignore = "needs SPLITMAP_REAL_DATA"]
    every_figure_of_cookie_cats_matches_scipy,
    #[ignore = "needs SPLITMAP_REAL_DATA"]
    every_figure_of_hillstrom_matches_scipy,
);

type Row = HashMap<String, String>;

fn rows(file: &str) -> impl Iterator<Item = (String, Row)> {
    let rows = csv::Reader::from_path(real_data(file))
        .unwrap()
        .into_deserialize();
    rows.enumerate()
        .map(|(line, row)| (line.to_string(), row.unwrap()))
}

fn every_figure_of_cookie_cats_matches_scipy(backend: Backend) {
    let server = Server::with(backend, &["--fold-ms", "2000"], &[]);
    create(&server, "x", &["gate_30", "gate_40"], json!({}));
    create(&server, "planned", &["gate_30", "gate_40"], json!({}));
    edit(&server, "planned", json!({"planned_size": 90_189}));
    let events = rows("cookie_cats.csv").flat_map(|(client, row)| {
        let mut events =
            Vec::from(["x", "planned"].map(|name| exposure(name, &client, &row["version"])));
        events.extend(
            (row["retention_7"] == "TRUE")
                .then(|| conversion("planned", &client, "retention_7", None)),
        );
        let retained = ["retention_1", "retention_7"]
            .into_iter()
            .filter(|&kpi| row[kpi] == "TRUE");
        events.extend(retained.map(|kpi| conversion("x", &client, kpi, None)));
        let rounds = row["sum_gamerounds"]
            .parse()
            .ok()
            .filter(|&rounds| rounds != 0.0);
        events
            .extend(rounds.map(|rounds| conversion("x", &client, "sum_gamerounds", Some(rounds))));
        events
    });
    track(&server, events);

    let expected = &json_fixture("reference.json")["cookie_cats"];
    check_experiment(&server.report("x", ""), expected);
    edit(
        &server,
        "x",
        json!({"kpis": {"sum_gamerounds": {"cap": 0.99}}}),
    );
    check_cap(
        kpi(&server.report("x", ""), "sum_gamerounds"),
        &expected["metrics"]["sum_gamerounds"],
    );

    let report = server.report("planned", "");
    let versus = &kpi(&report, "retention_7")["alternatives"][1]["rate"]["versus_control"];
    let tuned =
        &expected["metrics"]["retention_7"]["comparisons"]["gate_40"]["sequential_tuned_to_n"];
    check_sequential(&versus["sequential"], tuned);
}

fn every_figure_of_hillstrom_matches_scipy(backend: Backend) {
    const COLUMNS: [&str; 3] = ["visit", "conversion", "spend"];
    let server = Server::with(backend, &["--fold-ms", "2000"], &[]);
    create(
        &server,
        "x",
        &["No E-Mail", "Mens E-Mail", "Womens E-Mail"],
        json!({"capped spend": {"cap": 0.99}}),
    );
    let events = rows("hillstrom.csv").flat_map(|(client, row)| {
        let number = |column: &str| row[column].parse::<f64>().unwrap();
        let mut events = vec![exposure("x", &client, &row["segment"])];
        events[0]["attr"] = json!({"channel": row["channel"]});
        events[0]["pre"] = COLUMNS
            .iter()
            .map(|column| (format!("cuped {column}"), number("history")))
            .collect();
        for column in COLUMNS.into_iter().filter(|column| number(column) != 0.0) {
            let value = (column == "spend").then(|| number(column));
            let variants = if value.is_some() {
                &["", "cuped ", "capped "][..]
            } else {
                &["", "cuped "]
            };
            events.extend(
                variants
                    .iter()
                    .map(|variant| conversion("x", &client, &format!("{variant}{column}"), value)),
            );
        }
        events
    });
    track(&server, events);

    let reference = json_fixture("reference.json");
    for (query, expected) in [
        ("", &reference["hillstrom"]),
        ("segment=channel:Web", &reference["hillstrom_channel_web"]),
    ] {
        let report = server.report("x", query);
        check_experiment(&report, expected);
        check_cap(kpi(&report, "capped spend"), &expected["metrics"]["spend"]);
        check_value_per_conversion(kpi(&report, "spend"), &expected["value_per_order"]);
        for column in COLUMNS {
            check_cuped(
                kpi(&report, &format!("cuped {column}")),
                &expected["metrics"][column],
            );
        }
    }
}

fn kpi<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["kpis"]
        .as_array()
        .unwrap()
        .iter()
        .find(|kpi| kpi["name"] == name)
        .unwrap()
}

/// Each alternative's name, its part of the KPI, and the estimate that decides. Control is first.
fn alternatives(kpi: &Value) -> impl Iterator<Item = (&str, &Value, &Value)> {
    let (arms, metric) = (
        kpi["alternatives"].as_array().unwrap(),
        kpi["metric"].as_str().unwrap(),
    );
    arms.iter()
        .map(move |arm| (arm["name"].as_str().unwrap(), arm, &arm[metric]))
}

/// A number or an interval, to 1e-6 relative.
#[track_caller]
fn same(found: &Value, expected: &Value) {
    let limits = |value: &Value| {
        value
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![value.clone(); 2])
    };
    for (found, expected) in limits(found).iter().zip(limits(expected)) {
        assert_close(found, expected.as_f64().expect("a reference figure"), 1e-6);
    }
}

/// The same, where the reference may say that there is no such figure.
#[track_caller]
pub fn same_or_null(found: &Value, expected: &Value) {
    if expected.is_null() {
        assert_eq!(found, expected)
    } else {
        same(found, expected)
    }
}

#[track_caller]
fn same_bayesian(found: &Value, expected: &Value) {
    assert!(
        (found.as_f64().unwrap() - expected.as_f64().unwrap()).abs() <= 1e-4,
        "{found} is not {expected}"
    );
}

fn check_experiment(report: &Value, expected: &Value) {
    same(&report["sample_ratio"]["p_value"], &expected["srm"]["p"]);
    for (name, metric) in expected["metrics"].as_object().unwrap() {
        let kpi = kpi(report, name);
        let valued = kpi["metric"] == "value";
        for (name, arm, estimate) in alternatives(kpi) {
            let expected = &metric["arms"][name];
            assert_eq!(
                [&arm["participants"], &arm["converters"]],
                [&expected["n"], &expected["nonzero"]]
            );
            same(&estimate["estimate"], &expected["mean"]);
            same(&estimate["stddev"], &expected["stddev"]);
            same_bayesian(&estimate["chance_best"], &expected["chance_best"]);
            same_bayesian(&estimate["expected_loss"], &expected["expected_loss"]);
            if valued {
                same(&arm["magnitudes"]["sum"], &expected["sum"]);
            } else {
                same(&estimate["interval"], &expected["wilson"]);
            }
        }
        for (name, arm, estimate) in alternatives(kpi).skip(1) {
            let expected = &metric["comparisons"][name];
            check_comparison(&estimate["versus_control"], expected);
            same_bayesian(
                &estimate["versus_control"]["chance_to_beat"],
                &expected["chance_to_beat_control"],
            );
            if valued {
                check_quantiles(&kpi["alternatives"][0], arm, &expected["quantiles"]);
            }
        }
    }
}

fn check_comparison(versus: &Value, expected: &Value) {
    let (fixed, welch) = (&versus["fixed"], &expected["welch"]);
    same(&versus["difference"], &welch["diff"]);
    same(&versus["standard_error"], &welch["se"]);
    same(&versus["lift"], &expected["lift_delta"]["lift"]);
    same(&fixed["p_value"], &welch["p"]);
    same(
        &fixed["interval"],
        expected.get("newcombe_ci").unwrap_or(&welch["ci"]),
    );
    same_or_null(&fixed["lift_interval"], &fieller(expected, versus));
    same(&fixed["adjusted_p_value"], &expected["welch_p_bonferroni"]);
    check_sequential(&versus["sequential"], &expected["sequential_recommended"]);
}

/// Fieller's interval for a fixed-horizon lift, from the two variances that the reference's Welch and
/// delta-method intervals imply. The report says only whether there are two comparisons.
pub fn fieller(expected: &Value, versus: &Value) -> Value {
    // SciPy's norm.isf(0.025) and norm.isf(0.0125).
    const Z: [f64; 2] = [1.959963984540054, 2.241402727604947];
    let number = |pointer| expected.pointer(pointer).unwrap().as_f64().unwrap();
    let (difference, error, lift) = (
        number("/welch/diff"),
        number("/welch/se"),
        number("/lift_delta/lift"),
    );
    let t = (number("/welch/ci/1") - difference) / error;
    let (control, ratio) = (difference / lift, 1.0 + lift);
    let lift_error = (number("/lift_delta/ci/1") - lift) / t * control;
    let w_control = (lift_error.powi(2) - error.powi(2)) / (ratio * ratio - 1.0);
    let w_treatment = error.powi(2) - w_control;

    // Student's quantile exceeds the normal one by (z³ + z) / 4 over the degrees of freedom.
    let z = Z[usize::from(versus["fixed"]["adjusted_p_value"] != versus["fixed"]["p_value"])];
    let critical = z + (t - Z[0]) * (z.powi(3) + z) / (Z[0].powi(3) + Z[0]);
    let a = control.powi(2) - critical.powi(2) * w_control;
    let b = control * control * ratio;
    let c = (control * ratio).powi(2) - critical.powi(2) * w_treatment;
    let root = (b * b - a * c).sqrt();
    if a > 0.0 {
        json!([(b - root) / a - 1.0, (b + root) / a - 1.0])
    } else {
        Value::Null
    }
}

fn check_sequential(sequential: &Value, expected: &Value) {
    same(&sequential["p_value"], &expected["p"]);
    same(&sequential["interval"], &expected["ci"]);
    same_or_null(&sequential["lift_interval"], &expected["lift_ci_fieller"]);
}

fn check_quantiles(control: &Value, treatment: &Value, expected: &Value) {
    for (place, quantile) in ["0.5", "0.9", "0.99"].into_iter().enumerate() {
        let expected = &expected[quantile];
        for (arm, side) in [(control, "control"), (treatment, "treatment")] {
            let found = &arm["quantiles"][place];
            assert_eq!(
                json!([
                    found["estimate"],
                    found["interval"][0],
                    found["interval"][1]
                ]),
                expected[side]
            );
        }
        let versus = &treatment["quantiles"][place]["versus_control"];
        same(&versus["difference"], &expected["diff"]);
        same_or_null(&versus["interval"], &expected["ci"]);
    }
}

fn check_cap(kpi: &Value, metric: &Value) {
    for (name, _, estimate) in alternatives(kpi).skip(1) {
        let expected = &metric["comparisons"][name]["winsorised_p99_of_positive"];
        assert_eq!(
            [&kpi["cap"]["value"], &kpi["cap"]["capped"]],
            [&expected["cap"], &expected["capped"]]
        );
        same(
            &json!([
                kpi["alternatives"][0]["value"]["estimate"],
                estimate["estimate"]
            ]),
            &expected["means"],
        );
        check_comparison(&estimate["versus_control"], expected);
    }
}

fn check_cuped(kpi: &Value, metric: &Value) {
    for (name, _, estimate) in alternatives(kpi).skip(1) {
        let (versus, expected) = (
            &estimate["versus_control"],
            &metric["comparisons"][name]["cuped"],
        );
        same(&versus["cuped"]["theta"], &expected["theta"]);
        same(
            &versus["cuped"]["variance_removed"],
            &expected["variance_reduction"],
        );
        check_comparison(versus, expected);
    }
}

fn check_value_per_conversion(kpi: &Value, expected: &Value) {
    for (place, (name, arm, _)) in alternatives(kpi).enumerate() {
        let ratio = &arm["value_per_conversion"];
        same(&ratio["estimate"], &expected["arms"][name]["mean"]);
        same(
            &json!(ratio["stddev"].as_f64().unwrap().powi(2)),
            &expected["arms"][name]["var"],
        );
        if place > 0 {
            check_comparison(&ratio["versus_control"], &expected["comparisons"][name]);
        }
    }
}
