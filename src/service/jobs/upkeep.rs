//! The job that looks after the event log: it compacts, keeps names for the team, and applies the
//! retention. Every node runs it, and each step is safe beside the same step on another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::sleep;

use crate::analysis::ledger::LOOKBACK_DAYS;
use crate::facts::manifest::{Collection, Partition};
use crate::metrics::METRICS;
use crate::model::name::{ExperimentName, KpiName};
use crate::model::time::{Day, Timestamp};
use crate::service::Node;
use crate::service::error::{Error, Result};

/// A pass comes after this many of the longest waits for a fold: a minute by default.
const FOLDS_A_PASS: u32 = 6;
/// The retention reads every experiment, so it runs in the first pass and then about hourly.
const PASSES_A_RETENTION: u64 = 60;

pub struct Upkeep {
    pub node: Node,
    pub fold_within: Duration,
    /// `None` keeps events for ever.
    pub keep_days: Option<u32>,
}

/// For each event that an experiment may read, the first day that is read. `None` is every day.
type Needs = BTreeMap<KpiName, Option<Day>>;

impl Upkeep {
    pub async fn run(self) {
        sleep(self.fold_within).await;
        for pass in 0.. {
            let Some(today) = Timestamp::now().utc_day() else {
                return;
            };
            if let Some(days) = self.keep_days
                && pass % PASSES_A_RETENTION == 0
                && let Err(error) = self.remove_old_events(today, days).await
            {
                METRICS.store_failed("remove old events", &error);
            }
            if let Err(error) = self.node.log.compact(today).await {
                METRICS.store_failed("compact the event log", &error);
            }
            if let Err(error) = self.admit_declared_names().await {
                METRICS.store_failed("keep event names for KPIs", &error);
            }
            sleep(self.fold_within * FOLDS_A_PASS).await;
        }
    }

    /// Once public callers have used up their names, those that the team's KPIs read still get in.
    async fn admit_declared_names(&self) -> Result<()> {
        if self.node.log.has_names_for_the_public() {
            return Ok(());
        }
        let mut declared = BTreeSet::new();
        for (_, experiment) in self.node.catalog.experiments().await? {
            if let Ok(experiment) = experiment
                && experiment.holds_client_ids()
            {
                declared.extend(experiment.definition.declared_kpis().into_iter().cloned());
            }
        }
        self.node.log.admit_for_the_team(&declared).await
    }

    /// An experiment that cannot be read stops it, since nobody knows what that one needs.
    async fn remove_old_events(&self, today: Day, keep_days: u32) -> Result<()> {
        let Some(first_kept) = today.plus(-i64::from(keep_days)) else {
            return Ok(());
        };
        let state = self.node.log.state().await?;
        if state.first_day().is_none_or(|first| first >= first_kept) {
            return Ok(());
        }
        let for_all = state.names_for_all(Timestamp::from_epoch(0));
        let mut needs = Needs::new();
        for name in self.node.store.names().await? {
            match self.add_needs(&name, today, &for_all, &mut needs).await {
                Ok(()) | Err(Error::UnknownExperiment(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let is_due = |name: &KpiName, day: Day| {
            day < first_kept && needs.get(name).is_none_or(|&first| Some(day) < first)
        };
        let events = self.node.log.remove_events(is_due).await?;
        if events > 0 {
            tracing::info!(events, before = %first_kept, "removed old events");
        }
        Ok(())
    }

    async fn add_needs(
        &self,
        name: &ExperimentName,
        today: Day,
        for_all: &BTreeSet<KpiName>,
        needs: &mut Needs,
    ) -> Result<()> {
        let state = self.node.reader.state(name).await?;
        let experiment = &state.snapshot.experiment;
        if !experiment.holds_client_ids() {
            return Ok(());
        }
        // Versions that are not active too, since a rollback brings their participants back.
        let sources = state.snapshot.manifest.sources();
        let folded = sources.flat_map(|(_, partitions)| partitions.0.keys().copied());
        let unfolded = state.events.iter();
        let first_exposure = folded
            .chain(unfolded.map(|event| Partition::of(&event.clone().into())))
            .filter(|partition| partition.collection == Collection::Participations)
            .map(|partition| partition.day.or(experiment.created_at.utc_day()))
            .fold(Some(today), Option::min);
        let first = first_exposure.and_then(|day| day.plus(-LOOKBACK_DAYS));

        for event in experiment.events_read().into_iter().chain(for_all) {
            let needed = needs.entry(event.clone()).or_insert(first);
            *needed = first.min(*needed);
        }
        Ok(())
    }
}
