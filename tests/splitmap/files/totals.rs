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
fn so_do_running_totals_with_the_newest_first() {
    type Label = fn(usize) -> String;
    let labels: [(&str, Label); 6] = [
        ("day", |day| format!("2026-01-0{day}")),
        ("as_of", |day| format!("{}/01/2026", 9 + day)),
        ("snapshot", |day| format!("Week {day}")),
        ("day", |day| day.to_string()),
        ("weekday", |day| {
            ["Mon", "Tue", "Wed", "Thu", "Fri"][day - 1].into()
        }),
        ("note", |_| "x".into()),
    ];
    for (column, label) in labels {
        let rows = table(&format!("{column},arm,visitors,orders"), 10, |at| {
            let days = 5 - at / 2;
            let orders = (8 + at % 2) * days;
            format!("{},{},{},{orders}", label(days), arm(at), 100 * days)
        });
        let files = folder(&[("a.csv", rows)]);
        let words = format!("a.csv {ORDERS}");
        files.assert_refused(&words, &["from the last row to the first", "--cumulative"]);
        let latest = files.report(&format!("{words} --cumulative yes"));
        assert_eq!(counts(&latest), [(40, 500), (45, 500)], "{column}");
        let all = files.report(&format!("{words} --cumulative no"));
        assert_eq!(counts(&all), [(120, 1500), (135, 1500)], "{column}");
    }

    let by_device = table("day,device,arm,visitors,orders", 20, |at| {
        let days = 5 - at / 4;
        let (device, visitors) = [("phone", 100), ("pc", 30)][at / 2 % 2];
        format!(
            "2026-01-0{days},{device},{},{},{days}",
            arm(at),
            visitors * days
        )
    });
    let files = folder(&[("a.csv", by_device)]);
    files.assert_refused(&format!("a.csv {ORDERS}"), &["--cumulative"]);
    let latest = files.report(&format!("a.csv {ORDERS} --cumulative yes --time day"));
    assert_eq!(counts(&latest), [(10, 650); 2]);
}

#[test]
fn traffic_that_fades_and_segments_by_size_are_no_running_totals() {
    let countries = ["US", "DE", "FR", "SE", "NO"];
    let row = |label: String, at: usize, step: usize| {
        format!("{label},{},{},10", arm(at), 500 - 100 * step)
    };
    let day = |at: usize, step: usize| row(format!("2026-01-0{}", 1 + step), at, step);
    let header = "label,arm,visitors,orders";
    for rows in [
        table(header, 10, |at| day(at, at / 2)),
        table(header, 10, |at| day(at, 4 - at / 2)),
        table(header, 10, |at| row(countries[at / 2].into(), at, at / 2)),
    ] {
        let report = folder(&[("a.csv", rows)]).report(&format!("a.csv {ORDERS}"));
        assert_eq!(counts(&report), [(50, 1500); 2]);
    }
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

#[test]
fn sums_beside_their_parts_are_refused_until_they_are_left_out() {
    let parts = "arm,day,device,visitors,orders\ncontrol,2026-01-01,phone,60,6\ncontrol,2026-01-01,pc,41,4\n\
        new,2026-01-01,phone,55,7\nnew,2026-01-01,pc,44,5\n";
    for (sums, filter) in [
        (
            "control,2026-01-01,All,95,9\nnew,2026-01-01,All,92,11",
            "device!=All",
        ),
        (
            "control,2026-01-01,,101,10\nnew,2026-01-01,,99,12",
            "device!=",
        ),
        ("control,,,101,10\nnew,,,99,12", "day!="),
        ("Overall,2026-01-01,pc,200,22", "arm!=Overall"),
    ] {
        let files = folder(&[("a.csv", format!("{parts}{sums}\n"))]);
        let words = format!("a.csv {ORDERS} --time day");
        files.assert_refused(&words, &["add up the others", filter]);
        let report = files.report(&format!("{words} --where {filter}"));
        assert_eq!(counts(&report), [(10, 101), (12, 99)]);
    }
    let unknown = format!("{parts}control,,,9,1\nnew,,,8,1\nall,2026-01-01,pc,100,9\n");
    let report = folder(&[("a.csv", unknown)]).report(&format!("a.csv {ORDERS} --time day"));
    assert_eq!(report["participants"], 317);
}

#[test]
fn a_row_for_each_metric_does_not_add_up() {
    for (column, second) in [("Metric", 990), ("Ziel", 1003)] {
        let rows = format!(
            "arm,{column},visitors,orders\ncontrol,cart,1003,200\nnew,cart,998,225\n\
             control,buy,{second},100\nnew,buy,998,125\n"
        );
        let files = folder(&[("a.csv", rows)]);
        let words = format!("a.csv {ORDERS}");
        files.assert_refused(
            &words,
            &[&format!("--where {column}=VALUE"), "\"cart\", \"buy\""],
        );
        let words = format!("{words} --where {column}=cart");
        assert_eq!(counts(&files.report(&words)), [(200, 1003), (225, 998)]);
        let both = files.report(&format!("{words} --where {column}=buy"));
        assert_eq!(counts(&both)[1], (350, 1996));
    }
}

#[test]
fn the_last_week_of_running_totals_needs_a_decision_too() {
    let rows = table("day,arm,visitors,orders", 14, |at| {
        format!(
            "2026-01-2{},{},{},200",
            at / 2,
            arm(at),
            2000 + 100 * (at / 2)
        )
    });
    folder(&[("a.csv", rows)]).assert_refused(&format!("a.csv {ORDERS}"), &["--cumulative"]);
}

#[test]
fn a_whole_rate_or_amount_is_no_count_and_a_standard_error_no_deviation() {
    let rows = "arm,n,conversion_rate,revenue,users_with_revenue,mean,std_err\n\
        control,1000,10,500,100,5,0.3\nnew,1000,12,600,120,5.2,0.3\n";
    let files = folder(&[("a.csv", rows)]);
    let words = "a.csv --alternative arm --participants n";
    for (options, expected) in [
        ("--kpi conversion_rate", "a rate or an amount"),
        ("--kpi revenue", "a rate or an amount"),
        ("--mean x=mean --stddev x=std_err", "standard error"),
    ] {
        files.assert_refused(&format!("{words} {options}"), &[expected]);
    }
    let report = files.report(&format!("{words} --kpi users_with_revenue"));
    assert_eq!(counts(&report), [(100, 1000), (120, 1000)]);
}
