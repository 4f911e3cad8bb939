//! What to do with one request, given its experiment. No I/O.

use super::fraction::{Draws, new_fraction};
use super::reply::{Again, Reply};
use super::traits::{self, Placed};
use super::{Answer, Arrival, Goal, Intent, Policy, Refusal, Request};
use crate::facts::journal::{Sticky, arrival_record, conversion_record};
use crate::model::Invalid;
use crate::model::admission::Barrier;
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
        /// What turns the request away, unless the client is a participant already.
        barrier: Option<Barrier>,
        /// Attributes and covariates that the step leaves out, for lack of room.
        dropped_traits: usize,
    },
    /// The request names a new KPI or attribute, or another fraction. Store that, and decide again.
    Learn,
    /// Decide again once it exists.
    Create(Box<Experiment>),
    /// Find out what [`Elsewhere`] holds, and decide again.
    Consult,
}

/// What the store knows of a client beside their own row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Elsewhere {
    /// They are in the holdout's first alternative.
    pub held_out: bool,
    /// They are a participant in another experiment of the layer.
    pub in_layer: bool,
    /// The fraction left their anonymous id out of this experiment.
    pub device_left_out: bool,
}

pub fn decide(
    experiment: Option<&Experiment>,
    request: &Request,
    elsewhere: Option<Elsewhere>,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    permit(&request.intent, request.trusted)?;
    match (experiment, &request.intent) {
        (Some(experiment), Intent::Participate(arrival)) => {
            participate(experiment, request, arrival, elsewhere, policy, now)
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
    participate(&experiment, request, arrival, None, policy, now)?;
    Ok(Decision::Create(experiment.into()))
}

fn participate(
    experiment: &Experiment,
    request: &Request,
    arrival: &Arrival,
    elsewhere: Option<Elsewhere>,
    policy: &Policy,
    now: Timestamp,
) -> Result<Decision, Refusal> {
    let definition = &experiment.definition;
    let serve = |arm| Ok(uncounted(definition, arm));
    if experiment.origin == Origin::Import {
        return Err(Refusal::Imported);
    }
    if arrival.ignored {
        let in_audience = definition.check_audience(&arrival.attributes).is_ok();
        let winner = definition.winning_arm().filter(|_| in_audience);
        return serve(winner.unwrap_or(Arm::CONTROL));
    }
    check_alternatives(definition, arrival)?;
    let sent = EventTime::aged(now, arrival.age_seconds).timestamp();
    let moment = locate(definition, arrival.time, sent)?;
    let open = policy.enabled && definition.is_open();
    if let Some(forced) = forced_arm(definition, arrival)
        && (!open || !arrival.record_force || definition.is_stopped(forced))
    {
        return serve(forced);
    }
    match definition.winning_arm() {
        _ if open => {}
        Some(winner) if policy.enabled => {
            return Ok(after_decision(
                definition, winner, request, arrival, elsewhere,
            ));
        }
        _ => return serve(Arm::CONTROL),
    }

    // Its visitor saw nothing of this run, and may never come back.
    if arrival.age_seconds > 0 && experiment.has_opened_since(sent) {
        let own = Reply::Stored(Arm::CONTROL);
        let forced = forced_arm(definition, arrival);
        return Ok(look(request, forced.map_or(own, Reply::Forced)));
    }

    let mut subject = experiment.admit(&request.client, &arrival.attributes);
    let draws = subject.as_ref().ok();
    let draws = draws.map(|subject| Draws::of(experiment, request, arrival, subject));
    let must_consult = definition.holdout.is_some()
        || draws.is_some_and(|draws| definition.layer.is_some() || draws.differ());
    let elsewhere = match elsewhere {
        None if must_consult => return Ok(Decision::Consult),
        known => known.filter(|_| must_consult).unwrap_or_default(),
    };
    if elsewhere.held_out {
        subject = subject.and(Err(Barrier::Holdout));
    } else if elsewhere.in_layer {
        subject = subject.and(Err(Barrier::Layer));
    }
    if subject.is_ok() && new_fraction(experiment, request, arrival, now).is_some() {
        return Ok(Decision::Learn);
    }
    let is_taken = draws.is_some_and(|draws| draws.takes(elsewhere.device_left_out));
    Ok(enter(
        experiment, request, arrival, subject, is_taken, moment,
    ))
}

fn uncounted(definition: &Definition, arm: Arm) -> Decision {
    Decision::Answer(Answer::uncounted(definition.alternative(arm)))
}

fn forced_arm(definition: &Definition, arrival: &Arrival) -> Option<Arm> {
    definition.arm(arrival.force.as_ref()?)
}

/// The winner goes to everyone but those who are held out, and those outside the audience, on whom it was
/// never tested.
fn after_decision(
    definition: &Definition,
    winner: Arm,
    request: &Request,
    arrival: &Arrival,
    elsewhere: Option<Elsewhere>,
) -> Decision {
    match elsewhere {
        None if definition.holdout.is_some() => Decision::Consult,
        Some(Elsewhere { held_out: true, .. }) => uncounted(definition, Arm::CONTROL),
        _ if definition.check_audience(&arrival.attributes).is_ok() => {
            uncounted(definition, winner)
        }
        _ => look(request, Reply::WinnerForParticipants(winner)),
    }
}

fn look(request: &Request, reply: Reply) -> Decision {
    Decision::Ask {
        step: request.step(StepAction::Look, Vec::new()),
        reply,
        again: None,
        barrier: None,
        dropped_traits: 0,
    }
}

/// The step for a running experiment. A client who is kept out is still looked up, since a participant stays
/// one. `is_taken` is what the fraction says.
fn enter(
    experiment: &Experiment,
    request: &Request,
    arrival: &Arrival,
    subject: Result<&str, Barrier>,
    is_taken: bool,
    moment: Moment,
) -> Decision {
    let definition = &experiment.definition;
    let forced = forced_arm(definition, arrival);
    let is_dated = arrival.time.is_some() || arrival.age_seconds > 0;
    let arm = subject.as_ref().ok().and_then(|subject| {
        let arm = offer(experiment, arrival, subject, is_taken)?;
        if is_dated && forced.is_none() && !experiment.stops.is_empty() {
            return experiment.choose_at(subject, moment);
        }
        Some(arm)
    });
    let reply = forced.map_or(Reply::Stored(arm.unwrap_or(Arm::CONTROL)), Reply::Forced);
    if arrival.prefetch {
        return look(request, reply);
    }
    let placed = match arm {
        Some(_) => traits::place(experiment, arrival, request.trusted),
        None => Some(Placed::default()),
    };
    let Some(Placed { traits, dropped }) = placed else {
        return Decision::Learn;
    };
    let arrive = |sticky, readmit| {
        let action = StepAction::Arrive { sticky, readmit };
        request.step(action, arrival_record(moment, &traits))
    };
    let step = match (arm, &subject) {
        (Some(arm), _) => arrive(Sticky::In(arm), definition.readmit || forced.is_some()),
        (None, Ok(_)) => arrive(Sticky::Excluded, false),
        (None, Err(_)) => request.step(StepAction::Link, Vec::new()),
    };
    Decision::Ask {
        step,
        reply,
        again: is_dated.then_some(Again::Revisit(moment)),
        barrier: subject.err(),
        dropped_traits: dropped,
    }
}

/// The alternative that this request offers a new client.
fn offer(experiment: &Experiment, arrival: &Arrival, subject: &str, is_taken: bool) -> Option<Arm> {
    let definition = &experiment.definition;
    match forced_arm(definition, arrival) {
        None if is_taken => choose(definition, experiment.salt, subject),
        forced => forced,
    }
}

/// A new client's alternative. They get none if the fraction leaves them out, or their unit's is stopped.
pub fn draw(experiment: &Experiment, subject: &str, fraction: f64) -> Option<Arm> {
    if !in_traffic(experiment.name(), experiment.salt, subject, fraction) {
        return None;
    }
    choose(&experiment.definition, experiment.salt, subject)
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
        Status::Draft => return Err(Refusal::NotParticipating),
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
    if observed.removing.kpis.contains(&goal.kpi) {
        return Ok(look(request, Reply::Removed));
    }
    let Some(kpi) = observed.kpi_id(&goal.kpi) else {
        return Ok(
            match experiment
                .room_for_kpis()
                .takes(&goal.kpi, names_freely(goal, request.trusted))
            {
                Ok(()) => Decision::Learn,
                Err(reason) => look(request, Reply::NoRoom(reason)),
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
        barrier: None,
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
            let subject = experiment.admit(&request.client, &arrival.attributes);
            let may_enter = |subject| {
                let draws = Draws::of(experiment, request, arrival, subject);
                offer(experiment, arrival, subject, draws.may_take()).is_some()
            };
            if subject.is_ok_and(may_enter) {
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

#[cfg(test)]
mod tests;
