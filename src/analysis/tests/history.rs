//! CUPED from participants' own earlier events. The expected figures are tea-tasting 1.14's.

use super::kinds::site;
use super::{Trial, assert_near, fault, on, versus};
use crate::analysis::CovariateSource;
use crate::analysis::warnings::WarningCode;
use crate::model::definition::Metric;
use crate::stats::comparison::Verdict;

#[track_caller]
fn assert_adjusted(trial: &mut Trial, difference: f64, error: f64) {
    let report = trial.report();
    assert_eq!(report.kpis[0].covariate, Some(CovariateSource::History));
    assert_near(versus(&report).difference, difference);
    assert_near(versus(&report).standard_error, error);
    let last = *trial.timeline().alternatives[1].last().unwrap();
    assert_near(last.lift, versus(&report).lift.unwrap());
}

#[test]
fn a_kpi_is_adjusted_by_the_same_kpi_before_the_exposure() {
    let mut trial = site(true);
    trial.define("clicked", "click", Metric::Rate);
    assert_adjusted(&mut trial, 0.016_833_748_843, 0.028_301_189_087);
    trial.define("pages", "load", Metric::Count);
    assert_adjusted(&mut trial, 0.000_368_362_801, 0.150_739_642_548);
    trial.define("net", "load", Metric::Value).minus = "refund".parse().ok();
    assert_adjusted(&mut trial, -17.067_180_119_879, 18.329_303_181_490);
    // From the standard errors with and without it.
    let saved = 1.0 - (18.329_303_181_490_f64 / 19.673_245_656_605).powi(2);
    assert_near(trial.report().kpis[0].participants_saved, saved);
}

/// tea-tasting divides each alternative's covariate by its own denominator, which differs in the second order.
#[test]
fn a_ratio_is_adjusted_by_the_earlier_ratio() {
    let mut trial = site(true);
    for (event, metric, per, difference, error) in [
        (
            "load",
            Metric::ValuePerConversion,
            None,
            -5.324_564,
            1.693_591,
        ),
        ("click", Metric::Ratio, Some("view"), 0.032_713, 0.014_950),
    ] {
        trial.define("kpi", event, metric).per = per.map(|per| per.parse().unwrap());
        let report = trial.report();
        let found = versus(&report);
        assert!(
            (found.difference.unwrap() - difference).abs() < 0.02 * error,
            "{found:?}"
        );
        assert!(
            (found.standard_error.unwrap() - error).abs() < 0.005 * error,
            "{found:?}"
        );
    }
}

#[test]
fn a_quantile_is_never_adjusted() {
    let mut trial = site(true);
    trial.define("p95", "load", Metric::Quantile).quantile = Some(0.95);
    assert!(!trial.report().kpis[0].cuped);
}

/// 2,000 in each alternative, of whom so many are regulars: they spent 100 before, and spend about that again.
fn regulars(counts: [u32; 2]) -> Trial {
    let mut trial = Trial::new(2);
    for (arm, count) in (0..).zip(counts) {
        for place in 0..2000 {
            let id = trial.expose(arm, on(0), None);
            if place < count {
                trial.did_earlier(id, "spend", Some(100.0));
                trial.convert(id, "spend", on(0), Some(90.0 + 20.0 * f64::from(place % 2)));
            }
        }
    }
    trial
}

#[test]
fn history_that_differs_by_a_rare_chance_is_adjusted_for_and_raises_no_alarm() {
    // 4.2 standard errors apart, which unadjusted would be a verdict.
    let mut trial = regulars([400, 512]);
    assert_eq!(versus(&trial.report()).verdict, Verdict::Undecided);
    assert_eq!(trial.warnings(), []);
}

#[test]
fn history_that_no_chance_explains_blocks_the_recommendation() {
    let mut trial = regulars([400, 800]);
    assert_eq!(
        fault(&mut trial),
        Some((WarningCode::UnbalancedCovariate, "b".into()))
    );
    assert!(!trial.report().kpis[0].cuped);
}

#[test]
fn a_handful_with_history_or_values_over_the_limit_adjust_nothing() {
    assert!(!regulars([4, 4]).report().kpis[0].cuped);
    let mut trial = regulars([400, 400]);
    assert!(trial.report().kpis[0].cuped);
    trial.settings("spend").max_value = Some(95.0);
    assert!(!trial.report().kpis[0].cuped);
}

#[test]
fn a_covariate_that_came_with_the_exposure_goes_before_history() {
    let mut trial = regulars([400, 400]);
    trial.buyer(0, Some(5.0), &[5.0]);
    assert_eq!(trial.report().kpis[0].covariate, Some(CovariateSource::Pre));
}
