//! Holds one request and its answer to the port's limits.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::error::PayloadError;
use actix_web::http::ConnectionType;
use actix_web::middleware::Next;
use actix_web::web::{Bytes, Data};
use futures_util::{StreamExt, stream};

use super::bodies::Share;
use super::connections::Connection;
use super::{Excess, Limits};
use crate::web::query::check_length;

pub async fn enforce(
    limits: Data<Limits>,
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<Answer>> {
    let connection =
        Connection::of(request.request()).filter(|connection| connection.start_working());
    let Some(connection) = connection else {
        let refusal = (limits.refuse)(Excess::Connections);
        let mut response = request.into_response(refusal);
        response
            .response_mut()
            .head_mut()
            .set_connection_type(ConnectionType::Close);
        return Ok(response.map_body(|_, body| Answer {
            body,
            _incoming: None,
            _working: None,
        }));
    };
    let working = Working(connection.clone());
    let incoming = Incoming::take_from(&mut request, connection, &limits);

    let mut response = match check_length("query", request.query_string().as_bytes()) {
        Ok(()) => next.call(request).await?.map_into_boxed_body(),
        Err(invalid) => request.into_response((limits.refuse)(Excess::Parameters(invalid))),
    };
    if incoming
        .as_ref()
        .is_some_and(|incoming| incoming.was_refused.get())
    {
        response = response.into_response((limits.refuse)(Excess::Bodies));
    }
    if limits.connections.is_crowded() {
        response
            .response_mut()
            .head_mut()
            .set_connection_type(ConnectionType::Close);
    }
    Ok(response.map_body(|_, body| {
        // A download is still being made. Any other answer is complete, and only waits for its reader.
        let working = (body.size() == BodySize::Stream).then_some(working);
        Answer {
            body,
            _incoming: incoming,
            _working: working,
        }
    }))
}

/// The connection is at work for as long as this lives.
struct Working(Arc<Connection>);

impl Drop for Working {
    fn drop(&mut self) {
        self.0.start_waiting();
    }
}

/// A request's body.
struct Incoming {
    payload: RefCell<Payload>,
    working: Working,
    share: Share,
    was_refused: Cell<bool>,
}

impl Incoming {
    /// Leaves the request a body that reads through this one.
    fn take_from(
        request: &mut ServiceRequest,
        connection: Arc<Connection>,
        limits: &Limits,
    ) -> Option<Rc<Self>> {
        let payload = request.take_payload();
        if matches!(payload, Payload::None) {
            return None;
        }
        let incoming = Rc::new(Self {
            payload: RefCell::new(payload),
            working: Working(connection),
            share: limits.bodies.share(),
            was_refused: Cell::new(false),
        });
        let chunks = stream::try_unfold(incoming.clone(), async |incoming| {
            Ok(incoming.next_chunk().await?.map(|chunk| (chunk, incoming)))
        });
        request.set_payload(Payload::from(chunks.boxed_local()));
        Some(incoming)
    }

    async fn next_chunk(&self) -> Result<Option<Bytes>, PayloadError> {
        let connection = &self.working.0;
        connection.start_waiting();
        let chunk = tokio::select! {
            biased;
            () = self.share.refused() => {
                self.was_refused.set(true);
                return Err(PayloadError::Overflow);
            }
            chunk = poll_fn(|context| self.payload.borrow_mut().poll_next_unpin(context)) => chunk.transpose()?,
        };
        if !connection.start_working() {
            return Err(PayloadError::Incomplete(None));
        }
        match &chunk {
            Some(chunk) => self.share.add(chunk.len()),
            None => self.share.finish(),
        }
        Ok(chunk)
    }
}

/// An answer's body, and what must last until it is sent.
pub struct Answer {
    body: BoxBody,
    /// The HTTP server closes a connection whose request is unfinished when it is answered. But if a chunked
    /// body has been dropped by then, it reads on instead, without any time limit.
    _incoming: Option<Rc<Incoming>>,
    _working: Option<Working>,
}

impl MessageBody for Answer {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
