//! Stored rollups against derived ones. Equal keys need not be equal bytes: a list's order and the last
//! digits of a sum depend on how events were split between folds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};
use xxhash_rust::xxh3::xxh3_64;

use super::{Fault, Finding, READS_AT_ONCE, damage};
use crate::analysis::derive::Derived;
use crate::model::experiment::Experiment;
use crate::service::backups::Backups;
use crate::service::blocking;
use crate::service::encoding::{all_writes, bitmap, parse_decimal, parse_moments};
use crate::service::error::Result;
use crate::store::{Area, Figure, Key, Read, Snapshot, StoreError, Write};
use crate::view::words::counted;

/// Of a cell's largest magnitude.
const TOLERANCE: f64 = 1e-9;
const ITEMS_A_READ: u64 = 50_000;

type Hash = BTreeMap<Vec<u8>, Vec<u8>>;
type Difference = Option<(Fault, String)>;

/// What a key must hold, which also says how to read and compare it.
enum Expected {
    Bitmap(Vec<u8>),
    Figure {
        figure: Figure,
        text: Vec<u8>,
        largest: f64,
    },
    Magnitudes(Multiset),
    Hash(Hash),
    Set(BTreeSet<Vec<u8>>),
}

/// Tells multisets of numbers apart without holding them.
#[derive(Default, PartialEq)]
struct Multiset {
    count: u64,
    digest: u64,
}

impl Multiset {
    /// `None` if an item is not a number.
    fn add(&mut self, items: &[Vec<u8>]) -> Option<()> {
        for item in items {
            self.count += 1;
            self.digest = self
                .digest
                .wrapping_add(xxh3_64(&parse_decimal(item)?.to_le_bytes()));
        }
        Some(())
    }
}

/// Every rollup that is not what the snapshot's facts give, by key.
pub async fn rollups(backups: &Backups, snapshot: &Snapshot) -> Result<Vec<Finding>> {
    let experiment = snapshot.experiment.clone();
    let name = snapshot.experiment.name();
    let derived = backups
        .reader
        .derive(&experiment, &snapshot.manifest)
        .await?;
    let expected = blocking(move || expectations(&experiment, derived)).await;
    let finding = |key: &Key, (fault, detail)| Finding {
        key: key.spell(name, false),
        fault,
        detail,
        repaired: false,
    };

    let compared = stream::iter(&expected).map(async |(key, expected)| {
        match (Stored {
            backups,
            snapshot,
            key,
        })
        .compare(expected)
        .await
        {
            Ok(difference) => Ok(difference.map(|difference| finding(key, difference))),
            Err(error) => damage(error).map(Some),
        }
    });
    let mut findings: Vec<_> = compared.buffered(READS_AT_ONCE).try_collect().await?;
    let stored = backups.store.keys(name, Area::Rollups).await?;
    let surplus = stored.iter().filter(|key| !expected.contains_key(key));
    findings
        .extend(surplus.map(|key| Some(finding(key, (Fault::Surplus, "no fact gives it".into())))));
    Ok(findings.into_iter().flatten().collect())
}

fn expectations(experiment: &Experiment, derived: Derived) -> BTreeMap<Key, Expected> {
    let mut figures = HashMap::new();
    for appended in &derived.folded.appended {
        let largest = appended
            .values
            .iter()
            .fold(0.0, |largest: f64, value| largest.max(value.abs()));
        for figure in [Figure::Sum, Figure::Stddev, Figure::Moments] {
            let key = Key::figure(experiment, appended.kpi, appended.cell, figure);
            let (_, so_far) = figures.entry(key).or_insert((figure, 0.0));
            *so_far = largest.max(*so_far);
        }
    }
    // Redis goes on listing a hash whose last field was removed.
    let indexes = experiment
        .observed
        .attributes
        .iter()
        .filter_map(|name| experiment.observed.attribute_id(name));
    let mut expected: BTreeMap<_, _> = indexes
        .map(|attribute| {
            (
                Key::index(experiment, attribute),
                Expected::Hash(Hash::new()),
            )
        })
        .collect();
    expected.insert(Key::delivered(), Expected::Hash(Hash::new()));
    for write in all_writes(experiment, derived) {
        match write {
            Write::Put(key, bytes) => {
                let value = match figures.get(&key) {
                    Some(&(figure, largest)) => Expected::Figure {
                        figure,
                        text: bytes,
                        largest,
                    },
                    None => Expected::Bitmap(bytes),
                };
                expected.insert(key, value);
            }
            Write::Members(key, members) => {
                drop(expected.insert(key, Expected::Set(members.into_iter().collect())))
            }
            Write::Push { key, items, .. } => {
                if let Expected::Magnitudes(all) = expected
                    .entry(key)
                    .or_insert(Expected::Magnitudes(Multiset::default()))
                {
                    all.add(&items);
                }
            }
            Write::Fields(key, fields) => {
                if let Expected::Hash(all) =
                    expected.entry(key).or_insert(Expected::Hash(Hash::new()))
                {
                    all.extend(fields.into_iter().filter(|(_, value)| !value.is_empty()));
                }
            }
            _ => {}
        }
    }
    expected
}

/// One key in the store.
struct Stored<'a> {
    backups: &'a Backups,
    snapshot: &'a Snapshot,
    key: &'a Key,
}

fn missing() -> Difference {
    Some((Fault::Missing, "the facts give it".into()))
}

fn differs(found: impl ToString, expected: impl ToString) -> Difference {
    let found = found.to_string();
    let expected = expected.to_string();
    let other = if found == expected {
        ", but not the same ones"
    } else {
        ""
    };
    Some((
        Fault::Differs,
        format!("it holds {found}, and the facts give {expected}{other}"),
    ))
}

impl Stored<'_> {
    async fn read(&self, read: Read) -> Result<Vec<Vec<u8>>> {
        Ok(self
            .backups
            .reader
            .read_at(self.snapshot, vec![read])
            .await?
            .pop()
            .unwrap_or_default())
    }

    async fn value(&self) -> Result<Option<Vec<u8>>> {
        Ok(self
            .read(Read::Value(self.key.clone()))
            .await?
            .pop()
            .filter(|bytes| !bytes.is_empty()))
    }

    fn damaged(&self, cause: &str) -> StoreError {
        StoreError::damaged(self.snapshot.experiment.name(), self.key, cause)
    }

    async fn compare(&self, expected: &Expected) -> Result<Difference> {
        match expected {
            Expected::Bitmap(bytes) => match self.value().await? {
                Some(found) => self.bitmaps(&found, bytes),
                None => Ok(missing()),
            },
            Expected::Figure {
                figure,
                text,
                largest,
            } => match self.value().await? {
                Some(found) => self.figures(*figure, &found, text, *largest),
                None => Ok(missing()),
            },
            Expected::Magnitudes(magnitudes) => self.magnitudes(magnitudes).await,
            Expected::Hash(fields) => self.hash(fields).await,
            Expected::Set(members) => {
                let found: BTreeSet<_> = self
                    .read(Read::Members(self.key.clone()))
                    .await?
                    .into_iter()
                    .collect();
                let listed = |names: &BTreeSet<Vec<u8>>| {
                    format!(
                        "{:?}",
                        names
                            .iter()
                            .map(|name| String::from_utf8_lossy(name))
                            .collect::<Vec<_>>()
                    )
                };
                Ok(match found {
                    found if found == *members => None,
                    found if found.is_empty() => missing(),
                    found => differs(listed(&found), listed(members)),
                })
            }
        }
    }

    fn bitmaps(&self, found: &[u8], expected: &[u8]) -> Result<Difference> {
        if found == expected {
            return Ok(None);
        }
        let ids = |bytes| bitmap(&self.snapshot.experiment, self.key, bytes);
        let found = ids(found)?;
        let expected = ids(expected)?;
        Ok(differs(
            counted(found.len(), "client"),
            counted(expected.len(), "client"),
        )
        .filter(|_| found != expected))
    }

    fn figures(
        &self,
        figure: Figure,
        found: &[u8],
        expected: &[u8],
        largest: f64,
    ) -> Result<Difference> {
        let numbers = |text| {
            let numbers = match figure {
                Figure::Moments => parse_moments(text).map(|moments| {
                    (
                        moments.count,
                        [moments.sum(), moments.mean, moments.stddev().unwrap_or(0.0)],
                    )
                }),
                _ => parse_decimal(text).map(|number| (0, [number; 3])),
            };
            numbers.ok_or_else(|| self.damaged("it does not hold the numbers that it should"))
        };
        // The last digit of a sum of many millions of magnitudes is itself beyond the tolerance.
        let close = |(found, expected): (f64, f64)| {
            (found - expected).abs() <= TOLERANCE * largest + 4.0 * f64::EPSILON * expected.abs()
        };
        let ((found_count, these), (expected_count, those)) = (numbers(found)?, numbers(expected)?);
        let equal = found_count == expected_count && these.into_iter().zip(those).all(close);
        Ok(differs(
            String::from_utf8_lossy(found),
            String::from_utf8_lossy(expected),
        )
        .filter(|_| !equal))
    }

    async fn magnitudes(&self, expected: &Multiset) -> Result<Difference> {
        let mut found = Multiset::default();
        loop {
            let items = self
                .read(Read::Items(
                    self.key.clone(),
                    found.count..found.count + ITEMS_A_READ,
                ))
                .await?;
            found
                .add(&items)
                .ok_or_else(|| self.damaged("an item is not a number"))?;
            if (items.len() as u64) < ITEMS_A_READ {
                break;
            }
        }
        Ok(match found.count {
            0 => missing(),
            _ if found == *expected => None,
            count => differs(
                counted(count, "magnitude"),
                counted(expected.count, "magnitude"),
            ),
        })
    }

    async fn hash(&self, expected: &Hash) -> Result<Difference> {
        let mut found = Hash::new();
        let mut cursor = None;
        loop {
            let page = self
                .backups
                .store
                .scan(self.snapshot.experiment.name(), self.key, cursor)
                .await?;
            found.extend(page.fields);
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        if found.is_empty() && !expected.is_empty() {
            return Ok(missing());
        }
        if !found.keys().eq(expected.keys()) {
            return Ok(differs(
                counted(found.len() as u64, "field"),
                counted(expected.len() as u64, "field"),
            ));
        }
        for ((field, found), expected) in found.iter().zip(expected.values()) {
            if let Some((fault, detail)) = self.bitmaps(found, expected)? {
                return Ok(Some((
                    fault,
                    format!("for {:?} {detail}", String::from_utf8_lossy(field)),
                )));
            }
        }
        Ok(None)
    }
}
