//! What one KPI reduces to in one alternative: counts, means, variances and a covariance.
//!
//! The aggregates of separate sets of participants merge into that of all of them. So the report, which
//! takes everyone at once, and the timeline, which adds a day at a time, share all their arithmetic.

use super::comparison::Summary;
use super::cuped::Covariate;
use super::moments::Moments;
use super::rate::Tally;
use super::sample::Sample;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Aggregate {
    pub participants: u64,
    /// Over all the participants. Empty for a KPI without a covariate.
    pub covariate: Moments,
    /// Everyone else's total is 0.
    pub converters: Converters,
}

/// Converters' totals, and how they vary with the covariate.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Converters {
    totals: Moments,
    covariate_mean: f64,
    /// The sum of the products of the totals' and the covariates' distances from their means.
    co_moment: f64,
}

impl Aggregate {
    /// `other` must be of other participants.
    pub fn merge(&mut self, other: &Self) {
        self.participants += other.participants;
        self.covariate.merge(&other.covariate);
        self.converters.merge(&other.converters);
    }

    pub fn tally(&self) -> Tally {
        Tally {
            participants: self.participants,
            converters: self.converters.totals.count,
        }
    }

    /// The share who convert.
    pub fn rate(&self) -> Summary {
        let tally = self.tally();
        let covariate = self.covariate_beside(tally.converters as f64, 0.0);
        Summary {
            covariate,
            ..Summary::of_rate(tally)
        }
    }

    /// The value per participant.
    pub fn value(&self) -> Summary {
        let Converters {
            totals, co_moment, ..
        } = self.converters;
        Summary {
            tally: self.tally(),
            sample: Sample::with_zeros(totals, self.participants),
            covariate: self.covariate_beside(totals.sum(), co_moment),
            need: None,
        }
    }

    /// The covariate beside an outcome that has this sum and co-moment among the converters.
    fn covariate_beside(&self, sum: f64, co_moment: f64) -> Option<Covariate> {
        let Moments {
            count, mean, m2, ..
        } = self.covariate;
        let co_moment = co_moment + (self.converters.covariate_mean - mean) * sum;
        (count > 0).then_some(Covariate {
            mean,
            m2,
            co_moment,
        })
    }
}

impl Converters {
    /// From each converter's total and covariate, in the same order. Without a covariate, that list is empty.
    pub fn of(totals: impl Iterator<Item = f64> + Clone, covariates: &[f64]) -> Self {
        let moments = Moments::of(totals.clone());
        let covariate_mean = covariates.iter().sum::<f64>() / covariates.len().max(1) as f64;
        let products = totals
            .zip(covariates)
            .map(|(y, x)| (y - moments.mean) * (x - covariate_mean));
        Self {
            totals: moments,
            covariate_mean,
            co_moment: products.sum(),
        }
    }

    pub fn push(&mut self, total: f64, covariate: f64) {
        self.totals.push(total);
        let distance = covariate - self.covariate_mean;
        self.covariate_mean += distance / self.totals.count as f64;
        self.co_moment += distance * (total - self.totals.mean);
    }

    pub fn merge(&mut self, other: &Self) {
        if other.totals.count == 0 {
            return;
        }
        let share = other.totals.count as f64 / (self.totals.count + other.totals.count) as f64;
        self.co_moment += other.co_moment + self.co_moment_between(other);
        self.covariate_mean += (other.covariate_mean - self.covariate_mean) * share;
        self.totals.merge(&other.totals);
    }

    /// Undoes a merge of `part`, as when later conversions have changed those converters' totals.
    pub fn remove(&mut self, part: &Self) {
        if part.totals.count == 0 {
            return;
        }
        self.totals.remove(&part.totals);
        if self.totals.count == 0 {
            *self = Self::default();
            return;
        }
        let ratio = part.totals.count as f64 / self.totals.count as f64;
        self.covariate_mean += (self.covariate_mean - part.covariate_mean) * ratio;
        self.co_moment -= part.co_moment + self.co_moment_between(part);
    }

    /// What the distance between two groups' means adds to their joint co-moment.
    fn co_moment_between(&self, other: &Self) -> f64 {
        let own_count = self.totals.count as f64;
        let other_count = other.totals.count as f64;
        let weight = own_count * other_count / (own_count + other_count);
        (other.covariate_mean - self.covariate_mean)
            * (other.totals.mean - self.totals.mean)
            * weight
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A covariate, and a total for one who converted.
    type Participant = (f64, Option<f64>);

    fn participants(least: usize) -> impl Strategy<Value = Vec<Participant>> {
        prop::collection::vec((-50.0..200.0, prop::option::of(-50.0..200.0)), least..40)
    }

    fn at_once(participants: &[Participant]) -> Aggregate {
        let converters = participants
            .iter()
            .filter_map(|&(x, total)| Some((x, total?)));
        let (covariates, totals): (Vec<f64>, Vec<f64>) = converters.unzip();
        Aggregate {
            participants: participants.len() as u64,
            covariate: Moments::of(participants.iter().map(|&(x, _)| x)),
            converters: Converters::of(totals.iter().copied(), &covariates),
        }
    }

    fn one_by_one(participants: &[Participant]) -> Aggregate {
        let mut aggregate = Aggregate::default();
        for &(x, total) in participants {
            aggregate.participants += 1;
            aggregate.covariate.push(x);
            if let Some(total) = total {
                aggregate.converters.push(total, x);
            }
        }
        aggregate
    }

    /// Compares the rate and the value with the textbook's formulas over every participant.
    #[track_caller]
    fn assert_describes(aggregate: &Aggregate, participants: &[Participant]) {
        let size = participants.len() as f64;
        let centred = |column: Vec<f64>| {
            let mean = column.iter().sum::<f64>() / size;
            (
                mean,
                column.iter().map(|value| value - mean).collect::<Vec<_>>(),
            )
        };
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let (x_mean, x) = centred(participants.iter().map(|&(x, _)| x).collect());
        let converted = participants
            .iter()
            .map(|(_, total)| f64::from(total.is_some()))
            .collect();
        let totals = participants
            .iter()
            .map(|(_, total)| total.unwrap_or(0.0))
            .collect();
        for (summary, outcomes) in [(aggregate.rate(), converted), (aggregate.value(), totals)] {
            let (y_mean, y) = centred(outcomes);
            let sample = summary.sample.unwrap();
            let covariate = summary.covariate.unwrap();
            for (actual, expected) in [
                (sample.size, size),
                (sample.mean, y_mean),
                (sample.variance.unwrap(), dot(&y, &y) / (size - 1.0)),
                (covariate.mean, x_mean),
                (covariate.m2, dot(&x, &x)),
                (covariate.co_moment, dot(&x, &y)),
            ] {
                assert!(
                    (actual - expected).abs() < 1e-7,
                    "{actual} is not {expected}"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn merged_parts_equal_the_whole_in_any_order(parts in [participants(2), participants(0), participants(0)]) {
            let everyone = parts.concat();
            assert_describes(&at_once(&everyone), &everyone);
            for order in [[0, 1, 2], [2, 0, 1]] {
                let mut merged = Aggregate::default();
                merged.merge(&at_once(&parts[order[0]]));
                merged.merge(&one_by_one(&parts[order[1]]));
                merged.merge(&at_once(&parts[order[2]]));
                assert_describes(&merged, &everyone);
            }
        }

        #[test]
        fn removing_converters_undoes_merging_them(kept in participants(2), others in participants(0)) {
            let mut aggregate = at_once(&kept);
            aggregate.converters.merge(&at_once(&others).converters);
            aggregate.converters.remove(&one_by_one(&others).converters);
            assert_describes(&aggregate, &kept);
        }
    }
}
