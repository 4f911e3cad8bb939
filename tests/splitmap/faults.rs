//! Real processes that fail under load.

mod load;

use std::sync::Arc;

use serde_json::{Value, json};

use self::load::Load;
use crate::support::redis::{Cluster, Fault, RedisServer, Wire};
use crate::support::{Server, Store, eventually};

const APPEND: &str = "sxp:e:x:writers";
const FOLD: &str = "\r\nLTRIM\r\n";

/// A node that folds all the time, and waits for the store only as long as it does by default.
fn hasty_node(store: Store) -> Server {
    Server::on(Arc::new(store), &["--fold-ms", "25"], &[])
}

/// A node that waits out a fault.
fn patient_node(store: Store) -> Server {
    Server::on(
        Arc::new(store),
        &["--fold-ms", "25", "--store-timeout-ms", "60000"],
        &[],
    )
}

fn id(node: &RedisServer) -> String {
    node.run("CLUSTER MYID")
}

#[test]
fn a_node_killed_in_mid_fold_costs_nothing() {
    let redis = RedisServer::start(&[]);
    // It leaves folding to the nodes that are about to die.
    let steady = Server::on(
        Arc::new(Store::at(redis.url(), [&redis])),
        &["--fold-ms", "3600000"],
        &[],
    );
    let (mut load, wire) = (Load::on(&steady), Wire::to(&redis));
    for fault in [
        Fault::HalfSent,
        Fault::ReplyHeld,
        Fault::HalfSent,
        Fault::ReplyHeld,
    ] {
        let mut doomed = patient_node(Store::at(wire.url.clone(), [&redis]));
        load.add(&doomed);
        load.flow();
        wire.set(FOLD, fault);
        wire.wait_for_fault();
        doomed.kill();
    }
    load.assert_counted_once(&mut patient_node(Store::at(redis.url(), [&redis])));
}

#[test]
fn a_restart_of_redis_loses_nothing_with_appendfsync_always() {
    let mut redis = RedisServer::start(&["appendonly yes", "appendfsync always"]);
    let mut node = hasty_node(Store::at(redis.url(), [&redis]));
    let load = Load::on(&node);
    for _ in 0..3 {
        redis.kill();
        load.stall();
        assert_eq!(node.tracking.get("/_status").status, 503);
        redis.restart();
        load.flow();
    }
    load.assert_counted_once(&mut node);
}

#[test]
fn a_redis_that_hangs_gives_503_until_it_wakes() {
    let redis = RedisServer::start(&[]);
    let mut node = hasty_node(Store::at(redis.url(), [&redis]));
    let load = Load::on(&node);
    redis.signal("STOP");
    // Long enough for the node to give up on its connection, and to send the waiting batch again.
    (0..3).for_each(|_| load.stall());
    assert_eq!(
        ["/_status", "/experiments/x"].map(|path| node.tracking.get(path).status),
        [503; 2]
    );
    redis.signal("CONT");
    load.flow();
    load.assert_counted_once(&mut node);
}

#[test]
fn a_redis_that_comes_back_empty_is_not_mistaken_for_sixpacks() {
    let mut redis = RedisServer::start(&[]);
    let mut node = patient_node(Store::at(redis.url(), [&redis]));
    node.participate("x", "ada", "");
    redis.restart();
    eventually("the node is back", || {
        node.tracking.get("/_status").status == 200
    });
    node.participate("x", "bo", "");
    node.restart();
    assert_eq!(node.report("x", "")["participants"], 1);
}

#[test]
fn a_node_that_has_only_one_of_its_connections_back_is_not_healthy() {
    let redis = RedisServer::start(&[]);
    let node = patient_node(Store::at(redis.url(), [&redis]));
    let mut own = redis.client().get_connection().unwrap();
    let mut run = |line: &str| {
        let words: Vec<&str> = line.split(' ').collect();
        redis::cmd(words[0])
            .arg(&words[1..])
            .exec(&mut own)
            .unwrap();
    };
    let status = |path: &str| node.tracking.get(path).status;
    let participate = "/participate?experiment=x&client_id=bo&alternatives=a&alternatives=b";
    run("CONFIG SET maxclients 2");
    run("CLIENT KILL TYPE normal");
    // Each uses one connection, and there is room for only one beside the test's own.
    status("/_status");
    assert_eq!(status(participate), 503);
    assert_eq!(status("/_status"), 503);

    run("CONFIG SET maxclients 100");
    eventually("the node is back", || status("/_status") == 200);
    assert_eq!(status(participate), 200);
}

#[test]
fn script_flush_goes_unnoticed() {
    let (redis, cluster) = (RedisServer::start(&[]), Cluster::start(&[]));
    for (url, servers) in [
        (redis.url(), std::slice::from_ref(&redis)),
        (cluster.url(), &cluster.nodes),
    ] {
        let mut node = patient_node(Store::at(url, servers));
        let load = Load::on(&node);
        for _ in 0..3 {
            servers.iter().for_each(|server| server.run("SCRIPT FLUSH"));
            load.flow();
        }
        assert_eq!(load.refusals(), 0);
        load.assert_counted_once(&mut node);
    }
}

#[test]
fn a_write_whose_reply_is_lost_happens_once() {
    let redis = RedisServer::start(&[]);
    let wire = Wire::to(&redis);
    let mut node = patient_node(Store::at(wire.url.clone(), [&redis]));
    let load = Load::on(&node);
    for write in [APPEND, FOLD].repeat(8) {
        wire.set(write, Fault::ReplyLost);
        wire.wait_for_fault();
        eventually("the node is back", || {
            node.tracking.get("/_status").status == 200
        });
    }
    load.flow();
    load.assert_counted_once(&mut node);
}

#[test]
fn an_edit_or_a_deletion_whose_reply_is_lost_happens_once() {
    let redis = RedisServer::start(&[]);
    let wire = Wire::to(&redis);
    let node = patient_node(Store::at(wire.url.clone(), [&redis]));
    node.participate("x", "ada", "");

    // Pausing is a toggle, so doing it twice would show.
    wire.set("\r\npaused\r\n", Fault::ReplyLost);
    node.act("x", "pause", "");
    wire.wait_for_fault();
    assert_eq!(node.tracking.get("/experiments/x").ok()["is_paused"], true);

    wire.set("UNLINK\r\n$15\r\nsxp:e:x:commits", Fault::ReplyLost);
    node.act("x", "delete/", "");
    wire.wait_for_fault();
    let mut keys: Vec<String> = redis.run("KEYS *");
    keys.sort();
    assert_eq!(
        keys,
        [
            "sxp:d:audit",
            "sxp:d:audit:commits",
            "sxp:d:audit:names",
            "sxp:d:deleted",
            "sxp:d:deleted:commits",
            "sxp:d:deleted:names",
            "sxp:d:store",
            "sxp:d:store:commits",
            "sxp:d:store:names",
            "sxp:format"
        ]
    );
}

#[test]
fn at_maxmemory_tracking_gets_503_while_reports_and_deletion_work() {
    let redis = RedisServer::start(&[]);
    let mut node = patient_node(Store::at(redis.url(), [&redis]));
    node.participate("old", "ada", "");
    node.participate("done", "ada", "&attr.country=SE");
    node.tracking.get("/track?client_id=ada&event=buy").ok();
    let buy = serde_json::json!({"kpis": {"buy": {}}});
    node.api("PATCH", "/experiments/done", &buy).ok();
    let load = Load::on(&node);
    for _ in 0..2 {
        let used: u64 = redis.info("used_memory").parse().unwrap();
        redis.run::<()>(&format!("CONFIG SET maxmemory {}", used + 50_000));
        load.stall();
        redis.run::<()>("CONFIG SET maxmemory 0");
        load.flow();
    }
    redis.run::<()>("CONFIG SET maxmemory 1");
    load.stall();
    assert!(node.report("x", "")["participants"].as_u64() > Some(0));
    node.act("old", "delete/", "");
    assert_eq!(redis.run::<Vec<String>>("KEYS *old*"), [""; 0]);
    let archived = serde_json::json!({"status": "archived"});
    node.api("PATCH", "/experiments/done", &archived).ok();
    assert_eq!(redis.run::<Vec<String>>("KEYS *done:users"), [""; 0]);
    redis.run::<()>("CONFIG SET maxmemory 0");
    load.flow();
    load.assert_counted_once(&mut node);
}

/// Moves a slot key by key as `redis-cli --cluster reshard` does, and calls `midway` before each key.
fn move_slot(cluster: &Cluster, slot: usize, from: usize, mut midway: impl FnMut(usize)) {
    let (source, target) = (&cluster.nodes[from % 3], &cluster.nodes[(from + 1) % 3]);
    target.run::<()>(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(source)));
    source.run::<()>(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(target)));
    for moved in 0.. {
        midway(moved);
        let keys: Vec<String> = source.run(&format!("CLUSTER GETKEYSINSLOT {slot} 1"));
        let Some(key) = keys.first() else { break };
        source.run::<()>(&format!(
            "MIGRATE 127.0.0.1 {} {key} 0 60000",
            target.public_port
        ));
    }
    for node in [target, source, &cluster.nodes[(from + 2) % 3]] {
        node.run::<()>(&format!("CLUSTER SETSLOT {slot} NODE {}", id(target)));
    }
}

#[test]
fn a_slot_moves_round_a_cluster_under_load() {
    let cluster = Cluster::start(&[]);
    let mut node = patient_node(Store::at(cluster.url(), &cluster.nodes));
    let (load, (slot, home)) = (Load::on(&node), cluster.home_of("x"));
    for from in home..home + 3 {
        move_slot(&cluster, slot, from, |_| {
            std::thread::sleep(std::time::Duration::from_millis(3))
        });
        load.flow();
    }
    assert!(
        cluster
            .nodes
            .iter()
            .all(|node| !node.info("errorstat_TRYAGAIN").is_empty())
    );
    load.assert_counted_once(&mut node);
}

/// With a winner, every key that an edit names exists, so Redis would start its script on a moving slot.
#[test]
fn an_edit_waits_for_a_moving_slot() {
    let cluster = Cluster::start(&[]);
    let node = patient_node(Store::at(cluster.url(), &cluster.nodes));
    node.participate("x", "ada", "");
    node.act("x", "winner/", "alternative_name=b");
    node.wait_for_fold();
    let (slot, home) = cluster.home_of("x");
    std::thread::scope(|scope| {
        move_slot(&cluster, slot, home, |moved| {
            if moved == 0 {
                let edit = scope.spawn(|| node.act("x", "description", "description=Moved"));
                let waits = || !cluster.nodes[home].info("errorstat_TRYAGAIN").is_empty();
                eventually("the edit meets the move", || edit.is_finished() || waits());
            }
        });
    });
    let experiment: Value = node.dashboard.get("/experiments/x.json").ok();
    assert_eq!(
        [&experiment["description"], &experiment["winner"]],
        [&json!("Moved"), &json!("b")]
    );
}

#[test]
fn service_resumes_after_a_cluster_master_dies() {
    let settings = [
        "cluster-node-timeout 1000",
        "repl-diskless-sync-delay 0",
        "cluster-replica-validity-factor 0",
    ];
    let mut cluster = Cluster::start(&settings);
    let (_, home) = cluster.home_of("x");
    let replica = RedisServer::start(&[&["cluster-enabled yes"], &settings[..]].concat());
    cluster.introduce(&replica);
    let master = id(&cluster.nodes[home]);
    eventually("the replica has met its master", || {
        replica.run::<String>("CLUSTER NODES").contains(&master)
    });
    replica.run::<()>(&format!("CLUSTER REPLICATE {master}"));
    eventually("every node knows the replica", || {
        let known = |node: &RedisServer| node.run::<String>("CLUSTER NODES").contains("slave");
        replica.info("master_link_status") == "up" && cluster.nodes.iter().all(known)
    });

    // The URL names only the node that dies.
    let url = format!("redis+cluster://{}", cluster.nodes[home].address());
    let survivors = [
        &replica,
        &cluster.nodes[(home + 1) % 3],
        &cluster.nodes[(home + 2) % 3],
    ];
    let mut node = hasty_node(Store::at(url, survivors));
    let load = Load::on(&node);
    catch_up(&replica, &cluster.nodes[home]);
    cluster.nodes[home].kill();
    load.stall();
    load.write_off();
    load.flow();
    load.assert_counted_once(&mut node);
}

/// A new replica's link is up a second before writes reach it, and a failover then loses the whole experiment.
fn catch_up(replica: &RedisServer, master: &RedisServer) {
    let offset = |server: &RedisServer| server.info("master_repl_offset").parse::<u64>().unwrap();
    let written = offset(master);
    eventually("the replica has the writes so far", || {
        offset(replica) >= written
    });
}

/// A master, its replica and a sentinel, with a node that knows only the sentinel.
fn watched_pair() -> ([RedisServer; 3], Server) {
    let master = RedisServer::start(&["repl-diskless-sync-delay 0"]);
    let place = format!("127.0.0.1 {}", master.public_port);
    let replica = RedisServer::start(&[&format!("replicaof {place}")]);
    eventually("the replica is linked", || {
        replica.info("master_link_status") == "up"
    });
    let sentinel = RedisServer::start(&[
        &format!("sentinel monitor main {place} 1"),
        "sentinel down-after-milliseconds main 1000",
        "sentinel failover-timeout main 3000",
    ]);
    eventually("the sentinel knows the replica", || {
        let replicas: Vec<Vec<String>> = sentinel.run("SENTINEL REPLICAS main");
        replicas.concat().contains(&"ok".to_owned())
    });
    let node = hasty_node(Store::at(
        format!("redis+sentinel://{}/main", sentinel.address()),
        [&replica],
    ));
    ([master, replica, sentinel], node)
}

#[test]
fn service_resumes_after_sentinel_replaces_a_dead_master() {
    let ([mut master, replica, mut sentinel], mut node) = watched_pair();
    let load = Load::on(&node);
    catch_up(&replica, &master);
    master.kill();
    load.stall();
    load.write_off();
    load.flow();
    // A master outlives its sentinels.
    sentinel.kill();
    load.flow();
    load.assert_counted_once(&mut node);
}

#[test]
fn a_node_leaves_the_old_master_of_a_planned_failover_unprompted() {
    let ([master, replica, sentinel], mut node) = watched_pair();
    let load = Load::on(&node);
    catch_up(&replica, &master);
    // Sentinel would demote the old master after a while, which alone would move the node.
    master.run::<()>("ACL SETUSER default -slaveof -replicaof");
    sentinel.run::<()>("SENTINEL FAILOVER main");
    eventually("both of the node's connections have moved", || {
        let (_, port): (String, u16) = sentinel.run("SENTINEL GET-MASTER-ADDR-BY-NAME main");
        port == replica.public_port && !master.run::<String>("CLIENT LIST").contains("cmd=evalsha")
    });
    load.flow();
    load.write_off();
    load.flow();
    assert_eq!(master.info("role"), "master");
    load.assert_counted_once(&mut node);
}
