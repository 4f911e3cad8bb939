//! How a file and its options fit an experiment that exists.

use crate::facts::manifest::Manifest;
use crate::ingest::{Settings, Sheet, look_alike};
use crate::model::Invalid;
use crate::model::definition::{KpiSettings, Role};
use crate::model::edit::{HistoryAction, changes};
use crate::model::experiment::Experiment;
use crate::model::id::ETag;
use crate::model::name::{ChunkKey, KpiName};
use crate::model::time::Timestamp;
use crate::service::Actor;
use crate::service::catalog::record;
use crate::service::deliveries::Import;
use crate::service::error::{Error, Result};
use crate::store::Write;

/// A new key adds its rows to the others, so one that was meant to replace a chunk would count them twice.
pub fn check_chunk(manifest: &Manifest, chunk: &ChunkKey) -> Result<()> {
    let words = |key: &str| -> Vec<String> {
        let words = key.split([' ', '_', '-']).filter(|word| !word.is_empty());
        words.map(str::to_lowercase).collect()
    };
    let mut keys = manifest.chunks.keys();
    match keys.find(|key| words(key) == words(chunk)) {
        Some(key) if !manifest.chunks.contains_key(chunk) => Err(Invalid::new(
            "chunk",
            format!(
                "there is a chunk \"{key}\" already; write it so to replace it, or choose a key that \
                 differs more to add to it"
            ),
        )
        .into()),
        _ => Ok(()),
    }
}

/// Refuses a KPI or an attribute that would stand beside one of nearly the same name.
pub fn check_names(experiment: &Experiment, sheet: &Sheet, is_log: bool) -> Result<()> {
    let observed = &experiment.observed;
    let seen = observed.kpi_ids().map(|id| &observed.kpi(id).name);
    let declared = experiment.definition.declared_kpis();
    let kpis: Vec<&str> = seen.chain(declared).map(|name| &**name).collect();
    let attributes: Vec<&str> = observed.attributes.iter().map(|name| &**name).collect();
    let check = |option: &str, name: &str, known: &[&str]| {
        let other = known.iter().find(|other| look_alike(other, name));
        let Some(other) = other.filter(|_| !known.contains(&name)) else {
            return Ok(());
        };
        let remedy = match option {
            "event" => "spell it so in the file".into(),
            "pre" => "spell it so".into(),
            _ => format!("write {other}=COL to add to it"),
        };
        Err(Invalid::new(
            option,
            format!(
                "the experiment has {other:?}, and {name:?} would be another beside it; {remedy}"
            ),
        ))
    };
    for kpi in sheet.kpis() {
        check(if is_log { "event" } else { "kpi" }, &kpi.name, &kpis)?;
    }
    for name in sheet.adjusted_kpis() {
        check("pre", name, &kpis)?;
    }
    for name in sheet.attribute_names() {
        check("attribute", name, &attributes)?;
    }
    Ok(())
}

/// The settings of the KPIs that the import's options change. Options may set what is unset, so that the
/// same command serves each month, but never undo what the team has chosen.
pub fn new_settings(experiment: &Experiment, sheet: &Sheet, request: &Import) -> Result<Settings> {
    let current = &experiment.definition;
    let mut next = current.clone();
    request
        .columns
        .set_kpis(&sheet.file_kpis(), &mut next.kpis)?;
    next.validate()?;
    let mut changed = changes(current, &next).into_iter();
    // Null, false and `higher` are what a setting is until someone chooses.
    let was_chosen =
        |old: &serde_json::Value| !(old.is_null() || *old == false || *old == "higher");
    if let Some(change) = changed.find(|change| was_chosen(&change.old)) {
        return Err(Error::Refused(format!(
            "{} is {} in {}, and the import would make it {}; edit the experiment's settings first",
            change.field, change.old, current.name, change.new
        )));
    }
    next.kpis
        .retain(|name, settings| current.kpis.get(name) != Some(settings));
    let shows_at_once = |&(name, settings): &(&KpiName, &KpiSettings)| {
        experiment.observed.kpi_id(name).is_some()
            || settings.role.is_some_and(|role| role != Role::Secondary)
    };
    match next.kpis.iter().find(shows_at_once) {
        Some((name, _)) if request.stage => Err(Error::Refused(format!(
            "these options change how \"{name}\" is judged, and a staged version must change no result; \
             activate it at once, or edit the experiment's settings first"
        ))),
        _ => Ok(next.kpis),
    }
}

/// Whether the import says itself what the KPI is judged on.
pub fn names_metric(request: &Import, kpi: &KpiName) -> bool {
    let mut given = (request.columns.metric.iter()).filter_map(|text| text.rsplit_once('='));
    given.any(|(name, _)| name.trim() == &**kpi)
}

/// Gives the experiment those settings, and answers the entry for its history.
pub fn apply(
    experiment: &mut Experiment,
    actor: &Actor,
    settings: &Settings,
) -> Result<Option<Write>> {
    let mut next = experiment.definition.clone();
    next.kpis.extend(settings.clone());
    if next == experiment.definition {
        return Ok(None);
    }
    next.validate()?;
    if !experiment.definition.decides_as(&next) {
        experiment.rules_edited_at = Some(experiment.decision.stamp(Timestamp::now()));
    }
    let changes = changes(&experiment.definition, &next);
    experiment.definition = next;
    experiment.etag = ETag::random();
    Ok(Some(record(
        experiment,
        actor,
        HistoryAction::Edited,
        changes,
    )))
}
