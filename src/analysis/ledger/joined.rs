//! A ledger with the log joined in: its participants are people, and its feeds have their tracked events.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::conversions::Conversions;
use super::{Ledger, Participant, Row};
use crate::analysis::join::Matches;
use crate::analysis::kpis_per_thread;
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
    /// A copy of this settled ledger of own facts, with the matches in it.
    pub fn with(&self, observed: &Observed, matches: Matches) -> Self {
        let mut ledger = Self {
            seats: self.seats.clone(),
            ..Self::default()
        };
        ledger.joined.linked_later = matches.linked_later;
        for (id, first) in matches.merged {
            ledger.merge(id, first);
        }

        let own_feeds = self.conversions.keys().chain(self.journal_rows.keys());
        let mut feeds = BTreeMap::new();
        for feed in own_feeds.copied().collect::<BTreeSet<_>>() {
            feeds.insert(feed, ledger.by_person(self.rows(feed)));
        }
        for matched in matches.feeds {
            let own = self.feed(observed, &matched.feed);
            let place = match own {
                Some(own) if matched.feed.filter.is_none() => own,
                _ => {
                    let place = ledger.add_feed(&matched.feed);
                    if let Some(own) = own.filter(|&own| self.has_feed(own)) {
                        feeds.insert(place, ledger.by_person(self.rows(own)));
                    }
                    place
                }
            };
            if matched.for_all && matched.feed.filter.is_none() {
                ledger.joined.kpis_for_all.push(matched.feed.event);
            }
            ledger.history.insert(place, matched.history);
            if let Some(own_rows) = feeds.get_mut(&place) {
                own_rows.expect_repeats();
            }
            if !matched.rows.is_empty() {
                feeds.entry(place).or_default().extend(matched.rows);
            }
        }

        let per_thread = kpis_per_thread(ledger.seats.id_limit().into());
        let unjoined: Vec<&mut Conversions> = feeds.values_mut().collect();
        unjoined
            .into_par_iter()
            .with_min_len(per_thread)
            .for_each(|feed| feed.join(&ledger.seats));
        ledger.conversions = feeds;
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

    /// The rows, each under its person's first id.
    fn by_person<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> Conversions {
        let mut conversions = Conversions::default();
        for row in rows {
            match self.joined.first_ids.get(&row.id) {
                Some(&first) => {
                    let is_later = self.joined.linked_later.contains(first);
                    conversions.push(row.moved_to(first, is_later));
                    conversions.expect_repeats();
                }
                None => conversions.push(*row),
            }
        }
        conversions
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
