//! A simulated shop with logins, second devices, shared devices and webhooks that come early.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{create, figures, kpi, send};
use crate::segments::each;
use crate::support::{Backend, Server};

/// What the two alternatives do to a visitor.
struct Shop {
    visitors: usize,
    buys: [f64; 2],
    logs_in: [f64; 2],
    /// Otherwise a payment webhook tells of them, and it knows only the user id.
    tracks_orders_by_device: bool,
}

fn at(day: u32) -> String {
    format!("2025-03-{day:02}T12:00:00Z")
}

fn exposure(id: &str, day: u32) -> Value {
    json!({
        "type": "participate", "experiment": "x", "alternatives": ["a", "b"],
        "client_id": id, "datetime": at(day),
    })
}

fn login(user: &str, device: &str, day: u32) -> Value {
    json!({
        "type": "track", "event": "login", "client_id": user, "anonymous_id": device,
        "datetime": at(day),
    })
}

fn order(id: &str, number: usize, day: u32) -> Value {
    json!({
        "type": "track", "event": "buy", "client_id": id, "event_id": format!("{number}-{day}"),
        "datetime": at(day),
    })
}

impl Shop {
    /// Gives the report, and for each alternative its true numbers of people and of buyers.
    fn run(&self) -> (Value, [(u64, u64); 2]) {
        let server = Server::start(Backend::Embedded);
        create(&server, "x", json!({"buy": {}}));
        let random = &mut StdRng::seed_from_u64(16);
        let phone = |number| format!("phone-{number}");
        let first_visits: Vec<_> = (0..self.visitors)
            .map(|number| exposure(&phone(number), 10))
            .collect();
        let answers = send(&server, &first_visits, &[]);

        let mut truth = [(0, 0); 2];
        let mut orders = Vec::new();
        let mut visits = Vec::new();
        let mut logins = Vec::new();
        for (number, answer) in answers.iter().enumerate() {
            let arm = usize::from(answer["alternative"]["name"] == "b");
            let user = format!("user-{number}");
            let buyer = if self.tracks_orders_by_device {
                phone(number)
            } else {
                user.clone()
            };
            let buys = random.random_bool(self.buys[arm]);
            truth[arm].0 += 1;
            truth[arm].1 += u64::from(buys);
            if buys {
                orders.extend([order(&buyer, number, 14), order(&buyer, number, 14)]);
            }
            if random.random_bool(0.2) {
                orders.push(order(&user, number, 2));
            }
            if !random.random_bool(self.logs_in[arm]) {
                continue;
            }
            logins.push(login(&user, &phone(number), 11));
            if random.random_bool(0.3) {
                let laptop = format!("laptop-{number}");
                visits.push(exposure(&laptop, 12));
                logins.push(login(&user, &laptop, 13));
            }
            // A guest logs in on the same phone and buys. They saw no alternative.
            if random.random_bool(0.05) {
                let guest = format!("guest-{number}");
                logins.push(login(&guest, &phone(number), 15));
                orders.push(order(&guest, number, 16));
            }
        }
        for events in [orders, visits, logins] {
            send(&server, &events, &[]);
        }
        (server.report("x", ""), truth)
    }
}

fn warnings(report: &Value) -> BTreeSet<String> {
    serde_json::from_value(each(&report["warnings"], "/code")).unwrap()
}

#[test]
fn a_true_lift_of_40_percent_is_found_with_each_person_counted_once() {
    let shop = Shop {
        visitors: 6000,
        buys: [0.2, 0.28],
        logs_in: [1.0, 1.0],
        tracks_orders_by_device: false,
    };
    let (report, truth) = shop.run();
    let expected = truth.map(|(people, buyers)| (people, buyers, 0.0));
    assert_eq!(figures(&report, "buy"), expected);
    assert!(report["saw_several"].as_u64().unwrap() > 700, "{report}");

    let versus = &kpi(&report, "buy")["alternatives"][1]["rate"]["versus_control"];
    let bound = |end: usize| versus["sequential"]["lift_interval"][end].as_f64().unwrap();
    assert!(bound(0) < 0.4 && 0.4 < bound(1), "{versus}");
    assert_eq!(report["recommendation"]["action"], "ship");
    assert_eq!(warnings(&report), BTreeSet::new());
}

#[test]
fn twice_the_logins_change_nothing_when_orders_are_tracked_by_device() {
    let shop = Shop {
        visitors: 4000,
        buys: [0.2, 0.2],
        logs_in: [0.4, 0.8],
        tracks_orders_by_device: true,
    };
    let (report, truth) = shop.run();
    let expected = truth.map(|(people, buyers)| (people, buyers, 0.0));
    assert_eq!(figures(&report, "buy"), expected);
    assert_eq!(report["recommendation"]["action"], "keep_running");
    assert_eq!(warnings(&report), BTreeSet::new());
}

#[test]
fn twice_the_logins_are_not_shipped_when_orders_are_known_only_by_user() {
    let shop = Shop {
        visitors: 4000,
        buys: [0.2, 0.2],
        logs_in: [0.4, 0.8],
        tracks_orders_by_device: false,
    };
    let (report, _) = shop.run();
    assert_eq!(warnings(&report), ["uneven_linking".into()].into());
    assert_eq!(report["recommendation"]["action"], "fix_setup");
    let message = report["recommendation"]["message"].as_str().unwrap();
    assert!(message.contains("only through those logins"), "{message}");
}

#[test]
fn a_true_lift_is_shipped_with_twice_the_logins_when_orders_are_tracked_by_device() {
    let shop = Shop {
        visitors: 4000,
        buys: [0.2, 0.3],
        logs_in: [0.4, 0.8],
        tracks_orders_by_device: true,
    };
    let (report, _) = shop.run();
    assert_eq!(report["recommendation"]["action"], "ship");
}
