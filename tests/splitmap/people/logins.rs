//! Treatments that win logins, and so change who is counted or what is seen.

use serde_json::{Value, json};

use super::{create, edit, figures, send};
use crate::segments::each;
use crate::support::{Backend, Server};

const ARMS: [&str; 2] = ["a", "b"];

fn at(day: u32) -> String {
    format!("2025-03-{day:02}T12:00:00Z")
}

fn exposure(id: &str, arm: usize, day: u32) -> Value {
    json!({
        "type": "participate", "experiment": "x", "client_id": id, "force": ARMS[arm],
        "record_force": true, "datetime": at(day),
    })
}

fn login(user: &str, device: &str, day: u32) -> Value {
    json!({"type": "identify", "client_id": user, "anonymous_id": device, "datetime": at(day)})
}

fn action_and_warnings(server: &Server) -> Value {
    let report = server.report("x", "");
    json!([
        report["recommendation"]["action"],
        each(&report["warnings"], "/code")
    ])
}

/// 2,000 people first come on a laptop, logged in, and `buy` of every ten buy there. Later they browse on
/// a phone, and `log_in` of every ten log in on it. Both go by the alternative of that device.
fn laptops_and_phones(buy: [usize; 2], log_in: [usize; 2]) -> Server {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    let mut visits = Vec::new();
    let mut log = Vec::new();
    for number in 0..2000 {
        let (on_laptop, on_phone) = (number % 2, number / 2 % 2);
        let user = format!("user-{number}");
        let (laptop, phone) = (format!("laptop-{number}"), format!("phone-{number}"));
        visits.extend([
            exposure(&laptop, on_laptop, 10),
            exposure(&phone, on_phone, 12),
        ]);
        log.push(login(&user, &laptop, 9));
        if number / 4 % 10 < buy[on_laptop] {
            log.push(
                json!({"type": "track", "event": "buy", "client_id": laptop, "datetime": at(11)}),
            );
        }
        if number / 40 % 10 < log_in[on_phone] {
            log.push(login(&user, &phone, 13));
        }
    }
    send(&server, &visits, &[]);
    send(&server, &log, &[]);
    server
}

#[test]
fn a_treatment_does_not_win_by_losing_its_second_devices() {
    let server = laptops_and_phones([4, 4], [2, 8]);
    let report = server.report("x", "");
    assert_eq!(
        figures(&report, "buy"),
        [(1800, 400, 0.0), (1200, 400, 0.0)]
    );
    let message = report["recommendation"]["message"].as_str().unwrap();
    assert!(message.contains("move a KPI by +50.0%"), "{message}");
    let held = json!(["fix_setup", ["uneven_linking"]]);
    assert_eq!(action_and_warnings(&server), held);

    edit(&server, json!({"status": "archived"}));
    assert_eq!(action_and_warnings(&server), held);
    edit(
        &server,
        json!({"kpis": {"buy": {"tracking_checked": true}}}),
    );
    assert_eq!(action_and_warnings(&server)[0], "ship");
}

#[test]
fn nor_does_it_lose_by_keeping_them() {
    let server = laptops_and_phones([4, 4], [8, 2]);
    assert_eq!(
        action_and_warnings(&server),
        json!(["fix_setup", ["uneven_linking"]])
    );
}

#[test]
fn an_effect_that_merging_cannot_explain_is_shipped() {
    let uneven = laptops_and_phones([3, 6], [4, 6]);
    assert_eq!(
        action_and_warnings(&uneven),
        json!(["ship", ["uneven_linking"]])
    );
    let even = laptops_and_phones([3, 6], [5, 5]);
    assert_eq!(action_and_warnings(&even), json!(["ship", []]));
}

#[test]
fn a_treatment_does_not_win_by_gaining_the_orders_of_second_devices() {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    let mut visits = Vec::new();
    let mut log = Vec::new();
    for number in 0..4000 {
        let (first, second) = (number % 2, number / 2 % 2);
        for (device, arm, day, digit) in [
            ("laptop", first, 10, number / 4),
            ("phone", second, 12, number / 40),
        ] {
            let device = format!("{device}-{number}");
            visits.push(exposure(&device, arm, day));
            if digit % 10 < 3 {
                log.push(json!({"type": "track", "event": "buy", "client_id": device, "datetime": at(14)}));
            }
            if number / 400 < [2, 8][first] {
                log.push(login(&format!("user-{number}"), &device, 13));
            }
        }
    }
    send(&server, &visits, &[]);
    send(&server, &log, &[]);

    // Three in ten buy on each device, so 51 in 100 of those who are known to have two.
    let report = server.report("x", "");
    assert_eq!(
        figures(&report, "buy"),
        [(3000, 984, 0.0), (3000, 1236, 0.0)]
    );
    assert_eq!(
        action_and_warnings(&server),
        json!(["fix_setup", ["uneven_linking"]])
    );
}

/// Three in ten buy. Four in ten log in under `a`, and eight under `b`.
fn converted_by(id: &str) -> Server {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    let mut events = Vec::new();
    for number in 0..2000 {
        let arm = number % 2;
        let device = format!("device-{number}");
        events.push(exposure(&device, arm, 10));
        let logs_in = number / 2 % 10 < [4, 8][arm];
        if logs_in {
            events.push(json!({
                "type": "participate", "experiment": "x", "client_id": format!("user-{number}"),
                "anonymous_id": device, "datetime": at(11),
            }));
        }
        if number / 20 % 10 < 3 && (logs_in || id == "device") {
            events.push(json!({
                "type": "convert", "experiment": "x", "kpi": "buy",
                "client_id": format!("{id}-{number}"), "datetime": at(12),
            }));
        }
    }
    send(&server, &events, &[]);
    server
}

#[test]
fn twice_the_logins_are_named_when_conversions_come_by_user_id() {
    let by_user = converted_by("user");
    let report = by_user.report("x", "");
    assert_eq!(
        figures(&report, "buy"),
        [(1000, 120, 0.0), (1000, 240, 0.0)]
    );
    assert_eq!(action_and_warnings(&by_user)[1], json!(["uneven_linking"]));
    edit(&by_user, json!({"status": "archived"}));
    assert_eq!(action_and_warnings(&by_user)[1], json!(["uneven_linking"]));

    let by_device = converted_by("device");
    assert_eq!(action_and_warnings(&by_device), json!(["keep_running", []]));
}
