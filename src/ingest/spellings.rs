//! One client id that two programs write in two ways, so that an order would miss its participant.

mod assigned;

use std::borrow::Cow;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::layout::Layout;
use super::reading::Span;
use super::sheet::Sheet;

/// So many participants are enough to show whether letter case tells ids apart.
const SAMPLE: usize = 1_000_000;
/// Ids that match but for their case are joined if this many times as many do as chance would explain.
const BEYOND_CHANCE: usize = 10;

/// The usual spelling of an id, if this is another: `1200` for `001200`, `1200.0` and `1,200`, and lower case
/// for an e-mail address or a long hexadecimal id such as a UUID. In any other id, case may tell people apart.
fn plain_id(id: &str) -> Option<String> {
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

fn plain(id: &str) -> Cow<'_, str> {
    plain_id(id).map_or(Cow::Borrowed(id), Cow::Owned)
}

/// What all spellings of an id have in common, in any letter case.
fn folded(id: &str) -> Cow<'_, str> {
    if id.bytes().any(|byte| byte.is_ascii_uppercase()) {
        id.to_ascii_lowercase().into()
    } else {
        plain(id)
    }
}

fn folded_hash(id: &str) -> u64 {
    xxh3_64(folded(id).as_bytes())
}

/// Looks among participants for the ids of strangers, in other spellings. Each is known by a number of the
/// caller's.
pub struct SpellingSearch {
    /// Hashes of the strangers' folded ids.
    wanted: HashSet<u64>,
    /// The participants who have one of those.
    found: Vec<(u64, u32, CompactString)>,
    /// From a participant's folded id to their id, both hashed. It stays empty unless a stranger's has letters.
    sample: HashMap<u64, u64>,
    has_letters: bool,
    /// How many of the sample differ from another participant only in spelling.
    rivals: usize,
}

/// What a [`SpellingSearch`] found.
#[derive(Default)]
pub struct Respellings {
    /// Each stranger who is a participant, with that participant, in the strangers' order.
    pub pairs: Vec<(u32, u32)>,
    pub notes: Vec<String>,
}

impl SpellingSearch {
    pub fn new<'a>(strangers: impl Iterator<Item = (u32, &'a str)>) -> Self {
        let mut wanted = HashSet::default();
        let mut has_letters = false;
        for (_, id) in strangers {
            wanted.insert(folded_hash(id));
            has_letters |= id.bytes().any(|byte| byte.is_ascii_alphabetic());
        }
        Self {
            wanted,
            found: Vec::new(),
            sample: HashMap::default(),
            has_letters,
            rivals: 0,
        }
    }

    /// Takes one id of a participant.
    pub fn offer(&mut self, participant: u32, id: &str) {
        let hash = folded_hash(id);
        if self.wanted.contains(&hash) {
            self.found.push((hash, participant, id.into()));
        }
        if self.has_letters && self.sample.len() < SAMPLE {
            let own = xxh3_64(id.as_bytes());
            self.rivals += usize::from(*self.sample.entry(hash).or_insert(own) != own);
        }
    }

    /// Takes the same strangers again. One who may be either of two participants is neither.
    pub fn finish<'a>(mut self, strangers: impl Iterator<Item = (u32, &'a str)>) -> Respellings {
        self.found.sort_unstable();
        let mut sure = Vec::new();
        let mut by_case = Vec::new();
        for (stranger, written) in strangers {
            let Some((participant, known)) = self.only_match(written) else {
                continue;
            };
            let matches = if plain(written) == plain(known) {
                &mut sure
            } else {
                &mut by_case
            };
            matches.push((stranger, participant, written, known));
        }
        // Where case tells ids apart, a stranger's meets a participant's about as often as theirs meet each other.
        let by_chance = self.wanted.len() * (self.rivals + 1);
        if by_case.len() * self.sample.len() > BEYOND_CHANCE * by_chance {
            sure.append(&mut by_case);
            sure.sort_unstable();
        }
        let mut notes = Vec::new();
        if let Some((_, _, written, known)) = sure.first() {
            notes.push(united_note(written, known, sure.len()));
        }
        if let Some((_, _, written, known)) = by_case.first() {
            notes.push(format!(
                "Client ids that differ from a participant's only in letter case, as {:?} from {:?}: \
                 {}. That may be chance, so they count as other clients.",
                shape(written),
                shape(known),
                by_case.len()
            ));
        }
        let pairs = sure
            .iter()
            .map(|&(stranger, participant, ..)| (stranger, participant));
        Respellings {
            pairs: pairs.collect(),
            notes,
        }
    }

    fn only_match(&self, written: &str) -> Option<(u32, &str)> {
        let hash = folded_hash(written);
        let start = self.found.partition_point(|(own, ..)| *own < hash);
        let mut matches = (self.found[start..].iter())
            .take_while(|(own, ..)| *own == hash)
            .filter(|(.., known)| folded(known) == folded(written));
        let (_, participant, known) = matches.next()?;
        let is_alone = matches.all(|(_, other, _)| other == participant);
        is_alone.then_some((*participant, known.as_str()))
    }
}

/// How an id is spelled, without the id: `00###` for `00123`. Notes are stored, out of an erasure's reach, and
/// read-only users see them.
fn shape(id: &str) -> String {
    let padding = id.len() - id.trim_start_matches('0').len();
    let zeros = id.trim_end_matches('0').strip_suffix('.');
    let end = zeros.map_or(id.len(), str::len);
    let masked = |(at, character): (usize, char)| match character {
        _ if at < padding || at >= end => character,
        _ if character.is_numeric() => '#',
        _ if character.is_uppercase() => 'X',
        _ if character.is_alphabetic() => 'x',
        _ => character,
    };
    id.char_indices().map(masked).collect()
}

fn united_note(written: &str, known: &str, count: usize) -> String {
    let [written, known] = [written, known].map(shape);
    format!(
        "Client ids taken for a participant's in another spelling, as {written:?} for {known:?}: {count}."
    )
}

/// Gives the rows of a client who was never assigned to the one participant whose id differs only in spelling.
/// Two participants are made one only where [`assigned`] shows that they are.
pub fn unite_spellings(sheet: &mut Sheet, layout: &Layout, spans: &[Span]) {
    let Some(clients) = sheet.clients.as_ref().filter(|_| !sheet.arms.is_empty()) else {
        return;
    };
    // Beside a table of assignments, an order that names an alternative assigns nobody.
    let only_assigns = |span: &Span| span.part.exposes && !span.part.converts(layout);
    let has_assignments = spans.iter().any(only_assigns);
    let assigns = |span: &&Span| span.part.exposes && (only_assigns(span) || !has_assignments);
    let assigning: Vec<&Span> = spans.iter().filter(assigns).collect();
    let mut is_assigned = vec![false; clients.distinct.len()];
    for row in assigning.iter().flat_map(|span| span.rows.clone()) {
        is_assigned[clients.codes[row] as usize] |= sheet.arms[row].is_some();
    }
    let ids = |assigned: bool| {
        let (is_assigned, distinct) = (&is_assigned, &clients.distinct);
        let all = (0_u32..).zip(distinct.iter());
        all.filter(move |&(code, _)| is_assigned[code as usize] == assigned)
    };
    let has_strangers = ids(false).next().is_some();
    // Tables that are an alternative each can never agree on one.
    let may_overlap = assigning.len() > 1 && assigning[0].part.alternative.is_none();
    if !(has_strangers || may_overlap) || !sheet.has_unusual_ids() {
        return;
    }

    let mut united = HashMap::<u32, u32>::default();
    let mut notes = Vec::new();
    if may_overlap {
        let found = assigned::same_people(clients, &sheet.arms, &assigning);
        united.extend(found.pairs);
        notes.extend(found.notes);
    }
    if has_strangers {
        let mut search = SpellingSearch::new(ids(false));
        for (code, id) in ids(true) {
            search.offer(united.get(&code).copied().unwrap_or(code), id);
        }
        let found = search.finish(ids(false));
        united.extend(found.pairs);
        notes.extend(found.notes);
    }
    sheet.notes.extend(notes);
    if let Some(clients) = sheet.clients.as_mut().filter(|_| !united.is_empty()) {
        for code in &mut clients.codes {
            *code = united.get(code).copied().unwrap_or(*code);
        }
    }
}
