//! Whether an alternative looks better only because more of its participants log in.
//!
//! A login ties a user's events to their visit. More logins then reveal purchases that would have
//! happened anyway, and no data can tell those from a real effect. A login also shows that a participant
//! is someone who came before, and so takes them out of their alternative.

use roaring::RoaringBitmap;

use super::{Alternatives, Concern, Count, Warning};
use crate::analysis::Study;
use crate::analysis::kpi::Part;
use crate::analysis::ledger::Row;
use crate::analysis::roster::Kpi;
use crate::facts::manifest::Rank;
use crate::model::definition::Metric;
use crate::stats::rate::Tally;
use crate::stats::{Interval, balance};

const CHANCE: f64 = 1e-3;
/// Once logins are known to be uneven, it takes less to believe that they are so among non-converters too.
const FURTHER_CHANCE: f64 = 0.01;
/// With a smaller share of a KPI's events or participants at stake, links cannot sway it.
const LEAST_SHARE: f64 = 0.01;

pub fn uneven(study: &Study, alternatives: &Alternatives) -> Vec<Warning> {
    let mut concerns = revealed_events(study, alternatives);
    concerns.extend(merged_participants(study, alternatives));
    let warning = |concern| Warning::new(concern, false);
    concerns.into_iter().map(warning).collect()
}

/// The test of whether two shares differ, where a unit's members may log in together.
#[derive(Clone, Copy)]
struct ShareTest {
    design_effect: f64,
}

impl ShareTest {
    /// It goes by the alternative in which the participants `ids` are most clustered.
    fn for_those(study: &Study, ids: &RoaringBitmap) -> Self {
        let everyone = &study.whole;
        let mut design_effect = 1.0;
        if let Some(units) = everyone.selection.units.filter(|_| !ids.is_empty()) {
            let mut by_unit = vec![Tally::default(); units.count()];
            everyone.participants(|id, _| {
                let unit = &mut by_unit[units.of(id)];
                unit.participants += 1;
                unit.converters += u64::from(ids.contains(id));
            });
            let mut by_arm = vec![Vec::new(); everyone.sizes.len()];
            for (unit, tally) in by_unit.into_iter().enumerate() {
                by_arm[units.first(unit).1.arm.index()].push(tally);
            }
            let count: u64 = everyone.sizes_among(ids).iter().sum();
            let share = count as f64 / everyone.size() as f64;
            for clusters in by_arm {
                design_effect = balance::design_effect(&clusters, share).max(design_effect);
            }
        }
        Self { design_effect }
    }

    fn p_value(self, a: Tally, b: Tally) -> f64 {
        balance::of_clustered_shares(a, b, self.design_effect)
    }
}

fn revealed_events(study: &Study, alternatives: &Alternatives) -> Vec<Concern> {
    let everyone = &study.whole;
    let linked = everyone.sizes_among(everyone.ledger.linked_later());
    let tally = |arm: usize| alternatives.tally(arm, linked[arm]);
    let test = ShareTest::for_those(study, everyone.ledger.linked_later());
    let is_uneven = |&arm: &usize| arm > 0 && test.p_value(tally(0), tally(arm)) < CHANCE;
    let uneven: Vec<usize> = alternatives.in_use().filter(is_uneven).collect();
    if uneven.is_empty() {
        return Vec::new();
    }
    let ids = ids_per_person(study);
    let mut concerns = Vec::new();
    for kpi in study.kpis().filter(|kpi| kpi.decides()) {
        let mut swayed = Vec::new();
        for (part, event) in kpi.parts() {
            let reliance = |basis| Reliance::of(study, kpi, (part, event), &linked, basis);
            if comes_through_links(study, event) {
                swayed.push(reliance(Basis::Known));
            }
            if !kpi.tracking_checked && converts_with_logins(study, event, &linked, test) {
                swayed.push(reliance(Basis::Presumed));
            }
        }
        for &arm in uneven.iter().filter(|_| !swayed.is_empty()) {
            let lifts = swayed
                .iter()
                .filter_map(|event| event.false_lifts(arm, test));
            concerns.push(Concern::UnevenLinking {
                kpi: kpi.name.clone(),
                own: alternatives.count(arm, linked[arm]),
                other: alternatives.count(0, linked[0]),
                shift: Some(ids[arm] / ids[0] - 1.0).filter(|shift| shift.abs() >= LEAST_SHARE),
                false_lifts: lifts
                    .reduce(|[low, high], [lower, higher]| [low.min(lower), high.max(higher)]),
            });
        }
    }
    concerns
}

/// How far one event of a KPI is known only through logins.
struct Reliance {
    arms: Vec<ArmReliance>,
    basis: Basis,
    /// Seeing more of the event raises the KPI. Otherwise it may move it either way.
    adds_to_kpi: bool,
}

/// Which events count as coming through links.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    Known,
    /// Also those of `/convert`, if their participant logged in. It finds them by any of their ids, and does
    /// not store which.
    Presumed,
}

#[derive(Clone, Copy)]
struct ArmReliance {
    /// Those who logged in after their exposure.
    linked: Tally,
    unlinked: Tally,
    /// What the events add up to, in converters, events or value, as the KPI counts them.
    total: f64,
    through_links: f64,
}

impl Reliance {
    /// `linked` is how many logged in, by alternative.
    fn of(
        study: &Study,
        kpi: &Kpi,
        (part, event): (Part, &Kpi),
        linked: &[u64],
        basis: Basis,
    ) -> Self {
        let everyone = &study.whole;
        let nobody_of = |participants| Tally {
            participants,
            converters: 0,
        };
        let empty = |(&size, &linked): (&u64, &u64)| ArmReliance {
            linked: nobody_of(linked),
            unlinked: nobody_of(size - linked),
            total: 0.0,
            through_links: 0.0,
        };
        let mut arms: Vec<ArmReliance> = everyone.sizes.iter().zip(linked).map(empty).collect();
        let weight = |row: &Row| match kpi.metric {
            Metric::Value => row.value().map_or(0.0, f64::abs),
            _ => 1.0,
        };
        everyone.converters(event, |id, participant, rows| {
            let arm = &mut arms[participant.arm.index()];
            let is_linked = everyone.ledger.linked_later().contains(id);
            if is_linked {
                arm.linked.converters += 1;
            } else {
                arm.unlinked.converters += 1;
            }
            let needs_link = |row: &&Row| {
                row.came_through_later_link()
                    || (basis == Basis::Presumed && is_linked && is_from_convert(row))
            };
            if kpi.metric == Metric::Rate {
                arm.total += 1.0;
                arm.through_links += f64::from(rows.iter().all(|row| needs_link(&row)));
            } else {
                arm.total += rows.iter().map(weight).sum::<f64>();
                arm.through_links += rows.iter().filter(needs_link).map(weight).sum::<f64>();
            }
        });
        let is_per_participant = matches!(kpi.metric, Metric::Rate | Metric::Value | Metric::Count);
        Self {
            arms,
            basis,
            adds_to_kpi: is_per_participant && part == Part::Conversion,
        }
    }

    /// The lifts that the treatment could show by logins alone, or `None` if the data speak against any.
    fn false_lifts(&self, arm: usize, test: ShareTest) -> Option<Interval> {
        let (control, treatment) = (self.arms[0], self.arms[arm]);
        let wins_logins = treatment.login_rate() > control.login_rate();
        let (more, fewer) = if wins_logins {
            (treatment, control)
        } else {
            (control, treatment)
        };
        // Where people log in to buy, more buyers make more logins, and the others log in as often as before.
        let (many, few) = (more.logins_without_event(), fewer.logins_without_event());
        if many.rate() <= few.rate() || test.p_value(many, few) >= FURTHER_CHANCE {
            return None;
        }
        // If only a user's id were sent, the converters without a login would be those who came logged in.
        // No treatment changes how many those are.
        let (own, other) = (more.direct_converters(), fewer.direct_converters());
        if self.basis == Basis::Presumed && test.p_value(own, other) < CHANCE {
            return None;
        }

        // The further logins may have revealed all of the excess over the other alternative. They have
        // revealed at least their share, which hides a real loss where there is no excess.
        let excess = more.through_links - fewer.through_links * more.size() / fewer.size();
        let share = more.through_links * (1.0 - fewer.login_rate() / more.login_rate());
        let revealed = (excess.max(share) / more.total).clamp(0.0, 1.0);
        let [fall, rise] = [-revealed, revealed / (1.0 - revealed)];
        let lifts = match (self.adds_to_kpi, wins_logins) {
            (true, true) => [0.0, rise],
            (true, false) => [fall, 0.0],
            (false, _) => [fall, rise],
        };
        (revealed >= LEAST_SHARE).then_some(lifts)
    }
}

impl ArmReliance {
    fn size(self) -> f64 {
        (self.linked.participants + self.unlinked.participants) as f64
    }

    fn login_rate(self) -> f64 {
        self.linked.participants as f64 / self.size()
    }

    /// How many logged in, of those who do not have the event.
    fn logins_without_event(self) -> Tally {
        Tally {
            participants: self.linked.non_converters() + self.unlinked.non_converters(),
            converters: self.linked.non_converters(),
        }
    }

    /// How many have the event without a login, of everyone.
    fn direct_converters(self) -> Tally {
        Tally {
            participants: self.linked.participants + self.unlinked.participants,
            converters: self.unlinked.converters,
        }
    }
}

fn is_from_convert(row: &Row) -> bool {
    row.rank == Rank::LIVE && !row.is_tracked()
}

/// By alternative, under how many ids each of its people has taken part, on average.
fn ids_per_person(study: &Study) -> Vec<f64> {
    let everyone = &study.whole;
    let mut ids = everyone.sizes.clone();
    for (id, _) in everyone.absorbed() {
        if let Some(first) = everyone.ledger.participant(everyone.ledger.first_id(id)) {
            ids[first.arm.index()] += 1;
        }
    }
    let sizes = ids.iter().zip(&everyone.sizes);
    sizes
        .map(|(&ids, &people)| ids as f64 / people as f64)
        .collect()
}

fn comes_through_links(study: &Study, event: &Kpi) -> bool {
    let mut all = 0;
    let mut through_links = 0;
    study.whole.converters(event, |_, _, rows| {
        all += rows.len();
        through_links += rows
            .iter()
            .filter(|row| row.came_through_later_link())
            .count();
    });
    through_links > 0 && through_links as f64 >= LEAST_SHARE * all as f64
}

/// The conversions of `/convert` are taken to come through logins if those who logged in have them more
/// often than the others.
/// `linked` is how many those are, by alternative.
fn converts_with_logins(study: &Study, event: &Kpi, linked: &[u64], test: ShareTest) -> bool {
    let everyone = &study.whole;
    let mut logged_in = Tally {
        participants: linked.iter().sum(),
        converters: 0,
    };
    let mut others = Tally {
        participants: everyone.size() - logged_in.participants,
        converters: 0,
    };
    everyone.converters(event, |id, _, rows| {
        let group = if everyone.ledger.linked_later().contains(id) {
            &mut logged_in
        } else {
            &mut others
        };
        group.converters += u64::from(rows.iter().any(is_from_convert));
    });
    logged_in.rate() > others.rate() && test.p_value(others, logged_in) < CHANCE
}

/// The treatments that lose another share of their participants to earlier visits than control does.
fn merged_participants(study: &Study, alternatives: &Alternatives) -> Vec<Concern> {
    let before = study.whole.sizes_before_merging();
    let merged = |arm: usize| Count {
        alternative: alternatives.name(arm),
        count: before[arm] - study.whole.sizes[arm],
        out_of: before[arm],
    };
    let tally = |merged: &Count| Tally {
        participants: merged.out_of,
        converters: merged.count,
    };
    let remaining = |arm: usize| study.whole.sizes[arm] as f64 / before[arm] as f64;
    let absorbed = study.whole.absorbed();
    let firsts = absorbed.map(|(id, _)| study.whole.ledger.first_id(id));
    let test = ShareTest::for_those(study, &firsts.collect());
    let mut concerns = Vec::new();
    for arm in alternatives.in_use().filter(|&arm| arm > 0) {
        let (own, other) = (merged(arm), merged(0));
        let shift = remaining(0) / remaining(arm) - 1.0;
        if shift.is_finite()
            && shift.abs() >= LEAST_SHARE
            && test.p_value(tally(&other), tally(&own)) < CHANCE
        {
            concerns.push(Concern::UnevenMerging { own, other, shift });
        }
    }
    concerns
}
