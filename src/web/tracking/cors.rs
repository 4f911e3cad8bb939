//! Which sites' pages may read the tracking port's answers.

use actix_web::HttpResponse;
use actix_web::dev::ServiceResponse;
use actix_web::http::header::{self, HeaderName, HeaderValue};
use regex::RegexSet;

#[derive(Debug, Clone)]
pub struct Cors {
    /// `None` allows every origin.
    origins: Option<RegexSet>,
    pub headers: HeaderValue,
    pub credentials: HeaderValue,
    pub methods: HeaderValue,
    pub expose_headers: HeaderValue,
}

impl Cors {
    /// In an origin such as `https://*.example.com`, a star stands for any text.
    pub fn new(origins: &[String]) -> Result<Self, regex::Error> {
        let pattern = |origin: &String| {
            format!(
                "^{}$",
                regex::escape(origin.trim().trim_end_matches('/')).replace(r"\*", ".*")
            )
        };
        let open = origins.is_empty() || origins.iter().any(|origin| origin == "*");
        Ok(Self {
            origins: (!open)
                .then(|| RegexSet::new(origins.iter().map(pattern)))
                .transpose()?,
            headers: HeaderValue::from_static(
                "Authorization, Content-Encoding, Content-Type, If-None-Match, X-Requested-With, X-Retry-Count",
            ),
            credentials: HeaderValue::from_static("true"),
            methods: HeaderValue::from_static("GET, POST"),
            expose_headers: HeaderValue::from_static("ETag, Retry-After"),
        })
    }

    pub fn allow<B>(&self, response: &mut ServiceResponse<B>) {
        let given = response.request().headers().get(header::ORIGIN);
        let origin = match &self.origins {
            None => Some(HeaderValue::from_static("*")),
            Some(origins) => given
                .filter(|given| given.to_str().is_ok_and(|given| origins.is_match(given)))
                .cloned(),
        };
        let headers = response.headers_mut();
        if self.origins.is_some() {
            headers.append(header::VARY, HeaderValue::from_static("Origin"));
        }
        let mut set =
            |name: HeaderName, value: &HeaderValue| drop(headers.insert(name, value.clone()));
        if let Some(origin) = origin {
            set(header::ACCESS_CONTROL_ALLOW_ORIGIN, &origin);
            set(header::ACCESS_CONTROL_ALLOW_HEADERS, &self.headers);
            set(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, &self.credentials);
            set(header::ACCESS_CONTROL_ALLOW_METHODS, &self.methods);
            set(header::ACCESS_CONTROL_EXPOSE_HEADERS, &self.expose_headers);
        }
    }
}

pub async fn preflight() -> HttpResponse {
    HttpResponse::Ok()
        .content_type("text/plain")
        .insert_header((header::ACCESS_CONTROL_MAX_AGE, 7200))
        .finish()
}
