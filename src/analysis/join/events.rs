//! The rules for one feed's tracked events: when each happened, and which of a person's count.

use super::Persons;
use super::aside::Kind;
use crate::analysis::ledger::{HISTORY_DAYS, Ledger, Row, drop_repeated_events};
use crate::model::event::{Claim, EventRow, EventTime};
use crate::model::experiment::Experiment;
use crate::model::feed::Feed;
use crate::model::person::PersonKey;
use crate::model::time::{DAY_SECONDS, Day, Moment, WrittenTime, Zone};

/// In every zone, a day begins on a quarter of an hour.
const QUARTER_SECONDS: i64 = 900;

/// All that a feed's join takes from the experiment, beside who its people are.
#[derive(Debug, Clone, PartialEq)]
pub struct Rules {
    pub feed: Feed,
    zone: Zone,
    /// Of an undated exposure, it is known only that it came before the experiment was stored.
    created: Moment,
    /// Conversions for `_all` experiments until then went with the removal of their KPI.
    removed: Option<Moment>,
    /// The experiment has conversions of that name, which may repeat an event from before the exposure.
    keeps_early: bool,
}

/// Some events as rows, each on its way to where the join keeps it.
#[derive(Default)]
pub struct Placed {
    /// Under the internal id of a person who has no other.
    pub(super) by_id: Vec<Row>,
    pub(super) aside: Vec<(PersonKey, Kind, Row)>,
}

/// What one person's events come to.
#[derive(Default)]
pub(super) struct Selection {
    pub rows: Vec<Row>,
    pub history: Vec<Row>,
    pub for_all: bool,
    /// Each with whether it meets the feed's condition.
    claims: Vec<(Row, bool)>,
}

impl Selection {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.history.clear();
        self.claims.clear();
        self.for_all = false;
    }

    /// Drops the events whose ids fail the feed's condition, by the claim that would count first.
    fn drop_refuted(&mut self) {
        let claims = &mut self.claims;
        claims.sort_unstable_by(|(row, meets), (other, other_meets)| {
            row.order(other).then(meets.cmp(other_meets))
        });
        claims.dedup_by_key(|(row, _)| row.event);
        claims.retain(|(_, meets)| !meets);
        let stands = |row: &Row| {
            let refutation = claims.binary_search_by_key(&row.event, |(claim, _)| claim.event);
            refutation.is_err()
        };
        self.rows.retain(stands);
        self.history.retain(stands);
    }
}

impl Rules {
    pub fn new(experiment: &Experiment, own: &Ledger, feed: Feed) -> Self {
        let zone = &experiment.definition.timezone;
        let instant = |time| zone.locate(WrittenTime::Instant(time)).ok();
        let removed = experiment.observed.removed_kpis.get(&feed.event);
        let conversions = own.feed(&experiment.observed, &feed);
        Self {
            zone: zone.clone(),
            created: instant(experiment.created_at).unwrap_or(Moment::UNDATED),
            removed: removed.copied().and_then(instant),
            keeps_early: conversions.is_some_and(|conversions| own.has_feed(conversions)),
            feed,
        }
    }

    /// It changes nothing, so several threads can each place some. `keys` are by internal id.
    pub fn place(
        &self,
        persons: &Persons,
        keys: &[PersonKey],
        events: &[EventRow],
        claims: &[Claim],
    ) -> Placed {
        let people: Vec<_> = events.iter().map(|event| event.person).collect();
        let mut placed = Placed::default();
        placed.by_id.reserve(events.len());
        let mut last_quarter = None;
        for (event, id) in events.iter().zip(persons.unlinked_ids(keys, &people)) {
            let Some(moment) = self.moment(event.time, &mut last_quarter) else {
                continue;
            };
            let row = Row::tracked(id.unwrap_or(0), moment, event, false);
            if event.everywhere {
                if self.removed.is_none_or(|removed| moment > removed) {
                    placed.aside.push((event.person, Kind::EventForAll, row));
                }
            } else if id.is_some() {
                placed.by_id.push(row);
            } else {
                placed.aside.push((event.person, Kind::Event, row));
            }
        }
        for Claim { row: event, meets } in claims {
            if let Some(moment) = self.moment(event.time, &mut last_quarter) {
                let kind = if *meets { Kind::Meets } else { Kind::Fails };
                let row = Row::tracked(0, moment, event, false);
                placed.aside.push((event.person, kind, row));
            }
        }
        placed
    }

    /// Adds one of a person's rows to their selection. Says whether it is an event in time to be of use.
    #[inline]
    pub(super) fn offer(&self, to: &mut Selection, exposure: Moment, kind: Kind, row: Row) -> bool {
        if matches!(kind, Kind::Meets | Kind::Fails) {
            to.claims.push((row, kind == Kind::Meets));
            return false;
        }
        let delay = match row.moment.since(exposure) {
            Some(seconds) if seconds >= -HISTORY_DAYS * DAY_SECONDS => seconds,
            None if row.moment >= self.created => 0,
            _ => return false,
        };
        to.for_all |= kind == Kind::EventForAll && delay >= 0;
        // An earlier event may be what a later one repeats.
        if delay >= 0 || row.event.is_some() {
            to.rows.push(row);
        }
        // A treatment that wins more logins must not gain more history by them.
        if delay < 0 && !row.came_through_later_link() {
            to.history.push(row);
        }
        true
    }

    /// Leaves what counts of all that was offered. Says whether that is each event in time, once and as it came.
    pub(super) fn settle(&self, selection: &mut Selection, exposure: Moment) -> bool {
        let offered = selection.rows.len() + selection.history.len();
        if !selection.claims.is_empty() {
            selection.drop_refuted();
        }
        let Selection { rows, history, .. } = selection;
        drop_repeated_events(rows);
        drop_repeated_events(history);
        let is_whole = rows.len() + history.len() == offered;
        let is_early = |row: &Row| row.event.is_some() && row.is_before(exposure);
        if self.keeps_early {
            return is_whole && !rows.iter().any(is_early);
        }
        rows.retain(|row| !is_early(row));
        is_whole
    }

    /// When an event happened, by the days of the experiment's zone. Events come in runs that are close in
    /// time, so `last_quarter` keeps the day of the one before.
    fn moment(&self, time: EventTime, last_quarter: &mut Option<(i64, Day)>) -> Option<Moment> {
        let (EventTime::Clocked(instant) | EventTime::Given(instant)) = time else {
            return time.locate(&self.zone);
        };
        let quarter = instant.epoch() / QUARTER_SECONDS;
        let day = match *last_quarter {
            Some((last, day)) if last == quarter => day,
            _ => time.locate(&self.zone)?.day()?,
        };
        *last_quarter = Some((quarter, day));
        Some(Moment::from_parts(
            Some(day),
            instant.epoch().try_into().ok(),
        ))
    }
}
