//! Sending a tracking request again after a 503, as a careful client would.
//!
//! Servers under test have the default store timeout, which a busy machine can outlast now and then. A
//! store that is slow again and again uses up the allowance, and then the test sees the 503.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;

use super::http::Answer;

const MOST_RETRIES: u32 = 3;

/// How many requests to one server have been sent again.
#[derive(Default)]
pub struct Retries(AtomicU32);

impl Retries {
    /// Whether to send the request again, which counts against the allowance.
    pub fn allow(&self, path: &str, body: &[u8], answer: &Answer) -> bool {
        let allowed =
            is_worth_repeating(path, body, answer) && self.0.fetch_add(1, Relaxed) < MOST_RETRIES;
        if allowed {
            eprintln!("sending {path} again after a 503");
        }
        allowed
    }
}

/// A request that got 503 may have been recorded all the same, so a value needs an event id.
fn is_worth_repeating(path: &str, body: &[u8], answer: &Answer) -> bool {
    if path.starts_with("/participate?") || path.starts_with("/convert?") {
        return answer.status == 503 && (!path.contains("value=") || path.contains("event_id="));
    }
    if path != "/events" || answer.status != 200 || !answer.text().contains(r#""code":503"#) {
        return false;
    }
    let events: Vec<Value> = serde_json::from_slice(body).unwrap();
    events
        .iter()
        .all(|event| event["value"].is_null() || !event["event_id"].is_null())
}
