//! A report on one file, by the service's own ledger and statistics, without a store.

use roaring::RoaringBitmap;

use super::file::{Numbering, Sheet};
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Exposure, Fact};
use crate::model::slice::{Segment, Slice};
use crate::model::time::{Granularity, Timestamp};
use crate::report::timeline::{Timeline, timelines};
use crate::report::{self, Report};
use crate::rollup::ledger::Ledger;
use crate::rollup::manifest::Rank;
use crate::rollup::summary::LeftOutRows;

const FILE: Rank = Rank(1);

pub struct Analysis {
    experiment: Experiment,
    ledger: Ledger,
    slice: Slice,
    members: Option<RoaringBitmap>,
    /// What the reader should know of how the file was read.
    pub notes: Vec<String>,
}

impl Analysis {
    pub fn new(mut sheet: Sheet, definition: Definition, slice: Slice) -> Result<Self, Invalid> {
        definition.validate()?;
        sheet.forget_clients();
        let mut experiment = Experiment::new(definition, Origin::Import, Timestamp::now());
        for kpi in sheet.kpis() {
            // A column in which nobody converted is a result too.
            experiment.observed.add_conversion(&kpi.name, kpi.metric.unwrap_or(Metric::Rate))?;
        }
        let numbering = sheet.number(&experiment.definition, &mut experiment.observed)?;
        let mut ledger = Ledger::default();
        ledger.mention(experiment.observed.converted.iter().copied().collect(), 0);
        sheet.facts(&numbering, Some, |fact| ledger.add(fact, FILE));
        let members = (!slice.segments.is_empty())
            .then(|| members(&experiment, &ledger, &sheet, &numbering, &slice.segments));

        let mut notes = std::mem::take(&mut sheet.notes);
        notes.extend(slice.segments.iter().filter_map(|segment| sheet.doubt(segment)));
        let joins_rows = sheet.clients().is_some();
        drop(sheet);
        ledger.settle(&[]);
        let mut left_out = LeftOutRows::default();
        for &kpi in experiment.observed.converted.iter().filter(|_| joins_rows) {
            left_out += ledger.converters(kpi, |_| true, |_, _, _| {}).into();
        }
        notes.extend(left_out.in_words().map(|reasons| format!("Conversions left out: {reasons}.")));
        Ok(Self { experiment, ledger, slice, members, notes })
    }

    pub fn report(&self, period: Granularity) -> Report {
        report::build(&self.experiment, &self.ledger, &self.slice, self.members.as_ref(), period)
    }

    pub fn timelines(&self) -> Vec<Timeline> {
        timelines(&self.experiment, &self.ledger, &self.slice, self.members.as_ref())
    }
}

/// A participant has the attributes of their first exposure.
fn members(
    experiment: &Experiment,
    ledger: &Ledger,
    sheet: &Sheet,
    numbering: &Numbering,
    segments: &[Segment],
) -> RoaringBitmap {
    let (mut seen, mut members) = (RoaringBitmap::new(), RoaringBitmap::new());
    sheet.facts(numbering, Some, |fact| {
        let Fact::Exposure(exposure) = fact else { return };
        let earliest = ledger.participant(exposure.id).is_some_and(|seat| seat.exposure == exposure.moment);
        if earliest && seen.insert(exposure.id) && is_member(experiment, exposure, segments) {
            members.insert(exposure.id);
        }
    });
    members
}

/// Any of the values asked for, of every attribute asked about.
fn is_member(experiment: &Experiment, exposure: &Exposure, segments: &[Segment]) -> bool {
    let has = |segment: &Segment| {
        let mut attributes = exposure.traits.attributes.iter();
        attributes.any(|(id, value)| {
            *value == segment.value && *experiment.observed.attribute(*id) == segment.attribute
        })
    };
    segments.iter().all(|asked| segments.iter().any(|other| other.attribute == asked.attribute && has(other)))
}
