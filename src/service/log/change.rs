//! One commit on a stream, which changes blocks and their listings together.

use std::collections::BTreeSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::Log;
use super::folded::Folded;
use crate::facts::log::manifest::{
    Collection, Extent, Listing, Manifest, Outline, Page, Partition, PropertyNames,
};
use crate::model::id::RollupVersion;
use crate::model::time::Day;
use crate::service::error::{Error, Result};
use crate::store::{Guard, Key, Store, Stream, Write, to_json};

/// Does nothing if the stream exists.
pub async fn create_stream(store: &dyn Store, stream: Stream) -> Result<()> {
    let guard = Guard {
        absent: true,
        ..Guard::default()
    };
    let writes = vec![
        Write::Put(Key::stream_manifest(), to_json(&Manifest::default())),
        Write::Stream(RollupVersion::random()),
    ];
    store.commit(&stream.name(), guard, writes).await?;
    Ok(())
}

pub struct Change {
    stream: Stream,
    /// The stream as it will be, still with the version that the change builds on.
    folded: Folded,
    changed_days: BTreeSet<Day>,
    writes: Vec<Write>,
}

impl Change {
    /// The stream must exist.
    pub fn new(stream: Stream, folded: &Folded) -> Self {
        Self {
            stream,
            folded: folded.clone(),
            changed_days: BTreeSet::new(),
            writes: Vec::new(),
        }
    }

    /// Gives how far the partition then reaches.
    pub fn push(
        &mut self,
        partition: &Partition,
        blocks: Vec<Vec<u8>>,
        outline: Outline,
    ) -> Extent {
        let listing = self.listing_mut(partition);
        let at = listing.extent.blocks;
        for block in &blocks {
            listing.extent.push(block);
        }
        listing.outline.merge(outline);
        let extent = listing.extent;
        self.writes.push(Write::Push {
            key: Key::stream_blocks(partition),
            at,
            items: blocks,
        });
        extent
    }

    pub fn remove(&mut self, partition: &Partition) {
        self.page_mut(partition.day).remove(&partition.collection);
        self.writes
            .push(Write::Delete(Key::stream_blocks(partition)));
    }

    /// Forgets the property names of events that have no partition left.
    pub fn forget_unused_properties(&mut self) {
        let Folded {
            manifest, pages, ..
        } = &mut self.folded;
        manifest.properties.0.retain(|name, _| {
            let collection = Collection::Events(name.clone());
            pages.values().any(|page| page.contains_key(&collection))
        });
    }

    /// The new block must have the same outline.
    pub fn replace(&mut self, partition: &Partition, at: u64, old: &[u8], new: Vec<u8>) {
        self.listing_mut(partition).extent.replace(at, old, &new);
        self.writes.push(Write::Replace {
            key: Key::stream_blocks(partition),
            at,
            item: new,
        });
    }

    pub fn note_properties(&mut self, properties: &PropertyNames) {
        self.folded.manifest.properties.merge(properties);
    }

    pub fn trim(&mut self, entries: u64, bytes: u64) {
        self.writes.push(Write::Trim { entries, bytes });
    }

    fn listing_mut(&mut self, partition: &Partition) -> &mut Listing {
        let page = self.page_mut(partition.day);
        page.entry(partition.collection.clone()).or_default()
    }

    fn page_mut(&mut self, day: Day) -> &mut Page {
        self.changed_days.insert(day);
        Arc::make_mut(self.folded.pages.entry(day).or_default())
    }

    /// Gives [`Error::Moved`] if the stream has changed meanwhile.
    pub async fn commit(mut self, log: &Log) -> Result<()> {
        let guard = Guard {
            version: Some(self.folded.version.ok_or(Error::Moved)?),
            ..Guard::default()
        };
        let version = RollupVersion::random();
        self.write_listings();
        self.writes.push(Write::Stream(version));
        let name = self.stream.name();
        if !log.store.commit(&name, guard, self.writes).await? {
            return Err(Error::Moved);
        }
        self.folded.version = Some(version);
        *log.known[self.stream.index()].folded.lock() = Arc::new(self.folded);
        Ok(())
    }

    fn write_listings(&mut self) {
        let Folded {
            manifest, pages, ..
        } = &mut self.folded;
        let mut fields = Vec::new();
        for &day in &self.changed_days {
            let mut bytes = Vec::new();
            if let Some(page) = pages.get(&day).filter(|page| !page.is_empty()) {
                bytes = to_json(page);
                manifest.pages.insert(day, xxh3_64(&bytes));
            } else {
                pages.remove(&day);
                manifest.pages.remove(&day);
            }
            fields.push((day.to_string().into_bytes(), bytes));
        }
        self.writes.push(Write::Fields(Key::stream_pages(), fields));
        self.writes
            .push(Write::Put(Key::stream_manifest(), to_json(manifest)));
    }
}
