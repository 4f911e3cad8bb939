//! The conformance suite: what the `Store` trait promises, asked of every store.

mod aliases;
mod appending;
mod documents;
mod guards;
mod large;
mod purges;
mod random;
mod writes;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use splitmap::storage::*;
use tokio::runtime::{Builder, Runtime};

use crate::support::{self, Backend};

const A: Sticky = Sticky::In(Arm(0));
const B: Sticky = Sticky::In(Arm(1));

/// An open store that holds one empty experiment, with calls that wait for their answers.
struct Subject {
    store: Arc<dyn Store>,
    name: ExperimentName,
    /// The experiment as it was created.
    experiment: Experiment,
    version: RollupVersion,
    writer: WriterId,
    sequence: Cell<u64>,
    runtime: Runtime,
    place: support::Store,
}

impl Subject {
    fn new(backend: Backend) -> Self {
        Self::at(support::Store::new(backend))
    }

    fn at(place: support::Store) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let location: Location = place.location.parse().unwrap();
        let options = Options {
            prefix: place.prefix.parse().unwrap(),
            durability: Durability::Second,
            must_exist: false,
        };
        let subject = Self {
            store: runtime.block_on(location.open(&options)).unwrap(),
            name: "x".parse().unwrap(),
            experiment: experiment("x"),
            version: id(1),
            writer: WriterId::random(),
            sequence: Cell::new(0),
            runtime,
            place,
        };
        assert!(subject.create(&subject.experiment));
        subject
    }

    #[track_caller]
    fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> T {
        self.runtime.block_on(call).unwrap()
    }

    fn create(&self, experiment: &Experiment) -> bool {
        let writes = vec![
            Write::Experiment(experiment.clone().into()),
            Write::Manifest(self.version, Manifest::default()),
        ];
        self.wait(self.store.commit(
            experiment.name(),
            Guard {
                absent: true,
                ..Guard::default()
            },
            writes,
        ))
    }

    fn commit(&self, guard: Guard, writes: Vec<Write>) -> bool {
        self.wait(self.store.commit(&self.name, guard, writes))
    }

    #[track_caller]
    fn write(&self, writes: Vec<Write>) {
        assert!(self.commit(Guard::default(), writes));
    }

    fn take_lease(&self) -> LeaseId {
        let lease = LeaseId::random();
        self.write(vec![Write::Lease(Some(lease))]);
        lease
    }

    fn purge(&self, lease: LeaseId, what: Purge) -> bool {
        self.wait(self.store.purge(&self.name, lease, what))
    }

    /// The writer's next batch.
    fn batch(&self, steps: Vec<Step>) -> Batch {
        self.sequence.set(self.sequence.get() + 1);
        Batch {
            writer: self.writer,
            sequence: self.sequence.get(),
            revision: self.experiment.revision,
            steps,
        }
    }

    fn send(&self, batch: &Batch) -> Appended {
        self.wait(self.store.append(&self.name, batch))
    }

    /// Gives each step's sticky byte, and whether it was recorded.
    #[track_caller]
    fn append(&self, steps: Vec<Step>) -> Vec<(Sticky, bool)> {
        match self.send(&self.batch(steps)) {
            Appended::Done(outcomes) => outcomes
                .iter()
                .map(|outcome| (outcome.sticky, outcome.recorded))
                .collect(),
            refused => panic!("the batch gave {refused:?}"),
        }
    }

    fn snapshot(&self) -> Snapshot {
        self.wait(self.store.snapshot(&self.name, u64::MAX))
            .unwrap()
    }

    fn backlog(&self) -> Backlog {
        self.wait(self.store.backlog(&self.name))
    }

    fn read(&self, read: Read) -> Vec<String> {
        let readout = self.wait(self.store.read(&self.name, vec![read]));
        readout.values.concat().into_iter().map(text).collect()
    }

    /// A string, which is empty if it is absent.
    fn value(&self, spelling: &str) -> String {
        self.read(Read::Value(key(spelling))).concat()
    }

    fn items(&self, spelling: &str, range: Range<u64>) -> Vec<String> {
        self.read(Read::Items(key(spelling), range))
    }

    fn members(&self, spelling: &str) -> Vec<String> {
        let mut members = self.read(Read::Members(key(spelling)));
        members.sort();
        members
    }

    /// A whole hash, page by page.
    fn scan(&self, spelling: &str) -> BTreeMap<String, String> {
        let mut fields = BTreeMap::new();
        let mut cursor = None;
        loop {
            let page = self.wait(self.store.scan(&self.name, &key(spelling), cursor));
            fields.extend(
                page.fields
                    .into_iter()
                    .map(|(field, value)| (text(field), text(value))),
            );
            cursor = page.next;
            if cursor.is_none() {
                return fields;
            }
        }
    }

    fn keys(&self, area: Area) -> Vec<String> {
        let keys = self.wait(self.store.keys(&self.name, area));
        keys.iter().map(|key| key.as_str().to_owned()).collect()
    }

    fn client(&self, client: &str) -> Option<Client> {
        self.wait(self.store.clients(&self.name, &[client.parse().unwrap()]))[0]
    }

    /// The clients in a range of internal ids, each written as `0 ada`.
    fn listed(&self, ids: Range<u32>) -> Vec<String> {
        let clients = self.wait(self.store.client_ids(&self.name, &[ids]));
        clients
            .iter()
            .map(|(id, client)| format!("{id} {client}"))
            .collect()
    }

    fn marks(&self, marks: &[EventMark]) -> Vec<bool> {
        self.wait(self.store.marks(&self.name, marks))
    }
}

/// An id of any kind that is the same in each run.
fn id<Id: std::str::FromStr<Err: std::fmt::Debug>>(number: u64) -> Id {
    format!("{number:016x}").parse().unwrap()
}

fn experiment(name: &str) -> Experiment {
    let alternatives = vec!["a".parse().unwrap(), "b".parse().unwrap()];
    let definition = Definition::new(name.parse().unwrap(), alternatives, Zone::default());
    Experiment {
        etag: id(1),
        revision: id(1),
        ..Experiment::new(definition, Origin::Live, Timestamp::from_epoch(0))
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn bytes(items: &[&str]) -> Vec<Vec<u8>> {
    items.iter().map(|item| item.as_bytes().to_vec()).collect()
}

fn key(spelling: &str) -> Key {
    Key::from_spelling(spelling)
}

fn put(spelling: &str, value: &str) -> Write {
    Write::Put(key(spelling), value.into())
}

fn push(spelling: &str, at: u64, items: &[&str]) -> Write {
    Write::Push {
        key: key(spelling),
        at,
        items: bytes(items),
    }
}

fn set_fields(spelling: &str, fields: &[(&str, &str)]) -> Write {
    Write::Fields(
        key(spelling),
        fields
            .iter()
            .map(|&(field, value)| (field.into(), value.into()))
            .collect(),
    )
}

/// Adds clients with consecutive internal ids.
fn add_clients(first: u32, clients: &[&str], sticky: Sticky) -> Write {
    let numbered = clients.iter().zip(first..);
    Write::Clients(
        numbered
            .map(|(client, id)| (client.parse().unwrap(), Client::new(id, sticky)))
            .collect(),
    )
}

fn held(lease: LeaseId) -> Guard {
    Guard {
        lease: Some(LeaseGuard::Held(lease)),
        ..Guard::default()
    }
}

fn event(number: u64) -> EventHash {
    EventHash(number.try_into().unwrap())
}

/// A step whose record is the client's id.
fn step(client: &str, action: StepAction) -> Step {
    Step {
        client: client.parse().unwrap(),
        anonymous: None,
        action,
        record: client.into(),
    }
}

fn arrive(client: &str, sticky: Sticky) -> Step {
    step(
        client,
        StepAction::Arrive {
            sticky,
            readmit: false,
        },
    )
}

/// The step, with an anonymous id.
fn paired(step: Step, anonymous: &str) -> Step {
    Step {
        anonymous: Some(anonymous.parse().unwrap()),
        ..step
    }
}

fn convert(client: &str, event: Option<EventHash>) -> Step {
    step(client, StepAction::Convert { event })
}
