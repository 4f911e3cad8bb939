//! Reading only the rows that a collection has gained, each once.
//!
//! A row is read first in a journal, and comes again in a block. A partition's rows keep their order and
//! their bytes through that, so a reader skips as many bytes as it has had, and checks them by their hash.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3;

use super::blocks::Span;
use super::{Log, LogState};
use crate::facts::codec::Malformed;
use crate::facts::log::manifest::{Collection, Extent, Partition};
use crate::facts::log::row::{each_event, each_link};
use crate::model::event::{Claim, EventRow};
use crate::model::feed::Feed;
use crate::model::person::Link;
use crate::model::time::{Day, Timestamp};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{Key, StoreError, Stream};

const PARTITIONS_AT_ONCE: usize = 4;

/// How far a reader has come in each partition of one collection.
#[derive(Debug, Default)]
pub struct Cursor(BTreeMap<(Stream, Day), Reached>);

#[derive(Debug, Clone, Copy, Default)]
struct Reached {
    extent: Extent,
    /// The rows after that, which were in the journal.
    unfolded: Fingerprint,
}

#[derive(Debug, Clone, Copy, Default)]
struct Fingerprint {
    bytes: usize,
    hash: u64,
}

impl Fingerprint {
    fn of(pieces: &[&[u8]]) -> Self {
        let mut hasher = Xxh3::new();
        pieces.iter().for_each(|rows| hasher.update(rows));
        Self {
            bytes: pieces.iter().map(|rows| rows.len()).sum(),
            hash: hasher.digest(),
        }
    }
}

/// Passes over the rows that a reader has had.
struct Skip {
    /// Its bytes count down.
    had: Fingerprint,
    hasher: Box<Xxh3>,
    differs: bool,
}

impl Skip {
    fn new(had: Fingerprint) -> Self {
        Self {
            had,
            hasher: Box::default(),
            differs: false,
        }
    }

    /// What is new of the partition's next rows.
    fn rest<'a>(&mut self, rows: &'a [u8]) -> &'a [u8] {
        let (old, new) = rows.split_at(self.had.bytes.min(rows.len()));
        if !old.is_empty() {
            self.hasher.update(old);
            self.had.bytes -= old.len();
            self.differs = self.had.bytes == 0 && self.hasher.digest() != self.had.hash;
        }
        if self.differs { &[] } else { new }
    }

    fn found_them_all(&self) -> bool {
        self.had.bytes == 0 && !self.differs
    }
}

/// Takes some encoded rows. Several threads may call it at once.
type Visit = Arc<dyn Fn(&[u8]) -> std::result::Result<(), Malformed> + Send + Sync>;

impl Log {
    /// The links that the cursor has not passed, repeats included, in no order. It fails like
    /// [`Self::follow_events`].
    pub async fn links(&self, state: &LogState, cursor: &mut Cursor) -> Result<Vec<Link>> {
        let links = Arc::new(Mutex::new(Vec::new()));
        let found = links.clone();
        let visit = move |rows: &[u8]| {
            let mut found = found.lock();
            each_link(rows, |link| found.push(link))
        };
        self.follow(state, Collection::Links, None, cursor, Arc::new(visit))
            .await?;
        Ok(std::mem::take(&mut *links.lock()))
    }

    /// Visits the feed's rows that the cursor has not passed, from the day of `from` on, and the claims of
    /// those that have an event id and a property that the feed's filter tests. Several threads may do so at
    /// once.
    ///
    /// If the log no longer has what the cursor passed, as after an erasure, a compaction or a failover,
    /// it gives [`Error::Moved`]. After any error the cursor and all that it gave are of no more use.
    pub async fn follow_events(
        &self,
        state: &LogState,
        feed: &Feed,
        from: Timestamp,
        cursor: &mut Cursor,
        visit: impl Fn(Vec<EventRow>, Vec<Claim>) + Send + Sync + 'static,
    ) -> Result<()> {
        let filter = feed.filter.clone().unwrap_or_default();
        let decode = move |rows: &[u8]| {
            let mut events = Vec::new();
            let mut claims = Vec::new();
            each_event(rows, |event| {
                let row = event.row;
                let meets = filter.holds(|name| event.property(name));
                if meets {
                    events.push(row);
                }
                if row.event.is_some() && filter.0.keys().any(|name| event.property(name).is_some())
                {
                    claims.push(Claim { row, meets });
                }
                Ok(())
            })?;
            visit(events, claims);
            Ok(())
        };
        let collection = Collection::Events(feed.event.clone());
        self.follow(state, collection, from.utc_day(), cursor, Arc::new(decode))
            .await
    }

    async fn follow(
        &self,
        state: &LogState,
        collection: Collection,
        first_day: Option<Day>,
        cursor: &mut Cursor,
        visit: Visit,
    ) -> Result<()> {
        let before = std::mem::take(&mut cursor.0);
        let mut extents: BTreeMap<_, _> =
            (before.keys()).map(|&at| (at, Extent::default())).collect();
        for (stream, own) in state.streams() {
            for (day, _) in own.unfolded(&collection) {
                extents.insert((stream, day), Extent::default());
            }
            for (day, listing) in own.folded.days_of(&collection) {
                extents.insert((stream, day), listing.extent);
            }
        }
        if before.keys().any(|&(_, day)| Some(day) < first_day) {
            return Err(Error::Moved);
        }
        extents.retain(|&(_, day), _| Some(day) >= first_day);

        let mut reads = Vec::new();
        for ((stream, day), to) in extents {
            let reached = before.get(&(stream, day)).copied().unwrap_or_default();
            let collection = collection.clone();
            let span = Span {
                stream,
                partition: Partition { collection, day },
                from: reached.extent,
                to,
            };
            reads.push(self.follow_blocks(span, Skip::new(reached.unfolded), visit.clone()));
        }
        let reads = stream::iter(reads).buffer_unordered(PARTITIONS_AT_ONCE);
        let partitions = reads.try_collect().await?;
        let state = state.clone();
        *cursor =
            blocking(move || follow_journals(&state, &collection, partitions, &visit)).await?;
        Ok(())
    }

    /// Gives the span back, with what is left to skip.
    async fn follow_blocks(&self, span: Span, skip: Skip, visit: Visit) -> Result<(Span, Skip)> {
        if span.from != span.to && span.from.blocks >= span.to.blocks {
            return Err(Error::Moved);
        }
        let visit = move |skip: &mut Skip, _: u64, rows: &[u8]| visit(skip.rest(rows));
        match self.scan(span.clone(), skip, visit).await {
            // After a rewrite the new blocks do not continue the earlier ones.
            Err(Error::Store(StoreError::Damaged { .. })) if span.from.blocks > 0 => {
                Err(Error::Moved)
            }
            skip => Ok((span, skip?)),
        }
    }
}

/// Goes on from each partition's blocks to its rows in the journal.
fn follow_journals(
    state: &LogState,
    collection: &Collection,
    partitions: Vec<(Span, Skip)>,
    visit: &Visit,
) -> Result<Cursor> {
    let mut unfolded = BTreeMap::<_, Vec<&[u8]>>::new();
    for (stream, own) in state.streams() {
        for (day, loose) in own.unfolded(collection) {
            let pieces = unfolded.entry((stream, day)).or_default();
            pieces.extend(loose.pieces.iter().map(Vec::as_slice));
        }
    }
    let mut cursor = Cursor::default();
    for (span, mut skip) in partitions {
        let at = (span.stream, span.partition.day);
        let pieces = unfolded.remove(&at).unwrap_or_default();
        for rows in &pieces {
            let rows = skip.rest(rows);
            if !rows.is_empty() {
                let damaged =
                    |cause| StoreError::damaged(&span.stream.name(), &Key::journal(), cause);
                visit(rows).map_err(damaged)?;
            }
        }
        if !skip.found_them_all() {
            return Err(Error::Moved);
        }
        let reached = Reached {
            extent: span.to,
            unfolded: Fingerprint::of(&pieces),
        };
        cursor.0.insert(at, reached);
    }
    Ok(cursor)
}
