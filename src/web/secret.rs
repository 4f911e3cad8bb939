//! Passwords and tokens.

use actix_web::HttpRequest;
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

    /// What a request's `Authorization: Bearer` header holds.
    pub fn bearer(request: &HttpRequest) -> Option<&str> {
        let header = str::from_utf8(request.headers().get("authorization")?.as_bytes()).ok()?;
        header
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, guess)| guess.trim_start())
    }
}
