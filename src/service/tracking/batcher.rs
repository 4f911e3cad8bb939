//! Works through one experiment's waiting requests in order, in as few store calls as they allow.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::decide::{Decision, decide, learn};
use super::neighbours;
use super::reply::{Again, Reply};
use super::writer::{Pending, Writer};
use super::{Intent, Refusal, Request};
use crate::metrics::METRICS;
use crate::model::admission::Barrier;
use crate::model::experiment::{Experiment, Phase};
use crate::model::id::WriterId;
use crate::model::name::ExperimentName;
use crate::model::time::Timestamp;
use crate::model::{Invalid, limits};
use crate::service::Actor;
use crate::service::error::Error;
use crate::service::journals::AppendError;
use crate::store::{Appended, Batch, Step, StepOutcome};

const CLEARING_PAUSE: Duration = Duration::from_millis(10);

/// A request whose step is in the batch.
struct Asked {
    pending: Pending,
    reply: Reply,
    again: Option<Again>,
    barrier: Option<Barrier>,
    dropped_traits: usize,
}

impl Asked {
    /// Answers the request, or gives it back with a further step.
    fn settle(
        mut self,
        writer: &Writer,
        experiment: &Experiment,
        outcome: StepOutcome,
    ) -> Option<(Step, Self)> {
        let dropped_traits = std::mem::take(&mut self.dropped_traits);
        if outcome.recorded && dropped_traits > 0 {
            METRICS.dropped_attributes("no_room", dropped_traits);
        }
        if let Some(reason) = self.reply.dropped(outcome) {
            METRICS.dropped(reason);
        }
        if let Some(barrier) = self.barrier.take()
            && outcome.sticky.arm().is_none()
        {
            writer.service.turned_away.count(experiment, barrier);
        }
        let came_before = outcome.sticky.arm().is_some() && !outcome.recorded;
        if came_before && let Some(again) = self.again.take() {
            let (step, reply) = again.step(&self.pending.request, self.reply);
            return Some((step, Self { reply, ..self }));
        }
        self.pending
            .answer(self.reply.answer(&experiment.definition, outcome));
        None
    }
}

pub struct Batcher<'a> {
    writer: &'a Arc<Writer>,
    id: WriterId,
    name: &'a ExperimentName,
    waiting: VecDeque<Pending>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        writer: &'a Arc<Writer>,
        id: WriterId,
        name: &'a ExperimentName,
        waiting: VecDeque<Pending>,
    ) -> Self {
        Self {
            writer,
            id,
            name,
            waiting,
        }
    }

    pub async fn run(mut self) {
        loop {
            // Nobody was told that these would be recorded.
            self.waiting.retain(|pending| !pending.reply.is_closed());
            if self.waiting.is_empty() {
                return;
            }
            match self.writer.service.catalog.recent(self.name).await {
                Ok(Some(experiment)) if experiment.phase != Phase::Ready => {
                    tokio::time::sleep(CLEARING_PAUSE).await;
                    self.writer.service.catalog.expire(self.name);
                }
                Ok(experiment) => self.advance(experiment.as_deref()).await,
                Err(error) => return refuse(self.waiting, &error.into()),
            }
        }
    }

    /// Decides requests up to the first that must change the experiment. That one goes alone, after
    /// those before it.
    async fn advance(&mut self, experiment: Option<&Experiment>) {
        let now = Timestamp::now();
        let most = self.waiting.len().min(Batch::MOST_STEPS);
        let mut steps = Vec::with_capacity(most);
        let mut asked = Vec::with_capacity(most);
        while steps.len() < most
            && let Some(mut pending) = self.waiting.pop_front()
        {
            let prepared = match self.decide(experiment, &pending, now) {
                Ok(Decision::Ask {
                    step,
                    reply,
                    again,
                    barrier,
                    dropped_traits,
                }) => {
                    steps.push(step);
                    asked.push(Asked {
                        pending,
                        reply,
                        again,
                        barrier,
                        dropped_traits,
                    });
                    continue;
                }
                Ok(Decision::Answer(answer)) => {
                    let bot = matches!(&pending.request.intent, Intent::Participate(arrival) if arrival.ignored);
                    METRICS.dropped(if bot { "bot" } else { "forced_or_closed" });
                    pending.answer(Ok(answer));
                    continue;
                }
                Err(refusal) => {
                    pending.answer(Err(refusal));
                    continue;
                }
                Ok(_) if !steps.is_empty() => Ok(()),
                // These are rare, and unboxed they would make every batch's task several times as large.
                Ok(Decision::Consult) => {
                    self.waiting.push_front(pending);
                    return Box::pin(self.consult(experiment, now)).await;
                }
                Ok(Decision::Create(new)) => Box::pin(self.create(*new)).await,
                Ok(Decision::Learn) => Box::pin(self.learn(&mut pending.request)).await,
            };
            match prepared {
                Ok(()) => self.waiting.push_front(pending),
                Err(refusal) => pending.answer(Err(refusal)),
            }
            break;
        }
        if let Some(experiment) = experiment
            && !steps.is_empty()
        {
            METRICS.batch_size.observe(steps.len() as f64);
            let (steps, asked) = self.append(experiment, steps, asked).await;
            if !steps.is_empty() {
                self.append(experiment, steps, asked).await;
            }
        }
    }

    fn decide(
        &self,
        experiment: Option<&Experiment>,
        pending: &Pending,
        now: Timestamp,
    ) -> Result<Decision, Refusal> {
        let policy = &self.writer.policy;
        decide(experiment, &pending.request, pending.elsewhere, policy, now)
    }

    /// Asks the store about each request of the next batch that needs it.
    async fn consult(&mut self, experiment: Option<&Experiment>, now: Timestamp) {
        let Some(found) = experiment else { return };
        let mut places = Vec::new();
        let mut visits = Vec::new();
        for (place, pending) in self.waiting.iter().enumerate().take(Batch::MOST_STEPS) {
            if let Intent::Participate(arrival) = &pending.request.intent
                && matches!(self.decide(experiment, pending, now), Ok(Decision::Consult))
            {
                places.push(place);
                visits.push((&*pending.request, arrival));
            }
        }
        match neighbours::consult(self.writer, found, &visits).await {
            Ok(answers) => {
                for (place, elsewhere) in places.into_iter().zip(answers) {
                    self.waiting[place].elsewhere = Some(elsewhere);
                }
            }
            // A conversion among them may depend on one of the participations.
            Err(refusal) => refuse(self.waiting.drain(..), &refusal),
        }
    }

    async fn create(&self, experiment: Experiment) -> Result<(), Refusal> {
        let catalog = &self.writer.service.catalog;
        if !experiment.created_by_public {
            catalog.create(&Actor::Traffic, experiment).await?;
        } else if !catalog.create_for_public(experiment).await? {
            return Err(Refusal::TooManyUnclaimed);
        }
        Ok(())
    }

    /// What is not recorded must not use up names: a stranger's KPI, or a returning client's traits.
    async fn learn(&self, request: &mut Request) -> Result<(), Refusal> {
        let catalog = &self.writer.service.catalog;
        let ids: Vec<_> = request.ids().cloned().collect();
        let known = self.writer.service.store.clients(self.name, &ids).await?;
        let participates = known.iter().flatten().any(|client| client.participates());
        // The anonymous id may be another user's, and so says nothing of whether the client is new.
        let is_returning = known[0].is_some_and(|client| client.participates());
        match &mut request.intent {
            Intent::Convert(_) if !participates => return Err(Refusal::NotParticipating),
            Intent::Participate(arrival) if is_returning => {
                arrival.attributes.clear();
                arrival.covariates.clear();
            }
            _ => {}
        }
        let learned = catalog.revise(self.name, |experiment, _| {
            if experiment.phase == Phase::Ready {
                learn(experiment, request, Timestamp::now())?;
            }
            Ok(Vec::new())
        });
        match learned.await {
            Ok(_) => Ok(()),
            Err(Error::UnknownExperiment(_)) => {
                catalog.expire(self.name);
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Answers the requests, but for the trusted repeats, which it gives back with a further step each.
    async fn append(
        &mut self,
        experiment: &Experiment,
        steps: Vec<Step>,
        asked: Vec<Asked>,
    ) -> (Vec<Step>, Vec<Asked>) {
        let batch = Batch {
            writer: self.id,
            sequence: self.writer.next_sequence(),
            revision: experiment.revision,
            steps,
        };
        let refusal = match self.writer.calls.append(self.name, batch).await {
            Ok(Appended::Done(outcomes)) => {
                let settled = asked.into_iter().zip(outcomes);
                return settled
                    .filter_map(|(asked, outcome)| asked.settle(self.writer, experiment, outcome))
                    .unzip();
            }
            Ok(Appended::Stale) => {
                self.writer.service.catalog.expire(self.name);
                for asked in asked.into_iter().rev() {
                    self.waiting.push_front(asked.pending);
                }
                for pending in &mut self.waiting {
                    pending.elsewhere = None;
                }
                return Default::default();
            }
            Ok(Appended::Full) => Invalid::new(
                "client_id",
                format!("an experiment holds at most {} clients", limits::CLIENTS),
            )
            .into(),
            Err(full @ AppendError::JournalFull) => Refusal::Unavailable(full.to_string()),
            Err(AppendError::Store(error)) => error.into(),
        };
        refuse(asked.into_iter().map(|asked| asked.pending), &refusal);
        Default::default()
    }
}

fn refuse(requests: impl IntoIterator<Item = Pending>, refusal: &Refusal) {
    for pending in requests {
        pending.answer(Err(refusal.clone()));
    }
}
