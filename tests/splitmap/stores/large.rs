//! Commits of megabytes, which Redis takes in pieces.

use super::*;
use crate::support::redis::{Fault, RedisServer, Wire};

on_every_store!(
    large_strings_and_fields_are_read_back_whole,
    large_fields_shrink_and_go_without_leftovers,
    large_values_are_staged_and_swapped_in,
    a_refused_large_commit_changes_nothing,
);

const COUNT: usize = 50;

/// Its own for each number and round. Fifty of them take more than one read.
fn large(number: usize, round: usize) -> String {
    format!("{number:04}.{round:04} ").repeat(10_000)
}

fn values(round: usize) -> BTreeMap<String, String> {
    (0..COUNT)
        .map(|number| (format!("{{v:{number}}}"), large(number, round)))
        .collect()
}

/// Sets the strings `p:a:0` and up, and the fields of `i:plan`.
fn writes(round: usize) -> Vec<Write> {
    let strings = (0..COUNT).map(|number| put(&format!("p:a:{number}"), &large(number, round)));
    let fields = values(round).into_iter();
    let fields = fields.map(|(field, value)| (field.into(), value.into()));
    strings
        .chain([Write::Fields(key("i:plan"), fields.collect())])
        .collect()
}

impl Subject {
    #[track_caller]
    fn assert_round(&self, round: usize) {
        let reads = (0..COUNT).map(|number| Read::Value(key(&format!("p:a:{number}"))));
        let fields = values(round).into_keys().map(Vec::from).collect();
        let reads = reads.chain([Read::Fields(key("i:plan"), fields)]).collect();
        let readout = self.wait(self.store.read(&self.name, reads));
        let found = readout.values.concat().into_iter().map(text);
        let strings = (0..COUNT).map(|number| large(number, round));
        assert!(found.eq(strings.chain(values(round).into_values())));
        assert_eq!(readout.version, Some(self.version));
        assert!(self.scan("i:plan") == values(round));
        assert_eq!(self.keys(Area::Rollups).len(), COUNT + 1);
        for (key, full, mut redis) in self.place.redis_keys() {
            let expiry: i64 = ::redis::cmd("TTL").arg(full).query(&mut redis).unwrap();
            assert_eq!(expiry, -1, "{key}");
        }
    }

    /// How many keys Redis has for the index.
    fn index_keys(&self) -> usize {
        let keys = self.place.redis_keys().into_iter();
        keys.filter(|(key, ..)| key.contains("i:")).count()
    }
}

fn large_strings_and_fields_are_read_back_whole(backend: Backend) {
    let x = Subject::new(backend);
    for round in 0..2 {
        x.write(writes(round));
        x.assert_round(round);
    }
}

fn large_fields_shrink_and_go_without_leftovers(backend: Backend) {
    let x = Subject::new(backend);
    let on_redis = |count| {
        if backend == Backend::Embedded {
            0
        } else {
            count
        }
    };
    let long = large(0, 0);
    let fields = [("a", &*long), ("b", &*long), ("c", &*long)];
    x.write(vec![set_fields("i:plan", &fields)]);
    x.write(vec![
        set_fields("i:plan", &[("a", "small"), ("b", ""), ("d", &long)]),
        set_fields("i:plan", &[("d", "@5")]),
        set_fields("i:plans", &[("a", &long)]),
    ]);
    let found = x.read(Read::Fields(key("i:plan"), bytes(&["a", "b", "c", "d"])));
    assert!(found == ["small", "", &long, "@5"]);
    assert_eq!(x.index_keys(), on_redis(5));

    x.write(vec![
        set_fields("i:plan", &[("e", &long)]),
        Write::Delete(key("i:plan")),
    ]);
    assert_eq!(x.keys(Area::Rollups), ["i:plans"]);
    assert!(x.scan("i:plans")["a"] == long);
    assert_eq!(x.index_keys(), on_redis(2));
    assert!(x.purge(x.take_lease(), Purge::Rollups));
    assert_eq!(x.index_keys(), 0);
}

fn large_values_are_staged_and_swapped_in(backend: Backend) {
    let x = Subject::new(backend);
    let lease = x.take_lease();
    x.write(writes(0));
    x.write(writes(1).into_iter().map(Write::staged).collect());
    x.assert_round(0);
    assert!(x.commit(held(lease), vec![Write::Swap]));
    x.assert_round(1);
}

fn a_refused_large_commit_changes_nothing(backend: Backend) {
    let x = Subject::new(backend);
    x.write(writes(0));
    assert!(!x.commit(held(LeaseId::random()), writes(1)));
    x.assert_round(0);
}

#[test]
fn a_large_commit_that_is_sent_twice_counts_once() {
    let redis = RedisServer::start(&[]);
    let wire = Wire::to(&redis);
    let x = Subject::at(support::Store::at(wire.url.clone(), [&redis]));
    x.write(writes(0));
    wire.set("TAKE", Fault::ReplyLost);
    let mut commit = writes(1);
    commit.push(push("f:live:p:undated", 0, &["once"]));
    x.write(commit);
    wire.wait_for_fault();
    x.assert_round(1);
    assert_eq!(x.items("f:live:p:undated", 0..9), ["once"]);
}

#[test]
fn a_commit_whose_values_were_evicted_changes_nothing() {
    let redis = RedisServer::start(&["maxmemory 8mb", "maxmemory-policy volatile-ttl"]);
    let x = Subject::at(support::Store::at(redis.url(), [&redis]));
    x.write(vec![put("p:a:0", "old"), put("p:a:49", "old")]);
    let commit = x.store.commit(&x.name, Guard::default(), writes(0));
    let error = x.runtime.block_on(commit).unwrap_err().to_string();
    assert!(error.contains("evicted"), "{error}");
    assert_eq!([x.value("p:a:0"), x.value("p:a:49")], ["old", "old"]);
    assert_eq!(x.keys(Area::Rollups), ["p:a:0", "p:a:49"]);
    assert_eq!(redis.run::<Vec<String>>("KEYS *aside*"), [""; 0]);
}
