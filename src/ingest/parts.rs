//! The tables that are read together, and which of the wanted columns each one has.

use super::columns::Columns;
use super::fingerprints::kind_of;
use super::formats::{self, InputFile, Scan, Table};
use super::header::{self, Wanted};
use super::layout::{Alternatives, Layout};
use super::limits::FILES;
use super::message::{listed, unreadable};
use super::worksheets::{check_sheet_names, choose_sheets};
use crate::model::definition::at_most;
use crate::model::{Invalid, require};

/// One file, or one sheet, of those that are read together.
pub struct Part {
    pub table: Table,
    /// For each wanted column, its place in the table. Columns that are only looked over come after them.
    places: Vec<Option<usize>>,
    /// The wanted column that has its times.
    pub time: Option<usize>,
    /// The alternative of all its rows, if the table's name gives it.
    pub alternative: Option<String>,
    /// Its rows name alternatives.
    pub exposes: bool,
    /// Equal for tables whose rows can be copies of each other's.
    pub kind: u64,
    /// Another table is of its kind.
    pub shares_kind: bool,
    /// The size of the files before its own.
    pub bytes_before: u64,
}

impl Part {
    #[inline]
    pub fn has(&self, column: usize) -> bool {
        self.places[column].is_some()
    }

    /// The place in the table of a wanted column.
    pub fn place(&self, column: usize) -> Option<usize> {
        self.places[column]
    }

    /// Adds one of the table's columns to each scanned row, and answers where.
    pub fn also_scan(&mut self, place: usize) -> usize {
        self.places.push(Some(place));
        self.places.len() - 1
    }

    pub fn scan(&self, fingerprints: bool) -> Scan<'_> {
        Scan {
            columns: &self.places,
            fingerprints,
        }
    }

    /// Whether its rows can be conversions.
    pub fn converts(&self, layout: &Layout) -> bool {
        let kpis = layout.kpis.iter().map(|kpi| kpi.column);
        kpis.chain(layout.event).any(|column| self.has(column))
    }
}

/// Every table of each file. With several files, a message names the one that it is about.
pub fn tables(
    files: &[InputFile],
    encoding: Option<&str>,
    wanted: &[Wanted],
) -> Result<Vec<Vec<Table>>, Invalid> {
    require(!files.is_empty(), "file", "is required")?;
    at_most(files.len(), FILES, "file", "files")?;
    let mut all = Vec::new();
    for (at, file) in files.iter().enumerate() {
        let mut opened = formats::open(file, encoding, wanted);
        if files.len() > 1 {
            let name = match file.name.as_str() {
                "" => format!("file {}", at + 1),
                name => name.into(),
            };
            match &mut opened {
                Err(invalid) => invalid.detail = format!("{name}: {}", invalid.detail),
                Ok(tables) => tables.iter_mut().for_each(|table| {
                    table.title = format!("{name} {}", table.title).trim_end().into();
                }),
            }
        }
        all.push(opened?);
    }
    Ok(all)
}

/// The tables to read, and notes on those that are passed over.
pub fn open(
    files: &[InputFile],
    columns: &Columns,
    layout: &Layout,
) -> Result<(Vec<Part>, Vec<String>), Invalid> {
    let tables = tables(files, columns.encoding.as_deref(), &layout.wanted)?;
    check_sheet_names(&tables, &columns.sheet)?;
    let mut parts = Vec::new();
    let mut notes = Vec::new();
    let mut bytes_before = 0;
    for (file, tables) in files.iter().zip(tables) {
        for table in choose_sheets(tables, &columns.sheet, layout, &mut notes)? {
            parts.push(part(table, file, layout, bytes_before)?);
        }
        bytes_before += file.bytes;
    }
    for (column, wanted) in layout.wanted.iter().enumerate() {
        if !parts.iter().any(|part| part.has(column)) {
            return Err(lacking(wanted, &parts, ""));
        }
    }
    choose_times(&mut parts, layout)?;
    for part in &parts {
        check_part(part, layout)?;
    }
    let kinds: Vec<_> = parts.iter().map(|part| part.kind).collect();
    for part in &mut parts {
        part.shares_kind = kinds.iter().filter(|&&kind| kind == part.kind).count() > 1;
    }
    Ok((parts, notes))
}

fn part(
    table: Table,
    file: &InputFile,
    layout: &Layout,
    bytes_before: u64,
) -> Result<Part, Invalid> {
    let locate =
        |wanted| header::locate(table.names(), wanted).map_err(|error| table.titled(error));
    let places: Vec<_> = layout.wanted.iter().map(locate).collect::<Result<_, _>>()?;
    let unnamed = |detail| table.titled(Invalid::new("alternative", detail));
    let (alternative, exposes): (Option<String>, _) = match layout.alternative {
        None => (None, false),
        Some(Alternatives::Column(column)) => (None, places[column].is_some()),
        Some(Alternatives::File) if file.stem().is_empty() => {
            return Err(unnamed("_file needs the name of each file"));
        }
        Some(Alternatives::File) => (Some(file.stem().into()), true),
        Some(Alternatives::Sheet) => match &table.sheet {
            Some(sheet) => (Some(sheet.clone()), true),
            None => return Err(unnamed("_sheet needs a workbook")),
        },
    };
    Ok(Part {
        kind: kind_of(&table, alternative.as_deref()),
        shares_kind: false,
        table,
        places,
        time: None,
        alternative,
        exposes,
        bytes_before,
    })
}

fn lacking<'a>(
    Wanted { option, name, .. }: &Wanted,
    parts: impl IntoIterator<Item = &'a Part>,
    reason: &str,
) -> Invalid {
    let available = |part: &Part| header::available(&part.table.title, part.table.names());
    let lists: Vec<_> = parts.into_iter().map(available).collect();
    Invalid::new(
        *option,
        format!("there is no column {name:?}{reason}; {}", lists.join("; ")),
    )
}

/// Of two time columns in one table, the one that it alone has is the one that was named for it.
fn choose_times(parts: &mut [Part], layout: &Layout) -> Result<(), Invalid> {
    for at in 0..parts.len() {
        let part = &parts[at];
        let mut times = layout.times.clone();
        times.retain(|&column| part.has(column));
        let names: Vec<_> = times
            .iter()
            .map(|&column| layout.wanted[column].name.as_str())
            .collect();
        if times.len() > 1 {
            let is_another_kind = |other: &&Part| other.table.names() != part.table.names();
            let others = || parts.iter().filter(is_another_kind);
            times.retain(|&column| !others().any(|other| other.has(column)));
            if times.len() != 1 {
                let detail = format!("a row has one time, but there are {}", listed(&names));
                return Err(part.table.titled(Invalid::new("time", detail)));
            }
        }
        parts[at].time = times.first().copied();
    }
    Ok(())
}

/// Refuses a table whose rows would count for less than its author meant, for lack of a column.
fn check_part(part: &Part, layout: &Layout) -> Result<(), Invalid> {
    let need = |column: usize, reason: &str| {
        if part.has(column) {
            return Ok(());
        }
        Err(lacking(&layout.wanted[column], [part], reason))
    };
    let is_optional = |column: usize| ["time", "where"].contains(&layout.wanted[column].option);
    let mut essential = (0..layout.wanted.len()).filter(|&column| !is_optional(column));
    if part.alternative.is_some() {
        return essential.try_for_each(|column| need(column, " in one of the alternatives"));
    }
    let Some(client) = layout.client else {
        let reason = " in one of the tables, and only --client can join them";
        return essential.try_for_each(|column| need(column, reason));
    };
    need(client, " to join by")?;
    if let Some(event) = layout.event.filter(|_| !part.exposes)
        && layout.value.is_some_and(|value| part.has(value))
    {
        need(event, " beside the values")?;
    }
    if essential.any(|column| column != client && part.has(column)) {
        return Ok(());
    }
    let available = header::available("it", part.table.names());
    Err(part.table.titled(unreadable(format!(
        "no alternative, KPI or attribute is read from it; {available}"
    ))))
}
