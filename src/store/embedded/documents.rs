//! Documents that belong to no experiment.

use std::ops::Bound;

use super::Data;
use super::disk::Changes;
use super::layout::{after, document_key};
use super::writer::Group;
use crate::model::name::DocumentName;
use crate::store::{Document, DocumentKind, DocumentWrite, Result};

impl Data {
    pub fn document(&self, kind: DocumentKind, name: &DocumentName) -> Result<Option<Document>> {
        let value = self.tree.get(&document_key(kind, name))?;
        value
            .map(|value| Document::from_value(kind, name.as_bytes(), &value))
            .transpose()
    }

    pub fn documents(
        &self,
        kind: DocumentKind,
        after_name: &str,
        limit: usize,
    ) -> Result<Vec<Document>> {
        let prefix = document_key(kind, "");
        let start = Bound::Excluded(document_key(kind, after_name));
        let end = Bound::Excluded(after(&prefix));
        let mut documents = Vec::new();
        for entry in self.tree.range((start, end)).take(limit) {
            let (key, value) = entry?;
            documents.push(Document::from_value(kind, &key[prefix.len()..], &value)?);
        }
        Ok(documents)
    }
}

impl Group<'_> {
    pub fn commit_document(&mut self, kind: DocumentKind, write: &DocumentWrite) -> Result<bool> {
        let name = write.name();
        let key = document_key(kind, name);
        let stored_version = match self.get(&key)? {
            Some(value) => Some(Document::from_value(kind, name.as_bytes(), &value)?.version),
            None => None,
        };
        if stored_version != write.expected_version() {
            return Ok(false);
        }
        let mut changes = Changes::default();
        match write {
            DocumentWrite::Put { document, .. } => changes.put(key, document.to_value()),
            DocumentWrite::Delete { .. } => changes.remove(key),
        }
        self.add_changes(changes)?;
        Ok(true)
    }
}
