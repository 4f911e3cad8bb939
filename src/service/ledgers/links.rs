//! The links that hold, which all of a node's experiments share, advanced by the log's new ones.

use std::sync::Arc;

use super::Ledgers;
use crate::analysis::join::Links;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::log::{Cursor, LogState};
use crate::service::reader::consistently;

pub(super) struct CachedLinks {
    links: Arc<Links>,
    /// Links of one lineage only gain rows. It changes when they are read anew.
    lineage: u64,
    cursor: Cursor,
    /// The log's, for its links.
    version: u64,
}

impl Default for CachedLinks {
    fn default() -> Self {
        Self {
            links: Arc::default(),
            lineage: rand::random(),
            cursor: Cursor::default(),
            version: 0,
        }
    }
}

impl Ledgers {
    /// The links that hold in this state of the log, or in a later one.
    pub async fn links(&self, log: &LogState) -> Result<Arc<Links>> {
        Ok(self.links_with_lineage(log).await?.0)
    }

    pub(super) async fn links_with_lineage(&self, log: &LogState) -> Result<(Arc<Links>, u64)> {
        let version = log.links_version();
        consistently(|| self.advance_links(version)).await
    }

    async fn advance_links(&self, wanted_version: u64) -> Result<(Arc<Links>, u64)> {
        let mut cached = self.links.clone().lock_owned().await;
        if cached.version == wanted_version {
            return Ok((cached.links.clone(), cached.lineage));
        }
        // The caller's state may be older than the cache, and this one cannot be.
        let log = self.log.state().await?;
        // If anything below fails, the cache stays empty.
        let mut next = std::mem::take(&mut *cached);
        let new = self.log.links(&log, &mut next.cursor).await?;
        let advanced = blocking(move || {
            if !new.is_empty() {
                Arc::make_mut(&mut next.links).extend(&new);
            }
            next.version = log.links_version();
            *cached = next;
            (cached.links.clone(), cached.lineage)
        });
        Ok(advanced.await)
    }
}
