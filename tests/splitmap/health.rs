//! What the server tells its operator when the store is in trouble.

mod journal;

use std::sync::Arc;

use crate::support::redis::{Cluster, RedisServer, free_port};
use crate::support::server::totals;
use crate::support::{Server, Store, eventually};

/// For a Redis that refuses writes to the experiment, with `code` in its error.
fn assert_outage(node: &Server, experiment: &str, code: &str) {
    eventually(&format!("the status tells of {code}"), || {
        node.tracking.get("/_status").status == 503 && node.log().contains(code)
    });
    assert_eq!(node.dashboard.get("/_status").status, 503, "{code}");
    assert_eq!(
        node.try_convert(experiment, "ada", "&value=100").status,
        503,
        "{code}"
    );
}

fn assert_recovery(node: &Server, experiment: &str) {
    eventually("the status is good again", || {
        node.tracking.get("/_status").status == 200
    });
    node.convert(experiment, "ada", "&value=1");
}

/// Out of memory, short of replicas, and unable to save: each in turn, with one conversion after each.
fn refuse_writes_in_three_ways(node: &Server, redis: &RedisServer, experiment: &str) {
    for (setting, code) in [
        ("maxmemory", "OOM"),
        ("min-replicas-to-write", "NOREPLICAS"),
    ] {
        redis.run::<()>(&format!("CONFIG SET {setting} 1"));
        assert_outage(node, experiment, code);
        redis.run::<()>(&format!("CONFIG SET {setting} 0"));
        assert_recovery(node, experiment);
    }

    // A snapshot cannot take the place of a folder.
    let in_the_way = redis.folder.path().join("dump.rdb");
    std::fs::create_dir(&in_the_way).unwrap();
    let mut connection = redis.client().get_connection().unwrap();
    redis::cmd("CONFIG")
        .arg(&["SET", "save", "3600 1000000"])
        .exec(&mut connection)
        .unwrap();
    redis.run::<()>("BGSAVE");
    assert_outage(node, experiment, "MISCONF");
    std::fs::remove_dir(&in_the_way).unwrap();
    redis.run::<()>("BGSAVE");
    assert_recovery(node, experiment);
}

#[test]
fn the_status_fails_for_as_long_as_redis_refuses_writes() {
    let redis = RedisServer::start(&[]);
    let node = Server::on(Arc::new(Store::at(redis.url(), [&redis])), &[], &[]);
    node.participate("x", "ada", "");
    refuse_writes_in_three_ways(&node, &redis, "x");

    redis.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    assert_outage(&node, "x", "replica");
    redis.run::<()>("REPLICAOF NO ONE");
    assert_recovery(&node, "x");
    assert_eq!(totals(&node.report("x", ""), "_default").sum, 4.0);
}

#[test]
fn the_status_fails_while_any_master_of_a_cluster_refuses_writes() {
    let cluster = Cluster::start(&[]);
    let node = Server::on(Arc::new(Store::at(cluster.url(), &cluster.nodes)), &[], &[]);
    node.participate("x", "ada", "");
    refuse_writes_in_three_ways(&node, &cluster.nodes[cluster.home_of("x").1], "x");
    assert_eq!(totals(&node.report("x", ""), "_default").sum, 3.0);

    for master in &cluster.nodes {
        master.run::<()>("CONFIG SET maxmemory 1");
        assert_eq!(node.tracking.get("/_status").status, 503);
        master.run::<()>("CONFIG SET maxmemory 0");
        assert_recovery(&node, "x");
    }
}

#[test]
fn the_hundred_millionth_client_is_like_any_other() {
    let redis = RedisServer::start(&[]);
    let node = Server::on(Arc::new(Store::at(redis.url(), [&redis])), &[], &[]);
    node.participate("x", "ada", "");
    redis.run::<()>("HSET sxp:e:x:state next_id 99999999");
    node.participate("x", "bo", "");
    assert_eq!(
        redis.run::<String>("HGET sxp:e:x:state next_id"),
        "100000000"
    );

    // As Redis 7.2 spells a Lua number.
    redis.run::<()>("HSET sxp:e:x:state next_id 1e+8");
    let details = || node.dashboard.get("/experiments/x.json").ok();
    assert_eq!(details()["total_participants"], 2);
    node.enrol("x", "cy", "b", "");
    assert_eq!(node.participate("x", "cy", ""), "b");
    node.convert("x", "cy", "&kpi=new");
    node.convert("x", "cy", "");
    node.wait_for_fold();
    assert_eq!(
        [
            &details()["total_participants"],
            &details()["total_conversions"]
        ],
        [3, 1]
    );
    assert_eq!(redis.run::<f64>("ZSCORE sxp:e:x:users cy"), 1e8);
}

#[test]
fn a_client_table_of_the_wrong_type_is_named_as_damaged() {
    let redis = RedisServer::start(&[]);
    let node = Server::on(Arc::new(Store::at(redis.url(), [&redis])), &[], &[]);
    node.participate("x", "ada", "");
    let (lookup, listing) = ("/client?id=ada", "/experiments/x/participants");
    for (table, path) in [("arms", lookup), ("users", lookup), ("users", listing)] {
        redis.run::<()>(&format!("RENAME sxp:e:x:{table} aside"));
        redis.run::<()>(&format!("LPUSH sxp:e:x:{table} junk"));
        let answer = node.dashboard.get(&format!("/api/v1{path}")).text();
        assert!(
            answer.contains(&format!("e:x:{table} is damaged")),
            "{answer}"
        );
        redis.run::<()>(&format!("RENAME aside sxp:e:x:{table}"));
    }
}
