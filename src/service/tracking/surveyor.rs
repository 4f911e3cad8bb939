//! Looks clients up in many experiments at once. A node has one survey under way, and the requests that
//! wait meanwhile share the next.
//!
//! The node keeps each experiment's document. The call that reads the clients also brings the documents that
//! have changed, so only an experiment that is new to the survey takes a second round trip.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Refusal;
use super::survey::{Findings, Survey};
use crate::model::experiment::Experiment;
use crate::model::name::{ClientId, ExperimentName};
use crate::service::catalog::{Catalog, FRESH};
use crate::store::{Latest, Store, StoreError, Surveyed};

/// Bounds how long tracking waits behind a survey.
const MOST_REQUESTS: usize = 32;

pub struct Surveyor {
    store: Arc<dyn Store>,
    catalog: Catalog,
    waiting: Mutex<VecDeque<Asker>>,
    /// The survey that is under way holds it.
    known: tokio::sync::Mutex<Known>,
    /// A survey serves every thread that takes requests, and must not wait for one that is busy.
    background: Handle,
}

struct Asker {
    ids: Vec<ClientId>,
    trusted: bool,
    reply: oneshot::Sender<Result<Survey, Refusal>>,
}

#[derive(Default)]
struct Known {
    /// Every name, with its document unless that is unread, damaged or missing.
    experiments: BTreeMap<ExperimentName, Option<Arc<Experiment>>>,
    /// When a survey last took in every experiment, and [`Catalog::writes`] then.
    last_of_all: Option<(Instant, u64)>,
}

/// One survey, while it is under way.
struct Round<'a> {
    store: &'a dyn Store,
    known: &'a mut Known,
    ids: &'a [ClientId],
    read: BTreeSet<ExperimentName>,
    findings: Findings,
}

impl Surveyor {
    pub fn new(store: Arc<dyn Store>, catalog: Catalog) -> Arc<Self> {
        Arc::new(Self {
            store,
            catalog,
            waiting: Mutex::default(),
            known: tokio::sync::Mutex::default(),
            background: Handle::current(),
        })
    }

    pub async fn survey(
        self: &Arc<Self>,
        client: &ClientId,
        anonymous: Option<&ClientId>,
        trusted: bool,
    ) -> Result<Survey, Refusal> {
        let (reply, answer) = oneshot::channel();
        let ids = std::iter::once(client).chain(anonymous).cloned().collect();
        {
            let mut waiting = self.waiting.lock();
            // Behind other requests, it goes with the task that comes for those.
            if waiting.is_empty() {
                self.background.spawn(self.clone().drain());
            }
            waiting.push_back(Asker {
                ids,
                trusted,
                reply,
            });
        }
        answer.await.unwrap_or_else(|_| Err(Refusal::late()))
    }

    async fn drain(self: Arc<Self>) {
        let mut known = self.known.lock().await;
        loop {
            let (askers, is_last) = self.take();
            if !askers.is_empty() {
                self.answer(&mut known, askers).await;
            }
            if is_last {
                return;
            }
        }
    }

    /// The next requests, and whether that leaves none.
    fn take(&self) -> (Vec<Asker>, bool) {
        let mut waiting = self.waiting.lock();
        waiting.retain(|asker| !asker.reply.is_closed());
        let count = waiting.len().min(MOST_REQUESTS);
        let askers = waiting.drain(..count).collect();
        (askers, waiting.is_empty())
    }

    async fn answer(&self, known: &mut Known, askers: Vec<Asker>) {
        let ids: Vec<_> = askers.iter().flat_map(|asker| asker.ids.clone()).collect();
        let writes = self.catalog.writes();
        let is_fresh = (known.last_of_all)
            .is_some_and(|(at, writes_then)| at.elapsed() < FRESH && writes_then == writes);
        let of_all = !is_fresh || askers.iter().any(|asker| asker.trusted);
        let started = Instant::now();
        let round = Round {
            store: &*self.store,
            known,
            ids: &ids,
            read: BTreeSet::new(),
            findings: Findings::default(),
        };
        let findings = round.run(of_all).await.map(Arc::new).map_err(Refusal::from);
        if of_all && findings.is_ok() {
            known.last_of_all = Some((started, writes));
        }
        let mut places = 0..0;
        for asker in askers {
            places = places.end..places.end + asker.ids.len();
            let survey = findings.clone().map(|findings| Survey {
                findings,
                places: places.clone(),
            });
            // The caller may have stopped waiting.
            drop(asker.reply.send(survey));
        }
    }
}

impl Round<'_> {
    /// Takes in every experiment, or else those that public callers need.
    async fn run(mut self, of_all: bool) -> Result<Findings, StoreError> {
        if of_all {
            let store = self.store;
            let unread = self.unread(of_all);
            let (names, ()) = try_join(store.names(), self.read(unread)).await?;
            let experiments = &mut self.known.experiments;
            experiments.retain(|name, _| names.binary_search(name).is_ok());
            for name in names {
                experiments.entry(name).or_default();
            }
        }
        loop {
            let unread = self.unread(of_all);
            if unread.is_empty() {
                return Ok(self.findings);
            }
            self.read(unread).await?;
        }
    }

    fn unread(&self, of_all: bool) -> Vec<ExperimentName> {
        let wanted = if of_all {
            self.known.experiments.keys().collect()
        } else {
            self.known.for_the_public()
        };
        let unread = wanted.into_iter().filter(|&name| !self.read.contains(name));
        unread.cloned().collect()
    }

    async fn read(&mut self, names: Vec<ExperimentName>) -> Result<(), StoreError> {
        let mut asked = Vec::with_capacity(names.len());
        for name in names {
            let had = self.known.experiments.get(&name).and_then(Option::as_ref);
            asked.push((name, had.map(|experiment| experiment.revision)));
        }
        let results = self.store.survey(&asked, self.ids).await?;
        for ((name, _), result) in asked.into_iter().zip(results) {
            let kept = self.known.experiments.entry(name.clone()).or_default();
            match result {
                Ok(Surveyed { latest, ids }) => {
                    match latest {
                        Latest::Same => {}
                        Latest::Changed(experiment) => *kept = Some(experiment.into()),
                        Latest::Gone => *kept = None,
                    }
                    if let Some(experiment) = kept {
                        self.findings.add(experiment.clone(), ids);
                    }
                }
                Err(damage @ StoreError::Damaged { .. }) => {
                    self.findings.add_failure(name.clone(), damage.into());
                }
                Err(error) => return Err(error),
            }
            self.read.insert(name);
        }
        Ok(())
    }
}

impl Known {
    /// The experiments that are `client_side`, with their holdouts and the others of those and of their layers.
    fn for_the_public(&self) -> Vec<&ExperimentName> {
        let all = || {
            self.experiments
                .values()
                .flatten()
                .map(|experiment| &experiment.definition)
        };
        let mut holdouts = BTreeSet::new();
        let mut layers = BTreeSet::new();
        for definition in all().filter(|definition| definition.client_side) {
            holdouts.extend(definition.holdout.as_ref());
            layers.extend(definition.layer.as_ref());
        }
        let needed = all().filter(|definition| {
            definition.client_side
                || holdouts.contains(&definition.name)
                || (definition.holdout.as_ref()).is_some_and(|name| holdouts.contains(name))
                || (definition.layer.as_ref()).is_some_and(|layer| layers.contains(layer))
        });
        needed.map(|definition| &definition.name).collect()
    }
}
