//! A reading of facts that are not the active ones, to show what would come of them.

use std::sync::Arc;

use roaring::RoaringBitmap;
use tokio::sync::RwLock;

use super::joining::Joining;
use super::{Ledgers, Reading, Shared};
use crate::analysis::ledger::Ledger;
use crate::analysis::units::UnitValues;
use crate::model::slice::Slice;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::reader::State;

impl Ledgers {
    /// Joins the event log into a settled ledger of the caller's own. Nothing of it is cached.
    pub async fn read_supposing(
        &self,
        state: State,
        ledger: Ledger,
        excluded: RoaringBitmap,
        unit_values: Option<UnitValues>,
    ) -> Result<Reading> {
        let shared = Arc::new(RwLock::new(Shared {
            ledger,
            ..Shared::default()
        }));
        let shared = shared.read_owned().await;
        let reading = Reading::new(state, None, excluded, Slice::default(), shared);
        let mut reading = self.join(&mut Joining::default(), reading).await?;
        let grouped = blocking(move || {
            reading.units = unit_values.map(|values| values.finish(reading.ledger()));
            reading
        });
        Ok(grouped.await)
    }
}
