//! The tracking port, which is public.

pub mod answer;
mod body;
mod cors;
mod events;
mod json;
mod ofrep;
pub mod params;
mod script;
mod shop;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use actix_web::dev::{Server, Service};
use actix_web::http::Method;
use actix_web::middleware::{NormalizePath, TrailingSlash, from_fn};
use actix_web::web::{self, Data};
use actix_web::{App, HttpRequest, HttpServer, guard};
use futures_util::TryFutureExt;

pub use self::cors::Cors;
use super::Site;
use super::access::Access;
use super::limits::{self, Limits};
use crate::service::Engine;
use crate::service::metrics::METRICS;
use crate::service::tracking::{Policy, Tracker};
use crate::sixpack::{self, statsd::Statsd};

pub struct Settings {
    pub policy: Arc<Policy>,
    pub cors: Cors,
    pub statsd: Statsd,
    pub workers: usize,
}

/// What every handler on this port works with. Each thread has its own.
pub struct Port {
    pub tracker: Tracker,
    pub access: Access,
}

impl Port {
    pub fn trusts(&self, request: &HttpRequest) -> bool {
        self.access.trusts(request)
    }
}

pub fn server(
    listener: TcpListener,
    engine: Engine,
    site: Site,
    access: Access,
    settings: Settings,
    connections: usize,
) -> io::Result<Server> {
    let (workers, settings) = (settings.workers, Arc::new(settings));
    let limits = Data::new(Limits::new(connections, body::BODY_BYTES, answer::refuse_excess));
    let connections_for_a_thread = limits.connections_for_a_thread(workers);
    let on_connect = limits.on_connect();
    let server = HttpServer::new(move || {
        let settings = settings.clone();
        let port =
            Port { tracker: Tracker::new(engine.clone(), settings.policy.clone()), access: access.clone() };
        App::new()
            .app_data(Data::new(port))
            .app_data(Data::new(engine.clone()))
            .app_data(Data::new(site.clone()))
            .app_data(limits.clone())
            .service(web::scope("").guard(guard::Options()).default_service(web::to(cors::preflight)))
            .configure(sixpack::tracking::routes)
            .configure(events::routes)
            .configure(ofrep::routes)
            .configure(script::routes)
            .configure(|config| shop::routes(config, &site))
            .default_service(web::to(answer::not_found))
            // A client library whose base URL ends in a slash doubles it.
            .wrap(NormalizePath::new(TrailingSlash::MergeOnly))
            .wrap(from_fn(limits::enforce))
            .wrap_fn(move |request, service| {
                let (settings, started) = (settings.clone(), Instant::now());
                let route = if request.method() == Method::OPTIONS {
                    "preflight"
                } else {
                    route_name(request.path())
                };
                service.call(request).map_ok(move |mut response| {
                    settings.cors.allow(&mut response);
                    let (status, took) = (response.status().as_u16(), started.elapsed());
                    METRICS.answered(route, status, took);
                    settings.statsd.answered(route, status, took);
                    response
                })
            })
    });
    Ok(server
        .workers(workers)
        .max_connections(connections_for_a_thread)
        .on_connect(on_connect)
        .keep_alive(limits::KEEP_ALIVE)
        .client_request_timeout(limits::HEAD_TIME)
        .tcp_nodelay(true)
        .disable_signals()
        .shutdown_timeout(10)
        .listen(listener)?
        .run())
}

/// One of a few fixed words, since it labels metrics.
fn route_name(path: &str) -> &'static str {
    match path.split('/').find(|segment| !segment.is_empty()) {
        Some("participate") => "participate",
        Some("convert") => "convert",
        Some("events") => "events",
        Some("ofrep") => "ofrep",
        Some("_status") => "status",
        Some("experiments") => "experiment_details",
        Some("splitmap.js") => "script",
        None => "home",
        Some(_) => "other",
    }
}
