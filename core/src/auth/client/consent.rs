//! A person's login: sending them to the authorization page, and checking what comes back.

use std::time::Duration;

use url::Url;

use super::AuthorizeRequest;
use super::grant::Grants;
use super::login::Login;
use super::redirect::{Redirect, parameter};
use super::registration::identify;
use crate::auth::discovery::Provider;
use crate::auth::fetch::parse_url;
use crate::auth::secret::{fingerprint, random};
use crate::auth::{Secret, failure};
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
    login.client = identify(grants, login, &redirect, &scopes).await?;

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
