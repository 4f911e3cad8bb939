//! A delivered KPI's metric follows the active versions, so that a replaced or staged file has no say.

use std::collections::BTreeMap;

use crate::facts::manifest::{Collection, Manifest, Source};
use crate::facts::summary::DeliveredKpi;
use crate::ingest::common_currency;
use crate::model::definition::{Definition, Metric};
use crate::model::experiment::Observed;
use crate::model::name::{ChunkKey, KpiName};
use crate::service::error::{Error, Result};

fn delivered(manifest: &Manifest) -> impl Iterator<Item = (&ChunkKey, &DeliveredKpi)> {
    let versions = manifest
        .chunks
        .iter()
        .filter_map(|(key, chunk)| Some((key, chunk.active_version()?)));
    versions.flat_map(|(key, version)| version.summary.kpis.iter().map(move |kpi| (key, kpi)))
}

/// A tracked KPI keeps its metric. Otherwise one active version with amounts makes it a value.
pub fn in_force(observed: &Observed, manifest: &Manifest, name: &KpiName) -> Option<Metric> {
    let id = observed.kpi_id(name)?;
    let tracked = manifest.active().any(|(_, source, partitions)| {
        source == Source::Live
            && partitions
                .0
                .keys()
                .any(|at| at.collection == Collection::Conversions(id))
    });
    if tracked {
        return observed.kpi(id).metric;
    }
    let metrics = delivered(manifest)
        .filter(|(_, kpi)| kpi.name == *name)
        .map(|(_, kpi)| kpi.metric);
    metrics.max_by_key(|&metric| metric == Metric::Value)
}

pub fn set(observed: &mut Observed, name: &KpiName, metric: Metric) -> Result<()> {
    let id = observed.add_conversion(name, metric)?;
    observed.set_metric(id, metric);
    Ok(())
}

/// Gives each KPI of the active versions its metric.
pub fn settle(observed: &mut Observed, manifest: &Manifest) -> Result<()> {
    let mut settled = Vec::new();
    for (_, kpi) in delivered(manifest) {
        if !settled.contains(&&kpi.name) {
            settled.push(&kpi.name);
            let metric = in_force(observed, manifest, &kpi.name).unwrap_or(kpi.metric);
            set(observed, &kpi.name, metric)?;
        }
    }
    Ok(())
}

/// A version never changes, so ones that were stored as a rate would add nothing to a sum of amounts.
pub fn check_agreement(definition: &Definition, manifest: &Manifest) -> Result<()> {
    let chosen = |name| {
        definition
            .kpis
            .get(name)
            .and_then(|settings| settings.metric)
    };
    for (counting, kpi) in delivered(manifest).filter(|(_, kpi)| kpi.counts_zeros) {
        let name = &kpi.name;
        let mut others = delivered(manifest).filter(|(_, other)| other.name == *name);
        if let Some((skipping, _)) = others.find(|(_, other)| other.skips_zeros) {
            return Err(Error::Refused(format!(
                "the zeros of \"{name}\" count toward its mean in the chunk {counting}, but not in the \
                 chunk {skipping}; import {skipping} with --empty {name}=missing"
            )));
        }
    }
    check_currencies(manifest)?;
    for (amounts, DeliveredKpi { name, metric, .. }) in delivered(manifest) {
        if *metric == Metric::Rate || chosen(name) == Some(Metric::Rate) {
            continue;
        }
        if let Some((ones, _)) =
            delivered(manifest).find(|(_, kpi)| kpi.name == *name && kpi.ones_as_rate)
        {
            return Err(Error::Refused(format!(
                "\"{name}\" has amounts in the chunk {amounts}, but its ones and zeros in the chunk {ones} \
                 were imported as a rate; set the KPI's metric to value, and import {ones} again"
            )));
        }
    }
    Ok(())
}

/// Amounts without a sign are taken to be in the others' currency, as they are within a file.
fn check_currencies(manifest: &Manifest) -> Result<()> {
    let mut firsts = BTreeMap::new();
    for (chunk, DeliveredKpi { name, currency, .. }) in delivered(manifest) {
        let Some(currency) = currency else { continue };
        let (first_chunk, first) = *firsts.entry(name).or_insert((chunk, currency));
        let Some(common) = common_currency(first, currency) else {
            return Err(Error::Refused(format!(
                "\"{name}\" is in {first} in the chunk {first_chunk}, and in {currency} in the chunk {chunk}; \
                 convert them to one currency, and write it with one sign or none"
            )));
        };
        if common != first {
            firsts.insert(name, (chunk, currency));
        }
    }
    Ok(())
}

/// `--empty missing` has made the KPI a mean over its conversions, of which the zeros were some. That setting
/// outlasts its version, so one without its zeros would give the mean of the other cells.
///
/// `manifest` is as it was before `arriving`. Where such a version is active already, the team wants that mean.
pub fn check_zeros(
    definition: &Definition,
    manifest: &Manifest,
    chunk: &ChunkKey,
    arriving: &DeliveredKpi,
) -> Result<()> {
    let name = &arriving.name;
    let chosen = definition.kpis.get(name).and_then(|own| own.metric);
    if !arriving.skips_zeros || chosen != Some(Metric::ValuePerConversion) {
        return Ok(());
    }
    let versions = manifest.chunks.values().flat_map(|chunk| &chunk.versions);
    let mut listed = versions.flat_map(|version| &version.summary.kpis);
    let had_zeros = listed.any(|kpi| kpi.name == *name && kpi.counts_zeros);
    let active = || delivered(manifest).filter(|(_, kpi)| kpi.name == *name);
    let is_wanted = active().any(|(_, kpi)| kpi.skips_zeros);
    // Then no setting helps, and `check_agreement` names that chunk.
    let another_counts_zeros = active().any(|(key, kpi)| key != chunk && kpi.counts_zeros);
    if !had_zeros || is_wanted || another_counts_zeros {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "\"{name}\" is the mean of its filled cells since it was imported with --empty missing, but this \
         version leaves out its zeros; import it with --empty {name}=missing, or first set the KPI's metric to \
         value or rate in the experiment's settings"
    )))
}
