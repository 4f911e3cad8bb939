//! Which experiments a round visits, so that an idle store costs the same whatever it holds.
//!
//! Each node looks after what it has written itself. A slow sweep finds what a command or a dead node left.

use std::collections::{BTreeSet, HashMap};

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;

use super::tracked::Tracked;
use super::{Millis, now};
use crate::model::name::{ExperimentName, KpiName};
use crate::service::Parts;
use crate::service::error::Result;
use crate::service::jobs::Sweep;

pub struct Agenda {
    sweep: Sweep,
    acted_on: Receiver<ExperimentName>,
    /// This node has just started, or has lost track of what happened.
    looks_at_all: bool,
    returns: HashMap<ExperimentName, Return>,
}

/// What calls for another visit to an experiment that nobody touches.
#[derive(Default)]
pub struct Return {
    pub at: Option<Millis>,
    /// The tracked events that it reads, and the log's versions for them at the last visit.
    pub tracked: Option<(Vec<KpiName>, Vec<u64>)>,
}

impl Return {
    pub fn next_round() -> Self {
        Self {
            at: Some(0),
            tracked: None,
        }
    }

    fn is_due(&self, log: &Tracked) -> bool {
        let tracked = self.tracked.as_ref();
        self.at.is_some_and(|at| at <= now())
            || tracked.is_some_and(|(events, versions)| log.versions(events) != *versions)
    }
}

impl Agenda {
    pub fn new(parts: &Parts) -> Self {
        Self {
            sweep: Sweep::default(),
            acted_on: parts.audit.experiments_acted_on(),
            looks_at_all: true,
            returns: HashMap::new(),
        }
    }

    /// `known` are the experiments that this node has a judgement of.
    pub async fn due(
        &mut self,
        parts: &Parts,
        log: &Tracked,
        known: BTreeSet<ExperimentName>,
    ) -> Result<BTreeSet<ExperimentName>> {
        let mut due = parts.journals.take_unwatched();
        loop {
            match self.acted_on.try_recv() {
                Ok(name) => due.extend([name]),
                Err(TryRecvError::Lagged(_)) => self.looks_at_all = true,
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
            }
        }
        let swept = if self.looks_at_all {
            self.sweep.all(&*parts.store).await
        } else {
            self.sweep.some(&*parts.store).await
        };
        self.looks_at_all = swept.is_err();
        due.extend(swept?);
        // These may have been deleted.
        due.extend(known.into_iter().filter(|name| !self.sweep.knows(name)));
        for (name, next) in &self.returns {
            if next.is_due(log) || !self.sweep.knows(name) {
                due.insert(name.clone());
            }
        }
        Ok(due)
    }

    pub fn visited(&mut self, name: ExperimentName, next: Return) {
        if next.at.is_some() || next.tracked.is_some() {
            self.returns.insert(name, next);
        } else {
            self.returns.remove(&name);
        }
    }
}
