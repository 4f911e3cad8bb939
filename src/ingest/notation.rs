//! How one file writes its numbers and dates.
//!
//! `1,250` and `01/02/2024` have two readings. The first cell that has only one settles the
//! matter for the whole file; when an ambiguous cell comes first, a second pass looks ahead for it.

use std::collections::BTreeMap;

use super::batch::Row;
use super::cell::Cell;
use super::columns::Columns;
use super::formats::Dialect;
use super::layout::Layout;
use super::message::{BadCell, unreadable};
use super::misreads::day_of;
use super::number::{self, DecimalMark};
use super::parts::Part;
use crate::model::Invalid;
use crate::model::fact::magnitude;
use crate::model::time::{DateOrder, Day, Moment, OrderClue, WrittenTime, Zone};

/// For each wanted column, the most exact currency sign that it had in any table.
pub type Currencies = BTreeMap<usize, &'static str>;

pub struct Notation<'a> {
    part: &'a Part,
    layout: &'a Layout,
    zone: &'a Zone,
    dialect: Dialect,
    mark: Option<DecimalMark>,
    order: Option<DateOrder>,
    currencies: &'a mut Currencies,
    dates: WorkbookDates,
}

/// What a cell of a KPI's column holds.
#[derive(Clone, Copy)]
pub enum Quantity {
    Missing,
    /// A word for yes or no.
    Answer(bool),
    Number(f64),
}

/// A spreadsheet that expects the month first takes `05/03/2024` for the 3rd of May, and leaves `25/03/2024`
/// as text. These are the signs of that.
#[derive(Default)]
struct WorkbookDates {
    /// A text whose day can be no month.
    has_text: bool,
    /// A typed date that would be another with day and month exchanged.
    has_doubtful: bool,
    /// A typed date whose day can be no month.
    has_certain: bool,
}

impl Quantity {
    #[inline]
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Missing => None,
            Self::Answer(yes) => Some(f64::from(yes)),
            Self::Number(value) => Some(value),
        }
    }
}

impl WorkbookDates {
    fn add_typed(&mut self, day: Day) {
        let date = day.to_string();
        let (month, day) = (&date[5..7], &date[8..]);
        self.has_certain |= day > "12";
        self.has_doubtful |= day != month;
    }
}

/// The only mark under which `text` is a number.
pub fn mark_shown(text: &str) -> Option<DecimalMark> {
    match (
        number::parse(text, DecimalMark::Point),
        number::parse(text, DecimalMark::Comma),
    ) {
        (Some(_), None) => Some(DecimalMark::Point),
        (None, Some(_)) => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// The only order under which `text` is a date.
pub fn order_shown(text: &str) -> Option<DateOrder> {
    match DateOrder::clue(text) {
        OrderClue::Only(order) => Some(order),
        OrderClue::Indifferent | OrderClue::Ambiguous => None,
    }
}

impl<'a> Notation<'a> {
    pub fn new(
        part: &'a Part,
        layout: &'a Layout,
        columns: &Columns,
        zone: &'a Zone,
        currencies: &'a mut Currencies,
    ) -> Self {
        Self {
            part,
            layout,
            zone,
            dialect: part.table.dialect(),
            mark: columns.decimal,
            order: columns.date_order,
            currencies,
            dates: WorkbookDates::default(),
        }
    }

    /// Reads a number, or a word for yes or no.
    #[inline]
    pub fn quantity(&mut self, row: Row, column: usize) -> Result<Quantity, BadCell> {
        let answer = match row.cell(column) {
            Cell::Text("") => return Ok(Quantity::Missing),
            Cell::Text("0" | "0.0") | Cell::Integer(0) => return Ok(Quantity::Number(0.0)),
            Cell::Text("1") | Cell::Integer(1) => return Ok(Quantity::Number(1.0)),
            Cell::Bool(answer) => Some(answer),
            cell @ Cell::Text(text) if !text.starts_with(|c: char| c.is_ascii_digit()) => {
                number::yes_or_no(&cell.text())
            }
            _ => None,
        };
        Ok(match answer {
            Some(answer) => Quantity::Answer(answer),
            None => self
                .number(row, column)?
                .map_or(Quantity::Missing, Quantity::Number),
        })
    }

    /// Reads a number, if the cell has one.
    pub fn number(&mut self, row: Row, column: usize) -> Result<Option<f64>, BadCell> {
        let cell = row.cell(column);
        let value = match cell {
            Cell::Integer(number) => Ok(number as f64),
            Cell::Number(number) => Ok(number),
            Cell::Text(text) => match number::plain(text) {
                Some(value) if self.has_points() || !text.contains('.') => Ok(value),
                _ if cell.is_missing() => return Ok(None),
                _ => self.written_number(column, &cell.text()),
            },
            Cell::Bool(_) | Cell::Time(_) => Err(self.no_number(column, cell)),
        };
        value
            .and_then(|value| magnitude(value).map_err(|error| error.to_string()))
            .map(Some)
            .map_err(|detail| BadCell(column, detail))
    }

    fn has_points(&self) -> bool {
        let usual = (self.dialect == Dialect::Json).then_some(DecimalMark::Point);
        self.mark.or(usual) == Some(DecimalMark::Point)
    }

    fn no_number(&self, column: usize, cell: Cell) -> String {
        let kpi = self.layout.kpis.iter().find(|kpi| kpi.column == column);
        match kpi.filter(|kpi| !kpi.is_only_in_ratio) {
            Some(kpi) if day_of(cell).is_some() => format!(
                "is not a number; if any filled cell is a conversion, add --present {:?}",
                &*kpi.name
            ),
            _ => "is not a number; leave a cell empty where there is none".into(),
        }
    }

    /// The error completes a sentence that starts with the cell.
    fn written_number(&mut self, column: usize, text: &str) -> Result<f64, String> {
        if let Some(sign) = number::currency(text) {
            let known = self.currencies.entry(column).or_insert(sign);
            let Some(common) = number::common_currency(known, sign) else {
                return Err(format!(
                    "is in another currency than the {known} above it; convert them to one"
                ));
            };
            *known = common;
        }
        if self.mark.is_none() {
            self.mark = self.settle_mark(column, text)?;
        }
        number::parse(text, self.mark.unwrap_or(DecimalMark::Point)).ok_or_else(
            || match mark_shown(text) {
                Some(DecimalMark::Comma) => {
                    let advice = if self.dialect == Dialect::Json {
                        "; add --decimal comma"
                    } else {
                        ""
                    };
                    format!("has a decimal comma, but the file is read with decimal points{advice}")
                }
                Some(DecimalMark::Point) => {
                    "has a decimal point, but the file is read with decimal commas".into()
                }
                None => self.no_number(column, Cell::Text(text)),
            },
        )
    }

    fn settle_mark(&self, column: usize, text: &str) -> Result<Option<DecimalMark>, String> {
        let is_json = self.dialect == Dialect::Json;
        let is_money = self.currencies.contains_key(&column);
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
            self.look_ahead(&self.layout.numeric, mark_shown)
                .or(usual.then_some(DecimalMark::Point))
        };
        mark.map(Some).ok_or_else(|| {
            format!(
                "is {with_point} with --decimal point and {with_comma} with --decimal comma, \
                 and no other number in the file shows which is meant"
            )
        })
    }

    /// Reads a date or a time, which may be missing.
    pub fn moment(&mut self, row: Row, column: usize) -> Result<Moment, BadCell> {
        let cell = row.cell(column);
        let moment = match cell {
            Cell::Time(time) => self.typed_moment(time),
            cell => match cell.filled() {
                None => Ok(Moment::UNDATED),
                Some(text) => self.written_moment(column, &text),
            },
        };
        match moment {
            Err(_) if cell.is_missing() => Ok(Moment::UNDATED),
            moment => moment.map_err(|detail| BadCell(column, detail)),
        }
    }

    fn typed_moment(&mut self, time: WrittenTime) -> Result<Moment, String> {
        let moment = self
            .zone
            .locate(time)
            .map_err(|error| format!("cannot be read: {error}"))?;
        if self.dialect == Dialect::Workbook
            && !self.dates.has_certain
            && let Some(day) = moment.day()
        {
            self.dates.add_typed(day);
        }
        Ok(moment)
    }

    /// The error completes a sentence that starts with the cell.
    fn written_moment(&mut self, column: usize, text: &str) -> Result<Moment, String> {
        if self.dialect == Dialect::Workbook {
            self.dates.has_text |= order_shown(text).is_some();
        }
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
        let telling = |row: Row| {
            columns.iter().find_map(|&column| match row.cell(column) {
                cell @ Cell::Text(_) => shown(&cell.text()),
                _ => None,
            })
        };
        self.part.table.find(self.part.scan(false), telling).ok()?
    }

    /// Refuses what only all the rows show.
    pub fn finish(self) -> Result<(), Invalid> {
        let WorkbookDates {
            has_text: true,
            has_doubtful: true,
            has_certain: false,
        } = self.dates
        else {
            return Ok(());
        };
        Err(self.part.table.titled(unreadable(
            "the dates up to the 12th of a month are dates and the later ones text, so the spreadsheet has \
             exchanged their day and month; use the file that the workbook was made from",
        )))
    }
}
