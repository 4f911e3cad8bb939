//! Results: the report, and the questions about groups of participants. None shows a client id.

mod interactions;
mod tally;
mod whole;

use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use self::interactions::Enrolments;
pub use self::tally::{Counts, Tally};
pub(super) use self::whole::Standing;
use super::catalog::Catalog;
use super::error::Result;
use super::ledgers::{Ledgers, Reading};
use super::log::Log;
use super::reader::{Reader, consistently};
use super::{Parts, blocking};
use crate::analysis::roster::find;
use crate::analysis::segments::breakdown::{Breakdown, Sorter};
use crate::analysis::segments::cohorts::{Cohorts, cohorts};
use crate::analysis::segments::delay::{Delays, delays};
use crate::analysis::segments::funnel::{Funnel, funnel};
use crate::analysis::timeline::Timeline;
use crate::analysis::{Periods, Report, Study};
use crate::model::Invalid;
use crate::model::definition::require;
use crate::model::experiment::Experiment;
use crate::model::name::{AttributeName, ExperimentName, KpiName};
use crate::model::slice::Slice;
use crate::model::time::Granularity;

/// A report with one KPI's timeline, both from the same state of the experiment.
pub struct Overview {
    pub experiment: Experiment,
    pub report: Report,
    pub timeline: Option<Timeline>,
}

/// The service for results.
#[derive(Clone)]
pub struct Reports {
    reader: Reader,
    ledgers: Ledgers,
    catalog: Catalog,
    log: Log,
    enrolments: Enrolments,
}

impl Reports {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            reader: parts.reader.clone(),
            ledgers: parts.ledgers.clone(),
            catalog: parts.catalog.clone(),
            log: parts.log.clone(),
            enrolments: Enrolments::default(),
        }
    }

    pub async fn report(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        periods: Periods,
    ) -> Result<Report> {
        let report = self.answer(name, slice, move |study, members| {
            for kpi in &study.slice.kpis {
                find(&study.roster, "kpi", kpi)?;
            }
            study.report(members, periods)
        });
        let mut report = report.await?;
        self.add_interactions(&mut report).await?;
        Ok(report)
    }

    /// `focus` chooses the KPI whose timeline is wanted.
    pub async fn overview(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        periods: Periods,
        focus: impl FnOnce(&Report) -> Option<KpiName> + Send + 'static,
    ) -> Result<Overview> {
        let overview = self.answer(name, slice, move |study, members| {
            let report = study.report(members, periods)?;
            let focus = focus(&report);
            let kpi = study.kpis().find(|kpi| Some(&kpi.name) == focus.as_ref());
            let timeline = kpi.map(|kpi| study.timeline(kpi, members));
            Ok(Overview {
                experiment: study.experiment.clone(),
                report,
                timeline,
            })
        });
        let mut overview = overview.await?;
        self.add_interactions(&mut overview.report).await?;
        Ok(overview)
    }

    /// By week of first exposure, unless `period` is given.
    pub async fn cohorts(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        period: Option<Granularity>,
    ) -> Result<Cohorts> {
        self.answer(name, slice, move |study, members| {
            cohorts(study, members, period.unwrap_or(Granularity::Week))
        })
        .await
    }

    pub async fn delays(&self, name: &ExperimentName, slice: &Slice) -> Result<Delays> {
        self.answer(name, slice, |study, members| Ok(delays(study, members)))
            .await
    }

    /// The steps stand in for the slice's KPIs.
    pub async fn funnel(
        &self,
        name: &ExperimentName,
        steps: &[KpiName],
        slice: &Slice,
    ) -> Result<Funnel> {
        require(
            !steps.is_empty(),
            "step",
            "name at least one KPI, as in step=cart&step=purchase",
        )?;
        let distinct = steps.iter().collect::<BTreeSet<_>>().len() == steps.len();
        require(distinct, "step", "each KPI may appear only once")?;
        let slice = Slice {
            kpis: steps.to_vec(),
            ..slice.clone()
        };
        self.answer(name, &slice, funnel).await
    }

    /// `periods` are those of the reports' series.
    pub async fn breakdown(
        &self,
        name: &ExperimentName,
        by: &AttributeName,
        slice: &Slice,
        periods: Periods,
    ) -> Result<Breakdown> {
        let (reading, sorter) = consistently(|| self.sort_by(name, by, slice)).await?;
        let by = by.clone();
        Ok(blocking(move || sorter.finish(&reading.study(), by, periods)).await?)
    }

    async fn sort_by(
        &self,
        name: &ExperimentName,
        by: &AttributeName,
        slice: &Slice,
    ) -> Result<(Reading, Sorter)> {
        let reading = self.ledgers.read(name, slice).await?;
        let attribute = reading.state.attribute("by", by)?;
        let (reading, sorter) = blocking(move || {
            let sorter = Sorter::new(
                &reading.study(),
                reading.members.as_ref(),
                &reading.state.events,
                attribute,
            );
            (reading, sorter)
        })
        .await;
        let sorted = self.reader.scan_index(
            &reading.state.snapshot,
            attribute,
            sorter,
            |sorter, entry| {
                sorter.add(entry.value()?, entry.ids()?);
                Ok(())
            },
        );
        let sorter = sorted.await?;
        Ok((reading.without_journal(), sorter))
    }

    /// Reads the slice, and works out the answer away from the threads that serve requests.
    async fn answer<T: Send + 'static>(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        answer: impl FnOnce(&Study, Option<&RoaringBitmap>) -> std::result::Result<T, Invalid>
        + Send
        + 'static,
    ) -> Result<T> {
        let reading = self.ledgers.read(name, slice).await?.without_journal();
        Ok(blocking(move || answer(&reading.study(), reading.members.as_ref())).await?)
    }
}
