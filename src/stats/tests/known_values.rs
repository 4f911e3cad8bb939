//! Single values from SciPy and the papers.

use super::{RULE, assert_near, of_rates, tally};
use crate::stats::ALPHA;
use crate::stats::bayes::{Posterior, standings};
use crate::stats::chi_squared::{heterogeneity, sample_ratio};
use crate::stats::comparison::{Kind, Look, Reason, Rule, Verdict};
use crate::stats::distributions::{t_critical, t_tails};
use crate::stats::few_events::{Events, chance_of_none};
use crate::stats::finding::Margin;
use crate::stats::gate::gate;
use crate::stats::planning::sequential_growth;
use crate::stats::rate::newcombe;

#[test]
fn students_t_matches_scipy_up_to_a_billion_degrees_of_freedom() {
    // t.isf(0.025, df), 2 * t.sf(2.5, df) and 2 * t.sf(8, df).
    for (freedom, critical, near, far) in [
        (
            1.0,
            12.706204736174705,
            0.24223788318168682,
            0.07916684832113109,
        ),
        (
            2.5,
            3.5746548420036834,
            0.1045699630781554,
            0.007656644131043447,
        ),
        (
            30.0,
            2.042272456301238,
            0.01811564906806669,
            6.265822475700759e-09,
        ),
        (
            1000.0,
            1.9623390808264085,
            0.012578567801090807,
            3.4266614823914978e-15,
        ),
        (
            1001.0,
            1.96233670528088,
            0.012578408337689742,
            3.423334344233181e-15,
        ),
        (
            5e4,
            1.9600114310936803,
            0.012422507811111597,
            1.270720552649855e-15,
        ),
        (
            1e7,
            1.9599642217672055,
            0.01241934653657847,
            1.244323480280683e-15,
        ),
        (
            2e7,
            1.9599641031536226,
            0.012419338594064402,
            1.2442577959729637e-15,
        ),
        (
            1e9,
            1.9599639869123253,
            0.012419330810402493,
            1.2441934284454691e-15,
        ),
    ] {
        assert_near(t_critical(ALPHA, freedom), critical, 1e-9);
        assert_near(t_tails(2.5, freedom), near, 1e-9 * near);
        assert_near(t_tails(-8.0, freedom), far, 1e-9 * far);
    }
}

#[test]
fn rate_intervals_match_their_sources() {
    // SciPy's binomtest(0, 100).proportion_ci(method="wilson").
    let [low, high] = tally(0, 100).wilson().unwrap();
    assert_eq!(low, 0.0);
    assert_near(high, 0.03699349820698568, 1e-12);
    // Newcombe's own first example.
    let [low, high] = newcombe(tally(48, 80), tally(56, 70)).unwrap();
    assert_near(low, 0.0524, 5e-5);
    assert_near(high, 0.3339, 5e-5);
}

#[test]
fn chances_and_losses_of_rates_match_quadrature_at_any_size() {
    const BILLION: u64 = 1_000_000_000;
    // Converters, participants, and the chance and loss from SciPy's beta and quad.
    let cases: [&[(u64, u64, f64, f64)]; 5] = [
        &[
            (0, 1, 0.16666667, 0.36666667),
            (1, 1, 0.83333333, 0.03333333),
        ],
        &[
            (0, 1000, 0.11920957, 1.774527e-3),
            (1, 1000, 0.41380261, 7.76523e-4),
            (3, 2000, 0.46698782, 7.74529e-4),
        ],
        &[
            (1, 10, 0.69735347, 0.01178642),
            (100_000, 1_000_000, 0.30264653, 0.07845228),
        ],
        &[
            (500_000_000, BILLION, 0.18554668, 2.226874e-5),
            (500_020_000, BILLION, 0.81445332, 2.268737e-6),
        ],
        &[
            (BILLION, BILLION, 0.875, 1.25e-10),
            (BILLION - 2, BILLION, 0.125, 2.125e-9),
        ],
    ];
    for arms in cases {
        let posteriors: Vec<_> = arms
            .iter()
            .map(|arm| Posterior::of_rate(tally(arm.0, arm.1)))
            .collect();
        for (standing, &(_, _, chance, loss)) in standings(&posteriors.iter().collect::<Vec<_>>())
            .iter()
            .zip(arms)
        {
            assert_near(standing.chance_best, chance, 1e-4);
            assert_near(standing.expected_loss, loss, 1e-3 * loss);
        }
    }
}

#[test]
fn a_hundred_equal_alternatives_have_equal_chances() {
    let posterior = Posterior::of_rate(tally(50, 1000));
    standings(&[&posterior; 100])
        .iter()
        .for_each(|standing| assert_near(standing.chance_best, 0.01, 1e-9));
}

#[test]
fn the_split_is_tested_against_the_weights() {
    let check = |arms: &[(u64, f64)]| sample_ratio(&[arms.to_vec()]);
    // SciPy's chisquare.
    let near = check(&[(9060, 90.0), (940, 10.0), (0, 0.0)]);
    let far = check(&[(9100, 90.0), (900, 10.0)]);
    assert_near(near.p_value.unwrap(), 0.04550026389635857, 1e-12);
    assert_near(far.p_value.unwrap(), 0.0008581206663936758, 1e-12);
    assert_eq!((near.mismatch, far.mismatch), (false, true));
    assert!(
        !check(&[(0, 99.0), (9, 1.0)]).mismatch,
        "too few are expected for the test to hold"
    );
    assert!(check(&[(50, 1.0), (50, 1.0), (1, 0.0)]).mismatch);
    assert_eq!(check(&[(50, 1.0), (50, 1.0)]).p_value, Some(1.0));
    assert_eq!(check(&[(0, 1.0), (0, 1.0)]).p_value, None);
}

#[test]
fn cochrans_q_matches_scipy() {
    let p_value = heterogeneity(&[(0.1, 0.05), (0.3, 0.1), (-0.05, 0.08)]).unwrap();
    assert_near(p_value, 0.023545759844188805, 1e-12);
    assert_eq!(heterogeneity(&[(0.1, 0.05)]), None);
}

#[test]
fn the_gate_goes_by_expected_counts_so_that_a_broken_alternative_can_lose() {
    let control = tally(100, 1000);
    let broken = tally(0, 1000);
    assert_eq!(of_rates(control, broken, RULE).verdict, Verdict::Worse);
    assert_eq!(
        gate(Kind::Ratio, control, broken),
        Some(Reason::TooFewConverters)
    );
    assert_eq!(
        gate(Kind::Rate, tally(49, 1000), broken),
        Some(Reason::TooFewConverters)
    );
    assert_eq!(gate(Kind::Rate, tally(50, 1000), broken), None);
    assert_eq!(
        gate(Kind::Rate, tally(50, 99), control),
        Some(Reason::TooFewParticipants)
    );
    assert_eq!(
        gate(Kind::Rate, tally(980, 1000), tally(990, 1000)),
        Some(Reason::TooFewNonConverters)
    );
    assert_eq!(gate(Kind::Mean, tally(980, 1000), tally(990, 1000)), None);
}

#[test]
fn the_tests_of_few_events_match_scipy() {
    // fisher_exact, two-sided and for a higher rate, and the evidence by betaln.
    for (control, treatment, fisher, higher, sequential) in [
        (
            tally(2, 1000),
            tally(45, 1000),
            1.0096028280221284e-11,
            5.048014140110642e-12,
            3.6868641473120203e-9,
        ),
        (
            tally(3, 1000),
            tally(40, 1000),
            2.1470721335845e-9,
            1.07353606679225e-9,
            6.173240763018833e-7,
        ),
        (
            tally(5, 20),
            tally(14, 22),
            0.015703769099140653,
            0.01314801811559727,
            1.0,
        ),
        (
            tally(10, 9000),
            tally(6, 1000),
            0.0032674857957859676,
            0.0032674857957859676,
            1.0,
        ),
        (
            tally(995, 1000),
            tally(980, 1000),
            0.0038590206248560925,
            0.9995756913029399,
            0.4116833209991457,
        ),
    ] {
        let p_value = |look| {
            of_rates(control, treatment, Rule { look, ..RULE })
                .test
                .p_value
                .unwrap()
        };
        assert_near(p_value(Look::Fixed), fisher, 1e-9 * fisher);
        assert_near(p_value(Look::Sequential), sequential, 1e-9 * sequential);
        assert_eq!(p_value(Look::Final), p_value(Look::Sequential));
        assert_near(
            Events::new(control, treatment)
                .unwrap()
                .fisher_one_sided(true),
            higher,
            1e-9 * higher,
        );
    }
    // hypergeom.pmf(0, 250, 100, 30)
    assert_near(chance_of_none(100, 30, 250), 6.033686071373577e-8, 1e-16);
}

#[test]
fn none_against_all_is_a_verdict_though_nothing_varies() {
    for look in [Look::Sequential, Look::Final, Look::Fixed] {
        assert_eq!(
            of_rates(tally(0, 500), tally(500, 500), Rule { look, ..RULE }).verdict,
            Verdict::Better
        );
    }
}

#[test]
fn a_fixed_lifts_interval_is_fiellers_at_the_corrected_quantile() {
    // The roots of Fieller's quadratic, with t.isf(0.025 / comparisons, df).
    for (comparisons, expected) in [
        (1, [0.12549022611856864, 2.110614254642252]),
        (2, [0.0497741893645236, 2.430324512079876]),
    ] {
        let finding = of_rates(
            tally(25, 1000),
            tally(45, 1000),
            Rule {
                look: Look::Fixed,
                comparisons,
                ..RULE
            },
        );
        let [low, high] = finding.test.lift_interval.unwrap();
        assert_near(low, expected[0], 1e-8);
        assert_near(high, expected[1], 1e-8);
    }
}

#[test]
fn a_final_test_matches_scipy_and_finds_what_a_sequential_one_cannot_yet() {
    let control = tally(100, 1000);
    let treatment = tally(135, 1000);
    let finding = of_rates(
        control,
        treatment,
        Rule {
            look: Look::Final,
            ..RULE
        },
    );
    let [low, high] = finding.test.lift_interval.unwrap();
    assert_near(finding.test.p_value.unwrap(), 0.019978197433324737, 1e-9);
    assert_near(low, 0.04480418122633667, 1e-9);
    assert_near(high, 0.7647312115821507, 1e-9);
    assert_eq!(
        (finding.verdict, of_rates(control, treatment, RULE).verdict),
        (Verdict::Better, Verdict::Undecided)
    );
}

#[test]
fn a_margin_is_held_against_the_harmful_end_of_the_interval() {
    // The lift lies between +4.5% and +76.5%.
    let rule = Rule {
        look: Look::Final,
        lower_is_better: true,
        ..RULE
    };
    let finding = of_rates(tally(100, 1000), tally(135, 1000), rule);
    assert_eq!(
        [0.04, 0.5, 0.8].map(|margin| finding.against(margin)),
        [Margin::Beyond, Margin::Undecided, Margin::Within]
    );
    // That nobody failed says little among 100, and much among 10,000.
    let flawless = |size| of_rates(tally(size, size), tally(size, size), RULE).against(0.01);
    assert_eq!(
        [flawless(100), flawless(10_000)],
        [Margin::Undecided, Margin::Within]
    );
}

#[test]
fn a_forecast_from_a_tenth_of_the_planned_size_arrives_at_the_planned_size() {
    // A 5% rate and a lift of 10% take 119,608 participants.
    let error = ((0.05 * 0.95 + 0.055 * 0.945) / (11_960.8_f64 / 2.0)).sqrt();
    assert_near(sequential_growth(0.005, error, 0.1, 1), 10.0, 1e-3);
}
