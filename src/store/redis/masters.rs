//! Asking every master. A Cluster routes by key, so each is reached through a key that it would
//! hold.

use std::collections::{HashMap, HashSet};

use futures_util::future::{join_all, try_join_all};
use redis::cluster_routing::Slot;
use redis::{InfoDict, RedisResult, Value, cmd, from_redis_value, pipe};

use super::Redis;

/// How many keys to try for each master: enough to hit every slot. A master with a third of them
/// needs about three.
const MOST_KEYS_TRIED: u32 = 1_000_000;

impl Redis {
    /// A key for each master. None of them exists.
    async fn probe_keys(&self) -> RedisResult<Vec<String>> {
        let key = |number: u32| self.shared_key(&format!("probe:{number}"));
        if !self.quick.is_cluster() {
            return Ok(vec![key(0)]);
        }
        // The first command leads to a master, where the second alone might go to a replica that is
        // down.
        let mut ask = pipe();
        ask.exists(self.shared_key("format"))
            .ignore()
            .cmd("CLUSTER")
            .arg("SLOTS");
        let (ranges,): (Vec<Vec<Value>>,) = self.quick.pipeline(&ask).await?;
        let mut masters: HashMap<String, Vec<(u16, u16)>> = HashMap::new();
        for range in ranges {
            let [first, last, Value::Array(master), ..] = &range[..] else {
                continue;
            };
            // After its host and port.
            let id = from_redis_value(master.get(2).cloned().unwrap_or_default())?;
            let slots = (
                from_redis_value(first.clone())?,
                from_redis_value(last.clone())?,
            );
            masters.entry(id).or_default().push(slots);
        }
        let key_in = |ranges: Vec<(u16, u16)>| {
            let slots: HashSet<_> = ranges
                .into_iter()
                .flat_map(|(first, last)| first..=last)
                .filter_map(Slot::new)
                .collect();
            (0..MOST_KEYS_TRIED)
                .map(key)
                .find(|key| slots.contains(&Slot::for_key(key)))
        };
        Ok(masters.into_values().filter_map(key_in).collect())
    }

    /// Fails if any master would refuse a tracking request: for want of memory, disk or replicas,
    /// or because it has become a replica. Redis checks all of those before it starts a script that
    /// may write, so this one need not.
    pub(super) async fn check_writable(&self) -> RedisResult<()> {
        let keys = self.probe_keys().await?;
        let calls: Vec<_> = keys
            .iter()
            .map(|key| cmd("EVAL").arg("#!lua\nreturn 1").arg(1).arg(key).take())
            .collect();
        try_join_all(calls.iter().map(|call| self.quick.query::<()>(call)))
            .await
            .map(drop)
    }

    /// Each master's INFO.
    pub(super) async fn masters_info(&self) -> Vec<RedisResult<InfoDict>> {
        if !self.quick.is_cluster() {
            return vec![self.quick.query(&cmd("INFO")).await];
        }
        let ask = async |key: &String| {
            let (info,) = self
                .quick
                .pipeline(pipe().exists(key).ignore().cmd("INFO"))
                .await?;
            Ok(info)
        };
        match self.probe_keys().await {
            Ok(keys) => join_all(keys.iter().map(ask)).await,
            Err(error) => vec![Err(error)],
        }
    }
}
