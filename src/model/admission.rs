//! Who may enter an experiment, as far as the request itself can tell. A participant stays one,
//! whatever this says later.

use super::assignment::layer_bucket;
use super::definition::{Definition, Status};
use super::experiment::Experiment;
use super::name::{AttributeName, AttributeValue, ClientId, is_placeholder};
use super::time::Timestamp;

/// What keeps a client out.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    /// The first entry of the audience that does not hold.
    Audience(AttributeName),
    /// The request lacks the attribute that is randomised.
    NoUnit,
    Layer,
    Holdout,
}

type Attributes = [(AttributeName, AttributeValue)];

fn value_of<'a>(attributes: &'a Attributes, name: &AttributeName) -> Option<&'a str> {
    let (_, value) = attributes.iter().find(|(given, _)| given == name)?;
    Some(value)
}

impl Definition {
    /// Whether it assigns new clients.
    pub fn is_open(&self) -> bool {
        self.status == Status::Running && self.winner.is_none()
    }

    pub fn check_audience(&self, attributes: &Attributes) -> Result<(), Barrier> {
        for (name, requirement) in self.audience.iter().flat_map(|audience| &audience.0) {
            if !requirement.holds(value_of(attributes, name)) {
                return Err(Barrier::Audience(name.clone()));
            }
        }
        Ok(())
    }
}

impl Experiment {
    /// Whether the time is before its last launch, reset or resumption.
    pub fn has_opened_since(&self, time: Timestamp) -> bool {
        Some(time) < self.started_at.max(self.observed.resumed_at)
    }

    /// Gives the **subject**, whose hashes decide for the client: their unit, or else their id.
    pub fn admit<'a>(
        &self,
        client: &'a ClientId,
        attributes: &'a Attributes,
    ) -> Result<&'a str, Barrier> {
        let definition = &self.definition;
        definition.check_audience(attributes)?;
        let subject = match &definition.unit {
            Some(unit) => value_of(attributes, unit)
                .filter(|value| !is_placeholder(value))
                .ok_or(Barrier::NoUnit)?,
            None => &**client,
        };
        if let Some(layer) = &definition.layer {
            let bucket = layer_bucket(layer, subject);
            if !self.layer_ranges.admit(bucket, definition.layer_buckets()) {
                return Err(Barrier::Layer);
            }
        }
        Ok(subject)
    }
}
