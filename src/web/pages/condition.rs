//! A condition as the rows of a form: an attribute, a comparison and values.

use serde::{Deserialize, Serialize};

use super::fields::{Choices, number, parse};
use crate::model::Invalid;
use crate::model::condition::{Bounds, Condition, Requirement};
use crate::model::definition::require;
use crate::model::name::{AttributeName, AttributeValue};
use crate::web::query::Query;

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

fn joined(values: &[AttributeValue]) -> String {
    values
        .iter()
        .map(|value| &**value)
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn rows(condition: &Condition) -> Vec<ConditionRow> {
    let mut rows = Vec::new();
    for (attribute, requirement) in &condition.0 {
        let parts = match requirement {
            Requirement::OneOf(values) => vec![("", Some(joined(values)))],
            Requirement::Within(Bounds { not, gte, lte }) => vec![
                ("not", not.as_deref().map(joined)),
                ("gte", gte.map(|least| least.to_string())),
                ("lte", lte.map(|most| most.to_string())),
            ],
        };
        for (comparison, values) in parts {
            rows.extend(values.map(|values| ConditionRow {
                attribute: attribute.trim().into(),
                comparison: comparison.into(),
                values: values.trim().into(),
            }));
        }
    }
    rows
}

pub fn typed(fields: &Query) -> Vec<ConditionRow> {
    let column = |name| fields.texts(name).map(|cell| cell.trim().to_owned());
    let cells = column("exclude_attribute")
        .zip(column("exclude_comparison"))
        .zip(column("exclude_values"));
    cells
        .map(|((attribute, comparison), values)| ConditionRow {
            attribute,
            comparison,
            values,
        })
        .collect()
}

/// `None` without rows. A list that still reads as in `current` stays as it is, commas in its values too.
pub fn read(
    rows: &[ConditionRow],
    current: Option<&Condition>,
) -> Result<Option<Condition>, Invalid> {
    let mut condition = Condition::default();
    for (index, row) in rows.iter().enumerate() {
        let label = &format!("Exclusion by “{}”", row.attribute);
        let attribute: AttributeName = row
            .attribute
            .parse()
            .map_err(|error| Invalid::new(label, format!("the attribute {error}")))?;
        let clashes = |earlier: &ConditionRow| {
            earlier.attribute == row.attribute
                && (earlier.comparison == row.comparison
                    || earlier.comparison.is_empty()
                    || row.comparison.is_empty())
        };
        require(
            !rows[..index].iter().any(clashes),
            label,
            "is listed twice; put its values in one row",
        )?;
        require(!row.values.is_empty(), label, "needs a value")?;

        let listed = current
            .and_then(|current| current.0.get(&attribute))
            .map(Requirement::listed);
        let values = || match listed {
            Some(listed) if joined(listed).trim() == row.values => Ok(listed.to_vec()),
            _ => row
                .values
                .split(',')
                .filter_map(|value| parse(label, value.trim()).transpose())
                .collect(),
        };
        let mut bounds = match condition.0.remove(&attribute) {
            Some(Requirement::Within(bounds)) => bounds,
            _ => Bounds::default(),
        };
        match row.comparison.as_str() {
            "not" => bounds.not = Some(values()?),
            "gte" => bounds.gte = number(label, &row.values)?,
            "lte" => bounds.lte = number(label, &row.values)?,
            _ => {
                condition.0.insert(attribute, Requirement::OneOf(values()?));
                continue;
            }
        }
        condition.0.insert(attribute, Requirement::Within(bounds));
    }
    Ok((!rows.is_empty()).then_some(condition))
}
