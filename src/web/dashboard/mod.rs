//! The dashboard port: pages, the API, metrics and an adapter's routes.

mod pace;

use std::io;
use std::net::TcpListener;
use std::time::Instant;

use actix_web::dev::{Server, Service};
use actix_web::http::Method;
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer, ResponseError};
use futures_util::TryFutureExt;

use super::access::{self, Access, Allowed, Guarded, Read};
use super::api::Problem;
use super::limits::{self, Excess, Limits};
use super::status::status;
use super::{Routes, Site, api, pages};
use crate::metrics::{self, METRICS};
use crate::service::Services;

/// Of JSON or a form. Only an upload is longer, and that goes to a file as it arrives.
const LARGEST_HELD_BODY: usize = 1 << 20;

/// Reports are computed on other threads, so one is enough to take requests.
pub fn server(
    listener: TcpListener,
    services: Services,
    adapter: Routes,
    site: Site,
    access: Access,
    connections: usize,
) -> io::Result<Server> {
    let node = Data::new(services.node.clone());
    let submissions = Data::new(services.submissions.clone());
    let services = Data::new(Guarded::new(services));
    let site = Data::new(site);
    let access = Data::new(access);
    let refuse = |excess: Excess| Problem::new(excess.status(), excess).error_response();
    let limits = Data::new(Limits::new(connections, LARGEST_HELD_BODY, refuse));
    let connections_for_a_thread = limits.connections_for_a_thread(1);
    let on_connect = limits.on_connect();
    let server = HttpServer::new(move || {
        let guarded = web::scope("")
            .route("/metrics", web::get().to(show_metrics))
            .configure(api::routes)
            .configure(adapter)
            .configure(pages::routes)
            .wrap(from_fn(access::authorize));
        // Logging in, and what that page loads, come before the guard.
        let checked = web::scope("")
            .configure(access::routes)
            .configure(pages::assets::routes)
            .service(guarded)
            .wrap(from_fn(access::check_origin));
        let outside_the_base = web::scope("")
            .wrap(from_fn(access::authorize))
            .wrap(from_fn(access::check_origin));
        App::new()
            .app_data(node.clone())
            .app_data(submissions.clone())
            .app_data(services.clone())
            .app_data(site.clone())
            .app_data(access.clone())
            .app_data(limits.clone())
            .route("/_status", web::get().to(status))
            .service(
                web::scope(site.base.as_str())
                    .route("/_status", web::get().to(status))
                    .service(checked),
            )
            .service(outside_the_base)
            .default_service(web::to(pages::fallback))
            .wrap(from_fn(pace::refuse_slow_bodies))
            .wrap(from_fn(limits::enforce))
            .wrap(access::security_headers())
            .wrap_fn(|mut request, service| {
                // The connection still knows that it was a HEAD, and leaves out the body.
                if request.method() == Method::HEAD {
                    request.head_mut().method = Method::GET;
                }
                let started = Instant::now();
                service.call(request).inspect_ok(move |response| {
                    METRICS.answered("dashboard", response.status().as_u16(), started.elapsed())
                })
            })
    });
    Ok(server
        .workers(1)
        .max_connections(connections_for_a_thread)
        .on_connect(on_connect)
        .keep_alive(limits::KEEP_ALIVE)
        .client_request_timeout(limits::HEAD_TIME)
        .disable_signals()
        .shutdown_timeout(10)
        .listen(listener)?
        .run())
}

async fn show_metrics(_: Allowed<Read>) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(metrics::CONTENT_TYPE)
        .body(METRICS.text())
}
