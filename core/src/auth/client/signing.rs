//! The two JWTs that a client signs: DPoP proofs (RFC 9449) and client assertions (RFC 7523).

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::HeaderValue;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;
use url::Url;

use crate::auth::secret::{fingerprint, random};
use crate::auth::{Secret, failure, now};
use crate::{Error, Result, net};

const ASSERTION_LIFETIME: u64 = 300;

pub(super) fn new_dpop_key() -> Result<Secret> {
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
    Ok(STANDARD.encode(key.map_err(|_| failure("cannot make a DPoP key"))?).into())
}

pub(super) fn dpop_proof(
    key: &Secret,
    method: &str,
    url: &Url,
    token: Option<&Secret>,
    nonce: Option<&str>,
) -> Result<HeaderValue> {
    let mut claims = json!({"jti": random()?, "htm": method, "htu": net::shown(url), "iat": now() as u64});
    if let Some(token) = token {
        claims["ath"] = fingerprint(token.expose()).into();
    }
    if let Some(nonce) = nonce {
        claims["nonce"] = nonce.into();
    }
    let sign = || {
        let rng = SystemRandom::new();
        let pair = EcdsaKeyPair::from_pkcs8(&ES256, &STANDARD.decode(key.expose()).ok()?, &rng).ok()?;
        // An uncompressed point: a tag, then the two coordinates.
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let encode = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        let jwk = json!({"kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)});
        let header = json!({"typ": "dpop+jwt", "alg": "ES256", "jwk": jwk});
        let message = [header, claims].map(|part| encode(part.to_string().as_bytes())).join(".");
        let signature = pair.sign(&rng, message.as_bytes()).ok()?;
        HeaderValue::try_from(format!("{message}.{}", encode(signature.as_ref()))).ok()
    };
    let mut proof = sign().ok_or_else(|| failure("the stored DPoP key is damaged; log out, then in again"))?;
    proof.set_sensitive(true);
    Ok(proof)
}

/// The private key of `private_key_jwt`.
pub(super) struct AssertionKey {
    key: EncodingKey,
    algorithm: Algorithm,
}

impl AssertionKey {
    pub fn new(pem: &Secret, algorithm: Option<&str>) -> Result<Self> {
        let pem = pem.expose().as_bytes();
        let (key, usual) = (EncodingKey::from_rsa_pem(pem).map(|key| (key, Algorithm::RS256)))
            .or_else(|_| EncodingKey::from_ec_pem(pem).map(|key| (key, Algorithm::ES256)))
            .or_else(|_| EncodingKey::from_ed_pem(pem).map(|key| (key, Algorithm::EdDSA)))
            .map_err(|_| Error::invalid("`private_key` must be the text of an unencrypted PKCS #8 PEM key"))?;
        let algorithm = algorithm.map_or(Ok(usual), str::parse);
        let algorithm = algorithm.map_err(|_| Error::invalid("`algorithm` must be a name such as RS256 or ES256"))?;
        Ok(Self { key, algorithm })
    }

    pub fn assertion(&self, client_id: &str, issuer: &str) -> Result<Secret> {
        let now = now() as u64;
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": issuer,
            "iat": now, "exp": now + ASSERTION_LIFETIME, "jti": random()?,
        });
        let signed = jsonwebtoken::encode(&Header::new(self.algorithm), &claims, &self.key);
        signed.map(Secret::from).map_err(|error| failure(format!("`private_key` does not suit `algorithm`: {error}")))
    }
}
