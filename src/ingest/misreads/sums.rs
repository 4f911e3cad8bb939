//! A row of totals among the rows of participants.

use roaring::RoaringBitmap;

use super::conversions;
use crate::ingest::alternatives::sounds_like_summary;
use crate::ingest::cell::Cell;
use crate::ingest::message::{excerpt, unreadable};
use crate::ingest::reading::Span;
use crate::ingest::sheet::{Kpi, Sheet};
use crate::model::Invalid;

/// Fewer amounts may add up to another by chance.
const TELLING: usize = 10;
/// Summaries and footers lie within so many rows of a table's top, and of its end.
const TOP_ROWS: usize = 3;
const END_ROWS: usize = 5;
/// How Power BI starts the remark under an export.
const FOOTERS: [&str; 2] = ["Applied filters", "No filters applied"];

/// A table's rows with a label such as `Total`.
#[derive(Default)]
pub struct Summaries {
    rows: RoaringBitmap,
    first_label: String,
}

impl Summaries {
    /// `row` is a number in the sheet.
    #[inline]
    pub fn take(&mut self, row: usize, label: Cell) {
        let Cell::Text(text) = label else { return };
        let is_word = !text.bytes().any(|byte| byte.is_ascii_digit());
        if (is_word && sounds_like_summary(&label.text())) || is_footer(text) {
            if self.rows.is_empty() {
                self.first_label = label.text().into_owned();
            }
            self.rows.insert(row as u32);
        }
    }
}

fn is_footer(text: &str) -> bool {
    FOOTERS.iter().any(|start| text.starts_with(start))
}

/// Even without an alternative, such a row would make a column of ones and zeros one of amounts.
pub fn refuse_total_rows(sheet: &Sheet, spans: &[Span]) -> Result<(), Invalid> {
    for span in spans {
        let fault = labelled(sheet, span).or_else(|| {
            let mut kpis = sheet.kpis.iter();
            kpis.find_map(|kpi| unlabelled(sheet, kpi, span))
        });
        if let Some(detail) = fault {
            return Err(span.part.table.titled(unreadable(detail)));
        }
    }
    Ok(())
}

/// In the midst of a table, `total` or `average` may be someone's name or answer, so there the figures decide.
fn labelled(sheet: &Sheet, span: &Span) -> Option<String> {
    let Summaries { rows, first_label } = &span.summaries;
    let first = rows.min()? as usize;
    let adds_up = |kpi: &Kpi| {
        let mut own = 0.0;
        let mut others = Vec::new();
        for (row, value) in conversions(kpi, span) {
            if rows.contains(row) {
                own += value;
            } else {
                others.push(value);
            }
        }
        // There may be subtotals and a total. A category that is half of the table has half of its sum.
        let sum: f64 = others.iter().sum();
        others.len() >= TELLING
            && 2 * rows.len() <= others.len() as u64
            && (is_same(own, sum) || is_same(own, 2.0 * sum))
    };
    if !rows.iter().all(|row| is_at_edge(span, row)) && !sheet.kpis.iter().any(adds_up) {
        return None;
    }
    let label = excerpt(first_label);
    Some(if is_footer(first_label) {
        format!("the row {label} is a remark, and no participant; remove it")
    } else if first + 1 == span.rows.end {
        "the last row adds up the others; remove it".into()
    } else {
        format!("the row {label} adds up others; remove it, and any like it")
    })
}

/// A row whose amount is the sum of all the others, unless it stands among them like any participant's.
fn unlabelled(sheet: &Sheet, kpi: &Kpi, span: &Span) -> Option<String> {
    let mut count = 0;
    let mut sum = 0.0;
    let mut largest = (0, 0.0_f64);
    for (row, value) in conversions(kpi, span) {
        count += 1;
        sum += value;
        if value.abs() > largest.1.abs() {
            largest = (row, value);
        }
    }
    let (row, amount) = largest;
    if count <= TELLING || !is_same(amount, sum - amount) {
        return None;
    }
    let sizes = || conversions(kpi, span).map(|(_, value)| value.abs());
    let is_last = row as usize + 1 == span.rows.end;
    // Gains and losses that mostly cancel out may come to any one of them.
    let cancel_out = sizes().sum::<f64>() > 3.0 * amount.abs();
    if sizes().filter(|&size| size >= amount.abs()).count() > 1 || (cancel_out && !is_last) {
        return None;
    }
    let shares_alternative = || {
        let own = sheet.arms[row as usize];
        own.is_some() && sheet.arms.iter().filter(|&&arm| arm == own).count() > 1
    };
    if !is_at_edge(span, row) && (!span.part.exposes || shares_alternative()) {
        return None;
    }
    let which = if is_last {
        "the last row".into()
    } else {
        format!("the row with {amount}")
    };
    Some(format!(
        "{which} adds up the others' \"{}\"; remove it, or move it to the middle of the table if it is a \
         participant's",
        kpi.name
    ))
}

fn is_at_edge(span: &Span, row: u32) -> bool {
    let row = row as usize;
    row < span.rows.start + TOP_ROWS || row + END_ROWS >= span.rows.end
}

fn is_same(total: f64, sum: f64) -> bool {
    total != 0.0 && (total - sum).abs() <= 1e-6 * total.abs()
}
