//! The text that a JSON number stands for, where it is an id, an attribute or a property.

use compact_str::CompactString;

/// Past this, a number keeps its exponent, since its zeros would be too many for any id or value.
const LARGEST_EXPONENT: u32 = 400;

/// One spelling for each value, without an exponent or needless zeros: `3.0` and `30e-1` are `3`. It works on
/// the digits, so a number that no double can hold loses none.
pub fn plain_number(json: &str) -> CompactString {
    let (mantissa, exponent) = json.split_once(['e', 'E']).unwrap_or((json, "0"));
    let exponent = match exponent.parse::<i32>() {
        Ok(exponent) if exponent.unsigned_abs() <= LARGEST_EXPONENT => exponent as isize,
        _ => return json.into(),
    };
    let unsigned = mantissa.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut all_digits = CompactString::from(whole);
    all_digits.push_str(fraction);
    let from_first = all_digits.trim_start_matches('0');
    let digits = from_first.trim_end_matches('0');
    if digits.is_empty() {
        return "0".into();
    }

    // How many of the digits stand before the point.
    let point = from_first.len() as isize - fraction.len() as isize + exponent;
    let zeros = |count: usize| std::iter::repeat_n('0', count);
    let mut plain = CompactString::from(if mantissa.starts_with('-') { "-" } else { "" });
    if point <= 0 {
        plain.push_str("0.");
        plain.extend(zeros(point.unsigned_abs()));
        plain.push_str(digits);
    } else if point.unsigned_abs() < digits.len() {
        let (before, after) = digits.split_at(point.unsigned_abs());
        plain.extend([before, ".", after]);
    } else {
        plain.push_str(digits);
        plain.extend(zeros(point.unsigned_abs() - digits.len()));
    }
    plain
}
