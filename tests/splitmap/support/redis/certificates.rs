//! Certificates for servers that speak TLS.

use std::process::Command;

use tempfile::TempDir;

/// A private authority, and a certificate from it for 127.0.0.1 that servers and clients share.
pub struct Certificates(pub TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let leaf = "-keyout key.pem -out cert.pem -subj /CN=redis -CA ca.pem -CAkey ca.key \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        for words in ["-keyout ca.key -out ca.pem -subj /CN=authority", leaf] {
            let mut openssl = Command::new("openssl");
            openssl.args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
            let output = openssl.args(words.split(' ')).current_dir(&folder).output();
            let output = output.expect("the tests need openssl");
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        Self(folder)
    }

    pub fn settings(&self) -> String {
        let folder = self.0.path().display();
        format!(
            "tls-ca-cert-file {folder}/ca.pem\ntls-cert-file {folder}/cert.pem\ntls-key-file {folder}/key.pem\n\
             tls-replication yes\ntls-cluster yes"
        )
    }

    pub fn parameters(&self) -> String {
        let folder = self.0.path().display();
        format!("ca={folder}/ca.pem&cert={folder}/cert.pem&key={folder}/key.pem")
    }
}
