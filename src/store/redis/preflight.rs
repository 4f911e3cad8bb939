//! Whether a server can hold the store, and whether it will keep it.
//!
//! It asks INFO and never CONFIG, which managed services refuse.

use std::collections::BTreeSet;

use redis::{ErrorKind, InfoDict, RedisError, RedisResult};

use super::Endpoint;
use crate::store::{Result, StoreError};

/// The oldest Redis that works. It is the first with script flags, which make a full server refuse
/// a script whole.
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

/// Refuses masters that cannot work or may delete data, and gives warnings about other risks.
pub fn check(endpoint: &Endpoint, masters: Vec<RedisResult<InfoDict>>) -> Result<BTreeSet<String>> {
    let mut warnings = BTreeSet::new();
    for master in masters {
        match master {
            Ok(master) => {
                if let Some(obstacle) = obstacle(&master, endpoint.is_cluster()) {
                    return Err(StoreError::Unusable(format!(
                        "cannot use Redis at {endpoint}: {obstacle}"
                    )));
                }
                warnings.extend(risks(&master).map(String::from));
            }
            Err(error) if error.code() == Some("NOAUTH") => {
                return Err(unreachable(endpoint, &error));
            }
            // An ACL may forbid INFO, and a Cluster may have a node down. Neither should keep a
            // node from starting.
            Err(error) => {
                warnings.insert(format!(
                    "cannot check Redis's version, eviction policy and persistence: {error}"
                ));
            }
        }
    }
    Ok(warnings)
}

fn field(server: &InfoDict, name: &str) -> String {
    server.get(name).unwrap_or_default()
}

fn obstacle(server: &InfoDict, as_cluster: bool) -> Option<String> {
    let version = field(server, "redis_version");
    let major = version
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok());
    let policy = field(server, "maxmemory_policy");
    if major.is_some_and(|major| major < OLDEST_MAJOR) {
        Some(format!(
            "it is version {version}, and Splitmap needs Redis {OLDEST_MAJOR}.0 or later, or Valkey"
        ))
    } else if may_evict(&policy) {
        Some(format!(
            "its maxmemory-policy is {policy}, so it deletes experiments' data when memory is full; \
             set noeviction"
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

/// Whether a policy may delete keys. The `volatile-` policies are safe, because no key of the store
/// expires. Any other is unsafe even without a `maxmemory`, which a managed service may hide and
/// anyone may set later.
fn may_evict(policy: &str) -> bool {
    !(policy.is_empty() || policy == "noeviction" || policy.starts_with("volatile-"))
}

fn risks(server: &InfoDict) -> impl Iterator<Item = &'static str> {
    let eviction = field(server, "maxmemory_policy")
        .is_empty()
        .then_some("Redis does not tell its maxmemory-policy; make sure that it is noeviction");
    let persistence = (field(server, "aof_enabled") == "0").then_some(
        "Redis has no append-only file, so a crash loses every event since its last snapshot; set appendonly yes",
    );
    eviction.into_iter().chain(persistence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redis_before_7_is_refused_by_its_version() {
        let verdict = |version| {
            obstacle(
                &InfoDict::new(&format!("redis_version:{version}\r\n")),
                false,
            )
        };
        assert!(
            verdict("6.2.14")
                .unwrap()
                .contains("version 6.2.14, and Splitmap needs Redis 7.0 or later")
        );
        assert_eq!([verdict("7.0.0"), verdict("10.1.0")], [None, None]);
    }
}
