//! `POST /cookie`: sets the browser's id cookie anew, since Safari cuts short one that a script has set.
//!
//! It only repeats the id that the browser sent, so no caller can give a visitor another.

use actix_web::http::header::{self, HeaderValue};
use actix_web::web::ServiceConfig;
use actix_web::{HttpRequest, HttpResponse};

use super::answer::{Failure, respond};
use super::body::posted;
use crate::model::Invalid;
use crate::web::query::Query;

const PREFIX: &[u8] = b"sixpack_client_id=";
/// 400 days, the most that browsers allow.
const ATTRIBUTES: &str = "; Max-Age=34560000; Path=/; SameSite=Lax";

/// Not GET: a shared cache that kept the answer would give every visitor one id.
pub fn routes(config: &mut ServiceConfig) {
    config.service(posted("/cookie").post(renew));
}

async fn renew(request: HttpRequest, query: Query) -> HttpResponse {
    let domain = query.text("domain").unwrap_or_default();
    let is_host_byte = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if !domain.bytes().all(is_host_byte) {
        let invalid = Invalid::new("domain", "must be a domain, such as example.com");
        return respond(&Query::default(), Err::<(), _>(Failure::from(invalid)));
    }
    let mut response = HttpResponse::NoContent();
    response.insert_header((header::CACHE_CONTROL, "no-store"));
    if let Some(cookie) = newest_id_cookie(&request) {
        let mut line = [cookie, ATTRIBUTES.as_bytes()].concat();
        if !domain.is_empty() {
            line.extend(format!("; Domain={domain}").bytes());
        }
        let line = HeaderValue::from_bytes(&line).expect("it is made of a header's bytes");
        response.insert_header((header::SET_COOKIE, line));
    }
    response.finish()
}

/// Its name and value, as they were sent. Browsers list the newest last.
fn newest_id_cookie(request: &HttpRequest) -> Option<&[u8]> {
    let headers = request.headers().get_all(header::COOKIE);
    let cookies = headers.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    cookies
        .map(<[u8]>::trim_ascii)
        .rfind(|cookie| cookie.starts_with(PREFIX))
}
