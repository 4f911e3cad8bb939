//! Text in a cell: read without its padding, and written so that it stays text.
//!
//! A spreadsheet runs a cell that starts like a formula, so such text is written behind an
//! apostrophe. So is any other text that would not be read back as it was.
//!
//! Where the comma is the decimal mark, a spreadsheet splits rows at semicolons, and does not see the
//! quotes around our cells. So each part of a text that could become a cell gets its own apostrophe.

use std::borrow::Cow;

use crate::model::name::is_placeholder;

/// The full-width ones count in East Asian spreadsheets.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Where a spreadsheet that does not split at commas starts a cell.
const CELL_BREAKS: [char; 4] = [';', '\t', '\r', '\n'];

/// How databases spell an empty cell.
fn is_null(text: &str) -> bool {
    matches!(text, "NULL" | "\\N")
}

fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(FORMULA_STARTS)
        || text != trimmed(text)
        || is_null(text)
        || is_placeholder(text)
}

/// Whether a part of a text would run as a formula, once a spreadsheet has dropped its padding and quotes.
fn part_needs_guard(part: &str) -> bool {
    part.trim_start_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'')
        .starts_with(FORMULA_STARTS)
}

/// `text` as a cell that a spreadsheet shows and [`read`] restores.
pub fn guard(text: &str) -> Cow<'_, str> {
    if !needs_guard(text) && !text.contains(CELL_BREAKS) {
        return text.into();
    }
    let mut cell = String::with_capacity(text.len() + 1);
    for (index, part) in text.split_inclusive(CELL_BREAKS).enumerate() {
        let guarded = if index == 0 {
            needs_guard(text)
        } else {
            part_needs_guard(part)
        };
        if guarded {
            cell.push('\'');
        }
        cell.push_str(part);
    }
    cell.into()
}

/// The text that a cell stands for, which is empty if it holds nothing.
pub fn read(cell: &str) -> Cow<'_, str> {
    let inner = without_padding(cell);
    if !inner.bytes().any(|byte| byte == b'\'') {
        return inner.into();
    }
    let mut text = String::with_capacity(inner.len());
    for (index, part) in inner.split_inclusive(CELL_BREAKS).enumerate() {
        let unguarded = part
            .strip_prefix('\'')
            .filter(|rest| index > 0 && part_needs_guard(rest));
        text.push_str(unguarded.unwrap_or(part));
    }
    text.into()
}

/// A cell without its leading guard, or else without the spaces around it.
fn without_padding(cell: &str) -> &str {
    if let Some(guarded) = cell.strip_prefix('\'').filter(|rest| needs_guard(rest)) {
        return guarded;
    }
    let mut text = trimmed(cell);
    if text.len() < cell.len() {
        // After `, ` a CSV parser takes the quotes for part of the text.
        text = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'))
            .unwrap_or(text);
    }
    if is_null(text) { "" } else { text }
}

fn trimmed(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
        _ => text.trim_matches(|c: char| {
            c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}')
        }),
    }
}

/// Whether a long number has been rounded to `1.23457E+15`, which makes different ids equal.
pub fn is_rounded_number(text: &str) -> bool {
    let [b'1'..=b'9', b'.' | b',', rest @ ..] = text.as_bytes() else {
        return false;
    };
    let exponent = &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..];
    matches!(
        exponent,
        [b'E' | b'e', b'+', b'0'..=b'9', b'0'..=b'9'] | [b'E', b'0'..=b'9', b'0'..=b'9']
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn guarded_text_is_no_formula_and_reads_back_as_it_was(text in "(['=+@＝ ;\t\r\n\"a€-]|NULL){1,6}") {
            let (cell, formula) = (guard(&text), ['=', '+', '-', '@', '＝']);
            prop_assert!(!cell.starts_with(formula) && !cell.starts_with(['\t', '\r']));
            for part in cell.split([';', '\t', '\r', '\n']).skip(1) {
                prop_assert!(!part.trim_start_matches([' ', '"']).starts_with(formula), "{cell:?}");
            }
            prop_assert_eq!(read(&cell), text.as_str());
        }
    }

    #[test]
    fn a_formula_after_a_semicolon_or_a_line_break_gets_its_own_apostrophe() {
        assert_eq!(guard("x;=1+1"), "x;'=1+1");
        assert_eq!(guard("=x; \"@y\n-z"), "'=x;' \"@y\n'-z");
    }

    #[test]
    fn ordinary_text_is_written_as_it_is() {
        for text in ["ada", "116", "'t Hooft", "a=b", "€5", "a; b", "a;'b"] {
            assert_eq!(guard(text), text);
        }
    }
}
