//! Adding to a report what only the other running experiments can show.
//!
//! Reading all of them can take long, so one task does it for every report, and rests in between.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Reports;
use crate::analysis::Report;
use crate::analysis::warnings::interactions::{self, Enrolment, LEAST_IN_EXPERIMENT};
use crate::model::definition::{Role, Status};
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::slice::Slice;
use crate::service::blocking;
use crate::service::error::Result;

/// The people who are kept of one experiment, and of all together, at 16 bytes each.
const MOST_OF_ONE: u64 = 250_000;
const MOST_OF_ALL: u64 = 4_000_000;
/// How long a report waits for the task. What it finds later is there for the next.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// After a reading that outlasted that wait, the task rests for this many times as long.
const LONG_REST: u32 = 100;

/// Who is in each running experiment, as last read.
#[derive(Clone)]
pub(super) struct Enrolments {
    latest: Arc<parking_lot::Mutex<Arc<Vec<Enrolment>>>>,
    /// The task holds it while it reads.
    rests_until: Arc<Mutex<Instant>>,
}

impl Default for Enrolments {
    fn default() -> Self {
        Self {
            latest: Arc::default(),
            rests_until: Arc::new(Mutex::new(Instant::now())),
        }
    }
}

fn is_running(experiment: &Experiment) -> bool {
    let definition = &experiment.definition;
    experiment.origin == Origin::Live
        && definition.status == Status::Running
        && definition.winner.is_none()
}

impl Reports {
    /// Adds a warning for each running experiment that interacts with the report's on a primary KPI.
    pub(super) async fn add_interactions(&self, report: &mut Report) -> Result<()> {
        let primaries = report.kpis.iter().filter(|kpi| kpi.role == Role::Primary);
        let slice = Slice {
            kpis: primaries.map(|kpi| kpi.name.clone()).collect(),
            ..Slice::default()
        };
        let is_comparable = !report.exploratory && !report.sample_ratio.withholds_verdicts;
        if slice.kpis.is_empty() || report.participants < LEAST_IN_EXPERIMENT || !is_comparable {
            return Ok(());
        }
        let running = self.running().await;
        if running.len() >= 2 {
            let found = self.answer(&report.experiment, &slice, move |study, _| {
                Ok(interactions::find(study, &running))
            });
            let warnings = found.await?;
            report.warnings.extend(warnings);
        }
        Ok(())
    }

    async fn running(&self) -> Arc<Vec<Enrolment>> {
        let turn = self.enrolments.rests_until.clone().try_lock_owned().ok();
        if let Some(mut rests_until) = turn.filter(|until| **until <= Instant::now()) {
            let reports = self.clone();
            let task = tokio::spawn(async move {
                let started = Instant::now();
                let mut others = 0;
                match reports.read_enrolments().await {
                    Ok(running) => {
                        others = running.len().saturating_sub(1) as u32;
                        *reports.enrolments.latest.lock() = Arc::new(running);
                    }
                    Err(error) => tracing::warn!(%error, "could not look for interactions"),
                }
                // A reading for each report would take time by the square of the number of experiments.
                let is_slow = started.elapsed() > LONGEST_WAIT;
                let rest = if is_slow {
                    others.max(LONG_REST)
                } else {
                    others
                };
                *rests_until = Instant::now() + started.elapsed() * rest;
            });
            tokio::time::timeout(LONGEST_WAIT, task).await.ok();
        }
        self.enrolments.latest.lock().clone()
    }

    /// None unless there are two to compare. One that cannot be read says so in its own report.
    async fn read_enrolments(&self) -> Result<Vec<Enrolment>> {
        let mut names = Vec::new();
        for (name, experiment) in self.catalog.experiments().await? {
            if experiment.as_ref().is_ok_and(is_running) {
                names.push(name);
            }
        }
        let mut running = Vec::new();
        if names.len() >= 2 {
            let most = MOST_OF_ONE.min(MOST_OF_ALL / names.len() as u64);
            for name in &names {
                running.extend(self.read_enrolment(name, most).await.ok().flatten());
            }
        }
        Ok(running)
    }

    /// `None` for an experiment that is too small to interact with another.
    async fn read_enrolment(&self, name: &ExperimentName, most: u64) -> Result<Option<Enrolment>> {
        if u64::from(self.reader.snapshot(name, 0).await?.next_id) < LEAST_IN_EXPERIMENT {
            return Ok(None);
        }
        let links = self.ledgers.links(&self.log.state().await?).await?;
        let keys = self.ledgers.person_keys(name).await?;
        // A slice without KPIs would load the conversions of all.
        let slice = Slice {
            kpis: vec![KpiName::unnamed()],
            ..Slice::default()
        };
        let reading = self.ledgers.read_own(name, &slice).await?.without_journal();
        let enrolment = blocking(move || {
            Enrolment::new(
                reading.experiment(),
                reading.own_ledger(),
                &keys,
                &links,
                most,
            )
        });
        Ok(Some(enrolment.await))
    }
}
