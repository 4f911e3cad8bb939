//! What the cells of a row mean.

use std::borrow::Cow;

use super::checks::{note_oddities, prefer_named_exposures, refuse_subtotals, refuse_total};
use super::columns::{Columns, Layout};
use super::dictionary::Dictionary;
use super::format::Dialect;
use super::message::{excerpt, unreadable};
use super::notation::Notation;
use super::number::yes_or_no;
use super::scan::{Batch, Row};
use super::sheet::{Kpi, Sheet};
use super::source::Source;
use super::{limits, text};
use crate::model::Invalid;
use crate::model::definition::Metric;
use crate::model::fact::EventHash;
use crate::model::limits::{ALTERNATIVES, KPIS, TEXT_BYTES};
use crate::model::name::{EventId, InvalidName, is_placeholder};
use crate::model::time::{Moment, Zone};

/// Builds a [`Sheet`] from batches of cells.
pub struct RowReader<'a> {
    source: &'a Source,
    layout: &'a Layout,
    notation: Notation<'a>,
    exposure: Option<&'a str>,
    sheet: Sheet,
    clients: Dictionary,
    attributes: Vec<Dictionary>,
    /// One for each KPI column.
    contents: Vec<Contents>,
    /// For each row, when the exposure event has a name: whether the row is that event.
    named_exposures: Vec<bool>,
    conversions: usize,
}

/// What a KPI column has held so far.
#[derive(Clone, Default)]
struct Contents {
    /// A word for yes.
    words: bool,
    /// A number other than 0 and 1.
    amounts: bool,
}

/// A column, and what completes a sentence that starts with its cell.
struct BadCell(usize, String);

impl<'a> RowReader<'a> {
    pub fn new(
        source: &'a Source,
        layout: &'a Layout,
        columns: &'a Columns,
        dialect: Dialect,
        zone: &'a Zone,
    ) -> Self {
        let sheet = Sheet {
            kpis: layout
                .kpis
                .iter()
                .map(|(name, _)| Kpi::new(name.clone()))
                .collect(),
            covariates: layout
                .covariates
                .iter()
                .map(|(name, _)| (name.clone(), Vec::new()))
                .collect(),
            ..Sheet::default()
        };
        Self {
            source,
            layout,
            notation: Notation::new(source, layout, columns, dialect, zone),
            exposure: columns.exposure.as_deref().map(str::trim),
            sheet,
            clients: Dictionary::default(),
            attributes: layout
                .attributes
                .iter()
                .map(|_| Dictionary::default())
                .collect(),
            contents: vec![Contents::default(); layout.kpis.len()],
            named_exposures: Vec::new(),
            conversions: 0,
        }
    }

    pub fn take(&mut self, batch: &Batch) -> Result<(), Invalid> {
        for row in batch.rows() {
            self.take_row(row).map_err(|BadCell(column, detail)| {
                let cell = text::read(row.cell(column));
                let cell = if cell.is_empty() {
                    "the cell".into()
                } else {
                    excerpt(&cell)
                };
                self.source.fault(
                    row.offset,
                    Some(&self.layout.wanted[column].name),
                    format!("{cell} {detail}"),
                )
            })?;
            self.sheet.rows += 1;
        }
        if self.sheet.rows > limits::ROWS || self.conversions > limits::CONVERSIONS {
            let rows = limits::ROWS / 1_000_000;
            let conversions = limits::CONVERSIONS / 1_000_000;
            let limit =
                format!("at most {rows} million rows and {conversions} million conversions");
            return Err(unreadable(format!(
                "a file may hold {limit}; deliver it in several chunks"
            )));
        }
        Ok(())
    }

    fn take_row(&mut self, row: Row) -> Result<(), BadCell> {
        let layout = self.layout;
        if let Some(column) = layout.client {
            let client = id(row, column)?.ok_or_else(|| match filled(row, column) {
                Some(_) => BadCell(
                    column,
                    "stands for a missing id; remove the row, or give its client".into(),
                ),
                None => BadCell(column, InvalidName::Empty.to_string()),
            })?;
            self.clients.push(&client);
        }
        let event = layout
            .event
            .and_then(|column| Some((column, filled(row, column)?)));
        let is_exposure = event
            .as_ref()
            .is_some_and(|(_, name)| Some(&**name) == self.exposure);
        if self.exposure.is_some() {
            self.named_exposures.push(is_exposure);
        }
        let conversion = event.as_ref().filter(|_| !is_exposure);
        match (layout.alternative, layout.event) {
            (Some(column), _) => self.take_alternative(row, column, conversion.is_none())?,
            (None, Some(column)) if event.is_none() => {
                return Err(BadCell(column, InvalidName::Empty.to_string()));
            }
            (None, _) => {}
        }
        if let Some(column) = layout.time {
            let moment = filled(row, column).map_or(Ok(Moment::UNDATED), |text| {
                self.notation.moment(column, &text)
            });
            self.sheet
                .moments
                .push(moment.map_err(|detail| BadCell(column, detail))?);
        }
        self.take_traits(row)?;
        match conversion {
            Some((column, name)) => self.take_event(row, *column, name),
            None => (0..layout.kpis.len()).try_for_each(|kpi| self.take_kpi(row, kpi)),
        }
    }

    fn take_alternative(&mut self, row: Row, column: usize, required: bool) -> Result<(), BadCell> {
        let name = text::read(row.cell(column));
        let known = &mut self.sheet.alternatives;
        let arm = match known.iter().position(|known| **known == *name) {
            None if name.is_empty() && !required => None,
            None => {
                known.push(new_name(
                    column,
                    &name,
                    known.len(),
                    ALTERNATIVES,
                    "alternatives",
                )?);
                Some(known.len() - 1)
            }
            found => found,
        };
        self.sheet.arms.push(arm.map(|arm| arm as u8));
        Ok(())
    }

    fn take_traits(&mut self, row: Row) -> Result<(), BadCell> {
        for (values, &(_, column)) in self.attributes.iter_mut().zip(&self.layout.attributes) {
            values.push(&short_text(row, column)?.unwrap_or_default());
        }
        for (at, &(_, column)) in self.layout.covariates.iter().enumerate() {
            let value = match filled(row, column).as_deref().and_then(yes_or_no) {
                Some(yes) => f64::from(yes),
                None => self.number(row, column)?.unwrap_or(f64::NAN),
            };
            self.sheet.covariates[at].1.push(value);
        }
        Ok(())
    }

    fn take_event(&mut self, row: Row, column: usize, name: &str) -> Result<(), BadCell> {
        let value = self
            .layout
            .value
            .map(|column| self.number(row, column))
            .transpose()?
            .flatten();
        let kpis = &mut self.sheet.kpis;
        let kpi = kpis
            .iter()
            .position(|kpi| &*kpi.name == name)
            .unwrap_or(kpis.len());
        if kpi == kpis.len() {
            let metric = Some(Metric::Rate);
            kpis.push(Kpi {
                metric,
                ..Kpi::new(new_name(column, name, kpi, KPIS, "KPIs")?)
            });
        }
        if value.is_some() {
            kpis[kpi].metric = Some(Metric::Value);
        }
        self.convert(row, kpi, value.unwrap_or(f64::NAN))
    }

    fn take_kpi(&mut self, row: Row, kpi: usize) -> Result<(), BadCell> {
        let column = self.layout.kpis[kpi].1;
        let (value, is_word) = match row.cell(column) {
            "" | "0" | "0.0" => return Ok(()),
            "1" => (1.0, false),
            cell => match yes_or_no(&text::read(cell)) {
                Some(yes) => (f64::from(yes), true),
                None => (self.number(row, column)?.unwrap_or(0.0), false),
            },
        };
        if value == 0.0 {
            return Ok(());
        }
        let contents = &mut self.contents[kpi];
        contents.words |= is_word;
        contents.amounts |= value != 1.0;
        if contents.words && contents.amounts {
            return Err(BadCell(
                column,
                "makes this column a mix of yes/no answers and amounts".into(),
            ));
        }
        self.convert(row, kpi, value)
    }

    fn convert(&mut self, row: Row, kpi: usize, value: f64) -> Result<(), BadCell> {
        let kpi = &mut self.sheet.kpis[kpi];
        if let Some(column) = self.layout.event_id {
            let event = id(row, column)?.and_then(|text| text.parse::<EventId>().ok());
            kpi.events
                .push(event.map(|event| EventHash::new(&kpi.name, &event)));
        }
        kpi.rows.push(self.sheet.rows as u32);
        kpi.values.push(value);
        self.conversions += 1;
        Ok(())
    }

    /// Reads a number, if the cell has one. R writes a missing number as `NA`. In a column of text that is Namibia.
    fn number(&mut self, row: Row, column: usize) -> Result<Option<f64>, BadCell> {
        let text = filled(row, column).filter(|text| !matches!(&**text, "NA" | "null"));
        text.map(|text| self.notation.number(column, &text))
            .transpose()
            .map_err(|detail| BadCell(column, detail))
    }

    pub fn finish(self) -> Result<Sheet, Invalid> {
        let Self {
            mut sheet, layout, ..
        } = self;
        if sheet.rows == 0 {
            return Err(unreadable("the file has a header, but no rows"));
        }
        sheet.clients = layout.client.map(|_| self.clients.finish());
        let names = layout.attributes.iter().map(|(name, _)| name.clone());
        sheet.attributes = names
            .zip(self.attributes.into_iter().map(Dictionary::finish))
            .collect();
        for (kpi, Contents { amounts, .. }) in sheet.kpis.iter_mut().zip(self.contents) {
            kpi.ones = !amounts;
            kpi.metric = (!kpi.rows.is_empty()).then_some(if amounts {
                Metric::Value
            } else {
                Metric::Rate
            });
        }
        refuse_subtotals(&sheet)?;
        refuse_total(&sheet)?;
        if let Some(name) = self.exposure.filter(|_| layout.alternative.is_some()) {
            prefer_named_exposures(&mut sheet, name, &self.named_exposures)?;
        }
        note_oddities(&mut sheet);
        Ok(sheet)
    }
}

fn filled(row: Row<'_>, column: usize) -> Option<Cow<'_, str>> {
    Some(text::read(row.cell(column))).filter(|text| !text.is_empty())
}

fn short_text(row: Row<'_>, column: usize) -> Result<Option<Cow<'_, str>>, BadCell> {
    match filled(row, column) {
        Some(text) if text.len() > TEXT_BYTES => Err(BadCell(
            column,
            InvalidName::TooLong(TEXT_BYTES).to_string(),
        )),
        text => Ok(text),
    }
}

fn id(row: Row<'_>, column: usize) -> Result<Option<Cow<'_, str>>, BadCell> {
    match short_text(row, column)? {
        // An export puts an apostrophe before an id that really is `null`.
        Some(text) if is_placeholder(&text) && !row.cell(column).starts_with('\'') => Ok(None),
        Some(text) if text::is_rounded_number(&text) => Err(BadCell(
            column,
            "is an id that was rounded like a number; save the column as text".into(),
        )),
        text => Ok(text),
    }
}

fn new_name<N>(
    column: usize,
    name: &str,
    known: usize,
    limit: usize,
    unit: &str,
) -> Result<N, BadCell>
where
    N: std::str::FromStr<Err = InvalidName>,
{
    if known == limit {
        return Err(BadCell(
            column,
            format!("makes more than {limit} {unit}; is this the right column?"),
        ));
    }
    name.parse()
        .map_err(|error: InvalidName| BadCell(column, error.to_string()))
}
