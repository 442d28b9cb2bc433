//! An issuer's signing keys: read from a key set, and kept current.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::Result;
use crate::auth::discovery::Provider;
use crate::auth::failure;
use crate::auth::fetch::Fetcher;
use crate::log::Logger;
use crate::net::shown;

/// How long a key set is used before it is fetched again, so that a withdrawn key stops working.
const KEY_LIFETIME: Duration = Duration::from_secs(600);
/// Anybody can send a token with an unknown key id, so those cause at most one fetch in this time.
const UNKNOWN_KEY_PAUSE: Duration = Duration::from_secs(10);
const FAILURE_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Key {
    pub id: Option<String>,
    pub algorithm: Option<Algorithm>,
    pub key: DecodingKey,
}

/// The signing keys of a set. A key of a kind that we cannot use does not spoil the others.
pub(super) fn read_keys(set: &Value) -> Option<Arc<[Key]>> {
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

pub(super) struct Source {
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
    pub fn new(home: Url, discover: Option<String>, log: Logger) -> Arc<Self> {
        let fetcher = Fetcher::new(Arc::default(), home, Vec::new());
        Arc::new(Self { fetcher, discover, held: Mutex::default(), pause: Arc::default(), log })
    }

    /// Old keys go on being used while new ones are fetched, so an outage of the issuer is not one of ours.
    pub fn held(self: &Arc<Self>) -> Option<Arc<[Key]>> {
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

    pub async fn fetched(self: &Arc<Self>) -> Result<Arc<[Key]>, String> {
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
