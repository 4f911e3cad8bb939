//! Counts, means over events, ratios, quantiles and net values.
//!
//! The expected figures are tea-tasting 1.14's (`Mean` and `RatioOfMeans`) on the data of [`site`]. The
//! quantile's are NumPy's, by the steps in docs/statistics.md.

use super::{Trial, assert_near, fault, on, versus};
use crate::analysis::Action;
use crate::analysis::warnings::WarningCode;
use crate::model::definition::{Metric, Role, Stopping};
use crate::stats::comparison::{Reason, Verdict};

/// A number from 0 to 1 that any language can repeat: SplitMix64 of the two.
fn uniform(client: u32, draw: u32) -> f64 {
    let mut bits = u64::from(client * 1000 + draw + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

/// One client's events in one period, with their latencies multiplied by `slowness`.
fn visit(client: u32, first_draw: u32, slowness: f64) -> Vec<(&'static str, Option<f64>)> {
    let level = 0.5 + uniform(client, 0);
    let draw = |number| uniform(client, first_draw + number);
    let mut events = Vec::new();
    for view in 0..(draw(1) * 8.0 * level) as u32 {
        events.push(("view", None));
        events.push((
            "load",
            Some(100.0 * level * (0.5 + draw(100 + view)) * slowness),
        ));
        if draw(200 + view) < 0.3 * level {
            events.push(("click", None));
        }
    }
    if draw(2) < 0.1 {
        events.push(("refund", Some(30.0)));
    }
    events
}

/// 1,200 clients, whose pages load 10% faster in `b`.
pub(super) fn site(with_history: bool) -> Trial {
    let mut trial = Trial::new(2);
    for client in 0..1200 {
        let day = i64::from(client / 2 % 4);
        let id = trial.expose((client % 2) as u8, on(day), None);
        let slowness = if client % 2 == 1 { 0.9 } else { 1.0 };
        for (place, (event, value)) in (0..).zip(visit(client, 500, slowness)) {
            trial.convert(id, event, on(day + place % 3), value);
        }
        if with_history {
            for (event, value) in visit(client, 0, 1.0) {
                trial.did_earlier(id, event, value);
            }
        }
    }
    trial
}

/// Checks control's estimate, the difference and its standard error, in the report and at the timeline's end.
#[track_caller]
fn assert_figures(trial: &mut Trial, [control, difference, error]: [f64; 3]) {
    let report = trial.report();
    let kpi = &report.kpis[0];
    assert_near(kpi.alternatives[0].deciding(kpi.metric).estimate, control);
    assert_near(versus(&report).difference, difference);
    assert_near(versus(&report).standard_error, error);
    let timeline = trial.timeline();
    assert_eq!(timeline.days.len(), 6);
    assert_near(timeline.alternatives[1][5].lift, difference / control);
}

#[test]
fn a_count_is_events_per_participant_whatever_their_values() {
    let mut trial = site(false);
    trial.define("pages", "load", Metric::Count);
    assert_figures(
        &mut trial,
        [3.416_666_666_667, 0.001_666_666_667, 0.153_640_950_412],
    );
}

#[test]
fn a_mean_over_events_has_the_error_of_its_participants() {
    let mut trial = site(false);
    trial.define("latency", "load", Metric::ValuePerConversion);
    assert_figures(
        &mut trial,
        [105.088_823_457_955, -3.692_295_055_858, 1.996_070_526_352],
    );
}

#[test]
fn a_ratio_divides_one_events_total_by_anothers() {
    let mut trial = site(false);
    trial.define("ctr", "click", Metric::Ratio).per = "view".parse().ok();
    assert_figures(
        &mut trial,
        [0.298_048_780_488, 0.033_496_807_030, 0.014_983_708_679],
    );
}

#[test]
fn refunds_come_off_the_total_and_make_nobody_a_converter() {
    let mut trial = site(false);
    trial.define("net", "load", Metric::Value);
    let converters = trial.report().kpis[0].alternatives[0].converters;
    trial.settings("net").minus = "refund".parse().ok();
    assert_figures(
        &mut trial,
        [356.303_480_148_014, -12.996_347_226_844, 19.673_245_656_605],
    );
    assert_eq!(
        trial.report().kpis[0].alternatives[0].converters,
        converters
    );
}

#[test]
fn a_refund_comes_off_with_either_sign() {
    let mut trial = Trial::new(2);
    trial.buyer(0, None, &[100.0]);
    trial.convert(0, "refund", on(1), Some(30.0));
    trial.convert(0, "refund", on(2), Some(-20.0));
    trial.settings("spend").minus = "refund".parse().ok();
    let report = trial.report();
    assert_eq!(report.kpis[0].role, Role::Primary);
    assert_near(
        report.kpis[0].alternatives[0]
            .deciding(Metric::Value)
            .estimate,
        50.0,
    );
}

/// Resampling the participants 1,000 times gives a standard error of 3.24.
#[test]
fn a_quantile_has_the_outer_interval() {
    let mut trial = site(false);
    trial.define("p95", "load", Metric::Quantile).quantile = Some(0.95);
    assert_figures(
        &mut trial,
        [185.145_250_678_806, -13.819_643_980_198, 3.315_997_036_701],
    );
}

#[test]
fn a_timeline_has_each_day_as_it_stood() {
    let mut trial = Trial::new(2);
    let id = trial.expose(0, on(0), None);
    for (day, event) in [
        (0, "view"),
        (0, "view"),
        (0, "click"),
        (1, "view"),
        (1, "view"),
        (2, "click"),
        (2, "click"),
    ] {
        trial.convert(id, event, on(day), None);
    }
    trial.define("ctr", "click", Metric::Ratio).per = "view".parse().ok();
    let points = trial.timeline().alternatives.remove(0);
    let estimates: Vec<_> = points.iter().map(|point| point.estimate).collect();
    assert_eq!(estimates, [Some(0.5), Some(0.25), Some(0.75)]);
}

/// 500 participants in each alternative, with the latencies that `values` gives for an alternative and a place.
fn latencies(values: impl Fn(u8, u32) -> Vec<f64>) -> Trial {
    let mut trial = Trial::new(2);
    for arm in 0..2 {
        for place in 0..500 {
            trial.buyer(arm, None, &values(arm, place));
        }
    }
    trial
}

#[test]
fn a_rounded_median_that_jumps_by_one_step_is_no_verdict() {
    // 251 against 249 of 500 have the lower of two values.
    let mut trial =
        latencies(|arm, place| vec![100.0 + f64::from(place >= 251 - 2 * u32::from(arm))]);
    trial.define("median", "spend", Metric::Quantile).quantile = Some(0.5);
    trial.definition().stopping = Stopping::Fixed;
    let report = trial.report();
    assert_eq!(versus(&report).difference, Some(1.0));
    assert_eq!(versus(&report).reason_code, Reason::NotSignificant);
}

#[test]
fn a_quantile_has_no_verdict_without_a_width_or_without_a_tail() {
    let mut tied = latencies(|arm, _| vec![100.0 + f64::from(arm)]);
    tied.define("median", "spend", Metric::Quantile).quantile = Some(0.5);
    assert_eq!(versus(&tied.report()).reason_code, Reason::NoVariance);

    let mut sparse = latencies(|arm, place| vec![f64::from(place) + 1000.0 * f64::from(arm)]);
    sparse.define("p99", "spend", Metric::Quantile).quantile = Some(0.99);
    assert_eq!(versus(&sparse.report()).reason_code, Reason::TooFewInTail);
}

#[test]
fn one_robot_with_most_of_the_events_decides_nothing() {
    let mut trial = latencies(|arm, place| match (arm, place) {
        (1, 0) => vec![40.0; 5000],
        _ => vec![50.0 + 100.0 * uniform(place, arm.into())],
    });
    for (metric, quantile) in [
        (Metric::ValuePerConversion, None),
        (Metric::Quantile, Some(0.5)),
    ] {
        trial.define("latency", "spend", metric).quantile = quantile;
        assert_eq!(
            versus(&trial.report()).verdict,
            Verdict::Undecided,
            "{metric:?}"
        );
    }
}

#[test]
fn one_absurd_value_does_not_let_a_slower_treatment_past_its_guardrail() {
    let mut trial = latencies(|arm, place| match (arm, place) {
        (0, 0) => vec![1e9],
        _ => vec![(50.0 + 100.0 * uniform(place, 0)) * (1.0 + 0.3 * f64::from(arm))],
    });
    for id in (0..50).chain(500..700) {
        trial.convert(id, "buy", on(0), None);
    }
    trial.guard("spend").metric = Some(Metric::ValuePerConversion);
    let advice = trial.advice();
    assert_eq!(advice.action, Action::KeepRunning);
    assert!(
        advice.message().contains("without 1 outlier"),
        "{}",
        advice.message()
    );
}

#[test]
fn a_denominator_that_one_alternative_does_not_send_blocks_the_recommendation() {
    let mut trial = Trial::of_rates(1000, &[("click", [300, 300]), ("view", [900, 30])]);
    trial.define("ctr", "click", Metric::Ratio).per = "view".parse().ok();
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::LopsidedConversions, "b".into()))
    );
    assert!(
        trial.advice().message().contains(
            "“ctr” depends on another event. Only 30 of 1,000 in “b” converted on “view”"
        )
    );
}

#[test]
fn nothing_ships_beside_a_guardrail_whose_denominator_is_misspelled() {
    let mut trial = Trial::of_rates(
        1000,
        &[
            ("buy", [100, 300]),
            ("error", [50, 50]),
            ("view", [900, 900]),
        ],
    );
    for (per, action) in [("view", Action::Ship), ("veiw", Action::FixSetup)] {
        let guardrail = trial.guard("error");
        guardrail.metric = Some(Metric::Ratio);
        guardrail.per = per.parse().ok();
        assert_eq!(trial.advice().action, action);
    }
}
