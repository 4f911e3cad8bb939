//! Remembers a form's submission for a moment, so that a copy of it does not do its work again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Parts;
use super::documents::Documents;
use super::error::Result;
use crate::model::name::DocumentName;
use crate::model::time::Timestamp;
use crate::store::DocumentKind;

/// How long after its end a submission still has copies. Later, the same fields are meant anew. It is
/// also how long work may go without a sign of life.
const REMEMBERED_SECONDS: u64 = 10;
const RENEWAL: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);
/// Each submission clears away up to this many old ones.
const SWEPT: usize = 32;

#[derive(Clone)]
pub struct Submissions {
    records: Documents<Record>,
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

impl Record {
    fn now(landing: Option<Landing>) -> Self {
        let at = Timestamp::now();
        Self { at, landing }
    }

    fn is_fresh(&self) -> bool {
        Timestamp::now().epoch().abs_diff(self.at.epoch()) <= REMEMBERED_SECONDS
    }
}

impl Submissions {
    pub(super) fn new(parts: &Parts) -> Self {
        Self {
            records: Documents::new(parts.store.clone(), DocumentKind::Submission),
        }
    }

    /// Waits while another copy is at work. If that fails, this one gets its turn.
    pub async fn begin(&self, key: DocumentName) -> Result<Turn> {
        loop {
            let found = self.records.get(&key).await?;
            let version = found.as_ref().map(|found| found.version);
            if let Some(record) = found.map(|found| found.value).filter(Record::is_fresh) {
                match record.landing {
                    Some(landing) => return Ok(Turn::Repeat(landing)),
                    None => tokio::time::sleep(POLL).await,
                }
            } else if self
                .records
                .put(&key, &Record::now(None), version)
                .await?
                .is_some()
            {
                let submissions = self.clone();
                return Ok(Turn::First(Claim { submissions, key }));
            }
        }
    }

    async fn overwrite(&self, key: &DocumentName, landing: Option<Landing>) -> Result<()> {
        let record = Record::now(landing);
        loop {
            let version = self.records.get(key).await?.map(|found| found.version);
            if self.records.put(key, &record, version).await?.is_some() {
                return Ok(());
            }
        }
    }

    async fn end(&self, key: &DocumentName, landing: Option<Landing>) -> Result<()> {
        if landing.is_some() {
            self.overwrite(key, landing).await?;
        } else if let Some(found) = self.records.get(key).await? {
            self.records.delete(key, found.version).await?;
        }
        for old in self.records.list(None, SWEPT).await? {
            if !old.value.is_fresh() {
                self.records.delete(&old.name, old.version).await?;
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
