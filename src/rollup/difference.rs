//! What must change in the rollups when some clients' facts do.
//!
//! Each client adds to the rollups on their own. So what they added before can be taken out and what
//! they add now put in, whatever the other clients' facts are.

use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::fold::{Cell, Folded, Group, Needs};
use crate::model::fact::KpiId;
use crate::stats::moments::Moments;

#[derive(Debug, Default)]
pub struct Difference {
    /// Who leaves each bitmap, and who joins it.
    groups: Vec<(Group, RoaringBitmap, RoaringBitmap)>,
    pub magnitudes: BTreeMap<(KpiId, Cell), ListChange>,
}

/// The magnitudes that leave a cell's list, and those that join it. None does both.
#[derive(Debug, Clone, Default)]
pub struct ListChange {
    pub removed: Vec<f64>,
    pub added: Vec<f64>,
}

/// How a list takes a change in place. Its order means nothing, so other items fill the gaps.
#[derive(Debug)]
pub struct ListEdit {
    /// How many items it had.
    pub length: u64,
    /// Of the list afterwards. If their count is less than `length`, the list is cut to it.
    pub moments: Moments,
    /// New items, by position.
    pub replaced: Vec<(u64, f64)>,
    pub appended: Vec<f64>,
}

impl Difference {
    /// Takes the same clients' rollups, each folded from nothing.
    pub fn between(before: Folded, after: Folded) -> Self {
        let mut groups = Vec::new();
        let mut old_groups = before.rollups.groups;
        for (group, new) in after.rollups.groups {
            let old = old_groups.remove(&group).unwrap_or_default();
            groups.push((group, &old - &new, new - &old));
        }
        for (group, old) in old_groups {
            groups.push((group, old, RoaringBitmap::new()));
        }
        groups.retain(|(_, leaving, joining)| !leaving.is_empty() || !joining.is_empty());

        // How many more there are of each magnitude, by its bits.
        let mut surpluses = BTreeMap::<_, BTreeMap<u64, isize>>::new();
        for (sign, lists) in [(-1, before.appended), (1, after.appended)] {
            for list in lists {
                let cell = surpluses.entry((list.kpi, list.cell)).or_default();
                for value in list.values.iter() {
                    *cell.entry(value.to_bits()).or_default() += sign;
                }
            }
        }
        let mut magnitudes = BTreeMap::<_, ListChange>::new();
        for (cell, values) in surpluses {
            for (bits, surplus) in values.into_iter().filter(|&(_, surplus)| surplus != 0) {
                let change = magnitudes.entry(cell).or_default();
                let side = if surplus < 0 {
                    &mut change.removed
                } else {
                    &mut change.added
                };
                side.resize(side.len() + surplus.unsigned_abs(), f64::from_bits(bits));
            }
        }
        Self { groups, magnitudes }
    }

    /// About how many keys and single items it writes, and how many items it appends to lists.
    pub fn size(&self) -> (usize, usize) {
        let changes = self.magnitudes.values();
        let figures: usize = changes.clone().map(|list| 4 + list.removed.len()).sum();
        let appended = changes.map(|list| list.added.len()).sum();
        (self.groups.len() + figures, appended)
    }

    pub fn needs(&self) -> Needs {
        let groups = self.groups.iter().map(|(group, ..)| group.clone());
        Needs {
            groups: groups.collect(),
            magnitudes: self.magnitudes.keys().copied().collect(),
        }
    }

    /// Changes the stored bitmaps that [`Self::needs`] named.
    pub fn move_clients(&self, stored: HashMap<Group, RoaringBitmap>) -> Folded {
        let mut folded = Folded::default();
        folded.rollups.groups = stored;
        for (group, leaving, joining) in &self.groups {
            folded.remove(group.clone(), leaving);
            folded.include(group.clone(), joining);
        }
        folded
    }
}

impl ListChange {
    /// `tail` has the last items of the list whose moments are `stored`, from the end backwards.
    /// Gives `None` if it takes more of them.
    pub fn edit(&self, stored: Moments, tail: &[f64]) -> Option<ListEdit> {
        let mut sought = HashMap::<u64, usize>::default();
        for value in &self.removed {
            *sought.entry(value.to_bits()).or_default() += 1;
        }
        let mut gaps = Vec::new();
        let mut kept = Vec::new();
        for (position, &value) in (0..stored.count).rev().zip(tail) {
            match sought.get_mut(&value.to_bits()) {
                Some(count) if *count > 0 => {
                    *count -= 1;
                    gaps.push(position);
                }
                _ => kept.push(value),
            }
        }
        if gaps.len() < self.removed.len() {
            return None;
        }

        let mut moments = stored;
        moments.merge(&Moments::of(self.added.iter().copied()));
        if !gaps.is_empty() {
            let scale_before = scale(&moments);
            moments.remove(&Moments::of(self.removed.iter().copied()));
            if scale(&moments) != scale_before {
                if (tail.len() as u64) < stored.count {
                    return None;
                }
                moments = Moments::of(kept.iter().chain(&self.added).copied());
            }
        }

        // The items past the new end move into the gaps that the added ones leave.
        gaps.retain(|&position| position < moments.count);
        let mut fillers = self.added.clone();
        fillers.extend(&kept[..gaps.len().saturating_sub(self.added.len())]);
        let appended = fillers.split_off(gaps.len());
        Some(ListEdit {
            length: stored.count,
            moments,
            replaced: gaps.into_iter().zip(fillers).collect(),
            appended,
        })
    }
}

/// The power of 16 that the squared deviations have reached.
///
/// Subtracting an outlier leaves its rounding error behind. So the moments are worked out anew from the
/// list whenever this falls, which keeps the error small however many removals follow each other.
fn scale(moments: &Moments) -> u64 {
    moments.m2.to_bits() >> (f64::MANTISSA_DIGITS + 1)
}
