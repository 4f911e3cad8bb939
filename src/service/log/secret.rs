//! The store's secret, under which client ids become person keys.

use std::sync::Arc;

use parking_lot::RwLock;

use crate::model::name::DocumentName;
use crate::model::person::PersonSecret;
use crate::service::documents::Documents;
use crate::service::error::Result;
use crate::store::{DocumentKind, Store};

pub struct Secret {
    documents: Documents<PersonSecret>,
    known: RwLock<Option<PersonSecret>>,
}

pub fn document_name() -> DocumentName {
    "secret".parse().expect("it is a valid name")
}

impl Secret {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            documents: Documents::new(store, DocumentKind::Log),
            known: RwLock::default(),
        }
    }

    pub async fn get(&self) -> Result<PersonSecret> {
        let known = self.known.read().clone();
        match known {
            Some(secret) => Ok(secret),
            None => self.load(PersonSecret::random()).await,
        }
    }

    /// The one that the store has, without making any.
    pub async fn stored(&self) -> Result<Option<PersonSecret>> {
        let stored = self.documents.get(&document_name()).await?;
        Ok(stored.map(|stored| stored.value))
    }

    /// A store that has come back empty gets this node's secret again. Otherwise the next node to start
    /// would make another, and the two would give one person different keys.
    pub async fn refresh(&self) -> Result<()> {
        let known = self.known.read().clone();
        if let Some(secret) = known {
            self.load(secret).await?;
        }
        Ok(())
    }

    async fn load(&self, otherwise: PersonSecret) -> Result<PersonSecret> {
        let secret = self
            .documents
            .get_or_create(&document_name(), || otherwise.clone())
            .await?;
        *self.known.write() = Some(secret.clone());
        Ok(secret)
    }
}
