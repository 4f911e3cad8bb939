//! Experiments' definitions: creating, finding, changing and removing them.

mod clearing;
pub mod copying;
mod editing;
mod holdouts;
pub mod launch;
pub mod listing;

use std::sync::Arc;

pub use self::clearing::Reshuffle;
use super::audit::{Audit, AuditAction};
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::events::Events;
use super::layers::{Layer, Layers};
use super::leases::Leases;
use super::ledgers::Ledgers;
use super::log::Log;
use super::projector::Projector;
use super::reports::Reports;
use super::turned_away::{TurnedAway, TurnedAwayCounts};
use super::{Actor, Parts};
use crate::model::definition::Definition;
use crate::model::edit::HistoryEntry;
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::store::Store;

/// The service for definitions and their history.
#[derive(Clone)]
pub struct Experiments {
    store: Arc<dyn Store>,
    catalog: Catalog,
    ledgers: Ledgers,
    leases: Leases,
    audit: Audit,
    log: Log,
    projector: Projector,
    layers: Layers,
    turned_away: TurnedAwayCounts,
    reports: Reports,
    events: Events,
}

impl Experiments {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
            catalog: parts.catalog.clone(),
            ledgers: parts.ledgers.clone(),
            leases: parts.leases.clone(),
            audit: parts.audit.clone(),
            log: parts.log.clone(),
            projector: parts.projector.clone(),
            layers: parts.layers.clone(),
            turned_away: parts.turned_away.clone(),
            reports: Reports::new(parts),
            events: Events::new(parts),
        }
    }

    pub async fn get(&self, name: &ExperimentName) -> Result<Experiment> {
        self.catalog.experiment(name).await
    }

    /// Every experiment by name. One that cannot be read does not hide the others.
    pub async fn all(&self) -> Result<Vec<(ExperimentName, Result<Experiment>)>> {
        let mut all = self.catalog.experiments().await?;
        all.sort_by_cached_key(|(name, _)| listing::order(name));
        Ok(all)
    }

    /// Every change to an experiment, oldest first.
    pub async fn history(&self, name: &ExperimentName) -> Result<Vec<HistoryEntry>> {
        self.catalog.history(&self.get(name).await?).await
    }

    /// Every layer, with what is taken and free.
    pub async fn layers(&self) -> Result<Vec<Layer>> {
        self.layers.list().await
    }

    pub async fn turned_away(&self, name: &ExperimentName) -> Result<TurnedAway> {
        self.turned_away.read(&self.get(name).await?).await
    }

    /// Creates an experiment that takes live traffic.
    pub async fn create(&self, actor: &Actor, definition: Definition) -> Result<Experiment> {
        self.create_at(actor, definition, Timestamp::now()).await
    }

    pub(super) async fn create_at(
        &self,
        actor: &Actor,
        definition: Definition,
        at: Timestamp,
    ) -> Result<Experiment> {
        for alternative in &definition.alternatives {
            alternative.name.check_tracked()?;
        }
        let name = definition.name.clone();
        definition.validate()?;
        self.check_holdout(None, &definition).await?;
        if definition.layer.is_some() && self.store.experiment(&name).await?.is_some() {
            return Err(Error::NameTaken(name));
        }
        let reservation = self.layers.reserve(None, &definition, false).await?;
        let mut experiment = Experiment::new(definition, Origin::Live, at);
        experiment.layer_ranges = reservation.ranges.clone();
        experiment.follow_stops(at, 0);
        let created = self.catalog.create(actor, experiment).await;
        self.layers.release(reservation, &created).await;
        let Some(created) = created? else {
            return Err(Error::NameTaken(name));
        };
        self.audit
            .record(actor, AuditAction::Created, Some(&name), "")
            .await;
        Ok(created)
    }
}
