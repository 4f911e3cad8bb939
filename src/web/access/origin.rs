//! Where a request comes from, and where it was meant to go.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::HOST;
use ipnet::IpNet;
use url::{Host, Url};

pub fn address_range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "not an IP address or a CIDR range")
}

/// The nearest address on the request's way that is not a trusted proxy. Anything before that in
/// `X-Forwarded-For` is the caller's own claim.
pub fn caller(request: &HttpRequest, trusted: &[IpNet]) -> IpAddr {
    let headers = request.headers().get_all("x-forwarded-for");
    let mut hops: Vec<_> = headers
        .flat_map(|hops| hops.as_bytes().split(|&byte| byte == b','))
        .collect();
    let mut caller = request
        .peer_addr()
        .map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
    while trusted
        .iter()
        .any(|range| range.contains(&caller.to_canonical()))
        && let Some(hop) = hops.pop().and_then(address)
    {
        caller = hop;
    }
    caller
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse()
        .or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()))
        .ok()
}

fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Any site can point a name of its own at 127.0.0.1, but its requests then carry that name.
pub fn is_for_loopback(request: &HttpRequest) -> bool {
    let Some(host) = request.headers().get(HOST) else {
        return true;
    };
    let host = host.to_str().unwrap_or_default();
    // Every tracking request may ask, and reading a URL is slow.
    if let Some(("127.0.0.1" | "localhost", port)) = host.split_once(':')
        && port.bytes().all(|byte| byte.is_ascii_digit())
    {
        return port.is_empty() || port.parse::<u16>().is_ok();
    }
    match Url::parse(&format!("http://{host}"))
        .as_ref()
        .map(Url::host)
    {
        Ok(Some(Host::Domain(name))) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Ok(Some(Host::Ipv4(address))) => address.is_loopback(),
        Ok(Some(Host::Ipv6(address))) => address.to_canonical().is_loopback(),
        Ok(None) | Err(_) => false,
    }
}

/// Browsers say where a request comes from. Programs say nothing, and carry no ambient login.
pub fn is_cross_site(request: &HttpRequest) -> bool {
    match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        // A page cannot add a forwarding header to a request for another site.
        (None, Some(origin)) => origin
            .split_once("://")
            .is_none_or(|(_, host)| host != request.connection_info().host()),
        (None, None) => false,
    }
}
