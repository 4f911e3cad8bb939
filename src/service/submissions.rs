//! Remembers a form's submission for a moment, so that a copy of it does not do its work again.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Parts;
use crate::model::id::DocumentVersion;
use crate::model::name::DocumentName;
use crate::model::time::Timestamp;
use crate::store::{Document, DocumentKind, DocumentWrite, Result, Store, to_json};

const KIND: DocumentKind = DocumentKind::Submission;
/// How long after its end a submission still has copies. Later, the same fields are meant anew. It is
/// also how long work may go without a sign of life.
const REMEMBERED_SECONDS: u64 = 10;
const RENEWAL: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);
/// Each submission clears away up to this many old ones.
const SWEPT: usize = 32;

#[derive(Clone)]
pub struct Submissions {
    store: Arc<dyn Store>,
}

/// Where a submission that succeeded sends the browser.
#[derive(Clone, Serialize, Deserialize)]
pub struct Landing {
    pub path: String,
    /// Whether the form's own query follows the path.
    pub keeps_query: bool,
    pub notice: Option<String>,
}

pub enum Turn {
    First(Claim),
    Repeat(Landing),
}

/// The right to do a submission's work.
pub struct Claim {
    submissions: Submissions,
    key: DocumentName,
}

#[derive(Serialize, Deserialize)]
struct Record {
    at: Timestamp,
    /// `None` while the work goes on.
    landing: Option<Landing>,
}

/// The document's record, unless that is old or unreadable.
fn fresh(document: &Document) -> Option<Record> {
    let record: Record = document.read(KIND).ok()?;
    (Timestamp::now().epoch().abs_diff(record.at.epoch()) <= REMEMBERED_SECONDS).then_some(record)
}

impl Submissions {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            store: parts.store.clone(),
        }
    }

    /// Waits while another copy is at work. If that fails, this one gets its turn.
    pub async fn begin(&self, key: DocumentName) -> Result<Turn> {
        loop {
            let found = self.store.document(KIND, &key).await?;
            match found.as_ref().and_then(fresh).map(|record| record.landing) {
                Some(Some(landing)) => return Ok(Turn::Repeat(landing)),
                Some(None) => tokio::time::sleep(POLL).await,
                None if self.put(&key, found, None).await? => {
                    let submissions = self.clone();
                    return Ok(Turn::First(Claim { submissions, key }));
                }
                None => {}
            }
        }
    }

    async fn put(
        &self,
        key: &DocumentName,
        replaces: Option<Document>,
        landing: Option<Landing>,
    ) -> Result<bool> {
        let at = Timestamp::now();
        let write = DocumentWrite::Put {
            document: Document {
                name: key.clone(),
                version: DocumentVersion::random(),
                body: to_json(&Record { at, landing }),
            },
            replaces: replaces.map(|document| document.version),
        };
        self.store.commit_document(KIND, write).await
    }

    async fn overwrite(&self, key: &DocumentName, landing: Option<Landing>) -> Result<()> {
        loop {
            let found = self.store.document(KIND, key).await?;
            if self.put(key, found, landing.clone()).await? {
                return Ok(());
            }
        }
    }

    async fn delete(&self, Document { name, version, .. }: Document) -> Result<bool> {
        let write = DocumentWrite::Delete { name, version };
        self.store.commit_document(KIND, write).await
    }

    async fn end(&self, key: &DocumentName, landing: Option<Landing>) -> Result<()> {
        if landing.is_some() {
            self.overwrite(key, landing).await?;
        } else if let Some(document) = self.store.document(KIND, key).await? {
            self.delete(document).await?;
        }
        for document in self.store.documents(KIND, None, SWEPT).await? {
            if fresh(&document).is_none() {
                self.delete(document).await?;
            }
        }
        Ok(())
    }
}

impl Claim {
    /// Does the work, and tells the copies where it lands if it succeeded.
    pub async fn perform<T>(
        self,
        work: impl Future<Output = T>,
        landing: impl FnOnce(&T) -> Option<Landing>,
    ) -> T {
        let Self { submissions, key } = self;
        let renew = async {
            loop {
                tokio::time::sleep(RENEWAL).await;
                // The work meets the same outage, and tells of it.
                submissions.overwrite(&key, None).await.ok();
            }
        };
        let answer = tokio::select! {
            answer = work => answer,
            never = renew => never,
        };
        if let Err(error) = submissions.end(&key, landing(&answer)).await {
            tracing::warn!(%error, "could not record that a form was sent");
        }
        answer
    }
}
