//! What a question reads, shown on Redis by spoiling everything else.

use serde_json::json;

use super::{ask, crowd, each};
use crate::support::server::{Totals, totals};
use crate::support::{Backend, Server};

#[test]
fn a_cold_query_reads_only_the_kpis_that_it_names() {
    let mut server = Server::start(Backend::Redis);
    for day in ["2026-03-01", "2026-03-02", "2026-03-03", "2026-03-04"] {
        server.enrol("x", day, "a", &format!("&datetime={day}"));
        for kpi in ["buy", "call"] {
            server.convert("x", day, &format!("&kpi={kpi}&value=5&datetime={day}"));
        }
    }
    server.wait_for_fold();
    server.kill();
    let mut others = server.store.redis_keys();
    others.retain(|(key, ..)| key.starts_with("f:") && key.contains("c/call:"));
    assert_eq!(others.len(), 4);
    for (_, key, mut redis) in others {
        redis::cmd("SET")
            .arg(key)
            .arg("not a list")
            .exec(&mut redis)
            .unwrap();
    }
    server.restart();

    let days = "from=2026-03-02&to=2026-03-03";
    let report = server.report("x", &format!("kpi=buy&{days}"));
    assert_eq!(
        totals(&report, "buy"),
        Totals {
            participants: 2,
            converters: 2,
            magnitudes: 2,
            sum: 10.0
        }
    );
    let funnel = ask(&server, &format!("funnel?step=buy&{days}")).ok();
    assert_eq!(funnel["steps"][0]["alternatives"][0]["participants"], 2);
    assert_eq!(ask(&server, "participants").ok()["total"], 4);
    assert_eq!(ask(&server, &format!("report?{days}")).status, 500);
    assert_eq!(ask(&server, "report?kpi=call").status, 500);
}

#[test]
fn a_segment_reads_no_other_value_of_the_index() {
    let server = Server::start(Backend::Redis);
    crowd(&server, 3, |number| json!({"account": number}));
    server.wait_for_fold();
    let (_, key, mut redis) = server
        .store
        .redis_keys()
        .into_iter()
        .find(|(key, ..)| key == "i:x:account")
        .unwrap();
    redis::cmd("HSET")
        .arg(key)
        .arg(&["0", "spoiled", "2", "spoiled"])
        .exec(&mut redis)
        .unwrap();

    assert_eq!(
        each(
            &ask(&server, "participants?segment=account:1").ok()["participants"],
            "/client_id"
        ),
        json!(["client-1"])
    );
    assert_eq!(server.report("x", "segment=account:1")["participants"], 1);
    let breakdown = ask(&server, "breakdown?by=account");
    assert_eq!(
        (breakdown.status, breakdown.text().contains("i:x:account")),
        (500, true)
    );
}
