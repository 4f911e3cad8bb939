//! Files whose rows are totals: so many participants, of whom so many converted.

mod columns;
mod overlaps;
mod running;
mod steps;
mod sums;

use self::columns::{KpiColumns, check_options, count, kpi_columns};
pub use self::columns::{TotalsColumns, counts_no_people};
use self::overlaps::Breakdowns;
use self::running::Chronology;
use self::steps::Steps;
use super::alternatives::{arm_of, arm_of_table, control_first, sounds_like_total};
use super::batch::Row;
use super::checks::{note_on_names, notes_on_times, refuse_sums};
use super::columns::Columns;
use super::filter::Selector;
use super::fingerprints::SeenRows;
use super::formats::InputFile;
use super::layout::{Alternatives, Layout};
use super::limits::TOTALS_ROWS;
use super::message::{BadCell, unreadable};
use super::notation::{Currencies, Notation};
use super::parts::{self, Part};
use super::reading::{refusal, takes};
use super::settings::FileKpis;
use crate::analysis::population::Daily;
use crate::analysis::totals::{KpiTotals, Totals};
use crate::model::Invalid;
use crate::model::definition::Definition;
use crate::model::fact::Arm;
use crate::model::name::AlternativeName;
use crate::model::time::{Moment, Zone};

/// In one row: so many that they cannot be people, and few enough to add up without overflow.
const MOST_PARTICIPANTS: u64 = 100_000_000_000;

/// A file's totals by day. An [`Arm`] here is a place in `alternatives`.
#[derive(Default)]
pub struct FileTotals {
    alternatives: Vec<AlternativeName>,
    participants: Daily<u64>,
    kpis: Vec<KpiTotals>,
    /// What was read without fault, but may not be what the file's author meant.
    pub notes: Vec<String>,
}

/// One row that has an alternative and participants.
struct Line {
    /// How many came before it.
    number: usize,
    arm: u8,
    moment: Moment,
    participants: u64,
    /// For each KPI, unless it is empty here.
    kpis: Vec<Option<Totals>>,
}

/// Reads the files as one, where `participants` names the column that counts each row's.
pub fn read_totals(
    files: &[InputFile],
    columns: &Columns,
    participants: &str,
    own: &TotalsColumns,
    zone: &Zone,
) -> Result<FileTotals, Invalid> {
    check_options(columns)?;
    let mut layout = Layout::new(columns)?;
    let participants = layout.want("participants", participants);
    layout.numeric.push(participants);
    let kpis = kpi_columns(&mut layout, own)?;
    let mut reader = TotalsReader {
        layout: &layout,
        participants,
        kpis: &kpis,
        alternatives: Vec::new(),
        arms: Vec::new(),
        lines: Vec::new(),
        unassigned: 0,
        steps: Steps::default(),
    };
    let mut selector = Selector::new(&layout, columns);
    let mut currencies = Currencies::default();
    let looks_for_copies = columns.duplicates.is_none() && own.cumulative != Some(true);
    let mut seen = SeenRows::default();
    let mut breakdowns = Breakdowns::default();
    let (parts, mut notes) = parts::open(files, columns, &layout)?;
    for mut part in parts {
        selector.start(&mut part, columns);
        if looks_for_copies {
            seen.start(&mut part, columns);
        }
        let label = part.also_scan(0);
        let watched = breakdowns.watch(&mut part, &layout);
        let own_arm = arm_of_table(&mut reader.alternatives, &part)?;
        let mut notation = Notation::new(&part, &layout, columns, zone, &mut currencies);
        part.table.read(part.scan(true), |batch| {
            for row in batch.rows() {
                if !takes(&mut selector, &part, &layout, row)? {
                    continue;
                }
                let fault = |detail| Err(part.table.fault(row, &part.table.names()[0], detail));
                if sounds_like_total(&row.cell(label).text()) {
                    return fault("this row adds up others; remove it");
                }
                if looks_for_copies && !seen.insert(&part, row) {
                    return fault(
                        "this row is an exact copy of an earlier one; add --duplicates drop or --duplicates keep",
                    );
                }
                let taken = reader.lines.len();
                reader
                    .take(&part, own_arm, &mut notation, row)
                    .map_err(|bad| refusal(&part, &layout, row, bad))?;
                if let Some(line) = reader.lines.get(taken) {
                    breakdowns.take(&watched, row, taken, line.participants);
                    if layout.times.is_empty() {
                        reader.steps.take(&watched, row, taken);
                    }
                }
            }
            if reader.arms.len() > TOTALS_ROWS {
                return Err(unreadable(format!("totals may have at most {TOTALS_ROWS} rows")));
            }
            Ok(())
        })?;
        notation.finish()?;
    }
    notes.extend(selector.finish(reader.arms.len())?);
    reader.finish(breakdowns, own.cumulative, notes)
}

struct TotalsReader<'a> {
    layout: &'a Layout,
    participants: usize,
    kpis: &'a [KpiColumns],
    alternatives: Vec<AlternativeName>,
    /// For every row.
    arms: Vec<Option<u8>>,
    lines: Vec<Line>,
    /// The participants of the rows without an alternative.
    unassigned: u64,
    steps: Steps,
}

impl TotalsReader<'_> {
    fn take(
        &mut self,
        part: &Part,
        own_arm: Option<u8>,
        notation: &mut Notation,
        row: Row,
    ) -> Result<(), BadCell> {
        let arm = match self.layout.alternative {
            Some(Alternatives::Column(column)) => arm_of(&mut self.alternatives, row.cell(column))
                .map_err(|detail| BadCell(column, detail))?,
            _ => own_arm,
        };
        self.arms.push(arm);
        let participants = count(notation, row, self.participants)?;
        if participants > Some(MOST_PARTICIPANTS) {
            let detail = "is too many participants; is this the right column?";
            return Err(BadCell(self.participants, detail.into()));
        }
        let Some(arm) = arm else {
            self.unassigned += participants.unwrap_or(0);
            return Ok(());
        };
        let Some(participants) = participants else {
            let mut figures = self.layout.numeric.iter();
            if figures.all(|&column| row.cell(column).is_missing()) {
                return Ok(());
            }
            let detail = "gives no count, though the row has other figures";
            return Err(BadCell(self.participants, detail.into()));
        };
        let moment = match part.time {
            Some(column) => notation.moment(row, column)?,
            None => Moment::UNDATED,
        };
        let read = |kpi: &KpiColumns| kpi.read(notation, row, participants);
        let kpis = self.kpis.iter().map(read).collect::<Result<_, _>>()?;
        if participants > 0 {
            self.lines.push(Line {
                number: self.lines.len(),
                arm,
                moment,
                participants,
                kpis,
            });
        }
        Ok(())
    }

    fn finish(
        self,
        breakdowns: Breakdowns,
        cumulative: Option<bool>,
        mut notes: Vec<String>,
    ) -> Result<FileTotals, Invalid> {
        if self.arms.is_empty() {
            return Err(unreadable("the file has a header, but no rows"));
        }
        refuse_sums(&self.alternatives, &self.arms)?;
        breakdowns.refuse_overlaps(&self.lines)?;
        let has_segments = breakdowns.has_segments();
        let mut labels = breakdowns.into_labels(self.lines.len());
        let chronology = match self.steps.finish(&self.lines) {
            Some(steps) => Chronology::Steps(steps),
            None if self.layout.times.is_empty() && !has_segments => Chronology::Unknown,
            None => Chronology::AsRead,
        };
        if cumulative.is_none() {
            let figures = self.layout.numeric.iter();
            let names = figures.map(|&column| self.layout.wanted[column].name.as_str());
            running::refuse_names(names, &self.lines, &chronology)?;
        }
        let lines = running::settle(self.lines, &chronology, cumulative)?;
        for (_, column) in &mut labels {
            column.codes = lines.iter().map(|line| column.codes[line.number]).collect();
        }
        sums::refuse_by_figures(&lines, &self.alternatives, &labels)?;
        if self.unassigned > 0 {
            notes.push(format!(
                "Participants left out for having no alternative: {}.",
                self.unassigned
            ));
        }
        // A running total's day says nothing of when its participants came.
        let is_dated = cumulative != Some(true);
        let key = |line: &Line| (line.moment.day().filter(|_| is_dated), Arm(line.arm));
        let mut totals = FileTotals::default();
        for line in &lines {
            *totals.participants.entry(key(line)).or_default() += line.participants;
        }
        for (at, KpiColumns { name, .. }) in self.kpis.iter().enumerate() {
            let mut daily = Daily::<Totals>::default();
            let mut unmeasured = 0;
            for line in &lines {
                match &line.kpis[at] {
                    Some(own) => daily.entry(key(line)).or_default().merge(own),
                    None => unmeasured += line.participants,
                }
            }
            if unmeasured > 0 {
                notes.push(format!(
                    "Participants left out of {name}, as it is empty in their rows: {unmeasured}."
                ));
            }
            let name = name.clone();
            totals.kpis.push(KpiTotals { name, daily });
        }
        if !self.layout.times.is_empty() {
            let moments: Vec<_> = lines.iter().map(|line| line.moment).collect();
            notes.extend(notes_on_times(&moments));
        }
        let names: Vec<&str> = self.alternatives.iter().map(|name| &**name).collect();
        notes.extend(note_on_names("alternatives", &names));
        Ok(FileTotals {
            alternatives: self.alternatives,
            notes,
            ..totals
        })
    }
}

impl FileTotals {
    pub fn control_first(&self, control: Option<&str>) -> Result<Vec<AlternativeName>, Invalid> {
        control_first(&self.alternatives, control)
    }

    pub fn file_kpis(&self) -> FileKpis {
        FileKpis {
            names: self.kpis.iter().map(|kpi| kpi.name.clone()).collect(),
            ..FileKpis::default()
        }
    }

    /// The participants and the KPIs, by the arms of a definition that has the file's alternatives.
    pub fn in_order_of(self, definition: &Definition) -> (Daily<u64>, Vec<KpiTotals>) {
        fn renumbered<T>(daily: Daily<T>, arms: &[Arm]) -> Daily<T> {
            let entries = daily.into_iter();
            entries
                .map(|((day, arm), value)| ((day, arms[arm.index()]), value))
                .collect()
        }
        let names = self.alternatives.iter();
        let arms: Vec<Arm> = names.filter_map(|name| definition.arm(name)).collect();
        let kpis = self.kpis.into_iter().map(|kpi| KpiTotals {
            name: kpi.name,
            daily: renumbered(kpi.daily, &arms),
        });
        (renumbered(self.participants, &arms), kpis.collect())
    }
}
