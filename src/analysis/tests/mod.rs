//! Reports on small experiments whose right figures can be worked out by hand.

mod figures;
mod guardrails;
mod healthy;
mod history;
mod horizons;
mod kinds;
mod laws;
mod outages;
mod ranges;
mod recommendations;
mod retention;
mod safeguards;
mod simulation;
mod stops;
mod units;
mod values;

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::ledger::{Ledger, Row};
use super::timeline::Timeline;
use super::units::{UnitValues, Units};
use super::warnings::WarningCode;
use super::{Action, Periods, Recommendation, Report, Study, VersusControl};
use crate::facts::manifest::Rank;
use crate::model::definition::{Definition, Direction, KpiSettings, Metric, Role};
use crate::model::experiment::{Experiment, Origin};
use crate::model::fact::{Arm, Conversion, Exposure, Fact, KpiId, Traits};
use crate::model::slice::Slice;
use crate::model::time::{Day, Granularity, Moment, Timestamp, Zone};

/// That many days after Monday, 2 March 2026.
fn day(number: i64) -> Day {
    "2026-03-02".parse::<Day>().unwrap().plus(number).unwrap()
}

fn on(number: i64) -> Moment {
    Moment::on(day(number))
}

fn noon(number: i64) -> Timestamp {
    Timestamp::from_epoch(i64::from(day(number).number()) * 86_400 + 43_200)
}

/// An experiment with the alternatives a, b, c... and its facts.
struct Trial {
    experiment: Experiment,
    ledger: Ledger,
    clients: u32,
    excluded: RoaringBitmap,
    now: Timestamp,
    /// Of the conversions that are added from now on.
    rank: Rank,
    history: BTreeMap<KpiId, Vec<Row>>,
    /// By internal id, in an experiment that has units.
    accounts: Vec<u32>,
    units: Option<Units>,
}

impl Trial {
    fn new(alternatives: usize) -> Self {
        let names = ('a'..)
            .take(alternatives)
            .map(|name| name.to_string().parse().unwrap())
            .collect();
        let definition = Definition::new("trial".parse().unwrap(), names, Zone::default());
        let experiment = Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0));
        Self {
            experiment,
            ledger: Ledger::default(),
            clients: 0,
            excluded: RoaringBitmap::new(),
            now: noon(9),
            rank: Rank::LIVE,
            history: BTreeMap::new(),
            accounts: Vec::new(),
            units: None,
        }
    }

    /// Alternatives of `size` participants each, exposed evenly over ten days, with this many
    /// converters on each KPI.
    fn of_rates<const ARMS: usize>(size: u32, kpis: &[(&str, [u32; ARMS])]) -> Self {
        let mut trial = Self::new(ARMS);
        for (arm, place) in (0..ARMS).flat_map(|arm| (0..size).map(move |place| (arm, place))) {
            let moment = on(i64::from(place % 10));
            let id = trial.expose(arm as u8, moment, None);
            for (kpi, _) in kpis
                .iter()
                .filter(|(_, converters)| place < converters[arm])
            {
                trial.convert(id, kpi, moment, None);
            }
        }
        trial
    }

    fn definition(&mut self) -> &mut Definition {
        &mut self.experiment.definition
    }

    fn settings(&mut self, kpi: &str) -> &mut KpiSettings {
        self.definition()
            .kpis
            .entry(kpi.parse().unwrap())
            .or_default()
    }

    /// Makes it the only KPI, and gives its settings.
    fn define(&mut self, kpi: &str, event: &str, metric: Metric) -> &mut KpiSettings {
        self.definition().kpis.clear();
        self.experiment.observed.converted.clear();
        let settings = self.settings(kpi);
        settings.event = Some(event.parse().unwrap());
        settings.metric = Some(metric);
        settings
    }

    /// Exposes a member of an account, which makes accounts the experiment's unit.
    fn member(&mut self, account: u32, arm: u8, moment: Moment) -> u32 {
        self.definition().unit = "account".parse().ok();
        self.accounts.push(account);
        self.expose(arm, moment, None)
    }

    /// `covariate` is for the KPI `spend`.
    fn expose(&mut self, arm: u8, moment: Moment, covariate: Option<f64>) -> u32 {
        let observed = &mut self.experiment.observed;
        let covariates =
            covariate.map(|x| (observed.add_kpi(&"spend".parse().unwrap()).unwrap(), x));
        let traits = Traits {
            covariates: covariates.into_iter().collect(),
            ..Traits::default()
        };
        self.ledger.add(
            &Fact::Exposure(Exposure {
                id: self.clients,
                arm: Arm(arm),
                moment,
                traits,
            }),
            Rank::LIVE,
        );
        self.clients += 1;
        self.clients - 1
    }

    fn convert(&mut self, id: u32, kpi: &str, moment: Moment, value: Option<f64>) {
        let conversion = self.conversion(id, kpi, moment, value);
        self.ledger.add(&Fact::Conversion(conversion), self.rank);
    }

    /// An event in the days before the exposure. Clients must come in order.
    fn did_earlier(&mut self, id: u32, event: &str, value: Option<f64>) {
        let conversion = self.conversion(id, event, on(-7), value);
        let rows = self.history.entry(conversion.kpi).or_default();
        rows.push(Row::new(&conversion, Rank::LIVE));
    }

    fn conversion(&mut self, id: u32, kpi: &str, moment: Moment, value: Option<f64>) -> Conversion {
        let metric = value.map_or(Metric::Rate, |_| Metric::Value);
        let kpi = self
            .experiment
            .observed
            .add_conversion(&kpi.parse().unwrap(), metric)
            .unwrap();
        Conversion {
            id,
            kpi,
            moment,
            clocked: false,
            public: false,
            repeat: false,
            value,
            event: None,
        }
    }

    /// A participant who makes these purchases, under the KPI `spend`, on the first day.
    fn buyer(&mut self, arm: u8, covariate: Option<f64>, purchases: &[f64]) {
        let id = self.expose(arm, on(0), covariate);
        for &value in purchases.iter() {
            self.convert(id, "spend", on(0), Some(value));
        }
    }

    /// Makes it a guardrail of which less is better, beside the primary KPI `buy`.
    fn guard(&mut self, kpi: &str) -> &mut KpiSettings {
        self.settings("buy").role = Some(Role::Primary);
        let settings = self.settings(kpi);
        *settings = KpiSettings {
            role: Some(Role::Guardrail),
            direction: Direction::Lower,
            ..KpiSettings::default()
        };
        settings
    }

    fn study<'a>(&'a mut self, slice: &'a Slice) -> Study<'a> {
        self.ledger.settle(&[]);
        for (&event, rows) in &self.history {
            self.ledger.set_history(event.into(), rows.clone());
        }
        if !self.accounts.is_empty() {
            let mut values = UnitValues::default();
            for (id, account) in (0..).zip(&self.accounts) {
                values.add(
                    account.to_string().parse().unwrap(),
                    &RoaringBitmap::from([id]),
                );
            }
            self.units = Some(values.finish(&self.ledger));
        }
        Study::with_units(
            &self.experiment,
            &self.ledger,
            self.units.as_ref(),
            &self.excluded,
            slice,
            self.now,
        )
    }

    fn sliced(&mut self, slice: &Slice, period: Granularity) -> Report {
        self.study(slice)
            .report(None, Periods::at_least(period))
            .unwrap()
    }

    fn among(&mut self, members: &RoaringBitmap) -> Report {
        self.study(&Slice::default())
            .report(Some(members), Periods::asked(None))
            .unwrap()
    }

    /// Of the first KPI.
    fn timeline(&mut self) -> Timeline {
        let slice = Slice::default();
        let study = self.study(&slice);
        study.timeline(&study.roster[0], None)
    }

    fn advice(&mut self) -> Recommendation {
        self.report().recommendation.unwrap()
    }

    fn warnings(&mut self) -> Vec<WarningCode> {
        self.report()
            .warnings
            .iter()
            .map(|warning| warning.code)
            .collect()
    }

    fn report(&mut self) -> Report {
        self.sliced(&Slice::default(), Granularity::Day)
    }
}

/// The blocking warning's code, and the alternative that it and the recommendation name.
fn fault(trial: &mut Trial) -> Option<(WarningCode, String)> {
    let warning = trial
        .report()
        .warnings
        .into_iter()
        .find(|warning| warning.blocking)?;
    let name = warning
        .alternative
        .map(|name| name.to_string())
        .unwrap_or_default();
    let advice = trial.advice();
    assert_eq!(advice.action, Action::FixSetup);
    assert!(
        name.is_empty() || advice.message().contains(&format!("“{name}”")),
        "{}",
        advice.message()
    );
    Some((warning.code, name))
}

/// The second alternative against control, on the first KPI's deciding metric.
fn versus(report: &Report) -> &VersusControl {
    let kpi = &report.kpis[0];
    kpi.alternatives[1]
        .deciding(kpi.metric)
        .versus_control
        .as_ref()
        .unwrap()
}

#[track_caller]
fn assert_near(actual: Option<f64>, expected: f64) {
    let actual = actual.expect("a figure");
    assert!(
        (actual - expected).abs() <= 1e-9 * expected.abs().max(1.0),
        "{actual} is not {expected}"
    );
}
