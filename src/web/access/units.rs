//! The values of an experiment's `unit` are ids, of accounts or of people.

use actix_web::HttpRequest;

use crate::model::name::AttributeName;
use crate::model::slice::Segment;
use crate::service::error::{Error, Result};
use crate::service::experiments::Experiments;
use crate::web::query::{Query, experiment_in_path};

/// Whether the request breaks an experiment down by its unit, or narrows it to some units.
/// What cannot be parsed or found is left for the handler to refuse.
pub async fn are_singled_out(request: &HttpRequest, experiments: &Experiments) -> Result<bool> {
    let query = Query::new(request.query_string().as_bytes());
    let segments = query.texts("segment").flat_map(str::parse::<Segment>);
    let attributes: Vec<AttributeName> = query
        .texts("by")
        .flat_map(str::parse::<AttributeName>)
        .chain(segments.map(|segment| segment.attribute))
        .collect();
    if attributes.is_empty() {
        return Ok(false);
    }
    let Ok(name) = experiment_in_path(request) else {
        return Ok(false);
    };
    match experiments.get(&name).await {
        Ok(experiment) => {
            let unit = experiment.definition.unit.as_ref();
            Ok(unit.is_some_and(|unit| attributes.contains(unit)))
        }
        Err(Error::UnknownExperiment(_)) => Ok(false),
        Err(error) => Err(error),
    }
}
