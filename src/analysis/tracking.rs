//! Signs that a KPI, or an alternative, is not tracked as the others are.
//!
//! A lost event looks just like a real effect, and a far larger one than treatments have. So on a KPI that
//! decides, each of these blocks the recommendation until the team confirms that it is real.

use std::collections::BTreeMap;

use super::document::{Warning, WarningCode};
use super::judge::Judge;
use super::population::Daily;
use super::roster::Kpi;
use super::signs::Signs;
use super::words::{count, counted};
use crate::model::definition::{Definition, Metric};
use crate::model::name::AlternativeName;
use crate::model::time::Day;
use crate::stats::few_events::chance_of_none;

/// With this many participants, a KPI that nobody has met is more likely untracked than rare.
const SILENT_PARTICIPANTS: u64 = 1000;
/// An alternative that should have this many converters has none by chance once in 20,000 times.
const SILENT_CONVERTERS: f64 = 10.0;
/// A rate is suspect below this share of another's...
const LOPSIDED_SHARE: f64 = 0.05;
/// ...that rests on this many converters.
const LOPSIDED_CONVERTERS: u64 = 25;
/// With this many converters in each, values in only one alternative are no accident.
const VALUELESS_CONVERTERS: u64 = 10;
const STOPPED_DAYS: i32 = 2;
const STOPPED_CHANCE: f64 = 1e-4;

/// The alternatives of a whole experiment.
pub struct Arms<'a> {
    pub definition: &'a Definition,
    pub sizes: &'a [u64],
    pub judge: &'a Judge,
}

impl Arms<'_> {
    /// Those that get participants.
    fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.sizes.len()).filter(|&arm| self.judge.shares[arm] > 0.0)
    }

    fn name(&self, arm: usize) -> &AlternativeName {
        &self.definition.alternatives[arm].name
    }

    /// `signs` are by alternative.
    pub fn faults(&self, kpi: &Kpi, signs: &[Signs]) -> Vec<Warning> {
        let mut faults: Vec<_> = without_values(kpi, signs).into_iter().collect();
        if !kpi.tracking_checked {
            let rates = self.silent(kpi, signs).or_else(|| self.lopsided(kpi, signs));
            faults.extend(rates.or_else(|| self.conversions_stopped(kpi, signs)));
            faults.extend(self.values_on_one_side(kpi, signs).or_else(|| few_values(kpi, signs)));
        }
        faults
    }

    fn fault(&self, code: WarningCode, kpi: &Kpi, arm: usize, message: String) -> Warning {
        Warning {
            alternative: Some(self.name(arm).clone()),
            blocking: kpi.decides(),
            ..Warning::on(code, kpi, message)
        }
    }

    fn silent(&self, kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
        let participants: u64 = self.sizes.iter().sum();
        let converters: u64 = signs.iter().map(|signs| signs.converters).sum();
        let message = |among: u64, place: &str| {
            format!(
                "None of the {} participants{place} has converted on “{}”. Check that it is tracked.",
                count(among),
                kpi.name
            )
        };
        if converters == 0 {
            let warning = Warning::on(WarningCode::NoConversions, kpi, message(participants, ""));
            return (participants >= SILENT_PARTICIPANTS).then_some(warning);
        }
        let expected = |arm: usize| self.sizes[arm] as f64 * converters as f64 / participants as f64;
        let arm =
            self.in_use().find(|&arm| signs[arm].converters == 0 && expected(arm) >= SILENT_CONVERTERS)?;
        let message = message(self.sizes[arm], &format!(" in “{}”", self.name(arm)));
        Some(self.fault(WarningCode::NoConversions, kpi, arm, message))
    }

    fn lopsided(&self, kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
        let rate = |arm: usize| signs[arm].converters as f64 / self.sizes[arm] as f64;
        let busy = self.in_use().filter(|&arm| signs[arm].converters >= LOPSIDED_CONVERTERS);
        let other = busy.max_by(|&a, &b| rate(a).total_cmp(&rate(b)))?;
        // A small alternative can have no converter yet by plain chance.
        let is_telling = |arm: usize| self.sizes[arm] as f64 * rate(other) >= SILENT_CONVERTERS;
        let arm = self.in_use().find(|&arm| is_telling(arm) && rate(arm) < LOPSIDED_SHARE * rate(other))?;
        let tally = |arm: usize| {
            format!("{} of {} in “{}”", count(signs[arm].converters), count(self.sizes[arm]), self.name(arm))
        };
        let message = format!(
            "Only {} converted on “{}”, against {}. Check that it is tracked in both.",
            tally(arm),
            kpi.name,
            tally(other)
        );
        Some(self.fault(WarningCode::LopsidedConversions, kpi, arm, message))
    }

    fn values_on_one_side(&self, kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
        let busy = || self.in_use().filter(|&arm| signs[arm].converters >= VALUELESS_CONVERTERS);
        let other = busy().find(|&arm| signs[arm].valued > 0).filter(|_| kpi.metric == Metric::Value)?;
        let arm = busy().find(|&arm| signs[arm].valued == 0)?;
        let message = format!(
            "No conversion on “{}” has a value in “{}”, though some have in “{}”. Send values from both, or judge it on its rate.",
            kpi.name,
            self.name(arm),
            self.name(other)
        );
        Some(self.fault(WarningCode::NoValues, kpi, arm, message))
    }

    fn conversions_stopped(&self, kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
        let by_day = |signs: &Signs| {
            signs.latest.clone().into_days().filter_map(|(day, count)| Some((day?, count))).collect()
        };
        let (arm, last, since) = self.stopped(&signs.iter().map(by_day).collect::<Vec<_>>())?;
        let message = format!(
            "Nobody in “{}” has converted on “{}” since {last}, while {} did in the other alternatives. Check that it is still tracked.",
            self.name(arm),
            kpi.name,
            counted(since, "participant")
        );
        Some(self.fault(WarningCode::TrackingStopped, kpi, arm, message))
    }

    /// It touches every KPI, so it blocks until each one that decides is confirmed.
    pub fn participants_stopped(&self, daily: &Daily<u64>, roster: &[Kpi]) -> Option<Warning> {
        let mut deciding = roster.iter().filter(|kpi| kpi.decides()).peekable();
        if deciding.peek().is_some() && deciding.all(|kpi| kpi.tracking_checked) {
            return None;
        }
        let mut arms = vec![BTreeMap::new(); self.sizes.len()];
        for (&(day, arm), &count) in daily {
            arms[arm.index()].extend(day.map(|day| (day, count)));
        }
        let (arm, last, since) = self.stopped(&arms)?;
        let message = format!(
            "“{}” has had no new participant since {last}, while the other alternatives had {}. Check that it is still shown and tracked.",
            self.name(arm),
            count(since)
        );
        let alternative = Some(self.name(arm).clone());
        Some(Warning { alternative, blocking: true, ..Warning::new(WarningCode::TrackingStopped, message) })
    }

    /// An alternative whose events have stopped while the others' go on, its last day, and how many the
    /// others have had since.
    fn stopped(&self, arms: &[BTreeMap<Day, u64>]) -> Option<(usize, Day, u64)> {
        let days =
            |arm: usize| arms[arm].iter().map(|(&day, &count)| (day, count)).filter(|&(_, count)| count > 0);
        let mut all = BTreeMap::<Day, u64>::new();
        for (day, count) in self.in_use().flat_map(days) {
            *all.entry(day).or_default() += count;
        }
        let (&latest, total) = (all.keys().next_back()?, all.values().sum());
        self.in_use().find_map(|arm| {
            let (last, _) = days(arm).next_back().filter(|&(last, _)| latest.since(last) >= STOPPED_DAYS)?;
            let since = all.range(last..).skip(1).map(|(_, count)| count).sum();
            let own = days(arm).map(|(_, count)| count).sum();
            (chance_of_none(own, since, total) < STOPPED_CHANCE).then_some((arm, last, since))
        })
    }
}

fn without_values(kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
    let lacking = kpi.metric == Metric::Value
        && signs.iter().any(|signs| signs.converters > 0)
        && signs.iter().all(|signs| signs.valued == 0);
    lacking.then(|| {
        let message = format!(
            "“{}” is judged on value, but none of its conversions has one. Send values, or judge it on its rate.",
            kpi.name
        );
        Warning { blocking: kpi.decides(), ..Warning::on(WarningCode::NoValues, kpi, message) }
    })
}

/// One stray value makes a rate a value, and then nearly every converter counts as 0.
fn few_values(kpi: &Kpi, signs: &[Signs]) -> Option<Warning> {
    let converters: u64 = signs.iter().map(|signs| signs.converters).sum();
    let valued: u64 = signs.iter().map(|signs| signs.valued).sum();
    let is_doubtful =
        kpi.metric == Metric::Value && !kpi.has_chosen_metric && converters >= 2 * VALUELESS_CONVERTERS;
    (is_doubtful && valued > 0 && 2 * valued < converters).then(|| {
        let message = format!(
            "“{}” is judged on value, but only {} of its {} have one, and the others count as 0. Choose whether its rate or its value decides.",
            kpi.name, count(valued), counted(converters, "converter")
        );
        Warning { blocking: kpi.decides(), ..Warning::on(WarningCode::FewValues, kpi, message) }
    })
}
