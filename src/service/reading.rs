//! Reading one whole state of an experiment, with every acknowledged event in it.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::error::{Error, Result};
use super::unfolded::Unfolded;
use super::{Engine, blocking};
use crate::analysis::roster::find;
use crate::analysis::{Periods, Report};
use crate::facts::journal::{self, Event};
use crate::facts::manifest::Collection;
use crate::model::Invalid;
use crate::model::experiment::{Experiment, Phase};
use crate::model::fact::AttributeId;
use crate::model::name::{AttributeName, ExperimentName};
use crate::model::slice::{Segment, Slice};
use crate::model::time::Period;
use crate::rollup::fold::{Cell, Group, Needs};
use crate::store::{Key, Snapshot, StoreError};

const TRIES: u32 = 20;

/// A snapshot, with its journal decoded.
pub struct State {
    pub snapshot: Snapshot,
    pub events: Unfolded,
}

/// Starts a read over for as long as the rollups move under it.
pub async fn consistently<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    for _ in 1..TRIES {
        match read().await {
            Err(Error::Moved) => {}
            result => return result,
        }
    }
    read().await
}

pub(super) fn journal_events(experiment: &Experiment, entries: &[Vec<u8>]) -> Result<Vec<Event>> {
    Ok(journal::events(experiment, entries)
        .map_err(|cause| StoreError::damaged(experiment.name(), &Key::journal(), cause))?)
}

impl State {
    /// An attribute that no participant has had is most likely misspelled.
    pub fn attribute(&self, parameter: &str, name: &AttributeName) -> Result<AttributeId> {
        let observed = &self.snapshot.experiment.observed;
        observed.attribute_id(name).ok_or_else(|| {
            let known: Vec<&str> = observed.attributes.iter().map(|name| &**name).collect();
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            Invalid::new(
                parameter,
                format!("no participant has the attribute {name}; this experiment has {known}"),
            )
            .into()
        })
    }
}

impl Engine {
    pub async fn state(&self, name: &ExperimentName) -> Result<State> {
        consistently(|| self.try_state(name)).await
    }

    async fn try_state(&self, name: &ExperimentName) -> Result<State> {
        let backlog = self.store.backlog(name).await?;
        let mut unfolded = self.journal_budget.reserve(backlog.journal_bytes).await;
        let snapshot =
            self.store.snapshot(name, u64::MAX).await?.filter(|snapshot| snapshot.experiment.is_visible());
        let mut snapshot = snapshot.ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
        let entries = std::mem::take(&mut snapshot.journal);
        if entries.is_empty() || snapshot.experiment.phase == Phase::Resetting {
            return Ok(State { snapshot, events: unfolded });
        }
        let decode = move || journal_events(&snapshot.experiment, &entries).map(|events| (snapshot, events));
        let (snapshot, mut events) = blocking(decode).await?;
        self.date_conversions(&snapshot, &mut events).await?;
        unfolded.events = events;
        Ok(State { snapshot, events: unfolded })
    }

    /// Makes no conversion without a `datetime` earlier than its exposure. This reads nothing unless
    /// some exposure is dated after such a conversion.
    pub(super) async fn date_conversions(&self, snapshot: &Snapshot, events: &mut [Event]) -> Result<()> {
        let Some(first) = journal::first_clocked_day(events) else { return Ok(()) };
        let participations =
            snapshot.manifest.live.0.keys().filter(|at| at.collection == Collection::Participations);
        let later: Vec<_> = participations.filter_map(|at| at.day).filter(|&day| day > first).collect();
        let group = |day| Group::Participants(Cell { arm: None, period: Period::Day(day) });
        let needs = Needs { groups: later.iter().copied().map(group).collect(), ..Needs::default() };
        let mut groups = self.rollups(snapshot, needs).await?.groups;
        let exposed = later.into_iter().filter_map(|day| Some((day, groups.remove(&group(day))?)));
        journal::postpone_to_exposure(events, first, exposed.collect());
        Ok(())
    }

    /// The internal ids in the segments, or `None` without any. Reads only the values named.
    pub async fn members(&self, state: &State, segments: &[Segment]) -> Result<Option<RoaringBitmap>> {
        let mut needs = Needs::default();
        let mut by_attribute = BTreeMap::<_, RoaringBitmap>::new();
        for segment in segments {
            let attribute = state.attribute("segment", &segment.attribute)?;
            needs.groups.insert(Group::Segment(attribute, segment.value.clone()));
            by_attribute.entry(attribute).or_default();
        }
        for event in state.events.iter().take_while(|_| !segments.is_empty()) {
            let Event::Exposure(exposure) = event else { continue };
            for (attribute, value) in &exposure.traits.attributes {
                if needs.groups.contains(&Group::Segment(*attribute, value.clone())) {
                    by_attribute.entry(*attribute).or_default().insert(exposure.id);
                }
            }
        }
        for (group, ids) in self.rollups(&state.snapshot, needs).await?.groups {
            if let Group::Segment(attribute, _) = group {
                *by_attribute.entry(attribute).or_default() |= ids;
            }
        }
        Ok(by_attribute.into_values().reduce(|all, one| all & one))
    }

    pub async fn report(&self, name: &ExperimentName, slice: &Slice, periods: Periods) -> Result<Report> {
        let reading = self.reading(name, slice).await?;
        blocking(move || {
            let study = reading.study();
            for kpi in &reading.slice.kpis {
                find(&study.roster, "kpi", kpi)?;
            }
            Ok(study.report(reading.members.as_ref(), periods)?)
        })
        .await
    }
}
