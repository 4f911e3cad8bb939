//! Fields that a later release stored, and that this one passes on unread.
//!
//! A release may add a field without a new storage format only if a node that ignores it still does
//! right.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::name::{AlternativeName, KpiName};

/// The fields of one stored object that this release does not know.
pub type UnknownFields = Map<String, Value>;

/// The unknown fields of an experiment's document, by the object that held them. They are kept
/// beside the definition, so an edit may build a new one and still lose none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct UnknownSettings {
    pub experiment: UnknownFields,
    pub definition: UnknownFields,
    pub alternatives: BTreeMap<AlternativeName, UnknownFields>,
    pub kpis: BTreeMap<KpiName, UnknownFields>,
}
