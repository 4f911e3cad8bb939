//! What only a whole file shows: rows of totals, and what is worth a note.

use roaring::RoaringBitmap;

use super::alternatives::{is_subtotal_of, lookalikes, sounds_like_total};
use super::message::unreadable;
use super::sheet::Sheet;
use crate::model::Invalid;
use crate::model::name::AlternativeName;
use crate::model::time::{Day, Moment, Timestamp};

/// Refuses rows that add up others. `arms` has each row's place in `alternatives`.
pub fn refuse_sums(alternatives: &[AlternativeName], arms: &[Option<u8>]) -> Result<(), Invalid> {
    refuse_subtotals(alternatives, arms)?;
    for (name, arm) in alternatives.iter().zip((0..=u8::MAX).map(Some)) {
        if sounds_like_total(name) && arms.iter().filter(|&&own| own == arm).count() == 1 {
            return Err(unreadable(format!(
                "the row \"{name}\" adds up the others; remove it"
            )));
        }
    }
    Ok(())
}

/// A real alternative may be called `price total`, but its rows do not all lie next to those of `price`.
fn refuse_subtotals(alternatives: &[AlternativeName], arms: &[Option<u8>]) -> Result<(), Invalid> {
    let named = || alternatives.iter().zip((0..=u8::MAX).map(Some));
    for (name, arm) in named() {
        let Some((group, summed)) = named().find(|(group, _)| is_subtotal_of(name, group)) else {
            continue;
        };
        let borders = |row: usize| {
            [row.wrapping_sub(1), row + 1]
                .into_iter()
                .any(|next| arms.get(next) == Some(&summed))
        };
        if (0..arms.len()).filter(|&row| arms[row] == arm).all(borders) {
            return Err(unreadable(format!(
                "the row \"{name}\" sums up those of \"{group}\"; remove the subtotals"
            )));
        }
    }
    Ok(())
}

/// Counts the clients of the `unassigned` rows who have no alternative on any other.
pub fn note_unassigned(sheet: &mut Sheet, unassigned: &RoaringBitmap) {
    if unassigned.is_empty() {
        return;
    }
    let client = |row| sheet.client(row as usize);
    let mut clients: RoaringBitmap = unassigned.iter().map(client).collect();
    for row in (0..sheet.rows).filter(|&row| sheet.arms[row].is_some()) {
        clients.remove(sheet.client(row));
    }
    if !clients.is_empty() {
        sheet.notes.push(format!(
            "Clients left out for having no alternative on any row: {}.",
            clients.len()
        ));
    }
}

/// Notes what was read without fault, but may not be what the file's author meant.
pub fn note_oddities(sheet: &mut Sheet) {
    let notes = notes_on_times(&sheet.moments);
    sheet.notes.extend(notes);
    let alternatives: Vec<&str> = sheet.alternatives.iter().map(|name| &**name).collect();
    let kpis: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
    sheet
        .notes
        .extend(note_on_names("alternatives", &alternatives));
    sheet.notes.extend(note_on_names("KPIs", &kpis));
    if sheet.rows == alternatives.len() && sheet.clients.is_none() && !kpis.is_empty() {
        sheet.notes.push(
            "Each alternative has one row. If the rows are totals, give `splitmap analyze` the column that \
             counts their participants with --participants."
                .into(),
        );
    }
}

pub fn note_on_names(kind: &str, names: &[&str]) -> Option<String> {
    let (one, other) = lookalikes(names)?;
    Some(format!(
        "{one:?} and {other:?} count as two {kind}, though they look like one."
    ))
}

pub fn notes_on_times(moments: &[Moment]) -> Vec<String> {
    // It is tomorrow in some zones.
    let tomorrow = Day::from_number(Timestamp::now().epoch() / 86_400 + 1);
    let mut undated = 0;
    let mut future = 0;
    let mut latest = None;
    for day in moments.iter().map(|moment| moment.day()) {
        undated += u64::from(day.is_none());
        future += u64::from(day > tomorrow);
        latest = latest.max(day);
    }
    let mut notes = Vec::new();
    if undated > 0 {
        notes.push(format!(
            "Rows without a time: {undated}. They count in the totals, and in no period."
        ));
    }
    if let Some(latest) = latest.filter(|_| future > 0) {
        notes.push(format!(
            "Rows with a date in the future: {future}, up to {latest}. They count, so check their year and \
             the order of day and month."
        ));
    }
    notes
}
