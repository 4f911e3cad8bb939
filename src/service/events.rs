//! The events that arrive, by name. Nothing here tells of one person.

use std::collections::BTreeSet;

use super::audit::{Audit, AuditAction};
use super::catalog::Catalog;
use super::error::{Error, Result};
use super::log::Log;
use super::{Actor, Parts};
use crate::facts::log::manifest::Outline;
use crate::model::name::{AttributeName, KpiName};
use crate::model::time::Timestamp;

/// All tracked events of one name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EventSummary {
    pub name: KpiName,
    /// As they were received, so an event id that came twice counts twice.
    pub count: u64,
    /// The time of the latest.
    pub last_seen: Timestamp,
    pub properties: BTreeSet<AttributeName>,
}

#[derive(Clone)]
pub struct Events {
    log: Log,
    catalog: Catalog,
    audit: Audit,
}

impl Events {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            log: parts.log.clone(),
            catalog: parts.catalog.clone(),
            audit: parts.audit.clone(),
        }
    }

    /// In the order of their names. It reads no block.
    pub async fn list(&self) -> Result<Vec<EventSummary>> {
        let state = self.log.state().await?;
        let properties = state.property_names();
        let summary = |(name, outline): (KpiName, Outline)| EventSummary {
            count: outline.rows,
            last_seen: Timestamp::from_epoch(outline.last),
            properties: properties.of(&name),
            name,
        };
        Ok(state.outlines().into_iter().map(summary).collect())
    }

    /// Removes every event of this name, and frees the name. One that a KPI reads stays.
    pub async fn delete(&self, actor: &Actor, name: &KpiName) -> Result<()> {
        for (_, experiment) in self.catalog.experiments().await? {
            let experiment = experiment?;
            if experiment.events_read().contains(name) {
                return Err(Error::Refused(format!(
                    "a KPI of {} reads {name}; remove that KPI or archive the experiment first",
                    experiment.name()
                )));
            }
        }
        if !self.log.remove_name(name).await? {
            return Err(Error::NotFound(format!("no event is called {name}")));
        }
        let action = AuditAction::EventsDeleted;
        self.audit.record(actor, action, None, name).await;
        Ok(())
    }
}
