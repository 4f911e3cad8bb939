//! Which new names may be added to an experiment's tables of KPIs and attributes.
//!
//! A name that the definition declares has a place kept for it. Any other takes one of the places
//! that are left, and public callers together get at most half of a table.

use std::collections::BTreeSet;

use super::experiment::Experiment;
use super::name::{AttributeName, KpiName};
use super::{Invalid, limits};

/// Why a table takes no new name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoRoom {
    Full,
    Reserved,
    PublicShare,
}

impl NoRoom {
    /// The refusal of a conversion, or of a file of them.
    pub fn for_kpi(self) -> Invalid {
        let limit = format!("an experiment may have at most {} KPIs", limits::KPIS);
        let detail = match self {
            Self::Full => limit,
            Self::Reserved => {
                format!("{limit}, and the places that are left are kept for those it declares")
            }
            Self::PublicShare => format!(
                "public callers may add at most {} KPIs; declare this one in the experiment",
                limits::KPIS / 2
            ),
        };
        Invalid::new("kpi", detail)
    }
}

/// What a table has left for a name that it does not hold yet.
pub struct Room<'a, Name> {
    declared: BTreeSet<&'a Name>,
    is_full: bool,
    rest_is_reserved: bool,
    public_share_is_used: bool,
}

impl<'a, Name: Ord> Room<'a, Name> {
    fn new(
        places: usize,
        held: BTreeSet<&'a Name>,
        declared: BTreeSet<&'a Name>,
        added_by_public: &BTreeSet<Name>,
    ) -> Self {
        let public = held
            .difference(&declared)
            .filter(|name| added_by_public.contains(name))
            .count();
        Self {
            is_full: held.len() >= places,
            rest_is_reserved: held.union(&declared).count() >= places,
            public_share_is_used: public >= places / 2,
            declared,
        }
    }

    pub fn takes(&self, name: &Name, trusted: bool) -> Result<(), NoRoom> {
        if self.is_full {
            Err(NoRoom::Full)
        } else if self.declared.contains(name) {
            Ok(())
        } else if self.rest_is_reserved {
            Err(NoRoom::Reserved)
        } else if self.public_share_is_used && !trusted {
            Err(NoRoom::PublicShare)
        } else {
            Ok(())
        }
    }
}

fn note_source<Name: Ord + Clone>(
    added_by_public: &mut BTreeSet<Name>,
    name: &Name,
    trusted: bool,
) {
    if trusted {
        added_by_public.remove(name);
    } else {
        added_by_public.insert(name.clone());
    }
}

impl Experiment {
    pub fn room_for_kpis(&self) -> Room<'_, KpiName> {
        let held = self.observed.kpis.iter().map(|kpi| &kpi.name).collect();
        Room::new(
            limits::KPIS,
            held,
            self.definition.declared_kpis(),
            &self.observed.public_kpis,
        )
    }

    pub fn room_for_attributes(&self) -> Room<'_, AttributeName> {
        let held = self.observed.attributes.iter().collect();
        let declared = self.definition.declared_attributes();
        Room::new(
            limits::ATTRIBUTES,
            held,
            declared,
            &self.observed.public_attributes,
        )
    }

    /// Adds the KPI if it is new, and there is room for it.
    pub fn admit_kpi(&mut self, name: &KpiName, trusted: bool) -> Result<(), NoRoom> {
        if self.observed.kpi_id(name).is_none() {
            self.room_for_kpis().takes(name, trusted)?;
            self.observed.add_kpi(name).map_err(|_| NoRoom::Full)?;
            note_source(&mut self.observed.public_kpis, name, trusted);
        }
        Ok(())
    }

    /// Adds the attribute if it is new, and there is room for it.
    pub fn admit_attribute(&mut self, name: &AttributeName, trusted: bool) -> Result<(), NoRoom> {
        if self.observed.attribute_id(name).is_none() {
            self.room_for_attributes().takes(name, trusted)?;
            self.observed
                .add_attribute(name)
                .map_err(|_| NoRoom::Full)?;
            note_source(&mut self.observed.public_attributes, name, trusted);
        }
        Ok(())
    }
}
