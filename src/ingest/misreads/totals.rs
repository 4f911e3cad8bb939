//! Totals, whose rows would each count as one participant.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{id_kind, reread};
use crate::ingest::cell::Cell;
use crate::ingest::formats::Scan;
use crate::ingest::layout::{Alternatives, Layout};
use crate::ingest::message::unreadable;
use crate::ingest::reading::Span;
use crate::ingest::sheet::Sheet;
use crate::ingest::{header, number};
use crate::model::Invalid;
use crate::model::time::{DateOrder, Day, WrittenTime, Zone};

/// No experiment lasts longer, so a file with more rows in each alternative needs no second look.
const MOST_DAYS: usize = 5000;
/// A column of such a name holds days however it spells them, as `1`, `2` and `3` too.
pub const DAY_NAMES: [&str; 5] = ["day", "date", "week", "month", "period"];
/// A column of such a name counts people, whatever the test.
pub const COUNT_NAMES: [&str; 6] = [
    "visitors",
    "uniquevisitors",
    "users",
    "participants",
    "samplesize",
    "recipients",
];

/// One column, while it may still have one row for each day and alternative.
#[derive(Default)]
struct Days {
    /// For each day, a bit for each alternative that has a row.
    arms: HashMap<String, u128>,
    is_ruled_out: bool,
}

/// The day of a cell that nobody has said is a time, whichever way round it is written.
pub fn day_of(cell: Cell) -> Option<Day> {
    let written = match cell {
        Cell::Time(time) => time,
        cell => {
            let text = cell.text();
            let parse = |order| WrittenTime::parse(&text, order).ok();
            parse(DateOrder::MonthFirst).or_else(|| parse(DateOrder::DayFirst))?
        }
    };
    match written {
        WrittenTime::Date(day) => Some(day),
        time => Zone::default().locate(time).ok()?.day(),
    }
}

/// Whether the cell is a word that may name a segment, such as a country.
pub fn is_label(cell: Cell) -> bool {
    let text = cell.text();
    matches!(cell, Cell::Text(_))
        && text.starts_with(char::is_alphabetic)
        && !cell.is_missing()
        && number::yes_or_no(&text).is_none()
}

impl Days {
    /// Rows of one day are told apart by their `segment`.
    fn take(&mut self, cell: Cell, holds_days: bool, segment: &str, arm: u8) {
        let day = match day_of(cell) {
            Some(day) => day.to_string(),
            None if cell.is_missing() => return,
            None if holds_days => cell.text().into_owned(),
            None => return self.is_ruled_out = true,
        };
        let arms = self.arms.entry(day + segment).or_default();
        self.is_ruled_out |= *arms >> arm & 1 == 1;
        *arms |= 1 << arm;
    }

    /// An alternative may lack a few days, and a row of totals its date.
    fn covers(&self, rows: usize) -> bool {
        let counts = || self.arms.values().map(|arms| arms.count_ones() as usize);
        let shared_days = counts().filter(|&arms| arms > 1).count();
        !self.is_ruled_out
            && shared_days >= 2
            && 2 * shared_days > self.arms.len()
            && 3 * counts().sum::<usize>() >= 2 * rows
    }
}

pub fn refuse_daily_totals(sheet: &Sheet, layout: &Layout, spans: &[Span]) -> Result<(), Invalid> {
    if sheet.rows > MOST_DAYS * sheet.alternatives.len() {
        return Ok(());
    }
    for (by_segment, each) in [(false, "day"), (true, "day, segment")] {
        if let Some(name) = column_of_days(sheet, layout, spans, by_segment)? {
            return Err(look_like_totals(format!(
                "by the column {:?} there is one row for each {each} and alternative",
                name.trim()
            )));
        }
    }
    Ok(())
}

/// A column by which each alternative has one row a day; or, `by_segment`, one for each day and set of labels.
fn column_of_days(
    sheet: &Sheet,
    layout: &Layout,
    spans: &[Span],
    by_segment: bool,
) -> Result<Option<String>, Invalid> {
    let mut columns = BTreeMap::<String, (String, Days)>::new();
    for span in spans {
        let names = span.part.table.names();
        let keys: Vec<_> = names.iter().map(|name| header::folded(name)).collect();
        let time = span.part.time.and_then(|column| span.part.place(column));
        let places: Vec<_> = (0..names.len()).map(Some).collect();
        let scan = Scan {
            columns: &places,
            fingerprints: false,
        };
        let alternative = match layout.alternative {
            Some(Alternatives::Column(column)) => span.part.place(column),
            _ => None,
        };
        let mut open: Vec<usize> = (0..names.len()).collect();
        reread(span, scan, |number, row| {
            let arm = sheet.arms[number]?;
            let others = (0..names.len()).filter(|&place| by_segment && Some(place) != alternative);
            let labels = others
                .map(|place| row.cell(place))
                .filter(|&cell| is_label(cell));
            let segment = labels.fold(String::new(), |all, cell| all + "\n" + &cell.text());
            open.retain(|&place| {
                let entry = columns.entry(keys[place].clone());
                let (_, days) = entry.or_insert_with(|| (names[place].clone(), Days::default()));
                let holds_days = Some(place) == time || DAY_NAMES.contains(&keys[place].as_str());
                days.take(row.cell(place), holds_days, &segment, arm);
                !days.is_ruled_out
            });
            open.is_empty().then_some(())
        })?;
    }
    let rows = sheet.arms.iter().flatten().count();
    let found = columns.into_values().find(|(_, days)| days.covers(rows));
    Ok(found.map(|(name, _)| name))
}

/// Totals may also be by alternative alone, or by day and country. A count of people in a table without any
/// id gives them away.
pub fn refuse_counts(spans: &[Span]) -> Result<(), Invalid> {
    for span in spans {
        let table = &span.part.table;
        let is_count = |name: &&String| COUNT_NAMES.iter().any(|count| header::alike(name, count));
        if let Some(name) = table.names().iter().find(is_count)
            && table.names().iter().all(|name| id_kind(name).is_none())
        {
            let sign = format!("there is a column {:?} and no id", name.trim());
            return Err(table.titled(look_like_totals(sign)));
        }
    }
    Ok(())
}

fn look_like_totals(sign: String) -> Invalid {
    unreadable(format!(
        "{sign}, so the rows look like totals; give `splitmap analyze` the column that counts their \
         participants with --participants COL, or add --client none if each row really is one participant"
    ))
}
