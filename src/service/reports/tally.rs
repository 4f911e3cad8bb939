//! Plain counts, straight from the bitmaps. No facts are read, and no window or cap applies.

use std::collections::{BTreeMap, BTreeSet};

use super::Reports;
use crate::facts::journal::Event;
use crate::facts::manifest::{Collection, Partition};
use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, KpiId};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::time::{Day, Granularity, Period};
use crate::rollup::fold::{Cell, Delta, Group, Rollups};
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::reader::{State, consistently};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub participants: u64,
    pub converters: u64,
}

#[derive(Debug, Clone)]
pub struct Tally {
    pub experiment: Experiment,
    /// Those with conversions.
    pub kpis: Vec<KpiName>,
    pub excluded: u64,
    /// By alternative.
    pub totals: Vec<Counts>,
    /// By alternative, for each period in which any has a participant or a converter.
    pub series: BTreeMap<Period, Vec<Counts>>,
}

impl Reports {
    /// Without a granularity there is no series, and only a few keys are read.
    pub async fn tally(
        &self,
        name: &ExperimentName,
        kpi: &KpiName,
        granularity: Option<Granularity>,
    ) -> Result<Tally> {
        consistently(|| self.try_tally(name, kpi, granularity)).await
    }

    async fn try_tally(
        &self,
        name: &ExperimentName,
        kpi: &KpiName,
        granularity: Option<Granularity>,
    ) -> Result<Tally> {
        let State { snapshot, events } = self.reader.state(name).await?;
        let kpi = snapshot.experiment.observed.kpi_id(kpi);
        let superseded = self.reader.superseded(&snapshot, &events).await?;
        let mut delta = Delta::default();
        let mut partitions = snapshot.manifest.partitions();
        for (_, event) in events
            .into_iter()
            .enumerate()
            .filter(|(index, _)| !superseded.contains(index))
        {
            match &event {
                Event::Exposure(exposure) => {
                    delta.add_participant(exposure.id, exposure.arm, exposure.moment.day())
                }
                Event::Conversion(_, conversion) if Some(conversion.kpi) != kpi => {}
                _ => delta.add(&event),
            }
            partitions.insert(Partition::of(&event.into()));
        }
        let counted = |at: &&Partition| {
            at.collection == Collection::Participations
                || Some(at.collection) == kpi.map(Collection::Conversions)
        };
        let days: BTreeSet<Day> = partitions
            .iter()
            .filter(counted)
            .filter_map(|at| at.day.filter(|_| granularity.is_some()))
            .collect();

        let mut needs = delta.needs(&partitions);
        needs.groups.insert(Group::Excluded);
        for period in days.iter().copied().map(Period::Day).chain([Period::All]) {
            needs.groups.extend(
                snapshot
                    .experiment
                    .definition
                    .arms()
                    .flat_map(|arm| groups(kpi, arm, period))
                    .flatten(),
            );
        }
        // A reset empties the manifest first, and the keys afterwards.
        let base = if snapshot.manifest.partitions().is_empty() {
            Rollups::default()
        } else {
            self.reader.rollups(&snapshot, needs).await?
        };
        let rollups = blocking(move || delta.fold(base).rollups).await;

        let experiment = snapshot.experiment;
        let size = |group: Option<Group>| {
            group
                .and_then(|group| rollups.groups.get(&group))
                .map_or(0, |ids| ids.len())
        };
        let counts = |period| {
            let sizes = experiment
                .definition
                .arms()
                .map(|arm| groups(kpi, arm, period).map(size));
            sizes
                .map(|[participants, converters]| Counts {
                    participants,
                    converters,
                })
                .collect::<Vec<_>>()
        };
        let mut series = BTreeMap::new();
        for (day, counts) in days.into_iter().map(|day| (day, counts(Period::Day(day)))) {
            if counts.iter().any(|counts| *counts != Counts::default()) {
                let sums = series
                    .entry(day.period(granularity.unwrap_or_default()))
                    .or_insert_with(|| vec![Counts::default(); counts.len()]);
                for (sum, counts) in sums.iter_mut().zip(counts) {
                    *sum = *sum + counts;
                }
            }
        }
        let converted = |kpi: &KpiId| {
            partitions
                .iter()
                .any(|at| at.collection == Collection::Conversions(*kpi))
        };
        // A KPI whose events are all tracked has had no conversion to put it in order.
        let observed = &experiment.observed;
        let tracked = observed
            .kpi_ids()
            .filter(|kpi| !observed.converted.contains(kpi));
        let kpis = (observed.converted.iter().copied().chain(tracked))
            .filter(converted)
            .map(|kpi| observed.kpi(kpi).name.clone());
        Ok(Tally {
            kpis: kpis.collect(),
            excluded: size(Some(Group::Excluded)),
            totals: counts(Period::All),
            series,
            experiment,
        })
    }
}

impl Tally {
    pub fn total(&self) -> Counts {
        self.totals
            .iter()
            .fold(Counts::default(), |sum, counts| sum + *counts)
    }
}

impl std::ops::Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            participants: self.participants + other.participants,
            converters: self.converters + other.converters,
        }
    }
}

/// An alternative's participants, and its converters if the KPI has any.
fn groups(kpi: Option<KpiId>, arm: Arm, period: Period) -> [Option<Group>; 2] {
    let cell = Cell {
        arm: Some(arm),
        period,
    };
    [
        Some(Group::Participants(cell)),
        kpi.map(|kpi| Group::Converters(kpi, cell)),
    ]
}
