//! The client's side: puts credentials on each request, and gets better ones when the server refuses them.

mod challenge;
mod consent;
mod grant;
mod keeper;
mod login;
mod oauth;
mod options;
mod redirect;
mod registration;
mod signing;
mod store;
mod token_file;

use std::path::PathBuf;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
pub use options::*;
use url::Url;

use super::failure;
use super::fetch::parse_url;
use crate::net::Network;
use crate::{Error, Hook, Result};

const DPOP: HeaderName = HeaderName::from_static("dpop");

pub(crate) struct Authorizer(Source);

enum Source {
    Fixed(HeaderValue),
    Callback(Hook<TokenRequest, super::Secret>),
    OAuth(Box<oauth::Session>),
}

/// Called when a wait for a person begins. What it returns is dropped when the wait ends.
pub(crate) type Waiting = Box<dyn Fn() -> Box<dyn Send> + Send + Sync>;

/// What has been tried for one request, which bounds how often it is sent.
#[derive(Default)]
pub(crate) struct Attempt {
    /// Without it, the request is not worth a new login.
    waiting: Option<Waiting>,
    resends: u8,
    round: u64,
    login: keeper::Held,
    refreshed: bool,
    granted: bool,
}

impl Attempt {
    pub fn with_login(waiting: Waiting) -> Self {
        Self { waiting: Some(waiting), ..Self::default() }
    }
}

impl Authorizer {
    pub fn new(auth: ClientAuth, network: Arc<Network>, server: &Url) -> Result<Self> {
        Ok(Self(match (auth.token, auth.token_callback, auth.oauth) {
            (Some(token), None, None) => Source::Fixed(token.header("Bearer")?),
            (None, Some(callback), None) => Source::Callback(callback),
            (None, None, Some(options)) => Source::OAuth(Box::new(oauth::Session::new(*options, network, server)?)),
            _ => return Err(Error::invalid("`auth` needs exactly one of `token`, `token_callback` and `oauth`")),
        }))
    }

    pub async fn sign(&self, attempt: &mut Attempt, method: &Method, url: &Url, headers: &mut HeaderMap) -> Result<()> {
        let value = match &self.0 {
            Source::Fixed(value) => value.clone(),
            Source::Callback(callback) => {
                let token = callback.call(TokenRequest { rejected: attempt.resends > 0 }).await;
                token.map_err(|error| failure(format!("the token callback failed: {error}")))?.header("Bearer")?
            }
            Source::OAuth(session) => return session.sign(attempt, method, url, headers).await,
        };
        headers.insert(AUTHORIZATION, value);
        Ok(())
    }

    /// Whether to sign and send the request again. That is only ever so after a refusal, when nothing ran.
    pub async fn wants_resend(&self, attempt: &mut Attempt, response: &reqwest::Response) -> Result<bool> {
        let status = response.status();
        let resend = match &self.0 {
            Source::Fixed(_) => false,
            Source::Callback(_) => status == StatusCode::UNAUTHORIZED && attempt.resends == 0,
            Source::OAuth(session) => {
                session.note_nonce(response.headers());
                matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
                    && Box::pin(session.recover(attempt, response)).await?
            }
        };
        attempt.resends += u8::from(resend);
        Ok(resend)
    }
}

/// A user's stored login at one server, as `ferrule login` manages it.
pub struct Account(oauth::Session);

impl Account {
    /// The account at the MCP server `url`. `ca_files` are authorities to trust beyond the system's.
    pub fn new(url: &str, options: OAuth, ca_files: &[PathBuf]) -> Result<Self> {
        let network = Arc::new(Network::new(None, ca_files, None, None)?);
        Ok(Self(oauth::Session::new(options, network, &parse_url(url, "the server's address")?)?))
    }

    /// Logs in through `on_authorize`, and replaces what was stored. It must be awaited on a tokio runtime.
    pub async fn log_in(&self) -> Result<()> {
        self.0.log_in().await
    }

    /// Deletes the login, revokes its tokens, and says whether there was one. It too needs a tokio runtime.
    pub async fn log_out(&self) -> Result<bool> {
        self.0.log_out().await
    }
}

fn dpop_nonce(headers: &HeaderMap) -> Option<String> {
    headers.get("dpop-nonce")?.to_str().ok().map(String::from)
}
