//! The columns of a file of totals, and what their cells say.

use clap::builder::BoolishValueParser;

use crate::analysis::totals::Totals;
use crate::ingest::batch::Row;
use crate::ingest::columns::Columns;
use crate::ingest::header::folded;
use crate::ingest::layout::Layout;
use crate::ingest::message::BadCell;
use crate::ingest::notation::Notation;
use crate::ingest::settings::unknown_kpi;
use crate::model::name::KpiName;
use crate::model::{Invalid, require};
use crate::stats::moments::Moments;

/// The flags of `analyze` for a file of totals.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Totals", about = None, long_about = None)]
pub struct TotalsColumns {
    /// Each row is a total of this many participants. A --kpi column then counts those who converted
    #[arg(long, value_name = "COL")]
    pub participants: Option<String>,
    /// The mean of a KPI's value over a row's participants
    #[arg(long, value_name = "KPI=COL", requires = "participants")]
    pub mean: Vec<String>,
    /// The sample variance that goes with a --mean
    #[arg(long, value_name = "KPI=COL", requires = "mean")]
    pub variance: Vec<String>,
    /// Its standard deviation, in place of --variance
    #[arg(long, value_name = "KPI=COL", requires = "mean")]
    pub stddev: Vec<String>,
    /// Whether each row includes the earlier ones. With yes, only each alternative's latest counts
    #[arg(long, value_name = "yes|no", requires = "participants", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub cumulative: Option<bool>,
}

/// The wanted columns of one KPI.
pub struct KpiColumns {
    pub name: KpiName,
    converters: Option<usize>,
    value: Option<ValueColumns>,
}

#[derive(Clone, Copy)]
struct ValueColumns {
    mean: usize,
    spread: usize,
    /// The spread is a standard deviation, and no variance.
    is_stddev: bool,
}

/// Refuses the options that need a row for each participant.
pub fn check_options(columns: &Columns) -> Result<(), Invalid> {
    let given = [
        ("client", columns.client.is_some()),
        ("event", columns.event.is_some()),
        ("ratio", !columns.ratio.is_empty()),
        ("present", !columns.present.is_empty()),
        ("yes", !columns.yes.is_empty()),
        ("empty", !columns.empty.is_empty()),
        ("attribute", !columns.attribute.is_empty()),
        ("pre", !columns.pre.is_empty()),
        ("quantile", !columns.quantile.is_empty()),
        ("cap", !columns.cap.is_empty()),
        ("max_value", !columns.max_value.is_empty()),
        ("window", !columns.window.is_empty()),
    ];
    let detail = "needs a row for each participant, and --participants says that rows are totals";
    given
        .into_iter()
        .try_for_each(|(option, is_given)| require(!is_given, option, detail))
}

/// Whether a column's name says that it holds a rate or money. Whole ones would pass for counts of converters.
pub fn counts_no_people(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "rate", "percent", "pct", "%", "ctr", "cvr", "revenue", "amount", "spend", "gmv", "value",
        "usd", "eur", "gbp",
    ];
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '%');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    // `users_with_revenue` does count people.
    !words.contains(&"with") && words.last().is_some_and(|last| ENDINGS.contains(last))
}

/// A standard error is smaller than the deviation by the root of the count, so any difference would look real.
fn is_standard_error(name: &str) -> bool {
    ["se", "sem", "stderr", "stderror", "standarderror"].contains(&folded(name).as_str())
}

pub fn kpi_columns(layout: &mut Layout, own: &TotalsColumns) -> Result<Vec<KpiColumns>, Invalid> {
    for kpi in &layout.kpis {
        let name = &layout.wanted[kpi.column].name;
        let detail = format!(
            "beside --participants it counts converters, and {name:?} is named like a rate or an amount; \
             give a column of counts, or --mean with --variance or --stddev; rename it if it does count people"
        );
        require(!counts_no_people(name), "kpi", &detail)?;
    }
    let counted = layout.kpis.drain(..).map(|kpi| KpiColumns {
        name: kpi.name,
        converters: Some(kpi.column),
        value: None,
    });
    let mut kpis: Vec<_> = counted.collect();
    let means: Vec<(KpiName, usize)> = layout.want_named("mean", &own.mean)?;
    let mut spreads = Vec::new();
    for (option, given) in [("variance", &own.variance), ("stddev", &own.stddev)] {
        for (name, column) in layout.want_named::<KpiName>(option, given)? {
            let names: Vec<_> = means.iter().map(|(name, _)| name.clone()).collect();
            if !names.contains(&name) {
                return Err(unknown_kpi(option, &name, &names));
            }
            let detail = "needs the spread of single participants, and a standard error is that of their mean; \
                 the standard deviation is that times the square root of the participants";
            require(
                !is_standard_error(&layout.wanted[column].name),
                option,
                detail,
            )?;
            spreads.push((name, column, option == "stddev"));
        }
    }
    for (name, mean) in means {
        let mut own = spreads.iter().filter(|(other, ..)| *other == name);
        let (Some(&(_, spread, is_stddev)), None) = (own.next(), own.next()) else {
            return Err(Invalid::new(
                "mean",
                format!("\"{name}\" needs either --variance {name}=COL or --stddev {name}=COL"),
            ));
        };
        layout.numeric.extend([mean, spread]);
        let value = Some(ValueColumns {
            mean,
            spread,
            is_stddev,
        });
        match kpis.iter_mut().find(|kpi| kpi.name == name) {
            Some(kpi) => kpi.value = value,
            None => kpis.push(KpiColumns {
                name,
                converters: None,
                value,
            }),
        }
    }
    Ok(kpis)
}

pub fn count(notation: &mut Notation, row: Row, column: usize) -> Result<Option<u64>, BadCell> {
    match notation.number(row, column)? {
        Some(number) if number < 0.0 || number.fract() != 0.0 => Err(BadCell(
            column,
            "is no count of participants; an amount or a rate needs --mean with --variance or --stddev"
                .into(),
        )),
        number => Ok(number.map(|number| number as u64)),
    }
}

impl KpiColumns {
    /// `None` if the KPI is empty in this row.
    pub fn read(
        &self,
        notation: &mut Notation,
        row: Row,
        participants: u64,
    ) -> Result<Option<Totals>, BadCell> {
        let mut totals = Totals {
            participants,
            ..Totals::default()
        };
        if let Some(column) = self.converters {
            totals.converters = count(notation, row, column)?;
            match totals.converters {
                None => return Ok(None),
                Some(converters) if converters > participants => {
                    return Err(BadCell(
                        column,
                        format!(
                            "is more than the row's {participants} participants, so it counts no converters; \
                             an amount needs --mean with --variance or --stddev"
                        ),
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(columns) = self.value {
            let Some(mean) = notation.number(row, columns.mean)? else {
                return Ok(None);
            };
            // One participant has no variance.
            let spread = notation
                .number(row, columns.spread)?
                .or((participants <= 1).then_some(0.0))
                .filter(|&spread| spread >= 0.0)
                .ok_or_else(|| BadCell(columns.spread, "must be 0 or more beside a mean".into()))?;
            let variance = if columns.is_stddev {
                spread * spread
            } else {
                spread
            };
            totals.value = Some(Moments::from_variance(participants, mean, variance));
        }
        Ok(Some(totals))
    }
}
