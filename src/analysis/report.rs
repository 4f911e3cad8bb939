//! Assembling a report from its measurements, verdicts, warnings and recommendation.

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::judge::Judge;
use super::kpi::Kpi;
use super::kpi_report::kpi_report;
use super::measure::{Measurement, measure};
use super::population::Population;
use super::series::Series;
use super::{
    KpiReport, Periods, Report, Study, Traffic, forecast, recommendation, tasks_per_thread,
    warnings,
};
use crate::model::Invalid;
use crate::model::time::Granularity;

impl Study<'_> {
    /// The report on the slice. `members` are the internal ids in its segments.
    pub fn report(
        &self,
        members: Option<&RoaringBitmap>,
        periods: Periods,
    ) -> Result<Report, Invalid> {
        let population = self.population(members);
        let kpis: Vec<&Kpi> = self.kpis().collect();
        let measurements: Vec<Measurement> = kpis
            .par_iter()
            .with_min_len(tasks_per_thread(population.size()))
            .map(|kpi| self.measure(&population, kpi))
            .collect();
        self.assemble(population, &measurements, periods)
    }

    fn measure(&self, population: &Population, kpi: &Kpi) -> Measurement {
        let is_whole = self.is_whole(population.selection.members);
        let mut measurement = measure(population, kpi, is_whole.then_some(&self.kept));
        for ending in &self.endings {
            let then = self.until_stop(population, ending, [kpi]);
            measurement.stop(*ending, measure(&then, kpi, None));
        }
        measurement
    }

    /// From a measurement of each of [`Self::kpis`] over the population.
    pub(super) fn assemble(
        &self,
        population: Population,
        measurements: &[Measurement],
        periods: Periods,
    ) -> Result<Report, Invalid> {
        let definition = &self.experiment.definition;
        let members = population.selection.members;
        let judge = self.judge(&population);
        let kpis: Vec<&Kpi> = self.kpis().collect();
        let per_thread = tasks_per_thread(population.size());
        let period = periods.choose(
            &population,
            measurements.iter().map(|measurement| &measurement.daily),
        )?;
        let series = Series::of_participants(population.sizes.len(), &population.daily, period);
        let kpi_reports: Vec<KpiReport> =
            (kpis.par_iter().zip(measurements).with_min_len(per_thread))
                .map(|(kpi, measurement)| kpi_report(definition, kpi, measurement, &judge, period))
                .collect();

        let mut warnings = if self.is_whole(members) {
            warnings::of_experiment(
                self,
                measurements
                    .iter()
                    .map(|measurement| &measurement.signs[..]),
            )
        } else {
            warnings::of_part(self, &judge)
        };
        for ((kpi, measurement), report) in kpis.iter().zip(measurements).zip(&kpi_reports) {
            let own = warnings::of_values(kpi, measurement, report).into_iter();
            warnings.extend(own.map(|warning| warning.in_units(definition.unit.as_ref())));
        }

        let mut report = Report {
            experiment: definition.name.clone(),
            participants: population.size(),
            conflicts: population.ledger.conflicts(),
            saw_several: (population
                .sizes_among(population.ledger.saw_several())
                .iter())
            .sum(),
            excluded: self.excluded(&population),
            unit: definition.unit.clone(),
            stopping: definition.stopping,
            test: judge.look,
            as_of: self.horizon.as_of,
            plan: forecast::progress(self),
            planned_size: definition.planned_size,
            comparisons: judge.comparisons,
            timezone: definition.timezone.clone(),
            period: period.unwrap_or(Granularity::Year),
            from: self.slice.days.from,
            to: self.slice.days.to,
            segments: self.slice.segments.clone(),
            exploratory: self.slice.is_exploratory() || members.is_some(),
            recommendation: None,
            warnings,
            sample_ratio: judge.sample_ratio,
            alternatives: traffic(self, &population, &judge, &series),
            kpis: kpi_reports,
        };
        let has_deciding_kpis = self
            .roster
            .iter()
            .all(|kpi| !kpi.decides() || kpi.is_in(self.slice));
        if has_deciding_kpis && !report.exploratory {
            report.recommendation = Some(recommendation::recommend(&report, self, &judge));
        }
        Ok(report)
    }
}

fn traffic(study: &Study, population: &Population, judge: &Judge, series: &Series) -> Vec<Traffic> {
    let stop_of = |arm| study.endings.iter().find(|ending| ending.arm == arm);
    let traffic = study
        .experiment
        .definition
        .alternatives
        .iter()
        .enumerate()
        .map(|(arm, alternative)| Traffic {
            name: alternative.name.clone(),
            participants: population.sizes[arm],
            units: population.selection.units.map(|_| judge.split.counts[arm]),
            expected_share: judge.split.expected_shares[arm],
            stopped_at: stop_of(arm).map(|ending| ending.stop.at),
            series: series.traffic(arm),
        });
    traffic.collect()
}
