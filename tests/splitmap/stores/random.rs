//! One seeded sequence of operations, which must give the same results on every store.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;

const STRINGS: [&str; 3] = ["p:a:2026", "p:a:2026-01", "s:p:a:2026"];
const LISTS: [&str; 3] = ["f:live:p:undated", "c:a:vals:all", "s:c:a:vals:all"];
const HASHES: [&str; 2] = ["i:plan", "s:i:plan"];
const WORDS: [&str; 4] = ["a", "ab", "b", "å"];

#[test]
fn redis_answers_as_the_embedded_store_does() {
    Backend::Redis.run(answers_as_the_embedded_store_does);
}

#[test]
fn a_cluster_answers_as_the_embedded_store_does() {
    Backend::Cluster.run(answers_as_the_embedded_store_does);
}

fn answers_as_the_embedded_store_does(backend: Backend) {
    for seed in 0..3 {
        let mut embedded = Player::new(Backend::Embedded, seed);
        let mut other = Player::new(backend, seed);
        for turn in 0..300 {
            assert_eq!(other.play(), embedded.play(), "seed {seed}, turn {turn}");
            assert_eq!(
                other.contents(),
                embedded.contents(),
                "seed {seed}, after turn {turn}"
            );
        }
    }
}

/// Draws operations, and makes them on one store. Revisions and versions come from a few small
/// numbers, so that a guard often holds and often does not.
struct Player {
    x: Subject,
    random: StdRng,
    lease: Option<LeaseId>,
    imported: u32,
}

impl Player {
    fn new(backend: Backend, seed: u64) -> Self {
        Self {
            x: Subject::new(backend),
            random: StdRng::seed_from_u64(seed),
            lease: None,
            imported: 0,
        }
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *items.choose(&mut self.random).unwrap()
    }

    fn number(&mut self) -> u64 {
        self.random.random_range(1..=2)
    }

    fn sometimes<T>(&mut self, value: T) -> Option<T> {
        self.random.random_bool(0.2).then_some(value)
    }

    /// Makes one operation, and tells what it was and what it gave.
    fn play(&mut self) -> String {
        // However slow the machine is, the lease does not expire.
        self.x.write(vec![Write::Lease(self.lease)]);
        match self.random.random_range(0..20) {
            0..6 => self.append(),
            6..14 => self.commit(),
            14..16 => self.change_lease(),
            16..18 => self.purge(),
            _ => self.change_document(),
        }
    }

    fn append(&mut self) -> String {
        let steps = (0..self.random.random_range(1..8))
            .map(|_| self.step())
            .collect();
        let current = self.x.snapshot().experiment.revision;
        let revision = self.sometimes(id(1)).unwrap_or(current);
        let batch = Batch {
            revision,
            ..self.x.batch(steps)
        };
        let appended = self.x.send(&batch);
        let again = self.sometimes(()).map(|()| self.x.send(&batch));
        format!("{:?} gave {appended:?}, then {again:?}", batch.steps)
    }

    fn step(&mut self) -> Step {
        let client = format!("c{}", self.random.random_range(0..12));
        let action = match self.random.random_range(0..6) {
            0..3 => StepAction::Arrive {
                sticky: self.pick(&[A, B, Sticky::Excluded]),
                readmit: self.random.random(),
            },
            3 => StepAction::Convert { event: None },
            4 => StepAction::Convert {
                event: Some(event(self.number())),
            },
            _ => self.pick(&[
                StepAction::Look,
                StepAction::Link,
                StepAction::Convert {
                    event: Some(event(1)),
                },
            ]),
        };
        let anonymous = format!("c{}", self.random.random_range(0..24));
        match self.sometimes(anonymous).filter(|other| *other != client) {
            Some(anonymous) => paired(step(&client, action), &anonymous),
            None => step(&client, action),
        }
    }

    fn commit(&mut self) -> String {
        let number = self.number();
        let lease = self.pick(&[
            LeaseGuard::Free,
            LeaseGuard::Held(self.lease.unwrap_or(id(0))),
        ]);
        let guard = Guard {
            absent: false,
            unused: self.random.random_bool(0.05),
            makes_room: false,
            revision: self.sometimes(id(number)),
            version: self.sometimes(id(number)),
            lease: self.sometimes(lease),
        };
        let writes = self.writes();
        format!(
            "{guard:?} {writes:?} gave {}",
            self.x.commit(guard, writes.clone())
        )
    }

    fn writes(&mut self) -> Vec<Write> {
        let word = self.pick(&WORDS);
        let list = self.pick(&LISTS);
        let length = self.x.items(list, 0..u64::MAX).len() as u64;
        let snapshot = self.x.snapshot();
        let mark = event(self.number()).mark(self.random.random_range(0..6));
        match self.random.random_range(0..14) {
            0 => vec![Write::Experiment(
                Experiment {
                    revision: id(self.number()),
                    ..snapshot.experiment
                }
                .into(),
            )],
            1 => vec![Write::Manifest(id(self.number()), Manifest::default())],
            2 => vec![
                put(self.pick(&STRINGS), word),
                Write::Delete(key(self.pick(&STRINGS))),
            ],
            3 | 4 => vec![push(list, length, &[word, "z"])],
            5 if length > 0 => {
                vec![Write::Replace {
                    key: key(list),
                    at: self.random.random_range(0..length),
                    item: word.into(),
                }]
            }
            6 | 7 => vec![set_fields(
                self.pick(&HASHES),
                &[(word, self.pick(&["", "1", "2"])), ("z", "1")],
            )],
            8 => vec![Write::Members(Key::kpis(), bytes(&[word]))],
            9 => vec![Write::Delete(key(self.pick(&[list, HASHES[0], "e:kpis"])))],
            10 => vec![
                Write::Marks(vec![mark]),
                Write::Unmark(vec![event(1).mark(0)]),
            ],
            11 => {
                let oldest =
                    &snapshot.journal[..self.random.random_range(0..=snapshot.journal.len())];
                vec![Write::Trim {
                    entries: oldest.len() as u64,
                    bytes: oldest.concat().len() as u64,
                }]
            }
            12 => {
                self.imported += 1;
                let client = format!("imported {}", self.imported);
                let sticky = self.pick(&[A, Sticky::Unknown]);
                vec![
                    add_clients(snapshot.next_id, &[&client], sticky),
                    Write::NextId(snapshot.next_id + 1),
                ]
            }
            _ => {
                let forget = |client: &str| {
                    Some(Write::Forget(
                        client.parse().unwrap(),
                        self.x.client(client).filter(|found| !found.is_alias)?.id,
                    ))
                };
                let linked = Write::forget_aliases(["c3", "c4"].map(|id| id.parse().unwrap()));
                let own = ["c1", "c2", "c3"].into_iter().filter_map(forget);
                own.chain([linked]).collect()
            }
        }
    }

    fn change_lease(&mut self) -> String {
        let fresh = id(self.random.random());
        self.lease = self.pick(&[None, Some(fresh), Some(fresh)]);
        self.x.write(vec![Write::Lease(self.lease)]);
        if let Some(lease) = self.lease {
            // What a swap leaves staged is up to the store, until it is purged.
            assert!(self.x.commit(held(lease), vec![Write::Swap]));
            assert!(self.x.purge(lease, Purge::Staged));
        }
        format!("the lease is {:?}", self.lease)
    }

    fn purge(&mut self) -> String {
        let what = self.pick(&[
            Purge::Rollups,
            Purge::Staged,
            Purge::Journal,
            Purge::Clients,
            Purge::UncommittedClients,
        ]);
        let lease = self.sometimes(id(0)).or(self.lease).unwrap_or(id(0));
        format!("{what:?} gave {}", self.x.purge(lease, what))
    }

    fn change_document(&mut self) -> String {
        let name = self.pick(&WORDS);
        let version = self.number();
        let done = match self.pick(&[None, Some(1), Some(2)]) {
            Some(stored) if self.random.random() => self.x.delete_document(name, stored),
            replaces => self.x.put_document(name, version, replaces),
        };
        format!("the document {name} gave {done}")
    }

    /// Everything that can be read, a line for each part.
    fn contents(&self) -> Vec<String> {
        let x = &self.x;
        let snapshot = x.snapshot();
        let clients: Vec<ClientId> = (0..24)
            .map(|number| format!("c{number}").parse().unwrap())
            .collect();
        let marks: Vec<_> = (0..snapshot.next_id)
            .flat_map(|id| [event(1).mark(id), event(2).mark(id)])
            .collect();
        vec![
            format!("{snapshot:?}"),
            format!("{:?}", x.backlog().journal_bytes),
            format!(
                "{:?}",
                [Area::Facts, Area::Rollups, Area::Staged].map(|area| x.keys(area))
            ),
            format!("{:?}", STRINGS.map(|string| x.value(string))),
            format!("{:?}", LISTS.map(|list| x.items(list, 0..u64::MAX))),
            format!("{:?}", HASHES.map(|hash| x.scan(hash))),
            format!("{:?}", x.aliases()),
            format!("{:?}", x.members("e:kpis")),
            format!("{:?}", x.wait(x.store.clients(&x.name, &clients))),
            format!("{:?}", x.listed(0..u32::MAX)),
            format!("{:?}", x.marks(&marks)),
            format!("{:?}", x.documents(None, usize::MAX)),
        ]
    }
}
