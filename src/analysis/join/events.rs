//! From one feed's tracked events to its participants' rows.

use foldhash::HashSet;
use rayon::prelude::*;

use super::persons::Persons;
use super::{DAY_SECONDS, FeedMatches, Source};
use crate::analysis::ledger::{HISTORY_DAYS, Ledger, Row, drop_repeated_events};
use crate::model::event::{Claim, EventRow, EventTime};
use crate::model::experiment::Experiment;
use crate::model::fact::EventHash;
use crate::model::time::{Day, Moment, WrittenTime, Zone};

/// Fewer events stay on the caller's thread, where they wait for no other report.
const PARALLEL_EVENTS: usize = 200_000;
/// In every zone, a day begins on a quarter of an hour.
const QUARTER_SECONDS: i64 = 900;

/// The rows that some events gave, with their repeats.
#[derive(Default)]
struct Found {
    for_all: bool,
    rows: Vec<Row>,
    history: Vec<Row>,
}

struct Finder<'a> {
    persons: &'a Persons,
    zone: &'a Zone,
    /// Of an undated exposure, it is known only that it came before the experiment was stored.
    created: Moment,
    /// Conversions for `_all` experiments until then went with the removal of their KPI.
    removed: Option<Moment>,
}

pub fn find(
    experiment: &Experiment,
    own: &Ledger,
    persons: &Persons,
    source: &Source,
) -> FeedMatches {
    let Source { feed, chunks, .. } = source;
    let zone = &experiment.definition.timezone;
    let instant = |time| zone.locate(WrittenTime::Instant(time)).ok();
    let removed = experiment.observed.removed_kpis.get(&feed.event);
    let finder = Finder {
        persons,
        zone,
        created: instant(experiment.created_at).unwrap_or(Moment::UNDATED),
        removed: removed.copied().and_then(instant),
    };
    let is_large = chunks.iter().map(|chunk| chunk.len()).sum::<usize>() >= PARALLEL_EVENTS;
    let found: Vec<Found> = (chunks.par_iter())
        .with_min_len(if is_large { 1 } else { usize::MAX })
        .map(|chunk| finder.find(chunk))
        .collect();

    let mut matches = FeedMatches {
        for_all: found.iter().any(|some| some.for_all),
        rows: Vec::with_capacity(found.iter().map(|some| some.rows.len()).sum()),
        history: Vec::with_capacity(found.iter().map(|some| some.history.len()).sum()),
        feed: feed.clone(),
    };
    for some in found {
        matches.rows.extend(some.rows);
        matches.history.extend(some.history);
    }
    let refuted = finder.refuted(&source.claims);
    for rows in [&mut matches.rows, &mut matches.history] {
        if !refuted.is_empty() {
            rows.retain(|row| !refuted.contains(&(row.id, row.event)));
        }
        if is_large {
            rows.par_sort_unstable_by_key(|row| row.id);
        } else {
            rows.sort_unstable_by_key(|row| row.id);
        }
        drop_repeated_events(rows);
    }
    let conversions = own.feed(&experiment.observed, &matches.feed);
    if !conversions.is_some_and(|conversions| own.has_feed(conversions)) {
        matches.rows.retain(|row| {
            own.participant(row.id)
                .is_some_and(|participant| !row.is_before(participant.exposure))
        });
    }
    matches
}

impl Finder<'_> {
    /// Each person's event ids that fail the feed's condition, by the claim that would count first.
    fn refuted(&self, claims: &[&[Claim]]) -> HashSet<(u32, Option<EventHash>)> {
        let mut rows = Vec::new();
        let mut last_quarter = None;
        for claim in claims.iter().copied().flatten() {
            if let Some(owner) = self.persons.owner(claim.row.person)
                && let Some(moment) = self.moment(claim.row.time, &mut last_quarter)
            {
                rows.push((
                    Row::tracked(owner.id, moment, &claim.row, false),
                    claim.meets,
                ));
            }
        }
        rows.sort_unstable_by(|(row, meets), (other, other_meets)| {
            row.order(other).then(meets.cmp(other_meets))
        });
        rows.dedup_by_key(|(row, _)| (row.id, row.event));
        let failing = rows.into_iter().filter(|(_, meets)| !meets);
        failing.map(|(row, _)| (row.id, row.event)).collect()
    }

    fn find(&self, events: &[EventRow]) -> Found {
        // In a loop of their own, the lookups wait for memory together.
        let owners: Vec<_> = (events.iter())
            .map(|event| self.persons.owner(event.person))
            .collect();
        let mut found = Found::default();
        let mut last_quarter = None;
        for (event, owner) in events.iter().zip(owners) {
            let Some(owner) = owner else { continue };
            let Some(moment) = self.moment(event.time, &mut last_quarter) else {
                continue;
            };
            if event.everywhere && self.removed.is_some_and(|removed| moment <= removed) {
                continue;
            }
            let delay = match moment.since(owner.exposure) {
                Some(seconds) if seconds >= -HISTORY_DAYS * DAY_SECONDS => seconds,
                None if moment >= self.created => 0,
                _ => continue,
            };
            let row = Row::tracked(owner.id, moment, event, owner.through_later_link);
            found.for_all |= event.everywhere && delay >= 0;
            // An earlier event may be what a later one repeats.
            if delay >= 0 || row.event.is_some() {
                found.rows.push(row);
            }
            // A treatment that wins more logins must not gain more history by them.
            if delay < 0 && !owner.through_later_link {
                found.history.push(row);
            }
        }
        found
    }

    /// When an event happened, by the days of the experiment's zone. Events come in runs that are close in
    /// time, so `last_quarter` keeps the day of the one before.
    fn moment(&self, time: EventTime, last_quarter: &mut Option<(i64, Day)>) -> Option<Moment> {
        let instant = match time {
            EventTime::Clocked(at) | EventTime::Given(at) => at,
            EventTime::Local(clock) => {
                return self.zone.locate(WrittenTime::Local(clock.epoch())).ok();
            }
            EventTime::Date(midnight) => return midnight.utc_day().map(Moment::on),
        };
        let quarter = instant.epoch() / QUARTER_SECONDS;
        let day = match *last_quarter {
            Some((last, day)) if last == quarter => day,
            _ => self
                .zone
                .locate(WrittenTime::Instant(instant))
                .ok()?
                .day()?,
        };
        *last_quarter = Some((quarter, day));
        Some(Moment::from_parts(
            Some(day),
            instant.epoch().try_into().ok(),
        ))
    }
}
