//! What the cells of a row mean.

use std::borrow::Cow;

use super::alternatives::{is_subtotal_of, lookalikes, sounds_like_total};
use super::columns::{Columns, Layout};
use super::dictionary::Dictionary;
use super::notation::Notation;
use super::number::yes_or_no;
use super::scan::{Batch, Dialect, Row};
use super::sheet::{Kpi, Sheet};
use super::source::Source;
use super::{excerpt, limits, listed, text, unreadable};
use crate::model::Invalid;
use crate::model::definition::Metric;
use crate::model::fact::EventHash;
use crate::model::limits::{ALTERNATIVES, KPIS, TEXT_BYTES};
use crate::model::name::{EventId, InvalidName, is_placeholder};
use crate::model::time::{Moment, Zone};

pub struct RowReader<'a> {
    source: &'a Source,
    layout: &'a Layout,
    notation: Notation<'a>,
    exposure: Option<&'a str>,
    sheet: Sheet,
    clients: Dictionary,
    attributes: Vec<Dictionary>,
    /// For each KPI column, whether it has held a word for yes, and a number other than 0 and 1.
    kinds: Vec<(bool, bool)>,
    /// For each row, when the exposure event has a name: whether the row is that event.
    named_exposures: Vec<bool>,
    conversions: usize,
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
            kpis: layout.kpis.iter().map(|(name, _)| Kpi::new(name.clone())).collect(),
            covariates: layout.covariates.iter().map(|(name, _)| (name.clone(), Vec::new())).collect(),
            ..Sheet::default()
        };
        Self {
            source,
            layout,
            notation: Notation::new(source, layout, columns, dialect, zone),
            exposure: columns.exposure.as_deref().map(str::trim),
            sheet,
            clients: Dictionary::default(),
            attributes: layout.attributes.iter().map(|_| Dictionary::default()).collect(),
            kinds: vec![(false, false); layout.kpis.len()],
            named_exposures: Vec::new(),
            conversions: 0,
        }
    }

    pub fn take(&mut self, batch: &Batch) -> Result<(), Invalid> {
        for row in batch.rows() {
            self.take_row(row).map_err(|BadCell(column, detail)| {
                let cell = text::read(row.cell(column));
                let cell = if cell.is_empty() { "the cell".into() } else { excerpt(&cell) };
                self.source.fault(
                    row.offset,
                    Some(&self.layout.wanted[column].name),
                    format!("{cell} {detail}"),
                )
            })?;
            self.sheet.rows += 1;
        }
        if self.sheet.rows > limits::ROWS || self.conversions > limits::CONVERSIONS {
            let (rows, conversions) = (limits::ROWS / 1_000_000, limits::CONVERSIONS / 1_000_000);
            let limit = format!("at most {rows} million rows and {conversions} million conversions");
            return Err(unreadable(format!("a file may hold {limit}; deliver it in several chunks")));
        }
        Ok(())
    }

    fn take_row(&mut self, row: Row) -> Result<(), BadCell> {
        let layout = self.layout;
        if let Some(column) = layout.client {
            let client = id(row, column)?.ok_or_else(|| match filled(row, column) {
                Some(_) => {
                    BadCell(column, "stands for a missing id; remove the row, or give its client".into())
                }
                None => BadCell(column, InvalidName::Empty.to_string()),
            })?;
            self.clients.push(&client);
        }
        let event = layout.event.and_then(|column| Some((column, filled(row, column)?)));
        let is_exposure = event.as_ref().is_some_and(|(_, name)| Some(&**name) == self.exposure);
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
            let moment =
                filled(row, column).map_or(Ok(Moment::UNDATED), |text| self.notation.moment(column, &text));
            self.sheet.moments.push(moment.map_err(|detail| BadCell(column, detail))?);
        }
        self.take_traits(row)?;
        match conversion {
            Some((column, name)) => self.take_event(row, *column, name),
            None => (0..layout.kpis.len()).try_for_each(|kpi| self.take_kpi(row, kpi)),
        }
    }

    fn take_alternative(&mut self, row: Row, column: usize, required: bool) -> Result<(), BadCell> {
        let (name, known) = (text::read(row.cell(column)), &mut self.sheet.alternatives);
        let arm = match known.iter().position(|known| **known == *name) {
            None if name.is_empty() && !required => None,
            None => {
                known.push(new_name(column, &name, known.len(), ALTERNATIVES, "alternatives")?);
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
        let value = self.layout.value.map(|column| self.number(row, column)).transpose()?.flatten();
        let kpis = &mut self.sheet.kpis;
        let kpi = kpis.iter().position(|kpi| &*kpi.name == name).unwrap_or(kpis.len());
        if kpi == kpis.len() {
            let metric = Some(Metric::Rate);
            kpis.push(Kpi { metric, ..Kpi::new(new_name(column, name, kpi, KPIS, "KPIs")?) });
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
        let (words, amounts) = &mut self.kinds[kpi];
        (*words, *amounts) = (*words || is_word, *amounts || value != 1.0);
        if *words && *amounts {
            return Err(BadCell(column, "makes this column a mix of yes/no answers and amounts".into()));
        }
        self.convert(row, kpi, value)
    }

    fn convert(&mut self, row: Row, kpi: usize, value: f64) -> Result<(), BadCell> {
        let kpi = &mut self.sheet.kpis[kpi];
        if let Some(column) = self.layout.event_id {
            let event = id(row, column)?.and_then(|text| text.parse::<EventId>().ok());
            kpi.events.push(event.map(|event| EventHash::new(&kpi.name, &event)));
        }
        kpi.rows.push(self.sheet.rows as u32);
        kpi.values.push(value);
        self.conversions += 1;
        Ok(())
    }

    /// R writes a missing number as `NA`. In a column of text that is Namibia.
    fn number(&mut self, row: Row, column: usize) -> Result<Option<f64>, BadCell> {
        let text = filled(row, column).filter(|text| !matches!(&**text, "NA" | "null"));
        text.map(|text| self.notation.number(column, &text))
            .transpose()
            .map_err(|detail| BadCell(column, detail))
    }

    pub fn finish(self) -> Result<Sheet, Invalid> {
        let Self { mut sheet, layout, .. } = self;
        if sheet.rows == 0 {
            return Err(unreadable("the file has a header, but no rows"));
        }
        sheet.clients = layout.client.map(|_| self.clients.finish());
        let names = layout.attributes.iter().map(|(name, _)| name.clone());
        sheet.attributes = names.zip(self.attributes.into_iter().map(Dictionary::finish)).collect();
        for (kpi, (_, amounts)) in sheet.kpis.iter_mut().zip(self.kinds) {
            kpi.ones = !amounts;
            kpi.metric = (!kpi.rows.is_empty()).then_some(if amounts { Metric::Value } else { Metric::Rate });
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
        Some(text) if text.len() > TEXT_BYTES => {
            Err(BadCell(column, InvalidName::TooLong(TEXT_BYTES).to_string()))
        }
        text => Ok(text),
    }
}

fn id(row: Row<'_>, column: usize) -> Result<Option<Cow<'_, str>>, BadCell> {
    match short_text(row, column)? {
        // An export puts an apostrophe before an id that really is `null`.
        Some(text) if is_placeholder(&text) && !row.cell(column).starts_with('\'') => Ok(None),
        Some(text) if text::is_rounded_number(&text) => {
            Err(BadCell(column, "is an id that was rounded like a number; save the column as text".into()))
        }
        text => Ok(text),
    }
}

fn new_name<N>(column: usize, name: &str, known: usize, limit: usize, unit: &str) -> Result<N, BadCell>
where
    N: std::str::FromStr<Err = InvalidName>,
{
    if known == limit {
        return Err(BadCell(column, format!("makes more than {limit} {unit}; is this the right column?")));
    }
    name.parse().map_err(|error: InvalidName| BadCell(column, error.to_string()))
}

fn refuse_total(sheet: &Sheet) -> Result<(), Invalid> {
    let Some((&Some(arm), above)) = sheet.arms.split_last() else { return Ok(()) };
    let name = &sheet.alternatives[usize::from(arm)];
    if sounds_like_total(name) && !above.contains(&Some(arm)) {
        return Err(unreadable(format!("the last row, \"{name}\", adds up the others; remove it")));
    }
    Ok(())
}

/// A real alternative may be called `price total`, but its rows do not all lie next to those of `price`.
fn refuse_subtotals(sheet: &Sheet) -> Result<(), Invalid> {
    let named = || sheet.alternatives.iter().zip((0..=u8::MAX).map(Some));
    for (name, arm) in named() {
        let Some((group, summed)) = named().find(|(group, _)| is_subtotal_of(name, group)) else { continue };
        let borders = |row: usize| {
            [row.wrapping_sub(1), row + 1].into_iter().any(|next| sheet.arms.get(next) == Some(&summed))
        };
        if (0..sheet.arms.len()).filter(|&row| sheet.arms[row] == arm).all(borders) {
            return Err(unreadable(format!(
                "the row \"{name}\" sums up those of \"{group}\"; remove the subtotals"
            )));
        }
    }
    Ok(())
}

/// Any row that names an alternative shows that its client was in it. But where a client has an
/// exposure event, an earlier purchase labelled after the fact must not move their exposure back.
fn prefer_named_exposures(sheet: &mut Sheet, name: &str, named: &[bool]) -> Result<(), Invalid> {
    if !named.contains(&true) {
        let events: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
        return Err(Invalid::new(
            "exposure",
            format!("no row is the event {name:?}; the file has {}", listed(&events)),
        ));
    }
    let mut exposed_in = vec![None; sheet.clients().map_or(sheet.rows, |clients| clients.len())];
    for row in (0..sheet.rows).filter(|&row| named[row]) {
        exposed_in[sheet.client(row) as usize] = sheet.arms[row];
    }
    let mut implied = roaring::RoaringBitmap::new();
    for row in (0..sheet.rows).filter(|&row| !named[row]) {
        let client = sheet.client(row);
        match exposed_in[client as usize] {
            arm if arm == sheet.arms[row] => sheet.arms[row] = None,
            None => drop(implied.insert(client)),
            Some(_) => {}
        }
    }
    if !implied.is_empty() {
        let count = implied.len();
        sheet.notes.push(format!(
            "Clients with an alternative but no {name:?} row: {count}. Their earliest row is their exposure."
        ));
    }
    Ok(())
}

fn note_oddities(sheet: &mut Sheet) {
    let undated = sheet.moments.iter().filter(|moment| **moment == Moment::UNDATED).count();
    if undated > 0 {
        sheet
            .notes
            .push(format!("Rows without a time: {undated}. They count in the totals, and in no period."));
    }
    let alternatives: Vec<&str> = sheet.alternatives.iter().map(|name| &**name).collect();
    let kpis: Vec<&str> = sheet.kpis.iter().map(|kpi| &*kpi.name).collect();
    for (kind, names) in [("alternatives", alternatives), ("KPIs", kpis)] {
        let note =
            |(one, other)| format!("{one:?} and {other:?} count as two {kind}, though they look like one.");
        sheet.notes.extend(lookalikes(&names).map(note));
    }
}
