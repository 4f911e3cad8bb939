//! Uploads that wait on this node while someone picks their columns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Deliveries;
use super::import::IMPORTS;
use super::upload::Upload;
use crate::ingest::{self, TablePreview};
use crate::service::blocking;
use crate::service::error::Result;

/// Past this many, the oldest goes.
const MOST_HELD: usize = 8;
const HELD_FOR: Duration = Duration::from_secs(30 * 60);

/// Each with its ticket, oldest first.
#[derive(Clone, Default)]
pub(super) struct Held(Arc<Mutex<VecDeque<(String, Upload)>>>);

impl Held {
    fn release(&self, ticket: &str) {
        self.0.lock().retain(|(own, _)| own != ticket);
    }
}

impl Deliveries {
    /// Keeps the files for a while, and answers a ticket for them that cannot be guessed.
    pub fn hold(&self, upload: Upload) -> String {
        let ticket = hex::encode(rand::random::<[u8; 16]>());
        let mut uploads = self.held.0.lock();
        if uploads.len() == MOST_HELD {
            uploads.pop_front();
        }
        uploads.push_back((ticket.clone(), upload));
        let held = self.held.clone();
        let expiring = ticket.clone();
        tokio::spawn(async move {
            tokio::time::sleep(HELD_FOR).await;
            held.release(&expiring);
        });
        ticket
    }

    pub fn held(&self, ticket: &str) -> Option<Upload> {
        let uploads = self.held.0.lock();
        let found = uploads.iter().find(|(own, _)| own == ticket);
        found.map(|(_, upload)| upload.clone())
    }

    pub fn release(&self, ticket: &str) {
        self.held.release(ticket);
    }

    pub async fn preview(
        &self,
        upload: Upload,
        encoding: Option<String>,
    ) -> Result<Vec<TablePreview>> {
        let _turn = IMPORTS.acquire().await;
        Ok(blocking(move || ingest::preview(upload.files(), encoding.as_deref())).await?)
    }
}
