//! A ledger with the log joined in: its participants are people, and its feeds have their tracked events.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::{Ledger, Participant, Row};
use crate::analysis::join::Matches;
use crate::model::experiment::Observed;
use crate::model::feed::{Feed, FeedId};
use crate::model::name::KpiName;

/// The first place that no observed KPI can have.
const FIRST_FURTHER_FEED: u16 = 256;

/// What a ledger knows from the join, beyond its rows. It is empty in a ledger of own facts.
#[derive(Debug, Clone, Default)]
pub(super) struct Joined {
    /// The feeds that are not the whole of an observed KPI's.
    pub further_feeds: Vec<Feed>,
    kpis_for_all: Vec<KpiName>,
    /// From each later id of a person to their first.
    first_ids: HashMap<u32, u32>,
    absorbed: Vec<(u32, Participant)>,
    saw_several: RoaringBitmap,
    linked_later: RoaringBitmap,
}

impl Joined {
    pub fn further_feed(&self, feed: &Feed) -> Option<FeedId> {
        let place = self.further_feeds.iter().position(|own| own == feed)?;
        Some(FeedId(FIRST_FURTHER_FEED + place as u16))
    }
}

impl Ledger {
    /// A copy of this settled ledger of own facts, with the matches in it. It shares their pages, so it
    /// takes time only for the participants who are merged.
    pub fn with(&self, observed: &Observed, matches: Matches) -> Self {
        let mut ledger = Self {
            seats: self.seats.clone(),
            ..Self::default()
        };
        ledger.joined.linked_later = matches.linked_later;
        for (id, first) in matches.merged {
            ledger.merge(id, first);
        }

        let joined = &ledger.joined;
        let mut absorbed: Vec<u32> = joined.absorbed.iter().map(|&(id, _)| id).collect();
        absorbed.sort_unstable();
        let moved = |row: &Row| {
            let first = joined.first_ids[&row.id];
            row.moved_to(first, joined.linked_later.contains(first))
        };
        for (&feed, own) in &self.conversions {
            let by_person = own.with_rows_moved(&absorbed, moved, ledger.seats.pages());
            ledger.conversions.insert(feed, by_person);
        }

        let by_person = ledger.conversions.clone();
        for matched in matches.feeds {
            let own = self.feed(observed, &matched.feed);
            let place = match own {
                Some(own) if matched.feed.filter.is_none() => own,
                _ => {
                    let place = ledger.add_feed(&matched.feed);
                    if let Some(own) = own.and_then(|own| by_person.get(&own)) {
                        ledger.conversions.insert(place, own.clone());
                    }
                    place
                }
            };
            if matched.for_all && matched.feed.filter.is_none() {
                ledger.joined.kpis_for_all.push(matched.feed.event);
            }
            ledger.history.insert(place, matched.history);
            if !matched.rows.is_empty() {
                ledger.conversions.entry(place).or_default().tracked = matched.rows;
            }
        }
        ledger
    }

    /// A person stays in the alternative of their first exposure. Leaving out those who saw several
    /// would select on a login, which a treatment can cause.
    fn merge(&mut self, id: u32, first: u32) {
        let (Some(later), Some(earlier)) = (self.participant(id), self.participant(first)) else {
            return;
        };
        if later.arm != earlier.arm {
            self.joined.saw_several.insert(first);
        }
        self.joined.first_ids.insert(id, first);
        self.joined.absorbed.push((id, later));
        self.seats.vacate(id);
    }

    fn add_feed(&mut self, feed: &Feed) -> FeedId {
        let place = FIRST_FURTHER_FEED + self.joined.further_feeds.len() as u16;
        self.joined.further_feeds.push(feed.clone());
        FeedId(place)
    }

    /// The id that a report knows this one's person by.
    pub fn first_id(&self, id: u32) -> u32 {
        self.joined.first_ids.get(&id).copied().unwrap_or(id)
    }

    /// The participations that do not count, because their person had an earlier one.
    pub fn absorbed(&self) -> &[(u32, Participant)] {
        &self.joined.absorbed
    }

    /// The participants who were also put in another alternative, under another id.
    pub fn saw_several(&self) -> &RoaringBitmap {
        &self.joined.saw_several
    }

    /// The participants who have a link that was not known at their exposure.
    pub fn linked_later(&self) -> &RoaringBitmap {
        &self.joined.linked_later
    }

    /// The KPIs that came with participants' conversions for `_all` experiments.
    pub fn kpis_for_all(&self) -> &[KpiName] {
        &self.joined.kpis_for_all
    }
}
