//! Whether a server can hold the store, and whether it will keep it.
//!
//! It asks INFO and never CONFIG, which managed services refuse.

use std::collections::{BTreeSet, HashMap};

use redis::{ErrorKind, InfoDict, RedisError, cmd};

use super::{Endpoint, Link};
use crate::store::{Result, StoreError};

/// The first with script flags, which make a full server refuse a script whole.
const OLDEST_MAJOR: u32 = 7;

/// Says why the first request failed, and what to try.
pub fn unreachable(endpoint: &Endpoint, error: &RedisError) -> StoreError {
    let cause = error.to_string();
    let advice = if error.kind() == ErrorKind::AuthenticationFailed || cause.contains("NOAUTH") {
        "; check the user and password in the URL"
    } else if cause.contains("UnknownIssuer") {
        "; name a private certificate authority with ?ca=FILE"
    } else {
        ""
    };
    StoreError::Unusable(format!("cannot use Redis at {endpoint}: {cause}{advice}"))
}

/// Refuses a server that cannot work, and gives warnings about one that can lose data.
pub async fn check(endpoint: &Endpoint, link: &Link) -> Result<BTreeSet<String>> {
    let info = cmd("INFO");
    let servers = if link.is_cluster() {
        link.query::<HashMap<String, InfoDict>>(&info).await.map(|nodes| nodes.into_values().collect())
    } else {
        link.query(&info).await.map(|server| vec![server])
    };
    let servers: Vec<InfoDict> = match servers {
        Ok(servers) => servers,
        Err(error) if error.code() == Some("NOAUTH") => return Err(unreachable(endpoint, &error)),
        // An ACL may forbid INFO, and a Cluster may have a node down. Neither should keep a node from starting.
        Err(error) => {
            return Ok(
                [format!("cannot check Redis's version, eviction policy and persistence: {error}")].into()
            );
        }
    };
    match servers.iter().find_map(|server| obstacle(server, link.is_cluster())) {
        Some(obstacle) => Err(StoreError::Unusable(format!("cannot use Redis at {endpoint}: {obstacle}"))),
        None => Ok(servers.iter().flat_map(risks).collect()),
    }
}

fn field(server: &InfoDict, name: &str) -> String {
    server.get(name).unwrap_or_default()
}

fn obstacle(server: &InfoDict, as_cluster: bool) -> Option<String> {
    let version = field(server, "redis_version");
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major < OLDEST_MAJOR) {
        Some(format!(
            "it is version {version}, and Splitmap needs Redis {OLDEST_MAJOR}.0 or later, or Valkey"
        ))
    } else if as_cluster {
        None
    } else if server.contains_key(&"sentinel_masters") {
        Some("it is a sentinel; write redis+sentinel://HOST:PORT/MASTER_NAME".into())
    } else if field(server, "cluster_enabled") == "1" {
        Some("it is a node of a Cluster; write redis+cluster://HOST:PORT".into())
    } else if field(server, "role") == "slave" {
        Some("it is a replica; name its master".into())
    } else {
        None
    }
}

/// The `volatile-` policies are safe, because no key of the store expires.
fn risks(server: &InfoDict) -> impl Iterator<Item = String> {
    let policy = field(server, "maxmemory_policy");
    let eviction = policy.starts_with("allkeys").then(|| {
        format!(
            "Redis has maxmemory-policy {policy}, so it deletes experiments' data when memory is full; \
             set noeviction"
        )
    });
    let persistence = (field(server, "aof_enabled") == "0").then(|| {
        "Redis has no append-only file, so a crash loses every event since its last snapshot; set appendonly yes"
            .to_owned()
    });
    eviction.into_iter().chain(persistence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redis_before_7_is_refused_by_its_version() {
        let verdict = |version| obstacle(&InfoDict::new(&format!("redis_version:{version}\r\n")), false);
        assert!(verdict("6.2.14").unwrap().contains("version 6.2.14, and Splitmap needs Redis 7.0 or later"));
        assert_eq!([verdict("7.0.0"), verdict("10.1.0")], [None, None]);
    }
}
