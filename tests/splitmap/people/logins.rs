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
fn twice_the_logins_are_not_shipped_when_conversions_come_by_user_id() {
    let by_user = converted_by("user");
    let report = by_user.report("x", "");
    assert_eq!(
        figures(&report, "buy"),
        [(1000, 120, 0.0), (1000, 240, 0.0)]
    );
    let held = json!(["fix_setup", ["uneven_linking"]]);
    assert_eq!(action_and_warnings(&by_user), held);
    edit(&by_user, json!({"status": "archived"}));
    assert_eq!(action_and_warnings(&by_user), held);

    let by_device = converted_by("device");
    assert_eq!(action_and_warnings(&by_device), json!(["keep_running", []]));
}

/// The hundred kinds of visitor in one alternative, as runs of them: how many, whether they log in, and
/// their events. An event is `NAME by user` or `NAME by device`.
type Visitors<'a> = &'a [(usize, bool, &'a [&'a str])];

const BY_USER: &[&str] = &["buy by user"];
const BY_DEVICE: &[&str] = &["buy by device"];

/// Each kind comes 20 times. `call` is `track` or `convert`.
fn visited(call: &str, kpis: Value, arms: [Visitors; 2]) -> Server {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", kpis);
    let mut events = Vec::new();
    for (arm, runs) in arms.into_iter().enumerate() {
        assert_eq!(runs.iter().map(|run| run.0).sum::<usize>(), 100);
        for (kind, &(share, logs_in, deeds)) in runs.iter().enumerate() {
            for number in 0..20 * share {
                let id = |of: &str| format!("{of}-{arm}-{kind}-{number}");
                events.push(exposure(&id("device"), arm, 10));
                if logs_in {
                    events.push(json!({
                        "type": "participate", "experiment": "x", "client_id": id("user"),
                        "anonymous_id": id("device"), "datetime": at(11),
                    }));
                }
                for (name, by) in deeds.iter().filter_map(|deed| deed.split_once(" by ")) {
                    let mut event = json!({"type": call, "client_id": id(by), "datetime": at(12)});
                    if call == "track" {
                        event["event"] = name.into();
                    } else {
                        event["experiment"] = "x".into();
                        event["kpi"] = name.into();
                    }
                    events.push(event);
                }
            }
        }
    }
    send(&server, &events, &[]);
    server
}

fn action(call: &str, kpis: Value, arms: [Visitors; 2]) -> Value {
    action_and_warnings(&visited(call, kpis, arms))[0].clone()
}

/// Two in ten buy, of whom only those are seen who log in: four in ten, or eight.
const FEW_LOGINS: Visitors = &[(8, true, BY_USER), (32, true, &[]), (60, false, &[])];
const MANY_LOGINS: Visitors = &[(16, true, BY_USER), (64, true, &[]), (20, false, &[])];

#[test]
fn orders_that_logins_reveal_decide_nothing_until_the_team_confirms_them() {
    let buy = || json!({"buy": {}});
    let server = visited("track", buy(), [FEW_LOGINS, MANY_LOGINS]);
    assert_eq!(action_and_warnings(&server)[0], "fix_setup");
    let page = server.dashboard.get("/experiments/x/").text();
    assert!(page.contains("actions/confirm?choice=buy"), "{page}");
    edit(
        &server,
        json!({"kpis": {"buy": {"tracking_checked": true}}}),
    );
    assert_eq!(action_and_warnings(&server)[0], "ship");

    let losing = action("track", buy(), [MANY_LOGINS, FEW_LOGINS]);
    assert_eq!(losing, "fix_setup");
    // A prompt in the cart wins few logins, but half of them are buyers'.
    let prompted: Visitors = &[(16, true, BY_USER), (40, true, &[]), (44, false, &[])];
    assert_eq!(action("track", buy(), [FEW_LOGINS, prompted]), "fix_setup");
}

#[test]
fn logins_do_not_hide_a_harm() {
    // The treatment wins sign-ups, and halves the buyers while twice as many of them are seen.
    let both: &[&str] = &["buy by user", "join by device"];
    let join: &[&str] = &["join by device"];
    let control: Visitors = &[(16, true, both), (24, true, join), (60, false, &[])];
    let treatment: Visitors = &[(16, true, both), (64, true, join), (20, false, &[])];
    for buy in [
        json!({"role": "guardrail"}),
        json!({"role": "guardrail", "margin": 0.3}),
    ] {
        let kpis = json!({"join": {"role": "primary"}, "buy": buy});
        assert_eq!(action("track", kpis, [control, treatment]), "fix_setup");
    }
}

#[test]
fn a_gain_that_logins_cannot_explain_is_shipped() {
    let buy = || json!({"buy": {}});
    // Every buyer logs in to pay, and so does a quarter of the others.
    let control: Visitors = &[(20, true, BY_USER), (20, true, &[]), (60, false, &[])];
    let treatment: Visitors = &[(32, true, BY_USER), (17, true, &[]), (51, false, &[])];
    for call in ["track", "convert"] {
        assert_eq!(action(call, buy(), [control, treatment]), "ship", "{call}");
    }

    // A few orders are known only by user id.
    let control: Visitors = &[
        (1, true, BY_USER),
        (39, true, &[]),
        (10, false, BY_DEVICE),
        (50, false, &[]),
    ];
    let treatment: Visitors = &[
        (2, true, BY_USER),
        (18, true, BY_DEVICE),
        (60, true, &[]),
        (2, false, BY_DEVICE),
        (18, false, &[]),
    ];
    assert_eq!(action("track", buy(), [control, treatment]), "ship");

    // All conversions come by device, though those who log in have more of them.
    let control: Visitors = &[
        (12, true, BY_DEVICE),
        (28, true, &[]),
        (6, false, BY_DEVICE),
        (54, false, &[]),
    ];
    let treatment: Visitors = &[
        (28, true, BY_DEVICE),
        (52, true, &[]),
        (2, false, BY_DEVICE),
        (18, false, &[]),
    ];
    assert_eq!(action("convert", buy(), [control, treatment]), "ship");
}

/// Orders are known by user id, and `b` only wins logins. Everyone comes at noon, without an offset.
#[test]
fn a_logins_time_is_read_in_the_experiments_zone() {
    for logged_in_at in ["2025-03-10T12:10:00", "2025-03-10"] {
        let server = Server::start(Backend::Embedded);
        let definition = json!({
            "name": "x", "alternatives": [{"name": "a"}, {"name": "b"}], "kpis": {"buy": {}},
            "timezone": "America/Los_Angeles",
        });
        server.api("POST", "/experiments", &definition).ok();
        let dated = |mut call: Value, time: &str| {
            call["datetime"] = time.into();
            call
        };
        let mut calls = Vec::new();
        for number in 0..2000 {
            let arm = number % 2;
            let (user, device) = (format!("user-{number}"), format!("device-{number}"));
            calls.push(dated(exposure(&device, arm, 10), "2025-03-10T12:00:00"));
            if number / 2 % 10 < [3, 6][arm] {
                calls.push(dated(login(&user, &device, 10), logged_in_at));
            }
            if number / 20 % 2 == 0 {
                calls.push(
                    json!({"type": "track", "event": "buy", "client_id": user, "datetime": at(11)}),
                );
            }
        }
        send(&server, &calls, &[]);
        let held = json!(["fix_setup", ["uneven_linking"]]);
        assert_eq!(action_and_warnings(&server), held, "{logged_in_at}");
    }
}

/// 200 accounts of 10, of which so many in each alternative log in as a whole. Half of all users order.
fn accounts_that_log_in(of_100: [usize; 2]) -> Value {
    let server = Server::start(Backend::Embedded);
    create(&server, "x", json!({"buy": {}}));
    edit(&server, json!({"unit": "account"}));
    let mut calls = Vec::new();
    for number in 0..2000 {
        let (account, member) = (number / 10, number % 10);
        let (user, device) = (format!("user-{number}"), format!("device-{number}"));
        let mut visit = exposure(&device, account % 2, 10);
        visit["attr"] = json!({"account": account});
        calls.push(visit);
        if account / 2 < of_100[account % 2] {
            calls.push(login(&user, &device, 11));
        }
        if member < 5 {
            calls.push(
                json!({"type": "track", "event": "buy", "client_id": user, "datetime": at(12)}),
            );
        }
    }
    send(&server, &calls, &[]);
    action_and_warnings(&server)[1].take()
}

/// By Fisher's test, 60 against 70 of 100 has p = 0.18, and 600 against 700 of 1,000 has p = 0.000003.
#[test]
fn an_account_whose_members_log_in_together_counts_once() {
    assert_eq!(accounts_that_log_in([60, 70]), json!([]));
    assert_eq!(accounts_that_log_in([40, 80]), json!(["uneven_linking"]));
}
