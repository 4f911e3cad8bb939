//! Files that read without a fault, and would give a confident wrong answer. Each is refused with the option
//! that settles it.

mod codes;
mod copies;
mod filters;
mod ids;
mod sums;
mod totals;

pub use self::codes::find_codes;
pub use self::copies::refuse_copies;
pub use self::filters::check_filters;
pub use self::ids::{IdKind, IdWatch, id_kind, require_ids};
pub use self::sums::{Summaries, refuse_total_rows};
pub use self::totals::{
    COUNT_NAMES, DAY_NAMES, day_of, is_label, refuse_counts, refuse_daily_totals,
};
use super::batch::Row;
use super::formats::Scan;
use super::layout::Layout;
use super::reading::Span;
use super::sheet::{Contents, Kpi, Sheet};
use crate::model::Invalid;
use crate::model::definition::Metric;
use crate::model::name::KpiName;

/// With fewer amounts, it says nothing that none of them is 0.
const TELLING_AMOUNTS: usize = 10;

/// The metric that an option or the experiment has chosen for a KPI.
pub type MetricOf<'a> = dyn Fn(&KpiName) -> Option<Metric> + 'a;

/// Reads a table again until `visit` gives an answer. It also gets each row's number in the sheet.
fn reread<T>(
    span: &Span,
    scan: Scan,
    mut visit: impl FnMut(usize, Row) -> Option<T>,
) -> Result<Option<T>, Invalid> {
    let mut scanned = 0;
    let mut numbers = span.rows.clone();
    span.part.table.find(scan, |row| {
        scanned += 1;
        if span.skipped.contains(scanned - 1) {
            return None;
        }
        visit(numbers.next()?, row)
    })
}

/// The KPI's rows in this table, with their values.
pub fn conversions<'a>(kpi: &'a Kpi, span: &Span) -> impl Iterator<Item = (u32, f64)> + use<'a> {
    let place = |row: usize| kpi.rows.partition_point(|&own| (own as usize) < row);
    let places = place(span.rows.start)..place(span.rows.end);
    places.map(move |at| (kpi.rows[at], kpi.values[at]))
}

/// Revenue is blank for most, who bought nothing. A measurement, such as a load time, is blank for a few
/// whom it missed, and counting those as 0 rewards the alternative that loses more of them.
pub fn refuse_unclear_blanks(
    sheet: &Sheet,
    layout: &Layout,
    metric_of: &MetricOf,
) -> Result<(), Invalid> {
    for (kpi, column) in sheet.kpis.iter().zip(&layout.kpis) {
        let Contents {
            amounts,
            zeros,
            blanks,
            ..
        } = kpi.contents;
        let filled = kpi.rows.len();
        let is_value =
            !kpi.is_only_in_ratio && matches!(metric_of(&kpi.name), None | Some(Metric::Value));
        let is_unclear = zeros == 0 && (1..filled).contains(&blanks) && filled >= TELLING_AMOUNTS;
        if column.empty.is_none() && amounts && is_value && is_unclear {
            return Err(Invalid::new(
                "empty",
                format!(
                    "the column {:?} has no zeros, and {blanks} of its {} cells are empty; add --empty missing \
                     if those were not measured, or --empty zero if they stand for 0",
                    layout.wanted[column.column].name,
                    filled + blanks
                ),
            ));
        }
    }
    Ok(())
}
