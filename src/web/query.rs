//! Parameters from a query string or a form, refused with their names.

use std::fmt::Display;
use std::str::FromStr;

use actix_web::HttpRequest;
use compact_str::CompactString;
use percent_encoding::percent_decode_str;
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::model::Invalid;
use crate::model::name::ExperimentName;
use crate::model::slice::{DayRange, Slice};
use crate::model::time::Granularity;
use crate::service::error::Error;

/// Room for the form of the largest definition.
const MOST_PARAMETERS: usize = 4_000;

/// Refuses a query string or a form with too many parameters, before any is decoded.
pub fn check_length(what: &str, encoded: &[u8]) -> Result<(), Invalid> {
    if encoded.len() < MOST_PARAMETERS {
        return Ok(());
    }
    match encoded.split(|&byte| byte == b'&').nth(MOST_PARAMETERS) {
        Some(_) => Err(Invalid::new(
            what,
            format!("must have at most {MOST_PARAMETERS} parameters"),
        )),
        None => Ok(()),
    }
}

/// Names and values in order. The first of a repeated scalar wins, and an empty value is no value.
#[derive(Debug, Clone, Default)]
pub struct Query(pub Vec<(CompactString, CompactString)>);

impl Query {
    pub fn new(encoded: &[u8]) -> Self {
        let mut pairs = Vec::with_capacity(8);
        for pair in encoded
            .split(|&byte| byte == b'&')
            .filter(|pair| !pair.is_empty())
        {
            // Few need decoding, which is slow.
            let is_encoded = pair
                .iter()
                .fold(false, |found, byte| found | matches!(byte, b'%' | b'+'));
            if !is_encoded && let Ok(plain) = str::from_utf8(pair) {
                let (name, value) = plain.split_once('=').unwrap_or((plain, ""));
                pairs.push((name.into(), value.into()));
            } else {
                let decoded = url::form_urlencoded::parse(pair);
                pairs.extend(decoded.map(|(name, value)| (name.into(), value.into())));
            }
        }
        Self(pairs)
    }

    /// Empty ones too.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(move |(given, _)| given == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.texts(name).next().filter(|value| !value.is_empty())
    }

    pub fn one<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Invalid> {
        self.text(name).map(|text| parse(name, text)).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Invalid> {
        self.one(name)?
            .ok_or_else(|| Invalid::new(name, "is required"))
    }

    pub fn all<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, Invalid> {
        self.texts(name)
            .filter(|text| !text.is_empty())
            .map(|text| parse(name, text))
            .collect()
    }

    /// One of an enum's spellings in JSON.
    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Invalid> {
        let choose = |text: &str| {
            T::deserialize(text.into_deserializer())
                .map_err(|error: value::Error| Invalid::new(name, error))
        };
        self.text(name).map(choose).transpose()
    }

    /// `kpi`, `from`, `to`, `segment` and `as_of`.
    pub fn slice(&self) -> Result<Slice, Invalid> {
        // Ignoring `segments` or `kpi[]` would answer another question than the one asked.
        for filter in ["segment", "kpi"] {
            if let Some((given, _)) = self
                .0
                .iter()
                .find(|(given, _)| given != filter && given.to_lowercase().starts_with(filter))
            {
                return Err(Invalid::new(
                    given.as_str(),
                    format!("is spelled `{filter}`, and may be repeated"),
                ));
            }
        }
        let segments = self
            .texts("segment")
            .filter(|text| !text.is_empty())
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        Ok(Slice {
            kpis: self.all("kpi")?,
            days: DayRange::new(self.one("from")?, self.one("to")?)?,
            segments,
            as_of: self.one("as_of")?,
        })
    }

    pub fn period(&self) -> Result<Option<Granularity>, Invalid> {
        self.choice("period")
    }
}

pub fn parse<T: FromStr<Err: Display>>(parameter: &str, text: &str) -> Result<T, Invalid> {
    // Decoding puts this in place of any broken byte, which would make different ids equal.
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Invalid::new(parameter, "must be encoded as UTF-8"));
    }
    text.parse().map_err(|error| Invalid::new(parameter, error))
}

/// A route's `{name}`. No experiment has a name that breaks the rule for names.
pub fn experiment_in_path(request: &HttpRequest) -> Result<ExperimentName, Error> {
    let name = percent_decode_str(request.match_info().query("name")).decode_utf8_lossy();
    name.parse()
        .map_err(|error| Error::NotFound(format!("there is no such experiment: a name {error}")))
}
