//! Signs that conversions are lost: everywhere, or in one alternative.

use super::{Alternatives, Concern, Signs, Warning};
use crate::analysis::roster::Kpi;
use crate::stats::balance;

/// With this many participants, a KPI that nobody has met is more likely untracked than rare.
const SILENT_PARTICIPANTS: u64 = 1000;
/// An alternative that should have this many converters has none by chance once in 20,000 times.
pub const SILENT_CONVERTERS: f64 = 10.0;
/// A rate is suspect below this share of another's...
pub const LOPSIDED_SHARE: f64 = 0.05;
/// ...that rests on this many converters.
const LOPSIDED_CONVERTERS: u64 = 25;
/// The suspect must be large enough for this many at the other's rate, of which chance leaves none once in 1,000 times.
const LOPSIDED_EXPECTED: f64 = 7.0;
const EARLY_CHANCE: f64 = 1e-4;

/// It does not block, since it favours no alternative. The recommendation has its own rule for it.
pub fn none_at_all(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Warning> {
    let participants = alternatives.sizes.iter().sum();
    let came_after_the_end = !kpi.decides() && signs.left_out.after_end > 0;
    let is_silent =
        signs.converters() == 0 && participants >= SILENT_PARTICIPANTS && !came_after_the_end;
    is_silent.then(|| {
        Warning::new(
            Concern::NobodyConverted {
                kpi: kpi.name.clone(),
                participants,
            },
            false,
        )
    })
}

/// An alternative without a converter.
pub fn silent(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let sizes = alternatives.sizes;
    let rate = signs.converters() as f64 / sizes.iter().sum::<u64>() as f64;
    let is_silent = |arm: usize| {
        signs.arms[arm].converters == 0 && sizes[arm] as f64 * rate >= SILENT_CONVERTERS
    };
    let arm = alternatives.in_use().find(|&arm| is_silent(arm))?;
    Some(Concern::SilentAlternative {
        kpi: kpi.name.clone(),
        alternative: alternatives.name(arm),
        participants: sizes[arm],
    })
}

/// An alternative with a tiny part of another's rate.
pub fn lopsided(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let converters = |arm: usize| signs.arms[arm].converters;
    let rate = |arm: usize| converters(arm) as f64 / alternatives.sizes[arm] as f64;
    let busy = alternatives
        .in_use()
        .filter(|&arm| converters(arm) >= LOPSIDED_CONVERTERS);
    let other = busy.max_by(|&a, &b| rate(a).total_cmp(&rate(b)))?;
    // A small alternative can have no converter yet by plain chance.
    let is_large_enough =
        |arm: usize| alternatives.sizes[arm] as f64 * rate(other) >= LOPSIDED_EXPECTED;
    let arm = alternatives
        .in_use()
        .find(|&arm| is_large_enough(arm) && rate(arm) < LOPSIDED_SHARE * rate(other))?;
    Some(Concern::LopsidedConversions {
        kpi: kpi.name.clone(),
        own: alternatives.count(arm, converters(arm)),
        other: alternatives.count(other, converters(other)),
    })
}

/// An alternative with far more conversions from before the exposure than another. No treatment reaches back
/// in time, so its conversions or its exposures are dated wrongly, and those that are left out should count.
pub fn before_exposure(alternatives: &Alternatives, kpi: &Kpi, signs: &Signs) -> Option<Concern> {
    let tally = |arm: usize| alternatives.tally(arm, signs.arms[arm].early);
    let share = |arm: usize| tally(arm).rate().unwrap_or(0.0);
    let is_suspect = |arm: usize, other: usize| {
        let excess = (share(arm) - share(other)) * alternatives.sizes[arm] as f64;
        // Under half a standard error of the count of converters, they could not change a result.
        let matters = excess > (signs.arms[arm].converters as f64).sqrt() / 2.0;
        matters && balance::of_shares(tally(arm), tally(other)) < EARLY_CHANCE
    };
    let mut pairs = alternatives
        .in_use()
        .flat_map(|treatment| [(0, treatment), (treatment, 0)]);
    let (arm, other) = pairs.find(|&(arm, other)| is_suspect(arm, other))?;
    Some(Concern::ConversionsBeforeExposure {
        kpi: kpi.name.clone(),
        own: alternatives.count(arm, signs.arms[arm].early),
        other: alternatives.count(other, signs.arms[other].early),
    })
}
