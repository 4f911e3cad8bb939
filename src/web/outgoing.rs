//! How Splitmap itself calls another server.

use std::net::IpAddr;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::{Host, Url};

/// For calls to this URL. It follows no redirect, and takes any status for an answer.
pub fn agent(url: &str, timeout: Option<Duration>) -> Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(timeout)
        .proxy(Proxy::try_from_env().filter(|_| may_use_proxy(url)))
        .tls_config(tls.build())
        .build()
        .into()
}

/// A proxy would read the secrets in an `http://` request, and its loopback is another machine's.
pub fn may_use_proxy(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else {
        return false;
    };
    let is_this_machine = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    let local = match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => is_this_machine(address.into()),
        Some(Host::Ipv6(address)) => is_this_machine(address.to_canonical()),
        None => true,
    };
    url.scheme() == "https" && !local
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_to_another_machine_may_pass_a_proxy() {
        for url in [
            "https://ab.example/tools",
            "HTTPS://192.0.2.1:5001",
            "https://localhost.example",
        ] {
            assert!(may_use_proxy(url), "{url}");
        }
        for url in [
            "http://ab.example",
            "ab.example:5001",
            "https://LOCALHOST:5001",
            "https://ab.localhost.",
            "https://127.0.0.2",
            "https://0.0.0.0:5001",
            "https://[::1]:5001",
            "https://[::ffff:127.0.0.1]",
        ] {
            assert!(!may_use_proxy(url), "{url}");
        }
    }
}
