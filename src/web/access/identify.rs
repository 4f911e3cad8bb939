//! Who a caller of the dashboard port is: the holder of a key, a password or a login, or a person whom a
//! proxy names.

use std::time::{Duration, Instant};

use actix_web::HttpRequest;

use super::session::Login;
use super::{Access, Viewer, bearer, origin};
use crate::model::name::Label;
use crate::model::scope::{Scope, Scopes};
use crate::model::secret::Secret;
use crate::service::keys::NamedKey;

/// Why a caller is not let in.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Denial {
    #[error("this needs a key or the dashboard's password, as `Authorization: Bearer KEY`")]
    Anonymous,
    #[error("the password is wrong")]
    Wrong,
    #[error("there is no such key; it may have been revoked")]
    UnknownKey,
    #[error("this key is only for tracking; the dashboard needs the scope `read`")]
    TrackingKey,
    #[error("this login has ended, since its key was revoked or its password changed")]
    LoginEnded,
    #[error("too many wrong passwords came from this address; try again in a few seconds")]
    Throttled(Duration),
    #[error("the store cannot be reached, so the key or login cannot be checked; try again")]
    Unchecked,
}

/// A password or a key that a caller has shown.
pub struct Credential {
    pub secret: Secret,
    pub scopes: Scopes,
    /// A key's.
    name: Option<Label>,
}

impl Credential {
    fn of_key(key: &NamedKey) -> Self {
        Self {
            secret: key.hash.clone(),
            scopes: key.grants(),
            name: key.name.parse().ok(),
        }
    }

    fn of_password((scopes, secret): &(Scopes, Secret)) -> Self {
        Self {
            secret: secret.clone(),
            scopes: *scopes,
            name: None,
        }
    }
}

impl Access {
    /// What the caller shows decides what they may do, also where they would have got further without it.
    pub(super) async fn identify(&self, request: &HttpRequest) -> Result<Viewer, Denial> {
        let person = self.person(request);
        // Where no password is needed, any other token is a proxy's own.
        let needs_password = !self.is_open() && person.is_none();
        let token =
            bearer(request).filter(|token| needs_password || NamedKey::is_spelled_like(token));
        let (credential, signed_in) = match (token, Login::of(request)) {
            (Some(token), _) => (self.check(request, token).await?, false),
            (None, Some(login)) => (self.check_login(&login).await?, true),
            (None, None) if needs_password => return Err(Denial::Anonymous),
            (None, None) => {
                // Where there is a password, keys and the audit log stay with those who have it.
                let scopes: &[Scope] = if self.is_open() {
                    &[Scope::Admin]
                } else {
                    &[Scope::Export, Scope::Write]
                };
                return Ok(Viewer {
                    scopes: Scopes::of(scopes),
                    name: person,
                    signed_in: false,
                });
            }
        };
        Ok(Viewer {
            scopes: credential.scopes,
            name: credential.name.or(person),
            signed_in,
        })
    }

    /// Whom a trusted proxy has signed in. A header that comes twice may be half the caller's own.
    pub(super) fn person(&self, request: &HttpRequest) -> Option<Label> {
        let mut values = request.headers().get_all(self.rules.user_header.as_ref()?);
        let (Some(value), None) = (values.next(), values.next()) else {
            return None;
        };
        let peer = request.peer_addr()?.ip().to_canonical();
        let proxies = &self.rules.trusted_proxies;
        if !proxies.iter().any(|range| range.contains(&peer)) {
            return None;
        }
        String::from_utf8_lossy(value.as_bytes())
            .trim()
            .parse()
            .ok()
    }

    /// A key, or else a password.
    pub(super) async fn check(
        &self,
        request: &HttpRequest,
        guess: &str,
    ) -> Result<Credential, Denial> {
        if !NamedKey::is_spelled_like(guess) {
            return self.try_password(request, guess);
        }
        let mut found = self.keys.find(guess, Credential::of_key);
        if found.is_none() {
            // Another node may have just made it.
            self.keys.all().await.map_err(|_| Denial::Unchecked)?;
            found = self.keys.find(guess, Credential::of_key);
        }
        match found {
            Some(key) if key.scopes.allow(Scope::Read) => Ok(key),
            Some(_) => Err(Denial::TrackingKey),
            None => Err(Denial::UnknownKey),
        }
    }

    /// Every way to try a password comes through here, and is throttled.
    pub(super) fn try_password(
        &self,
        request: &HttpRequest,
        guess: &str,
    ) -> Result<Credential, Denial> {
        let caller = origin::caller(request, &self.rules.trusted_proxies);
        let now = Instant::now();
        let mut throttle = self.throttle.lock();
        throttle.admit(caller, now).map_err(Denial::Throttled)?;
        let passwords = &self.rules.passwords;
        if let Some(password) = passwords.iter().find(|(_, secret)| secret.is(guess)) {
            return Ok(Credential::of_password(password));
        }
        tracing::warn!(%caller, "wrong password");
        throttle.count_failure(caller, now);
        Err(Denial::Wrong)
    }

    /// A login is no guess at a password, so it is never throttled.
    async fn check_login(&self, login: &Login) -> Result<Credential, Denial> {
        if let Some(credential) = self.credential_behind(login) {
            return Ok(credential);
        }
        // It may be from another node, which made the secret or knows a newer key.
        tokio::try_join!(self.keys.refresh_login_secret(), self.keys.all())
            .map_err(|_| Denial::Unchecked)?;
        self.credential_behind(login).ok_or(Denial::LoginEnded)
    }

    fn credential_behind(&self, login: &Login) -> Option<Credential> {
        let signer = self.keys.login_secret();
        let keys = self.keys.recent();
        let passwords = self.rules.passwords.iter().map(Credential::of_password);
        passwords
            .chain(keys.iter().map(Credential::of_key))
            .find(|credential| login.is_signed(&signer, &credential.secret))
    }
}
