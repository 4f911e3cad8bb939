//! Results in groups of participants: segments, cohorts, the steps of a funnel and times to convert.

use std::collections::BTreeSet;

use askama::Template;
use askama::filters::HtmlSafe;

use super::advice::capitalized;
use super::chart::Chart;
use super::number::{Unit, duration, p_value};
use super::periods::period_title;
use super::scoreboard::{Group, Score, Scoreboard};
use super::table::Table;
use super::words::{count, counted, listed};
use super::{Key, plots};
use crate::analysis::Report;
use crate::analysis::segments::delay::KpiDelays;
use crate::analysis::segments::funnel::{Funnel, FunnelRemainder, FunnelStep};
use crate::analysis::segments::heterogeneity::{EffectScale, Heterogeneity};
use crate::model::definition::Metric;
use crate::model::name::KpiName;
use crate::stats::comparison::Look;

/// One KPI in groups that share no participant, and whether the effect differs between them.
#[derive(Template)]
#[template(path = "report/groups.html")]
pub struct Groups {
    finding: String,
    scoreboard: Scoreboard,
}

impl HtmlSafe for Groups {}

/// A group's title, where its own results are, and its report.
pub type Part<'a> = (String, Option<String>, &'a Report);

impl Groups {
    /// `kind` is what the groups are, such as `weeks`.
    pub fn new(kind: &str, parts: Vec<Part>, kpi: &KpiName, tests: &[Heterogeneity]) -> Self {
        let test = parts
            .first()
            .map_or(Look::Sequential, |(.., report)| report.test);
        let is_withheld = parts
            .iter()
            .all(|(.., report)| report.sample_ratio.withholds_verdicts);
        let group = |(title, link, report): Part| {
            Some(Group {
                link,
                badge: report.sample_ratio.mismatch.then_some("Uneven split"),
                note: counted(report.participants, "participant"),
                ..Group::new(title, report.kpis.iter().find(|other| other.name == *kpi)?)
            })
        };
        let scoreboard =
            Scoreboard::on_one_axis(parts.into_iter().filter_map(group).collect(), test);
        let finding = if is_withheld {
            format!("The {kind} are not compared while the split is uneven.")
        } else {
            finding(kind, tests.iter().filter(|test| test.kpi == *kpi).collect())
        };
        Self {
            finding,
            scoreboard,
        }
    }
}

fn finding(kind: &str, mut tests: Vec<&Heterogeneity>) -> String {
    tests.retain(|test| test.p_value.is_some());
    if tests.is_empty() {
        return format!(
            "Too few {kind} have enough data to tell whether the effect differs between them."
        );
    }
    let effect = |test: &Heterogeneity| match test.scale {
        EffectScale::Lift => format!("the lift of “{}”", test.alternative),
        EffectScale::Difference => format!(
            "the plain difference of “{}” from control",
            test.alternative
        ),
    };
    let differing = tests.iter().filter(|test| test.differs);
    let named: Vec<_> = differing
        .map(|test| format!("{} (p-value {})", effect(test), p_value(test.p_value)))
        .collect();
    let mut finding = if named.is_empty() {
        let are_lifts = tests.iter().all(|test| test.scale == EffectScale::Lift);
        let effects = if are_lifts {
            "lifts"
        } else {
            "plain differences from control"
        };
        format!(
            "The {effects} vary between {kind} no more than chance allows, so go by the overall result."
        )
    } else {
        format!(
            "{} seems to differ between {kind}. Confirm it in an experiment of its own.",
            capitalized(&named.join(" and "))
        )
    };
    let left_out: BTreeSet<String> = tests
        .iter()
        .flat_map(|test| &test.left_out)
        .map(|title| match kind {
            "weeks" => period_title(&title.to_string()),
            _ => title.to_string(),
        })
        .collect();
    if !left_out.is_empty() {
        finding += &format!(
            " This leaves out {}, for too little data or an uneven split.",
            listed(left_out, "and")
        );
    }
    finding
}

/// How many are left after each step, and how that compares with control.
#[derive(Template)]
#[template(path = "report/funnel.html")]
pub struct FunnelDetail<'a> {
    funnel: &'a Funnel,
    scoreboard: Scoreboard,
}

impl HtmlSafe for FunnelDetail<'_> {}

impl<'a> FunnelDetail<'a> {
    pub fn new(funnel: &'a Funnel, test: Look) -> Self {
        let outcome = |(arm, left): (usize, &FunnelRemainder)| Score {
            key: Key::new(arm, &left.name),
            participants: funnel.alternatives[arm].participants,
            converters: left.participants,
            estimate: left.rate.clone(),
            note: funnel.alternatives[arm]
                .is_stopped
                .then(|| "stopped, and compared with control until then".into()),
        };
        let group = |(index, step): (usize, &FunnelStep)| Group {
            title: format!("{}. {}", index + 1, step.kpi),
            link: None,
            badge: None,
            note: "Share of all participants who got this far".into(),
            metric: Metric::Rate,
            results: step.alternatives.iter().enumerate().map(outcome).collect(),
        };
        Self {
            funnel,
            scoreboard: Scoreboard::new(funnel.steps.iter().enumerate().map(group).collect(), test),
        }
    }

    /// Each alternative with the length of its bar, in percent of the longest in the funnel.
    fn bars(&self, step: &'a FunnelStep) -> Vec<(Key, f64, &'a FunnelRemainder)> {
        let rates = self.funnel.steps.iter().flat_map(|step| &step.alternatives);
        let longest = rates
            .filter_map(|left| left.rate.estimate)
            .fold(f64::MIN_POSITIVE, f64::max);
        let bar = |(arm, left): (usize, &'a FunnelRemainder)| {
            (
                Key::new(arm, &left.name),
                left.rate.estimate.unwrap_or(0.0) / longest * 100.0,
                left,
            )
        };
        step.alternatives.iter().enumerate().map(bar).collect()
    }
}

/// How long converters take. `None` unless some conversion and its exposure both have a time.
pub fn delays(kpi: &KpiDelays) -> Option<(Chart, Table)> {
    let arms = || kpi.alternatives.iter();
    if arms().all(|arm| arm.median_seconds.is_none()) {
        return None;
    }
    let mut table = Table::of_alternatives(
        format!("Time to convert on {}", kpi.name),
        arms().map(|arm| &*arm.name),
    );
    let help = "Converters whose exposure and first conversion both have a time.";
    table.column(
        "Converters",
        help,
        arms().map(|arm| count(arm.converters - arm.untimed)),
    );
    let help = "Half of them converted within this time.";
    table.column(
        "Median",
        help,
        arms().map(|arm| duration(arm.median_seconds)),
    );
    let help = "Nine in ten converted within this time.";
    table.column("P90", help, arms().map(|arm| duration(arm.p90_seconds)));
    Some((plots::delays(kpi), table))
}

fn rate(share: &Option<f64>) -> String {
    Unit::Rate.show(*share)
}
