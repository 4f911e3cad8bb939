//! What one client's rows mean together, within a log and across tables.

mod corrections;

use roaring::RoaringBitmap;

pub use self::corrections::apply_corrections;
use super::layout::Layout;
use super::message::listed;
use super::reading::Span;
use super::sheet::Sheet;
use crate::model::Invalid;

/// Makes a client's plain exposure their exposure, where they have one. It is the event called `name`, which
/// the rows in `plain` are, or a row of a table that has alternatives and no conversions.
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
    if exposing().any(|span| span.part.converts(layout)) {
        for span in exposing().filter(|span| !span.part.converts(layout)) {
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
