//! The report.

use actix_web::web::{self, Data, Json, ServiceConfig};

use super::extract::Named;
use super::problem::Result;
use crate::engine::Engine;
use crate::report::Report;
use crate::web::query::Query;

pub fn routes(config: &mut ServiceConfig) {
    config.service(web::resource("/experiments/{name}/report").get(report));
}

async fn report(engine: Data<Engine>, Named(name): Named, query: Query) -> Result<Json<Report>> {
    Ok(Json(engine.report(&name, &query.slice()?, query.period()?).await?))
}
