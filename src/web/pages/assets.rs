//! The style sheet and the icon, which are part of the binary.

use std::sync::LazyLock;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::{ServiceConfig, resource};
use xxhash_rust::xxh3::xxh3_64;

use crate::view;

static STYLESHEET: LazyLock<String> = LazyLock::new(|| {
    [
        view::STYLESHEET,
        include_str!("../../../static/dashboard.css"),
    ]
    .concat()
});

/// Goes in the style sheet's URL, so that a browser may keep it and yet sees an upgrade at once.
pub static VERSION: LazyLock<u64> = LazyLock::new(|| xxh3_64(STYLESHEET.as_bytes()));

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(
            resource("/static/dashboard.css")
                .get(async || asset("text/css; charset=utf-8", &STYLESHEET)),
        )
        .service(
            resource("/static/icon.svg")
                .get(async || asset("image/svg+xml", include_str!("../../../static/icon.svg"))),
        );
}

fn asset(content_type: &'static str, body: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(content_type)
        .insert_header((header::CACHE_CONTROL, "max-age=86400"))
        .body(body)
}
