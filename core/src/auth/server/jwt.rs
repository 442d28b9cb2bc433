//! Checks signed tokens.

use std::sync::Arc;

use jsonwebtoken::{Algorithm, Validation};
use serde_json::Value;

use super::keys::{Key, Source, read_keys};
use super::{Denial, Jwt, Verified, secure_url};
use crate::log::Logger;
use crate::{Error, Result};

const ASYMMETRIC: [Algorithm; 9] = {
    use Algorithm::*;
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};
const LEEWAY: f64 = 30.0;

pub(super) struct Verifier {
    issuer: String,
    audience: Vec<String>,
    algorithms: Vec<Algorithm>,
    leeway: f64,
    keys: Keys,
}

enum Keys {
    Given(Arc<[Key]>),
    Fetched(Arc<Source>),
}

impl Verifier {
    pub fn new(options: &Jwt, audience: Vec<String>, log: Logger) -> Result<Self> {
        let parse =
            |name: &String| name.parse().map_err(|_| Error::invalid(format!("`algorithms`: {name} is not supported")));
        let mut algorithms = options.algorithms.iter().map(parse).collect::<Result<Vec<Algorithm>>>()?;
        if algorithms.is_empty() {
            algorithms = ASYMMETRIC.into();
        }
        let keys = match (&options.jwks, &options.jwks_url) {
            (Some(_), Some(_)) => return Err(Error::invalid("give `jwks` or `jwks_url`, not both")),
            (Some(text), None) => {
                let set = serde_json::from_str(text.expose().trim_start_matches('\u{feff}')).unwrap_or_default();
                Keys::Given(
                    read_keys(&set).ok_or_else(|| Error::invalid("`jwks` is not a key set with a signing key"))?,
                )
            }
            (None, _) if algorithms.iter().any(|algorithm| !ASYMMETRIC.contains(algorithm)) => {
                return Err(Error::invalid(
                    "an HS algorithm needs its secret in `jwks`, since fetched keys are public",
                ));
            }
            (None, url) => {
                let home = match url {
                    Some(url) => secure_url(url, "jwks_url")?,
                    None => secure_url(&options.issuer, "issuer")?,
                };
                Keys::Fetched(Source::new(home, url.is_none().then(|| options.issuer.clone()), log))
            }
        };
        Ok(Self {
            issuer: options.issuer.clone(),
            audience,
            algorithms,
            leeway: options.leeway.unwrap_or(LEEWAY),
            keys,
        })
    }

    pub async fn verify(&self, token: &str) -> Result<Verified, Denial> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| Denial::BadToken("the token is not a signed JWT"))?;
        if !self.algorithms.contains(&header.alg) {
            return Err(Denial::BadToken("the token's algorithm is not accepted"));
        }
        // Only the signature: claims are checked in one place, for introspection as well.
        let mut validation = Validation::new(header.alg);
        validation.required_spec_claims.clear();
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let decode = |keys: &[Key]| {
            keys.iter()
                .filter(|key| key.id.is_none() || header.kid.is_none() || key.id == header.kid)
                .filter(|key| key.algorithm.is_none_or(|algorithm| algorithm == header.alg))
                .find_map(|key| Some(jsonwebtoken::decode::<Value>(token, &key.key, &validation).ok()?.claims))
        };
        let claims = match &self.keys {
            Keys::Given(keys) => decode(keys),
            Keys::Fetched(source) => match source.held().and_then(|keys| decode(&keys)) {
                None => decode(&source.fetched().await.map_err(Denial::Unavailable)?),
                claims => claims,
            },
        };
        let claims = claims.ok_or(Denial::BadToken("the token is not signed by a key of the issuer"))?;
        if claims["iss"] != self.issuer.as_str() {
            return Err(Denial::BadToken("the token is from another issuer"));
        }
        if !claims["exp"].is_number() {
            return Err(Denial::BadToken("the token has no expiry"));
        }
        Verified::from_claims(claims, &self.audience, self.leeway)
    }
}
