//! Holds the sizes that a page declares against limits, since the library sets aside whatever they say.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::ingest::formats::InputFile;
use crate::ingest::formats::file::Pass;
use crate::ingest::limits::PAGE_BYTES;

/// A page this small is taken whatever its column says of its own size, which some writers get wrong.
const HARMLESS_BYTES: u64 = 16 << 20;
/// A value of a dictionary takes 32 bytes in memory, however short it is.
const DICTIONARY_VALUES: u64 = PAGE_BYTES / 32;

/// A file whose pages may unpack to so many bytes.
pub struct Bounded {
    file: InputFile,
    page_bytes: u64,
}

impl Bounded {
    pub fn new(file: &InputFile, page_bytes: u64) -> Self {
        Self {
            file: file.clone(),
            page_bytes,
        }
    }
}

fn too_large(what: &str, bytes: u64, most: u64) -> ParquetError {
    ParquetError::General(format!(
        "{what} of {} MiB, where {} MiB is the most",
        bytes >> 20,
        most >> 20
    ))
}

/// What a page says that it unpacks to. Its header starts with its type and then that size, both as Thrift's
/// compact integers: a marker, and seven bits a byte with the sign in the lowest.
fn declared_size(header: &[u8]) -> Option<u64> {
    let [0x15, _, 0x15, size @ ..] = header else {
        return None;
    };
    let mut value = 0;
    for (at, byte) in size.iter().take(5).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            break;
        }
    }
    Some(value >> 1)
}

impl Length for Bounded {
    fn len(&self) -> u64 {
        self.file.bytes
    }
}

impl ChunkReader for Bounded {
    type T = BufReader<Pass>;

    /// The library reads each page's header through this.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = BufReader::with_capacity(1024, self.file.read_from(start));
        match declared_size(reader.fill_buf()?) {
            Some(bytes) if bytes > self.page_bytes => {
                Err(too_large("a page", bytes, self.page_bytes))
            }
            _ => Ok(reader),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > self.file.bytes.saturating_sub(start) {
            return Err(ParquetError::General("a part lies past its end".into()));
        }
        if length as u64 > PAGE_BYTES {
            return Err(too_large("a part", length as u64, PAGE_BYTES));
        }
        let mut bytes = vec![0; length];
        self.file.read_from(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The pages of one column in one group of rows.
pub struct Pages {
    reader: SerializedPageReader<Bounded>,
    /// Set for the codecs that the library would unpack to their end, whatever size the page declares.
    decoder: Option<Decoder>,
    page_bytes: u64,
}

type Decoder = fn(&[u8]) -> Box<dyn Read + '_>;

fn gzip(packed: &[u8]) -> Box<dyn Read + '_> {
    Box::new(MultiGzDecoder::new(packed))
}

fn brotli(packed: &[u8]) -> Box<dyn Read + '_> {
    Box::new(brotli::Decompressor::new(packed, 1 << 16))
}

fn unpack(page: &mut Page, decoder: Decoder, most: u64) -> Result<()> {
    // The second version of a page keeps its levels in front, unpacked.
    let (buf, levels) = match page {
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        Page::DataPageV2 {
            is_compressed: false,
            ..
        } => return Ok(()),
        Page::DataPageV2 {
            buf,
            def_levels_byte_len,
            rep_levels_byte_len,
            ..
        } => (
            buf,
            *def_levels_byte_len as usize + *rep_levels_byte_len as usize,
        ),
    };
    let (levels, packed) = buf
        .split_at_checked(levels)
        .ok_or_else(|| ParquetError::General("a page is shorter than its levels".into()))?;
    let mut bytes = levels.to_vec();
    if !packed.is_empty() {
        decoder(packed).take(most + 1).read_to_end(&mut bytes)?;
    }
    if bytes.len() as u64 > most {
        let detail = "a page unpacks to more than it declares";
        return Err(ParquetError::General(detail.into()));
    }
    *buf = bytes.into();
    Ok(())
}

impl Pages {
    pub fn open(file: &InputFile, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let start = chunk
            .dictionary_page_offset()
            .unwrap_or(chunk.data_page_offset());
        if start < 0 || chunk.compressed_size() < 0 {
            return Err(ParquetError::General("a column lies outside it".into()));
        }
        let most = (chunk.uncompressed_size() as u64).clamp(HARMLESS_BYTES, PAGE_BYTES);
        let file = Arc::new(Bounded::new(file, most));
        let decoder: Option<Decoder> = match chunk.compression() {
            Compression::GZIP(_) => Some(gzip),
            Compression::BROTLI(_) => Some(brotli),
            _ => None,
        };
        let mut chunk = chunk.clone().into_builder();
        if decoder.is_some() {
            chunk = chunk.set_compression(Compression::UNCOMPRESSED);
        }
        Ok(Self {
            reader: SerializedPageReader::new(file, &chunk.build()?, rows, None)?,
            decoder,
            page_bytes: most,
        })
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.reader.get_next_page()?;
        if let Some((page, decoder)) = page.as_mut().zip(self.decoder) {
            unpack(page, decoder, self.page_bytes)?;
        }
        if let Some(Page::DictionaryPage {
            buf, num_values, ..
        }) = &page
            && u64::from(*num_values) > (8 * buf.len() as u64).min(DICTIONARY_VALUES)
        {
            return Err(ParquetError::General(format!(
                "a dictionary of {num_values} values"
            )));
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.reader.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.reader.skip_next_page()
    }
}
