//! Serves the browser tracker, which is built from `tracker/`, and its types.

use std::io::Read;
use std::sync::LazyLock;

use actix_web::body::MessageBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, AcceptEncoding, ETag, Encoding, EntityTag, IfNoneMatch};
use actix_web::web::{self, ServiceConfig};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, guard};
use flate2::Compression;
use flate2::read::GzEncoder;
use xxhash_rust::xxh3::xxh3_128;

const SCRIPT: &[u8] = include_bytes!("../../../static/splitmap.js");
/// The text of the inline script that loads it.
pub const SNIPPET: &str = include_str!("../../../static/snippet.js");
const TYPES: &str = include_str!("../../../static/splitmap.d.ts");
/// Experiments are hidden until it has loaded, so a returning visitor's copy is renewed in the background.
const CACHING: &str = "public, max-age=3600, stale-while-revalidate=604800, stale-if-error=604800";

static GZIPPED: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut gzipped = Vec::new();
    GzEncoder::new(SCRIPT, Compression::best())
        .read_to_end(&mut gzipped)
        .expect("it reads from memory");
    gzipped
});

pub fn routes(config: &mut ServiceConfig) {
    let file = |path| web::resource(path).guard(guard::Any(guard::Get()).or(guard::Head()));
    config
        .service(file("/splitmap.js").to(script))
        .service(file("/splitmap.d.ts").to(async || TYPES));
}

async fn script(request: HttpRequest) -> HttpResponse {
    let offered = [Encoding::gzip(), Encoding::identity()];
    let chosen = request
        .get_header::<AcceptEncoding>()
        .and_then(|accepted| accepted.negotiate(offered.iter()));
    let gzip = chosen == Some(Encoding::gzip());
    let mut response = HttpResponse::Ok();
    response
        .content_type("text/javascript; charset=utf-8")
        .insert_header((header::CACHE_CONTROL, CACHING))
        .insert_header((header::VARY, "Accept-Encoding"));
    if gzip {
        response.insert_header((header::CONTENT_ENCODING, "gzip"));
    }
    let body = if gzip { GZIPPED.as_slice() } else { SCRIPT };
    revalidate(&request, &mut response, body)
}

/// Answers with the body and its hash as an ETag, or with 304 if the caller already has that body.
pub fn revalidate(
    request: &HttpRequest,
    response: &mut HttpResponseBuilder,
    body: impl MessageBody + AsRef<[u8]> + 'static,
) -> HttpResponse {
    let tag = EntityTag::new_strong(format!("{:032x}", xxh3_128(body.as_ref())));
    // A proxy that compresses makes the tag weak.
    let held = match request.get_header() {
        Some(IfNoneMatch::Items(held)) => held.iter().any(|held| held.weak_eq(&tag)),
        Some(IfNoneMatch::Any) => true,
        None => false,
    };
    response.insert_header(ETag(tag));
    if held {
        response.status(StatusCode::NOT_MODIFIED).finish()
    } else {
        response.body(body)
    }
}
