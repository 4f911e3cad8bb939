//! Numbers and yes/no answers as people write them.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What separates a number's fraction from its whole part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    Point,
    Comma,
}

/// Where one starts or ends another, the longer comes first.
const CURRENCIES: [&str; 24] = [
    "US$", "R$", "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "kr.", "kr", "Kr.", "Kr", "zł", "Kč",
    "USD", "EUR", "GBP", "CHF", "SEK", "NOK", "DKK", ":-",
];

pub fn yes_or_no(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["false", "no", "f", "n"]) {
        Some(false)
    } else {
        among(["true", "yes", "t", "y"]).then_some(true)
    }
}

/// The currency sign on an amount, which [`parse`] passes over.
pub fn currency(text: &str) -> Option<&'static str> {
    let sign = CURRENCIES.into_iter().find(|sign| text.contains(sign))?;
    Some(match sign {
        "kr." | "Kr." | "Kr" | ":-" => "kr",
        sign => sign,
    })
}

/// The more exact of two signs or codes, if they can stand for one currency.
pub fn common_currency<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let stands_for = |sign: &str, code: &str| {
        matches!(
            (sign, code),
            ("$", "US$" | "USD")
                | ("US$", "USD")
                | ("€", "EUR")
                | ("£", "GBP")
                | ("kr", "SEK" | "NOK" | "DKK")
        )
    };
    if one == other || stands_for(one, other) {
        Some(other)
    } else {
        stands_for(other, one).then_some(one)
    }
}

/// `-1234.5`, and nothing else: the common case, which needs no second look.
pub fn plain(text: &str) -> Option<f64> {
    text.bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'-'))
        .then(|| text.parse().ok())?
}

/// Takes a sign or an accountant's brackets, a currency sign, groups of digits and an exponent.
pub fn parse(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    // The accounting format of a spreadsheet shows 0 as a dash beside the currency sign.
    if matches!(bare(text), "-" | "–") && currency(text).is_some() {
        return Some(0.0);
    }
    let (negative, unsigned) = sign(bare(text));
    let unsigned = bare(unsigned);
    let (whole, rest) =
        unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups =
        whole.split(|c: char| c == grouping || c.is_whitespace() || matches!(c, '\'' | '’'));
    let mut digits = ungrouped(groups)?;
    digits.extend(rest.chars().map(|c| if c == decimal { '.' } else { c }));
    let value: f64 = digits.parse().ok()?;
    Some(if negative { -value } else { value })
}

fn bare(text: &str) -> &str {
    let text = text.trim();
    let without = |sign| text.strip_prefix(sign).or(text.strip_suffix(sign));
    CURRENCIES
        .into_iter()
        .find_map(without)
        .map_or(text, str::trim)
}

fn sign(text: &str) -> (bool, &str) {
    let bracketed = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(['-', '−']).or_else(bracketed) {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Groups are strict, which is what tells `12,5` from `12,500`. India's are pairs up to the last.
fn ungrouped<'a>(groups: impl Iterator<Item = &'a str>) -> Option<CompactString> {
    let mut digits = CompactString::default();
    let mut groups = groups.enumerate().peekable();
    while let Some((index, group)) = groups.next() {
        let fits = match (index, groups.peek()) {
            (0, None) => true,
            (0, Some(_)) => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            (_, Some(_)) => (2..=3).contains(&group.len()),
            (_, None) => group.len() == 3,
        };
        if !fits || !group.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        digits.push_str(group);
    }
    Some(digits)
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    #[test]
    fn a_number_reads_under_the_marks_that_it_fits() {
        for (text, with_point, with_comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("12.5", Some(12.5), None),
            ("12,5", None, Some(12.5)),
            ("0,125", None, Some(0.125)),
            ("1,250", Some(1250.0), Some(1.25)),
            ("1.250", Some(1.25), Some(1250.0)),
            ("1,250.5", Some(1250.5), None),
            ("1\u{a0}250,5 €", None, Some(1250.5)),
            ("1'250.50", Some(1250.5), None),
            ("12,34,567", Some(1_234_567.0), None),
            ("-$5.50", Some(-5.5), None),
            ("($5.50)", Some(-5.5), None),
            ("−5", Some(-5.0), Some(-5.0)),
            ("1.5E+03", Some(1500.0), None),
            (" $-   ", Some(0.0), Some(0.0)),
            ("- kr", Some(0.0), Some(0.0)),
            ("1 250,50 kr", None, Some(1250.5)),
            ("kr. 99", Some(99.0), Some(99.0)),
            ("-99 SEK", Some(-99.0), Some(-99.0)),
            (".5", Some(0.5), None),
        ] {
            assert_eq!(
                (parse(text, Point), parse(text, Comma)),
                (with_point, with_comma),
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_not_a_number_is_never_read_as_one() {
        for text in [
            "", "NaN", "inf", "n/a", "#DIV/0!", "12%", "about 12", "1 2", "1.2.3", "--1", "$", "e5",
        ] {
            assert_eq!(
                (plain(text), parse(text, Point), parse(text, Comma)),
                (None, None, None),
                "{text}"
            );
        }
    }
}
