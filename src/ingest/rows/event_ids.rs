//! One event id that is a whole number, in the ways that programs print one.
//!
//! Only hashes of event ids are stored, and tracking hashes what it is sent. So a row with `5001.0` is the
//! event `5001`, and also cancels the event `5001.0`: it supersedes a conversion that is stored under either.

use crate::ingest::sheet::Sheet;
use crate::model::fact::EventHash;

/// The digits of a whole number that is printed as a floating-point one: `5001.0` or `5001,0` by pandas,
/// `5001.00` by a database or a spreadsheet, and `5e+05` by R.
pub fn whole_number(id: &str) -> Option<String> {
    if let [
        digit @ b'1'..=b'9',
        b'e',
        b'+',
        tens @ b'0'..=b'1',
        ones @ b'0'..=b'9',
    ] = *id.as_bytes()
    {
        let zeros = usize::from(10 * (tens - b'0') + (ones - b'0'));
        return Some(format!("{}{}", char::from(digit), "0".repeat(zeros)));
    }
    let rest = id.trim_end_matches('0');
    let zeros = id.len() - rest.len();
    // Three zeros may be a group of thousands.
    if zeros == 0 || zeros == 3 {
        return None;
    }
    let whole = rest.strip_suffix(['.', ','])?;
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| whole.into())
}

impl Sheet {
    /// For each conversion whose event id was printed as a floating-point number: its client's number,
    /// and the hash of the id as it was written.
    pub fn written_event_ids(&self) -> Vec<(u32, EventHash)> {
        let mut written = Vec::new();
        for kpi in &self.kpis {
            for &(row, event) in &kpi.cancelled {
                if kpi.rows.binary_search(&row).is_ok() {
                    written.push((self.client(row as usize), event));
                }
            }
        }
        written
    }
}
