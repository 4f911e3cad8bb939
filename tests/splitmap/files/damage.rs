//! Damaged and oversized workbooks and Parquet files, under a cap on memory.

use std::io::{Cursor, Write};
use std::sync::Arc;

use flate2::write::GzEncoder;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{arm, counts, folder, samples};
use crate::analyze::outcome;
use crate::support::MEMORY_CAP;

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(samples().path.join(name)).unwrap()
}

#[track_caller]
fn assert_refused(bytes: Vec<u8>, expected: &str) {
    let files = folder(&[("file", bytes)]);
    let mut command = files.command("analyze file --alternative arm --kpi bought");
    let message = outcome(command.envs(MEMORY_CAP)).unwrap_err();
    assert!(
        message.starts_with("error: file: ") && message.contains(expected),
        "{message}"
    );
}

/// An archive of one part, which is a text so many times over.
fn zipped(name: &str, text: &str, times: usize) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive
        .start_file(
            name,
            SimpleFileOptions::default().compression_level(Some(9)),
        )
        .unwrap();
    for _ in 0..times {
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_file_that_is_cut_short_says_so() {
    for name in ["workbook.xlsx", "table.parquet", "typed.ods", "typed.xls"] {
        let bytes = sample(name);
        assert_refused(bytes[..bytes.len() / 2].to_vec(), "damaged");
    }
    let mut changed = sample("workbook.xlsx");
    let middle = changed.len() / 2;
    changed[middle] ^= 0x10;
    assert_refused(changed, "damaged");
    assert_refused(zipped("a.csv", "arm\n", 1), "unpack it first");
}

#[test]
fn a_small_workbook_that_unpacks_to_much_is_refused() {
    let tags = "<a/>".repeat(1 << 16);
    assert_refused(
        zipped("xl/workbook.xml", &tags, 128),
        "it unpacks to 32 MiB",
    );
    assert_refused(zipped("xl/workbook.xml", &tags, 32), "too many");
    let text = "a".repeat(1 << 20);
    assert_refused(zipped("xl/workbook.xml", &text, 4), "at most 1 MiB");

    let repeated = |rows: u32, columns: u32, text: &str| {
        let content = format!(
            r#"<table:table><table:table-row table:number-rows-repeated="{rows}">
            <table:table-cell table:number-columns-repeated="{columns}" office:value-type="string">
            <text:p>{text}</text:p></table:table-cell></table:table-row></table:table>"#
        );
        zipped("content.xml", &content, 1)
    };
    assert_refused(repeated(1_000_000, 90, "a"), "5 million cells");
    assert_refused(repeated(1_000_000, 1, &text[..30_000]), "128 MiB of text");
}

#[test]
fn a_parquet_page_that_claims_gigabytes_is_refused() {
    // The first page's header starts with its type, its two sizes, and a dictionary's number of values.
    let two_billion = [0xfe, 0xff, 0xff, 0xff, 0x0f];
    let words = "analyze file --alternative user";
    for (marker, expected) in [
        (&[0x15, 0x04, 0x15][..], "a page of 2047 MiB"),
        (&[0x4c, 0x15], "damaged"),
    ] {
        let mut bytes = sample("typed.parquet");
        let mut windows = bytes.windows(marker.len());
        let at = windows.position(|found| found == marker).unwrap() + marker.len();
        bytes[at..at + 5].copy_from_slice(&two_billion);
        let files = folder(&[("file", bytes)]);
        let message = outcome(files.command(words).envs(MEMORY_CAP)).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    let mut bytes = sample("table.parquet");
    let footer_length = bytes.len() - 8;
    bytes[footer_length..][..4].copy_from_slice(&u32::MAX.to_le_bytes());
    assert_refused(bytes, "damaged");
}

#[test]
fn no_changed_byte_ends_the_process() {
    for name in ["typed.parquet", "typed.xls"] {
        let bytes = sample(name);
        for at in (4..bytes.len()).step_by(bytes.len() / 30) {
            let mut changed = bytes.clone();
            changed[at] ^= 0xff;
            let files = folder(&[("file", changed)]);
            let mut command =
                files.command("analyze file --alternative arm --client user --time at --kpi spend");
            let status = command.envs(MEMORY_CAP).output().unwrap().status;
            assert!(
                matches!(status.code(), Some(0 | 1)),
                "{name} {at}: {status}"
            );
        }
    }
}

/// 200,000 rows in random alternatives. A quarter have `bought`, and the rest a null there.
fn parquet_file(codec: Compression, version: WriterVersion) -> Vec<u8> {
    const ROWS: usize = 200_000;
    let schema = "message rows { required binary arm (UTF8); optional binary bought (UTF8); }";
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_writer_version(version)
        .set_dictionary_enabled(version == WriterVersion::PARQUET_2_0)
        .set_data_page_row_count_limit(ROWS)
        .build();
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties)).unwrap();
    let mut group = file.next_row_group().unwrap();
    // Each pair of rows has both alternatives, in an order that does not pack well.
    let order = |at: usize| xxhash_rust::xxh3::xxh3_64(&(at / 2).to_le_bytes()) as usize % 2;
    let arms: Vec<ByteArray> = (0..ROWS).map(|at| arm(at + order(at)).into()).collect();
    let levels: Vec<i16> = (0..ROWS).map(|at| i16::from(at % 8 < 2)).collect();
    let bought = vec![ByteArray::from("yes"); ROWS / 4];
    for (values, levels) in [(arms, None), (bought, Some(&levels[..]))] {
        let mut column = group.next_column().unwrap().unwrap();
        let writer = column.typed::<ByteArrayType>();
        writer.write_batch(&values, levels, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn a_gzip_or_brotli_page_unpacks_no_further_than_it_may() {
    let codecs = [
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ];
    for codec in codecs {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let files = folder(&[("file", parquet_file(codec, version))]);
            let report = files.report("file --alternative arm --kpi bought");
            assert_eq!(counts(&report), [(25_000, 100_000); 2]);
        }
    }

    let zeros = vec![0; 18 << 20];
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(&zeros).unwrap();
    let mut brotli = brotli::CompressorWriter::new(Vec::new(), 4096, 2, 22);
    brotli.write_all(&zeros).unwrap();
    let files = codecs.map(|codec| parquet_file(codec, WriterVersion::PARQUET_1_0));
    // The first page's header is as long in both.
    let mut starts = files[0].windows(3);
    let at = starts.position(|found| found == [0x1f, 0x8b, 8]).unwrap();
    let bombs = [gzip.finish().unwrap(), brotli.into_inner()];
    for (mut file, bomb) in files.into_iter().zip(bombs) {
        file[at..at + bomb.len()].copy_from_slice(&bomb);
        assert_refused(file, "unpacks to more than it declares");
    }
}
