//! Files that would give a confident wrong answer, and the ordinary ones that look like them.

use super::{arm, assert_estimates, assert_notes, counts, folder, samples, table, versus};
use crate::support::assert_close;

#[test]
fn one_row_for_each_day_and_alternative_is_refused_by_any_column_of_dates() {
    for time in [" --time day", ""] {
        let words = format!("daily_totals.csv --alternative arm --kpi orders{time}");
        samples().assert_refused(&words, &["\"day\"", "--participants"]);
        let report = samples().report(&format!("{words} --client none"));
        assert_eq!(report["participants"], 240);
    }
    let days = |at: usize| format!("{}/03/2026,{}", at + 1, 40 + at);
    let files = folder(&[
        ("control.csv", table("when,orders", 28, days)),
        ("new.csv", table("when,orders", 27, days)),
    ]);
    files.assert_refused(
        "control.csv new.csv --alternative _file --kpi orders",
        &["\"when\"", "--participants"],
    );
}

#[test]
fn so_is_a_count_of_visitors_in_rows_without_an_id() {
    let words = "two_row_totals.csv --alternative arm --kpi orders";
    samples().assert_refused(words, &["\"visitors\"", "--participants"]);
}

#[test]
fn participants_with_a_date_each_are_no_totals() {
    let rows = table("arm,born,joined,paid", 28, |at| {
        let joined = 1 + at / 4;
        format!("{},1990-01-{:02},2026-01-{joined:02},1", arm(at), at + 1)
    });
    let report = folder(&[("a.csv", rows)]).report("a.csv --alternative arm --kpi paid");
    assert_eq!(report["participants"], 28);
}

#[test]
fn ids_that_repeat_within_an_alternative_need_the_client() {
    let words = "repeated_users.csv --alternative arm --kpi minutes";
    samples().assert_refused(words, &["user_id", "--client"]);
    let report = samples().report(&format!("{words} --client user_id"));
    assert_eq!(counts(&report).map(|(_, all)| all), [120, 120]);
    assert_close(&versus(&report)["fixed"]["p_value"], 0.357, 2e-3);
    let rows = samples().report(&format!("{words} --client none"));
    assert_eq!(rows["participants"], 1920);
}

#[test]
fn repeats_are_found_however_far_apart_but_not_in_ids_of_other_things() {
    let panel = table("visitorId,arm,paid", 40_000, |at| {
        format!("{},{},0", at % 20_000, arm(at))
    });
    let ordinary = table("user,product_id,variant_id,arm,paid", 600, |at| {
        format!("{at},{},{},{},0", at % 75, at % 2, arm(at))
    });
    let files = folder(&[("panel.csv", panel), ("ordinary.csv", ordinary)]);
    files.assert_refused("panel.csv --alternative arm --kpi paid", &["visitorId"]);
    let report = files.report("ordinary.csv --alternative arm --kpi paid");
    assert_eq!(report["participants"], 600);
}

#[test]
fn exact_copies_that_change_a_result_need_a_decision() {
    let words = "duplicate_rows.csv --alternative arm --client user_id --kpi views";
    samples().assert_refused(words, &["--duplicates"]);
    let dropped = samples().report(&format!("{words} --duplicates drop"));
    assert_estimates(&dropped, [9.965, 9.965], 1e-9);
    assert_notes(&dropped, "exact copies: 130");
    let kept = samples().report(&format!("{words} --duplicates keep"));
    assert_close(&versus(&kept)["lift"], 0.324, 2e-3);
    let as_rate = samples().report(&format!("{words} --metric views=rate"));
    assert_eq!(counts(&as_rate), [(400, 400), (400, 400)]);

    let twice = "two_files_groups.csv two_files_orders.csv two_files_orders.csv --alternative arm \
        --client user --kpi amount";
    samples().assert_refused(twice, &["--duplicates"]);
    let once = samples().report(&format!("{twice} --duplicates drop"));
    assert_estimates(&once, [2.5, 4.5], 1e-12);
    samples().assert_refused(
        "rate_of_amounts.csv --alternative arm --kpi spent --duplicates drop",
        &["needs --client"],
    );
}

#[test]
fn repeats_that_differ_in_any_column_or_share_an_event_id_are_no_doubt() {
    let files = folder(&[
        (
            "differ.csv",
            "user,arm,spend,till\na,control,5,1\na,control,5,2\nb,new,5,1\n",
        ),
        (
            "same.csv",
            "user,arm,spend,order\na,control,5,1\na,control,5,1\nb,new,5,2\n",
        ),
    ]);
    let words = "--alternative arm --client user --kpi spend";
    let differ = files.report(&format!("differ.csv {words}"));
    assert_estimates(&differ, [10.0, 5.0], 0.0);
    let same = files.report(&format!("same.csv {words} --event-id order"));
    assert_estimates(&same, [5.0, 5.0], 0.0);
}

#[test]
fn a_measurement_with_a_few_blanks_needs_a_decision() {
    let words = "missing_measure.csv --alternative arm --kpi load_ms --lower load_ms";
    samples().assert_refused(words, &["--empty"]);
    let missing = samples().report(&format!("{words} --empty missing"));
    assert_estimates(&missing, [995.0, 995.0], 1e-9);
    assert_eq!(counts(&missing).map(|(filled, _)| filled), [400, 320]);
    assert_ne!(missing["recommendation"]["action"], "ship");
    let zero = samples().report(&format!("{words} --empty zero"));
    assert_estimates(&zero, [995.0, 796.0], 1e-9);
}

#[test]
fn revenue_may_be_blank_and_a_mean_of_filled_cells_has_its_zeros() {
    let rows = table("arm,revenue,score,paid", 100, |at| {
        let revenue = if at < 20 { "30" } else { "" };
        let score = ["0", "0", "6", "6", "", "", "6", "6", "6", "6"][at % 10];
        format!("{},{revenue},{score},{}", arm(at), u8::from(at < 20))
    });
    let files = folder(&[("a.csv", rows)]);
    for (options, expected) in [
        ("--kpi revenue", 6.0),
        ("--kpi score", 3.6),
        ("--kpi score --empty missing", 4.5),
        ("--kpi revenue --kpi score --empty score=missing", 6.0),
        ("--kpi paid --kpi score --empty missing", 0.2),
    ] {
        let report = files.report(&format!("a.csv --alternative arm {options}"));
        assert_estimates(&report, [expected; 2], 1e-12);
    }
}

#[test]
fn totals_by_day_and_segment_are_refused_whatever_their_columns_are_called() {
    let row = |at: usize| {
        let device = ["phone", "desktop"][at / 2 % 2];
        format!(
            "2026-01-0{},{},{device},{},{at}",
            1 + at / 4 % 5,
            arm(at),
            900 + at
        )
    };
    let header = "date,arm,device,sends,opens";
    let files = folder(&[
        ("totals.csv", table(header, 20, row)),
        ("people.csv", table(header, 60, row)),
    ]);
    let words = "--alternative arm --kpi opens";
    files.assert_refused(
        &format!("totals.csv {words}"),
        &["segment", "--participants"],
    );
    assert_eq!(
        files.report(&format!("people.csv {words}"))["participants"],
        60
    );
}

#[test]
fn a_sum_or_an_average_under_an_alternatives_table_is_no_participant() {
    let rows = table("note,spend", 12, |at| format!("x,{}", at + 1));
    let words = "control.csv new.csv --alternative _file --kpi spend";
    let files = |last: &str| {
        folder(&[
            ("control.csv", rows.clone()),
            ("new.csv", rows.clone() + last),
        ])
    };
    for last in [",78", "Summe,78", "Average,6.5"] {
        files(last).assert_refused(words, &["new.csv", "the last row adds up"]);
    }
    let rates = table("arm,paid", 12, |at| format!("{},1", arm(at))) + ",12\n";
    folder(&[("a.csv", rates)]).assert_refused(
        "a.csv --alternative arm --kpi paid",
        &["the last row adds up"],
    );
    assert_eq!(counts(&files("x,79").report(words)), [(12, 12), (13, 13)]);
}

#[test]
fn answers_coded_without_a_zero_need_their_code_for_yes() {
    for [no, yes] in [[1, 2], [2, 1], [-1, 1]] {
        let code = |at: usize| if at / 2 < [10, 20][at % 2] { yes } else { no };
        let files = folder(&[
            (
                "a.csv",
                table("arm,paid", 200, |at| format!("{},{}", arm(at), code(at))),
            ),
            (
                "users.csv",
                table("user,arm", 200, |at| format!("{at},{}", arm(at))),
            ),
            (
                "answers.csv",
                table("user,paid", 200, |at| format!("{at},{}.0", code(at))),
            ),
        ]);
        for tables in ["a.csv", "users.csv answers.csv --client user"] {
            let words = format!("{tables} --alternative arm --kpi paid");
            for more in ["", " --metric paid=rate", " --empty missing"] {
                files.assert_refused(
                    &format!("{words}{more}"),
                    &["--yes paid=", "--metric paid=value"],
                );
            }
            let report = files.report(&format!("{words} --yes paid={yes}"));
            assert_eq!(counts(&report), [(10, 100), (20, 100)]);
            assert_eq!(report["kpis"][0]["metric"], "rate");
            let mean = |share: f64| share * f64::from(yes) + (1.0 - share) * f64::from(no);
            let amounts = files.report(&format!("{words} --metric paid=value"));
            assert_estimates(&amounts, [mean(0.1), mean(0.2)], 1e-12);
        }
    }
}

#[test]
fn orders_of_one_or_two_items_are_amounts() {
    let items = |at: usize| (at < 40).then_some(1 + at / 2 % 2);
    let row = |at: usize, none: &str| {
        let cell = items(at).map_or(none.into(), |items| items.to_string());
        format!("{},{cell}", arm(at))
    };
    let files = folder(&[
        ("blanks.csv", table("arm,items", 200, |at| row(at, ""))),
        ("zeros.csv", table("arm,items", 200, |at| row(at, "0"))),
    ]);
    let blanks = files.report("blanks.csv --alternative arm --kpi items");
    assert_estimates(&blanks, [0.3; 2], 1e-12);
    assert_notes(&blanks, "--yes items=2");
    let zeros = files.report("zeros.csv --alternative arm --kpi items");
    assert_estimates(&zeros, [0.3; 2], 1e-12);
}

#[test]
fn nor_is_one_on_top_in_the_middle_or_above_a_footer() {
    let rows = |range: std::ops::Range<usize>| {
        let lines = range.map(|at| format!("u{at},{}\n", at + 1));
        lines.collect::<String>()
    };
    let files = |top: &str, middle: &str, end: &str| {
        let new = format!(
            "user,spend\n{top}{}{middle}{}{end}",
            rows(0..10),
            rows(10..20)
        );
        folder(&[
            ("control.csv", format!("user,spend\n{}", rows(0..20))),
            ("new.csv", new),
        ])
    };
    let words = "control.csv new.csv --alternative _file --kpi spend";
    for (top, middle, end, expected) in [
        ("Total,210\n", "", "", "\"Total\" adds up"),
        ("Average,10.5\n", "", "", "\"Average\" adds up"),
        ("Yhteensä,210\n", "", "", "the row with 210 adds up"),
        ("", "Total,210\n", "", "\"Total\" adds up"),
        (
            "",
            "Subtotal,55\n",
            "Subtotal,155\n",
            "\"Subtotal\" adds up",
        ),
        ("", "", "Total,210\nExported today,\n", "\"Total\" adds up"),
        ("", "", "Applied filters: none,\n", "is a remark"),
    ] {
        files(top, middle, end).assert_refused(words, &["new.csv", expected]);
    }
    let named = files("", "total,3\n", "average,4\n").report(words);
    assert_eq!(counts(&named), [(20, 20), (22, 22)]);
    folder(&[("a.csv", "arm,paid\nTotal,2\ncontrol,1\nnew,1\n")])
        .assert_refused("a.csv --alternative arm --kpi paid", &["\"Total\" adds up"]);
}

#[test]
fn a_persons_id_has_many_names() {
    for name in [
        "customer_number",
        "user_no",
        "email_address",
        "User Email",
        "Member #",
        "hashed_email",
    ] {
        let file = |people: usize| {
            table(&format!("{name},arm,paid"), 40, |at| {
                format!("p{},{},{}", at % people, arm(at), at % 3)
            })
        };
        let files = folder(&[("twice.csv", file(20)), ("once.csv", file(40))]);
        files.assert_refused(
            "twice.csv --alternative arm --kpi paid",
            &[name, "--client"],
        );
        assert_eq!(
            files.report("once.csv --alternative arm --kpi paid")["participants"],
            40
        );
    }
}

#[test]
fn a_participant_among_the_others_may_spend_as_much_as_they_all_do() {
    let plans = |place: usize, alternative: &str| {
        let file = table("user,arm,spend", 40, |at| match at {
            _ if at == place => format!("u{at},{alternative},120"),
            0..12 => format!("u{at},{},10", arm(at)),
            _ => format!("u{at},{},0", arm(at)),
        });
        folder(&[("a.csv", file)])
    };
    let words = "a.csv --alternative arm --client user --kpi spend";
    assert_estimates(&plans(21, "new").report(words), [3.0, 9.0], 1e-12);
    plans(21, "").assert_refused(words, &["the row with 120 adds up"]);
    plans(39, "new").assert_refused(words, &["the last row adds up", "move it"]);
}
