//! Who may use the dashboard port, and who is trusted on the tracking port.

mod flags;
mod guard;
mod identify;
mod login;
mod origin;
mod permission;
mod session;
mod throttle;
mod trust;
mod typed;
mod units;

use std::net::IpAddr;
use std::sync::Arc;

use actix_web::http::header::HeaderName;
use actix_web::{HttpMessage, HttpRequest};
use anyhow::ensure;
use ipnet::IpNet;
use parking_lot::Mutex;

pub use self::flags::AccessFlags;
pub use self::guard::{authorize, check_origin, security_headers};
pub use self::login::routes;
pub use self::origin::address_range;
pub use self::permission::{Admin, Allowed, Export, Guarded, Read, SeesClients, Write};
use self::throttle::Throttle;
use self::trust::Trust;
use super::Site;
use crate::model::name::Label;
use crate::model::scope::{Scope, Scopes};
use crate::model::secret::Secret;
use crate::service::keys::{Keys, NamedKey};

/// Who made a request to the dashboard port.
#[derive(Debug, Clone, Default)]
pub struct Viewer {
    pub scopes: Scopes,
    /// Their key's, or the one that a proxy gave.
    pub name: Option<Label>,
    /// They have a login, which they can end.
    pub signed_in: bool,
}

impl Viewer {
    pub fn of(request: &HttpRequest) -> Self {
        request.extensions().get().cloned().unwrap_or_default()
    }
}

/// Why the tracking port does not tell a caller an experiment's figures.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Hidden {
    #[error("this needs the dashboard's password, or a key with the scope `read`")]
    NeedsPassword,
    #[error(
        "this needs the tracking token, a direct call from a --trusted-network, or --public-details"
    )]
    NeedsTrust,
}

/// The server's own settings, which are checked before the store is opened.
#[derive(Clone)]
pub struct AccessRules {
    /// Empty for a dashboard that needs none.
    passwords: Vec<(Scopes, Secret)>,
    guarded_by_proxy: bool,
    trusted_proxies: Vec<IpNet>,
    user_header: Option<HeaderName>,
    trust: Trust,
    public_details: bool,
}

#[derive(Clone)]
pub struct Access {
    rules: AccessRules,
    keys: Keys,
    throttle: Arc<Mutex<Throttle>>,
}

impl AccessRules {
    pub fn new(flags: &AccessFlags, site: &Site) -> anyhow::Result<Self> {
        let passwords = flags.passwords()?;
        ensure!(
            !passwords.is_empty()
                || flags.guarded_by_proxy
                || site.dashboard.ip().to_canonical().is_loopback(),
            "anyone who reaches {} could change or delete every experiment; set SPLITMAP_PASSWORD, or pass \
             --guarded-by-proxy if a proxy checks who may use the dashboard",
            site.dashboard
        );
        Ok(Self {
            passwords,
            guarded_by_proxy: flags.guarded_by_proxy,
            trusted_proxies: flags.trusted_proxy.clone(),
            user_header: flags.user_header.clone(),
            trust: Trust {
                token: flags.tracking_token.as_deref().map(Secret::new),
                networks: flags.trusted_network.clone(),
            },
            public_details: flags.public_details,
        })
    }
}

impl Access {
    pub fn new(rules: AccessRules, keys: Keys) -> Self {
        Self {
            rules,
            keys,
            throttle: Arc::default(),
        }
    }

    /// Whether a caller of the tracking port is trusted, and not public. It never waits for the store.
    pub fn trusts(&self, request: &HttpRequest) -> bool {
        let rules = &self.rules;
        bearer(request).is_some_and(|secret| self.trusts_secret(secret))
            || rules
                .trust
                .is_direct_from_network(request, &rules.trusted_proxies)
    }

    /// Where the browser is, if a web page made this request.
    pub fn browser_address(&self, request: &HttpRequest) -> Option<IpAddr> {
        trust::browser_address(request, &self.rules.trusted_proxies)
    }

    /// Whether this is the tracking token, or a key with `track`.
    pub fn trusts_secret(&self, secret: &str) -> bool {
        let token = self.rules.trust.token.as_ref();
        token.is_some_and(|token| token.is(secret)) || self.key_allows(secret, Scope::Track)
    }

    /// Whether the tracking port may tell this caller an experiment's figures. A cookie does not count
    /// there, since any site could use it through JSONP.
    pub fn shows_details(&self, request: &HttpRequest) -> Result<(), Hidden> {
        let guess = bearer(request);
        if self.rules.public_details || guess.is_some_and(|key| self.key_allows(key, Scope::Read)) {
            return Ok(());
        }
        if self.is_open() {
            return if self.trusts(request) {
                Ok(())
            } else {
                Err(Hidden::NeedsTrust)
            };
        }
        match guess.filter(|guess| !NamedKey::is_spelled_like(guess)) {
            Some(guess) if self.try_password(request, guess).is_ok() => Ok(()),
            _ => Err(Hidden::NeedsPassword),
        }
    }

    /// Whether the dashboard lets in callers who have neither a password nor a key.
    pub fn is_open(&self) -> bool {
        self.rules.passwords.is_empty()
    }

    fn key_allows(&self, key: &str, scope: Scope) -> bool {
        let scopes = self.keys.find(key, NamedKey::grants);
        scopes.is_some_and(|scopes| scopes.allow(scope))
    }
}

/// What a request's `Authorization: Bearer` header holds.
fn bearer(request: &HttpRequest) -> Option<&str> {
    let header = str::from_utf8(request.headers().get("authorization")?.as_bytes()).ok()?;
    header
        .split_once(' ')
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, guess)| guess.trim_start())
}
