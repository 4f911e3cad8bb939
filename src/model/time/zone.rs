//! Time zones, with rules from the system's database so that they follow its updates.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DAY_SECONDS, Day, InvalidTime, Moment, Timestamp, WrittenTime, utc};

/// An IANA time zone, such as `Europe/Stockholm`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "Europe/Stockholm")]
pub struct Zone(Arc<(String, tz::TimeZone)>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not in the system's time zone database; use a name such as Europe/Stockholm")]
pub struct UnknownZone(String);

impl Zone {
    fn offset(&self, epoch: i64) -> i64 {
        self.0.1.find_local_time_type(epoch).map_or(0, |local| local.ut_offset().into())
    }

    /// Places a time in this zone. One written without an offset is taken as local to it.
    pub fn locate(&self, time: WrittenTime) -> Result<Moment, InvalidTime> {
        let epoch = match time {
            WrittenTime::Date(day) => return Ok(Moment::on(day)),
            WrittenTime::Instant(instant) => instant.epoch(),
            WrittenTime::Local(clock) => self.instant_of(clock),
        };
        let second = u32::try_from(epoch).map_err(|_| InvalidTime::OutOfRange)?;
        let day = Day::from_number((epoch + self.offset(epoch)).div_euclid(DAY_SECONDS));
        Ok(Moment::from_parts(Some(day.ok_or(InvalidTime::OutOfRange)?), Some(second)))
    }

    /// A clock time that happened twice is the first; one that was skipped moves forward.
    fn instant_of(&self, clock: i64) -> i64 {
        let (before, after) = (self.offset(clock - DAY_SECONDS), self.offset(clock + DAY_SECONDS));
        let fits = |offset: i64| self.offset(clock - offset) == offset;
        clock - if fits(before) || !fits(after) { before } else { after }
    }

    /// What a clock in this zone showed, as `2026-01-28 17:06`.
    pub fn clock(&self, time: Timestamp) -> String {
        utc(time.epoch() + self.offset(time.epoch())).format("%Y-%m-%d %H:%M").to_string()
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(Arc::new(("UTC".into(), tz::TimeZone::utc())))
    }
}

impl FromStr for Zone {
    type Err = UnknownZone;

    fn from_str(name: &str) -> Result<Self, UnknownZone> {
        if name == "UTC" {
            return Ok(Self::default());
        }
        // The name becomes a path below the database's folder, and must stay there. `localtime`
        // is there too, but differs between machines.
        let plain = |c: char| c.is_ascii_alphanumeric() || "/_+-".contains(c);
        let named = name.starts_with(|c: char| c.is_ascii_uppercase()) && name.chars().all(plain);
        let rules = named.then(|| tz::TimeZone::from_posix_tz(&format!(":{name}")).ok()).flatten();
        rules.map(|rules| Self(Arc::new((name.into(), rules)))).ok_or_else(|| UnknownZone(name.into()))
    }
}

impl TryFrom<String> for Zone {
    type Error = UnknownZone;

    fn try_from(name: String) -> Result<Self, UnknownZone> {
        name.parse()
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::super::DateOrder;
    use super::*;

    fn locate(zone: &str, text: &str) -> Moment {
        let time = WrittenTime::parse(text, DateOrder::MonthFirst).unwrap();
        zone.parse::<Zone>().unwrap().locate(time).unwrap()
    }

    #[test]
    fn an_instant_falls_on_the_zones_own_day() {
        let day = |zone| locate(zone, "2024-01-30T23:30:00Z").day().unwrap().to_string();
        assert_eq!(day("Europe/Stockholm"), "2024-01-31");
        assert_eq!(day("America/Los_Angeles"), "2024-01-30");
    }

    #[test]
    fn clock_times_around_a_change_of_offset_have_one_meaning() {
        let instant = |text| locate("Europe/Stockholm", text).to_string();
        assert_eq!(instant("2024-03-31 02:30"), "2024-03-31T01:30:00Z");
        assert_eq!(instant("2024-03-31 12:00"), "2024-03-31T10:00:00Z");
        assert_eq!(instant("2024-10-27 02:30"), "2024-10-27T00:30:00Z");
        assert_eq!(instant("2024-10-27 03:30"), "2024-10-27T02:30:00Z");
    }

    #[test]
    fn a_zone_is_a_name_and_never_a_path() {
        for bad in ["", "/etc/localtime", "Europe/../UTC", "localtime", "Mars/Olympus"] {
            assert!(bad.parse::<Zone>().is_err(), "{bad}");
        }
    }
}
