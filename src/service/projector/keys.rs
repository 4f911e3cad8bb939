//! Projecting joined rows into the `c:` keys.
//!
//! The rows are stored as facts of a source of their own, so the keys stay the fold of the facts, and a
//! rebuild, a backup and `verify` need nothing of the log. New rows are folded in. If one has to go,
//! because a link or a KPI changed, the source is replaced and the rollups are rebuilt.

use super::Projector;
use crate::analysis::join::projection::{Projected, Projection, additions, wanted};
use crate::facts::block::{Attributes, Packer};
use crate::facts::manifest::{Collection, ProjectedFacts, Source};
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

/// What it takes to bring the keys up to date.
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

    fn new(reading: &Reading, stored: Projection) -> Self {
        let experiment = reading.experiment();
        let mut wanted = wanted(experiment, reading.own_ledger(), reading.ledger());
        let mut with_names = experiment.clone();
        wanted.retain(|name, _| admit(&mut with_names, name));
        let (replaces, projection) = match additions(&wanted, stored) {
            Some(added) => (false, added),
            None => (true, wanted),
        };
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

impl Projector {
    pub(super) async fn plan(&self, reading: Reading) -> Result<Change> {
        let snapshot = &reading.state.snapshot;
        let spans = Span::projected(&snapshot.manifest).collect();
        let runs = self.reader.facts_at(snapshot, spans).await?;
        blocking(move || {
            let experiment = reading.experiment();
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
            Ok(Change::new(&reading, stored))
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
