//! What the cells of a row mean.

mod event_ids;

use std::borrow::Cow;

use roaring::RoaringBitmap;

use super::alternatives::arm_of;
use super::batch::Row;
use super::cell::Cell;
use super::columns::Empty;
use super::dictionary::Dictionary;
use super::filter::is_same_value;
use super::layout::{Alternatives, Layout};
use super::message::{BadCell, new_name, too_many_rows};
use super::notation::{Notation, Quantity};
use super::parts::Part;
use super::sheet::{Contents, Kpi, Sheet};
use super::{limits, number, text};
use crate::model::Invalid;
use crate::model::definition::Metric;
use crate::model::fact::EventHash;
use crate::model::limits::{KPIS, TEXT_BYTES};
use crate::model::name::{EventId, InvalidName, is_placeholder};
use crate::model::time::Moment;

/// From here on, a floating-point number that a spreadsheet kept may have lost digits.
const EXACT_IDS: f64 = 1e15;
/// From here on, any floating-point number may have.
const EXACT_DOUBLES: f64 = (1_u64 << 53) as f64;

/// Builds a [`Sheet`] from rows of cells.
pub struct RowReader<'a> {
    layout: &'a Layout,
    exposure: Option<&'a str>,
    pub sheet: Sheet,
    clients: Dictionary,
    attributes: Vec<Dictionary>,
    /// The rows that are an exposure and nothing else: the named event, or those of a table of assignments.
    pub plain_exposures: RoaringBitmap,
    /// The rows that should name an alternative, and do not.
    pub unassigned: RoaringBitmap,
    conversions: usize,
}

impl<'a> RowReader<'a> {
    pub fn new(layout: &'a Layout, exposure: Option<&'a str>) -> Self {
        let kpis = layout.kpis.iter().map(|column| Kpi {
            is_only_in_ratio: column.is_only_in_ratio,
            keeps_zeros: column.empty == Some(Empty::Missing),
            ..Kpi::new(column.name.clone())
        });
        let covariates = layout.covariates.iter();
        let sheet = Sheet {
            kpis: kpis.collect(),
            ratios: layout.ratios.clone(),
            covariates: covariates
                .map(|(name, _)| (name.clone(), Vec::new()))
                .collect(),
            ..Sheet::default()
        };
        Self {
            layout,
            exposure,
            sheet,
            clients: Dictionary::default(),
            attributes: layout
                .attributes
                .iter()
                .map(|_| Dictionary::default())
                .collect(),
            plain_exposures: RoaringBitmap::new(),
            unassigned: RoaringBitmap::new(),
            conversions: 0,
        }
    }

    pub fn check_size(&self) -> Result<(), Invalid> {
        if self.sheet.rows > limits::ROWS || self.conversions > limits::CONVERSIONS {
            return Err(too_many_rows());
        }
        Ok(())
    }

    pub fn take(&mut self, part: &Part, notation: &mut Notation, row: Row) -> Result<(), BadCell> {
        let layout = self.layout;
        if let Some(column) = layout.client {
            let client = id(row, column)?.ok_or_else(|| match row.cell(column).filled() {
                Some(_) => BadCell(
                    column,
                    "stands for a missing id; remove the row, or give its client".into(),
                ),
                None => BadCell(column, InvalidName::Empty.to_string()),
            })?;
            self.clients.push(&client);
        }
        let event_column = layout.event.filter(|&column| part.has(column));
        let event = event_column.and_then(|column| Some((column, row.cell(column).filled()?)));
        if let Some(column) = event_column.filter(|_| event.is_none() && !part.exposes) {
            return Err(BadCell(column, InvalidName::Empty.to_string()));
        }
        let is_exposure = event
            .as_ref()
            .is_some_and(|(_, name)| Some(&**name) == self.exposure);
        if is_exposure {
            self.plain_exposures.insert(self.sheet.rows as u32);
        }
        let conversion = event.as_ref().filter(|_| !is_exposure);
        self.take_alternative(part, row, conversion.is_none())?;
        if !layout.times.is_empty() {
            let moment = match part.time {
                Some(column) => notation.moment(row, column)?,
                None => Moment::UNDATED,
            };
            self.sheet.moments.push(moment);
        }
        self.take_traits(notation, row)?;
        if let Some((column, name)) = conversion {
            self.take_event(notation, row, *column, name)?;
        }
        for (kpi, column) in layout.kpis.iter().enumerate() {
            if part.has(column.column) {
                self.take_kpi(notation, row, kpi)?;
            }
        }
        self.sheet.rows += 1;
        Ok(())
    }

    fn take_alternative(&mut self, part: &Part, row: Row, expected: bool) -> Result<(), BadCell> {
        let known = &mut self.sheet.alternatives;
        let arm = match self.layout.alternative {
            None => return Ok(()),
            Some(Alternatives::Column(column)) => {
                arm_of(known, row.cell(column)).map_err(|detail| BadCell(column, detail))?
            }
            // The table's name was made an alternative before its first row.
            Some(Alternatives::File | Alternatives::Sheet) => {
                let name = Cell::Text(part.alternative.as_deref().unwrap_or_default());
                arm_of(known, name).unwrap_or_default()
            }
        };
        if arm.is_none() && expected && part.exposes {
            self.unassigned.insert(self.sheet.rows as u32);
        }
        self.sheet.arms.push(arm);
        Ok(())
    }

    fn take_traits(&mut self, notation: &mut Notation, row: Row) -> Result<(), BadCell> {
        for (values, &(_, column)) in self.attributes.iter_mut().zip(&self.layout.attributes) {
            values.push(&short_text(row, column)?.unwrap_or_default());
        }
        for (at, &(_, column)) in self.layout.covariates.iter().enumerate() {
            let value = notation.quantity(row, column)?.value();
            self.sheet.covariates[at].1.push(value.unwrap_or(f64::NAN));
        }
        Ok(())
    }

    fn take_event(
        &mut self,
        notation: &mut Notation,
        row: Row,
        column: usize,
        name: &str,
    ) -> Result<(), BadCell> {
        let value = match self.layout.value {
            Some(column) => notation.number(row, column)?,
            None => None,
        };
        let kpis = &mut self.sheet.kpis;
        let kpi = kpis
            .iter()
            .position(|kpi| &*kpi.name == name)
            .unwrap_or(kpis.len());
        if kpi == kpis.len() {
            let name = new_name(name, kpi, KPIS, "KPIs").map_err(|why| BadCell(column, why))?;
            kpis.push(Kpi {
                metric: Some(Metric::Rate),
                ..Kpi::new(name)
            });
        }
        if value.is_some() {
            kpis[kpi].metric = Some(Metric::Value);
        }
        if let Some(column) = self
            .layout
            .value
            .filter(|_| value.is_some_and(|value| value != 0.0))
        {
            note_currency(&mut kpis[kpi].contents, row.cell(column));
        }
        self.convert(row, kpi, value.unwrap_or(f64::NAN))
    }

    #[inline]
    fn take_kpi(&mut self, notation: &mut Notation, row: Row, at: usize) -> Result<(), BadCell> {
        let described = &self.layout.kpis[at];
        let column = described.column;
        let quantity = match &described.yes {
            None if !described.counts_presence => notation.quantity(row, column)?,
            _ if row.cell(column).is_missing() => Quantity::Missing,
            None => Quantity::Answer(true),
            Some(yes) => Quantity::Answer(is_same_value(&row.cell(column).text(), yes)),
        };
        let kpi = &mut self.sheet.kpis[at];
        let Some(value) = quantity.value() else {
            kpi.contents.blanks += 1;
            return Ok(());
        };
        if value == 0.0 {
            kpi.contents.zeros += 1;
            if !kpi.keeps_zeros {
                return self.cancel(row, at);
            }
        } else {
            kpi.contents.words |= matches!(quantity, Quantity::Answer(_));
            kpi.contents.amounts |= value != 1.0;
            if !kpi.contents.words {
                note_currency(&mut kpi.contents, row.cell(column));
            }
        }
        if kpi.contents.words && kpi.contents.amounts {
            return Err(BadCell(
                column,
                "makes this column a mix of yes/no answers and amounts".into(),
            ));
        }
        self.convert(row, at, value)
    }

    fn convert(&mut self, row: Row, kpi: usize, value: f64) -> Result<(), BadCell> {
        if let Some(column) = self.layout.event_id {
            let event = self.event(row, column, kpi)?;
            self.sheet.kpis[kpi].events.push(event);
        }
        let kpi = &mut self.sheet.kpis[kpi];
        kpi.rows.push(self.sheet.rows as u32);
        kpi.values.push(value);
        self.conversions += 1;
        Ok(())
    }

    /// A 0 is no conversion. With an event id, it says that the conversion of that id does not count either.
    #[inline]
    fn cancel(&mut self, row: Row, kpi: usize) -> Result<(), BadCell> {
        if let Some(column) = self.layout.event_id
            && let Some(event) = self.event(row, column, kpi)?
        {
            self.add_cancellation(kpi, event);
        }
        Ok(())
    }

    fn add_cancellation(&mut self, kpi: usize, event: EventHash) {
        let row = self.sheet.rows as u32;
        self.sheet.kpis[kpi].cancelled.push((row, event));
        self.conversions += 1;
    }

    /// The row's event. If its id is a whole number in another spelling, that spelling is cancelled.
    fn event(&mut self, row: Row, column: usize, kpi: usize) -> Result<Option<EventHash>, BadCell> {
        let Some(written) = id(row, column)? else {
            return Ok(None);
        };
        let hash = |id: &str| {
            let id = id.parse::<EventId>().ok()?;
            Some(EventHash::new(&self.sheet.kpis[kpi].name, &id))
        };
        let as_written = hash(&written);
        let Some(number) = event_ids::whole_number(&written) else {
            return Ok(as_written);
        };
        // A column of decimals has more zeros, and is exact at any size.
        let size = number.parse::<f64>().unwrap_or_default().abs();
        if size >= EXACT_DOUBLES && !written.ends_with("00") {
            return Err(rounded_id(column));
        }
        let event = hash(&number);
        if let Some(as_written) = as_written {
            self.add_cancellation(kpi, as_written);
        }
        Ok(event)
    }

    /// Settles what only the last row can.
    pub fn finish(self) -> Sheet {
        let Self {
            mut sheet, layout, ..
        } = self;
        sheet.clients = layout.client.map(|_| self.clients.finish());
        let names = layout.attributes.iter().map(|(name, _)| name.clone());
        sheet.attributes = names
            .zip(self.attributes.into_iter().map(Dictionary::finish))
            .collect();
        for (kpi, column) in sheet.kpis.iter_mut().zip(&layout.kpis) {
            let Contents {
                amounts, blanks, ..
            } = kpi.contents;
            // `--empty missing` was meant for another column than a complete one of yes and no.
            if kpi.keeps_zeros && !amounts && blanks == 0 && !column.has_own_empty {
                kpi.drop_zeros();
            }
            kpi.contents.has_blank_zeros = blanks > 0 && column.empty == Some(Empty::Zero);
            kpi.ones = !amounts && !kpi.keeps_zeros;
            let metric = if kpi.ones {
                Metric::Rate
            } else {
                Metric::Value
            };
            kpi.metric = (!kpi.rows.is_empty()).then_some(metric);
        }
        sheet
    }
}

/// Keeps the first sign. [`Notation`] has refused any other.
#[inline]
fn note_currency(contents: &mut Contents, amount: Cell) {
    if let Cell::Text(text) = amount
        && contents.currency.is_none()
        && !matches!(
            text.trim_start_matches('-').as_bytes(),
            [b'0'..=b'9'] | [b'0'..=b'9', .., b'0'..=b'9']
        )
    {
        contents.currency = number::currency(text);
    }
}

fn rounded_id(column: usize) -> BadCell {
    BadCell(
        column,
        "is an id that was rounded like a number; save the column as text".into(),
    )
}

fn short_text(row: Row<'_>, column: usize) -> Result<Option<Cow<'_, str>>, BadCell> {
    match row.cell(column).filled() {
        Some(text) if text.len() > TEXT_BYTES => Err(BadCell(
            column,
            InvalidName::TooLong(TEXT_BYTES).to_string(),
        )),
        text => Ok(text),
    }
}

fn id(row: Row<'_>, column: usize) -> Result<Option<Cow<'_, str>>, BadCell> {
    let Some(id) = short_text(row, column)? else {
        return Ok(None);
    };
    let is_rounded = match row.cell(column) {
        // An export puts an apostrophe before an id that really is `null`.
        Cell::Text(cell) if is_placeholder(&id) && !cell.starts_with('\'') => return Ok(None),
        Cell::Text(_) => text::is_rounded_number(&id),
        Cell::Number(number) => number.abs() >= EXACT_IDS,
        _ => false,
    };
    if is_rounded {
        return Err(rounded_id(column));
    }
    Ok(Some(id))
}
