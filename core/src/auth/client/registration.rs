//! Which client a person's login is made as: a given one, a metadata document, or one that registers itself (RFC 7591).

use http::HeaderMap;
use serde_json::{Value, json};

use super::grant::{Grants, verdict};
use super::login::{Login, Registration};
use super::redirect::Redirect;
use crate::Result;
use crate::auth::discovery::Provider;
use crate::auth::fetch::{Body, parse_url};
use crate::auth::{Secret, failure, now, seconds, words};

/// The client to ask for `scopes` as, in the specification's order of preference.
pub(super) async fn identify(
    grants: &Grants,
    login: &Login,
    redirect: &Redirect,
    scopes: &[String],
) -> Result<Registration> {
    let (options, provider, earlier) = (&grants.options, &login.provider, &login.client);
    let document = options.client_metadata_url.as_ref().filter(|_| provider.takes_metadata_documents);
    if let Some(id) = options.client_id.as_ref().or(document) {
        return Ok(Registration { id: Some(id.clone()), ..Registration::default() });
    }
    let still_serves = earlier.redirect_uri.as_ref() == Some(&redirect.uri)
        && earlier.secret_expires_at.is_none_or(|end| now() < end)
        && earlier.scopes.as_ref().is_none_or(|allowed| scopes.iter().all(|scope| allowed.contains(scope)));
    if still_serves { Ok(earlier.clone()) } else { register(grants, provider, redirect, scopes).await }
}

async fn register(
    grants: &Grants,
    provider: &Provider,
    redirect: &Redirect,
    scopes: &[String],
) -> Result<Registration> {
    let Some(url) = &provider.registration_endpoint else {
        return Err(failure(format!(
            "{} does not let clients register themselves; register one there and set `client_id`",
            provider.issuer
        )));
    };
    let url = parse_url(url, "registration_endpoint")?;
    let post = async |request: &Value| grants.fetcher.post(&url, HeaderMap::new(), Body::Json(request)).await;
    let plain = metadata(grants, provider, redirect);
    // Some servers let a client ask only for the scopes that it registered, and others refuse a client that names any.
    let mut reply = None;
    if !scopes.is_empty() {
        let mut scoped = plain.clone();
        scoped["scope"] = scopes.join(" ").into();
        reply = Some(post(&scoped).await?).filter(|reply| !reply.status.is_client_error());
    }
    let reply = match reply {
        Some(reply) => reply,
        None => post(&plain).await?,
    };
    let advice = "cannot register as a client (set `client_id` to use one that is registered)";
    let body = verdict(&url, reply, &[]).map_err(|refusal| refusal.error.context(advice))?;
    let text = |name: &str| body[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    Ok(Registration {
        id: Some(text("client_id").ok_or_else(|| failure(format!("{advice}: the reply has no client_id")))?),
        secret: text("client_secret").map(Secret::from),
        secret_expires_at: seconds(&body["client_secret_expires_at"]).filter(|end| *end > 0.0),
        auth_method: text("token_endpoint_auth_method"),
        redirect_uri: Some(redirect.uri.clone()),
        scopes: Some(words(&body["scope"])).filter(|allowed| !allowed.is_empty()),
    })
}

fn metadata(grants: &Grants, provider: &Provider, redirect: &Redirect) -> Value {
    let method = provider.first_auth_method(["none", "client_secret_basic", "client_secret_post"]).unwrap_or("none");
    let mut grant_types = vec!["authorization_code"];
    grant_types.extend(provider.offers_refresh.then_some("refresh_token"));
    json!({
        "client_name": grants.options.client_name.as_deref().unwrap_or("Ferrule"),
        "application_type": if redirect.is_web { "web" } else { "native" },
        "redirect_uris": [redirect.uri],
        "response_types": ["code"],
        "grant_types": grant_types,
        "token_endpoint_auth_method": method,
    })
}
