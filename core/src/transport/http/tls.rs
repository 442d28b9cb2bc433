//! TLS for our own listener, with or without client certificates.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::Result;
use crate::net::pem;

/// PEM files, read when the listener starts.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The server's certificate, then its chain.
    pub cert_file: PathBuf,
    /// The default is a key in `cert_file`.
    pub key_file: Option<PathBuf>,
    /// If set, each client must show a certificate from one of these authorities.
    pub client_ca_file: Option<PathBuf>,
}

impl Tls {
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor> {
        let clients = match &self.client_ca_file {
            Some(path) => {
                WebPkiClientVerifier::builder_with_provider(Arc::new(pem::authorities(path)?), pem::provider())
                    .build()
                    .map_err(|error| pem::unusable(path, error))?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let key_file = self.key_file.as_ref().unwrap_or(&self.cert_file);
        let (chain, key) = (pem::certificates(&self.cert_file)?, pem::private_key(key_file)?);
        let mut config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .map_err(|error| {
                pem::unusable(&self.cert_file, format!("it does not fit {}: {error}", key_file.display()))
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}
