//! Sends messages by HTTP, signed as Standard Webhooks are: <https://www.standardwebhooks.com>.

use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::http::StatusCode;
use url::Url;

use super::outgoing;
use crate::model::time::Timestamp;
use crate::service::watch::{Message, Receiver, SEND_TIMEOUT, SendFailure};

/// The bytes that sign messages.
#[derive(Clone)]
pub struct SigningSecret(Vec<u8>);

pub struct Webhook {
    /// Slack's are secrets, so no more than the host is ever stored or logged.
    url: Url,
    id: String,
    secret: Option<SigningSecret>,
    agent: Agent,
}

impl FromStr for SigningSecret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let encoded = text.strip_prefix("whsec_").unwrap_or(text);
        match STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')) {
            Ok(bytes) if !bytes.is_empty() => Ok(Self(bytes)),
            _ => Err(
                "must be Base64, after an optional whsec_, such as `openssl rand -base64 32` prints",
            ),
        }
    }
}

impl SigningSecret {
    fn sign(&self, message: &Message, timestamp: i64) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        let mac = mac.chain_update(format!("{}.{timestamp}.{}", message.id, message.body));
        format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
    }
}

impl Webhook {
    pub fn new(url: Url, secret: Option<SigningSecret>) -> Self {
        Self {
            id: hex::encode(&Sha256::digest(url.as_str())[..8]),
            agent: outgoing::agent(url.as_str(), Some(SEND_TIMEOUT)),
            secret,
            url,
        }
    }
}

impl Receiver for Webhook {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    fn send(&self, message: &Message) -> Result<(), SendFailure> {
        // Of this attempt, since a receiver refuses an old one as a replay.
        let timestamp = Timestamp::now().epoch();
        let mut request = self
            .agent
            .post(self.url.as_str())
            .content_type("application/json")
            .header("webhook-id", &message.id)
            .header("webhook-timestamp", timestamp);
        if let Some(secret) = &self.secret {
            request = request.header("webhook-signature", secret.sign(message, timestamp));
        }
        let response = request.send(&message.body).map_err(|error| SendFailure {
            cause: error.to_string().replace(self.url.as_str(), self.name()),
            is_refusal: false,
            wait: Duration::ZERO,
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let is_busy =
            [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        let wait = response.headers().get("retry-after");
        let seconds = wait.and_then(|wait| wait.to_str().ok()?.parse().ok());
        Err(SendFailure {
            cause: format!("it answered {status}"),
            is_refusal: status.is_client_error() && !is_busy,
            wait: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }
}
