//! A report on one file, by the service's own ledger and statistics, without a store.

use roaring::RoaringBitmap;

use super::{Numbering, Sheet};
use crate::analysis::ledger::Ledger;
use crate::analysis::timeline::Timeline;
use crate::analysis::{Periods, Report, Study};
use crate::facts::manifest::Rank;
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Exposure, Fact};
use crate::model::slice::{Segment, Slice};
use crate::model::time::Timestamp;

const FILE: Rank = Rank(1);

pub struct Analysis {
    experiment: Experiment,
    ledger: Ledger,
    slice: Slice,
    members: Option<RoaringBitmap>,
    /// A file has no clients whom the team has left out.
    excluded: RoaringBitmap,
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
            experiment
                .observed
                .add_conversion(&kpi.name, kpi.metric.unwrap_or(Metric::Rate))?;
        }
        let observed = &mut experiment.observed;
        let numbering = sheet.number(&experiment.definition, observed)?;
        let mut ledger = Ledger::default();
        ledger.mention(observed.converted.iter().copied().collect());
        // A column that only a ratio reads is not listed beside it.
        let ids = sheet.kpis().iter().zip(numbering.kpis());
        let listed = ids.filter(|(kpi, _)| !kpi.is_only_in_ratio);
        observed.converted = listed.map(|(_, id)| id).collect();
        sheet.facts(&numbering, Some, |fact| ledger.add(fact, FILE));
        let members = (!slice.segments.is_empty())
            .then(|| members(&experiment, &ledger, &sheet, &numbering, &slice.segments));

        let mut notes = std::mem::take(&mut sheet.notes);
        notes.extend(
            slice
                .segments
                .iter()
                .filter_map(|segment| sheet.doubt(segment)),
        );
        drop(sheet);
        ledger.settle(&[]);
        Ok(Self {
            experiment,
            ledger,
            slice,
            members,
            excluded: RoaringBitmap::new(),
            notes,
        })
    }

    fn study(&self) -> Study<'_> {
        Study::new(
            &self.experiment,
            &self.ledger,
            &self.excluded,
            &self.slice,
            Timestamp::now(),
        )
    }

    pub fn report(&self, periods: Periods) -> Result<Report, Invalid> {
        self.study().report(self.members.as_ref(), periods)
    }

    pub fn timelines(&self) -> Vec<Timeline> {
        let study = self.study();
        study
            .kpis()
            .map(|kpi| study.timeline(kpi, self.members.as_ref()))
            .collect()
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
    let mut seen = RoaringBitmap::new();
    let mut members = RoaringBitmap::new();
    sheet.facts(numbering, Some, |fact| {
        let Fact::Exposure(exposure) = fact else {
            return;
        };
        let earliest = ledger
            .participant(exposure.id)
            .is_some_and(|seat| seat.exposure == exposure.moment);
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
    segments.iter().all(|asked| {
        segments
            .iter()
            .any(|other| other.attribute == asked.attribute && has(other))
    })
}
