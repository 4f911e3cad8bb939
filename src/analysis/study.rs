//! What every question about one state of an experiment starts from: its KPIs, where its analysis ends,
//! and its alarms.

use std::sync::OnceLock;

use rayon::prelude::*;
use roaring::RoaringBitmap;

use super::horizon::{Cutoff, FullPlan, Horizon};
use super::judge::Judge;
use super::ledger::Ledger;
use super::population::{Population, Selection};
use super::roster::{Kpi, longest_window, roster, sole_kpi};
use super::split::Split;
use super::stops::{Ending, endings};
use super::units::Units;
use super::warnings::{self, Signs, Warning};
use super::{KeptRanges, covariate, measure, tasks_per_thread, windows};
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
    /// The alternatives that were stopped before that.
    pub endings: Vec<Ending>,
    /// Everyone within the analysis, whatever the slice.
    pub whole: Population<'a>,
    pub now: Timestamp,
    /// It starts empty. A caller who has those of an earlier study of the experiment puts them here.
    pub kept: KeptRanges,
    alarms: OnceLock<Vec<Warning>>,
    split: OnceLock<Split>,
}

impl<'a> Study<'a> {
    /// The ledger needs every participant and the conversions that [`super::roster::needs_conversions`]
    /// names, and must know of the other KPIs.
    pub fn new(
        experiment: &'a Experiment,
        ledger: &'a Ledger,
        excluded: &'a RoaringBitmap,
        slice: &'a Slice,
        now: Timestamp,
    ) -> Self {
        Self::with_units(experiment, ledger, None, excluded, slice, now)
    }

    /// The same, for an experiment that may have been randomised in units.
    pub fn with_units(
        experiment: &'a Experiment,
        ledger: &'a Ledger,
        units: Option<&'a Units>,
        excluded: &'a RoaringBitmap,
        slice: &'a Slice,
        now: Timestamp,
    ) -> Self {
        let alternatives = experiment.definition.alternatives.len();
        let selection = Selection {
            days: DayRange::default(),
            members: None,
            excluded,
            cutoff: Cutoff::default(),
            units,
        };
        let mut whole = Population::new(alternatives, ledger, selection);
        let plan = FullPlan::of(experiment, &whole);
        let own_horizon = |window_hours| Horizon::of(experiment, plan, window_hours, now);

        let mut roster = roster(experiment, ledger);
        if let Some(sole) = sole_kpi(&roster, &whole, own_horizon) {
            roster[sole].make_primary();
        }
        let horizon = match slice.as_of {
            Some(as_of) => Horizon::at(as_of, experiment, now),
            None => own_horizon(longest_window(&roster)),
        };
        if !horizon.cutoff.leaves_everyone() {
            whole = whole.within(horizon.cutoff);
        }
        let endings = endings(experiment, &horizon);
        roster
            .par_iter_mut()
            .with_min_len(tasks_per_thread(whole.size()))
            .for_each(|kpi| {
                if !kpi.has_chosen_metric {
                    kpi.metric = if whole.has_values(kpi) {
                        Metric::Value
                    } else {
                        Metric::Rate
                    };
                }
                if kpi.is_in(slice) {
                    kpi.exposed_by = windows::last_closed(experiment, &whole, kpi, &horizon, now);
                    // An earlier run's effect is in the covariate, and adjusting would reverse it into this one.
                    if !experiment.repeats_draw {
                        covariate::settle(&whole, &endings, kpi);
                    }
                }
            });
        Self {
            experiment,
            slice,
            roster,
            horizon,
            endings,
            whole,
            now,
            kept: KeptRanges::default(),
            alarms: OnceLock::new(),
            split: OnceLock::new(),
        }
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
        let selection = Selection {
            days: self.slice.days,
            members,
            ..self.whole.selection
        };
        Population::new(self.whole.sizes.len(), self.whole.ledger, selection)
    }

    pub(super) fn whole_split(&self) -> &Split {
        self.split
            .get_or_init(|| Split::of(self.experiment, &self.whole))
    }

    pub fn judge(&self, population: &Population) -> Judge {
        Judge::new(self, population)
    }

    /// What is wrong with the whole experiment, as far as the slice's KPIs show. It goes with every part.
    pub fn alarms(&self) -> &[Warning] {
        self.alarms.get_or_init(|| {
            let kpis: Vec<&Kpi> = self.kpis().collect();
            let gather = |kpi: &&Kpi| measure::signs(&self.whole, kpi, &self.kept);
            let signs: Vec<Vec<Signs>> = kpis
                .par_iter()
                .with_min_len(tasks_per_thread(self.whole.size()))
                .map(gather)
                .collect();
            warnings::of_experiment(self, signs.iter().map(Vec::as_slice))
        })
    }

    /// How many participants the team has left out, of those who would otherwise be in `population`.
    pub fn excluded(&self, population: &Population) -> u64 {
        let Selection {
            members, excluded, ..
        } = population.selection;
        let concerned = members.map_or_else(|| excluded.clone(), |members| excluded & members);
        let nobody = RoaringBitmap::new();
        let selection = Selection {
            members: Some(&concerned),
            excluded: &nobody,
            ..population.selection
        };
        Population::new(population.sizes.len(), population.ledger, selection).size()
    }
}
