//! Random exposures, links and events in random steps, against a join that starts over and only scans lists.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::analysis::ledger::{Row, drop_repeated_events};
use crate::facts::journal::Event;
use crate::facts::manifest::Rank;
use crate::model::definition::Definition;
use crate::model::event::{Claim, EventTime};
use crate::model::experiment::Origin;
use crate::model::fact::{Arm, EventHash, Exposure, Fact, Revisit, Traits};
use crate::model::limits;
use crate::model::person::Link;
use crate::model::time::{Moment, WrittenTime, Zone};

const START: i64 = 1_740_830_400;
const KEYS: u64 = 24;

/// One of few, so that many tie, and over more days than a history has.
fn time(random: &mut StdRng) -> Timestamp {
    Timestamp::from_epoch(START + random.random_range(0..12) * 5 * DAY_SECONDS)
}

fn moment(time: Timestamp) -> Moment {
    Zone::default().locate(WrittenTime::Instant(time)).unwrap()
}

fn key(random: &mut StdRng) -> PersonKey {
    PersonKey(random.random_range(1..=KEYS))
}

/// The links that hold, by the rule as it is written.
fn holding(all: &[Link]) -> Vec<Link> {
    let mut links: Vec<Link> = all.to_vec();
    links.retain(|link| link.anonymous != link.user);
    let users: BTreeSet<_> = links.iter().map(|link| link.user).collect();
    links.retain(|link| !users.contains(&link.anonymous));
    links.sort_by_key(|link| (link.anonymous, link.at, link.user));
    links.dedup_by_key(|link| link.anonymous);
    links.sort_by_key(|link| (link.user, link.at, link.anonymous));
    let by_user = links.chunk_by(|link, next| link.user == next.user);
    let kept = by_user.flat_map(|own| own.iter().take(limits::ANONYMOUS_IDS));
    kept.copied().collect()
}

/// What matches say, in a form that compares.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    merged: BTreeSet<(u32, u32)>,
    linked_later: BTreeSet<u32>,
    for_all: bool,
    rows: Vec<String>,
    history: Vec<String>,
}

fn texts(rows: &[Row]) -> Vec<String> {
    let mut texts: Vec<_> = rows.iter().map(|row| format!("{row:?}")).collect();
    texts.sort();
    texts
}

struct World {
    experiment: Experiment,
    own: Ledger,
    keys: Vec<PersonKey>,
    /// The internal ids that have a key.
    ids: Vec<u32>,
    links: Vec<Link>,
    events: Vec<EventRow>,
    claims: Vec<Claim>,
    has_conversions: bool,
}

impl World {
    fn new(has_conversions: bool) -> Self {
        let names = vec!["a".parse().unwrap(), "b".parse().unwrap()];
        let definition = Definition::new("x".parse().unwrap(), names, Zone::default());
        let mut experiment =
            Experiment::new(definition, Origin::Live, Timestamp::from_epoch(START));
        let mut own = Ledger::default();
        if has_conversions {
            let name = "buy".parse().unwrap();
            experiment.admit_kpi(&name, true).unwrap();
            own.mention(experiment.observed.kpi_id(&name).into_iter().collect());
        }
        Self {
            experiment,
            own,
            keys: Vec::new(),
            ids: Vec::new(),
            links: Vec::new(),
            events: Vec::new(),
            claims: Vec::new(),
            has_conversions,
        }
    }

    /// New ids, far enough apart to fill several pages. Then exposures, which may move a seat, make it a
    /// conflict, or be in a journal that is lost again.
    fn expose_some(&mut self, random: &mut StdRng) {
        for _ in 0..random.random_range(0..3) {
            let key = key(random);
            if !self.keys.contains(&key) || random.random_bool(0.1) {
                let id = self.keys.len() + random.random_range(0..300);
                self.keys.resize(id, PersonKey::NONE);
                self.keys.push(key);
                self.ids.push(id as u32);
            }
        }
        let mut journal = Vec::new();
        for _ in 0..self.ids.len().min(3) {
            let id = self.ids[random.random_range(0..self.ids.len())];
            let moment = moment(time(random));
            let exposure = Exposure {
                id,
                arm: Arm(u8::from(random.random_bool(0.05))),
                moment,
                traits: Traits::default(),
            };
            match random.random_range(0..6) {
                0 => journal.push(Event::Exposure(exposure)),
                1 => journal.push(Event::Revisit(Arm(0), Revisit { id, moment })),
                _ => self.own.add(&Fact::Exposure(exposure), Rank::LIVE),
            }
        }
        self.own.settle(&journal);
    }

    fn track_some(&mut self, random: &mut StdRng) {
        for _ in 0..random.random_range(0..10) {
            let value =
                f64::from(random.random_range(1..9)) / [4.0, 3.0][random.random_range(0..2)];
            let event = NonZeroU64::new(random.random_range(0..4)).map(EventHash);
            let row = EventRow {
                person: key(random),
                time: EventTime::Given(time(random)),
                value: random.random_bool(0.7).then_some(value),
                event: event.filter(|_| random.random_bool(0.6)),
                public: random.random_bool(0.3),
                everywhere: random.random_bool(0.02),
            };
            let meets = random.random_bool(0.9);
            if row.event.is_some() && (!meets || random.random_bool(0.3)) {
                self.claims.push(Claim { row, meets });
            }
            if meets {
                self.events.push(row);
            }
        }
    }

    fn expected(&self) -> Outcome {
        let links = holding(&self.links);
        let link_of = |key| links.iter().find(|link| link.anonymous == key);
        let user_of = |key| link_of(key).map_or(key, |link| link.user);
        let mut outcome = Outcome::default();
        let mut all_rows = Vec::new();
        let mut all_history = Vec::new();
        for user in (1..=KEYS).map(PersonKey) {
            let mut exposures: Vec<_> = (self.ids.iter())
                .filter(|&&id| user_of(self.keys[id as usize]) == user)
                .filter_map(|&id| Some((self.own.participant(id)?.exposure, id)))
                .collect();
            exposures.sort();
            let Some((&(exposure, id), later)) = exposures.split_first() else {
                continue;
            };
            outcome
                .merged
                .extend(later.iter().map(|&(_, later)| (later, id)));
            let exposed = self.keys[id as usize];
            let is_later = |link: &Link| {
                let at = moment(link.at.timestamp());
                at > exposure || (at == exposure && exposed != user)
            };
            if links.iter().any(|link| link.user == user && is_later(link)) {
                outcome.linked_later.insert(id);
            }
            let row = |event: &EventRow| {
                let mut path = [event.person, exposed].into_iter().filter_map(link_of);
                let through_later_link = event.person != exposed && path.any(is_later);
                Row::tracked(
                    id,
                    moment(event.time.timestamp()),
                    event,
                    through_later_link,
                )
            };
            let is_refuted = |event: &EventRow| {
                let own = (self.claims.iter()).filter(|claim| {
                    user_of(claim.row.person) == user && claim.row.event == event.event
                });
                let first = own.min_by(|a, b| {
                    let by_row = row(&a.row).order(&row(&b.row));
                    by_row.then(a.meets.cmp(&b.meets))
                });
                first.is_some_and(|claim| !claim.meets)
            };
            let mut rows = Vec::new();
            let mut history = Vec::new();
            for event in self
                .events
                .iter()
                .filter(|event| user_of(event.person) == user)
            {
                let delay = row(event).delay(exposure).unwrap();
                outcome.for_all |= event.everywhere && delay >= 0;
                if delay < -28 * DAY_SECONDS || is_refuted(event) {
                    continue;
                }
                rows.push(row(event));
                if delay < 0 && !row(event).came_through_later_link() {
                    history.push(row(event));
                }
            }
            drop_repeated_events(&mut rows);
            drop_repeated_events(&mut history);
            rows.retain(|row| {
                !row.is_before(exposure) || (self.has_conversions && row.event.is_some())
            });
            all_rows.extend(rows);
            all_history.extend(history);
        }
        outcome.rows = texts(&all_rows);
        outcome.history = texts(&all_history);
        outcome
    }
}

/// A join, and how much of the world it has been given.
#[derive(Default)]
struct Follower {
    links: Links,
    persons: Persons,
    feed: Option<FeedJoin>,
    given: [usize; 3],
}

impl Follower {
    fn catch_up(&mut self, world: &World) -> Outcome {
        let lengths = [world.links.len(), world.events.len(), world.claims.len()];
        let [links, events, claims] = std::mem::replace(&mut self.given, lengths);
        let count = self.links.change_count();
        self.links.extend(&world.links[links..]);
        let identities = Identities {
            zone: &world.experiment.definition.timezone,
            own: &world.own,
            keys: &world.keys,
            links: &self.links,
        };
        let changes = (self.persons).update(identities, self.links.changed_since(count).unwrap());
        if let Some(feed) = &mut self.feed {
            feed.note(&changes, &world.keys);
        }
        let whole = Feed::whole("buy".parse().unwrap());
        let rules = Rules::new(&world.experiment, &world.own, whole);
        let (events, claims) = (&world.events[events..], &world.claims[claims..]);
        let placed = rules.place(&self.persons, &world.keys, events, claims);
        let feed = self.feed.get_or_insert_with(|| FeedJoin::new(rules));
        feed.add(&placed);
        feed.settle(&self.persons, identities);

        let found = feed.matches();
        Outcome {
            merged: self.persons.merged.clone().into_iter().collect(),
            linked_later: self.persons.linked_later.iter().collect(),
            for_all: found.for_all,
            rows: texts(&found.rows.unpacked()),
            history: texts(&found.history.unpacked()),
        }
    }
}

#[test]
fn a_join_that_follows_each_change_equals_one_that_starts_over() {
    for seed in 0..100 {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut world = World::new(seed % 2 == 0);
        let mut follower = Follower::default();
        for step in 0..25 {
            world.expose_some(random);
            world.track_some(random);
            if random.random_bool(0.5) {
                world.links.push(Link {
                    anonymous: key(random),
                    user: PersonKey(random.random_range(1..=KEYS / 4)),
                    at: EventTime::Given(time(random)),
                });
            }
            if random.random_bool(0.8) {
                let found = follower.catch_up(&world);
                assert_eq!(found, world.expected(), "seed {seed}, step {step}");
            }
        }
        let afresh = Follower::default().catch_up(&world);
        assert_eq!(afresh, world.expected(), "seed {seed}");
    }
}

#[test]
fn links_hold_alike_in_any_order_and_each_change_is_told() {
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        // Two users have more ids than they may keep, and lose some to each other and to being users.
        let mut all: Vec<Link> = (0..600)
            .map(|number| Link {
                anonymous: PersonKey(random.random_range(1..=300)),
                user: PersonKey(random.random_range(1..=if number < 580 { 2 } else { 300 })),
                at: EventTime::Given(time(random)),
            })
            .collect();
        all.shuffle(random);
        let mut links = Links::default();
        let mut before = Vec::new();
        for end in (10..=all.len()).step_by(10) {
            let count = links.change_count();
            links.extend(&all[end - 10..end]);
            let now = holding(&all[..end]);
            let changed = links.changed_since(count).unwrap().iter();
            let told: BTreeSet<_> = changed.flat_map(|&key| links.person(key)).collect();
            for key in (1..=300).map(PersonKey) {
                let of = |links: &[Link]| links.iter().copied().find(|link| link.anonymous == key);
                assert_eq!(links.of(key), of(&now), "seed {seed}");
                if of(&now) != of(&before) {
                    let users = of(&now)
                        .into_iter()
                        .chain(of(&before))
                        .map(|link| link.user);
                    assert!(
                        users.chain([key]).all(|key| told.contains(&key)),
                        "seed {seed}"
                    );
                }
            }
            before = now;
        }
    }
}
