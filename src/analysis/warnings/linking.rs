//! Whether an alternative looks better only because more of its participants log in.
//!
//! A login ties a user's events to their visit. More logins then reveal purchases that would have
//! happened anyway, and no data can tell those from a real effect.

use super::{Alternatives, Concern, Warning};
use crate::analysis::Study;
use crate::analysis::roster::Kpi;
use crate::stats::balance;

const CHANCE: f64 = 1e-3;
/// With a smaller share of a KPI's events coming through links, they cannot sway it.
const LEAST_SHARE: f64 = 0.01;

pub fn uneven(study: &Study, alternatives: &Alternatives) -> Vec<Warning> {
    let everyone = &study.whole;
    let linked = everyone.sizes_among(everyone.ledger.linked_later());
    let tally = |arm: usize| alternatives.tally(arm, linked[arm]);
    let mut treatments = alternatives.in_use().filter(|&arm| arm > 0);
    let Some(arm) = treatments.find(|&arm| balance::of_shares(tally(0), tally(arm)) < CHANCE)
    else {
        return Vec::new();
    };
    let swayed = study.kpis().filter(|kpi| {
        kpi.decides()
            && kpi
                .parts()
                .any(|(_, event)| comes_through_links(study, event))
    });
    let warning = |kpi: &Kpi| {
        let concern = Concern::UnevenLinking {
            kpi: kpi.name.clone(),
            own: alternatives.count(arm, linked[arm]),
            other: alternatives.count(0, linked[0]),
        };
        Warning::new(concern, false)
    };
    swayed.map(warning).collect()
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
