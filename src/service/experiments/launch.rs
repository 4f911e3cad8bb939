//! The check before launch. It advises, and stops nobody from launching.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::Experiments;
use crate::model::definition::{Definition, Role};
use crate::model::feed::Feed;
use crate::model::name::{ExperimentName, KpiName};
use crate::model::time::Timestamp;
use crate::service::error::Result;
use crate::service::events::EventSummary;

/// An event that was last seen longer ago than this is not arriving.
const ARRIVING_DAYS: i64 = 7;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct Check {
    pub code: CheckCode,
    pub passed: bool,
    /// What was found, and what to do if it did not pass.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckCode {
    PrimaryKpi,
    Plan,
    Events,
}

impl Experiments {
    pub async fn launch_checks(&self, name: &ExperimentName) -> Result<Vec<Check>> {
        let definition = self.get(name).await?.definition;
        let events = self.events.list().await?;
        let outcomes = [
            (CheckCode::PrimaryKpi, has_primary(&definition)),
            (CheckCode::Plan, has_plan(&definition)),
            (CheckCode::Events, has_events(&definition, &events)),
        ];
        let checks = outcomes.map(|(code, outcome)| Check {
            code,
            passed: outcome.is_ok(),
            detail: outcome.unwrap_or_else(|detail| detail),
        });
        Ok(checks.into())
    }
}

/// A sentence, whether or not the check passed.
type Outcome = std::result::Result<String, String>;

/// The KPIs in one of the roles. One that is alone and has none is primary.
fn kpis_in<'a>(definition: &'a Definition, roles: &[Role]) -> Vec<&'a KpiName> {
    let unset = (definition.kpis.len() == 1).then_some(Role::Primary);
    let kpis = definition.kpis.iter();
    kpis.filter(|(_, kpi)| kpi.role.or(unset).is_some_and(|role| roles.contains(&role)))
        .map(|(name, _)| name)
        .collect()
}

fn listed<'a>(names: impl IntoIterator<Item = &'a KpiName>) -> String {
    let quoted = names.into_iter().map(|name| format!("“{name}”"));
    quoted.collect::<Vec<_>>().join(", ")
}

fn has_primary(definition: &Definition) -> Outcome {
    let primaries = kpis_in(definition, &[Role::Primary]);
    if primaries.is_empty() {
        return Err(
            "No KPI is primary. Choose the one that decides before you see any results.".into(),
        );
    }
    Ok(format!("The decision rests on {}.", listed(primaries)))
}

fn has_plan(definition: &Definition) -> Outcome {
    match definition.planned_size {
        Some(size) => Ok(format!("It is planned for {size} participants.")),
        None => Err("There is no planned size. With one, the test has an end, and needs fewer participants.".into()),
    }
}

fn has_events(definition: &Definition, events: &[EventSummary]) -> Outcome {
    let deciding = kpis_in(definition, &[Role::Primary, Role::Guardrail]);
    if deciding.is_empty() {
        return Err("There is no primary KPI or guardrail whose events could arrive.".into());
    }
    let since = Timestamp::now().epoch() - ARRIVING_DAYS * 86_400;
    let mut arriving = BTreeSet::new();
    let mut faults = BTreeSet::new();
    for kpi in deciding {
        for feed in definition.feeds(kpi).iter() {
            let is_recent = |event: &&EventSummary| {
                event.name == feed.event && event.last_seen.epoch() >= since
            };
            faults.extend(fault(feed, events.iter().find(is_recent)));
            arriving.insert(feed.event.clone());
        }
    }
    if faults.is_empty() {
        return Ok(format!("Events are arriving for {}.", listed(&arriving)));
    }
    Err(Vec::from_iter(faults).join(" "))
}

fn fault(feed: &Feed, recent: Option<&EventSummary>) -> Option<String> {
    let name = &feed.event;
    let Some(event) = recent else {
        return Some(format!(
            "No “{name}” event has come to /track in {ARRIVING_DAYS} days; one that is sent to /convert can only \
             come after the launch."
        ));
    };
    let mut tested = feed.filter.iter().flat_map(|filter| filter.0.keys());
    let missing = tested.find(|property| !event.properties.contains(property))?;
    Some(format!(
        "No “{name}” event has had the property “{missing}”."
    ))
}
