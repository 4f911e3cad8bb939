//! An experiment's matches as facts of its own, so that its report outlives the log once it is archived.

use super::{FeedMatches, Matches};
use crate::analysis::ledger::Row;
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
            for row in &matches.rows {
                if row.came_through_later_link() {
                    event(JoinedPart::ThroughLaterLink, row);
                } else {
                    event(JoinedPart::Direct, row);
                }
            }
            for row in &matches.history {
                event(JoinedPart::History, row);
            }
        }
    }

    /// The start of reading them back: [`Self::add`] each fact, and then [`Self::sort`].
    pub fn of_archived_feeds(feeds: &[ArchivedFeed]) -> Self {
        let empty = |archived: &ArchivedFeed| FeedMatches {
            feed: archived.feed(),
            for_all: archived.for_all,
            rows: Vec::new(),
            history: Vec::new(),
        };
        Self {
            feeds: feeds.iter().map(empty).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, fact: &Joined) {
        match *fact {
            Joined::Merged { id, first } => self.merged.push((id, first)),
            Joined::LinkedLater(id) => drop(self.linked_later.insert(id)),
            Joined::Event {
                feed,
                part,
                conversion,
            } => {
                let Some(matches) = self.feeds.get_mut(usize::from(feed)) else {
                    return;
                };
                let row = Row::archived(&conversion, part == JoinedPart::ThroughLaterLink);
                match part {
                    JoinedPart::History => matches.history.push(row),
                    JoinedPart::Direct | JoinedPart::ThroughLaterLink => matches.rows.push(row),
                }
            }
        }
    }

    /// Gives the rows the order that they had before they were stored by day.
    pub fn sort(&mut self) {
        for matches in &mut self.feeds {
            matches.rows.sort_unstable_by(Row::order);
            matches.history.sort_unstable_by(Row::order);
        }
    }
}
