//! JSON objects, one a line or in one array. A nested field is the column `outer.inner`, and an absent or
//! null one is an empty cell.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_64;

use super::source::{BUFFER_BYTES, Source, Text, explain};
use super::{Dialect, Format};
use crate::ingest::batch::{Batches, Flaw, Stored};
use crate::ingest::cell::Cell;
use crate::ingest::header::{self, Wanted};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

/// The objects whose fields are looked at even if nobody wants them.
const OBJECTS_SURVEYED: usize = 1000;
/// The most field names that are remembered, since objects used as maps have endless ones.
const FIELDS_SURVEYED: usize = 2000;

pub struct Json {
    source: Source,
    is_array: bool,
    names: Vec<String>,
}

type Value<'a> = Result<Cell<'a>, Flaw>;

/// Takes a field's path and its value.
type Sink<'a> = dyn FnMut(&str, Value) -> Result<(), String> + 'a;

struct Column<'a> {
    /// `None` for one that the file lacks.
    path: Option<&'a str>,
    /// Paths that look like its own, but have shared an object with it, as `_id` may with `id`.
    others: Vec<String>,
    /// In the current object.
    cell: Stored,
    /// The path that `cell` came from.
    found: String,
}

impl Column<'_> {
    /// Whether the field at `path` is this column's, in place of any that came before in the object.
    fn takes(&mut self, path: &str) -> Result<bool, String> {
        let Some(own) = self.path else {
            return Ok(false);
        };
        let exact = path == own;
        if !exact && (!header::alike(path, own) || self.others.iter().any(|other| other == path)) {
            return Ok(false);
        }
        if !self.found.is_empty() {
            if exact == (self.found == own) {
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
                return Ok(false);
            }
            self.found.clear();
        }
        self.found.push_str(path);
        Ok(true)
    }
}

/// One pass over the objects.
struct Objects<'a> {
    source: &'a Source,
    is_array: bool,
    reader: BufReader<Text>,
    offset: u64,
    /// The text of the current one.
    object: Vec<u8>,
    path: String,
}

impl Json {
    /// It reads until every wanted field has appeared, since an object may leave any of them out.
    pub fn open(source: Source, is_array: bool, wanted: &[Wanted]) -> Result<Self, Invalid> {
        let mut objects = Objects::open(&source, is_array)?;
        let mut names = Vec::<String>::new();
        let mut is_complete = wanted.is_empty();
        for seen in 0.. {
            let known = names.len();
            let object = objects.next(&mut |path, _| {
                if names.len() == FIELDS_SURVEYED || names.iter().any(|name| name == path) {
                    return Ok(());
                }
                let is_respelled = names[..known].iter().any(|name| header::alike(name, path));
                if !is_respelled || wanted.iter().any(|column| column.name == path) {
                    names.push(path.into());
                }
                Ok(())
            });
            is_complete |=
                names.len() > known && header::count_found(&names, wanted) == wanted.len();
            match object {
                Ok(Some(_)) if !is_complete || seen < OBJECTS_SURVEYED => {}
                // The scan reports it, after any fault in the rows before it.
                Err(fault) if !is_complete || seen == 0 => return Err(fault),
                _ => break,
            }
        }
        if names.is_empty() {
            return Err(unreadable("the file has no fields"));
        }
        Ok(Self {
            source,
            is_array,
            names,
        })
    }
}

impl Format for Json {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn dialect(&self) -> Dialect {
        Dialect::Json
    }

    fn scan(&self, columns: &[Option<usize>], out: &mut Batches) -> Result<(), Invalid> {
        let column = |place: &Option<usize>| Column {
            path: place.map(|place| self.names[place].as_str()),
            others: Vec::new(),
            cell: Stored::EMPTY,
            found: String::new(),
        };
        let mut columns: Vec<_> = columns.iter().map(column).collect();
        let mut objects = Objects::open(&self.source, self.is_array)?;
        loop {
            let offset = objects.next(&mut |path, value| {
                for column in &mut columns {
                    if column.takes(path)? {
                        column.cell = out.store(value);
                    }
                }
                Ok(())
            })?;
            let Some(offset) = offset else { return Ok(()) };
            for column in &mut columns {
                out.push(std::mem::replace(&mut column.cell, Stored::EMPTY));
                column.found.clear();
            }
            out.file_bytes = objects.reader.get_ref().file_bytes();
            let fingerprint = || xxh3_64(objects.object.trim_ascii());
            if out.end_row(offset, fingerprint).is_break() {
                return Ok(());
            }
        }
    }

    fn position(&self, place: u64) -> String {
        self.source.position(place)
    }
}

impl<'a> Objects<'a> {
    fn open(source: &'a Source, is_array: bool) -> Result<Self, Invalid> {
        let reader = BufReader::with_capacity(BUFFER_BYTES, source.open().map_err(unreadable)?);
        Ok(Self {
            source,
            is_array,
            reader,
            offset: 0,
            object: Vec::new(),
            path: String::new(),
        })
    }

    /// Gives `sink` the fields of the next object, and answers its offset.
    fn next(&mut self, sink: &mut Sink) -> Result<Option<u64>, Invalid> {
        let found = if self.is_array {
            self.next_element()
        } else {
            self.next_line()
        };
        let found = found.map_err(|error| self.source.fault(self.offset, explain(&error)))?;
        if !found {
            return Ok(None);
        }
        let offset = self.offset;
        self.offset += self.object.len() as u64;
        self.walk(sink)
            .map_err(|detail| self.source.fault(offset, detail))?;
        Ok(Some(offset))
    }

    /// Reads the next line that is not blank.
    fn next_line(&mut self) -> io::Result<bool> {
        loop {
            self.object.clear();
            self.reader.get_mut().start_row(self.offset);
            if self.reader.read_until(b'\n', &mut self.object)? == 0 {
                return Ok(false);
            }
            if !self.object.trim_ascii().is_empty() {
                return Ok(true);
            }
            self.offset += self.object.len() as u64;
        }
    }

    /// Reads the array's next element, so that the array is never held whole.
    fn next_element(&mut self) -> io::Result<bool> {
        let fault = |detail: &str| Err(io::Error::other(detail));
        self.reader.get_mut().start_row(self.offset);
        let before = if self.object.is_empty() { b'[' } else { b',' };
        if self.peek()? == Some(before) {
            self.skip();
            if self.peek()? == Some(b'{') {
                self.read_object()?;
                return Ok(true);
            }
        }
        match self.peek()? {
            Some(b']') => self.skip(),
            Some(_) => return fault("the array must hold objects, with commas between them"),
            None => return fault("the array is never closed; is the file cut short?"),
        }
        match self.peek()? {
            Some(_) => fault("something follows the end of the array"),
            None => Ok(false),
        }
    }

    /// Reads up to the brace that closes the next one.
    fn read_object(&mut self) -> io::Result<()> {
        self.object.clear();
        let mut strings = Strings::default();
        let mut depth = 0;
        for byte in self.reader.by_ref().bytes() {
            let byte = byte?;
            self.object.push(byte);
            match byte {
                _ if strings.hold(byte) => {}
                b'{' => depth += 1,
                b'}' if depth == 1 => return Ok(()),
                b'}' => depth -= 1,
                _ => {}
            }
        }
        Err(io::Error::other(
            "the object that starts here is never closed",
        ))
    }

    /// The next byte that is no white space.
    fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.reader.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.skip(),
                next => return Ok(next),
            }
        }
    }

    fn skip(&mut self) {
        self.reader.consume(1);
        self.offset += 1;
    }

    fn walk(&mut self, sink: &mut Sink) -> Result<(), String> {
        let object = str::from_utf8(&self.object).map_err(|_| Flaw::NotUtf8.explain())?;
        let object = without_nan(object);
        let mut json = serde_json::Deserializer::from_str(object.trim_end());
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
            } else if self.is_array {
                format!("the object that starts here is no JSON: {cause} of it")
            } else {
                format!("each line must be one JSON object, or the file one array of them: {cause}")
            }
        })
    }
}

/// Follows JSON text byte by byte, to tell its strings from the rest.
#[derive(Default)]
struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// Whether the next byte belongs to a string.
    fn hold(&mut self, byte: u8) -> bool {
        let was_inside = self.is_inside;
        self.is_inside ^= byte == b'"' && !self.is_escaped;
        self.is_escaped = byte == b'\\' && !self.is_escaped;
        was_inside || self.is_inside
    }
}

/// Python writes a missing number as a bare `NaN`, which JSON does not have.
fn without_nan(object: &str) -> Cow<'_, str> {
    if !object.contains("NaN") {
        return object.into();
    }
    let mut strings = Strings::default();
    let mut mended = String::new();
    for piece in object.split_inclusive("NaN") {
        let ends_inside = piece.bytes().fold(false, |_, byte| strings.hold(byte));
        match piece.strip_suffix("NaN").filter(|_| !ends_inside) {
            Some(before) => mended.extend([before, "null"]),
            None => mended.push_str(piece),
        }
    }
    mended.into()
}

/// Visits the value at `path` without building it.
struct Field<'a, 'b> {
    path: &'a mut String,
    sink: &'a mut Sink<'b>,
}

impl Field<'_, '_> {
    fn emit<E: de::Error>(self, cell: Cell) -> Result<(), E> {
        (self.sink)(self.path, Ok(cell)).map_err(E::custom)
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
        self.emit(Cell::EMPTY)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.emit(Cell::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.emit(Cell::Integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        match i64::try_from(value) {
            Ok(value) => self.emit(Cell::Integer(value)),
            Err(_) => self.emit(Cell::Text(&value.to_string())),
        }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.emit(Cell::Number(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.emit(Cell::Text(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<(), A::Error> {
        IgnoredAny.visit_seq(list)?;
        (self.sink)(self.path, Err(Flaw::List)).map_err(de::Error::custom)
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
