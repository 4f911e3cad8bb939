//! Rollups and blocks of facts as stored values.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use roaring::RoaringBitmap;

use super::error::Result;
use crate::analysis::derive::Derived;
use crate::facts::block::Block;
use crate::facts::manifest::{Partitions, Source};
use crate::model::experiment::Experiment;
use crate::model::fact::{EventMark, KpiId};
use crate::rollup::difference::ListEdit;
use crate::rollup::fold::{Appended, Cell, Folded, Group, Rollups};
use crate::stats::moments::Moments;
use crate::store::{Figure, Key, StoreError, Write};

const ITEMS_A_WRITE: usize = 4096;

/// Lists the block in `partitions`, and gives the write that stores it.
pub fn block_write(
    experiment: &Experiment,
    source: Source,
    partitions: &mut Partitions,
    block: Block,
) -> Write {
    let at = partitions.append(&block);
    Write::Push {
        key: Key::facts(experiment, source, block.partition),
        at,
        items: vec![block.bytes],
    }
}

pub fn bitmap(experiment: &Experiment, key: &Key, bytes: &[u8]) -> Result<RoaringBitmap> {
    let damaged = |cause| {
        StoreError::damaged(
            experiment.name(),
            key,
            format!("not a roaring bitmap ({cause})"),
        )
    };
    Ok(RoaringBitmap::deserialize_from(bytes).map_err(damaged)?)
}

/// The portable serialisation, or nothing for an empty bitmap.
fn serialized(mut ids: RoaringBitmap) -> Vec<u8> {
    let mut bytes = Vec::new();
    if !ids.is_empty() {
        ids.optimize();
        bytes.reserve_exact(ids.serialized_size());
        ids.serialize_into(&mut bytes)
            .expect("a vector takes any write");
    }
    bytes
}

pub fn parse_moments(bytes: &[u8]) -> Option<Moments> {
    let mut words = str::from_utf8(bytes).ok()?.split(' ');
    let count = words.next()?.parse().ok()?;
    let mut number = || {
        words
            .next()?
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    };
    Some(Moments {
        count,
        mean: number()?,
        m2: number()?,
        sum_parts: (number()?, number()?),
    })
}

fn decimal(number: f64) -> Vec<u8> {
    number.to_string().into_bytes()
}

pub fn parse_decimal(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

/// What a fold changed. Lazy, since a rebuild's magnitudes take far more room as text.
pub fn writes(experiment: &Experiment, folded: Folded) -> impl Iterator<Item = Write> {
    let Folded {
        rollups: Rollups {
            mut groups,
            magnitudes,
        },
        changed,
        appended,
    } = folded;
    let mut bitmaps = Vec::new();
    let mut index = BTreeMap::<_, Vec<_>>::new();
    for group in changed {
        let bytes = serialized(groups.remove(&group).unwrap_or_default());
        match &group {
            Group::Segment(attribute, value) => index
                .entry(*attribute)
                .or_default()
                .push((value.as_bytes().to_vec(), bytes)),
            _ if bytes.is_empty() => bitmaps.push(Write::Delete(Key::group(experiment, &group))),
            _ => bitmaps.push(Write::Put(Key::group(experiment, &group), bytes)),
        }
    }
    let index = index.into_iter().flat_map(|(attribute, fields)| {
        hash(Key::index(experiment, attribute), fields.into_iter())
    });
    let figures = magnitudes
        .into_iter()
        .flat_map(|((kpi, cell), moments)| figures(experiment, kpi, cell, moments));
    bitmaps.into_iter().chain(index).chain(figures).chain(
        appended
            .into_iter()
            .flat_map(|appended| values(experiment, appended)),
    )
}

/// Every rollup of an experiment.
pub fn all_writes(experiment: &Experiment, derived: Derived) -> impl Iterator<Item = Write> {
    let delivered = mark_writes(derived.delivered.into_iter().map(|mark| (mark, true)));
    let rollups =
        writes(experiment, derived.folded).filter(|write| !matches!(write, Write::Delete(_)));
    rollups
        .chain(delivered)
        .chain(kpi_set(experiment, derived.kpis))
}

/// Takes the event marks of delivered rows, each with whether it is active.
pub fn mark_writes(
    marks: impl IntoIterator<Item = (EventMark, bool)>,
) -> impl Iterator<Item = Write> {
    let field = |(mark, is_active): (EventMark, bool)| {
        let value = if is_active { "1" } else { "" };
        (mark.into(), value.into())
    };
    hash(Key::delivered(), marks.into_iter().map(field))
}

/// Changes a cell's list of magnitudes, and the figures that follow from it.
pub fn list_writes(experiment: &Experiment, kpi: KpiId, cell: Cell, edit: ListEdit) -> Vec<Write> {
    let key = |figure| Key::figure(experiment, kpi, cell, figure);
    let Some(length) = NonZeroU64::new(edit.moments.count) else {
        let all = [Figure::Values, Figure::Moments, Figure::Sum, Figure::Stddev];
        return all.map(|figure| Write::Delete(key(figure))).into();
    };
    let mut writes = Vec::new();
    if length.get() < edit.length {
        let key = key(Figure::Values);
        writes.push(Write::Truncate { key, length });
    }
    writes.extend(edit.replaced.into_iter().map(|(at, value)| Write::Replace {
        key: key(Figure::Values),
        at,
        item: decimal(value),
    }));
    let appended = Appended {
        kpi,
        cell,
        at: edit.length,
        values: edit.appended.into(),
    };
    writes.extend(values(experiment, appended));
    writes.extend(figures(experiment, kpi, cell, edit.moments));
    if edit.moments.stddev().is_none() {
        writes.push(Write::Delete(key(Figure::Stddev)));
    }
    writes
}

pub fn kpi_set(experiment: &Experiment, kpis: impl IntoIterator<Item = KpiId>) -> Option<Write> {
    let names = kpis
        .into_iter()
        .filter_map(|kpi| experiment.observed.kpi(kpi).name.named());
    let names: Vec<_> = names.map(Vec::from).collect();
    (!names.is_empty()).then(|| Write::Members(Key::kpis(), names))
}

fn hash(
    key: Key,
    mut fields: impl Iterator<Item = (Vec<u8>, Vec<u8>)>,
) -> impl Iterator<Item = Write> {
    std::iter::from_fn(move || {
        let some: Vec<_> = fields.by_ref().take(ITEMS_A_WRITE).collect();
        (!some.is_empty()).then(|| Write::Fields(key.clone(), some))
    })
}

fn figures(
    experiment: &Experiment,
    kpi: KpiId,
    cell: Cell,
    moments: Moments,
) -> impl Iterator<Item = Write> {
    let Moments {
        count,
        mean,
        m2,
        sum_parts: (sum, lost),
    } = moments;
    let state = format!("{count} {mean} {m2} {sum} {lost}").into_bytes();
    let figures = [
        (Figure::Moments, Some(state)),
        (Figure::Sum, Some(decimal(moments.sum()))),
        (Figure::Stddev, moments.stddev().map(decimal)),
    ];
    figures.into_iter().filter_map(move |(figure, text)| {
        Some(Write::Put(
            Key::figure(experiment, kpi, cell, figure),
            text?,
        ))
    })
}

fn values(experiment: &Experiment, appended: Appended) -> impl Iterator<Item = Write> {
    let Appended {
        kpi,
        cell,
        at,
        values,
    } = appended;
    (0..values.len())
        .step_by(ITEMS_A_WRITE)
        .map(move |start| Write::Push {
            key: Key::figure(experiment, kpi, cell, Figure::Values),
            at: at + start as u64,
            items: values[start..]
                .iter()
                .take(ITEMS_A_WRITE)
                .copied()
                .map(decimal)
                .collect(),
        })
}
