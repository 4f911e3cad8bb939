//! Reading one consistent state of an experiment, without a lease.
//!
//! There is one way: inside [`consistently`], take a [`State`], and read whatever else is needed against its
//! snapshot. Each such read gives [`Error::Moved`] if the store no longer holds that state, and the whole
//! starts over.

mod exposed;
mod facts;
mod index;
mod people;
mod rollups;
mod state;
mod unfolded;

use std::sync::Arc;

pub use self::facts::{Span, malformed};
pub use self::index::Index;
pub use self::people::PersonKeys;
pub use self::state::{State, journal_events};
use self::unfolded::JournalBudget;
use super::error::{Error, Result};
use crate::model::name::ExperimentName;
use crate::store::{Snapshot, Store};

const TRIES: u32 = 20;

#[derive(Clone)]
pub struct Reader {
    store: Arc<dyn Store>,
    journal_budget: Arc<JournalBudget>,
}

impl Reader {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            journal_budget: Arc::default(),
        }
    }

    /// A visible experiment's document and manifest, and about `journal_bytes` of its journal.
    pub async fn snapshot(&self, name: &ExperimentName, journal_bytes: u64) -> Result<Snapshot> {
        match self.store.snapshot(name, journal_bytes).await? {
            Some(snapshot) if snapshot.experiment.is_visible() => Ok(snapshot),
            _ => Err(Error::UnknownExperiment(name.clone())),
        }
    }

    /// Whether the manifest or a rollup has changed since the snapshot.
    async fn has_moved(&self, snapshot: &Snapshot) -> Result<bool> {
        let now = self
            .store
            .read(snapshot.experiment.name(), Vec::new())
            .await?;
        Ok(now.version != Some(snapshot.version))
    }
}

/// Starts a read over for as long as the store moves under it.
pub async fn consistently<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    for _ in 1..TRIES {
        match read().await {
            Err(Error::Moved) => {}
            result => return result,
        }
    }
    read().await
}
