//! Redis URLs. docs/redis.md gives their forms.
//!
//! No error here quotes the URL, since a mistyped one can have its password anywhere.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::Host;

/// Where Redis is, and how to log in. It displays as its URL, with `***` for each password.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) topology: Topology,
    /// The server, the sentinels, or some nodes of the Cluster.
    pub(super) hosts: Vec<(String, u16)>,
    pub(super) database: u32,
    pub(super) login: Login,
    pub(super) tls: Option<Tls>,
    shown: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Topology {
    Standalone,
    Sentinel { service: String, login: Login },
    Cluster,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
}

/// PEM files. Without `ca`, the system's roots are trusted.
#[derive(Clone, Default)]
pub(super) struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the Redis URL is not usable: {0}")]
pub struct InvalidUrl(&'static str);

const SCHEME: InvalidUrl = InvalidUrl(
    "start it with redis://, redis+sentinel:// or redis+cluster://, or with rediss in place of redis for TLS",
);
const HOST: InvalidUrl =
    InvalidUrl("write each server as HOST or HOST:PORT, and a `?` in a password as %3F");
const PARAMETER: InvalidUrl = InvalidUrl(
    "after `?`, a rediss URL takes ca, cert and key, and a Sentinel URL takes sentinel_user and sentinel_password",
);

fn decoded(text: &str) -> Result<Option<String>, InvalidUrl> {
    let text = percent_decode_str(text)
        .decode_utf8()
        .map_err(|_| InvalidUrl("write a `%` as %25"))?;
    Ok((!text.is_empty()).then(|| text.into()))
}

fn host(text: &str, default_port: u16) -> Result<(String, u16), InvalidUrl> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !text.ends_with(']') => (name, port.parse().map_err(|_| HOST)?),
        _ => (text, default_port),
    };
    match Host::parse(name).map_err(|_| HOST)? {
        Host::Ipv6(address) => Ok((address.to_string(), port)),
        name => Ok((name.to_string(), port)),
    }
}

impl FromStr for Endpoint {
    type Err = InvalidUrl;

    /// The `url` crate takes only one host, and ends a password at a `/`, which generated ones
    /// often hold.
    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        let (scheme, rest) = text.trim().split_once("://").ok_or(SCHEME)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        // As redis-cli does, take a lone word as the password.
        let (user, password) = login.split_once(':').unwrap_or(("", login));
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let mut path = path.trim_end_matches('/');

        let (transport, kind) = scheme.split_at(scheme.find('+').unwrap_or(scheme.len()));
        let tls = match transport {
            "redis" => None,
            "rediss" => Some(Tls::default()),
            _ => return Err(SCHEME),
        };
        let (topology, port) = match kind {
            "" => (Topology::Standalone, 6379),
            "+cluster" => (Topology::Cluster, 6379),
            "+sentinel" => {
                let service;
                (service, path) = path.split_once('/').unwrap_or((path, ""));
                let service = decoded(service)?.ok_or(InvalidUrl(
                    "name the master after the sentinels, as in redis+sentinel://HOST:26379/mymaster",
                ))?;
                (
                    Topology::Sentinel {
                        service,
                        login: Login::default(),
                    },
                    26379,
                )
            }
            _ => return Err(SCHEME),
        };
        let hosts = hosts
            .split(',')
            .map(|text| host(text, port))
            .collect::<Result<Vec<_>, _>>()?;
        let database = if path.is_empty() { Ok(0) } else { path.parse() };
        let credentials = match (user, password) {
            ("", "") => String::new(),
            (_, "") => format!("{user}:@"),
            _ => format!("{user}:***@"),
        };
        let mut endpoint = Self {
            topology,
            hosts,
            database: database
                .map_err(|_| InvalidUrl("the database is a number, as in redis://HOST/15"))?,
            login: Login {
                user: decoded(user)?,
                password: decoded(password)?,
            },
            tls,
            shown: format!("{scheme}://{credentials}{place}"),
        };
        for (index, pair) in query.split('&').filter(|pair| !pair.is_empty()).enumerate() {
            let (name, value) = pair.split_once('=').ok_or(PARAMETER)?;
            endpoint.set(name, decoded(value)?)?;
            let value = if name == "sentinel_password" {
                "***"
            } else {
                value
            };
            endpoint
                .shown
                .extend([if index == 0 { "?" } else { "&" }, name, "=", value]);
        }
        endpoint.checked()
    }
}

impl Endpoint {
    fn set(&mut self, name: &str, value: Option<String>) -> Result<(), InvalidUrl> {
        match (name, &mut self.tls, &mut self.topology) {
            ("ca", Some(tls), _) => tls.ca = value.map(Into::into),
            ("cert", Some(tls), _) => tls.cert = value.map(Into::into),
            ("key", Some(tls), _) => tls.key = value.map(Into::into),
            ("sentinel_user", _, Topology::Sentinel { login, .. }) => login.user = value,
            ("sentinel_password", _, Topology::Sentinel { login, .. }) => login.password = value,
            _ => return Err(PARAMETER),
        }
        Ok(())
    }

    fn checked(self) -> Result<Self, InvalidUrl> {
        if self.topology == Topology::Standalone && self.hosts.len() > 1 {
            return Err(InvalidUrl(
                "several servers need redis+sentinel:// or redis+cluster://",
            ));
        }
        if self.is_cluster() && self.database != 0 {
            return Err(InvalidUrl(
                "a Cluster has only database 0; keep stores apart with --prefix",
            ));
        }
        if self
            .tls
            .as_ref()
            .is_some_and(|tls| tls.cert.is_some() != tls.key.is_some())
        {
            return Err(InvalidUrl("a client certificate needs both cert and key"));
        }
        Ok(self)
    }

    pub fn is_cluster(&self) -> bool {
        self.topology == Topology::Cluster
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_read_encoded_or_as_generated_and_never_shown() {
        for (url, user, password) in [
            ("redis://:s3cret@host", None, "s3cret"),
            ("redis://s3cret@host", None, "s3cret"),
            (
                "rediss://app:s3cret%3F%25@host:6380/2",
                Some("app"),
                "s3cret?%",
            ),
            (
                "redis+cluster://app:s3cret/+#@:=@a,b",
                Some("app"),
                "s3cret/+#@:=",
            ),
            (
                "redis+sentinel://:s3cret@a/main?sentinel_password=s3cret@2",
                None,
                "s3cret",
            ),
        ] {
            let endpoint: Endpoint = url.parse().unwrap();
            assert_eq!(endpoint.login.user.as_deref(), user);
            assert_eq!(endpoint.login.password.as_deref(), Some(password));
            assert!(!endpoint.to_string().contains("s3cret"), "{endpoint}");
        }
    }

    #[test]
    fn a_sentinel_url_names_sentinels_a_master_and_a_database() {
        let url = "rediss+sentinel://a,[::1],[::2]:7/main/15?ca=/etc/ca.pem&sentinel_user=watch";
        let endpoint: Endpoint = url.parse().unwrap();
        assert_eq!(endpoint.to_string(), url);
        assert_eq!(
            endpoint.hosts,
            [
                ("a".into(), 26379),
                ("::1".into(), 26379),
                ("::2".into(), 7)
            ]
        );
        assert_eq!(endpoint.database, 15);
        let login = Login {
            user: Some("watch".into()),
            password: None,
        };
        assert!(
            endpoint.topology
                == Topology::Sentinel {
                    service: "main".into(),
                    login
                }
        );
        assert_eq!(endpoint.tls.unwrap().ca, Some("/etc/ca.pem".into()));
    }

    #[test]
    fn a_mistaken_url_is_refused_with_its_cause() {
        for (url, cause) in [
            ("http://host", "start it with"),
            ("redis://", "HOST:PORT"),
            ("redis://host:port", "HOST:PORT"),
            ("redis://app:s3?cret@host", "%3F"),
            ("redis://host/main", "database is a number"),
            ("redis://a,b", "several servers"),
            ("redis://host?ca=ca.pem", "a rediss URL takes"),
            ("rediss://host?cert=a.pem", "both cert and key"),
            ("redis+sentinel://host", "name the master"),
            ("redis+cluster://host/1", "only database 0"),
        ] {
            let error = url.parse::<Endpoint>().err().unwrap().to_string();
            assert!(error.contains(cause), "{url}: {error}");
        }
    }
}
