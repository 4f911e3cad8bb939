//! One client id that two programs write in two ways, so that an order would miss its participant.

use foldhash::HashMap;
use roaring::RoaringBitmap;

use super::layout::Layout;
use super::reading::Span;
use super::sheet::Sheet;

/// The usual spelling of an id, if this is another: `1200` for `001200`, `1200.0` and `1,200`, and lower case
/// for an e-mail address or a long hexadecimal id such as a UUID. In any other id, case may tell people apart.
pub fn plain_id(id: &str) -> Option<String> {
    if id.bytes().any(|byte| byte.is_ascii_uppercase()) {
        let is_hexadecimal = id.len() >= 24
            && id
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        return (is_hexadecimal || id.contains('@')).then(|| id.to_ascii_lowercase());
    }
    if !id.starts_with('0') && !id.contains(['.', ',']) {
        return None;
    }
    let whole = id.strip_suffix(".0").or(id.strip_suffix(".00"));
    let groups = || whole.unwrap_or(id).split(',');
    let is_number = |group: &str| !group.is_empty() && group.bytes().all(|b| b.is_ascii_digit());
    if !groups().all(is_number) || groups().skip(1).any(|group| group.len() != 3) {
        return None;
    }
    let digits: String = groups().collect();
    let plain = match digits.trim_start_matches('0') {
        "" => "0",
        plain => plain,
    };
    (plain != id).then(|| plain.into())
}

pub fn note_on_spellings(count: usize, written: &str, known: &str) -> String {
    format!(
        "Client ids taken for a participant's in another spelling, as {written:?} for {known:?}: {count}."
    )
}

/// Gives the rows of a client who was never assigned to the one participant whose id differs only in spelling.
/// Two participants are never made one.
pub fn unite_spellings(sheet: &mut Sheet, layout: &Layout, spans: &[Span]) {
    let Some(clients) = sheet.clients.as_mut().filter(|_| !sheet.arms.is_empty()) else {
        return;
    };
    // Beside a table of assignments, an order that names an alternative assigns nobody.
    let only_assigns = |span: &Span| span.part.exposes && !span.part.converts(layout);
    let has_assignments = spans.iter().any(only_assigns);
    let mut is_assigned = vec![false; clients.distinct.len()];
    for span in spans {
        if only_assigns(span) || !has_assignments {
            for row in span.rows.clone() {
                is_assigned[clients.codes[row] as usize] |= sheet.arms[row].is_some();
            }
        }
    }
    let ids = |assigned: bool| {
        let (is_assigned, distinct) = (&is_assigned, &clients.distinct);
        let all = (0_u32..).zip(distinct.iter());
        all.filter(move |&(code, _)| is_assigned[code as usize] == assigned)
    };
    if ids(false).next().is_none() || clients.distinct.iter().all(|id| plain_id(id).is_none()) {
        return;
    }

    let key = |id: &str| plain_id(id).unwrap_or_else(|| id.into());
    let mut owners: HashMap<String, Option<u32>> =
        ids(false).map(|(_, id)| (key(id), None)).collect();
    let mut rivals = RoaringBitmap::new();
    for (code, id) in ids(true) {
        if let Some(owner) = owners.get_mut(plain_id(id).as_deref().unwrap_or(id))
            && owner.replace(code).is_some()
        {
            rivals.insert(code);
        }
    }
    let owner = |id: &str| owners[&key(id)].filter(|&code| !rivals.contains(code));
    let united: HashMap<u32, u32> = ids(false)
        .filter_map(|(code, id)| Some((code, owner(id)?)))
        .collect();
    let Some((&written, &known)) = united.iter().min() else {
        return;
    };
    let [written, known] = [written, known].map(|code| clients.distinct.get(code as usize));
    sheet
        .notes
        .push(note_on_spellings(united.len(), written, known));
    for code in &mut clients.codes {
        *code = united.get(code).copied().unwrap_or(*code);
    }
}
