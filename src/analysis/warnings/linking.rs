//! Whether an alternative looks better only because more of its participants log in.
//!
//! A login ties a user's events to their visit. More logins then reveal purchases that would have
//! happened anyway, and no data can tell those from a real effect. A login also shows that a participant
//! is someone who came before, and so takes them out of their alternative.

use super::{Alternatives, Concern, Count, Warning};
use crate::analysis::Study;
use crate::analysis::ledger::Row;
use crate::analysis::roster::Kpi;
use crate::facts::manifest::Rank;
use crate::stats::balance;
use crate::stats::rate::Tally;

const CHANCE: f64 = 1e-3;
/// With a smaller share of a KPI's events or participants at stake, links cannot sway it.
const LEAST_SHARE: f64 = 0.01;

pub fn uneven(study: &Study, alternatives: &Alternatives) -> Vec<Warning> {
    let mut concerns = revealed_events(study, alternatives);
    concerns.extend(merged_participants(study, alternatives));
    let warning = |concern| Warning::new(concern, false);
    concerns.into_iter().map(warning).collect()
}

fn revealed_events(study: &Study, alternatives: &Alternatives) -> Vec<Concern> {
    let everyone = &study.whole;
    let linked = everyone.sizes_among(everyone.ledger.linked_later());
    let tally = |arm: usize| alternatives.tally(arm, linked[arm]);
    let mut treatments = alternatives.in_use().filter(|&arm| arm > 0);
    let Some(arm) = treatments.find(|&arm| balance::of_shares(tally(0), tally(arm)) < CHANCE)
    else {
        return Vec::new();
    };
    let is_swayed = |kpi: &Kpi| {
        kpi.parts().any(|(_, event)| {
            comes_through_links(study, event)
                || (!kpi.tracking_checked && converts_with_logins(study, event, &linked))
        })
    };
    let swayed = study.kpis().filter(|kpi| kpi.decides() && is_swayed(kpi));
    let ids = ids_per_person(study);
    let shift = Some(ids[arm] / ids[0] - 1.0).filter(|shift| shift.abs() >= LEAST_SHARE);
    let concern = |kpi: &Kpi| Concern::UnevenLinking {
        kpi: kpi.name.clone(),
        own: alternatives.count(arm, linked[arm]),
        other: alternatives.count(0, linked[0]),
        shift,
    };
    swayed.map(concern).collect()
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

/// `/convert` finds a participant by any of their ids, and does not store which. So its conversions are
/// taken to come through logins if those who logged in have them more often than the others.
/// `linked` is how many those are, by alternative.
fn converts_with_logins(study: &Study, event: &Kpi, linked: &[u64]) -> bool {
    let everyone = &study.whole;
    let mut logged_in = Tally {
        participants: linked.iter().sum(),
        converters: 0,
    };
    let mut others = Tally {
        participants: everyone.size() - logged_in.participants,
        converters: 0,
    };
    let is_from_convert = |row: &Row| row.rank == Rank::LIVE && !row.is_tracked();
    everyone.converters(event, |id, _, rows| {
        let group = if everyone.ledger.linked_later().contains(id) {
            &mut logged_in
        } else {
            &mut others
        };
        group.converters += u64::from(rows.iter().any(is_from_convert));
    });
    logged_in.rate() > others.rate() && balance::of_shares(others, logged_in) < CHANCE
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
    let mut concerns = Vec::new();
    for arm in alternatives.in_use().filter(|&arm| arm > 0) {
        let (own, other) = (merged(arm), merged(0));
        let shift = remaining(0) / remaining(arm) - 1.0;
        if shift.is_finite()
            && shift.abs() >= LEAST_SHARE
            && balance::of_shares(tally(&other), tally(&own)) < CHANCE
        {
            concerns.push(Concern::UnevenMerging { own, other, shift });
        }
    }
    concerns
}
