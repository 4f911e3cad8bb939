//! What all callers of a port together may hold: connections, and bytes of request bodies.

mod bodies;
mod connections;
mod exchange;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::dev::Extensions;
use actix_web::http::StatusCode;

use self::bodies::Bodies;
use self::connections::Connections;
pub use self::exchange::enforce;
use crate::model::Invalid;

/// Longer than a load balancer keeps an idle connection (a minute on AWS, ten on Google Cloud). Otherwise it
/// may send a request just as the connection closes, and answer 502.
pub const KEEP_ALIVE: Duration = Duration::from_secs(620);
/// For a request's head to arrive.
pub const HEAD_TIME: Duration = Duration::from_secs(20);

/// How many connections each port keeps.
#[derive(Debug, Clone, Copy)]
pub struct ConnectionCaps {
    pub tracking: usize,
    pub dashboard: usize,
}

impl ConnectionCaps {
    /// Shares out the descriptors that the store and the tracking port's threads do not need. With descriptors
    /// to spare, the caps bound the memory of the connections' buffers.
    pub fn new(open_files: u64, threads: usize) -> Self {
        const FOR_THE_STORE: usize = 384;
        const FOR_A_THREAD: usize = 6;
        let open_files = usize::try_from(open_files).unwrap_or(usize::MAX);
        let spare = open_files.saturating_sub(FOR_THE_STORE + FOR_A_THREAD * threads);
        // A connection takes two descriptors, and a crowded port briefly has an eighth more than its cap.
        Self {
            tracking: (spare / 3).clamp(16, 4096),
            dashboard: (spare / 20).clamp(8, 256),
        }
    }
}

/// Why a request is refused before its handler has acted.
#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error(transparent)]
    Parameters(Invalid),
    #[error(
        "the request bodies in progress reached {} MiB together, and this was the largest; send it again",
        bodies::TOTAL_BYTES >> 20
    )]
    Bodies,
    #[error("the server has too many connections")]
    Connections,
}

impl Excess {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Parameters(_) => StatusCode::BAD_REQUEST,
            Self::Bodies | Self::Connections => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// One for each port, shared by its threads. So are a copy's limits.
#[derive(Clone)]
pub struct Limits {
    connections: Arc<Connections>,
    bodies: Arc<Bodies>,
    /// Answers in the port's own format.
    refuse: fn(Excess) -> HttpResponse,
}

impl Limits {
    pub fn new(
        connections: usize,
        largest_body: usize,
        refuse: fn(Excess) -> HttpResponse,
    ) -> Self {
        Self {
            connections: Connections::start(connections),
            bodies: Bodies::new(largest_body),
            refuse,
        }
    }

    pub fn connections_for_a_thread(&self, threads: usize) -> usize {
        self.connections.most_for_a_thread(threads)
    }

    pub fn on_connect(&self) -> impl Fn(&dyn Any, &mut Extensions) + Send + Sync + use<> {
        let connections = self.connections.clone();
        move |stream, data| connections.register(stream, data)
    }
}
