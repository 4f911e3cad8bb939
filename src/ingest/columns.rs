//! What the user says about a file: which column holds what.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::header::Wanted;
use super::number::DecimalMark;
use super::sheet::Sheet;
use crate::model::definition::{Definition, Role, at_most};
use crate::model::name::{AttributeName, InvalidName, KpiName};
use crate::model::time::DateOrder;
use crate::model::{Invalid, limits};

/// The flags of `analyze` and `import`, an upload's query string, and the upload form.
#[derive(Debug, Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, IntoParams)]
#[command(next_help_heading = "Columns", about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Columns {
    /// The column that names each row's alternative. Omit it to import conversions only
    #[arg(long, value_name = "COL")]
    pub alternative: Option<String>,
    /// The alternative that the others are compared with, unless its name shows it
    #[arg(long, value_name = "NAME")]
    pub control: Option<String>,
    /// The column of client ids. Without it, each row is one participant
    #[arg(long, value_name = "COL")]
    pub client: Option<String>,
    /// The column of dates or times. Without it, there is no series over time
    #[arg(long, value_name = "COL")]
    pub time: Option<String>,
    /// A yes/no column (a rate), or a number column (non-zero is a conversion with that value).
    /// NAME=COL gives the KPI another name
    #[arg(long, value_name = "COL")]
    pub kpi: Vec<String>,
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
}

/// [`Columns`], checked. Each number is a place in `wanted`, and so in a scanned row.
#[derive(Default)]
pub struct Layout {
    pub wanted: Vec<Wanted>,
    pub alternative: Option<usize>,
    pub client: Option<usize>,
    pub time: Option<usize>,
    pub event: Option<usize>,
    pub value: Option<usize>,
    pub event_id: Option<usize>,
    pub kpis: Vec<(KpiName, usize)>,
    pub attributes: Vec<(AttributeName, usize)>,
    pub covariates: Vec<(KpiName, usize)>,
}

impl Columns {
    /// Chooses the KPI that decides.
    ///
    /// Of several KPI columns, the first one named that has no role is primary, unless another is. A log's
    /// events come in no order that anyone chose.
    pub fn choose_primary(&self, sheet: &Sheet, definition: &mut Definition) {
        let kpis = &mut definition.kpis;
        if self.kpi.len() < 2 || kpis.values().any(|kpi| kpi.role == Some(Role::Primary)) {
            return;
        }
        if let Some(first) = sheet
            .kpis()
            .iter()
            .find(|kpi| kpis.get(&kpi.name).is_none_or(|own| own.role.is_none()))
        {
            kpis.entry(first.name.clone()).or_default().role = Some(Role::Primary);
        }
    }

    /// Refuses options that contradict each other, which needs no file.
    pub fn validate(&self) -> Result<(), Invalid> {
        Layout::new(self).map(drop)
    }

    fn check_combination(&self) -> Result<(), Invalid> {
        let log = self.event.is_some();
        let table = !self.kpi.is_empty();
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
                !exposes && self.client.is_none(),
                "client",
                "is needed to join conversions to participants",
            ),
            (
                self.event_id.is_some() && self.client.is_none(),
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
        ];
        match faults.into_iter().find(|&(faulty, ..)| faulty) {
            Some((_, option, detail)) => Err(Invalid::new(option, detail)),
            None => Ok(()),
        }
    }
}

impl Layout {
    pub fn new(columns: &Columns) -> Result<Self, Invalid> {
        columns.check_combination()?;
        at_most(
            columns.kpi.len().max(columns.pre.len()),
            limits::KPIS,
            "kpi",
            "KPIs",
        )?;
        at_most(
            columns.attribute.len(),
            limits::ATTRIBUTES,
            "attribute",
            "attributes",
        )?;
        let mut layout = Self::default();
        let mut single = |option, name: &Option<String>| Some(layout.want(option, name.as_ref()?));
        Ok(Self {
            alternative: single("alternative", &columns.alternative),
            client: single("client", &columns.client),
            time: single("time", &columns.time),
            event: single("event", &columns.event),
            value: single("value", &columns.value),
            event_id: single("event_id", &columns.event_id),
            kpis: layout.want_named("kpi", &columns.kpi)?,
            attributes: layout.want_named("attribute", &columns.attribute)?,
            covariates: layout.want_named("pre", &columns.pre)?,
            wanted: layout.wanted,
        })
    }

    fn want(&mut self, option: &'static str, name: &str) -> usize {
        self.wanted.push(Wanted {
            option,
            name: name.trim().into(),
        });
        self.wanted.len() - 1
    }

    /// The name is the option's spelling, so the header's case and padding do not change a result.
    fn want_named<N>(
        &mut self,
        option: &'static str,
        given: &[String],
    ) -> Result<Vec<(N, usize)>, Invalid>
    where
        N: std::str::FromStr<Err = InvalidName> + PartialEq,
    {
        let mut named = Vec::new();
        for text in given {
            let (label, column) = text.split_once('=').unwrap_or((text, text));
            let name = label.trim().parse().map_err(|error| {
                Invalid::new(
                    option,
                    format!("the name {label:?} {error}; choose another with NAME=COL"),
                )
            })?;
            if named.iter().any(|(known, _)| *known == name) {
                return Err(Invalid::new(option, format!("{label:?} is given twice")));
            }
            named.push((name, self.want(option, column)));
        }
        Ok(named)
    }

    /// The columns that hold numbers.
    pub fn numeric(&self) -> Vec<usize> {
        self.kpis
            .iter()
            .chain(&self.covariates)
            .map(|&(_, column)| column)
            .chain(self.value)
            .collect()
    }
}
