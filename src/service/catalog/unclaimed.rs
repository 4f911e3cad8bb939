//! Keeps public callers from using up the store's limit on experiments.

use tokio::sync::Mutex;

use super::Catalog;
use crate::model::experiment::Experiment;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::service::Actor;
use crate::service::error::{Error, Result};
use crate::store::StoreError;

/// The experiments that were unclaimed at the last count. Its lock lets one public creation go at a time.
#[derive(Default)]
pub struct Unclaimed(Mutex<Vec<ExperimentName>>);

impl Catalog {
    /// Like [`Self::create`], but gives false if the public has as many unclaimed experiments as it may.
    pub async fn create_for_public(&self, experiment: Experiment) -> Result<bool> {
        let mut unclaimed = self.unclaimed.0.lock().await;
        // Looking at these first keeps a refusal cheap, however many experiments the store has.
        *unclaimed = self.unclaimed_among(&unclaimed).await?;
        if unclaimed.len() < limits::PUBLIC_EXPERIMENTS {
            *unclaimed = self.unclaimed_among(&self.names_with_room().await?).await?;
        }
        if unclaimed.len() >= limits::PUBLIC_EXPERIMENTS {
            // Another request may have created this very one in the meantime.
            return Ok(unclaimed.contains(experiment.name()));
        }
        self.create(&Actor::Traffic, experiment).await?;
        Ok(true)
    }

    async fn unclaimed_among(&self, names: &[ExperimentName]) -> Result<Vec<ExperimentName>> {
        let mut unclaimed = Vec::new();
        for found in
            futures_util::future::join_all(names.iter().map(|name| self.recent(name))).await
        {
            match found {
                Ok(Some(experiment)) if experiment.is_unclaimed() => {
                    unclaimed.push(experiment.name().clone())
                }
                Ok(_) | Err(Error::Store(StoreError::Damaged { .. })) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(unclaimed)
    }
}
