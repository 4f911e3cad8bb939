//! Forms store what their sender meant: after Back, beside a colleague, and with awkward values.

use serde_json::{Value, json};

use crate::pages::{assert_says, filled};
use crate::support::http::Answer;
use crate::support::{Backend, Server};

fn server_with(mut settings: Value) -> Server {
    let server = Server::start(Backend::Embedded);
    settings["name"] = "x".into();
    settings["alternatives"] = json!([{"name": "a"}, {"name": "b"}]);
    server.api("POST", "/experiments", &settings).ok();
    server
}

fn stored(server: &Server, path: &str) -> Value {
    server.api("GET", path, &Value::Null).ok()
}

fn send(server: &Server, path: &str, page: &Answer, typed: &[(&str, &str)]) -> Answer {
    server.dashboard.post_form(path, &filled(page, typed))
}

#[test]
fn a_page_that_would_take_back_its_own_save_asks_first() {
    let server = server_with(json!({"traffic_fraction": 0.1}));
    let path = "/experiments/x/edit";
    let traffic = || stored(&server, "/experiments/x")["traffic_fraction"].take();
    let page = server.dashboard.get(path);
    let save = |typed: &[_]| send(&server, path, &page, typed);
    assert_eq!(save(&[("traffic", "50")]).status, 303);
    assert_eq!(save(&[("traffic", "100"), ("owner", "ada")]).status, 303);

    let question = save(&[("traffic", "10"), ("owner", "ada")]);
    assert_says(&question, 412, "takes back some of it");
    assert_eq!(traffic(), 1.0);
    assert_eq!(send(&server, path, &question, &[]).status, 303);
    assert_eq!(traffic(), 0.1);
}

#[test]
fn so_does_one_of_the_library() {
    let server = Server::start(Backend::Embedded);
    let kpi = json!({"window_hours": 24});
    server.api("PUT", "/kpis/buy", &kpi).ok();
    let path = "/kpis/buy/edit";
    let page = server.dashboard.get(path);
    assert_eq!(send(&server, path, &page, &[("window", "48")]).status, 303);
    let question = send(&server, path, &page, &[("window", "24")]);
    assert_says(&question, 412, "takes back some of it");
    assert_eq!(send(&server, path, &question, &[]).status, 303);
    assert_eq!(stored(&server, "/kpis/buy")["window_hours"], 24.0);
}

#[test]
fn a_pause_after_back_pauses_again() {
    let server = server_with(json!({}));
    let path = "/experiments/x/actions/pause";
    let page = server.dashboard.get(path);
    for _ in 0..2 {
        let running = json!({"status": "running"});
        server.api("PATCH", "/experiments/x", &running).ok();
        assert_eq!(send(&server, path, &page, &[]).status, 303);
        assert_eq!(stored(&server, "/experiments/x")["status"], "paused");
    }
}

#[test]
fn picking_a_winner_keeps_a_colleagues_notes() {
    for (typed, shown) in [("", ">Theirs.</textarea>"), ("Mine.", ">Theirs.\n\nMine.<")] {
        let server = server_with(json!({}));
        let path = "/experiments/x/actions/winner";
        let page = server.dashboard.get(path);
        let theirs = json!({"learned": "Theirs."});
        server.api("PATCH", "/experiments/x", &theirs).ok();
        let again = send(&server, path, &page, &[("choice", "b"), ("learned", typed)]);
        assert_eq!(again.status, 412);
        let html = again.text().replace(">\n", ">");
        assert!(html.contains(shown), "{html}");
    }
}

#[test]
fn a_value_with_a_comma_stays_one_value() {
    let server = server_with(json!({"exclude": {"firm": ["Acme, Inc."]}}));
    let cities = json!({"city": ["Washington, DC", "\"Quoted\"", "5\" disk"]});
    let kpi = json!({"event": "buy", "where": cities});
    server.api("PUT", "/kpis/local", &kpi).ok();
    let path = "/experiments/x/edit";
    let page = server.dashboard.get(path);
    let page = send(&server, path, &page, &[("intent", "library:local")]);
    let firms = ("exclude_values", r#""Acme, Inc.", Initech"#);
    assert_eq!(send(&server, path, &page, &[firms]).status, 303);

    let saved = stored(&server, "/experiments/x");
    assert_eq!(saved["exclude"]["firm"], json!(["Acme, Inc.", "Initech"]));
    assert_eq!(saved["kpis"]["local"]["where"], cities);
}

#[test]
fn a_copy_keeps_a_setting_that_the_form_would_not_take() {
    let server = server_with(json!({"kpis": {"buy": {"cap": 0.3}}}));
    let page = server.dashboard.get("/new?copy=x");
    assert_eq!(send(&server, "/new", &page, &[("name", "y")]).status, 303);
    assert_eq!(stored(&server, "/experiments/y")["kpis"]["buy"]["cap"], 0.3);
}
