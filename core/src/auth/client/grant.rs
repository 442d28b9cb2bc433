//! Requests to a token endpoint: proving who the client is, each kind of grant, and reading the reply.

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::login::{Login, Tokens};
use super::signing::{AssertionKey, dpop_proof};
use super::{DPOP, Enterprise, OAuth, Workload, dpop_nonce};
use crate::auth::discovery::Provider;
use crate::auth::fetch::{Body, Fetcher, Reply, parse_url};
use crate::auth::{Secret, failure, now, seconds};
use crate::net::{Network, shown};
use crate::{Error, Result};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
/// The form fields whose values a message may repeat.
const PUBLIC_FIELDS: [&str; 6] = ["grant_type", "client_id", "scope", "resource", "audience", "redirect_uri"];
/// The error codes that say to try again later, whatever the status.
const OUTAGES: [&str; 3] = ["temporarily_unavailable", "server_error", "slow_down"];

type Form<'a> = Vec<(&'a str, &'a str)>;

/// A token request that failed.
pub(super) struct Refusal {
    /// The OAuth error code, if the server gave a verdict. An outage is not one.
    pub code: Option<String>,
    pub error: Error,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { code: None, error }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

pub(super) struct Grants {
    pub options: OAuth,
    pub fetcher: Fetcher,
    network: Arc<Network>,
    assertion_key: Option<AssertionKey>,
    nonce: Mutex<Option<String>>,
}

impl Grants {
    pub fn new(options: OAuth, network: Arc<Network>, server: Url) -> Result<Self> {
        options.check()?;
        let key = options
            .client_credentials
            .as_ref()
            .and_then(|it| Some((it.private_key.as_ref()?, it.algorithm.as_deref())));
        let assertion_key = key.map(|(pem, algorithm)| AssertionKey::new(pem, algorithm)).transpose()?;
        let fetcher = Fetcher::new(network.clone(), server, options.allowed_hosts.clone());
        Ok(Self { options, fetcher, network, assertion_key, nonce: Mutex::default() })
    }

    pub async fn redeem(&self, login: &Login, code: &Secret, verifier: &Secret, redirect_uri: &str) -> Result<Tokens> {
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code.expose()),
            ("code_verifier", verifier.expose()),
            ("redirect_uri", redirect_uri),
        ];
        Ok(self.tokens(login, form).await?)
    }

    pub async fn refresh(&self, login: &Login, token: &Secret) -> Result<Tokens, Refusal> {
        let mut tokens =
            self.tokens(login, vec![("grant_type", "refresh_token"), ("refresh_token", token.expose())]).await?;
        tokens.refresh_token.get_or_insert_with(|| token.clone());
        Ok(tokens)
    }

    /// The grant that the options chose in place of a person's login.
    pub async fn unattended(&self, login: &Login) -> Result<Tokens> {
        let scope = login.scopes.join(" ");
        let mut form: Form = if scope.is_empty() { vec![] } else { vec![("scope", &scope)] };
        let assertion = match (&self.options.enterprise, &self.options.workload) {
            (Some(enterprise), _) => Some(self.identity_assertion(enterprise, login, form.clone()).await?),
            (_, Some(workload)) => Some(workload_assertion(workload).await?),
            _ => None,
        };
        match &assertion {
            Some(assertion) => form.extend([("grant_type", JWT_BEARER), ("assertion", assertion.expose().trim())]),
            None => form.push(("grant_type", "client_credentials")),
        }
        Ok(self.tokens(login, form).await?)
    }

    /// Tells the authorization server that the login is over (RFC 7009), if it offers that.
    pub async fn revoke(&self, login: &Login) -> Result<()> {
        let token = login.refresh_token().or(login.access_token());
        let (Some(url), Some(token)) = (&login.provider.revocation_endpoint, token) else { return Ok(()) };
        self.post(login, &parse_url(url, "revocation_endpoint")?, vec![("token", token.expose())]).await?;
        Ok(())
    }

    /// Exchanges the user's ID token for a grant that the MCP server's authorization server takes (RFC 8693).
    async fn identity_assertion(&self, enterprise: &Enterprise, login: &Login, form: Form<'_>) -> Result<Secret> {
        let given = enterprise.idp_token_endpoint.as_ref().or(enterprise.idp_issuer.as_ref());
        let mut url = parse_url(given.map_or("", String::as_str), "the identity provider's address")?;
        // The user named this server, so the rule for URLs starts afresh from it.
        let fetcher = Fetcher::new(self.network.clone(), url.clone(), self.options.allowed_hosts.clone());
        if let (None, Some(issuer)) = (&enterprise.idp_token_endpoint, &enterprise.idp_issuer) {
            let provider = Provider::discover(&fetcher, issuer).await?;
            url = provider.needed(&provider.token_endpoint, "token_endpoint")?;
        }
        let id_token = enterprise.id_token.get().await?;
        let mut form: Form = form;
        form.extend([
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:id-jag"),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token"),
            ("subject_token", id_token.expose()),
            ("audience", &login.provider.issuer),
            ("resource", &login.resource),
        ]);
        form.extend(enterprise.idp_client_id.as_deref().map(|id| ("client_id", id)));
        form.extend(enterprise.idp_client_secret.as_ref().map(|secret| ("client_secret", secret.expose())));
        let reply = fetcher.post(&url, HeaderMap::new(), Body::Form(&form)).await?;
        Ok(read_tokens(&verdict(&url, reply, &form)?, &url)?.access_token)
    }

    async fn tokens(&self, login: &Login, form: Form<'_>) -> Result<Tokens, Refusal> {
        let url = login.provider.needed(&login.provider.token_endpoint, "token_endpoint")?;
        let mut form: Form = form;
        form.push(("resource", &login.resource));
        let body = match self.post(login, &url, form.clone()).await {
            Err(refusal) if refusal.code.as_deref() == Some("use_dpop_nonce") => self.post(login, &url, form).await,
            other => other,
        };
        Ok(read_tokens(&body?, &url)?)
    }

    /// Sends the form as the login's client.
    async fn post(&self, login: &Login, url: &Url, form: Form<'_>) -> Result<Value, Refusal> {
        let id = login.client.id.as_deref().unwrap_or_default();
        let secret = login.client.secret.as_ref().or(self.options.client_secret.as_ref());
        let assertion = self.assertion_key.as_ref().map(|key| key.assertion(id, &login.provider.issuer)).transpose()?;
        let (mut form, mut headers): (Form, _) = (form, HeaderMap::new());
        match (&assertion, secret, auth_method(login)) {
            (Some(assertion), ..) => form.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", assertion.expose()),
            ]),
            (_, Some(secret), "client_secret_post") => form.push(("client_secret", secret.expose())),
            (_, Some(secret), "client_secret_basic") => _ = headers.insert(AUTHORIZATION, secret.basic_header(id)?),
            _ => {}
        }
        if !id.is_empty() && headers.is_empty() {
            form.push(("client_id", id));
        }
        if let Some(key) = &login.dpop_key {
            headers.insert(DPOP, dpop_proof(key, "POST", url, None, self.nonce.lock().as_deref())?);
        }
        let reply = self.fetcher.post(url, headers, Body::Form(&form)).await?;
        if let Some(nonce) = dpop_nonce(&reply.headers) {
            *self.nonce.lock() = Some(nonce);
        }
        form.extend(secret.map(|secret| ("client_secret", secret.expose())));
        verdict(url, reply, &form)
    }
}

/// How to send a secret: as registration said, or else as the metadata allows.
fn auth_method(login: &Login) -> &str {
    let by_metadata = || login.provider.first_auth_method(["client_secret_basic", "client_secret_post", "none"]);
    login.client.auth_method.as_deref().or_else(by_metadata).unwrap_or("client_secret_basic")
}

async fn workload_assertion(workload: &Workload) -> Result<Secret> {
    if let Some(source) = &workload.assertion {
        return source.get().await;
    }
    let path = workload.assertion_file.clone().unwrap_or_default();
    let read = move || match std::fs::read_to_string(&path) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) => Err(failure(format!("cannot read `assertion_file` {}: {error}", path.display()))),
    };
    tokio::task::spawn_blocking(read).await.map_err(|error| failure(error.to_string()))?
}

/// The body of a reply that is not a refusal. Some servers refuse with status 200, and some repeat what was `sent`.
pub(super) fn verdict(url: &Url, reply: Reply, sent: &[(&str, &str)]) -> Result<Value, Refusal> {
    let code = reply.body["error"].as_str();
    if code.is_none() && reply.status.is_success() {
        return Ok(reply.body);
    }
    let mut said =
        [code, reply.body["error_description"].as_str()].into_iter().flatten().collect::<Vec<_>>().join(": ");
    for (_, secret) in sent.iter().filter(|(name, value)| !PUBLIC_FIELDS.contains(name) && !value.is_empty()) {
        said = said.replace(secret, "<redacted>");
    }
    let said = if said.is_empty() { said } else { format!(" {:?}", format!("{said:.500}")) };
    let is_outage = matches!(reply.status.as_u16(), 408 | 429 | 500..) || code.is_some_and(|it| OUTAGES.contains(&it));
    Err(Refusal {
        code: code.filter(|_| !is_outage).map(String::from),
        error: failure(format!("{} answered {}{said}", shown(url), reply.status)),
    })
}

fn read_tokens(body: &Value, url: &Url) -> Result<Tokens> {
    let token = |name: &str| body[name].as_str().filter(|token| !token.is_empty()).map(Secret::from);
    let now = now();
    let milliseconds = |seconds: f64| (seconds * 1000.0).min(9e15) as u64;
    Ok(Tokens {
        access_token: token("access_token").ok_or_else(|| failure(format!("{} sent no access_token", shown(url))))?,
        refresh_token: token("refresh_token"),
        bound_to_key: body["token_type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("dpop")),
        obtained_at_ms: milliseconds(now),
        // Zero is how some servers say that a token does not expire.
        expires_at_ms: seconds(&body["expires_in"]).filter(|life| *life > 0.0).map(|life| milliseconds(now + life)),
    })
}
