//! TLS, logins, and what a node says about a Redis that it cannot or should not use.

use std::sync::Arc;

use crate::backup::run::run;
use crate::support::redis::{Certificates, Cluster, RedisServer};
use crate::support::{Server, Store};

/// The ACL of docs/redis.md.
const USER: &str = "user splitmap on >s3cret/? ~sxp:* +@all -@dangerous +info +role";
const LOGIN: &str = "splitmap:s3cret/%3F@";

/// Tracks, folds, reports and deletes, and gives the node's log.
fn use_store(url: String, variables: &[(&str, &str)]) -> String {
    let node = Server::on(Arc::new(Store::at(url, [])), &[], variables);
    for experiment in ["x", "y", "z"] {
        node.participate(experiment, "ada", "");
        node.convert(experiment, "ada", "&value=1");
    }
    node.wait_for_fold();
    assert_eq!(node.report("y", "")["participants"], 1);
    node.act("z", "delete/", "");
    assert!(!node.log().contains("s3cret"));
    node.log()
}

/// What `serve` says as it refuses to start.
fn refusal(url: &str) -> String {
    let ran = run(&[
        "serve",
        "--store",
        url,
        "--listen",
        "127.0.0.1:0",
        "--dashboard",
        "127.0.0.1:0",
    ]);
    let message = ran.fails_with("cannot use Redis at");
    assert!(!message.contains("s3cret"), "{message}");
    message
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message}");
}

#[test]
fn tls_trusts_the_systems_authorities_or_the_one_named() {
    let certificates = Certificates::new();
    let redis = RedisServer::start(&[&certificates.settings(), "tls-auth-clients no", USER]);
    let (url, ca) = (
        format!("rediss://{LOGIN}{}", redis.address()),
        certificates.0.path().join("ca.pem"),
    );
    assert_says(&refusal(&url), "?ca=FILE");
    assert_says(
        &refusal(&format!("{url}?ca=missing.pem")),
        "cannot read missing.pem",
    );
    use_store(format!("{url}?ca={}", ca.display()), &[]);
    use_store(
        format!("{url}/3"),
        &[("SSL_CERT_FILE", ca.to_str().unwrap())],
    );
    assert_says(&redis.info("db3"), "keys=");
}

#[test]
fn sentinel_works_with_tls_client_certificates_and_its_own_password() {
    let certificates = Certificates::new();
    let master = RedisServer::start(&[&certificates.settings(), USER]);
    let monitor = format!("sentinel monitor main 127.0.0.1 {} 1", master.public_port);
    let sentinel = RedisServer::start(&[&certificates.settings(), "requirepass s3cret2", &monitor]);
    // Nothing listens at the first address.
    let mut down = RedisServer::start(&[]);
    down.kill();
    let url = |hosts: String, service: &str| {
        format!(
            "rediss+sentinel://{LOGIN}{hosts}/{service}?sentinel_password=s3cret2&{}",
            certificates.parameters()
        )
    };
    use_store(
        url(format!("{},{}", down.address(), sentinel.address()), "main"),
        &[],
    );
    assert_says(
        &refusal(&url(sentinel.address(), "other")),
        "no master named other",
    );
}

#[test]
fn a_cluster_works_with_tls_and_an_acl_user() {
    let certificates = Certificates::new();
    let cluster = Cluster::start(&[&certificates.settings(), USER]);
    let log = use_store(
        format!(
            "rediss+cluster://{LOGIN}{}?{}",
            cluster.addresses(),
            certificates.parameters()
        ),
        &[],
    );
    assert_eq!(log.matches("appendonly yes").count(), 1, "{log}");
    assert_says(&refusal(&cluster.nodes[0].url()), "write redis+cluster://");
}

#[test]
fn a_wrong_password_or_kind_of_server_is_named_at_start() {
    let mut redis = RedisServer::start(&["requirepass s3cret"]);
    let place = format!("127.0.0.1 {}", redis.public_port);
    let replica = RedisServer::start(&[&format!("replicaof {place}")]);
    let sentinel = RedisServer::start(&[&format!("sentinel monitor main {place} 1")]);
    let url = format!("redis://:s3cret@{}", redis.address());
    use_store(url.clone(), &[]);
    assert_says(
        &refusal(&url.replace('@', "2@")),
        "check the user and password",
    );
    assert_says(&refusal(&redis.url()), "check the user and password");
    assert_says(&refusal(&replica.url()), "it is a replica");
    assert_says(&refusal(&sentinel.url()), "write redis+sentinel://");
    redis.kill();
    assert_says(
        &refusal(&url),
        &format!("cannot use Redis at redis://:***@{}", redis.address()),
    );
}

/// Managed services refuse CONFIG.
const NO_CONFIG: &str = "rename-command CONFIG \"\"";

#[test]
fn a_redis_that_may_evict_the_stores_keys_is_refused_untouched() {
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        let redis = RedisServer::start(&[NO_CONFIG, &format!("maxmemory-policy {policy}")]);
        let message = refusal(&redis.url());
        assert_says(&message, &format!("maxmemory-policy is {policy}"));
        assert_says(&message, "noeviction");
        assert_eq!(redis.run::<u32>("DBSIZE"), 0);
    }
}

#[test]
fn one_master_that_may_evict_is_found_while_another_is_down() {
    let mut cluster = Cluster::start(&["cluster-require-full-coverage no"]);
    let (_, home) = cluster.home_of("sxp:format");
    let (evicting, down) = ((home + 1) % 3, (home + 2) % 3);
    cluster.nodes[evicting].run::<()>("CONFIG SET maxmemory-policy allkeys-lru");
    assert_says(&refusal(&cluster.url()), "maxmemory-policy is allkeys-lru");
    cluster.nodes[down].kill();
    assert_says(&refusal(&cluster.url()), "maxmemory-policy is allkeys-lru");
}

#[test]
fn a_policy_that_evicts_only_expiring_keys_is_safe_since_none_expires() {
    let redis = RedisServer::start(&[NO_CONFIG, "maxmemory-policy volatile-lru", "appendonly yes"]);
    let log = use_store(redis.url(), &[]);
    assert!(!log.contains("WARN"), "{log}");
    assert_says(&redis.info("db0"), "expires=0,");
}

#[test]
fn settings_that_are_risky_or_unknown_get_a_warning_at_start() {
    let log = |setting| use_store(RedisServer::start(&[NO_CONFIG, setting]).url(), &[]);
    assert_says(&log("appendonly no"), "set appendonly yes");
    assert_says(
        &log("user default on nopass ~* +@all -info"),
        "cannot check",
    );
}
