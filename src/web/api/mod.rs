//! The management API, under `/api/v1`.

mod backup;
mod deliveries;
mod extract;
mod plan;
mod problem;
mod report;
mod segments;

use actix_web::web::{self, ServiceConfig};

pub fn routes(config: &mut ServiceConfig) {
    config.service(
        web::scope("/api/v1")
            .configure(report::routes)
            .configure(segments::routes)
            .configure(deliveries::routes)
            .configure(plan::routes)
            .configure(backup::routes),
    );
}
