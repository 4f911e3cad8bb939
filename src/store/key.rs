//! The spelling of keys. keyspace.md lists them.

use crate::facts::log;
use crate::facts::manifest::{Collection, Partition, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::{AttributeId, KpiId};
use crate::model::name::ExperimentName;
use crate::rollup::fold::{Cell, Group};

/// A key within an experiment. It holds the spelling without prefix and experiment:
/// `c/buy:a:sum:all` stands for `sxp:c:E/buy:a:sum:all`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(String);

/// Keys that live and die together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// The experiment's own record, and its history.
    Head,
    Facts,
    Rollups,
    /// Rollups that a rebuild has written aside.
    Staged,
}

/// What is kept of a cell's magnitudes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Sum,
    Values,
    Stddev,
    Moments,
}

const EXCLUDED: &str = "e:excluded";
const KPIS: &str = "e:kpis";
const DELIVERED: &str = "e:delivered";

fn alternative(experiment: &Experiment, cell: Cell) -> &str {
    cell.arm
        .map_or("_all", |arm| experiment.definition.alternative(arm))
}

/// `c`, or `c/K` for a named KPI.
fn conversions(experiment: &Experiment, kpi: KpiId) -> String {
    experiment
        .observed
        .kpi(kpi)
        .name
        .named()
        .map_or_else(|| "c".into(), |name| format!("c/{name}"))
}

impl Key {
    /// Where a bitmap is. A segment's is a field of the hash there.
    pub fn group(experiment: &Experiment, group: &Group) -> Self {
        match *group {
            Group::Participants(cell) => Self(format!(
                "p:{}:{}",
                alternative(experiment, cell),
                cell.period
            )),
            Group::Converters(kpi, cell) => Self::converted(experiment, kpi, cell, "users"),
            Group::Excluded => Self(EXCLUDED.into()),
            Group::Segment(attribute, _) => Self::index(experiment, attribute),
        }
    }

    pub fn figure(experiment: &Experiment, kpi: KpiId, cell: Cell, figure: Figure) -> Self {
        let word = match figure {
            Figure::Sum => "sum",
            Figure::Values => "vals",
            Figure::Stddev => "stddev",
            Figure::Moments => "moments",
        };
        Self::converted(experiment, kpi, cell, word)
    }

    fn converted(experiment: &Experiment, kpi: KpiId, cell: Cell, word: &str) -> Self {
        Self(format!(
            "{}:{}:{word}:{}",
            conversions(experiment, kpi),
            alternative(experiment, cell),
            cell.period
        ))
    }

    /// The hash from an attribute's values to bitmaps.
    pub fn index(experiment: &Experiment, attribute: AttributeId) -> Self {
        Self(format!("i:{}", experiment.observed.attribute(attribute)))
    }

    /// The set of named KPIs.
    pub fn kpis() -> Self {
        Self(KPIS.into())
    }

    /// The hash whose fields are the event marks of active delivered rows.
    pub fn delivered() -> Self {
        Self(DELIVERED.into())
    }

    /// The list of a partition's blocks.
    pub fn facts(experiment: &Experiment, source: Source, partition: Partition) -> Self {
        let source = match source {
            Source::Live => "live".into(),
            Source::Delivery(version) => version.to_string(),
            Source::Projection(id) => format!("joined-{id}"),
        };
        let collection = match partition.collection {
            Collection::Participations => "p".into(),
            Collection::Exclusions => "excluded".into(),
            Collection::Conversions(kpi) => conversions(experiment, kpi),
            Collection::Corrections => "corrections".into(),
            Collection::People => "people".into(),
            Collection::Joined => "joined".into(),
        };
        let day = partition
            .day
            .map_or_else(|| "undated".into(), |day| day.to_string());
        Self(format!("f:{source}:{collection}:{day}"))
    }

    /// The list of a partition's blocks, in a stream of the event log.
    pub fn stream_blocks(partition: &log::manifest::Partition) -> Self {
        Self(format!("f:{partition}"))
    }

    pub fn stream_manifest() -> Self {
        Self("f:manifest".into())
    }

    /// The hash from a day to its page of a stream's manifest.
    pub fn stream_pages() -> Self {
        Self("f:pages".into())
    }

    /// The list of changes to the definition.
    pub fn history() -> Self {
        Self::head("history")
    }

    /// The hash from client ids to their [`Alias`](super::Alias).
    pub fn aliases() -> Self {
        Self::head("aliases")
    }

    /// The hash of counts of the requests that were turned away.
    pub fn turned_away() -> Self {
        Self::head("turned_away")
    }

    pub fn journal() -> Self {
        Self::head("journal")
    }

    pub(super) fn experiment() -> Self {
        Self("e".into())
    }

    pub(super) fn head(part: &str) -> Self {
        Self(format!("e:{part}"))
    }

    /// Where a rebuild writes this rollup.
    pub fn staged(&self) -> Self {
        Self(format!("s:{}", self.0))
    }

    /// The rollup that a staged key will become; any other key as it is.
    pub(super) fn unstaged(&self) -> &str {
        self.0.strip_prefix("s:").unwrap_or(&self.0)
    }

    pub fn area(&self) -> Area {
        match self.0.as_bytes().first() {
            Some(b's') => Area::Staged,
            Some(b'f') => Area::Facts,
            Some(b'e') if ![EXCLUDED, KPIS, DELIVERED].contains(&self.as_str()) => Area::Head,
            _ => Area::Rollups,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes back what [`Self::as_str`] gave.
    pub fn from_spelling(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The key without its prefix. Braces around the name keep an experiment in one Cluster slot.
    pub fn spell(&self, name: &ExperimentName, braces: bool) -> String {
        let (family, rest) = self.0.split_at_checked(1).unwrap_or_default();
        let (open, close) = if braces { ("{", "}") } else { ("", "") };
        [family, ":", open, name, close, rest].concat()
    }
}
