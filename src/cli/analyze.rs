//! `splitmap analyze`: a report on files, without a server or a store.

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::describe::describe;
use super::input::{ColumnFlags, Files, progress_bar};
use crate::analysis::timeline::Timeline;
use crate::analysis::{Periods, Report, totals};
use crate::ingest::analysis::Analysis;
use crate::ingest::{self, Columns, Destination, FileKpis, InputFile, TotalsColumns, listed};
use crate::model::Invalid;
use crate::model::definition::{Definition, Stopping};
use crate::model::name::{AlternativeName, ExperimentName};
use crate::model::slice::{DayRange, Segment, Slice};
use crate::model::time::{Day, Granularity, Timestamp, Zone};
use crate::view::wording::results::left_out;
use crate::view::{standalone, terminal};

#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  \
    splitmap analyze orders.csv    (lists the columns, and suggests a command)\n  \
    splitmap analyze orders.csv --alternative variant --control old --client user_id --kpi revenue")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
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
    #[arg(long, value_name = "ATTRIBUTE:VALUE", conflicts_with = "participants")]
    segment: Vec<Segment>,
    /// Only participants first exposed on this day or later
    #[arg(
        long,
        value_name = "DAY",
        requires = "time",
        conflicts_with = "participants"
    )]
    from: Option<Day>,
    /// Only participants first exposed on this day or earlier
    #[arg(
        long,
        value_name = "DAY",
        requires = "time",
        conflicts_with = "participants"
    )]
    to: Option<Day>,
    /// An alternative's planned share of participants, for the sample ratio check
    #[arg(long, value_name = "NAME=N", value_parser = setting)]
    weight: Vec<(String, f64)>,
    /// The length of the periods in the series over time [default: day, where that many fit]
    #[arg(long, value_name = "day|week|month|year", value_parser = word::<Granularity>)]
    period: Option<Granularity>,
    /// The zone in which days begin, and of times written without an offset
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    timezone: Zone,
    /// The report's title [default: the first file's name]
    #[arg(long, value_name = "NAME")]
    experiment: Option<ExperimentName>,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    totals: TotalsColumns,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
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

/// A report with what its reader should know of how the files were read.
#[derive(Serialize)]
struct Results {
    #[serde(flatten)]
    report: Report,
    notes: Vec<String>,
    /// Only for a page.
    #[serde(skip)]
    timelines: Vec<Timeline>,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let files = flags.files.open()?;
    let refusal = |error| flags.files.refusal(error);
    let output = if flags.names_no_column() {
        let encoding = flags.columns.0.encoding.as_deref();
        let tables = ingest::preview(&files, encoding).map_err(refusal)?;
        describe(&flags.files.paths, &tables, encoding)
    } else {
        let results = flags.results(&files).map_err(refusal)?;
        for note in &results.notes {
            eprintln!("Note: {note}");
        }
        match flags.format {
            Format::Text => terminal::report(&results.report),
            Format::Json => serde_json::to_string_pretty(&results)? + "\n",
            Format::Html => {
                let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
                let source = names.join(", ");
                standalone::page(&source, &results.report, &results.timelines, &results.notes)?
            }
        }
    };
    match io::stdout().write_all(output.as_bytes()) {
        // `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

impl Flags {
    /// A program that asks for a format must get that or an error.
    fn names_no_column(&self) -> bool {
        let nothing = Columns {
            encoding: self.columns.0.encoding.clone(),
            ..Columns::default()
        };
        self.columns.0 == nothing
            && self.totals.participants.is_none()
            && self.format == Format::Text
    }

    fn results(&self, files: &[InputFile]) -> Result<Results, Invalid> {
        if self.columns.0.alternative.is_none() {
            return Err(Invalid::new(
                "alternative",
                "name the column that holds each row's alternative; without any option, the columns are listed",
            ));
        }
        let mut results = match &self.totals.participants {
            Some(column) => self.results_of_totals(files, column)?,
            None => self.results_of_rows(files)?,
        };
        for kpi in &results.report.kpis {
            let note = |reasons| format!("Conversions left out of {}: {reasons}.", kpi.name);
            results.notes.extend(left_out(&kpi.left_out).map(note));
        }
        Ok(results)
    }

    fn results_of_rows(&self, files: &[InputFile]) -> Result<Results, Invalid> {
        let slice = Slice {
            days: DayRange::new(self.from, self.to)?,
            segments: self.segment.clone(),
            ..Slice::default()
        };
        let destination = Destination {
            zone: self.timezone.clone(),
            ..Destination::default()
        };
        let columns = self.columns_with_segments();
        let progress = progress_bar(files, "Reading");
        let sheet = ingest::read(files, &columns, &destination, |bytes| {
            progress.set_position(bytes)
        })?;
        let kpis = sheet.file_kpis();
        for name in sheet.adjusted_kpis() {
            kpis.find("pre", name)?;
        }
        let alternatives = sheet.control_first(columns.control.as_deref())?;
        let analysis = Analysis::new(sheet, self.definition(alternatives, &kpis)?, slice)?;
        Ok(Results {
            report: analysis.report(Periods::asked(self.period))?,
            timelines: match self.format {
                Format::Html => analysis.timelines(),
                Format::Text | Format::Json => Vec::new(),
            },
            notes: analysis.notes,
        })
    }

    fn results_of_totals(&self, files: &[InputFile], column: &str) -> Result<Results, Invalid> {
        let columns = &self.columns.0;
        let mut read = ingest::read_totals(files, columns, column, &self.totals, &self.timezone)?;
        let alternatives = read.control_first(columns.control.as_deref())?;
        let definition = self.definition(alternatives, &read.file_kpis())?;
        let notes = std::mem::take(&mut read.notes);
        let (participants, kpis) = read.in_order_of(&definition);
        let periods = Periods::asked(self.period);
        let (report, timelines) =
            totals::report(definition, participants, &kpis, periods, Timestamp::now())?;
        Ok(Results {
            report,
            notes,
            timelines,
        })
    }

    /// A segment's attribute needs no `--attribute` of its own.
    fn columns_with_segments(&self) -> Columns {
        let mut columns = self.columns.0.clone();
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
        let of_file = || self.files.paths[0].file_prefix()?.to_str()?.parse().ok();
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

    fn definition(
        &self,
        alternatives: Vec<AlternativeName>,
        kpis: &FileKpis,
    ) -> Result<Definition, Invalid> {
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
        self.columns.0.set_kpis(kpis, &mut definition.kpis)?;
        self.columns.0.choose_primary(kpis, &mut definition.kpis);
        Ok(definition)
    }
}
