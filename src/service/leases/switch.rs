//! Making other versions of deliveries active, at a cost that follows what changes.
//!
//! Only the clients of the versions that come and go can change the rollups. If they are few, their
//! rollups are derived before and after, and one commit makes the difference. Otherwise all are rebuilt.

use std::collections::BTreeSet;

use super::Lease;
use crate::analysis::derive::derive_selected;
use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Manifest, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::{EventMark, KpiId};
use crate::model::id::RollupVersion;
use crate::rollup::budget::fits_one_commit;
use crate::rollup::difference::{Difference, ListChange, ListEdit};
use crate::rollup::fold::Cell;
use crate::service::blocking;
use crate::service::encoding::{kpi_set, list_writes, mark_writes, parse_decimal, writes};
use crate::service::error::{Error, Result};
use crate::service::reader::{Span, malformed};
use crate::stats::moments::Moments;
use crate::store::{Figure, Key, Read, Snapshot, StoreError, Write};

const LEAST_ITEMS_A_READ: u64 = 256;
const MOST_ITEMS_A_READ: u64 = 50_000;

/// Event marks of delivered rows, each with whether it is active from now on.
type Marks = Vec<(EventMark, bool)>;

impl Lease {
    /// Gives the writes that publish `manifest` and its rollups at once. It may differ from the stored
    /// one only in its deliveries. `experiment` names every alternative, KPI and attribute of both.
    pub async fn switch(
        &mut self,
        experiment: &Experiment,
        manifest: Manifest,
    ) -> Result<Vec<Write>> {
        match self.patch(experiment, &manifest).await {
            Ok(Some(mut patch)) => {
                patch.push(Write::Manifest(RollupVersion::random(), manifest));
                Ok(patch)
            }
            // A rebuild needs neither the stored rollups nor the facts that go.
            Ok(None) | Err(Error::Store(StoreError::Damaged { .. })) => {
                self.rebuild(experiment, manifest).await
            }
            Err(error) => Err(error),
        }
    }

    /// The changes of the stored rollups, unless they are too many for one commit.
    async fn patch(&self, experiment: &Experiment, next: &Manifest) -> Result<Option<Vec<Write>>> {
        let stored = self.stored(experiment).await?;
        let Some((difference, marks)) = self.difference(&stored, next).await? else {
            return Ok(None);
        };
        let (keys, appended) = difference.size();
        if !fits_one_commit(keys, appended + 2 * marks.len()) {
            return Ok(None);
        }
        let base = self.reader().rollups(&stored, difference.needs()).await?;
        let mut patch: Vec<_> = mark_writes(marks).collect();
        for (&(kpi, cell), change) in &difference.magnitudes {
            let moments = base.magnitudes.get(&(kpi, cell)).copied();
            let edit = self
                .list_edit(&stored, (kpi, cell), moments.unwrap_or_default(), change)
                .await?;
            patch.extend(list_writes(experiment, kpi, cell, edit));
        }
        let kpis = converted_kpis(next);
        if kpis != converted_kpis(&stored.manifest) {
            patch.push(Write::Delete(Key::kpis()));
            patch.extend(kpi_set(experiment, kpis));
        }
        let complete = blocking(move || {
            let bitmaps = difference.move_clients(base.groups);
            patch.extend(writes(&stored.experiment, bitmaps));
            patch
        });
        Ok(Some(complete.await))
    }

    /// `None` if the versions that come and go have many rows.
    async fn difference(
        &self,
        stored: &Snapshot,
        next: &Manifest,
    ) -> Result<Option<(Difference, Marks)>> {
        let coming = spans_only_in(next, &stored.manifest);
        let changed = [spans_only_in(&stored.manifest, next), coming.clone()].concat();
        let collections: BTreeSet<_> = (changed.iter())
            .map(|span| span.partition.collection)
            .collect();
        let Some(clients) = self.few_clients(stored, changed).await? else {
            return Ok(None);
        };
        // A conversion changes only its own KPI's rollups. An exposure may change any.
        let moves_exposures = collections.contains(&Collection::Participations);
        let mut spans = coming;
        spans.extend(Span::active(&stored.manifest));
        spans.extend(Span::projected(&stored.manifest));
        spans.retain(|span| match span.partition.collection {
            Collection::Participations => true,
            Collection::People | Collection::Joined => false,
            other => moves_exposures || collections.contains(&other),
        });
        let attributes = if moves_exposures {
            Attributes::Read
        } else {
            Attributes::Skip
        };
        let runs = self.select(stored, spans, &clients, attributes).await?;

        let experiment = stored.experiment.clone();
        let current = stored.manifest.clone();
        let next = next.clone();
        blocking(move || {
            let derive = |manifest: &Manifest| {
                derive_selected(&experiment, manifest, &runs, &clients)
                    .map_err(|run| malformed(&experiment, run))
            };
            let before = derive(&current)?;
            let after = derive(&next)?;
            let old = BTreeSet::from_iter(before.delivered);
            let new = BTreeSet::from_iter(after.delivered);
            let marks = old.symmetric_difference(&new);
            let marks: Marks = marks.map(|mark| (*mark, new.contains(mark))).collect();
            let difference = Difference::between(before.folded, after.folded);
            Ok(Some((difference, marks)))
        })
        .await
    }

    /// Reads a cell's list from its end, where the latest deliveries are, as far as the change needs.
    async fn list_edit(
        &self,
        stored: &Snapshot,
        (kpi, cell): (KpiId, Cell),
        moments: Moments,
        change: &ListChange,
    ) -> Result<ListEdit> {
        let key = Key::figure(&stored.experiment, kpi, cell, Figure::Values);
        let damaged = || {
            let cause = "it does not hold the magnitudes that the facts give";
            Error::from(StoreError::damaged(self.name(), &key, cause))
        };
        let mut tail = Vec::new();
        loop {
            if let Some(edit) = change.edit(moments, &tail) {
                return Ok(edit);
            }
            let mut end = moments.count - tail.len() as u64;
            if end == 0 {
                return Err(damaged());
            }
            let first = end.saturating_sub(LEAST_ITEMS_A_READ.max(7 * tail.len() as u64));
            while end > first {
                let start = first.max(end.saturating_sub(MOST_ITEMS_A_READ));
                let read = vec![Read::Items(key.clone(), start..end)];
                let items = self.reader().read_at(stored, read).await?.pop();
                let values = blocking(move || {
                    let backwards = items.unwrap_or_default().into_iter().rev();
                    backwards.filter_map(|item| parse_decimal(&item)).collect()
                });
                let values: Vec<f64> = values.await;
                if values.len() as u64 != end - start {
                    return Err(damaged());
                }
                tail.extend(values);
                end = start;
            }
        }
    }
}

/// The spans of the sources that are active in `manifest`, and not in `other`.
fn spans_only_in(manifest: &Manifest, other: &Manifest) -> Vec<Span> {
    let shared: BTreeSet<Source> = other.active().map(|(_, source, _)| source).collect();
    let spans = Span::active(manifest).filter(|span| !shared.contains(&span.source));
    spans.collect()
}

/// The KPIs that have active or projected facts.
fn converted_kpis(manifest: &Manifest) -> BTreeSet<KpiId> {
    let mut kpis = BTreeSet::new();
    for partition in manifest.partitions() {
        if let Collection::Conversions(kpi) = partition.collection {
            kpis.insert(kpi);
        }
    }
    kpis
}
