//! Segments, breakdowns, cohorts, funnels and delays.

use serde_json::{Value, json};

use super::{ask, crowd, deliver, each, list};
use crate::support::{Backend, Server, assert_close, json_fixture, real_data};

on_every_store!(
    attributes_are_fixed_at_first_exposure,
    each_segment_has_its_own_denominator_and_they_add_up,
    a_breakdown_keeps_the_50_largest_values_apart,
    a_funnel_keeps_those_who_did_every_step_so_far,
    participants_come_in_pages,
);

/// A file in which each group has these (participants, converters) in `a` and in `b`.
fn groups(groups: &[(&str, [(usize, usize); 2])]) -> String {
    let mut file = String::from("group,arm,buy\n");
    for (group, arms) in groups {
        for (arm, &(participants, converters)) in ["a", "b"].into_iter().zip(arms) {
            file.extend(
                (0..participants).map(|row| format!("{group},{arm},{}\n", row < converters)),
            );
        }
    }
    file
}

fn attributes_are_fixed_at_first_exposure(backend: Backend) {
    let server = Server::start(backend);
    server.participate("x", "ada", "&attr.plan=free");
    server.participate("x", "ada", "&attr.plan=paid&attr.country=SE");
    server.participate("x", "bo", "&attr.plan=paid&attr.country=NO");

    assert_eq!(
        each(
            &ask(&server, "participants?segment=plan:paid").ok()["participants"],
            "/client_id"
        ),
        json!(["bo"])
    );
    assert_eq!(server.report("x", "segment=country:SE")["participants"], 0);
    let free = server.report("x", "segment=plan:free");
    assert_eq!(
        json!([
            free["participants"],
            free["exploratory"],
            free["recommendation"]
        ]),
        json!([1, true, null])
    );
}

fn each_segment_has_its_own_denominator_and_they_add_up(backend: Backend) {
    let server = Server::start(backend);
    for (number, more) in [
        &["&attr.kind=member"; 2][..],
        &["&attr.kind=guest"; 6],
        &[""],
    ]
    .concat()
    .iter()
    .enumerate()
    {
        server.enrol("x", &number.to_string(), "a", more);
        server.convert("x", &number.to_string(), "");
    }

    let breakdown = ask(&server, "breakdown?by=kind").ok();
    let segments = &breakdown["segments"];
    assert_eq!(
        each(segments, "/kind"),
        json!(["value", "value", "unknown"])
    );
    assert_eq!(each(segments, "/value"), json!(["guest", "member", null]));
    for field in ["participants", "converters"] {
        assert_eq!(
            each(segments, &format!("/report/kpis/0/alternatives/0/{field}")),
            json!([6, 2, 1])
        );
    }
    assert_eq!(breakdown["participants"], 9);
    assert_eq!(
        segments[1]["report"],
        server.report("x", "segment=kind:member")
    );
}

#[test]
fn a_degenerate_segment_shows_counts_and_reasons_and_spoils_no_other() {
    let server = Server::start(Backend::Embedded);
    let mut file = String::from("group,arm,spend\nlonely,a,25\n");
    for row in 0..150 {
        file += &format!(
            "flat,a,10\nflat,b,10\nusual,a,{}\nusual,b,{}\n",
            row % 3,
            row % 3 + 2
        );
    }
    deliver(
        &server,
        "all",
        "alternative=arm&control=a&kpi=spend&attribute=group",
        &file,
    );

    let breakdown = ask(&server, "breakdown?by=group").ok();
    let segments = &breakdown["segments"];
    assert_eq!(each(segments, "/value"), json!(["flat", "usual", "lonely"]));
    let (a, b) = (
        each(segments, "/report/kpis/0/alternatives/0"),
        each(segments, "/report/kpis/0/alternatives/1"),
    );
    assert_eq!(
        json!([each(&a, "/converters"), each(&b, "/converters")]),
        json!([[150, 100, 1], [150, 150, 0]])
    );
    assert_eq!(each(&a, "/value/estimate"), json!([10.0, 1.0, 25.0]));
    assert_eq!(each(&b, "/value/estimate"), json!([10.0, 3.0, null]));
    let versus = each(&b, "/value/versus_control");
    assert_eq!(
        each(&versus, "/reason_code"),
        json!(["no_variance", "significant", "no_participants"])
    );
    assert_eq!(
        json!([versus[0]["fixed"]["p_value"], versus[2]["fixed"]["p_value"]]),
        json!([null, null])
    );
    assert_eq!(
        breakdown["heterogeneity"],
        json!([{"kpi": "spend", "alternative": "b", "scale": "lift", "compared": 1, "left_out": ["flat", "lonely"], "p_value": null, "differs": false}])
    );
}

fn a_breakdown_keeps_the_50_largest_values_apart(backend: Backend) {
    let server = Server::start(backend);
    // More values than one page of a scan holds. The last 49 have three participants each.
    crowd(&server, 6157, |number| match number {
        0..10 => json!({}),
        10..6010 => json!({"account": format!("small-{number:04}")}),
        _ => json!({"account": format!("large-{:02}", number % 49)}),
    });
    let first = ask(&server, "breakdown?by=account").ok();
    server.wait_for_fold();
    let breakdown = ask(&server, "breakdown?by=account").ok();

    assert_eq!(breakdown, first);
    assert_eq!(
        json!([breakdown["participants"], breakdown["values"]]),
        json!([6157, 6049])
    );
    let found = list(&breakdown["segments"])
        .iter()
        .map(|it| json!([it["kind"], it["value"], it["report"]["participants"]]));
    let large = (0..49).map(|number| json!(["value", format!("large-{number:02}"), 3]));
    let rest = [
        json!(["value", "small-0010", 1]),
        json!(["other", null, 5999]),
        json!(["unknown", null, 10]),
    ];
    assert_eq!(Value::from_iter(found), Value::from_iter(large.chain(rest)));
}

#[test]
fn a_breakdown_tests_each_split_and_whether_the_effect_differs() {
    let server = Server::start(Backend::Embedded);
    let file = groups(&[
        ("NO", [(500, 100), (500, 90)]),
        ("SE", [(400, 40), (400, 80)]),
        ("", [(300, 45), (300, 60)]),
        ("lopsided", [(99, 0), (20, 20)]),
    ]);
    deliver(
        &server,
        "all",
        "alternative=arm&control=a&kpi=buy&attribute=group",
        &file,
    );

    let breakdown = ask(&server, "breakdown?by=group").ok();
    assert_eq!(
        each(&breakdown["segments"], "/report/sample_ratio/mismatch"),
        json!([false, false, true, false])
    );
    let test = &breakdown["heterogeneity"][0];
    assert_eq!(json!([test["compared"], test["differs"]]), json!([3, true]));
    // Q is 13.140 over the logarithms of the three large groups' ratios. With two degrees of freedom, its tail is exp(-Q / 2).
    assert_close(&test["p_value"], 0.001_401_470_326_039_3, 1e-9);
}

#[test]
fn cohorts_show_the_lift_of_each_week_of_exposure() {
    let server = Server::start(Backend::Embedded);
    let file = groups(&[
        ("2026-03-16", [(200, 40), (200, 120)]),
        ("2026-03-22", [(200, 40), (200, 40)]),
        ("2026-03-23", [(400, 100), (400, 100)]),
    ]);
    deliver(
        &server,
        "all",
        "alternative=arm&control=a&kpi=buy&time=group",
        &file,
    );

    let weeks = ask(&server, "cohorts").ok();
    assert_eq!(
        each(&weeks["cohorts"], "/period"),
        json!(["2026-W12", "2026-W13"])
    );
    let lifts = each(
        &weeks["cohorts"],
        "/report/kpis/0/alternatives/1/rate/versus_control/lift",
    );
    assert_eq!(lifts, json!([1.0, 0.0]));
    assert_eq!(weeks["heterogeneity"][0]["differs"], true);
    let days = ask(&server, "cohorts?period=day&from=2026-03-17").ok();
    assert_eq!(
        each(&days["cohorts"], "/report/participants"),
        json!([400, 800])
    );
}

fn a_funnel_keeps_those_who_did_every_step_so_far(backend: Backend) {
    let server = Server::start(backend);
    let journeys = [
        "cart purchase",
        "purchase cart cart",
        "cart",
        "cart",
        "purchase",
        "",
        "",
        "",
    ];
    for (number, journey) in journeys.iter().enumerate() {
        server.enrol("x", &number.to_string(), "a", "");
        for kpi in journey.split_whitespace() {
            server.convert("x", &number.to_string(), &format!("&kpi={kpi}"));
        }
    }
    server.enrol("x", "idle", "b", "");

    let funnel = ask(&server, "funnel?step=cart&step=purchase").ok();
    assert_eq!(
        funnel["alternatives"],
        json!([{"name": "a", "participants": 8}, {"name": "b", "participants": 1}])
    );
    let steps = &funnel["steps"];
    assert_eq!(each(steps, "/kpi"), json!(["cart", "purchase"]));
    assert_eq!(each(steps, "/alternatives/0/participants"), json!([4, 2]));
    assert_eq!(each(steps, "/alternatives/0/continued"), json!([0.5, 0.5]));
    assert_eq!(
        each(steps, "/alternatives/0/rate/estimate"),
        json!([0.5, 0.25])
    );
    assert_eq!(each(steps, "/alternatives/1/continued"), json!([0.0, null]));
}

#[test]
fn delays_run_from_first_exposure_to_first_conversion() {
    let server = Server::start(Backend::Embedded);
    let conversions = [
        ("ada", "03-02T12:00:59"),
        ("ada", "03-09T12:00:00"),
        ("bo", "03-02T12:01:00"),
        ("cy", "03-05T12:00:00"),
        ("early", "03-01T12:00:00"),
    ];
    for (client, time) in conversions {
        server.enrol("x", client, "a", "&datetime=2026-03-02T12:00:00Z");
        server.convert("x", client, &format!("&datetime=2026-{time}Z"));
    }

    let kpi = &ask(&server, "delays").ok()["kpis"][0];
    let (a, b) = (&kpi["alternatives"][0], &kpi["alternatives"][1]);
    assert_eq!(
        json!([kpi["whole_days"], a["converters"], a["untimed"]]),
        json!([false, 3, 0])
    );
    assert_eq!(
        json!([a["median_seconds"], a["p90_seconds"], b["median_seconds"]]),
        json!([60.0, 259_200.0, null])
    );
    assert_eq!(
        each(&a["bins"], "/converters"),
        json!([1, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0])
    );
    assert_eq!(
        a["bins"][6],
        json!({"low_seconds": 172_800, "high_seconds": 345_600, "converters": 1})
    );
}

#[test]
fn delays_between_dates_are_whole_days() {
    let server = Server::start(Backend::Embedded);
    server.enrol("x", "ada", "a", "&datetime=2026-03-02T12:00:00Z");
    deliver(
        &server,
        "orders",
        "client=id&time=day&kpi=buy",
        "id,day,buy\nada,2026-03-02,yes\n",
    );

    let kpi = &ask(&server, "delays").ok()["kpis"][0];
    assert_eq!(kpi["whole_days"], true);
    assert_eq!(
        kpi["alternatives"][0]["bins"][0],
        json!({"low_seconds": 0, "high_seconds": 86_400, "converters": 1})
    );
}

fn participants_come_in_pages(backend: Backend) {
    let server = Server::start(backend);
    crowd(&server, 30, |number| json!({"account": number % 5}));

    let (mut cursor, mut pages) = (Some(String::new()), Vec::new());
    while let Some(at) = cursor {
        let page = ask(
            &server,
            &format!("participants?segment=account:2&limit=3&cursor={at}"),
        )
        .ok();
        assert_eq!(page["total"], 6);
        cursor = page["next"].as_str().map(String::from);
        pages.push(json!([
            each(&page["participants"], "/client_id"),
            each(&page["participants"], "/alternative")
        ]));
    }
    let first = json!([["client-2", "client-7", "client-12"], ["a", "b", "a"]]);
    assert_eq!(
        pages,
        [
            first,
            json!([["client-17", "client-22", "client-27"], ["b", "a", "b"]])
        ]
    );
}

#[test]
fn a_bad_question_names_its_parameter() {
    let server = Server::start(Backend::Embedded);
    for number in 0..263 {
        let day = format!("2025-{:02}-{:02}", number / 28 + 1, number % 28 + 1);
        server.enrol("x", &day, "a", &format!("&attr.country=SE&datetime={day}"));
    }
    server.convert("x", "2025-01-01", "&kpi=cart");
    for (question, parameter, detail) in [
        ("breakdown", "by", "is required"),
        ("breakdown?by=contry", "by", "this experiment has country"),
        (
            "breakdown?by=country&segment=SE",
            "segment",
            "attribute:value",
        ),
        (
            "report?segment=contry:SE",
            "segment",
            "this experiment has country",
        ),
        ("funnel", "step", "at least one"),
        ("funnel?step=cart&step=cart", "step", "only once"),
        ("funnel?step=kart", "step", "this experiment has cart"),
        ("cohorts?period=day", "period", "263 cohorts"),
        (
            "delays?from=2025-02-01&to=2025-01-01",
            "from",
            "not be after",
        ),
        ("participants?limit=1001", "limit", "1 to 1000"),
        ("participants?cursor=-1", "cursor", "invalid"),
    ] {
        let answer = ask(&server, question);
        assert_eq!(
            (answer.status, &answer.json()["parameter"]),
            (400, &json!(parameter)),
            "{question}"
        );
        assert!(answer.text().contains(detail), "{}", answer.text());
    }
    assert_eq!(
        server
            .api("GET", "/experiments/y/breakdown?by=country", &Value::Null)
            .status,
        404
    );
}

#[test]
#[ignore = "needs SPLITMAP_REAL_DATA"]
fn hillstroms_web_channel_matches_scipy() {
    let server = Server::start(Backend::Embedded);
    let columns = "alternative=segment&control=No+E-Mail&kpi=visit&kpi=conversion&kpi=spend&attribute=channel";
    deliver(
        &server,
        "all",
        columns,
        &std::fs::read_to_string(real_data("hillstrom.csv")).unwrap(),
    );

    let report = server.report("x", "segment=channel:Web");
    let reference = &json_fixture("reference.json")["hillstrom_channel_web"];
    let close =
        |found: &Value, expected: &Value| assert_close(found, expected.as_f64().unwrap(), 1e-8);
    close(&report["sample_ratio"]["p_value"], &reference["srm"]["p"]);
    assert_eq!(
        each(&report["kpis"], "/name"),
        json!(["visit", "conversion", "spend"])
    );
    for kpi in list(&report["kpis"]) {
        let expected = &reference["metrics"][kpi["name"].as_str().unwrap()];
        for (index, arm) in list(&kpi["alternatives"]).iter().enumerate() {
            let (name, found) = (
                arm["name"].as_str().unwrap(),
                &arm[kpi["metric"].as_str().unwrap()],
            );
            let own = &expected["arms"][name];
            assert_eq!(
                (&arm["participants"], &arm["converters"]),
                (&own["n"], &own["nonzero"])
            );
            close(&found["estimate"], &own["mean"]);
            close(&found["stddev"], &own["stddev"]);
            if index > 0 {
                let (found, expected) = (&found["versus_control"], &expected["comparisons"][name]);
                close(&found["lift"], &expected["lift_delta"]["lift"]);
                close(&found["fixed"]["p_value"], &expected["welch"]["p"]);
                close(
                    &found["sequential"]["p_value"],
                    &expected["sequential_recommended"]["p"],
                );
            }
        }
    }
    let breakdown = ask(&server, "breakdown?by=channel").ok();
    assert_eq!(
        (
            &breakdown["participants"],
            &breakdown["segments"][0]["report"]
        ),
        (&json!(64_000), &report)
    );
}
