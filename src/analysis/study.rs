//! What every question about one state of an experiment starts from: its KPIs, where its analysis ends,
//! and its alarms.

use std::sync::OnceLock;

use roaring::RoaringBitmap;

use super::document::Warning;
use super::horizon::{Cutoff, Horizon};
use super::judge::Judge;
use super::ledger::Ledger;
use super::parallel::each_kpi;
use super::population::{Population, Selection};
use super::roster::{Kpi, roster};
use super::signs::{self, Signs};
use super::{health, tracking};
use crate::model::definition::Metric;
use crate::model::experiment::Experiment;
use crate::model::slice::{DayRange, Slice};
use crate::model::time::Timestamp;

pub struct Study<'a> {
    pub experiment: &'a Experiment,
    pub slice: &'a Slice,
    /// Every KPI, so that asking for fewer changes no verdict.
    pub roster: Vec<Kpi>,
    pub horizon: Horizon,
    /// Everyone within the analysis, whatever the slice.
    pub whole: Population<'a>,
    pub now: Timestamp,
    alarms: OnceLock<Vec<Warning>>,
}

impl<'a> Study<'a> {
    /// The ledger needs every participant and the conversions of the slice's KPIs, and must know of the others.
    pub fn new(
        experiment: &'a Experiment,
        ledger: &'a Ledger,
        excluded: &'a RoaringBitmap,
        slice: &'a Slice,
        now: Timestamp,
    ) -> Self {
        let definition = &experiment.definition;
        let mut roster = roster(experiment, ledger);
        let selection =
            Selection { days: DayRange::default(), members: None, excluded, cutoff: Cutoff::default() };
        let mut whole = Population::new(definition.alternatives.len(), ledger, selection);
        let horizon = match slice.as_of {
            Some(as_of) => Horizon::at(as_of, experiment, now),
            None => Horizon::of(experiment, &roster, &whole, now),
        };
        if !horizon.cutoff.leaves_everyone() {
            whole =
                Population::new(whole.sizes.len(), ledger, Selection { cutoff: horizon.cutoff, ..selection });
        }
        for kpi in roster.iter_mut().filter(|kpi| !kpi.has_chosen_metric) {
            kpi.metric = if whole.has_values(kpi) { Metric::Value } else { Metric::Rate };
        }
        Self { experiment, slice, roster, horizon, whole, now, alarms: OnceLock::new() }
    }

    /// The KPIs that were asked for.
    pub fn kpis(&self) -> impl Iterator<Item = &Kpi> {
        self.roster.iter().filter(|kpi| kpi.is_in(self.slice))
    }

    /// Whether [`Self::population`] is everyone within the analysis.
    pub fn is_whole(&self, members: Option<&RoaringBitmap>) -> bool {
        members.is_none() && self.slice.days == DayRange::default()
    }

    /// Those first exposed on the slice's days, and among `members` if it is given.
    pub fn population<'b>(&self, members: Option<&'b RoaringBitmap>) -> Population<'b>
    where
        'a: 'b,
    {
        if self.is_whole(members) {
            return self.whole.clone();
        }
        let selection = Selection { days: self.slice.days, members, ..self.whole.selection };
        Population::new(self.whole.sizes.len(), self.whole.ledger, selection)
    }

    pub fn judge(&self, population: &Population) -> Judge {
        Judge::new(self, population)
    }

    /// What is wrong with the whole experiment, as far as the slice's KPIs show. It goes with every part.
    pub fn alarms(&self) -> &[Warning] {
        self.alarms.get_or_init(|| {
            let mut kpis: Vec<_> = self.kpis().collect();
            let signs = each_kpi(self.whole.size(), &mut kpis, |kpi| signs::gather(&self.whole, kpi));
            self.alarms_from(signs.iter().map(Vec::as_slice))
        })
    }

    /// The same, for a caller who has gathered each of [`Self::kpis`]' signs over everyone.
    pub(super) fn alarms_from<'s>(&self, signs: impl Iterator<Item = &'s [Signs]>) -> Vec<Warning> {
        let judge = self.judge(&self.whole);
        let arms = tracking::Arms {
            definition: &self.experiment.definition,
            sizes: &self.whole.sizes,
            judge: &judge,
        };
        let mut alarms = health::of_experiment(self, &judge);
        alarms.extend(arms.participants_stopped(&self.whole.daily, &self.roster));
        for (kpi, signs) in self.kpis().zip(signs) {
            alarms.extend(arms.faults(kpi, signs));
        }
        alarms
    }

    /// How many participants the team has left out, of those who would otherwise be in `population`.
    pub fn excluded(&self, population: &Population) -> u64 {
        let Selection { members, excluded, .. } = population.selection;
        let concerned = members.map_or_else(|| excluded.clone(), |members| excluded & members);
        let nobody = RoaringBitmap::new();
        let selection = Selection { members: Some(&concerned), excluded: &nobody, ..population.selection };
        Population::new(population.sizes.len(), population.ledger, selection).size()
    }
}
