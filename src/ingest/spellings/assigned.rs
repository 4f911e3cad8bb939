//! One participant whom two tables of assignments spell in two ways.
//!
//! `00123` and `123` may also be two people. Those were randomised separately, so they share an alternative
//! only by chance, while one person's two ids always do.

use foldhash::{HashMap, HashSet};

use super::{Respellings, SpellingSearch, folded, folded_hash, shape, united_note};
use crate::ingest::dictionary::TextColumn;
use crate::ingest::reading::Span;
use crate::ingest::sheet::Sheet;

/// Pairs are one person if chance would make them agree so well at most once in this many times,
const ODDS: f64 = 1000.0;
/// and they disagree at most this share of the times that chance would have them.
const DISAGREEMENT: f64 = 0.2;

/// Two ids that differ only in spelling: the later one first.
#[derive(Clone, Copy)]
struct Pair<'a> {
    numbers: (u32, u32),
    ids: (&'a str, &'a str),
    arms: (u8, u8),
}

/// By Chernoff's bound on the binomial tail. Chance goes by the pairs' own shares of the alternatives, so an
/// uneven split needs more of them.
fn agree_beyond_chance(pairs: &[Pair]) -> bool {
    if pairs.len() < SpellingSearch::FEWEST_ASSIGNED {
        return false;
    }
    let total = pairs.len() as f64;
    let mut counts = [(0.0, 0.0); 256];
    let mut agreeing = 0.0;
    for pair in pairs {
        let (one, other) = pair.arms;
        counts[usize::from(one)].0 += 1.0;
        counts[usize::from(other)].1 += 1.0;
        agreeing += f64::from(one == other);
    }
    let by_chance = counts.iter().map(|(one, other)| one * other).sum::<f64>() / total;
    let surprise = |found: f64, expected: f64| {
        if found == 0.0 {
            0.0
        } else {
            found * (found / expected).ln()
        }
    };
    let (disagreeing, by_chance_not) = (total - agreeing, total - by_chance);
    disagreeing <= DISAGREEMENT * by_chance_not
        && surprise(agreeing, by_chance) + surprise(disagreeing, by_chance_not) >= ODDS.ln()
}

fn respellings(united: &[Pair], apart: &[Pair]) -> Respellings {
    let mut notes = Vec::new();
    if let Some(Pair { ids, .. }) = united.first() {
        notes.push(united_note(ids.0, ids.1, united.len()));
    }
    if let Some(Pair { ids, .. }) = apart.first() {
        notes.push(format!(
            "Participants whose id differs only in spelling from one in another file, as {:?} from {:?}: {}. \
             Their alternatives do not show that they are the same people, so they count as others.",
            shape(ids.0),
            shape(ids.1),
            apart.len()
        ));
    }
    let pairs = united.iter().map(|pair| pair.numbers).collect();
    Respellings { pairs, notes }
}

impl SpellingSearch {
    /// Fewer pairs are never taken for the same people. Between two alternatives, they may well agree by chance.
    pub const FEWEST_ASSIGNED: usize = 10;

    /// Like [`Self::finish`], for strangers who have an alternative of their own. `arms` gives that and the
    /// participant's, unless the two are known to be different people.
    pub fn finish_assigned<'a>(
        mut self,
        strangers: impl Iterator<Item = (u32, &'a str)>,
        arms: impl Fn(u32, u32) -> Option<(u8, u8)>,
    ) -> Respellings {
        self.found.sort_unstable();
        let mut pairs = Vec::new();
        let mut claims = HashMap::<u32, usize>::default();
        for (stranger, written) in strangers {
            if let Some((participant, known)) = self.only_match(written)
                && let Some(arms) = arms(stranger, participant)
            {
                *claims.entry(participant).or_default() += 1;
                pairs.push(Pair {
                    numbers: (stranger, participant),
                    ids: (written, known),
                    arms,
                });
            }
        }
        pairs.retain(|pair| claims[&pair.numbers.1] == 1);
        if agree_beyond_chance(&pairs) {
            respellings(&pairs, &[])
        } else {
            respellings(&[], &pairs)
        }
    }
}

impl Sheet {
    /// Whether any client id has a plainer spelling. Ids without one are the same only if they are equal.
    pub fn has_unusual_ids(&self) -> bool {
        let clients = self.clients();
        clients.is_some_and(|ids| ids.iter().any(|id| folded(id) != id))
    }
}

/// Pairs the participants of these tables with those of an earlier one who are the same people.
pub fn same_people(clients: &TextColumn, arms: &[Option<u8>], tables: &[&Span]) -> Respellings {
    let id = |code: u32| clients.distinct.get(code as usize);
    let mut is_seen = vec![false; clients.distinct.len()];
    let mut hashes = Vec::new();
    for (table, code, arm) in assignments(clients, arms, tables) {
        if !std::mem::replace(&mut is_seen[code as usize], true) {
            hashes.push((folded_hash(id(code)), table, code, arm));
        }
    }
    hashes.sort_unstable();

    let mut pairs = Vec::new();
    let mut first_of = HashMap::default();
    for group in hashes.chunk_by(|one, next| one.0 == next.0) {
        let (_, _, first, first_arm) = group[0];
        for &(_, table, code, arm) in &group[1..] {
            if folded(id(code)) == folded(id(first)) {
                first_of.extend([(first, first), (code, first)]);
                let pair = Pair {
                    numbers: (code, first),
                    ids: (id(code), id(first)),
                    arms: (arm, first_arm),
                };
                pairs.push((table, pair));
            }
        }
    }
    let told_apart = told_apart(assignments(clients, arms, tables), &first_of);
    pairs.retain(|(_, pair)| !told_apart.contains(&pair.numbers.1));
    pairs.sort_unstable_by_key(|(table, pair)| (*table, pair.numbers));

    // A table may have too few pairs to tell alone, or be the only one whose ids are the same people's.
    let all_agree = agree_beyond_chance(&without_tables(&pairs));
    let mut united = Vec::new();
    let mut apart = Vec::new();
    for own in pairs.chunk_by(|one, next| one.0 == next.0) {
        let own = without_tables(own);
        if all_agree || agree_beyond_chance(&own) {
            united.extend(own);
        } else {
            apart.extend(own);
        }
    }
    respellings(&united, &apart)
}

fn without_tables<'a>(pairs: &[(u32, Pair<'a>)]) -> Vec<Pair<'a>> {
    pairs.iter().map(|&(_, pair)| pair).collect()
}

/// The table, client and alternative of each row that has one.
fn assignments<'a>(
    clients: &'a TextColumn,
    arms: &'a [Option<u8>],
    tables: &'a [&Span],
) -> impl Iterator<Item = (u32, u32, u8)> {
    (0..).zip(tables).flat_map(move |(table, span)| {
        let rows = span.rows.clone();
        rows.filter_map(move |row| Some((table, clients.codes[row], arms[row]?)))
    })
}

/// The ids of which one table has two spellings, each by the spelling that `first_of` leads to.
fn told_apart(
    assignments: impl Iterator<Item = (u32, u32, u8)>,
    first_of: &HashMap<u32, u32>,
) -> HashSet<u32> {
    let mut latest = HashMap::default();
    let mut apart = HashSet::default();
    for (table, code, _) in assignments {
        if let Some(&first) = first_of.get(&code)
            && let Some((latest_table, latest_code)) = latest.insert(first, (table, code))
            && latest_table == table
            && latest_code != code
        {
            apart.insert(first);
        }
    }
    apart
}
