//! A person's login: registering the client, sending them to the authorization page, and checking what comes back.

use std::time::Duration;

use http::HeaderMap;
use serde_json::json;
use url::Url;

use super::AuthorizeRequest;
use super::grant::{Grants, verdict};
use super::login::{Login, Registration};
use super::redirect::{Redirect, parameter};
use crate::auth::discovery::Provider;
use crate::auth::fetch::{Body, parse_url};
use crate::auth::secret::{fingerprint, random};
use crate::auth::{Secret, failure, now, seconds};
use crate::{Hook, Result};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

/// Fills in the client and the tokens of `login`. Its client on entry is an earlier one at the same issuer, if any.
pub(super) async fn obtain(
    grants: &Grants,
    on_authorize: &Hook<AuthorizeRequest, Option<Secret>>,
    login: &mut Login,
) -> Result<()> {
    let provider = &login.provider;
    if !provider.offers_pkce {
        return Err(failure(format!("{} does not offer PKCE with S256, which MCP requires", provider.issuer)));
    }
    let mut page = provider.needed(&provider.authorization_endpoint, "authorization_endpoint")?;
    grants.fetcher.check(&page).await?;
    let redirect = Redirect::open(grants.options.redirect_uri.as_deref(), login.client.redirect_uri.as_deref()).await?;

    // With no scope at all the server picks its defaults, which asking for this one alone would switch off.
    let mut scopes = login.scopes.clone();
    let offline = provider.offers_offline_access && !scopes.is_empty();
    if offline && !scopes.iter().any(|scope| scope == "offline_access") {
        scopes.push("offline_access".into());
    }
    login.client = identify(grants, login, &redirect).await?;

    let (state, verifier) = (random()?, Secret::from(random()?));
    page.query_pairs_mut()
        .extend_pairs([
            ("response_type", "code"),
            ("client_id", login.client.id.as_deref().unwrap_or_default()),
            ("redirect_uri", &redirect.uri),
            ("state", &state),
            ("code_challenge", &fingerprint(verifier.expose())),
            ("code_challenge_method", "S256"),
            ("resource", &login.resource),
        ])
        .extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))))
        // OpenID providers ignore offline_access without this.
        .extend_pairs(offline.then_some(("prompt", "consent")));

    let answer = tokio::time::timeout(LOGIN_TIMEOUT, ask(on_authorize, page, &redirect, &state)).await;
    let query = answer.map_err(|_| failure("nobody finished the login within ten minutes"))??;
    let code = read_answer(&query, &state, &login.provider)?;
    login.tokens = Some(grants.redeem(login, &code, &verifier, &redirect.uri).await?);
    Ok(())
}

/// The query that the browser came back with, from the callback or the listener, whichever has it first.
async fn ask(
    on_authorize: &Hook<AuthorizeRequest, Option<Secret>>,
    page: Url,
    redirect: &Redirect,
    state: &str,
) -> Result<String> {
    let told = async {
        let answer = on_authorize.call(AuthorizeRequest { url: page.into() }).await;
        match answer.map_err(|error| failure(format!("`on_authorize` failed: {error}")))? {
            Some(url) => {
                Ok(parse_url(url.expose(), "the result of `on_authorize`")?.query().unwrap_or_default().into())
            }
            None if redirect.is_listening() => std::future::pending().await,
            None => Err(failure(format!(
                "cannot listen at {}; free its port, or have `on_authorize` return the URL that the browser ended at",
                redirect.uri
            ))),
        }
    };
    tokio::select! {
        query = told => query,
        query = redirect.catch(state) => query,
    }
}

/// Nothing in the answer is believed, or shown, until `state` and `iss` (RFC 9207) say that it is ours.
fn read_answer(query: &str, state: &str, provider: &Provider) -> Result<Secret> {
    if parameter(query, "state").as_deref() != Some(state) {
        return Err(failure("the redirect's `state` is not that of this login; start again"));
    }
    match parameter(query, "iss") {
        Some(iss) if iss != provider.issuer => {
            return Err(failure(format!("the redirect comes from the issuer {iss:?}, not {:?}", provider.issuer)));
        }
        None if provider.sends_iss => {
            return Err(failure(format!("the redirect has no `iss`, although {} promises one", provider.issuer)));
        }
        _ => {}
    }
    if let Some(error) = parameter(query, "error") {
        let description = parameter(query, "error_description").unwrap_or_default();
        return Err(failure(format!("the login was refused: {:?}", format!("{error} {description}").trim())));
    }
    parameter(query, "code").map(Secret::from).ok_or_else(|| failure("the redirect has no `code`"))
}

/// The client to log in as, in the specification's order of preference.
async fn identify(grants: &Grants, login: &Login, redirect: &Redirect) -> Result<Registration> {
    let (options, provider, earlier) = (&grants.options, &login.provider, &login.client);
    let document = options.client_metadata_url.as_ref().filter(|_| provider.takes_metadata_documents);
    if let Some(id) = options.client_id.as_ref().or(document) {
        return Ok(Registration { id: Some(id.clone()), ..Registration::default() });
    }
    if earlier.redirect_uri.as_ref() == Some(&redirect.uri) && earlier.secret_expires_at.is_none_or(|end| now() < end) {
        return Ok(earlier.clone());
    }
    let Some(url) = &provider.registration_endpoint else {
        return Err(failure(format!(
            "{} does not let clients register themselves; register one there and set `client_id`",
            provider.issuer
        )));
    };
    let url = parse_url(url, "registration_endpoint")?;
    let offered = |method: &&str| provider.auth_methods.iter().any(|offered| offered == method);
    let method = ["none", "client_secret_basic", "client_secret_post"].into_iter().find(offered).unwrap_or("none");
    let mut grant_types = vec!["authorization_code"];
    grant_types.extend(provider.offers_refresh.then_some("refresh_token"));
    let request = json!({
        "client_name": options.client_name.as_deref().unwrap_or("Ferrule"),
        "application_type": if redirect.is_web { "web" } else { "native" },
        "redirect_uris": [redirect.uri],
        "response_types": ["code"],
        "grant_types": grant_types,
        "token_endpoint_auth_method": method,
    });
    let reply = grants.fetcher.post(&url, HeaderMap::new(), Body::Json(&request)).await?;
    let advice = "cannot register as a client (set `client_id` to use one that is registered)";
    let body = verdict(&url, reply, &[]).map_err(|refusal| refusal.error.context(advice))?;
    let text = |name: &str| body[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    Ok(Registration {
        id: Some(text("client_id").ok_or_else(|| failure(format!("{advice}: the reply has no client_id")))?),
        secret: text("client_secret").map(Secret::from),
        secret_expires_at: seconds(&body["client_secret_expires_at"]).filter(|end| *end > 0.0),
        auth_method: text("token_endpoint_auth_method"),
        redirect_uri: Some(redirect.uri.clone()),
    })
}
