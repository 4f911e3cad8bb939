//! What earlier questions have measured of each range of internal ids.
//!
//! New events mostly concern recent participants, whose ids lie together. So a report on everyone passes over
//! the events of only those ranges that have changed, and so do the alarms that go with a segment.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::counting::Rules;
use super::kpi::{Kpi, Part};
use super::ledger::Stamp;
use super::population::Population;
use super::range::RangeMeasure;
use crate::model::definition::Metric;
use crate::model::name::KpiName;
use crate::model::slice::DayRange;

/// The latest measure of each KPI in each range. They take no more memory than the ledger does. Copies share them.
#[derive(Clone, Default)]
pub struct KeptRanges(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    /// By KPI and the range's first id.
    measures: HashMap<(KpiName, u32), (Basis, Arc<RangeMeasure>)>,
    bytes: usize,
}

/// All that the measure of a range depends on.
#[derive(PartialEq)]
struct Basis {
    ids: Range<u32>,
    alternatives: usize,
    excluded: RoaringBitmap,
    metric: Metric,
    /// An event of which nothing is known has no stamp.
    events: Vec<(Part, Rules, Option<Stamp>)>,
}

impl KeptRanges {
    /// Each range's measure, with its signs.
    pub(super) fn measures(&self, population: &Population, kpi: &Kpi) -> Vec<Arc<RangeMeasure>> {
        let room = population.ledger.bytes();
        population.by_range(|ids| {
            let measure = || Arc::new(RangeMeasure::with_signs(population, kpi, ids.clone()));
            let Some(basis) = Basis::of(population, kpi, ids.clone()) else {
                return measure();
            };
            let place = (kpi.name.clone(), ids.start);
            if let Some((held, measure)) = self.0.lock().measures.get(&place)
                && *held == basis
            {
                return measure.clone();
            }
            let measure = measure();
            self.0.lock().keep(place, basis, &measure, room);
            measure
        })
    }
}

impl Table {
    fn keep(&mut self, place: (KpiName, u32), basis: Basis, new: &Arc<RangeMeasure>, room: usize) {
        if let Some((_, old)) = self.measures.remove(&place) {
            self.bytes -= old.bytes();
        }
        if self.bytes + new.bytes() <= room {
            self.bytes += new.bytes();
            self.measures.insert(place, (basis, new.clone()));
        }
    }
}

impl Basis {
    /// `None` for what is not kept: the measure of some participants only, or of units.
    fn of(population: &Population, kpi: &Kpi, ids: Range<u32>) -> Option<Self> {
        let selection = population.selection;
        let is_everyone = selection.members.is_none() && selection.days == DayRange::default();
        if !is_everyone || selection.units.is_some() {
            return None;
        }
        let event = |(part, event): (Part, &Kpi)| {
            let stamp = event.feed.map(|feed| population.ledger.stamp(feed, &ids));
            (part, Rules::new(event, selection.cutoff), stamp)
        };
        Some(Self {
            alternatives: population.sizes.len(),
            excluded: selection.excluded.range(ids.clone()).collect(),
            metric: kpi.metric,
            events: kpi.parts().map(event).collect(),
            ids,
        })
    }
}
