//! An experiment's events as a CSV log, from which `analyze` gives the same report.

use std::ops::Range;

use futures_util::{Stream, StreamExt, stream};
use roaring::RoaringBitmap;

use super::People;
use crate::analysis::Study;
use crate::analysis::covariate::Covariate;
use crate::analysis::ledger::{Participant, Row};
use crate::facts::block::Attributes;
use crate::facts::journal::Event;
use crate::facts::manifest::Collection;
use crate::facts::run::Run;
use crate::ingest::text::guard;
use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, AttributeId, Exposure, Fact};
use crate::model::name::{ClientId, ExperimentName, KpiName};
use crate::model::slice::Slice;
use crate::model::time::Moment;
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::ledgers::Reading;
use crate::service::reader::{Span, consistently, malformed};
use crate::store::Snapshot;
use crate::view::spreadsheet::BYTE_ORDER_MARK;

/// No KPI's name starts with an underscore, but the unnamed one's.
const EXPOSURE: &str = "_exposure";
const LINES_A_PAGE: usize = 8192;

/// One state of an experiment, copied out so that a slow download holds up no report.
struct EventLog {
    experiment: Experiment,
    lines: Vec<Line>,
    /// The names of the lines' events.
    events: Vec<KpiName>,
    attributes: Vec<Attribute>,
    /// By internal id.
    covariates: Vec<(KpiName, Vec<f64>)>,
}

#[derive(Clone, Copy)]
struct Line {
    id: u32,
    arm: Arm,
    moment: Moment,
    /// A place among the events' names, or `None` for the exposure.
    event: Option<u16>,
    /// NaN for none.
    value: f64,
}

impl Line {
    fn exposure(id: u32, arm: Arm, moment: Moment) -> Self {
        Self {
            id,
            arm,
            moment,
            event: None,
            value: f64::NAN,
        }
    }
}

struct Attribute {
    /// The first is empty, for "unknown".
    values: Vec<String>,
    /// By internal id, a place in `values`.
    places: Vec<u32>,
}

impl People {
    /// The pieces of the slice's events as a CSV file.
    pub async fn export(
        &self,
        name: &ExperimentName,
        slice: &Slice,
    ) -> Result<impl Stream<Item = Result<Vec<u8>>> + use<>> {
        let log = consistently(|| EventLog::read(self, name, slice)).await?;
        Ok(log.into_csv(self.clone()))
    }
}

impl EventLog {
    async fn read(people: &People, name: &ExperimentName, slice: &Slice) -> Result<Self> {
        let reading = people.ledgers.read(name, slice).await?;
        let disputed = |span: &Span| {
            reading.ledger().conflicts() > 0
                && span.partition.collection == Collection::Participations
        };
        let spans = Span::active(&reading.state.snapshot.manifest)
            .filter(disputed)
            .collect();
        let participations = people
            .reader
            .facts_at(&reading.state.snapshot, spans)
            .await?;
        let (state, lines, events, covariates) = blocking(move || {
            let study = reading.study();
            let (mut lines, events) = lines(&study, reading.members.as_ref());
            let covariates = covariates(&study);
            drop(study);
            add_conflicts(&mut lines, &reading, &participations)?;
            Ok::<_, Error>((reading.state, lines, events, covariates))
        })
        .await?;
        let mut attributes = Vec::new();
        for id in state
            .snapshot
            .experiment
            .observed
            .attribute_ids()
            .collect::<Vec<_>>()
        {
            attributes.push(Attribute::read(people, &state.snapshot, id, &state.events).await?);
        }
        Ok(Self {
            experiment: state.snapshot.experiment,
            lines,
            events,
            attributes,
            covariates,
        })
    }

    /// Fetches the client ids page by page, as the text is taken.
    fn into_csv(self, people: People) -> impl Stream<Item = Result<Vec<u8>>> {
        let header = [BYTE_ORDER_MARK.as_bytes(), &csv_text([self.header()])].concat();
        let pages = stream::try_unfold((self, people, 0), async |(log, people, start)| {
            let Some(lines) = log.lines[start..].chunks(LINES_A_PAGE).next() else {
                return Ok(None);
            };
            let clients = people
                .store
                .client_ids(log.experiment.name(), &id_ranges(lines))
                .await?;
            // A reset or an archiving takes the ids away, and both change the ETag.
            if people.catalog.experiment(log.experiment.name()).await?.etag != log.experiment.etag {
                return Err(Error::Moved);
            }
            let end = start + lines.len();
            let (text, log) = blocking(move || {
                (
                    csv_text(
                        log.lines[start..end]
                            .iter()
                            .map(|line| log.cells(line, &clients)),
                    ),
                    log,
                )
            })
            .await;
            Ok(Some((text, (log, people, end))))
        });
        stream::iter([Ok(header)]).chain(pages)
    }

    fn header(&self) -> Vec<String> {
        let observed = &self.experiment.observed;
        let attributes = observed
            .attributes
            .iter()
            .map(|name| format!("attr.{name}"));
        let covariates = self.covariates.iter().map(|(kpi, _)| format!("pre.{kpi}"));
        let own = ["client", "alternative", "time", "event", "value"].map(String::from);
        own.into_iter()
            .chain(attributes)
            .chain(covariates)
            .map(|name| guard(&name).into())
            .collect()
    }

    fn cells(&self, line: &Line, clients: &[(u32, ClientId)]) -> Vec<String> {
        let Line {
            id,
            arm,
            moment,
            event,
            value,
        } = *line;
        let client = match clients.binary_search_by_key(&id, |&(id, _)| id) {
            Ok(at) => guard(&clients[at].1).into(),
            Err(_) => format!("_anonymous-{id}"),
        };
        let event = event.map_or(EXPOSURE, |place| &self.events[usize::from(place)]);
        let value = if value.is_nan() {
            String::new()
        } else {
            value.to_string()
        };
        let alternative = guard(self.experiment.definition.alternative(arm)).into();
        let own = [
            client,
            alternative,
            moment.to_string(),
            guard(event).into(),
            value,
        ];
        let attributes = self
            .attributes
            .iter()
            .map(|attribute| guard(attribute.of(id)).into());
        let covariates = self
            .covariates
            .iter()
            .map(|(_, column)| column.get(id as usize).unwrap_or(&0.0).to_string());
        own.into_iter()
            .chain(attributes)
            .chain(covariates)
            .collect()
    }
}

/// The exposures, then the conversions of each KPI in the report's order, then any further events that
/// those read. It gives the names of the events too.
fn lines(study: &Study, members: Option<&RoaringBitmap>) -> (Vec<Line>, Vec<KpiName>) {
    let population = study.population(members);
    let mut lines = Vec::new();
    population.participants(|id, Participant { arm, exposure }| {
        lines.push(Line::exposure(id, arm, exposure))
    });
    let mut events = Vec::new();
    let further = study.kpis().flat_map(|kpi| kpi.parts().skip(1));
    for kpi in study.kpis().chain(further.map(|(_, event)| event)) {
        if events.contains(&kpi.name) {
            continue;
        }
        let event = Some(events.len() as u16);
        events.push(kpi.name.clone());
        // `analyze` leaves out again what lies before the exposure, or outside its `--window`.
        population.conversions(kpi, |id, Participant { arm, exposure }, row| {
            let value = row.value().unwrap_or(f64::NAN);
            lines.push(Line {
                id,
                arm,
                moment: time_of(row, exposure),
                event,
                value,
            });
        });
    }
    (lines, events)
}

/// Those that were given, whether or not they are fit to use, and those from history that a report uses.
fn covariates(study: &Study) -> Vec<(KpiName, Vec<f64>)> {
    let observed = &study.experiment.observed;
    let mut columns = Vec::new();
    for kpi in observed.kpi_ids() {
        if let Some(column) = study.whole.ledger.covariates(kpi) {
            columns.push((observed.kpi(kpi).name.clone(), column.to_vec()));
        }
    }
    for kpi in study.kpis() {
        if let Some(Covariate::History(column)) = &kpi.covariate {
            columns.push((kpi.name.clone(), column.to_vec()));
        }
    }
    columns
}

/// The exposures of clients who were seen in two alternatives, of whom the ledger keeps only a count.
fn add_conflicts(lines: &mut Vec<Line>, reading: &Reading, participations: &[Run]) -> Result<()> {
    let mut add = |fact: &Fact| match *fact {
        Fact::Exposure(Exposure {
            id, arm, moment, ..
        }) if reading.ledger().is_conflict(id) => {
            lines.push(Line::exposure(id, arm, moment));
        }
        _ => {}
    };
    let visited = participations
        .iter()
        .try_for_each(|run| run.visit(reading.experiment(), Attributes::Skip, &mut add));
    visited.map_err(|run| malformed(reading.experiment(), run))
}

/// A conversion on a server's own clock counts even if another clock put its exposure later. A file
/// cannot say that, so it is written at the time of the exposure.
fn time_of(row: &Row, exposure: Moment) -> Moment {
    if row.moment.since(exposure) < row.delay(exposure) {
        exposure
    } else {
        row.moment
    }
}

impl Attribute {
    /// The index has every correction, and the journal has who is not in the index yet.
    async fn read(
        people: &People,
        snapshot: &Snapshot,
        id: AttributeId,
        journal: &[Event],
    ) -> Result<Self> {
        let mut attribute = Self {
            values: vec![String::new()],
            places: vec![0; snapshot.next_id as usize],
        };
        for event in journal {
            let Event::Exposure(exposure) = event else {
                continue;
            };
            for (_, value) in exposure
                .traits
                .attributes
                .iter()
                .filter(|(other, _)| *other == id)
            {
                attribute.give(value, [exposure.id]);
            }
        }
        let scanned = people
            .reader
            .scan_index(snapshot, id, attribute, |attribute, entry| {
                attribute.give(&entry.value()?, entry.ids()?);
                Ok(())
            });
        scanned.await
    }

    fn give(&mut self, value: &str, ids: impl IntoIterator<Item = u32>) {
        let place = self.values.len() as u32;
        self.values.push(value.into());
        for id in ids {
            // A fold may have added clients who came after the snapshot.
            if let Some(own) = self.places.get_mut(id as usize) {
                *own = place;
            }
        }
    }

    fn of(&self, id: u32) -> &str {
        &self.values[self
            .places
            .get(id as usize)
            .map_or(0, |&place| place as usize)]
    }
}

fn id_ranges(lines: &[Line]) -> Vec<Range<u32>> {
    let mut ids: Vec<_> = lines.iter().map(|line| line.id).collect();
    ids.sort_unstable();
    ids.chunk_by(|id, next| next - id <= 1)
        .map(|run| run[0]..run[run.len() - 1] + 1)
        .collect()
}

fn csv_text(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer
            .write_record(row)
            .expect("a vector takes any row of its width");
    }
    writer.into_inner().expect("a vector takes any write")
}
