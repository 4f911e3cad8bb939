//! Rows that a join or a second export has doubled.

use std::num::NonZeroU64;

use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use super::{MetricOf, conversions, reread};
use crate::ingest::columns::Columns;
use crate::ingest::fingerprints::Meanings;
use crate::ingest::formats::Scan;
use crate::ingest::header::folded;
use crate::ingest::reading::Span;
use crate::ingest::sheet::{Kpi, Sheet};
use crate::model::Invalid;
use crate::model::definition::Metric;

/// Columns that tell one conversion from another, as a date does.
const ORDER_IDS: [&str; 6] = [
    "orderid",
    "ordernumber",
    "orderno",
    "transactionid",
    "invoiceid",
    "eventid",
];

/// Where clients really come back, some of their rows differ. Tables with the same columns are taken together.
pub fn refuse_copies(
    sheet: &Sheet,
    spans: &[Span],
    columns: &Columns,
    metric_of: &MetricOf,
) -> Result<(), Invalid> {
    if sheet.client_count() == sheet.rows {
        return Ok(());
    }
    let alike = |one: &Span, other: &Span| one.part.kind == other.part.kind;
    for (at, first) in spans.iter().enumerate() {
        if spans[..at].iter().any(|earlier| alike(earlier, first)) {
            continue;
        }
        let group: Vec<_> = spans.iter().filter(|span| alike(span, first)).collect();
        let repeats = repeats(sheet, &group);
        let is_changed = |kpi: &&Kpi| adds_up(sheet, kpi, metric_of) && counts_any(kpi, &repeats);
        if let Some(kpi) = sheet.kpis.iter().find(is_changed)
            && are_all_copies(sheet, &group, &repeats, columns)
        {
            return Err(first.part.table.titled(Invalid::new(
                "duplicates",
                format!(
                    "every repeat of a client is an exact copy of a row ({} in all), and the copies change \"{}\"; \
                     add --duplicates drop if they are a mistake, or --duplicates keep if each is a real event",
                    repeats.len(),
                    kpi.name
                ),
            )));
        }
        if group.len() > 1 {
            let kpis: Vec<_> = sheet.kpis.iter().filter(is_changed).collect();
            refuse_overlap(sheet, &group, &kpis, columns)?;
        }
    }
    Ok(())
}

/// Exports whose periods overlap share some rows, among clients who also really come back. Without a date or an
/// order's id, equal rows in two tables may as well be two purchases at one price.
fn refuse_overlap(
    sheet: &Sheet,
    group: &[&Span],
    kpis: &[&Kpi],
    columns: &Columns,
) -> Result<(), Invalid> {
    let suspects = alike_across_tables(sheet, group, kpis);
    if suspects.is_empty() {
        return Ok(());
    }
    let mut first_tables = HashMap::default();
    for (at, span) in group.iter().enumerate() {
        let table = &span.part.table;
        let places: Vec<_> = (0..table.names().len()).map(Some).collect();
        let scan = Scan {
            columns: &places,
            fingerprints: true,
        };
        let mut names = table.names().iter();
        let has_ids = names.any(|name| ORDER_IDS.contains(&folded(name).as_str()));
        let meanings = Meanings::new(&span.part, columns, 0);
        let found = reread(span, scan, |number, row| {
            if !suspects.contains(number as u32) {
                return None;
            }
            let first = *first_tables
                .entry(meanings.fingerprint(table, row))
                .or_insert(at);
            if first == at || !(has_ids || meanings.is_dated(table, row)) {
                return None;
            }
            Some(table.titled(Invalid::new(
                "duplicates",
                format!(
                    "{} is an exact copy of a row of {}, so the two seem to overlap; add --duplicates drop \
                     if copies are a mistake, or --duplicates keep if each is a real event",
                    table.position(row),
                    group[first].part.table.title
                ),
            )))
        });
        // Rows that cannot be compared are not known to be copies.
        if let Ok(Some(refusal)) = found {
            return Err(refusal);
        }
    }
    Ok(())
}

/// The rows of conversions whose client, time and value another of the tables has too. Only those need a second
/// look, and mostly there are none.
fn alike_across_tables(sheet: &Sheet, group: &[&Span], kpis: &[&Kpi]) -> RoaringBitmap {
    let mut suspects = RoaringBitmap::new();
    for kpi in kpis {
        let key = |(row, value): (u32, f64)| {
            let row = row as usize;
            (
                sheet.client(row),
                sheet.moments.get(row).copied(),
                (value as f32).to_bits(),
            )
        };
        let mut earlier = HashSet::default();
        let mut shared = HashSet::default();
        for span in group {
            let keys = || conversions(kpi, span).map(key);
            shared.extend(keys().filter(|own| earlier.contains(own)));
            earlier.extend(keys());
        }
        let all = group.iter().flat_map(|span| conversions(kpi, span));
        for conversion in all.filter(|&own| shared.contains(&key(own))) {
            suspects.insert(conversion.0);
        }
    }
    suspects
}

/// The rows whose client has an earlier one in these tables.
fn repeats(sheet: &Sheet, group: &[&Span]) -> RoaringBitmap {
    let mut seen = vec![false; sheet.client_count()];
    let mut repeats = RoaringBitmap::new();
    for row in group.iter().flat_map(|span| span.rows.clone()) {
        if std::mem::replace(&mut seen[sheet.client(row) as usize], true) {
            repeats.insert(row as u32);
        }
    }
    repeats
}

/// Whether a client's second conversion changes the figure that the KPI is judged on.
fn adds_up(sheet: &Sheet, kpi: &Kpi, metric_of: &MetricOf) -> bool {
    let mut ratios = sheet.ratios.iter();
    ratios.any(|ratio| ratio.event == kpi.name || ratio.per == kpi.name)
        || metric_of(&kpi.name).or(kpi.metric) != Some(Metric::Rate)
}

/// A copy that has an event id counts once anyway.
fn counts_any(kpi: &Kpi, rows: &RoaringBitmap) -> bool {
    let has_id = |at: usize| kpi.events.get(at).is_some_and(Option::is_some);
    let mut conversions = kpi.rows.iter().enumerate();
    conversions.any(|(at, &row)| !has_id(at) && rows.contains(row))
}

/// It stops at the first repeat that differs, which in a log comes soon.
fn are_all_copies(
    sheet: &Sheet,
    group: &[&Span],
    repeats: &RoaringBitmap,
    columns: &Columns,
) -> bool {
    let returning: RoaringBitmap = repeats
        .iter()
        .map(|row| sheet.client(row as usize))
        .collect();
    let has_several = group.len() > 1;
    let mut first_meanings = vec![None; if has_several { sheet.client_count() } else { 0 }];
    let agrees = |first: &mut Option<NonZeroU64>, fingerprint: u64| {
        let own = NonZeroU64::MIN | fingerprint;
        *first.get_or_insert(own) == own
    };
    group.iter().all(|span| {
        let table = &span.part.table;
        let width = if has_several { table.names().len() } else { 0 };
        let places: Vec<_> = (0..width).map(Some).collect();
        let scan = Scan {
            columns: &places,
            fingerprints: true,
        };
        let meanings = Meanings::new(&span.part, columns, 0);
        let mut firsts = vec![None; sheet.client_count()];
        let difference = reread(span, scan, |number, row| {
            let client = sheet.client(number);
            if !returning.contains(client) {
                return None;
            }
            let client = client as usize;
            let is_copy = agrees(&mut firsts[client], row.fingerprint())
                && (!has_several
                    || agrees(
                        &mut first_meanings[client],
                        meanings.fingerprint(table, row),
                    ));
            (!is_copy).then_some(())
        });
        // Rows that cannot be compared are not known to be copies.
        matches!(difference, Ok(None))
    })
}
