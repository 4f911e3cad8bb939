//! Results of experiments beside other experiments.

use serde_json::{Value, json};

use super::{create, edit, exposure, page, track};
use crate::support::{Backend, Server, eventually};

on_every_store!(experiments_that_interact_say_so_and_those_that_only_overlap_do_not);

fn experiments_that_interact_say_so_and_those_that_only_overlap_do_not(backend: Backend) {
    let server = Server::start(backend);
    let names = ["button", "banner", "price"];
    for name in names {
        create(&server, name, &["old", "new"], json!({"buy": {}}));
    }
    let mut events = Vec::new();
    for person in 0..1600 {
        let client = format!("p{person}");
        let is_new = [0, 1, 2].map(|bit| person >> bit & 1 == 1);
        for (name, is_new) in names.into_iter().zip(is_new) {
            events.push(exposure(name, &client, if is_new { "new" } else { "old" }));
        }
        // The new button doubles the rate unless the new banner covers it. The new price adds half to any.
        let [button, banner, price] = is_new;
        let in_200 = if button && !banner { 100 } else { 50 } * if price { 3 } else { 2 } / 2;
        if person / 8 < in_200 {
            events.push(json!({"type": "track", "client_id": client, "event": "buy"}));
        }
    }
    track(&server, events);

    let warnings = |name: &str| server.report(name, "")["warnings"].take();
    eventually("the interaction is found", || {
        warnings("button") != json!([])
    });
    let found = warnings("button");
    let summary =
        |warning: &Value| json!([warning["code"], warning["alternative"], warning["blocking"]]);
    assert_eq!(
        found
            .as_array()
            .unwrap()
            .iter()
            .map(summary)
            .collect::<Vec<_>>(),
        [json!(["interaction", "new", false])]
    );
    let sentence =
        "depends on the experiment “banner”: it is 0.00% with “new” and +100.0% with “old”";
    assert!(
        found[0]["message"].as_str().unwrap().contains(sentence),
        "{found}"
    );
    assert!(page(&server, "banner").contains("depends on the experiment “button”"));
    assert_eq!(warnings("price"), json!([]));

    edit(&server, "banner", json!({"winner": "old"}));
    eventually("a decided experiment no longer counts", || {
        warnings("button") == json!([])
    });
}
