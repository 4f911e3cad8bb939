//! What a stream has folded, at one version: its manifest and pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::Log;
use crate::facts::log::manifest::{Collection, Listing, Manifest, Page, Partition};
use crate::model::id::RollupVersion;
use crate::model::time::Day;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::consistently;
use crate::store::{Key, Read, StoreError, Stream, from_json};

#[derive(Debug, Clone, Default)]
pub struct Folded {
    /// `None` if the stream does not exist.
    pub version: Option<RollupVersion>,
    pub manifest: Manifest,
    pub pages: BTreeMap<Day, Arc<Page>>,
}

impl Folded {
    pub fn listing(&self, partition: &Partition) -> Option<Listing> {
        let page = self.pages.get(&partition.day)?;
        page.get(&partition.collection).copied()
    }

    /// The days of one collection, in order.
    pub fn days_of<'a>(
        &'a self,
        collection: &'a Collection,
    ) -> impl Iterator<Item = (Day, &'a Listing)> {
        let pages = self.pages.iter();
        pages.filter_map(|(&day, page)| Some((day, page.get(collection)?)))
    }

    /// Every partition, by day.
    pub fn partitions(&self) -> Vec<(Partition, Listing)> {
        let mut partitions = Vec::new();
        for (&day, page) in &self.pages {
            for (collection, &listing) in page.iter() {
                let collection = collection.clone();
                partitions.push((Partition { collection, day }, listing));
            }
        }
        partitions
    }
}

impl Log {
    pub(super) async fn version(&self, stream: Stream) -> Result<Option<RollupVersion>> {
        Ok(self.store.read(&stream.name(), Vec::new()).await?.version)
    }

    pub(super) async fn folded(&self, stream: Stream) -> Result<Arc<Folded>> {
        consistently(|| async { self.folded_at(stream, self.version(stream).await?).await }).await
    }

    /// Gives [`Error::Moved`] if the stream no longer has that version.
    pub(super) async fn folded_at(
        &self,
        stream: Stream,
        version: Option<RollupVersion>,
    ) -> Result<Arc<Folded>> {
        let known = self.known[stream.index()].folded.lock().clone();
        if known.version == version {
            return Ok(known);
        }
        let folded = Arc::new(self.read_folded(stream, version, &known).await?);
        *self.known[stream.index()].folded.lock() = folded.clone();
        Ok(folded)
    }

    /// Reads the manifest, and the pages that differ from those in `known`.
    pub(super) async fn read_folded(
        &self,
        stream: Stream,
        version: Option<RollupVersion>,
        known: &Folded,
    ) -> Result<Folded> {
        if version.is_none() {
            return Ok(Folded::default());
        }
        let name = stream.name();
        let read = Read::Value(Key::stream_manifest());
        let manifest = self.read_at(stream, version, read).await?.concat();
        let manifest: Manifest = from_json(&name, &Key::stream_manifest(), &manifest)?;

        let mut pages = BTreeMap::new();
        let mut changed = Vec::new();
        for (day, hash) in &manifest.pages {
            match known.pages.get(day) {
                Some(page) if known.manifest.pages.get(day) == Some(hash) => {
                    pages.insert(*day, page.clone());
                }
                _ => changed.push((*day, *hash)),
            }
        }
        let fields = changed.iter().map(|(day, _)| day.to_string().into_bytes());
        let read = Read::Fields(Key::stream_pages(), fields.collect());
        let stored = self.read_at(stream, version, read).await?;
        blocking(move || {
            for ((day, hash), bytes) in changed.into_iter().zip(stored) {
                if xxh3_64(&bytes) != hash {
                    let cause = format!("the page of {day} does not match its checksum");
                    return Err(StoreError::damaged(&name, &Key::stream_pages(), cause).into());
                }
                let page = from_json(&name, &Key::stream_pages(), &bytes)?;
                pages.insert(day, Arc::new(page));
            }
            Ok(Folded {
                version,
                manifest,
                pages,
            })
        })
        .await
    }

    /// Gives [`Error::Moved`] if the stream no longer has that version.
    pub(super) async fn read_at(
        &self,
        stream: Stream,
        version: Option<RollupVersion>,
        read: Read,
    ) -> Result<Vec<Vec<u8>>> {
        let mut readout = self.store.read(&stream.name(), vec![read]).await?;
        if readout.version != version {
            return Err(Error::Moved);
        }
        Ok(readout.values.pop().unwrap_or_default())
    }
}
