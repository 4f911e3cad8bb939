//! What a team does to an experiment: edit, archive, reset, delete, and remove names.

use std::time::Duration;

use super::Experiments;
use crate::facts::manifest::Manifest;
use crate::model::definition::{Definition, Status};
use crate::model::edit::{Allowed, HistoryAction, allowed, changes};
use crate::model::experiment::{Decision, Experiment, Launch, Observed, Origin, Phase};
use crate::model::id::{ETag, LeaseId, RollupVersion};
use crate::model::name::ExperimentName;
use crate::model::removal::Names;
use crate::model::time::Timestamp;
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::catalog::record;
use crate::service::error::{Error, Result};
use crate::service::library;
use crate::store::Write;

/// `etag` is the one that the editor saw, or `None` to override.
fn check(experiment: &Experiment, etag: Option<ETag>) -> Result<()> {
    if !experiment.is_visible() {
        return Err(Error::UnknownExperiment(experiment.name().clone()));
    }
    if etag.is_some_and(|etag| etag != experiment.etag) {
        return Err(Error::StaleEtag);
    }
    Ok(())
}

fn redefine(
    experiment: &mut Experiment,
    actor: &Actor,
    next: Definition,
    action: HistoryAction,
) -> Write {
    let changes = changes(&experiment.definition, &next);
    experiment.definition = next;
    experiment.etag = ETag::random();
    record(experiment, actor, action, changes)
}

impl Experiments {
    /// Changes the definition, unless that would invalidate the results.
    pub async fn edit(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
        mut edit: impl FnMut(&mut Definition) -> Result<()>,
    ) -> Result<Experiment> {
        let mut lease = None;
        let mut refusal = Error::Busy;
        let mut changed = Vec::new();
        let launched = self
            .store
            .snapshot(name, 0)
            .await?
            .is_some_and(|snapshot| snapshot.next_id > 0);
        let library = library::load(&self.store).await?;
        let edited = self.catalog.revise(name, |experiment, guard| {
            check(experiment, etag)?;
            let mut next = experiment.definition.clone();
            edit(&mut next)?;
            library.complete_edit(experiment, &mut next);
            next.validate()?;
            match allowed(experiment, &next) {
                Allowed::Always => {}
                Allowed::BeforeTraffic(reason) => {
                    guard.unused = true;
                    refusal = Error::Refused(reason.into());
                }
                Allowed::Never(reason) => return Err(Error::Refused(reason.into())),
            }
            let planned_size = experiment.definition.planned_size;
            if launched && experiment.origin == Origin::Live && next.planned_size != planned_size {
                experiment.launch.get_or_insert(Launch { planned_size });
            }
            if launched && !experiment.definition.decides_as(&next) {
                experiment.rules_edited_at = Some(experiment.decision.stamp(Timestamp::now()));
            }
            experiment
                .decision
                .follow(next.winner.is_some(), Timestamp::now());
            experiment.decision.reopened &= launched;
            // Archiving ends whatever work holds the lease.
            let archives =
                next.status == Status::Archived && experiment.definition.status != Status::Archived;
            lease = archives.then(LeaseId::random);
            changed = changes(&experiment.definition, &next);
            experiment.observed.archiving |= archives;
            let entry = (next != experiment.definition)
                .then(|| redefine(experiment, actor, next, HistoryAction::Edited));
            Ok(entry
                .into_iter()
                .chain(lease.map(|lease| Write::Lease(Some(lease))))
                .collect())
        });
        let edited = edited.await?.ok_or(refusal)?;
        self.audit.record_edit(actor, name, &changed).await;
        if let Some(lease) = lease {
            self.leases.finish(name, lease).await?;
        }
        if edited.observed.archiving {
            self.projector.finish_archiving(name).await?;
        }
        if let Some(decided) = edited.decision.at {
            outlast(decided).await;
        }
        Ok(edited)
    }

    /// Clears data, deliveries, winner and pause, and keeps every other setting.
    pub async fn reset(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
    ) -> Result<()> {
        self.clear(actor, AuditAction::Reset, name, etag, |experiment| {
            experiment.phase = Phase::Resetting;
            experiment.launch = None;
            experiment.rules_edited_at = None;
            experiment.decision = Decision::default();
            experiment.observed = Observed {
                traffic_fraction: experiment.observed.traffic_fraction,
                ..Observed::default()
            };
            let next = Definition {
                status: Status::Running,
                winner: None,
                ..experiment.definition.clone()
            };
            Some(redefine(experiment, actor, next, HistoryAction::Reset))
        })
        .await
    }

    pub async fn delete(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
    ) -> Result<()> {
        self.clear(actor, AuditAction::Deleted, name, etag, |experiment| {
            experiment.phase = Phase::Deleting;
            None
        })
        .await
    }

    /// Removes KPIs and attributes with their data. Releasing the lease does the work.
    pub async fn remove_names(
        &self,
        actor: &Actor,
        name: &ExperimentName,
        etag: Option<ETag>,
        names: &Names,
    ) -> Result<()> {
        // A KPI that came with `_all` is among the experiment's names only once it has been projected.
        if !names.kpis.is_subset(&self.get(name).await?.names().kpis) {
            self.projector.project(name).await?;
        }
        let for_all = self
            .log
            .state()
            .await?
            .names_for_all(Timestamp::from_epoch(0));
        let (mut lease, _) = self.leases.take(name).await?;
        let now = Timestamp::now();
        let begun = lease.revise(|experiment| {
            check(experiment, etag)?;
            check_removable(experiment, names)?;
            experiment.observed.removing = names.clone();
            experiment.observed.removing_by = actor.to_string().parse().ok();
            for kpi in names.kpis.intersection(&for_all) {
                experiment.observed.removed_kpis.insert(kpi.clone(), now);
            }
            Ok(Vec::new())
        });
        begun.await?;
        let kpis = names.kpis.iter().map(|kpi| format!("KPI {kpi}"));
        let attributes = names
            .attributes
            .iter()
            .map(|name| format!("attribute {name}"));
        let removed = kpis.chain(attributes).collect::<Vec<_>>().join(", ");
        self.audit
            .record(actor, AuditAction::NamesRemoved, Some(name), removed)
            .await;
        lease.release().await?;
        // Archiving may have taken the lease, and with it the work.
        if self.get(name).await?.observed.removing == *names {
            self.leases.take(name).await?.0.release().await?;
        }
        if !names.kpis.is_disjoint(&for_all) {
            outlast(now).await;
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

/// Waits while the clock shows this second. A tracked event knows of no experiment, so only its time says
/// on which side of a decision or a reset it lies. What is sent after the answer must lie after it.
async fn outlast(second: Timestamp) {
    while Timestamp::now() == second {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn check_removable(experiment: &Experiment, names: &Names) -> Result<()> {
    let known = experiment.names();
    let name = experiment.name();
    if let Some(kpi) = names.kpis.difference(&known.kpis).next() {
        return Err(Error::NotFound(format!("{name} has no KPI called {kpi}")));
    }
    if let Some(attribute) = names.attributes.difference(&known.attributes).next() {
        return Err(Error::NotFound(format!(
            "{name} has no attribute called {attribute}"
        )));
    }
    let mut tested = experiment
        .definition
        .exclude
        .iter()
        .flat_map(|condition| condition.0.keys());
    match tested.find(|attribute| names.attributes.contains(attribute)) {
        Some(attribute) => Err(Error::Refused(format!(
            "{attribute} decides who is excluded from reports; take it out of `exclude` first"
        ))),
        None => Ok(()),
    }
}
