//! The ceiling for `/participate`: a handler that parses, hashes and answers, but stores nothing.

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use serde::Serialize;
use sha1::{Digest, Sha1};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Serialize)]
struct Named<'a> {
    name: &'a str,
}

#[derive(Serialize)]
struct Answer<'a> {
    status: &'a str,
    alternative: Named<'a>,
    experiment: Named<'a>,
    client_id: &'a str,
}

async fn participate(request: HttpRequest) -> HttpResponse {
    let (mut experiment, mut client, mut alternatives) = (None, None, Vec::new());
    for (name, value) in url::form_urlencoded::parse(request.query_string().as_bytes()) {
        match &*name {
            "experiment" => experiment = Some(value),
            "client_id" => client = Some(value),
            "alternatives" => alternatives.push(value),
            _ => {}
        }
    }
    let (Some(experiment), Some(client), false) = (experiment, client, alternatives.is_empty())
    else {
        return HttpResponse::BadRequest().finish();
    };
    let digest = [&experiment, ".", &client]
        .iter()
        .fold(Sha1::new(), Digest::chain_update)
        .finalize();
    let bucket = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]) >> 4;
    HttpResponse::Ok().json(Answer {
        status: "ok",
        alternative: Named {
            name: &alternatives[bucket as usize % alternatives.len()],
        },
        experiment: Named { name: &experiment },
        client_id: &client,
    })
}

#[actix_web::main]
async fn main() -> std::io::Result<()> {
    let server = HttpServer::new(|| App::new().route("/participate", web::get().to(participate)));
    let server = server.tcp_nodelay(true).bind("127.0.0.1:0")?;
    println!("Tracking   http://{}", server.addrs()[0]);
    server.run().await
}
