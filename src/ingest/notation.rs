//! How one file writes its numbers and dates.
//!
//! `1,250` and `01/02/2024` have two readings. The first cell that has only one settles the
//! matter for the whole file; when an ambiguous cell comes first, a second pass looks ahead for it.

use super::columns::{Columns, Layout};
use super::format::Dialect;
use super::number::{self, DecimalMark};
use super::scan::Scanner;
use super::source::Source;
use super::text;
use crate::model::fact::magnitude;
use crate::model::time::{DateOrder, Moment, OrderClue, WrittenTime, Zone};

pub struct Notation<'a> {
    source: &'a Source,
    layout: &'a Layout,
    zone: &'a Zone,
    dialect: Dialect,
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
    /// For each column, the first currency sign that it had.
    currencies: Vec<Option<char>>,
}

/// The only mark under which `text` is a number.
fn mark_shown(text: &str) -> Option<DecimalMark> {
    match (
        number::parse(text, DecimalMark::Point),
        number::parse(text, DecimalMark::Comma),
    ) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}

fn order_shown(text: &str) -> Option<DateOrder> {
    match DateOrder::clue(text) {
        OrderClue::Only(order) => Some(order),
        OrderClue::Indifferent | OrderClue::Ambiguous => None,
    }
}

impl<'a> Notation<'a> {
    pub fn new(
        source: &'a Source,
        layout: &'a Layout,
        columns: &Columns,
        dialect: Dialect,
        zone: &'a Zone,
    ) -> Self {
        let currencies = vec![None; layout.wanted.len()];
        Self {
            source,
            layout,
            zone,
            dialect,
            mark: columns.decimal,
            order: columns.date_order,
            currencies,
        }
    }

    /// Reads a number. The error completes a sentence that starts with the cell.
    pub fn number(&mut self, column: usize, text: &str) -> Result<f64, String> {
        let usual = (self.dialect == Dialect::JsonLines).then_some(DecimalMark::Point);
        let settled = self.mark.or(usual) == Some(DecimalMark::Point) || !text.contains('.');
        let value = match number::plain(text) {
            Some(value) if settled => value,
            _ => self.written_number(column, text)?,
        };
        magnitude(value).map_err(|error| error.to_string())
    }

    fn written_number(&mut self, column: usize, text: &str) -> Result<f64, String> {
        if let Some(sign) = number::currency(text) {
            let first = *self.currencies[column].get_or_insert(sign);
            if first != sign {
                return Err(format!(
                    "is in another currency than the {first} above it; convert them to one"
                ));
            }
        }
        if self.mark.is_none() {
            self.mark = self.settle_mark(column, text)?;
        }
        number::parse(text, self.mark.unwrap_or(DecimalMark::Point)).ok_or_else(
            || match mark_shown(text) {
                Some(DecimalMark::Comma) => {
                    let advice = if self.dialect == Dialect::JsonLines {
                        "; add --decimal comma"
                    } else {
                        ""
                    };
                    format!("has a decimal comma, but the file is read with decimal points{advice}")
                }
                Some(DecimalMark::Point) => {
                    "has a decimal point, but the file is read with decimal commas".into()
                }
                None => "is not a number; leave a cell empty where there is none".into(),
            },
        )
    }

    fn settle_mark(&self, column: usize, text: &str) -> Result<Option<DecimalMark>, String> {
        let is_json = self.dialect == Dialect::JsonLines;
        let is_money = self.currencies[column].is_some();
        let readings = (
            number::parse(text, DecimalMark::Point),
            number::parse(text, DecimalMark::Comma),
        );
        let (with_point, with_comma) = match readings {
            (Some(with_point), Some(with_comma)) if with_point != with_comma => {
                (with_point, with_comma)
            }
            _ => return Ok(mark_shown(text).filter(|_| !is_json)),
        };
        // Whoever writes 1.250 for a thousand and a quarter seldom puts commas between cells, but
        // money seldom has three decimals.
        let mark = if is_json {
            if !is_money || !text.contains('.') {
                return Ok(None);
            }
            None
        } else {
            let usual = self.dialect == Dialect::Delimited(b',') && text.contains('.') && !is_money;
            self.look_ahead(&self.layout.numeric(), mark_shown)
                .or(usual.then_some(DecimalMark::Point))
        };
        mark.map(Some).ok_or_else(|| {
            format!(
                "is {with_point} with --decimal point and {with_comma} with --decimal comma, \
                 and no other number in the file shows which is meant"
            )
        })
    }

    /// Reads a date or a time. The error completes a sentence that starts with the cell.
    pub fn moment(&mut self, column: usize, text: &str) -> Result<Moment, String> {
        if self.order.is_none() {
            self.order = self.settle_order(column, text)?;
        }
        let written = WrittenTime::parse(text, self.order.unwrap_or(DateOrder::MonthFirst))
            .or_else(|error| {
                number::plain(&text.replace(',', "."))
                    .and_then(WrittenTime::from_serial)
                    .ok_or(error)
            });
        written
            .and_then(|time| self.zone.locate(time))
            .map_err(|error| match order_shown(text) {
                Some(order) if Some(order) != self.order => {
                    "has day and month the other way round than the file is read with".into()
                }
                _ => format!("cannot be read: {error}"),
            })
    }

    fn settle_order(&self, column: usize, text: &str) -> Result<Option<DateOrder>, String> {
        if DateOrder::clue(text) != OrderClue::Ambiguous {
            return Ok(order_shown(text));
        }
        self.look_ahead(&[column], order_shown)
            .map(Some)
            .ok_or_else(|| {
                let doubt = if DateOrder::has_short_year(text) {
                    "has a two-digit year, so it may start with the year, the day or the month; \
                 if the year comes first, save the file with four-digit years, and otherwise"
                } else {
                    "may start with the day or the month, and no date in the file shows which;"
                };
                format!("{doubt} add --date-order day-first or --date-order month-first")
            })
    }

    /// What the first telling cell of `columns` shows.
    fn look_ahead<T>(&self, columns: &[usize], shown: fn(&str) -> Option<T>) -> Option<T> {
        let scanner = Scanner::open(self.source, &self.layout.wanted, &[]).ok()?;
        for batch in scanner {
            for row in batch.ok()?.rows() {
                for &column in columns {
                    if let Some(found) = shown(&text::read(row.cell(column))) {
                        return Some(found);
                    }
                }
            }
        }
        None
    }
}
