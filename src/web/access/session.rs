//! Logins, as signed cookies.
//!
//! A cookie is `EXPIRY.NONCE.SIGNATURE`. The signature takes the store's random secret, so a cookie is no way
//! to test guesses at a password. It also takes the password or key that was typed, so a login ends with that.

use actix_web::HttpRequest;
use actix_web::cookie::time::Duration;
use actix_web::cookie::{Cookie, SameSite};

use crate::model::secret::Secret;
use crate::model::time::Timestamp;
use crate::web::Site;

const NAME: &str = "splitmap_session";
const LIFETIME: Duration = Duration::days(14);

/// A cookie that has not expired. Whether it is genuine remains to be seen.
pub struct Login {
    claim: String,
    signature: Secret,
}

impl Login {
    pub fn of(request: &HttpRequest) -> Option<Self> {
        Self::read(request.cookie(NAME)?.value(), Timestamp::now())
    }

    fn read(value: &str, now: Timestamp) -> Option<Self> {
        let expiry: i64 = value.split_once('.')?.0.parse().ok()?;
        let (claim, signature) = value.rsplit_once('.').filter(|_| now.epoch() < expiry)?;
        Some(Self {
            claim: claim.into(),
            signature: signature.to_owned().try_into().ok()?,
        })
    }

    pub fn is_signed(&self, signer: &Secret, credential: &Secret) -> bool {
        signer
            .sign_with(credential, &self.claim)
            .equals(&self.signature)
    }
}

pub fn begin(
    request: &HttpRequest,
    site: &Site,
    signer: &Secret,
    credential: &Secret,
) -> Cookie<'static> {
    let value = issue(signer, credential, Timestamp::now());
    cookie(request, site, value, LIFETIME)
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

fn issue(signer: &Secret, credential: &Secret, now: Timestamp) -> String {
    let claim = format!(
        "{}.{:032x}",
        now.epoch() + LIFETIME.whole_seconds(),
        rand::random::<u128>()
    );
    let signature = String::from(signer.sign_with(credential, &claim));
    format!("{claim}.{signature}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_lasts_two_weeks_and_cannot_be_extended() {
        let signer = Secret::random();
        let password = Secret::new("open sesame");
        let holds = |value: &str, now| {
            Login::read(value, Timestamp::from_epoch(now))
                .is_some_and(|login| login.is_signed(&signer, &password))
        };
        let value = issue(&signer, &password, Timestamp::from_epoch(0));
        assert!(holds(&value, 1_209_599));
        assert!(!holds(&value, 1_209_600));
        assert!(!holds(&format!("9{value}"), 1_209_600));
    }
}
