//! The rows of the log. Each stands alone, so the same bytes go from a journal into a block, and
//! blocks join by concatenation.

use std::num::NonZeroU64;

use crate::facts::codec::Malformed;
use crate::model::event::{EventRow, EventTime, Properties};
use crate::model::fact::{EventHash, magnitude};
use crate::model::person::{Link, PersonKey};
use crate::model::time::Timestamp;

const HAS_VALUE: u8 = 1;
const HAS_EVENT: u8 = 2;
const PUBLIC: u8 = 4;
const EVERYWHERE: u8 = 8;
/// The bits above these flags say what kind of time the row has.
const TIME_SHIFT: u8 = 4;

pub fn write_link(bytes: &mut Vec<u8>, link: &Link) {
    bytes.extend(link.anonymous.0.to_le_bytes());
    bytes.extend(link.user.0.to_le_bytes());
    write_second(bytes, link.at.timestamp());
    bytes.push(link.at.kind());
}

pub fn write_event(bytes: &mut Vec<u8>, row: &EventRow, properties: &Properties) {
    let flag = |bit, set| if set { bit } else { 0 };
    bytes.extend(row.person.0.to_le_bytes());
    write_second(bytes, row.time.timestamp());
    bytes.push(
        flag(HAS_VALUE, row.value.is_some())
            | flag(HAS_EVENT, row.event.is_some())
            | flag(PUBLIC, row.public)
            | flag(EVERYWHERE, row.everywhere)
            | (row.time.kind() << TIME_SHIFT),
    );
    if let Some(value) = row.value {
        bytes.extend(value.to_le_bytes());
    }
    if let Some(event) = row.event {
        bytes.extend(event.to_bytes());
    }
    bytes.push(properties.len() as u8);
    for (name, value) in properties {
        write_text(bytes, name);
        write_text(bytes, value);
    }
}

/// Every time from 1971 to 2099 fits.
fn write_second(bytes: &mut Vec<u8>, time: Timestamp) {
    bytes.extend((time.epoch() as u32).to_le_bytes());
}

/// Writes a text of 1 to 256 bytes.
pub(super) fn write_text(bytes: &mut Vec<u8>, text: &str) {
    bytes.push((text.len() - 1) as u8);
    bytes.extend(text.as_bytes());
}

/// An event as it lies in a block, with its properties unread.
pub struct StoredEvent<'a> {
    pub row: EventRow,
    /// Each name and value in turn.
    properties: &'a [u8],
}

impl<'a> StoredEvent<'a> {
    /// Each property's name and value.
    fn pairs(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut reader = RowReader(self.properties);
        std::iter::from_fn(move || Some((reader.text().ok()?, reader.text().ok()?)))
    }

    pub fn property(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.pairs().find(|(found, _)| *found == name.as_bytes())?;
        str::from_utf8(value).ok()
    }

    pub fn property_names(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.pairs().map(|(name, _)| name)
    }

    pub fn properties(&self) -> Result<Properties, Malformed> {
        self.pairs()
            .map(|(name, value)| Ok((parse(name)?, parse(value)?)))
            .collect()
    }
}

pub(super) fn parse<T: std::str::FromStr>(text: &[u8]) -> Result<T, Malformed> {
    let text = str::from_utf8(text).map_err(|_| Malformed)?;
    text.parse().map_err(|_| Malformed)
}

/// Reads rows from the start of the bytes that it has left.
pub struct RowReader<'a>(pub &'a [u8]);

impl<'a> RowReader<'a> {
    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// What has been read since `earlier` was left.
    pub fn read_since(&self, earlier: &'a [u8]) -> &'a [u8] {
        &earlier[..earlier.len() - self.0.len()]
    }

    pub fn link(&mut self) -> Result<Link, Malformed> {
        let anonymous = self.person()?;
        let user = self.person()?;
        let second = self.second()?;
        let [kind] = self.array()?;
        Ok(Link {
            anonymous,
            user,
            at: EventTime::from_parts(kind, second).ok_or(Malformed)?,
        })
    }

    pub fn event(&mut self) -> Result<StoredEvent<'a>, Malformed> {
        let person = self.person()?;
        let second = self.second()?;
        let [flags] = self.array()?;
        let time = EventTime::from_parts(flags >> TIME_SHIFT, second).ok_or(Malformed)?;
        let value = (flags & HAS_VALUE != 0).then(|| self.value()).transpose()?;
        let event = (flags & HAS_EVENT != 0).then(|| self.hash()).transpose()?;
        let [count] = self.array()?;
        let start = self.0;
        for _ in 0..count {
            self.text()?;
            self.text()?;
        }
        Ok(StoredEvent {
            row: EventRow {
                person,
                time,
                value,
                event,
                public: flags & PUBLIC != 0,
                everywhere: flags & EVERYWHERE != 0,
            },
            properties: self.read_since(start),
        })
    }

    pub(super) fn text(&mut self) -> Result<&'a [u8], Malformed> {
        let [length] = self.array()?;
        self.0.split_off(..usize::from(length) + 1).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    fn person(&mut self) -> Result<PersonKey, Malformed> {
        Ok(PersonKey(u64::from_le_bytes(self.array()?)))
    }

    fn second(&mut self) -> Result<Timestamp, Malformed> {
        let second = u32::from_le_bytes(self.array()?);
        Ok(Timestamp::from_epoch(second.into()))
    }

    fn value(&mut self) -> Result<f64, Malformed> {
        magnitude(f64::from_le_bytes(self.array()?)).map_err(|_| Malformed)
    }

    fn hash(&mut self) -> Result<EventHash, Malformed> {
        let hash = NonZeroU64::new(u64::from_le_bytes(self.array()?));
        hash.map(EventHash).ok_or(Malformed)
    }
}

pub fn each_link(rows: &[u8], mut visit: impl FnMut(Link)) -> Result<(), Malformed> {
    let mut reader = RowReader(rows);
    while !reader.is_done() {
        visit(reader.link()?);
    }
    Ok(())
}

pub fn each_event(
    rows: &[u8],
    mut visit: impl FnMut(StoredEvent<'_>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let mut reader = RowReader(rows);
    while !reader.is_done() {
        visit(reader.event()?)?;
    }
    Ok(())
}
