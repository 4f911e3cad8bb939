//! The login page, and the one that follows it when a login expired under a form.

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use actix_web::web::Data;
use askama::Template;

use super::frame::{Frame, html};
use crate::web::Site;
use crate::web::access::Viewer;
use crate::web::query::Query;

#[derive(Template)]
#[template(path = "login.html")]
struct Login<'a> {
    frame: Frame,
    next: &'a str,
    carried: Vec<(String, &'a str)>,
    error: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "resume.html")]
struct Resume<'a> {
    frame: Frame,
    next: &'a str,
    fields: &'a Query,
}

/// Its form posts `password`, `next` and what is `carried` to `/login`.
pub fn login_page<'a>(
    site: Data<Site>,
    status: StatusCode,
    next: &'a str,
    carried: Vec<(String, &'a str)>,
    error: Option<&'a str>,
) -> HttpResponse {
    let frame = Frame::for_viewer(site, Viewer::default());
    let page = Login {
        frame,
        next,
        carried,
        error,
    };
    let answer = html(status, page.to_string());
    if page.carried.is_empty() {
        answer
    } else {
        never_stored(answer)
    }
}

/// Its form posts the fields to `next`. A redirect could do that too, but would send the password along.
pub fn resume_page(site: Data<Site>, next: &str, fields: &Query) -> HttpResponse {
    let frame = Frame::for_viewer(site, Viewer::default());
    let page = Resume {
        frame,
        next,
        fields,
    };
    never_stored(html(StatusCode::OK, page.to_string()))
}

/// What was typed may be about a client.
fn never_stored(mut page: HttpResponse) -> HttpResponse {
    let value = header::HeaderValue::from_static("no-store");
    page.headers_mut().insert(header::CACHE_CONTROL, value);
    page
}
