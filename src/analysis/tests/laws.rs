use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roaring::RoaringBitmap;

use super::{Trial, assert_near, on};
use crate::analysis::Report;
use crate::model::definition::{KpiSettings, Metric};
use crate::model::time::Moment;

#[derive(Debug, Clone)]
struct Client {
    arm: u8,
    exposure: Moment,
    covariate: f64,
    conversions: Vec<(Moment, Option<f64>)>,
}

fn clients(
    magnitude: impl Strategy<Value = f64> + Clone,
    count: std::ops::Range<usize>,
) -> impl Strategy<Value = Vec<Client>> {
    let moment = || prop_oneof![9 => (0..5i64).prop_map(on), 1 => Just(Moment::UNDATED)];
    let conversions = prop::collection::vec(
        (moment(), prop::option::weighted(0.9, magnitude.clone())),
        0..3,
    );
    let client = (0..3u8, moment(), magnitude, conversions).prop_map(
        |(arm, exposure, covariate, conversions)| Client {
            arm,
            exposure,
            covariate,
            conversions,
        },
    );
    prop::collection::vec(client, count)
}

fn settings() -> impl Strategy<Value = (KpiSettings, bool)> {
    let metric = prop::sample::select(vec![
        Metric::Rate,
        Metric::Value,
        Metric::Count,
        Metric::ValuePerConversion,
        Metric::Quantile,
    ]);
    (
        metric,
        prop::option::of(0.01..0.99),
        prop::option::of(1.0..100.0),
        any::<bool>(),
    )
        .prop_map(|(metric, cap, window_hours, cuped)| {
            (
                KpiSettings {
                    metric: Some(metric),
                    quantile: (metric == Metric::Quantile).then_some(0.9),
                    cap: cap.filter(|_| metric.is_per_participant()),
                    window_hours,
                    ..KpiSettings::default()
                },
                cuped,
            )
        })
}

fn trial<'a>(
    clients: impl IntoIterator<Item = &'a Client>,
    (settings, cuped): &(KpiSettings, bool),
) -> Trial {
    let mut trial = Trial::new(3);
    trial.settings("spend").clone_from(settings);
    for client in clients {
        let id = trial.expose(
            client.arm,
            client.exposure,
            cuped.then_some(client.covariate),
        );
        for &(moment, value) in client.conversions.iter() {
            trial.convert(id, "spend", moment, value);
        }
    }
    trial.ledger.settle(&[]);
    trial
}

fn assert_sound(report: &Report) {
    let text = format!("{report:?}").replace("non_inferior", "");
    assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    for arm in &report.kpis[0].alternatives {
        let binned: u64 = arm.histogram.iter().map(|bin| bin.count).sum();
        assert_eq!(
            binned,
            arm.magnitudes.map_or(0, |magnitudes| magnitudes.count)
        );
        assert!(arm.histogram.len() <= 26 && arm.histogram.iter().all(|bin| bin.low <= bin.high));
    }
}

fn extremes() -> impl Strategy<Value = f64> + Clone {
    let sets = [
        0.0,
        9.99,
        -9.99,
        1e9 + 0.1,
        1e9 + 0.2,
        1e15,
        1e15 - 1.0,
        -1e15,
        1e-150,
        1e-300,
        5e-324,
    ];
    prop::sample::select(sets.to_vec())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_magnitudes_make_a_figure_that_is_not_a_number(
        clients in prop::collection::vec(extremes(), 1..4).prop_flat_map(|few| {
            let few = prop::sample::select(few);
            prop_oneof![clients(few.clone(), 0..8), clients(few, 350..400)]
        }),
        settings in settings(),
    ) {
        assert_sound(&trial(&clients, &settings).report());
    }

    #[test]
    fn a_segment_reports_as_an_experiment_of_its_members_alone(
        clients in clients(-50.0..200.0, 1..200),
        settings in settings(),
    ) {
        let mut whole = trial(&clients, &settings);
        let members: RoaringBitmap = (0..whole.clients).step_by(3).collect();
        let segment = whole.among(&members);
        // An uneven split of the whole would withhold the segment's verdicts.
        prop_assume!(!whole.report().sample_ratio.mismatch);
        assert_eq!(segment.kpis, trial(clients.iter().step_by(3), &settings).report().kpis);
    }

    #[test]
    fn a_timeline_ends_at_the_reports_figures(clients in clients(-50.0..200.0, 400..500), settings in settings()) {
        let mut trial = trial(&clients, &settings);
        let kpi = &trial.report().kpis[0];
        let timeline = trial.timeline();
        for (points, arm) in timeline.alternatives.iter().zip(&kpi.alternatives).skip(1) {
            let last = points.last().unwrap();
            let estimate = arm.deciding(kpi.metric);
            let versus = estimate.versus_control.as_ref().unwrap();
            assert_near(last.estimate, estimate.estimate.unwrap());
            assert_near(last.lift, versus.lift.unwrap());
            assert_eq!(last.band.is_some(), versus.deciding.lift_interval.is_some());
            for (own, expected) in last.band.into_iter().flatten().zip(versus.deciding.lift_interval.into_iter().flatten()) {
                assert_near(Some(own), expected);
            }
        }
    }
}
