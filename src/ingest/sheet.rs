//! A whole file in memory, column by column, and its rows as facts.
//!
//! Facts cannot be made while reading: only the last row settles which alternatives there are, and
//! whether a column of ones and zeros was a rate.

use roaring::RoaringBitmap;

use super::alternatives::{control_first, look_alike};
use super::dictionary::{TextColumn, Texts};
use super::layout::Ratio;
use super::message::{listed, unreadable};
use super::settings::FileKpis;
use crate::facts::summary::DeliveredKpi;
use crate::model::Invalid;
use crate::model::definition::{Definition, Metric};
use crate::model::experiment::Observed;
use crate::model::fact::{Arm, AttributeId, Conversion, EventHash, Exposure, Fact, KpiId, Traits};
use crate::model::name::{AlternativeName, AttributeName, KpiName};
use crate::model::slice::Segment;
use crate::model::time::Moment;

#[derive(Default)]
pub struct Sheet {
    pub(super) rows: usize,
    /// The client ids. Without them, each row is a client of its own.
    pub(super) clients: Option<TextColumn>,
    /// The alternatives, in order of appearance.
    pub(super) alternatives: Vec<AlternativeName>,
    /// For each row that is an exposure, a place in `alternatives`.
    pub(super) arms: Vec<Option<u8>>,
    /// Each row's time. Empty without a time column.
    pub(super) moments: Vec<Moment>,
    pub(super) kpis: Vec<Kpi>,
    pub(super) ratios: Vec<Ratio>,
    pub(super) attributes: Vec<(AttributeName, TextColumn)>,
    /// Each row's earlier value of a KPI, or NaN where it has none.
    pub(super) covariates: Vec<(KpiName, Vec<f64>)>,
    /// Some exposures are the named event, or the rows of a table that has alternatives and no KPI.
    pub has_plain_exposures: bool,
    /// Every exposure is the row of a conversion that names an alternative too.
    pub has_labels_only: bool,
    /// What was read without fault, but may not be what the file's author meant.
    pub notes: Vec<String>,
}

/// One KPI's conversions.
pub struct Kpi {
    pub name: KpiName,
    /// What the conversions make it, or `None` while there are none.
    pub metric: Option<Metric>,
    /// A column of ones and zeros: a rate, unless the experiment knows the KPI to have values.
    pub(super) ones: bool,
    pub(super) rows: Vec<u32>,
    /// Each conversion's value, or NaN for none.
    pub(super) values: Vec<f64>,
    /// Each conversion's event id. Empty without a column of them.
    pub(super) events: Vec<Option<EventHash>>,
    /// The rows with a 0 and an event id.
    pub(super) cancelled: Vec<(u32, EventHash)>,
    /// It is no KPI itself, and only a ratio reads it.
    pub(super) is_only_in_ratio: bool,
    /// Every filled cell is a conversion, for a mean over them.
    pub(super) keeps_zeros: bool,
    pub(super) contents: Contents,
    /// The column holds only these two numbers, which may stand for no and yes.
    pub(super) codes: Option<[f64; 2]>,
}

/// What a KPI's column holds.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    /// A word for yes.
    pub words: bool,
    /// A number other than 0 and 1.
    pub amounts: bool,
    pub zeros: usize,
    pub blanks: usize,
    /// The user has said that the blanks stand for 0, and there are some.
    pub has_blank_zeros: bool,
    pub currency: Option<&'static str>,
}

/// What one experiment's facts call a sheet's alternatives, KPIs and attributes.
pub struct Numbering {
    arms: Vec<Arm>,
    /// Each KPI's id, and whether its values are kept.
    kpis: Vec<(KpiId, bool)>,
    attributes: Vec<AttributeId>,
    covariates: Vec<KpiId>,
}

impl Numbering {
    /// In the order of [`Sheet::kpis`].
    pub fn kpis(&self) -> impl Iterator<Item = KpiId> {
        self.kpis.iter().map(|&(id, _)| id)
    }
}

impl Kpi {
    pub(super) fn new(name: KpiName) -> Self {
        Self {
            name,
            metric: None,
            ones: false,
            rows: Vec::new(),
            values: Vec::new(),
            events: Vec::new(),
            cancelled: Vec::new(),
            is_only_in_ratio: false,
            keeps_zeros: false,
            contents: Contents::default(),
            codes: None,
        }
    }

    /// Makes it what it would have been without `keeps_zeros`.
    pub(super) fn drop_zeros(&mut self) {
        self.keeps_zeros = false;
        let mut events = std::mem::take(&mut self.events).into_iter();
        let rows = std::mem::take(&mut self.rows);
        for (row, value) in rows.into_iter().zip(std::mem::take(&mut self.values)) {
            let event = events.next();
            if value == 0.0 {
                self.cancelled
                    .extend(event.flatten().map(|event| (row, event)));
            } else {
                self.rows.push(row);
                self.values.push(value);
                self.events.extend(event);
            }
        }
    }

    pub fn conversions(&self) -> usize {
        self.rows.len()
    }
}

impl Sheet {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn has_alternatives(&self) -> bool {
        !self.alternatives.is_empty()
    }

    /// The distinct client ids. A client's number is their place here, or else their row.
    pub fn clients(&self) -> Option<&Texts> {
        self.clients.as_ref().map(|column| &column.distinct)
    }

    pub(super) fn client_count(&self) -> usize {
        self.clients().map_or(self.rows, Texts::len)
    }

    /// The clients who have an alternative on some row.
    pub(super) fn assigned_clients(&self) -> RoaringBitmap {
        let rows = (0..self.arms.len()).filter(|&row| self.arms[row].is_some());
        rows.map(|row| self.client(row)).collect()
    }

    /// The clients who have a conversion, or cancel one, and have no alternative here.
    pub fn unassigned_converters(&self) -> RoaringBitmap {
        let mut clients = RoaringBitmap::new();
        for kpi in &self.kpis {
            let cancelled = kpi.cancelled.iter().map(|(row, _)| row);
            let rows = kpi.rows.iter().chain(cancelled).map(|&row| row as usize);
            let unassigned = rows.filter(|&row| !matches!(self.arms.get(row), Some(Some(_))));
            clients.extend(unassigned.map(|row| self.client(row)));
        }
        if !clients.is_empty() {
            clients -= self.assigned_clients();
        }
        clients
    }

    /// Frees the client ids, for a caller who needs only their numbers from here on.
    pub fn forget_clients(&mut self) {
        if let Some(column) = &mut self.clients {
            column.distinct = Texts::default();
        }
    }

    pub fn kpis(&self) -> &[Kpi] {
        &self.kpis
    }

    /// The KPIs that options may name.
    pub fn file_kpis(&self) -> FileKpis {
        let names = |chosen: fn(&Kpi) -> bool| {
            let kpis = self.kpis.iter().filter(move |kpi| chosen(kpi));
            kpis.map(|kpi| kpi.name.clone())
        };
        let ratios = self.ratios.iter().map(|ratio| ratio.name.clone());
        FileKpis {
            names: names(|kpi| !kpi.is_only_in_ratio).chain(ratios).collect(),
            means: names(|kpi| kpi.keeps_zeros).collect(),
            ratios: self.ratios.clone(),
        }
    }

    pub fn attribute_names(&self) -> impl Iterator<Item = &AttributeName> {
        self.attributes.iter().map(|(name, _)| name)
    }

    pub fn delivered_kpis(&self, numbering: &Numbering) -> Vec<DeliveredKpi> {
        let mut delivered = Vec::new();
        for (kpi, &(_, valued)) in self.kpis.iter().zip(&numbering.kpis) {
            if let Some(metric) = kpi.metric {
                delivered.push(DeliveredKpi {
                    name: kpi.name.clone(),
                    metric,
                    ones_as_rate: !valued,
                    counts_zeros: kpi.keeps_zeros,
                    skips_zeros: !kpi.keeps_zeros
                        && (kpi.contents.zeros > 0 || kpi.contents.has_blank_zeros),
                    currency: kpi.contents.currency.map(String::from),
                });
            }
        }
        delivered
    }

    /// The KPIs that have a covariate.
    pub fn adjusted_kpis(&self) -> impl Iterator<Item = &KpiName> {
        self.covariates.iter().map(|(name, _)| name)
    }

    /// Says so if no row is in the segment, or some spell its value in another way.
    pub fn doubt(&self, segment: &Segment) -> Option<String> {
        let (_, column) = self
            .attributes
            .iter()
            .find(|(name, _)| *name == segment.attribute)?;
        let values: Vec<&str> = column
            .distinct
            .iter()
            .filter(|value| !value.is_empty())
            .collect();
        let asked = &*segment.value;
        if !values.contains(&asked) {
            return Some(format!(
                "No row is in the segment {segment}. The column holds {}.",
                listed(&values)
            ));
        }
        let other = values
            .into_iter()
            .find(|&value| value != asked && look_alike(value, asked))?;
        Some(format!(
            "Rows with {other:?} are not in the segment {segment}, though they look like it."
        ))
    }

    /// The alternatives of an experiment made from this file.
    pub fn control_first(&self, control: Option<&str>) -> Result<Vec<AlternativeName>, Invalid> {
        control_first(&self.alternatives, control)
    }

    /// Adds to `observed` the KPIs and attributes that it lacks.
    pub fn number(
        &self,
        definition: &Definition,
        observed: &mut Observed,
    ) -> Result<Numbering, Invalid> {
        let arm = |name: &AlternativeName| {
            definition.arm(name).ok_or_else(|| {
                let known: Vec<&str> = definition
                    .arms()
                    .map(|arm| &**definition.alternative(arm))
                    .collect();
                unreadable(format!(
                    "the experiment has no alternative \"{name}\", only {}",
                    listed(&known)
                ))
            })
        };
        let kpi = |kpi: &Kpi| {
            let id = match kpi.metric {
                Some(metric) => observed.add_conversion(&kpi.name, metric)?,
                None => observed.add_kpi(&kpi.name)?,
            };
            let chosen = definition
                .kpis
                .get(&kpi.name)
                .and_then(|settings| settings.metric);
            let needs_values = matches!(
                chosen.or(observed.kpi(id).metric),
                Some(Metric::Value | Metric::ValuePerConversion | Metric::Quantile)
            );
            Ok((id, !kpi.ones || needs_values))
        };
        Ok(Numbering {
            arms: self
                .alternatives
                .iter()
                .map(arm)
                .collect::<Result<_, _>>()?,
            kpis: self.kpis.iter().map(kpi).collect::<Result<_, Invalid>>()?,
            attributes: self
                .attributes
                .iter()
                .map(|(name, _)| observed.add_attribute(name))
                .collect::<Result<_, _>>()?,
            covariates: self
                .covariates
                .iter()
                .map(|(name, _)| observed.add_kpi(name))
                .collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn client(&self, row: usize) -> u32 {
        self.clients
            .as_ref()
            .map_or(row as u32, |column| column.codes[row])
    }

    fn moment(&self, row: usize) -> Moment {
        self.moments.get(row).copied().unwrap_or(Moment::UNDATED)
    }

    /// Visits the exposures and then each KPI's conversions, in the order of the rows. `id_of` gives
    /// a client's internal id, and a client without one is passed over.
    pub fn facts(
        &self,
        numbering: &Numbering,
        id_of: impl Fn(u32) -> Option<u32>,
        mut visit: impl FnMut(&Fact),
    ) {
        let id_in = |row| id_of(self.client(row));
        let mut traits = Traits::default();
        for (row, arm) in self.arms.iter().enumerate() {
            let Some(arm) = *arm else { continue };
            let Some(id) = id_in(row) else { continue };
            self.fill_traits(row, numbering, &mut traits);
            let arm = numbering.arms[usize::from(arm)];
            let fact = Fact::Exposure(Exposure {
                id,
                arm,
                moment: self.moment(row),
                traits,
            });
            visit(&fact);
            traits = if let Fact::Exposure(exposure) = fact {
                exposure.traits
            } else {
                Traits::default()
            };
        }
        for (column, &(kpi, valued)) in self.kpis.iter().zip(&numbering.kpis) {
            let mut convert = |row: u32, value, event, is_cancellation| {
                let Some(id) = id_in(row as usize) else {
                    return;
                };
                visit(&Fact::Conversion(Conversion {
                    id,
                    kpi,
                    moment: self.moment(row as usize),
                    clocked: false,
                    public: false,
                    repeat: is_cancellation,
                    value,
                    event,
                }));
            };
            for (at, (&row, &value)) in column.rows.iter().zip(&column.values).enumerate() {
                let value = (valued && !value.is_nan()).then_some(value);
                convert(row, value, column.events.get(at).copied().flatten(), false);
            }
            for &(row, event) in &column.cancelled {
                convert(row, None, Some(event), true);
            }
        }
    }

    fn fill_traits(&self, row: usize, numbering: &Numbering, traits: &mut Traits) {
        traits.attributes.clear();
        for ((_, column), &id) in self.attributes.iter().zip(&numbering.attributes) {
            // Only an empty cell fails here, and it means "unknown".
            let value = column.distinct.get(column.codes[row] as usize).parse();
            traits
                .attributes
                .extend(value.ok().map(|value| (id, value)));
        }
        traits.covariates.clear();
        let covariates = self
            .covariates
            .iter()
            .zip(&numbering.covariates)
            .map(|((_, values), &id)| (id, values[row]));
        traits
            .covariates
            .extend(covariates.filter(|(_, value)| !value.is_nan()));
    }
}
