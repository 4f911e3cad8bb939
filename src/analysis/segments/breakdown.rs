//! A report for each value of an attribute.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use roaring::RoaringBitmap;
use serde::Serialize;
use utoipa::ToSchema;

use super::heterogeneity::{self, Heterogeneity};
use super::{GroupTitle, check_size};
use crate::analysis::{Periods, Report, Study, Warning};
use crate::facts::journal::Event;
use crate::model::Invalid;
use crate::model::fact::AttributeId;
use crate::model::name::{AttributeName, AttributeValue, ExperimentName};
use crate::model::slice::Segment;

const MOST_VALUES: usize = 50;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Breakdown {
    pub experiment: ExperimentName,
    pub by: AttributeName,
    /// In all of the segments together.
    pub participants: u64,
    /// How many different values they have, those in `other` too.
    pub values: u64,
    /// The 50 largest values, largest first, then `other` and `unknown`. None is empty.
    pub segments: Vec<BreakdownSegment>,
    pub heterogeneity: Vec<Heterogeneity>,
    /// The whole experiment's.
    pub warnings: Vec<Warning>,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct BreakdownSegment {
    pub kind: SegmentKind,
    /// Null for `other` and `unknown`.
    pub value: Option<AttributeValue>,
    pub report: Report,
}

/// `other` holds the values past the 50 largest, and `unknown` the participants without one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SegmentKind {
    Value,
    Other,
    Unknown,
}

/// Sorts participants by value as the index goes by, and keeps only the largest values apart.
#[derive(Default)]
pub struct Sorter {
    /// Those whom no value has claimed so far.
    unknown: RoaringBitmap,
    largest: BTreeMap<(Reverse<u64>, AttributeValue), RoaringBitmap>,
    other: RoaringBitmap,
    values: u64,
    /// What the journal adds to the index.
    unfolded: HashMap<AttributeValue, RoaringBitmap>,
}

impl Sorter {
    pub fn new(
        study: &Study,
        members: Option<&RoaringBitmap>,
        journal: &[Event],
        attribute: AttributeId,
    ) -> Self {
        let mut sorter = Self::default();
        study.population(members).participants(|id, _| {
            sorter.unknown.insert(id);
        });
        for event in journal {
            let Event::Exposure(exposure) = event else {
                continue;
            };
            for (_, value) in exposure
                .traits
                .attributes
                .iter()
                .filter(|(own, _)| *own == attribute)
            {
                sorter
                    .unfolded
                    .entry(value.clone())
                    .or_default()
                    .insert(exposure.id);
            }
        }
        sorter
    }

    /// A value that comes twice finds its participants taken.
    pub fn add(&mut self, value: AttributeValue, mut ids: RoaringBitmap) {
        if let Some(unfolded) = self.unfolded.remove(&value) {
            ids |= unfolded;
        }
        let ids: RoaringBitmap = ids
            .into_iter()
            .filter(|&id| self.unknown.remove(id))
            .collect();
        if ids.is_empty() {
            return;
        }
        self.values += 1;
        self.largest.insert((Reverse(ids.len()), value), ids);
        if self.largest.len() > MOST_VALUES
            && let Some((_, smallest)) = self.largest.pop_last()
        {
            self.other |= smallest;
        }
    }

    pub fn finish(
        mut self,
        study: &Study,
        by: AttributeName,
        periods: Periods,
    ) -> Result<Breakdown, Invalid> {
        for (value, ids) in std::mem::take(&mut self.unfolded) {
            self.add(value, ids);
        }
        let values = self
            .largest
            .into_iter()
            .map(|((_, value), ids)| (SegmentKind::Value, Some(value), ids));
        let rest = [
            (SegmentKind::Other, None, self.other),
            (SegmentKind::Unknown, None, self.unknown),
        ];
        let groups: Vec<_> = values
            .chain(rest)
            .filter(|(.., ids)| !ids.is_empty())
            .collect();
        check_size(study, groups.len())?;
        let periods = periods.shared_by(groups.len());
        let mut segments = Vec::new();
        for (kind, value, ids) in groups {
            let mut report = study.report(Some(&ids), periods)?;
            if let Some(value) = value.clone() {
                report.segments.retain(|segment| segment.attribute != by);
                report.segments.push(Segment {
                    attribute: by.clone(),
                    value,
                });
            }
            segments.push(BreakdownSegment {
                kind,
                value,
                report,
            });
        }
        let groups: Vec<_> = segments
            .iter()
            .map(|segment| (segment.title(), &segment.report))
            .collect();
        Ok(Breakdown {
            experiment: study.experiment.name().clone(),
            participants: segments
                .iter()
                .map(|segment| segment.report.participants)
                .sum(),
            values: self.values,
            heterogeneity: heterogeneity::tests(&groups),
            warnings: study.alarms().to_vec(),
            segments,
            by,
        })
    }
}

impl BreakdownSegment {
    pub fn title(&self) -> GroupTitle {
        match (&self.value, self.kind) {
            (Some(value), _) => GroupTitle::Named(value.to_string()),
            (None, SegmentKind::Other) => GroupTitle::OtherValues,
            (None, _) => GroupTitle::NoValue,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_a_scan_repeats_counts_once_wherever_it_ranks() {
        let mut sorter = Sorter {
            unknown: (0..100).collect(),
            ..Sorter::default()
        };
        for id in (0..60).chain(0..60) {
            sorter.add(
                format!("v{id:02}").parse().unwrap(),
                RoaringBitmap::from([id, 1000 + id]),
            );
        }
        assert_eq!((sorter.values, sorter.largest.len()), (60, 50));
        assert_eq!(
            (sorter.other, sorter.unknown),
            ((50..60).collect(), (60..100).collect())
        );
    }
}
