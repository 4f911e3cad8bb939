//! Removing what is too large for one commit.

use std::ops::Range;

use super::clients::{alias_key, client_key, page_key};
use super::disk::{Changes, Tree};
use super::layout::{after, area_prefix, entry_key, tag, under, unpack};
use super::{Data, Embedded, off_thread};
use crate::model::id::LeaseId;
use crate::model::name::ExperimentName;
use crate::store::{Area, Guard, LeaseGuard, Purge, Result, Store, Write};

/// How many entries one step removes. Tracking waits while it is applied.
const ENTRIES_A_STEP: usize = 2000;

/// What a range of keys holds.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    Anything,
    /// Pages of client ids, whose clients go too.
    Pages,
}

impl Embedded {
    pub(super) async fn run_purge(
        &self,
        name: &ExperimentName,
        lease: LeaseId,
        what: Purge,
    ) -> Result<bool> {
        let Some(head) = self.data.head(name)? else {
            return Ok(false);
        };
        let drain = async |prefix: Vec<u8>| {
            self.drop_tables(name, lease, under(&prefix)).await?;
            self.drain(name, lease, under(&prefix), Holding::Anything)
                .await
        };
        Ok(match what {
            Purge::Rollups => drain(area_prefix(name, head.state.side, Area::Rollups)).await?,
            Purge::Staged => drain(area_prefix(name, head.state.side, Area::Staged)).await?,
            Purge::Journal => {
                let guard = Guard {
                    version: Some(head.state.version),
                    lease: Some(LeaseGuard::Held(lease)),
                    ..Guard::default()
                };
                let entries = head.counters.journal_end - head.counters.journal_start;
                let trim = Write::Trim {
                    entries,
                    bytes: head.counters.journal_bytes,
                };
                self.commit(name, guard, vec![trim]).await?
            }
            Purge::Clients => {
                drain(entry_key(name, tag::CLIENT, &[])).await?
                    && drain(alias_key(name, &[])).await?
                    && drain(entry_key(name, tag::MARK, &[])).await?
                    && drain(entry_key(name, tag::ID_PAGE, &[])).await?
            }
            Purge::UncommittedClients => {
                match self.blocking(name, Data::uncommitted_pages).await? {
                    Some(pages) => self.drain(name, lease, pages, Holding::Pages).await?,
                    None => self.holds_lease(name, lease)?,
                }
            }
        })
    }

    fn holds_lease(&self, name: &ExperimentName, lease: LeaseId) -> Result<bool> {
        Ok(self
            .data
            .head(name)?
            .is_some_and(|head| head.state.lease == Some(lease)))
    }

    /// Takes most of a large range away without writing a removal for each key.
    async fn drop_tables(
        &self,
        name: &ExperimentName,
        lease: LeaseId,
        range: Range<Vec<u8>>,
    ) -> Result<()> {
        let Some(head) = self.data.head(name)? else {
            return Ok(());
        };
        let dropping = head.dropping.lock_owned().await;
        let wanted = range.clone();
        // In a range that is empty already, such a table holds removals that are still needed.
        let worthwhile = self.blocking(name, move |data, _| {
            Ok(data.tree.has_table_within(&wanted)
                && data.tree.range(wanted).next().transpose()?.is_some())
        });
        if !worthwhile.await? || !self.holds_lease(name, lease)? {
            return Ok(());
        }
        // What made the range worthless must not be lost in a power cut that the drop survives.
        self.sync().await?;
        let upkeep = self.writer()?.upkeep.clone();
        off_thread(move || {
            let _dropping = dropping;
            upkeep.drop_tables(range)
        })
        .await
    }

    async fn drain(
        &self,
        name: &ExperimentName,
        lease: LeaseId,
        mut range: Range<Vec<u8>>,
        holding: Holding,
    ) -> Result<bool> {
        loop {
            let find = move |data: &Data, name: &ExperimentName| {
                next_step(&data.tree, name, range, holding)
            };
            let (changes, rest) = self.blocking(name, find).await?;
            if changes.is_empty() {
                return self.holds_lease(name, lease);
            }
            let owner = name.clone();
            let removed = self.writer()?.run(Some(name), move |group| {
                let Some(head) = group
                    .head(&owner)?
                    .filter(|head| head.state.lease == Some(lease))
                else {
                    return Ok(false);
                };
                group.add(&owner, Some(head), changes)?;
                Ok(true)
            });
            if !removed.await? {
                return Ok(false);
            }
            range = rest;
        }
    }
}

impl Data {
    /// The pages at or above the next id, if there are any. Tracking may be giving out ids
    /// meanwhile, so this looks at the counter and the pages together.
    fn uncommitted_pages(&self, name: &ExperimentName) -> Result<Option<Range<Vec<u8>>>> {
        let _still = self.applying.read();
        let next_id = self.head(name)?.map_or(0, |head| head.counters.next_id);
        let pages = page_key(name, next_id)..after(&entry_key(name, tag::ID_PAGE, &[]));
        Ok(self
            .tree
            .range(pages.clone())
            .next()
            .transpose()?
            .map(|_| pages))
    }
}

/// The removal of a range's first entries, and the rest of the range.
fn next_step(
    tree: &Tree,
    name: &ExperimentName,
    mut range: Range<Vec<u8>>,
    holding: Holding,
) -> Result<(Changes, Range<Vec<u8>>)> {
    let mut changes = Changes::default();
    let mut entries = 0;
    for entry in tree.range(range.clone()) {
        let (key, value) = entry?;
        if holding == Holding::Pages {
            for client in unpack(&value) {
                changes.remove_stored(client_key(name, client), 0);
                entries += 1;
            }
        }
        range.start = key.to_vec();
        changes.remove_stored(key.to_vec(), value.len());
        entries += 1;
        if entries >= ENTRIES_A_STEP {
            break;
        }
    }
    Ok((changes, range))
}
