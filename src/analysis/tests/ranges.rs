//! A large experiment is worked on in ranges of internal ids, and keeps what it has measured of them.
//! Neither may change a figure.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use roaring::RoaringBitmap;
use serde_json::Value;

use super::{Trial, assert_near, on};
use crate::analysis::{KeptRanges, Periods, Report};
use crate::facts::manifest::Rank;
use crate::model::definition::Metric;
use crate::model::fact::{Fact, Revisit};
use crate::model::slice::Slice;

const CLIENTS: u32 = 900;

/// The same clients whatever the `stride` between their ids, and a third of them as a segment.
fn trial(stride: u32) -> (Trial, RoaringBitmap) {
    let mut random = StdRng::seed_from_u64(1);
    let mut trial = Trial::new(3);
    let mut members = RoaringBitmap::new();
    for number in 0..CLIENTS {
        trial.clients = number * stride;
        let day = random.random_range(0..40);
        let covariate = Some(random.random_range(0.0..50.0));
        let id = trial.expose(random.random_range(0..3), on(day), covariate);
        for event in ["spend", "view", "refund"] {
            for _ in 0..random.random_range(0..3) {
                let moment = on(day + random.random_range(-1..5));
                trial.convert(id, event, moment, Some(random.random_range(1.0..90.0)));
            }
        }
        if number % 3 == 0 {
            members.insert(id);
        }
        if number % 100 == 7 {
            trial.excluded.insert(id);
        }
    }
    trial.convert(2 * CLIENTS * stride, "spend", on(1), Some(5.0));
    for (kpi, metric) in [
        ("buys", Metric::Rate),
        ("net", Metric::Value),
        ("capped", Metric::Value),
        ("orders", Metric::Count),
        ("basket", Metric::ValuePerConversion),
        ("yield", Metric::Ratio),
        ("large", Metric::Quantile),
    ] {
        let settings = trial.settings(kpi);
        settings.event = "spend".parse().ok();
        settings.metric = Some(metric);
    }
    trial.settings("buys").window_hours = Some(48.0);
    trial.settings("net").minus = "refund".parse().ok();
    trial.settings("capped").cap = Some(0.9);
    trial.settings("yield").per = "view".parse().ok();
    trial.settings("large").quantile = Some(0.9);
    (trial, members)
}

fn assert_alike(own: &Value, expected: &Value) {
    match (own, expected) {
        (Value::Number(own), Value::Number(expected)) => {
            assert_near(own.as_f64(), expected.as_f64().unwrap());
        }
        (Value::Array(own), Value::Array(expected)) if own.len() == expected.len() => {
            (own.iter().zip(expected)).for_each(|(own, expected)| assert_alike(own, expected));
        }
        (Value::Object(own), Value::Object(expected)) if own.keys().eq(expected.keys()) => {
            let pairs = own.values().zip(expected.values());
            pairs.for_each(|(own, expected)| assert_alike(own, expected));
        }
        _ => assert_eq!(own, expected),
    }
}

#[test]
fn ids_that_span_several_ranges_give_the_report_of_ids_in_one() {
    let reports = |stride| {
        let (mut trial, members) = trial(stride);
        [trial.report(), trial.among(&members)]
    };
    let json = |report: &Report| serde_json::to_value(report).unwrap();
    for (spread, dense) in reports(1000).iter().zip(&reports(1)) {
        assert_eq!(dense.kpis.len(), 10);
        assert_alike(&json(spread), &json(dense));
    }
}

#[test]
fn what_is_kept_of_earlier_reports_never_outlasts_a_change() {
    let changes: [fn(&mut Trial); 9] = [
        |trial| trial.convert(3000, "spend", on(45), Some(12.0)),
        |trial| trial.convert(600_000, "refund", on(45), Some(3.0)),
        |trial| trial.buyer(1, None, &[7.0]),
        |trial| {
            trial
                .excluded
                .extend((300..330).map(|number| number * 1000))
        },
        |trial| trial.settings("orders").max_value = Some(50.0),
        |trial| trial.settings("orders").metric = Some(Metric::Value),
        |trial| trial.settings("buys").window_hours = Some(24.0),
        |trial| trial.settings("net").minus = "view".parse().ok(),
        |trial| {
            for id in (0..30).map(|number| number * 1000) {
                let moment = on(-3);
                let revisit = Fact::Revisit(Revisit { id, moment });
                trial.ledger.add(&revisit, Rank::LIVE);
            }
        },
    ];
    let (mut trial, members) = trial(1000);
    let kept = KeptRanges::default();
    let slice = Slice::default();
    let reports = |trial: &mut Trial, kept: KeptRanges| {
        [Some(&members), None].map(|members| {
            let mut study = trial.study(&slice);
            study.kept = kept.clone();
            study.report(members, Periods::asked(None)).unwrap()
        })
    };
    let mut before = reports(&mut trial, kept.clone());
    for change in changes {
        change(&mut trial);
        let now = reports(&mut trial, kept.clone());
        assert_ne!(now[1], before[1]);
        assert_eq!(now, reports(&mut trial, KeptRanges::default()));
        before = now;
    }
}
