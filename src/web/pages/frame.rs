//! What every page needs: who is looking, where links lead, and how an answer is sent.

use std::future::{Ready, ready};

use actix_web::body::MessageBody;
use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::Next;
use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest, HttpResponse};
use askama::Template;

use super::assets;
use super::failure::{Failure, PageResult};
use super::once::TOKEN;
use crate::model::name::{ExperimentName, Label};
use crate::model::scope::Scope;
use crate::web::Site;
use crate::web::access::Viewer;
use crate::web::query::experiment_in_path;

/// The cookie that takes a form's success to the next page.
pub const NOTICE: &str = "splitmap_done";

#[derive(Clone)]
pub struct Frame {
    pub site: Data<Site>,
    pub can_edit: bool,
    pub can_export: bool,
    pub is_admin: bool,
    pub signed_in: bool,
    /// The key or person that the history will name.
    pub viewer: Option<Label>,
    /// What the last form did.
    pub notice: Option<String>,
}

impl Frame {
    pub fn of(request: &HttpRequest) -> Self {
        let site = request
            .app_data::<Data<Site>>()
            .expect("the dashboard's app holds its site")
            .clone();
        let notice = request
            .cookie(NOTICE)
            .filter(|_| request.method().is_safe());
        Self {
            notice: notice.map(|cookie| cookie.value().into()),
            ..Self::for_viewer(site, Viewer::of(request))
        }
    }

    pub fn for_viewer(site: Data<Site>, viewer: Viewer) -> Self {
        Self {
            site,
            can_edit: viewer.scopes.allow(Scope::Write),
            can_export: viewer.scopes.allow(Scope::Export),
            is_admin: viewer.scopes.allow(Scope::Admin),
            signed_in: viewer.signed_in,
            viewer: viewer.name,
            notice: None,
        }
    }

    /// The hidden field that makes a form count once, however often it is sent.
    pub fn once(&self) -> String {
        let token: u128 = rand::random();
        format!(r#"<input type="hidden" name="{TOKEN}" value="{token:x}">"#)
    }

    /// Sends the browser on after a form has succeeded, to a page that says so.
    pub fn done(&self, url: String, notice: &str) -> HttpResponse {
        HttpResponse::SeeOther()
            .insert_header((header::LOCATION, url))
            .cookie(self.notice_cookie(notice, Duration::MINUTE))
            .finish()
    }

    fn notice_cookie(&self, notice: &str, lifetime: Duration) -> Cookie<'static> {
        Cookie::build(NOTICE, Site::escape(notice).to_string())
            .path(self.site.home())
            .max_age(lifetime)
            .http_only(true)
            .same_site(SameSite::Strict)
            .finish()
    }

    /// The list, narrowed to the experiments with one project, owner or tag.
    pub fn list(&self, facet: &str, value: &str) -> String {
        with_query(&self.site.home(), [(facet, value)])
    }

    pub fn api(&self, experiment: &str, route: &str) -> String {
        format!(
            "{}/api/v1/experiments/{}/{route}",
            self.site.base,
            Site::escape(experiment)
        )
    }

    pub fn stylesheet(&self) -> String {
        format!(
            "{}/static/dashboard.css?v={:x}",
            self.site.base,
            *assets::VERSION
        )
    }
}

impl FromRequest for Frame {
    type Error = actix_web::Error;
    type Future = Ready<actix_web::Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(Ok(Self::of(request)))
    }
}

/// A notice is shown on one page.
pub async fn forget_notice(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let frame = Frame::of(request.request());
    let mut answer = next.call(request).await?.map_into_boxed_body();
    if frame.notice.is_some() && !answer.status().is_redirection() {
        let expired = frame.notice_cookie("", Duration::ZERO);
        answer.response_mut().add_cookie(&expired)?;
    }
    Ok(answer)
}

/// The `{name}` in a route.
pub struct Named(pub ExperimentName);

impl FromRequest for Named {
    type Error = Failure;
    type Future = Ready<Result<Self, Failure>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(experiment_in_path(request).map(Self).map_err(Failure::from))
    }
}

pub struct Link {
    pub label: String,
    pub url: String,
    /// Whether it leads to what is shown.
    pub current: bool,
}

impl Link {
    pub fn new(label: impl ToString, url: String) -> Self {
        Self {
            label: label.to_string(),
            url,
            current: false,
        }
    }

    pub fn current(self, current: bool) -> Self {
        Self { current, ..self }
    }
}

pub fn with_query(
    path: &str,
    pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish();
    // A colon is safe in a query, and `segment=country:SE` reads better with it.
    if query.is_empty() {
        path.into()
    } else {
        format!("{path}?{}", query.replace("%3A", ":"))
    }
}

pub fn show(status: StatusCode, page: &impl Template) -> PageResult {
    Ok(html(status, page.render()?))
}

pub fn html(status: StatusCode, body: String) -> HttpResponse {
    HttpResponse::build(status)
        .content_type("text/html; charset=utf-8")
        .body(body)
}

pub fn redirect(url: String) -> HttpResponse {
    HttpResponse::SeeOther()
        .insert_header((header::LOCATION, url))
        .finish()
}
