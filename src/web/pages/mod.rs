//! The dashboard's pages. They are rendered here, need no script, and load nothing from another host.

mod action;
mod admission;
pub mod assets;
mod audit;
mod client;
mod confirm;
mod deliveries;
mod downloads;
mod events;
mod failure;
mod fields;
mod filters;
mod form;
mod frame;
mod head;
mod history;
mod keys;
mod launch;
mod layers;
mod library;
mod list;
mod login;
mod offers;
mod once;
mod picker;
mod results;
mod settings;
mod slices;
mod snippet;
mod summary;
mod upload;
mod view;

use actix_web::http::StatusCode;
use actix_web::middleware::from_fn;
use actix_web::web::{self, PayloadConfig, ServiceConfig, resource};
use actix_web::{HttpRequest, HttpResponse};

pub use self::failure::refusal_page;
use self::frame::{Frame, Named, redirect};
pub use self::login::{login_page, resume_page};
use crate::model::limits;

/// The edit form sends a description twice, and escaping can make each byte several.
const FORM_BYTES: usize = 16 * limits::DESCRIPTION_BYTES;
const VERSION: &str = "/experiments/{name}/deliveries/{version}";

/// These take every path that is left, so they come last.
pub fn routes(config: &mut ServiceConfig) {
    let pages = web::scope("")
        .app_data(PayloadConfig::new(FORM_BYTES))
        .service(resource("").get(async |frame: Frame| redirect(frame.site.home())))
        .service(resource("/").get(list::page))
        .service(resource("/new").get(form::new).post(form::create))
        .service(resource("/client").get(client::page).post(client::correct))
        .service(resource("/events").get(events::page))
        .service(
            resource("/events/{event}/delete")
                .get(events::ask)
                .post(events::delete),
        )
        .service(resource("/layers").get(layers::page))
        .configure(library::routes)
        .configure(keys::routes)
        .service(resource("/audit").get(audit::page))
        .service(resource("/client/exclude").post(client::exclude))
        .service(
            resource("/client/erase")
                .get(client::ask)
                .post(client::erase),
        )
        .service(resource("/experiments/{name}").get(add_slash))
        .service(resource("/experiments/{name}/").get(results::page))
        .service(resource("/experiments/{name}/breakdown").get(slices::breakdown))
        .service(resource("/experiments/{name}/funnel").get(slices::funnel))
        .service(resource("/experiments/{name}/timing").get(slices::timing))
        .service(resource("/experiments/{name}/deliveries").get(deliveries::list))
        .service(
            resource(VERSION)
                .get(deliveries::version)
                .post(deliveries::activate),
        )
        .service(
            resource(format!("{VERSION}/delete"))
                .get(deliveries::ask)
                .post(deliveries::delete),
        )
        .service(
            resource(["/experiments/{name}/upload", "/new/upload"])
                .get(upload::page)
                .post(upload::import),
        )
        .service(resource("/experiments/{name}/history").get(history::page))
        .service(resource("/experiments/{name}/history/{entry}").get(history::kept_report))
        .service(
            resource("/experiments/{name}/edit")
                .get(form::edit)
                .post(form::save),
        )
        .service(
            resource("/experiments/{name}/actions/{action}")
                .get(action::ask)
                .post(action::perform),
        );
    config.service(
        pages
            .wrap(from_fn(once::guard))
            .wrap(from_fn(view::shorten_url))
            .wrap(from_fn(failure::explain))
            .wrap(from_fn(frame::forget_notice)),
    );
}

/// For any path on the dashboard port that has no route, outside the base path too.
pub async fn fallback(frame: Frame, request: HttpRequest) -> HttpResponse {
    if request.path() == "/" {
        return redirect(frame.site.home());
    }
    refusal_page(
        &request,
        StatusCode::NOT_FOUND,
        "there is no page at this address",
    )
}

async fn add_slash(frame: Frame, Named(name): Named, view: view::View) -> HttpResponse {
    redirect(view.on(&frame.site.experiment(&name)))
}
