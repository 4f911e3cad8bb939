//! From one feed's tracked events to its participants' rows.

use super::persons::Persons;
use super::{DAY_SECONDS, FeedMatches};
use crate::analysis::ledger::{HISTORY_DAYS, Ledger, Row, drop_repeated_events};
use crate::model::event::{EventRow, EventTime};
use crate::model::experiment::Experiment;
use crate::model::feed::Feed;
use crate::model::time::{Day, Moment, WrittenTime, Zone};

pub fn find<'a>(
    experiment: &Experiment,
    own: &Ledger,
    persons: &Persons,
    feed: Feed,
    events: impl Iterator<Item = &'a EventRow>,
) -> FeedMatches {
    let zone = &experiment.definition.timezone;
    let instant = |time| zone.locate(WrittenTime::Instant(time)).ok();
    let created = instant(experiment.created_at).unwrap_or(Moment::UNDATED);
    let removed = experiment.observed.removed_kpis.get(&feed.event);
    let removed = removed.copied().and_then(instant);

    let mut for_all = false;
    let mut rows = Vec::new();
    let mut history = Vec::new();
    for event in events {
        let Some(owner) = persons.owner(event.person) else {
            continue;
        };
        let Some(moment) = moment(event.time, zone) else {
            continue;
        };
        if event.everywhere && removed.is_some_and(|removed| moment <= removed) {
            continue;
        }
        // Of an undated exposure, it is known only that it came before the experiment was stored.
        let delay = match moment.since(owner.exposure) {
            Some(seconds) if seconds >= -HISTORY_DAYS * DAY_SECONDS => seconds,
            None if moment >= created => 0,
            _ => continue,
        };
        let row = Row::tracked(owner.id, moment, event, owner.through_later_link);
        for_all |= event.everywhere && delay >= 0;
        // An earlier event may be what a later one repeats.
        if delay >= 0 || row.event.is_some() {
            rows.push(row);
        }
        // A treatment that wins more logins must not gain more history by them.
        if delay < 0 && !owner.through_later_link {
            history.push(row);
        }
    }
    drop_repeated_events(&mut rows);
    drop_repeated_events(&mut history);
    let conversions = own.feed(&experiment.observed, &feed);
    if !conversions.is_some_and(|conversions| own.has_feed(conversions)) {
        rows.retain(|row| {
            own.participant(row.id)
                .is_some_and(|participant| !row.is_before(participant.exposure))
        });
    }
    FeedMatches {
        feed,
        for_all,
        rows,
        history,
    }
}

/// When an event happened, by the days of an experiment's zone.
fn moment(time: EventTime, zone: &Zone) -> Option<Moment> {
    let written = match time {
        EventTime::Clocked(at) | EventTime::Given(at) => WrittenTime::Instant(at),
        EventTime::Local(clock) => WrittenTime::Local(clock.epoch()),
        EventTime::Date(midnight) => {
            WrittenTime::Date(Day::from_number(midnight.epoch() / DAY_SECONDS)?)
        }
    };
    zone.locate(written).ok()
}
