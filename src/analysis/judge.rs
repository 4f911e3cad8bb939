//! Judging: from summaries of the alternatives to estimates, comparisons and verdicts.

use super::population::Population;
use super::split::Split;
use super::{Estimate, Explanation, SampleRatio, Study, VersusControl};
use crate::model::definition::{Direction, Metric, Role, Stopping};
use crate::model::experiment::Origin;
use crate::stats::bayes::{self, Posterior, Standing};
use crate::stats::comparison::{Comparison, Kind, Look, Reason, Rule, Summary};
use crate::stats::finding::Margin;
use crate::stats::sample::{Pair, Sample};
use crate::stats::sequential::DEFAULT_TUNING;

/// The rules by which one population of one experiment is judged, whatever the KPI.
pub struct Judge {
    pub comparisons: u32,
    pub sample_ratio: SampleRatio,
    pub split: Split,
    pub look: Look,
    /// The share of participants that each alternative's weight gave it at first.
    shares: Vec<f64>,
    /// By alternative.
    stopped: Vec<bool>,
    /// Units for each participant, where participants were randomised together.
    unit_share: Option<f64>,
    planned_size: Option<u64>,
    tuned_size: Option<u64>,
    hold: Option<Reason>,
}

impl Judge {
    /// An uneven split of the whole experiment withholds the verdicts on every part of it.
    pub(super) fn new(study: &Study, population: &Population) -> Self {
        let experiment = study.experiment;
        let definition = &experiment.definition;
        let primaries = study
            .roster
            .iter()
            .filter(|kpi| kpi.role == Role::Primary)
            .count()
            .max(1);
        let whole = study.whole_split();
        let split = if study.is_whole(population.selection.members) {
            whole.clone()
        } else {
            Split::of(experiment, population)
        };
        let weights = definition
            .weights()
            .zip(&split.abandoned)
            .map(|(weight, &gone)| if gone { 0.0 } else { weight });
        let total_weight: f64 = weights.clone().sum();
        let shares = weights.map(|weight| weight / total_weight).collect();
        let treatments = split.abandoned.iter().filter(|&&gone| !gone).count() - 1;
        let split_known =
            experiment.origin == Origin::Live || definition.alternatives[0].weight.is_some();
        let withholds_verdicts = split_known && (split.check.mismatch || whole.check.mismatch);
        let look = match definition.stopping {
            Stopping::Fixed => Look::Fixed,
            Stopping::Planned if study.horizon.is_complete => Look::Final,
            Stopping::Planned | Stopping::Sequential => Look::Sequential,
        };
        let is_early = look == Look::Fixed
            && definition
                .planned_size
                .is_some_and(|planned| study.whole.size() < planned);
        let hold = if withholds_verdicts {
            Some(Reason::SampleRatioMismatch)
        } else {
            is_early.then_some(Reason::BeforePlannedSize)
        };
        let mut stopped = vec![false; population.sizes.len()];
        for ending in &study.endings {
            stopped[ending.arm] = true;
        }
        let units = population
            .selection
            .units
            .map(|_| split.counts.iter().sum::<u64>());
        Self {
            comparisons: (treatments * primaries) as u32,
            sample_ratio: SampleRatio {
                p_value: split.check.p_value,
                mismatch: split.check.mismatch,
                withholds_verdicts,
            },
            split,
            look,
            shares,
            stopped,
            unit_share: units.map(|units| units as f64 / population.size().max(1) as f64),
            planned_size: definition.planned_size,
            tuned_size: experiment.tuned_size(),
            hold,
        }
    }

    /// What a metric averages.
    pub fn kind(&self, metric: Metric) -> Kind {
        match metric {
            Metric::Rate if self.unit_share.is_some() => Kind::UnitRate,
            Metric::Rate => Kind::Rate,
            Metric::Value | Metric::Count | Metric::Ratio => Kind::Mean,
            Metric::ValuePerConversion | Metric::Quantile => Kind::Ratio,
        }
    }

    /// The places of the alternatives that still get participants.
    pub fn arms_in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.shares.len()).filter(|&arm| self.shares[arm] > 0.0 && !self.stopped[arm])
    }

    /// The rule for comparing the alternative at `treatment` with control.
    pub fn rule(&self, treatment: usize, direction: Direction) -> Rule {
        let pair_share = self.shares[0] + self.shares[treatment];
        let participants = self
            .tuned_size
            .map_or(DEFAULT_TUNING, |size| size as f64 * pair_share);
        let mut rule = Rule {
            look: self.look,
            lower_is_better: direction == Direction::Lower,
            comparisons: self.comparisons,
            tuning: (participants * self.unit_share.unwrap_or(1.0)).max(1.0),
            hold: self.hold,
        };
        // The team chose when to stop it with the results in view, which only the always-valid test allows.
        if self.stopped[treatment] {
            rule.look = Look::Sequential;
            rule.hold = self
                .hold
                .filter(|&reason| reason != Reason::BeforePlannedSize);
        }
        rule
    }

    /// One estimate for each alternative's summary, control first. `margin` is the harm that is acceptable.
    pub fn estimates(
        &self,
        kind: Kind,
        direction: Direction,
        margin: Option<f64>,
        arms: &[Summary],
    ) -> Vec<Estimate> {
        let posteriors: Vec<_> = arms
            .iter()
            .map(|arm| posterior(kind, direction, arm))
            .collect();
        let standings = standings(arms, &posteriors, &self.stopped);
        let versus_control = |index: usize| {
            let rule = self.rule(index, direction);
            let comparison = Comparison::new(kind, &arms[0], &arms[index], rule);
            let chance_to_beat = if kind == Kind::Rate && comparison.cuped.is_none() {
                let both = posteriors[0].as_ref().zip(posteriors[index].as_ref());
                both.map(|(control, treatment)| {
                    bayes::standings(&[control, treatment])[1].chance_best
                })
            } else {
                comparison
                    .pair
                    .and_then(|pair| bayes::chance_to_beat(pair, rule.lower_is_better))
            };
            self.describe(&comparison, rule.look, margin, chance_to_beat)
        };
        let estimate = |(index, arm): (usize, &Summary)| Estimate {
            estimate: arm.sample.map(|sample| sample.mean),
            stddev: arm.sample.and_then(Sample::stddev),
            interval: if kind == Kind::Rate {
                arm.tally.wilson()
            } else {
                arm.sample.and_then(Sample::interval)
            },
            chance_best: standings[index].map(|standing| standing.chance_best),
            expected_loss: standings[index].map(|standing| standing.expected_loss),
            versus_control: (index > 0).then(|| versus_control(index)),
        };
        arms.iter().enumerate().map(estimate).collect()
    }

    fn describe(
        &self,
        comparison: &Comparison,
        look: Look,
        margin: Option<f64>,
        chance_to_beat: Option<f64>,
    ) -> VersusControl {
        let pair = comparison.pair;
        let finding = comparison.finding();
        let margin = margin.map(|margin| finding.against(margin));
        VersusControl {
            difference: pair.map(Pair::difference),
            standard_error: pair.and_then(Pair::variance).map(f64::sqrt),
            lift: pair.and_then(Pair::lift),
            chance_to_beat,
            cuped: comparison.cuped,
            fixed: comparison.fixed(),
            sequential: comparison.test(Look::Sequential),
            r#final: (look == Look::Final).then(|| comparison.test(Look::Final)),
            deciding: finding.test,
            verdict: finding.verdict,
            non_inferior: margin.map(|margin| margin == Margin::Within),
            reason_code: finding.reason,
            reason: Explanation {
                reason: finding.reason,
                verdict: finding.verdict,
                planned_size: self.planned_size,
            },
            pair,
            margin,
            gate_growth: comparison.gate_growth(),
            looks_harmed: comparison.looks_harmed(),
            sway: None,
        }
    }
}

/// Turned so that higher is better.
fn posterior(kind: Kind, direction: Direction, arm: &Summary) -> Option<Posterior> {
    let sample = arm.sample?;
    let posterior = if kind == Kind::Rate {
        Posterior::of_rate(arm.tally)
    } else {
        Posterior::of_mean(sample)?
    };
    Some(if direction == Direction::Lower {
        posterior.negated()
    } else {
        posterior
    })
}

/// Alternatives that are stopped or have no data are left out. One with data but no posterior leaves all without a
/// standing.
fn standings(
    arms: &[Summary],
    posteriors: &[Option<Posterior>],
    stopped: &[bool],
) -> Vec<Option<Standing>> {
    let rivals: Vec<usize> = (0..arms.len())
        .filter(|&arm| arms[arm].sample.is_some() && !stopped[arm])
        .collect();
    let known: Vec<&Posterior> = rivals
        .iter()
        .filter_map(|&arm| posteriors[arm].as_ref())
        .collect();
    let mut standings = vec![None; arms.len()];
    if known.len() >= rivals.len().max(2) {
        for (arm, standing) in rivals.into_iter().zip(bayes::standings(&known)) {
            standings[arm] = Some(standing);
        }
    }
    standings
}
