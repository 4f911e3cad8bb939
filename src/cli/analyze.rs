//! `splitmap analyze`: a report on one file, without a server or a store.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::de::DeserializeOwned;

use super::input::{Input, refusal};
use crate::analysis::Periods;
use crate::ingest::analysis::Analysis;
use crate::ingest::{self, Columns, Sheet, listed};
use crate::model::Invalid;
use crate::model::definition::{Definition, Direction, Metric, Role, Stopping, require};
use crate::model::name::{ExperimentName, KpiName};
use crate::model::slice::{DayRange, Segment, Slice};
use crate::model::time::{Day, Granularity, Zone};
use crate::view::wording::results::left_out;
use crate::view::{standalone, terminal};

#[derive(Debug, Args)]
#[command(after_help = "Example:\n  \
    splitmap analyze orders.csv --alternative variant --control old --client user_id --kpi revenue")]
pub struct Flags {
    /// CSV, TSV or JSON Lines, plain or gzipped; - for standard input
    file: PathBuf,
    #[arg(long, default_value = "text")]
    format: Format,
    /// fixed, for a finished test that is looked at once; sequential, for one that is still running;
    /// planned, for one that was set to end at --planned-size
    #[arg(long, value_name = "fixed|sequential|planned", default_value = "fixed", value_parser = word::<Stopping>)]
    stopping: Stopping,
    /// The participants that were planned, all alternatives together
    #[arg(long, value_name = "N")]
    planned_size: Option<u64>,
    /// Only these participants. Repeats mean OR within an attribute, AND across attributes
    #[arg(long, value_name = "ATTRIBUTE:VALUE")]
    segment: Vec<Segment>,
    /// Only participants first exposed on this day or later
    #[arg(long, value_name = "DAY", requires = "time")]
    from: Option<Day>,
    /// Only participants first exposed on this day or earlier
    #[arg(long, value_name = "DAY", requires = "time")]
    to: Option<Day>,
    /// An alternative's planned share of participants, for the sample ratio check
    #[arg(long, value_name = "NAME=N", value_parser = setting)]
    weight: Vec<(String, f64)>,
    /// A KPI that decides the experiment [default: the first --kpi, or a log's only event]
    #[arg(long, value_name = "KPI")]
    primary: Vec<String>,
    /// A KPI that must not get worse
    #[arg(long, value_name = "KPI")]
    guardrail: Vec<String>,
    /// The relative harm that is acceptable on a primary KPI or guardrail, such as 0.01
    #[arg(long, value_name = "KPI=M", value_parser = setting)]
    margin: Vec<(String, f64)>,
    /// What a KPI is judged on [default: value, if any conversion has one]
    #[arg(long, value_name = "KPI=rate|value", value_parser = metric)]
    metric: Vec<(String, Metric)>,
    /// Leaves out conversions whose value is larger than this, positive or negative
    #[arg(long, value_name = "KPI=VALUE", value_parser = setting)]
    max_value: Vec<(String, f64)>,
    /// Confirms that silent or lopsided counts are real, and not broken tracking
    #[arg(long)]
    tracking_checked: bool,
    /// A KPI of which less is better
    #[arg(long, value_name = "KPI")]
    lower: Vec<String>,
    /// Caps each participant's total at a quantile of the positive totals, such as 0.99
    #[arg(long, value_name = "KPI=QUANTILE", value_parser = setting)]
    cap: Vec<(String, f64)>,
    /// Counts only conversions within this many hours of first exposure
    #[arg(long, value_name = "KPI=HOURS", value_parser = setting, requires = "time")]
    window: Vec<(String, f64)>,
    /// The length of the periods in the series over time [default: day, where that many fit]
    #[arg(long, value_name = "day|week|month|year", value_parser = word::<Granularity>)]
    period: Option<Granularity>,
    /// The zone in which days begin, and of times written without an offset
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    timezone: Zone,
    /// The report's title [default: the file's name]
    #[arg(long, value_name = "NAME")]
    experiment: Option<ExperimentName>,
    #[command(flatten)]
    columns: Columns,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    /// One page with charts, which needs no other file
    Html,
}

/// A word as the API spells it.
fn word<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}

fn setting(text: &str) -> Result<(String, f64), &'static str> {
    let (name, number) = text.rsplit_once('=').ok_or("write it as NAME=NUMBER")?;
    Ok((
        name.into(),
        number
            .parse()
            .map_err(|_| "what follows = must be a number")?,
    ))
}

fn metric(text: &str) -> Result<(String, Metric), &'static str> {
    let (name, metric) = text
        .rsplit_once('=')
        .ok_or("write it as KPI=rate or KPI=value")?;
    Ok((
        name.into(),
        word(metric).map_err(|_| "what follows = must be rate or value")?,
    ))
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let input = Input::open(&flags.file)?;
    let source = input.name.clone();
    let analysis = flags
        .analysis(input)
        .map_err(|error| refusal(&flags.file, error))?;
    analysis
        .notes
        .iter()
        .for_each(|note| eprintln!("Note: {note}"));
    let report = analysis
        .report(Periods::asked(flags.period))
        .map_err(|error| refusal(&flags.file, error))?;
    for kpi in &report.kpis {
        if let Some(reasons) = left_out(&kpi.left_out) {
            eprintln!("Note: Conversions left out of {}: {reasons}.", kpi.name);
        }
    }
    let output = match flags.format {
        Format::Text => terminal::report(&report),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Html => standalone::page(&source, &report, &analysis.timelines())?,
    };
    match io::stdout().write_all(output.as_bytes()) {
        // `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

impl Flags {
    fn analysis(&self, input: Input) -> Result<Analysis, Invalid> {
        if self.columns.alternative.is_none() {
            return Err(Invalid::new(
                "alternative",
                "name the column that holds each row's alternative",
            ));
        }
        let slice = Slice {
            kpis: Vec::new(),
            days: DayRange::new(self.from, self.to)?,
            segments: self.segment.clone(),
            as_of: None,
        };
        let progress = input.progress_bar("Reading");
        let sheet = ingest::read(
            input.file,
            &self.columns_with_segments(),
            &self.timezone,
            |bytes| progress.set_position(bytes),
        )?;
        let definition = self.definition(&sheet)?;
        Analysis::new(sheet, definition, slice)
    }

    /// A segment's attribute needs no `--attribute` of its own.
    fn columns_with_segments(&self) -> Columns {
        let mut columns = self.columns.clone();
        for Segment { attribute, .. } in &self.segment {
            if !columns
                .attribute
                .iter()
                .any(|given| given.split('=').next() == Some(attribute))
            {
                columns.attribute.push(attribute.to_string());
            }
        }
        columns
    }

    fn name(&self) -> Result<ExperimentName, Invalid> {
        let of_file = || self.file.file_prefix()?.to_str()?.parse().ok();
        let name = self.experiment.clone().or_else(of_file);
        name.map_or_else(
            || {
                "experiment"
                    .parse()
                    .map_err(|error| Invalid::new("experiment", error))
            },
            Ok,
        )
    }

    fn definition(&self, sheet: &Sheet) -> Result<Definition, Invalid> {
        let alternatives = sheet.control_first(self.columns.control.as_deref())?;
        let mut definition =
            Definition::new(self.name()?, alternatives.clone(), self.timezone.clone());
        definition.stopping = self.stopping;
        definition.planned_size = self.planned_size;
        for (name, weight) in &self.weight {
            let arm = definition.arm(name).ok_or_else(|| {
                Invalid::new(
                    "weight",
                    format!(
                        "there is no alternative {name:?}; the file has {}",
                        listed(&alternatives)
                    ),
                )
            })?;
            definition.alternatives[arm.index()].weight = Some(*weight);
        }
        self.set_kpis(sheet, &mut definition)?;
        Ok(definition)
    }

    fn set_kpis(&self, sheet: &Sheet, definition: &mut Definition) -> Result<(), Invalid> {
        let kpis: Vec<KpiName> = sheet.kpis().iter().map(|kpi| kpi.name.clone()).collect();
        let kpi = |flag: &str, name: &str| {
            let unknown = || {
                Invalid::new(
                    flag,
                    format!("there is no KPI {name:?}; the KPIs are {}", listed(&kpis)),
                )
            };
            kpis.iter()
                .find(|kpi| ***kpi == *name)
                .cloned()
                .ok_or_else(unknown)
        };
        sheet
            .adjusted_kpis()
            .try_for_each(|name| kpi("pre", name).map(drop))?;
        for name in &self.lower {
            definition
                .kpis
                .entry(kpi("lower", name)?)
                .or_default()
                .direction = Direction::Lower;
        }
        for (name, quantile) in &self.cap {
            definition.kpis.entry(kpi("cap", name)?).or_default().cap = Some(*quantile);
        }
        for (name, hours) in &self.window {
            definition
                .kpis
                .entry(kpi("window", name)?)
                .or_default()
                .window_hours = Some(*hours);
        }
        for (name, metric) in &self.metric {
            definition
                .kpis
                .entry(kpi("metric", name)?)
                .or_default()
                .metric = Some(*metric);
        }
        for (name, most) in &self.max_value {
            definition
                .kpis
                .entry(kpi("max_value", name)?)
                .or_default()
                .max_value = Some(*most);
        }
        for (name, margin) in &self.margin {
            definition
                .kpis
                .entry(kpi("margin", name)?)
                .or_default()
                .margin = Some(*margin);
        }
        for name in &self.primary {
            definition
                .kpis
                .entry(kpi("primary", name)?)
                .or_default()
                .role = Some(Role::Primary);
        }
        for name in &self.guardrail {
            require(
                !self.primary.contains(name),
                "guardrail",
                &format!("{name:?} is primary too; give it one role"),
            )?;
            definition
                .kpis
                .entry(kpi("guardrail", name)?)
                .or_default()
                .role = Some(Role::Guardrail);
        }
        if self.tracking_checked {
            for name in &kpis {
                definition
                    .kpis
                    .entry(name.clone())
                    .or_default()
                    .tracking_checked = true;
            }
        }
        self.columns.choose_primary(sheet, definition);
        Ok(())
    }
}
