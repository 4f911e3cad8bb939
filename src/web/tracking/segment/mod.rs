//! Segment's HTTP API, so that a team can point the SDKs that it has at Splitmap.

mod message;

use std::io::Read;

use actix_web::http::{StatusCode, header};
use actix_web::web::{Bytes, Data, Payload, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::MultiGzDecoder;
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::value::RawValue;

use self::message::{Call, Message};
use super::Port;
use super::answer::{Failure, Tracked, respond};
use super::body::{BODY_BYTES, posted, read_body, too_large};
use super::json::{self, Unread};
use super::track::{Queued, identification, tracking};
use crate::metrics::METRICS;
use crate::model::Invalid;
use crate::service::tracking::Tracker;
use crate::web::query::Query;

/// Twice what Segment takes. An SDK drops a whole batch that is refused.
const MOST_MESSAGES: usize = 5000;
const MOST_ERRORS_TOLD: usize = 10;

/// Each route's name, its short form for analytics.js, and the type of its message. A batch has none.
const ROUTES: [(&str, &str, Option<&str>); 7] = [
    ("batch", "b", None),
    ("track", "t", Some("track")),
    ("identify", "i", Some("identify")),
    ("alias", "a", Some("alias")),
    ("page", "p", Some("page")),
    ("screen", "s", Some("screen")),
    ("group", "g", Some("group")),
];

#[derive(Default, Serialize)]
struct Accepted {
    /// Segment's word.
    success: bool,
    /// How many messages of a batch were refused.
    dropped: usize,
    /// Why the first of them were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Dropped>,
}

#[derive(Serialize)]
struct Dropped {
    index: usize,
    parameter: Option<String>,
    detail: String,
}

pub fn routes(config: &mut ServiceConfig) {
    for (name, short, kind) in ROUTES {
        for path in [name, short] {
            let handler = move |port: Data<Port>, request: HttpRequest, payload: Payload| {
                receive(port, request, payload, kind)
            };
            config.service(posted(&format!("/v1/{path}")).post(handler));
        }
    }
}

async fn receive(
    port: Data<Port>,
    request: HttpRequest,
    payload: Payload,
    kind: Option<&str>,
) -> HttpResponse {
    let accepted = async {
        // The unpacked body is gone before the wait, since the limit on all bodies does not count it.
        let queued = {
            let body = unpacked(&request, read_body(payload).await?)?;
            queue_all(&port, &request, &body, kind)?
        };
        settle(queued, kind.is_none()).await
    };
    respond(&Query::default(), accepted.await)
}

fn unpacked(request: &HttpRequest, body: Bytes) -> Result<Bytes, Failure> {
    let encoding = request.headers().get(header::CONTENT_ENCODING);
    if !encoding.is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip")) {
        return Ok(body);
    }
    let mut plain = Vec::new();
    let mut decoder = MultiGzDecoder::new(&body[..]).take(BODY_BYTES as u64 + 1);
    let read = decoder.read_to_end(&mut plain);
    read.map_err(|error| Invalid::new("body", format!("must be valid gzip: {error}")))?;
    if plain.len() > BODY_BYTES {
        let most = BODY_BYTES >> 20;
        return Err(too_large(format!("must unpack to at most {most} MiB")));
    }
    Ok(plain.into())
}

fn queue_all(
    port: &Port,
    request: &HttpRequest,
    body: &[u8],
    kind: Option<&str>,
) -> Result<Vec<Queued>, Failure> {
    let body: &RawValue = serde_json::from_slice(body)
        .map_err(|error| Invalid::new("body", format!("must be JSON, in UTF-8: {error}")))?;
    let envelope = Message::new("body", body, None)?;
    let keys = [
        basic_user(request),
        envelope.text("writeKey")?.map(Into::into),
    ];
    let mut keys = keys.iter().flatten();
    let trusted = port.trusts(request) || keys.any(|key| port.access.trusts_secret(key));
    let tracker = port.tracker_for(request);
    if let Some(kind) = kind {
        return Ok(vec![queue(tracker, envelope.call(kind, trusted), trusted)]);
    }
    let batch = envelope.field("batch");
    let batch = batch.ok_or_else(|| Failure::missing("batch"))?;
    let messages =
        json::array(batch.get().as_bytes(), MOST_MESSAGES).map_err(|unread| match unread {
            Unread::Malformed(_) => Invalid::new("batch", "must be a JSON array").into(),
            Unread::TooMany => too_large(format!("must hold at most {MOST_MESSAGES} messages")),
        })?;
    let shared = envelope.shared()?;
    let read = |message| {
        let message = Message::new("batch", message, Some(&shared))?;
        message.call(&message.text("type")?.unwrap_or_default(), trusted)
    };
    let queued = messages
        .into_iter()
        .map(|message| queue(tracker, read(message), trusted));
    Ok(queued.collect())
}

/// The write key that most SDKs send as the user of `Authorization: Basic`.
fn basic_user(request: &HttpRequest) -> Option<String> {
    let value = request.headers().get(header::AUTHORIZATION)?;
    let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    // The password is empty, and a token may hold a colon.
    Some(pair.strip_suffix(':').unwrap_or(&pair).into())
}

fn queue(tracker: &Tracker, call: Result<Call, Failure>, trusted: bool) -> Queued {
    let outcome = match call {
        Ok(Call::Track(query)) => return tracking(tracker, &query, trusted),
        Ok(Call::Identify(query)) => return identification(tracker, &query, trusted),
        Ok(Call::Nothing) => Ok(Tracked::Logged {}),
        Err(failure) => {
            METRICS.dropped("invalid");
            Err(failure)
        }
    };
    std::future::ready(outcome).boxed_local()
}

/// A fault of the store fails a whole batch, so that the SDK sends it again. Each message's id then keeps
/// it from counting twice.
async fn settle(queued: Vec<Queued>, is_batch: bool) -> Result<Accepted, Failure> {
    let mut accepted = Accepted {
        success: true,
        ..Accepted::default()
    };
    for (index, answer) in queued.into_iter().enumerate() {
        let Err(failure) = answer.await else { continue };
        if !is_batch || failure.code == StatusCode::SERVICE_UNAVAILABLE {
            return Err(failure);
        }
        accepted.dropped += 1;
        if accepted.errors.len() < MOST_ERRORS_TOLD {
            accepted.errors.push(Dropped {
                index,
                parameter: failure.parameter,
                detail: failure.detail,
            });
        }
    }
    Ok(accepted)
}
