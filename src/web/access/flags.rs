//! The settings that say who gets in.

use actix_web::http::header::HeaderName;
use anyhow::ensure;
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use ipnet::IpNet;

use super::address_range;
use crate::model::scope::{Scope, Scopes};
use crate::model::secret::Secret;
use crate::service::keys::NamedKey;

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
    pub(super) guarded_by_proxy: bool,
    /// Trust tracking requests that carry this bearer token. Public callers can then create no experiments
    #[arg(long, env = "SPLITMAP_TRACKING_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub(super) tracking_token: Option<String>,
    /// Trust tracking requests that programs send directly from this address or CIDR range: they may use
    /// datetime and record_force, change the traffic fraction and read /experiments/NAME; may be repeated
    /// [default: loopback, unless there is a tracking token]
    #[arg(long, env = "SPLITMAP_TRUSTED_NETWORK", value_name = "CIDR", value_delimiter = ',', value_parser = address_range)]
    pub(super) trusted_network: Vec<IpNet>,
    /// A proxy's address or CIDR range: its X-Forwarded-For is believed when counting wrong passwords, and
    /// the tracking requests that it passes on are public; may be repeated
    #[arg(long, env = "SPLITMAP_TRUSTED_PROXY", value_name = "ADDRESS", value_delimiter = ',', value_parser = address_range)]
    pub(super) trusted_proxy: Vec<IpNet>,
    /// The header in which a --trusted-proxy names the person whom it has signed in, such as
    /// X-Forwarded-Email. They need no password
    #[arg(
        long,
        env = "SPLITMAP_USER_HEADER",
        value_name = "NAME",
        requires = "trusted_proxy"
    )]
    pub(super) user_header: Option<HeaderName>,
    /// Let anyone read /experiments/NAME on the tracking port
    #[arg(long, env = "SPLITMAP_PUBLIC_DETAILS", value_parser = BoolishValueParser::new())]
    pub(super) public_details: bool,
}

impl AccessFlags {
    pub fn has_tracking_token(&self) -> bool {
        self.tracking_token.is_some()
    }

    /// Each password with what it allows.
    pub(super) fn passwords(&self) -> anyhow::Result<Vec<(Scopes, Secret)>> {
        let full = &self.password;
        let read_only = &self.read_only_password;
        ensure!(
            read_only.is_none() || (full.is_some() && full != read_only),
            "SPLITMAP_READ_ONLY_PASSWORD needs a SPLITMAP_PASSWORD that differs from it"
        );
        let given = [
            (Scope::Admin, "SPLITMAP_PASSWORD", full),
            (Scope::Read, "SPLITMAP_READ_ONLY_PASSWORD", read_only),
        ];
        let mut passwords = Vec::new();
        for (scope, variable, password) in given {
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
            ensure!(
                !NamedKey::is_spelled_like(password),
                "{variable} holds a key, which only commands that call a server take; give the server a \
                 password of its own"
            );
            passwords.push((Scopes::of(&[scope]), Secret::new(password)));
        }
        Ok(passwords)
    }
}
