//! What a client's author says about credentials.

use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

use crate::auth::secret::unquoted;
use crate::auth::{Secret, failure};
use crate::{Error, Hook, Json, Result};

/// How a client proves itself to a server over HTTP.
///
/// ```
/// use ferrule::auth::{ClientAuth, OAuth};
///
/// let fixed = ClientAuth::token("a-long-random-string");
/// let stored_login = ClientAuth::oauth(OAuth::default());
/// let issuer = Some("https://login.example.com".into());
/// let machine = ClientAuth::oauth(OAuth { issuer, ..OAuth::client_credentials("reporter", "its-secret") });
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct ClientAuth {
    pub(super) token: Option<Secret>,
    pub(super) token_callback: Option<Hook<TokenRequest, Secret>>,
    pub(super) oauth: Option<Box<OAuth>>,
}

impl<'de> Deserialize<'de> for ClientAuth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer).map_err(unquoted)
    }
}

impl ClientAuth {
    /// A fixed bearer token.
    pub fn token(token: impl Into<Secret>) -> Self {
        Self { token: Some(token.into()), ..Self::default() }
    }

    /// A bearer token that is asked for before each request, and once more if the server refuses it.
    pub fn token_callback(callback: Hook<TokenRequest, Secret>) -> Self {
        Self { token_callback: Some(callback), ..Self::default() }
    }

    /// Tokens from the authorization server that the MCP server names.
    pub fn oauth(oauth: OAuth) -> Self {
        Self { oauth: Some(Box::new(oauth)), ..Self::default() }
    }

    /// The extension of MCP that this grant belongs to, which a client declares in its capabilities.
    pub(crate) fn extension(&self) -> Option<&'static str> {
        match self.oauth.as_deref()? {
            OAuth { client_credentials: Some(_), .. } => Some("io.modelcontextprotocol/oauth-client-credentials"),
            OAuth { enterprise: Some(_), .. } => Some("io.modelcontextprotocol/enterprise-managed-authorization"),
            _ => None,
        }
    }
}

/// The input of a token callback.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TokenRequest {
    /// The server has just refused the last token.
    pub rejected: bool,
}

/// The input of `on_authorize`.
#[derive(Clone, Debug, Serialize)]
pub struct AuthorizeRequest {
    /// The page to show the user.
    pub url: String,
}

/// The OAuth client. The default uses and refreshes the login that `ferrule login` stored.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    /// The id of a client that was registered beforehand.
    pub client_id: Option<String>,
    /// Its secret, if it has one.
    pub client_secret: Option<Secret>,
    /// The only authorization server that may be used, and so the only one that sees the credentials. A secret needs
    /// it; `any` lets the MCP server choose.
    pub issuer: Option<String>,
    /// The URL of a client ID metadata document, used where the authorization server takes them.
    pub client_metadata_url: Option<String>,
    /// The name that the user sees after dynamic registration.
    pub client_name: Option<String>,
    /// The scopes to ask for, in place of those in the server's metadata. A challenge adds its own.
    pub scopes: Option<Vec<String>>,
    /// The default is a free port on loopback.
    pub redirect_uri: Option<String>,
    /// The resource indicator, in place of the one in the server's metadata.
    pub resource: Option<String>,
    /// Whether to bind tokens to a key. The default is to do so when the server demands it.
    pub dpop: Option<bool>,
    /// Hosts that the server may name although they are private or use plain HTTP.
    pub allowed_hosts: Vec<String>,
    /// Shows the login page. It gives the URL that the browser ended at, or `None` if that is on loopback.
    pub on_authorize: Option<Hook<AuthorizeRequest, Option<Secret>>>,
    /// Where logins are kept, in place of the default file.
    pub token_file: Option<PathBuf>,
    /// Keeps logins somewhere else than in a file.
    pub token_store: Option<TokenStore>,
    /// Act as the client itself, with no user.
    pub client_credentials: Option<ClientCredentials>,
    /// Act as a user who is signed in to the company's identity provider.
    pub enterprise: Option<Enterprise>,
    /// Act as a workload that its platform vouches for.
    pub workload: Option<Workload>,
}

impl OAuth {
    /// Logs a user in when the server asks for it.
    pub fn interactive(on_authorize: Hook<AuthorizeRequest, Option<Secret>>) -> Self {
        Self { on_authorize: Some(on_authorize), ..Self::default() }
    }

    /// The client credentials grant, with a secret.
    pub fn client_credentials(client_id: impl Into<String>, client_secret: impl Into<Secret>) -> Self {
        Self {
            client_id: Some(client_id.into()),
            client_secret: Some(client_secret.into()),
            client_credentials: Some(ClientCredentials::default()),
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { client_credentials, enterprise, workload, client_id, client_secret, .. } = self;
        let grants = [client_credentials.is_some(), enterprise.is_some(), workload.is_some()];
        let is_document = |url: &str| Url::parse(url).is_ok_and(|url| url.scheme() == "https" && url.path() != "/");
        Err(Error::invalid(if grants.iter().filter(|given| **given).count() > 1 {
            "give at most one of `client_credentials`, `enterprise` and `workload`"
        } else if client_id.is_none() && (client_secret.is_some() || client_credentials.is_some()) {
            "`client_secret` and `client_credentials` need a `client_id`"
        } else if client_credentials.as_ref().is_some_and(|it| it.private_key.is_none()) && client_secret.is_none() {
            "`client_credentials` needs a `client_secret` or a `private_key`"
        } else if enterprise.as_ref().is_some_and(|it| it.idp_token_endpoint.is_none() && it.idp_issuer.is_none()) {
            "`enterprise` needs `idp_token_endpoint` or `idp_issuer`"
        } else if workload.as_ref().is_some_and(|it| it.assertion.is_some() == it.assertion_file.is_some()) {
            "`workload` needs one of `assertion` and `assertion_file`"
        } else if self.client_metadata_url.as_deref().is_some_and(|url| !is_document(url)) {
            "`client_metadata_url` must be an https URL with a path"
        } else {
            return Ok(());
        }))
    }

    pub(super) fn fixed_issuer(&self) -> Option<&str> {
        self.issuer.as_deref().filter(|issuer| *issuer != "any")
    }

    /// Whether something that its receiver could use elsewhere would go wherever the MCP server says.
    pub(super) fn has_unbound_secret(&self) -> bool {
        self.issuer.is_none() && (self.client_secret.is_some() || self.workload.is_some())
    }

    /// Whether tokens come from a person's login, and not from a grant that can be repeated at will.
    pub(super) fn needs_person(&self) -> bool {
        self.client_credentials.is_none() && self.enterprise.is_none() && self.workload.is_none()
    }
}

/// The client credentials grant. Without a key it uses `client_secret`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientCredentials {
    /// A PEM key that signs the client's assertion (`private_key_jwt`).
    pub private_key: Option<Secret>,
    /// The default suits the key: RS256, ES256 or EdDSA.
    pub algorithm: Option<String>,
}

/// Enterprise-managed authorization: an ID token is exchanged for a grant, and that for an access token.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enterprise {
    /// The identity provider's token endpoint.
    pub idp_token_endpoint: Option<String>,
    /// Its issuer, whose metadata names the endpoint if that is not given.
    pub idp_issuer: Option<String>,
    /// This client's id there.
    pub idp_client_id: Option<String>,
    /// This client's secret there.
    pub idp_client_secret: Option<Secret>,
    /// The user's ID token.
    pub id_token: SecretSource,
}

/// Workload identity: a JWT from the platform is the grant (RFC 7523).
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    /// The JWT.
    pub assertion: Option<SecretSource>,
    /// A file that holds it. It is read for each grant, since platforms replace it.
    pub assertion_file: Option<PathBuf>,
}

/// A secret, or a callback for one that expires.
#[derive(Clone, Debug)]
pub enum SecretSource {
    /// Always this one.
    Fixed(Secret),
    /// Called for each grant, with an empty object.
    Callback(Hook<Json, Secret>),
}

impl SecretSource {
    pub(super) async fn get(&self) -> Result<Secret> {
        match self {
            Self::Fixed(secret) => Ok(secret.clone()),
            Self::Callback(hook) => {
                hook.call(Json::empty_object()).await.map_err(|error| failure(format!("a callback failed: {error}")))
            }
        }
    }
}

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(secret) => Ok(Self::Fixed(secret.into())),
            other => Hook::deserialize(other).map(Self::Callback).map_err(D::Error::custom),
        }
    }
}

/// Where logins are kept, other than in a file.
#[derive(Clone, Debug)]
pub enum TokenStore {
    /// In this client only.
    Memory,
    /// Wherever the callback puts them. It gives the value for a load, and `None` for all else.
    Callback(Hook<StoreRequest, Option<Json>>),
}

impl<'de> Deserialize<'de> for TokenStore {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) if name == "memory" => Ok(Self::Memory),
            Value::String(_) => {
                Err(D::Error::custom("`token_store` is `memory` or a callback; a path is `token_file`"))
            }
            other => Hook::deserialize(other).map(Self::Callback).map_err(D::Error::custom),
        }
    }
}

/// The input of a token store. It has no `Debug`, since `value` holds tokens.
#[derive(Clone, Serialize)]
pub struct StoreRequest {
    /// What to do.
    pub action: StoreAction,
    /// Names one login.
    pub key: String,
    /// The object to save.
    pub value: Option<Json>,
}

/// What a token store is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreAction {
    /// Give the value, if there is one.
    Load,
    /// Replace the value.
    Save,
    /// Forget the value.
    Delete,
    /// Return once no other client holds the key. A store that only one client uses can ignore this.
    Lock,
    /// Let the next client have the key.
    Unlock,
}
