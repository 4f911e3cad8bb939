//! A condition as the rows of a form: a name, a comparison and values.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entries::{items, plain};
use crate::model::name::{AttributeName, AttributeValue};
use crate::model::{Invalid, require};
use crate::web::pages::fields::{Choices, number};
use crate::web::query::{self, Query};

pub const COMPARISONS: Choices = &[
    ("", "Is one of"),
    ("not", "Is none of"),
    ("gte", "Is at least"),
    ("lte", "Is at most"),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ConditionRow {
    pub attribute: String,
    pub comparison: String,
    pub values: String,
}

impl ConditionRow {
    pub fn is_blank(&self) -> bool {
        self.attribute.is_empty() && self.values.is_empty()
    }
}

/// The part of a requirement that one comparison stands for.
fn part<'a>(requirement: &'a Value, comparison: &str) -> &'a Value {
    if comparison.is_empty() && requirement.is_array() {
        requirement
    } else {
        &requirement[comparison]
    }
}

/// The rows of a condition in JSON.
pub fn rows(condition: &Value) -> Vec<ConditionRow> {
    let mut rows = Vec::new();
    for (attribute, requirement) in condition.as_object().into_iter().flatten() {
        for (comparison, _) in COMPARISONS {
            let values = part(requirement, comparison);
            if !values.is_null() {
                rows.push(ConditionRow {
                    attribute: attribute.trim().into(),
                    comparison: (*comparison).into(),
                    values: plain(values),
                });
            }
        }
    }
    rows
}

/// The rows of the list with this name.
pub fn typed(fields: &Query, list: &str) -> Vec<ConditionRow> {
    let [attributes, comparisons, values] =
        ["attribute", "comparison", "values"].map(|column| format!("{list}_{column}"));
    let cells = fields
        .texts(&attributes)
        .zip(fields.texts(&comparisons))
        .zip(fields.texts(&values));
    cells
        .map(|((attribute, comparison), values)| ConditionRow {
            attribute: attribute.trim().into(),
            comparison: comparison.into(),
            values: values.trim().into(),
        })
        .collect()
}

/// `country is one of SE, NO and age is at least 18`.
pub fn words(rows: &[ConditionRow]) -> String {
    let words = |row: &ConditionRow| {
        let comparison = match row.comparison.as_str() {
            "" if items(&row.values).len() < 2 => "is".into(),
            "not" if items(&row.values).len() < 2 => "is not".into(),
            chosen => {
                let found = COMPARISONS.iter().find(|(value, _)| *value == chosen);
                found.map_or(String::new(), |(_, label)| label.to_lowercase())
            }
        };
        format!("{} {comparison} {}", row.attribute, row.values)
    };
    rows.iter().map(words).collect::<Vec<_>>().join(" and ")
}

/// The rows as JSON.
pub fn read(label: &str, rows: &[ConditionRow]) -> Result<Value, Invalid> {
    let mut condition = json!({});
    for row in rows {
        let label = &format!("{label} by “{}”", row.attribute);
        let attribute: AttributeName = row
            .attribute
            .parse()
            .map_err(|error| Invalid::new(label, format!("the name {error}")))?;
        let comparison = row.comparison.as_str();
        let requirement = &mut condition[&*attribute];
        let is_free = requirement.is_null()
            || requirement.is_object()
                && !comparison.is_empty()
                && requirement.get(comparison).is_none();
        require(is_free, label, "is listed twice; put its values in one row")?;
        let listed = items(&row.values);
        require(!listed.is_empty(), label, "needs a value")?;

        let values = if matches!(comparison, "gte" | "lte") {
            json!(number(label, &row.values)?)
        } else {
            let values = listed.iter().map(|value| query::parse(label, value));
            json!(values.collect::<Result<Vec<AttributeValue>, _>>()?)
        };
        if comparison.is_empty() {
            *requirement = values;
        } else {
            requirement[comparison] = values;
        }
    }
    Ok(condition)
}
