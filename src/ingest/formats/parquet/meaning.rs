//! What a Parquet column's integers and bytes stand for.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::schema::types::ColumnDescriptor;

use crate::ingest::batch::Flaw;
use crate::ingest::cell::Cell;
use crate::model::time::{Timestamp, WrittenTime};

/// That of a decimal of 76 digits, the widest that any program writes.
const DECIMAL_BYTES: usize = 32;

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
            (Self::Decimal { scale }, _) if scale != 0 => decimal(value, scale, spare),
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
            Self::Decimal { .. } if bytes.len() > DECIMAL_BYTES => {
                return Cell::Number(f64::INFINITY);
            }
            Self::Decimal { scale } if bytes.len() > size_of::<i128>() => {
                return written_decimal(digits(bytes), scale, spare);
            }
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

/// A whole one is an integer, since it may be an id. Any other is the nearest floating-point number.
fn decimal(value: i128, scale: i32, spare: &mut String) -> Cell<'_> {
    let unit = u32::try_from(scale)
        .ok()
        .and_then(|scale| 10_i128.checked_pow(scale));
    match unit {
        Some(unit) if value % unit == 0 => Meaning::Plain.of_integer(value / unit, spare),
        // Both are exact, so the division rounds only once.
        Some(unit) if value.unsigned_abs() < 1 << 53 && scale <= 22 => {
            Cell::Number(value as f64 / unit as f64)
        }
        _ => written_decimal(value.to_string(), scale, spare),
    }
}

/// The same from digits, which may have a sign.
fn written_decimal(mut digits: String, scale: i32, spare: &mut String) -> Cell<'_> {
    let zeros = digits.len() - digits.trim_end_matches('0').len();
    match usize::try_from(scale) {
        _ if zeros == digits.len() => Cell::Integer(0),
        Ok(scale) if scale <= zeros => {
            digits.truncate(digits.len() - scale);
            *spare = digits;
            spare.parse().map_or(Cell::Text(spare), Cell::Integer)
        }
        _ => {
            let number = format!("{digits}e{}", -i64::from(scale)).parse();
            number.map_or(Cell::EMPTY, Cell::Number)
        }
    }
}

/// A big-endian integer in two's complement, in decimal digits.
fn digits(bytes: &[u8]) -> String {
    let is_negative = bytes[0] & 0x80 != 0;
    // The lowest first. A negative number is its inverted bits and one more.
    let mut digits: Vec<u8> = vec![0];
    for (at, &byte) in bytes.iter().enumerate() {
        let mut carry = u32::from(if is_negative { !byte } else { byte });
        carry += u32::from(is_negative && at + 1 == bytes.len());
        for digit in &mut digits {
            carry += u32::from(*digit) * 256;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
    }
    let sign = is_negative.then_some('-');
    let digits = digits
        .into_iter()
        .rev()
        .map(|digit| char::from(b'0' + digit));
    sign.into_iter().chain(digits).collect()
}
