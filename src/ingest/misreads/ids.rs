//! People with several rows each, who would count as many participants and make chance look like an effect.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::ingest::batch::Row;
use crate::ingest::cell::Cell;
use crate::ingest::header;
use crate::ingest::layout::Layout;
use crate::ingest::parts::Part;
use crate::ingest::sheet::Sheet;
use crate::model::Invalid;

const PEOPLE: [&str; 31] = [
    "user",
    "client",
    "customer",
    "visitor",
    "person",
    "participant",
    "subject",
    "member",
    "player",
    "account",
    "cookie",
    "email",
    "anonymous",
    "distinct",
    "userpseudo",
    "fullvisitor",
    "cust",
    "usr",
    "buyer",
    "shopper",
    "subscriber",
    "recipient",
    "respondent",
    "patient",
    "student",
    "employee",
    "donor",
    "phonenumber",
    "mobilenumber",
    "kunde",
    "kunden",
];
/// What may follow the word for a person or a thing, in the name of its id.
const ENDINGS: [&str; 5] = ["id", "key", "name", "hash", ""];
/// What else tells people apart. The number of a session or an order may only count someone's own.
const PERSONAL_ENDINGS: [&str; 18] = [
    "number",
    "no",
    "nr",
    "num",
    "nummer",
    "#",
    "code",
    "ref",
    "reference",
    "uuid",
    "guid",
    "identifier",
    "token",
    "login",
    "address",
    "email",
    "emailaddress",
    "phonenumber",
];
const THINGS: [&str; 5] = ["session", "device", "unit", "order", "browser"];
const ID_WORDS: [&str; 5] = ["id", "uid", "uuid", "guid", "identifier"];

/// The most values of one column that are followed. Past it, only those with small hashes are, which is a
/// fair sample of the values with all the rows of each.
const SAMPLE: usize = 8192;

/// What a column's name says that it identifies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum IdKind {
    Person,
    Other,
}

/// Knows `user`, `User ID`, `userid`, `customer_no` and `orderId`, but not `paid`.
pub fn id_kind(name: &str) -> Option<IdKind> {
    let name = name.trim();
    let folded = header::folded(name).replace('.', "");
    let folded = folded.strip_prefix("hashed").unwrap_or(&folded);
    let is_one_of = |stems: &[&str], endings: &[&str]| {
        let mut rests = stems.iter().filter_map(|stem| folded.strip_prefix(stem));
        rests.any(|rest| endings.contains(&rest))
    };
    if is_one_of(&PEOPLE, &ENDINGS) || is_one_of(&PEOPLE, &PERSONAL_ENDINGS) || folded == "uid" {
        return Some(IdKind::Person);
    }
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    let ends = [words.next(), words.next_back()];
    let is_id_word = |word: &str| ID_WORDS.iter().any(|id| id.eq_ignore_ascii_case(word));
    let is_camel_case = name
        .strip_suffix("Id")
        .or(name.strip_suffix("ID"))
        .is_some_and(|stem| stem.ends_with(char::is_lowercase));
    let is_id =
        is_camel_case || is_one_of(&THINGS, &ENDINGS) || ends.into_iter().flatten().any(is_id_word);
    is_id.then_some(IdKind::Other)
}

/// Without any id, two participants who did the same have equal rows.
pub fn require_ids(part: &Part) -> Result<(), Invalid> {
    let mut names = part.table.names().iter();
    if names.any(|name| id_kind(name).is_some()) {
        return Ok(());
    }
    Err(part.table.titled(Invalid::new(
        "duplicates",
        "drop needs --client, since rows without an id can be equal and still be different people",
    )))
}

/// Follows the columns that are named like ids.
#[derive(Default)]
pub struct IdWatch(Vec<IdColumn>);

struct IdColumn {
    name: String,
    kind: IdKind,
    /// The greatest hash that is in the sample.
    limit: u64,
    values: HashMap<u64, Value>,
}

struct Value {
    rows: u32,
    /// `None` once it has been in two.
    arm: Option<u8>,
}

impl IdWatch {
    /// Has the table's id columns scanned. It answers each one's place here, and in a scanned row.
    pub fn watch(&mut self, part: &mut Part, layout: &Layout) -> Vec<(usize, usize)> {
        let is_spoken_for = |place: usize| {
            let mut wanted = layout.wanted.iter().enumerate();
            wanted.any(|(column, wanted)| {
                part.place(column) == Some(place)
                    && !["attribute", "where"].contains(&wanted.option)
            })
        };
        let mut found = Vec::new();
        for (place, name) in part.table.names().iter().enumerate() {
            let Some(kind) = id_kind(name).filter(|_| !is_spoken_for(place)) else {
                continue;
            };
            let known = self.0.iter().position(|own| own.name == name.trim());
            found.push((known.unwrap_or(self.0.len()), place));
            if known.is_none() {
                self.0.push(IdColumn {
                    name: name.trim().into(),
                    kind,
                    limit: u64::MAX,
                    values: HashMap::default(),
                });
            }
        }
        let scanned = |(column, place)| (column, part.also_scan(place));
        found.into_iter().map(scanned).collect()
    }

    #[inline]
    pub fn take(&mut self, watched: &[(usize, usize)], row: Row, arm: u8) {
        let hasher = FixedState::default();
        for &(column, place) in watched {
            let cell = row.cell(place);
            let hash = match cell {
                Cell::Text(text) => hasher.hash_one(text),
                Cell::Integer(number) => hasher.hash_one(number),
                Cell::Number(number) => hasher.hash_one(number.to_bits()),
                Cell::Bool(_) | Cell::Time(_) => continue,
            };
            if hash <= self.0[column].limit && !cell.is_missing() {
                self.0[column].add(hash, arm);
            }
        }
    }

    pub fn refuse_repeats(mut self, sheet: &Sheet) -> Result<(), Invalid> {
        self.0
            .retain(|column| column.values.len() > sheet.alternatives.len());
        self.0.sort_by_key(|column| column.kind);
        let mut columns = self.0.iter();
        let Some(column) = columns.find(|column| column.repeats_within_arms(sheet)) else {
            return Ok(());
        };
        let name = &column.name;
        Err(Invalid::new(
            "client",
            format!(
                "many values of the column {name:?} repeat, each within one alternative, so its rows are not one \
                 participant each; add --client {name:?}, or --client none if they really are"
            ),
        ))
    }
}

impl IdColumn {
    fn add(&mut self, hash: u64, arm: u8) {
        let value = self.values.entry(hash).or_insert(Value {
            rows: 0,
            arm: Some(arm),
        });
        value.rows += 1;
        value.arm = value.arm.filter(|&own| own == arm);
        if self.values.len() > SAMPLE {
            self.limit /= 2;
            self.values.retain(|&hash, _| hash <= self.limit);
        }
    }

    /// The repeats of a product's id fall in any alternative. Those of what was randomised stay in one, but
    /// for the few clients whom a fault put in two.
    fn repeats_within_arms(&self, sheet: &Sheet) -> bool {
        let repeated = || self.values.values().filter(|value| value.rows > 1);
        // A few ids of another kind may be those of the alternatives' own pages or advertisements.
        let many = match self.kind {
            IdKind::Person => 5,
            IdKind::Other => 20,
        };
        if repeated().count() < many {
            return false;
        }
        let mut sizes = vec![0.0; sheet.alternatives.len()];
        for &arm in sheet.arms.iter().flatten() {
            sizes[usize::from(arm)] += 1.0;
        }
        let all: f64 = sizes.iter().sum();
        let chance_to_cross = |value: &Value| {
            let stays = |size: &f64| (size / all).powf(value.rows.into());
            1.0 - sizes.iter().map(stays).sum::<f64>()
        };
        let by_chance: f64 = repeated().map(chance_to_cross).sum();
        let crossing = repeated().filter(|value| value.arm.is_none()).count();
        (crossing as f64) < by_chance / 5.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_known_by_its_name() {
        for name in [
            "user",
            " User ID",
            "userid",
            "visitor.id",
            "uid",
            "username",
        ] {
            assert_eq!(id_kind(name), Some(IdKind::Person), "{name}");
        }
        for name in ["id", "orderId", "SESSION_ID", "row uuid", "id_shop"] {
            assert_eq!(id_kind(name), Some(IdKind::Other), "{name}");
        }
        for name in ["", "paid", "PAID", "valid", "idle", "users", "name", "ïd"] {
            assert_eq!(id_kind(name), None, "{name}");
        }
    }
}
