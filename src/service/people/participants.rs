//! Who is in a slice. It is read from bitmaps alone, so it costs little on a node that has no ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use crate::facts::journal::Event;
use crate::facts::manifest::{Collection, Partition};
use crate::model::fact::Arm;
use crate::model::name::{AlternativeName, ClientId, ExperimentName};
use crate::model::slice::{DayRange, Slice};
use crate::model::time::Period;
use crate::rollup::fold::{Cell, Delta, Group};
use crate::service::error::{Error, Result};
use crate::service::reader::{Index, State, consistently};
use crate::service::{PageSize, blocking};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ParticipantPage {
    /// On all pages together.
    pub total: u64,
    /// In order of arrival.
    pub participants: Vec<ListedParticipant>,
    /// The `cursor` of the next page, or null on the last.
    pub next: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ListedParticipant {
    /// Null if it was erased, released by archiving, or not in the imported file.
    pub client_id: Option<ClientId>,
    pub alternative: AlternativeName,
    /// Present, and true, if the team has left them out of reports.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub excluded: bool,
}

/// Runs of consecutive ids.
fn ranges(ids: &[u32]) -> Vec<Range<u32>> {
    ids.chunk_by(|id, next| id + 1 == *next)
        .map(|run| run[0]..run[0] + run.len() as u32)
        .collect()
}

impl People {
    /// Up to `limit` participants, starting at `cursor`: 0, or an earlier page's `next`.
    pub async fn participants(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        cursor: u32,
        limit: PageSize,
    ) -> Result<ParticipantPage> {
        consistently(|| self.participant_page(name, slice, cursor, limit.get())).await
    }

    async fn participant_page(
        &self,
        name: &ExperimentName,
        slice: &Slice,
        cursor: u32,
        limit: usize,
    ) -> Result<ParticipantPage> {
        let state = self.reader.state(name).await?;
        let members = self.reader.members(&state, &slice.segments).await?;
        let excluded = self.reader.excluded(&state, Index::Stored).await?;
        let mut total = 0;
        let mut page = BTreeMap::new();
        for (arm, mut ids) in self.exposed(&state, slice.days).await? {
            if let Some(members) = &members {
                ids &= members;
            }
            total += ids.len();
            page.extend(ids.range(cursor..).take(limit + 1).map(|id| (id, arm)));
        }
        let ids: Vec<u32> = page.keys().copied().take(limit).collect();
        let mut clients = BTreeMap::from_iter(self.store.client_ids(name, &ranges(&ids)).await?);
        // After a reset, the same internal ids stand for other clients.
        let experiment = &state.snapshot.experiment;
        if self.catalog.experiment(name).await?.etag != experiment.etag {
            return Err(Error::Moved);
        }
        let listed = ids.iter().map(|id| ListedParticipant {
            client_id: clients.remove(id),
            alternative: experiment.definition.alternative(page[id]).clone(),
            excluded: excluded.contains(*id),
        });
        Ok(ParticipantPage {
            total,
            participants: listed.collect(),
            next: page.keys().nth(limit).map(u32::to_string),
        })
    }

    /// Those first exposed on `days`, by alternative.
    async fn exposed(&self, state: &State, days: DayRange) -> Result<BTreeMap<Arm, RoaringBitmap>> {
        let mut partitions = state.snapshot.manifest.partitions();
        // The journal adds participants, and its revisits move some to other days.
        let mut delta = Delta::default();
        for event in &state.events {
            let day = match event {
                Event::Exposure(exposure) => {
                    delta.add_participant(exposure.id, exposure.arm, exposure.moment.day());
                    exposure.moment.day()
                }
                Event::Revisit(_, revisit) => {
                    delta.add(event);
                    revisit.moment.day()
                }
                Event::Exclusion(_) | Event::Conversion(..) => continue,
            };
            let collection = Collection::Participations;
            partitions.insert(Partition { collection, day });
        }
        let periods: BTreeSet<Period> = (partitions.iter())
            .filter(|at| at.collection == Collection::Participations && days.holds_exposure(at.day))
            .map(|at| {
                at.day
                    .filter(|_| days != DayRange::default())
                    .map_or(Period::All, Period::Day)
            })
            .collect();
        let mut needs = delta.needs(&partitions);
        for arm in state.snapshot.experiment.definition.arms().map(Some) {
            needs.groups.extend(
                periods
                    .iter()
                    .map(|&period| Group::Participants(Cell { arm, period })),
            );
        }
        let stored = self.reader.rollups(&state.snapshot, needs).await?;
        let mut exposed = BTreeMap::<_, RoaringBitmap>::new();
        for (group, ids) in blocking(move || delta.fold(stored)).await.rollups.groups {
            if let Group::Participants(Cell {
                arm: Some(arm),
                period,
            }) = group
                && periods.contains(&period)
            {
                *exposed.entry(arm).or_default() |= ids;
            }
        }
        Ok(exposed)
    }
}
