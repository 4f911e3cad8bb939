//! What someone had typed in a form when their login expired. It travels through the login page in hidden
//! fields, so nothing is stored.

use actix_web::dev::ServiceRequest;
use actix_web::http::Method;
use actix_web::{HttpMessage, web};

use crate::web::query::{Query, check_length};

/// Keeps its fields apart from the login form's own.
const PREFIX: &str = "typed.";
pub const MOST_BYTES: usize = 1 << 20;

/// A form's fields. There are none if the login interrupted nothing.
#[derive(Default)]
pub struct Typed(Option<Query>);

impl Typed {
    /// The form that this request posts. A file cannot be kept.
    pub async fn posted_by(request: &mut ServiceRequest) -> Self {
        if request.method() != Method::POST
            || request.content_type() != "application/x-www-form-urlencoded"
        {
            return Self::default();
        }
        let Ok(payload) = request.extract::<web::Payload>().await else {
            return Self::default();
        };
        match payload.to_bytes_limited(MOST_BYTES).await {
            Ok(Ok(body)) if check_length("form", &body).is_ok() => Self(Some(Query::new(&body))),
            _ => Self::default(),
        }
    }

    /// What the login form has carried.
    pub fn carried_by(login: &Query) -> Self {
        let mut fields = Query::default();
        for (name, value) in &login.0 {
            if let Some(name) = name.strip_prefix(PREFIX) {
                fields.0.push((name.into(), value.clone()));
            }
        }
        Self(login.text("resume").map(|_| fields))
    }

    /// The form's own fields, if there was a form.
    pub fn fields(&self) -> Option<&Query> {
        self.0.as_ref()
    }

    /// The hidden fields of a login form that carries it.
    pub fn to_carry(&self) -> Vec<(String, &str)> {
        let Some(fields) = &self.0 else {
            return Vec::new();
        };
        let mut carried = vec![("resume".to_owned(), "true")];
        for (name, value) in &fields.0 {
            carried.push((format!("{PREFIX}{name}"), value.as_str()));
        }
        carried
    }
}
