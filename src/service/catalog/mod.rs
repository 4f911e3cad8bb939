//! Reading and writing experiments' documents.

mod deleted;
mod history;
mod unclaimed;
mod upgrade;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub use self::history::{record, record_with_report};
use self::unclaimed::Unclaimed;
use super::Actor;
use super::error::{Error, Result};
use super::library;
use crate::facts::manifest::Manifest;
use crate::model::edit::HistoryAction;
use crate::model::experiment::Experiment;
use crate::model::id::{Revision, RollupVersion};
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::store::{Guard, Store, StoreError, Write};

/// Bounds how long another node's edit goes unseen by answers that record nothing. Whatever is recorded
/// is checked against the store.
pub const FRESH: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Catalog {
    store: Arc<dyn Store>,
    cached: Arc<Mutex<Cached>>,
    unclaimed: Arc<Unclaimed>,
}

#[derive(Default)]
struct Cached {
    experiments: HashMap<ExperimentName, (Instant, Arc<Experiment>)>,
    /// Keeps a read that crossed a write from being cached.
    writes: u64,
}

impl Catalog {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            cached: Arc::default(),
            unclaimed: Arc::default(),
        }
    }

    /// In any phase, and perhaps half a second old.
    pub async fn recent(&self, name: &ExperimentName) -> Result<Option<Arc<Experiment>>> {
        let (now, writes) = {
            let cached = self.cached.lock();
            match cached.experiments.get(name) {
                Some((read, experiment)) if read.elapsed() < FRESH => {
                    return Ok(Some(experiment.clone()));
                }
                _ => (Instant::now(), cached.writes),
            }
        };
        let experiment = self.store.experiment(name).await?.map(Arc::new);
        let mut cached = self.cached.lock();
        match &experiment {
            Some(experiment) if cached.writes == writes => cached
                .experiments
                .insert(name.clone(), (now, experiment.clone())),
            _ => cached.experiments.remove(name),
        };
        Ok(experiment)
    }

    /// Makes [`Self::recent`] ask the store.
    pub fn expire(&self, name: &ExperimentName) {
        let mut cached = self.cached.lock();
        cached.writes += 1;
        cached.experiments.remove(name);
    }

    /// A number that changes whenever this node revises a document, or learns that another has.
    pub fn writes(&self) -> u64 {
        self.cached.lock().writes
    }

    /// As it is now.
    pub async fn experiment(&self, name: &ExperimentName) -> Result<Experiment> {
        let experiment = self.store.experiment(name).await?;
        experiment
            .filter(Experiment::is_visible)
            .ok_or_else(|| Error::UnknownExperiment(name.clone()))
    }

    /// Every experiment by name. One that cannot be read does not hide the others.
    pub async fn experiments(&self) -> Result<Vec<(ExperimentName, Result<Experiment>)>> {
        let names = self.store.names().await?;
        let loaded =
            futures_util::future::join_all(names.iter().map(|name| self.experiment(name))).await;
        Ok(names
            .into_iter()
            .zip(loaded)
            .filter(|(_, loaded)| !matches!(loaded, Err(Error::UnknownExperiment(_))))
            .collect())
    }

    /// Every experiment that is not damaged, in order of name.
    pub async fn readable(&self) -> Result<Vec<Experiment>> {
        let mut readable = Vec::new();
        for (_, loaded) in self.experiments().await? {
            match loaded {
                Err(Error::Store(StoreError::Damaged { .. })) => {}
                loaded => readable.push(loaded?),
            }
        }
        Ok(readable)
    }

    /// With its KPIs from the library. Gives `None` if the name is taken.
    pub async fn create(
        &self,
        actor: &Actor,
        mut experiment: Experiment,
    ) -> Result<Option<Experiment>> {
        library::load(&self.store)
            .await?
            .equip(&mut experiment.definition);
        experiment.repeats_draw = self.was_deleted_lately(experiment.name()).await?;
        let created = record(&mut experiment, actor, HistoryAction::Created, Vec::new());
        self.create_with(experiment, RollupVersion::random(), vec![created])
            .await
    }

    /// Like [`Self::create`], with the rollups' first version, and these writes in place of a history.
    pub async fn create_with(
        &self,
        experiment: Experiment,
        version: RollupVersion,
        mut writes: Vec<Write>,
    ) -> Result<Option<Experiment>> {
        experiment.definition.validate()?;
        self.names_with_room().await?;
        writes.extend([
            Write::Experiment(experiment.clone().into()),
            Write::Manifest(version, Manifest::default()),
        ]);
        let created = self
            .commit(
                experiment.name(),
                Guard {
                    absent: true,
                    ..Guard::default()
                },
                writes,
            )
            .await?;
        Ok(created.then_some(experiment))
    }

    /// Every experiment's name, provided that the store has room for one more.
    async fn names_with_room(&self) -> Result<Vec<ExperimentName>> {
        let names = self.store.names().await?;
        if names.len() >= limits::EXPERIMENTS {
            return Err(Error::Refused(format!(
                "a store holds at most {} experiments; delete some",
                limits::EXPERIMENTS
            )));
        }
        Ok(names)
    }

    /// Changes the document in any phase, with the writes that `change` returns, and starts over if
    /// someone else changes it meanwhile. Gives `None` if `guard` does not hold.
    pub async fn revise(
        &self,
        name: &ExperimentName,
        mut change: impl FnMut(&mut Experiment, &mut Guard) -> Result<Vec<Write>>,
    ) -> Result<Option<Experiment>> {
        let mut tried = None;
        loop {
            let current = self
                .store
                .experiment(name)
                .await?
                .ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
            if tried.replace(current.revision) == Some(current.revision) {
                return Ok(None);
            }
            let mut next = current.clone();
            let mut guard = Guard {
                revision: Some(current.revision),
                ..Guard::default()
            };
            let mut writes = change(&mut next, &mut guard)?;
            if next == current && writes.is_empty() {
                self.expire(name);
                return Ok(Some(current));
            }
            next.revision = Revision::random();
            writes.push(Write::Experiment(next.clone().into()));
            if self.commit(name, guard, writes).await? {
                return Ok(Some(next));
            }
        }
    }

    /// Makes the writes if the guard holds, and says whether it did.
    pub async fn commit(
        &self,
        name: &ExperimentName,
        guard: Guard,
        writes: Vec<Write>,
    ) -> Result<bool> {
        let revises = writes
            .iter()
            .any(|write| matches!(write, Write::Experiment(_) | Write::Remove));
        let done = self.store.commit(name, guard, writes).await;
        if revises {
            self.expire(name);
        }
        Ok(done?)
    }
}
