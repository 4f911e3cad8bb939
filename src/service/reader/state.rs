//! Reading one whole state of an experiment, with every acknowledged event in it.

use std::collections::BTreeSet;

use super::unfolded::Unfolded;
use super::{Reader, consistently};
use crate::facts::journal::{self, Event};
use crate::facts::manifest::Collection;
use crate::model::Invalid;
use crate::model::experiment::{Experiment, Phase};
use crate::model::fact::AttributeId;
use crate::model::name::{AttributeName, ExperimentName};
use crate::model::time::Period;
use crate::rollup::fold::{Group, Needs};
use crate::service::blocking;
use crate::service::error::Result;
use crate::store::{Key, Read, Snapshot, StoreError};

/// A snapshot, with its journal decoded.
pub struct State {
    pub snapshot: Snapshot,
    pub events: Unfolded,
}

pub fn journal_events(experiment: &Experiment, entries: &[Vec<u8>]) -> Result<Vec<Event>> {
    Ok(journal::events(experiment, entries)
        .map_err(|cause| StoreError::damaged(experiment.name(), &Key::journal(), cause))?)
}

impl State {
    /// An attribute that no participant has had is most likely misspelled.
    pub fn attribute(&self, parameter: &str, name: &AttributeName) -> Result<AttributeId> {
        let observed = &self.snapshot.experiment.observed;
        observed.attribute_id(name).ok_or_else(|| {
            let known: Vec<&str> = observed.attributes.iter().map(|name| &**name).collect();
            let known = if known.is_empty() {
                "none".into()
            } else {
                known.join(", ")
            };
            Invalid::new(
                parameter,
                format!("no participant has the attribute {name}; this experiment has {known}"),
            )
            .into()
        })
    }
}

impl Reader {
    /// The experiment as it is now, with its whole journal.
    pub async fn state(&self, name: &ExperimentName) -> Result<State> {
        consistently(|| self.try_state(name)).await
    }

    async fn try_state(&self, name: &ExperimentName) -> Result<State> {
        let backlog = self.store.backlog(name).await?;
        let mut unfolded = self.journal_budget.reserve(backlog.journal_bytes).await;
        let mut snapshot = self.snapshot(name, u64::MAX).await?;
        let entries = std::mem::take(&mut snapshot.journal);
        if entries.is_empty() || snapshot.experiment.phase == Phase::Resetting {
            return Ok(State {
                snapshot,
                events: unfolded,
            });
        }
        let decode =
            move || journal_events(&snapshot.experiment, &entries).map(|events| (snapshot, events));
        let (snapshot, mut events) = blocking(decode).await?;
        self.date_conversions(&snapshot, &mut events).await?;
        unfolded.events = events;
        Ok(State {
            snapshot,
            events: unfolded,
        })
    }

    /// Makes no conversion without a `datetime` earlier than its exposure. This reads nothing unless
    /// some exposure is dated after such a conversion.
    pub async fn date_conversions(&self, snapshot: &Snapshot, events: &mut [Event]) -> Result<()> {
        let Some(first) = journal::first_clocked_day(events) else {
            return Ok(());
        };
        let participations = snapshot
            .manifest
            .live
            .0
            .keys()
            .filter(|at| at.collection == Collection::Participations);
        let later: Vec<_> = participations
            .filter_map(|at| at.day)
            .filter(|&day| day > first)
            .collect();
        let group = |day| Group::everyone(Period::Day(day));
        let needs = Needs {
            groups: later.iter().copied().map(group).collect(),
            ..Needs::default()
        };
        let mut groups = self.rollups(snapshot, needs).await?.groups;
        let exposed = later
            .into_iter()
            .filter_map(|day| Some((day, groups.remove(&group(day))?)));
        journal::postpone_to_exposure(events, first, exposed.collect());
        Ok(())
    }

    /// The positions of the conversions that an active delivered row stands in for. They are still
    /// facts, and count again if the delivery is rolled back.
    pub async fn superseded(
        &self,
        snapshot: &Snapshot,
        events: &[Event],
    ) -> Result<BTreeSet<usize>> {
        let mut superseded = BTreeSet::new();
        if !snapshot.manifest.has_active_deliveries() {
            return Ok(superseded);
        }
        let mut positions = Vec::new();
        let mut marks = Vec::new();
        for (position, event) in events.iter().enumerate() {
            if let Event::Conversion(_, conversion) = event
                && let Some(hash) = conversion.event
            {
                positions.push(position);
                marks.push(hash.mark(conversion.id).to_vec());
            }
        }
        if marks.is_empty() {
            return Ok(superseded);
        }
        let found = self
            .read_at(snapshot, vec![Read::Fields(Key::delivered(), marks)])
            .await?
            .concat();
        for (position, found) in positions.into_iter().zip(found) {
            if !found.is_empty() {
                superseded.insert(position);
            }
        }
        Ok(superseded)
    }
}
