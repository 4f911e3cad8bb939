//! What the log tells an operator.

use serde_json::Value;

use crate::support::{Backend, Server};

on_every_store!(the_log_names_the_store_and_who_imported_reset_and_deleted_what);

fn the_log_names_the_store_and_who_imported_reset_and_deleted_what(backend: Backend) {
    let server = Server::with(backend, &["--log-format", "json"], &[]);
    server
        .upload(
            "x",
            "chunk=jan&alternative=arm&kpi=buy",
            "arm,buy\ncontrol,1\nb,0\nb,1\n",
        )
        .ok();
    server
        .api("POST", "/experiments/x/reset", &Value::Null)
        .ok();
    assert_eq!(
        server.api("DELETE", "/experiments/x", &Value::Null).status,
        204
    );

    let log = server.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let line = |message: &str| {
        lines
            .iter()
            .find(|line| line["message"] == message)
            .expect(&log)
    };
    let store = line("opened the store")["store"]
        .as_str()
        .unwrap()
        .to_owned();
    let flags = server.store.flags().join(" ");
    // A URL is logged as its addresses alone.
    let place = store
        .rsplit([':', '/'])
        .find(|part| part.len() > 3)
        .unwrap();
    assert!(flags.contains(place), "{store} is not in {flags}");
    let imported = line("imported")["detail"].as_str().unwrap();
    assert!(
        imported.starts_with("chunk jan, ") && imported.ends_with(", 3 rows"),
        "{imported}"
    );
    for message in ["imported", "reset", "deleted"] {
        assert_eq!(line(message)["experiment"], "x");
        assert_eq!(line(message)["actor"], "dashboard@127.0.0.1");
    }
}
