//! Everything that is known of one client.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::People;
use crate::facts::block::Attributes;
use crate::facts::journal::{Event, Sticky};
use crate::facts::manifest::Collection;
use crate::facts::run::Run;
use crate::model::definition::Status;
use crate::model::experiment::Experiment;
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
use crate::store::{Client, Snapshot};

const MOST_CONVERSIONS: usize = 1000;
const LOOKUPS_AT_ONCE: usize = 32;

pub(super) type Values = BTreeMap<AttributeName, AttributeValue>;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct ClientRecord {
    pub client_id: ClientId,
    /// Those that know the client, by name. An archived experiment knows nobody.
    pub experiments: Vec<Enrolment>,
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
    let Experiment { observed, .. } = reading.experiment();
    let mut rows = Vec::new();
    for kpi in observed.kpi_ids() {
        let keep = |_, _, own: &[_]| rows.extend(own.iter().map(|&row| (kpi, row)));
        reading
            .ledger()
            .converters(kpi.into(), |other| other == id, keep);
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
            kpi: observed.kpi(*kpi).name.clone(),
            at: written(row.moment),
            value: row.value(),
            chunk: by_rank[usize::from(row.rank.0)].cloned(),
        });
    (rows.len(), latest.collect())
}

fn enrolment(reading: &Reading, client: Client, attributes: Values) -> Enrolment {
    let definition = &reading.experiment().definition;
    let seat = reading.ledger().participant(client.id);
    let (conversion_count, conversions) = conversions(reading, client.id);
    let value_of = |name: &AttributeName| attributes.get(name).map(|value| &**value);
    Enrolment {
        experiment: definition.name.clone(),
        status: definition.status,
        standing: match (seat, client.sticky) {
            (Some(_), _) => ClientStanding::Participant,
            (None, Sticky::Excluded) => ClientStanding::Excluded,
            (None, _) => ClientStanding::NotCounted,
        },
        excluded: reading
            .experiment()
            .observed
            .excluded_clients
            .contains(&client.id),
        meets_exclude: seat.is_some()
            && definition
                .exclusion()
                .is_some_and(|condition| condition.holds(value_of)),
        alternative: seat.map(|seat| definition.alternative(seat.arm).clone()),
        exposed_at: seat.and_then(|seat| written(seat.exposure)),
        attributes,
        conversion_count,
        conversions,
    }
}

impl People {
    pub async fn client(&self, id: &ClientId) -> Result<ClientRecord> {
        let mut experiments = Vec::new();
        for name in self.experiments_knowing(id).await? {
            match consistently(|| self.enrolment(&name, id)).await {
                Err(Error::UnknownExperiment(_)) => {}
                enrolment => experiments.extend(enrolment?),
            }
        }
        Ok(ClientRecord {
            client_id: id.clone(),
            experiments,
        })
    }

    /// Those that are still being built too.
    pub(super) async fn experiments_knowing(&self, id: &ClientId) -> Result<Vec<ExperimentName>> {
        let knows =
            async |name: ExperimentName| Ok(self.stored_client(&name, id).await?.map(|_| name));
        let found = stream::iter(self.store.names().await?)
            .map(knows)
            .buffered(LOOKUPS_AT_ONCE);
        found
            .try_filter_map(async |name| Ok(name))
            .try_collect()
            .await
    }

    pub(super) async fn stored_client(
        &self,
        name: &ExperimentName,
        id: &ClientId,
    ) -> Result<Option<Client>> {
        Ok(self
            .store
            .clients(name, std::slice::from_ref(id))
            .await?
            .pop()
            .flatten())
    }

    async fn enrolment(&self, name: &ExperimentName, id: &ClientId) -> Result<Option<Enrolment>> {
        let Some(client) = self.stored_client(name, id).await? else {
            return Ok(None);
        };
        let (reading, attributes) = self.read_attributes(name, client.id).await?;
        // A reset may have given the internal id to someone else.
        if self.stored_client(name, id).await? != Some(client) {
            return Err(Error::Moved);
        }
        Ok(Some(
            blocking(move || enrolment(&reading, client, attributes.unwrap_or_default())).await,
        ))
    }

    /// A participant's attributes, or `None` for anyone else, with the state that they belong to.
    pub(super) async fn read_attributes(
        &self,
        name: &ExperimentName,
        id: u32,
    ) -> Result<(Reading, Option<Values>)> {
        let reading = self.ledgers.read(name, &Slice::default()).await?;
        let Some(seat) = reading.ledger().participant(id) else {
            return Ok((reading, None));
        };
        let runs = self
            .attribute_facts(&reading.state.snapshot, seat.exposure)
            .await?;
        blocking(move || {
            attributes(&reading, &runs, id, seat.exposure).map(|found| (reading, Some(found)))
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
