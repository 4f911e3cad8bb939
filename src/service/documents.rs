//! The documents of one kind that belong to no experiment, as values of one type.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Result;
use crate::model::id::DocumentVersion;
use crate::model::name::DocumentName;
use crate::store::{Document, DocumentKind, DocumentWrite, Store, to_json};

/// A document's value, with what a write needs to replace it.
#[derive(Debug, Clone)]
pub struct Stored<T> {
    pub name: DocumentName,
    pub version: DocumentVersion,
    pub value: T,
}

pub struct Documents<T> {
    store: Arc<dyn Store>,
    kind: DocumentKind,
    value: PhantomData<fn() -> T>,
}

impl<T> Clone for Documents<T> {
    fn clone(&self) -> Self {
        Self {
            store: self.store.clone(),
            kind: self.kind,
            value: PhantomData,
        }
    }
}

impl<T: Serialize + DeserializeOwned> Documents<T> {
    pub fn new(store: Arc<dyn Store>, kind: DocumentKind) -> Self {
        Self {
            store,
            kind,
            value: PhantomData,
        }
    }

    pub async fn get(&self, name: &DocumentName) -> Result<Option<Stored<T>>> {
        let document = self.store.document(self.kind, name).await?;
        document.map(|document| self.read(document)).transpose()
    }

    /// The first `limit` in the order of their names, from the start or after a name.
    pub async fn list(&self, after: Option<&DocumentName>, limit: usize) -> Result<Vec<Stored<T>>> {
        let documents = self.store.documents(self.kind, after, limit).await?;
        documents
            .into_iter()
            .map(|document| self.read(document))
            .collect()
    }

    /// Stores the value in place of that version, or under a free name, and gives its version.
    /// Gives `None` if the store holds anything else.
    pub async fn put(
        &self,
        name: &DocumentName,
        value: &T,
        replaces: Option<DocumentVersion>,
    ) -> Result<Option<DocumentVersion>> {
        let version = DocumentVersion::random();
        let document = Document {
            name: name.clone(),
            version,
            body: to_json(value),
        };
        let write = DocumentWrite::Put { document, replaces };
        let done = self.store.commit_document(self.kind, write).await?;
        Ok(done.then_some(version))
    }

    /// Removes the document if it has that version, and says whether it did.
    pub async fn delete(&self, name: &DocumentName, version: DocumentVersion) -> Result<bool> {
        let name = name.clone();
        let write = DocumentWrite::Delete { name, version };
        Ok(self.store.commit_document(self.kind, write).await?)
    }

    /// Reads the document. If there is none, the first node to ask makes it.
    pub async fn get_or_create(&self, name: &DocumentName, make: impl Fn() -> T) -> Result<T> {
        loop {
            if let Some(stored) = self.get(name).await? {
                return Ok(stored.value);
            }
            let value = make();
            if self.put(name, &value, None).await?.is_some() {
                return Ok(value);
            }
        }
    }

    fn read(&self, document: Document) -> Result<Stored<T>> {
        Ok(Stored {
            value: document.read(self.kind)?,
            name: document.name,
            version: document.version,
        })
    }
}
