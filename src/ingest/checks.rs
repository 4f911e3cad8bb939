//! What only a whole file shows: rows of totals, implied exposures, and names that look alike.

use super::alternatives::{is_subtotal_of, lookalikes, sounds_like_total};
use super::message::{listed, unreadable};
use super::sheet::Sheet;
use crate::model::Invalid;
use crate::model::time::Moment;

/// Refuses a last row that adds up the others.
pub fn refuse_total(sheet: &Sheet) -> Result<(), Invalid> {
    let Some((&Some(arm), above)) = sheet.arms.split_last() else {
        return Ok(());
    };
    let name = &sheet.alternatives[usize::from(arm)];
    if sounds_like_total(name) && !above.contains(&Some(arm)) {
        return Err(unreadable(format!(
            "the last row, \"{name}\", adds up the others; remove it"
        )));
    }
    Ok(())
}

/// Refuses rows of subtotals.
///
/// A real alternative may be called `price total`, but its rows do not all lie next to those of `price`.
pub fn refuse_subtotals(sheet: &Sheet) -> Result<(), Invalid> {
    let named = || sheet.alternatives.iter().zip((0..=u8::MAX).map(Some));
    for (name, arm) in named() {
        let Some((group, summed)) = named().find(|(group, _)| is_subtotal_of(name, group)) else {
            continue;
        };
        let borders = |row: usize| {
            [row.wrapping_sub(1), row + 1]
                .into_iter()
                .any(|next| sheet.arms.get(next) == Some(&summed))
        };
        if (0..sheet.arms.len())
            .filter(|&row| sheet.arms[row] == arm)
            .all(borders)
        {
            return Err(unreadable(format!(
                "the row \"{name}\" sums up those of \"{group}\"; remove the subtotals"
            )));
        }
    }
    Ok(())
}

/// Makes the named exposure event a client's exposure, where they have one.
///
/// Any row that names an alternative shows that its client was in it. But where a client has an
/// exposure event, an earlier purchase labelled after the fact must not move their exposure back.
pub fn prefer_named_exposures(
    sheet: &mut Sheet,
    name: &str,
    named: &[bool],
) -> Result<(), Invalid> {
    if !named.contains(&true) {
        let events: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
        return Err(Invalid::new(
            "exposure",
            format!(
                "no row is the event {name:?}; the file has {}",
                listed(&events)
            ),
        ));
    }
    let mut exposed_in = vec![None; sheet.clients().map_or(sheet.rows, |clients| clients.len())];
    for row in (0..sheet.rows).filter(|&row| named[row]) {
        exposed_in[sheet.client(row) as usize] = sheet.arms[row];
    }
    let mut implied = roaring::RoaringBitmap::new();
    for row in (0..sheet.rows).filter(|&row| !named[row]) {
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
        let count = implied.len();
        sheet.notes.push(format!(
            "Clients with an alternative but no {name:?} row: {count}. Their earliest row is their exposure."
        ));
    }
    Ok(())
}

/// Notes what was read without fault, but may not be what the file's author meant.
pub fn note_oddities(sheet: &mut Sheet) {
    let undated = sheet
        .moments
        .iter()
        .filter(|moment| **moment == Moment::UNDATED)
        .count();
    if undated > 0 {
        sheet.notes.push(format!(
            "Rows without a time: {undated}. They count in the totals, and in no period."
        ));
    }
    let alternatives: Vec<&str> = sheet.alternatives.iter().map(|name| &**name).collect();
    let kpis: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
    for (kind, names) in [("alternatives", alternatives), ("KPIs", kpis)] {
        let note = |(one, other)| {
            format!("{one:?} and {other:?} count as two {kind}, though they look like one.")
        };
        sheet.notes.extend(lookalikes(&names).map(note));
    }
}
