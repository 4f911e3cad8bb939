//! The byte encoding of a fact's fields, which blocks and the journal share. keyspace.md specifies it.

use std::num::NonZeroU64;
use std::str::FromStr;

use crate::model::experiment::Experiment;
use crate::model::fact::{Arm, AttributeId, Conversion, EventHash, KpiId, Traits, magnitude};
use crate::model::limits;
use crate::model::time::{Day, Moment};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("its bytes are not valid facts")]
pub struct Malformed;

const HAS_VALUE: u8 = 1;
const HAS_EVENT: u8 = 2;
const CLOCKED: u8 = 4;
const PUBLIC: u8 = 8;
const REPEAT: u8 = 16;

/// Writes rows. Ids and seconds are written as differences from the row before, which makes most one byte.
#[derive(Debug, Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    id: u32,
    second: u32,
}

fn zigzag(from: u32, to: u32) -> u64 {
    let difference = i64::from(to) - i64::from(from);
    ((difference << 1) ^ (difference >> 63)) as u64
}

fn unzigzag(from: u32, code: u64) -> Result<u32, Malformed> {
    let difference = (code >> 1) as i64 ^ -((code & 1) as i64);
    i64::from(from)
        .checked_add(difference)
        .and_then(|to| to.try_into().ok())
        .ok_or(Malformed)
}

impl Encoder {
    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    pub fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    pub fn text(&mut self, text: &str) {
        self.varint(text.len() as u64);
        self.bytes.extend(text.as_bytes());
    }

    pub fn id(&mut self, id: u32) {
        self.varint(zigzag(self.id, id));
        self.id = id;
    }

    pub fn second(&mut self, moment: Moment) {
        let Some(second) = moment.second() else {
            return self.varint(0);
        };
        self.varint(zigzag(self.second, second) + 1);
        self.second = second;
    }

    pub fn traits(&mut self, traits: &Traits) {
        self.varint(traits.attributes.len() as u64 * 2 + u64::from(!traits.covariates.is_empty()));
        for (attribute, value) in &traits.attributes {
            self.byte(attribute.0);
            self.text(value);
        }
        if !traits.covariates.is_empty() {
            self.varint(traits.covariates.len() as u64);
        }
        for (kpi, value) in &traits.covariates {
            self.byte(kpi.0);
            self.bytes.extend(value.to_le_bytes());
        }
    }

    /// Writes everything but the conversion's id, KPI and day.
    pub fn conversion(&mut self, conversion: &Conversion) {
        let flag = |bit, set| if set { bit } else { 0 };
        self.second(conversion.moment);
        self.byte(
            flag(HAS_VALUE, conversion.value.is_some())
                | flag(HAS_EVENT, conversion.event.is_some())
                | flag(CLOCKED, conversion.clocked)
                | flag(PUBLIC, conversion.public)
                | flag(REPEAT, conversion.repeat),
        );
        self.bytes
            .extend(conversion.value.into_iter().flat_map(f64::to_le_bytes));
        self.bytes
            .extend(conversion.event.into_iter().flat_map(EventHash::to_bytes));
    }
}

/// Reads what [`Encoder`] wrote, and refuses any position that the experiment does not have.
pub struct Decoder<'a> {
    bytes: &'a [u8],
    experiment: &'a Experiment,
    id: u32,
    second: u32,
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], experiment: &'a Experiment) -> Self {
        Self {
            bytes,
            experiment,
            id: 0,
            second: 0,
        }
    }

    pub fn is_done(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Starts a row that was encoded on its own, whose id is stored whole.
    pub fn lone_id(&mut self) -> Result<u32, Malformed> {
        self.second = 0;
        checked_id(u32::from_le_bytes(self.array()?))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.bytes.split_first_chunk().ok_or(Malformed)?;
        self.bytes = rest;
        Ok(*array)
    }

    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Malformed)
    }

    fn text_bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.varint()?).map_err(|_| Malformed)?;
        self.bytes.split_off(..length).ok_or(Malformed)
    }

    /// Reads a text and parses it. An empty one is `None`.
    pub fn text<T: FromStr>(&mut self) -> Result<Option<T>, Malformed> {
        let text = str::from_utf8(self.text_bytes()?).map_err(|_| Malformed)?;
        (!text.is_empty())
            .then(|| text.parse().map_err(|_| Malformed))
            .transpose()
    }

    pub fn id(&mut self) -> Result<u32, Malformed> {
        self.id = checked_id(unzigzag(self.id, self.varint()?)?)?;
        Ok(self.id)
    }

    pub fn arm(&self, index: u8) -> Result<Arm, Malformed> {
        (usize::from(index) < self.experiment.definition.alternatives.len())
            .then_some(Arm(index))
            .ok_or(Malformed)
    }

    pub fn kpi(&mut self) -> Result<KpiId, Malformed> {
        let place = self.byte()?;
        self.experiment
            .observed
            .kpis
            .get(place)
            .map(|_| KpiId(place))
            .ok_or(Malformed)
    }

    pub fn attribute(&mut self) -> Result<AttributeId, Malformed> {
        let place = self.byte()?;
        self.experiment
            .observed
            .attributes
            .get(place)
            .map(|_| AttributeId(place))
            .ok_or(Malformed)
    }

    pub fn moment(&mut self, day: Option<Day>) -> Result<Moment, Malformed> {
        let Some(code) = self.varint()?.checked_sub(1) else {
            return Ok(Moment::from_parts(day, None));
        };
        self.second = unzigzag(self.second, code)?;
        Ok(Moment::from_parts(day, Some(self.second)))
    }

    fn magnitude(&mut self) -> Result<f64, Malformed> {
        magnitude(f64::from_le_bytes(self.array()?)).map_err(|_| Malformed)
    }

    /// Refills `traits`, so that a scan of millions of rows allocates once.
    pub fn traits(&mut self, traits: &mut Traits, with_attributes: bool) -> Result<(), Malformed> {
        traits.attributes.clear();
        traits.covariates.clear();
        let header = self.varint()?;
        for _ in 0..header / 2 {
            let attribute = self.attribute()?;
            if with_attributes {
                traits
                    .attributes
                    .push((attribute, self.text()?.ok_or(Malformed)?));
            } else {
                self.text_bytes()?;
            }
        }
        if header % 2 == 1 {
            for _ in 0..self.varint()? {
                traits.covariates.push((self.kpi()?, self.magnitude()?));
            }
        }
        Ok(())
    }

    pub fn conversion(
        &mut self,
        id: u32,
        kpi: KpiId,
        day: Option<Day>,
    ) -> Result<Conversion, Malformed> {
        let moment = self.moment(day)?;
        let flags = self.byte()?;
        let value = (flags & HAS_VALUE != 0)
            .then(|| self.magnitude())
            .transpose()?;
        let event = (flags & HAS_EVENT != 0).then(|| self.event()).transpose()?;
        Ok(Conversion {
            id,
            kpi,
            moment,
            clocked: flags & CLOCKED != 0,
            public: flags & PUBLIC != 0,
            repeat: flags & REPEAT != 0,
            value,
            event,
        })
    }

    fn event(&mut self) -> Result<EventHash, Malformed> {
        NonZeroU64::new(u64::from_le_bytes(self.array()?))
            .map(EventHash)
            .ok_or(Malformed)
    }
}

fn checked_id(id: u32) -> Result<u32, Malformed> {
    (id < limits::CLIENTS).then_some(id).ok_or(Malformed)
}
