//! What a team does to an experiment: edit, archive, reset and delete.

use super::Engine;
use super::error::{Error, Result};
use crate::facts::manifest::Manifest;
use crate::model::definition::{Definition, Status};
use crate::model::edit::{Action, Allowed, Change, HistoryEntry, allowed, changes};
use crate::model::experiment::{Decision, Experiment, Launch, Observed, Origin, Phase};
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::model::token::Token;
use crate::store::{Key, Read, Write, from_json, to_json};

/// The write that adds an entry to the history. It goes in one commit with the document.
pub fn record(experiment: &mut Experiment, action: Action, changes: Vec<Change>) -> Write {
    experiment.history += 1;
    let entry = HistoryEntry { at: Timestamp::now(), action, changes };
    Write::Push { key: Key::history(), at: experiment.history - 1, items: vec![to_json(&entry)] }
}

/// `etag` is the one that the editor saw, or `None` to override.
pub(super) fn check(experiment: &Experiment, etag: Option<Token>) -> Result<()> {
    if !experiment.is_visible() {
        return Err(Error::UnknownExperiment(experiment.name().clone()));
    }
    if etag.is_some_and(|etag| etag != experiment.etag) {
        return Err(Error::StaleEtag);
    }
    Ok(())
}

fn redefine(experiment: &mut Experiment, next: Definition, action: Action) -> Write {
    let changes = changes(&experiment.definition, &next);
    experiment.definition = next;
    experiment.etag = Token::random();
    record(experiment, action, changes)
}

impl Engine {
    pub async fn edit(
        &self,
        name: &ExperimentName,
        etag: Option<Token>,
        mut edit: impl FnMut(&mut Definition) -> Result<()>,
    ) -> Result<Experiment> {
        let mut lease = None;
        let mut refusal = Error::Busy;
        let launched = self.store.snapshot(name, 0).await?.is_some_and(|snapshot| snapshot.next_id > 0);
        let edited = self.revise(name, |experiment, guard| {
            check(experiment, etag)?;
            let mut next = experiment.definition.clone();
            edit(&mut next)?;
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
            experiment.decision.follow(next.winner.is_some(), Timestamp::now());
            experiment.decision.reopened &= launched;
            // Archiving releases the client ids, and the lease makes sure that some node does.
            let archives =
                next.status == Status::Archived && experiment.definition.status != Status::Archived;
            lease = archives.then(Token::random);
            let entry = (next != experiment.definition).then(|| redefine(experiment, next, Action::Edited));
            Ok(entry.into_iter().chain(lease.map(|lease| Write::Lease(Some(lease)))).collect())
        });
        let edited = edited.await?.ok_or(refusal)?;
        if let Some(lease) = lease {
            self.finish(name, lease).await?;
        }
        Ok(edited)
    }

    /// Clears data, deliveries, winner and pause, and keeps every other setting.
    pub async fn reset(&self, name: &ExperimentName, etag: Option<Token>) -> Result<()> {
        self.clear(name, etag, |experiment| {
            experiment.phase = Phase::Resetting;
            experiment.launch = None;
            experiment.decision = Decision::default();
            experiment.observed =
                Observed { traffic_fraction: experiment.observed.traffic_fraction, ..Observed::default() };
            let next = Definition { status: Status::Running, winner: None, ..experiment.definition.clone() };
            Some(redefine(experiment, next, Action::Reset))
        })
        .await
    }

    pub async fn delete(&self, name: &ExperimentName, etag: Option<Token>) -> Result<()> {
        self.clear(name, etag, |experiment| {
            experiment.phase = Phase::Deleting;
            None
        })
        .await
    }

    /// One commit stops all writes and takes the lease from whoever has it. The clearing follows.
    async fn clear(
        &self,
        name: &ExperimentName,
        etag: Option<Token>,
        change: impl Fn(&mut Experiment) -> Option<Write>,
    ) -> Result<()> {
        let lease = Token::random();
        let stopped = self.revise(name, |experiment, _| {
            check(experiment, etag)?;
            let writes = [Write::Manifest(Token::random(), Manifest::default()), Write::Lease(Some(lease))];
            Ok(change(experiment).into_iter().chain(writes).collect())
        });
        stopped.await?.ok_or(Error::Busy)?;
        self.ledgers.remove(name);
        self.finish(name, lease).await
    }

    /// Oldest first.
    pub async fn history(&self, name: &ExperimentName) -> Result<Vec<HistoryEntry>> {
        self.history_of(&self.experiment(name).await?).await
    }

    pub(super) async fn history_of(&self, experiment: &Experiment) -> Result<Vec<HistoryEntry>> {
        let name = experiment.name();
        let entries = Read::Items(Key::history(), 0..experiment.history);
        let entries = self.store.read(name, vec![entries]).await?.values.concat();
        entries.iter().map(|entry| Ok(from_json(name, &Key::history(), entry)?)).collect()
    }
}
