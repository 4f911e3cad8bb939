//! [`Columns`], checked: which cells of a row are wanted, and what for.

use super::columns::{Columns, Empty};
use super::filter::Filter;
use super::header::Wanted;
use super::settings::unknown_kpi;
use crate::model::definition::{Metric, at_most};
use crate::model::name::{AttributeName, InvalidName, KpiName};
use crate::model::{Invalid, limits, require};

/// Each number is a place in `wanted`, and so in a scanned row.
#[derive(Default)]
pub struct Layout {
    pub wanted: Vec<Wanted>,
    pub alternative: Option<Alternatives>,
    pub client: Option<usize>,
    /// Each table has at most one of them.
    pub times: Vec<usize>,
    pub event: Option<usize>,
    pub value: Option<usize>,
    pub event_id: Option<usize>,
    pub kpis: Vec<KpiColumn>,
    pub ratios: Vec<Ratio>,
    pub attributes: Vec<(AttributeName, usize)>,
    pub covariates: Vec<(KpiName, usize)>,
    pub filters: Vec<Filter>,
    /// The columns that hold numbers.
    pub numeric: Vec<usize>,
}

/// What names each row's alternative.
#[derive(Clone, Copy, PartialEq)]
pub enum Alternatives {
    Column(usize),
    File,
    Sheet,
}

pub struct KpiColumn {
    pub name: KpiName,
    pub column: usize,
    /// It is no KPI itself, and only a ratio reads it.
    pub is_only_in_ratio: bool,
    /// Any cell that is not empty is a conversion.
    pub counts_presence: bool,
    /// The value that is a conversion, where any other is none.
    pub yes: Option<String>,
    pub empty: Option<Empty>,
    /// `empty` was given for this KPI, and not for all.
    pub has_own_empty: bool,
}

#[derive(Clone)]
pub struct Ratio {
    pub name: KpiName,
    pub event: KpiName,
    pub per: KpiName,
}

impl KpiColumn {
    fn new((name, column): (KpiName, usize)) -> Self {
        Self {
            name,
            column,
            is_only_in_ratio: false,
            counts_presence: false,
            yes: None,
            empty: None,
            has_own_empty: false,
        }
    }
}

impl Layout {
    pub fn new(columns: &Columns) -> Result<Self, Invalid> {
        columns.check_combination()?;
        let kpis = columns.kpi.len() + columns.ratio.len();
        at_most(kpis.max(columns.pre.len()), limits::KPIS, "kpi", "KPIs")?;
        let attributes = columns.attribute.len();
        at_most(attributes, limits::ATTRIBUTES, "attribute", "attributes")?;

        let mut layout = Self::default();
        layout.alternative = columns.alternative.as_deref().map(|name| match name {
            "_file" => Alternatives::File,
            "_sheet" => Alternatives::Sheet,
            name => Alternatives::Column(layout.want("alternative", name)),
        });
        layout.client = columns
            .client_column()
            .map(|name| layout.want("client", name));
        for name in &columns.time {
            let column = layout.want("time", name);
            layout.times.push(column);
        }
        layout.event = layout.want_any("event", &columns.event);
        layout.value = layout.want_any("value", &columns.value);
        layout.event_id = layout.want_any("event_id", &columns.event_id);
        let kpis = layout.want_named("kpi", &columns.kpi)?;
        layout.kpis = kpis.into_iter().map(KpiColumn::new).collect();
        layout.describe_kpis(columns)?;
        for ratio in &columns.ratio {
            layout.add_ratio(ratio)?;
        }
        layout.attributes = layout.want_named("attribute", &columns.attribute)?;
        layout.covariates = layout.want_named("pre", &columns.pre)?;
        layout.filters = Filter::all(&columns.filter, |name| layout.want("where", name))?;

        let amounts = layout
            .kpis
            .iter()
            .filter(|kpi| !kpi.counts_presence && kpi.yes.is_none());
        layout.numeric.extend(amounts.map(|kpi| kpi.column));
        let covariates = layout.covariates.iter().map(|&(_, column)| column);
        layout.numeric.extend(covariates.chain(layout.value));
        Ok(layout)
    }

    pub fn want(&mut self, option: &'static str, name: &str) -> usize {
        self.wanted.push(Wanted {
            option,
            name: name.trim().into(),
            has_blank_zeros: false,
        });
        self.wanted.len() - 1
    }

    fn want_any(&mut self, option: &'static str, name: &Option<String>) -> Option<usize> {
        Some(self.want(option, name.as_ref()?))
    }

    /// The name is the option's spelling, so the header's case and padding do not change a result.
    pub fn want_named<N>(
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

    fn kpi(&mut self, option: &str, name: &str) -> Result<&mut KpiColumn, Invalid> {
        let names: Vec<_> = self.kpis.iter().map(|kpi| kpi.name.clone()).collect();
        let found = self.kpis.iter_mut().find(|kpi| *kpi.name == *name.trim());
        found.ok_or_else(|| unknown_kpi(option, name, &names))
    }

    /// Takes in `--present`, `--yes` and `--empty`.
    fn describe_kpis(&mut self, columns: &Columns) -> Result<(), Invalid> {
        for name in &columns.present {
            self.kpi("present", name)?.counts_presence = true;
        }
        for text in &columns.yes {
            let (name, value) = text
                .split_once('=')
                .filter(|(_, value)| !value.trim().is_empty())
                .ok_or_else(|| Invalid::new("yes", "write it as KPI=VALUE"))?;
            let kpi = self.kpi("yes", name)?;
            let is_first = kpi.yes.is_none() && !kpi.counts_presence;
            require(is_first, "yes", "give one for a KPI, and no --present")?;
            kpi.yes = Some(value.trim().into());
        }
        for text in &columns.empty {
            match text.rsplit_once('=') {
                Some((name, word)) => {
                    let kpi = self.kpi("empty", name)?;
                    kpi.empty = Some(word.parse()?);
                    kpi.has_own_empty = true;
                }
                None => {
                    let empty = Some(text.parse()?);
                    for kpi in &mut self.kpis {
                        if !kpi.has_own_empty && !kpi.counts_presence {
                            kpi.empty = empty;
                        }
                    }
                }
            }
        }
        for kpi in &self.kpis {
            self.wanted[kpi.column].has_blank_zeros = kpi.empty == Some(Empty::Zero);
            let counts_everyone = matches!(
                columns.metric_of(&kpi.name)?,
                Some(Metric::Rate | Metric::Value | Metric::Count)
            );
            require(
                kpi.empty != Some(Empty::Missing) || !(counts_everyone || kpi.counts_presence),
                "empty",
                &format!(
                    "missing makes \"{}\" a mean of its filled cells, which --metric or --present \
                     contradicts; write KPI=missing for the KPIs that are meant",
                    kpi.name
                ),
            )?;
        }
        Ok(())
    }

    fn add_ratio(&mut self, text: &str) -> Result<(), Invalid> {
        let refusal = |detail: String| Invalid::new("ratio", detail);
        let (label, (above, below)) = text
            .split_once('=')
            .and_then(|(label, columns)| Some((label.trim(), columns.split_once('/')?)))
            .ok_or_else(|| refusal("write it as NAME=COL/COL".into()))?;
        let name: KpiName = label
            .parse()
            .map_err(|error| refusal(format!("the name {label:?} {error}")))?;
        let is_kpi = |kpi: &KpiColumn| kpi.name == name && !kpi.is_only_in_ratio;
        if self.kpis.iter().any(is_kpi) || self.ratios.iter().any(|ratio| ratio.name == name) {
            return Err(refusal(format!("{label:?} is given twice")));
        }
        let event = self.event_for(above.trim(), format!("{name} above"))?;
        let per = self.event_for(below.trim(), format!("{name} below"))?;
        self.ratios.push(Ratio { name, event, per });
        Ok(())
    }

    /// The event whose values are a column's. It is called as the column is, where that name is free.
    fn event_for(&mut self, column: &str, other_name: String) -> Result<KpiName, Invalid> {
        let reads_it = |kpi: &&KpiColumn| self.wanted[kpi.column].name == column;
        if let Some(kpi) = self.kpis.iter().find(reads_it) {
            return Ok(kpi.name.clone());
        }
        let is_free = |name: &KpiName| self.kpis.iter().all(|kpi| kpi.name != *name);
        let name = match column.parse().ok().filter(is_free) {
            Some(name) => name,
            None => other_name
                .parse()
                .map_err(|error| Invalid::new("ratio", format!("the name {error}")))?,
        };
        let column = self.want("ratio", column);
        self.kpis.push(KpiColumn {
            is_only_in_ratio: true,
            ..KpiColumn::new((name.clone(), column))
        });
        Ok(name)
    }
}
