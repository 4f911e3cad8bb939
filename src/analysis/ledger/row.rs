//! One conversion as the ledger keeps it, and which of a client's conversions stand.

use std::cmp::Reverse;

use crate::facts::manifest::Rank;
use crate::facts::summary::LeftOutRows;
use crate::model::fact::{Conversion, EventHash, KpiId};
use crate::model::time::Moment;

/// A conversion, packed to 32 bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Row {
    pub id: u32,
    pub moment: Moment,
    pub rank: Rank,
    clocked: bool,
    sender: Sender,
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
            value: value.unwrap_or(f64::NAN),
            event,
        }
    }

    pub fn is_public(&self) -> bool {
        self.sender == Sender::Public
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

    /// Gives a trusted repeat what only the public row that it replaces knows: when the conversion
    /// happened, which may be long before the repeat, and perhaps its value.
    fn inherit_from(&mut self, first: &Self) {
        if self.clocked {
            self.moment = self.moment.min(first.moment);
        }
        if self.value().is_none() && first.value().is_some() {
            self.value = first.value;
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

    /// Seconds after the exposure, or `None` when either is undated.
    pub fn delay(&self, exposure: Moment) -> Option<i64> {
        self.moment.since(exposure).map(|seconds| {
            if self.clocked {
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

/// Of one client's rows with the same event id, the highest rank stays, and a trusted one before a public
/// one. A delivered row from before the exposure goes; a live one was acknowledged, and stays for the keys,
/// though no report counts it.
pub fn drop_repeats_and_early(rows: &mut Vec<Row>, exposure: Moment, left_out: &mut LeftOutRows) {
    rows.sort_by_key(|row| (row.event, Reverse(row.rank), row.sender));
    rows.dedup_by(|row, kept| {
        let is_same_event = row.event.is_some() && row.event == kept.event;
        if is_same_event && kept.is_repeat() && row.is_public() {
            kept.inherit_from(row);
        }
        // A retry that displaces nothing was answered as a repeat, and is no conversion of its own.
        left_out.repeated_event_id += u64::from(is_same_event && !row.is_repeat());
        is_same_event
    });
    let distinct = rows.len();
    rows.retain(|row| row.rank == Rank::LIVE || !row.is_before(exposure));
    left_out.before_exposure += (distinct - rows.len()) as u64;
}
