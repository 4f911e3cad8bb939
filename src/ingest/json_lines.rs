//! JSON Lines: one object a line. A nested field is the column `outer.inner`, and an absent or
//! null one is an empty cell.

use std::fmt::{self, Write};
use std::io::{BufRead, BufReader};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::format::{Cells, Dialect, Format};
use super::header::{self, ENCODING_ADVICE, Wanted};
use super::message::unreadable;
use super::source::{BUFFER_BYTES, Source, Text, explain};
use crate::model::Invalid;

/// The most field names that are remembered, since objects used as maps have endless ones.
const FIELDS_SURVEYED: usize = 2000;

pub struct JsonLines<'a> {
    lines: Lines<'a>,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    path: String,
    /// Its strings have decimal commas, so JSON's own numbers are given them too.
    comma: bool,
    /// Paths that look like its own, but have shared a line with it, as `_id` may with `id`.
    others: Vec<String>,
    /// Its text in the current row.
    cell: String,
    /// The path that `cell` came from.
    found: String,
}

impl Column {
    fn take(&mut self, path: &str, value: Value) -> Result<(), String> {
        let exact = path == self.path;
        if !exact
            && (!header::alike(path, &self.path) || self.others.iter().any(|other| other == path))
        {
            return Ok(());
        }
        if !self.found.is_empty() {
            if exact == (self.found == self.path) {
                return Err(format!("the field {path:?} appears twice"));
            }
            if self.others.len() < FIELDS_SURVEYED {
                self.others.push(if exact {
                    self.found.clone()
                } else {
                    path.into()
                });
            }
            if !exact {
                return Ok(());
            }
            self.clear();
        }
        self.found.push_str(path);
        match value {
            Value::List => return Err(format!("the field {path:?} holds a list")),
            Value::Fraction(number) if self.comma => {
                self.cell.write_str(&number.to_string().replace('.', ","))
            }
            Value::Fraction(text) | Value::Text(text) => self.cell.write_fmt(text),
        }
        .map_err(|error| error.to_string())
    }

    fn clear(&mut self) {
        self.cell.clear();
        self.found.clear();
    }
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Text(fmt::Arguments<'a>),
    Fraction(fmt::Arguments<'a>),
    List,
}

struct Lines<'a> {
    source: &'a Source,
    reader: BufReader<Text>,
    offset: u64,
    line: Vec<u8>,
    path: String,
}

/// Takes a field's path and its value.
type Sink<'a> = dyn FnMut(&str, Value) -> Result<(), String> + 'a;

impl<'a> JsonLines<'a> {
    pub fn open(source: &'a Source, wanted: &[Wanted], commas: &[usize]) -> Result<Self, Invalid> {
        let names = field_names(Lines::open(source)?, wanted)?;
        let places = header::locate(&names, wanted)?;
        let column = |(at, place): (usize, usize)| Column {
            path: names[place].clone(),
            comma: commas.contains(&at),
            ..Column::default()
        };
        let columns = places.into_iter().enumerate().map(column).collect();
        Ok(Self {
            lines: Lines::open(source)?,
            columns,
        })
    }
}

/// The file's field names. It reads until every wanted field has appeared, since a line may leave any of them out.
fn field_names(mut lines: Lines, wanted: &[Wanted]) -> Result<Vec<String>, Invalid> {
    let mut names = Vec::<String>::new();
    loop {
        let known = names.len();
        let line = lines.next(&mut |path, _| {
            if names.len() < FIELDS_SURVEYED && !names.iter().any(|name| name == path) {
                names.push(path.into());
            }
            Ok(())
        })?;
        let complete = names.len() > known && header::count_found(&names, wanted) == wanted.len();
        if line.is_none() || complete || names.len() == FIELDS_SURVEYED {
            return Ok(names);
        }
    }
}

impl Format for JsonLines<'_> {
    fn next_row(&mut self, cells: &mut Cells) -> Result<Option<u64>, Invalid> {
        for column in &mut self.columns {
            column.clear();
        }
        let offset = self.lines.next(&mut |path, value| {
            self.columns
                .iter_mut()
                .try_for_each(|column| column.take(path, value))
        })?;
        if offset.is_some() {
            for column in &self.columns {
                cells.push(column.cell.as_bytes());
            }
        }
        Ok(offset)
    }

    fn file_bytes(&self) -> u64 {
        self.lines.reader.get_ref().file_bytes()
    }

    fn dialect(&self) -> Dialect {
        Dialect::JsonLines
    }
}

impl<'a> Lines<'a> {
    fn open(source: &'a Source) -> Result<Self, Invalid> {
        let reader = BufReader::with_capacity(BUFFER_BYTES, source.open().map_err(unreadable)?);
        Ok(Self {
            source,
            reader,
            offset: 0,
            line: Vec::new(),
            path: String::new(),
        })
    }

    /// Gives `sink` the fields of the next line that is not blank, and answers its offset.
    fn next(&mut self, sink: &mut Sink) -> Result<Option<u64>, Invalid> {
        loop {
            let source = self.source;
            let offset = self.offset;
            let fault = |detail: String| source.fault(offset, None, detail);
            self.line.clear();
            self.reader.get_mut().start_row(offset);
            let read = self
                .reader
                .read_until(b'\n', &mut self.line)
                .map_err(|error| fault(explain(&error)))?;
            self.offset += read as u64;
            if read == 0 {
                return Ok(None);
            }
            if !self.line.trim_ascii().is_empty() {
                return self.walk(sink).map(|()| Some(offset)).map_err(fault);
            }
        }
    }

    fn walk(&mut self, sink: &mut Sink) -> Result<(), String> {
        let line = str::from_utf8(&self.line)
            .map_err(|_| format!("the file is not UTF-8: {ENCODING_ADVICE}"))?;
        let mut json = serde_json::Deserializer::from_str(line.trim_end());
        let walked = de::Deserializer::deserialize_map(
            &mut json,
            Field {
                path: &mut self.path,
                sink,
            },
        );
        walked.and_then(|()| json.end()).map_err(|error| {
            let cause = error
                .to_string()
                .replace(" at line 1 column ", " at character ");
            if error.is_data() {
                cause
            } else {
                format!("each line must be one JSON object: {cause}")
            }
        })
    }
}

/// Visits the value at `path` without building it.
struct Field<'a, 'b> {
    path: &'a mut String,
    sink: &'a mut Sink<'b>,
}

impl Field<'_, '_> {
    fn emit<E: de::Error>(self, value: fmt::Arguments) -> Result<(), E> {
        (self.sink)(self.path, Value::Text(value)).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Field<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Field<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("one JSON object a line")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.emit(format_args!(""))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.emit(format_args!("{value}"))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.emit(format_args!("{value}"))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.emit(format_args!("{value}"))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        // An id too long for an integer has lost digits, which the exponent lets a reader see.
        if value.abs() >= u64::MAX as f64 {
            return self.emit(format_args!("{value:E}"));
        }
        (self.sink)(self.path, Value::Fraction(format_args!("{value}"))).map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.emit(format_args!("{value}"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(list)?;
        (self.sink)(self.path, Value::List).map_err(de::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let parent = self.path.len();
        while let Some(key) = object.next_key::<compact_str::CompactString>()? {
            if parent > 0 {
                self.path.push('.');
            }
            self.path.push_str(key.trim());
            object.next_value_seed(Field {
                path: self.path,
                sink: self.sink,
            })?;
            self.path.truncate(parent);
        }
        Ok(())
    }
}
