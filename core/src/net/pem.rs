//! Certificates and keys in PEM files, for both ends of TLS.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Error, Result};

/// Always passed by hand: the process-wide default belongs to the host, which may have none or another.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but unlike aws-lc it is small and builds anywhere"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(path, "it is not a PEM file with a whole BEGIN CERTIFICATE block")),
    }
}

/// The certificates of a file, as authorities to trust.
pub(crate) fn authorities(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates(path)?) {
        (0, _) => Err(unusable(path, "none of its certificates can be read as X.509")),
        _ => Ok(roots),
    }
}

pub(crate) fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    // The parser's own error may quote a line of the key.
    PrivateKeyDer::from_pem_slice(&read(path)?)
        .map_err(|_| unusable(path, "it is not a PEM file with an unencrypted private key"))
}

pub(crate) fn unusable(path: &Path, why: impl Display) -> Error {
    Error::invalid(format!("cannot use {}: {why}", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}
