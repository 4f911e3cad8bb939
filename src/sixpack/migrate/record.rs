//! From Sixpack's record of an experiment to ours. No I/O.

use std::collections::HashMap;

use super::repair::{Repair, Repairs};
use crate::model::definition::{Definition, Status, validate_fraction};
use crate::model::experiment::{Experiment, Origin};
use crate::model::name::AlternativeName;
use crate::model::time::{DateOrder, Timestamp, WrittenTime, Zone};
use crate::model::{Invalid, limits};

#[derive(Debug, Default)]
pub struct Record {
    pub name: String,
    pub fields: HashMap<String, String>,
    pub alternatives: Vec<String>,
    pub winner: Option<String>,
    pub kpis: Vec<String>,
}

impl Record {
    /// `zone` is the one that Sixpack's machine kept its days in.
    pub fn experiment(&self, zone: &Zone, repairs: &mut Repairs) -> Result<Experiment, Invalid> {
        let name = self
            .name
            .parse()
            .map_err(|cause| Invalid::new("name", cause))?;
        let mut definition =
            Definition::new(name, self.distinct_alternatives(repairs)?, zone.clone());
        definition.status = self.status();
        definition.description = self.description(repairs);
        if let Some(winner) = &self.winner {
            definition.winner = definition
                .arm(winner)
                .map(|arm| definition.alternative(arm).clone());
            if definition.winner.is_none() {
                repairs.push(Repair::UnknownWinner(winner.clone()));
            }
        }
        definition.validate()?;
        let created_at = self.created_at(zone).unwrap_or_else(|| {
            repairs.push(Repair::CreationTime);
            Timestamp::now()
        });
        let mut experiment = Experiment::new(definition, Origin::Live, created_at);
        // Sixpack does not say when its winner was chosen, so all that it has counted is analysed.
        experiment.decision.at = experiment.decision.at.map(|_| Timestamp::now());
        // As an observed fraction, so that clients' requests go on changing it.
        experiment.observed.traffic_fraction = self.traffic_fraction(repairs);
        Ok(experiment)
    }

    /// Whether `experiment` came from this record, rather than only sharing its name.
    pub fn is_copied_as(&self, experiment: &Experiment) -> bool {
        self.created_at(&experiment.definition.timezone)
            .is_none_or(|time| time == experiment.created_at)
    }

    fn created_at(&self, zone: &Zone) -> Option<Timestamp> {
        let written =
            WrittenTime::parse(self.fields.get("created_at")?, DateOrder::MonthFirst).ok()?;
        Some(Timestamp::from_epoch(
            zone.locate(written).ok()?.second()?.into(),
        ))
    }

    fn distinct_alternatives(
        &self,
        repairs: &mut Repairs,
    ) -> Result<Vec<AlternativeName>, Invalid> {
        let mut distinct = Vec::new();
        for text in &self.alternatives {
            let name = text
                .parse()
                .map_err(|cause| Invalid::new(format!("alternative {text:?}"), cause))?;
            if distinct.contains(&name) {
                repairs.push(Repair::RepeatedAlternative(text.clone()));
            } else {
                distinct.push(name);
            }
        }
        Ok(distinct)
    }

    fn status(&self) -> Status {
        if self.fields.contains_key("archived") {
            Status::Archived
        } else if self.fields.contains_key("paused") {
            Status::Paused
        } else {
            Status::Running
        }
    }

    fn description(&self, repairs: &mut Repairs) -> String {
        let text = self.fields.get("description").map_or("", String::as_str);
        if text.len() > limits::DESCRIPTION_BYTES {
            repairs.push(Repair::LongDescription);
        }
        text[..text.floor_char_boundary(limits::DESCRIPTION_BYTES)].into()
    }

    fn traffic_fraction(&self, repairs: &mut Repairs) -> Option<f64> {
        let text = self.fields.get("traffic_fraction")?;
        let fraction = text
            .parse()
            .ok()
            .and_then(|fraction| validate_fraction(fraction).ok());
        if fraction.is_none() {
            repairs.push(Repair::TrafficFraction(text.clone()));
        }
        fraction
    }
}
