//! Resetting and deleting an experiment.

use super::Experiments;
use super::editing::{check, outlast, redefine};
use crate::facts::manifest::Manifest;
use crate::metrics::METRICS;
use crate::model::edit::HistoryAction;
use crate::model::experiment::{Decision, Experiment, Observed, Origin, Phase};
use crate::model::id::{ETag, LeaseId, RollupVersion, Salt};
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::error::{Error, Result};
use crate::store::{Key, StoreError, Write};

/// Whether a reset draws new assignments. Without, each client gets the alternative that they had, and
/// whatever it did to them carries over into the next run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reshuffle {
    Yes,
    No,
}

impl Experiments {
    /// Clears data, deliveries, winner, stops and pause, and keeps every other setting. The history keeps the
    /// last report.
    pub async fn reset(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
        reshuffle: Reshuffle,
    ) -> Result<()> {
        loop {
            let current = self.get(name).await?;
            check(&current, etag)?;
            match self.reset_from(actor, &current, reshuffle).await {
                Err(Error::StaleEtag) if etag.is_none() => {}
                outcome => return outcome,
            }
        }
    }

    async fn reset_from(
        &self,
        actor: &Actor,
        current: &Experiment,
        reshuffle: Reshuffle,
    ) -> Result<()> {
        let name = current.name();
        self.refuse_if_named(name, "be reset").await?;
        let report = self.report_to_keep(name).await?;
        let repeats_draw = reshuffle == Reshuffle::No
            && (current.repeats_draw || self.has_assigned(current).await?);
        let next = current.definition.restarted();
        let reservation = self.layers.reserve(Some(current), &next, false).await?;
        let restart = |experiment: &mut Experiment| {
            experiment.phase = Phase::Resetting;
            experiment.launch = None;
            experiment.rules_edited_at = None;
            experiment.decision = Decision::default();
            experiment.stops.clear();
            experiment.started_at = Some(Timestamp::now());
            experiment.repeats_draw = repeats_draw;
            experiment.layer_ranges = reservation.ranges.clone();
            if reshuffle == Reshuffle::Yes {
                experiment.salt = Some(Salt::random());
            }
            experiment.observed = Observed {
                traffic_fraction: experiment.observed.traffic_fraction,
                ..Observed::default()
            };
            let action = HistoryAction::Reset;
            Some(redefine(
                experiment,
                actor,
                next.clone(),
                action,
                report.clone(),
            ))
        };
        let etag = Some(current.etag);
        let outcome = self
            .clear(actor, AuditAction::Reset, name, etag, restart)
            .await;
        self.layers.release(reservation, &outcome).await;
        outcome
    }

    /// Whether this run has given any client an alternative. A damaged one may have.
    async fn has_assigned(&self, experiment: &Experiment) -> Result<bool> {
        let has_clients = match self.store.snapshot(experiment.name(), 0).await {
            Err(StoreError::Damaged { .. }) => true,
            snapshot => snapshot?.is_some_and(|snapshot| snapshot.next_id > 0),
        };
        Ok(has_clients && experiment.origin == Origin::Live)
    }

    pub async fn delete(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
    ) -> Result<()> {
        self.refuse_if_named(name, "be deleted").await?;
        // It comes first, since traffic may create the experiment again at once. Neither damage nor a full store
        // may stand in the way of a deletion.
        match self.note_deletion(name, etag).await {
            Err(Error::Store(error)) => METRICS.store_failed("note a deletion", &error),
            noted => noted?,
        }
        self.clear(actor, AuditAction::Deleted, name, etag, |experiment| {
            experiment.phase = Phase::Deleting;
            None
        })
        .await
    }

    async fn note_deletion(&self, name: &ExperimentName, etag: Option<ETag>) -> Result<()> {
        let current = self.get(name).await?;
        check(&current, etag)?;
        // A reset has cleared the clients of any earlier run.
        if current.started_at.is_some() || self.has_assigned(&current).await? {
            self.catalog.note_deletion(name).await?;
        }
        Ok(())
    }

    /// One commit stops all writes and takes the lease from whoever has it. The clearing follows.
    async fn clear(
        &self,
        actor: &Actor,
        action: AuditAction,
        name: &ExperimentName,
        etag: Option<ETag>,
        change: impl Fn(&mut Experiment) -> Option<Write>,
    ) -> Result<()> {
        let lease = LeaseId::random();
        let stopped = self.catalog.revise(name, |experiment, _| {
            check(experiment, etag)?;
            let writes = [
                Write::Manifest(RollupVersion::random(), Manifest::default()),
                Write::Delete(Key::turned_away()),
                Write::Lease(Some(lease)),
            ];
            Ok(change(experiment).into_iter().chain(writes).collect())
        });
        stopped.await?.ok_or(Error::Busy)?;
        self.ledgers.remove(name);
        self.audit.record(actor, action, Some(name), "").await;
        self.leases.finish(name, lease).await?;
        if !self.log.state().await?.is_empty() {
            outlast(Timestamp::now()).await;
        }
        Ok(())
    }
}
