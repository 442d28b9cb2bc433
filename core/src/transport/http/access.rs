//! Who may come in. Each request passes here before its body is read.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::ACCESS_CONTROL_REQUEST_METHOD;
use http::{Method, StatusCode};
use url::Url;

#[cfg(feature = "auth")]
use super::bearer::Bearer;
use super::message::{Head, Response, refusal};
use super::sites::Sites;
use crate::protocol::Principal;
use crate::server::ServerOptions;
use crate::{Error, Result};

/// Headers by which a proxy shows that the peer is not the caller.
const FORWARDED: [&str; 6] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"];

pub(super) struct Access {
    sites: Sites,
    /// The server has `auth` or `allow_anonymous`.
    serves_other_machines: bool,
    #[cfg(feature = "auth")]
    bearer: Option<Bearer>,
}

impl Access {
    pub fn new(options: &ServerOptions) -> Result<Self> {
        let public = options.public_url.as_deref();
        #[cfg(feature = "auth")]
        let bearer = Bearer::new(options)?;
        #[cfg(feature = "auth")]
        let (has_auth, public) = (bearer.is_some(), public.or(bearer.as_ref().and_then(Bearer::resource)));
        #[cfg(not(feature = "auth"))]
        let has_auth = false;
        let public = public.and_then(|url| Url::parse(url).ok()).filter(|url| url.scheme().starts_with("http"));
        if public.is_none() && options.public_url.is_some() {
            return Err(Error::invalid("public_url must be the endpoint's whole URL, such as https://example.com/mcp"));
        }
        Ok(Self {
            sites: Sites::new(options, public)?,
            serves_other_machines: has_auth || options.allow_anonymous,
            #[cfg(feature = "auth")]
            bearer,
        })
    }

    /// Whether a listener that asks for no client certificate may be bound to `address`.
    pub fn check_bind(&self, address: IpAddr) -> Result<()> {
        if address.is_loopback() || self.serves_other_machines {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "other machines can reach {address}; set auth, or allow_anonymous to serve anybody"
        )))
    }

    /// The caller, or the response that ends the request here. `open`: the path needs no credentials.
    pub async fn admit(&self, head: &Head, open: bool) -> Result<Option<Arc<Principal>>, Box<Response>> {
        let forbidden = |message: String| Box::new(refusal(StatusCode::FORBIDDEN, message));
        let exposed = head.reach.bound.map_or(self.serves_other_machines, |address| !address.is_loopback());
        // A mount binds nothing, so what `check_bind` settles once is settled here for each request.
        if head.reach.bound.is_none() && !exposed && !is_local(head) {
            let message = "This request may come from another machine; set auth, or allow_anonymous to serve anybody";
            return Err(forbidden(message.into()));
        }
        self.sites.check(head, exposed).map_err(forbidden)?;
        if head.method == Method::OPTIONS && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD) {
            return Err(self.sites.preflight(head).map_or_else(forbidden, Box::new));
        }
        if !open {
            #[cfg(feature = "auth")]
            if let Some(bearer) = &self.bearer {
                return bearer.admit(head).await.map(Some);
            }
        }
        Ok(None)
    }

    /// Completes the 403 for a caller who lacks `scopes`.
    #[cfg_attr(not(feature = "auth"), allow(unused_variables))]
    pub fn challenge(&self, head: &Head, scopes: &[String], response: &mut Response) {
        #[cfg(feature = "auth")]
        if let Some(bearer) = &self.bearer {
            bearer.challenge(head, &crate::auth::Denial::Scopes(scopes.to_vec()), response);
        }
    }

    /// Sees every response last, refusals included.
    pub fn decorate(&self, head: &Head, response: &mut Response) {
        self.sites.share(head, response);
    }
}

fn is_local(head: &Head) -> bool {
    head.reach.peer.is_some_and(|peer| peer.to_canonical().is_loopback())
        && !FORWARDED.iter().any(|name| head.headers.contains_key(*name))
}
