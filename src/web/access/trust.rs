//! Which callers of the tracking port are the team's own programs. All others are public.

use std::net::IpAddr;

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderMap, HeaderName};
use ipnet::IpNet;

use super::origin;
use crate::model::secret::Secret;

/// Beside those that start with `x-forwarded`.
const FORWARDING_HEADERS: [&str; 8] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "fastly-client-ip",
    "x-envoy-external-address",
];

static FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

#[derive(Clone)]
pub struct Trust {
    pub token: Option<Secret>,
    pub networks: Vec<IpNet>,
}

impl Trust {
    pub fn is_direct_from_network(&self, request: &HttpRequest, proxies: &[IpNet]) -> bool {
        let Some(peer) = request.peer_addr().map(|peer| peer.ip().to_canonical()) else {
            return false;
        };
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&peer));
        let on_network = if self.networks.is_empty() {
            // A proxy on this machine calls from loopback too, but for a public name.
            self.token.is_none() && peer.is_loopback() && origin::is_for_loopback(request)
        } else {
            is_in(&self.networks)
        };
        on_network
            && !is_in(proxies)
            && !is_forwarded(request.headers())
            && !is_from_page(request.headers())
    }
}

/// Never a proxy's own address, also of one that nobody named: ignoring that would ignore every visitor. Believing
/// such a proxy is safe here, since a caller who lies can only have themselves left out.
pub fn browser_address(request: &HttpRequest, proxies: &[IpNet]) -> Option<IpAddr> {
    if !is_from_page(request.headers()) {
        return None;
    }
    let mut proxies = proxies.to_vec();
    if is_forwarded(request.headers()) {
        proxies.push(request.peer_addr()?.ip().to_canonical().into());
    }
    let caller = origin::caller(request, &proxies).to_canonical();
    let is_proxy = proxies.iter().any(|range| range.contains(&caller));
    (!is_proxy).then_some(caller)
}

fn is_forwarded(headers: &HeaderMap) -> bool {
    let mut names = headers.keys().map(|name| name.as_str());
    names.any(|name| name.starts_with("x-forwarded") || FORWARDING_HEADERS.contains(&name))
}

/// Any site can make the browser of someone on the trusted network send a request.
fn is_from_page(headers: &HeaderMap) -> bool {
    if headers.contains_key(header::ORIGIN) || headers.contains_key(header::REFERER) {
        return true;
    }
    match headers.get(&FETCH_SITE) {
        // `none` is an address that the person typed.
        Some(site) => site != "none",
        // Over plain HTTP to another machine, a page can have an image or a script fetched without any of
        // those headers. It cannot hide these two, and no common library sends both.
        None => {
            let agent = headers.get(header::USER_AGENT);
            agent.is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
                && headers.contains_key(header::ACCEPT_LANGUAGE)
        }
    }
}
