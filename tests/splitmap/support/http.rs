//! HTTP as a test wants it: no redirects followed, and any status is an answer.

use std::sync::Arc;

use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::retry::Retries;

#[derive(Debug, Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct Port {
    pub url: String,
    agent: Agent,
    retries: Arc<Retries>,
}

pub fn escape(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.bytes) {
            Ok(json) => json,
            Err(error) => panic!("{error} in {} {}", self.status, self.text()),
        }
    }

    /// The JSON of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(
            (200..300).contains(&self.status),
            "{} {}",
            self.status,
            self.text()
        );
        self.json()
    }

    /// Empty if absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }
}

impl Port {
    pub fn new(url: &str) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let config = config
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .max_idle_age(std::time::Duration::from_secs(2));
        Self {
            url: url.into(),
            agent: config.build().into(),
            retries: Arc::default(),
        }
    }

    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Answer, ureq::Error> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let bodiless = body.is_empty() && !matches!(method, "POST" | "PUT" | "PATCH");
        let response = if bodiless {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        };
        let (head, body) = response?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            bytes: body.into_with_config().read_to_vec()?,
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        loop {
            let answer = self.try_send(method, path, headers, body).unwrap();
            if !self.retries.allow(path, body, &answer) {
                return answer;
            }
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], &[])
    }

    /// `form` is already encoded.
    #[track_caller]
    pub fn post_form(&self, path: &str, form: &str) -> Answer {
        self.send(
            "POST",
            path,
            &[("content-type", "application/x-www-form-urlencoded")],
            form.as_bytes(),
        )
    }
}
