//! Calls to a running server's API, for commands that work beside it.

use anyhow::{Context, bail};
use ureq::http::{Method, Request, Response};
use ureq::{AsSendBody, Body, Proxy};

use crate::web::outgoing;

pub const DEFAULT_URL: &str = "http://127.0.0.1:5001";

/// The options with which `curl` sends the password as [`call`] does, each after a space.
pub fn curl_options(url: &str) -> String {
    if std::env::var_os("SPLITMAP_PASSWORD").is_none() {
        return String::new();
    }
    let direct = if Proxy::try_from_env().is_some() && !outgoing::may_use_proxy(url) {
        " --noproxy '*'"
    } else {
        ""
    };
    format!("{direct} --oauth2-bearer \"$SPLITMAP_PASSWORD\"")
}

/// Gives a successful response, or the server's reason as the error. `path` lies under `/api/v1`.
pub fn call(
    url: &str,
    method: Method,
    path: &str,
    body: impl AsSendBody,
) -> anyhow::Result<Response<Body>> {
    send(url, method, path, None, body)
}

/// [`call`], for a body whose media type matters.
pub fn send(
    url: &str,
    method: Method,
    path: &str,
    media_type: Option<&str>,
    body: impl AsSendBody,
) -> anyhow::Result<Response<Body>> {
    let mut request = Request::builder()
        .method(method)
        .uri(format!("{}/api/v1{path}", url.trim_end_matches('/')));
    if let Some(media_type) = media_type {
        request = request.header("content-type", media_type);
    }
    if let Ok(password) = std::env::var("SPLITMAP_PASSWORD") {
        request = request.header("authorization", format!("Bearer {password}"));
    }
    let request = request
        .body(body)
        .with_context(|| format!("{url} is not the URL of a dashboard, such as {DEFAULT_URL}"))?;
    let mut response = outgoing::agent(url, None)
        .run(request)
        .with_context(|| format!("cannot reach Splitmap's dashboard at {url}"))?;
    if response.status().is_success() {
        return Ok(response);
    }
    match response
        .body_mut()
        .read_json::<serde_json::Value>()
        .unwrap_or_default()["detail"]
        .as_str()
    {
        Some(detail) if response.status() == 401 => bail!("{detail}; set SPLITMAP_PASSWORD"),
        Some(detail) if response.status() != 404 || path.starts_with("/experiments/") => {
            bail!("{detail}")
        }
        _ => bail!(
            "{url} answered {}; is that the dashboard's address, with its base path?",
            response.status()
        ),
    }
}
