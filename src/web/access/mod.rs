//! Who may use the dashboard port, and who is trusted on the tracking port.
//!
//! Nothing here touches the store, so every node with the same passwords gives the same answers.

mod guard;
mod login;
mod origin;
mod permission;
mod session;
mod throttle;
mod trust;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::{HttpMessage, HttpRequest};
use anyhow::ensure;
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use ipnet::IpNet;
use parking_lot::Mutex;

pub use self::guard::{authorize, check_origin, security_headers};
pub use self::login::routes;
pub use self::origin::address_range;
pub use self::permission::{Allowed, Export, Guarded, Read, Write};
use self::session::Sessions;
use self::throttle::Throttle;
use self::trust::Trust;
use super::{Secret, Site};

#[derive(Clone, clap::Args)]
pub struct AccessFlags {
    /// Guards the dashboard and its API. Prefer the variable: other users can read a command line
    #[arg(long, env = "SPLITMAP_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// A second password, for people who may read results but not change anything or see client ids
    #[arg(
        long,
        env = "SPLITMAP_READ_ONLY_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true
    )]
    read_only_password: Option<String>,
    /// A proxy checks who may use the dashboard, so without a password it may take any address and Host
    #[arg(long, env = "SPLITMAP_GUARDED_BY_PROXY", value_parser = BoolishValueParser::new())]
    guarded_by_proxy: bool,
    /// Trust tracking requests that carry this bearer token. Public callers can then create no experiments
    #[arg(long, env = "SPLITMAP_TRACKING_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    tracking_token: Option<String>,
    /// Trust tracking requests that programs send directly from this address or CIDR range: they may use
    /// datetime and record_force, change the traffic fraction and read /experiments/NAME; may be repeated
    /// [default: loopback, unless there is a tracking token]
    #[arg(long, env = "SPLITMAP_TRUSTED_NETWORK", value_name = "CIDR", value_delimiter = ',', value_parser = address_range)]
    trusted_network: Vec<IpNet>,
    /// A proxy's address or CIDR range: its X-Forwarded-For is believed when counting wrong passwords, and
    /// the tracking requests that it passes on are public; may be repeated
    #[arg(long, env = "SPLITMAP_TRUSTED_PROXY", value_name = "ADDRESS", value_delimiter = ',', value_parser = address_range)]
    trusted_proxy: Vec<IpNet>,
    /// Let anyone read /experiments/NAME on the tracking port
    #[arg(long, env = "SPLITMAP_PUBLIC_DETAILS", value_parser = BoolishValueParser::new())]
    public_details: bool,
}

impl AccessFlags {
    pub fn has_tracking_token(&self) -> bool {
        self.tracking_token.is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Reader,
    Editor,
}

/// Who made a request to the dashboard port.
#[derive(Debug, Clone, Copy, Default)]
pub struct Viewer {
    /// Only those who can may also see client ids.
    pub can_edit: bool,
    pub signed_in: bool,
}

impl Viewer {
    pub fn of(request: &HttpRequest) -> Self {
        request.extensions().get().copied().unwrap_or_default()
    }
}

/// Why a caller has no role.
#[derive(Debug, Clone, Copy, thiserror::Error)]
enum Denial {
    #[error("this needs the dashboard's password, as `Authorization: Bearer PASSWORD`")]
    Anonymous,
    #[error("the password is wrong")]
    Wrong,
    #[error("too many wrong passwords came from this address; try again in a few seconds")]
    Throttled(Duration),
}

/// Why the tracking port does not tell a caller an experiment's figures.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Hidden {
    #[error("this needs the dashboard's password")]
    NeedsPassword,
    #[error(
        "this needs the tracking token, a direct call from a --trusted-network, or --public-details"
    )]
    NeedsTrust,
}

#[derive(Clone)]
pub struct Access {
    /// Empty for a dashboard that needs none.
    passwords: Vec<(Role, Secret)>,
    guarded_by_proxy: bool,
    trusted_proxies: Vec<IpNet>,
    trust: Trust,
    public_details: bool,
    throttle: Arc<Mutex<Throttle>>,
    sessions: Arc<Sessions>,
}

impl Access {
    pub fn new(flags: &AccessFlags, site: &Site) -> anyhow::Result<Self> {
        let full = &flags.password;
        let read_only = &flags.read_only_password;
        ensure!(
            full.is_some()
                || flags.guarded_by_proxy
                || site.dashboard.ip().to_canonical().is_loopback(),
            "anyone who reaches {} could change or delete every experiment; set SPLITMAP_PASSWORD, or pass \
             --guarded-by-proxy if a proxy checks who may use the dashboard",
            site.dashboard
        );
        ensure!(
            read_only.is_none() || (full.is_some() && full != read_only),
            "SPLITMAP_READ_ONLY_PASSWORD needs a SPLITMAP_PASSWORD that differs from it"
        );
        let given = [
            (Role::Editor, "SPLITMAP_PASSWORD", full),
            (Role::Reader, "SPLITMAP_READ_ONLY_PASSWORD", read_only),
        ];
        let mut passwords = Vec::new();
        for (role, variable, password) in given {
            let Some(password) = password else { continue };
            ensure!(
                !password.is_empty(),
                "{variable} is empty; give it a value, or unset it"
            );
            ensure!(
                password.trim() == password
                    && password.bytes().all(|byte| matches!(byte, b' '..=b'~')),
                "{variable} goes in an HTTP header, so it must be printable ASCII, with no line break and no \
                 space at either end"
            );
            passwords.push((role, Secret::new(password)));
        }
        Ok(Self {
            passwords,
            guarded_by_proxy: flags.guarded_by_proxy,
            trusted_proxies: flags.trusted_proxy.clone(),
            trust: Trust {
                token: flags.tracking_token.as_deref().map(Secret::new),
                networks: flags.trusted_network.clone(),
            },
            public_details: flags.public_details,
            throttle: Arc::default(),
            sessions: Arc::default(),
        })
    }

    /// Whether a caller of the tracking port is trusted, and not public.
    pub fn trusts(&self, request: &HttpRequest) -> bool {
        self.trust.covers(request, &self.trusted_proxies)
    }

    /// Whether the tracking port may tell this caller an experiment's figures. A cookie does not count
    /// there, since any site could use it through JSONP.
    pub fn shows_details(&self, request: &HttpRequest) -> Result<(), Hidden> {
        if self.public_details {
            return Ok(());
        }
        if self.is_open() {
            return if self.trusts(request) {
                Ok(())
            } else {
                Err(Hidden::NeedsTrust)
            };
        }
        let guess = Secret::bearer(request).ok_or(Hidden::NeedsPassword)?;
        self.attempt(request, |secret| secret.is(guess))
            .map(drop)
            .map_err(|_| Hidden::NeedsPassword)
    }

    fn is_open(&self) -> bool {
        self.passwords.is_empty()
    }

    fn identify(&self, request: &HttpRequest) -> Result<Viewer, Denial> {
        let (role, signed_in) = match Secret::bearer(request) {
            _ if self.is_open() => (Role::Editor, false),
            Some(guess) => (self.attempt(request, |secret| secret.is(guess))?.0, false),
            None => (self.sessions.role(self, request)?, true),
        };
        Ok(Viewer {
            can_edit: role == Role::Editor,
            signed_in,
        })
    }

    /// The password that passes `test`. Every way to try a password comes through here, and is throttled.
    fn attempt(
        &self,
        request: &HttpRequest,
        test: impl Fn(&Secret) -> bool,
    ) -> Result<&(Role, Secret), Denial> {
        let caller = origin::caller(request, &self.trusted_proxies);
        let now = Instant::now();
        let mut throttle = self.throttle.lock();
        throttle.admit(caller, now).map_err(Denial::Throttled)?;
        self.passwords
            .iter()
            .find(|(_, secret)| test(secret))
            .ok_or_else(|| {
                tracing::warn!(%caller, "wrong password");
                throttle.count_failure(caller, now);
                Denial::Wrong
            })
    }
}
