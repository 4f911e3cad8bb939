//! The documents that belong to no experiment, in a backup: a frame for each.

use anyhow::ensure;
use futures_util::future::try_join_all;
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Backups;
use super::file::{self, invalid};
use crate::model::id::DocumentVersion;
use crate::model::name::DocumentName;
use crate::service::error::{Error, Result};
use crate::store::{Document, DocumentKind, DocumentWrite, to_json};

/// How many documents are read, or written, at once.
const PAGE: usize = 200;

#[derive(Serialize, Deserialize)]
struct Frame {
    kind: String,
    name: DocumentName,
    body: Box<RawValue>,
}

/// A document as a backup holds it.
pub struct SavedDocument {
    kind: DocumentKind,
    name: DocumentName,
    body: Vec<u8>,
}

impl SavedDocument {
    pub fn read(payload: &[u8]) -> file::Result<Self> {
        let Frame { kind, name, body } = serde_json::from_slice(payload).map_err(invalid)?;
        let known = DocumentKind::IN_BACKUPS
            .iter()
            .find(|known| known.word() == kind)
            .ok_or_else(|| {
                invalid(format!(
                    "this release knows no documents of the kind {kind}"
                ))
            })?;
        Ok(Self {
            kind: *known,
            name,
            body: body.get().into(),
        })
    }
}

impl Backups {
    /// The payload of each document's frame.
    pub(super) fn document_frames(&self) -> impl Stream<Item = Result<Vec<u8>>> + Send + use<> {
        let store = self.store.clone();
        let start = (DocumentKind::IN_BACKUPS, None);
        let pages = stream::try_unfold(start, move |(kinds, after): (_, Option<DocumentName>)| {
            let store = store.clone();
            async move {
                let Some((&kind, later_kinds)) = kinds.split_first() else {
                    return Ok::<_, Error>(None);
                };
                let page = store.documents(kind, after.as_ref(), PAGE).await?;
                let next = match page.last() {
                    Some(last) => (kinds, Some(last.name.clone())),
                    None => (later_kinds, None),
                };
                let frames = page.into_iter().map(move |document| frame(kind, document));
                Ok(Some((stream::iter(frames), next)))
            }
        });
        pages.try_flatten()
    }

    /// Removes the event log's documents where the backup has its own. It is for a store without
    /// experiments or events, in which a server may have made a secret that nothing is keyed by.
    pub(super) async fn clear_unused_log_documents(
        &self,
        documents: &[SavedDocument],
    ) -> Result<()> {
        for saved in documents
            .iter()
            .filter(|saved| saved.kind == DocumentKind::Log)
        {
            if let Some(Document { name, version, .. }) =
                self.store.document(saved.kind, &saved.name).await?
            {
                let write = DocumentWrite::Delete { name, version };
                self.store.commit_document(saved.kind, write).await?;
            }
        }
        Ok(())
    }

    /// Fails if the store holds another document under the name of one of these.
    pub(super) async fn check_room_for(&self, documents: &[SavedDocument]) -> anyhow::Result<()> {
        for page in documents.chunks(PAGE) {
            try_join_all(page.iter().map(|saved| self.check_name(saved))).await?;
        }
        Ok(())
    }

    /// A document that an earlier run restored stays as it is.
    pub(super) async fn restore_documents(
        &self,
        documents: &[SavedDocument],
    ) -> anyhow::Result<()> {
        for page in documents.chunks(PAGE) {
            try_join_all(page.iter().map(|saved| self.restore_document(saved))).await?;
        }
        Ok(())
    }

    async fn restore_document(&self, saved: &SavedDocument) -> anyhow::Result<()> {
        let document = Document {
            name: saved.name.clone(),
            version: DocumentVersion::random(),
            body: saved.body.clone(),
        };
        let write = DocumentWrite::Put {
            document,
            replaces: None,
        };
        if self.store.commit_document(saved.kind, write).await? {
            Ok(())
        } else {
            self.check_name(saved).await
        }
    }

    async fn check_name(&self, saved: &SavedDocument) -> anyhow::Result<()> {
        let stored = self.store.document(saved.kind, &saved.name).await?;
        ensure!(
            stored.is_none_or(|stored| stored.body == saved.body),
            "the store is not empty: it holds another {} in d:{}; restore into a new folder, Redis database \
             or --prefix",
            saved.name,
            saved.kind.word()
        );
        Ok(())
    }
}

fn frame(kind: DocumentKind, document: Document) -> Result<Vec<u8>> {
    Ok(to_json(&Frame {
        kind: kind.word().into(),
        body: document.read(kind)?,
        name: document.name,
    }))
}
