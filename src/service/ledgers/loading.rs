//! Adding blocks to a cached ledger a few at a time, while the next are read.

use std::sync::Arc;

use futures_util::future::join;
use tokio::sync::{OwnedMutexGuard, OwnedRwLockWriteGuard};

use super::{Cached, Ledgers, Shared};
use crate::facts::run::Run;
use crate::model::experiment::Experiment;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::store::{Snapshot, StoreError};

/// About how many facts are read at a time. A partition is not split.
const ROWS_A_READ: u64 = 500_000;

/// An experiment's cache and its ledger.
type Locks = (OwnedMutexGuard<Cached>, OwnedRwLockWriteGuard<Shared>);

impl Ledgers {
    /// The ledger is left unsettled. If the store fails, it keeps the spans that it got.
    pub(super) async fn load(
        &self,
        cached: OwnedMutexGuard<Cached>,
        shared: OwnedRwLockWriteGuard<Shared>,
        snapshot: &Snapshot,
        spans: Vec<Span>,
    ) -> Result<Locks> {
        let was_warm = !cached.loaded.is_empty();
        let mut locks = (cached, shared);
        if spans.is_empty() {
            return Ok(locks);
        }
        let experiment = Arc::new(snapshot.experiment.clone());
        let mut rest = &spans[..];
        let mut some = take_some(&mut rest);
        let mut read = self.reader.facts_at(snapshot, some.clone()).await;
        while !some.is_empty() {
            let runs = match read {
                Err(error @ (Error::Moved | Error::Store(StoreError::Damaged { .. }))) => {
                    // The new blocks may only fail to continue the cached ones, after a reset for instance.
                    locks.0.forget_ledger();
                    return Err(if was_warm { Error::Moved } else { error });
                }
                runs => runs?,
            };
            let added = std::mem::replace(&mut some, take_some(&mut rest));
            let experiment = experiment.clone();
            let adding = blocking(move || add(locks, &experiment, &added, runs));
            let outcome;
            (outcome, read) = join(adding, self.reader.facts_at(snapshot, some.clone())).await;
            locks = outcome?;
        }
        Ok(locks)
    }
}

/// The next spans to read: at least one, unless none is left.
fn take_some(rest: &mut &[Span]) -> Vec<Span> {
    let mut some = Vec::new();
    let mut rows = 0;
    while rows < ROWS_A_READ
        && let Some(span) = rest.split_off_first()
    {
        rows += span.to.rows.saturating_sub(span.from.rows);
        some.push(*span);
    }
    some
}

fn add(locks: Locks, experiment: &Experiment, spans: &[Span], runs: Vec<Run>) -> Result<Locks> {
    let (mut cached, mut shared) = locks;
    // If anything below fails, the cache stays empty.
    let mut next = std::mem::take(&mut *cached);
    for run in runs {
        run.add_to(&mut shared.ledger, experiment)
            .map_err(|run| malformed(experiment, run))?;
    }
    for span in spans {
        next.loaded.insert((span.source, span.partition), span.to);
    }
    *cached = next;
    Ok((cached, shared))
}
