//! What a token must say, whether a signature or the authorization server vouches for it.

use serde_json::Value;

use super::Denial;
use crate::auth::{now, seconds, words};
use crate::protocol::Principal;

/// A token that passed.
pub(super) struct Verified {
    pub who: Principal,
    pub expires_at: Option<f64>,
}

impl Verified {
    /// Reads the claims of a JWT or of an introspection, once their source is known to be good.
    pub fn from_claims(claims: Value, audience: &[String], leeway: f64) -> Result<Self, Denial> {
        let (now, expires_at) = (now(), seconds(&claims["exp"]).map(|exp| exp + leeway));
        if expires_at.is_some_and(|expiry| expiry <= now) {
            return Err(Denial::BadToken("the token has expired"));
        }
        if seconds(&claims["nbf"]).is_some_and(|start| start > now + leeway) {
            return Err(Denial::BadToken("the token is not valid yet"));
        }
        let ours =
            |named: &Value| named.as_str().is_some_and(|named| audience.iter().any(|it| same_audience(it, named)));
        if !claims["aud"].as_array().map_or_else(|| ours(&claims["aud"]), |all| all.iter().any(ours)) {
            return Err(Denial::BadToken("the token is for another audience"));
        }
        // Taking it as a bearer token would undo the binding that its issuer made (RFC 9449, section 7.2).
        if !claims["cnf"].is_null() {
            return Err(Denial::BadToken("the token is bound to a key, and this server takes bearer tokens"));
        }
        let subject =
            ["sub", "client_id", "azp"].iter().find_map(|name| claims[name].as_str().filter(|it| !it.is_empty()));
        let subject = subject.ok_or(Denial::BadToken("the token has no subject"))?.into();
        let scopes = words(claims.get("scope").unwrap_or(&claims["scp"]));
        Ok(Self { who: Principal { subject, scopes, claims: Some(claims.into()) }, expires_at })
    }
}

/// A URL's scheme and host may be in either case, and a last slash may come and go. Any other name must be exact.
fn same_audience(one: &str, other: &str) -> bool {
    fn split(name: &str) -> (&str, &str) {
        let name = name.trim_end_matches('/');
        let host = name.find("://").map(|at| at + 3);
        name.split_at(host.map_or(0, |host| name[host..].find(['/', '?']).map_or(name.len(), |length| host + length)))
    }
    let ((origin, rest), (other_origin, other_rest)) = (split(one), split(other));
    origin.eq_ignore_ascii_case(other_origin) && rest == other_rest
}
