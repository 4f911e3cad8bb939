//! Reading what the join needs of the event log, and keeping its result until something changes.

use std::sync::Arc;

use super::{Ledgers, Reading};
use crate::analysis::join::{self, Links, Matches, Source};
use crate::analysis::ledger::Ledger;
use crate::facts::block::Attributes;
use crate::facts::manifest::{self, Collection, Rank};
use crate::model::event::EventRow;
use crate::model::fact::Fact;
use crate::model::feed::Feed;
use crate::model::id::Revision;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::model::person::PersonKey;
use crate::model::time::Timestamp;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::log::{LogState, Rows};
use crate::service::reader::{PersonKeys, Span, consistently, malformed};

/// What an experiment's cache keeps for the join.
#[derive(Default)]
pub(super) struct Joining {
    keys: PersonKeys,
    /// The events of the last join. While they are held, the log's cache keeps them for the next.
    events: Vec<Rows<EventRow>>,
    /// The last join, with no ledger if it added nothing. It goes when the experiment's own facts change.
    last: Option<(Inputs, Option<Arc<Ledger>>)>,
}

/// All that a join depends on, beside the experiment's own facts.
#[derive(PartialEq)]
struct Inputs {
    revision: Revision,
    /// `None` if nothing is read from the log.
    from: Option<Timestamp>,
    links_version: u64,
    feeds: Vec<FeedInput>,
}

#[derive(Clone, PartialEq)]
struct FeedInput {
    feed: Feed,
    is_unasked: bool,
    version: u64,
}

impl Joining {
    pub fn forget_result(&mut self) {
        self.last = None;
    }

    pub fn bytes(&self) -> usize {
        let ledger = self.last.as_ref().and_then(|(_, ledger)| ledger.as_ref());
        let events: usize = self.events.iter().map(Rows::len).sum();
        self.keys.bytes()
            + events * size_of::<EventRow>()
            + ledger.map_or(0, |ledger| ledger.bytes())
    }
}

impl Inputs {
    fn of(reading: &Reading, log: &LogState) -> Self {
        let experiment = reading.experiment();
        let mut inputs = Self {
            revision: experiment.revision,
            from: None,
            links_version: 0,
            feeds: Vec::new(),
        };
        if log.is_empty() || !experiment.holds_client_ids() {
            return inputs;
        }
        let Some(from) = join::earliest_time(experiment, reading.own_ledger()) else {
            return inputs;
        };
        let asked = join::feeds_read(experiment, reading.own_ledger());
        let for_all = log.names_for_all(from).into_iter().map(Feed::whole);
        let unasked = for_all.filter(|feed| !asked.contains(feed));
        for feed in asked.iter().cloned().chain(unasked.take(limits::KPIS)) {
            let version = log.events_version(&feed.event);
            if version != 0 {
                inputs.feeds.push(FeedInput {
                    is_unasked: !asked.contains(&feed),
                    feed,
                    version,
                });
            }
        }
        inputs.links_version = log.links_version();
        inputs.from = Some(from);
        inputs
    }
}

impl Ledgers {
    /// Gives the reading its joined ledger, if the log adds anything.
    pub(super) async fn join(&self, cache: &mut Joining, mut reading: Reading) -> Result<Reading> {
        let log = self.log.state().await?;
        let inputs = Inputs::of(&reading, &log);
        match &cache.last {
            Some((last, ledger)) if *last == inputs => reading.joined = ledger.clone(),
            _ => {
                cache.last = None;
                let matches;
                (reading, matches) = self.find(cache, reading, &log, &inputs).await?;
                if !matches.is_empty() {
                    reading = blocking(move || reading.with(matches)).await;
                }
                cache.last = Some((inputs, reading.joined.clone()));
            }
        }
        reading.exclude_whole_people();
        Ok(reading)
    }

    /// What the log adds to a reading now, worked out afresh.
    pub async fn matches(&self, reading: Reading) -> Result<(Reading, Matches)> {
        let log = self.log.state().await?;
        let inputs = Inputs::of(&reading, &log);
        self.find(&mut Joining::default(), reading, &log, &inputs)
            .await
    }

    /// The person key of each of an experiment's internal ids, as far as it has any.
    pub async fn person_keys(&self, name: &ExperimentName) -> Result<Arc<Vec<PersonKey>>> {
        let secret = self.log.secret().await?;
        let read = || async {
            let mut cached = self.lock(name).await;
            let snapshot = self.reader.snapshot(name, 0).await?;
            let keys = &mut cached.joining.keys;
            let keys = keys.advance(&self.reader, &secret, &snapshot).await?;
            let ledger = cached.shared.read().await.ledger.bytes();
            self.resize(name, ledger + cached.joining.bytes());
            Ok(keys)
        };
        self.forget_if_gone(name, consistently(read).await)
    }

    /// The links that hold in this state of the log.
    pub async fn links(&self, log: &LogState) -> Result<Arc<Links>> {
        let mut cached = self.links.lock().await;
        if let Some((version, links)) = &*cached
            && *version == log.links_version()
        {
            return Ok(links.clone());
        }
        let rows = self.log.links(log).await?;
        let links = Arc::new(blocking(move || Links::resolve(rows.iter())).await);
        *cached = Some((log.links_version(), links.clone()));
        Ok(links)
    }

    async fn find(
        &self,
        cache: &mut Joining,
        reading: Reading,
        log: &LogState,
        inputs: &Inputs,
    ) -> Result<(Reading, Matches)> {
        if !reading.experiment().holds_client_ids() {
            let matches = self.archived_matches(&reading).await?;
            return Ok((reading, matches));
        }
        let Some(from) = inputs.from else {
            return Ok((reading, Matches::default()));
        };
        let links = self.links(log).await?;
        if links.is_empty() && inputs.feeds.is_empty() {
            return Ok((reading, Matches::default()));
        }
        let secret = self.log.secret().await?;
        let snapshot = &reading.state.snapshot;
        let keys = cache.keys.advance(&self.reader, &secret, snapshot).await?;
        let mut feeds = Vec::new();
        for input in &inputs.feeds {
            let rows = self.log.events(log, &input.feed, from).await?;
            let claims = self.log.claims(log, &input.feed, from).await?;
            feeds.push((input.clone(), rows, claims));
        }
        cache.events = feeds.iter().map(|(_, rows, _)| rows.clone()).collect();
        let found = blocking(move || {
            let sources = feeds.iter().map(|(input, rows, claims)| Source {
                feed: input.feed.clone(),
                is_unasked: input.is_unasked,
                chunks: rows.chunks().collect(),
                claims: claims.chunks().collect(),
            });
            let own = reading.own_ledger();
            let matches =
                Matches::find(reading.experiment(), own, &keys, &links, sources.collect());
            (reading, matches)
        });
        Ok(found.await)
    }

    async fn archived_matches(&self, reading: &Reading) -> Result<Matches> {
        let snapshot = &reading.state.snapshot;
        let live = Span::all(Rank::LIVE, manifest::Source::Live, &snapshot.manifest.live);
        let spans = live.filter(|span| span.partition.collection == Collection::Joined);
        let runs = self.reader.facts_at(snapshot, spans.collect()).await?;
        let mut matches = Matches::of_archived_feeds(&snapshot.manifest.archived_feeds);
        let experiment = snapshot.experiment.clone();
        blocking(move || {
            for run in runs {
                let visited = run.visit(&experiment, Attributes::Skip, |fact| {
                    if let Fact::Joined(fact) = fact {
                        matches.add(fact);
                    }
                });
                visited.map_err(|run| malformed(&experiment, run))?;
            }
            matches.sort();
            Ok(matches)
        })
        .await
    }
}
