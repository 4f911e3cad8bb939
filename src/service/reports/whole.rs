//! Reports on every KPI, with what a page to pass on or the watching job needs besides.

use super::Reports;
use crate::analysis::roster::find;
use crate::analysis::timeline::Timeline;
use crate::analysis::{Periods, Report};
use crate::model::experiment::Experiment;
use crate::model::name::ExperimentName;
use crate::model::slice::Slice;
use crate::model::time::{Granularity, Timestamp};
use crate::service::error::Result;

/// The report on everyone, by day.
pub struct Standing {
    pub experiment: Experiment,
    pub report: Report,
    /// The last second of a plan whose participants are all in.
    pub plan_end: Option<Timestamp>,
}

impl Reports {
    /// A report with the timeline of each of its KPIs.
    pub async fn with_timelines(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        periods: Periods,
    ) -> Result<(Report, Vec<Timeline>)> {
        let answer = self.answer(name, slice, move |study, members| {
            for kpi in &study.slice.kpis {
                find(&study.roster, "kpi", kpi)?;
            }
            let report = study.report(members, periods)?;
            let timelines = study.kpis().map(|kpi| study.timeline(kpi, members));
            Ok((report, timelines.collect()))
        });
        let (mut report, timelines) = answer.await?;
        self.add_interactions(&mut report).await?;
        Ok((report, timelines))
    }

    pub(in crate::service) async fn standing(&self, name: &ExperimentName) -> Result<Standing> {
        let everyone = Slice::default();
        let answer = self.answer(name, &everyone, |study, members| {
            Ok(Standing {
                experiment: study.experiment.clone(),
                report: study.report(members, Periods::at_least(Granularity::Day))?,
                plan_end: study.horizon.plan_end,
            })
        });
        let mut standing = answer.await?;
        self.add_interactions(&mut standing.report).await?;
        Ok(standing)
    }
}
