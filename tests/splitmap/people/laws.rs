//! Random exposures, events, links and retries in random order, against a model that only scans lists.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{create, edit, figures, send};
use crate::segments::{assert_verified, restored};
use crate::support::keys::Dump;
use crate::support::{Backend, Server};

on_every_store!(every_report_equals_a_naive_models);

const USERS: usize = 25;
/// 1 March 2025. Everything dated happens in the ten days from then.
const START: i64 = 1_740_787_200;
const SPAN: i64 = 10 * 86_400;
/// The time of what a public caller sends, who cannot date it.
const NOW: i64 = i64::MAX;

#[derive(Clone)]
enum Call {
    Exposure { id: String, at: i64 },
    Event(Event),
    Link(Link),
}

#[derive(Clone)]
struct Event {
    id: String,
    at: i64,
    value: u32,
    order: Option<usize>,
    is_large: bool,
}

#[derive(Clone)]
struct Link {
    anonymous: String,
    user: String,
    at: i64,
}

impl Call {
    fn is_public(&self) -> bool {
        matches!(self, Self::Event(event) if event.at == NOW)
    }

    fn body(&self) -> Value {
        let time = |at| chrono::DateTime::from_timestamp(at, 0).map(|time| time.to_rfc3339());
        let mut body = match self {
            Self::Exposure { id, at } => json!({
                "type": "participate", "experiment": "x", "alternatives": ["a", "b"],
                "client_id": id, "datetime": time(*at),
            }),
            Self::Event(event) => json!({
                "type": "track", "event": "buy", "client_id": event.id, "value": event.value,
                "event_id": event.order.map(|order| format!("order-{order}")),
                "prop": {"size": if event.is_large { "L" } else { "S" }}, "datetime": time(event.at),
            }),
            Self::Link(link) => json!({
                "type": "track", "event": "login", "client_id": link.user,
                "anonymous_id": link.anonymous, "datetime": time(link.at),
            }),
        };
        body.as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        body
    }
}

/// All that was sent, with the alternative that each exposure was answered with.
#[derive(Default)]
struct Model {
    exposures: Vec<(i64, String, usize)>,
    events: Vec<Event>,
    links: Vec<Link>,
}

impl Model {
    fn person(&self, id: &str) -> String {
        let is_user = self.links.iter().any(|link| link.user == id);
        let own = self
            .links
            .iter()
            .filter(|link| link.anonymous == id && !is_user);
        let earliest = own.min_by_key(|link| link.at);
        earliest.map_or(id, |link| &link.user).into()
    }

    /// For each person, the time and alternative of every exposure, earliest first.
    fn people(&self) -> BTreeMap<String, BTreeSet<(i64, usize)>> {
        let mut people = BTreeMap::<_, BTreeSet<_>>::new();
        for (at, id, arm) in &self.exposures {
            people
                .entry(self.person(id))
                .or_default()
                .insert((*at, *arm));
        }
        people
    }

    fn figures(&self, counts: impl Fn(&Event, i64) -> bool) -> Vec<(u64, u64, f64)> {
        let mut arms = vec![(0, 0, 0.0); 2];
        for (person, exposures) in self.people() {
            let &(exposed, arm) = exposures.first().unwrap();
            let mut own: Vec<&Event> = self.events.iter().collect();
            own.retain(|event| self.person(&event.id) == person);
            // A public event is the latest, so this puts trusted ones first too.
            own.sort_by_key(|event| (event.at, std::cmp::Reverse(event.value)));
            let mut orders = BTreeSet::new();
            own.retain(|event| event.order.is_none_or(|order| orders.insert(order)));
            own.retain(|event| event.at >= exposed && counts(event, exposed));
            arms[arm].0 += 1;
            arms[arm].1 += u64::from(!own.is_empty());
            arms[arm].2 += own.iter().map(|event| f64::from(event.value)).sum::<f64>();
        }
        arms
    }

    #[track_caller]
    fn check(&self, server: &Server) {
        let report = server.report("x", "");
        assert_eq!(figures(&report, "buy"), self.figures(|_, _| true));
        let large = self.figures(|event, _| event.is_large);
        assert_eq!(figures(&report, "large"), large);
        let soon = self.figures(|event, exposed| event.at - exposed < 48 * 3600);
        assert_eq!(figures(&report, "soon"), soon);
        let saw_several = self.people().into_values().filter(|exposures| {
            let arms: BTreeSet<_> = exposures.iter().map(|&(_, arm)| arm).collect();
            arms.len() > 1
        });
        assert_eq!(report["saw_several"], saw_several.count());
    }

    /// An id that took its alternative through a link has no row, and its exposures are repeats of the
    /// participant's that it found. Whether a link had been carried over by then is a matter of timing,
    /// so the keys say. It makes no difference to a report until links are disputed.
    fn follow_aliases(&mut self, dump: &Dump) {
        let rows = &dump["e:x:users"];
        for place in 0..self.exposures.len() {
            let id = &self.exposures[place].1;
            if rows.contains_key(id.as_bytes()) {
                continue;
            }
            let alias = &dump["e:x:aliases"][id.as_bytes()];
            let row = u32::from_le_bytes(alias[..4].try_into().unwrap()).to_string();
            let (found, _) = rows.iter().find(|(_, own)| *own == row.as_bytes()).unwrap();
            let found = String::from_utf8(found.clone()).unwrap();
            assert_eq!(self.person(&found), self.person(id));
            self.exposures[place].1 = found;
        }
    }

    fn send(&mut self, server: &Server, calls: &[Call]) {
        for calls in calls.chunk_by(|call, next| call.is_public() == next.is_public()) {
            let forwarded = [("x-forwarded-for", "203.0.113.9")];
            let headers: &[_] = if calls[0].is_public() {
                &forwarded
            } else {
                &[]
            };
            let bodies: Vec<_> = calls.iter().map(Call::body).collect();
            for (call, result) in calls.iter().zip(send(server, &bodies, headers)) {
                match call.clone() {
                    Call::Exposure { id, at } => {
                        let arm = usize::from(result["alternative"]["name"] == "b");
                        self.exposures.push((at, id, arm));
                    }
                    Call::Event(event) => self.events.push(event),
                    Call::Link(link) => self.links.push(link),
                }
            }
        }
    }
}

/// Each user has two devices, and any of the three ids may be exposed, twice too, and may buy.
fn traffic(random: &mut StdRng) -> Vec<Call> {
    let mut calls = Vec::new();
    for user in 0..USERS {
        let ids = ["user", "phone", "laptop"].map(|kind| format!("{kind}-{user}"));
        for _ in 0..random.random_range(0..5) {
            let id = ids.choose(random).unwrap().clone();
            let at = START + random.random_range(0..SPAN);
            calls.push(Call::Exposure { id, at });
        }
        for _ in 0..random.random_range(0..7) {
            let order = random.random_bool(0.7).then(|| random.random_range(0..3));
            let is_public = random.random_bool(0.2);
            let event = Call::Event(Event {
                id: ids.choose(random).unwrap().clone(),
                at: if is_public {
                    NOW
                } else {
                    START + random.random_range(0..SPAN)
                },
                // The clock orders public repeats, and the model does not know it.
                value: if is_public {
                    1000
                } else {
                    random.random_range(1..100)
                },
                order,
                is_large: order.map_or(is_public, |order| order == 0),
            });
            let is_retried = order.is_some() && random.random_bool(0.3);
            calls.extend(std::iter::repeat_n(event, 1 + usize::from(is_retried)));
        }
        for device in &ids[1..] {
            for _ in 0..random.random_range(0..3) {
                calls.push(Call::Link(Link {
                    anonymous: device.clone(),
                    user: ids[0].clone(),
                    at: START + random.random_range(0..SPAN),
                }));
            }
        }
    }
    calls.shuffle(random);
    calls
}

/// Links that compete with the others: shared devices, and users who are named as anonymous. They come
/// after every exposure, since which alternative a client is answered with does depend on what came before.
fn disputed_links(random: &mut StdRng) -> Vec<Call> {
    let mut link = |number: usize| {
        let kind = ["phone", "user"][number % 2];
        Call::Link(Link {
            anonymous: format!("{kind}-{}", random.random_range(0..USERS / 2)),
            user: format!("user-{}", random.random_range(USERS / 2..USERS)),
            at: START + random.random_range(0..SPAN),
        })
    };
    (0..USERS / 2).map(&mut link).collect()
}

/// Sends the calls in batches to any node, with folds, restarts and new nodes, and checks after each.
fn play(mut calls: &[Call], model: &mut Model, nodes: &mut Vec<Server>, random: &mut StdRng) {
    while !calls.is_empty() {
        let size = random.random_range(1..=calls.len().min(25));
        let batch = calls.split_off(..size).unwrap();
        model.send(nodes.choose(random).unwrap(), batch);
        let node = random.random_range(0..nodes.len());
        match random.random_range(0..8) {
            // A node that died with a lease would hold up the others for ten seconds.
            0 if nodes[node].store.backend == Backend::Embedded => nodes[node].restart(),
            0 => nodes.push(Server::on(nodes[0].store.clone(), &[], &[])),
            1 | 2 => nodes[node].wait_for_fold(),
            _ => {}
        }
        model.check(nodes.choose(random).unwrap());
    }
}

fn every_report_equals_a_naive_models(backend: Backend) {
    for seed in 0..2 {
        let random = &mut StdRng::seed_from_u64(seed + 10 * backend as u64);
        let mut nodes = vec![Server::start(backend)];
        if backend != Backend::Embedded {
            nodes.push(Server::on(nodes[0].store.clone(), &[], &[]));
        }
        let kpis = json!({
            "buy": {},
            "large": {"event": "buy", "where": {"size": ["L"]}},
            "soon": {"event": "buy", "window_hours": 48},
        });
        create(&nodes[0], "x", kpis);

        let mut model = Model::default();
        play(&traffic(random), &mut model, &mut nodes, random);
        model.follow_aliases(&nodes[0].dump());
        play(&disputed_links(random), &mut model, &mut nodes, random);
        model.check(&restored(&nodes[0]));
        edit(&nodes[0], json!({"status": "archived"}));
        model.check(nodes.last().unwrap());
        assert_verified(&nodes[0]);
    }
}
