//! Runs one operation again and again from the same store, failing another of its commits each time.

use std::sync::Arc;

use regex::Regex;
use serde_json::{Value, json};

use crate::support::redis::{Failure, RedisServer, Saboteur};
use crate::support::{Server, Store, eventually};

const STATE: &str = "sxp:e:x:state";

/// A Redis with two nodes. Every operation is on the experiment `x`.
pub struct Rig {
    /// Does the operation, through the saboteur. It folds only when the operation needs it.
    pub worker: Server,
    /// Is stopped while the worker works. Afterwards it folds, and clears up after an expired lease.
    rescuer: Server,
    saboteur: Saboteur,
    pub redis: RedisServer,
}

/// Every key, and its value as `DUMP` gives it.
type Contents = Vec<(String, Vec<u8>)>;

/// The states that a failure may leave.
pub struct States {
    pub before: Value,
    pub after: Value,
}

impl Rig {
    pub fn start() -> Self {
        let redis = RedisServer::start(&[]);
        let saboteur = Saboteur::before(&redis);
        let node = |url, fold_ms| {
            Server::on(
                Arc::new(Store::at(url, [&redis])),
                &["--fold-ms", fold_ms],
                &[],
            )
        };
        let worker = node(saboteur.url.clone(), "3600000");
        let rescuer = node(redis.url(), "25");
        rescuer.send_signal("STOP");
        Self {
            worker,
            rescuer,
            saboteur,
            redis,
        }
    }

    /// Fails each commit of `operation` in each way, and checks that the state is then wholly before or
    /// wholly after. `operation` gives whether it was told of success, and then the state must be after.
    pub fn fail_each_commit(&self, operation: impl Fn(&Server) -> bool) -> States {
        self.fail_each_commit_then(operation, |_| {})
    }

    /// The same, but `finish` is called after each recovery that leaves a state in between.
    pub fn fail_each_commit_then(
        &self,
        operation: impl Fn(&Server) -> bool,
        finish: impl Fn(&Value),
    ) -> States {
        let start = self.contents();
        let before = self.recovered_state();
        let attempt = |failure| {
            self.put_back(&start);
            self.saboteur.during(failure, || operation(&self.worker))
        };
        // The first run also loads the scripts, and so sends some commits twice.
        attempt(None);
        let (succeeded, commits) = attempt(None);
        assert!(succeeded && commits >= 3, "{commits} commits");
        let after = self.recovered_state();
        assert_eq!(after["faults"], json!([]));

        for at in 1..=commits {
            for failure in [Failure::NotApplied, Failure::AnswerLost, Failure::NodeDies] {
                let trial = format!("{failure:?} at commit {at} of {commits}");
                let (succeeded, sent) = attempt(Some((at, failure)));
                assert!(sent >= at, "{trial} never struck");
                let mut state = self.recovered_state();
                if !succeeded && state != before && state != after {
                    finish(&state);
                    state = self.recovered_state();
                }
                assert!(
                    state == after || state == before && !succeeded,
                    "{trial}, told of success: {succeeded}\nleft: {state}\nbefore: {before}\nafter: {after}"
                );
            }
        }
        States { before, after }
    }

    /// Lets the rescuer project the tracked events, so that it has no such work left during the trials.
    pub fn wait_for_projection(&self) {
        self.rescuer.send_signal("CONT");
        eventually("the tracked events are projected", || {
            !self.redis.run::<Vec<String>>("KEYS *joined-*").is_empty()
        });
        self.recover();
    }

    fn contents(&self) -> Contents {
        let keys: Vec<String> = self.redis.run("KEYS *");
        keys.into_iter()
            .map(|key| (key.clone(), self.redis.run(&format!("DUMP {key}"))))
            .collect()
    }

    fn put_back(&self, contents: &Contents) {
        let mut commands = redis::pipe();
        commands.atomic().cmd("FLUSHALL");
        for (key, value) in contents {
            commands.cmd("RESTORE").arg(key).arg(0).arg(value);
        }
        commands
            .exec(&mut self.redis.client().get_connection().unwrap())
            .unwrap();
    }

    /// Lets any lease expire, without the ten seconds' wait, and has the rescuer do its background work.
    fn recover(&self) {
        let expire = "if redis.call('HEXISTS', KEYS[1], 'lease') == 1 then redis.call('HSET', KEYS[1], 'lease_until', 0) end";
        let mut redis = self.redis.client().get_connection().unwrap();
        redis::cmd("EVAL")
            .arg(expire)
            .arg(1)
            .arg(STATE)
            .exec(&mut redis)
            .unwrap();
        self.rescuer.send_signal("CONT");
        eventually("the lease is free and the journal folded", || {
            let document: Option<String> = self.redis.run("HGET sxp:e:x document");
            if document.is_some_and(|document| document.contains("archiving")) {
                return false;
            }
            let (lease, journal_bytes): (Option<String>, Option<u64>) = redis::cmd("HMGET")
                .arg(STATE)
                .arg("lease")
                .arg("journal_bytes")
                .query(&mut redis)
                .unwrap();
            lease.is_none() && journal_bytes.unwrap_or(0) == 0
        });
        self.rescuer.send_signal("STOP");
    }

    /// What a user can see, what `verify` finds, and which keys exist. Random ids and times are left out.
    fn recovered_state(&self) -> Value {
        self.recover();
        let get = |path: &str| self.worker.api("GET", path, &Value::Null).json();
        let experiment = get("/experiments/x");
        let report = get("/experiments/x/report");
        let chunks = get("/experiments/x/deliveries")["chunks"].take();
        let mut versions = Vec::new();
        for chunk in chunks.as_array().into_iter().flatten() {
            for version in chunk["versions"].as_array().unwrap() {
                versions.push(json!([
                    chunk["key"],
                    version["id"] == chunk["active"],
                    version["rows"]
                ]));
            }
        }
        json!({
            "status": experiment["status"].as_str(),
            "listed": get("/experiments")["experiments"].as_array().unwrap().len(),
            "participants": report["participants"],
            "kpis": report["kpis"],
            "versions": versions,
            "ada": get("/client?id=ada")["experiments"],
            "swedes": get("/experiments/x/participants?segment=country:SE")["total"],
            "faults": self.faults(),
            "keys": self.keys(),
        })
    }

    fn faults(&self) -> Vec<Value> {
        let verification = self.worker.api("POST", "/verify", &Value::Null).ok();
        let mut faults = Vec::new();
        let experiments = verification["experiments"].as_array().unwrap().iter();
        let log = Some(&verification["event_log"]).filter(|log| !log.is_null());
        for experiment in experiments.chain(log) {
            faults.extend(experiment["findings"].as_array().unwrap().iter().cloned());
            faults.extend(
                experiment
                    .get("error")
                    .filter(|error| !error.is_null())
                    .cloned(),
            );
        }
        faults
    }

    /// All but the set of names, which a failure may leave with one name too many. Readers skip such a name.
    /// Nor the time of a deletion, which is noted before it, and which the deletion does not depend on.
    fn keys(&self) -> Vec<String> {
        let random_id = Regex::new("[0-9a-f]{12,}").unwrap();
        let keys: Vec<String> = self.redis.run("KEYS *");
        let mut keys: Vec<String> = keys
            .iter()
            .filter(|key| *key != "sxp:e" && !key.starts_with("sxp:d:deleted"))
            .map(|key| random_id.replace(key, "ID").into())
            .collect();
        keys.sort();
        keys
    }
}
