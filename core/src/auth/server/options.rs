//! What a server's author says about tokens.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Hook;
use crate::auth::secret::unquoted;
use crate::auth::{Secret, strings, words};
use crate::protocol::Principal;

/// How a server checks bearer tokens, and what it tells clients about getting one.
///
/// ```
/// use ferrule::auth::{Jwt, ServerAuth};
///
/// let auth = ServerAuth::jwt(Jwt::new("https://login.example.com"))
///     .resource("https://notes.example.com/mcp")
///     .required_scopes(["notes:read"]);
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct ServerAuth {
    #[serde(deserialize_with = "token_table")]
    pub(super) tokens: Option<HashMap<Secret, Principal>>,
    pub(super) jwt: Option<Jwt>,
    pub(super) introspection: Option<Introspection>,
    pub(super) verify: Option<Hook<String, Option<Principal>>>,
    pub(super) resource: Option<String>,
    pub(super) authorization_servers: Vec<String>,
    pub(super) scopes_supported: Vec<String>,
    pub(super) required_scopes: Vec<String>,
    pub(super) implied_scopes: HashMap<String, Vec<String>>,
    pub(super) cache_ttl: Option<f64>,
}

impl<'de> Deserialize<'de> for ServerAuth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer).map_err(unquoted)
    }
}

impl ServerAuth {
    /// Finds mistakes in the options, so that they show when a server is made and not at its first request.
    pub(crate) fn check(&self, public_url: Option<&str>) -> crate::Result<()> {
        super::Gate::new(self.clone(), public_url, Default::default()).map(drop)
    }

    /// Fixed tokens, each with its subject or a whole [`Principal`].
    pub fn tokens(tokens: impl IntoIterator<Item = (impl Into<Secret>, impl Into<Principal>)>) -> Self {
        let tokens = tokens.into_iter().map(|(token, who)| (token.into(), who.into()));
        Self { tokens: Some(tokens.collect()), ..Self::default() }
    }

    /// Signed tokens, checked here.
    pub fn jwt(jwt: Jwt) -> Self {
        Self { jwt: Some(jwt), ..Self::default() }
    }

    /// Tokens that the authorization server is asked about.
    pub fn introspection(introspection: Introspection) -> Self {
        Self { introspection: Some(introspection), ..Self::default() }
    }

    /// Your own check. `None` refuses the token; an error is answered with 503.
    pub fn verify(verify: Hook<String, Option<Principal>>) -> Self {
        Self { verify: Some(verify), ..Self::default() }
    }

    /// The URL of the endpoint as clients reach it, which is also the default audience.
    pub fn resource(self, url: impl Into<String>) -> Self {
        Self { resource: Some(url.into()), ..self }
    }

    /// Where clients get tokens. The default is the verifier's issuer.
    pub fn authorization_servers(self, issuers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { authorization_servers: strings(issuers), ..self }
    }

    /// The scopes that the metadata tells clients to ask for.
    pub fn scopes_supported(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { scopes_supported: strings(scopes), ..self }
    }

    /// The scopes that every request needs.
    pub fn required_scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { required_scopes: strings(scopes), ..self }
    }

    /// Gives `narrower` to every caller who has `scope`.
    pub fn implies(mut self, scope: impl Into<String>, narrower: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.implied_scopes.insert(scope.into(), strings(narrower));
        self
    }

    /// How long a good token is accepted without another check. It is never accepted past its expiry.
    pub fn cache_ttl(self, ttl: Duration) -> Self {
        Self { cache_ttl: Some(ttl.as_secs_f64()), ..self }
    }
}

/// A subject with no scopes.
impl From<&str> for Principal {
    fn from(subject: &str) -> Self {
        Self { subject: subject.into(), ..Self::default() }
    }
}

/// Checks of a JSON Web Token: signature, issuer, audience and dates.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    /// The only `iss` accepted. Its metadata says where the keys are, unless they are given here.
    pub issuer: String,
    /// A token must be for one of these. The default is the server's `resource`.
    #[serde(default, deserialize_with = "list")]
    pub audience: Vec<String>,
    /// Where to fetch the keys.
    pub jwks_url: Option<String>,
    /// The key set itself, as JSON text. It may hold shared secrets.
    #[serde(default, deserialize_with = "json_text")]
    pub jwks: Option<Secret>,
    /// The default is every asymmetric algorithm.
    #[serde(default, deserialize_with = "list")]
    pub algorithms: Vec<String>,
    /// Seconds by which clocks may differ.
    pub leeway: Option<f64>,
}

impl Jwt {
    /// Tokens of this issuer.
    pub fn new(issuer: impl Into<String>) -> Self {
        Self { issuer: issuer.into(), ..Self::default() }
    }
}

/// An endpoint that says whether a token is good (RFC 7662).
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Introspection {
    /// The endpoint.
    pub url: String,
    /// This server's name at the endpoint.
    pub client_id: Option<String>,
    /// Sent with HTTP Basic, or as a bearer token if there is no `client_id`.
    pub client_secret: Option<Secret>,
    /// A token must be for one of these. The default is the server's `resource`.
    #[serde(default, deserialize_with = "list")]
    pub audience: Vec<String>,
    /// The only `iss` accepted, where the answer has one.
    pub issuer: Option<String>,
}

impl Introspection {
    /// The endpoint at `url`, asked as this client.
    pub fn new(url: impl Into<String>, client_id: impl Into<String>, client_secret: impl Into<Secret>) -> Self {
        let (client_id, client_secret) = (Some(client_id.into()), Some(client_secret.into()));
        Self { url: url.into(), client_id, client_secret, ..Self::default() }
    }
}

fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        value @ (Value::String(_) | Value::Null) => Ok(words(&value)),
        other => Vec::deserialize(other).map_err(serde::de::Error::custom),
    }
}

fn json_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    })
}

fn token_table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<HashMap<Secret, Principal>>, D::Error> {
    let read = |(token, who): (Secret, Value)| match who {
        Value::String(subject) => Ok((token, subject.as_str().into())),
        other => match serde_json::from_str(&other.to_string()) {
            Ok(who) => Ok((token, who)),
            Err(_) => {
                Err(serde::de::Error::custom("each token needs a subject, or an object with `subject` and `scopes`"))
            }
        },
    };
    let table = Option::<HashMap<Secret, Value>>::deserialize(deserializer)?;
    table.map(|table| table.into_iter().map(read).collect()).transpose()
}
