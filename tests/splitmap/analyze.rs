//! `splitmap analyze`, and the published results that it and `import` must give.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Backend, Server, assert_close, json_fixture, real_data, splitmap};
use crate::verdicts::reference::{fieller, same_or_null};

const COOKIE_CATS: &str = "--alternative=version --control=gate_30 --client=userid --kpi=retention_1 --kpi=retention_7 --kpi=sum_gamerounds";
const HILLSTROM: &str = "--alternative=segment --control=no-e-mail --kpi=visit --kpi=conversion --kpi=spend --attribute=channel";

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

/// Standard output and standard error of a success, or the message of a failure.
pub fn outcome(command: &mut Command) -> Result<(String, String), String> {
    let output = command.output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.success() || out.is_empty(),
        "a failure printed {out}"
    );
    if output.status.success() {
        Ok((out, errors))
    } else {
        Err(errors)
    }
}

pub fn analyze(path: &Path, flags: &str) -> Result<(String, String), String> {
    outcome(splitmap().arg("analyze").arg(path).args(flags.split(' ')))
}

#[track_caller]
pub fn analysis(path: &Path, flags: &str) -> Value {
    serde_json::from_str(&analyze(path, &format!("{flags} --format=json")).unwrap().0).unwrap()
}

#[track_caller]
fn assert_comparison(found: &Value, expected: &Value) {
    same_or_null(&found["fixed"]["lift_interval"], &fieller(expected, found));
    for (ours, theirs) in [
        ("/difference", "/welch/diff"),
        ("/lift", "/lift_delta/lift"),
        ("/fixed/p_value", "/welch/p"),
        ("/sequential/p_value", "/sequential_recommended/p"),
        ("/sequential/interval/0", "/sequential_recommended/ci/0"),
        ("/sequential/interval/1", "/sequential_recommended/ci/1"),
    ] {
        assert_close(
            found.pointer(ours).unwrap(),
            expected.pointer(theirs).unwrap().as_f64().unwrap(),
            1e-7,
        );
    }
}

/// `variant` is empty, or a part of each comparison such as `/cuped`.
fn assert_reference(report: &Value, data_set: &str, variant: &str) {
    let reference = &json_fixture("reference.json")[data_set];
    assert_close(
        &report["sample_ratio"]["p_value"],
        reference["srm"]["p"].as_f64().unwrap(),
        1e-9,
    );
    assert_eq!(report["kpis"].as_array().unwrap().len(), 3);
    for kpi in report["kpis"].as_array().unwrap() {
        let metric = &reference["metrics"][kpi["name"].as_str().unwrap()];
        assert_eq!(kpi["alternatives"][0]["name"], reference["control"]);
        for (place, alternative) in kpi["alternatives"].as_array().unwrap().iter().enumerate() {
            let name = alternative["name"].as_str().unwrap();
            let (own, arm) = (
                &alternative[kpi["metric"].as_str().unwrap()],
                &metric["arms"][name],
            );
            assert_eq!(
                (&alternative["participants"], &alternative["converters"]),
                (&arm["n"], &arm["nonzero"])
            );
            assert_close(&own["estimate"], arm["mean"].as_f64().unwrap(), 1e-9);
            assert_close(&own["stddev"], arm["stddev"].as_f64().unwrap(), 1e-9);
            if place > 0 {
                assert_comparison(
                    &own["versus_control"],
                    metric["comparisons"][name].pointer(variant).unwrap(),
                );
            }
        }
    }
}

#[test]
#[ignore = "needs SPLITMAP_REAL_DATA"]
fn analyze_reproduces_the_reference_results() {
    assert_reference(
        &analysis(&real_data("cookie_cats.csv"), COOKIE_CATS),
        "cookie_cats",
        "",
    );
    let hillstrom =
        |more: &str| analysis(&real_data("hillstrom.csv"), &format!("{HILLSTROM}{more}"));
    assert_reference(&hillstrom(""), "hillstrom", "");
    assert_reference(
        &hillstrom(" --segment=channel:Web"),
        "hillstrom_channel_web",
        "",
    );
    let covariates = " --pre=visit=history --pre=conversion=history --pre=spend=history";
    assert_reference(&hillstrom(covariates), "hillstrom", "/cuped");
}

#[test]
#[ignore = "needs SPLITMAP_REAL_DATA"]
fn import_reproduces_the_reference_results() {
    let server = Server::start(Backend::Embedded);
    for (name, columns) in [("cookie_cats", COOKIE_CATS), ("hillstrom", HILLSTROM)] {
        let flags = format!("--experiment={name} --chunk=all {columns}");
        outcome(&mut server.import(&real_data(&format!("{name}.csv")), &flags)).unwrap();
        assert_reference(&server.report(name, ""), name, "");
    }
    assert_reference(
        &server.report("hillstrom", "segment=channel:Web"),
        "hillstrom_channel_web",
        "",
    );
}

/// 1,000 clients in each alternative, of whom 100 and 50 ask for a refund.
fn refunds() -> NamedTempFile {
    let row = |at| format!("old,{}\nnew,{}\n", at < 100, at < 50);
    file(format!(
        "arm,refund\n{}",
        (0..1000).map(row).collect::<String>()
    ))
}

#[test]
fn the_table_gives_the_verdict_in_the_direction_that_is_better() {
    let (table, _) = analyze(
        refunds().path(),
        "--alternative=arm --control=old --kpi=refund --lower=refund",
    )
    .unwrap();

    let row = table
        .lines()
        .find(|line| line.trim_start().starts_with("new "))
        .unwrap();
    let cells: Vec<_> = row.split_whitespace().collect();
    assert_eq!(
        (&cells[..5], cells.last()),
        (
            &["new", "1,000", "50", "5.00%", "-50.0%"][..],
            Some(&"better")
        )
    );
    assert!(table.contains("Recommendation: Ship “new”"), "{table}");
}

#[test]
fn the_page_has_charts_and_needs_no_other_file() {
    let (page, _) = analyze(
        refunds().path(),
        "--alternative=arm --control=old --kpi=refund --format=html",
    )
    .unwrap();
    assert!(page.contains("<svg") && page.contains("10.00%"), "{page}");
    assert!(!page.contains(" src=") && !page.contains("rel=\"stylesheet\""));
}

#[test]
fn the_sample_ratio_is_tested_against_the_weights_given() {
    let flags = "--alternative=arm --control=old --kpi=refund";
    assert_eq!(
        analysis(refunds().path(), flags)["sample_ratio"]["mismatch"],
        false
    );
    let uneven = analysis(
        refunds().path(),
        &format!("{flags} --weight=old=90 --weight=new=10"),
    );
    assert_eq!(uneven["sample_ratio"]["mismatch"], true);
}

const LOG: &str = "user,arm,at,event,amount,order,country\n\
    ada,control,2026-01-02 10:00,buy,5,1,SE\n\
    ada,control,2026-01-09 10:00,visit,,,DK\n\
    ada,control,2026-01-03 10:00,visit,,,SE\n\
    ada,control,2026-01-04 10:00,buy,10,2,SE\n\
    ada,control,2026-01-04 10:00,buy,10,2,SE\n\
    ada,control,2026-01-10 10:00,buy,20,3,DK\n\
    bo,blue,2026-01-03T23:30:00Z,visit,,,DK\n\
    cy,control,2026-01-03 10:00,visit,,,SE\n\
    cy,blue,2026-01-04 10:00,buy,40,4,SE\n\
    di,,2026-01-04 10:00,buy,80,5,SE\n";
const LOG_COLUMNS: &str = "--alternative=arm --client=user --time=at --event=event --value=amount --exposure=visit --event-id=order";

#[test]
fn a_log_counts_each_event_once_from_the_first_exposure_and_says_what_it_left_out() {
    let log = file(LOG);
    let report = analysis(log.path(), LOG_COLUMNS);
    assert_eq!(
        (&report["participants"], &report["conflicts"]),
        (&json!(2), &json!(1))
    );
    assert_eq!(
        report["kpis"][0]["alternatives"][0]["magnitudes"]["sum"],
        30.0
    );
    let (_, notes) = analyze(log.path(), LOG_COLUMNS).unwrap();
    assert!(
        notes.contains(
            "1 not a participant, 1 in two alternatives, 1 repeated event id, 1 before exposure"
        ),
        "{notes}"
    );

    let windowed = analysis(log.path(), &format!("{LOG_COLUMNS} --window=buy=48"));
    assert_eq!(
        windowed["kpis"][0]["alternatives"][0]["magnitudes"]["sum"],
        10.0
    );
}

#[test]
fn a_slice_goes_by_the_first_exposure_and_the_zones_days() {
    let log = file(LOG);
    let sizes = |slice: &str| {
        let report = analysis(log.path(), &format!("{LOG_COLUMNS} {slice}"));
        [0, 1].map(|arm| {
            report["alternatives"][arm]["participants"]
                .as_u64()
                .unwrap()
        })
    };
    assert_eq!(sizes("--segment=country:DK"), [0, 1]);
    assert_eq!(sizes("--segment=country:DK --segment=country:SE"), [1, 1]);
    assert_eq!(sizes("--to=2026-01-03"), [1, 1]);
    assert_eq!(sizes("--to=2026-01-03 --timezone=Europe/Stockholm"), [1, 0]);
}

#[test]
fn a_mistake_is_refused_with_the_flag_at_fault_and_what_exists() {
    let log = file(LOG);
    for (flags, expected) in [
        (
            "--alternative=variant",
            r#"--alternative: there is no column "variant"; the file has "user", "arm""#,
        ),
        (
            "--alternative=country",
            r#"--control: say which alternative is the control: "DK", "SE""#,
        ),
        (
            "--alternative=arm --kpi=event",
            r#"line 2, column "event": "buy" is not a number"#,
        ),
        (
            &format!("{LOG_COLUMNS} --lower=refund"),
            r#"--lower: there is no KPI "refund"; the KPIs are "buy""#,
        ),
        (
            &format!("{LOG_COLUMNS} --pre=spend=amount"),
            r#"--pre: there is no KPI "spend""#,
        ),
        (&format!("{LOG_COLUMNS} --cap=buy=99"), "such as 0.99"),
        (&format!("{LOG_COLUMNS} --kpi=amount"), "not both"),
    ] {
        let message = analyze(log.path(), flags).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn standard_input_is_read_like_a_file() {
    let log = file(LOG);
    let mut piped = splitmap();
    piped
        .args(["analyze", "-"])
        .args(LOG_COLUMNS.split(' '))
        .stdin(Stdio::from(fs::File::open(&log).unwrap()));
    assert_eq!(
        outcome(&mut piped),
        analyze(
            log.path(),
            &format!("{LOG_COLUMNS} --experiment=experiment")
        )
    );
}
