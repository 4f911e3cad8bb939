//! `splitmap migrate`, from a dump of Sixpack 2.7.0 and from made-up databases.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;

use crate::backup::run::{Ran, run_on};
use crate::sixpack_wire::assert_holds;
use crate::support::redis::{Fault, RedisServer, Wire};
use crate::support::server::totals;
use crate::support::{Backend, Server, Store, fixture, json_fixture, splitmap};

on_every_store!(
    sixpacks_dump_migrates_to_its_own_reports_and_alternatives,
    an_interrupted_migration_continues_when_run_again,
    what_sixpack_left_inconsistent_is_repaired_and_listed,
    a_generated_database_migrates_page_by_page,
);

fn recorded_sixpack() -> RedisServer {
    let dump = fixture("sixpack-keyspace.rdb");
    RedisServer::start_in(
        |folder| _ = std::fs::copy(&dump, folder.path().join("dump.rdb")).unwrap(),
        &[],
    )
}

fn migrate(from: &str, store: &Store) -> Ran {
    run_on(store, &["migrate", "--from", from])
}

#[track_caller]
fn assert_lists(text: &str, lines: &[&str]) {
    lines
        .iter()
        .for_each(|line| assert!(text.contains(line), "no {line:?} in:\n{text}"));
}

fn assert_recorded_sixpack(store: Store) {
    run_on(&store, &["verify"]).ok();
    let server = Server::on(Arc::new(store), &[], &[]);
    let mut expected = json_fixture("sixpack-keyspace-expected.json");
    // With a KPI, Sixpack reads the definition from a key that does not hold it.
    for field in [
        "description",
        "pretty_description",
        "has_winner",
        "winner",
        "is_paused",
        "traffic_fraction",
    ] {
        expected["shop.json?kpi=buy"][field] = expected["shop.json"][field].clone();
    }
    for arm in 0..2 {
        expected["shop.json?kpi=buy"]["alternatives"][arm]["is_winner"] = json!(arm == 1);
    }
    for (path, expected) in expected.as_object().unwrap() {
        let found = server.dashboard.get(&format!("/experiments/{path}")).ok();
        assert_holds(&found, expected, path);
        assert_eq!(found["created_at"], "2026-12-25 17:06");
    }
    assert_eq!(totals(&server.report("old", ""), "_default").converters, 1);

    server.act("shop", "winner/reset/", "");
    server.act("shop", "pause", "");
    let served: String = (0..10)
        .map(|n| server.participate("shop", &format!("u{n}"), ""))
        .collect();
    assert_eq!(served, "babbaabbbb");
    assert_eq!(server.try_convert("shop", "out", "").status, 400);
    server.enrol("shop", "newcomer", "a", "");
    ["u0", "u1", "newcomer"]
        .iter()
        .for_each(|client| drop(server.convert("shop", client, "")));
    let after = totals(&server.report("shop", ""), "_default");
    assert_eq!((after.participants, after.converters), (11, 3));
}

fn sixpacks_dump_migrates_to_its_own_reports_and_alternatives(backend: Backend) {
    let (sixpack, store) = (recorded_sixpack(), Store::new(backend));
    sixpack.run::<()>("ACL SETUSER reader on >s3cret ~* +@read +@connection");
    let text = migrate(
        &format!("redis://reader:s3cret@{}/15", sixpack.address()),
        &store,
    )
    .ok();
    assert_lists(
        &text,
        &[
            "[1/2] old: copied 3 participants\n[2/2] shop: copied 10 participants\n",
            "clients who never took part, left out: 1\n",
            "Ignored the keys of shop/buy",
            "--trusted-network",
            &format!("splitmap serve --store {}", store.location),
        ],
    );
    assert_eq!(sixpack.run::<Vec<::redis::Value>>("ACL LOG"), []);
    assert_recorded_sixpack(store);
}

fn an_interrupted_migration_continues_when_run_again(backend: Backend) {
    let (sixpack, store) = (recorded_sixpack(), Store::new(backend));
    let wire = Wire::to(&sixpack);
    wire.set("sxp:c:shop:days", Fault::ReplyHeld);
    let from = format!("{}/15", wire.url);
    let mut first = splitmap();
    first.args(["migrate", "--from", &from]).args(store.flags());
    let mut first = first
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wire.wait_for_fault();
    first.kill().unwrap();
    first.wait().unwrap();

    assert_lists(
        &migrate(&from, &store).ok(),
        &["old: copied earlier", "shop: copied 10"],
    );
    assert_lists(
        &migrate(&from, &store).ok(),
        &["old: copied earlier", "shop: copied earlier"],
    );
    let elsewhere = run_on(
        &store,
        &["migrate", "--from", &from, "--timezone", "Asia/Tokyo"],
    );
    assert_lists(
        &elsewhere.ok(),
        &["still counts its days in UTC, not Asia/Tokyo"],
    );
    assert_recorded_sixpack(store);
}

#[test]
fn a_copy_that_loses_a_write_to_a_failover_is_not_published() {
    let (sixpack, target) = (recorded_sixpack(), RedisServer::start(&[]));
    let wire = Wire::to(&target);
    let (from, store) = (
        format!("{}/15", sixpack.url()),
        Store::at(wire.url.clone(), [&target]),
    );
    wire.set("\r\nZADD\r\n", Fault::WriteLost);
    migrate(&from, &store).fails_with("stopped at shop");
    migrate(&from, &store).ok();
    assert_recorded_sixpack(store);
}

#[test]
fn sixpacks_own_keys_are_never_written_to() {
    let sixpack = recorded_sixpack();
    let from = format!("{}/15", sixpack.url());
    let same = Store::at(from.replace("127.0.0.1", "localhost"), []);
    migrate(&from, &same).fails_with("--store is the source");
    run_on(
        &same,
        &[
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--dashboard",
            "127.0.0.1:0",
        ],
    )
    .fails_with("splitmap migrate");
    migrate(&sixpack.url(), &same).fails_with("no Sixpack experiments");
    assert_eq!(sixpack.info("rdb_changes_since_last_save"), "0");

    let mut beside = Store::at(from.clone(), []);
    beside.prefix = "new".into();
    assert_lists(&migrate(&from, &beside).ok(), &["--prefix new"]);
    assert_recorded_sixpack(beside);
}

/// Gives Sixpack's database 0 an experiment of `a` and `b`.
pub fn define(sixpack: &RedisServer, name: &str) {
    sixpack.run::<()>(&format!("SADD sxp:e {name}"));
    sixpack.run::<()>(&format!(
        "HSET sxp:e:{name} created_at 2019-03-04T05:06:07.123456"
    ));
    sixpack.run::<()>(&format!("RPUSH sxp:e:{name}:alternatives a b"));
}

fn what_sixpack_left_inconsistent_is_repaired_and_listed(backend: Backend) {
    let sixpack = RedisServer::start(&[]);
    let too_long = "n".repeat(200);
    ["x", "taken", &too_long]
        .iter()
        .for_each(|name| define(&sixpack, name));
    let record = |stem: &str, infix: &str, id: u32, alternative: &str, day: &str| {
        sixpack.run::<()>(&format!("SADD sxp:{stem}:days {day}"));
        for (alternative, period) in [alternative, "_all"]
            .into_iter()
            .flat_map(|a| [(a, "all"), (a, day)])
        {
            sixpack.run::<()>(&format!(
                "SETBIT sxp:{stem}:{alternative}:{infix}{period} {id} 1"
            ));
        }
    };
    let long_id = "i".repeat(300);
    sixpack.run::<()>(&format!(
        "ZADD sxp:e:x:users 0 both 1 twice 2 excluded 3 ancient 4 {long_id} 5 idle"
    ));
    for (id, alternative, day) in [
        (0, "b", "2024-01-01"),
        (0, "a", "2024-01-01"),
        (1, "b", "2024-01-02"),
        (1, "b", "2024-01-01"),
        (2, "b", "2024-01-02"),
        (3, "a", "1900-01-01"),
        (4, "a", "2024-01-02"),
    ] {
        record("p:x", "", id, alternative, day);
    }
    record("c:x/buy", "users:", 0, "b", "2024-01-03");
    record("c:x/buy", "users:", 5, "b", "2024-01-03");
    for line in [
        "SETBIT sxp:e:x:excluded 2 1",
        "SADD sxp:e:x:kpis buy",
        "HSET sxp:e:x traffic_fraction False",
        "RPUSH sxp:e:x:alternatives a",
        "SET sxp:e:x:winner gone",
        "HSET sxp:e:was-reset description lost",
    ] {
        sixpack.run::<()>(line);
    }
    let mut server = Server::start(backend);
    server.participate("taken", "ada", "");
    server.kill();

    let ran = run_on(
        &server.store,
        &[
            "migrate",
            "--from",
            &sixpack.url(),
            "--timezone",
            "Asia/Tokyo",
        ],
    );
    assert_lists(
        &ran.fails_with("2 experiments could not be copied"),
        &[
            "x: copied 5 participants",
            "the alternative \"a\" was listed twice",
            "the winner \"gone\" is not an alternative",
            "the traffic fraction was \"False\", read as 1",
            "clients in several alternatives, kept in the one that Sixpack served: 1",
            "clients both excluded and participating, kept as participants: 1",
            "clients whose id is not 1 to 256 bytes of UTF-8, counted without ids: 1",
            "clients on several days, kept on the earliest: 1",
            "clients on no day from 1971 to 2099, counted in the totals only: 1",
            "converters of buy who never took part, left out: 1",
            "converters of buy counted under another alternative than their own, moved: 1",
            "Ignored the keys of was-reset",
            "n: NOT COPIED: name: must be at most 128 bytes",
            "taken: NOT COPIED: the store has another experiment of that name",
            "--timezone Asia/Tokyo",
        ],
    );

    run_on(&server.store, &["verify"]).ok();
    server.restart();
    let served =
        ["both", "twice", "excluded", "ancient"].map(|client| server.participate("x", client, ""));
    assert_eq!(served, ["a", "b", "b", "a"]);
    let day = |date, participants, conversions| json!({"date": date, "participants": participants, "conversions": conversions});
    let expected = json!({"excluded_clients": 0, "traffic_fraction": 1, "alternatives": [
        {"participant_count": 3, "completed_count": 1,
         "data": [day("2024-01-01", 1, 0), day("2024-01-02", 1, 0), day("2024-01-03", 0, 1)]},
        {"participant_count": 2, "completed_count": 0,
         "data": [day("2024-01-01", 1, 0), day("2024-01-02", 1, 0), day("2024-01-03", 0, 0)]},
    ]});
    let found = server.dashboard.get("/experiments/x.json?kpi=buy").ok();
    assert_holds(&found, &expected, "x");
    assert_eq!(found["created_at"], "2019-03-04 05:06");
}

/// Client `n` is in `b` if 3 divides `n`, and converts if 10 does. They arrive evenly over 336 days.
const GENERATE: &str = "
    local clients = tonumber(ARGV[1])
    for n = 0, clients - 1 do
      local elapsed = math.floor(n * 336 / clients)
      local day = string.format('2023-%02d-%02d', 1 + math.floor(elapsed / 28), 1 + elapsed % 28)
      local function record(stem, infix)
        redis.call('SADD', stem .. 'days', day)
        for _, alternative in ipairs({ n % 3 == 0 and 'b' or 'a', '_all' }) do
          redis.call('SETBIT', stem .. alternative .. infix .. 'all', n, 1)
          redis.call('SETBIT', stem .. alternative .. infix .. day, n, 1)
        end
      end
      redis.call('ZADD', 'sxp:e:big:users', n, string.format('%036d', n))
      record('sxp:p:big:', ':')
      if n % 10 == 0 then record('sxp:c:big:', ':users:') end
    end";

fn a_generated_database_migrates_page_by_page(backend: Backend) {
    let (sixpack, store) = (RedisServer::start(&[]), Store::new(backend));
    define(&sixpack, "big");
    let mut connection = sixpack.client().get_connection().unwrap();
    ::redis::cmd("EVAL")
        .arg(GENERATE)
        .arg(0)
        .arg(24_000)
        .exec(&mut connection)
        .unwrap();
    assert_lists(
        &migrate(&sixpack.url(), &store).ok(),
        &["big: copied 24,000 participants\n\n"],
    );

    let server = Server::on(Arc::new(store), &[], &[]);
    let expected = json!([
        {"participants": 16_000, "converters": 1600},
        {"participants": 8000, "converters": 800},
    ]);
    assert_holds(
        &server.report("big", "")["kpis"][0]["alternatives"],
        &expected,
        "big",
    );
    assert_eq!(
        server.report("big", "from=2023-02-01&to=2023-02-28")["participants"],
        2000
    );
    for n in [0, 9_999, 10_000, 10_001, 19_999, 20_000, 20_001, 23_999] {
        let alternative = &server.convert("big", &format!("{n:036}"), "")["alternative"]["name"];
        assert_eq!(
            alternative,
            if n % 3 == 0 { "b" } else { "a" },
            "client {n}"
        );
    }
}
