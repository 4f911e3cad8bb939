//! Workbooks, Parquet and JSON arrays, whose cells have types. tests/fixtures/files/typed.py writes them.

use serde_json::Value;

use super::{assert_estimates, counts, folder, samples};

#[test]
fn a_workbook_and_parquet_give_their_results() {
    for file in ["workbook.xlsx", "table.parquet"] {
        let report = samples().report(&format!("{file} --alternative arm --kpi bought"));
        assert_eq!(counts(&report), [(30, 300), (54, 300)]);
    }
}

fn report(file: &str, options: &str) -> Value {
    samples().report(&format!(
        "{file} --experiment x --alternative arm --timezone Asia/Tokyo {options}"
    ))
}

/// 23:30 in UTC is the next day in Tokyo, so a time that is taken on the wrong clock shows.
#[test]
fn typed_cells_give_what_their_text_gives_whatever_the_notation() {
    for time in ["day", "at"] {
        let options = format!("--client user --time {time} --kpi paid --kpi spend");
        let expected = report("typed.csv", &options);
        assert_eq!(counts(&expected), [(7, 20), (7, 20)]);
        for file in [
            "typed.xlsx",
            "typed_1904.xlsx",
            "corners.xlsx",
            "typed.xls",
            "typed.ods",
            "typed.parquet",
        ] {
            let options = format!("{options} --decimal comma --date-order day-first");
            assert_eq!(report(file, &options), expected, "{file} {time}");
        }
    }
}

#[test]
fn parquets_other_types_mean_what_they_say() {
    let expected = report("typed.csv", "--client user --kpi spend");
    for options in [
        "--client long --kpi spend=exact",
        "--client uuid --kpi spend=nan",
        "--client user --kpi spend=order.total",
    ] {
        assert_eq!(report("typed.parquet", options), expected, "{options}");
    }
    for (file, time) in [("typed.parquet", "instant"), ("typed_spark.parquet", "at")] {
        let found = report(file, &format!("--client user --time {time}"));
        let first = &found["alternatives"][0]["series"][0];
        assert_eq!(first["period"], "2026-02-02", "{file}");
    }
    samples().assert_refused(
        "typed.parquet --alternative arm --kpi tags",
        &["row 1, column \"tags\": the cell holds a list"],
    );
}

#[test]
fn a_typed_id_joins_the_same_id_in_text() {
    for (client, id) in [
        ("user", "1001"),
        ("long", "18446744073709550615"),
        ("uuid", "00000000-0000-0000-0000-0000000003e9"),
    ] {
        let parquet = std::fs::read(samples().path.join("typed.parquet")).unwrap();
        let orders = format!("{client},amount\n{id},5\n").into_bytes();
        let report = folder(&[("a", parquet), ("b", orders)]).report(&format!(
            "a b --alternative arm --client {client} --kpi amount"
        ));
        assert_eq!(counts(&report), [(0, 20), (1, 20)], "{client}");
    }
}

#[test]
fn what_a_workbook_has_lost_is_refused() {
    for file in ["formulas.xlsx", "formulas.xls", "formulas.ods"] {
        samples().assert_refused(
            &format!("{file} --alternative arm --kpi spend"),
            &["sheet \"Data\": row 2, column \"spend\"", "no saved result"],
        );
    }
    samples().assert_refused(
        "swapped_dates.xlsx --alternative arm --time day",
        &["exchanged their day and month"],
    );
}

#[test]
fn a_decimal_keeps_its_digits_at_any_scale() {
    let parquet = std::fs::read(samples().path.join("decimals.parquet")).unwrap();
    for id in ["scale_9", "scale_18", "scale_38"] {
        let users =
            format!("{id},arm\n100003,control\n7919079890007,new\n-12345678901234567891,new\n");
        let files = folder(&[("users", users.into_bytes()), ("orders", parquet.clone())]);
        let words =
            format!("users orders --alternative arm --client {id} --kpi amount={id}_amount");
        let report = files.report(&words);
        assert_eq!(counts(&report), [(1, 1), (2, 2)], "{id}");
        let exact = files.report(&format!("{words} --where {id}_amount=1234.57"));
        assert_eq!(counts(&exact), [(1, 1), (0, 2)], "{id}");
        assert_estimates(&report, [1234.57, (19.99 - 0.07) / 2.0], 1e-12);
    }
}
