//! A Redis Cluster of three masters.

use super::RedisServer;
use crate::support::eventually;

const SLOTS: usize = 16_384;

pub struct Cluster {
    pub nodes: [RedisServer; 3],
}

impl Cluster {
    /// `settings` are lines of each node's redis.conf.
    pub fn start(settings: &[&str]) -> Self {
        let settings = [&["cluster-enabled yes"], settings].concat();
        let nodes = [0, 1, 2].map(|index| {
            let node = RedisServer::start(&settings);
            let (first, end) = (SLOTS * index / 3, SLOTS * (index + 1) / 3);
            node.run::<()>(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            node.run::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            node
        });
        let cluster = Self { nodes };
        cluster
            .nodes
            .iter()
            .for_each(|node| cluster.introduce(node));
        eventually("the Cluster has formed", || {
            cluster.nodes.iter().all(|node| {
                node.run::<String>("CLUSTER INFO")
                    .contains("cluster_state:ok")
            })
        });
        cluster
    }

    pub fn introduce(&self, stranger: &RedisServer) {
        for node in self
            .nodes
            .iter()
            .filter(|node| node.bus_port != stranger.bus_port)
        {
            node.run::<()>(&format!(
                "CLUSTER MEET 127.0.0.1 {} {}",
                stranger.public_port, stranger.bus_port
            ));
        }
    }

    pub fn addresses(&self) -> String {
        self.nodes.each_ref().map(RedisServer::address).join(",")
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.addresses())
    }

    /// An experiment's slot, and the place of the node that has it at the start.
    pub fn home_of(&self, experiment: &str) -> (usize, usize) {
        let slot = self.nodes[0].run(&format!("CLUSTER KEYSLOT {experiment}"));
        (
            slot,
            (0..3).rfind(|index| SLOTS * index / 3 <= slot).unwrap(),
        )
    }
}
