use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::Invalid;
use crate::model::definition::Definition;
use crate::model::experiment::Observed;
use crate::model::fact::Fact;
use crate::model::time::Zone;

const COLUMNS: &str = "client=user&alternative=arm&time=day&kpi=paid&kpi=order_value";
const HEADER: &str = "user,arm,day,paid,order_value\n";
const CLEAN: &str = "user,arm,day,paid,order_value\n\
    ada,control,2024-01-02,true,1250\nbo,blå,2024-01-31,false,0\ncy,blå,2024-02-01,true,12.5\n";
const FACTS: [&str; 7] = [
    "ada in control 2024-01-02",
    "bo in blå 2024-01-31",
    "cy in blå 2024-02-01",
    "ada paid 2024-01-02",
    "cy paid 2024-02-01",
    "ada order_value=1250 2024-01-02",
    "cy order_value=12.5 2024-02-01",
];

fn sheet(bytes: impl AsRef<[u8]>, query: &str) -> Result<Sheet, Invalid> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    read(
        &[InputFile::new(String::new(), file).unwrap()],
        &serde_html_form::from_str(query).unwrap(),
        &Destination::default(),
        |_| {},
    )
}

/// The file's facts, each as a line of text.
fn facts(bytes: impl AsRef<[u8]>, query: &str) -> Result<Vec<String>, Invalid> {
    let sheet = sheet(bytes, query)?;
    let definition = Definition::new(
        "test".parse().unwrap(),
        sheet.control_first(None)?,
        Zone::default(),
    );
    let mut observed = Observed::default();
    let numbering = sheet.number(&definition, &mut observed)?;
    let client = |id: u32| sheet.clients().unwrap().get(id as usize);
    let mut lines = Vec::new();
    sheet.facts(&numbering, Some, |fact| {
        let line = match fact {
            Fact::Exposure(e) => {
                format!(
                    "{} in {} {}",
                    client(e.id),
                    definition.alternative(e.arm),
                    e.moment
                )
            }
            Fact::Conversion(c) => {
                let value = c.value.map(|value| format!("={value}")).unwrap_or_default();
                format!(
                    "{} {}{value} {}",
                    client(c.id),
                    observed.kpi(c.kpi).name,
                    c.moment
                )
            }
            other => panic!("a file holds no {other:?}"),
        };
        lines.push(line.trim_end().to_owned());
    });
    Ok(lines)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, query: &str, expected: &str) {
    let message = facts(bytes, query).unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_facts() {
    let body = CLEAN.strip_prefix(HEADER).unwrap();
    let days = |[a, b, c]: [&str; 3]| {
        CLEAN
            .replace("2024-01-02", a)
            .replace("2024-01-31", b)
            .replace("2024-02-01", c)
    };
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,,,\n"),
        CLEAN.replace('\n', ",\n"),
        format!("{HEADER}{}", body.replace('\n', ",\n")),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace("bo,", &format!("{HEADER}bo,")),
        CLEAN.replace("bo,", "\u{feff}User,Arm,Day,Paid,Order Value\nbo,"),
        CLEAN.replace(',', ", ").replace("blå", "\"blå\""),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("12.5", "12,5").replace("1250", "1.250")),
        CLEAN.replace("12.5", "\"12,5\""),
        CLEAN.replace("1250", "\"$1,250\"").replace(",0\n", ",\n"),
        format!("Orders, by day\nExported:,today\n\n{CLEAN}"),
        format!(" USER ,Arm,Day,Paid,Order Value\n{body}"),
        CLEAN.replace("true", "1").replace("false", "0"),
        CLEAN.replace("true", "1.0").replace("false", "NULL"),
        CLEAN.replace("true", "YES").replace("false", "no").replace(",0\n", ",NA\n"),
        days(["02/01/2024", "31/01/2024", "01/02/2024"]),
        days(["1/2/2024", "1/31/2024", "2/1/2024"]),
        days(["45293", "45322", "45323"]),
        concat!(
            r#"{"user": "ada", "arm": "control", "day": "2024-01-02", "paid": true, "order_value": 1250}"#,
            "\r\n\n",
            r#"{"arm": "bl\u00e5", "user": "bo", "day": "2024-01-31", "paid": null, "tags": [1, {}]}"#,
            "\n",
            r#"{"user": "cy", "arm": "blå", "day": "2024-02-01", "paid": true, "order_value": "12.5"}"#,
        )
        .to_owned(),
        r#" [{"user": "ada", "arm": "control", "day": "2024-01-02", "paid": true, "order_value": 1250},
            {"user": "bo", "arm": "blå",
             "day": "2024-01-31", "note": "}\"NaN", "order_value": NaN} ,
            {"user": "cy", "arm": "blå", "day": "2024-02-01", "paid": 1, "order_value": 12.5}
        ] "#
        .to_owned(),
    ] {
        assert_eq!(facts(&text, COLUMNS), Ok(FACTS.map(String::from).to_vec()), "{text}");
    }
}

#[test]
fn compressed_and_differently_encoded_files_give_the_same_facts() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let (start, end) = CLEAN.as_bytes().split_at(40);
    for bytes in [
        utf16,
        gzip(CLEAN.as_bytes()),
        [gzip(start), gzip(end)].concat(),
    ] {
        assert_eq!(facts(bytes, COLUMNS).unwrap(), FACTS);
    }
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    assert_eq!(
        facts(&windows, &format!("{COLUMNS}&encoding=latin1")).unwrap(),
        FACTS
    );
    assert_refused(
        &windows,
        COLUMNS,
        "line 3, column \"arm\": the file is not UTF-8",
    );
}

#[test]
fn an_ambiguous_file_is_refused_with_the_flag_that_settles_it() {
    let dates = format!("{HEADER}ada,control,01/02/2024,1,0\nbo,b,01/03/2024,0,0\n");
    assert_refused(&dates, COLUMNS, "--date-order day-first");
    assert_eq!(
        facts(&dates, &format!("{COLUMNS}&date_order=day-first")).unwrap()[0],
        "ada in control 2024-02-01"
    );

    let amounts = "user;arm;spend\nada;control;1.250\nbo;b;0\n";
    let query = "client=user&alternative=arm&kpi=spend";
    assert_refused(
        amounts,
        query,
        "is 1.25 with --decimal point and 1250 with --decimal comma",
    );
    assert_eq!(
        facts(amounts, &format!("{query}&decimal=comma")).unwrap()[2],
        "ada spend=1250"
    );
    assert_eq!(
        facts(amounts.replace(';', ","), query).unwrap()[2],
        "ada spend=1.25"
    );
}

#[test]
fn a_bad_row_is_named_by_its_line_whatever_the_line_ends() {
    for (row, expected) in [
        (
            "di,blå,2024-02-01,true,lots",
            "line 6, column \"order_value\": \"lots\" is not a number",
        ),
        ("di,blå,2024-02-01,true,1e16", "between -1e15 and 1e15"),
        (
            "di,blå,2024-02-01,true,\"1,5\"",
            "has a decimal comma, but the file is read with decimal points",
        ),
        (
            "di,blå,2024-02-01,2,0",
            "line 6, column \"paid\": \"2\" makes this column a mix",
        ),
        (
            "di,blå,2024-02-30,true,0",
            "line 6, column \"day\": \"2024-02-30\" cannot be read",
        ),
        (
            ",,,2,1262.5",
            "line 6, column \"user\": the cell must not be empty",
        ),
        (
            "1.23457E+15,blå,2024-02-01,true,0",
            "line 6, column \"user\": \"1.23457E+15\" is an id that was rounded",
        ),
        (
            "di,blå,2024-02-01,true,12,5",
            "line 6: this row has 6 cells, but the header has 5",
        ),
        (
            "di,blå,2024-02-01",
            "line 6: this row has 3 cells, but the header has 5",
        ),
        (
            "di,blå,2024-02-01,true,\"5\ned,blå,2024-02-01,true,5",
            "line 6: a quote is never closed",
        ),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            assert_refused(
                format!("{CLEAN}\n{row}\n").replace('\n', end),
                COLUMNS,
                expected,
            );
        }
    }
}

#[test]
fn what_would_be_misread_in_silence_is_refused() {
    let query = "client=user&alternative=arm&kpi=spend";
    assert_refused(
        "user,arm,spend,note\nada,control,5,\nbo,b,12,5,\n",
        query,
        "line 3: this row has 5 cells",
    );
    assert_refused(
        "user,arm,spend\nada,control,$5\nbo,b,€5\n",
        query,
        "another currency",
    );
    assert_refused(
        "arm,user,spend\ncontrol,ada,5\nb,bo,5\nTotal,2,10\n",
        query,
        "adds up the others",
    );
    assert_refused(
        "user,arm,spend,spend\nada,control,1,2\n",
        query,
        "2 columns are called \"spend\"",
    );
    let zipped = gzip(CLEAN.as_bytes());
    assert_refused(
        &zipped[..zipped.len() - 12],
        COLUMNS,
        "damaged or cut short",
    );
    let mixed = format!("{HEADER}ada,control,31/01/2024,1,0\nbo,b,01/31/2024,0,0\n");
    assert_refused(
        mixed,
        COLUMNS,
        "line 3, column \"day\": \"01/31/2024\" has day and month the other way",
    );
}

#[test]
fn an_unknown_column_lists_those_that_exist() {
    let expected = r#"kpi: there is no column "spend"; the file has "user", "arm", "day", "paid", "order_value""#;
    assert_refused(
        format!("A title\n{}", CLEAN.replace(',', ";")),
        "alternative=arm&kpi=spend",
        expected,
    );
    let json = r#"{"arm": "a", "order": {"total": 5}}"#;
    assert_refused(
        json,
        "alternative=arm&kpi=total",
        r#"the file has "arm", "order.total""#,
    );
}

#[test]
fn a_file_that_is_no_table_says_what_it_is() {
    assert_refused("", COLUMNS, "the file is empty");
    assert_refused(HEADER, COLUMNS, "no rows");
    assert_refused("PK\x03\x04...", COLUMNS, "the workbook is damaged");
    let object = r#"{"arm": "control"}"#;
    for (end, expected) in [
        (",\n", "line 2: the array is never closed"),
        (",\n{\"arm\": ", "line 2: the object that starts here"),
        (", 5]", "must hold objects"),
        ("] []", "follows the end"),
    ] {
        assert_refused(format!("[{object}{end}"), "alternative=arm", expected);
    }
    assert_refused(
        "{\n  \"user\": 1\n}",
        COLUMNS,
        "line 1: each line must be one JSON object",
    );
    let endless = format!("{CLEAN}{}", "x".repeat(2 * limits::ROW_BYTES));
    assert_refused(
        gzip(endless.as_bytes()),
        COLUMNS,
        "line 5: a row may hold at most 1 MiB",
    );
}

#[test]
fn an_unclear_control_is_an_error_that_lists_the_alternatives() {
    let sheet = sheet("arm\nred\nblue\ngreen\n", "alternative=arm").unwrap();
    assert!(
        sheet
            .control_first(None)
            .unwrap_err()
            .detail
            .ends_with(r#""blue", "green", "red""#)
    );
    assert_eq!(
        listed(&sheet.control_first(Some("Green")).unwrap()),
        r#""green", "blue", "red""#
    );
}

#[test]
fn in_a_log_an_exposure_event_outranks_an_earlier_labelled_purchase() {
    let log = "user,arm,event,value,day\n\
        ada,control,buy,5,2024-01-01\nada,control,seen,,2024-01-02\nada,,buy,0,2024-01-03\nbo,b,cart,,2024-01-04\n";
    let query = "client=user&alternative=arm&event=event&value=value&time=day&exposure=seen";
    let expected = [
        "ada in control 2024-01-02",
        "bo in b 2024-01-04",
        "ada buy=5 2024-01-01",
        "ada buy=0 2024-01-03",
        "bo cart 2024-01-04",
    ];
    assert_eq!(facts(log, query).unwrap(), expected);
    assert!(sheet(log, query).unwrap().notes[0].contains("no \"seen\" row: 1"));
    assert_refused(
        log,
        &query.replace("=seen", "=shown"),
        r#"the file has "buy", "seen", "cart""#,
    );
}

#[test]
fn alternatives_that_differ_only_in_case_are_pointed_out() {
    let notes = sheet("arm\ncontrol\nblue\nBlue\n", "alternative=arm")
        .unwrap()
        .notes;
    assert_eq!(
        notes,
        [r#""blue" and "Blue" count as two alternatives, though they look like one."#]
    );
}

const SPEND: &str = "client=user&alternative=arm&kpi=spend";

#[test]
fn stray_quotes_that_enclose_rows_are_refused_but_a_cell_may_span_lines() {
    let stray =
        "user,arm,q,spend\n1,control,\"red shoes,1\n2,b,x,1\n3,control,tv 55\",0\n4,b,y,1\n";
    for (delimiter, end) in [(",", "\n"), ("\t", "\n"), (";", "\r\n"), (",", "\r")] {
        let text = stray.replace(',', delimiter).replace('\n', end);
        assert_refused(text, SPEND, "line 2: a quote opens here");
    }
    let address = "user,arm,q,spend\n1,control,\"High St, 5\nLeeds\",1\n2,b,x,1\n";
    assert_eq!(sheet(address, SPEND).unwrap().rows(), 2);
}

#[test]
fn a_placeholder_is_no_event_id_and_no_client() {
    for missing in ["NA", "null", "NaN", "None", "#N/A"] {
        let orders =
            format!("user,arm,spend,order\nada,control,5,{missing}\nada,control,7,{missing}\n");
        let read = sheet(orders, &format!("{SPEND}&event_id=order")).unwrap();
        assert_eq!(read.kpis[0].events, [None, None]);
        let clients = |id: &str| format!("user,arm,spend\n{id},control,0\nbo,b,0\n");
        assert_refused(clients(missing), SPEND, "stands for a missing id");
        assert_eq!(
            facts(clients(&text::guard(missing)), SPEND).unwrap()[0],
            format!("{missing} in control")
        );
    }
}

#[test]
fn money_with_three_decimals_and_a_short_year_name_their_doubt() {
    let table = "user,arm,spend\nada,control,950 €\nbo,b,1.250 €\n";
    let json = r#"{"user": "ada", "arm": "control", "spend": 1.125}
        {"user": "bo", "arm": "b", "spend": "1.250 €"}"#;
    for (text, first) in [(table, "ada spend=950"), (json, "ada spend=1.125")] {
        assert_refused(text, SPEND, "1250 with --decimal comma");
        assert_eq!(
            facts(text, &format!("{SPEND}&decimal=comma")).unwrap()[2..],
            [first, "bo spend=1250"]
        );
    }
    let dates = format!("{HEADER}ada,control,24/01/05,1,0\n");
    assert_refused(
        dates,
        COLUMNS,
        "if the year comes first, save the file with four-digit years",
    );
}

#[test]
fn subtotals_and_a_reordered_header_are_no_alternatives() {
    let query = "alternative=arm&kpi=spend";
    let subtotals = "arm,spend\na,1\na,2\na Total,3\nb,4\nb Total,4\n";
    assert_refused(subtotals, query, "\"a Total\" sums up those of \"a\"");
    assert_eq!(
        sheet("arm,spend\na,1\nb,2\na Total,3\n", query)
            .unwrap()
            .rows(),
        3
    );
    assert_refused(
        "arm,spend\na,1\nspend,arm\n2,b\n",
        query,
        "line 3: this row is another header",
    );
}

#[test]
fn a_json_field_may_change_its_spelling_between_lines() {
    let json = r#"{"_user": "x", "user": "ada", "arm": "control", "order_value": 5}
        {"user": "bo", "_user": "y", "arm": "b", "Order Value": 7}"#;
    let found = facts(json, "client=user&alternative=arm&kpi=order_value").unwrap();
    assert_eq!(found[2..], ["ada order_value=5", "bo order_value=7"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_keeps_every_undamaged_row(at in 0..CLEAN.len(), byte: u8) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        bytes[at] = byte;
        if let Ok(sheet) = sheet(bytes, COLUMNS) {
            prop_assert_eq!(sheet.rows(), 3);
        }
    }
}
