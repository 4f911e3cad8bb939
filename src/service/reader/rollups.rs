//! Reading the rollups that belong to a snapshot.

use super::Reader;
use crate::rollup::fold::{Group, Needs, Rollups};
use crate::service::blocking;
use crate::service::encoding::{bitmap, parse_moments};
use crate::service::error::{Error, Result};
use crate::store::{Figure, Key, Read, Snapshot, StoreError};

impl Reader {
    /// Reads that belong to the snapshot, or [`Error::Moved`].
    pub async fn read_at(
        &self,
        snapshot: &Snapshot,
        reads: Vec<Read>,
    ) -> Result<Vec<Vec<Vec<u8>>>> {
        if reads.is_empty() {
            return Ok(Vec::new());
        }
        let readout = self.store.read(snapshot.experiment.name(), reads).await?;
        if readout.version == Some(snapshot.version) {
            Ok(readout.values)
        } else {
            Err(Error::Moved)
        }
    }

    /// The stored rollups, without the journal.
    pub async fn rollups(&self, snapshot: &Snapshot, needs: Needs) -> Result<Rollups> {
        let experiment = snapshot.experiment.clone();
        let groups = needs.groups.iter().map(|group| match group {
            Group::Segment(_, value) => Read::Fields(
                Key::group(&experiment, group),
                vec![value.as_bytes().into()],
            ),
            _ => Read::Value(Key::group(&experiment, group)),
        });
        let moments = needs
            .magnitudes
            .iter()
            .map(|&(kpi, cell)| Read::Value(Key::figure(&experiment, kpi, cell, Figure::Moments)));
        let mut values = self
            .read_at(snapshot, groups.chain(moments).collect())
            .await?
            .into_iter()
            .flatten();
        blocking(move || {
            let mut rollups = Rollups::default();
            for (group, bytes) in needs
                .groups
                .into_iter()
                .zip(values.by_ref())
                .filter(|(_, bytes)| !bytes.is_empty())
            {
                let ids = bitmap(&experiment, &Key::group(&experiment, &group), &bytes)?;
                rollups.groups.insert(group, ids);
            }
            for ((kpi, cell), bytes) in needs
                .magnitudes
                .into_iter()
                .zip(values)
                .filter(|(_, bytes)| !bytes.is_empty())
            {
                let damaged = || {
                    StoreError::damaged(
                        experiment.name(),
                        &Key::figure(&experiment, kpi, cell, Figure::Moments),
                        "not five numbers",
                    )
                };
                rollups
                    .magnitudes
                    .insert((kpi, cell), parse_moments(&bytes).ok_or_else(damaged)?);
            }
            Ok(rollups)
        })
        .await
    }
}
