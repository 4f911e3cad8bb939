//! Rows that are in two files, each written in its own way.

use super::workbooks::xlsx;
use super::{assert_estimates, assert_notes, counts, folder, samples};

const USERS: &str = "user,arm\n1,control\n2,new\n3,new\n";
const FIRST: &str =
    "user,day,gift,amount\n1,2026-01-02,true,1250.5\n2,2026-01-20,,0.30000000000000004\n";

#[test]
fn a_copy_is_known_in_any_format_notation_and_order_of_columns() {
    let seconds: [Vec<u8>; 5] = [
        "Amount,Gift,Day,User\n1250.50,TRUE,2026-01-02 00:00:00,1.0\n4,NA,2026-01-20,3\n".into(),
        "user;day;gift;amount\n1;02/01/2026;yes;1.250,50\n3;20/01/2026;;4\n".into(),
        r#"[{"amount": 0.3, "user": 2, "day": "2026-01-20", "gift": null},
            {"user": "3", "day": "2026-01-20", "amount": 4}]"#
            .into(),
        xlsx(&[(
            "Data",
            ",user,day,gift,amount\n,1,2026-01-02,1,1250.5\n,3,2026-01-20,,4",
            &[],
        )]),
        "user,day,gift,amount\n1,2026-01-02,true,1250.5\n3,2026-01-20,,4\n".into(),
    ];
    for second in seconds {
        let files = folder(&[
            ("users", USERS.into()),
            ("first", FIRST.into()),
            ("second", second),
        ]);
        let words = "users first second --alternative arm --client user --kpi amount";
        files.assert_refused(words, &["--duplicates"]);
        let report = files.report(&format!("{words} --duplicates drop"));
        assert_estimates(&report, [1250.5, 2.15], 1e-12);
        assert_notes(&report, "exact copies: 1.");
    }
    let options = "--alternative arm --client user --kpi spend";
    for other in [
        "typed.xlsx",
        "typed.xls",
        "typed.ods",
        "typed_spark.parquet",
    ] {
        let words = format!("typed.csv {other} {options}");
        samples().assert_refused(&words, &["--duplicates"]);
        assert_notes(
            &samples().report(&format!("{words} --duplicates drop")),
            "exact copies: 40.",
        );
    }
}

#[test]
fn so_is_a_day_of_totals() {
    let first = "day,arm,visitors,orders\n2026-01-01,control,90,9\n2026-01-01,new,80,7\n";
    let second = "arm,day,visitors,orders\nnew,2026-01-01,80,7\nnew,2026-01-02,70,5\n";
    let files = folder(&[
        ("a.csv", first.into()),
        ("b.xlsx", xlsx(&[("Data", second, &[])])),
    ]);
    let words = "a.csv b.xlsx --alternative arm --participants visitors --kpi orders";
    files.assert_refused(words, &["b.xlsx", "--duplicates"]);
    assert_eq!(
        counts(&files.report(&format!("{words} --duplicates drop"))),
        [(9, 90), (12, 150)]
    );
}

#[test]
fn rows_that_differ_in_a_columns_name_or_in_any_value_are_no_copies() {
    let files = folder(&[
        ("users", USERS),
        ("clicks", "user,clicked\n1,1\n2,1\n"),
        ("buys", "user,bought\n1,1\n2,1\n"),
        (
            "first",
            "user,order,at,amount\n1,90071992547409921,2026-01-02 10:00:00.100,5\n1,90071992547409921,2026-01-02 10:00:00.200,5\n",
        ),
        (
            "second",
            "user,order,at,amount\n1,90071992547409922,2026-01-02 10:00:00.100,5\n2,7,2026-01-02,3\n",
        ),
    ]);
    let options = "--alternative arm --client user --duplicates drop";
    let report = files.report(&format!(
        "users clicks buys {options} --kpi bought --kpi clicked"
    ));
    assert_eq!(counts(&report), [(1, 1), (1, 2)]);
    let report = files.report(&format!("users first second {options} --kpi amount"));
    assert_estimates(&report, [15.0, 1.5], 0.0);
}

#[test]
fn exports_that_overlap_are_refused_though_their_clients_also_come_back() {
    let files = folder(&[
        ("users", USERS),
        ("jan", "user,day,amount\n1,2026-01-02,5\n1,2026-01-31,5\n"),
        ("late", "amount,user,day\n5,1,2026-01-31\n9,1,2026-02-03\n"),
        ("feb", "user,day,amount\n1,2026-02-01,5\n1,2026-02-03,9\n"),
        ("undated", "user,amount\n1,5\n1,9\n"),
    ]);
    for time in ["", " --time day"] {
        let options = format!("--alternative arm --client user --kpi amount{time}");
        let words = format!("users jan late {options}");
        files.assert_refused(
            &words,
            &[
                "late: line 2 is an exact copy of a row of jan",
                "--duplicates",
            ],
        );
        assert_estimates(
            &files.report(&format!("{words} --duplicates drop")),
            [19.0, 0.0],
            0.0,
        );
        assert_estimates(
            &files.report(&format!("users jan feb {options}")),
            [24.0, 0.0],
            0.0,
        );
    }
    let report = files.report("users undated undated --alternative arm --client user --kpi amount");
    assert_estimates(&report, [28.0, 0.0], 0.0);
}
