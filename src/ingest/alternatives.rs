//! A file's alternatives, and which of them is the control.

use icu_normalizer::ComposingNormalizerBorrowed;

use super::cell::Cell;
use super::header::{alike, folded};
use super::message::{listed, new_name, unreadable};
use super::parts::Part;
use crate::model::Invalid;
use crate::model::limits::ALTERNATIVES;
use crate::model::name::AlternativeName;

/// How R, pandas and spreadsheets write that a row has no alternative. `none` is the name of many a control.
const NO_ALTERNATIVE: [&str; 9] = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null"];
const CONTROL_NAMES: [&str; 4] = ["control", "ctrl", "baseline", "original"];

/// The cell's place among the `known` alternatives, to which a new one is added. The error completes a sentence
/// that starts with the cell.
#[inline]
pub fn arm_of(known: &mut Vec<AlternativeName>, cell: Cell) -> Result<Option<u8>, String> {
    let name = cell.text();
    if let Some(arm) = known.iter().position(|known| **known == *name) {
        return Ok(Some(arm as u8));
    }
    if NO_ALTERNATIVE.contains(&&*name) {
        return Ok(None);
    }
    // An accent may be part of its letter or follow it, and both look the same.
    let composed = |text: &str| {
        ComposingNormalizerBorrowed::new_nfc()
            .normalize(text)
            .into_owned()
    };
    if let Some(arm) = known
        .iter()
        .position(|known| composed(known) == composed(&name))
    {
        return Ok(Some(arm as u8));
    }
    known.push(new_name(&name, known.len(), ALTERNATIVES, "alternatives")?);
    Ok(Some(known.len() as u8 - 1))
}

/// The same for a table whose name is its alternative.
pub fn arm_of_table(known: &mut Vec<AlternativeName>, part: &Part) -> Result<Option<u8>, Invalid> {
    let Some(name) = &part.alternative else {
        return Ok(None);
    };
    arm_of(known, Cell::Text(name))
        .map_err(|detail| Invalid::new("alternative", format!("the name {name:?} {detail}")))
}

/// The control, then the rest by name, so that the order of a file's rows changes nothing.
pub fn control_first(
    found: &[AlternativeName],
    control: Option<&str>,
) -> Result<Vec<AlternativeName>, Invalid> {
    let mut names = found.to_vec();
    names.sort();
    if names.len() < 2 {
        let has = if names.is_empty() {
            "none".into()
        } else {
            format!("only {}", listed(&names))
        };
        return Err(unreadable(format!(
            "an experiment needs two alternatives, and the file has {has}"
        )));
    }
    let only = |matches: &dyn Fn(&str) -> bool| {
        let mut places = (0..names.len()).filter(|&at| matches(&names[at]));
        places.next().filter(|_| places.next().is_none())
    };
    let place = match control {
        Some(given) => only(&|name| name == given)
            .or_else(|| only(&|name| folded(name) == folded(given)))
            .ok_or_else(|| {
                format!(
                    "there is no alternative {given:?}; the file has {}",
                    listed(&names)
                )
            }),
        None => only(&sounds_like_control)
            .ok_or_else(|| format!("say which alternative is the control: {}", listed(&names))),
    };
    let place = place.map_err(|detail| Invalid::new("control", detail))?;
    names[..=place].rotate_right(1);
    Ok(names)
}

/// True of `Control` and `control_group`, but not of `not control` or `volume control`.
pub fn sounds_like_control(name: &str) -> bool {
    let name = folded(name);
    CONTROL_NAMES.contains(&name.strip_suffix("group").unwrap_or(&name))
}

/// The label of a spreadsheet's last row, when the alternatives are in its first column.
pub fn sounds_like_total(name: &str) -> bool {
    let name = name.trim_end_matches(':');
    [
        "total",
        "totals",
        "grandtotal",
        "subtotal",
        "sum",
        "gesamt",
        "gesamtergebnis",
        "summe",
    ]
    .into_iter()
    .any(|word| alike(name, word))
}

/// The label of a row under a table, in a column that does not name alternatives.
pub fn sounds_like_summary(name: &str) -> bool {
    let words = ["average", "avg", "mean", "median", "count", "overall"];
    sounds_like_total(name)
        || words
            .iter()
            .any(|word| alike(name.trim_end_matches(':'), word))
}

/// The label that a spreadsheet gives the subtotal of `group`, such as `blue Total`.
pub fn is_subtotal_of(name: &str, group: &str) -> bool {
    let word = name
        .strip_prefix(group)
        .and_then(|rest| rest.strip_prefix(' '));
    word.or_else(|| name.strip_suffix(group)?.strip_suffix(' '))
        .is_some_and(|word| {
            sounds_like_total(word)
                || ["result", "average", "count"].contains(&folded(word).as_str())
        })
}

/// Whether names differ only in case or punctuation.
///
/// Names are case-sensitive, so `Blue` and `blue.` count apart, which a file's author seldom means.
pub fn look_alike(one: &str, other: &str) -> bool {
    folded(one.trim_end_matches('.')) == folded(other.trim_end_matches('.'))
}

/// The first two names that look alike.
pub fn lookalikes<'a>(names: &[&'a str]) -> Option<(&'a str, &'a str)> {
    for (at, &name) in names.iter().enumerate() {
        for &earlier in &names[..at] {
            if look_alike(earlier, name) {
                return Some((earlier, name));
            }
        }
    }
    None
}
