//! Projecting joined rows into the `c:` keys.
//!
//! The rows are stored as facts of a source of their own, so the keys stay the fold of the facts, and a
//! rebuild, a backup and `verify` need nothing of the log. New rows are folded in. If one has to go,
//! because a link or a KPI changed, the source is replaced and the rollups are rebuilt.
//!
//! The wanted rows are compared with the stored ones a few days at a time, and only where either has changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Projector;
use crate::analysis::join::projection::{
    Digest, KpiDay, Projected, Projection, additions, digests, wanted,
};
use crate::facts::block::{Attributes, Packer};
use crate::facts::manifest::{Collection, Extent, ProjectedFacts, Source};
use crate::facts::run::Run;
use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, Conversion, Fact};
use crate::model::id::RollupVersion;
use crate::model::name::KpiName;
use crate::rollup::budget::MOST_MAGNITUDES;
use crate::rollup::fold::Delta;
use crate::service::blocking;
use crate::service::encoding::{block_write, kpi_set, writes};
use crate::service::error::Result;
use crate::service::leases::Lease;
use crate::service::ledgers::Reading;
use crate::service::reader::{Span, malformed};
use crate::store::{Snapshot, Write};

/// About how many rows one step compares, and so holds in memory. A day is not split.
const ROWS_A_STEP: u64 = 500_000;

/// What earlier steps have found of one experiment's stored rows.
#[derive(Clone, Default)]
pub struct Progress {
    /// The stored partitions that are known to hold the rows of a digest.
    verified: HashMap<KpiDay, (Extent, Digest)>,
    /// Where the next step starts, unless the last one came to the end.
    next: Option<KpiDay>,
}

impl Progress {
    pub fn is_midway(&self) -> bool {
        self.next.is_some()
    }

    /// Makes the next step start from the first day.
    pub fn rewind(&mut self) {
        self.next = None;
    }

    /// The next days to compare.
    fn take_days(
        &mut self,
        wanted: &BTreeMap<KpiDay, Digest>,
        stored: &BTreeMap<KpiDay, Span>,
    ) -> Vec<KpiDay> {
        self.verified.retain(|day, known| {
            let extent = stored.get(day).map(|span| span.to);
            extent.zip(wanted.get(day).copied()) == Some(*known)
        });
        let first = self.next.take();
        let mut days = Vec::new();
        let mut rows = 0;
        for (day, digest) in wanted {
            if Some(day) < first.as_ref() || self.verified.contains_key(day) {
                continue;
            }
            if rows >= ROWS_A_STEP {
                self.next = Some(day.clone());
                break;
            }
            rows += digest.rows;
            days.push(day.clone());
        }
        days
    }
}

/// What it takes to bring the keys up to date, or some of the way.
pub(super) struct Change {
    /// The rows take the place of those that are stored. Otherwise they are added.
    replaces: bool,
    kpis: Vec<KpiRows>,
}

struct KpiRows {
    name: KpiName,
    rows: Vec<(Arm, Projected)>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        !self.replaces && self.kpis.is_empty()
    }

    fn new(reading: &Reading, replaces: bool, projection: Projection) -> Self {
        let with_arm = |row: Projected| Some((reading.ledger().participant(row.id)?.arm, row));
        let kpis = projection.into_iter().map(|(name, rows)| KpiRows {
            name,
            rows: rows.into_iter().filter_map(with_arm).collect(),
        });
        Self {
            replaces,
            kpis: kpis.collect(),
        }
    }

    fn conversions(self, experiment: &Experiment) -> Vec<(Arm, Conversion)> {
        let mut conversions = Vec::new();
        for KpiRows { name, rows } in self.kpis {
            if let Some(kpi) = experiment.observed.kpi_id(&name) {
                let rows = rows.into_iter();
                conversions.extend(rows.map(|(arm, row)| (arm, row.conversion(kpi))));
            }
        }
        conversions
    }
}

/// Gives the KPI a place among the experiment's names, if there is room. One that nobody declared came
/// with `_all`, perhaps from anyone, and so takes from the public's share.
fn admit(experiment: &mut Experiment, name: &KpiName) -> bool {
    let is_declared = experiment.definition.kpis.contains_key(name);
    experiment.admit_kpi(name, is_declared).is_ok()
}

/// Of each day that has rows to project, under a KPI that there is room for.
fn wanted_days(reading: &Reading) -> BTreeMap<KpiDay, Digest> {
    let experiment = reading.experiment();
    let mut days = digests(experiment, reading.own_ledger(), reading.ledger());
    let mut with_names = experiment.clone();
    days.retain(|(name, _), _| admit(&mut with_names, name));
    days
}

fn stored_days(snapshot: &Snapshot) -> BTreeMap<KpiDay, Span> {
    let mut days = BTreeMap::new();
    for span in Span::projected(&snapshot.manifest) {
        if let Collection::Conversions(kpi) = span.partition.collection {
            let name = snapshot.experiment.observed.kpi(kpi).name.clone();
            days.insert((name, span.partition.day), span);
        }
    }
    days
}

fn stored_rows(experiment: &Experiment, runs: Vec<Run>) -> Result<Projection> {
    let mut stored = Projection::new();
    for run in runs {
        let Collection::Conversions(kpi) = run.partition.collection else {
            continue;
        };
        let name = &experiment.observed.kpi(kpi).name;
        let rows = stored.entry(name.clone()).or_default();
        let visited = run.visit(experiment, Attributes::Skip, |fact| {
            if let Fact::Conversion(row) = fact {
                rows.push(Projected::new(row.id, row.moment, row.value));
            }
        });
        visited.map_err(|run| malformed(experiment, run))?;
    }
    Ok(stored)
}

impl Projector {
    /// Plans one step.
    pub(super) async fn plan(
        &self,
        reading: Arc<Reading>,
        progress: &mut Progress,
    ) -> Result<Change> {
        let own = reading.clone();
        let digests = blocking(move || wanted_days(&own)).await;
        let stored = stored_days(&reading.state.snapshot);
        if stored.keys().all(|day| digests.contains_key(day)) {
            let days = progress.take_days(&digests, &stored);
            let spans = days.iter().filter_map(|day| stored.get(day).copied());
            if let Some(change) = self
                .compare(reading.clone(), days.clone(), spans.collect())
                .await?
            {
                for day in days {
                    let digest = digests[&day];
                    if let Some(span) = stored.get(&day).filter(|span| span.to.rows == digest.rows)
                    {
                        progress.verified.insert(day, (span.to, digest));
                    }
                }
                return Ok(change);
            }
        }
        *progress = Progress::default();
        let replacement = blocking(move || {
            let days: Vec<_> = digests.into_keys().collect();
            let rows = wanted(reading.experiment(), reading.ledger(), &days);
            Change::new(&reading, true, rows)
        });
        Ok(replacement.await)
    }

    /// What these days' spans lack, or `None` if they have a row that is no longer wanted.
    async fn compare(
        &self,
        reading: Arc<Reading>,
        days: Vec<KpiDay>,
        spans: Vec<Span>,
    ) -> Result<Option<Change>> {
        let runs = self.reader.facts_at(&reading.state.snapshot, spans).await?;
        blocking(move || {
            let experiment = reading.experiment();
            let stored = stored_rows(experiment, runs)?;
            let added = additions(&wanted(experiment, reading.ledger(), &days), stored);
            Ok(added.map(|rows| Change::new(&reading, false, rows)))
        })
        .await
    }

    /// `snapshot` is the lease holder's.
    pub(super) async fn apply(
        &self,
        lease: &mut Lease,
        mut snapshot: Snapshot,
        change: Change,
    ) -> Result<()> {
        let named = lease.revise(|experiment| {
            for kpi in &change.kpis {
                admit(experiment, &kpi.name);
            }
            Ok(Vec::new())
        });
        snapshot.experiment = named.await?;
        let replaces = change.replaces;
        let conversions = change.conversions(&snapshot.experiment);
        if replaces {
            return replace(lease, snapshot, conversions).await;
        }
        // Redis serves nobody else during a commit, so each is no larger than a fold's.
        for some in conversions.chunks(MOST_MAGNITUDES) {
            snapshot = self.add(lease, snapshot, some.to_vec()).await?;
        }
        Ok(())
    }

    /// Folds the rows in with one commit, and gives the snapshot after it.
    async fn add(
        &self,
        lease: &mut Lease,
        mut snapshot: Snapshot,
        conversions: Vec<(Arm, Conversion)>,
    ) -> Result<Snapshot> {
        let mut delta = Delta::default();
        for (arm, conversion) in &conversions {
            delta.add_conversion(*arm, conversion);
        }
        let needs = delta.needs(&snapshot.manifest.partitions());
        let base = self.reader.rollups(&snapshot, needs).await?;
        let (snapshot, commit) = blocking(move || {
            let experiment = &snapshot.experiment;
            let mut commit: Vec<_> = writes(experiment, delta.fold(base)).collect();
            let facts = snapshot
                .manifest
                .projection
                .get_or_insert_with(ProjectedFacts::empty);
            commit.extend(block_writes(experiment, facts, &conversions));
            let mut kpis: Vec<_> = conversions.iter().map(|(_, row)| row.kpi).collect();
            kpis.dedup();
            commit.extend(kpi_set(experiment, kpis));
            snapshot.version = RollupVersion::random();
            commit.push(Write::Manifest(snapshot.version, snapshot.manifest.clone()));
            (snapshot, commit)
        })
        .await;
        lease.commit(commit).await?;
        Ok(snapshot)
    }
}

/// Recovery removes the blocks that were replaced.
async fn replace(
    lease: &mut Lease,
    snapshot: Snapshot,
    conversions: Vec<(Arm, Conversion)>,
) -> Result<()> {
    let (mut snapshot, facts, blocks) = blocking(move || {
        let mut facts = ProjectedFacts::empty();
        let blocks = block_writes(&snapshot.experiment, &mut facts, &conversions);
        (snapshot, facts, blocks)
    })
    .await;
    snapshot.manifest.projection = (!blocks.is_empty()).then_some(facts);
    lease.write_aside(blocks).await?;
    let publish = lease
        .rebuild(&snapshot.experiment, snapshot.manifest)
        .await?;
    lease.commit(publish).await
}

/// Lists the rows in `facts`, and gives the writes that store them.
fn block_writes(
    experiment: &Experiment,
    facts: &mut ProjectedFacts,
    conversions: &[(Arm, Conversion)],
) -> Vec<Write> {
    let mut packer = Packer::default();
    for &(_, conversion) in conversions {
        packer.push(&Fact::Conversion(conversion));
    }
    let source = Source::Projection(facts.id);
    let write = |block| block_write(experiment, source, &mut facts.partitions, block);
    packer.finish().into_iter().map(write).collect()
}
