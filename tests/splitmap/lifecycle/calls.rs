//! What these tests ask of a server.

use serde_json::{Value, json};

use crate::support::Server;
use crate::support::http::Answer;

/// An alternative, and whether the client is counted in it.
pub type Served = (String, bool);

pub fn counted(alternative: &str) -> Served {
    (alternative.into(), true)
}

pub fn shown(alternative: &str) -> Served {
    (alternative.into(), false)
}

/// An experiment of `a` and `b`, unless `settings` has other alternatives.
pub fn try_create(server: &Server, name: &str, mut settings: Value) -> Answer {
    settings["name"] = name.into();
    if settings["alternatives"].is_null() {
        settings["alternatives"] = json!([{"name": "a"}, {"name": "b"}]);
    }
    server.api("POST", "/experiments", &settings)
}

#[track_caller]
pub fn create(server: &Server, name: &str, settings: Value) {
    try_create(server, name, settings).ok();
}

pub fn edit(server: &Server, name: &str, patch: Value) -> Answer {
    server.api("PATCH", &format!("/experiments/{name}"), &patch)
}

pub fn reset(server: &Server, name: &str, query: &str) -> Answer {
    let path = format!("/experiments/{name}/reset?{query}");
    server.api("POST", &path, &Value::Null)
}

#[track_caller]
pub fn get(server: &Server, path: &str) -> Value {
    server.api("GET", path, &Value::Null).ok()
}

#[track_caller]
pub fn assert_refused(answer: Answer, status: u16, words: &str) {
    let text = answer.text();
    assert!(
        answer.status == status && text.contains(words),
        "{} {text}",
        answer.status
    );
}

fn served(answer: &Value) -> Served {
    let name = answer["alternative"]["name"].as_str();
    let name = name.unwrap_or_else(|| panic!("{answer}"));
    (name.into(), answer["participating"] == true)
}

/// `more` is like `&attr.country=SE`.
#[track_caller]
pub fn visit(server: &Server, name: &str, client: &str, more: &str) -> Served {
    let path = format!("/participate?experiment={name}&client_id={client}{more}");
    served(&server.tracking.get(&path).ok())
}

/// Sends the clients `0`, `1` and so on, each with the further fields that `fields` gives.
pub fn crowd_with(
    server: &Server,
    name: &str,
    size: usize,
    fields: impl Fn(usize) -> Value,
) -> Vec<Served> {
    let event = |number: usize| {
        let mut event =
            json!({"type": "participate", "experiment": name, "client_id": number.to_string()});
        let more = fields(number).as_object().unwrap().clone();
        event.as_object_mut().unwrap().extend(more);
        event
    };
    let events: Vec<_> = (0..size).map(event).collect();
    let mut answers = Vec::new();
    for batch in events.chunks(250) {
        let body = json!(batch).to_string();
        let answer = server
            .tracking
            .send("POST", "/events", &[], body.as_bytes());
        answers.extend(
            answer.ok()["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(served),
        );
    }
    answers
}

pub fn crowd(server: &Server, name: &str, size: usize) -> Vec<Served> {
    crowd_with(server, name, size, |_| json!({}))
}

pub fn count(answers: &[Served], wanted: &Served) -> usize {
    answers.iter().filter(|answer| *answer == wanted).count()
}

/// Fails unless the count is within 4.5 standard deviations of that share of the trials.
#[track_caller]
pub fn assert_share(count: usize, trials: usize, share: f64) {
    let expected = trials as f64 * share;
    let deviation = (expected * (1.0 - share)).sqrt();
    assert!(
        (count as f64 - expected).abs() <= 4.5 * deviation,
        "{count} is not {share} of {trials}"
    );
}
