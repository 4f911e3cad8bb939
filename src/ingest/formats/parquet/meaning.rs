//! What a Parquet column's integers and bytes stand for.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::schema::types::ColumnDescriptor;

use crate::ingest::batch::Flaw;
use crate::ingest::cell::Cell;
use crate::model::time::{Timestamp, WrittenTime};

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// What the stored type says: a number, yes or no, or text.
    Plain,
    Unsigned,
    Decimal {
        scale: i32,
    },
    Date,
    Time {
        ticks_a_second: i64,
        is_utc: bool,
    },
    Uuid,
}

impl Meaning {
    /// Older writers give only the converted type, and the library derives it for newer ones where it can.
    pub fn of(column: &ColumnDescriptor) -> Result<Self, Flaw> {
        let time = |ticks_a_second, is_utc| Self::Time {
            ticks_a_second,
            is_utc,
        };
        if column.max_rep_level() > 0 {
            return Err(Flaw::List);
        }
        Ok(match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(own)), _) => {
                let ticks_a_second = match own.unit {
                    TimeUnit::MILLIS => 1000,
                    TimeUnit::MICROS => 1_000_000,
                    TimeUnit::NANOS => 1_000_000_000,
                };
                time(ticks_a_second, own.is_adjusted_to_u_t_c)
            }
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Time(_) | LogicalType::Float16), _)
            | (
                _,
                ConvertedType::TIME_MILLIS | ConvertedType::TIME_MICROS | ConvertedType::INTERVAL,
            ) => return Err(Flaw::UnknownType),
            (_, ConvertedType::TIMESTAMP_MILLIS) => time(1000, true),
            (_, ConvertedType::TIMESTAMP_MICROS) => time(1_000_000, true),
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::DECIMAL) => Self::Decimal {
                scale: column.type_scale(),
            },
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            // Spark's times, which the column's reader gives as seconds.
            _ if column.physical_type() == Type::INT96 => time(1, true),
            _ => Self::Plain,
        })
    }

    /// `spare` holds the text of an id that is too long for an integer.
    #[inline]
    pub fn of_integer(self, value: i128, spare: &mut String) -> Cell<'_> {
        match (self, i64::try_from(value)) {
            (Self::Decimal { scale }, _) if scale != 0 => {
                Cell::number(value as f64 / 10f64.powi(scale))
            }
            (Self::Date, Ok(days)) => Cell::date(days),
            (
                Self::Time {
                    ticks_a_second,
                    is_utc,
                },
                Ok(ticks),
            ) => {
                let seconds = ticks.div_euclid(ticks_a_second).clamp(-(1 << 40), 1 << 40);
                match (is_utc, seconds % 86_400) {
                    (true, _) => Cell::Time(WrittenTime::Instant(Timestamp::from_epoch(seconds))),
                    // pandas has no type for a date, and stores its midnight.
                    (false, 0) => Cell::date(seconds / 86_400),
                    (false, _) => Cell::Time(WrittenTime::Local(seconds)),
                }
            }
            (_, Ok(number)) => Cell::Integer(number),
            (_, Err(_)) => {
                *spare = value.to_string();
                Cell::Text(spare)
            }
        }
    }

    /// Bytes that are no text are read as their hexadecimal digits, which serve as an id.
    pub fn of_bytes<'a>(self, bytes: &'a [u8], spare: &'a mut String) -> Cell<'a> {
        match self {
            Self::Decimal { .. } => {
                let is_negative = bytes.first().is_some_and(|byte| byte & 0x80 != 0);
                let push = |value: i128, &byte: &u8| value << 8 | i128::from(byte);
                return self.of_integer(bytes.iter().fold(-i128::from(is_negative), push), spare);
            }
            Self::Uuid if bytes.len() == 16 => {
                let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
                *spare = groups.map(|group| hex::encode(&bytes[group])).join("-");
            }
            _ => match str::from_utf8(bytes) {
                Ok(text) => return Cell::Text(text),
                Err(_) => *spare = hex::encode(bytes),
            },
        }
        Cell::Text(spare)
    }
}
