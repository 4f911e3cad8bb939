//! Everything that is done with a store, apart from tracking: definitions, folding, rebuilding and
//! reading. It holds no state that another node would miss.

mod admission;
mod arrivals;
pub mod backups;
mod catalog;
pub mod deliveries;
pub mod demo;
mod editing;
pub mod error;
mod excluded;
mod facts;
mod fold;
pub mod folder;
mod lease;
mod ledgers;
pub mod listing;
pub mod metrics;
pub mod people;
mod reading;
mod rebuild;
mod removal;
mod rewrite;
pub mod rollups;
pub mod segments;
mod tally;
mod tidy;
pub mod tracking;
mod unfolded;
mod upgrade;
pub mod verify;

use std::sync::Arc;

use tokio::runtime::Handle;

pub use self::admission::AppendError;
pub use self::editing::record;
pub use self::excluded::Index;
pub use self::facts::{Span, block_write, malformed};
pub use self::lease::Lease;
pub use self::ledgers::Reading;
pub use self::reading::{State, consistently};
pub use self::tally::{Counts, Tally};
use self::{admission::Admission, catalog::Catalog, ledgers::Ledgers, unfolded::JournalBudget};
use crate::store::Store;

#[derive(Clone)]
pub struct Engine {
    store: Arc<dyn Store>,
    catalog: Arc<Catalog>,
    ledgers: Arc<Ledgers>,
    admission: Arc<Admission>,
    journal_budget: Arc<JournalBudget>,
    /// For work that must outlive the request that started it.
    background: Handle,
}

impl Engine {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            catalog: Arc::default(),
            ledgers: Arc::default(),
            admission: Arc::default(),
            journal_budget: Arc::default(),
            background: Handle::current(),
        }
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }
}

/// Runs CPU-heavy work away from the threads that answer requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
