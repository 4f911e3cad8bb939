//! Damaged and oversized workbooks and Parquet files, under a cap on memory.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{folder, samples};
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
