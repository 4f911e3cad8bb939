//! A report on totals that were added up elsewhere, by the same tests and rules as any other.

use roaring::RoaringBitmap;

use super::ledger::Ledger;
use super::measure::Measurement;
use super::warnings::Signs;
use super::{Periods, Report, Study};
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric, require};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::Arm;
use crate::model::name::KpiName;
use crate::model::slice::Slice;
use crate::model::time::Timestamp;
use crate::stats::comparison::Summary;
use crate::stats::moments::Moments;
use crate::stats::rate::Tally;
use crate::stats::sample::Sample;

/// One KPI, with an entry for each alternative, control first.
pub struct KpiTotals {
    pub name: KpiName,
    pub alternatives: Vec<Totals>,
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

/// `participants` are by alternative, for the sample ratio.
pub fn report(
    mut definition: Definition,
    participants: &[u64],
    kpis: &[KpiTotals],
    now: Timestamp,
) -> Result<Report, Invalid> {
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
    study.whole.sizes = participants.to_vec();
    study.whole.daily = (0..)
        .zip(participants)
        .map(|(arm, &count)| ((None, Arm(arm)), count))
        .collect();
    // Totals have no order of arrival by which to cut a plan off, so all of them take its final test.
    let planned_size = experiment.definition.planned_size;
    study.horizon.is_complete = planned_size.is_some_and(|size| study.whole.size() >= size);

    let measurements: Vec<Measurement> = kpis.iter().map(KpiTotals::measurement).collect();
    study.assemble(study.whole.clone(), &measurements, Periods::asked(None))
}

impl KpiTotals {
    fn has_values(&self) -> bool {
        self.alternatives.iter().any(|own| own.value.is_some())
    }

    fn metric(&self, chosen: Option<Metric>) -> Result<Metric, Invalid> {
        let parameter = format!("kpis.{}", self.name);
        let fits = |own: &Totals| own.tally().converters <= own.participants;
        require(
            self.alternatives.iter().all(fits),
            &parameter,
            "has more converters than participants",
        )?;
        match chosen {
            None | Some(Metric::Value) if self.has_values() => Ok(Metric::Value),
            None | Some(Metric::Rate)
                if self.alternatives.iter().any(|own| own.converters.is_some()) =>
            {
                Ok(Metric::Rate)
            }
            _ => Err(Invalid::new(
                parameter,
                "totals give a rate from converters, and a value from a mean and its spread",
            )),
        }
    }

    fn measurement(&self) -> Measurement {
        let arms = || self.alternatives.iter();
        let tallies: Vec<Tally> = arms().map(Totals::tally).collect();
        let rates = tallies.iter().copied().map(Summary::of_rate).collect();
        let mut metrics = vec![(Metric::Rate, rates)];
        if self.has_values() {
            metrics.push((Metric::Value, arms().map(Totals::per_participant).collect()));
        }
        Measurement {
            metrics,
            converters: tallies.iter().map(|tally| tally.converters).collect(),
            magnitudes: vec![Moments::default(); tallies.len()],
            histograms: vec![Vec::new(); tallies.len()],
            sizes: tallies.iter().map(|tally| tally.participants).collect(),
            signs: vec![Signs::of_totals(&tallies, self.has_values())],
            ..Measurement::default()
        }
    }
}

impl Totals {
    fn tally(&self) -> Tally {
        Tally {
            participants: self.participants,
            converters: self.converters.unwrap_or(self.participants),
        }
    }

    fn per_participant(&self) -> Summary {
        Summary {
            tally: self.tally(),
            sample: self
                .value
                .and_then(|own| Sample::new(own.count, own.mean, own.m2)),
            covariate: None,
            need: None,
        }
    }
}
