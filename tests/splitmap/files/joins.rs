//! Several files, or sheets, read as one.

use super::{assert_estimates, assert_notes, counts, folder, samples};

#[test]
fn assignments_and_orders_join_by_client_in_either_order() {
    for files in [
        "two_files_groups.csv two_files_orders.csv",
        "two_files_orders.csv two_files_groups.csv",
    ] {
        let words = format!("{files} --alternative arm --kpi amount");
        let report = samples().report(&format!("{words} --client user"));
        assert_eq!(counts(&report), [(30, 300), (54, 300)]);
        assert_estimates(&report, [2.5, 4.5], 1e-12);
        samples().assert_refused(&words, &["only --client can join them"]);
    }
}

#[test]
fn each_file_or_sheet_may_be_an_alternative() {
    let report = samples().report(
        "file_per_arm_control.csv file_per_arm_new.csv --alternative _file \
         --control file_per_arm_control --kpi bought",
    );
    assert_eq!(counts(&report), [(30, 300), (54, 300)]);
    let sheets = samples().report("sheets.xlsx --alternative _sheet --kpi paid");
    assert_eq!(counts(&sheets), [(7, 20), (7, 20)]);
}

#[test]
fn sheets_that_all_have_the_columns_must_be_named() {
    let words = "sheets.xlsx --alternative arm --kpi paid";
    samples().assert_refused(words, &["--sheet", "\"control\", \"new\""]);
    samples().assert_refused(&format!("{words} --sheet old"), &["no sheet \"old\""]);
    let report = samples().report(&format!("{words} --sheet control --sheet NEW"));
    assert_eq!(counts(&report), [(7, 20), (7, 20)]);
}

const USERS: &str = "user,arm,joined\n1,control,2026-01-05\n2,new,2026-01-05\n3,new,2026-01-05\n";

#[test]
fn an_order_that_names_its_alternative_does_not_move_the_exposure_back() {
    let orders = r#"[{"user": 2, "arm": "new", "at": "2026-01-01", "amount": 9},
        {"user": 3.0, "arm": "new", "at": "2026-01-06", "amount": 4}]"#;
    let report = folder(&[("users.csv", USERS), ("orders.json", orders)]).report(
        "users.csv orders.json --alternative arm --client user --time joined --time at --kpi amount",
    );
    assert_eq!(counts(&report), [(0, 1), (1, 2)]);
    assert_notes(&report, "1 before exposure");
}

#[test]
fn an_attribute_may_come_from_a_file_of_its_own() {
    let files = folder(&[
        ("users.csv", USERS),
        ("lands.csv", "user,land\n1,SE\n2,DK\n3,SE\n"),
        ("orders.csv", "user,amount\n2,5\n3,7\n"),
    ]);
    let words = "users.csv lands.csv orders.csv --alternative arm --client user --kpi amount";
    let report = files.report(&format!("{words} --segment land:SE"));
    assert_eq!(counts(&report), [(0, 1), (1, 1)]);
    files.assert_refused(
        &format!("{words} --where land=SE"),
        &["lands.csv: no alternative, KPI or attribute is read from it"],
    );
}

#[test]
fn a_fault_names_its_file() {
    let files = folder(&[
        ("control.csv", "user,spend\n1,5\n2,0\n"),
        ("bad.csv", "user,spend\n3,5\n4,lots\n"),
        ("renamed.csv", "user,revenue\n3,5\n"),
        ("summed.csv", "user,spend\n3,5\n4,6\nTotal,11\n"),
        ("euros.csv", "user,spend\n5,€5\n"),
        ("dollars.csv", "user,spend\n6,$5\n"),
    ]);
    for (others, expected) in [
        ("bad.csv", "bad.csv: line 3, column \"spend\""),
        ("renamed.csv", "renamed.csv has \"user\", \"revenue\""),
        ("summed.csv", "summed.csv: the last row adds up"),
        ("euros.csv dollars.csv", "another currency"),
    ] {
        let words = format!("control.csv {others} --alternative _file --kpi spend");
        files.assert_refused(&words, &[expected]);
    }
}
