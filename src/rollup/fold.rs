//! The fold: from events to changes of the e/p/c keys and the index.
//!
//! The result is the same whatever the order of events and however they are split between folds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use crate::facts::journal::Event;
use crate::facts::manifest::{Collection, Partition};
use crate::model::fact::{Arm, AttributeId, Conversion, KpiId};
use crate::model::name::AttributeValue;
use crate::model::time::{Day, Period};
use crate::stats::moments::Moments;

/// An alternative, or `None` for all of them, in a period.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cell {
    pub arm: Option<Arm>,
    pub period: Period,
}

impl Cell {
    /// The cells that an event counts in.
    pub fn around(arm: Arm, day: Option<Day>) -> impl Iterator<Item = Self> {
        Period::stored(day)
            .flat_map(move |period| [Some(arm), None].map(|arm| Self { arm, period }))
    }

    fn ever(arm: Arm) -> Self {
        Self {
            arm: Some(arm),
            period: Period::All,
        }
    }
}

/// Names one stored bitmap of internal ids.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Group {
    Participants(Cell),
    Converters(KpiId, Cell),
    Excluded,
    Segment(AttributeId, AttributeValue),
}

impl Group {
    /// A period's participants, in any alternative.
    pub fn everyone(period: Period) -> Self {
        Self::Participants(Cell { arm: None, period })
    }
}

/// Some of an experiment's rollups. What is absent is empty.
#[derive(Debug, Default)]
pub struct Rollups {
    pub groups: HashMap<Group, RoaringBitmap>,
    pub magnitudes: HashMap<(KpiId, Cell), Moments>,
}

/// The stored rollups that a fold must start from.
#[derive(Debug, Default)]
pub struct Needs {
    pub groups: BTreeSet<Group>,
    pub magnitudes: BTreeSet<(KpiId, Cell)>,
}

/// Events gathered by what they change.
#[derive(Debug, Default)]
pub struct Delta {
    participants: HashMap<(Arm, Option<Day>), RoaringBitmap>,
    /// Sorted by day within each alternative.
    revisits: BTreeMap<(Arm, Option<Day>), RoaringBitmap>,
    excluded: RoaringBitmap,
    segments: HashMap<(AttributeId, AttributeValue), RoaringBitmap>,
    /// Sorted by day within each KPI and alternative.
    conversions: BTreeMap<(KpiId, Arm, Option<Day>), Conversions>,
}

/// Who converted, and the magnitudes.
type Conversions = (RoaringBitmap, Vec<f64>);

/// The rollups after a fold, and which of them a store must write.
#[derive(Debug, Default)]
pub struct Folded {
    pub rollups: Rollups,
    pub changed: HashSet<Group>,
    pub appended: Vec<Appended>,
}

/// Magnitudes for the end of a cell's list, which held `at` before them.
#[derive(Debug)]
pub struct Appended {
    pub kpi: KpiId,
    pub cell: Cell,
    pub at: u64,
    pub values: Arc<[f64]>,
}

impl Delta {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Exposure(exposure) => {
                self.add_participant(exposure.id, exposure.arm, exposure.moment.day());
                for (attribute, value) in &exposure.traits.attributes {
                    self.add_member(exposure.id, *attribute, value.clone());
                }
            }
            Event::Revisit(arm, revisit) => {
                let day = revisit.moment.day();
                self.revisits
                    .entry((*arm, day))
                    .or_default()
                    .insert(revisit.id);
            }
            Event::Exclusion(id) => {
                self.excluded.insert(*id);
            }
            Event::Conversion(_, conversion) if conversion.repeat => {}
            Event::Conversion(arm, conversion) => self.add_conversion(*arm, conversion),
        }
    }

    pub fn add_participant(&mut self, id: u32, arm: Arm, day: Option<Day>) {
        self.participants.entry((arm, day)).or_default().insert(id);
    }

    pub fn add_member(&mut self, id: u32, attribute: AttributeId, value: AttributeValue) {
        self.segments
            .entry((attribute, value))
            .or_default()
            .insert(id);
    }

    pub fn add_conversion(&mut self, arm: Arm, conversion: &Conversion) {
        let (ids, values) = self
            .conversions
            .entry((conversion.kpi, arm, conversion.moment.day()))
            .or_default();
        ids.insert(conversion.id);
        values.extend(conversion.value);
    }

    /// Names the rollups to read before [`Self::fold`].
    ///
    /// `stored` are the partitions folded so far. A converter, or a participant with a revisit, may have
    /// to leave any later day among them.
    pub fn needs(&self, stored: &BTreeSet<Partition>) -> Needs {
        let mut needs = Needs::default();
        for &(arm, day) in self.participants.keys() {
            needs
                .groups
                .extend(Cell::around(arm, day).map(Group::Participants));
        }
        let mut previous = None;
        for &(arm, day) in self.revisits.keys() {
            let mut days = vec![day];
            if previous.replace(arm) != Some(arm) {
                days.extend(days_from(stored, Collection::Participations, day));
            }
            let cells = days.into_iter().flat_map(|day| Cell::around(arm, day));
            needs.groups.extend(cells.map(Group::Participants));
        }
        if !self.participants.is_empty() || !self.excluded.is_empty() {
            needs.groups.insert(Group::Excluded);
        }
        for (attribute, value) in self.segments.keys() {
            needs
                .groups
                .insert(Group::Segment(*attribute, value.clone()));
        }
        let mut previous = None;
        for (&(kpi, arm, day), (_, values)) in &self.conversions {
            let mut days = vec![day];
            // The earliest day of each KPI and alternative comes first, and covers the others.
            if previous != Some((kpi, arm)) {
                previous = Some((kpi, arm));
                days.extend(days_from(stored, Collection::Conversions(kpi), day));
            }
            let cells = days.into_iter().flat_map(|day| Cell::around(arm, day));
            needs
                .groups
                .extend(cells.map(|cell| Group::Converters(kpi, cell)));
            if !values.is_empty() {
                needs
                    .magnitudes
                    .extend(Cell::around(arm, day).map(|cell| (kpi, cell)));
            }
        }
        needs
    }

    /// Applies the events to `base`, which holds at least what [`Self::needs`] named, for each rollup that the caller will use.
    pub fn fold(self, base: Rollups) -> Folded {
        // For each KPI and alternative, the days that hold converters already.
        let mut converter_days = BTreeMap::<(KpiId, Arm), BTreeSet<Day>>::new();
        for group in base.groups.keys() {
            if let Group::Converters(
                kpi,
                Cell {
                    arm: Some(arm),
                    period: Period::Day(day),
                },
            ) = *group
            {
                converter_days.entry((kpi, arm)).or_default().insert(day);
            }
        }
        let mut folded = Folded {
            rollups: base,
            ..Folded::default()
        };
        folded.include(Group::Excluded, &self.excluded);
        for ((arm, day), ids) in self.participants {
            for cell in Cell::around(arm, day) {
                folded.include(Group::Participants(cell), &ids);
            }
            folded.remove(Group::Excluded, &ids);
        }
        folded.revisit(self.revisits);
        for ((attribute, value), ids) in self.segments {
            folded.include(Group::Segment(attribute, value), &ids);
        }
        for ((kpi, arm, day), (ids, values)) in self.conversions {
            let stored_days = converter_days.entry((kpi, arm)).or_default();
            let later_days = match day {
                Some(day) => stored_days.range((Bound::Excluded(day), Bound::Unbounded)),
                None => stored_days.range(..),
            };
            folded.convert(kpi, arm, day, &ids, later_days.copied());
            folded.measure(kpi, arm, day, values);
        }
        folded
    }
}

/// The days of a collection's partitions, from `day` on.
fn days_from(
    stored: &BTreeSet<Partition>,
    collection: Collection,
    day: Option<Day>,
) -> impl Iterator<Item = Option<Day>> {
    stored
        .range(Partition { collection, day }..)
        .take_while(move |at| at.collection == collection)
        .map(|at| at.day)
}

impl Folded {
    pub fn include(&mut self, group: Group, ids: &RoaringBitmap) {
        if ids.is_empty() {
            return;
        }
        let members = self.rollups.groups.entry(group.clone()).or_default();
        if !ids.is_subset(members) {
            *members |= ids;
            self.changed.insert(group);
        }
    }

    pub fn remove(&mut self, group: Group, ids: &RoaringBitmap) {
        if let Some(members) = self.rollups.groups.get_mut(&group)
            && !members.is_disjoint(ids)
        {
            *members -= ids;
            self.changed.insert(group);
        }
    }

    /// Those of `ids` that are in the group.
    fn among(&self, group: &Group, ids: &RoaringBitmap) -> RoaringBitmap {
        self.rollups
            .groups
            .get(group)
            .map(|members| ids & members)
            .unwrap_or_default()
    }

    /// Adds converters.
    ///
    /// A converter counts in the period of their earliest conversion, so one who stands in a later
    /// day moves here, and one who stands in an earlier day stays.
    fn convert(
        &mut self,
        kpi: KpiId,
        arm: Arm,
        day: Option<Day>,
        ids: &RoaringBitmap,
        later_days: impl Iterator<Item = Day>,
    ) {
        let repeats = self.among(&Group::Converters(kpi, Cell::ever(arm)), ids);
        let mut arriving = ids - &repeats;
        let group = |cell| Group::Converters(kpi, cell);
        if !repeats.is_empty() {
            arriving |= self.leave_days(group, arm, &repeats, later_days);
        }
        for cell in Cell::around(arm, day) {
            self.include(group(cell), &arriving);
        }
    }

    /// Moves each participant who stands in a later day to that of their earliest revisit.
    fn revisit(&mut self, revisits: BTreeMap<(Arm, Option<Day>), RoaringBitmap>) {
        if revisits.is_empty() {
            return;
        }
        let mut occupied = BTreeSet::new();
        for group in self.rollups.groups.keys() {
            if let Group::Participants(Cell {
                arm: Some(arm),
                period: Period::Day(day),
            }) = *group
            {
                occupied.insert((arm, Some(day)));
            }
        }
        for ((arm, day), ids) in revisits {
            let later_days = occupied
                .range((Bound::Excluded((arm, day)), Bound::Unbounded))
                .take_while(|(other, _)| *other == arm)
                .filter_map(|(_, day)| *day);
            let moving = self.leave_days(Group::Participants, arm, &ids, later_days);
            for cell in Cell::around(arm, day) {
                self.include(Group::Participants(cell), &moving);
            }
        }
    }

    /// Takes those of `ids` who stand in one of the days out of every cell around it, and gives them.
    fn leave_days(
        &mut self,
        group: impl Fn(Cell) -> Group,
        arm: Arm,
        ids: &RoaringBitmap,
        days: impl Iterator<Item = Day>,
    ) -> RoaringBitmap {
        let mut left = RoaringBitmap::new();
        for day in days {
            let cell = Cell {
                arm: Some(arm),
                period: Period::Day(day),
            };
            let leaving = self.among(&group(cell), ids);
            if leaving.is_empty() {
                continue;
            }
            for cell in Cell::around(arm, Some(day)) {
                self.remove(group(cell), &leaving);
            }
            left |= leaving;
        }
        left
    }

    /// Adds conversion values to the lists and moments of every cell that they count in.
    fn measure(&mut self, kpi: KpiId, arm: Arm, day: Option<Day>, values: Vec<f64>) {
        if values.is_empty() {
            return;
        }
        let mut added = Moments::default();
        for &value in &values {
            added.push(value);
        }
        let values: Arc<[f64]> = values.into();
        for cell in Cell::around(arm, day) {
            let moments = self.rollups.magnitudes.entry((kpi, cell)).or_default();
            self.appended.push(Appended {
                kpi,
                cell,
                at: moments.count,
                values: values.clone(),
            });
            moments.merge(&added);
        }
    }
}
