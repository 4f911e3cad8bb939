//! The log as a library, against a plain list of what was acknowledged.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use splitmap::event_log::*;
use splitmap::storage::{
    Durability, Key, Location, Options, Read, Store, Stream, StreamBatch, Timestamp, WriterId,
};

use crate::support::{self, Backend};

on_every_store!(
    two_nodes_read_what_was_acknowledged_whatever_is_folded_or_erased,
    a_batch_that_is_sent_again_is_stored_once,
    compaction_joins_the_blocks_of_past_days_and_keeps_their_rows,
);

const START: i64 = 1_767_225_600;
const DAY: i64 = 86_400;
const NAMES: [&str; 3] = ["buy", "Order Completed", "_default"];

pub fn with_store<F: Future>(
    place: &support::Store,
    test: impl FnOnce(Arc<dyn Store>) -> F,
) -> F::Output {
    let location: Location = place.location.parse().unwrap();
    let options = Options {
        prefix: place.prefix.parse().unwrap(),
        durability: Durability::Second,
        must_exist: false,
    };
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
    runtime.block_on(async { test(location.open(&options).await.unwrap()).await })
}

pub fn node(store: &Arc<dyn Store>) -> Log {
    Log::new(store.clone(), Journals::new(store.clone()))
}

fn login(anonymous: &str, user: &str) -> Login {
    Login {
        anonymous: anonymous.parse().unwrap(),
        user: user.parse().unwrap(),
    }
}

fn random_event(random: &mut StdRng) -> TrackedEvent {
    let time = Timestamp::from_epoch(START + random.random_range(0..4 * DAY));
    let kinds = [
        EventTime::Clocked,
        EventTime::Given,
        EventTime::Local,
        EventTime::Date,
    ];
    let plan = ["free", "pro", &"é".repeat(128)]
        .choose(random)
        .unwrap()
        .parse()
        .unwrap();
    let client = random.random_range(0..8);
    TrackedEvent {
        client: format!("user{client}").parse().unwrap(),
        anonymous: (random.random_bool(0.2)).then(|| format!("device{client}").parse().unwrap()),
        name: NAMES.choose(random).unwrap().parse().unwrap(),
        time: kinds.choose(random).unwrap()(time),
        value: random
            .random_bool(0.5)
            .then(|| random.random_range(-9.0..99.0)),
        id: random.random_bool(0.5).then(|| "order".parse().unwrap()),
        properties: Vec::from_iter(
            random
                .random_bool(0.7)
                .then(|| ("plan".parse().unwrap(), plan)),
        ),
        public: random.random(),
        everywhere: random.random_bool(0.02),
    }
}

fn sorted<T: std::fmt::Debug>(items: impl Iterator<Item = T>) -> Vec<String> {
    let mut items: Vec<_> = items.map(|item| format!("{item:?}")).collect();
    items.sort();
    items
}

/// Each pair's earliest time, which is all that a link means.
fn earliest<'a>(links: impl Iterator<Item = &'a Link>) -> Vec<(PersonKey, PersonKey, EventTime)> {
    let mut links: Vec<_> = links
        .map(|link| (link.anonymous, link.user, link.at))
        .collect();
    links.sort();
    links.dedup_by_key(|&mut (anonymous, user, _)| (anonymous, user));
    links
}

async fn check(log: Log, events: Vec<LoggedEvent>, links: Vec<Link>, from: Timestamp) {
    let state = log.state().await.unwrap();
    let is_recent = |row: &&EventRow| row.time.timestamp() >= from;
    for name in NAMES {
        let named = || events.iter().filter(|event| &*event.name == name);
        let whole = Feed::whole(name.parse().unwrap());
        let found = log.events(&state, &whole, from).await.unwrap();
        let expected = named().map(|event| &event.row).filter(is_recent);
        assert_eq!(sorted(found.iter().filter(is_recent)), sorted(expected));
        assert_eq!(
            state.events_version(&whole.event) == 0,
            named().count() == 0
        );
        if named().any(|event| event.row.everywhere && is_recent(&&event.row)) {
            assert!(state.names_for_all(from).contains(&whole.event));
        }

        let filter = Some(serde_json::from_value(json!({"plan": ["pro"]})).unwrap());
        let found = log
            .events(&state, &Feed { filter, ..whole }, from)
            .await
            .unwrap();
        let pro = named().filter(|event| event.properties.iter().any(|(_, plan)| &**plan == "pro"));
        let expected = pro.map(|event| &event.row).filter(is_recent);
        assert_eq!(sorted(found.iter().filter(is_recent)), sorted(expected));
    }
    let found = log.links(&state, &mut Cursor::default()).await.unwrap();
    assert_eq!(earliest(found.iter()), earliest(links.iter()));
    let person = events[0].row.person;
    let own = events.iter().filter(|event| event.row.person == person);
    assert_eq!(
        sorted(log.events_of(&state, &[person]).await.unwrap().iter()),
        sorted(own)
    );
}

/// A reader of `buy` who takes only what is new.
#[derive(Default)]
struct Follower {
    cursor: Cursor,
    rows: Arc<Mutex<Vec<EventRow>>>,
}

impl Follower {
    async fn catch_up(&mut self, log: &Log) -> bool {
        let rows = self.rows.clone();
        let keep = move |new: Vec<EventRow>, _| rows.lock().unwrap().extend(new);
        let state = log.state().await.unwrap();
        let (feed, from) = (
            Feed::whole("buy".parse().unwrap()),
            Timestamp::from_epoch(0),
        );
        let followed = log.follow_events(&state, &feed, from, &mut self.cursor, keep);
        followed.await.is_ok()
    }
}

fn two_nodes_read_what_was_acknowledged_whatever_is_folded_or_erased(backend: Backend) {
    with_store(&support::Store::new(backend), async |store| {
        let mut random = StdRng::seed_from_u64(16);
        let mut nodes = [node(&store), node(&store)];
        assert!(nodes[0].state().await.unwrap().is_empty());
        let secrets = try_join_all(nodes.iter().map(Log::secret)).await.unwrap();
        assert_eq!(secrets[0], secrets[1]);
        let secret = &secrets[0];
        let mut events = Vec::new();
        let mut links = Vec::new();
        let mut follower = Follower::default();
        for round in 0..40 {
            let log = nodes.choose(&mut random).unwrap().clone();
            let batch: Vec<_> = (0..random.random_range(1..12))
                .map(|_| random_event(&mut random))
                .collect();
            try_join_all(batch.iter().map(|event| log.track(event.clone())))
                .await
                .unwrap();
            for event in batch {
                links.extend(event.login().map(|(login, at)| login.link(secret, at)));
                events.push(LoggedEvent {
                    row: event.row(secret),
                    name: event.name,
                    properties: event.properties,
                });
            }
            let step = random.random_range(0..10);
            match step {
                0..5 => {
                    for stream in Stream::all() {
                        log.fold(stream).await.unwrap();
                    }
                }
                7 => log
                    .compact(Timestamp::now().utc_day().unwrap())
                    .await
                    .unwrap(),
                5 => nodes[round % 2] = node(&store),
                6 => {
                    let old = events.choose(&mut random).unwrap().row.person;
                    let new = PersonKey(random.random());
                    log.erase(&[(old, new)].into_iter().collect())
                        .await
                        .unwrap();
                    try_join_all(nodes.iter().map(Log::refresh)).await.unwrap();
                    for event in events.iter_mut().filter(|event| event.row.person == old) {
                        event.row.person = new;
                        event.properties.clear();
                    }
                    for link in links.iter_mut().filter(|link| link.user == old) {
                        link.user = new;
                    }
                }
                _ => {}
            }
            let from = Timestamp::from_epoch(START + random.random_range(-DAY..3 * DAY));
            let reader = nodes.choose(&mut random).unwrap().clone();
            if !follower.catch_up(&reader).await {
                assert!(matches!(step, 6 | 7), "only a rewrite makes it start over");
                follower = Follower::default();
                assert!(follower.catch_up(&reader).await);
            }
            let bought = events.iter().filter(|event| &*event.name == "buy");
            assert_eq!(
                sorted(follower.rows.lock().unwrap().iter()),
                sorted(bought.map(|event| &event.row))
            );
            tokio::spawn(check(reader, events.clone(), links.clone(), from))
                .await
                .unwrap();
        }
        assert!(nodes[0].check().await.unwrap().unwrap().is_empty());
    });
}

fn a_batch_that_is_sent_again_is_stored_once(backend: Backend) {
    with_store(&support::Store::new(backend), async |store| {
        let mut batch = StreamBatch {
            writer: WriterId::random(),
            sequence: 7,
            entry: b"first".into(),
        };
        let mut existing = BTreeSet::new();
        node(&store)
            .link(login("device", "ada"), EventTime::Clocked(Timestamp::now()))
            .await
            .unwrap();
        for stream in Stream::all() {
            if store.append_to_stream(stream, &batch).await.unwrap() {
                existing.insert(stream);
            }
        }
        assert_eq!(existing.len(), 1);
        let stream = existing.pop_first().unwrap();
        for (sequence, entry) in [(7, "first"), (9, "second"), (8, "overtaken"), (9, "second")] {
            batch.sequence = sequence;
            batch.entry = entry.into();
            assert!(store.append_to_stream(stream, &batch).await.unwrap());
        }
        let piece = store.journal_piece(stream, 1).await.unwrap().unwrap();
        assert_eq!((piece.start, piece.end), (0, 3));
        assert_eq!(piece.entries, [&b"first"[..], b"second"]);
        assert_eq!(store.names().await.unwrap(), []);
    });
}

#[test]
fn a_link_is_stored_again_only_with_an_earlier_time_and_told_of_once() {
    with_store(&support::Store::new(Backend::Embedded), async |store| {
        let log = node(&store);
        let told = Arc::new(Mutex::new(Vec::new()));
        let listener = told.clone();
        log.on_new_link(move |login| listener.lock().unwrap().push(login.clone()));
        for second in [5, 5, 9, 2, 3] {
            let at = EventTime::Given(Timestamp::from_epoch(START + second));
            log.link(login("device", "ada"), at).await.unwrap();
            log.link(login("ada", "ada"), at).await.unwrap();
        }
        let links = log
            .links(&log.state().await.unwrap(), &mut Cursor::default())
            .await
            .unwrap();
        assert_eq!(
            sorted(links.iter().map(|link| link.at.timestamp().epoch() - START)),
            ["2", "5"]
        );
        assert_eq!(*told.lock().unwrap(), [login("device", "ada")]);
    });
}

#[test]
fn a_state_outlives_a_fold_but_not_an_erasure() {
    with_store(&support::Store::new(Backend::Embedded), async |store| {
        let log = node(&store);
        let link_and_fold = async |device| {
            log.link(
                login(device, "ada"),
                EventTime::Given(Timestamp::from_epoch(START)),
            )
            .await
            .unwrap();
            try_join_all(Stream::all().map(|stream| log.fold(stream)))
                .await
                .unwrap();
        };
        link_and_fold("phone").await;
        let state = log.state().await.unwrap();
        link_and_fold("laptop").await;
        assert_eq!(
            node(&store)
                .links(&state, &mut Cursor::default())
                .await
                .unwrap()
                .len(),
            1
        );

        let version = log.state().await.unwrap().links_version();
        let ada = log.secret().await.unwrap().key(&"ada".parse().unwrap());
        log.erase(&[(ada, PersonKey(1))].into_iter().collect())
            .await
            .unwrap();
        assert_ne!(log.state().await.unwrap().links_version(), version);
        assert_eq!(
            node(&store)
                .links(&state, &mut Cursor::default())
                .await
                .unwrap_err()
                .code(),
            "busy"
        );
    });
}

fn compaction_joins_the_blocks_of_past_days_and_keeps_their_rows(backend: Backend) {
    with_store(&support::Store::new(backend), async |store| {
        let log = node(&store);
        let first_day = EventTime::Given(Timestamp::from_epoch(START));
        let second_day = EventTime::Given(Timestamp::from_epoch(START + DAY));
        let add = async |number| {
            let first = log.link(login(&format!("phone{number}"), "ada"), first_day);
            let second = log.link(login(&format!("laptop{number}"), "ada"), second_day);
            try_join_all([first, second]).await.unwrap();
            try_join_all(Stream::all().map(|stream| log.fold(stream)))
                .await
                .unwrap();
        };
        let blocks = async |day: &str| {
            let mut count = 0;
            for stream in Stream::all() {
                let read = Read::Items(Key::from_spelling(format!("f:_links:{day}")), 0..100);
                count += store.read(&stream.name(), vec![read]).await.unwrap().values[0].len();
            }
            count
        };
        let links = async || {
            log.links(&log.state().await.unwrap(), &mut Cursor::default())
                .await
                .unwrap()
        };
        for number in 0..20 {
            add(number).await;
        }
        let before = sorted(links().await.iter());

        log.compact(second_day.timestamp().utc_day().unwrap())
            .await
            .unwrap();
        assert_eq!(
            (blocks("2026-01-01").await, blocks("2026-01-02").await),
            (1, 20)
        );
        assert_eq!(sorted(links().await.iter()), before);
        add(20).await;
        assert_eq!(links().await.len(), 42);
        assert!(log.check().await.unwrap().unwrap().is_empty());
    });
}
