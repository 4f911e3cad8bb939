//! What one client's rows mean together, within a log and across tables.

mod corrections;

use roaring::RoaringBitmap;

pub use self::corrections::apply_corrections;
use super::layout::Layout;
use super::message::listed;
use super::misreads::conversions;
use super::reading::Span;
use super::sheet::Sheet;
use crate::model::Invalid;
use crate::model::time::Moment;

/// Makes a client's plain exposure their exposure, where they have one. It is the event called `name`, which
/// the rows in `plain` are, or a row of a table that has alternatives and no conversions. Beside such a table,
/// so is a row of one that lists participants with their results.
///
/// Any row that names an alternative shows that its client was in it. But an earlier purchase that was
/// labelled after the fact must not move their exposure back.
pub fn choose_exposures(
    sheet: &mut Sheet,
    layout: &Layout,
    spans: &[Span],
    name: Option<&str>,
    mut plain: RoaringBitmap,
) -> Result<(), Invalid> {
    if layout.alternative.is_none() {
        return Ok(());
    }
    if let Some(name) = name.filter(|_| plain.is_empty()) {
        let events: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
        return Err(Invalid::new(
            "exposure",
            format!(
                "no row is the event {name:?}; the file has {}",
                listed(&events)
            ),
        ));
    }
    let exposing = || spans.iter().filter(|span| span.part.exposes);
    sheet.has_plain_exposures =
        name.is_some() || exposing().any(|span| !span.part.converts(layout));
    let is_list = |span: &&Span| lists_participants(sheet, layout, span);
    let converting = || exposing().filter(|span| span.part.converts(layout));
    let lists: Vec<&Span> = converting().filter(is_list).collect();
    sheet.has_labels_only = !sheet.has_plain_exposures && lists.is_empty();
    let assignments = || exposing().filter(|span| !span.part.converts(layout));
    if converting().next().is_some() && assignments().next().is_some() {
        for span in assignments().chain(lists) {
            plain.insert_range(span.rows.start as u32..span.rows.end as u32);
        }
    }
    if plain.is_empty() {
        return Ok(());
    }
    let mut exposed_in = vec![None; sheet.client_count()];
    for row in plain.iter().map(|row| row as usize) {
        let own = &mut exposed_in[sheet.client(row) as usize];
        *own = sheet.arms[row].or(*own);
    }
    let mut others = RoaringBitmap::new();
    others.insert_range(0..sheet.rows as u32);
    let mut implied = RoaringBitmap::new();
    for row in (others - plain).iter().map(|row| row as usize) {
        let client = sheet.client(row);
        match exposed_in[client as usize] {
            arm if arm == sheet.arms[row] => sheet.arms[row] = None,
            None => {
                implied.insert(client);
            }
            Some(_) => {}
        }
    }
    if !implied.is_empty() {
        let lack = name.map_or("row among the assignments".into(), |name| {
            format!("{name:?} row")
        });
        sheet.notes.push(format!(
            "Clients with an alternative but no {lack}: {}. Their earliest row is their exposure.",
            implied.len()
        ));
    }
    Ok(())
}

/// Whether a table with KPIs has one row for each client, and dates a fifth or more who convert in none. Its times
/// are then those of exposures, and not of orders.
fn lists_participants(sheet: &Sheet, layout: &Layout, span: &Span) -> bool {
    let has = |column: Option<usize>| column.is_some_and(|column| span.part.has(column));
    if span.part.time.is_none() || has(layout.event) || has(layout.event_id) {
        return false;
    }
    let mut is_seen = vec![false; sheet.client_count()];
    for row in span.rows.clone() {
        if std::mem::replace(&mut is_seen[sheet.client(row) as usize], true) {
            return false;
        }
    }
    let moments = &sheet.moments[span.rows.clone()];
    let mut is_bare: Vec<bool> = moments.iter().map(|&at| at != Moment::UNDATED).collect();
    for kpi in &sheet.kpis {
        for (row, value) in conversions(kpi, span) {
            is_bare[row as usize - span.rows.start] &= value == 0.0;
        }
    }
    5 * is_bare.iter().filter(|&&is_bare| is_bare).count() >= span.rows.len()
}

/// Gives the exposures of a table that lacks an attribute or a covariate their client's first value in
/// the other tables.
pub fn share_traits(sheet: &mut Sheet, layout: &Layout, spans: &[Span]) {
    let client_count = sheet.client_count();
    let Some(clients) = &sheet.clients else {
        return;
    };
    let sharing = Sharing {
        spans,
        clients: &clients.codes,
        client_count,
    };
    for ((_, values), &(_, column)) in sheet.attributes.iter_mut().zip(&layout.attributes) {
        let distinct = &values.distinct;
        sharing.share(column, &mut values.codes, |code| {
            !distinct.get(code as usize).is_empty()
        });
    }
    for ((_, values), &(_, column)) in sheet.covariates.iter_mut().zip(&layout.covariates) {
        sharing.share(column, values, |value| !value.is_nan());
    }
}

struct Sharing<'a> {
    spans: &'a [Span],
    /// By row.
    clients: &'a [u32],
    client_count: usize,
}

impl Sharing<'_> {
    fn share<T: Copy>(&self, column: usize, values: &mut [T], is_known: impl Fn(T) -> bool) {
        let lacks_it = |span: &&Span| span.part.exposes && !span.part.has(column);
        let lacking = || self.spans.iter().filter(lacks_it);
        if lacking().next().is_none() {
            return;
        }
        let mut known = vec![None; self.client_count];
        for (&client, &value) in self.clients.iter().zip(values.iter()) {
            if is_known(value) {
                known[client as usize].get_or_insert(value);
            }
        }
        for row in lacking().flat_map(|span| span.rows.clone()) {
            if let Some(value) = known[self.clients[row] as usize] {
                values[row] = value;
            }
        }
    }
}

/// A KPI's column in both the participants' table and another may hold the same orders twice.
pub fn note_overlaps(sheet: &mut Sheet, layout: &Layout, spans: &[Span]) {
    for kpi in &layout.kpis {
        let holder = |exposes: bool| {
            let mut parts = spans.iter().map(|span| &span.part);
            parts.find(|part| part.exposes == exposes && part.has(kpi.column))
        };
        if let Some((one, other)) = holder(true).zip(holder(false)) {
            sheet.notes.push(format!(
                "Both {} and {} have \"{}\", and their conversions add up.",
                one.table.title, other.table.title, kpi.name
            ));
        }
    }
}
