//! The background task that folds journals, and tidies after nodes that died. Every node runs one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::Engine;
use crate::error::Result;
use crate::metrics::METRICS;
use crate::model::name::ExperimentName;
use crate::store::Backlog;

const LEAST_JOURNAL_BYTES: u64 = 256 << 10;

/// When to fold one experiment: once its journal is large in proportion to its bitmaps, which keeps the
/// cost of an event constant, or once it is old.
#[derive(Debug, Clone, Copy, Default)]
struct Pace {
    waiting_since: Option<Instant>,
    bitmap_bytes: u64,
}

pub struct Folder {
    engine: Engine,
    patience: Duration,
    paces: HashMap<ExperimentName, Pace>,
}

impl Folder {
    /// An event waits for its fold about as long as `patience` at most.
    pub fn new(engine: Engine, patience: Duration) -> Self {
        Self { engine, patience, paces: HashMap::new() }
    }

    pub async fn run(mut self) {
        loop {
            tokio::time::sleep(self.patience / 5).await;
            if let Err(error) = self.round().await {
                METRICS.store_failed("fold", &error);
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        let names = self.engine.store.names().await?;
        self.paces.retain(|name, _| names.binary_search(name).is_ok());
        let backlogs = join_all(names.iter().map(|name| self.engine.store.backlog(name))).await;
        METRICS
            .journal_bytes
            .set(backlogs.iter().flatten().map(|backlog| backlog.journal_bytes as i64).sum());
        for (name, backlog) in names.iter().zip(backlogs) {
            if let Err(error) = async { self.attend(name, backlog?).await }.await {
                METRICS.store_failed(&format!("fold {name}"), &error);
            }
        }
        METRICS.fold_rounds.inc();
        let oldest = self.paces.values().filter_map(|pace| pace.waiting_since).min();
        METRICS.journal_lag.set(oldest.map_or(0, |since| since.elapsed().as_secs() as i64));
        Ok(())
    }

    async fn attend(&mut self, name: &ExperimentName, backlog: Backlog) -> Result<()> {
        if backlog.abandoned
            && let Some(lease) = self.engine.try_lease(name).await?
        {
            drop(self.engine.start_finishing(name, lease));
        }
        let pace = self.paces.entry(name.clone()).or_default();
        if backlog.journal_bytes == 0 {
            pace.waiting_since = None;
            return Ok(());
        }
        // The event may have come a round ago, and the next round is as far off.
        let old = pace.waiting_since.get_or_insert_with(Instant::now).elapsed() >= self.patience * 3 / 5;
        if !old && backlog.journal_bytes < pace.bitmap_bytes.max(LEAST_JOURNAL_BYTES) {
            return Ok(());
        }
        let mut left = backlog.journal_bytes;
        while left > 0
            && let Some(progress) = self.engine.fold(name).await?
        {
            left = left.saturating_sub(progress.journal_bytes);
            *pace = Pace { waiting_since: None, bitmap_bytes: progress.bitmap_bytes };
        }
        Ok(())
    }
}
