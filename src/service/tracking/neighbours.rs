//! What an experiment's holdout, the others of its layer and its own rows say of the clients in a batch.
//!
//! Hashes alone would do while each person has one id. After a login, the user's id hashes otherwise than
//! the anonymous one by which they were held out, or joined another experiment of the layer.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all, try_join3};

use super::decide::{Elsewhere, draw};
use super::fraction::Draws;
use super::writer::Writer;
use super::{Arrival, Intent, Refusal, Request};
use crate::facts::journal::Sticky;
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
use crate::model::fact::Arm;
use crate::model::name::{ExperimentName, LayerName};
use crate::service::error::Error;
use crate::store::StoreError;

/// One participation.
pub type Visit<'a> = (&'a Request, &'a Arrival);

/// Gives one answer for each visit. It takes a read of the holdout and of each of its tests, and then a write
/// for the holdout; and meanwhile one read for each other experiment of the layer.
pub async fn consult(
    writer: &Arc<Writer>,
    experiment: &Experiment,
    visits: &[Visit<'_>],
) -> Result<Vec<Elsewhere>, Refusal> {
    let answers = try_join3(
        held_out(writer, experiment, visits),
        in_layer(writer, experiment, visits),
        devices_left_out(writer, experiment, visits),
    );
    let answers = tokio::time::timeout(writer.policy.timeout, answers).await;
    let (held_out, in_layer, left_out) = answers.map_err(|_| Refusal::late())??;
    let elsewhere = |place: usize| Elsewhere {
        held_out: held_out[place],
        in_layer: in_layer[place],
        device_left_out: left_out[place],
    };
    Ok((0..visits.len()).map(elsewhere).collect())
}

/// It reads only the anonymous ids on which that depends.
async fn devices_left_out(
    writer: &Writer,
    experiment: &Experiment,
    visits: &[Visit<'_>],
) -> Result<Vec<bool>, Refusal> {
    let mut left_out = vec![false; visits.len()];
    let mut places = Vec::new();
    let mut devices = Vec::new();
    for (place, (request, arrival)) in visits.iter().enumerate() {
        if let Some(device) = &request.anonymous
            && Draws::of(experiment, request, arrival, &request.client).differ()
        {
            places.push(place);
            devices.push(device.clone());
        }
    }
    if !devices.is_empty() {
        let store = &writer.service.store;
        let known = store.clients(experiment.name(), &devices).await?;
        for (place, device) in places.into_iter().zip(known) {
            left_out[place] = device.is_some_and(|device| device.sticky == Sticky::Excluded);
        }
    }
    Ok(left_out)
}

/// A holdout that is gone, has ended or has not begun holds nobody out. A paused one takes nobody new.
async fn held_out(
    writer: &Arc<Writer>,
    experiment: &Experiment,
    visits: &[Visit<'_>],
) -> Result<Vec<bool>, Refusal> {
    let mut held = vec![false; visits.len()];
    let Some(name) = &experiment.definition.holdout else {
        return Ok(held);
    };
    let Some(holdout) = neighbour(writer, name)
        .await?
        .filter(|found| holds_out(found))
    else {
        return Ok(held);
    };
    let (known, in_test) = try_join(
        arms(writer, name, visits),
        in_tests(writer, &holdout, experiment, visits),
    )
    .await?;
    let mut entering = Vec::new();
    for (place, &visit) in visits.iter().enumerate() {
        match is_held_out(&holdout, visit, known[place], in_test[place]) {
            Some(is_held) => held[place] = is_held,
            None => entering.push((place, writer.enqueue(entry(name, visit.0, visit.1)))),
        }
    }
    let first = holdout.definition.alternative(Arm::CONTROL);
    for (place, answer) in entering {
        held[place] = match answer.await.unwrap_or_else(|_| Err(Refusal::late())) {
            Ok(answer) => answer.participating && answer.alternative == *first,
            Err(unavailable @ Refusal::Unavailable(_)) => return Err(unavailable),
            // A holdout that cannot take the client has not held them out.
            Err(_) => false,
        };
    }
    Ok(held)
}

/// Whether each is a participant in one of the holdout's tests.
async fn in_tests(
    writer: &Writer,
    holdout: &Experiment,
    member: &Experiment,
    visits: &[Visit<'_>],
) -> Result<Vec<bool>, Refusal> {
    // This node's copy of the holdout may be from before the member named it.
    let others = holdout
        .named_by
        .iter()
        .filter(|&name| name != member.name());
    let names = others.chain([member.name()]);
    let is_test = |other: &Experiment| is_test_of(holdout, other);
    in_any(writer, names, is_test, visits).await
}

/// Whether the experiment names the holdout, and its participants still see their own alternatives.
pub fn is_test_of(holdout: &Experiment, experiment: &Experiment) -> bool {
    let definition = &experiment.definition;
    definition.holdout.as_ref() == Some(holdout.name())
        && definition.winner.is_none()
        && definition.status != Status::Archived
}

/// `known` is the client's alternative in the holdout, and `in_test` whether they are in one of its tests.
/// Gives `None` if only a participation in the holdout can tell.
pub fn is_held_out(
    holdout: &Experiment,
    (request, arrival): Visit,
    known: Option<Arm>,
    in_test: bool,
) -> Option<bool> {
    // Whoever joined a test before the holdout could take them keeps their alternative, so they would be
    // counted as held out while they see a treatment.
    let came_earlier = in_test && known.is_none();
    if holdout.definition.status != Status::Running || came_earlier {
        return Some(known == Some(Arm::CONTROL));
    }
    if !arrival.prefetch {
        return None;
    }
    let subject = holdout.admit(&request.client, &arrival.attributes).ok();
    let would_get = subject.and_then(|subject| draw(holdout, subject, holdout.traffic_fraction()));
    Some(known.or(would_get) == Some(Arm::CONTROL))
}

/// The layer whose other participants an experiment keeps out.
pub fn layer_of(experiment: &Experiment) -> Option<&LayerName> {
    let definition = &experiment.definition;
    definition
        .layer
        .as_ref()
        .filter(|_| definition.winner.is_none())
}

/// Two holdouts that named each other would each wait for the other.
pub fn holds_out(holdout: &Experiment) -> bool {
    let definition = &holdout.definition;
    matches!(definition.status, Status::Running | Status::Paused)
        && definition.winner.is_none()
        && definition.holdout.is_none()
}

/// The same visit, as a participation in the holdout.
fn entry(holdout: &ExperimentName, request: &Request, arrival: &Arrival) -> Request {
    Request {
        experiment: holdout.clone(),
        client: request.client.clone(),
        anonymous: request.anonymous.clone(),
        trusted: request.trusted,
        intent: Intent::Participate(Arrival {
            time: arrival.time,
            age_seconds: arrival.age_seconds,
            attributes: arrival.attributes.clone(),
            covariates: arrival.covariates.clone(),
            ..Arrival::default()
        }),
    }
}

/// Whether each is a participant in another experiment of the layer.
async fn in_layer(
    writer: &Writer,
    experiment: &Experiment,
    visits: &[Visit<'_>],
) -> Result<Vec<bool>, Refusal> {
    let Some(layer) = layer_of(experiment) else {
        return Ok(vec![false; visits.len()]);
    };
    let members = writer.service.layers.members(layer).await?;
    let others = members.iter().filter(|&name| name != experiment.name());
    let is_member = |other: &Experiment| other.definition.layer.as_ref() == Some(layer);
    in_any(writer, others, is_member, visits).await
}

/// Whether each is a participant in any of the named experiments that still `counts`.
async fn in_any(
    writer: &Writer,
    names: impl Iterator<Item = &ExperimentName>,
    counts: impl Fn(&Experiment) -> bool,
    visits: &[Visit<'_>],
) -> Result<Vec<bool>, Refusal> {
    let mut lookups = Vec::new();
    for name in names {
        lookups.push(async {
            match neighbour(writer, name).await? {
                Some(other) if counts(&other) => arms(writer, name, visits).await,
                _ => Ok(Vec::new()),
            }
        });
    }
    let mut found = vec![false; visits.len()];
    for arms in try_join_all(lookups).await? {
        for (found, arm) in found.iter_mut().zip(arms) {
            *found |= arm.is_some();
        }
    }
    Ok(found)
}

/// Damage to one experiment does not stop the others.
async fn neighbour(
    writer: &Writer,
    name: &ExperimentName,
) -> Result<Option<Arc<Experiment>>, Refusal> {
    match writer.service.catalog.recent(name).await {
        Err(Error::Store(StoreError::Damaged { .. })) => Ok(None),
        found => Ok(found?.filter(|found| found.is_visible())),
    }
}

/// The alternative that each has in an experiment, by either id.
async fn arms(
    writer: &Writer,
    name: &ExperimentName,
    visits: &[Visit<'_>],
) -> Result<Vec<Option<Arm>>, Refusal> {
    if visits.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = visits
        .iter()
        .flat_map(|(request, _)| request.ids().cloned())
        .collect();
    let mut known = writer.service.store.clients(name, &ids).await?.into_iter();
    let mut arms = Vec::with_capacity(visits.len());
    for (request, _) in visits {
        let mut arm = None;
        for client in known.by_ref().take(request.ids().count()).flatten() {
            arm = arm.or(client.sticky.arm());
        }
        arms.push(arm);
    }
    Ok(arms)
}
