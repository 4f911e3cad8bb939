//! Laws that hold for any input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{assert_near, tally};
use crate::stats::ALPHA;
use crate::stats::bayes::{Posterior, chance_to_beat, standings};
use crate::stats::chi_squared::sample_ratio;
use crate::stats::comparison::{Comparison, Kind, Look, Rule, Summary, Verdict};
use crate::stats::cuped::Covariate;
use crate::stats::moments::Moments;
use crate::stats::quantile::{Ranking, cap};
use crate::stats::rate::Tally;
use crate::stats::sample::{Pair, Sample};
use crate::stats::test::Test;

fn sizes() -> impl Strategy<Value = u64> {
    prop_oneof![
        0..4u64,
        0..3000u64,
        0..=1_000_000_000u64,
        Just(1_000_000_000)
    ]
}

fn tallies() -> impl Strategy<Value = Tally> {
    sizes()
        .prop_flat_map(|all| {
            (
                prop_oneof![0..=all.min(2), 0..=all, all.saturating_sub(2)..=all],
                Just(all),
            )
        })
        .prop_map(|(converters, participants)| tally(converters, participants))
}

fn magnitudes() -> impl Strategy<Value = f64> {
    let extremes = prop::sample::select(vec![
        0.0,
        9.99,
        1e9 + 0.5,
        1e15,
        -1e15,
        1e-150,
        1e-300,
        5e-324,
    ]);
    prop_oneof![extremes, -100.0..100.0, -1e15..1e15]
}

/// Converters who spend one of two amounts, and whose covariate may be in proportion to that.
fn spenders() -> impl Strategy<Value = Summary> {
    (
        tallies(),
        magnitudes(),
        magnitudes(),
        prop::option::of(magnitudes()),
    )
        .prop_map(|(tally, one, other, x)| {
            let alike = |count, value: f64| Moments {
                count,
                mean: value,
                m2: 0.0,
                sum_parts: (value * count as f64, 0.0),
            };
            let mut totals = Moments::default();
            totals.merge(&alike(tally.converters / 2, one));
            totals.merge(&alike(tally.converters - totals.count, other));
            let sample = Sample::with_zeros(totals, tally.participants);
            totals.pad_with_zeros(tally.participants);
            let covariate = x.map(|x| Covariate {
                mean: x * totals.mean,
                m2: x * x * totals.m2,
                co_moment: x * totals.m2,
            });
            Summary {
                tally,
                sample,
                covariate,
                need: None,
            }
        })
}

fn rules() -> impl Strategy<Value = Rule> {
    let tunings = prop_oneof![Just(1.0), Just(5000.0), Just(1.8e19)];
    let looks = prop::sample::select(vec![Look::Sequential, Look::Final, Look::Fixed]);
    (
        looks,
        any::<bool>(),
        prop_oneof![Just(1), 1..9900u32],
        tunings,
    )
        .prop_map(|(look, lower_is_better, comparisons, tuning)| Rule {
            look,
            lower_is_better,
            comparisons,
            tuning,
            hold: None,
        })
}

fn assert_finite(figures: impl std::fmt::Debug) {
    let text = format!("{figures:?}");
    assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
}

fn assert_lawful(kind: Kind, arms: [Summary; 2], rule: Rule) {
    let comparison = Comparison::new(kind, &arms[0], &arms[1], rule);
    let finding = comparison.finding();
    let fixed = comparison.fixed();
    let test = comparison.test(rule.look);
    assert_finite((
        comparison,
        test,
        fixed,
        comparison
            .pair
            .map(|pair| (pair.lift(), chance_to_beat(pair, false))),
    ));
    assert_finite(arms.map(|arm| (arm.tally.wilson(), arm.sample.and_then(Sample::interval))));
    let Test {
        p_value,
        interval,
        lift_interval,
        ..
    } = test;
    for p_value in [p_value, fixed.p_value].into_iter().flatten() {
        assert!((0.0..=1.0).contains(&p_value));
    }
    for [low, high] in [interval, lift_interval].into_iter().flatten() {
        assert!(low <= high);
        assert_eq!(
            p_value.is_some_and(|p_value| p_value < ALPHA),
            low > 0.0 || high < 0.0,
            "{comparison:?} {test:?}"
        );
    }
    for interval in [finding.test.interval, finding.test.lift_interval]
        .into_iter()
        .flatten()
    {
        let (worst, least) = finding.harms(interval);
        assert_eq!(
            (
                finding.verdict == Verdict::Better,
                finding.verdict == Verdict::Worse
            ),
            (worst < 0.0, least > 0.0)
        );
    }
    let flipped = Comparison::new(
        kind,
        &arms[0],
        &arms[1],
        Rule {
            lower_is_better: !rule.lower_is_better,
            ..rule
        },
    );
    assert_eq!(
        finding.verdict == Verdict::Better,
        flipped.finding().verdict == Verdict::Worse
    );
    assert_eq!(
        comparison.pair.map(Pair::difference),
        flipped.pair.map(Pair::difference)
    );
}

fn assert_lawful_standings(posteriors: &[Posterior]) {
    let standings = standings(&posteriors.iter().collect::<Vec<_>>());
    assert_finite(&standings);
    assert!(
        standings
            .iter()
            .all(|standing| standing.chance_best >= 0.0 && standing.expected_loss >= 0.0)
    );
    assert_near(
        standings.iter().map(|standing| standing.chance_best).sum(),
        1.0,
        1e-9,
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_two_rates_compare_lawfully(arms in [tallies(), tallies()], rule in rules()) {
        assert_lawful(Kind::Rate, arms.map(Summary::of_rate), rule);
    }

    #[test]
    fn any_two_values_compare_lawfully(arms in [spenders(), spenders()], rule in rules()) {
        assert_lawful(Kind::Mean, arms, rule);
    }

    #[test]
    fn any_split_can_be_checked(arms in prop::collection::vec((sizes(), magnitudes().prop_map(f64::abs)), 2..6)) {
        assert_finite(sample_ratio(std::slice::from_ref(&arms)));
    }

    #[test]
    fn quantiles_and_caps_are_those_of_the_sorted_totals(
        totals in prop::collection::vec(magnitudes(), 0..60),
        zeros in 0..60usize,
    ) {
        let mut sorted = [totals.clone(), vec![0.0; zeros]].concat();
        sorted.sort_by(f64::total_cmp);
        let at = |values: &[f64], percent: usize| values.get((values.len() * percent).div_ceil(100).max(1) - 1).copied();
        let mut ranking = Ranking::new(totals.clone(), sorted.len() as u64);
        for percent in [50, 7, 99, 90] {
            let quantile = percent as f64 / 100.0;
            assert_eq!(ranking.quantile(quantile).map(|found| found.estimate), at(&sorted, percent));
            let positive = &sorted[sorted.partition_point(|&total| total <= 0.0)..];
            assert_eq!(cap(totals.iter().copied(), quantile), at(positive, percent));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chances_of_any_rates_add_up_to_one(arms in prop::collection::vec(tallies(), 2..5)) {
        assert_lawful_standings(&arms.into_iter().map(Posterior::of_rate).collect::<Vec<_>>());
    }

    #[test]
    fn chances_of_any_values_add_up_to_one(arms in prop::collection::vec(spenders(), 4)) {
        let posteriors: Vec<_> = arms.iter().filter_map(|arm| Some(Posterior::of_mean(arm.sample?)?.negated())).collect();
        prop_assume!(!posteriors.is_empty());
        assert_lawful_standings(&posteriors);
    }
}
