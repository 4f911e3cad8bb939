//! A store's identity, by which an operator can tell whether two nodes share a store, or whether one has
//! come back empty.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::documents::Documents;
use super::error::Result;
use crate::model::id::StoreId;
use crate::model::time::Timestamp;
use crate::store::{DocumentKind, Store};

#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub id: StoreId,
    /// When a server first used the store.
    pub since: Timestamp,
}

impl Identity {
    /// Reads the store's identity. A store that has none gets one, from the first node to ask.
    pub async fn of(store: Arc<dyn Store>) -> Result<Self> {
        let name = "identity".parse().expect("it is a valid name");
        let make = || Self {
            id: StoreId::random(),
            since: Timestamp::now(),
        };
        Documents::new(store, DocumentKind::Store)
            .get_or_create(&name, make)
            .await
    }
}
