//! What the join adds to the `c:` keys, which the experiment's own conversions reach by the fold.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::kpi_names;
use crate::analysis::ledger::{Ledger, Row};
use crate::facts::by_day::ByDay;
use crate::model::experiment::Experiment;
use crate::model::fact::{Conversion, KpiId};
use crate::model::name::KpiName;
use crate::model::time::{Day, Moment};

/// As much of a conversion as the keys show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Projected {
    pub id: u32,
    moment: Moment,
    value_bits: Option<u64>,
}

/// The rows of each KPI that has any.
pub type Projection = BTreeMap<KpiName, Vec<Projected>>;

/// One KPI's rows of one day, which is how they are stored.
pub type KpiDay = (KpiName, Option<Day>);

/// Stands for some rows in any order, so that a day without news is not read or held again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    sum_of_hashes: u64,
}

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

/// Visits the rows of the KPI's own feed that the fold has not put under its name. Where a tracked event
/// and a conversion share an event id, the keys keep the conversion.
fn each_wanted(
    experiment: &Experiment,
    joined: &Ledger,
    name: &KpiName,
    mut visit: impl FnMut(Projected),
) {
    let feed = experiment.definition.feeds(name).main;
    let Some(place) = joined.feed(&experiment.observed, &feed) else {
        return;
    };
    let has_own_name = feed.event == *name;
    let is_folded = |row: &Row| has_own_name && !row.is_tracked();
    let folded_events: HashSet<_> = (joined.own_rows(place))
        .filter(|row| is_folded(row))
        .filter_map(|row| Some((row.id, row.event?)))
        .collect();
    joined.converters(
        place,
        |_| true,
        |id, participant, rows| {
            for row in rows {
                let is_repeat = row
                    .event
                    .is_some_and(|event| folded_events.contains(&(id, event)));
                if !is_folded(row) && !is_repeat && !row.is_before(participant.exposure) {
                    visit(Projected::new(id, row.moment, row.value()));
                }
            }
        },
    );
}

/// Of each day on which a KPI has rows to project.
pub fn digests(experiment: &Experiment, own: &Ledger, joined: &Ledger) -> BTreeMap<KpiDay, Digest> {
    let mut digests = BTreeMap::new();
    let names = kpi_names(experiment, own).into_iter();
    for name in names.chain(joined.kpis_for_all()) {
        let mut days = ByDay::<Digest>::default();
        each_wanted(experiment, joined, name, |row| {
            let digest = days.on(row.moment.day());
            let hash = FixedState::default().hash_one(row);
            digest.rows += 1;
            digest.sum_of_hashes = digest.sum_of_hashes.wrapping_add(hash);
        });
        let days = days.into_days().filter(|(_, digest)| digest.rows > 0);
        digests.extend(days.map(|(day, digest)| ((name.clone(), day), digest)));
    }
    digests
}

/// The rows to project on these days, which are in order.
pub fn wanted(experiment: &Experiment, joined: &Ledger, days: &[KpiDay]) -> Projection {
    let mut projection = Projection::new();
    for own_days in days.chunk_by(|(name, _), (next, _)| name == next) {
        let name = &own_days[0].0;
        let mut is_wanted = ByDay::<bool>::default();
        for (_, day) in own_days {
            *is_wanted.on(*day) = true;
        }
        let mut rows = Vec::new();
        each_wanted(experiment, joined, name, |row| {
            if *is_wanted.on(row.moment.day()) {
                rows.push(row);
            }
        });
        rows.sort_unstable();
        projection.insert(name.clone(), rows);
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
