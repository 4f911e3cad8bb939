//! Reading the facts of a few clients, without reading everyone's.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::Lease;
use crate::analysis::derive::derive_selected;
use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Source};
use crate::facts::run::Run;
use crate::facts::selection::Ids;
use crate::model::experiment::Experiment;
use crate::model::name::{AttributeName, AttributeValue};
use crate::model::time::Period;
use crate::rollup::fold::{Group, Needs};
use crate::service::blocking;
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::store::{Snapshot, StoreError};

/// Rows are few up to this number, or up to one in [`FEW_IN`] of the active ones.
const FEW_ROWS: u64 = 5000;
const FEW_IN: u64 = 20;

/// The bitmap that has every participant of a span, if it is one of participations.
fn participants_of(span: &Span) -> Option<Group> {
    let period = span.partition.day.map_or(Period::All, Period::Day);
    (span.partition.collection == Collection::Participations).then_some(Group::everyone(period))
}

impl Lease {
    /// The clients who have facts in the spans, unless there are so many rows that reading all is as quick.
    pub(super) async fn few_clients(
        &self,
        stored: &Snapshot,
        spans: Vec<Span>,
    ) -> Result<Option<RoaringBitmap>> {
        let rows: u64 = spans.iter().map(|span| span.to.rows).sum();
        let active: u64 = Span::active(&stored.manifest)
            .map(|span| span.to.rows)
            .sum();
        if active == 0 || rows > FEW_ROWS.max(active / FEW_IN) {
            return Ok(None);
        }
        let runs = self.reader().facts(&stored.experiment, spans).await?;
        let experiment = stored.experiment.clone();
        blocking(move || {
            let mut clients = RoaringBitmap::new();
            for run in runs {
                let own = run.clients(&experiment);
                clients |= own.map_err(|run| malformed(&experiment, run))?;
            }
            Ok(Some(clients))
        })
        .await
    }

    /// Leaves out the days of participations that cannot have any of the clients.
    ///
    /// Each member of a day's `p:` bitmap has an active row on that day. So where there are as many members
    /// as rows, the bitmap says exactly whose they are. A day with repeats or conflicts has more rows, and stays.
    pub(super) async fn spans_about(
        &self,
        stored: &Snapshot,
        mut spans: Vec<Span>,
        clients: &RoaringBitmap,
    ) -> Result<Vec<Span>> {
        let mut rows = BTreeMap::<Group, u64>::new();
        let mut all_rows = 0;
        for span in Span::active(&stored.manifest) {
            if let Some(group) = participants_of(&span) {
                *rows.entry(group).or_default() += span.to.rows;
                all_rows += span.to.rows;
            }
        }
        // The undated have no bitmap but everyone's.
        let everyone = Group::everyone(Period::All);
        rows.entry(everyone).and_modify(|rows| *rows = all_rows);
        let needs = Needs {
            groups: rows.keys().cloned().collect(),
            ..Needs::default()
        };
        let mut without = match self.reader().rollups(stored, needs).await {
            Err(Error::Store(StoreError::Damaged { .. })) => return Ok(spans),
            rollups => rollups?.groups,
        };
        without.retain(|group, ids| ids.len() == rows[group] && ids.is_disjoint(clients));
        let active: Vec<Source> = stored.manifest.active().map(|(_, own, _)| own).collect();
        spans.retain(|span| {
            let lacks_them = participants_of(span).is_some_and(|day| without.contains_key(&day));
            !(lacks_them && active.contains(&span.source))
        });
        Ok(spans)
    }

    /// The clients' facts in the spans, as [`derive_selected`] takes them.
    pub(super) async fn select(
        &self,
        stored: &Snapshot,
        spans: Vec<Span>,
        clients: &RoaringBitmap,
        attributes: Attributes,
    ) -> Result<Vec<Run>> {
        let spans = self.spans_about(stored, spans, clients).await?;
        let mut runs = self.reader().facts(&stored.experiment, spans).await?;
        let experiment = stored.experiment.clone();
        let clients = clients.clone();
        blocking(move || {
            for run in &mut runs {
                run.select(&experiment, &clients, attributes, Ids::Places)
                    .map_err(|run| malformed(&experiment, run))?;
            }
            Ok(runs)
        })
        .await
    }

    /// The spans' facts. If `version` has few clients, the participations of all others are left out.
    pub async fn facts_beside(
        &self,
        experiment: &Experiment,
        spans: Vec<Span>,
        version: Source,
    ) -> Result<Vec<Run>> {
        let stored = self.stored(experiment).await?;
        let mut own = spans.clone();
        own.retain(|span| span.source == version);
        let Some(clients) = self.few_clients(&stored, own).await? else {
            return self.reader().facts(experiment, spans).await;
        };
        let spans = self.spans_about(&stored, spans, &clients).await?;
        let mut runs = self.reader().facts(experiment, spans).await?;
        blocking(move || {
            let experiment = &stored.experiment;
            for run in &mut runs {
                if run.partition.collection == Collection::Participations {
                    run.select(experiment, &clients, Attributes::Skip, Ids::Internal)
                        .map_err(|run| malformed(experiment, run))?;
                }
            }
            Ok(runs)
        })
        .await
    }

    /// A folded participant's attributes, or `None` for anyone else. Each of a person's ids has its own.
    pub async fn attributes(
        &self,
        stored: &Snapshot,
        id: u32,
    ) -> Result<Option<BTreeMap<AttributeName, AttributeValue>>> {
        let Snapshot {
            experiment,
            manifest,
            ..
        } = stored;
        let client = RoaringBitmap::from([id]);
        let mut spans: Vec<_> = Span::active(manifest).collect();
        let collections = [Collection::Participations, Collection::Corrections];
        spans.retain(|span| collections.contains(&span.partition.collection));
        let runs = self
            .select(stored, spans, &client, Attributes::Read)
            .await?;
        let derived = derive_selected(experiment, manifest, &runs, &client)
            .map_err(|run| malformed(experiment, run))?;
        let mut participates = false;
        let mut values = BTreeMap::new();
        for group in derived.folded.rollups.groups.into_keys() {
            match group {
                Group::Participants(_) => participates = true,
                Group::Segment(attribute, value) => {
                    values.insert(experiment.observed.attribute(attribute).clone(), value);
                }
                Group::Converters(..) | Group::Excluded => {}
            }
        }
        Ok(participates.then_some(values))
    }
}
