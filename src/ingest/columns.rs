//! What the user says about a file: which column holds what.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::layout::Layout;
use super::number::DecimalMark;
use crate::model::Invalid;
use crate::model::time::DateOrder;

const KPIS: &str = "KPIs";

/// The flags of `analyze` and `import`, an upload's query string, and the upload form.
#[derive(Debug, Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, IntoParams)]
#[command(next_help_heading = "Columns", about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Columns {
    /// The column that names each row's alternative; or _file or _sheet, if each of those is one.
    /// Omit it to import conversions only
    #[arg(long, value_name = "COL")]
    pub alternative: Option<String>,
    /// The alternative that the others are compared with, unless its name shows it
    #[arg(long, value_name = "NAME")]
    pub control: Option<String>,
    /// The column of client ids, by which files are joined. Without it, each row is one participant;
    /// none says that this is meant
    #[arg(long, value_name = "COL")]
    pub client: Option<String>,
    /// The column of dates or times. Without it, there is no series over time. Repeat it for files that
    /// name it differently
    #[arg(long, value_name = "COL")]
    pub time: Vec<String>,
    /// A yes/no column (a rate), or a number column (non-zero is a conversion with that value).
    /// NAME=COL gives the KPI another name
    #[arg(long, value_name = "COL")]
    pub kpi: Vec<String>,
    /// A KPI that is the sum of one column over the sum of another, such as ctr=clicks/views
    #[arg(long, value_name = "NAME=COL/COL")]
    pub ratio: Vec<String>,
    /// A KPI in whose column any cell that is not empty is a conversion
    #[arg(long, value_name = "KPI")]
    pub present: Vec<String>,
    /// The value that means yes in a KPI's column, such as bought=2. Any other filled cell means no
    #[arg(long, value_name = "KPI=VALUE")]
    pub yes: Vec<String>,
    /// What a KPI's empty cell is: zero, or missing, which makes the KPI the mean of its filled cells.
    /// KPI=zero or KPI=missing says it of one
    #[arg(long, value_name = "zero|missing")]
    pub empty: Vec<String>,
    /// For logs, instead of KPI columns: the column that names each row's KPI
    #[arg(long, value_name = "COL")]
    pub event: Option<String>,
    /// The column of a log that holds each conversion's value
    #[arg(long, value_name = "COL")]
    pub value: Option<String>,
    /// The event of a log that is an exposure, and no conversion
    #[arg(long, value_name = "NAME")]
    pub exposure: Option<String>,
    /// The column of event ids. A repeat counts once
    #[arg(long, value_name = "COL")]
    pub event_id: Option<String>,
    /// A column to segment by. NAME=COL gives the attribute another name
    #[arg(long, value_name = "COL")]
    pub attribute: Vec<String>,
    /// A column with a KPI's value before the experiment, for CUPED
    #[arg(long, value_name = "KPI=COL")]
    pub pre: Vec<String>,
    /// Only these rows, as COL=VALUE or COL!=VALUE. Several values of one column mean "or"
    #[arg(long = "where", value_name = "COL=VALUE")]
    #[serde(rename = "where")]
    pub filter: Vec<String>,
    /// What to do with rows that are exact copies of earlier ones
    #[arg(long, value_name = "keep|drop", hide_possible_values = true)]
    #[param(inline)]
    pub duplicates: Option<Duplicates>,
    /// A sheet to read, where several of a workbook have the named columns
    #[arg(long, value_name = "NAME")]
    pub sheet: Vec<String>,
    /// The encoding of a file that is not UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// How to read 01/02/2024, where no date in the file settles it
    #[arg(long, value_name = "ORDER")]
    #[param(inline)]
    pub date_order: Option<DateOrder>,
    /// How to read 1,234 and 1.234, where no number in the file settles it
    #[arg(long, value_name = "MARK")]
    #[param(inline)]
    pub decimal: Option<DecimalMark>,
    /// A KPI that decides the experiment [default: the first --kpi or --ratio, or a log's only event]
    #[arg(long, value_name = "KPI", help_heading = KPIS)]
    pub primary: Vec<String>,
    /// A KPI that must not get worse
    #[arg(long, value_name = "KPI", help_heading = KPIS)]
    pub guardrail: Vec<String>,
    /// A KPI of which less is better
    #[arg(long, value_name = "KPI", help_heading = KPIS)]
    pub lower: Vec<String>,
    /// The relative harm that is acceptable on a primary KPI or guardrail, such as 0.01
    #[arg(long, value_name = "KPI=M", help_heading = KPIS)]
    pub margin: Vec<String>,
    /// What a KPI is judged on: rate, value, count or value_per_conversion [default: value, if any
    /// conversion has one]
    #[arg(long, value_name = "KPI=METRIC", help_heading = KPIS)]
    pub metric: Vec<String>,
    /// Judges a KPI on a quantile of its values, such as 0.95
    #[arg(long, value_name = "KPI=QUANTILE", help_heading = KPIS)]
    pub quantile: Vec<String>,
    /// Caps each participant's total at a quantile of the positive totals, such as 0.99
    #[arg(long, value_name = "KPI=QUANTILE", help_heading = KPIS)]
    pub cap: Vec<String>,
    /// Leaves out conversions whose value is larger than this, positive or negative
    #[arg(long, value_name = "KPI=VALUE", help_heading = KPIS)]
    pub max_value: Vec<String>,
    /// Counts only conversions within this many hours of first exposure
    #[arg(long, value_name = "KPI=HOURS", help_heading = KPIS)]
    pub window: Vec<String>,
    /// Confirms that silent or lopsided counts are real, and not broken tracking
    #[arg(long, help_heading = KPIS)]
    pub tracking_checked: bool,
}

/// What to do with rows that are exact copies of earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    Keep,
    Drop,
}

/// What an empty cell in a KPI's column stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Empty {
    Zero,
    Missing,
}

impl std::str::FromStr for Empty {
    type Err = Invalid;

    fn from_str(word: &str) -> Result<Self, Invalid> {
        match word.trim() {
            "zero" => Ok(Self::Zero),
            "missing" => Ok(Self::Missing),
            _ => Err(Invalid::new("empty", "must be zero or missing")),
        }
    }
}

impl Columns {
    /// `--client none` names no column. It confirms that each row is one participant.
    pub(super) fn client_column(&self) -> Option<&str> {
        self.client.as_deref().filter(|&name| name != "none")
    }

    /// Refuses options that contradict each other, which needs no file.
    pub fn validate(&self) -> Result<(), Invalid> {
        Layout::new(self).map(drop)
    }

    pub(super) fn check_combination(&self) -> Result<(), Invalid> {
        self.check_settings()?;
        let log = self.event.is_some();
        let table = !self.kpi.is_empty() || !self.ratio.is_empty();
        let exposes = self.alternative.is_some();
        let needs_event = "needs --event, the column that names each row's KPI";
        let needs_alternative = "needs --alternative, as it describes participants";
        let faults = [
            (
                log && table,
                "event",
                "a file has either KPI columns (--kpi) or an event column, not both",
            ),
            (
                !exposes && !log && !table,
                "alternative",
                "name at least --alternative, --kpi or --event",
            ),
            (
                !exposes && self.client_column().is_none(),
                "client",
                "is needed to join conversions to participants",
            ),
            (
                self.event_id.is_some() && self.client_column().is_none(),
                "event_id",
                "needs --client, whose events it tells apart",
            ),
            (!log && self.value.is_some(), "value", needs_event),
            (!log && self.exposure.is_some(), "exposure", needs_event),
            (
                !exposes && self.control.is_some(),
                "control",
                needs_alternative,
            ),
            (
                !exposes && !self.attribute.is_empty(),
                "attribute",
                needs_alternative,
            ),
            (!exposes && !self.pre.is_empty(), "pre", needs_alternative),
            (
                self.pre.iter().any(|pre| !pre.contains('=')),
                "pre",
                "write it as KPI=COL",
            ),
            (
                !self.window.is_empty() && self.time.is_empty(),
                "window",
                "needs --time",
            ),
        ];
        match faults.into_iter().find(|&(faulty, ..)| faulty) {
            Some((_, option, detail)) => Err(Invalid::new(option, detail)),
            None => Ok(()),
        }
    }
}
