//! A login as it is stored: all that a later process needs to use its token and to refresh it.

use serde::{Deserialize, Serialize};

use crate::auth::discovery::Provider;
use crate::auth::{Secret, now};

pub(super) const VERSION: u64 = 1;

/// A token is renewed this many seconds early, or after nine tenths of a short life, so it does not expire in transit.
const MARGIN: f64 = 30.0;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Login {
    pub version: u64,
    pub provider: Provider,
    pub resource: String,
    /// Those asked for, which a step-up asks for again.
    pub scopes: Vec<String>,
    pub client: Registration,
    /// PKCS #8 in base64.
    pub dpop_key: Option<Secret>,
    pub tokens: Option<Tokens>,
}

/// Who we are to the login's authorization server. A secret from the options is never copied here.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Registration {
    pub id: Option<String>,
    pub secret: Option<Secret>,
    pub secret_expires_at: Option<f64>,
    pub auth_method: Option<String>,
    /// Set only by dynamic registration.
    pub redirect_uri: Option<String>,
    /// The only scopes that it may ask for, if its registration says so.
    pub scopes: Option<Vec<String>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub access_token: Secret,
    pub refresh_token: Option<Secret>,
    pub bound_to_key: bool,
    /// Whole milliseconds since 1970, which survive any store's JSON unchanged.
    pub obtained_at_ms: u64,
    pub expires_at_ms: Option<u64>,
}

impl Login {
    pub fn access_token(&self) -> Option<&Secret> {
        self.tokens.as_ref().map(|tokens| &tokens.access_token)
    }

    pub fn refresh_token(&self) -> Option<&Secret> {
        self.tokens.as_ref()?.refresh_token.as_ref()
    }

    pub fn is_due(&self) -> bool {
        self.seconds_left().is_some_and(|(left, life)| left <= MARGIN.min(life / 10.0))
    }

    pub fn has_expired(&self) -> bool {
        self.seconds_left().is_some_and(|(left, _)| left <= 0.0)
    }

    /// What is left of the access token's life, and the whole of it.
    fn seconds_left(&self) -> Option<(f64, f64)> {
        let tokens = self.tokens.as_ref()?;
        let (start, end) = (tokens.obtained_at_ms as f64 / 1000.0, tokens.expires_at_ms? as f64 / 1000.0);
        Some((end - now(), end - start))
    }
}
