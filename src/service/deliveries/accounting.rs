//! Which of a new version's rows count beside the other active facts, and why the rest do not.

use foldhash::HashSet;

use crate::analysis::ledger::Ledger;
use crate::facts::block::Attributes;
use crate::facts::manifest::{Collection, Source};
use crate::facts::run::{MalformedRun, Run};
use crate::facts::summary::{CollectionSummary, LeftOutRows, Summary};
use crate::model::experiment::Experiment;
use crate::model::fact::{Conversion, Fact, KpiId};
use crate::service::log::LogState;

pub struct Accounting<'a> {
    pub experiment: &'a Experiment,
    /// The participations, and the version's KPIs, of every source that is active with it. By rank.
    pub runs: &'a [Run],
    pub version: Source,
    /// The event log, whose events of a KPI's name count for it too.
    pub log: &'a LogState,
}

impl Accounting<'_> {
    /// `kpis` has how many conversions the file holds of each, strangers' included.
    pub fn add_to(&self, summary: &mut Summary, kpis: &[(KpiId, u64)]) -> Result<(), MalformedRun> {
        let mut ledger = Ledger::default();
        let wanted = |run: &&Run| {
            run.source == self.version || run.partition.collection == Collection::Participations
        };
        self.runs
            .iter()
            .filter(wanted)
            .try_for_each(|run| run.add_to(&mut ledger, self.experiment))?;
        ledger.settle(&[]);
        summary.collections.extend(self.participations(&ledger)?);
        for &(kpi, rows) in kpis {
            let (collection, note) = self.conversions(&ledger, kpi, rows)?;
            summary.collections.push(collection);
            summary.notes.extend(note);
        }
        Ok(())
    }

    fn runs(&self, collection: Collection, own: bool) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| {
            run.partition.collection == collection && (run.source == self.version) == own
        })
    }

    fn participations(&self, ledger: &Ledger) -> Result<Option<CollectionSummary>, MalformedRun> {
        let mut used = 0;
        let mut left_out = LeftOutRows::default();
        for run in self.runs(Collection::Participations, true) {
            run.visit(self.experiment, Attributes::Skip, |fact| match fact {
                Fact::Exposure(exposure) if ledger.participant(exposure.id).is_some() => used += 1,
                _ => left_out.in_two_alternatives += 1,
            })?;
        }
        let any = used + left_out.in_two_alternatives > 0;
        Ok(any.then_some(CollectionSummary {
            kpi: None,
            used,
            left_out,
            supersedes: 0,
        }))
    }

    fn conversions(
        &self,
        ledger: &Ledger,
        kpi: KpiId,
        rows: u64,
    ) -> Result<(CollectionSummary, Option<String>), MalformedRun> {
        let collection = Collection::Conversions(kpi);
        let others: Vec<_> = self.runs(collection, false).collect();
        let mut used = 0;
        let mut identified = 0;
        let mut marks = HashSet::default();
        let mut rank = None;
        let mut left_out = ledger.converters(
            kpi.into(),
            |_| true,
            |id, _, rows| {
                used += rows.len() as u64;
                identified += rows.iter().filter(|row| row.event.is_some()).count() as u64;
                rank = Some(rows[0].rank);
                marks.extend(
                    rows.iter()
                        .filter(|_| !others.is_empty())
                        .filter_map(|row| Some(row.event?.mark(id))),
                );
            },
        );
        // Strangers' rows never became facts.
        left_out.not_a_participant += rows - used - left_out.total();

        let mut cancelled = HashSet::default();
        for run in self.runs(collection, true).filter(|_| !others.is_empty()) {
            rank = Some(run.rank);
            run.visit(self.experiment, Attributes::Skip, |fact| {
                if let Fact::Conversion(conversion @ Conversion { repeat: true, .. }) = fact {
                    cancelled.extend(conversion.event.map(|event| event.mark(conversion.id)));
                }
            })?;
        }

        let mut supersedes = 0;
        let mut theirs_have_ids = true;
        let marked = marks.len() as u64;
        let has_ids = marked > 0 || !cancelled.is_empty();
        // From the highest rank down, so that a row that is itself superseded supersedes nothing.
        for run in others.iter().rev().filter(|_| has_ids) {
            run.visit(self.experiment, Attributes::Skip, |fact| {
                let Fact::Conversion(conversion) = fact else {
                    return;
                };
                match conversion.event.map(|event| event.mark(conversion.id)) {
                    Some(mark) if Some(run.rank) > rank => {
                        marks.remove(&mark);
                        cancelled.remove(&mark);
                    }
                    // A tracked retry or a delivered 0, neither of which counted.
                    Some(_) if conversion.repeat => {}
                    Some(mark) => {
                        supersedes += u64::from(marks.contains(&mark) || cancelled.contains(&mark));
                    }
                    None => theirs_have_ids = false,
                }
            })?;
        }
        let superseded = marked - marks.len() as u64;
        left_out.repeated_event_id += superseded;

        let name = &self.experiment.observed.kpi(kpi).name;
        let days: HashSet<_> = self
            .runs(collection, true)
            .map(|run| run.partition.day)
            .collect();
        let overlaps = |run: &&Run| run.source == Source::Live || days.contains(&run.partition.day);
        let is_tracked = self.log.events_version(name) != 0;
        let adds_up = (identified < used || !theirs_have_ids) && others.iter().any(overlaps)
            || identified < used && is_tracked;
        let note = adds_up.then(|| {
            format!(
                "\"{name}\" also has conversions from tracking or another chunk. They add up with these, \
                 and one that is in both counts twice unless both give its event id."
            )
        });
        Ok((
            CollectionSummary {
                kpi: Some(name.clone()),
                used: used - superseded,
                left_out,
                supersedes,
            },
            note,
        ))
    }
}
