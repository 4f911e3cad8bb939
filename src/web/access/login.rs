//! Logging in and out.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::{self, Bytes, Data, PayloadConfig, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use url::{Position, Url};

use super::identify::Denial;
use super::typed::{self, Typed};
use super::{Access, session};
use crate::metrics::METRICS;
use crate::service::keys::NamedKey;
use crate::view::advice::capitalized;
use crate::web::Site;
use crate::web::pages::{login_page, refusal_page, resume_page};
use crate::web::query::{Query, check_length};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(
            web::resource("/login")
                .app_data(PayloadConfig::new(typed::MOST_BYTES))
                .get(form)
                .post(log_in),
        )
        .service(web::resource("/logout").post(log_out));
}

impl Denial {
    pub fn status(self) -> StatusCode {
        match self {
            Self::Anonymous | Self::Wrong | Self::UnknownKey | Self::LoginEnded => {
                StatusCode::UNAUTHORIZED
            }
            Self::TrackingKey => StatusCode::FORBIDDEN,
            Self::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Unchecked => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Adds the header that the denial's status calls for.
pub fn with_advice(mut response: HttpResponse, denial: Denial) -> HttpResponse {
    let (name, value) = match denial {
        Denial::Throttled(wait) => (header::RETRY_AFTER, (wait.as_secs() + 1).into()),
        Denial::Unchecked => (header::RETRY_AFTER, 1.into()),
        _ => (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
    };
    response.headers_mut().insert(name, value);
    response
}

/// Sends the browser to the login page, and from there back to what it asked for.
pub fn ask(request: &HttpRequest, site: Data<Site>, typed: &Typed) -> HttpResponse {
    let wanted = request
        .uri()
        .path_and_query()
        .map_or("", |wanted| wanted.as_str());
    if typed.fields().is_some() {
        let page = login_page(
            site,
            StatusCode::UNAUTHORIZED,
            wanted,
            typed.to_carry(),
            None,
        );
        return with_advice(page, Denial::Anonymous);
    }
    see(format!("{}/login?next={}", site.base, Site::escape(wanted))).finish()
}

async fn form(access: Data<Access>, site: Data<Site>, query: Query) -> HttpResponse {
    let next = destination(&site, &query);
    if access.is_open() && access.keys.recent().is_empty() {
        see(next).finish()
    } else {
        login_page(site, StatusCode::OK, &next, Vec::new(), None)
    }
}

async fn log_in(
    access: Data<Access>,
    site: Data<Site>,
    request: HttpRequest,
    form: Bytes,
) -> HttpResponse {
    if let Err(invalid) = check_length("form", &form) {
        return refusal_page(&request, StatusCode::BAD_REQUEST, &invalid.to_string());
    }
    let form = Query::new(&form);
    let typed = Typed::carried_by(&form);
    // No password has a space at its ends, but a pasted one often does.
    let guess = form.text("password").unwrap_or_default().trim();
    let next = destination(&site, &form);
    // Without a password, a key is a way to be named in the history.
    if access.is_open() && !NamedKey::is_spelled_like(guess) {
        return see(next).finish();
    }
    match access.check(&request, guess).await {
        Ok(credential) => {
            if let Err(error) = access.keys.refresh_login_secret().await {
                METRICS.store_failed("read the secret of logins", &error);
            }
            let signer = access.keys.login_secret();
            let cookie = session::begin(&request, &site, &signer, &credential.secret);
            let mut response = match typed.fields() {
                Some(fields) => resume_page(site, &next, fields),
                None => see(next).finish(),
            };
            response
                .add_cookie(&cookie)
                .expect("a base path is fit for a header");
            response
        }
        Err(denial) => {
            let message = capitalized(&format!("{denial}."));
            with_advice(
                login_page(
                    site,
                    denial.status(),
                    &next,
                    typed.to_carry(),
                    Some(&message),
                ),
                denial,
            )
        }
    }
}

async fn log_out(access: Data<Access>, site: Data<Site>, request: HttpRequest) -> HttpResponse {
    let next = if access.is_open() || access.person(&request).is_some() {
        site.home()
    } else {
        format!("{}/login", site.base)
    };
    see(next).cookie(session::end(&request, &site)).finish()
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
