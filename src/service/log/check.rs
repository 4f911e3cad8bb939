//! Checking that a stream's keys are what its manifest lists. It reads past this node's caches.

use std::collections::BTreeSet;

use super::Log;
use super::blocks::Span;
use super::folded::Folded;
use super::secret;
use crate::facts::log::manifest::Partition;
use crate::facts::log::survey::Survey;
use crate::service::error::{Error, Result};
use crate::service::reader::consistently;
use crate::store::{Area, DocumentKind, Key, StoreError, Stream};

impl Log {
    /// Gives the damage that it finds, or `None` if the store has no log. Other errors end the check.
    pub async fn check(&self) -> Result<Option<Vec<Error>>> {
        let mut damage = Vec::new();
        let mut exists = false;
        for stream in Stream::all() {
            // A node of its own, with nothing in its caches.
            let log = Self {
                known: Default::default(),
                ..self.clone()
            };
            note(log.check_stream(stream, &mut damage).await, &mut damage)?;
            exists |= self.version(stream).await?.is_some();
        }
        if !exists {
            return Ok(None);
        }
        note(self.check_documents().await, &mut damage)?;
        Ok(Some(damage))
    }

    async fn check_documents(&self) -> Result<()> {
        self.names.refresh().await?;
        if self.secret.stored().await?.is_some() {
            return Ok(());
        }
        Err(Error::Store(StoreError::Damaged {
            key: format!("d:{}", DocumentKind::Log.word()),
            cause: format!("the document {} is missing", secret::document_name()),
        }))
    }

    async fn check_stream(&self, stream: Stream, damage: &mut Vec<Error>) -> Result<()> {
        let folded = self.folded(stream).await?;
        note(self.stream_state(stream).await.map(drop), damage)?;
        for (partition, _) in folded.partitions() {
            let checked = consistently(|| self.check_partition(stream, &partition)).await;
            note(checked, damage)?;
        }
        let name = stream.name();
        for key in self.unlisted_keys(stream, &folded).await? {
            damage.push(StoreError::damaged(&name, &key, "the manifest does not list it").into());
        }
        Ok(())
    }

    async fn check_partition(&self, stream: Stream, partition: &Partition) -> Result<()> {
        let Some(listing) = self.folded(stream).await?.listing(partition) else {
            return Ok(());
        };
        let span = Span::whole(stream, partition.clone(), listing.extent);
        let own = partition.clone();
        let visit = move |survey: &mut Survey, _: u64, rows: &[u8]| survey.add(&own, rows);
        let survey = self.scan(span.clone(), Survey::default(), visit).await?;
        if survey.outline == listing.outline {
            Ok(())
        } else {
            Err(span.damaged("its rows are not those that the manifest lists"))
        }
    }

    /// Keys are listed between two states, so that one which a fold adds or a removal takes meanwhile
    /// is in either.
    async fn unlisted_keys(&self, stream: Stream, earlier: &Folded) -> Result<Vec<Key>> {
        let mut keys = self.store.keys(&stream.name(), Area::Facts).await?;
        let later = self.folded(stream).await?;
        let mut listed = BTreeSet::from([Key::stream_manifest(), Key::stream_pages()]);
        for (partition, _) in [earlier.partitions(), later.partitions()].concat() {
            listed.insert(Key::stream_blocks(&partition));
        }
        keys.retain(|key| !listed.contains(key));
        Ok(keys)
    }
}

/// Keeps damage, and passes any other error on.
fn note(checked: Result<()>, damage: &mut Vec<Error>) -> Result<()> {
    match checked {
        Err(error @ Error::Store(StoreError::Damaged { .. })) => damage.push(error),
        other => other?,
    }
    Ok(())
}
