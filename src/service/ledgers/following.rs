//! A running experiment's join, which is given only what is new in the log and in the experiment.

use std::sync::Arc;

use futures_util::future::try_join;
use parking_lot::Mutex;

use super::{Ledgers, Reading};
use crate::analysis::join::{FeedJoin, Identities, Links, Matches, Persons, Rules};
use crate::model::event::{Claim, EventRow};
use crate::model::feed::Feed;
use crate::model::person::{NewKeys, PersonKey};
use crate::model::time::{Timestamp, Zone};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::log::{Cursor, LogState};
use crate::service::reader::PersonKeys;

/// Each part is taken out while it changes, so one that fails or is cut short starts over.
#[derive(Default)]
pub(super) struct LiveJoin {
    /// `None` before the first update.
    basis: Option<Basis>,
    /// The links' count of changes at the last update.
    link_changes: usize,
    persons: Arc<Persons>,
    feeds: Vec<(FeedJoin, Cursor)>,
}

/// When any of this changes, the whole join starts over.
#[derive(PartialEq)]
struct Basis {
    zone: Zone,
    keys_lineage: u64,
    links_lineage: u64,
}

/// What to read of the log.
#[derive(PartialEq)]
pub(super) struct Wanted {
    pub from: Timestamp,
    pub feeds: Vec<Feed>,
    /// Those that a KPI reads. The others have conversions for `_all` experiments.
    pub asked: Vec<Feed>,
}

pub(super) struct LogToJoin {
    pub state: LogState,
    /// Those of the erasures that are under way.
    pub new_keys: NewKeys,
}

/// One state of all that says who the people are.
#[derive(Clone)]
struct People {
    reading: Arc<Reading>,
    keys: Arc<Vec<PersonKey>>,
    links: Arc<Links>,
    /// What `keys` and `links` have been given, and the events must be.
    new_keys: NewKeys,
}

impl People {
    fn identities(&self) -> Identities<'_> {
        Identities {
            zone: &self.reading.experiment().definition.timezone,
            own: self.reading.own_ledger(),
            keys: &self.keys,
            links: &self.links,
        }
    }
}

impl LiveJoin {
    pub fn bytes(&self) -> usize {
        let feeds = self.feeds.iter().map(|(feed, _)| feed.bytes());
        self.persons.bytes() + feeds.sum::<usize>()
    }

    /// Keeps only the feeds that have these rules.
    fn update_persons(mut self, basis: Basis, people: &People, rules: &[Rules]) -> Self {
        let relinked = people.links.changed_since(self.link_changes);
        let relinked = relinked.filter(|_| self.basis.as_ref() == Some(&basis));
        if relinked.is_none() {
            self = Self::default();
        }
        let persons = Arc::make_mut(&mut self.persons);
        let changes = persons.update(people.identities(), relinked.unwrap_or_default());
        self.feeds.retain(|(feed, _)| rules.contains(feed.rules()));
        for (feed, _) in &mut self.feeds {
            feed.note(&changes, &people.keys);
        }
        self.basis = Some(basis);
        self.link_changes = people.links.change_count();
        self
    }

    fn take_feed(&mut self, rules: Rules) -> (FeedJoin, Cursor) {
        let place = (self.feeds.iter()).position(|(feed, _)| *feed.rules() == rules);
        match place {
            Some(place) => self.feeds.remove(place),
            None => (FeedJoin::new(rules), Cursor::default()),
        }
    }
}

impl Ledgers {
    /// Brings the join up to the reading and the log.
    pub(super) async fn follow(
        &self,
        join: &mut LiveJoin,
        keys: &mut PersonKeys,
        reading: &Arc<Reading>,
        log: &LogToJoin,
        wanted: &Wanted,
    ) -> Result<Matches> {
        let secret = self.log.secret().await?;
        let advancing = keys.advance(&self.reader, &secret, &reading.state.snapshot);
        let (by_id, (links, mut links_lineage)) =
            try_join(advancing, self.links_with_lineage(&log.state)).await?;
        // An erasure that began after the reading may have reached the log by now.
        self.reader.check_keys(&reading.state.snapshot).await?;
        let mut people = People {
            reading: reading.clone(),
            keys: by_id,
            links,
            new_keys: NewKeys::default(),
        };
        if let Some(erased) = self.as_erased(&people, log).await? {
            people = erased;
            links_lineage = rand::random();
        }
        let experiment = reading.experiment();
        let basis = Basis {
            zone: experiment.definition.timezone.clone(),
            keys_lineage: keys.lineage(),
            links_lineage,
        };
        let rules = |feed: &Feed| Rules::new(experiment, reading.own_ledger(), feed.clone());
        let rules: Vec<_> = wanted.feeds.iter().map(rules).collect();

        let (earlier, now, kept) = (std::mem::take(join), people.clone(), rules.clone());
        *join = blocking(move || earlier.update_persons(basis, &now, &kept)).await;
        for rules in rules {
            let earlier = join.take_feed(rules.clone());
            let follow =
                |feed| self.follow_feed(feed, &join.persons, &people, &log.state, wanted.from);
            // A rewrite of the log may concern every feed, and each must not cost the reader another try.
            let followed = match follow(earlier).await {
                Err(Error::Moved) => follow((FeedJoin::new(rules), Cursor::default())).await?,
                followed => followed?,
            };
            join.feeds.push(followed);
        }
        let feeds = join.feeds.iter().map(|(feed, _)| feed);
        Ok(Matches::of(&join.persons, feeds, &wanted.asked))
    }

    /// The people as they will be once the erasures under way are complete, if any concerns them. The
    /// links are then read anew, and are no other experiment's.
    async fn as_erased(&self, people: &People, log: &LogToJoin) -> Result<Option<People>> {
        let (keys, new_keys) = (people.keys.clone(), log.new_keys.clone());
        if new_keys.is_empty() || !blocking(move || new_keys.concern(&keys)).await {
            return Ok(None);
        }
        let mut rows = self.log.links(&log.state, &mut Cursor::default()).await?;
        let (people, new_keys) = (people.clone(), log.new_keys.clone());
        let erased = blocking(move || {
            for link in &mut rows {
                *link = new_keys.apply_to_link(*link);
            }
            let mut links = Links::default();
            links.extend(&rows);
            let keys = people.keys.iter().map(|&key| new_keys.apply(key));
            People {
                keys: Arc::new(keys.collect()),
                links: Arc::new(links),
                reading: people.reading,
                new_keys,
            }
        });
        Ok(Some(erased.await))
    }

    async fn follow_feed(
        &self,
        (feed, mut cursor): (FeedJoin, Cursor),
        persons: &Arc<Persons>,
        people: &People,
        log: &LogState,
        from: Timestamp,
    ) -> Result<(FeedJoin, Cursor)> {
        let rules = feed.rules().clone();
        let source = rules.feed.clone();
        let feed = Arc::new(Mutex::new(feed));
        let add = {
            let (feed, persons, keys) = (feed.clone(), persons.clone(), people.keys.clone());
            let new_keys = people.new_keys.clone();
            move |mut events: Vec<EventRow>, mut claims: Vec<Claim>| {
                if !new_keys.is_empty() {
                    let claimed = claims.iter_mut().map(|claim| &mut claim.row);
                    for row in events.iter_mut().chain(claimed) {
                        row.person = new_keys.apply(row.person);
                    }
                }
                let placed = rules.place(&persons, &keys, &events, &claims);
                feed.lock().add(&placed);
            }
        };
        (self.log.follow_events(log, &source, from, &mut cursor, add)).await?;

        let feed = Arc::into_inner(feed).expect("the log has dropped its visitor");
        let (mut feed, persons, people) = (feed.into_inner(), persons.clone(), people.clone());
        let settled = blocking(move || {
            feed.settle(&persons, people.identities());
            feed
        });
        Ok((settled.await, cursor))
    }
}
