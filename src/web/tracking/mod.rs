//! The tracking port, which is public.

pub mod answer;
mod body;
mod cookie;
mod cors;
mod events;
mod json;
mod ofrep;
pub mod params;
mod script;
mod segment;
mod shop;
mod single;
mod track;

use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::dev::{Server, Service, ServiceRequest};
use actix_web::http::{Method, Uri};
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data};
use actix_web::{App, HttpRequest, HttpServer, guard};
use futures_util::TryFutureExt;

pub use self::cors::Cors;
pub use self::script::SNIPPET;
pub use self::single::get_or_post;
use super::access::{Access, Hidden};
use super::limits::{self, Limits};
use super::status::status;
use super::{Routes, Site};
use crate::metrics::METRICS;
use crate::service::Services;
use crate::service::experiments::Experiments;
use crate::service::reports::Reports;
use crate::service::tracking::{Policy, Tracker};

/// Is told of each answer: its route's name, its status, and how long it took.
pub type Observer = Box<dyn Fn(&str, u16, Duration) + Send + Sync>;

pub struct Settings {
    pub policy: Arc<Policy>,
    pub cors: Cors,
    pub adapter: Routes,
    pub observer: Observer,
    pub workers: usize,
}

/// What every handler on this port works with. Each thread has its own.
pub struct Port {
    pub tracker: Tracker,
    /// Answers as for a robot, and records nothing.
    ignoring: Tracker,
    access: Access,
    services: Services,
}

impl Port {
    /// The tracker for this request's events, which depends on whether `--ignore-ip` names its browser.
    fn tracker_for(&self, request: &HttpRequest) -> &Tracker {
        let policy = self.tracker.policy();
        if policy.ignored.is_empty() {
            return &self.tracker;
        }
        match self.access.browser_address(request) {
            Some(address) if policy.ignores_address(address) => &self.ignoring,
            _ => &self.tracker,
        }
    }

    pub fn trusts(&self, request: &HttpRequest) -> bool {
        self.access.trusts(request)
    }

    /// The services that tell an experiment's figures, if this caller may know them.
    pub fn results(&self, request: &HttpRequest) -> Result<(&Experiments, &Reports), Hidden> {
        self.access.shows_details(request)?;
        Ok((&self.services.experiments, &self.services.reports))
    }
}

pub fn server(
    listener: TcpListener,
    services: Services,
    site: Site,
    access: Access,
    settings: Settings,
    connections: usize,
) -> io::Result<Server> {
    let workers = settings.workers;
    let settings = Arc::new(settings);
    let limits = Limits::new(connections, body::BODY_BYTES, answer::refuse_excess);
    let connections_for_a_thread = limits.connections_for_a_thread(workers);
    let on_connect = limits.on_connect();
    let server = HttpServer::new(move || {
        // Each request takes a reference, and threads that shared its count would slow each other down.
        let settings = Rc::new(settings.clone());
        let ignoring = Policy {
            ignores_everyone: true,
            ..Policy::clone(&settings.policy)
        };
        let port = Port {
            ignoring: services.tracking.tracker(Arc::new(ignoring)),
            tracker: services.tracking.tracker(settings.policy.clone()),
            access: access.clone(),
            services: services.clone(),
        };
        App::new()
            .app_data(Data::new(port))
            .app_data(Data::new(services.node.clone()))
            .app_data(Data::new(site.clone()))
            .app_data(Data::new(limits.clone()))
            .service(
                web::scope("")
                    .guard(guard::Options())
                    .default_service(web::to(cors::preflight)),
            )
            .configure(single::routes)
            .configure(track::routes)
            .service(web::resource("/_status").to(status))
            .configure(settings.adapter)
            .configure(events::routes)
            .configure(segment::routes)
            .configure(ofrep::routes)
            .configure(script::routes)
            .configure(cookie::routes)
            .configure(|config| shop::routes(config, &site))
            .default_service(web::to(answer::not_found))
            .wrap(from_fn(limits::enforce))
            .wrap_fn(move |mut request, service| {
                merge_slashes(&mut request);
                let settings = settings.clone();
                let started = Instant::now();
                let route = if request.method() == Method::OPTIONS {
                    "preflight"
                } else {
                    route_name(request.path())
                };
                service.call(request).map_ok(move |mut response| {
                    settings.cors.allow(&mut response);
                    let status = response.status().as_u16();
                    let took = started.elapsed();
                    METRICS.answered(route, status, took);
                    (settings.observer)(route, status, took);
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

/// A client library whose base URL ends in a slash doubles it.
fn merge_slashes(request: &mut ServiceRequest) {
    let uri = request.uri();
    if !uri.path().contains("//") {
        return;
    }
    let mut merged = uri.path().as_bytes().to_vec();
    merged.dedup_by(|next, previous| *next == b'/' && *previous == b'/');
    if let Some(query) = uri.query() {
        merged.push(b'?');
        merged.extend(query.as_bytes());
    }
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = merged.try_into().ok();
    if let Ok(uri) = Uri::from_parts(parts) {
        request.match_info_mut().get_mut().update(&uri);
        request.head_mut().uri = uri;
    }
}

/// One of a few fixed words, since it labels metrics.
fn route_name(path: &str) -> &'static str {
    match path.split('/').find(|segment| !segment.is_empty()) {
        Some("participate") => "participate",
        Some("convert") => "convert",
        Some("track") => "track",
        Some("identify") => "identify",
        Some("events") => "events",
        Some("v1") => "segment",
        Some("ofrep") => "ofrep",
        Some("_status") => "status",
        Some("experiments") => "experiment_details",
        Some("splitmap.js") => "script",
        Some("cookie") => "cookie",
        None => "home",
        Some(_) => "other",
    }
}
