//! Several files, or sheets, read as one.

use super::{arm, assert_estimates, assert_notes, counts, folder, samples, table};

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

#[test]
fn an_order_finds_its_participant_however_a_program_has_spelled_the_id() {
    let words = "users.csv orders.csv --alternative arm --client user --kpi amount";
    for (assigned, ordered, converters) in [
        ("001#", "1#", 1),
        ("1#", "1#.0", 1),
        ("120#", "\"1,20#\"", 1),
        ("ada#@example.com", "Ada#@Example.com", 1),
        (
            "6F9619FF-8B86-4011-B42D-00C04FC964F#",
            "6f9619ff-8b86-4011-b42d-00c04fc964f#",
            1,
        ),
        ("aBc#", "abc#", 0),
        ("1#", "1.#", 0),
    ] {
        let id = |pattern: &str, at: usize| pattern.replace('#', &at.to_string());
        let users = table("user,arm", 4, |at| {
            format!("{},{}", id(assigned, at), arm(at))
        });
        let orders = table("user,amount", 2, |at| format!("{},5", id(ordered, at)));
        let report = folder(&[("users.csv", users), ("orders.csv", orders)]).report(words);
        assert_eq!(counts(&report), [(converters, 2); 2], "{ordered}");
        assert_notes(
            &report,
            ["2 not a participant", "another spelling"][converters as usize],
        );
    }

    // Two participants stay two, and an order that may be either's is neither's.
    let report = folder(&[
        ("users.csv", "user,arm\n7,control\n007,new\n8,new\n"),
        ("orders.csv", "user,amount\n07,5\n7,5\n"),
    ])
    .report(words);
    assert_eq!(counts(&report), [(1, 1), (0, 2)]);
    let report = folder(&[
        ("users.csv", "user,arm\n7,control\n8,new\n"),
        ("orders.csv", "user,arm,amount\n8.0,new,5\n"),
    ])
    .report(words);
    assert_eq!(counts(&report), [(0, 1), (1, 1)]);
}

#[test]
fn a_filter_that_cannot_remove_the_participants_whom_it_describes_is_refused() {
    let files = folder(&[
        ("users.csv", USERS),
        (
            "lands.csv",
            "user,land,current\n1,SE,1\n2,DK,1\n3,SE,1\n3,NO,0\n",
        ),
        (
            "orders.csv",
            "user,status,amount\n1,paid,5\n2,void,5\n3,paid,7\n",
        ),
        ("wide.csv", "user,land,amount\n1,SE,0\n2,DK,5\n3,SE,7\n"),
        (
            "landed.csv",
            "user,arm,land\n1,control,SE\n2,new,DK\n3,new,SE\n",
        ),
        ("labelled.csv", "user,arm,amount\n2,new,5\n3,new,7\n"),
    ]);
    let options = "--alternative arm --client user --kpi amount --attribute land";
    for tables in [
        "users.csv lands.csv orders.csv",
        "users.csv wide.csv",
        "landed.csv labelled.csv",
    ] {
        let words = format!("{tables} {options}");
        files.assert_refused(
            &format!("{words} --where land=SE"),
            &["leaves \"2\" out", "--segment land:VALUE"],
        );
        assert_eq!(
            counts(&files.report(&format!("{words} --segment land:SE")))[1].1,
            1
        );
    }
    let report = files.report(&format!(
        "landed.csv lands.csv orders.csv {options} --where land=SE"
    ));
    assert_eq!(counts(&report), [(1, 1), (1, 1)]);

    let words =
        format!("users.csv lands.csv orders.csv {options} --where status=paid --where current=1");
    let report = files.report(&words);
    assert_eq!(counts(&report), [(1, 1), (1, 2)]);
    assert_notes(&report, "All participants of users.csv stay");
}

#[test]
fn a_filter_may_choose_among_the_records_that_give_covariates_or_attributes() {
    let files = folder(&[
        ("test.csv", "user,arm,buy\n1,control,5\n2,new,0\n3,new,7\n"),
        (
            "history.csv",
            "user,month,spend\n1,feb,4\n2,jan,9\n3,feb,6\n",
        ),
        ("february.csv", "user,spend\n1,4\n3,6\n"),
        (
            "plans.csv",
            "user,plan,current\n1,pro,1\n2,pro,0\n3,pro,1\n",
        ),
    ]);
    let report = |more: &str| {
        files.report(&format!(
            "test.csv {more} --alternative arm --client user --kpi buy"
        ))
    };
    let filtered = report("history.csv --pre buy=spend --where month=feb");
    assert_eq!(
        filtered["kpis"],
        report("february.csv --pre buy=spend")["kpis"]
    );
    assert_notes(&filtered, "All participants of test.csv stay");
    let current = report("plans.csv --attribute plan --where current=1 --segment plan:pro");
    assert_eq!(counts(&current), [(1, 1), (1, 1)]);
}
