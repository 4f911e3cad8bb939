//! Tracked events: what a person did, told once for every experiment.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::experiment::Experiment;
use super::fact::EventHash;
use super::name::{AttributeName, AttributeValue, ClientId, EventId, KpiName};
use super::person::{Login, PersonKey, PersonSecret};
use super::time::{InvalidTime, Moment, Timestamp, WrittenTime, Zone};

/// What an event says of itself, such as the plan that was bought. Each name comes once.
pub type Properties = Vec<(AttributeName, AttributeValue)>;

/// An event as its caller told it.
#[derive(Debug, Clone)]
pub struct TrackedEvent {
    pub client: ClientId,
    /// Another id of the same person, which the event links to `client`.
    pub anonymous: Option<ClientId>,
    pub name: KpiName,
    pub time: EventTime,
    pub value: Option<f64>,
    pub id: Option<EventId>,
    /// At most `limits::PROPERTIES`.
    pub properties: Properties,
    pub public: bool,
    pub everywhere: bool,
}

impl TrackedEvent {
    pub fn row(&self, secret: &PersonSecret) -> EventRow {
        EventRow {
            person: secret.key(&self.client),
            time: self.time,
            value: self.value,
            event: self.id.as_ref().map(|id| EventHash::new(&self.name, id)),
            public: self.public,
            everywhere: self.everywhere,
        }
    }

    /// The link that it makes, and when.
    pub fn login(&self) -> Option<(Login, EventTime)> {
        let login = Login {
            anonymous: self.anonymous.clone()?,
            user: self.client.clone(),
        };
        Some((login, self.time))
    }
}

/// All that the log holds of one event.
#[derive(Debug, Clone, PartialEq)]
pub struct LoggedEvent {
    pub name: KpiName,
    pub row: EventRow,
    pub properties: Properties,
}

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

/// An event with an id whose properties say whether it meets a feed's condition. One order may come twice
/// with different properties, or once without them, and must still fall on one side.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Claim {
    pub row: EventRow,
    pub meets: bool,
}

/// When an event or a login happened. The log has no time zone, so each experiment finds the day for itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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

impl EventTime {
    /// The time of an event that waited this many seconds before it arrived.
    pub fn aged(now: Timestamp, age: u32) -> Self {
        if age == 0 {
            Self::Clocked(now)
        } else {
            Self::Given(Timestamp::from_epoch(now.epoch() - i64::from(age)))
        }
    }

    /// A time that a caller wrote. `zone` only says what a name such as `CST` stands for.
    pub fn written(time: WrittenTime, zone: &Zone) -> Result<Self, InvalidTime> {
        let time = match time {
            WrittenTime::Date(day) => Self::Date(Timestamp::utc_midnight(day)),
            WrittenTime::Local(clock) => Self::Local(Timestamp::from_epoch(clock)),
            WrittenTime::Instant(instant) => Self::Given(instant),
            WrittenTime::Abbreviated(..) => {
                let second = zone.locate(time)?.second().ok_or(InvalidTime::OutOfRange)?;
                Self::Given(Timestamp::from_epoch(second.into()))
            }
        };
        let day = time.timestamp().utc_day();
        day.map(|_| time).ok_or(InvalidTime::OutOfRange)
    }

    pub fn timestamp(self) -> Timestamp {
        let (Self::Clocked(time) | Self::Given(time) | Self::Local(time) | Self::Date(time)) = self;
        time
    }

    pub fn locate(self, zone: &Zone) -> Option<Moment> {
        match self {
            Self::Clocked(at) | Self::Given(at) => zone.locate(WrittenTime::Instant(at)).ok(),
            Self::Local(clock) => zone.locate(WrittenTime::Local(clock.epoch())).ok(),
            Self::Date(midnight) => midnight.utc_day().map(Moment::on),
        }
    }

    /// Its variant's number, as the log stores it.
    pub fn kind(self) -> u8 {
        match self {
            Self::Clocked(_) => 0,
            Self::Given(_) => 1,
            Self::Local(_) => 2,
            Self::Date(_) => 3,
        }
    }

    /// Takes back what [`Self::kind`] and [`Self::timestamp`] gave.
    pub fn from_parts(kind: u8, time: Timestamp) -> Option<Self> {
        match kind {
            0 => Some(Self::Clocked(time)),
            1 => Some(Self::Given(time)),
            2 => Some(Self::Local(time)),
            3 => Some(Self::Date(time)),
            _ => None,
        }
    }
}

/// As they are held, which is the same order for every experiment.
impl Ord for EventTime {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.timestamp(), self.kind()).cmp(&(other.timestamp(), other.kind()))
    }
}

impl PartialOrd for EventTime {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Experiment {
    /// The names of the tracked events that its KPIs may read, whether declared or observed.
    pub fn events_read(&self) -> BTreeSet<&KpiName> {
        if !self.holds_client_ids() {
            return BTreeSet::new();
        }
        let mut names = self.definition.declared_kpis();
        names.extend(self.observed.kpis.iter().map(|kpi| &kpi.name));
        names
    }
}
