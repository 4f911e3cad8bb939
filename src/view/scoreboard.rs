//! Results side by side, each lift drawn with its interval around zero.

use askama::Template;
use askama::filters::HtmlSafe;

use super::Key;
use super::number::{Unit, amount};
use super::scale::Scale;
use super::wording::kpis;
use super::wording::results::left_out;
use super::words::{count, percent};
use crate::analysis::{Estimate, KpiReport, Report, VersusControl};
use crate::model::definition::{Direction, Metric, Role};
use crate::stats::comparison::{Look, Reason, Verdict};
use crate::stats::finding::Margin;

#[derive(Template)]
#[template(path = "report/scoreboard.html")]
pub struct Scoreboard {
    groups: Vec<Group>,
    test: Look,
    /// Of every group, where they are to be compared with each other.
    axis: Option<Scale>,
}

impl HtmlSafe for Scoreboard {}

/// Every alternative's result on one KPI, in one segment or at one step.
pub struct Group {
    pub title: String,
    pub link: Option<String>,
    pub badge: Option<&'static str>,
    pub note: String,
    pub metric: Metric,
    /// Control first.
    pub results: Vec<Score>,
}

/// One alternative's result.
pub struct Score {
    pub key: Key,
    pub participants: u64,
    pub converters: u64,
    pub estimate: Estimate,
    /// That it was stopped, and what it is compared with.
    pub note: Option<String>,
}

/// A lift and its interval, in percent of the width of the drawing.
struct Whisker {
    at: f64,
    left: f64,
    width: f64,
    /// Whether the interval goes on past the left edge, and past the right.
    runs_off: [bool; 2],
}

impl Scoreboard {
    pub fn new(groups: Vec<Group>, test: Look) -> Self {
        Self {
            groups,
            test,
            axis: None,
        }
    }

    pub fn on_one_axis(groups: Vec<Group>, test: Look) -> Self {
        let scoreboard = Self::new(groups, test);
        Self {
            axis: Some(scoreboard.fit(&scoreboard.groups)),
            ..scoreboard
        }
    }

    /// Every KPI that [`stands_alone`], the deciding ones first. `link` says where a KPI's details are.
    pub fn of_kpis(report: &Report, link: impl Fn(&KpiReport) -> String) -> Self {
        let group = |kpi: &KpiReport| Group {
            link: Some(link(kpi)),
            badge: match kpi.role {
                Role::Primary => Some("Primary"),
                Role::Guardrail => Some("Guardrail"),
                Role::Secondary => None,
            },
            note: settings(kpi),
            ..Group::new(kpi.name.to_string(), kpi)
        };
        Self::new(
            by_role(report)
                .into_iter()
                .filter(|kpi| stands_alone(report, kpi))
                .map(group)
                .collect(),
            report.test,
        )
    }

    fn scale(&self, group: &Group) -> Scale {
        self.axis
            .unwrap_or_else(|| self.fit(std::slice::from_ref(group)))
    }

    /// An interval far wider than any lift runs off the edge, so that it does not shrink the others.
    fn fit(&self, groups: &[Group]) -> Scale {
        let results = || groups.iter().flat_map(|group| &group.results);
        let comparisons = || results().filter_map(|result| result.estimate.versus_control.as_ref());
        let furthest = |reach: f64, lift: f64| reach.max(lift.abs());
        let lifts = comparisons()
            .filter_map(|versus| versus.lift)
            .fold(0.0, furthest);
        let limits = comparisons()
            .filter_map(|versus| versus.deciding.lift_interval)
            .flatten()
            .fold(lifts, furthest);
        Scale::around_zero(limits.min((2.0 * lifts).max(1.0)))
    }

    /// The labels of the axis's two ends, if anything is drawn on it.
    fn ends(&self, group: &Group) -> Option<[String; 2]> {
        let mut comparisons = group
            .results
            .iter()
            .filter_map(|result| result.estimate.versus_control.as_ref());
        if comparisons.all(|versus| versus.lift.is_none()) {
            return None;
        }
        let reach = self.scale(group).step;
        Some([-reach, reach].map(|end| Unit::Lift.tick(end, reach / 10.0).replace(".0%", "%")))
    }

    fn whisker(&self, group: &Group, versus: &VersusControl) -> Option<Whisker> {
        let scale = self.scale(group);
        let lift = versus.lift?;
        let [low, high] = versus
            .deciding
            .lift_interval
            .unwrap_or([lift; 2])
            .map(|limit| scale.place(limit));
        let [left, right] = [low, high].map(|place| place.clamp(0.0, 100.0));
        Some(Whisker {
            at: scale.place(lift),
            left,
            width: right - left,
            runs_off: [low < left, high > right],
        })
    }

    /// The lift and its interval; where control has nothing to lift, the plain difference.
    fn lift(&self, group: &Group, versus: &VersusControl) -> (String, String) {
        match versus.lift {
            Some(lift) => (
                Unit::Lift.show(lift),
                Unit::Lift.span(versus.deciding.lift_interval),
            ),
            None => (
                Unit::of(group.metric).difference().show(versus.difference),
                String::new(),
            ),
        }
    }
}

impl Group {
    pub fn new(title: String, kpi: &KpiReport) -> Self {
        let results = kpi
            .alternatives
            .iter()
            .enumerate()
            .map(|(arm, alternative)| Score {
                key: Key::new(arm, &alternative.name),
                participants: alternative.participants,
                converters: alternative.converters,
                estimate: alternative.deciding(kpi.metric).clone(),
                note: kpis::stop(kpi, alternative),
            });
        Self {
            title,
            link: None,
            badge: None,
            note: String::new(),
            metric: kpi.metric,
            results: results.collect(),
        }
    }
}

impl Score {
    fn figure(&self, group: &Group) -> String {
        Unit::of(group.metric).show(self.estimate.estimate)
    }

    fn tally(&self) -> String {
        format!("{} of {}", count(self.converters), count(self.participants))
    }
}

/// The class and the words for a verdict.
fn verdict(versus: &VersusControl) -> (&'static str, &'static str) {
    match (versus.verdict, versus.reason_code) {
        (Verdict::Better, _) => ("good", "Better"),
        _ if versus.margin == Some(Margin::Within) => ("good", "Within margin"),
        (Verdict::Worse, _) => ("bad", "Worse"),
        (_, Reason::Significant | Reason::NotSignificant) => ("open", "Undecided"),
        (_, Reason::SampleRatioMismatch) => ("open", "Withheld"),
        (_, Reason::NoVariance) => ("open", "No variation"),
        (_, Reason::BeforePlannedSize) => ("open", "Too early"),
        _ => ("open", "Too little data"),
    }
}

fn chance(versus: &VersusControl) -> String {
    Unit::Chance.show(versus.chance_to_beat)
}

/// The report's KPIs: primary, then guardrails, then the rest.
pub fn by_role(report: &Report) -> Vec<&KpiReport> {
    let mut kpis: Vec<_> = report.kpis.iter().collect();
    kpis.sort_by_key(|kpi| (kpi.role != Role::Primary, kpi.role != Role::Guardrail));
    kpis
}

/// Whether the KPI belongs among the results. An event that another KPI reads would mislead beside it: summed
/// latencies, say, with higher taken for better.
pub fn stands_alone(report: &Report, kpi: &KpiReport) -> bool {
    !kpi.is_ingredient || report.kpis.iter().all(|other| other.is_ingredient)
}

pub fn measure(metric: Metric) -> &'static str {
    match metric {
        Metric::Rate => "Conversion rate",
        Metric::Value => "Value per participant",
        Metric::Count => "Events per participant",
        Metric::ValuePerConversion => "Value per conversion",
        Metric::Ratio => "Ratio",
        Metric::Quantile => "Quantile of values",
    }
}

/// What is measured, and every setting that changes the figures.
fn settings(kpi: &KpiReport) -> String {
    let settings = [
        (kpi.direction == Direction::Lower).then(|| "lower is better".into()),
        kpi.window_hours
            .filter(|_| kpi.after_hours.is_none())
            .map(|hours| format!("within {} h of exposure", amount(hours))),
        kpi.cap.and_then(|cap| {
            Some(format!(
                "{} capped at {}",
                count(cap.capped),
                amount(cap.value?)
            ))
        }),
        kpi.margin
            .map(|margin| format!("up to {} worse is acceptable", percent(margin))),
        left_out(&kpi.left_out).map(|reasons| format!("conversions left out: {reasons}")),
        kpi.tracking_checked.then(|| "tracking confirmed".into()),
        kpis::adjustment(kpi).map(|adjustment| format!("lift {adjustment}")),
    ];
    let mut phrases = vec![kpis::title(kpi)];
    phrases.extend(kpis::events(kpi));
    phrases.extend(settings.into_iter().flatten());
    phrases.join(" · ")
}
