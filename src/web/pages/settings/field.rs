//! One setting as a part of a form.

use askama::Template;
use askama::filters::HtmlSafe;

use super::condition::{COMPARISONS, ConditionRow};
use super::entries::Entries;
use super::{Kind, Setting, Settings, find};
use crate::web::pages::fields::Choices;

#[derive(Template)]
#[template(path = "form/field.html")]
pub struct Field<'a> {
    setting: &'static Setting,
    value: &'a str,
    choices: Choices,
}

impl HtmlSafe for Field<'_> {}

#[derive(Template)]
#[template(path = "form/condition.html")]
pub struct Condition<'a> {
    label: &'static str,
    /// What it tests, such as `Attribute`.
    subject: &'static str,
    list: String,
    rows: &'a [ConditionRow],
    intent: &'a Intent,
}

impl HtmlSafe for Condition<'_> {}

/// What the button that sent a form asks for: `add:LIST`, `remove:LIST:ROW` or a word of the form's own.
/// It is empty for the button that saves.
#[derive(Default)]
pub struct Intent(pub String);

impl Intent {
    /// The list whose rows it changes, and the row to remove unless it adds one.
    pub fn rows(&self) -> Option<(&str, Option<usize>)> {
        if let Some(list) = self.0.strip_prefix("add:") {
            return Some((list, None));
        }
        let (list, row) = self.0.strip_prefix("remove:")?.split_once(':')?;
        Some((list, Some(row.parse().ok()?)))
    }

    pub fn added_to(&self, list: &str) -> bool {
        self.rows() == Some((list, None))
    }

    pub fn removed_from(&self, list: &str) -> bool {
        matches!(self.rows(), Some((own, Some(_))) if own == list)
    }
}

fn named(settings: Settings, key: &str) -> &'static Setting {
    find(settings, key).expect("a template names only settings that are in the table")
}

impl<'a> Field<'a> {
    pub fn new(settings: Settings, entries: &'a Entries, key: &str) -> Self {
        let setting = named(settings, key);
        Self {
            setting,
            value: match entries.text(key) {
                "" => setting.default(),
                text => text,
            },
            choices: match setting.kind {
                Kind::Menu(choices) | Kind::Flag(choices) => choices,
                _ => &[],
            },
        }
    }

    /// A menu with only these choices.
    pub fn among(self, choices: Choices) -> Self {
        Self { choices, ..self }
    }

    fn unit(&self) -> &'static str {
        match self.setting.kind {
            Kind::Percent(..) if self.setting.key != "quantile" => ", in percent",
            Kind::Hours => ", in hours",
            _ => "",
        }
    }
}

impl<'a> Condition<'a> {
    /// `row` is the place of the KPI that it belongs to, if any.
    pub fn new(
        settings: Settings,
        entries: &'a Entries,
        key: &str,
        row: Option<usize>,
        intent: &'a Intent,
    ) -> Self {
        let setting = named(settings, key);
        Self {
            label: setting.label,
            subject: match setting.kind {
                Kind::Condition(subject) => subject,
                _ => "",
            },
            list: setting.list(row),
            rows: entries.condition(key),
            intent,
        }
    }
}
