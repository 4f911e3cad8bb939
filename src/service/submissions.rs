//! Remembers a form's submission for a moment, so that a copy of it does not do its work again, and what an
//! edit form has saved for as long as Back can bring its page back.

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
const SAVED_SECONDS: u64 = 3600;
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
    /// Only in the record of a page, which is named by its token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    saved: Option<String>,
}

impl Record {
    fn now(landing: Option<Landing>) -> Self {
        let at = Timestamp::now();
        Self {
            at,
            landing,
            saved: None,
        }
    }

    fn is_fresh(&self) -> bool {
        let life = match self.saved {
            Some(_) => SAVED_SECONDS,
            None => REMEMBERED_SECONDS,
        };
        Timestamp::now().epoch().abs_diff(self.at.epoch()) <= life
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

    /// What was last saved from the page with this token.
    pub async fn saved_from(&self, token: &DocumentName) -> Result<Option<String>> {
        let found = self.records.get(token).await?;
        Ok(found.and_then(|found| found.value.saved))
    }

    /// The save stands even if this fails.
    pub async fn note_saved(&self, token: &DocumentName, saved: String) {
        let record = Record {
            saved: Some(saved),
            ..Record::now(None)
        };
        if let Err(error) = self.overwrite(token, record).await {
            tracing::warn!(%error, "could not record what a form has saved");
        }
    }

    async fn overwrite(&self, key: &DocumentName, record: Record) -> Result<()> {
        loop {
            let version = self.records.get(key).await?.map(|found| found.version);
            if self.records.put(key, &record, version).await?.is_some() {
                return Ok(());
            }
        }
    }

    async fn end(&self, key: &DocumentName, landing: Option<Landing>) -> Result<()> {
        if landing.is_some() {
            self.overwrite(key, Record::now(landing)).await?;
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
                submissions.overwrite(&key, Record::now(None)).await.ok();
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
