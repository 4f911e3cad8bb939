//! One conversion as the ledger keeps it, and which of a client's conversions stand.

use std::cmp::{Ordering, Reverse};
use std::ops::Range;

use crate::facts::manifest::Rank;
use crate::facts::summary::LeftOutRows;
use crate::model::event::{EventRow, EventTime};
use crate::model::fact::{Conversion, EventHash, KpiId};
use crate::model::time::Moment;

/// A conversion, packed to 32 bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub id: u32,
    pub moment: Moment,
    pub rank: Rank,
    /// Its time is only that of its arrival.
    clocked: bool,
    sender: Sender,
    /// It comes from the event log.
    tracked: bool,
    through_later_link: bool,
    /// NaN for none.
    value: f64,
    pub event: Option<EventHash>,
}

/// Of live rows with one event id, the least counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sender {
    Trusted,
    /// A trusted caller, when the event id was taken.
    Repeating,
    /// The same without a value, so that the row has that of the public one which it stands in for.
    RepeatingWithPublicValue,
    Public,
}

impl Row {
    /// How many bits [`Self::flags`] take.
    pub(super) const FLAG_BITS: u16 = 4;

    pub fn new(conversion: &Conversion, rank: Rank) -> Self {
        let Conversion {
            id,
            moment,
            clocked,
            public,
            repeat,
            value,
            event,
            ..
        } = *conversion;
        let sender = match (public, repeat) {
            (true, _) => Sender::Public,
            (false, true) => Sender::Repeating,
            (false, false) => Sender::Trusted,
        };
        Self {
            id,
            moment,
            rank,
            clocked,
            sender,
            tracked: false,
            through_later_link: false,
            value: value.unwrap_or(f64::NAN),
            event,
        }
    }

    /// An event of the log, as the participant `id`'s.
    pub fn tracked(id: u32, moment: Moment, event: &EventRow, through_later_link: bool) -> Self {
        Self {
            id,
            moment,
            rank: Rank::LIVE,
            clocked: matches!(event.time, EventTime::Clocked(_)),
            sender: if event.public {
                Sender::Public
            } else {
                Sender::Trusted
            },
            tracked: true,
            through_later_link,
            value: event.value.unwrap_or(f64::NAN),
            event: event.event,
        }
    }

    /// A tracked row as an archived experiment stores it. Both flags together mean a public caller's value.
    pub fn to_archive(self) -> Conversion {
        Conversion {
            public: self.is_public() || self.has_public_value(),
            ..self.conversion(KpiId(0))
        }
    }

    /// Takes back what [`Self::to_archive`] gave.
    pub fn archived(conversion: &Conversion, through_later_link: bool) -> Self {
        let mut row = Self::new(conversion, Rank::LIVE);
        row.tracked = true;
        row.through_later_link = through_later_link;
        if conversion.public && conversion.repeat {
            row.sender = Sender::RepeatingWithPublicValue;
        }
        row
    }

    /// What a tracked row has beside its id, time, value and event id.
    pub(super) fn flags(&self) -> u16 {
        self.sender as u16
            | (u16::from(self.through_later_link) << 2)
            | (u16::from(self.clocked) << 3)
    }

    /// A tracked row, from the low bits of `flags`. `value` is NaN for none.
    #[inline]
    pub(super) fn from_flags(
        flags: u16,
        id: u32,
        moment: Moment,
        value: f64,
        event: Option<EventHash>,
    ) -> Self {
        Self {
            id,
            moment,
            rank: Rank::LIVE,
            clocked: flags & 0b1000 != 0,
            sender: match flags & 0b11 {
                0 => Sender::Trusted,
                1 => Sender::Repeating,
                2 => Sender::RepeatingWithPublicValue,
                _ => Sender::Public,
            },
            tracked: true,
            through_later_link: flags & 0b100 != 0,
            value,
            event,
        }
    }

    /// The same row under another id of its person.
    pub fn moved_to(&self, id: u32, through_later_link: bool) -> Self {
        Self {
            id,
            through_later_link,
            ..*self
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.tracked
    }

    /// Whether it is its participant's only by a link that was not known at their exposure.
    pub fn came_through_later_link(&self) -> bool {
        self.through_later_link
    }

    /// By client and event id, and then the row that counts first: delivered before trusted before public,
    /// then the earliest, then the greatest value. Within one file the order of lines decides.
    pub fn order(&self, other: &Self) -> Ordering {
        let source = |row: &Self| (row.id, row.event, Reverse(row.rank), row.sender);
        let value = |row: &Self| row.value().unwrap_or(f64::NEG_INFINITY);
        let by_source = source(self).cmp(&source(other));
        if by_source.is_ne() || self.rank != Rank::LIVE {
            return by_source;
        }
        let by_time = self.moment.cmp(&other.moment);
        by_time.then(value(other).total_cmp(&value(self)))
    }

    /// Whether the two tell of one event. If so, `self` is left with what both say of it.
    fn absorbs(&mut self, other: &Self) -> bool {
        let is_same = self.event.is_some() && (self.id, self.event) == (other.id, other.event);
        if is_same {
            self.through_later_link &= other.through_later_link;
            let stands_in = self.is_repeat()
                || (self.sender == Sender::Trusted && (self.tracked || other.tracked));
            if stands_in && other.is_public() {
                self.inherit_from(other);
            }
        }
        is_same
    }

    pub fn is_public(&self) -> bool {
        self.sender == Sender::Public
    }

    /// Whether it is a live conversion that was the first with its event id.
    pub(super) fn is_checked_by_tracking(&self) -> bool {
        self.rank == Rank::LIVE && !self.tracked && !self.is_repeat()
    }

    /// People did things before the experiment too, which is no fault to report.
    fn is_early_event(&self, exposure: Moment) -> bool {
        self.tracked && self.is_before(exposure)
    }

    fn is_delivered_zero(&self) -> bool {
        self.rank != Rank::LIVE && self.is_repeat()
    }

    fn is_delivered_early(&self, exposure: Moment) -> bool {
        self.rank != Rank::LIVE && self.is_before(exposure)
    }

    pub(super) fn is_repeat(&self) -> bool {
        matches!(
            self.sender,
            Sender::Repeating | Sender::RepeatingWithPublicValue
        )
    }

    /// Whether a trusted caller sent the conversion, and only a public one its value.
    pub fn has_public_value(&self) -> bool {
        self.sender == Sender::RepeatingWithPublicValue
    }

    pub fn without_value(&self) -> Self {
        Self {
            value: f64::NAN,
            sender: Sender::Repeating,
            ..*self
        }
    }

    /// Gives a trusted row what only the public one that it replaces knows. A webhook that confirms an
    /// order may come long after it, and without the value that the page gave it.
    fn inherit_from(&mut self, public: &Self) {
        if self.clocked && public.moment < self.moment {
            self.moment = public.moment;
            // A tracked event's time holds even if it is before the exposure.
            self.clocked = self.tracked || !public.tracked;
        }
        if self.value().is_none() && public.value().is_some() {
            self.value = public.value;
            self.sender = Sender::RepeatingWithPublicValue;
        }
    }

    pub fn value(&self) -> Option<f64> {
        (!self.value.is_nan()).then_some(self.value)
    }

    pub fn conversion(&self, kpi: KpiId) -> Conversion {
        let Self {
            id,
            moment,
            clocked,
            event,
            ..
        } = *self;
        Conversion {
            id,
            kpi,
            moment,
            clocked,
            public: self.is_public(),
            repeat: self.is_repeat(),
            value: self.value(),
            event,
        }
    }

    /// Seconds after the exposure, or `None` when either is undated. A conversion on a server's clock came
    /// after its exposure, while a tracked event knew of none.
    pub fn delay(&self, exposure: Moment) -> Option<i64> {
        self.moment.since(exposure).map(|seconds| {
            if self.clocked && !self.tracked {
                seconds.max(0)
            } else {
                seconds
            }
        })
    }

    pub fn is_before(&self, exposure: Moment) -> bool {
        self.delay(exposure).is_some_and(|seconds| seconds < 0)
    }
}

/// Those of these ids, out of rows in order of id.
pub fn among<'a>(rows: &'a [Row], ids: &Range<u32>) -> &'a [Row] {
    let rest = &rows[rows.partition_point(|row| row.id < ids.start)..];
    &rest[..rest.partition_point(|row| row.id < ids.end)]
}

/// Takes one person's tracked rows, and keeps one for each event id.
pub fn drop_repeated_events(rows: &mut Vec<Row>) {
    rows.sort_unstable_by(Row::order);
    rows.dedup_by(|row, kept| kept.absorbs(row));
}

/// Whether [`drop_repeats_and_early`] would keep all of one client's rows as they are.
pub fn all_stand(rows: &[Row], exposure: Moment) -> bool {
    let goes = |row: &Row| {
        row.is_early_event(exposure) || row.is_delivered_zero() || row.is_delivered_early(exposure)
    };
    !rows.iter().any(goes) && !repeats_an_event(rows)
}

fn repeats_an_event(rows: &[Row]) -> bool {
    const FEW: usize = 16;
    if rows.len() <= FEW {
        let repeats = |(at, row): (usize, &Row)| {
            row.event.is_some() && rows[..at].iter().any(|earlier| earlier.event == row.event)
        };
        return rows.iter().enumerate().any(repeats);
    }
    let mut events: Vec<_> = rows.iter().filter_map(|row| row.event).collect();
    events.sort_unstable();
    events.windows(2).any(|pair| pair[0] == pair[1])
}

/// Of one client's rows with the same event id, the first in [`Row::order`] stays. A delivered row from
/// before the exposure goes, and so does a tracked one. A conversion was acknowledged, and stays for the
/// keys, though no report counts it.
pub fn drop_repeats_and_early(rows: &mut Vec<Row>, exposure: Moment, left_out: &mut LeftOutRows) {
    rows.sort_by(Row::order);
    rows.dedup_by(|row, kept| {
        let is_same_event = kept.absorbs(row);
        // A retry that displaces nothing was answered as a repeat, and is no conversion of its own.
        left_out.repeated_event_id += u64::from(is_same_event && !row.is_repeat());
        is_same_event
    });
    // A delivered 0 has done its part by superseding the others.
    rows.retain(|row| !row.is_early_event(exposure) && !row.is_delivered_zero());
    let distinct = rows.len();
    rows.retain(|row| !row.is_delivered_early(exposure));
    left_out.before_exposure += (distinct - rows.len()) as u64;
}

/// A delivered 0 is none.
pub(super) fn conversions_among(rows: &[Row]) -> u64 {
    rows.iter().filter(|row| !row.is_delivered_zero()).count() as u64
}
