//! A report on totals that were added up elsewhere, by the same tests and rules as any other.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use super::ledger::Ledger;
use super::measure::{Activity, Measurement};
use super::population::{Daily, in_order};
use super::roster::Kpi;
use super::timeline::{MOST_POINTS, Timeline, points, thinned};
use super::warnings::Signs;
use super::{Periods, Report, Study};
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::Arm;
use crate::model::name::KpiName;
use crate::model::slice::Slice;
use crate::model::time::{Day, Timestamp};
use crate::stats::comparison::Summary;
use crate::stats::moments::Moments;
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

/// One KPI, by day and alternative.
pub struct KpiTotals {
    pub name: KpiName,
    pub daily: Daily<Totals>,
}

/// One KPI in one alternative.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    /// Those who count for this KPI.
    pub participants: u64,
    /// Where only a value is known, every participant is taken for one.
    pub converters: Option<u64>,
    /// The value, over all the participants. With it, the KPI is judged on value unless its settings say `rate`.
    pub value: Option<Moments>,
}

/// The report, and each KPI's timeline. `participants` are those of the sample ratio.
pub fn report(
    mut definition: Definition,
    participants: Daily<u64>,
    kpis: &[KpiTotals],
    periods: Periods,
    now: Timestamp,
) -> Result<(Report, Vec<Timeline>), Invalid> {
    let arms = definition.alternatives.len();
    definition
        .kpis
        .retain(|name, _| kpis.iter().any(|kpi| kpi.name == *name));
    for kpi in kpis {
        let settings = definition.kpis.entry(kpi.name.clone()).or_default();
        settings.metric = Some(kpi.metric(settings.metric)?);
    }
    definition.validate()?;
    let experiment = Experiment::new(definition, Origin::Import, now);
    let ledger = Ledger::default();
    let nobody = RoaringBitmap::new();
    let slice = Slice::default();
    let mut study = Study::new(&experiment, &ledger, &nobody, &slice, now);
    let place = |name: &KpiName| kpis.iter().position(|kpi| kpi.name == *name);
    study.roster.sort_by_key(|kpi| place(&kpi.name));
    for ((_, arm), count) in &participants {
        study.whole.sizes[arm.index()] += count;
    }
    study.whole.daily = participants;
    // Totals have no order of arrival by which to cut a plan off, so all of them take its final test.
    let planned_size = experiment.definition.planned_size;
    study.horizon.is_complete = planned_size.is_some_and(|size| study.whole.size() >= size);

    let measurements: Vec<_> = kpis.iter().map(|kpi| kpi.measurement(arms)).collect();
    let report = study.assemble(study.whole.clone(), &measurements, periods)?;
    let timelines = kpis.iter().zip(study.kpis());
    let timelines = timelines.map(|(totals, kpi)| totals.timeline(&study, kpi));
    Ok((report, timelines.collect()))
}

impl KpiTotals {
    fn has_values(&self) -> bool {
        self.daily.values().any(|own| own.value.is_some())
    }

    fn metric(&self, chosen: Option<Metric>) -> Result<Metric, Invalid> {
        let parameter = format!("kpis.{}", self.name);
        require(!self.daily.is_empty(), &parameter, "is empty in every row")?;
        match chosen {
            None | Some(Metric::Value) if self.has_values() => Ok(Metric::Value),
            None | Some(Metric::Rate)
                if self.daily.values().any(|own| own.converters.is_some()) =>
            {
                Ok(Metric::Rate)
            }
            _ => Err(Invalid::new(
                parameter,
                "totals give a rate from converters, and a value from a mean and its spread",
            )),
        }
    }

    fn measurement(&self, alternatives: usize) -> Measurement {
        let mut sums = vec![Totals::default(); alternatives];
        for ((_, arm), own) in in_order(&self.daily) {
            sums[arm.index()].merge(own);
        }
        let arms = || sums.iter();
        let tallies: Vec<Tally> = arms().map(Totals::tally).collect();
        let rates = tallies.iter().copied().map(Summary::of_rate).collect();
        let mut metrics = vec![(Metric::Rate, rates)];
        if self.has_values() {
            metrics.push((Metric::Value, arms().map(Totals::per_participant).collect()));
        }
        let mut signs = Signs::of_totals(&tallies, self.has_values());
        let mut exposures = Daily::default();
        let mut daily = Daily::default();
        for (&(day, arm), own) in &self.daily {
            let converters = own.tally().converters;
            signs.date_converters(arm.index(), day, converters);
            exposures.insert((day, arm), own.participants);
            let activity = Activity {
                converters,
                ..Activity::default()
            };
            daily.insert((day, arm), activity);
        }
        Measurement {
            metrics,
            exposures,
            daily,
            converters: tallies.iter().map(|tally| tally.converters).collect(),
            magnitudes: vec![Moments::default(); tallies.len()],
            histograms: vec![Vec::new(); tallies.len()],
            sizes: tallies.iter().map(|tally| tally.participants).collect(),
            signs: vec![signs],
            ..Measurement::default()
        }
    }

    fn timeline(&self, study: &Study, kpi: &Kpi) -> Timeline {
        let alternatives = study.whole.sizes.len();
        let all_days: BTreeSet<Day> = self.daily.keys().filter_map(|&(day, _)| day).collect();
        let shown_days = thinned(&all_days, MOST_POINTS / alternatives);
        let summaries = |arm: usize| {
            let on = |day| self.daily.get(&(day, Arm(arm as u8)));
            let mut so_far = on(None).copied().unwrap_or_default();
            let mut summaries = Vec::new();
            for day in &all_days {
                if let Some(own) = on(Some(*day)) {
                    so_far.merge(own);
                }
                if shown_days.contains(day) {
                    summaries.push(match kpi.metric {
                        Metric::Rate => Summary::of_rate(so_far.tally()),
                        _ => so_far.per_participant(),
                    });
                }
            }
            summaries
        };
        let arms: Vec<_> = (0..alternatives).map(summaries).collect();
        let judge = study.judge(&study.whole);
        let of_arm = |arm: usize| points(&judge, kpi, arm, &arms[0], &arms[arm]);
        Timeline {
            kpi: self.name.clone(),
            metric: kpi.metric,
            days: shown_days.into_iter().collect(),
            alternatives: (0..alternatives).map(of_arm).collect(),
        }
    }
}

impl Totals {
    /// `other` must be of other participants.
    pub fn merge(&mut self, other: &Self) {
        self.participants += other.participants;
        if let Some(converters) = other.converters {
            *self.converters.get_or_insert(0) += converters;
        }
        if let Some(value) = &other.value {
            self.value.get_or_insert_default().merge(value);
        }
    }

    /// The fewest participants whose value can be other than 0: (Σy)² / Σy², by the Cauchy-Schwarz inequality.
    ///
    /// A normal test needs enough of them, and a mean with a wide spread may rest on a handful.
    fn fewest_converters(&self) -> u64 {
        // A value that can be negative, such as a change, is no amount that most people lack.
        let Some(Moments { mean, m2, .. }) = self.value.filter(|own| own.mean > 0.0) else {
            return self.participants;
        };
        let size = self.participants as f64;
        let squares = size * mean * mean;
        (size * squares / (squares + m2)).round() as u64
    }

    fn tally(&self) -> Tally {
        Tally {
            participants: self.participants,
            converters: self.converters.unwrap_or(self.participants),
        }
    }

    fn per_participant(&self) -> Summary {
        Summary {
            tally: Tally {
                participants: self.participants,
                converters: self.converters.unwrap_or_else(|| self.fewest_converters()),
            },
            sample: self
                .value
                .and_then(|own| Sample::new(own.count, own.mean, own.m2)),
            covariate: None,
            need: None,
        }
    }
}
