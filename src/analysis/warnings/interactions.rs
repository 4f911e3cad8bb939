//! Whether a treatment's effect depends on another experiment that the same people are in.
//!
//! The experiments assign independently, so the people in each of the other's alternatives are an experiment of their
//! own, and their effects can be compared as those of segments are.

use std::cmp::Reverse;

use roaring::RoaringBitmap;

use super::{Concern, Warning};
use crate::analysis::join::Links;
use crate::analysis::judge::Judge;
use crate::analysis::kpi::Kpi;
use crate::analysis::ledger::Ledger;
use crate::analysis::{Study, outcomes};
use crate::model::definition::Role;
use crate::model::experiment::Experiment;
use crate::model::fact::Arm;
use crate::model::id::ETag;
use crate::model::name::{AlternativeName, ExperimentName};
use crate::model::person::PersonKey;
use crate::stats::chi_squared::heterogeneity;
use crate::stats::comparison::{Comparison, Summary};
use crate::stats::gate::LEAST_PARTICIPANTS;
use crate::stats::sample::Pair;

/// Over all pairs of experiments together. It is strict because the check is made at every look.
const CHANCE: f64 = 0.01;
/// Fewer people in one of the other's alternatives cannot pass the gate.
const LEAST_IN_GROUP: u64 = 2 * LEAST_PARTICIPANTS;
/// With fewer participants, an experiment has no two groups to compare.
pub const LEAST_IN_EXPERIMENT: u64 = 2 * LEAST_IN_GROUP;
/// Each group takes a pass over the KPI's events, so only the experiments with most people in common are compared.
const MOST_GROUPS: usize = 60;

/// Who is in a running experiment's alternatives, less those that are stopped.
pub struct Enrolment {
    name: ExperimentName,
    /// After a reset, internal ids stand for other people.
    etag: ETag,
    alternatives: Vec<AlternativeName>,
    /// In order of person.
    people: Vec<Enrolled>,
}

#[derive(Clone, Copy)]
struct Enrolled {
    person: PersonKey,
    id: u32,
    arm: Arm,
}

/// The participants who are in one alternative of the other experiment.
struct Group<'a> {
    alternative: &'a AlternativeName,
    ids: RoaringBitmap,
}

impl Enrolment {
    /// It keeps about `most` people: those with the least keys, so that every experiment keeps the same ones.
    pub fn new(
        experiment: &Experiment,
        own: &Ledger,
        keys: &[PersonKey],
        links: &Links,
        most: u64,
    ) -> Self {
        let size: u64 = own.daily_participants().map(|(.., count)| count).sum();
        let greatest_key = (u64::MAX / size.max(1)).saturating_mul(most);
        let mut people = Vec::new();
        for (id, participant) in own.participants() {
            let key = keys.get(id as usize).copied().unwrap_or(PersonKey::NONE);
            let person = links.of(key).map_or(key, |link| link.user);
            if key != PersonKey::NONE && person.0 <= greatest_key {
                people.push((person, participant.exposure, id, participant.arm));
            }
        }
        people.sort_unstable();
        people.dedup_by_key(|(person, ..)| *person);
        people.retain(|&(.., arm)| experiment.stop_of(arm).is_none());
        let alternatives = experiment.definition.alternatives.iter();
        Self {
            name: experiment.name().clone(),
            etag: experiment.etag,
            alternatives: alternatives.map(|own| own.name.clone()).collect(),
            people: people
                .into_iter()
                .map(|(person, _, id, arm)| Enrolled { person, id, arm })
                .collect(),
        }
    }

    /// Its participants by their alternative in `other`, where there are enough of them.
    fn groups_in<'a>(&self, other: &'a Self) -> Vec<Group<'a>> {
        let mut by_arm = vec![Vec::new(); other.alternatives.len()];
        let mut others = other.people.iter().peekable();
        for own in &self.people {
            while others.next_if(|next| next.person < own.person).is_some() {}
            if let Some(same) = others.next_if(|next| next.person == own.person) {
                by_arm[same.arm.index()].push(own.id);
            }
        }
        let mut groups = Vec::new();
        for (alternative, mut ids) in other.alternatives.iter().zip(by_arm) {
            if ids.len() as u64 >= LEAST_IN_GROUP {
                ids.sort_unstable();
                groups.push(Group {
                    alternative,
                    ids: ids.into_iter().collect(),
                });
            }
        }
        groups
    }
}

/// On the primary KPIs among [`Study::kpis`]. `running` has the study's own experiment too.
pub fn find(study: &Study, running: &[Enrolment]) -> Vec<Warning> {
    let experiment = study.experiment;
    let is_own = |enrolment: &&Enrolment| enrolment.name == *experiment.name();
    let Some(own) = running
        .iter()
        .find(is_own)
        .filter(|own| own.etag == experiment.etag)
    else {
        return Vec::new();
    };
    let others = running.iter().filter(|other| !is_own(other));
    let mut overlaps: Vec<_> = others
        .map(|other| (&other.name, own.groups_in(other)))
        .collect();
    overlaps.retain(|(_, groups)| groups.len() >= 2);
    overlaps.sort_by_key(|(_, groups)| {
        Reverse(groups.iter().map(|group| group.ids.len()).sum::<u64>())
    });

    let judge = study.judge(&study.whole);
    let pairs = running.len() * (running.len() - 1) / 2;
    let least_chance = CHANCE / pairs as f64 / f64::from(judge.comparisons);
    let mut warnings = Vec::new();
    for kpi in study.kpis().filter(|kpi| kpi.role == Role::Primary) {
        let limit = outcomes::limit(&study.whole.counted(kpi), kpi);
        let mut compared = 0;
        for (other, groups) in &overlaps {
            if compared >= MOST_GROUPS {
                break;
            }
            compared += groups.len();
            let summarize = |group: &Group| {
                let population = study.population(Some(&group.ids));
                let arms = outcomes::collect(&population.counted(kpi), kpi);
                arms.iter().map(|arm| arm.deciding(kpi, limit)).collect()
            };
            let summaries: Vec<Vec<Summary>> = groups.iter().map(summarize).collect();
            let concern = judge.arms_in_use().filter(|&arm| arm > 0).find_map(|arm| {
                let effects = effects(&judge, kpi, arm, groups, &summaries);
                let (least, greatest) =
                    extremes(&effects).filter(|_| chance(&effects) < least_chance)?;
                Some(Concern::Interaction {
                    kpi: kpi.name.clone(),
                    alternative: experiment.definition.alternatives[arm].name.clone(),
                    other: (*other).clone(),
                    lifts: [least, greatest].map(|(name, pair)| (name.clone(), pair.lift())),
                })
            });
            warnings.extend(concern.map(|concern| Warning::new(concern, false)));
        }
    }
    warnings
}

/// An alternative of the other experiment, and the treatment beside control among its people.
type Effect<'a> = (&'a AlternativeName, Pair);

/// In the groups that pass the gate.
fn effects<'a>(
    judge: &Judge,
    kpi: &Kpi,
    arm: usize,
    groups: &[Group<'a>],
    summaries: &[Vec<Summary>],
) -> Vec<Effect<'a>> {
    let rule = judge.rule(arm, kpi.direction);
    let effect = |(group, arms): (&Group<'a>, &Vec<Summary>)| {
        let comparison = Comparison::new(judge.kind(kpi.metric), &arms[0], &arms[arm], rule);
        let pair = comparison.pair.filter(|pair| pair.variance().is_some())?;
        (comparison.gate_growth()? <= 1.0).then_some((group.alternative, pair))
    };
    groups.iter().zip(summaries).filter_map(effect).collect()
}

/// The p-value of "the two experiments' effects add up, or multiply". Either way, each can be judged alone.
fn chance(effects: &[Effect]) -> f64 {
    let differences = effects
        .iter()
        .map(|(_, pair)| Some((pair.difference(), pair.variance()?.sqrt())));
    let ratios = effects.iter().map(|(_, pair)| pair.log_ratio());
    let p_value = |effects: Option<Vec<(f64, f64)>>| heterogeneity(&effects?);
    let of_differences = p_value(differences.collect()).unwrap_or(1.0);
    p_value(ratios.collect()).map_or(of_differences, |of_ratios| of_ratios.max(of_differences))
}

/// Where the treatment adds least, and most.
fn extremes<'a>(effects: &[Effect<'a>]) -> Option<(Effect<'a>, Effect<'a>)> {
    let by_size = |a: &&Effect, b: &&Effect| a.1.difference().total_cmp(&b.1.difference());
    Some((
        *effects.iter().min_by(by_size)?,
        *effects.iter().max_by(by_size)?,
    ))
}
