//! How the commands reach a dashboard: past proxies, and through TLS.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::redis::Certificates;
use crate::support::{Backend, Server, splitmap};

#[test]
fn the_password_never_goes_to_a_proxy_for_a_loopback_url() {
    let password = ("SPLITMAP_PASSWORD", "a-long-random-password");
    let server = Server::with(Backend::Embedded, &[], &[password]);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());

    let mut command = splitmap();
    command
        .args(["verify", "--url", &server.dashboard.url])
        .envs([password])
        .stdout(Stdio::null());
    command.envs(["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, &proxy_url)));
    let mut verify = command
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .spawn()
        .unwrap();
    while verify.try_wait().unwrap().is_none() {
        assert_eq!(proxy.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(verify.wait().unwrap().success());
}

/// A server that answers every request with the problem "it got through". Gives its URL.
fn tls_server(certificates: &Certificates) -> String {
    let folder = certificates.0.path();
    let chain = vec![CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = Arc::new(
        config
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
            if BufReader::new(&mut stream)
                .lines()
                .map_while(Result::ok)
                .any(|line| line.is_empty())
            {
                let body = r#"{"detail": "it got through"}"#;
                write!(
                    stream,
                    "HTTP/1.1 409 Conflict\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap();
            }
        }
    });
    url
}

/// Elsewhere the system's authorities are not in a file.
#[cfg(target_os = "linux")]
#[test]
fn https_trusts_the_systems_authorities_and_no_others() {
    let (ours, other) = (Certificates::new(), Certificates::new());
    let url = tls_server(&ours);
    let verify = |trusted: &Certificates| {
        let mut command = splitmap();
        command
            .args(["verify", "--url", &url])
            .env("SSL_CERT_FILE", trusted.0.path().join("ca.pem"));
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    let (accepted, refused) = (verify(&ours), verify(&other));
    assert!(accepted.contains("it got through"), "{accepted}");
    assert!(refused.contains("certificate"), "{refused}");
}
