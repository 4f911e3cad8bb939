//! What a migration had to change or leave out, in words for the operator.

use std::fmt;

use crate::model::Invalid;
use crate::model::limits::{DESCRIPTION_BYTES, TEXT_BYTES};
use crate::model::name::KpiName;
use crate::view::words::count;

#[derive(Debug, Clone, PartialEq)]
pub enum Repair {
    Clients(Oddity, u64),
    Converters(KpiName, Oddity, u64),
    RepeatedAlternative(String),
    UnknownWinner(String),
    TrafficFraction(String),
    CreationTime,
    LongDescription,
    Kpi(String, Invalid),
}

/// Something that Sixpack's keys can say of a client, and Splitmap's cannot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Oddity {
    SeveralAlternatives,
    SeveralDays,
    NoDay,
    NoAlternative,
    OtherAlternative,
    AlsoExcluded,
    NeverParticipated,
    UnusableId,
    NoId,
}

#[derive(Debug, Default, PartialEq)]
pub struct Repairs(pub Vec<Repair>);

impl Repairs {
    pub fn push(&mut self, repair: Repair) {
        self.0.push(repair);
    }

    /// Notes that so many clients, or converters under a KPI, had this oddity, unless none did.
    pub fn count(&mut self, kpi: Option<&KpiName>, oddity: Oddity, clients: u64) {
        if clients > 0 {
            self.push(match kpi {
                Some(kpi) => Repair::Converters(kpi.clone(), oddity, clients),
                None => Repair::Clients(oddity, clients),
            });
        }
    }
}

impl fmt::Display for Oddity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SeveralAlternatives => {
                "in several alternatives, kept in the one that Sixpack served"
            }
            Self::SeveralDays => "on several days, kept on the earliest",
            Self::NoDay => "on no day from 1971 to 2099, counted in the totals only",
            Self::NoAlternative => "in no alternative, left out",
            Self::OtherAlternative => "counted under another alternative than their own, moved",
            Self::AlsoExcluded => "both excluded and participating, kept as participants",
            Self::NeverParticipated => "who never took part, left out",
            Self::NoId => "whose ids Sixpack no longer has, counted without ids",
            Self::UnusableId => {
                return write!(
                    f,
                    "whose id is not 1 to {TEXT_BYTES} bytes of UTF-8, counted without ids"
                );
            }
        })
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clients(oddity, clients) => write!(f, "clients {oddity}: {}", count(*clients)),
            Self::Converters(kpi, oddity, clients) => {
                write!(f, "converters of {kpi} {oddity}: {}", count(*clients))
            }
            Self::RepeatedAlternative(name) => {
                write!(f, "the alternative {name:?} was listed twice, kept once")
            }
            Self::UnknownWinner(name) => {
                write!(f, "the winner {name:?} is not an alternative, left out")
            }
            Self::TrafficFraction(text) => {
                write!(f, "the traffic fraction was {text:?}, read as 1")
            }
            Self::CreationTime => {
                f.write_str("the time of creation was missing or unreadable, set to now")
            }
            Self::LongDescription => {
                write!(f, "the description was cut to {DESCRIPTION_BYTES} bytes")
            }
            Self::Kpi(name, cause) => write!(f, "the KPI {name:?} was left out: {}", cause.detail),
        }
    }
}
