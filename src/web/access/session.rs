//! Logins, as cookies signed with the password that was typed.
//!
//! A cookie is `EXPIRY.NONCE.SIGNATURE`. Which password signed it gives the role, so changing a password
//! ends its logins, and a reader's cookie says nothing about the other password.

use std::num::NonZeroUsize;

use actix_web::HttpRequest;
use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};
use lru::LruCache;
use parking_lot::Mutex;

use super::{Access, Denial, Role};
use crate::model::time::Timestamp;
use crate::web::{Secret, Site};

const NAME: &str = "splitmap_session";
const LIFETIME: Duration = Duration::days(14);
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

/// Cookies that this node has verified. A forged cookie is a guess at the password, and is throttled
/// like one; these are no guesses, so a guesser at the same address cannot shut their holders out.
pub struct Sessions(Mutex<LruCache<String, Role>>);

impl Default for Sessions {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(REMEMBERED)))
    }
}

impl Sessions {
    pub fn role(&self, access: &Access, request: &HttpRequest) -> Result<Role, Denial> {
        let cookie = request.cookie(NAME).ok_or(Denial::Anonymous)?;
        let (claim, signature) =
            unexpired(cookie.value(), Timestamp::now()).ok_or(Denial::Anonymous)?;
        if let Some(role) = self.0.lock().get(cookie.value()) {
            return Ok(*role);
        }
        let (role, _) = access.attempt(request, |secret| secret.signed(claim, signature))?;
        self.0.lock().put(cookie.value().into(), *role);
        Ok(*role)
    }
}

pub fn begin(request: &HttpRequest, site: &Site, secret: &Secret) -> Cookie<'static> {
    cookie(request, site, issue(secret, Timestamp::now()), LIFETIME)
}

/// Makes the browser drop its cookie.
pub fn end(request: &HttpRequest, site: &Site) -> Cookie<'static> {
    cookie(request, site, String::new(), Duration::ZERO)
}

fn cookie(
    request: &HttpRequest,
    site: &Site,
    value: String,
    lifetime: Duration,
) -> Cookie<'static> {
    let origin = request.headers().get("origin");
    let is_https = origin.is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
        || request.connection_info().scheme() == "https";
    // Lax, so that a link from a chat or a ticket opens without another login.
    let cookie = Cookie::build(NAME, value)
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_https);
    cookie.path(site.home()).max_age(lifetime).finish()
}

fn issue(secret: &Secret, now: Timestamp) -> String {
    let claim = format!(
        "{}.{:032x}",
        now.epoch() + LIFETIME.whole_seconds(),
        rand::random::<u128>()
    );
    format!("{claim}.{}", secret.sign(&claim))
}

/// What was signed, and the signature.
fn unexpired(value: &str, now: Timestamp) -> Option<(&str, &str)> {
    let expiry: i64 = value.split_once('.')?.0.parse().ok()?;
    value.rsplit_once('.').filter(|_| now.epoch() < expiry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_lasts_two_weeks_and_cannot_be_extended() {
        let secret = Secret::new("open sesame");
        let holds = |value: &str, now| {
            unexpired(value, Timestamp::from_epoch(now))
                .is_some_and(|(claim, mark)| secret.signed(claim, mark))
        };
        let value = issue(&secret, Timestamp::from_epoch(0));
        assert!(holds(&value, 1_209_599));
        assert!(!holds(&value, 1_209_600));
        assert!(!holds(&format!("9{value}"), 1_209_600));
    }
}
