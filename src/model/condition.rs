//! Conditions on named values, such as a participant's attributes.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::definition::require;
use super::name::{AttributeName, AttributeValue};
use super::number::plain_number;
use super::{Invalid, limits};

/// Entries that must all hold:
/// `{"country": ["SE", "NO"], "plan": {"not": ["free"]}, "age": {"gte": 18}}`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Condition(pub BTreeMap<AttributeName, Requirement>);

/// What a condition asks of one value.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Requirement {
    OneOf(Vec<AttributeValue>),
    Within(Bounds),
}

/// A missing value passes `not`, and fails the others.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bounds {
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "optional_values"
    )]
    pub not: Option<Vec<AttributeValue>>,
    /// The value, read as a number, is at least this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gte: Option<f64>,
    /// The value, read as a number, is at most this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lte: Option<f64>,
}

impl Condition {
    /// Checks what the types alone cannot. `field` is where the condition stands.
    pub fn validate(&self, field: &str) -> Result<(), Invalid> {
        let too_many = format!("may name at most {} attributes", limits::ATTRIBUTES);
        require(self.0.len() <= limits::ATTRIBUTES, field, &too_many)?;
        let values: usize = self
            .0
            .values()
            .map(|requirement| requirement.listed().len())
            .sum();
        let too_many = format!("may list at most {} values", limits::CONDITION_VALUES);
        require(values <= limits::CONDITION_VALUES, field, &too_many)?;
        self.0
            .iter()
            .try_for_each(|(name, requirement)| requirement.validate(&format!("{field}.{name}")))
    }

    /// An empty condition holds for everyone.
    pub fn holds<'a>(&self, value_of: impl Fn(&AttributeName) -> Option<&'a str>) -> bool {
        self.0
            .iter()
            .all(|(name, requirement)| requirement.holds(value_of(name)))
    }
}

impl Requirement {
    pub fn holds(&self, value: Option<&str>) -> bool {
        let is_listed = self.listed().iter().any(|listed| Some(&**listed) == value);
        match self {
            Self::OneOf(_) => is_listed,
            Self::Within(bounds) => !is_listed && bounds.hold_number(value),
        }
    }

    /// The only values that can fare otherwise than a missing one, or `None` if any number can.
    pub fn deciding_values(&self) -> Option<BTreeSet<&AttributeValue>> {
        match self {
            Self::Within(bounds) if bounds.need_number() => None,
            _ => Some(self.listed().iter().collect()),
        }
    }

    pub fn listed(&self) -> &[AttributeValue] {
        match self {
            Self::OneOf(values) => values,
            Self::Within(bounds) => bounds.not.as_deref().unwrap_or_default(),
        }
    }

    fn validate(&self, field: &str) -> Result<(), Invalid> {
        let Self::Within(bounds) = self else {
            return require(
                !self.listed().is_empty(),
                field,
                "must list at least one value",
            );
        };
        require(
            *bounds != Bounds::default(),
            field,
            "must have `not`, `gte` or `lte`",
        )?;
        require(
            bounds.not != Some(Vec::new()),
            field,
            "must list at least one value under `not`",
        )?;
        let in_order = bounds
            .gte
            .zip(bounds.lte)
            .is_none_or(|(least, most)| least <= most);
        require(
            in_order,
            field,
            "its lower limit must not be above its upper one",
        )
    }
}

impl Bounds {
    fn need_number(&self) -> bool {
        self.gte.is_some() || self.lte.is_some()
    }

    fn hold_number(&self, value: Option<&str>) -> bool {
        if !self.need_number() {
            return true;
        }
        let number = value.and_then(|text| text.trim().parse::<f64>().ok());
        number.is_some_and(|number| {
            number.is_finite()
                && self.gte.is_none_or(|least| number >= least)
                && self.lte.is_none_or(|most| number <= most)
        })
    }
}

impl<'de> Deserialize<'de> for Requirement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Array(items) => values(items).map(Self::OneOf),
            bounds @ Value::Object(_) => Bounds::deserialize(bounds)
                .map(Self::Within)
                .map_err(D::Error::custom),
            _ => Err(D::Error::custom(
                "must be a list of values, or an object with `not`, `gte` or `lte`",
            )),
        }
    }
}

fn optional_values<'de, D: Deserializer<'de>>(
    list: D,
) -> Result<Option<Vec<AttributeValue>>, D::Error> {
    Option::deserialize(list)?.map(values).transpose()
}

/// Numbers and booleans become text, as they do in an attribute.
fn values<E: serde::de::Error>(items: Vec<Value>) -> Result<Vec<AttributeValue>, E> {
    let value = |item| {
        let text = match item {
            Value::String(text) => text,
            Value::Number(number) => plain_number(&number.to_string()).into(),
            Value::Bool(truth) => truth.to_string(),
            _ => return Err(E::custom("a value must be text, a number or a boolean")),
        };
        text.parse()
            .map_err(|error| E::custom(format!("a value {error}")))
    };
    items.into_iter().map(value).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_value_fails_all_but_not_and_bounds_read_text_as_numbers() {
        let values = [
            None,
            Some("SE"),
            Some("se"),
            Some("9"),
            Some("18"),
            Some("65.0"),
            Some("inf"),
        ];
        let passing = |requirement: Value| {
            let requirement = Requirement::deserialize(requirement).unwrap();
            values.map(|value| u8::from(requirement.holds(value)))
        };
        assert_eq!(passing(json!(["SE", 18])), [0, 1, 0, 0, 1, 0, 0]);
        assert_eq!(passing(json!({"not": ["SE"]})), [1, 0, 1, 1, 1, 1, 1]);
        assert_eq!(passing(json!({"gte": 18})), [0, 0, 0, 0, 1, 1, 0]);
        assert_eq!(
            passing(json!({"lte": 65, "not": [9]})),
            [0, 0, 0, 0, 1, 1, 0]
        );
    }
}
