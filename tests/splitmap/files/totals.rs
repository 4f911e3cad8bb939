//! Files of totals.

use super::{arm, assert_estimates, assert_notes, counts, folder, samples, table, versus};
use crate::support::assert_close;

const ORDERS: &str = "--alternative arm --participants visitors --kpi orders";

#[test]
fn visitors_and_conversions_add_up_by_day_or_by_alternative() {
    let daily = samples().report(&format!("daily_totals.csv {ORDERS} --time day"));
    assert_eq!(counts(&daily), [(6039, 60_106), (6632, 72_144)]);
    assert_eq!(versus(&daily)["verdict"], "worse");
    assert_eq!(daily["sample_ratio"]["mismatch"], true);
    let first = &daily["kpis"][0]["alternatives"][0]["series"][0];
    assert_eq!(
        (&first["participants"], &first["converters"]),
        (&526.into(), &54.into())
    );
    let page = samples().output(&format!(
        "daily_totals.csv {ORDERS} --time day --format html"
    ));
    assert!(page.contains("<svg") && page.contains("2026-01-02"));

    let two = samples().report(&format!("two_row_totals.csv {ORDERS}"));
    assert_eq!(counts(&two), [(400, 5000), (500, 5000)]);
    assert_eq!(versus(&two)["verdict"], "better");
    assert_eq!(two["recommendation"]["action"], "ship");
}

#[test]
fn means_and_variances_give_welchs_test() {
    let report = samples().report(
        "summary_moments.csv --alternative arm --participants n --mean spend=mean --variance spend=variance",
    );
    assert_estimates(&report, [3.1, 3.5], 1e-12);
    assert_close(&versus(&report)["fixed"]["p_value"], 0.00833, 1e-3);
}

#[test]
fn totals_give_what_their_rows_give() {
    // On each day an alternative has 50 participants at its mean less 2, and 50 at its mean plus 2.
    let mean = |day: usize, arm: usize| 10.0 + day as f64 + arm as f64 / 2.0;
    let rows = table("arm,spend,paid", 600, |at| {
        let spend = mean(at / 200, at % 2) + [-2.0, 2.0][at / 2 % 2];
        format!("{},{spend},{}", arm(at), u8::from(at % 200 < 41))
    });
    let sums = table("arm,n,mean,sd,paid", 6, |at| {
        let stddev = (400.0_f64 / 99.0).sqrt();
        let mean = mean(at / 2, at % 2);
        format!("{},100,{mean},{stddev},{}", arm(at), 21 - at % 2)
    });
    let files = folder(&[("rows.csv", rows), ("sums.csv", sums)]);
    for (of_rows, of_sums) in [
        ("--kpi spend", "--mean spend=mean --stddev spend=sd"),
        ("--kpi paid", "--kpi paid"),
    ] {
        let rows = files.report(&format!("rows.csv --alternative arm {of_rows}"));
        let sums = files.report(&format!(
            "sums.csv --alternative arm --participants n {of_sums}"
        ));
        for figure in ["/difference", "/fixed/p_value", "/sequential/interval/0"] {
            let expected = versus(&rows).pointer(figure).unwrap().as_f64().unwrap();
            assert_close(versus(&sums).pointer(figure).unwrap(), expected, 1e-9);
        }
        assert_eq!(sums["recommendation"], rows["recommendation"]);
    }
}

#[test]
fn an_empty_row_does_not_count_and_billions_need_no_memory() {
    let rows = "arm,visitors,orders\ncontrol,9000000000,900\ncontrol,500,\nnew,9000000000,0\n";
    let report = folder(&[("a.csv", rows)]).report(&format!("a.csv {ORDERS}"));
    assert_eq!(counts(&report), [(900, 9_000_000_000), (0, 9_000_000_000)]);
    assert_notes(&report, "as it is empty in their rows: 500");
    assert_eq!(report["recommendation"]["action"], "fix_setup");
}

#[test]
fn totals_by_day_show_tracking_that_stopped() {
    let rows = table("day,arm,visitors,orders", 28, |at| {
        let orders = if at % 2 == 0 && at >= 20 { 0 } else { 50 };
        format!("2026-01-{:02},{},1000,{orders}", 1 + at / 2, arm(at))
    });
    let report = folder(&[("a.csv", rows)]).report(&format!("a.csv {ORDERS} --time day"));
    assert_eq!(report["warnings"][0]["code"], "tracking_stopped");
    assert_eq!(report["recommendation"]["action"], "fix_setup");
}

#[test]
fn a_mean_that_a_few_large_values_could_explain_gets_no_verdict() {
    let rows = "arm,n,mean,sd\ncontrol,5000,0.01,0.5\nnew,5000,0.06,1.5\n";
    let report = folder(&[("a.csv", rows)])
        .report("a.csv --alternative arm --participants n --mean x=mean --stddev x=sd");
    assert_eq!(versus(&report)["reason_code"], "too_few_converters");
}

#[test]
fn running_totals_need_a_decision_and_count_once() {
    let rows = table("day,arm,visitors,orders", 10, |at| {
        let days = 1 + at / 2;
        format!(
            "2026-01-0{days},{},{},{}",
            arm(at),
            100 * days,
            (8 + at % 2) * days
        )
    });
    let files = folder(&[("a.csv", rows)]);
    for time in ["", " --time day"] {
        let words = format!("a.csv {ORDERS}{time}");
        files.assert_refused(&words, &["--cumulative"]);
        let last = files.report(&format!("{words} --cumulative yes"));
        assert_eq!(counts(&last), [(40, 500), (45, 500)]);
        let all = files.report(&format!("{words} --cumulative no"));
        assert_eq!(counts(&all), [(120, 1500), (135, 1500)]);
    }
    samples().assert_refused(
        &format!("daily_totals.csv {ORDERS} --cumulative yes"),
        &["which a running total cannot"],
    );
}

#[test]
fn what_is_no_total_is_refused() {
    for (row, expected) in [
        ("3,new,100,0.08", "is no count"),
        ("3,new,100,2500", "more than the row's 100 participants"),
        ("3,new,,5", "gives no count"),
        ("Total,new,100,9", "adds up others"),
        ("1,new,100,9", "--duplicates"),
    ] {
        let rows = format!("day,arm,visitors,orders\n1,control,100,8\n1,new,100,9\n{row}\n");
        folder(&[("a.csv", rows)])
            .assert_refused(&format!("a.csv {ORDERS}"), &["line 4", expected]);
    }
    let words = "summary_moments.csv --alternative arm --participants n --mean spend=mean";
    samples().assert_refused(words, &["--variance spend=COL"]);
    samples().assert_refused(&format!("{words} --client n"), &["--client"]);
}
