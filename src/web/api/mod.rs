//! The management API, under `/api/v1`.

mod backup;
mod definition;
mod deliveries;
mod document;
mod events;
mod experiments;
mod extract;
mod kpi;
mod library;
mod lifecycle;
mod openapi;
mod plan;
mod problem;
mod report;
mod schemas;
mod segments;
mod slice_tables;
mod team;

use actix_web::HttpResponse;
use actix_web::http::header::{self, HeaderName};
use actix_web::middleware::from_fn;
use actix_web::web::{self, ServiceConfig};

pub(super) use self::definition::DefinitionBody;
pub(super) use self::document::Fields;
pub(super) use self::extract::typed;
pub(super) use self::kpi::KpiBody;
pub use self::problem::Problem;
use super::Site;

const PREFIX: &str = "/api/v1";

pub fn routes(config: &mut ServiceConfig) {
    config.service(
        web::scope(PREFIX)
            .configure(openapi::routes)
            .configure(experiments::routes)
            .configure(library::routes)
            .configure(lifecycle::routes)
            .configure(report::routes)
            .configure(segments::routes)
            .configure(slice_tables::routes)
            .configure(deliveries::routes)
            .configure(events::routes)
            .configure(plan::routes)
            .configure(backup::routes)
            .configure(team::routes)
            .default_service(web::to(problem::unknown_route))
            .wrap(from_fn(problem::for_every_error)),
    );
    config.service(web::scope("/api").default_service(web::to(problem::unknown_route)));
}

fn csv_file(stem: &str, table: Vec<u8>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/csv; charset=utf-8")
        .insert_header(attachment(&format!("{stem}.csv")))
        .body(table)
}

/// Makes a browser save the answer under this name, which may hold any text (RFC 6266).
fn attachment(file: &str) -> (HeaderName, String) {
    let plain = file.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
        "_",
    );
    let value = format!(
        "attachment; filename=\"{plain}\"; filename*=UTF-8''{}",
        Site::escape(file)
    );
    (header::CONTENT_DISPOSITION, value)
}
