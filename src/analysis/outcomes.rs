//! Each participant's outcome on one KPI, and the summaries that the tests take.
//!
//! Only those who have an event are listed. Everyone else is a count of zeros.

use std::ops::Range;

use rayon::prelude::*;

use super::kpi::{Kpi, Part};
use super::ledger::{Participant, Row};
use super::population::Population;
use super::unit_outcomes::{Grouping, group};
use super::{Cap, covariate, tasks_per_thread};
use crate::model::definition::Metric;
use crate::stats::aggregate::{Aggregate, Converters};
use crate::stats::comparison::Summary;
use crate::stats::cuped::Covariate;
use crate::stats::event_quantile::event_quantile;
use crate::stats::gate::Need;
use crate::stats::moments::Moments;
use crate::stats::outliers::Extremes;
use crate::stats::quantile;
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

/// One alternative's outcomes. The lists have an entry for each participant with an event, converters first.
#[derive(Clone, Default)]
pub struct Outcomes {
    participants: u64,
    converters: usize,
    /// May be empty if there is neither a covariate nor a unit.
    ids: Vec<u32>,
    totals: Vec<f64>,
    /// What the totals are divided by, where the metric is over events.
    bases: Vec<f64>,
    /// Empty without a covariate.
    covariates: Vec<f64>,
    /// Over all the participants.
    covariate: Moments,
    /// For a quantile, each converter's values in turn: as many as their base says.
    values: Vec<f64>,
    /// Where participants were randomised in units.
    grouping: Option<Grouping>,
}

/// Takes a KPI's events in one range of internal ids, a participant at a time and in the order of [`Kpi::parts`].
pub struct Collector<'a> {
    kpi: &'a Kpi,
    first_id: u32,
    arms: Vec<Outcomes>,
    /// From the first id on, where a participant's entry is. It is kept only for a KPI that reads several events.
    places: Option<Vec<Option<u32>>>,
}

impl<'a> Collector<'a> {
    pub fn new(population: &Population, kpi: &'a Kpi, ids: &Range<u32>) -> Self {
        Self {
            kpi,
            first_id: ids.start,
            arms: vec![Outcomes::default(); population.sizes.len()],
            places: (kpi.parts().count() > 1).then(Vec::new),
        }
    }

    #[inline]
    pub fn add(&mut self, part: Part, id: u32, participant: Participant, rows: &[Row]) {
        let own = self.kpi.contribution(part, rows);
        let arm = &mut self.arms[participant.arm.index()];
        if let Some(places) = &mut self.places {
            let index = (id - self.first_id) as usize;
            if places.len() <= index {
                places.resize(index + 1, None);
            }
            if let Some(place) = places[index] {
                arm.totals[place as usize] += own.total;
                arm.bases[place as usize] += own.base;
                return;
            }
            places[index] = Some(arm.ids.len() as u32);
        }
        arm.ids.push(id);
        arm.totals.push(own.total);
        arm.bases.push(own.base);
        arm.converters += usize::from(part == Part::Conversion);
        if self.kpi.metric == Metric::Quantile {
            arm.values.extend(rows.iter().filter_map(Row::value));
        }
    }

    pub fn finish(self) -> RangeOutcomes {
        // A copy has no spare room.
        RangeOutcomes(self.arms.clone())
    }
}

/// By alternative, what one range of internal ids gives.
pub struct RangeOutcomes(Vec<Outcomes>);

impl RangeOutcomes {
    pub fn bytes(&self) -> usize {
        let bytes = |arm: &Outcomes| {
            let figures = arm.totals.len() + arm.bases.len() + arm.values.len();
            size_of_val(arm) + size_of_val(&arm.ids[..]) + figures * size_of::<f64>()
        };
        self.0.iter().map(bytes).sum()
    }
}

/// By alternative.
pub fn collect(population: &Population, kpi: &Kpi) -> Vec<Outcomes> {
    let ranges = population.by_range(|ids| {
        let mut collector = Collector::new(population, kpi, &ids);
        for (part, event) in kpi.parts() {
            population.converters_in(ids.clone(), event, |id, participant, rows| {
                collector.add(part, id, participant, rows);
            });
        }
        collector.finish()
    });
    of_ranges(population, kpi, &ranges.iter().collect::<Vec<_>>())
}

/// By alternative, from every range of [`Population::by_range`].
pub fn of_ranges(population: &Population, kpi: &Kpi, ranges: &[&RangeOutcomes]) -> Vec<Outcomes> {
    let mut covariate = kpi.covariates(population.ledger);
    let mut moments = vec![Moments::default(); population.sizes.len()];
    if let Some(own) = &covariate {
        let arms = covariate::of_participants(population, own);
        let arms = arms.iter().map(|arm| arm.moments);
        if arms.clone().any(|own| own.mean != 0.0 || own.m2 != 0.0) {
            moments = arms.collect();
        } else {
            covariate = None;
        }
    }
    let units = population.selection.units;
    let of_arm = |arm: usize| {
        let pieces: Vec<&Outcomes> = ranges.iter().map(|range| &range.0[arm]).collect();
        let mut own = Outcomes {
            participants: population.sizes[arm],
            converters: pieces.iter().map(|piece| piece.converters).sum(),
            totals: converters_first(&pieces, |piece| &piece.totals),
            bases: converters_first(&pieces, |piece| &piece.bases),
            covariate: moments[arm],
            ..Outcomes::default()
        };
        for piece in &pieces {
            own.values.extend(&piece.values);
        }
        if covariate.is_some() || units.is_some() {
            own.ids = converters_first(&pieces, |piece| &piece.ids);
        }
        if let Some(covariate) = &covariate {
            own.covariates = own.ids.iter().map(|&id| covariate(id)).collect();
        }
        own
    };
    let mut arms: Vec<Outcomes> = (0..population.sizes.len())
        .into_par_iter()
        .with_min_len(tasks_per_thread(population.size()))
        .map(of_arm)
        .collect();
    if let Some(units) = units {
        let ids: Vec<&[u32]> = arms.iter().map(|arm| &arm.ids[..]).collect();
        let groupings = group(population, units, &ids, covariate);
        for (arm, grouping) in arms.iter_mut().zip(groupings) {
            arm.grouping = Some(grouping);
        }
    }
    arms
}

/// One of the lists of several pieces, as that of all together.
fn converters_first<T: Copy>(pieces: &[&Outcomes], list: fn(&Outcomes) -> &[T]) -> Vec<T> {
    let converters = pieces.iter().map(|piece| &list(piece)[..piece.converters]);
    let others = pieces.iter().map(|piece| &list(piece)[piece.converters..]);
    converters.chain(others).collect::<Vec<_>>().concat()
}

/// The share of each alternative's participants who are among its `converters`, with no covariate.
pub fn rates(population: &Population, converters: &[Vec<u32>]) -> Vec<Summary> {
    let ids: Vec<&[u32]> = converters.iter().map(Vec::as_slice).collect();
    let no_covariate = None::<fn(u32) -> f64>;
    let groupings = population
        .selection
        .units
        .map(|units| group(population, units, &ids, no_covariate));
    let mut groupings = groupings.into_iter().flatten();
    let rate = |(ids, &participants): (&Vec<u32>, &u64)| {
        let outcomes = Outcomes {
            participants,
            converters: ids.len(),
            grouping: groupings.next(),
            ..Outcomes::default()
        };
        outcomes.rate()
    };
    converters.iter().zip(&population.sizes).map(rate).collect()
}

/// Where the KPI's cap lies in this population, if it has one.
pub fn limit(population: &Population, kpi: &Kpi) -> Option<f64> {
    kpi.cap?;
    cap(&collect(population, kpi), kpi)?.value
}

/// The limit on the totals of all alternatives together.
pub fn cap(arms: &[Outcomes], kpi: &Kpi) -> Option<Cap> {
    let quantile = kpi.cap?;
    let totals = || arms.iter().flat_map(|arm| arm.totals.iter().copied());
    let value = quantile::cap(totals(), quantile);
    let capped = value.map_or(0, |cap| totals().filter(|&total| total > cap).count());
    Some(Cap {
        quantile,
        value,
        capped: capped as u64,
    })
}

impl Outcomes {
    pub fn is_adjusted(&self) -> bool {
        self.covariate.count > 0
    }

    /// What the KPI's metric compares, with totals capped at `limit`.
    pub fn deciding(&self, kpi: &Kpi, limit: Option<f64>) -> Summary {
        match kpi.metric {
            Metric::Rate => self.rate(),
            Metric::Value | Metric::Count => self.per_participant(limit),
            Metric::ValuePerConversion => self.per_conversion(),
            Metric::Ratio => self.ratio(),
            Metric::Quantile => self.quantile(kpi.quantile.unwrap_or(0.5)),
        }
    }

    /// Who could sway that by themselves. A rate and a quantile have no such participants.
    pub fn extremes(&self, kpi: &Kpi, limit: Option<f64>) -> Option<Extremes> {
        if matches!(kpi.metric, Metric::Rate | Metric::Quantile) {
            return None;
        }
        let is_per_participant = kpi.metric.is_per_participant();
        match &self.grouping {
            None if is_per_participant => Some(Extremes::of(self.capped(limit), self.participants)),
            None => Extremes::of_ratio(self.fractions(), self.participants),
            Some(grouping) => {
                let totals = grouping.sums(self.capped(limit));
                let bases = if is_per_participant {
                    grouping.sizes().to_vec()
                } else {
                    grouping.sums(self.bases.iter().copied())
                };
                Extremes::of_ratio(totals.into_iter().zip(bases), grouping.units())
            }
        }
    }

    pub fn rate(&self) -> Summary {
        match &self.grouping {
            Some(grouping) => grouping.summary(
                &grouping.sums(self.ones()),
                grouping.sizes(),
                self.converting(),
            ),
            None if self.is_adjusted() => self
                .aggregate(self.ones(), &self.covariates[..self.converters])
                .rate(),
            None => Summary::of_rate(self.converting()),
        }
    }

    pub fn per_participant(&self, limit: Option<f64>) -> Summary {
        // Someone with nothing but a refund has a total, and is no converter.
        let tally = self.converting();
        match &self.grouping {
            Some(grouping) => {
                grouping.summary(&grouping.sums(self.capped(limit)), grouping.sizes(), tally)
            }
            None => Summary {
                tally,
                ..self.aggregate(self.capped(limit), &self.covariates).value()
            },
        }
    }

    pub fn per_conversion(&self) -> Summary {
        if let Some(grouping) = &self.grouping {
            let totals = grouping.sums(self.totals.iter().copied());
            let bases = grouping.sums(self.bases.iter().copied());
            return grouping.summary(&totals, &bases, self.with_base());
        }
        let sample = Sample::ratio(self.fractions(), self.participants);
        let parts = self
            .fractions()
            .zip(&self.covariates)
            .map(|((total, base), &x)| (total, base, x));
        let covariate = sample
            .filter(|_| self.is_adjusted())
            .and_then(|sample| Covariate::of_ratio(self.covariate, sample.mean, parts));
        Summary {
            tally: self.with_base(),
            sample,
            covariate,
            need: None,
        }
    }

    /// Whoever has the denominator's event tells something, with or without a conversion.
    fn ratio(&self) -> Summary {
        Summary {
            tally: self.converting(),
            need: Some(Need::of_denominator(self.with_base().converters)),
            ..self.per_conversion()
        }
    }

    fn quantile(&self, quantile: f64) -> Summary {
        let clusters = self.bases.iter().scan(0, |start, &count| {
            let values = &self.values[*start..*start + count as usize];
            *start += values.len();
            Some(values)
        });
        let found = match &self.grouping {
            Some(grouping) => {
                let units = grouping.joined(clusters);
                event_quantile(units.iter().map(Vec::as_slice), grouping.units(), quantile)
            }
            None => event_quantile(clusters, self.participants, quantile),
        };
        // An interval that reaches past the events has too few of them, whoever they belong to.
        let bounded = found.filter(|found| found.sample.variance.is_some());
        Summary {
            tally: self.with_base(),
            sample: found.map(|found| found.sample),
            covariate: None,
            need: Some(Need::of_tail(bounded.map_or(0, |found| found.in_tail))),
        }
    }

    /// Before any cap.
    pub fn into_totals(self) -> Vec<f64> {
        self.totals
    }

    /// A 1 for each converter.
    fn ones(&self) -> impl Iterator<Item = f64> + Clone {
        std::iter::repeat_n(1.0, self.converters)
    }

    fn converting(&self) -> Tally {
        self.tally(self.ones())
    }

    fn with_base(&self) -> Tally {
        self.tally(self.bases.iter().copied())
    }

    /// What was randomised, and how many of those have a figure other than 0.
    fn tally(&self, figures: impl Iterator<Item = f64>) -> Tally {
        match &self.grouping {
            Some(grouping) => grouping.tally(figures),
            None => Tally {
                participants: self.participants,
                converters: figures.filter(|&figure| figure != 0.0).count() as u64,
            },
        }
    }

    fn aggregate(
        &self,
        totals: impl Iterator<Item = f64> + Clone,
        covariates: &[f64],
    ) -> Aggregate {
        Aggregate {
            participants: self.participants,
            covariate: self.covariate,
            converters: Converters::of(totals, covariates),
        }
    }

    fn capped(&self, limit: Option<f64>) -> impl Iterator<Item = f64> + Clone {
        let limit = limit.unwrap_or(f64::INFINITY);
        let capped = move |&total: &f64| if total < limit { total } else { limit };
        self.totals.iter().map(capped)
    }

    fn fractions(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.totals.iter().copied().zip(self.bases.iter().copied())
    }
}
