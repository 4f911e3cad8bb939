//! What to do with one request, given its experiment. No I/O.

use super::reply::{Again, Reply};
use super::traits::{self, Placed};
use super::{Answer, Arrival, Goal, Intent, Policy, Refusal, Request};
use crate::facts::journal::{Sticky, arrival_record, conversion_record};
use crate::model::Invalid;
use crate::model::assignment::{choose, in_traffic};
use crate::model::definition::{Definition, Status};
use crate::model::event::EventTime;
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Arm, Conversion, EventHash};
use crate::model::room::NoRoom;
use crate::model::time::{Moment, Timestamp, WrittenTime};
use crate::store::{Step, StepAction};

pub enum Decision {
    /// Nothing to ask the store.
    Answer(Answer),
    Ask {
        step: Step,
        reply: Reply,
        again: Option<Again>,
        /// Attributes and covariates that the step leaves out, for lack of room.
        dropped_traits: usize,
    },
    /// The request names a new KPI or attribute, or another fraction. Store that, and decide again.
    Learn,
    /// Decide again once it exists.
    Create(Box<Experiment>),
}

pub fn decide(
    experiment: Option<&Experiment>,
    request: &Request,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    permit(&request.intent, request.trusted)?;
    match (experiment, &request.intent) {
        (Some(experiment), Intent::Participate(arrival)) => {
            participate(experiment, request, arrival, policy, now)
        }
        (Some(experiment), Intent::Convert(goal)) => {
            convert(experiment, request, goal, policy, now)
        }
        (None, Intent::Participate(arrival)) => create(request, arrival, policy, now),
        (None, Intent::Convert(_)) => Err(Refusal::UnknownExperiment),
    }
}

pub fn permit(intent: &Intent, trusted: bool) -> Result<(), Refusal> {
    match intent {
        _ if trusted => Ok(()),
        Intent::Participate(Arrival {
            record_force: true, ..
        }) => Err(Refusal::Untrusted("record_force")),
        Intent::Participate(Arrival { time: Some(_), .. })
        | Intent::Convert(Goal { time: Some(_), .. }) => Err(Refusal::Untrusted("datetime")),
        _ => Ok(()),
    }
}

fn create(
    request: &Request,
    arrival: &Arrival,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    let [first, _, ..] = &arrival.alternatives[..] else {
        return Err(Refusal::TooFewAlternatives);
    };
    if arrival.ignored {
        return Ok(Decision::Answer(Answer::uncounted(first)));
    }
    if !request.trusted && !policy.public_may_create {
        return Err(Refusal::Untrusted("experiment"));
    }
    let mut definition = Definition::new(
        request.experiment.clone(),
        arrival.alternatives.clone(),
        policy.timezone.clone(),
    );
    if ![0, arrival.alternatives.len()].contains(&arrival.weights.len()) {
        return Err(Invalid::new("weights", "give one for every alternative, or none").into());
    }
    definition
        .alternatives
        .iter_mut()
        .zip(&arrival.weights)
        .for_each(|(alternative, weight)| alternative.weight = Some(*weight));
    definition.validate()?;
    let mut experiment = Experiment::new(definition, Origin::Live, now);
    if !request.trusted {
        experiment.created_by_public = true;
        // This is the one time that a public caller's fraction is read.
        experiment.observed.traffic_fraction = arrival.traffic_fraction;
    }
    // Whatever would refuse the request afterwards must not leave an experiment behind.
    participate(&experiment, request, arrival, policy, now)?;
    Ok(Decision::Create(experiment.into()))
}

fn participate(
    experiment: &Experiment,
    request: &Request,
    arrival: &Arrival,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    let definition = &experiment.definition;
    let serve = |arm| {
        Ok(Decision::Answer(Answer::uncounted(
            definition.alternative(arm),
        )))
    };
    if experiment.origin == Origin::Import {
        return Err(Refusal::Imported);
    }
    if arrival.ignored {
        return serve(definition.winning_arm().unwrap_or(Arm::CONTROL));
    }
    check_alternatives(definition, arrival)?;
    let moment = locate(
        definition,
        arrival.time,
        EventTime::aged(now, arrival.age_seconds).timestamp(),
    )?;
    let forced = arrival.force.as_ref().and_then(|name| definition.arm(name));
    let open =
        policy.enabled && definition.winner.is_none() && definition.status == Status::Running;
    if !open || forced.is_some() && !arrival.record_force {
        return serve(
            forced
                .or(definition.winning_arm().filter(|_| policy.enabled))
                .unwrap_or(Arm::CONTROL),
        );
    }

    if new_fraction(experiment, request, arrival, now).is_some() {
        return Ok(Decision::Learn);
    }
    let admitted = is_admitted(experiment, request, arrival);
    let placed = if admitted && !arrival.prefetch {
        traits::place(experiment, arrival, request.trusted)
    } else {
        Some(Placed::default())
    };
    let Some(Placed { traits, dropped }) = placed else {
        return Ok(Decision::Learn);
    };
    let arm = admitted.then(|| forced.unwrap_or_else(|| choose(definition, &request.client)));
    let reply = forced.map_or(Reply::Stored(arm.unwrap_or(Arm::CONTROL)), Reply::Forced);
    let (action, record) = match arm {
        _ if arrival.prefetch => (StepAction::Look, Vec::new()),
        Some(arm) => (
            StepAction::Arrive {
                sticky: Sticky::In(arm),
                readmit: definition.readmit || forced.is_some(),
            },
            arrival_record(moment, &traits),
        ),
        None => (
            StepAction::Arrive {
                sticky: Sticky::Excluded,
                readmit: false,
            },
            arrival_record(moment, &traits),
        ),
    };
    let is_dated = arrival.time.is_some() || arrival.age_seconds > 0;
    let may_move_exposure = is_dated && !arrival.prefetch;
    Ok(Decision::Ask {
        step: request.step(action, record),
        reply,
        again: may_move_exposure.then_some(Again::Revisit(moment)),
        dropped_traits: dropped,
    })
}

/// A request may leave the alternatives out, or give them in another order.
fn check_alternatives(definition: &Definition, arrival: &Arrival) -> Result<(), Refusal> {
    let given = &arrival.alternatives;
    let stored = &definition.alternatives;
    if given.is_empty()
        || given.len() == stored.len()
            && stored
                .iter()
                .all(|alternative| given.contains(&alternative.name))
    {
        return Ok(());
    }
    if given.len() == 1 {
        return Err(Refusal::TooFewAlternatives);
    }
    Err(Refusal::OtherAlternatives(
        stored
            .iter()
            .map(|alternative| &*alternative.name)
            .collect::<Vec<_>>()
            .join(", "),
    ))
}

fn convert(
    experiment: &Experiment,
    request: &Request,
    goal: &Goal,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    let definition = &experiment.definition;
    match definition.status {
        _ if !policy.enabled => {
            return Ok(Decision::Answer(Answer::uncounted(
                definition.alternative(Arm::CONTROL),
            )));
        }
        Status::Archived => return Err(Refusal::Archived),
        _ if experiment.origin == Origin::Import => return Err(Refusal::Imported),
        // What a participant does during a pause may still be the effect of what they saw before it.
        Status::Running | Status::Paused => {}
    }
    let clock = match goal.age_seconds {
        0 => experiment.decision.stamp(now),
        age => EventTime::aged(now, age).timestamp(),
    };
    let moment = locate(definition, goal.time, clock)?;
    let observed = &experiment.observed;
    let look = |reply| Decision::Ask {
        step: request.step(StepAction::Look, Vec::new()),
        reply,
        again: None,
        dropped_traits: 0,
    };
    if observed.removing.kpis.contains(&goal.kpi) {
        return Ok(look(Reply::Removed));
    }
    let Some(kpi) = observed.kpi_id(&goal.kpi) else {
        return Ok(
            match experiment
                .room_for_kpis()
                .takes(&goal.kpi, names_freely(goal, request.trusted))
            {
                Ok(()) => Decision::Learn,
                Err(reason) => look(Reply::NoRoom(reason)),
            },
        );
    };
    if !observed.kpi(kpi).covers(goal.metric()) {
        return Ok(Decision::Learn);
    }
    let event = goal
        .event
        .as_ref()
        .map(|event| EventHash::new(&goal.kpi, event));
    let conversion = Conversion {
        id: 0,
        kpi,
        moment,
        clocked: goal.time.is_none(),
        public: !request.trusted,
        repeat: false,
        value: goal.value,
        event,
    };
    Ok(Decision::Ask {
        step: request.step(
            StepAction::Convert { event },
            conversion_record(&conversion),
        ),
        reply: Reply::Conversion,
        again: (request.trusted && event.is_some()).then_some(Again::Conversion(conversion)),
        dropped_traits: 0,
    })
}

/// The unnamed KPI is no caller's invention, so it is outside the public's share of names.
fn names_freely(goal: &Goal, trusted: bool) -> bool {
    trusted || goal.kpi.named().is_none()
}

fn locate(
    definition: &Definition,
    time: Option<WrittenTime>,
    now: Timestamp,
) -> Result<Moment, Invalid> {
    definition
        .timezone
        .locate(time.unwrap_or(WrittenTime::Instant(now)))
        .map_err(|error| Invalid::new("datetime", error))
}

/// Adds what the request has to teach.
pub fn learn(
    experiment: &mut Experiment,
    request: &Request,
    now: Timestamp,
) -> Result<(), Invalid> {
    match &request.intent {
        Intent::Participate(arrival) => {
            if let Some(fraction) = new_fraction(experiment, request, arrival, now) {
                experiment.observed.change_fraction(fraction, now);
            }
            if is_admitted(experiment, request, arrival) {
                traits::learn(experiment, arrival, request.trusted);
            }
        }
        Intent::Convert(goal) => {
            experiment
                .admit_kpi(&goal.kpi, names_freely(goal, request.trusted))
                .map_err(NoRoom::for_kpi)?;
            experiment
                .observed
                .add_conversion(&goal.kpi, goal.metric())?;
        }
    }
    Ok(())
}

fn is_admitted(experiment: &Experiment, request: &Request, arrival: &Arrival) -> bool {
    let definition = &experiment.definition;
    let fraction = asked_fraction(definition, arrival, request.trusted)
        .unwrap_or(experiment.traffic_fraction());
    arrival
        .force
        .as_ref()
        .is_some_and(|name| definition.arm(name).is_some())
        || in_traffic(&definition.name, &request.client, fraction)
}

/// The request's traffic fraction, unless the team has set one.
fn asked_fraction(definition: &Definition, arrival: &Arrival, trusted: bool) -> Option<f64> {
    arrival
        .traffic_fraction
        .filter(|_| trusted && definition.traffic_fraction.is_none())
}

/// The fraction to store for later requests that give none. This request goes by its own in any case.
fn new_fraction(
    experiment: &Experiment,
    request: &Request,
    arrival: &Arrival,
    now: Timestamp,
) -> Option<f64> {
    let asked = asked_fraction(&experiment.definition, arrival, request.trusted)?;
    (!arrival.prefetch && experiment.observed.takes_fraction(asked, now)).then_some(asked)
}

#[cfg(test)]
mod tests;
