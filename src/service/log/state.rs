//! One state of the log, with every event and link that was acknowledged before it was read.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use futures_util::future::try_join_all;
use xxhash_rust::xxh3::xxh3_64;

use super::Log;
use super::fold::sort;
use super::folded::Folded;
use crate::facts::log::journal::{Loose, Sorted};
use crate::facts::log::manifest::{Collection, Outline, PropertyNames};
use crate::model::name::KpiName;
use crate::model::time::{Day, Timestamp};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::consistently;
use crate::store::Stream;

#[derive(Clone, Default)]
pub struct LogState {
    /// In the streams' order.
    streams: Arc<[StreamState]>,
}

#[derive(Clone, Default)]
pub(super) struct StreamState {
    pub folded: Arc<Folded>,
    /// The journal, in the pieces in which it was read.
    pub journal: Vec<Arc<Sorted>>,
    /// The position after the last entry in `journal`.
    position: u64,
}

impl StreamState {
    pub fn without_journal(folded: Arc<Folded>) -> Self {
        Self {
            folded,
            ..Self::default()
        }
    }

    /// One collection's rows in the journal.
    pub fn unfolded<'a>(
        &'a self,
        collection: &'a Collection,
    ) -> impl Iterator<Item = (Day, &'a Loose)> {
        let partitions = self.journal.iter().flat_map(|sorted| &sorted.partitions);
        partitions
            .filter(move |(partition, _)| partition.collection == *collection)
            .map(|(partition, loose)| (partition.day, loose))
    }
}

impl LogState {
    pub fn is_empty(&self) -> bool {
        let is_empty =
            |stream: &StreamState| stream.folded.pages.is_empty() && stream.journal.is_empty();
        self.streams.iter().all(is_empty)
    }

    /// What is known of each name's events without reading them.
    pub fn outlines(&self) -> BTreeMap<KpiName, Outline> {
        let mut outlines = BTreeMap::<_, Outline>::new();
        self.each_outline(None, |collection, outline| {
            if let Collection::Events(name) = collection {
                outlines.entry(name.clone()).or_default().merge(outline);
            }
        });
        outlines
    }

    /// The first day that has events.
    pub fn first_day(&self) -> Option<Day> {
        let mut days = BTreeSet::new();
        self.each_outline(None, |collection, outline| {
            if *collection != Collection::Links {
                days.extend(Timestamp::from_epoch(outline.last).utc_day());
            }
        });
        days.first().copied()
    }

    pub fn property_names(&self) -> PropertyNames {
        let mut names = PropertyNames::default();
        for stream in self.streams.iter() {
            names.merge(&stream.folded.manifest.properties);
            for sorted in &stream.journal {
                names.merge(&sorted.properties);
            }
        }
        names
    }

    /// The names that have conversions for `_all` experiments on a day with rows since `from`.
    pub fn names_for_all(&self, from: Timestamp) -> BTreeSet<KpiName> {
        let mut names = BTreeSet::new();
        self.each_outline(from.utc_day(), |collection, outline| {
            if let Collection::Events(name) = collection
                && outline.everywhere
                && outline.last >= from.epoch()
            {
                names.insert(name.clone());
            }
        });
        names
    }

    /// 0 if the name has no rows. It changes whenever they do, and when they are folded.
    pub fn events_version(&self, name: &KpiName) -> u64 {
        self.version(&Collection::Events(name.clone()))
    }

    /// Like [`Self::events_version`].
    pub fn links_version(&self) -> u64 {
        self.version(&Collection::Links)
    }

    fn version(&self, collection: &Collection) -> u64 {
        let mut hashes = Vec::new();
        for stream in self.streams.iter() {
            let listings = stream.folded.days_of(collection);
            hashes.extend(listings.map(|(_, listing)| listing.extent.checksum));
            for (_, loose) in stream.unfolded(collection) {
                hashes.extend(loose.pieces.iter().map(|rows| xxh3_64(rows)));
            }
        }
        if hashes.is_empty() {
            return 0;
        }
        let mut hasher = DefaultHasher::new();
        hashes.hash(&mut hasher);
        hasher.finish().max(1)
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = (Stream, &StreamState)> {
        Stream::all().into_iter().zip(self.streams.iter())
    }

    /// Visits what is known of each partition from that day on, once for each place that has some of it.
    fn each_outline(&self, first: Option<Day>, mut visit: impl FnMut(&Collection, Outline)) {
        for stream in self.streams.iter() {
            let pages = stream.folded.pages.iter();
            for (_, page) in pages.filter(|(day, _)| Some(**day) >= first) {
                for (collection, listing) in page.iter() {
                    visit(collection, listing.outline);
                }
            }
            for (partition, loose) in stream.journal.iter().flat_map(|sorted| &sorted.partitions) {
                if Some(partition.day) >= first {
                    visit(&partition.collection, loose.outline);
                }
            }
        }
    }
}

impl Log {
    /// It costs one small store call for each stream while nothing has changed.
    pub async fn state(&self) -> Result<LogState> {
        let streams = try_join_all(Stream::all().map(|stream| self.stream_state(stream))).await?;
        Ok(LogState {
            streams: streams.into(),
        })
    }

    pub(super) async fn stream_state(&self, stream: Stream) -> Result<StreamState> {
        let mut known = self.known[stream.index()].state.lock().await;
        let state = consistently(|| self.advance(stream, &known)).await?;
        *known = state.clone();
        Ok(state)
    }

    /// Reads what the stream has beyond `known`. Entries keep their positions, so a journal's later
    /// pieces belong to the first one's state unless a fold has trimmed them.
    async fn advance(&self, stream: Stream, known: &StreamState) -> Result<StreamState> {
        let Some(mut piece) = self.store.journal_piece(stream, known.position).await? else {
            return Ok(StreamState::default());
        };
        let mut state = known.clone();
        // A failover can shorten a journal and leave the version.
        if known.folded.version != Some(piece.version) || known.position > piece.end {
            if known.position > piece.start {
                let whole = self.store.journal_piece(stream, 0).await?;
                piece = whole.ok_or(Error::Moved)?;
            }
            state = StreamState {
                folded: self.folded_at(stream, Some(piece.version)).await?,
                journal: Vec::new(),
                position: piece.start,
            };
        }
        let end = piece.end;
        while state.position < end {
            if piece.start > state.position || piece.entries.is_empty() {
                return Err(Error::Moved);
            }
            let entries = std::mem::take(&mut piece.entries);
            let sorted = blocking(move || sort(stream, &entries, usize::MAX)).await?;
            state.position += sorted.entries;
            state.journal.push(Arc::new(sorted));
            if state.position < end {
                let next = self.store.journal_piece(stream, state.position).await?;
                piece = next.ok_or(Error::Moved)?;
            }
        }
        Ok(state)
    }
}
