//! What the join adds to the `c:` keys, which the experiment's own conversions reach by the fold.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::kpi_names;
use crate::analysis::ledger::{Ledger, Row};
use crate::model::experiment::Experiment;
use crate::model::fact::{Conversion, KpiId};
use crate::model::name::KpiName;
use crate::model::time::Moment;

/// As much of a conversion as the keys show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Projected {
    pub id: u32,
    moment: Moment,
    value_bits: Option<u64>,
}

/// The rows of each KPI that has any.
pub type Projection = BTreeMap<KpiName, Vec<Projected>>;

impl Projected {
    pub fn new(id: u32, moment: Moment, value: Option<f64>) -> Self {
        Self {
            id,
            moment,
            value_bits: value.map(f64::to_bits),
        }
    }

    pub fn conversion(self, kpi: KpiId) -> Conversion {
        Conversion {
            id: self.id,
            kpi,
            moment: self.moment,
            clocked: false,
            public: false,
            repeat: false,
            value: self.value_bits.map(f64::from_bits),
            event: None,
        }
    }
}

/// For each KPI, the rows of its own feed that the fold has not put under its name. Where a tracked event
/// and a conversion share an event id, the keys keep the conversion.
pub fn wanted(experiment: &Experiment, own: &Ledger, joined: &Ledger) -> Projection {
    let mut projection = Projection::new();
    let names = kpi_names(experiment, own).into_iter();
    for name in names.chain(joined.kpis_for_all()) {
        let feed = experiment.definition.feeds(name).main;
        let Some(place) = joined.feed(&experiment.observed, &feed) else {
            continue;
        };
        let is_folded = |row: &Row| feed.event == *name && !row.is_tracked();
        let folded_events: HashSet<_> = (joined.rows(place))
            .filter(|row| is_folded(row))
            .filter_map(|row| Some((row.id, row.event?)))
            .collect();
        let mut rows = Vec::new();
        joined.converters(
            place,
            |_| true,
            |id, participant, own_rows| {
                for row in own_rows {
                    let is_repeat = row
                        .event
                        .is_some_and(|event| folded_events.contains(&(id, event)));
                    if !is_folded(row) && !is_repeat && !row.is_before(participant.exposure) {
                        rows.push(Projected::new(id, row.moment, row.value()));
                    }
                }
            },
        );
        if !rows.is_empty() {
            rows.sort_unstable();
            projection.insert(name.clone(), rows);
        }
    }
    projection
}

/// What `wanted` has beyond `stored`, or `None` if `stored` has a row that is no longer wanted.
pub fn additions(wanted: &Projection, mut stored: Projection) -> Option<Projection> {
    let mut additions = Projection::new();
    for (name, rows) in wanted {
        let mut stored = stored.remove(name).unwrap_or_default();
        stored.sort_unstable();
        let mut stored = stored.into_iter().peekable();
        let mut added = Vec::new();
        for row in rows {
            if stored.next_if_eq(row).is_none() {
                added.push(*row);
            }
        }
        if stored.peek().is_some() {
            return None;
        }
        if !added.is_empty() {
            additions.insert(name.clone(), added);
        }
    }
    stored.is_empty().then_some(additions)
}
