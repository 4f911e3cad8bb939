//! The join: which of the log's events and links belong to an experiment's participants.
//!
//! It starts over from the facts each time, so the order in which they came makes no difference: an
//! order may arrive before its exposure, a link after both, and the KPI may be defined last.

pub mod archive;
mod events;
mod links;
mod persons;
pub mod projection;
#[cfg(test)]
mod tests;

use roaring::RoaringBitmap;

pub use self::links::Links;
use self::persons::Persons;
use super::ledger::{HISTORY_DAYS, Ledger, Row};
use crate::model::event::{Claim, EventRow};
use crate::model::experiment::Experiment;
use crate::model::feed::Feed;
use crate::model::name::KpiName;
use crate::model::person::PersonKey;
use crate::model::time::Timestamp;

const DAY_SECONDS: i64 = 86_400;

/// What the log adds to one experiment. A person goes by the internal id of their first exposure.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Matches {
    /// Each participant who is the same person as an earlier one, with that one's id.
    pub merged: Vec<(u32, u32)>,
    /// Those who have a link that was not known at their exposure.
    pub linked_later: RoaringBitmap,
    pub feeds: Vec<FeedMatches>,
}

/// The participants' tracked events of one feed.
#[derive(Debug, Clone, PartialEq)]
pub struct FeedMatches {
    pub feed: Feed,
    /// One of them was a conversion for `_all` experiments, which makes the event a KPI.
    pub for_all: bool,
    /// Those from the exposure on, one for each event id. Where the experiment has conversions of that
    /// name too, earlier ones with an event id are among them, to displace a conversion that repeats one.
    pub rows: Vec<Row>,
    /// See [`Ledger::history`].
    pub history: Vec<Row>,
}

/// A feed as the log has it.
pub struct Source<'a> {
    pub feed: Feed,
    /// No KPI reads it, so it counts only if a participant has a conversion for `_all` experiments in it.
    pub is_unasked: bool,
    pub chunks: Vec<&'a [EventRow]>,
    pub claims: Vec<&'a [Claim]>,
}

impl Matches {
    /// `own` has the experiment's own facts, and `keys` the person key of each internal id.
    pub fn find(
        experiment: &Experiment,
        own: &Ledger,
        keys: &[PersonKey],
        links: &Links,
        sources: Vec<Source>,
    ) -> Self {
        let persons = Persons::new(experiment, own, keys, links, !sources.is_empty());
        let mut feeds = Vec::new();
        for source in sources {
            let matches = events::find(experiment, own, &persons, &source);
            // A condition that nothing meets must still be told from the whole feed.
            let says_nothing = matches.rows.is_empty()
                && matches.history.is_empty()
                && matches.feed.filter.is_none();
            if !says_nothing && (matches.for_all || !source.is_unasked) {
                feeds.push(matches);
            }
        }
        Self {
            merged: persons.merged,
            linked_later: persons.linked_later,
            feeds,
        }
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
    // One more day covers any time zone.
    let history = (HISTORY_DAYS + 1) * DAY_SECONDS;
    Some(Timestamp::from_epoch(starts.min()? - history))
}
