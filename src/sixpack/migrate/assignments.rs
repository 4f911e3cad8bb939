//! From Sixpack's bitmaps to facts. No I/O.
//!
//! Internal ids stay as Sixpack gave them, so a client whose id is lost still joins their conversions.

use roaring::{MultiOps, RoaringBitmap};

use super::repair::{Oddity, Repairs};
use crate::facts::block::Packer;
use crate::facts::journal::Sticky;
use crate::model::fact::{Arm, Conversion, Exposure, Fact, KpiId, Traits};
use crate::model::name::KpiName;
use crate::model::time::{Day, Moment};

/// Reads a Redis string of bits, in which the most significant comes first.
pub fn bitmap(mut raw: Vec<u8>) -> RoaringBitmap {
    for byte in raw.iter_mut() {
        *byte = byte.reverse_bits();
    }
    RoaringBitmap::from_lsb0_bytes(0, &raw)
}

/// Who is where: each client in one alternative, or excluded.
pub struct Assignments {
    arms: Vec<RoaringBitmap>,
    participants: RoaringBitmap,
    excluded: RoaringBitmap,
}

/// The clients in one family of Sixpack's bitmaps: the participants, or one KPI's converters.
pub struct Family {
    /// Those of each alternative.
    pub arms: Vec<RoaringBitmap>,
    /// Those under `_all`.
    pub all: RoaringBitmap,
}

impl Family {
    fn everyone(&self) -> RoaringBitmap {
        self.arms.iter().union() | &self.all
    }
}

impl Assignments {
    pub fn new(family: &Family, excluded: RoaringBitmap, repairs: &mut Repairs) -> Self {
        let mut participants = RoaringBitmap::new();
        let mut repeated = RoaringBitmap::new();
        let mut arms = Vec::new();
        // Sixpack serves the first alternative in the list that has the client's bit.
        for members in &family.arms {
            arms.push(members - &participants);
            repeated |= members & &participants;
            participants |= members;
        }
        repairs.count(None, Oddity::SeveralAlternatives, repeated.len());
        repairs.count(
            None,
            Oddity::NoAlternative,
            family.all.difference_len(&participants),
        );
        repairs.count(
            None,
            Oddity::AlsoExcluded,
            excluded.intersection_len(&participants),
        );
        Self {
            arms,
            excluded: excluded - &participants,
            participants,
        }
    }

    pub fn participants(&self) -> u64 {
        self.participants.len()
    }

    /// Participants and excluded clients.
    pub fn clients(&self) -> u64 {
        self.participants.len() + self.excluded.len()
    }

    pub fn next_id(&self) -> u64 {
        self.participants
            .max()
            .max(self.excluded.max())
            .map_or(0, |id| u64::from(id) + 1)
    }

    pub fn sticky(&self, id: u32) -> Sticky {
        match self.arms.iter().position(|members| members.contains(id)) {
            Some(arm) => Sticky::In(Arm(arm as u8)),
            None if self.excluded.contains(id) => Sticky::Excluded,
            None => Sticky::Unknown,
        }
    }

    pub fn pack_exclusions(&self, packer: &mut Packer) {
        for id in self.excluded.iter() {
            packer.push(&Fact::Exclusion(id));
        }
    }

    pub fn exposures(&self) -> Dating<'_> {
        Dating::new(self, self.participants.clone())
    }

    pub fn conversions(&self, kpi: &KpiName, family: &Family, repairs: &mut Repairs) -> Dating<'_> {
        let everyone = family.everyone();
        let converters = &everyone & &self.participants;
        let misplaced = family
            .arms
            .iter()
            .zip(&self.arms)
            .map(|(counted, members)| counted - members)
            .union();
        repairs.count(
            Some(kpi),
            Oddity::NeverParticipated,
            everyone.len() - converters.len(),
        );
        repairs.count(
            Some(kpi),
            Oddity::OtherAlternative,
            misplaced.intersection_len(&converters),
        );
        Dating::new(self, converters)
    }
}

/// Gives each of some clients one fact, on the first day that has them. It takes one day's bitmap at a
/// time, since a year of Sixpack's raw ones is over 100 MB for a million clients.
pub struct Dating<'a> {
    assignments: &'a Assignments,
    waiting: RoaringBitmap,
    dated: RoaringBitmap,
    repeated: RoaringBitmap,
}

impl<'a> Dating<'a> {
    fn new(assignments: &'a Assignments, waiting: RoaringBitmap) -> Self {
        Self {
            assignments,
            waiting,
            dated: RoaringBitmap::new(),
            repeated: RoaringBitmap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Days must come in order. The facts are conversions under `kpi`, or else exposures.
    pub fn add_day(
        &mut self,
        day: Day,
        ids: &RoaringBitmap,
        kpi: Option<KpiId>,
        packer: &mut Packer,
    ) {
        let first = ids & &self.waiting;
        self.pack(&first, Moment::on(day), kpi, packer);
        self.repeated |= ids & &self.dated;
        self.waiting -= &first;
        self.dated |= first;
    }

    /// Packs the rest as undated, and counts the clients who had no day or several.
    pub fn finish(self, kpi: Option<KpiId>, packer: &mut Packer) -> [(Oddity, u64); 2] {
        self.pack(&self.waiting, Moment::UNDATED, kpi, packer);
        [
            (Oddity::SeveralDays, self.repeated.len()),
            (Oddity::NoDay, self.waiting.len()),
        ]
    }

    fn pack(&self, ids: &RoaringBitmap, moment: Moment, kpi: Option<KpiId>, packer: &mut Packer) {
        for id in ids {
            let Some(arm) = self.assignments.sticky(id).arm() else {
                continue;
            };
            packer.push(&match kpi {
                None => Fact::Exposure(Exposure {
                    id,
                    arm,
                    moment,
                    traits: Traits::default(),
                }),
                Some(kpi) => Fact::Conversion(Conversion {
                    id,
                    kpi,
                    moment,
                    clocked: false,
                    public: false,
                    repeat: false,
                    value: None,
                    event: None,
                }),
            });
        }
    }
}
