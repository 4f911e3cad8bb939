//! From files to a [`Sheet`]: one pass over each table, and then the checks of the whole.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::alternatives::arm_of_table;
use super::batch::Row;
use super::columns::{Columns, Duplicates};
use super::filter::Selector;
use super::formats::InputFile;
use super::layout::Layout;
use super::message::{BadCell, excerpt, unreadable};
use super::misreads::{self, IdWatch, Summaries};
use super::notation::{Currencies, Notation};
use super::parts::{self, Part};
use super::rows::RowReader;
use super::settings::Settings;
use super::sheet::Sheet;
use super::{checks, join, spellings};
use crate::model::Invalid;
use crate::model::time::Zone;

/// A table that has been read, and which of the sheet's rows came from it.
pub struct Span {
    pub part: Part,
    pub rows: Range<usize>,
    /// Those of the table's own rows, counted from 0, that were not taken.
    pub skipped: RoaringBitmap,
    pub summaries: Summaries,
}

/// What is known of the experiment that the files are for.
#[derive(Clone, Default)]
pub struct Destination {
    /// Times without an offset are local to it.
    pub zone: Zone,
    /// The settings that its KPIs have already.
    pub kpis: Settings,
}

/// Reads the files as one, telling `progress` how many of their bytes are done.
pub fn read(
    files: &[InputFile],
    columns: &Columns,
    destination: &Destination,
    progress: impl Fn(u64),
) -> Result<Sheet, Invalid> {
    let layout = Layout::new(columns)?;
    let exposure = columns.exposure.as_deref().map(str::trim);
    let mut pass = Pass {
        layout: &layout,
        columns,
        zone: &destination.zone,
        reader: RowReader::new(&layout, exposure),
        selector: Selector::new(&layout, columns),
        ids: IdWatch::default(),
        currencies: Currencies::default(),
    };
    let mut spans = Vec::new();
    let (parts, notes) = parts::open(files, columns, &layout)?;
    for part in parts {
        spans.push(pass.read(part, &progress)?);
    }

    let Pass {
        mut reader,
        selector,
        ids,
        ..
    } = pass;
    let plain_exposures = std::mem::take(&mut reader.plain_exposures);
    let unassigned = std::mem::take(&mut reader.unassigned);
    let mut sheet = reader.finish();
    sheet.notes = notes;
    sheet.notes.extend(selector.finish(sheet.rows)?);
    if sheet.rows == 0 {
        return Err(unreadable("the file has a header, but no rows"));
    }
    checks::refuse_sums(&sheet.alternatives, &sheet.arms)?;
    misreads::refuse_total_rows(&sheet, &spans)?;
    spellings::unite_spellings(&mut sheet, &layout, &spans);
    misreads::check_filters(&mut sheet, &layout, &spans)?;
    if columns.client.is_none() {
        misreads::refuse_daily_totals(&sheet, &layout, &spans)?;
        misreads::refuse_counts(&spans)?;
        ids.refuse_repeats(&sheet)?;
    }
    let metric_of = |kpi: &_| {
        let chosen = || destination.kpis.get(kpi)?.metric;
        columns.metric_of(kpi).ok().flatten().or_else(chosen)
    };
    if columns.duplicates.is_none() {
        misreads::refuse_copies(&sheet, &spans, columns, &metric_of)?;
    }
    misreads::find_codes(&mut sheet, &metric_of);
    if sheet.has_alternatives() {
        sheet.settle_codes(0)?;
    }
    misreads::refuse_unclear_blanks(&sheet, &layout, &metric_of)?;
    checks::note_unassigned(&mut sheet, &unassigned);
    join::choose_exposures(&mut sheet, &layout, &spans, exposure, plain_exposures)?;
    join::share_traits(&mut sheet, &layout, &spans);
    join::apply_corrections(&mut sheet, &spans)?;
    join::note_overlaps(&mut sheet, &layout, &spans);
    checks::note_oddities(&mut sheet);
    Ok(sheet)
}

/// What lasts from one table to the next.
struct Pass<'a> {
    layout: &'a Layout,
    columns: &'a Columns,
    zone: &'a Zone,
    reader: RowReader<'a>,
    selector: Selector<'a>,
    ids: IdWatch,
    currencies: Currencies,
}

impl Pass<'_> {
    fn read(&mut self, mut part: Part, progress: impl Fn(u64)) -> Result<Span, Invalid> {
        let Self {
            layout, columns, ..
        } = *self;
        let watched = match columns.client {
            None => self.ids.watch(&mut part, layout),
            Some(_) => Vec::new(),
        };
        if columns.duplicates == Some(Duplicates::Drop) && layout.client.is_none() {
            misreads::require_ids(&part)?;
        }
        self.selector.start(&mut part, columns);
        // Without a column of alternatives, nothing else tells a row of totals from a participant.
        let mut labels = Vec::new();
        if part.alternative.is_some() {
            labels.push(part.also_scan(0));
            labels.extend(
                layout
                    .client
                    .filter(|&client| part.place(client) != Some(0)),
            );
        }
        arm_of_table(&mut self.reader.sheet.alternatives, &part)?;

        let first_row = self.reader.sheet.rows;
        let mut skipped = RoaringBitmap::new();
        let mut scanned = 0;
        let mut summaries = Summaries::default();
        let mut notation = Notation::new(&part, layout, columns, self.zone, &mut self.currencies);
        let scan = part.scan(self.selector.needs_fingerprints());
        part.table.read(scan, |batch| {
            progress(part.bytes_before + batch.file_bytes);
            for row in batch.rows() {
                scanned += 1;
                if !takes(&mut self.selector, &part, layout, row)? {
                    skipped.insert(scanned - 1);
                    continue;
                }
                for &label in &labels {
                    summaries.take(self.reader.sheet.rows, row.cell(label));
                }
                self.reader
                    .take(&part, &mut notation, row)
                    .map_err(|bad| refusal(&part, layout, row, bad))?;
                if let Some(&Some(arm)) = self.reader.sheet.arms.last() {
                    self.ids.take(&watched, row, arm);
                }
            }
            self.reader.check_size()
        })?;
        notation.finish()?;
        Ok(Span {
            part,
            rows: first_row..self.reader.sheet.rows,
            skipped,
            summaries,
        })
    }
}

/// Whether the row is to be read. A flaw matters in a column that decides that, and in a row that is.
#[inline]
pub fn takes(
    selector: &mut Selector,
    part: &Part,
    layout: &Layout,
    row: Row,
) -> Result<bool, Invalid> {
    let is_taken = selector.takes(part, row);
    let flaw = if is_taken {
        row.flaw(0..layout.wanted.len())
    } else {
        row.flaw(layout.filters.iter().map(|filter| filter.column))
    };
    match flaw {
        None => Ok(is_taken),
        Some((column, flaw)) => {
            let name = &layout.wanted[column].name;
            Err(part.table.fault(row, name, flaw.explain()))
        }
    }
}

pub fn refusal(
    part: &Part,
    layout: &Layout,
    row: Row,
    BadCell(column, detail): BadCell,
) -> Invalid {
    let cell = row.cell(column).filled();
    let cell = cell.map_or("the cell".into(), |text| excerpt(&text));
    let name = &layout.wanted[column].name;
    part.table.fault(row, name, format!("{cell} {detail}"))
}
