//! Which of a workbook's sheets are read.

use std::collections::BTreeSet;

use super::formats::{Scan, Table};
use super::header;
use super::layout::{Alternatives, Layout};
use super::message::listed;
use super::misreads::{IdKind, id_kind};
use crate::model::Invalid;

fn is_named(table: &Table, name: &str) -> bool {
    let sheet = table.sheet.as_deref();
    sheet.is_some_and(|sheet| sheet.trim().to_lowercase() == name.trim().to_lowercase())
}

pub fn check_sheet_names(tables: &[Vec<Table>], named: &[String]) -> Result<(), Invalid> {
    let tables = || tables.iter().flatten();
    let is_unknown = |name: &&String| !tables().any(|table| is_named(table, name));
    let Some(name) = named.iter().find(is_unknown) else {
        return Ok(());
    };
    let sheets: Vec<_> = tables().filter_map(|table| table.sheet.clone()).collect();
    let known = if sheets.is_empty() {
        "only a workbook has sheets".into()
    } else {
        format!("those with cells are {}", listed(&sheets))
    };
    Err(Invalid::new(
        "sheet",
        format!("there is no sheet {name:?}; {known}"),
    ))
}

/// The sheets that were named, or else those that the named columns leave no doubt about.
pub fn choose_sheets(
    mut tables: Vec<Table>,
    named: &[String],
    layout: &Layout,
    notes: &mut Vec<String>,
) -> Result<Vec<Table>, Invalid> {
    let was_named = |table: &Table| named.iter().any(|name| is_named(table, name));
    if tables.iter().any(was_named) {
        tables.retain(was_named);
        return Ok(tables);
    }
    let has = |table: &Table, column: usize| has(table, layout, column);
    // Sheets that are joined all have the client, and may all have a time or a column to filter by.
    let is_shared = |&column: &usize| {
        Some(column) == layout.client || ["time", "where"].contains(&layout.wanted[column].option)
    };
    let own = || (0..layout.wanted.len()).filter(|column| !is_shared(column));
    let by_sheet = layout.alternative == Some(Alternatives::Sheet);
    let is_candidate = |table: &Table| match layout.client {
        _ if by_sheet => (0..layout.wanted.len()).any(|column| has(table, column)),
        Some(client) => has(table, client) && own().any(|column| has(table, column)),
        None => own().all(|column| has(table, column)),
    };
    if !tables.iter().any(is_candidate) {
        // A refusal follows, which lists the columns of each.
        return Ok(tables);
    }
    let (tables, others): (Vec<_>, Vec<_>) = tables.into_iter().partition(is_candidate);
    for other in &others {
        if !describes_alternatives(other, layout)? {
            refuse_renamed(other, &tables, layout)?;
        }
        if (0..layout.wanted.len()).any(|column| has(other, column)) {
            let available = header::available("It", other.names());
            notes.push(format!(
                "Not read, for lack of named columns: {}. {available}.",
                other.title
            ));
        }
    }
    let holders = |column| tables.iter().filter(|table| has(table, column)).count();
    if by_sheet || own().all(|column| holders(column) <= 1) {
        return Ok(tables);
    }
    let sheets: Vec<_> = tables
        .iter()
        .filter_map(|table| table.sheet.clone())
        .collect();
    Err(Invalid::new(
        "sheet",
        format!(
            "the sheets {} all have named columns; name each one that is to be read",
            listed(&sheets)
        ),
    ))
}

fn has(table: &Table, layout: &Layout, column: usize) -> bool {
    !header::candidates(table.names(), &layout.wanted[column].name).is_empty()
}

/// Whether the sheet has one row for each of several alternatives, as a summary or a legend has.
fn describes_alternatives(table: &Table, layout: &Layout) -> Result<bool, Invalid> {
    let Some(Alternatives::Column(column)) = layout.alternative else {
        return Ok(false);
    };
    let [place] = header::candidates(table.names(), &layout.wanted[column].name)[..] else {
        return Ok(false);
    };
    let scan = Scan {
        columns: &[Some(place)],
        fingerprints: false,
    };
    let mut names = BTreeSet::new();
    let repeat = table.find(scan, |row| {
        let name = row.cell(0).filled()?;
        (!names.insert(name.into_owned())).then_some(())
    })?;
    Ok(repeat.is_none() && names.len() > 1)
}

/// Refuses a sheet that would be read, but for one column that it calls otherwise. A summary or a legend has
/// named columns too, so that alone is no sign.
fn refuse_renamed(table: &Table, chosen: &[Table], layout: &Layout) -> Result<(), Invalid> {
    let has = |column| has(table, layout, column);
    let refusal = |name: &str, own: &str| {
        Err(table.titled(Invalid::new(
            "sheet",
            format!(
                "it has no column {name:?}, but {:?} may be that; rename the column, or name each sheet \
                 that is to be read",
                own.trim()
            ),
        )))
    };
    let mut counted: Vec<_> = layout.kpis.iter().map(|kpi| kpi.column).collect();
    counted.extend(layout.event.into_iter().chain(layout.value));
    if let Some(Alternatives::Column(column)) = layout.alternative {
        counted.push(column);
    }
    let is_person = |name: &&String| id_kind(name) == Some(IdKind::Person);
    if let Some(client) = layout.client.filter(|&client| !has(client))
        && counted.iter().any(|&column| has(column))
        && let Some(own) = table.names().iter().find(is_person)
    {
        return refusal(&layout.wanted[client].name, own);
    }
    counted.extend(
        layout
            .client
            .into_iter()
            .chain(layout.numeric.iter().copied()),
    );
    let is_counted = |name: &str| {
        let mut names = counted.iter().map(|&column| &layout.wanted[column].name);
        names.any(|wanted| header::alike(wanted, name))
    };
    for other in chosen
        .iter()
        .filter(|other| other.names().len() == table.names().len())
    {
        let pairs = || other.names().iter().zip(table.names());
        let differing: Vec<_> = pairs()
            .filter(|(name, own)| !header::alike(name, own))
            .collect();
        let [(name, own)] = differing[..] else {
            continue;
        };
        // One shared column makes no two sheets alike, unless the other is an id in both.
        let width = pairs().filter(|(name, _)| !name.trim().is_empty()).count();
        let is_alike = width > 2 || (width == 2 && id_kind(name).and(id_kind(own)).is_some());
        if is_alike && is_counted(name) && !is_counted(own) {
            return refusal(name.trim(), own);
        }
    }
    Ok(())
}
