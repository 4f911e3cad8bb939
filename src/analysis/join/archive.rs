//! An experiment's matches as facts of its own, so that its report outlives the log once it is archived.

use super::{FeedMatches, Matches};
use crate::analysis::ledger::packed::UnsortedRows;
use crate::analysis::ledger::{ALL_IDS, Row};
use crate::facts::manifest::ArchivedFeed;
use crate::model::fact::{Joined, JoinedPart};

impl Matches {
    /// The feeds that [`Self::facts`] name by their places.
    pub fn archived_feeds(&self) -> Vec<ArchivedFeed> {
        let archived = |matches: &FeedMatches| ArchivedFeed {
            event: matches.feed.event.clone(),
            filter: matches.feed.filter.clone(),
            for_all: matches.for_all,
        };
        self.feeds.iter().map(archived).collect()
    }

    pub fn facts(&self, mut visit: impl FnMut(Joined)) {
        for &(id, first) in &self.merged {
            visit(Joined::Merged { id, first });
        }
        for id in &self.linked_later {
            visit(Joined::LinkedLater(id));
        }
        for (feed, matches) in (0..).zip(&self.feeds) {
            let mut event = |part, row: &Row| {
                visit(Joined::Event {
                    feed,
                    part,
                    conversion: row.to_archive(),
                });
            };
            matches.rows.scan(ALL_IDS, |rows| {
                for row in rows {
                    if row.came_through_later_link() {
                        event(JoinedPart::ThroughLaterLink, row);
                    } else {
                        event(JoinedPart::Direct, row);
                    }
                }
            });
            matches.history.scan(ALL_IDS, |rows| {
                rows.iter().for_each(|row| event(JoinedPart::History, row));
            });
        }
    }
}

/// Matches that are being read back from their facts.
pub struct Unarchiving {
    matches: Matches,
    /// Each with its rows and its history.
    feeds: Vec<(ArchivedFeed, UnsortedRows, UnsortedRows)>,
}

impl Unarchiving {
    pub fn new(feeds: &[ArchivedFeed]) -> Self {
        let empty = |feed| (feed, UnsortedRows::default(), UnsortedRows::default());
        Self {
            matches: Matches::default(),
            feeds: feeds.iter().cloned().map(empty).collect(),
        }
    }

    pub fn add(&mut self, fact: &Joined) {
        match *fact {
            Joined::Merged { id, first } => self.matches.merged.push((id, first)),
            Joined::LinkedLater(id) => drop(self.matches.linked_later.insert(id)),
            Joined::Event {
                feed,
                part,
                conversion,
            } => {
                let Some((_, rows, history)) = self.feeds.get_mut(usize::from(feed)) else {
                    return;
                };
                let row = Row::archived(&conversion, part == JoinedPart::ThroughLaterLink);
                match part {
                    JoinedPart::History => history.push(&row),
                    JoinedPart::Direct | JoinedPart::ThroughLaterLink => rows.push(&row),
                }
            }
        }
    }

    /// The rows get the order that they had before they were stored by day.
    pub fn finish(mut self) -> Matches {
        for (archived, rows, history) in self.feeds {
            self.matches.feeds.push(FeedMatches {
                feed: archived.feed(),
                for_all: archived.for_all,
                rows: rows.into(),
                history: history.into(),
            });
        }
        self.matches
    }
}
