//! Making one connection: to a server, to the master that Sentinel names, or to a Cluster.

use std::future::pending;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use futures_util::future::select_ok;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClientBuilder;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo,
    IntoConnectionInfo, Pipeline, RedisConnectionInfo, RedisFuture, RedisResult, TlsCertificates,
    Value, cmd,
};
use tokio::time::sleep;

use super::endpoint::{Endpoint, Login, Tls, Topology};

const CONNECT_TIME: Duration = Duration::from_secs(2);

/// How often to ask the sentinel for the master. After a planned failover the old master takes
/// writes for some ten seconds more, and all are lost. Asking this often cuts that short.
const SENTINEL_POLL: Duration = Duration::from_millis(100);

type Address = (String, u16);

#[derive(Clone)]
pub enum Connection {
    Server(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// The sentinel that named the master in use.
pub struct SentinelWatch {
    sentinel: MultiplexedConnection,
    service: String,
    master: Address,
}

pub async fn connect(
    endpoint: &Endpoint,
    response_time: Duration,
) -> RedisResult<(Connection, Option<SentinelWatch>)> {
    // Built with two providers, as any dependency can cause, rustls picks neither. A repeat does
    // nothing.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let server = async |address| {
        dial(
            endpoint,
            describe(endpoint, address, &endpoint.login, endpoint.database)?,
            response_time,
        )
        .await
    };
    match &endpoint.topology {
        Topology::Standalone => Ok((Connection::Server(server(&endpoint.hosts[0]).await?), None)),
        Topology::Cluster => Ok((
            Connection::Cluster(cluster(endpoint, response_time).await?),
            None,
        )),
        Topology::Sentinel { service, login } => {
            // All at once, so that a sentinel which is down or behind the times delays nothing.
            let attempts = endpoint.hosts.iter().map(|address| {
                Box::pin(async move {
                    let mut sentinel = dial(
                        endpoint,
                        describe(endpoint, address, login, 0)?,
                        CONNECT_TIME,
                    )
                    .await?;
                    let master = master_of(&mut sentinel, service).await?;
                    let info = describe(endpoint, &master, &endpoint.login, endpoint.database)?;
                    let mut connection = dial(endpoint, info, response_time).await?;
                    require_master(&mut connection).await?;
                    let watch = SentinelWatch {
                        sentinel,
                        service: service.clone(),
                        master,
                    };
                    RedisResult::Ok((Connection::Server(connection), Some(watch)))
                })
            });
            Ok(select_ok(attempts).await?.0)
        }
    }
}

/// Ends when the sentinel names another master or stops answering. Without a sentinel it never
/// ends.
pub async fn master_in_doubt(watch: Option<SentinelWatch>) {
    let Some(SentinelWatch {
        mut sentinel,
        service,
        master,
    }) = watch
    else {
        return pending().await;
    };
    while master_of(&mut sentinel, &service)
        .await
        .is_ok_and(|named| named == master)
    {
        sleep(SENTINEL_POLL).await;
    }
}

async fn master_of(sentinel: &mut MultiplexedConnection, service: &str) -> RedisResult<Address> {
    let named: Option<Address> = cmd("SENTINEL")
        .arg("GET-MASTER-ADDR-BY-NAME")
        .arg(service)
        .query_async(sentinel)
        .await?;
    Ok(named
        .ok_or_else(|| io::Error::other(format!("Sentinel knows no master named {service}")))?)
}

/// Fails for a replica. An ACL may forbid ROLE, and a replica then shows itself by refusing the
/// first write.
async fn require_master(connection: &mut MultiplexedConnection) -> RedisResult<()> {
    match cmd("ROLE").query_async::<Vec<Value>>(connection).await {
        Ok(role) if role.first() == Some(&Value::BulkString(b"master".into())) => Ok(()),
        Ok(_) => {
            Err(io::Error::other("the server that Sentinel names is not yet the master").into())
        }
        Err(error) if error.code() == Some("NOPERM") => Ok(()),
        Err(error) => Err(error),
    }
}

fn tcp() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn describe(
    endpoint: &Endpoint,
    address: &Address,
    login: &Login,
    database: u32,
) -> RedisResult<ConnectionInfo> {
    let (host, port) = address.clone();
    let address = match endpoint.tls {
        Some(_) => ConnectionAddr::TcpTls {
            host,
            port,
            insecure: false,
            tls_params: None,
        },
        None => ConnectionAddr::Tcp(host, port),
    };
    let mut settings = RedisConnectionInfo::default().set_db(database.into());
    if let Some(user) = &login.user {
        // Without a password the client would not log in at all, and would act as the default user.
        settings = settings.set_username(user).set_password("");
    }
    if let Some(password) = &login.password {
        settings = settings.set_password(password);
    }
    Ok(address
        .into_connection_info()?
        .set_redis_settings(settings)
        .set_tcp_settings(tcp()))
}

/// The certificates. They are read for each connection, so that renewed certificates need no
/// restart.
fn certificates(tls: &Tls) -> io::Result<TlsCertificates> {
    let read = |path: &Path| {
        fs::read(path)
            .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
    };
    let client_tls = match (&tls.cert, &tls.key) {
        (Some(cert), Some(key)) => Some(ClientTlsConfig {
            client_cert: read(cert)?,
            client_key: read(key)?,
        }),
        _ => None,
    };
    Ok(TlsCertificates {
        client_tls,
        root_cert: tls.ca.as_deref().map(read).transpose()?,
    })
}

async fn dial(
    endpoint: &Endpoint,
    info: ConnectionInfo,
    response_time: Duration,
) -> RedisResult<MultiplexedConnection> {
    let client = match &endpoint.tls {
        Some(tls) => Client::build_with_tls(info, certificates(tls)?)?,
        None => Client::open(info)?,
    };
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CONNECT_TIME))
        .set_response_timeout(Some(response_time));
    client
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

/// Connects to a Cluster. Left to itself, the Cluster client waits for a reply for ever and sleeps
/// over a second between tries.
async fn cluster(endpoint: &Endpoint, response_time: Duration) -> RedisResult<ClusterConnection> {
    let seeds = endpoint
        .hosts
        .iter()
        .map(|address| describe(endpoint, address, &endpoint.login, 0));
    let mut builder = ClusterClientBuilder::new(seeds.collect::<RedisResult<Vec<_>>>()?)
        .tcp_settings(tcp())
        .connection_timeout(CONNECT_TIME)
        .response_timeout(response_time)
        .retries(4)
        .min_retry_wait(5)
        .max_retry_wait(20);
    if let Some(tls) = &endpoint.tls {
        builder = builder.certs(certificates(tls)?);
    }
    builder.build()?.get_async_connection().await
}

impl Connection {
    fn inner(&mut self) -> &mut (dyn ConnectionLike + Send) {
        match self {
            Self::Server(connection) => connection,
            Self::Cluster(connection) => connection,
        }
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.inner().req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.inner().req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Server(connection) => connection.get_db(),
            Self::Cluster(connection) => connection.get_db(),
        }
    }
}
