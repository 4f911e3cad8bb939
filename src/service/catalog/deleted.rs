//! Remembers when each experiment was deleted. Its name decides each client's alternative, so one that is
//! created again under it repeats the draw.

use super::Catalog;
use crate::analysis::ledger::LOOKBACK_DAYS;
use crate::model::name::{DocumentName, ExperimentName};
use crate::model::time::{DAY_SECONDS, Timestamp};
use crate::service::documents::Documents;
use crate::service::error::Result;
use crate::store::DocumentKind;

fn document_name(name: &ExperimentName) -> DocumentName {
    name.parse()
        .expect("a document's name may be any text as long as an experiment's")
}

impl Catalog {
    fn deletions(&self) -> Documents<Timestamp> {
        Documents::new(self.store.clone(), DocumentKind::Deleted)
    }

    pub async fn note_deletion(&self, name: &ExperimentName) -> Result<()> {
        let (deletions, name) = (self.deletions(), document_name(name));
        let replaces = deletions.get(&name).await?.map(|stored| stored.version);
        // Whoever wins a race has noted the same.
        deletions.put(&name, &Timestamp::now(), replaces).await?;
        Ok(())
    }

    /// Whether an experiment of this name ran within the history of someone who is exposed now.
    pub(super) async fn was_deleted_lately(&self, name: &ExperimentName) -> Result<bool> {
        let earliest = Timestamp::now().epoch() - LOOKBACK_DAYS * DAY_SECONDS;
        let deleted = self.deletions().get(&document_name(name)).await?;
        Ok(deleted.is_some_and(|stored| stored.value.epoch() >= earliest))
    }
}
