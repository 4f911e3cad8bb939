//! A real experiment, replayed request by request.

use serde_json::json;

use crate::support::{Backend, Server, assert_close, in_parallel, json_fixture, real_data};

#[test]
#[ignore = "needs SPLITMAP_REAL_DATA"]
fn cookie_cats_replayed_over_http_matches_scipy() {
    let server = Server::with(Backend::Embedded, &["--fold-ms", "2000"], &[]);
    let rows: Vec<[String; 5]> = csv::Reader::from_path(real_data("cookie_cats.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect();
    in_parallel(32, &rows, |[client, version, rounds, day_1, day_7]| {
        let alternatives = "alternatives=gate_30&alternatives=gate_40";
        server.tracking.get(&format!("/participate?experiment=cats&{alternatives}&client_id={client}&force={version}&record_force=true")).ok();
        for (kpi, _) in [("retention_1", day_1), ("retention_7", day_7)]
            .into_iter()
            .filter(|(_, retained)| *retained == "TRUE")
        {
            server.convert("cats", client, &format!("&kpi={kpi}"));
        }
        if rounds != "0" {
            server.convert(
                "cats",
                client,
                &format!("&kpi=sum_gamerounds&value={rounds}"),
            );
        }
    });

    let day_7 = &server
        .dashboard
        .get("/experiments/cats.json?kpi=retention_7")
        .ok()["alternatives"];
    let counts = [0, 1].map(|arm| {
        [
            &day_7[arm]["participant_count"],
            &day_7[arm]["completed_count"],
        ]
    });
    assert_eq!(json!(counts), json!([[44_700, 8502], [45_489, 8279]]));

    let reference = json_fixture("reference.json");
    for (kpi, block) in [
        ("retention_1", "rate"),
        ("retention_7", "rate"),
        ("sum_gamerounds", "value"),
    ] {
        let expected = &reference["cookie_cats"]["metrics"][kpi];
        let found = &server.report("cats", &format!("kpi={kpi}"))["kpis"][0]["alternatives"];
        for (arm, name) in ["gate_30", "gate_40"].into_iter().enumerate() {
            let expected = &expected["arms"][name];
            assert_eq!(
                (&found[arm]["participants"], &found[arm]["converters"]),
                (&expected["n"], &expected["nonzero"])
            );
            assert_close(
                &found[arm][block]["estimate"],
                expected["mean"].as_f64().unwrap(),
                1e-9,
            );
            assert_close(
                &found[arm][block]["stddev"],
                expected["stddev"].as_f64().unwrap(),
                1e-9,
            );
        }
        let p_value = expected["comparisons"]["gate_40"]["welch"]["p"]
            .as_f64()
            .unwrap();
        assert_close(
            &found[1][block]["versus_control"]["fixed"]["p_value"],
            p_value,
            1e-9,
        );
    }
}
