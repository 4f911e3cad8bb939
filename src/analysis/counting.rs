//! Which of a population's conversions count for a KPI, and why the others do not.

use std::ops::Range;

use foldhash::HashSet;

use super::LeftOutConversions;
use super::horizon::Cutoff;
use super::ledger::{ALL_IDS, Converter, Participant, Row};
use super::population::{Population, Selection};
use super::roster::Kpi;

/// What one KPI's figures do not count.
pub struct Omissions {
    pub conversions: LeftOutConversions,
    /// By alternative, the participants or units that have a conversion that is dated before their exposure.
    pub early_converters: Vec<u64>,
}

/// All that decides whether a participant's conversion counts.
#[derive(Clone, Copy, PartialEq)]
pub struct Rules {
    cutoff: Cutoff,
    trusted_only: bool,
    max_value: f64,
    /// In seconds after the exposure. It includes its first second and not its end.
    window: Option<(f64, f64)>,
}

impl Population<'_> {
    /// Visits each converter, in order of id, with their conversions that count: at least one.
    pub fn converters(&self, kpi: &Kpi, visit: impl FnMut(u32, Participant, &[Row])) -> Omissions {
        self.converters_in(ALL_IDS, kpi, visit)
    }

    pub(super) fn converters_in(
        &self,
        ids: Range<u32>,
        kpi: &Kpi,
        mut visit: impl FnMut(u32, Participant, &[Row]),
    ) -> Omissions {
        let mut left_out = LeftOutConversions::default();
        let mut early_converters = vec![0; self.sizes.len()];
        let Some(feed) = kpi.feed else {
            return Omissions {
                conversions: left_out,
                early_converters,
            };
        };
        let rules = Rules::new(kpi, self.selection.cutoff);
        let mut counted = Vec::new();
        let mut early_units = HashSet::default();
        let dropped = self.ledger.scan_ids(feed, ids, self.wanted(), |converter| {
            let Converter {
                id,
                participant,
                mut rows,
                had_early_rows,
            } = converter;
            let early_so_far = left_out.before_exposure;
            if rows
                .iter()
                .any(|row| row.has_public_value() || rules.objection(participant, row).is_some())
            {
                counted.clear();
                for row in rows.iter().map(|row| rules.as_trusted(row)) {
                    match rules.objection(participant, &row) {
                        None => counted.push(row),
                        Some(Objection::AfterEnd) => left_out.after_end += 1,
                        Some(Objection::Untrusted) => left_out.untrusted += 1,
                        Some(Objection::OverMaxValue) => left_out.over_max_value += 1,
                        Some(Objection::BeforeExposure) => left_out.before_exposure += 1,
                        Some(Objection::OutsideWindow) => left_out.outside_window += 1,
                    }
                }
                rows = &counted;
            }
            if had_early_rows || left_out.before_exposure > early_so_far {
                let units = self.selection.units;
                let is_new = units.is_none_or(|units| early_units.insert(units.of(id)));
                early_converters[participant.arm.index()] += u64::from(is_new);
            }
            if !rows.is_empty() {
                visit(id, participant, rows);
            }
        });
        left_out.before_exposure += dropped.before_exposure;
        left_out.repeated_event_id = dropped.repeated_event_id;
        left_out.not_a_participant = dropped.not_a_participant;
        left_out.in_two_alternatives = dropped.in_two_alternatives;
        Omissions {
            conversions: left_out,
            early_converters,
        }
    }

    /// Visits the conversions that count, and those that only their distance from the exposure keeps out.
    pub fn conversions(&self, kpi: &Kpi, mut visit: impl FnMut(u32, Participant, &Row)) {
        let Some(feed) = kpi.feed else { return };
        let rules = Rules::new(kpi, self.selection.cutoff);
        self.ledger
            .converters(feed, self.wanted(), |id, participant, rows| {
                for row in rows.iter().map(|row| rules.as_trusted(row)) {
                    if rules.objection_to_row(&row).is_none() {
                        visit(id, participant, &row);
                    }
                }
            });
    }

    /// Says whether a client's conversions concern this population, if only to be counted as left out.
    fn wanted(&self) -> impl Fn(u32) -> bool {
        let takes_all = self.selection.takes_all_members();
        move |id| {
            let is_taken = |participant| self.selection.takes(id, participant);
            self.is_member(id) && (takes_all || self.ledger.participant(id).is_none_or(is_taken))
        }
    }

    /// Whether the KPI has a conversion with a value, among those that its settings and the cutoff let in,
    /// of anyone who is not excluded.
    pub fn has_values(&self, kpi: &Kpi) -> bool {
        let Selection {
            excluded, cutoff, ..
        } = self.selection;
        let rules = Rules::new(kpi, cutoff);
        let counts = |row: &Row| {
            rules.as_trusted(row).value().is_some()
                && !excluded.contains(row.id)
                && cutoff.holds_row(self.ledger, row)
                && rules.objection_to_row(row).is_none()
        };
        kpi.feed.is_some_and(|id| self.ledger.has_value(id, counts))
    }
}

impl Rules {
    pub fn new(kpi: &Kpi, cutoff: Cutoff) -> Self {
        let opens = kpi.after_hours.unwrap_or(0.0) * 3600.0;
        Self {
            cutoff,
            trusted_only: kpi.trusted_only,
            max_value: kpi.max_value.unwrap_or(f64::INFINITY),
            window: kpi.window_hours.map(|hours| (opens, hours * 3600.0)),
        }
    }

    /// The row as the KPI takes it whenever it happened, unless its settings leave it out.
    #[inline]
    pub fn taken(&self, row: &Row) -> Option<Row> {
        let row = self.as_trusted(row);
        self.objection_by_settings(&row).is_none().then_some(row)
    }

    /// What is undated passes every window.
    #[inline]
    fn objection(&self, participant: Participant, row: &Row) -> Option<Objection> {
        if let Some(objection) = self.objection_to_row(row) {
            return Some(objection);
        }
        let seconds = row.delay(participant.exposure)?;
        if seconds < 0 {
            return Some(Objection::BeforeExposure);
        }
        let (opens, closes) = self.window?;
        (!(opens..closes).contains(&(seconds as f64))).then_some(Objection::OutsideWindow)
    }

    #[inline]
    fn objection_to_row(&self, row: &Row) -> Option<Objection> {
        if self.cutoff.holds_event(row.moment) {
            self.objection_by_settings(row)
        } else {
            Some(Objection::AfterEnd)
        }
    }

    #[inline]
    fn objection_by_settings(&self, row: &Row) -> Option<Objection> {
        if self.trusted_only && row.is_public() {
            Some(Objection::Untrusted)
        } else {
            self.is_over_max(row).then_some(Objection::OverMaxValue)
        }
    }

    #[inline]
    fn is_over_max(&self, row: &Row) -> bool {
        row.value()
            .is_some_and(|value| value.abs() > self.max_value)
    }

    /// The row, less a public caller's value if the KPI would not take it. The trusted conversion still counts.
    #[inline]
    fn as_trusted(&self, row: &Row) -> Row {
        if row.has_public_value() && (self.trusted_only || self.is_over_max(row)) {
            row.without_value()
        } else {
            *row
        }
    }
}

/// Why a participant's conversion does not count.
enum Objection {
    AfterEnd,
    Untrusted,
    OverMaxValue,
    BeforeExposure,
    OutsideWindow,
}
