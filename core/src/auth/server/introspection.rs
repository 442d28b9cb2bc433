//! Asks the authorization server whether a token is good (RFC 7662).

use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::{Denial, Introspection, Verified, secure_url};
use crate::Result;
use crate::auth::fetch::{Body, Fetcher};
use crate::net::shown;

pub(super) struct Verifier {
    fetcher: Fetcher,
    headers: HeaderMap,
    audience: Vec<String>,
    issuer: Option<String>,
}

impl Verifier {
    pub fn new(options: &Introspection, audience: Vec<String>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        if let Some(secret) = &options.client_secret {
            let value =
                options.client_id.as_ref().map_or_else(|| secret.header("Bearer"), |id| secret.basic_header(id));
            headers.insert(AUTHORIZATION, value?);
        }
        let fetcher = Fetcher::new(Arc::default(), secure_url(&options.url, "introspection.url")?, Vec::new());
        Ok(Self { fetcher, headers, audience, issuer: options.issuer.clone() })
    }

    pub async fn verify(&self, token: &str) -> Result<Verified, Denial> {
        let url = self.fetcher.home();
        let form = [("token", token), ("token_type_hint", "access_token")];
        let reply = self.fetcher.post(url, self.headers.clone(), Body::Form(&form)).await;
        let mut reply = reply.map_err(|error| Denial::Unavailable(error.to_string()))?;
        match reply.body["active"].as_bool().filter(|_| reply.status.is_success()) {
            Some(true) => {}
            Some(false) => return Err(Denial::UNKNOWN_TOKEN),
            None if reply.body["error"] == "unsupported_token_type" => return Err(Denial::UNKNOWN_TOKEN),
            None => {
                return Err(Denial::Unavailable(format!(
                    "{} answered {} with no verdict; check `url`, `client_id` and `client_secret`",
                    shown(url),
                    reply.status
                )));
            }
        }
        if self.issuer.as_deref().zip(reply.body["iss"].as_str()).is_some_and(|(ours, named)| ours != named) {
            return Err(Denial::BadToken("the token is from another issuer"));
        }
        // Some servers repeat the token, and claims reach handlers and their logs.
        if let Some(claims) = reply.body.as_object_mut() {
            claims.retain(|_, value| value != token);
        }
        Verified::from_claims(reply.body, &self.audience, 0.0)
    }
}
