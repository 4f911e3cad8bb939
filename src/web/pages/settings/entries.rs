//! Settings as a form holds them, and their way from and to the API's JSON.
//!
//! Only entries that differ are ever written back, so saving never rewrites a setting that a form
//! cannot spell exactly.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::condition::{self, ConditionRow};
use super::{Kind, Setting, Settings};
use crate::model::name::AlternativeName;
use crate::model::{Invalid, require};
use crate::view::number::percentage;
use crate::web::pages::fields::{number, parse, share};
use crate::web::query::Query;

/// By each setting's key. One that is empty, or at its default, has no entry.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Entries(BTreeMap<String, Entry>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Text(String),
    Condition(Vec<ConditionRow>),
    Alternatives(Vec<AlternativeRow>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AlternativeRow {
    pub name: String,
    pub weight: String,
}

/// A setting that two people changed, each in their own way.
pub struct Clash {
    pub label: String,
    pub theirs: String,
    pub yours: String,
}

impl Entries {
    pub fn of(settings: Settings, json: &Value) -> Self {
        let mut entries = Self::default();
        for setting in settings {
            entries.put(setting, setting.entry(&json[setting.key]));
        }
        entries
    }

    /// What a form sent. `row` says which, where several rows have these settings. A field that was not
    /// sent stays as it `began`.
    pub fn typed(settings: Settings, fields: &Query, row: Option<usize>, began: &Self) -> Self {
        let mut entries = began.clone();
        for setting in settings {
            let text = fields.texts(setting.field).nth(row.unwrap_or(0));
            let entry = match (setting.kind, text) {
                (Kind::Condition(_), _) => {
                    Entry::Condition(condition::typed(fields, &setting.list(row)))
                }
                (Kind::Alternatives, _) => Entry::Alternatives(typed_alternatives(fields)),
                (Kind::Prose, Some(text)) => Entry::Text(lines(text)),
                (_, Some(text)) => Entry::Text(text.trim().into()),
                (_, None) => continue,
            };
            entries.put(setting, entry);
        }
        entries
    }

    fn put(&mut self, setting: &Setting, entry: Entry) {
        match &entry {
            Entry::Text(text) if text == setting.default() => self.0.remove(setting.key),
            _ if entry.is_empty() => self.0.remove(setting.key),
            _ => self.0.insert(setting.key.into(), entry),
        };
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.0.get(key)
    }

    pub fn text(&self, key: &str) -> &str {
        match self.get(key) {
            Some(Entry::Text(text)) => text,
            _ => "",
        }
    }

    pub fn set(&mut self, key: &str, text: impl ToString) {
        self.0.insert(key.into(), Entry::Text(text.to_string()));
    }

    pub fn unset(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn condition(&self, key: &str) -> &[ConditionRow] {
        match self.get(key) {
            Some(Entry::Condition(rows)) => rows,
            _ => &[],
        }
    }

    pub fn alternatives(&self) -> &[AlternativeRow] {
        match self.get("alternatives") {
            Some(Entry::Alternatives(rows)) => rows,
            _ => &[],
        }
    }

    pub fn set_alternatives(&mut self, rows: Vec<AlternativeRow>) {
        self.0
            .insert("alternatives".into(), Entry::Alternatives(rows));
    }

    /// Adds a row to the setting whose list has this name, or removes the row at `remove`.
    pub fn change_rows(
        &mut self,
        settings: Settings,
        row: Option<usize>,
        list: &str,
        remove: Option<usize>,
    ) {
        let Some(setting) = settings.iter().find(|setting| setting.list(row) == list) else {
            return;
        };
        let empty = setting.entry(&Value::Null);
        let mut entry = self.get(setting.key).cloned().unwrap_or(empty);
        match &mut entry {
            Entry::Condition(rows) => change_rows(rows, remove),
            Entry::Alternatives(rows) => change_rows(rows, remove),
            Entry::Text(_) => {}
        }
        self.put(setting, entry);
    }

    /// Drops the rows that were left empty.
    pub fn trim(&mut self) {
        for entry in self.0.values_mut() {
            match entry {
                Entry::Condition(rows) => rows.retain(|row| !row.is_blank()),
                Entry::Alternatives(rows) => rows.retain(|row| *row != AlternativeRow::default()),
                Entry::Text(_) => {}
            }
        }
        self.0.retain(|_, entry| !entry.is_empty());
    }

    /// What was typed into a form that `began` so, on top of the settings as they are `now`. Where both
    /// changed one setting, what was typed stays and is listed in `clashes`. `of` ends their labels.
    pub fn merge(
        &self,
        settings: Settings,
        [began, now]: [&Self; 2],
        of: &str,
        clashes: &mut Vec<Clash>,
    ) -> Self {
        let mut merged = Self::default();
        for setting in settings {
            let key = setting.key;
            let entry = match agreed(self.get(key), began.get(key), now.get(key)) {
                Some(entry) => entry.cloned(),
                None if matches!(setting.kind, Kind::List) => Some(Entry::Text(merge_lists(
                    self.text(key),
                    began.text(key),
                    now.text(key),
                ))),
                None => {
                    clashes.push(Clash {
                        label: format!("{}{of}", setting.label),
                        theirs: setting.words(now.get(key)).unwrap_or("none".into()),
                        yours: setting.words(self.get(key)).unwrap_or("none".into()),
                    });
                    self.get(key).cloned()
                }
            };
            if let Some(entry) = entry {
                merged.put(setting, entry);
            }
        }
        merged
    }

    /// Writes into `json` the entries that differ from those that it has `now`. `of` ends the labels
    /// in a refusal.
    pub fn write(
        &self,
        settings: Settings,
        now: &Self,
        of: &str,
        json: &mut Map<String, Value>,
    ) -> Result<(), Invalid> {
        for setting in settings {
            let entry = self.get(setting.key);
            if entry == now.get(setting.key) {
                continue;
            }
            let current = json.remove(setting.key).unwrap_or_default();
            if let Some(entry) = entry {
                json.insert(setting.key.into(), setting.read(entry, &current, of)?);
            }
        }
        Ok(())
    }
}

/// The value that a three-way merge gives, or `None` if both sides changed it differently.
pub fn agreed<T: PartialEq>(typed: T, began: T, now: T) -> Option<T> {
    if typed == began {
        Some(now)
    } else {
        (now == began || now == typed).then_some(typed)
    }
}

/// Adds an empty row, or removes the one at `remove`.
pub fn change_rows<T: Default>(rows: &mut Vec<T>, remove: Option<usize>) {
    match remove {
        None => rows.push(T::default()),
        Some(index) if index < rows.len() => drop(rows.remove(index)),
        Some(_) => {}
    }
}

/// The items of a list that is separated by commas. One in quotes is spelled as in JSON, and may have commas.
pub fn items(mut list: &str) -> Vec<String> {
    let mut items = Vec::new();
    while !list.is_empty() {
        let item;
        (item, list) = quoted_item(list).unwrap_or_else(|| {
            let (item, rest) = list.split_once(',').unwrap_or((list, ""));
            (item.trim().into(), rest)
        });
        if !item.is_empty() {
            items.push(item);
        }
    }
    items
}

/// The list's first item and the rest, if that item is in quotes.
fn quoted_item(list: &str) -> Option<(String, &str)> {
    let mut strings = serde_json::Deserializer::from_str(list).into_iter::<String>();
    let item = strings.next()?.ok()?;
    match list[strings.byte_offset()..].trim_start() {
        "" => Some((item, "")),
        rest => Some((item, rest.strip_prefix(',')?)),
    }
}

/// An item as a list must spell it.
fn listed(item: &str) -> String {
    if !item.starts_with('"') && items(item) == [item] {
        item.into()
    } else {
        json!(item).to_string()
    }
}

/// Each side's additions and removals.
fn merge_lists(typed: &str, began: &str, now: &str) -> String {
    let [typed, began, now] = [typed, began, now].map(items);
    let [in_typed, in_began, in_now] = [&typed, &began, &now].map(BTreeSet::from_iter);
    let kept = (now.iter()).filter(|item| in_typed.contains(item) || !in_began.contains(item));
    let added = (typed.iter()).filter(|item| !in_began.contains(item) && !in_now.contains(item));
    plain(&kept.chain(added).cloned().collect())
}

/// A browser sends every line break as CRLF.
pub fn lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// A value as it would be typed.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.trim().into(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").into(),
        Value::Bool(set) => set.to_string(),
        Value::Array(items) => {
            let spelled = |item: &Value| item.as_str().map_or_else(|| plain(item), listed);
            items.iter().map(spelled).collect::<Vec<_>>().join(", ")
        }
        Value::Object(fields) => fields.values().map(plain).collect::<Vec<_>>().join(" "),
    }
}

fn typed_alternatives(fields: &Query) -> Vec<AlternativeRow> {
    let mut weights = fields.texts("weight");
    let row = |name: &str| AlternativeRow {
        name: name.trim().into(),
        weight: weights.next().unwrap_or_default().trim().into(),
    };
    fields.texts("alternative").map(row).collect()
}

/// Each keeps whatever else it has in `current`.
fn read_alternatives(rows: &[AlternativeRow], current: &Value) -> Result<Value, Invalid> {
    let mut alternatives = Vec::new();
    for row in rows {
        let label = format!("Alternative “{}”", row.name);
        let name: AlternativeName = row
            .name
            .parse()
            .map_err(|error| Invalid::new(&label, format!("its name {error}")))?;
        let mut known = current.as_array().into_iter().flatten();
        let known = known.find(|known| plain(&known["name"]) == row.name);
        let mut alternative = known.cloned().unwrap_or(json!({ "name": name }));
        alternative["weight"] = json!(number(&label, &row.weight)?);
        alternatives.push(alternative);
    }
    Ok(alternatives.into())
}

impl Entry {
    fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::Condition(rows) => rows.is_empty(),
            Self::Alternatives(rows) => rows.is_empty(),
        }
    }
}

impl Setting {
    /// What its field holds while it has no entry.
    pub fn default(&self) -> &'static str {
        match self.kind {
            Kind::Menu(choices) | Kind::Flag(choices) => choices[0].0,
            _ => "",
        }
    }

    /// The name of its rows in a form, such as `exclude`, or `where2` in the third KPI.
    pub fn list(&self, row: Option<usize>) -> String {
        row.map_or(self.field.into(), |row| format!("{}{row}", self.field))
    }

    pub fn entry(&self, value: &Value) -> Entry {
        match self.kind {
            Kind::Condition(_) => Entry::Condition(condition::rows(value)),
            Kind::Alternatives => {
                let row = |alternative: &Value| AlternativeRow {
                    name: plain(&alternative["name"]),
                    weight: plain(&alternative["weight"]),
                };
                Entry::Alternatives(value.as_array().into_iter().flatten().map(row).collect())
            }
            Kind::Prose => Entry::Text(lines(value.as_str().unwrap_or_default())),
            Kind::Percent(..) => Entry::Text(value.as_f64().map(percentage).unwrap_or_default()),
            _ => Entry::Text(plain(value)),
        }
    }

    /// An entry as JSON. `current` is the value that it replaces, and `of` ends the label in a refusal.
    pub fn read(&self, entry: &Entry, current: &Value, of: &str) -> Result<Value, Invalid> {
        let label = &format!("{}{of}", self.label);
        let text = match entry {
            Entry::Text(text) => text,
            Entry::Condition(rows) => return condition::read(label, rows),
            Entry::Alternatives(rows) => return read_alternatives(rows, current),
        };
        Ok(match self.kind {
            Kind::List => items(text).into(),
            Kind::Whole => {
                let refusal = |_| Invalid::new(label, "must be a whole number, such as 20000");
                json!(parse::<u64>(label, text).map_err(refusal)?)
            }
            Kind::Number | Kind::Hours => json!(number(label, text)?),
            Kind::Percent(rule, advice) => {
                let share = share(label, text)?;
                require(share.is_some_and(rule), label, advice)?;
                json!(share)
            }
            Kind::Flag(_) => json!(text == "true"),
            _ => json!(text),
        })
    }

    /// An entry as a sentence would have it, or `None` if the setting is not set.
    pub fn words(&self, entry: Option<&Entry>) -> Option<String> {
        let text = match entry {
            Some(Entry::Condition(rows)) => condition::words(rows),
            Some(Entry::Alternatives(rows)) => {
                let words = |row: &AlternativeRow| match row.weight.as_str() {
                    "" => row.name.clone(),
                    weight => format!("{} (weight {weight})", row.name),
                };
                rows.iter().map(words).collect::<Vec<_>>().join(", ")
            }
            Some(Entry::Text(text)) if !text.is_empty() => text.clone(),
            _ => self.default().into(),
        };
        match self.kind {
            Kind::Menu(choices) | Kind::Flag(choices) => {
                let choice = choices.iter().find(|(value, _)| *value == text);
                Some(choice.map_or(text.clone(), |(_, label)| (*label).into()))
            }
            _ if text.is_empty() => None,
            Kind::Percent(..) => Some(format!("{}%", text.trim_end_matches('%'))),
            Kind::Hours => Some(format!("{text} h")),
            _ => Some(text),
        }
    }
}
