//! Who may come in: the Host and Origin checks, and the refusal of anonymous callers from other machines.

use std::net::IpAddr;
use std::sync::Arc;

use http::StatusCode;

use super::message::{Head, Response, refusal};
use crate::protocol::Principal;
use crate::server::ServerOptions;
use crate::{Error, Result};

pub(super) struct Access {
    allow_anonymous: bool,
}

fn is_loopback(authority: &str) -> bool {
    url::Url::parse(authority).is_ok_and(|url| crate::net::is_loopback(&url))
}

impl Access {
    pub fn new(options: &ServerOptions) -> Result<Self> {
        Ok(Self { allow_anonymous: options.allow_anonymous })
    }

    /// Whether a listener may be bound to `address`.
    pub fn check_bind(&self, address: IpAddr) -> Result<()> {
        match address.is_loopback() || self.allow_anonymous {
            true => Ok(()),
            false => Err(Error::invalid(format!("listening on {address} needs auth, or allow_anonymous"))),
        }
    }

    /// The caller, or the response that ends the request here. `open`: the path needs no credentials.
    pub async fn admit(&self, head: &Head, _open: bool) -> Result<Option<Arc<Principal>>, Box<Response>> {
        if !head.text("host").is_some_and(|host| is_loopback(&format!("http://{host}")))
            || head.text("origin").is_some_and(|origin| !is_loopback(origin))
        {
            return Err(Box::new(refusal(
                StatusCode::FORBIDDEN,
                "This Host or Origin is not in allowed_hosts or allowed_origins",
            )));
        }
        Ok(None)
    }

    /// Completes the 403 for a caller who lacks `scopes`.
    pub fn challenge(&self, _head: &Head, _scopes: &[String], _response: &mut Response) {}

    /// Sees every response last, refusals included.
    pub fn decorate(&self, _head: &Head, _response: &mut Response) {}
}
