//! The export of events, read back by `analyze`.

use serde_json::json;

use super::{assert_same, month};
use crate::analyze::{analysis, file};
use crate::support::http::escape;
use crate::support::{Backend, Server};

on_every_store!(
    an_export_of_live_events_reads_back_to_the_same_result,
    an_export_of_an_import_keeps_conflicts_segments_and_covariates,
);

const EXPORTED: &str = "--client=client --alternative=alternative --time=time --event=event --value=value \
    --exposure=_exposure --stopping=sequential";

fn export(server: &Server, query: &str) -> String {
    let answer = server
        .dashboard
        .get(&format!("/api/v1/experiments/x/events.csv?{query}"));
    assert_eq!(
        (answer.status, answer.header("content-type")),
        (200, "text/csv; charset=utf-8")
    );
    assert!(
        answer.bytes.starts_with(b"\xef\xbb\xbfclient,"),
        "a byte order mark, for Excel"
    );
    answer.text()
}

fn an_export_of_live_events_reads_back_to_the_same_result(backend: Backend) {
    let server = Server::start(backend);
    let texts = [
        "=1+1",
        "'=1+1",
        "+46",
        "@cmd",
        "-",
        "a, \"b\"\n€",
        " ada",
        "ada",
        "NULL",
        "x;=1+1",
        "x;'=1+1",
    ];
    // Tracking takes `NULL` as an attribute's value, but not as an id.
    let clients = texts.map(|text| if text == "NULL" { "bo" } else { text });
    for (at, text) in texts.into_iter().enumerate() {
        server.enrol(
            "x",
            clients[at],
            ["a", "b"][at % 2],
            &format!(
                "&datetime=2026-01-{:02}T12:00:00&attr.note={}",
                at + 1,
                escape(text)
            ),
        );
        if at == 4 {
            server.wait_for_fold();
        }
    }
    server.convert("x", "bo", "&kpi=refund&value=-2.5");
    server.convert("x", "=1+1", "&kpi=refund");
    clients
        .iter()
        .for_each(|client| drop(server.convert("x", client, "&datetime=2026-02-01")));

    let log = export(&server, "");

    for record in csv::Reader::from_reader(log.as_bytes())
        .into_records()
        .map(Result::unwrap)
    {
        assert!(
            [0, 5]
                .iter()
                .all(|&cell| !record[cell].starts_with(['=', '+', '-', '@'])),
            "{record:?}"
        );
    }
    let (log, flags) = (
        file(log),
        format!("{EXPORTED} --control=a --attribute=note=attr.note"),
    );
    assert_same(
        &analysis(log.path(), &flags)["kpis"],
        &server.report("x", "")["kpis"],
    );
    let segment = server.report("x", &format!("segment={}", escape("note:=1+1")));
    assert_eq!(segment["participants"], 1);
    assert_same(
        &analysis(log.path(), &format!("{flags} --segment=note:=1+1"))["kpis"],
        &segment["kpis"],
    );
    assert_eq!(
        analysis(log.path(), &format!("{flags} --segment=note:x;=1+1"))["participants"],
        1
    );

    server.convert("x", "ada", "&kpi=refund&value=-4&datetime=2025-12-01");
    let with_an_early_refund = analysis(file(export(&server, "")).path(), &flags);
    assert_same(
        &with_an_early_refund["kpis"],
        &server.report("x", "")["kpis"],
    );
}

fn an_export_of_an_import_keeps_conflicts_segments_and_covariates(backend: Backend) {
    let server = Server::start(backend);
    server.deliver("x", "1", &month(1, 1, 9000));
    server
        .upload(
            "x",
            "chunk=anonymous&client=none&alternative=arm&kpi=spend",
            &month(2, 2, 50),
        )
        .ok();
    let flags = format!("{EXPORTED} --pre=spend=pre.spend --primary=paid");

    for query in ["", "segment=country:SE&from=2026-01-03"] {
        let (found, mut expected) = (
            analysis(file(export(&server, query)).path(), &flags),
            server.report("x", query),
        );
        assert!(
            expected["conflicts"].as_u64().unwrap() > 0 && expected["kpis"][1]["cuped"] == true
        );
        // Of clients in two alternatives, only the exposures are exported.
        for kpi in expected["kpis"].as_array_mut().unwrap() {
            kpi["left_out"]["in_two_alternatives"] = json!(0);
        }
        for part in ["participants", "conflicts", "kpis"] {
            assert_same(&found[part], &expected[part]);
        }
    }
}
