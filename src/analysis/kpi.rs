//! One KPI as a study has it: the settings in force, and what each of its events adds.

use super::covariate::{Covariate, CovariateFault};
use super::ledger::{Ledger, Row};
use crate::model::definition::{Direction, KpiSettings, Metric, Role};
use crate::model::experiment::{Experiment, Observed};
use crate::model::fact::KpiId;
use crate::model::feed::{Feed, FeedId};
use crate::model::name::KpiName;
use crate::model::slice::Slice;
use crate::model::time::Moment;

/// A KPI's settings with their defaults filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Kpi {
    pub name: KpiName,
    /// `None` while only the definition names it.
    pub id: Option<KpiId>,
    /// The events that are its conversions.
    pub source: Feed,
    /// Their rows. `None` while nothing is known of them.
    pub feed: Option<FeedId>,
    /// A ratio's denominator, as a KPI of that event with the same window.
    pub per: Option<Box<Kpi>>,
    /// What is taken off the total, likewise.
    pub minus: Option<Box<Kpi>>,
    /// Unless it was chosen, a [`super::Study`] settles it from the conversions that count.
    pub metric: Metric,
    pub has_chosen_metric: bool,
    pub quantile: Option<f64>,
    pub role: Role,
    pub has_chosen_role: bool,
    /// The definition names it.
    pub has_settings: bool,
    /// The definition names it only as an event that another KPI reads.
    pub is_ingredient: bool,
    pub direction: Direction,
    pub cap: Option<f64>,
    pub after_hours: Option<f64>,
    pub window_hours: Option<f64>,
    pub margin: Option<f64>,
    pub max_value: Option<f64>,
    pub trusted_only: bool,
    pub tracking_checked: bool,
    /// With `after_hours`, the latest exposure whose window has closed. A [`super::Study`] settles it.
    pub exposed_by: Option<Moment>,
    /// What it is adjusted by. A [`super::Study`] settles it from the whole experiment.
    pub covariate: Option<Covariate>,
    /// Why it is not adjusted, though it has a covariate.
    pub covariate_fault: Option<CovariateFault>,
}

/// What an event is to a KPI.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Conversion,
    Per,
    Minus,
}

/// What some events add to a participant's outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Contribution {
    pub total: f64,
    /// What the total is divided by where the metric is over events: a ratio's denominator, or else how many
    /// conversions have a value.
    pub base: f64,
}

impl Kpi {
    pub(super) fn new(experiment: &Experiment, ledger: &Ledger, name: &KpiName) -> Self {
        let definition = &experiment.definition;
        let settings = definition.kpis.get(name);
        let own = settings.cloned().unwrap_or_default();
        Self {
            has_settings: settings.is_some(),
            is_ingredient: settings.is_none() && definition.declared_kpis().contains(name),
            ..Self::of_settings(name, &own, &experiment.observed, ledger)
        }
    }

    fn of_settings(
        name: &KpiName,
        own: &KpiSettings,
        observed: &Observed,
        ledger: &Ledger,
    ) -> Self {
        let feeds = own.feeds(name);
        let metric = own.metric.or(own.minus.as_ref().map(|_| Metric::Value));
        let main = Self {
            name: name.clone(),
            id: observed.kpi_id(name),
            feed: ledger.feed(observed, &feeds.main),
            source: feeds.main,
            per: None,
            minus: None,
            metric: metric.unwrap_or(Metric::Rate),
            has_chosen_metric: metric.is_some(),
            quantile: own.quantile,
            role: own.role.unwrap_or(Role::Secondary),
            has_chosen_role: own.role.is_some(),
            has_settings: true,
            is_ingredient: false,
            direction: own.direction,
            cap: own.cap,
            after_hours: own.after_hours,
            window_hours: own.window_hours,
            margin: own.margin,
            max_value: own.max_value,
            trusted_only: own.trusted_only,
            tracking_checked: own.tracking_checked,
            exposed_by: None,
            covariate: None,
            covariate_fault: None,
        };
        let other_event = |source: Feed, max_value: Option<f64>| {
            Box::new(Self {
                name: source.event.clone(),
                id: observed.kpi_id(&source.event),
                feed: ledger.feed(observed, &source),
                source,
                max_value,
                ..main.clone()
            })
        };
        // A denominator is in other units than the values that `max_value` limits.
        let per = feeds.per.map(|source| other_event(source, None));
        let minus = feeds.minus.map(|source| other_event(source, own.max_value));
        Self { per, minus, ..main }
    }

    pub(super) fn make_primary(&mut self) {
        self.role = Role::Primary;
        for event in self.per.iter_mut().chain(&mut self.minus) {
            event.role = Role::Primary;
        }
    }

    /// Whether the recommendation depends on it.
    pub fn decides(&self) -> bool {
        self.role != Role::Secondary
    }

    pub fn is_in(&self, slice: &Slice) -> bool {
        slice.kpis.is_empty() || slice.kpis.contains(&self.name)
    }

    /// Each event that it reads, its conversions first.
    pub fn parts(&self) -> impl Iterator<Item = (Part, &Self)> {
        let parts = [
            (Part::Conversion, Some(self)),
            (Part::Per, self.per.as_deref()),
            (Part::Minus, self.minus.as_deref()),
        ];
        parts
            .into_iter()
            .filter_map(|(part, event)| Some((part, event?)))
    }

    /// What one event adds to a total.
    #[inline]
    pub fn amount(&self, row: &Row) -> f64 {
        match self.metric {
            Metric::Count => 1.0,
            Metric::Ratio => row.value().unwrap_or(1.0),
            _ => row.value().unwrap_or(0.0),
        }
    }

    /// What one participant's events of one part add.
    #[inline]
    pub fn contribution(&self, part: Part, rows: &[Row]) -> Contribution {
        let mut sum = Contribution::default();
        for row in rows {
            match part {
                Part::Conversion => {
                    sum.total += self.amount(row);
                    sum.base += f64::from(self.per.is_none() && row.value().is_some());
                }
                Part::Per => sum.base += self.amount(row),
                // Payment systems write a refund with either sign.
                Part::Minus => sum.total -= self.amount(row).abs(),
            }
        }
        sum
    }
}
