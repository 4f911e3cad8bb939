//! Everything that is known of one client.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use super::events::ClientEvent;
use super::person::Person;
use crate::analysis::join::kpi_names;
use crate::facts::block::Attributes;
use crate::facts::journal::{Event, Sticky};
use crate::facts::manifest::Collection;
use crate::facts::run::Run;
use crate::model::definition::Status;
use crate::model::fact::{AttributeId, Fact};
use crate::model::name::{
    AlternativeName, AttributeName, AttributeValue, ChunkKey, ClientId, ExperimentName, KpiName,
};
use crate::model::slice::Slice;
use crate::model::time::Moment;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::ledgers::Reading;
use crate::service::reader::{Span, consistently, malformed};
use crate::store::Snapshot;

const MOST_CONVERSIONS: usize = 1000;

pub(super) type Values = BTreeMap<AttributeName, AttributeValue>;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ClientRecord {
    pub client_id: ClientId,
    /// How many other ids are linked to this one. All that follows is the whole person's.
    pub linked_ids: usize,
    /// Those that know the person, by name. An archived experiment knows nobody.
    pub experiments: Vec<Enrolment>,
    /// Of tracked events, with any that were sent twice.
    pub event_count: usize,
    /// The latest 1,000, oldest first.
    pub events: Vec<ClientEvent>,
}

/// A client in one experiment.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Enrolment {
    pub experiment: ExperimentName,
    pub status: Status,
    pub standing: ClientStanding,
    /// The team has left this client out of reports, with `PATCH /client`.
    pub excluded: bool,
    /// Their attributes meet the definition's `exclude`, which leaves them out too.
    pub meets_exclude: bool,
    /// Null unless they are a participant.
    pub alternative: Option<AlternativeName>,
    /// Under another id they were later put in another alternative. They count in the first.
    pub saw_several: bool,
    /// RFC 3339, a bare date, or null if undated.
    pub exposed_at: Option<String>,
    /// As at first exposure, with any corrections.
    pub attributes: BTreeMap<AttributeName, AttributeValue>,
    pub conversion_count: usize,
    /// The latest 1,000, oldest first, whether or not they lie in their KPI's window.
    pub conversions: Vec<ClientConversion>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientStanding {
    Participant,
    /// The traffic fraction left them out.
    Excluded,
    /// An import named them, but the active versions put them in no alternative, or in two.
    NotCounted,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ClientConversion {
    pub kpi: KpiName,
    /// RFC 3339, a bare date, or null if undated.
    pub at: Option<String>,
    pub value: Option<f64>,
    /// The chunk that delivered it, or null if it was tracked.
    pub chunk: Option<ChunkKey>,
}

fn written(moment: Moment) -> Option<String> {
    moment.day().map(|_| moment.to_string())
}

/// The attributes of the exposure that holds the seat, except where corrected. `runs` are by rank.
fn attributes(reading: &Reading, runs: &[Run], id: u32, exposed: Moment) -> Result<Values> {
    let experiment = reading.experiment();
    let mut first = reading.state.events.iter().find_map(|event| match event {
        Event::Exposure(exposure) if exposure.id == id => Some(exposure.traits.attributes.clone()),
        _ => None,
    });
    let mut corrected = BTreeMap::<AttributeId, Option<AttributeValue>>::new();
    for run in runs {
        let visited = run.visit(experiment, Attributes::Read, |fact| match fact {
            Fact::Exposure(exposure) if (exposure.id, exposure.moment) == (id, exposed) => {
                first.get_or_insert_with(|| exposure.traits.attributes.clone());
            }
            Fact::Correction(correction) if correction.id == id => {
                corrected.insert(correction.attribute, correction.value.clone());
            }
            _ => {}
        });
        visited.map_err(|run| malformed(experiment, run))?;
    }
    for (attribute, value) in first.unwrap_or_default() {
        corrected.entry(attribute).or_insert(Some(value));
    }
    let named = |(attribute, value): (_, Option<_>)| {
        Some((experiment.observed.attribute(attribute).clone(), value?))
    };
    Ok(corrected.into_iter().filter_map(named).collect())
}

/// How many there are, and the latest.
fn conversions(reading: &Reading, id: u32) -> (usize, Vec<ClientConversion>) {
    let experiment = reading.experiment();
    let ledger = reading.ledger();
    let mut names = kpi_names(experiment, reading.own_ledger());
    names.extend(ledger.kpis_for_all());
    names.sort_unstable();
    names.dedup();
    let mut rows = Vec::new();
    for name in names {
        let feed = experiment.definition.feeds(name).main;
        if let Some(feed) = ledger.feed(&experiment.observed, &feed) {
            let keep = |_, _, own: &[_]| rows.extend(own.iter().map(|&row| (name, row)));
            ledger.converters(feed, |other| other == id, keep);
        }
    }
    rows.sort_by_key(|(_, row)| row.moment);
    let chunks = reading
        .state
        .snapshot
        .manifest
        .chunks
        .iter()
        .filter(|(_, chunk)| chunk.active.is_some());
    let by_rank: Vec<_> = std::iter::once(None)
        .chain(chunks.map(|(key, _)| Some(key)))
        .collect();
    let latest = rows[rows.len().saturating_sub(MOST_CONVERSIONS)..]
        .iter()
        .map(|(kpi, row)| ClientConversion {
            kpi: (*kpi).clone(),
            at: written(row.moment),
            value: row.value(),
            chunk: by_rank[usize::from(row.rank.0)].cloned(),
        });
    (rows.len(), latest.collect())
}

/// `ids` are all the person's, and `id` the one that reports know them by.
fn enrolment(
    reading: &Reading,
    id: u32,
    ids: &[u32],
    sticky: Option<Sticky>,
    attributes: Values,
) -> Enrolment {
    let definition = &reading.experiment().definition;
    let seat = reading.ledger().participant(id);
    let (conversion_count, conversions) = conversions(reading, id);
    let listed = &reading.experiment().observed.excluded_clients;
    let value_of = |name: &AttributeName| attributes.get(name).map(|value| &**value);
    Enrolment {
        experiment: definition.name.clone(),
        status: definition.status,
        standing: match (seat, sticky) {
            (Some(_), _) => ClientStanding::Participant,
            (None, Some(Sticky::Excluded)) => ClientStanding::Excluded,
            (None, _) => ClientStanding::NotCounted,
        },
        excluded: ids.iter().any(|id| listed.contains(id)),
        meets_exclude: seat.is_some()
            && definition
                .exclusion()
                .is_some_and(|condition| condition.holds(value_of)),
        alternative: seat.map(|seat| definition.alternative(seat.arm).clone()),
        saw_several: reading.ledger().saw_several().contains(id),
        exposed_at: seat.and_then(|seat| written(seat.exposure)),
        attributes,
        conversion_count,
        conversions,
    }
}

/// The id that reports know the person by, or any if they are no participant. `ids` has at least one.
fn first_id(reading: &Reading, ids: &[u32]) -> u32 {
    let ledger = reading.ledger();
    let mut firsts = ids.iter().map(|&id| ledger.first_id(id));
    let participant = firsts.find(|&id| ledger.participant(id).is_some());
    participant.unwrap_or(ids[0])
}

impl People {
    pub async fn client(&self, id: &ClientId) -> Result<ClientRecord> {
        let (person, (event_count, events)) = consistently(|| async {
            let log = self.log.state().await?;
            let person = self.person_in(&log, id).await?;
            let events = self.events(&log, &person).await?;
            Ok((person, events))
        })
        .await?;
        let mut experiments = Vec::new();
        for name in self.experiments_knowing(&person).await? {
            match consistently(|| self.enrolment(&name, &person)).await {
                Err(Error::UnknownExperiment(_)) => {}
                enrolment => experiments.extend(enrolment?),
            }
        }
        Ok(ClientRecord {
            client_id: id.clone(),
            linked_ids: person.other_ids(),
            experiments,
            event_count,
            events,
        })
    }

    async fn enrolment(&self, name: &ExperimentName, person: &Person) -> Result<Option<Enrolment>> {
        let ids = self.internal_ids(name, person).await?;
        if ids.is_empty() {
            return Ok(None);
        }
        let reading = self.ledgers.read(name, &Slice::default()).await?;
        let id = first_id(&reading, &ids);
        let sticky = self
            .client_at(name, id)
            .await?
            .map(|(_, client)| client.sticky);
        let (reading, attributes) = self.attributes_in(reading, id).await?;
        let attributes = attributes.unwrap_or_default();
        let own = ids.clone();
        let enrolment = blocking(move || enrolment(&reading, id, &own, sticky, attributes)).await;
        // A reset may have given the internal ids to others.
        if !self.internal_ids(name, person).await?.starts_with(&ids) {
            return Err(Error::Moved);
        }
        Ok(Some(enrolment))
    }

    /// With a participant's attributes, or `None` for anyone else. Each of a person's ids has its own.
    async fn attributes_in(&self, reading: Reading, id: u32) -> Result<(Reading, Option<Values>)> {
        let Some(arrival) = reading.own_ledger().arrival(id) else {
            return Ok((reading, None));
        };
        let runs = self
            .attribute_facts(&reading.state.snapshot, arrival)
            .await?;
        blocking(move || {
            attributes(&reading, &runs, id, arrival).map(|found| (reading, Some(found)))
        })
        .await
    }

    /// The participations of the day of the client's exposure, and the corrections.
    async fn attribute_facts(&self, snapshot: &Snapshot, exposed: Moment) -> Result<Vec<Run>> {
        if snapshot.experiment.observed.attributes.is_empty() {
            return Ok(Vec::new());
        }
        let spans =
            Span::active(&snapshot.manifest).filter(|span| match span.partition.collection {
                Collection::Participations => span.partition.day == exposed.day(),
                other => other == Collection::Corrections,
            });
        self.reader.facts_at(snapshot, spans.collect()).await
    }
}
