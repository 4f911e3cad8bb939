//! The example shop of `--demo`: a page whose clicks move a report.

use actix_web::http::header::ContentType;
use actix_web::web::{self, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use url::Url;

use super::Port;
use super::answer::{Failure, respond};
use crate::service::demo;
use crate::service::tracking::Refusal;
use crate::web::Site;
use crate::web::query::Query;

#[derive(Template)]
#[template(path = "shop.html")]
struct Shop {
    experiment: &'static str,
    report: String,
    snippet: &'static str,
}

pub fn routes(config: &mut ServiceConfig, site: &Site) {
    if site.demo {
        config.service(web::resource("/shop").get(shop));
    }
}

async fn shop(port: Data<Port>, site: Data<Site>, request: HttpRequest) -> HttpResponse {
    // The page itself may not create the experiment when there is a tracking token.
    if let Err(error) = demo::open_shop(&port.services, port.tracker.policy()).await {
        let failure = Failure::from(Refusal::from(error));
        return respond(&Query::default(), Err::<(), _>(failure));
    }
    let report = format!(
        "http://{}{}",
        dashboard(&site, &request),
        site.experiment(demo::SHOP)
    );
    let page = Shop {
        experiment: demo::SHOP,
        report,
        snippet: super::SNIPPET,
    }
    .render()
    .expect("the page holds only text");
    HttpResponse::Ok()
        .insert_header(ContentType::html())
        .body(page)
}

/// A dashboard that listens on every address is on the host that the visitor reached.
fn dashboard(site: &Site, request: &HttpRequest) -> String {
    let reached = Url::parse(&format!("http://{}", request.connection_info().host())).ok();
    match reached.as_ref().and_then(Url::host_str) {
        Some(host) if site.dashboard.ip().is_unspecified() => {
            format!("{host}:{}", site.dashboard.port())
        }
        _ => site.dashboard.to_string(),
    }
}
