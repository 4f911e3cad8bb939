//! Reading rows, through a cache of decoded partitions that advances by their new blocks.

use std::any::Any;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use lru::LruCache;
use parking_lot::Mutex;

use super::blocks::Span;
use super::{Log, LogState};
use crate::facts::codec::Malformed;
use crate::facts::log::manifest::{Collection, Extent, Partition};
use crate::facts::log::row::each_event;
use crate::model::event::{EventRow, LoggedEvent};
use crate::model::feed::Feed;
use crate::model::person::PersonKey;
use crate::model::time::{Day, Timestamp};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::store::{Key, StoreError, Stream, to_json};

const CACHE_BYTES: usize = 256 << 20;
/// About what a cached partition takes without its rows and its filter.
const ENTRY_BYTES: usize = 400;
/// A chunk with fewer rows is joined with the next, so that many folds do not make many chunks.
const SHORT_CHUNK_ROWS: usize = 4096;
const PARTITIONS_AT_ONCE: usize = 4;

/// Rows in chunks, which copies share.
#[derive(Debug)]
pub struct Rows<T> {
    chunks: Vec<Arc<[T]>>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { chunks: Vec::new() }
    }
}

impl<T> Clone for Rows<T> {
    fn clone(&self) -> Self {
        Self {
            chunks: self.chunks.clone(),
        }
    }
}

impl<T> From<Vec<T>> for Rows<T> {
    fn from(rows: Vec<T>) -> Self {
        Self {
            chunks: vec![rows.into()],
        }
    }
}

impl<T> Rows<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    pub fn chunks(&self) -> impl Iterator<Item = &[T]> {
        self.chunks.iter().map(|chunk| &chunk[..])
    }

    pub fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T: Clone> Rows<T> {
    fn extend(&mut self, rows: Vec<T>) {
        match self.chunks.last_mut() {
            Some(last) if last.len() < SHORT_CHUNK_ROWS => {
                *last = last.iter().cloned().chain(rows).collect();
            }
            _ => self.chunks.push(rows.into()),
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct CacheKey {
    stream: Stream,
    partition: Partition,
    /// The feed's filter, as JSON.
    filter: Arc<[u8]>,
}

struct Cached {
    extent: Extent,
    /// The [`Rows`] of events.
    rows: Box<dyn Any + Send>,
    bytes: usize,
}

/// The partitions that were used last, and their bytes together.
pub struct RowCache(Mutex<(LruCache<CacheKey, Cached>, usize)>);

impl Default for RowCache {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }
}

impl RowCache {
    fn get<T: 'static>(&self, key: &CacheKey) -> Option<(Extent, Rows<T>)> {
        let (partitions, _) = &mut *self.0.lock();
        let cached = partitions.get(key)?;
        Some((
            cached.extent,
            cached.rows.downcast_ref::<Rows<T>>()?.clone(),
        ))
    }

    fn put<T: Send + Sync + 'static>(&self, key: CacheKey, extent: Extent, rows: Rows<T>) {
        let bytes = ENTRY_BYTES + key.filter.len() + rows.len() * size_of::<T>();
        let cached = Cached {
            extent,
            rows: Box::new(rows),
            bytes,
        };
        let (partitions, total) = &mut *self.0.lock();
        *total += bytes;
        *total -= partitions.put(key, cached).map_or(0, |old| old.bytes);
        while *total > CACHE_BYTES
            && let Some((_, oldest)) = partitions.pop_lru()
        {
            *total -= oldest.bytes;
        }
    }
}

/// Adds what it wants of some encoded rows to a list.
type Decode<T> =
    Arc<dyn Fn(&mut Vec<T>, &[u8]) -> std::result::Result<(), Malformed> + Send + Sync>;

/// Which rows to read, and how.
struct Selection<T> {
    collection: Collection,
    first_day: Option<Day>,
    decode: Decode<T>,
    /// What tells this `decode` from others of the collection in the cache. `None` keeps it out.
    cache_as: Option<Arc<[u8]>>,
}

impl Log {
    /// At least every row of the feed whose time is `from` or later, repeats included, in no order. A
    /// rewrite since `state` gives [`Error::Moved`].
    pub async fn events(
        &self,
        state: &LogState,
        feed: &Feed,
        from: Timestamp,
    ) -> Result<Rows<EventRow>> {
        let filter = feed.filter.clone().unwrap_or_default();
        let cache_as = Some(to_json(&filter).into());
        let decode = move |found: &mut Vec<EventRow>, rows: &[u8]| {
            each_event(rows, |event| {
                if filter.holds(|name| event.property(name)) {
                    found.push(event.row);
                }
                Ok(())
            })
        };
        let selection = Selection {
            collection: Collection::Events(feed.event.clone()),
            first_day: from.utc_day(),
            decode: Arc::new(decode),
            cache_as,
        };
        self.select(state, &selection).await
    }

    /// Every event of these people, oldest first. It reads the whole log.
    pub async fn events_of(
        &self,
        state: &LogState,
        people: &[PersonKey],
    ) -> Result<Vec<LoggedEvent>> {
        let people: Arc<HashSet<_>> = Arc::new(people.iter().copied().collect());
        let mut events = Vec::new();
        for name in state.outlines().into_keys() {
            let collection = Collection::Events(name.clone());
            let people = people.clone();
            let decode = move |found: &mut Vec<LoggedEvent>, rows: &[u8]| {
                each_event(rows, |event| {
                    if people.contains(&event.row.person) {
                        found.push(LoggedEvent {
                            name: name.clone(),
                            row: event.row,
                            properties: event.properties()?,
                        });
                    }
                    Ok(())
                })
            };
            let selection = Selection {
                collection,
                first_day: None,
                decode: Arc::new(decode),
                cache_as: None,
            };
            events.extend(self.select(state, &selection).await?.iter().cloned());
        }
        events.sort_by_key(|event| event.row.time.timestamp());
        Ok(events)
    }

    async fn select<T: Clone + Send + Sync + 'static>(
        &self,
        state: &LogState,
        selection: &Selection<T>,
    ) -> Result<Rows<T>> {
        let mut reads = Vec::new();
        for (stream, stream_state) in state.streams() {
            for (day, listing) in stream_state.folded.days_of(&selection.collection) {
                if Some(day) >= selection.first_day {
                    let collection = selection.collection.clone();
                    let span = Span::whole(stream, Partition { collection, day }, listing.extent);
                    reads.push(self.partition_rows(span, selection));
                }
            }
        }
        let partitions: Vec<Rows<T>> = stream::iter(reads)
            .buffered(PARTITIONS_AT_ONCE)
            .try_collect()
            .await?;
        let mut chunks: Vec<_> = partitions
            .into_iter()
            .flat_map(|rows| rows.chunks)
            .collect();
        chunks.push(unfolded_rows(state, selection).await?.into());
        Ok(Rows { chunks })
    }

    async fn partition_rows<T: Clone + Send + Sync + 'static>(
        &self,
        whole: Span,
        selection: &Selection<T>,
    ) -> Result<Rows<T>> {
        let read = |span| {
            let decode = selection.decode.clone();
            let visit = move |found: &mut Vec<T>, _: u64, rows: &[u8]| decode(found, rows);
            self.scan(span, Vec::new(), visit)
        };
        let Some(filter) = selection.cache_as.clone() else {
            return Ok(read(whole).await?.into());
        };
        let key = CacheKey {
            stream: whole.stream,
            partition: whole.partition.clone(),
            filter,
        };
        let extent = whole.to;
        let mut advanced = None;
        if let Some((from, mut rows)) = self.rows.get::<T>(&key) {
            if from == extent {
                return Ok(rows);
            }
            let rest = Span {
                from,
                ..whole.clone()
            };
            // After a rewrite the new blocks do not continue the cached ones.
            if from.blocks < extent.blocks
                && let Ok(more) = read(rest).await
            {
                rows.extend(more);
                advanced = Some(rows);
            }
        }
        let rows = match advanced {
            Some(rows) => rows,
            None => read(whole).await?.into(),
        };
        self.rows.put(key, extent, rows.clone());
        Ok(rows)
    }
}

async fn unfolded_rows<T: Send + 'static>(
    state: &LogState,
    selection: &Selection<T>,
) -> Result<Vec<T>> {
    let state = state.clone();
    let collection = selection.collection.clone();
    let decode = selection.decode.clone();
    blocking(move || {
        let mut found = Vec::new();
        for (stream, stream_state) in state.streams() {
            let unfolded = stream_state.unfolded(&collection);
            for rows in unfolded.flat_map(|(_, loose)| &loose.pieces) {
                decode(&mut found, rows)
                    .map_err(|cause| StoreError::damaged(&stream.name(), &Key::journal(), cause))?;
            }
        }
        Ok::<_, Error>(found)
    })
    .await
}
