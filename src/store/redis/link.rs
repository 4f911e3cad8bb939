//! A connection to Redis that comes back by itself.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, Pipeline, RedisResult,
    ScriptInvocation,
};
use tokio::sync::Mutex;

const CONNECT_TIME: Duration = Duration::from_secs(2);

pub struct Link {
    client: Client,
    response_time: Duration,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Link {
    pub fn new(url: &str, response_time: Duration) -> RedisResult<Self> {
        let info = url.into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { client: Client::open(info)?, response_time, connection: Mutex::default() })
    }

    pub fn is_cluster(&self) -> bool {
        false
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        self.send(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    pub async fn pipeline<T: FromRedisValue>(&self, pipeline: &Pipeline) -> RedisResult<T> {
        self.send(|mut connection| async move { pipeline.query_async(&mut connection).await }).await
    }

    pub async fn script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        self.send(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// Everything that the store sends may be sent twice, so a broken connection gets one more try.
    async fn send<T, F: Future<Output = RedisResult<T>>>(
        &self,
        request: impl Fn(MultiplexedConnection) -> F,
    ) -> RedisResult<T> {
        match request(self.connect().await?).await {
            Err(error) if error.is_io_error() || error.is_unrecoverable_error() => {
                drop(self.connection.lock().await.take())
            }
            result => return result,
        }
        request(self.connect().await?).await
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut held = self.connection.lock().await;
        if let Some(connection) = &*held {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIME))
            .set_response_timeout(Some(self.response_time));
        Ok(held.insert(self.client.get_multiplexed_async_connection_with_config(&config).await?).clone())
    }
}
