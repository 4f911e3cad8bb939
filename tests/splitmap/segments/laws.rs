//! Random histories and random questions, against a scan of the events that knows nothing of bitmaps.

mod check;

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{activate, assert_verified, client, correct, deliver};
use crate::support::{Backend, Server};

on_every_store!(
    any_slice_of_a_live_experiment_matches_a_naive_scan,
    any_slice_of_an_imported_experiment_matches_a_naive_scan
);

const ARMS: [&str; 2] = ["a", "b"];
const DAYS: [&str; 5] = [
    "2025-12-28",
    "2025-12-29",
    "2026-01-01",
    "2026-01-05",
    "2026-02-01",
];
const WEEKS: [&str; 5] = ["2025-W52", "2026-W01", "2026-W01", "2026-W02", "2026-W05"];
const KPIS: [&str; 3] = ["view", "cart", "buy"];
const ATTRIBUTES: [(&str, &[&str]); 2] = [
    ("country", &["SE", "NO", "DK"]),
    ("plan", &["free", "paid"]),
];
const CLIENTS: usize = 60;

type Values = [Option<&'static str>; 2];

#[derive(Clone)]
struct Row {
    /// Starts with `~` once erased.
    client: String,
    day: usize,
    event: Event,
}

#[derive(Clone, Copy)]
enum Event {
    Exposure(&'static str, Values),
    Conversion(&'static str, u32),
}

#[derive(Default)]
struct Chunk {
    versions: Vec<(Value, Vec<Row>)>,
    active: Option<usize>,
}

struct Person {
    client: String,
    arm: &'static str,
    day: usize,
    values: Values,
    /// KPI, day and value.
    conversions: Vec<(&'static str, usize, u32)>,
}

struct World {
    server: Server,
    random: StdRng,
    imported: bool,
    live: Vec<Row>,
    chunks: BTreeMap<&'static str, Chunk>,
    corrections: BTreeMap<(String, usize), Option<&'static str>>,
}

impl World {
    fn people(&self) -> Vec<Person> {
        let delivered = self
            .chunks
            .values()
            .filter_map(|chunk| Some(&chunk.versions[chunk.active?].1))
            .flatten();
        let rows: Vec<_> = self.live.iter().chain(delivered).collect();
        let person = |client: &String| {
            let own = || rows.iter().filter(|row| row.client == *client);
            let exposures = own().filter_map(|row| match row.event {
                Event::Exposure(arm, values) => Some((row.day, arm, values)),
                Event::Conversion(..) => None,
            });
            let (day, arm, values) = exposures.clone().min_by_key(|exposure| exposure.0)?;
            exposures
                .into_iter()
                .all(|other| other.1 == arm)
                .then_some(())?;
            let conversions = own().filter_map(|row| match row.event {
                Event::Conversion(kpi, value) if row.day >= day => Some((kpi, row.day, value)),
                _ => None,
            });
            let values = [0, 1].map(|at| {
                *self
                    .corrections
                    .get(&(client.clone(), at))
                    .unwrap_or(&values[at])
            });
            Some(Person {
                client: client.clone(),
                arm,
                day,
                values,
                conversions: conversions.collect(),
            })
        };
        rows.iter()
            .map(|row| &row.client)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(person)
            .collect()
    }

    fn value(&mut self, attribute: usize) -> Option<&'static str> {
        ATTRIBUTES[attribute]
            .1
            .choose(&mut self.random)
            .copied()
            .filter(|_| self.random.random_bool(0.85))
    }

    fn someone(&mut self) -> Option<String> {
        let mut people = self.people();
        people.retain(|person| !person.client.starts_with('~'));
        people
            .choose(&mut self.random)
            .map(|person| person.client.clone())
    }

    /// A few land in the other alternative than last time.
    fn exposure(&mut self, number: usize) -> Row {
        let arm = ARMS[(number + usize::from(self.random.random_bool(0.05))) % 2];
        let event = Event::Exposure(arm, [self.value(0), self.value(1)]);
        Row {
            client: format!("c{number}"),
            day: self.random.random_range(0..DAYS.len()),
            event,
        }
    }

    fn conversion(&mut self, kpi: &'static str) -> Row {
        let client = self.someone().filter(|_| !self.imported);
        let client = client.unwrap_or_else(|| format!("c{}", self.random.random_range(0..CLIENTS)));
        let event = Event::Conversion(kpi, self.random.random_range(2..100));
        Row {
            client,
            day: self.random.random_range(0..DAYS.len()),
            event,
        }
    }

    fn track(&mut self) {
        for _ in 0..10 {
            let number = self.random.random_range(0..CLIENTS);
            let row = self.exposure(number);
            self.send(row);
        }
        for kpi in KPIS.repeat(4) {
            let row = self.conversion(kpi);
            self.send(row);
        }
    }

    fn send(&mut self, row: Row) {
        let day = DAYS[row.day];
        match row.event {
            Event::Exposure(arm, values) => {
                let [country, plan] = values.map(Option::unwrap_or_default);
                let more = format!(
                    "&force={arm}&record_force=true&attr.country={country}&attr.plan={plan}"
                );
                self.server
                    .participate("x", &row.client, &format!("{more}&datetime={day}"));
                // A repeat may move the exposure to an earlier day, and changes nothing else.
                if let Some(first) = self
                    .live
                    .iter_mut()
                    .find(|first| first.client == row.client)
                {
                    first.day = first.day.min(row.day);
                    return;
                }
            }
            Event::Conversion(kpi, value) => {
                self.server.convert(
                    "x",
                    &row.client,
                    &format!("&kpi={kpi}&value={value}&datetime={day}"),
                );
            }
        }
        self.live.push(row);
    }

    fn deliver(&mut self, chunk: &'static str) {
        let (columns, header, rows): (_, _, Vec<_>) = if chunk.starts_with("people") {
            let mut numbers = Vec::from_iter(0..CLIENTS);
            numbers.shuffle(&mut self.random);
            let rows = numbers[..35]
                .iter()
                .map(|&number| self.exposure(number))
                .collect();
            (
                "alternative=arm&control=a&attribute=country&attribute=plan",
                "arm,country,plan",
                rows,
            )
        } else {
            let rows = KPIS
                .repeat(25)
                .into_iter()
                .map(|kpi| self.conversion(kpi))
                .collect();
            ("event=kpi&value=value", "kpi,value", rows)
        };
        let mut file = format!("id,day,{header}\n");
        for Row { client, day, event } in &rows {
            let cells = match event {
                Event::Exposure(arm, values) => {
                    format!("{arm},{}", values.map(Option::unwrap_or_default).join(","))
                }
                Event::Conversion(kpi, value) => format!("{kpi},{value}"),
            };
            file += &format!("{client},{},{cells}\n", DAYS[*day]);
        }
        let id = deliver(
            &self.server,
            chunk,
            &format!("client=id&time=day&{columns}"),
            &file,
        );
        let chunk = self.chunks.entry(chunk).or_default();
        chunk.active = Some(chunk.versions.len());
        chunk.versions.push((id, rows));
    }

    /// `orders-1` always has an active version, so that every KPI stays in the report.
    fn roll_back(&mut self, key: &'static str) {
        let Some(chunk) = self.chunks.get_mut(key) else {
            return;
        };
        let version = self.random.random_range(0..chunk.versions.len());
        chunk.active = Some(version).filter(|_| key == "orders-1" || self.random.random_bool(0.7));
        activate(
            &self.server,
            key,
            chunk
                .active
                .map_or(&Value::Null, |version| &chunk.versions[version].0),
        );
    }

    fn correct(&mut self) {
        for attribute in [0, 1, 0] {
            let (Some(client), value) = (self.someone(), self.value(attribute)) else {
                return;
            };
            let person = self
                .people()
                .into_iter()
                .find(|person| person.client == client)
                .unwrap();
            correct(
                &self.server,
                &client,
                json!({ATTRIBUTES[attribute].0: value}),
            )
            .ok();
            if person.values[attribute] != value {
                self.corrections.insert((client, attribute), value);
            }
        }
    }

    fn erase(&mut self, step: usize) {
        let Some(id) = self.someone() else { return };
        client(&self.server, "DELETE", &id);
        self.corrections.retain(|(client, _), _| *client != id);
        let delivered = self
            .chunks
            .values_mut()
            .flat_map(|chunk| &mut chunk.versions)
            .flat_map(|(_, rows)| rows);
        for row in self
            .live
            .iter_mut()
            .chain(delivered)
            .filter(|row| row.client == id)
        {
            row.client = format!("~{step}");
            if let Event::Exposure(_, values) = &mut row.event {
                *values = [None; 2];
            }
        }
    }
}

fn run(backend: Backend, imported: bool, seed: u64) {
    let mut world = World {
        server: Server::with(
            backend,
            &["--fold-ms", ["50", "3600000"][seed as usize % 2]],
            &[],
        ),
        random: StdRng::seed_from_u64(seed),
        imported,
        live: Vec::new(),
        chunks: BTreeMap::new(),
        corrections: BTreeMap::new(),
    };
    let chunks = &["orders-1", "orders-2", "people-1", "people-2"][..if imported { 4 } else { 2 }];
    for step in 0..24 {
        let chunk = *chunks.choose(&mut world.random).unwrap();
        match if step == 0 {
            0
        } else {
            world.random.random_range(0..7)
        } {
            0 if imported && step == 0 => ["people-1", "orders-1"]
                .into_iter()
                .for_each(|chunk| world.deliver(chunk)),
            0 | 1 if !imported => world.track(),
            0..=2 => world.deliver(chunk),
            3 => world.roll_back(chunk),
            4 | 5 => world.correct(),
            _ => world.erase(step),
        }
        world.check();
    }
    assert_verified(&world.server);
}

fn any_slice_of_a_live_experiment_matches_a_naive_scan(backend: Backend) {
    (0..2).for_each(|seed| run(backend, false, seed));
}

fn any_slice_of_an_imported_experiment_matches_a_naive_scan(backend: Backend) {
    (2..4).for_each(|seed| run(backend, true, seed));
}
