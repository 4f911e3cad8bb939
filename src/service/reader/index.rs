//! Sets of participants that the index gives: the members of segments, and whom the team has left out.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::{Reader, State};
use crate::analysis::matching::Matching;
use crate::analysis::units::UnitValues;
use crate::facts::journal::Event;
use crate::model::condition::Requirement;
use crate::model::experiment::Experiment;
use crate::model::fact::AttributeId;
use crate::model::name::AttributeValue;
use crate::model::slice::Segment;
use crate::rollup::fold::{Group, Needs, Rollups};
use crate::service::blocking;
use crate::service::encoding::bitmap;
use crate::service::error::{Error, Result};
use crate::store::{Key, Snapshot, StoreError};

/// Where the attributes of folded participants are found.
#[derive(Clone, Copy)]
pub enum Index<'a> {
    Stored,
    /// That of another set of active deliveries.
    Derived(&'a Rollups),
}

/// One value of an attribute as the index holds it, decoded only when asked.
pub struct IndexEntry<'a> {
    experiment: &'a Experiment,
    key: &'a Key,
    value: &'a [u8],
    ids: &'a [u8],
}

impl IndexEntry<'_> {
    pub fn value(&self) -> Result<AttributeValue> {
        let value = str::from_utf8(self.value)
            .ok()
            .and_then(|text| text.parse().ok());
        let cause = "a field is not an attribute value";
        Ok(value.ok_or_else(|| StoreError::damaged(self.experiment.name(), self.key, cause))?)
    }

    /// The participants who have the value.
    pub fn ids(&self) -> Result<RoaringBitmap> {
        bitmap(self.experiment, self.key, self.ids)
    }
}

impl Reader {
    /// The internal ids in the segments, or `None` without any. Reads only the values named.
    pub async fn members(
        &self,
        state: &State,
        segments: &[Segment],
    ) -> Result<Option<RoaringBitmap>> {
        if segments.is_empty() {
            return Ok(None);
        }
        let mut needs = Needs::default();
        let mut by_attribute = BTreeMap::<_, RoaringBitmap>::new();
        for segment in segments {
            let attribute = state.attribute("segment", &segment.attribute)?;
            needs
                .groups
                .insert(Group::Segment(attribute, segment.value.clone()));
            by_attribute.entry(attribute).or_default();
        }
        for event in &state.events {
            let Event::Exposure(exposure) = event else {
                continue;
            };
            for (attribute, value) in &exposure.traits.attributes {
                if needs
                    .groups
                    .contains(&Group::Segment(*attribute, value.clone()))
                {
                    by_attribute
                        .entry(*attribute)
                        .or_default()
                        .insert(exposure.id);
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

    /// The internal ids that the team has left out of reports, one by one or by the definition's `exclude`.
    /// Not all are participants'. It reads nothing unless the definition has a condition.
    pub async fn excluded(&self, state: &State, index: Index<'_>) -> Result<RoaringBitmap> {
        let Snapshot {
            experiment,
            next_id,
            ..
        } = &state.snapshot;
        let mut excluded: RoaringBitmap = experiment.observed.excluded_clients.iter().collect();
        let Some(condition) = experiment.definition.exclusion() else {
            return Ok(excluded);
        };
        let mut by_entry = Vec::new();
        for (name, requirement) in &condition.0 {
            let mut matching = Matching::new(requirement);
            if let Some(attribute) = experiment.observed.attribute_id(name) {
                matching.add_journal(attribute, &state.events);
                match index {
                    Index::Stored => {
                        matching = self
                            .match_stored(&state.snapshot, attribute, requirement, matching)
                            .await?
                    }
                    Index::Derived(rollups) => add_index(&mut matching, attribute, rollups),
                }
            }
            by_entry.push(matching.finish(*next_id));
        }
        excluded |= by_entry
            .into_iter()
            .reduce(|all, one| all & one)
            .unwrap_or_default();
        Ok(excluded)
    }

    /// Each participant's value of the attribute that was randomised in place of the client, if there is one.
    pub async fn unit_values(&self, state: &State, index: Index<'_>) -> Result<Option<UnitValues>> {
        let experiment = &state.snapshot.experiment;
        let Some(unit) = &experiment.definition.unit else {
            return Ok(None);
        };
        let mut values = UnitValues::new(&experiment.observed);
        let Some(attribute) = experiment.observed.attribute_id(unit) else {
            return Ok(Some(values));
        };
        match index {
            Index::Stored => {
                let scan = self.scan_index(&state.snapshot, attribute, values, |values, entry| {
                    values.add(entry.value()?, &entry.ids()?);
                    Ok(())
                });
                values = scan.await?;
            }
            Index::Derived(rollups) => {
                for (group, ids) in &rollups.groups {
                    match group {
                        Group::Segment(own, value) if *own == attribute => {
                            values.add(value.clone(), ids)
                        }
                        _ => {}
                    }
                }
            }
        }
        values.add_journal(attribute, &state.events);
        Ok(Some(values))
    }

    /// Reads only the values that are listed, unless numbers are compared.
    async fn match_stored(
        &self,
        snapshot: &Snapshot,
        attribute: AttributeId,
        requirement: &Requirement,
        mut matching: Matching,
    ) -> Result<Matching> {
        if let Some(values) = requirement.deciding_values() {
            let groups = values
                .into_iter()
                .map(|value| Group::Segment(attribute, value.clone()))
                .collect();
            let rollups = self
                .rollups(
                    snapshot,
                    Needs {
                        groups,
                        ..Needs::default()
                    },
                )
                .await?;
            add_index(&mut matching, attribute, &rollups);
            return Ok(matching);
        }
        self.scan_index(snapshot, attribute, matching, |matching, entry| {
            let value = entry.value()?;
            if matching.needs(&value) {
                matching.add(&value, &entry.ids()?);
            }
            Ok(())
        })
        .await
    }

    /// Shows `visit` each value of an attribute, some perhaps twice, away from the threads that answer
    /// requests. The journal's participants may or may not be among their ids.
    pub async fn scan_index<T: Send + 'static>(
        &self,
        snapshot: &Snapshot,
        attribute: AttributeId,
        mut gathered: T,
        visit: fn(&mut T, IndexEntry) -> Result<()>,
    ) -> Result<T> {
        let key = Key::index(&snapshot.experiment, attribute);
        let mut cursor = None;
        loop {
            let page = self
                .store
                .scan(snapshot.experiment.name(), &key, cursor)
                .await?;
            let experiment = snapshot.experiment.clone();
            let key = key.clone();
            gathered = blocking(move || {
                for (value, ids) in &page.fields {
                    visit(
                        &mut gathered,
                        IndexEntry {
                            experiment: &experiment,
                            key: &key,
                            value,
                            ids,
                        },
                    )?;
                }
                Ok::<_, Error>(gathered)
            })
            .await?;
            cursor = page.next;
            if cursor.is_none() {
                self.check_index_kept(snapshot).await?;
                return Ok(gathered);
            }
        }
    }

    /// A scan of a million values may outlast a fold, and need not start over for one: a fold adds only
    /// those whom the snapshot's journal holds, or who came after it. Whatever moves a participant
    /// (a correction, an erasure, a delivery, a removal, a reset) revises the document too.
    async fn check_index_kept(&self, snapshot: &Snapshot) -> Result<()> {
        let now = self.store.experiment(snapshot.experiment.name()).await?;
        if now.is_some_and(|now| now.revision == snapshot.experiment.revision) {
            return Ok(());
        }
        if self.has_moved(snapshot).await? {
            Err(Error::Moved)
        } else {
            Ok(())
        }
    }
}

fn add_index(matching: &mut Matching, attribute: AttributeId, rollups: &Rollups) {
    for (group, ids) in &rollups.groups {
        match group {
            Group::Segment(own, value) if *own == attribute => matching.add(value, ids),
            _ => {}
        }
    }
}
