//! A report that the history has kept, which is in the API's JSON of its day.

use serde_json::Value;

use super::advice::capitalized;
use super::number::Unit;
use super::table::{Cell, Table};
use super::words::{count, counted};
use crate::model::definition::Metric;

pub struct KeptReport {
    /// Such as `1,200 participants`.
    pub participants: String,
    pub recommendation: Option<String>,
    pub warnings: Vec<String>,
    /// One for each KPI, the deciding ones first.
    pub results: Vec<Table>,
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn text(json: &Value) -> &str {
    json.as_str().unwrap_or_default()
}

/// One KPI in one alternative.
struct Score<'a> {
    alternative: &'a Value,
    estimate: &'a Value,
    unit: Unit,
}

impl<'a> Score<'a> {
    fn new(alternative: &'a Value, metric: &str, unit: Unit) -> Self {
        Self {
            alternative,
            estimate: &alternative[metric],
            unit,
        }
    }

    fn result(&self) -> Cell {
        let [converters, participants] = ["converters", "participants"]
            .map(|field| count(self.alternative[field].as_u64().unwrap_or(0)));
        Cell {
            figure: self.unit.show(self.estimate["estimate"].as_f64()),
            note: format!("{converters} of {participants}"),
        }
    }

    fn lift(&self) -> Cell {
        let versus = &self.estimate["versus_control"];
        let interval = serde_json::from_value(versus["deciding"]["lift_interval"].clone());
        Cell {
            figure: match versus {
                Value::Null => "Control".into(),
                _ => Unit::Lift.show(versus["lift"].as_f64()),
            },
            note: Unit::Lift.span(interval.ok()),
        }
    }

    fn verdict(&self) -> String {
        let versus = &self.estimate["versus_control"];
        if versus["non_inferior"] == true && versus["verdict"] != "better" {
            return "Within margin".into();
        }
        capitalized(text(&versus["verdict"]))
    }
}

impl KeptReport {
    pub fn new(report: &Value) -> Self {
        let warnings = list(&report["warnings"]).iter();
        let mut kpis: Vec<&Value> = list(&report["kpis"]).iter().collect();
        kpis.sort_by_key(|kpi| (kpi["role"] != "primary", kpi["role"] != "guardrail"));
        Self {
            participants: counted(report["participants"].as_u64().unwrap_or(0), "participant"),
            recommendation: report["recommendation"]["message"].as_str().map(Into::into),
            warnings: warnings
                .map(|warning| text(&warning["message"]).into())
                .collect(),
            results: kpis.into_iter().map(results).collect(),
        }
    }
}

fn results(kpi: &Value) -> Table {
    let title = match text(&kpi["role"]) {
        "secondary" => text(&kpi["name"]).into(),
        role => format!("{} ({role})", text(&kpi["name"])),
    };
    let metric = serde_json::from_value::<Metric>(kpi["metric"].clone());
    let unit = metric.map_or(Unit::Amount, Unit::of);
    let alternatives = list(&kpi["alternatives"]);
    let score = |alternative| Score::new(alternative, text(&kpi["metric"]), unit);
    let scores: Vec<Score> = alternatives.iter().map(score).collect();
    let names = alternatives.iter().map(|own| text(&own["name"]));
    let mut table = Table::of_alternatives(title, names);
    let help = "What the KPI was judged on, above how many of the participants converted.";
    table.column("Result", help, scores.iter().map(Score::result));
    let help = "The change from control's result, above its 95% interval.";
    table.column("Lift", help, scores.iter().map(Score::lift));
    let help = "Better or worse once chance was ruled out. Undecided does not mean equal.";
    table.column("Verdict", help, scores.iter().map(Score::verdict));
    table
}
