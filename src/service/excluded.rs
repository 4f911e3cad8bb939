//! Whom the team has left out of reports: clients one by one, and whoever meets the definition's `exclude`.

use roaring::RoaringBitmap;

use super::error::{Error, Result};
use super::rollups::bitmap;
use super::{Engine, State, blocking};
use crate::analysis::matching::Matching;
use crate::model::condition::Requirement;
use crate::model::fact::AttributeId;
use crate::rollup::fold::{Group, Needs, Rollups};
use crate::store::{Key, Snapshot};

/// Where the attributes of folded participants are found.
#[derive(Clone, Copy)]
pub enum Index<'a> {
    Stored,
    /// That of another set of active deliveries.
    Derived(&'a Rollups),
}

impl Engine {
    /// Internal ids, not all of them participants'. It reads nothing unless the definition has a condition.
    pub async fn excluded(&self, state: &State, index: Index<'_>) -> Result<RoaringBitmap> {
        let Snapshot { experiment, next_id, .. } = &state.snapshot;
        let mut excluded: RoaringBitmap = experiment.observed.excluded_clients.iter().collect();
        let Some(condition) = experiment.definition.exclusion() else { return Ok(excluded) };
        let mut by_entry = Vec::new();
        for (name, requirement) in &condition.0 {
            let mut matching = Matching::new(requirement);
            if let Some(attribute) = experiment.observed.attribute_id(name) {
                matching.add_journal(attribute, &state.events);
                match index {
                    Index::Stored => {
                        matching =
                            self.match_stored(&state.snapshot, attribute, requirement, matching).await?
                    }
                    Index::Derived(rollups) => add_index(&mut matching, attribute, rollups),
                }
            }
            by_entry.push(matching.finish(*next_id));
        }
        excluded |= by_entry.into_iter().reduce(|all, one| all & one).unwrap_or_default();
        Ok(excluded)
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
            let groups = values.into_iter().map(|value| Group::Segment(attribute, value.clone())).collect();
            let rollups = self.rollups(snapshot, Needs { groups, ..Needs::default() }).await?;
            add_index(&mut matching, attribute, &rollups);
            return Ok(matching);
        }
        let key = Key::index(&snapshot.experiment, attribute);
        let mut cursor = None;
        loop {
            let page = self.store.scan(snapshot.experiment.name(), &key, cursor).await?;
            let (experiment, key) = (snapshot.experiment.clone(), key.clone());
            matching = blocking(move || {
                for (value, ids) in page.fields {
                    let value = String::from_utf8_lossy(&value);
                    if matching.needs(&value) {
                        matching.add(&value, &bitmap(&experiment, &key, &ids)?);
                    }
                }
                Ok::<_, Error>(matching)
            })
            .await?;
            cursor = page.next;
            if cursor.is_none() {
                self.check_index_kept(snapshot).await?;
                return Ok(matching);
            }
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
