//! A store's identity, by which an operator can tell whether two nodes share a store, or whether one has
//! come back empty.

use serde::{Deserialize, Serialize};

use crate::model::id::{DocumentVersion, StoreId};
use crate::model::name::DocumentName;
use crate::model::time::Timestamp;
use crate::store::{Document, DocumentKind, DocumentWrite, Result, Store, to_json};

#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub id: StoreId,
    /// When a server first used the store.
    pub since: Timestamp,
}

impl Identity {
    /// Reads the store's identity. A store that has none gets one, from the first node to ask.
    pub async fn of(store: &dyn Store) -> Result<Self> {
        let name: DocumentName = "identity".parse().expect("it is a valid name");
        loop {
            if let Some(document) = store.document(DocumentKind::Store, &name).await? {
                return document.read(DocumentKind::Store);
            }
            let identity = Self {
                id: StoreId::random(),
                since: Timestamp::now(),
            };
            let document = Document {
                name: name.clone(),
                version: DocumentVersion::random(),
                body: to_json(&identity),
            };
            let write = DocumentWrite::Put {
                document,
                replaces: None,
            };
            if store.commit_document(DocumentKind::Store, write).await? {
                return Ok(identity);
            }
        }
    }
}
