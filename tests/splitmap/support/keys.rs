//! Reads a store as another program would, knowing only what keyspace.md says.

pub mod folder;

use std::collections::{BTreeMap, BTreeSet};

use roaring::RoaringBitmap;

use super::{Backend, Server, Store};

/// A key's contents. A string is one part with an empty name, and a list's parts are named by position.
pub type Parts = BTreeMap<Vec<u8>, Vec<u8>>;

/// By key, without the prefix.
pub type Dump = BTreeMap<String, Parts>;

#[derive(Debug, Clone, PartialEq)]
pub enum Rollup {
    Clients(BTreeSet<String>),
    Number(f64),
    /// In order of size.
    Values(Vec<f64>),
}

impl Server {
    /// Everything in the store, once it is folded. One process owns the embedded store, so that server
    /// is restarted.
    pub fn dump(&mut self) -> Dump {
        self.wait_for_fold();
        if self.store.backend != Backend::Embedded {
            return redis_dump(&self.store);
        }
        self.kill();
        let dump = embedded_dump(&self.store);
        self.restart();
        dump
    }
}

/// An experiment's p and c keys that keyspace.md requires, and its `excluded`, with client ids in place of
/// internal ones. The experiment's name is written `E`.
pub fn rollups(dump: &Dump, experiment: &str) -> BTreeMap<String, Rollup> {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let users = dump
        .get(&format!("e:{experiment}:users"))
        .into_iter()
        .flatten();
    let clients: BTreeMap<u32, String> = users
        .map(|(client, id)| (text(id).parse().unwrap(), text(client)))
        .collect();
    let mut rollups = BTreeMap::new();
    for (key, parts) in dump {
        let Some(rest) = key
            .get(2..)
            .and_then(|rest| rest.strip_prefix(experiment))
            .filter(|rest| rest.starts_with([':', '/']))
        else {
            continue;
        };
        let mut numbers = parts
            .values()
            .map(|bytes| text(bytes).parse::<f64>().unwrap());
        let rollup = match (&key[..1], rest.rsplit(':').nth(1).unwrap_or_default()) {
            ("c", "sum" | "stddev") => Rollup::Number(numbers.next().unwrap()),
            ("c", "vals") => {
                let mut values: Vec<_> = numbers.collect();
                values.sort_by(f64::total_cmp);
                Rollup::Values(values)
            }
            (family, word)
                if family == "p"
                    || (family, word) == ("c", "users")
                    || (family, rest) == ("e", ":excluded") =>
            {
                let ids = RoaringBitmap::deserialize_from(&parts[&Vec::new()][..]).unwrap();
                Rollup::Clients(
                    ids.iter()
                        .map(|id| {
                            clients
                                .get(&id)
                                .cloned()
                                .unwrap_or_else(|| format!("#{id}"))
                        })
                        .collect(),
                )
            }
            _ => continue,
        };
        rollups.insert(format!("{}:E{rest}", &key[..1]), rollup);
    }
    rollups
}

/// Sums and standard deviations may differ by 1e-9 of the largest magnitude.
#[track_caller]
pub fn assert_equal_rollups(found: &BTreeMap<String, Rollup>, expected: &BTreeMap<String, Rollup>) {
    assert_eq!(
        found.keys().collect::<Vec<_>>(),
        expected.keys().collect::<Vec<_>>()
    );
    let values = expected.values().flat_map(|rollup| {
        if let Rollup::Values(values) = rollup {
            &values[..]
        } else {
            &[]
        }
    });
    let tolerance = 1e-9 * values.fold(0.0, |largest: f64, value| largest.max(value.abs()));
    for ((key, found), expected) in found.iter().zip(expected.values()) {
        match (found, expected) {
            (Rollup::Number(found), Rollup::Number(expected)) => {
                assert!(
                    (found - expected).abs() <= tolerance,
                    "{key}: {found} for {expected}"
                )
            }
            _ => assert_eq!(found, expected, "{key}"),
        }
    }
}

fn listed(
    items: impl IntoIterator<Item = Vec<u8>>,
    from: u64,
) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
    (from..)
        .map(|position| position.to_be_bytes().to_vec())
        .zip(items)
}

/// Each key is read with the command for the type that keyspace.md gives it, so a wrong type fails.
pub fn redis_dump(store: &Store) -> Dump {
    let mut connections = BTreeMap::new();
    let dump = store.redis_keys().into_iter().map(|(key, full, client)| {
        let node = client.get_connection_info().addr().to_string();
        let connection = connections
            .entry(node)
            .or_insert_with(|| client.get_connection().unwrap());
        let words: Vec<_> = key.split(':').collect();
        let kind = match words[..] {
            ["p", ..]
            | ["c", _, _, "users" | "sum" | "stddev", _]
            | ["e", _, "winner" | "excluded"] => "string".into(),
            ["c", _, _, "vals", _] | ["e", _, "alternatives"] => "list".into(),
            ["e"] | ["e", _, "kpis"] => "set".into(),
            ["e", _] => "hash".into(),
            ["e", _, "users"] => "zset".into(),
            _ => redis::cmd("TYPE")
                .arg(&full)
                .query::<String>(connection)
                .unwrap(),
        };
        let read = |command: &str, arguments: &[&str]| {
            redis::cmd(command).arg(&full).arg(arguments).take()
        };
        let parts = match kind.as_str() {
            "string" => Parts::from([(Vec::new(), read("GET", &[]).query(connection).unwrap())]),
            "list" => listed(
                read("LRANGE", &["0", "-1"])
                    .query::<Vec<Vec<u8>>>(connection)
                    .unwrap(),
                0,
            )
            .collect(),
            "set" => read("SMEMBERS", &[])
                .query::<Vec<Vec<u8>>>(connection)
                .unwrap()
                .into_iter()
                .map(|member| (member, vec![1]))
                .collect(),
            "zset" => read("ZRANGE", &["0", "-1", "WITHSCORES"])
                .query(connection)
                .unwrap(),
            _ => read("HGETALL", &[]).query(connection).unwrap(),
        };
        (key, parts)
    });
    dump.collect()
}

/// What has no counterpart among the Redis keys appears as `e:E:meta`, `e:E:clients` or `e:E:log`, and
/// staged rollups as `s:E:...`.
pub fn embedded_dump(store: &Store) -> Dump {
    let entries = folder::entries(store);
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let mut dump = Dump::new();
    let mut put =
        |key: String, parts: Vec<(Vec<u8>, Vec<u8>)>| dump.entry(key).or_default().extend(parts);
    for (key, value) in &entries {
        let Some(end) = key.iter().position(|&byte| byte == 0) else {
            put(text(key), vec![(Vec::new(), value.clone())]);
            continue;
        };
        let (experiment, tag, rest) = (text(&key[..end]), key[end + 1], &key[end + 2..]);
        let private = vec![(key[end + 1..].to_vec(), value.clone())];
        match tag {
            b's' | b'm' => put(format!("e:{experiment}:meta"), private),
            b'v' => put(format!("e:{experiment}:clients"), private),
            b'n' | b'j' | b'i' => put(format!("e:{experiment}:log"), private),
            b'c' => {
                let id = u32::from_le_bytes(value[..4].try_into().unwrap());
                put(
                    format!("e:{experiment}:users"),
                    vec![(rest.into(), id.to_string().into())],
                );
            }
            _ => {
                let (spelling, part) =
                    rest.split_at(rest.iter().position(|&byte| byte == 0).unwrap());
                let state = entries.get(&[experiment.as_bytes(), b"\0s"].concat());
                let side = state.is_some_and(|state| {
                    serde_json::from_slice::<serde_json::Value>(state).unwrap()["side"] == true
                });
                let staged = if tag == b'0' + u8::from(!side) {
                    "s:"
                } else {
                    ""
                };
                let spelling = format!("{staged}{}", text(spelling));
                let list = tag == b'f'
                    || spelling == "e:history"
                    || spelling.rsplit(':').nth(1) == Some("vals") && spelling.contains('c');
                let parts = match part[1..].try_into() {
                    Ok(first) if list => listed(items(value), u64::from_be_bytes(first)).collect(),
                    _ => vec![(part[1..].into(), value.clone())],
                };
                put(
                    format!("{}:{experiment}{}", &spelling[..1], &spelling[1..]),
                    parts,
                );
            }
        }
    }
    dump
}

fn items(mut packed: &[u8]) -> Vec<Vec<u8>> {
    let mut items = Vec::new();
    while let Some((length, rest)) = packed.split_first_chunk() {
        let (item, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        items.push(item.into());
        packed = rest;
    }
    items
}
