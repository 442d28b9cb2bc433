//! Checks signed tokens, and keeps the issuer's keys current.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{Denial, Jwt, Verified, secure_url};
use crate::auth::discovery::Provider;
use crate::auth::failure;
use crate::auth::fetch::Fetcher;
use crate::log::Logger;
use crate::net::shown;
use crate::{Error, Result};

const ASYMMETRIC: [Algorithm; 9] = {
    use Algorithm::*;
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};
const LEEWAY: f64 = 30.0;
/// How long a key set is used before it is fetched again, so that a withdrawn key stops working.
const KEY_LIFETIME: Duration = Duration::from_secs(600);
/// Anybody can send a token with an unknown key id, so those cause at most one fetch in this time.
const UNKNOWN_KEY_PAUSE: Duration = Duration::from_secs(10);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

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
                Keys::Fetched(Arc::new(Source {
                    fetcher: Fetcher::new(Arc::default(), home, Vec::new()),
                    discover: url.is_none().then(|| options.issuer.clone()),
                    held: Mutex::default(),
                    pause: Arc::default(),
                    log,
                }))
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

/// The signing keys of a set. A key of a kind that we cannot use does not spoil the others.
fn read_keys(set: &Value) -> Option<Arc<[Key]>> {
    let read = |jwk: &Value| {
        Some(Key {
            id: jwk["kid"].as_str().map(String::from),
            algorithm: jwk["alg"].as_str().map(str::parse).transpose().ok()?,
            key: DecodingKey::from_jwk(&serde_json::from_value(jwk.clone()).ok()?).ok()?,
        })
    };
    let keys: Arc<[Key]> = set["keys"].as_array()?.iter().filter(|jwk| jwk["use"] != "enc").filter_map(read).collect();
    (!keys.is_empty()).then_some(keys)
}

struct Source {
    fetcher: Fetcher,
    /// The issuer whose metadata names the key set. Without it, the fetcher's home is the key set.
    discover: Option<String>,
    /// The keys, and when to fetch them again.
    held: Mutex<Option<(Arc<[Key]>, Instant)>>,
    /// Locked during a fetch.
    pause: Arc<tokio::sync::Mutex<Pause>>,
    log: Logger,
}

/// Until when the outcome of the last fetch stands in for another.
type Pause = Option<(Instant, Result<Arc<[Key]>, String>)>;

impl Source {
    /// Old keys go on being used while new ones are fetched, so an outage of the issuer is not one of ours.
    fn held(self: &Arc<Self>) -> Option<Arc<[Key]>> {
        let mut held = self.held.lock();
        let (keys, due) = held.as_mut()?;
        if *due <= Instant::now() {
            *due = Instant::now() + UNKNOWN_KEY_PAUSE;
            let source = self.clone();
            tokio::spawn(async move {
                if let Err(cause) = source.fetched().await {
                    source.log.warning(format!("still using the old signing keys: {cause}"));
                }
            });
        }
        Some(keys.clone())
    }

    async fn fetched(self: &Arc<Self>) -> Result<Arc<[Key]>, String> {
        let asked = Instant::now();
        let mut pause = self.pause.clone().lock_owned().await;
        if let Some((_, outcome)) = pause.as_ref().filter(|(until, _)| asked <= *until) {
            return outcome.clone();
        }
        // A task of its own, or a caller could get around the pause by hanging up.
        let source = self.clone();
        let fetch = tokio::spawn(async move {
            let outcome = source.fetch().await.map_err(|error| error.to_string());
            let now = Instant::now();
            let wait = match &outcome {
                Ok(keys) => {
                    let first = source.held.lock().replace((keys.clone(), now + KEY_LIFETIME)).is_none();
                    if first { Duration::ZERO } else { UNKNOWN_KEY_PAUSE }
                }
                Err(_) => FAILURE_PAUSE,
            };
            pause.insert((now + wait, outcome)).1.clone()
        });
        fetch.await.map_err(|error| error.to_string())?
    }

    async fn fetch(&self) -> Result<Arc<[Key]>> {
        let url = match &self.discover {
            Some(issuer) => {
                let provider = Provider::discover(&self.fetcher, issuer).await?;
                provider.needed(&provider.jwks_uri, "jwks_uri")?
            }
            None => self.fetcher.home().clone(),
        };
        let reply = self.fetcher.get(&url).await?;
        let keys = read_keys(&reply.body).filter(|_| reply.status.is_success());
        keys.ok_or_else(|| failure(format!("{} answered {} with no signing key", shown(&url), reply.status)))
    }
}
