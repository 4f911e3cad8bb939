//! Passwords and tokens.

use actix_web::HttpRequest;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A password or token, kept as its hash so that comparing takes the same time for any guess.
#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    pub fn is(&self, guess: &str) -> bool {
        self.0.ct_eq(&Self::new(guess).0).into()
    }

    /// What only a holder of the secret can compute from `message`.
    pub fn sign(&self, message: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        hex::encode(mac.chain_update(message).finalize().into_bytes())
    }

    pub fn signed(&self, message: &str, signature: &str) -> bool {
        self.sign(message)
            .as_bytes()
            .ct_eq(signature.as_bytes())
            .into()
    }

    /// What a request's `Authorization: Bearer` header holds.
    pub fn bearer(request: &HttpRequest) -> Option<&str> {
        let header = str::from_utf8(request.headers().get("authorization")?.as_bytes()).ok()?;
        header
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, guess)| guess.trim_start())
    }
}
