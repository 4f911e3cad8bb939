//! From what was typed in a field to a value. A refusal names the field as its label does.

use std::fmt::Display;
use std::str::FromStr;

use serde::Serialize;
use serde::de::value::{Error, StrDeserializer};
use serde::de::{Deserialize, DeserializeOwned};

use crate::model::Invalid;
use crate::web::query::{self, Query};

/// A menu's values, each with its label.
pub type Choices = &'static [(&'static str, &'static str)];

/// The first field of that name, or nothing.
pub fn field<'a>(form: &'a Query, name: &str) -> &'a str {
    form.text(name).unwrap_or_default()
}

/// `None` for an empty field.
pub fn parse<T: FromStr<Err: Display>>(label: &str, text: &str) -> Result<Option<T>, Invalid> {
    (!text.is_empty())
        .then(|| query::parse(label, text))
        .transpose()
}

/// A choice among the words that the API uses for a type.
pub fn word<T: DeserializeOwned>(label: &str, text: &str) -> Result<Option<T>, Invalid> {
    let read = || Deserialize::deserialize(StrDeserializer::<Error>::new(text));
    (!text.is_empty())
        .then(|| read().map_err(|error| Invalid::new(label, error)))
        .transpose()
}

/// The word that [`word`] reads.
pub fn spelling(choice: impl Serialize) -> String {
    serde_json::to_value(choice)
        .ok()
        .and_then(|word| word.as_str().map(String::from))
        .unwrap_or_default()
}

/// A comma is refused, since `1,500` means different things to different people.
pub fn number(label: &str, text: &str) -> Result<Option<f64>, Invalid> {
    let digits = text.trim().trim_end_matches('%').trim_end();
    let number = digits
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite());
    let refusal = || {
        Invalid::new(
            label,
            format!("“{text}” is not a number such as 1500 or 2.5"),
        )
    };
    (!digits.is_empty())
        .then(|| number.ok_or_else(refusal))
        .transpose()
}

/// A percentage, as a share. It is rounded so that 1.1 gives 0.011, and not a neighbour of it.
pub fn share(label: &str, text: &str) -> Result<Option<f64>, Invalid> {
    Ok(number(label, text)?.map(|percent| (percent * 1e12).round() / 1e14))
}
