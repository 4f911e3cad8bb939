//! Work under a lease, with a failure at each of its commits in turn.

mod rig;

use serde_json::{Value, json};

use self::rig::{Rig, States};
use crate::backup::run::{run, run_on};
use crate::migrate::define;
use crate::support::Server;
use crate::support::http::Answer;
use crate::support::redis::RedisServer;

const PEOPLE: &str = "chunk=all&alternative=arm&control=a&client=id&attribute=country&kpi=buy";
const FIRST_PEOPLE: &str = "id,arm,country,buy\nada,a,SE,10\nbo,b,NO,0\n";
const SECOND_PEOPLE: &str = "id,arm,country,buy\nada,a,NO,20\ncy,b,SE,30\ndee,b,SE,0\n";
const ORDERS: &str = "chunk=orders&client=id&kpi=buy&event_id=order";

fn succeeded(answer: &Answer) -> bool {
    assert!(
        matches!(answer.status, 200..300 | 409 | 500 | 503),
        "{} {}",
        answer.status,
        answer.text()
    );
    answer.status < 300
}

fn call(method: &'static str, path: &str, body: Value) -> impl Fn(&Server) -> bool {
    move |server| succeeded(&server.api(method, path, &body))
}

/// An imported experiment, and the id of its replaced version.
fn imported() -> (Rig, String) {
    let rig = Rig::start();
    let replaced = rig.worker.upload("x", PEOPLE, FIRST_PEOPLE).ok();
    rig.worker.upload("x", PEOPLE, SECOND_PEOPLE).ok();
    (rig, replaced["id"].as_str().unwrap().into())
}

/// A live experiment with facts, a delivery, and events that still wait in its journal.
fn live() -> Rig {
    let rig = Rig::start();
    rig.worker.enrol("x", "ada", "a", "&attr.country=SE");
    rig.worker
        .convert("x", "ada", "&kpi=buy&value=1&event_id=1");
    rig.worker
        .upload("x", ORDERS, "id,buy,order\nada,2,2\n")
        .ok();
    rig.worker.enrol("x", "bo", "b", "&attr.country=SE");
    rig.worker.convert("x", "bo", "&kpi=buy&value=4&event_id=3");
    rig
}

impl States {
    /// One part of the state, before and after.
    fn change(&self, pointer: &str) -> Value {
        json!([self.before.pointer(pointer), self.after.pointer(pointer)])
    }
}

#[test]
fn an_import_that_creates_its_experiment() {
    let states = Rig::start()
        .fail_each_commit(|server| succeeded(&server.upload("x", PEOPLE, FIRST_PEOPLE)));
    assert_eq!(states.change("/participants"), json!([null, 2]));
}

#[test]
fn an_import_that_replaces_a_version_and_brings_new_clients() {
    let rig = Rig::start();
    rig.worker.upload("x", PEOPLE, FIRST_PEOPLE).ok();
    let states =
        rig.fail_each_commit(|server| succeeded(&server.upload("x", PEOPLE, SECOND_PEOPLE)));
    assert_eq!(states.change("/participants"), json!([2, 3]));
}

#[test]
fn an_import_that_supersedes_a_live_conversion() {
    let states = live().fail_each_commit(|server| {
        succeeded(&server.upload("x", ORDERS, "id,buy,order\nada,8,1\n"))
    });
    assert_eq!(
        states.change("/kpis/0/alternatives/0/magnitudes/sum"),
        json!([3.0, 8.0])
    );
}

#[test]
fn a_rollback() {
    let (rig, replaced) = imported();
    let states = rig.fail_each_commit(call(
        "PUT",
        "/experiments/x/deliveries/all/active",
        json!({"version": replaced}),
    ));
    assert_eq!(states.change("/participants"), json!([3, 2]));
}

#[test]
fn deleting_a_version() {
    let (rig, replaced) = imported();
    let path = format!("/experiments/x/deliveries/all/versions/{replaced}");
    let states = rig.fail_each_commit(call("DELETE", &path, Value::Null));
    assert_eq!(
        [states.before, states.after].map(|state| state["versions"].as_array().unwrap().len()),
        [2, 1]
    );
}

#[test]
fn a_repair() {
    let (rig, _) = imported();
    rig.redis.run::<()>("SET sxp:c:x/buy:_all:sum:all 999");
    let states = rig.fail_each_commit(|server| {
        let answer = server.api("POST", "/verify?repair=true", &Value::Null);
        succeeded(&answer) && answer.json()["experiments"][0]["findings"][0]["repaired"] == true
    });
    assert_eq!(states.before["faults"].as_array().unwrap().len(), 1);
}

#[test]
fn a_correction() {
    let states = live().fail_each_commit(call(
        "PATCH",
        "/client?id=ada",
        json!({"attributes": {"country": "NO"}}),
    ));
    assert_eq!(states.change("/swedes"), json!([2, 1]));
}

/// An erasure goes step by step, and keeps the client's id until the end so that it can be asked again.
#[test]
fn an_erasure() {
    let rig = live();
    // The first erasure in a store also makes the secret behind person keys.
    rig.worker
        .api("DELETE", "/client?id=nobody", &Value::Null)
        .ok();
    let erase = call("DELETE", "/client?id=ada", Value::Null);
    let states = rig.fail_each_commit_then(&erase, |halfway| {
        assert_eq!(halfway["faults"], json!([]));
        let is_known = halfway["ada"] != json!([]);
        assert!(is_known || halfway["swedes"] == 1, "{halfway}");
        assert!(erase(&rig.worker));
    });
    assert_eq!(states.change("/ada/0/experiment"), json!(["x", null]));
    assert_eq!(states.before["kpis"], states.after["kpis"]);
}

#[test]
fn a_backup() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("x.backup").display().to_string();
    // The command reads the file back, and succeeds only if it is whole.
    let states = live().fail_each_commit(|server| {
        run(&["backup", &file, "--url", &server.dashboard.url]).succeeded
    });
    assert_eq!(states.before, states.after);
}

#[test]
fn archiving() {
    let rig = live();
    let track = "/track?client_id=bo&event=buy&value=16";
    rig.worker.tracking.get(track).ok();
    rig.wait_for_projection();
    let archive = call("PATCH", "/experiments/x", json!({"status": "archived"}));
    let states = rig.fail_each_commit(archive);
    assert_eq!(states.before["kpis"], states.after["kpis"]);
    assert_eq!(states.change("/status"), json!(["running", "archived"]));
}

#[test]
fn a_reset() {
    let states = live().fail_each_commit(call("POST", "/experiments/x/reset", Value::Null));
    assert_eq!(states.change("/participants"), json!([2, 0]));
}

#[test]
fn deleting_an_experiment() {
    let states = live().fail_each_commit(call("DELETE", "/experiments/x", Value::Null));
    assert_eq!(states.change("/listed"), json!([1, 0]));
    assert!(states.before["keys"].to_string().contains(":x"));
    assert!(
        !states.after["keys"].to_string().contains(":x"),
        "{}",
        states.after["keys"]
    );
}

#[test]
fn removing_a_kpi() {
    let states = live().fail_each_commit(call("DELETE", "/experiments/x/kpis/buy", Value::Null));
    assert_eq!(states.change("/kpis/0/name"), json!(["buy", null]));
}

#[test]
fn excluding_a_client() {
    let states =
        live().fail_each_commit(call("PATCH", "/client?id=ada", json!({"excluded": true})));
    assert_eq!(states.change("/participants"), json!([2, 1]));
}

#[test]
fn a_restore() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("x.backup").display().to_string();
    run(&["backup", &file, "--url", &live().worker.dashboard.url]).ok();
    let states = Rig::start()
        .fail_each_commit(|server| run_on(&server.store, &["restore", &file]).succeeded);
    assert_eq!(states.change("/participants"), json!([null, 2]));
}

#[test]
fn a_migration_from_sixpack() {
    let sixpack = RedisServer::start(&[]);
    define(&sixpack, "x");
    sixpack.run::<()>("ZADD sxp:e:x:users 0 ada");
    for alternative in ["a", "_all"] {
        sixpack.run::<()>(&format!("SETBIT sxp:p:x:{alternative}:all 0 1"));
    }
    let states = Rig::start().fail_each_commit(|server| {
        run_on(&server.store, &["migrate", "--from", &sixpack.url()]).succeeded
    });
    assert_eq!(states.change("/participants"), json!([null, 1]));
}
