//! The join: which of the log's events and links belong to an experiment's participants.
//!
//! It keeps every event that it is given, and works a person out anew from all of theirs whenever anything
//! touches them. So the order of arrival makes no difference: an order may arrive before its exposure, a
//! link after both, and the KPI may be defined last.

pub mod archive;
mod aside;
mod events;
mod feed;
mod index;
#[cfg(test)]
mod laws;
mod links;
mod persons;
pub mod projection;
#[cfg(test)]
mod tests;

use roaring::RoaringBitmap;

pub use self::events::Rules;
pub use self::feed::FeedJoin;
pub use self::links::Links;
pub use self::persons::{Identities, Persons};
use super::ledger::packed::PackedRows;
use super::ledger::{LOOKBACK_DAYS, Ledger};
use crate::model::event::EventRow;
use crate::model::experiment::Experiment;
use crate::model::feed::Feed;
use crate::model::name::KpiName;
use crate::model::person::PersonKey;
use crate::model::time::{DAY_SECONDS, Timestamp};

/// What the log adds to one experiment. A person goes by the internal id of their first exposure.
#[derive(Debug, Clone, Default)]
pub struct Matches {
    /// Each participant who is the same person as an earlier one, with that one's id.
    pub merged: Vec<(u32, u32)>,
    /// Those who have a link that was not known at their exposure.
    pub linked_later: RoaringBitmap,
    pub feeds: Vec<FeedMatches>,
}

/// The participants' tracked events of one feed.
#[derive(Debug, Clone)]
pub struct FeedMatches {
    pub feed: Feed,
    /// One of them was a conversion for `_all` experiments, which makes the event a KPI.
    pub for_all: bool,
    /// Those from the exposure on, one for each event id. Where the experiment has conversions of that
    /// name too, earlier ones with an event id are among them, to displace a conversion that repeats one.
    pub rows: PackedRows,
    /// See [`Ledger::history`].
    pub history: PackedRows,
}

impl Matches {
    /// What settled joins have found. A feed that is not `asked` for by any KPI counts only if a
    /// participant has a conversion for `_all` experiments in it.
    pub fn of<'a>(
        persons: &Persons,
        feeds: impl Iterator<Item = &'a FeedJoin>,
        asked: &[Feed],
    ) -> Self {
        let counts = |matches: &FeedMatches| {
            // A condition that nothing meets must still be told from the whole feed.
            let says_nothing = matches.rows.is_empty()
                && matches.history.is_empty()
                && matches.feed.filter.is_none();
            !says_nothing && (matches.for_all || asked.contains(&matches.feed))
        };
        let merged = persons.merged.iter();
        Self {
            merged: merged.map(|(&id, &first)| (id, first)).collect(),
            linked_later: persons.linked_later.clone(),
            feeds: feeds.map(FeedJoin::matches).filter(counts).collect(),
        }
    }

    /// Joins each feed's events at once. `own` has the experiment's own facts, and `keys` the person key
    /// of each internal id.
    pub fn find(
        experiment: &Experiment,
        own: &Ledger,
        keys: &[PersonKey],
        links: &Links,
        feeds: Vec<(Feed, Vec<&[EventRow]>)>,
    ) -> Self {
        let identities = Identities {
            zone: &experiment.definition.timezone,
            own,
            keys,
            links,
        };
        let mut persons = Persons::default();
        persons.update(identities, &[]);
        let mut asked = Vec::new();
        let mut joins = Vec::new();
        for (feed, chunks) in feeds {
            let mut join = FeedJoin::new(Rules::new(experiment, own, feed.clone()));
            for events in chunks {
                join.add(&join.rules().place(&persons, keys, events, &[]));
            }
            join.settle(&persons, identities);
            joins.push(join);
            asked.push(feed);
        }
        Self::of(&persons, joins.iter(), &asked)
    }

    pub fn is_empty(&self) -> bool {
        self.merged.is_empty() && self.linked_later.is_empty() && self.feeds.is_empty()
    }
}

/// The KPIs that the definition names, and those that came with the experiment's own conversions.
pub fn kpi_names<'a>(experiment: &'a Experiment, own: &Ledger) -> Vec<&'a KpiName> {
    let observed = &experiment.observed;
    let mut names: Vec<&KpiName> = experiment.definition.kpis.keys().collect();
    for id in observed.kpi_ids().filter(|&id| own.has_feed(id.into())) {
        let name = &observed.kpi(id).name;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Every feed that those KPIs read, once.
pub fn feeds_read(experiment: &Experiment, own: &Ledger) -> Vec<Feed> {
    let mut feeds = Vec::new();
    for name in kpi_names(experiment, own) {
        for feed in experiment.definition.feeds(name).iter() {
            if !feeds.contains(feed) {
                feeds.push(feed.clone());
            }
        }
    }
    feeds
}

/// A time that no event of any use to the experiment is before, or `None` without participants.
pub fn earliest_time(experiment: &Experiment, own: &Ledger) -> Option<Timestamp> {
    let starts = own.daily_participants().map(|(day, ..)| match day {
        Some(day) => i64::from(day.number()) * DAY_SECONDS,
        None => experiment.created_at.epoch(),
    });
    let history = LOOKBACK_DAYS * DAY_SECONDS;
    Some(Timestamp::from_epoch(starts.min()? - history))
}
