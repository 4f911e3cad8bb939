//! Tracked events: what a person did, told once for every experiment.

use super::fact::EventHash;
use super::person::PersonKey;
use super::time::Timestamp;

/// One event in the log, less its name and properties.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EventRow {
    pub person: PersonKey,
    pub time: EventTime,
    pub value: Option<f64>,
    /// The hash of the event's name and its id, as a conversion under that KPI would have it.
    pub event: Option<EventHash>,
    /// Whether it came from a caller who was not trusted.
    pub public: bool,
    /// It was a conversion for `_all` experiments, and so needs no KPI to be set up.
    pub everywhere: bool,
}

/// When an event happened. The log has no time zone, so each experiment finds the day for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventTime {
    /// The server's own clock, as the event arrived.
    Clocked(Timestamp),
    /// An instant that the caller gave, or that follows from the event's age.
    Given(Timestamp),
    /// A time of day without an offset, held as if it were in UTC. It is in each experiment's zone.
    Local(Timestamp),
    /// A date alone, held as its midnight in UTC.
    Date(Timestamp),
}
