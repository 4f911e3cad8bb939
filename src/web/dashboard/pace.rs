//! Gives up on a request's body that stalls or trickles, whatever its size and route.

use std::cell::Cell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::{Duration, Instant};

use actix_web::body::MessageBody;
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::error::PayloadError;
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::middleware::Next;
use actix_web::{HttpMessage, ResponseError};
use futures_util::{StreamExt, stream};

use crate::web::api::Problem;

/// Waiting for the sender uses this up, and every byte earns some of it back.
const LONGEST_STALL: Duration = Duration::from_secs(20);
const EARNED_BY_A_BYTE: Duration = Duration::from_millis(1);

pub async fn refuse_slow_bodies(
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let gave_up = Rc::new(Cell::new(false));
    let start = (request.take_payload(), LONGEST_STALL, gave_up.clone());
    let paced = stream::try_unfold(start, async |(mut body, allowance, gave_up)| {
        let asked = Instant::now();
        let Ok(chunk) = tokio::time::timeout(allowance, body.next()).await else {
            gave_up.set(true);
            return Err(PayloadError::Io(ErrorKind::TimedOut.into()));
        };
        Ok(chunk.transpose()?.map(|chunk| {
            let left =
                allowance.saturating_sub(asked.elapsed()) + EARNED_BY_A_BYTE * chunk.len() as u32;
            (chunk, (body, left.min(LONGEST_STALL), gave_up))
        }))
    });
    request.set_payload(Payload::from(paced.boxed_local()));
    let response = next.call(request).await?;
    if !gave_up.get() {
        return Ok(response.map_into_boxed_body());
    }
    let detail = "the body stopped for 20 seconds, or came at less than 1 kB a second";
    let mut problem = Problem::new(StatusCode::REQUEST_TIMEOUT, detail).error_response();
    problem
        .head_mut()
        .set_connection_type(ConnectionType::Close);
    Ok(response.into_response(problem))
}
