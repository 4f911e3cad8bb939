//! A connection to Redis that comes back by itself.
//!
//! One task makes every connection. Requests never dial, so none can abandon an attempt half way or
//! queue behind one, and while Redis is down each fails at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, RedisResult, ScriptInvocation};
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::connect::{Connection, SentinelWatch, connect, master_in_doubt};
use super::endpoint::Endpoint;

/// The time between attempts to connect, and between tries while a slot moves.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Link {
    line: watch::Receiver<RedisResult<Line>>,
    response_time: Duration,
    is_cluster: bool,
}

/// The connection in use.
#[derive(Clone)]
struct Line {
    connection: Connection,
    /// Asks for a new connection. Each has its own, so that a late request cannot end its
    /// successor.
    broken: Arc<Notify>,
}

impl Line {
    fn new(connection: Connection) -> Self {
        Self {
            connection,
            broken: Arc::default(),
        }
    }
}

impl Link {
    pub async fn open(endpoint: &Endpoint, response_time: Duration) -> RedisResult<Self> {
        let (connection, sentinel) = connect(endpoint, response_time).await?;
        let first = Line::new(connection);
        let (sender, line) = watch::channel(Ok(first.clone()));
        let is_cluster = endpoint.is_cluster();
        let endpoint = endpoint.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                () = keep_connected(&endpoint, response_time, &sender, (first, sentinel)) => {}
            }
        });
        Ok(Self {
            line,
            response_time,
            is_cluster,
        })
    }

    pub fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    /// Fails while every request would fail at once, for want of a connection.
    pub fn check_connected(&self) -> RedisResult<()> {
        self.line.borrow().clone().map(drop)
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.send(|mut connection| async move { command.query_async(&mut connection).await })
            .await
    }

    /// Sends a pipeline. On Cluster, all its keys must lie in one slot.
    pub async fn pipeline<T: FromRedisValue>(&self, pipeline: &Pipeline) -> RedisResult<T> {
        self.send(|mut connection| async move { pipeline.query_async(&mut connection).await })
            .await
    }

    pub async fn script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        self.send(|mut connection| async move { script.invoke_async(&mut connection).await })
            .await
    }

    /// Sends a request. Everything that the store sends may be sent twice, so it waits out a moving
    /// slot, and gets one more try when a connection breaks.
    async fn send<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl Fn(Connection) -> F,
    ) -> RedisResult<T> {
        let mut lines = self.line.clone();
        let started = Instant::now();
        let mut repeated = false;
        loop {
            let Line { connection, broken } = lines.borrow_and_update().clone()?;
            let error = match request(connection).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let reconnect = self.calls_for_new_connection(&error);
            if reconnect {
                broken.notify_one();
            }
            let slot_moves =
                self.is_cluster && matches!(error.code(), Some("TRYAGAIN" | "ASK" | "MOVED"));
            if slot_moves && started.elapsed() < self.response_time {
                sleep(PAUSE).await;
                continue;
            }
            if repeated || !(reconnect || error.is_io_error()) {
                return Err(error);
            }
            repeated = true;
            if reconnect {
                lines.changed().await.map_err(|_| error)?;
            }
        }
    }

    /// Whether an error needs a new connection. The Cluster client mends a closed connection, but
    /// never looks for the successor of a silent node. READONLY means that a failover has left this
    /// server a replica.
    fn calls_for_new_connection(&self, error: &RedisError) -> bool {
        if self.is_cluster {
            return error.is_timeout();
        }
        error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
    }
}

async fn keep_connected(
    endpoint: &Endpoint,
    response_time: Duration,
    lines: &watch::Sender<RedisResult<Line>>,
    (mut line, mut sentinel): (Line, Option<SentinelWatch>),
) {
    loop {
        let mut broken = tokio::select! {
            () = line.broken.notified() => true,
            () = master_in_doubt(sentinel) => false,
        };
        (line, sentinel) = loop {
            match connect(endpoint, response_time).await {
                Ok((connection, sentinel)) => break (Line::new(connection), sentinel),
                Err(error) => {
                    // A master outlives its sentinels, and the Cluster client knows nodes that the
                    // URL does not, so the old connection may still be the best there is.
                    broken |= line.broken.notified().now_or_never().is_some();
                    let usable = !broken || endpoint.is_cluster();
                    lines.send_modify(|held| {
                        *held = if usable { Ok(line.clone()) } else { Err(error) }
                    });
                    sleep(PAUSE).await;
                }
            }
        };
        lines.send_modify(|held| *held = Ok(line.clone()));
    }
}
