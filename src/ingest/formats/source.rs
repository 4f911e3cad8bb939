//! A file's bytes as UTF-8 text, within the limits.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::InputFile;
use crate::ingest::limits::{FILE_BYTES, ROW_BYTES};
use crate::ingest::message::unreadable;
use crate::model::Invalid;

pub const BUFFER_BYTES: usize = 64 * 1024;
const GZIP: &[u8] = b"\x1f\x8b";

/// A file that can be read more than once: to look ahead, and to find the line of a fault.
pub struct Source {
    file: InputFile,
    encoding: Option<&'static Encoding>,
}

/// One pass over a [`Source`].
pub struct Text {
    decoded: Box<dyn Read + Send>,
    file_position: Arc<AtomicU64>,
    bytes: u64,
    row_start: u64,
}

impl Source {
    pub fn new(file: InputFile, encoding: Option<&str>) -> Result<Self, Invalid> {
        let named = |label: &str| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Invalid::new(
                    "encoding",
                    format!("{label:?} is unknown; try windows-1252, utf-16le or shift_jis"),
                )
            })
        };
        // Decoding UTF-8 would replace its faults, and those must be reported.
        Ok(Self {
            file,
            encoding: encoding
                .map(named)
                .transpose()?
                .filter(|&encoding| encoding != UTF_8),
        })
    }

    pub fn open(&self) -> io::Result<Text> {
        let pass = self.file.read_from(0);
        let file_position = pass.position.clone();
        let mut raw = BufReader::with_capacity(BUFFER_BYTES, pass);
        let zipped = raw.fill_buf()?.starts_with(GZIP);
        let plain: Box<dyn Read + Send> = if zipped {
            Box::new(MultiGzDecoder::new(raw))
        } else {
            Box::new(raw)
        };
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);
        Ok(Text {
            decoded: Box::new(decoded),
            file_position,
            bytes: 0,
            row_start: 0,
        })
    }

    /// As much of the start as a header can take.
    pub fn head(&self) -> Result<Vec<u8>, Invalid> {
        let mut head = Vec::new();
        let read = self
            .open()
            .and_then(|text| text.take(ROW_BYTES as u64).read_to_end(&mut head));
        read.map(|_| head)
            .map_err(|error| unreadable(explain(&error)))
    }

    /// A fault in the row that starts at `offset` of the text.
    pub fn fault(&self, offset: u64, detail: impl std::fmt::Display) -> Invalid {
        unreadable(format!("{}: {detail}", self.position(offset)))
    }

    pub fn position(&self, offset: u64) -> String {
        format!("line {}", self.line_at(offset))
    }

    /// The line number of an offset. It is counted only for a message, and as an editor counts: whatever the line ends, and including
    /// blank lines, which a row's offset may point at.
    fn line_at(&self, offset: u64) -> u64 {
        let Ok(text) = self.open() else { return 1 };
        let mut line = 1;
        let mut previous = 0;
        for (at, byte) in (0..).zip(BufReader::new(text.decoded).bytes().map_while(Result::ok)) {
            match byte {
                b'\n' if previous == b'\r' => {}
                b'\r' | b'\n' => line += 1,
                _ if at >= offset => break,
                _ => {}
            }
            previous = byte;
        }
        line
    }
}

impl Text {
    /// Says where the next row starts, so that an endless one is refused before it fills memory.
    pub fn start_row(&mut self, offset: u64) {
        self.row_start = offset;
    }

    pub fn file_bytes(&self) -> u64 {
        self.file_position.load(Ordering::Relaxed)
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes.saturating_sub(self.row_start) > ROW_BYTES as u64 {
            let limit = ROW_BYTES >> 20;
            return Err(io::Error::other(format!(
                "a row may hold at most {limit} MiB; is a quote left open?"
            )));
        }
        if self.bytes > FILE_BYTES {
            return Err(io::Error::other(format!(
                "a file may hold at most {} GiB of text",
                FILE_BYTES >> 30
            )));
        }
        let count = self.decoded.read(buffer)?;
        self.bytes += count as u64;
        Ok(count)
    }
}

pub fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => {
            format!("the gzip data is damaged or cut short ({error})")
        }
        _ => error.to_string(),
    }
}
