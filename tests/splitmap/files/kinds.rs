//! What the options say of rows and KPIs, and what `analyze` tells of a file.

use serde_json::json;

use super::{arm, assert_estimates, assert_notes, counts, folder, samples, table, versus};
use crate::support::assert_close;

const BOUGHT: [(u64, u64); 2] = [(30, 300), (54, 300)];

#[test]
fn any_filled_cell_may_be_a_conversion() {
    let words = "clicked_at.csv --alternative arm --kpi clicked_at";
    samples().assert_refused(words, &["not a number", "--present"]);
    let report = samples().report(&format!("{words} --present clicked_at"));
    assert_eq!(counts(&report), BOUGHT);
}

#[test]
fn a_filter_keeps_one_of_two_experiments() {
    let words = "two_experiments.csv --alternative arm --client user --kpi bought --where";
    let report = samples().report(&format!("{words} test=checkout"));
    assert_eq!(counts(&report), BOUGHT);
    assert_notes(&report, "Rows left out by --where: 600");
    samples().assert_refused(
        &format!("{words} test=chekout"),
        &["--where", "which holds \"checkout\""],
    );
}

#[test]
fn filters_mean_or_within_a_column_and_and_across_columns() {
    let rows = "arm,land,bot,paid\ncontrol,SE,false,1\ncontrol,se,0,0\ncontrol,DK,TRUE,1\n\
        new,DK,0.0,1\nnew,FI,false,junk\nnew,,false,0\n";
    let files = folder(&[("a.csv", rows)]);
    let counts = |filters: &str| {
        counts(&files.report(&format!("a.csv --alternative arm --kpi paid {filters}")))
    };
    assert_eq!(
        counts("--where land=SE --where land=DK --where bot=false"),
        [(1, 2), (1, 1)]
    );
    assert_eq!(counts("--where land!=FI --where land!="), [(2, 3), (1, 1)]);
}

#[test]
fn a_ratio_divides_one_columns_sum_by_anothers() {
    let words = "ratio_ctr.csv --alternative arm --client user";
    let report = samples().report(&format!("{words} --ratio ctr=clicks/views"));
    assert_estimates(&report, [0.1025, 0.0801], 1e-3);
    assert_eq!(versus(&report)["verdict"], "worse");
    let figure = |name: &str| versus(&report)[name].as_f64().unwrap();
    // The normal distribution has p = 5.6e-6 here.
    assert_close(
        &json!(figure("difference") / figure("standard_error")),
        -4.541,
        1e-3,
    );
    assert_eq!(report["kpis"].as_array().unwrap().len(), 1);

    for (options, action) in [
        ("--ratio ctr=clicks/views --kpi clicks", "keep_control"),
        ("--kpi clicks --ratio ctr=clicks/views", "ship"),
    ] {
        let report = samples().report(&format!("{words} {options}"));
        assert_eq!(report["recommendation"]["action"], action, "{options}");
    }
}

#[test]
fn an_amount_may_be_judged_as_a_rate() {
    let report =
        samples().report("rate_of_amounts.csv --alternative arm --kpi spent --metric spent=rate");
    assert_eq!(counts(&report), [(50, 1000), (80, 1000)]);
    assert_eq!(versus(&report)["verdict"], "better");
}

#[test]
fn a_small_sample_and_a_rare_conversion_get_their_verdicts() {
    let small = samples().report("../small_sample.csv --alternative arm --kpi minutes");
    assert_estimates(&small, [3.92, 6.04], 2e-3);
    assert_close(&versus(&small)["fixed"]["p_value"], 4.5e-14, 2e-2);
    assert_eq!(versus(&small)["verdict"], "better");

    let rare = samples().report("../lift_interval.csv --alternative arm --kpi bought");
    assert_eq!(counts(&rare), [(25, 1000), (45, 1000)]);
    assert_eq!(versus(&rare)["verdict"], "better");
    let lowest = &versus(&rare)["deciding"]["lift_interval"][0];
    assert!(lowest.as_f64().unwrap() > 0.0);
}

#[test]
fn missing_numbers_crowns_and_odd_names_are_read_and_the_unassigned_are_counted() {
    let rows = "user;arm;day;spend\na;$5 off;2026-01-01;NaN\nb;$5 off;2026-01-01;1 250,50 kr\n\
        c;10/20;2026-01-01;n/a\nd;10/20;2096-01-01;kr -\nd;;2096-01-02;10 kr\ne;;2026-01-01;7 kr\nf;NA;NaT;\n";
    let report = folder(&[("a.csv", rows)])
        .report("a.csv --alternative arm --control 10/20 --client user --time day --kpi spend");
    assert_eq!(report["alternatives"][1]["name"], "$5 off");
    assert_estimates(&report, [5.0, 625.25], 1e-12);
    assert_notes(&report, "no alternative on any row: 2");
    assert_notes(&report, "in the future: 2, up to 2096-01-02");
}

#[test]
fn the_page_and_the_json_have_every_note() {
    let users = table("user,arm,joined", 10, |at| {
        format!("u{at},{},2026-01-05", arm(at))
    });
    let orders = "user,paid_at,amount\nu0,2026-01-04,5\nu1,2026-01-06,5\n<b>,2026-01-06,5\n";
    let files = folder(&[("users.csv", users.as_str()), ("orders.csv", orders)]);
    let words = "users.csv orders.csv --alternative arm --client user --time joined --time paid_at \
        --kpi amount --where user!=u9";
    let page = files.output(&format!("{words} --format html"));
    let notes = [
        "Rows left out by --where: 1.",
        "Conversions left out of amount: 1 not a participant, 1 before exposure.",
    ];
    assert_eq!(files.report(words)["notes"], json!(notes));
    assert!(notes.iter().all(|note| page.contains(note)), "{page}");
}

#[test]
fn without_options_the_columns_are_listed_with_a_command_that_works() {
    for (files, expected) in [
        (
            "two_files_groups.csv two_files_orders.csv",
            "--alternative arm --client user --time joined --time day --kpi amount",
        ),
        (
            "file_per_arm_control.csv file_per_arm_new.csv",
            "--alternative _file --control file_per_arm_control --client user --kpi bought",
        ),
        (
            "daily_totals.csv",
            "--alternative arm --time day --participants visitors --kpi orders",
        ),
        (
            "summary_moments.csv",
            "--alternative arm --participants n --mean value=mean --variance value=variance",
        ),
        (
            "clicked_at.csv",
            "--alternative arm --client user --time joined --kpi clicked_at --present clicked_at",
        ),
        (
            "two_experiments.csv",
            "--alternative arm --client user --time joined --where test=checkout --kpi bought",
        ),
        (
            "typed.xlsx",
            "--alternative arm --client user --time day --kpi paid --kpi spend",
        ),
    ] {
        let described = samples().output(files);
        let words = format!("{files} {expected}");
        assert!(
            described.contains(&format!("splitmap analyze {words}\n")),
            "{described}"
        );
        assert!(samples().report(&words)["participants"].as_u64() > Some(0));
    }
    let mailing = "newbie,segment,conversion\n1,Mail,0\n0,No mail,1\n";
    assert!(
        folder(&[("a.csv", mailing)])
            .output("a.csv")
            .contains("a.csv --alternative segment --control 'No mail' --kpi conversion\n")
    );
    let untidy = "Checkout;;;;\nuser;arm;date;paid;\n1;control;46054;0;\n2;new;;1;\n3;new;46055;1;see mail\n";
    let described = folder(&[("a b.csv", untidy)])
        .command("analyze")
        .arg("a b.csv")
        .output();
    assert!(
        String::from_utf8(described.unwrap().stdout)
            .unwrap()
            .contains("analyze 'a b.csv' --alternative arm --client user --time date --kpi paid\n")
    );
    let described = samples().output("typed.csv");
    let line = described.lines().find(|line| line.contains("day")).unwrap();
    assert!(
        line.contains("date") && line.contains("2026-02-01"),
        "{line}"
    );
}

#[test]
fn the_suggestion_knows_a_logs_exposures_and_that_revenue_counts_nobody() {
    let files = folder(&[
        (
            "log.csv",
            "user,arm,event\n1,control,Experiment Viewed\n2,new,Experiment Viewed\n2,,buy\n",
        ),
        (
            "totals.csv",
            "arm,visitors,revenue,orders\ncontrol,900,400,20\nnew,900,500,25\n",
        ),
    ]);
    assert!(
        files
            .output("log.csv")
            .contains("--exposure 'Experiment Viewed'")
    );
    assert!(
        files
            .output("totals.csv")
            .contains("--participants visitors --kpi orders\n")
    );
}

#[test]
fn an_accent_names_one_alternative_however_it_is_encoded() {
    let rows = "arm,bought\ncontrol,0\ncontrol,1\ncaf\u{e9},1\ncafe\u{301},1\n";
    let report =
        folder(&[("accents.csv", rows)]).report("accents.csv --alternative arm --kpi bought");
    assert_eq!(counts(&report), [(1, 2), (2, 2)]);
}
