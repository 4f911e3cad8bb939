//! Logging in and out.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::{self, Bytes, Data, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use url::{Position, Url};

use super::{Access, Denial, session};
use crate::view::advice::capitalized;
use crate::web::Site;
use crate::web::pages::login_page;
use crate::web::query::Query;

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(web::resource("/login").get(form).post(log_in))
        .service(web::resource("/logout").post(log_out));
}

impl Denial {
    pub fn status(self) -> StatusCode {
        if let Self::Throttled(_) = self {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::UNAUTHORIZED
        }
    }
}

/// Adds the header that the denial's status calls for.
pub fn with_advice(mut response: HttpResponse, denial: Denial) -> HttpResponse {
    let (name, value) = match denial {
        Denial::Throttled(wait) => (header::RETRY_AFTER, (wait.as_secs() + 1).into()),
        _ => (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
    };
    response.headers_mut().insert(name, value);
    response
}

/// Sends the browser to the login page, and from there back to what it asked for.
pub fn ask(request: &HttpRequest, site: &Site) -> HttpResponse {
    let wanted = request
        .uri()
        .path_and_query()
        .map_or("", |wanted| wanted.as_str());
    see(format!("{}/login?next={}", site.base, Site::escape(wanted))).finish()
}

async fn form(access: Data<Access>, site: Data<Site>, query: Query) -> HttpResponse {
    let next = destination(&site, &query);
    if access.is_open() {
        see(next).finish()
    } else {
        login_page(site, StatusCode::OK, &next, None)
    }
}

async fn log_in(
    access: Data<Access>,
    site: Data<Site>,
    request: HttpRequest,
    form: Bytes,
) -> HttpResponse {
    let form = Query::new(&form);
    // No password has a space at its ends, but a pasted one often does.
    let guess = form.text("password").unwrap_or_default().trim();
    let next = destination(&site, &form);
    if access.is_open() {
        return see(next).finish();
    }
    match access.attempt(&request, |secret| secret.is(guess)) {
        Ok((_, secret)) => see(next)
            .cookie(session::begin(&request, &site, secret))
            .finish(),
        Err(denial) => {
            let message = capitalized(&format!("{denial}."));
            with_advice(
                login_page(site, denial.status(), &next, Some(&message)),
                denial,
            )
        }
    }
}

async fn log_out(site: Data<Site>, request: HttpRequest) -> HttpResponse {
    see(format!("{}/login", site.base))
        .cookie(session::end(&request, &site))
        .finish()
}

/// `next` if it lies in this dashboard, or else the list: a link to the login must not lead elsewhere.
fn destination(site: &Site, fields: &Query) -> String {
    let within = |next| {
        let home = Url::parse("http://dashboard")
            .and_then(|root| root.join(&site.home()))
            .ok()?;
        let next = home
            .join(next)
            .ok()
            .filter(|next| next.as_str().starts_with(home.as_str()))?;
        Some(next[Position::BeforePath..].to_owned()).filter(|path| !path.starts_with("//"))
    };
    fields
        .text("next")
        .and_then(within)
        .unwrap_or_else(|| site.home())
}

fn see(location: String) -> HttpResponseBuilder {
    let mut response = HttpResponse::SeeOther();
    response.insert_header((header::LOCATION, location));
    response
}
