//! The journal: acknowledged events that wait to be folded.
//!
//! A writer encodes a record without knowing the client's internal id. The store puts the id and the
//! sticky byte before each record that it accepts, and appends a batch's records as one entry.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::codec::{Decoder, Encoder, Malformed};
use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, Conversion, Exposure, Fact, Revisit, Traits};
use crate::model::time::{Day, Moment};

const ARRIVAL: u8 = 0;
const CONVERSION: u8 = 1;
const REVISIT: u8 = 2;

/// What a store remembers of a client, in one byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sticky {
    Unknown,
    Excluded,
    In(Arm),
}

impl Sticky {
    pub fn to_byte(self) -> u8 {
        match self {
            Self::Unknown => 0,
            Self::Excluded => 255,
            Self::In(arm) => arm.0 + 1,
        }
    }

    pub fn from_byte(byte: u8) -> Self {
        match byte {
            0 => Self::Unknown,
            255 => Self::Excluded,
            _ => Self::In(Arm(byte - 1)),
        }
    }

    pub fn arm(self) -> Option<Arm> {
        if let Self::In(arm) = self {
            Some(arm)
        } else {
            None
        }
    }
}

/// A fact that is known to count: a first exposure, an exclusion, or a participant's revisit or
/// conversion.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Exposure(Exposure),
    Exclusion(u32),
    Revisit(Arm, Revisit),
    Conversion(Arm, Conversion),
}

impl From<Event> for Fact {
    fn from(event: Event) -> Self {
        match event {
            Event::Exposure(exposure) => Self::Exposure(exposure),
            Event::Exclusion(id) => Self::Exclusion(id),
            Event::Revisit(_, revisit) => Self::Revisit(revisit),
            Event::Conversion(_, conversion) => Self::Conversion(conversion),
        }
    }
}

fn record(kind: u8, moment: Moment) -> Encoder {
    let mut encoder = Encoder::default();
    encoder.bytes.reserve(32);
    encoder.byte(kind);
    encoder
        .bytes
        .extend(moment.day().map_or(0, Day::number).to_le_bytes());
    encoder
}

/// A client's arrival, which the sticky byte makes an exposure or an exclusion.
pub fn arrival_record(moment: Moment, traits: &Traits) -> Vec<u8> {
    let mut encoder = record(ARRIVAL, moment);
    encoder.second(moment);
    encoder.traits(traits);
    encoder.bytes
}

/// A participant's dated repeat of their arrival.
pub fn revisit_record(moment: Moment) -> Vec<u8> {
    let mut encoder = record(REVISIT, moment);
    encoder.second(moment);
    encoder.bytes
}

/// A conversion's record. Its `id` is not part of it.
pub fn conversion_record(conversion: &Conversion) -> Vec<u8> {
    let mut encoder = record(CONVERSION, conversion.moment);
    encoder.byte(conversion.kpi.0);
    encoder.conversion(conversion);
    encoder.bytes
}

/// Adds a record to an entry, as every store must.
pub fn push_record(entry: &mut Vec<u8>, id: u32, sticky: Sticky, record: &[u8]) {
    entry.extend(id.to_le_bytes());
    entry.push(sticky.to_byte());
    entry.extend(record);
}

/// Decodes journal entries, in order.
pub fn events(experiment: &Experiment, entries: &[Vec<u8>]) -> Result<Vec<Event>, Malformed> {
    let mut events = Vec::new();
    for entry in entries {
        let mut decoder = Decoder::new(entry, experiment);
        while !decoder.is_done() {
            events.push(event(&mut decoder)?);
        }
    }
    Ok(events)
}

/// The first day of a conversion on a server's own clock. Only a later exposure can move one.
pub fn first_clocked_day(events: &[Event]) -> Option<Day> {
    let clocked = |event: &Event| match event {
        Event::Conversion(_, conversion) if conversion.clocked => conversion.moment.day(),
        _ => None,
    };
    events.iter().filter_map(clocked).min()
}

/// Moves a conversion on a server's own clock to its client's day of exposure, if that is later.
/// `exposed` has the folded participants of each day after `first`.
pub fn postpone_to_exposure(
    events: &mut [Event],
    first: Day,
    mut exposed: BTreeMap<Day, RoaringBitmap>,
) {
    for event in events {
        match event {
            Event::Exposure(exposure) => {
                if let Some(day) = exposure.moment.day()
                    && day > first
                {
                    exposed.entry(day).or_default().insert(exposure.id);
                }
            }
            Event::Conversion(_, conversion) if conversion.clocked => {
                for (&day, ids) in exposed.iter().rev() {
                    if Some(day) <= conversion.moment.day() {
                        break;
                    }
                    if ids.contains(conversion.id) {
                        conversion.moment = Moment::on(day);
                        break;
                    }
                }
            }
            _ => {}
        }
    }
}

fn event(decoder: &mut Decoder<'_>) -> Result<Event, Malformed> {
    let id = decoder.lone_id()?;
    let sticky = Sticky::from_byte(decoder.byte()?);
    let arm = sticky.arm().map(|arm| decoder.arm(arm.0)).transpose()?;
    let kind = decoder.byte()?;
    let day = Day::from_number(u16::from_le_bytes(decoder.array()?).into());
    match kind {
        ARRIVAL if sticky != Sticky::Unknown => {
            let moment = decoder.moment(day)?;
            let mut traits = Traits::default();
            decoder.traits(&mut traits, true)?;
            Ok(arm.map_or(Event::Exclusion(id), |arm| {
                Event::Exposure(Exposure {
                    id,
                    arm,
                    moment,
                    traits,
                })
            }))
        }
        REVISIT => {
            let moment = decoder.moment(day)?;
            Ok(Event::Revisit(
                arm.ok_or(Malformed)?,
                Revisit { id, moment },
            ))
        }
        CONVERSION => {
            let kpi = decoder.kpi()?;
            Ok(Event::Conversion(
                arm.ok_or(Malformed)?,
                decoder.conversion(id, kpi, day)?,
            ))
        }
        _ => Err(Malformed),
    }
}
