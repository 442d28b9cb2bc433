//! The resource server: a request's `Authorization` header in, a principal or a challenge out.

mod claims;
mod denial;
mod introspection;
mod jwt;
mod keys;
mod options;

use std::collections::HashMap;
use std::sync::Arc;

use claims::Verified;
pub(crate) use denial::Denial;
pub use options::{Introspection, Jwt, ServerAuth};
use parking_lot::Mutex;
use serde_json::json;
use url::Url;

use super::now;
use super::secret::sha256;
use crate::log::Logger;
use crate::protocol::Principal;
use crate::{Error, Hook, Result, net};

/// A signature check costs far more than a call. Five minutes bounds how long a withdrawn key stays in effect.
const JWT_CACHE_TTL: f64 = 300.0;
const MAX_CACHED: usize = 10_000;
const MAX_TOKEN: usize = 16 * 1024;

/// Tokens are looked up by digest, so timing says nothing about them and memory holds none.
type Digest = [u8; 32];

enum Verifier {
    Tokens(HashMap<Digest, Arc<Principal>>),
    Jwt(Box<jwt::Verifier>),
    Introspection(Box<introspection::Verifier>),
    Callback(Hook<String, Option<Principal>>),
}

pub(crate) struct Gate {
    verifier: Verifier,
    resource: Option<String>,
    authorization_servers: Vec<String>,
    scopes_supported: Vec<String>,
    required_scopes: Vec<String>,
    implied_scopes: HashMap<String, Vec<String>>,
    cache_ttl: f64,
    cache: Mutex<HashMap<Digest, (Arc<Principal>, f64)>>,
    log: Logger,
}

impl Gate {
    /// `endpoint` is the public URL of the endpoint, if the server was told it.
    pub fn new(auth: ServerAuth, endpoint: Option<&str>, log: Logger) -> Result<Self> {
        let resource = auth.resource.or(endpoint.map(String::from));
        // The audience is never taken from a request's Host, which the caller chooses.
        let audience = |given: &[String]| match (given, &resource) {
            ([], Some(resource)) => Ok(vec![resource.clone()]),
            ([], None) => {
                Err(Error::invalid("set `resource` to this endpoint's URL, or `audience`: tokens must be for it"))
            }
            _ => Ok(given.to_vec()),
        };
        let cache_ttl = auth.cache_ttl.unwrap_or(if auth.jwt.is_some() { JWT_CACHE_TTL } else { 0.0 });
        let (verifier, issuer) = match (auth.tokens, auth.jwt, auth.introspection, auth.verify) {
            (Some(tokens), None, None, None) => {
                if tokens.iter().any(|(token, who)| token.expose().trim().is_empty() || who.subject.is_empty()) {
                    return Err(Error::invalid("`tokens` has an empty token or subject; is a variable unset?"));
                }
                let tokens = tokens
                    .into_iter()
                    .map(|(token, who)| (sha256(token.expose().trim()), with_implied(who, &auth.implied_scopes)));
                (Verifier::Tokens(tokens.collect()), None)
            }
            (None, Some(options), None, None) => {
                let verifier = jwt::Verifier::new(&options, audience(&options.audience)?, log.clone())?;
                (Verifier::Jwt(Box::new(verifier)), Some(options.issuer))
            }
            (None, None, Some(options), None) => {
                let verifier = introspection::Verifier::new(&options, audience(&options.audience)?)?;
                (Verifier::Introspection(Box::new(verifier)), options.issuer)
            }
            (None, None, None, Some(verify)) => (Verifier::Callback(verify), None),
            _ => {
                return Err(Error::invalid(
                    "`auth` needs exactly one of `tokens`, `jwt`, `introspection` and `verify`",
                ));
            }
        };
        let mut authorization_servers = auth.authorization_servers;
        if authorization_servers.is_empty() {
            authorization_servers.extend(issuer.filter(|issuer| issuer.starts_with("http")));
        }
        let scopes_supported =
            if auth.scopes_supported.is_empty() { auth.required_scopes.clone() } else { auth.scopes_supported };
        Ok(Self {
            verifier,
            resource,
            authorization_servers,
            scopes_supported,
            required_scopes: auth.required_scopes,
            implied_scopes: auth.implied_scopes,
            cache_ttl,
            cache: Mutex::default(),
            log,
        })
    }

    /// Who sent this `Authorization` header. It does not wait for a fixed or cached token.
    pub async fn admit(&self, authorization: Option<&str>) -> Result<Arc<Principal>, Denial> {
        let token = match authorization.and_then(|value| value.trim().split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim_start(),
            _ => return Err(Denial::NoToken),
        };
        if token.len() > MAX_TOKEN {
            return Err(Denial::BadToken("the token is longer than 16 KiB"));
        }
        let digest = sha256(token);
        let principal = match self.known(&digest) {
            Some(principal) => principal,
            // Boxed, so that the usual path does not carry the state of an HTTP request.
            None => self.remember(digest, Box::pin(self.verify(token)).await?),
        };
        if self.required_scopes.iter().all(|scope| principal.scopes.contains(scope)) {
            Ok(principal)
        } else {
            Err(Denial::Scopes(self.required_scopes.clone()))
        }
    }

    fn known(&self, digest: &Digest) -> Option<Arc<Principal>> {
        match &self.verifier {
            Verifier::Tokens(tokens) => tokens.get(digest).cloned(),
            _ => self.cache.lock().get(digest).filter(|(_, until)| now() < *until).map(|(who, _)| who.clone()),
        }
    }

    async fn verify(&self, token: &str) -> Result<Verified, Denial> {
        let verified = match &self.verifier {
            Verifier::Tokens(_) => Err(Denial::UNKNOWN_TOKEN),
            Verifier::Jwt(verifier) => verifier.verify(token).await,
            Verifier::Introspection(verifier) => verifier.verify(token).await,
            Verifier::Callback(verify) => match verify.call(token.into()).await {
                Ok(Some(who)) if !who.subject.is_empty() => {
                    let expires_at = who.claims.as_ref().and_then(|claims| claims.at("/exp")?.read().ok());
                    Ok(Verified { who, expires_at })
                }
                Ok(_) => Err(Denial::UNKNOWN_TOKEN),
                Err(error) => Err(Denial::Unavailable(format!("the `verify` callback failed: {error}"))),
            },
        };
        if let Err(Denial::Unavailable(cause)) = &verified {
            self.log.error(format!("cannot check a token: {}", cause.replace(token, "<redacted>")));
        }
        verified
    }

    fn remember(&self, digest: Digest, verified: Verified) -> Arc<Principal> {
        let principal = with_implied(verified.who, &self.implied_scopes);
        if self.cache_ttl > 0.0 {
            let now = now();
            let mut cache = self.cache.lock();
            if cache.len() >= MAX_CACHED {
                // Half goes at once, so that a full cache is not swept for each new token.
                let mut room = MAX_CACHED / 2;
                cache.retain(|_, (_, until)| now < *until && room.checked_sub(1).map(|left| room = left).is_some());
            }
            let until = verified.expires_at.unwrap_or(f64::MAX).min(now + self.cache_ttl);
            cache.insert(digest, (principal.clone(), until));
        }
        principal
    }

    /// The configured URL of the endpoint.
    pub fn resource(&self) -> Option<&str> {
        self.resource.as_deref()
    }

    /// Fixed tokens have no authorization server, and so no metadata.
    pub fn has_metadata(&self) -> bool {
        !self.authorization_servers.is_empty()
    }

    /// The protected-resource metadata (RFC 9728) of the endpoint at `resource`.
    pub fn metadata(&self, resource: &str) -> String {
        let mut document = json!({
            "resource": resource,
            "authorization_servers": self.authorization_servers,
            "bearer_methods_supported": ["header"],
        });
        if !self.scopes_supported.is_empty() {
            document["scopes_supported"] = json!(self.scopes_supported);
        }
        document.to_string()
    }

    /// The `WWW-Authenticate` value that goes with a denial.
    pub fn challenge(&self, denial: &Denial, metadata_url: &str) -> Option<String> {
        denial.challenge(&self.required_scopes, self.has_metadata().then_some(metadata_url))
    }
}

fn with_implied(who: Principal, implied: &HashMap<String, Vec<String>>) -> Arc<Principal> {
    let Principal { subject, mut scopes, claims } = who;
    let mut next = 0;
    while let Some(scope) = scopes.get(next) {
        for narrower in implied.get(scope).into_iter().flatten() {
            if !scopes.contains(narrower) {
                scopes.push(narrower.clone());
            }
        }
        next += 1;
    }
    Arc::new(Principal { subject, scopes, claims })
}

/// A URL from the options that keys or tokens will travel over.
fn secure_url(text: &str, option: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if url.scheme() == "https" || url.scheme() == "http" && net::is_loopback(&url) => Ok(url),
        _ => Err(Error::invalid(format!("`{option}` must be an https URL, or an http one on loopback"))),
    }
}
