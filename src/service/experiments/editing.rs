//! What a team does to an experiment: edit, launch, stop an alternative, decide, archive, and remove
//! names.

use std::time::Duration;

use serde_json::{Value, json};

use super::Experiments;
use crate::analysis::Periods;
use crate::model::definition::{Definition, Status};
use crate::model::edit::{Allowed, HistoryAction, allowed, changes};
use crate::model::experiment::{Experiment, Launch, Origin};
use crate::model::id::{ETag, LeaseId};
use crate::model::layer::Ranges;
use crate::model::name::ExperimentName;
use crate::model::removal::Names;
use crate::model::slice::Slice;
use crate::model::time::Timestamp;
use crate::service::Actor;
use crate::service::audit::AuditAction;
use crate::service::catalog::record_with_report;
use crate::service::error::{Error, Result};
use crate::service::library;
use crate::store::{StoreError, Write};

/// A history is read whole, so the series of a kept report get this part of an answer's room.
const KEPT_REPORTS_IN_AN_ANSWER: usize = 100;

/// `etag` is the one that the editor saw, or `None` to override.
pub(super) fn check(experiment: &Experiment, etag: Option<ETag>) -> Result<()> {
    if !experiment.is_visible() {
        return Err(Error::UnknownExperiment(experiment.name().clone()));
    }
    if etag.is_some_and(|etag| etag != experiment.etag) {
        return Err(Error::StaleEtag);
    }
    Ok(())
}

/// Gives the experiment its next definition, and the write that tells the history.
pub(super) fn redefine(
    experiment: &mut Experiment,
    actor: &Actor,
    next: Definition,
    action: HistoryAction,
    report: Option<Value>,
) -> Write {
    let changes = changes(&experiment.definition, &next);
    experiment.definition = next;
    experiment.etag = ETag::random();
    record_with_report(experiment, actor, action, changes, report)
}

/// An edit, with what had to be read or reserved for it.
struct Edit<'a> {
    actor: &'a Actor,
    next: &'a Definition,
    /// The internal id that the next new client gets.
    next_id: u32,
    layer_ranges: Ranges,
    report: Option<Value>,
    /// Archiving takes it, and so ends whatever work holds the lease.
    lease: Option<LeaseId>,
}

impl Edit<'_> {
    fn apply(&self, experiment: &mut Experiment) -> Vec<Write> {
        let next = self.next;
        if *next == experiment.definition {
            return Vec::new();
        }
        let now = Timestamp::now();
        let launched = self.next_id > 0;
        let planned_size = experiment.definition.planned_size;
        if launched && experiment.origin == Origin::Live && next.planned_size != planned_size {
            experiment.launch.get_or_insert(Launch { planned_size });
        }
        if launched && !experiment.definition.decides_as(next) {
            experiment.rules_edited_at = Some(experiment.decision.stamp(now));
        }
        if experiment.definition.status == Status::Draft && next.status != Status::Draft {
            experiment.started_at = Some(now);
        } else if !experiment.definition.is_open() && next.is_open() {
            experiment.observed.resumed_at = Some(now);
        }
        experiment.decision.follow(next.winner.is_some(), now);
        experiment.decision.reopened &= launched;
        if self.lease.is_some() {
            experiment.observed.archiving = true;
            experiment.observed.archived_at = Some(now);
        }
        experiment.layer_ranges = self.layer_ranges.clone();
        let report = self.report.clone();
        let entry = redefine(
            experiment,
            self.actor,
            next.clone(),
            HistoryAction::Edited,
            report,
        );
        experiment.follow_stops(now, self.next_id);
        let lease = self.lease.map(|lease| Write::Lease(Some(lease)));
        [entry].into_iter().chain(lease).collect()
    }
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
        let library = library::load(&self.store).await?;
        let edited = loop {
            let current = self.get(name).await?;
            check(&current, etag)?;
            let mut next = current.definition.clone();
            edit(&mut next)?;
            library.complete_edit(&current, &mut next);
            next.validate()?;
            match self.replace(actor, &current, &next).await {
                Err(Error::StaleEtag) if etag.is_none() => {}
                edited => break edited?,
            }
        };
        if edited.observed.archiving {
            self.projector.finish_archiving(name).await?;
        }
        let last_stop = edited.stops.last().map(|stop| stop.at);
        if let Some(ended) = edited.decision.at.max(last_stop) {
            outlast(ended).await;
        }
        Ok(edited)
    }

    /// Stores `next`, if the definition is still that of `current`.
    async fn replace(
        &self,
        actor: &Actor,
        current: &Experiment,
        next: &Definition,
    ) -> Result<Experiment> {
        let name = current.name();
        let before = &current.definition;
        let decides = next.winner.is_some() && next.winner != before.winner;
        let mut report = None;
        if decides {
            report = self.report_to_keep(name).await?;
        }
        let snapshot = self.store.snapshot(name, 0).await?;
        let next_id = snapshot.map_or(0, |snapshot| snapshot.next_id);
        let mut refusal = match allowed(current, next) {
            Allowed::Never(reason) => return Err(Error::Refused(reason.into())),
            Allowed::BeforeTraffic(reason) if next_id > 0 => {
                return Err(Error::Refused(reason.into()));
            }
            _ => Error::Busy,
        };
        self.check_holdout(Some(before), next).await?;
        // Any but a draft may gain its first client at this very moment.
        let has_clients = before.status != Status::Draft;
        let reservation = self
            .layers
            .reserve(Some(current), next, has_clients)
            .await?;
        let archives = next.status == Status::Archived && before.status != Status::Archived;
        let edit = Edit {
            actor,
            next,
            next_id,
            layer_ranges: reservation.ranges.clone(),
            report,
            lease: archives.then(LeaseId::random),
        };
        let edited = self.catalog.revise(name, |experiment, guard| {
            check(experiment, Some(current.etag))?;
            match allowed(experiment, next) {
                Allowed::Always => {}
                Allowed::BeforeTraffic(reason) => {
                    guard.unused = true;
                    refusal = Error::Refused(reason.into());
                }
                Allowed::Never(reason) => return Err(Error::Refused(reason.into())),
            }
            Ok(edit.apply(experiment))
        });
        let edited = edited.await;
        self.layers.release(reservation, &edited).await;
        let edited = edited?.ok_or(refusal)?;
        self.audit
            .record_edit(actor, name, &changes(before, next))
            .await;
        if let Some(lease) = edit.lease {
            self.leases.finish(name, lease).await?;
        }
        Ok(edited)
    }

    /// The report as it stands, for the history. Damaged data has none, and may still be decided or reset.
    pub(super) async fn report_to_keep(&self, name: &ExperimentName) -> Result<Option<Value>> {
        let periods = Periods::asked(None).shared_by(KEPT_REPORTS_IN_AN_ANSWER);
        match self.reports.report(name, &Slice::default(), periods).await {
            Ok(report) if report.participants > 0 => Ok(Some(json!(report))),
            Ok(_) | Err(Error::Store(StoreError::Damaged { .. })) => Ok(None),
            Err(error) => Err(error),
        }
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
}

/// Waits while the clock shows this second. A tracked event knows of no experiment, so only its time says
/// on which side of a decision or a reset it lies. What is sent after the answer must lie after it.
pub(super) async fn outlast(second: Timestamp) {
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
    if let Some(unit) = &experiment.definition.unit
        && names.attributes.contains(unit)
    {
        return Err(Error::Refused(format!(
            "{unit} is the experiment's unit, and its report cannot be worked out without it"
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
