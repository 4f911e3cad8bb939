//! One event id in several tables. The last table has the say, as the greatest key has among chunks.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::ingest::reading::Span;
use crate::ingest::sheet::{Kpi, Sheet};
use crate::model::Invalid;
use crate::model::fact::EventHash;
use crate::model::time::Moment;

/// What a table says of one client's event.
#[derive(Clone, Copy)]
struct Statement {
    table: usize,
    row: u32,
    /// The bits of its value, or `None` for a 0.
    value: Option<u64>,
}

struct Tables<'a> {
    sheet: &'a Sheet,
    spans: &'a [Span],
}

/// Removes the conversions that a later table cancels, or gives another value or time.
pub fn apply_corrections(sheet: &mut Sheet, spans: &[Span]) -> Result<(), Invalid> {
    spare_ledger_entries(sheet, spans);
    let tables = Tables { sheet, spans };
    let standing = sheet.kpis.iter().map(|kpi| tables.standing(kpi));
    let standing: Vec<_> = standing.collect::<Result<_, _>>()?;
    let mut corrected = 0;
    for (kpi, stays) in sheet.kpis.iter_mut().zip(standing) {
        let Some(stays) = stays else { continue };
        corrected += stays.iter().filter(|&&stays| !stays).count();
        retain(&mut kpi.rows, &stays);
        retain(&mut kpi.values, &stays);
        retain(&mut kpi.events, &stays);
    }
    if corrected > 0 {
        sheet.notes.push(format!(
            "Conversions that a later file cancels or corrects by their event id: {corrected}."
        ));
    }
    Ok(())
}

/// A ledger has a row for a sale and another for its return, each with a 0 in the other's column. That 0 cancels
/// nothing. One beside a figure of another sort, as an amount of 0 beside `refunded`, restates the order.
fn spare_ledger_entries(sheet: &mut Sheet, spans: &[Span]) {
    let is_yes_or_no = |kpi: &Kpi| kpi.ones && !kpi.rows.is_empty();
    let mut spared = 0;
    for place in 0..sheet.kpis.len() {
        let mut cancelled = std::mem::take(&mut sheet.kpis[place].cancelled);
        let own = &sheet.kpis[place];
        let is_entry = |row: u32| {
            let mut kpis = sheet.kpis.iter();
            kpis.any(|other| is_yes_or_no(other) == is_yes_or_no(own) && converts(other, row))
        };
        let before = cancelled.len();
        // A conversion's own row is here too if it cancels another spelling of its event id.
        cancelled.retain(|&(row, _)| own.rows.binary_search(&row).is_ok() || !is_entry(row));
        spared += before - cancelled.len();
        sheet.kpis[place].cancelled = cancelled;
    }
    if spared > 0 && (spans.len() > 1 || !sheet.has_alternatives()) {
        sheet.notes.push(format!(
            "Zeros that cancel no earlier conversion, as their row converts in another KPI: {spared}. \
             If they should, give each KPI a file or an import of its own."
        ));
    }
}

fn converts(kpi: &Kpi, row: u32) -> bool {
    let place = kpi.rows.binary_search(&row);
    place.is_ok_and(|place| kpi.values[place] != 0.0)
}

fn retain<T>(column: &mut Vec<T>, stays: &[bool]) {
    let mut stays = stays.iter();
    column.retain(|_| stays.next() == Some(&true));
}

impl Tables<'_> {
    /// For each conversion, whether it stays. `None` where no event id can be in two tables.
    fn standing(&self, kpi: &Kpi) -> Result<Option<Vec<bool>>, Invalid> {
        let Some(&first_row) = kpi.rows.first().filter(|_| !kpi.events.is_empty()) else {
            return Ok(None);
        };
        let first_table = self.table_of(first_row);
        let has_earlier_zero = |&(row, _): &(u32, EventHash)| self.table_of(row) < first_table;
        let needs_all = kpi.cancelled.iter().any(has_earlier_zero);
        let last_words = self.last_words(kpi, first_table + usize::from(!needs_all));
        if last_words.is_empty() {
            return Ok(None);
        }
        let later_word = |row: u32, event: EventHash| {
            let last = last_words.get(&self.key(row, event))?;
            (last.table > self.table_of(row)).then_some(*last)
        };
        let mut revived = BTreeMap::new();
        for &(row, event) in &kpi.cancelled {
            if let Some(last) = later_word(row, event).filter(|last| last.value.is_some()) {
                revived.insert((self.table_of(row), self.key(row, event)), (row, last));
            }
        }
        let mut stays = Vec::new();
        for ((&row, value), event) in kpi.rows.iter().zip(&kpi.values).zip(&kpi.events) {
            // A mere copy stays, to be counted as a repeat.
            let is_copy = |last: Statement| {
                last.value == Some(value.to_bits()) && self.time(last.row) == self.time(row)
            };
            let last = event.and_then(|event| later_word(row, event));
            stays.push(last.is_none_or(is_copy));
            // A 0 beside its conversion in one table has cancelled nothing.
            if let Some(event) = *event {
                revived.remove(&(self.table_of(row), self.key(row, event)));
            }
        }
        for (zero_row, later) in revived.into_values() {
            self.check_revival(kpi, zero_row, later)?;
        }
        Ok(Some(stays))
    }

    /// What the last table to have each event says of it, among those from `first_table` on. Within one table
    /// the first conversion counts, and a 0 only where there is none.
    fn last_words(&self, kpi: &Kpi, first_table: usize) -> HashMap<(u32, EventHash), Statement> {
        let mut last_words = HashMap::default();
        let mut hear = |row, event, value| {
            let table = self.table_of(row);
            if table >= first_table {
                let statement = Statement { table, row, value };
                let last = last_words.entry(self.key(row, event)).or_insert(statement);
                if last.table < table {
                    *last = statement;
                }
            }
        };
        for ((&row, value), event) in kpi.rows.iter().zip(&kpi.values).zip(&kpi.events) {
            if let Some(event) = *event {
                hear(row, event, Some(value.to_bits()));
            }
        }
        for &(row, event) in &kpi.cancelled {
            hear(row, event, None);
        }
        last_words
    }

    /// A 0 before its conversion is an order that was not paid yet, or a cancellation in a file that was named
    /// too early. Only their times can tell, or a row that converts in another KPI and so is no cancellation.
    fn check_revival(&self, kpi: &Kpi, zero_row: u32, later: Statement) -> Result<(), Invalid> {
        let delay = self.time(later.row).since(self.time(zero_row));
        let kpis = &self.sheet.kpis;
        if delay.is_some_and(|seconds| seconds > 0)
            || kpis.iter().any(|kpi| converts(kpi, zero_row))
        {
            return Ok(());
        }
        let title = |table: usize| &self.spans[table].part.table.title;
        let zeros = title(self.table_of(zero_row));
        // A filter would also take the rows' other KPIs, and their participants.
        let remedy = if kpis.len() > 1 || self.spans[self.table_of(zero_row)].part.exposes {
            "empty those cells"
        } else {
            "leave its zeros out, as with --where COL!=0"
        };
        Err(Invalid::new(
            "event_id",
            format!(
                "{zeros} has a 0 in \"{}\" for an event id that converts in {}; name {zeros} last if its zeros \
                 cancel those conversions, and otherwise {remedy}",
                kpi.name,
                title(later.table)
            ),
        ))
    }

    fn table_of(&self, row: u32) -> usize {
        self.spans
            .partition_point(|span| span.rows.end <= row as usize)
    }

    fn key(&self, row: u32, event: EventHash) -> (u32, EventHash) {
        (self.sheet.client(row as usize), event)
    }

    fn time(&self, row: u32) -> Moment {
        let moment = self.sheet.moments.get(row as usize);
        moment.copied().unwrap_or(Moment::UNDATED)
    }
}
