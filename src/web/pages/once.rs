//! Makes a form that is sent twice count once, on whichever nodes the copies land.
//!
//! A form that holds [`Frame::once`] has a random token. Copies with the same token and the same
//! fields are one submission: the first does the work, and the others get its redirect.

use actix_web::body::MessageBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::{Method, header};
use actix_web::middleware::Next;
use actix_web::web::{Bytes, Data};
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use sha2::{Digest, Sha256};

use super::failure::{Failure, PageResult};
use super::frame::{Frame, NOTICE, redirect};
use crate::service::submissions::{Claim, Landing, Submissions, Turn};
use crate::web::query::{Query, check_length};

/// The token's field.
pub const TOKEN: &str = "once";

/// The fields of the form that a request sent, for a page that must give them back.
#[derive(Clone)]
pub struct Posted(pub Query);

/// Guards every form but those with files, whose handlers call [`run`] once the files are in.
pub async fn guard(
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    if request.method() != Method::POST
        || request.content_type() != "application/x-www-form-urlencoded"
        || !Frame::of(request.request()).can_edit
    {
        return Ok(next.call(request).await?.map_into_boxed_body());
    }
    let body = match request.extract::<Bytes>().await {
        Ok(body) => body,
        Err(error) => return Ok(request.error_response(error)),
    };
    if let Err(error) = check_length("form", &body) {
        return Ok(request.error_response(Failure::from(error)));
    }
    let fields = Query::new(&body);
    request.set_payload(Payload::from(body));
    let turn = begin(request.request(), &fields).await;
    request.extensions_mut().insert(Posted(fields));
    let claim = match turn {
        Some(Turn::Repeat(landing)) => {
            let answer = land(request.request(), landing);
            return Ok(request.into_response(answer));
        }
        Some(Turn::First(claim)) => Some(claim),
        None => None,
    };
    let work = async move { Ok(next.call(request).await?.map_into_boxed_body()) };
    perform(
        claim,
        work,
        |answer: &actix_web::Result<ServiceResponse>| landing(answer.as_ref().ok()?.response()),
    )
    .await
}

/// Does `work`, unless a copy of the submission does. `fields` must tell one file from another.
pub async fn run(
    request: &HttpRequest,
    fields: &Query,
    work: impl Future<Output = PageResult> + 'static,
) -> PageResult {
    let claim = match begin(request, fields).await {
        Some(Turn::Repeat(landing)) => return Ok(land(request, landing)),
        Some(Turn::First(claim)) => Some(claim),
        None => None,
    };
    perform(claim, work, |answer| landing(answer.as_ref().ok()?)).await
}

/// `None` for a form without a token. So too if the store fails, which the work itself will then tell.
async fn begin(request: &HttpRequest, fields: &Query) -> Option<Turn> {
    fields.text(TOKEN)?;
    let submission = (request.uri().to_string(), &fields.0);
    let key = hex::encode(Sha256::digest(serde_json::to_vec(&submission).ok()?));
    let submissions = request.app_data::<Data<Submissions>>()?;
    submissions.begin(key.parse().ok()?).await.ok()
}

/// A second click makes the browser hang up on the first, so the work gets a task of its own.
async fn perform<T: 'static>(
    claim: Option<Claim>,
    work: impl Future<Output = T> + 'static,
    landing: fn(&T) -> Option<Landing>,
) -> T {
    let task = actix_web::rt::spawn(async move {
        match claim {
            Some(claim) => claim.perform(work, landing).await,
            None => work.await,
        }
    });
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(answer) => answer,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Where an answer sends the browser, if it is a redirect.
fn landing(answer: &HttpResponse) -> Option<Landing> {
    let location = answer.headers().get(header::LOCATION)?.to_str().ok()?;
    let notice = answer.cookies().find(|cookie| cookie.name() == NOTICE);
    // A query may hold a client id, so it is not stored. It is always the form's own.
    let (path, query) = location.split_once('?').unwrap_or((location, ""));
    Some(Landing {
        path: path.into(),
        keeps_query: !query.is_empty(),
        notice: notice.map(|cookie| cookie.value().into()),
    })
}

fn land(request: &HttpRequest, landing: Landing) -> HttpResponse {
    let mut url = landing.path;
    if landing.keeps_query {
        url = format!("{url}?{}", request.query_string());
    }
    match landing.notice {
        Some(notice) => Frame::of(request).done(url, &notice),
        None => redirect(url),
    }
}
