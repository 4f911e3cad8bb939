//! The checks that every request to the dashboard port passes first.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::{DefaultHeaders, Next};
use actix_web::web::Data;
use actix_web::{HttpMessage, HttpRequest, HttpResponse, ResponseError};

use super::identify::Denial;
use super::permission::Ruling;
use super::typed::Typed;
use super::{Access, Viewer, login, origin, session};
use crate::model::scope::Scope;
use crate::view::advice::capitalized;
use crate::web::Site;
use crate::web::api::Problem;
use crate::web::pages::refusal_page;
use crate::web::query::Query;

pub fn security_headers() -> DefaultHeaders {
    let policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; \
                  frame-ancestors 'none'";
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, policy))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::X_FRAME_OPTIONS, "DENY"))
        .add((header::CROSS_ORIGIN_RESOURCE_POLICY, "same-origin"))
        // Under `no-referrer`, a browser sends our own forms with `Origin: null`.
        .add((header::REFERRER_POLICY, "same-origin"))
        .add((header::CACHE_CONTROL, "private, no-cache"))
}

/// Refuses a request that another site may have made a browser send.
pub async fn check_origin(
    access: Data<Access>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let asked = request.request();
    let is_guarded =
        !access.is_open() || access.rules.guarded_by_proxy || access.person(asked).is_some();
    let reason = if !is_guarded && !origin::is_for_loopback(asked) {
        "without a password, the dashboard answers only as localhost; set SPLITMAP_PASSWORD, or pass \
         --guarded-by-proxy if a proxy checks who may use it"
    } else if !asked.method().is_safe() && origin::is_cross_site(asked) {
        "a request from another site cannot change anything"
    } else {
        return Ok(next.call(request).await?.map_into_boxed_body());
    };
    let refusal = forbid(asked, reason);
    Ok(request.into_response(refusal))
}

/// Identifies the caller before the handler, and afterwards makes sure that it asked for a permission.
pub async fn authorize(
    access: Data<Access>,
    site: Data<Site>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let viewer = match access.identify(request.request()).await {
        Ok(viewer) => viewer,
        Err(denial) => {
            let challenge = challenge(&mut request, site, denial).await;
            return Ok(request.into_response(challenge));
        }
    };
    request.extensions_mut().insert::<Viewer>(viewer);
    let mut response = next.call(request).await?.map_into_boxed_body();
    let ruling = response.request().extensions().get::<Ruling>().copied();
    if is_sensitive(response.request(), ruling) {
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    let reason = match ruling {
        Some(Ruling::Granted(_)) => return Ok(response),
        Some(Ruling::Denied(scope)) => lacking(scope),
        Some(Ruling::DeniedUnits) => {
            "a breakdown or filter by the experiment's unit shows ids, so it needs the password, or a key \
             with the scope `export`"
        }
        None if response.status().is_success() => "this route names no permission, so it is closed",
        // A redirect, or the router's own "no such route".
        None => return Ok(response),
    };
    let refusal = forbid(response.request(), reason);
    Ok(response.into_response(refusal))
}

/// Whether the answer may show clients, keys or the audit log, which Back must not bring up after a logout.
/// Forms are not among these, since a browser would then forget what was typed.
fn is_sensitive(request: &HttpRequest, ruling: Option<Ruling>) -> bool {
    let names_a_client = Query::new(request.query_string().as_bytes())
        .text("id")
        .is_some();
    names_a_client || matches!(ruling, Some(Ruling::Granted(Scope::Export | Scope::Admin)))
}

fn lacking(scope: Scope) -> &'static str {
    match scope {
        Scope::Read | Scope::Track => "this needs the password, or a key with the scope `read`",
        Scope::Export => {
            "client ids and events need the password, or a key with the scope `export`"
        }
        Scope::Write => "a change needs the password, or a key with the scope `write`",
        Scope::Admin => "keys and the audit log need the password, or a key with the scope `admin`",
    }
}

fn wants_page(request: &HttpRequest) -> bool {
    let accept = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|accept| accept.to_str().ok());
    accept.is_some_and(|accept| accept.contains("text/html"))
}

fn forbid(request: &HttpRequest, reason: &str) -> HttpResponse {
    if wants_page(request) {
        return refusal_page(
            request,
            StatusCode::FORBIDDEN,
            &capitalized(&format!("{reason}.")),
        );
    }
    Problem::new(StatusCode::FORBIDDEN, reason).error_response()
}

/// Sends a person to the login page, and tells a program what is missing.
async fn challenge(request: &mut ServiceRequest, site: Data<Site>, denial: Denial) -> HttpResponse {
    let mut response = if wants_page(request.request()) {
        let typed = Typed::posted_by(request).await;
        login::ask(request.request(), site.clone(), &typed)
    } else {
        login::with_advice(
            Problem::new(denial.status(), denial).error_response(),
            denial,
        )
    };
    if matches!(denial, Denial::LoginEnded) {
        response
            .add_cookie(&session::end(request.request(), &site))
            .expect("a base path is fit for a header");
    }
    response
}

#[cfg(test)]
mod tests {
    use actix_web::middleware::from_fn;
    use actix_web::{App, test, web};
    use clap::Parser;

    use super::*;
    use crate::service::Services;
    use crate::store::{Location, Options};
    use crate::web::access::{AccessFlags, AccessRules};

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        access: AccessFlags,
    }

    #[actix_web::test]
    async fn a_route_that_names_no_permission_is_closed_even_to_an_editor() {
        let address = "127.0.0.1:1".parse().unwrap();
        let site = Site {
            base: Default::default(),
            tracking: address,
            dashboard: address,
            timezone: "UTC".parse().unwrap(),
            demo: false,
        };
        let rules = AccessRules::new(
            &Flags::parse_from(["serve", "--password=full"]).access,
            &site,
        )
        .unwrap();
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Folder(folder.path().into());
        let services = Services::new(store.open(&Options::default()).await.unwrap());
        let access = Access::new(rules, services.keys);
        let app = App::new()
            .app_data(Data::new(access))
            .app_data(Data::new(site))
            .route("/new-route", web::get().to(async || "a secret"))
            .wrap(from_fn(authorize));
        let request = test::TestRequest::get()
            .uri("/new-route")
            .insert_header(("authorization", "Bearer full"));

        let response =
            test::call_service(&test::init_service(app).await, request.to_request()).await;

        assert_eq!(response.status(), StatusCode::FORBIDDEN);
        assert!(!String::from_utf8_lossy(&test::read_body(response).await).contains("a secret"));
    }
}
