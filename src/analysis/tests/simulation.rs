//! Seeded experiments with a known truth, from single events through a study to each day's interval.
//!
//! `SPLITMAP_SIMULATION_RUNS` sets how many of each; docs/statistics.md has the figures.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::{Trial, noon, on};
use crate::analysis::timeline::Point;
use crate::model::definition::{KpiSettings, Metric, Stopping};
use crate::model::slice::Slice;

const DEFAULT_RUNS: u32 = 60;
const PARTICIPANTS: u32 = 1000;
const DAYS: u32 = 4;
/// Of clicks, views, latencies and returns alike.
const LIFT: f64 = 0.3;

pub(super) fn runs() -> u32 {
    std::env::var("SPLITMAP_SIMULATION_RUNS").map_or(DEFAULT_RUNS, |runs| runs.parse().unwrap())
}

/// Fails above 5%, within three standard errors.
#[track_caller]
pub(super) fn assert_rare(what: &str, count: u32) {
    let runs = f64::from(runs());
    let limit = 0.05 + 3.0 * (0.05 * 0.95 / runs).sqrt();
    assert!(
        f64::from(count) / runs <= limit,
        "{what}: {count} of {runs}"
    );
}

pub(super) fn percent(count: u32) -> String {
    format!("{:.1}%", 100.0 * f64::from(count) / f64::from(runs()))
}

pub(super) fn lognormal(sigma: f64, rng: &mut SmallRng) -> f64 {
    (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}

/// Whether the interval of the lift leaves out this one.
pub(super) fn rejects(point: &Point, lift: f64) -> bool {
    point
        .band
        .is_some_and(|[low, high]| !(low..=high).contains(&lift))
}

/// How one person behaves. Their events are far from independent.
struct Habits {
    views: f64,
    slowness: f64,
    click_rate: f64,
}

impl Habits {
    fn events(&self, lift: f64, rng: &mut SmallRng) -> Vec<(&'static str, Option<f64>)> {
        let mut events = Vec::new();
        for _ in 0..(self.views * (1.0 + lift) + rng.random::<f64>()) as u32 {
            let latency = self.slowness * lognormal(0.4, rng) * (1.0 + lift);
            events.push(("view", None));
            events.push(("load", Some(latency)));
            events.push(("rounded", Some((latency * 4.0).floor())));
            if rng.random_bool(self.click_rate * (1.0 + lift)) {
                events.push(("click", None));
            }
            if rng.random_bool(0.1) {
                events.push(("refund", Some(latency)));
            }
        }
        events
    }
}

/// Events have been tracked only since shortly before the start, so the first day's participants have no history.
fn site(lift: f64, with_history: bool, rng: &mut SmallRng) -> Trial {
    let mut trial = Trial::new(2);
    for place in 0..PARTICIPANTS {
        let arm = u8::from(rng.random_bool(0.5));
        let day = i64::from(place * DAYS / PARTICIPANTS);
        let id = trial.expose(arm, on(day), None);
        let habits = Habits {
            views: 2.0 * lognormal(0.7, rng),
            slowness: lognormal(0.4, rng),
            click_rate: 0.1 + 0.6 * rng.random::<f64>(),
        };
        let lift = lift * f64::from(arm);
        for (event, value) in habits.events(lift, rng) {
            trial.convert(id, event, on(day), value);
        }
        if rng.random_bool(0.4 * (1.0 + lift)) {
            trial.convert(id, "return", on(day + 1), None);
        }
        if with_history && day > 0 {
            for (event, value) in habits.events(0.0, rng) {
                trial.did_earlier(id, event, value);
            }
        }
    }
    trial.now = noon(30);
    trial.definition().planned_size = Some(PARTICIPANTS.into());
    trial
}

/// A kind of KPI, and how many runs gave each outcome.
struct Kind {
    name: &'static str,
    settings: KpiSettings,
    /// With planned stopping, at any look.
    false_verdicts: u32,
    false_at_fixed_horizon: u32,
    found: u32,
}

impl Kind {
    fn new(name: &'static str, event: &str, metric: Metric) -> Self {
        Self {
            name,
            settings: KpiSettings {
                event: event.parse().ok(),
                metric: Some(metric),
                ..KpiSettings::default()
            },
            false_verdicts: 0,
            false_at_fixed_horizon: 0,
            found: 0,
        }
    }

    fn with(mut self, edit: impl Fn(&mut KpiSettings)) -> Self {
        edit(&mut self.settings);
        self
    }

    /// The treatment's, on each day.
    fn points(&self, trial: &mut Trial, stopping: Stopping) -> Vec<Point> {
        trial.definition().stopping = stopping;
        trial.settings("kpi").clone_from(&self.settings);
        let slice = Slice {
            kpis: vec!["kpi".parse().unwrap()],
            ..Slice::default()
        };
        let study = trial.study(&slice);
        let kpi = study.kpis().next().unwrap();
        study.timeline(kpi, None).alternatives.remove(1)
    }
}

fn check(with_history: bool, mut kinds: Vec<Kind>) {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..runs() {
        let mut alike = site(0.0, with_history, &mut rng);
        let mut changed = site(LIFT, with_history, &mut rng);
        for kind in &mut kinds {
            let has_verdict = |points: &[Point]| points.iter().any(|point| rejects(point, 0.0));
            kind.false_verdicts +=
                u32::from(has_verdict(&kind.points(&mut alike, Stopping::Planned)));
            let last = kind.points(&mut alike, Stopping::Fixed).pop().unwrap();
            kind.false_at_fixed_horizon += u32::from(rejects(&last, 0.0));
            kind.found += u32::from(has_verdict(&kind.points(&mut changed, Stopping::Planned)));
        }
    }
    for kind in kinds {
        let counts = [kind.false_verdicts, kind.false_at_fixed_horizon, kind.found];
        println!("| {} | {} |", kind.name, counts.map(percent).join(" | "));
        assert_rare(kind.name, kind.false_verdicts);
        assert_rare(kind.name, kind.false_at_fixed_horizon);
        assert!(2 * kind.found > runs(), "{}: power", kind.name);
    }
}

fn ratio(name: &'static str) -> Kind {
    Kind::new(name, "click", Metric::Ratio).with(|kpi| kpi.per = "view".parse().ok())
}

fn net(name: &'static str) -> Kind {
    Kind::new(name, "load", Metric::Value).with(|kpi| kpi.minus = "refund".parse().ok())
}

#[test]
fn counts_means_ratios_net_values_and_retention_seldom_give_false_verdicts() {
    let retention = Kind::new("Retention", "return", Metric::Rate).with(|kpi| {
        kpi.after_hours = Some(24.0);
        kpi.window_hours = Some(48.0);
    });
    let kinds = vec![
        Kind::new("Count", "view", Metric::Count),
        Kind::new("Value per conversion", "load", Metric::ValuePerConversion),
        ratio("Ratio"),
        net("Net value"),
        retention,
    ];
    check(false, kinds);
}

#[test]
fn quantiles_seldom_give_false_verdicts() {
    let quantile = |name, event, quantile| {
        Kind::new(name, event, Metric::Quantile).with(|kpi| kpi.quantile = Some(quantile))
    };
    let kinds = vec![
        quantile("Median", "load", 0.5),
        quantile("P95", "load", 0.95),
        quantile("P75 of rounded values", "rounded", 0.75),
    ];
    check(false, kinds);
}

#[test]
fn adjusting_by_history_seldom_gives_false_verdicts() {
    let kinds = vec![
        Kind::new("Rate, with history", "click", Metric::Rate),
        Kind::new("Count, with history", "view", Metric::Count),
        Kind::new(
            "Value per conversion, with history",
            "load",
            Metric::ValuePerConversion,
        ),
        ratio("Ratio, with history"),
        net("Net value, with history"),
    ];
    check(true, kinds);
}
