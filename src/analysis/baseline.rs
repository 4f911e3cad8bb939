//! What a KPI has been lately, from tracked events alone, for the planner to start from.
//!
//! It is measured as in an experiment that everyone entered with their first event, so it means what a report will.

use foldhash::HashMap;
use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use super::join::{Links, Matches};
use super::ledger::Ledger;
use super::refusal::Refusal;
use super::{Study, outcomes};
use crate::facts::manifest::Rank;
use crate::model::definition::{Definition, KpiSettings, Metric};
use crate::model::event::EventRow;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Arm, Exposure, Fact, Traits};
use crate::model::feed::Feed;
use crate::model::name::KpiName;
use crate::model::person::PersonKey;
use crate::model::slice::Slice;
use crate::model::time::{DAY_SECONDS, Timestamp, WrittenTime, Zone};

/// Four of each weekday.
const DAYS: i64 = 28;

/// A KPI among the people who were seen in the last 28 days.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Baseline {
    pub metric: Metric,
    /// What a report would give as control's estimate.
    pub mean: f64,
    /// Between people. Null for a rate.
    pub stddev: Option<f64>,
    pub people: u64,
    /// From the first of them to now, rounded up.
    pub days: u32,
    /// The people over the days.
    pub daily_participants: f64,
}

/// The KPI whose baseline is wanted.
pub struct Question {
    pub name: KpiName,
    pub settings: KpiSettings,
    /// The event that makes someone one of the people. Without it, any does.
    pub among: Option<KpiName>,
    pub now: Timestamp,
}

impl Question {
    /// The earliest time that counts. A KPI that waits for windows to close needs that much longer.
    pub fn start(&self) -> Timestamp {
        let window = self.settings.after_hours.and(self.settings.window_hours);
        let waiting = (window.unwrap_or(0.0) * 3600.0) as i64;
        Timestamp::from_epoch(self.now.epoch() - DAYS * DAY_SECONDS - waiting)
    }

    /// `sightings` are the events that make someone one of the people, and `feeds` those that the KPI reads.
    pub fn answer<'a>(
        &self,
        sightings: impl Iterator<Item = &'a EventRow>,
        feeds: Vec<(Feed, Vec<&[EventRow]>)>,
        links: &Links,
    ) -> Result<Baseline, Refusal> {
        let people = self.first_sightings(sightings, links);
        let Some(&(earliest, _)) = people.first() else {
            return Err(Refusal::NobodySeen {
                among: self.among.clone(),
            });
        };
        let experiment = self.experiment();
        let own = ledger_of(&people);
        let keys: Vec<PersonKey> = people.iter().map(|&(_, key)| key).collect();
        let matches = Matches::find(&experiment, &own, &keys, links, feeds);
        let ledger = own.with(&experiment.observed, matches);

        let nobody = RoaringBitmap::new();
        let slice = Slice {
            kpis: vec![self.name.clone()],
            ..Slice::default()
        };
        let study = Study::new(&experiment, &ledger, &nobody, &slice, self.now);
        let no_data = || Refusal::NoBaseline {
            kpi: self.name.clone(),
        };
        let kpi = study.kpis().next().ok_or_else(no_data)?;
        let arms = outcomes::collect(&study.whole.counted(kpi), kpi);
        let limit = outcomes::cap(&arms, kpi).and_then(|cap| cap.value);
        let summary = arms[0].deciding(kpi, limit);
        let sample = summary
            .sample
            .filter(|_| summary.tally.converters > 0)
            .ok_or_else(no_data)?;
        if kpi.metric.is_per_participant()
            && self.among.is_none()
            && summary.tally.non_converters() == 0
        {
            return Err(Refusal::OnlyConvertersSeen {
                event: kpi.source.event.clone(),
            });
        }
        let stddev = match kpi.metric {
            Metric::Rate => None,
            _ => Some(
                sample
                    .stddev()
                    .filter(|&stddev| stddev > 0.0)
                    .ok_or_else(no_data)?,
            ),
        };
        let days = (self.now.epoch().abs_diff(earliest.epoch()))
            .div_ceil(DAY_SECONDS as u64)
            .max(1);
        Ok(Baseline {
            metric: kpi.metric,
            mean: sample.mean,
            stddev,
            people: people.len() as u64,
            days: days as u32,
            daily_participants: people.len() as f64 / days as f64,
        })
    }

    /// When each person was first seen, earliest first.
    fn first_sightings<'a>(
        &self,
        sightings: impl Iterator<Item = &'a EventRow>,
        links: &Links,
    ) -> Vec<(Timestamp, PersonKey)> {
        let period = self.start()..=self.now;
        let mut firsts = HashMap::<PersonKey, Timestamp>::default();
        for row in sightings {
            let time = row.time.timestamp();
            if period.contains(&time) {
                let person = links.of(row.person).map_or(row.person, |link| link.user);
                let first = firsts.entry(person).or_insert(time);
                *first = time.min(*first);
            }
        }
        let mut people: Vec<_> = firsts
            .into_iter()
            .map(|(person, time)| (time, person))
            .collect();
        people.sort_unstable();
        people
    }

    fn experiment(&self) -> Experiment {
        let alternatives = ["everyone", "nobody"].map(|name| name.parse().expect("a valid name"));
        let name = "baseline".parse().expect("a valid name");
        let mut definition = Definition::new(name, alternatives.into(), Zone::default());
        definition
            .kpis
            .insert(self.name.clone(), self.settings.clone());
        Experiment::new(definition, Origin::Live, self.now)
    }
}

/// Everyone is in control, under their place in the list.
fn ledger_of(people: &[(Timestamp, PersonKey)]) -> Ledger {
    let zone = Zone::default();
    let mut ledger = Ledger::default();
    for (id, &(time, _)) in (0..).zip(people) {
        if let Ok(moment) = zone.locate(WrittenTime::Instant(time)) {
            let exposure = Exposure {
                id,
                arm: Arm::CONTROL,
                moment,
                traits: Traits::default(),
            };
            ledger.add(&Fact::Exposure(exposure), Rank::LIVE);
        }
    }
    ledger.settle(&[]);
    ledger
}
