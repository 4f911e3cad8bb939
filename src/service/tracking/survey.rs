//! What one client would get in each experiment, from a survey of them all. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::decide::{Decision, Elsewhere, decide};
use super::neighbours::{Visit, holds_out, is_held_out, is_test_of, layer_of};
use super::{Answer, Intent, Policy, Refusal, Request};
use crate::facts::journal::Sticky;
use crate::model::experiment::{Experiment, Phase};
use crate::model::fact::Arm;
use crate::model::name::{ExperimentName, LayerName};
use crate::model::time::Timestamp;
use crate::store::{Remembered, StepOutcome};

/// What one survey found for all who shared it.
#[derive(Default)]
pub struct Findings {
    experiments: BTreeMap<ExperimentName, Result<Found, Refusal>>,
    layers: BTreeMap<LayerName, Vec<ExperimentName>>,
}

struct Found {
    experiment: Arc<Experiment>,
    /// By their places among the survey's ids, in order.
    ids: Vec<(usize, Remembered)>,
}

impl Findings {
    pub fn add(&mut self, experiment: Arc<Experiment>, ids: Vec<(usize, Remembered)>) {
        if !experiment.is_visible() {
            return;
        }
        let name = experiment.name().clone();
        if let Some(layer) = &experiment.definition.layer {
            self.layers
                .entry(layer.clone())
                .or_default()
                .push(name.clone());
        }
        self.experiments.insert(name, Ok(Found { experiment, ids }));
    }

    pub fn add_failure(&mut self, name: ExperimentName, refusal: Refusal) {
        self.experiments.insert(name, Err(refusal));
    }
}

/// One client's share of the findings.
pub struct Survey {
    pub(super) findings: Arc<Findings>,
    /// The places of the client's id and then, if they have one, of the anonymous id.
    pub(super) places: Range<usize>,
}

impl Survey {
    /// In order of name. For a public caller, it may have some that they must not hear of.
    pub fn experiments(
        &self,
    ) -> impl Iterator<Item = (&ExperimentName, Result<&Experiment, &Refusal>)> {
        let all = self.findings.experiments.iter();
        all.map(|(name, found)| (name, found.as_ref().map(|found| &*found.experiment)))
    }

    pub fn experiment(&self, name: &ExperimentName) -> Option<&Experiment> {
        self.found(name).map(|found| &*found.experiment)
    }

    /// What tracking would answer to this prefetch of the client's. Gives `None` where only tracking can
    /// tell, as during a reset.
    pub fn answer(
        &self,
        request: &Request,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<Result<Answer, Refusal>> {
        let found = self.found(&request.experiment)?;
        let experiment = &*found.experiment;
        let Intent::Participate(arrival) = &request.intent else {
            return None;
        };
        if !arrival.prefetch || experiment.phase != Phase::Ready {
            return None;
        }
        let mut decision = decide(Some(experiment), request, None, policy, now);
        if matches!(decision, Ok(Decision::Consult)) {
            let elsewhere = Elsewhere {
                held_out: self.is_held_out(found, (request, arrival)),
                in_layer: self.is_in_layer(experiment),
                device_left_out: (self.remembered(found).nth(1))
                    .is_some_and(|device| device.sticky(None) == Sticky::Excluded),
            };
            decision = decide(Some(experiment), request, Some(elsewhere), policy, now);
        }
        match decision {
            Ok(Decision::Answer(answer)) => Some(Ok(answer)),
            Ok(Decision::Ask { reply, .. }) => {
                let mut ids = self.remembered(found);
                let outcome = StepOutcome {
                    sticky: ids.next()?.sticky(ids.next()),
                    recorded: false,
                };
                Some(reply.answer(&experiment.definition, outcome))
            }
            Ok(Decision::Learn | Decision::Create(_) | Decision::Consult) => None,
            Err(refusal) => Some(Err(refusal)),
        }
    }

    fn is_held_out(&self, found: &Found, visit: Visit) -> bool {
        let holdout = found.experiment.definition.holdout.as_ref();
        let holdout = holdout.and_then(|name| self.found(name));
        let Some(holdout) = holdout.filter(|holdout| holds_out(&holdout.experiment)) else {
            return false;
        };
        let members = holdout.experiment.named_by.iter();
        let in_test = members
            .filter_map(|name| self.found(name))
            .filter(|member| is_test_of(&holdout.experiment, &member.experiment))
            .any(|test| self.arm(test).is_some());
        is_held_out(&holdout.experiment, visit, self.arm(holdout), in_test) == Some(true)
    }

    /// Whether the client is a participant in another experiment of the layer.
    fn is_in_layer(&self, experiment: &Experiment) -> bool {
        let members = layer_of(experiment).and_then(|layer| self.findings.layers.get(layer));
        let others = members
            .into_iter()
            .flatten()
            .filter(|&name| name != experiment.name());
        others
            .filter_map(|name| self.found(name))
            .any(|other| self.arm(other).is_some())
    }

    fn found(&self, name: &ExperimentName) -> Option<&Found> {
        self.findings.experiments.get(name)?.as_ref().ok()
    }

    /// The client's alternative, by either id.
    fn arm(&self, found: &Found) -> Option<Arm> {
        self.remembered(found).find_map(Remembered::arm)
    }

    /// One for each of the client's ids.
    fn remembered(&self, found: &Found) -> impl Iterator<Item = Remembered> {
        self.places.clone().map(move |place| {
            let index = found.ids.binary_search_by_key(&place, |&(place, _)| place);
            index.map_or(Remembered::NOTHING, |index| found.ids[index].1)
        })
    }
}
