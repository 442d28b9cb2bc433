//! Which servers a client trusts, and the certificate that it shows them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::digest::{Digest, SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::sync::OnceCell;

use super::pem;
use crate::{Error, ErrorKind, Result};

#[derive(Default)]
pub(crate) struct Trust {
    given: Vec<CertificateDer<'static>>,
    identity: Option<Arc<CertifiedKey>>,
    with_system_roots: OnceCell<Arc<Verifier>>,
}

impl Trust {
    pub fn new(ca_files: &[PathBuf], cert_file: Option<&Path>, key_file: Option<&Path>) -> Result<Self> {
        let mut given = Vec::new();
        for path in ca_files {
            pem::authorities(path)?;
            given.extend(pem::certificates(path)?);
        }
        let identity = match (cert_file, key_file) {
            (Some(cert_file), key_file) => {
                let (chain, key) = (pem::certificates(cert_file)?, pem::private_key(key_file.unwrap_or(cert_file))?);
                let identity = CertifiedKey::from_der(chain, key, &pem::provider());
                Some(Arc::new(identity.map_err(|error| pem::unusable(cert_file, error))?))
            }
            (None, Some(_)) => return Err(Error::invalid("`key_file` needs a `cert_file`")),
            (None, None) => None,
        };
        Ok(Self { given, identity, with_system_roots: OnceCell::new() })
    }

    /// The system's roots take many milliseconds to read, so a client that cannot meet TLS goes without them.
    pub async fn config(&self, may_meet_tls: bool) -> Result<ClientConfig> {
        let verifier = if may_meet_tls {
            let load = || {
                let given = self.given.clone();
                tokio::task::spawn_blocking(|| Verifier::with_system_roots(given))
            };
            self.with_system_roots.get_or_try_init(load).await.map_err(failed)?.clone()
        } else {
            Verifier::new(Vec::new())
        };
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        Ok(match &self.identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone()))),
            None => builder.with_no_client_auth(),
        })
    }
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot set up TLS: {error}"))
}

/// The usual checks, and one allowance: a server may present the very certificate that is trusted.
/// `openssl req -x509` marks what it makes as an authority, which the usual checks refuse in a server.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    fingerprints: Vec<Digest>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(trusted: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let fingerprints = trusted.iter().map(|certificate| digest(&SHA256, certificate)).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        Arc::new(Self { roots, fingerprints, algorithms: pem::provider().signature_verification_algorithms })
    }

    fn trusts(&self, certificate: &CertificateDer<'_>) -> bool {
        let fingerprint = digest(&SHA256, certificate);
        self.fingerprints.iter().any(|trusted| trusted.as_ref() == fingerprint.as_ref())
    }

    fn with_system_roots(mut given: Vec<CertificateDer<'static>>) -> Arc<Self> {
        // As in Node, a bad path here is no reason to stop reaching public servers.
        if let Some(path) = std::env::var_os("NODE_EXTRA_CA_CERTS") {
            given.extend(pem::certificates(path.as_ref()).unwrap_or_default());
        }
        given.extend(rustls_native_certs::load_native_certs().certs);
        Self::new(given)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all) {
            // Dates are checked first and have errors of their own, so an expired certificate does not get here.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.trusts(leaf) => {}
            chain => chain?,
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
