//! Joining the event log into a reading, and keeping the result until something changes.

use std::sync::Arc;

use super::following::{LiveJoin, LogToJoin, Wanted};
use super::{Ledgers, Reading};
use crate::analysis::join::archive::Unarchiving;
use crate::analysis::join::{self, Matches};
use crate::analysis::ledger::Ledger;
use crate::facts::block::Attributes;
use crate::facts::manifest::{self, Collection, Rank};
use crate::model::fact::Fact;
use crate::model::feed::Feed;
use crate::model::id::Revision;
use crate::model::limits;
use crate::model::name::ExperimentName;
use crate::model::person::PersonKey;
use crate::model::slice::Slice;
use crate::service::blocking;
use crate::service::error::Result;
use crate::service::log::LogState;
use crate::service::reader::{PersonKeys, Span, consistently, malformed};

/// What an experiment's cache keeps for the join.
#[derive(Default)]
pub(super) struct Joining {
    keys: PersonKeys,
    live: LiveJoin,
    /// The last join, with no ledger if it added nothing. It goes when the experiment's own facts change.
    last: Option<(Inputs, Option<Arc<Ledger>>)>,
}

/// All that a join depends on, beside the experiment's own facts.
#[derive(PartialEq)]
struct Inputs {
    revision: Revision,
    /// `None` if nothing is read from the log.
    wanted: Option<Wanted>,
    /// The log's, for each wanted feed and for the links.
    versions: Vec<u64>,
}

impl Joining {
    pub fn forget_result(&mut self) {
        self.last = None;
    }

    pub fn bytes(&self) -> usize {
        let joined = match &self.last {
            Some((inputs, Some(archived))) if inputs.wanted.is_none() => archived.bytes(),
            // A running experiment's joined ledger shares its pages with the join and its own ledger.
            _ => self.live.bytes(),
        };
        self.keys.bytes() + joined
    }
}

impl Inputs {
    fn of(reading: &Reading, log: &LogState) -> Self {
        let experiment = reading.experiment();
        let mut inputs = Self {
            revision: experiment.revision,
            wanted: None,
            versions: Vec::new(),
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
        let mut feeds = Vec::new();
        for feed in asked.iter().cloned().chain(unasked.take(limits::KPIS)) {
            let version = log.events_version(&feed.event);
            if version != 0 {
                feeds.push(feed);
                inputs.versions.push(version);
            }
        }
        inputs.versions.push(log.links_version());
        if inputs.versions != [0] {
            inputs.wanted = Some(Wanted { from, feeds, asked });
        }
        inputs
    }
}

impl Ledgers {
    /// Gives the reading its joined ledger, if the log adds anything.
    pub(super) async fn join(&self, cache: &mut Joining, mut reading: Reading) -> Result<Reading> {
        let log = self.log_to_join().await?;
        let inputs = Inputs::of(&reading, &log.state);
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

    /// The experiment's own facts as they are now, and what the log adds to them.
    pub async fn matches(&self, name: &ExperimentName) -> Result<(Reading, Matches)> {
        let read = || async {
            let (mut cached, reading) = self.try_read(name, &Slice::default()).await?;
            let log = self.log_to_join().await?;
            let inputs = Inputs::of(&reading, &log.state);
            cached.joining.forget_result();
            let found = self.find(&mut cached.joining, reading, &log, &inputs);
            let (reading, matches) = found.await?;
            self.resize(name, reading.own_ledger().bytes() + cached.joining.bytes());
            Ok((reading, matches))
        };
        self.forget_if_gone(name, consistently(read).await)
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

    /// In this order, an erasure that has reached the experiment is either among those read or complete
    /// in the log.
    async fn log_to_join(&self) -> Result<LogToJoin> {
        let new_keys = self.erasures.new_keys().await?;
        let state = self.log.state().await?;
        Ok(LogToJoin { state, new_keys })
    }

    async fn find(
        &self,
        cache: &mut Joining,
        reading: Reading,
        log: &LogToJoin,
        inputs: &Inputs,
    ) -> Result<(Reading, Matches)> {
        let Some(wanted) = &inputs.wanted else {
            cache.live = LiveJoin::default();
            let mut matches = Matches::default();
            if !reading.experiment().holds_client_ids() {
                matches = self.archived_matches(&reading).await?;
            }
            return Ok((reading, matches));
        };
        let reading = Arc::new(reading);
        let following = self.follow(&mut cache.live, &mut cache.keys, &reading, log, wanted);
        let matches = following.await?;
        let reading = Arc::into_inner(reading).expect("the join's work has ended");
        Ok((reading, matches))
    }

    async fn archived_matches(&self, reading: &Reading) -> Result<Matches> {
        let snapshot = &reading.state.snapshot;
        let live = Span::all(Rank::LIVE, manifest::Source::Live, &snapshot.manifest.live);
        let spans = live.filter(|span| span.partition.collection == Collection::Joined);
        let runs = self.reader.facts_at(snapshot, spans.collect()).await?;
        let mut matches = Unarchiving::new(&snapshot.manifest.archived_feeds);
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
            Ok(matches.finish())
        })
        .await
    }
}
