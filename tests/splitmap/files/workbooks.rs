//! Workbooks that the tests write: merged cells, formulas, and which sheets are read.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{assert_estimates, assert_notes, counts, folder, samples};
use crate::analyze::outcome;
use crate::support::MEMORY_CAP;

/// A sheet's name, its rows as CSV, and its merged ranges. A cell `=5` is a formula whose saved result is 5.
type Sheet<'a> = (&'a str, &'a str, &'a [&'a str]);

pub(super) fn xlsx(sheets: &[Sheet]) -> Vec<u8> {
    xlsx_with(sheets, "")
}

fn xlsx_with(sheets: &[Sheet], calculation: &str) -> Vec<u8> {
    const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, text: String| {
        archive
            .start_file(name, SimpleFileOptions::default())
            .unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    };
    let mut list = String::new();
    let mut relations = String::new();
    for (at, (name, rows, merged)) in sheets.iter().enumerate() {
        list += &format!(r#"<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>"#);
        relations += &format!(
            r#"<Relationship Id="r{at}" Type="{RELATIONS}/worksheet" Target="worksheets/{at}.xml"/>"#
        );
        let row = |line: &str| {
            format!(
                "<row>{}</row>",
                line.split(',').map(cell).collect::<String>()
            )
        };
        let rows: String = rows.lines().map(row).collect();
        let range = |range: &&str| format!(r#"<mergeCell ref="{range}"/>"#);
        let merged: String = merged.iter().map(range).collect();
        add(
            &format!("xl/worksheets/{at}.xml"),
            format!(
                "<worksheet><sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells></worksheet>"
            ),
        );
    }
    add(
        "xl/workbook.xml",
        format!(
            r#"<workbook xmlns:r="{RELATIONS}"><sheets>{list}</sheets><calcPr {calculation}/></workbook>"#
        ),
    );
    add(
        "xl/_rels/workbook.xml.rels",
        format!("<Relationships>{relations}</Relationships>"),
    );
    add(
        "_rels/.rels",
        format!(
            r#"<Relationships><Relationship Id="r" Type="{RELATIONS}/officeDocument" Target="xl/workbook.xml"/></Relationships>"#
        ),
    );
    archive.finish().unwrap().into_inner()
}

fn cell(text: &str) -> String {
    match text.strip_prefix('=') {
        Some(result) => format!("<c><f>A1</f><v>{result}</v></c>"),
        None if text.is_empty() => "<c/>".into(),
        None if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        None => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    }
}

#[test]
fn a_merged_label_is_that_of_each_of_its_rows() {
    for file in ["merged.xlsx", "merged.xls", "merged.ods"] {
        let report = samples().report(&format!(
            "{file} --alternative arm --participants visitors --kpi orders"
        ));
        assert_eq!(counts(&report), [(15, 300), (15, 310)], "{file}");
        assert_notes(&report, "having no alternative: 7");
    }
}

#[test]
fn a_merged_header_is_no_label_and_a_merged_amount_is_refused() {
    let rows = "arm,user,spend\n,,\ncontrol,a,5\n,b,\nnew,c,7\n";
    let files = folder(&[
        (
            "header.xlsx",
            xlsx(&[("Data", &rows.replace("\n,,", "\n,z,0"), &["A1:A2", "A3:A4"])]),
        ),
        ("amount.xlsx", xlsx(&[("Data", rows, &["A3:A4", "C3:C4"])])),
    ]);
    let words = "--alternative arm --kpi spend";
    assert_eq!(
        counts(&files.report(&format!("header.xlsx {words}"))),
        [(1, 2), (1, 1)]
    );
    files.assert_refused(
        &format!("amount.xlsx {words}"),
        &["row 4, column \"spend\"", "unmerge", "--empty zero"],
    );
    let once = files.report(&format!("amount.xlsx {words} --empty zero"));
    assert_estimates(&once, [2.5, 7.0], 0.0);
}

#[test]
fn a_range_as_large_as_a_sheet_costs_nothing() {
    let rows = "arm,paid\ncontrol,1\nnew,0\n,1\n";
    let files = folder(&[("a.xlsx", xlsx(&[("Data", rows, &["A3:XFD1048576"; 1000])]))]);
    let mut command = files.command("analyze a.xlsx --alternative arm --kpi paid --format json");
    let (report, _) = outcome(command.envs(MEMORY_CAP)).unwrap();
    assert_eq!(
        counts(&serde_json::from_str(&report).unwrap()),
        [(1, 1), (1, 2)]
    );
}

#[test]
fn a_placeholder_is_no_result_of_a_formula() {
    let rows = "arm,placeholder,given\ncontrol,=0,=0\ncontrol,=0,=4\nnew,=0,=6\n";
    let given: [Sheet; 1] = [("Data", rows, &[])];
    let zeros = rows.replace("=4", "=0").replace("=6", "=0");
    let sheets: [Sheet; 1] = [("Data", &zeros, &[])];
    let files = folder(&[
        ("given.xlsx", xlsx_with(&given, r#"fullCalcOnLoad="1""#)),
        ("library.xlsx", xlsx_with(&sheets, r#"fullCalcOnLoad="1""#)),
        (
            "manual.xlsx",
            xlsx_with(&sheets, r#"calcMode="manual" calcOnSave="0""#),
        ),
        ("saved.xlsx", xlsx(&sheets)),
    ]);
    for file in ["library.xlsx", "manual.xlsx"] {
        let words = format!("{file} --alternative arm --kpi");
        files.assert_refused(
            &format!("{words} placeholder"),
            &["row 2", "no saved result"],
        );
    }
    let report = files.report("given.xlsx --alternative arm --kpi given");
    assert_estimates(&report, [2.0, 6.0], 0.0);
    for file in ["saved.xlsx", "given.xlsx"] {
        let report = files.report(&format!("{file} --alternative arm --kpi placeholder"));
        assert_eq!(counts(&report), [(0, 2), (0, 1)]);
    }
}

#[test]
fn a_sheet_that_calls_one_column_otherwise_is_not_passed_over() {
    let book = |january: &str, other: &str| {
        let groups = "user_id,arm\n1,control\n2,new\n";
        let sheets: [Sheet; 3] = [
            ("groups", groups, &[]),
            ("jan", january, &[]),
            ("feb", other, &[]),
        ];
        folder(&[("a.xlsx", xlsx(&sheets))])
    };
    let words = "a.xlsx --alternative arm --client user_id --kpi revenue";
    let narrow = "user_id,revenue\n1,5\n";
    let wide = "user_id,shop,revenue\n1,x,5\n";
    for (january, february, renamed) in [
        (narrow, "revenue,shop,customer_id\n7,x,2\n", "customer_id"),
        (narrow, "id,revenue\n2,7\n", "\"id\""),
        (wide, "asiakas,shop,revenue\n2,x,7\n", "asiakas"),
        (wide, "user_id,shop,amount\n2,x,7\n", "amount"),
    ] {
        let files = book(january, february);
        files.assert_refused(words, &["sheet \"feb\"", renamed, "--sheet"]);
        let chosen = files.report(&format!("{words} --sheet groups --sheet jan"));
        assert_eq!(counts(&chosen), [(1, 1), (0, 1)]);
    }
    for other in [
        "arm,revenue\ncontrol,5\n",
        "product_id,name,revenue\n9,hat,5\n",
        "user_id,land\n1,SE\n",
    ] {
        let report = book(narrow, other).report(words);
        assert_eq!(counts(&report), [(1, 1), (0, 1)]);
        assert_notes(
            &report,
            "Not read, for lack of named columns: sheet \"feb\"",
        );
    }
}

#[test]
fn a_summary_or_a_legend_is_no_renamed_sheet_of_participants() {
    let data = "arm,user_id,paid\ncontrol,1,1\ncontrol,2,0\nnew,3,1\n";
    let book = |other| folder(&[("a.xlsx", xlsx(&[("Data", data, &[]), ("More", other, &[])]))]);
    let words = "a.xlsx --alternative arm --client user_id --kpi paid";
    for other in [
        "arm,users,paid\ncontrol,2,1\nnew,1,1\n",
        "arm,owner,email\ncontrol,a,a@x.org\nnew,b,b@x.org\n",
    ] {
        assert_eq!(counts(&book(other).report(words)), [(1, 2), (1, 1)]);
    }
    book("arm,email,paid\ncontrol,a@x.org,1\nnew,b@x.org,0\nnew,c@x.org,1\n")
        .assert_refused(words, &["email", "--sheet"]);
}
