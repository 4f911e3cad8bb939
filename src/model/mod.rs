//! The words of the product: names, definitions, facts, time and assignment.
//!
//! Nothing here knows of a store, a request or a command line.

pub mod admission;
pub mod assignment;
pub mod condition;
pub mod definition;
pub mod edit;
pub mod event;
pub mod experiment;
pub mod fact;
pub mod feed;
pub mod id;
mod kpi;
pub mod layer;
pub mod library;
pub mod limits;
pub mod name;
pub mod number;
mod observed;
pub mod person;
pub mod removal;
pub mod room;
pub mod scope;
pub mod secret;
pub mod slice;
pub mod slots;
pub mod stop;
pub mod time;
pub mod unknown;

/// A value that was refused at the door, with the field or parameter that carried it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{parameter}: {detail}")]
pub struct Invalid {
    pub parameter: String,
    pub detail: String,
}

impl Invalid {
    pub fn new(parameter: impl Into<String>, detail: impl ToString) -> Self {
        Self {
            parameter: parameter.into(),
            detail: detail.to_string(),
        }
    }
}

/// Refuses `parameter` with this detail, unless the rule holds.
pub fn require(holds: bool, parameter: &str, detail: &str) -> Result<(), Invalid> {
    if holds {
        Ok(())
    } else {
        Err(Invalid::new(parameter, detail))
    }
}
