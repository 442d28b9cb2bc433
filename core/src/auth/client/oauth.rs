//! Decides what an OAuth client does next: send its token, refresh it, log in, ask for more scopes, or give up.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use http::header::AUTHORIZATION;
use http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use url::Url;

use super::challenge::Challenge;
use super::grant::Grants;
use super::keeper::{Held, Keeper, Renewal};
use super::login::{Login, Registration, VERSION};
use super::signing::{dpop_proof, new_dpop_key};
use super::store::Store;
use super::{Attempt, DPOP, OAuth, consent, dpop_nonce};
use crate::auth::discovery::{Protection, Search, has_left, resource_metadata};
use crate::auth::failure;
use crate::auth::fetch::Body;
use crate::net::{Network, shown};
use crate::{Error, Result};

/// Each of nonce, another process's token, refresh, login and step-up can cause one, and some of them twice.
const MAX_RESENDS: u8 = 8;

pub(super) struct Session {
    keeper: Arc<Keeper>,
    /// Counts the times that credentials were sought. Requests refused in one round share the next one's outcome.
    round: AtomicU64,
    turn: tokio::sync::Mutex<Turn>,
    nonce: Mutex<Option<String>>,
}

#[derive(Default)]
struct Turn {
    failure: Option<Error>,
    /// Scopes that this client's last grant asked for. Asking for them again would only pester the user.
    asked: HashSet<String>,
}

impl Session {
    pub fn new(options: OAuth, network: Arc<Network>, server: &Url) -> Result<Self> {
        let store = Store::open(&options, server)?;
        let keeper = Keeper::new(Grants::new(options, network, server.clone())?, store);
        Ok(Self { keeper, round: AtomicU64::new(0), turn: Default::default(), nonce: Mutex::default() })
    }

    pub async fn sign(&self, attempt: &mut Attempt, method: &Method, url: &Url, headers: &mut HeaderMap) -> Result<()> {
        attempt.round = self.round.load(Ordering::Acquire);
        let mut login = self.keeper.current().await?;
        if let Some(due) = login.clone().filter(|login| login.is_due() && attempt.resends == 0) {
            let renewed = Box::pin(self.in_turn(attempt.round, async |_| self.renew_early(due.clone()).await)).await;
            attempt.round = self.round.load(Ordering::Acquire);
            login = self.keeper.held();
            // An outage matters only once the old token has run out, but a failed save must be heard of.
            if due.has_expired() || login.as_ref().is_some_and(|now| now.tokens != due.tokens) {
                renewed?;
            }
        }
        headers.remove(AUTHORIZATION);
        headers.remove(DPOP);
        if let Some(Login { tokens: Some(tokens), dpop_key, .. }) = login.as_deref() {
            let key = dpop_key.as_ref().filter(|_| tokens.bound_to_key);
            if let Some(key) = key {
                let (token, nonce) = (Some(&tokens.access_token), self.nonce.lock().clone());
                let proof = dpop_proof(key, method.as_str(), url, token, nonce.as_deref())?;
                headers.insert(DPOP, proof);
            }
            let scheme = if key.is_some() { "DPoP" } else { "Bearer" };
            headers.insert(AUTHORIZATION, tokens.access_token.header(scheme)?);
        }
        attempt.login = login;
        Ok(())
    }

    pub fn note_nonce(&self, headers: &HeaderMap) {
        if let Some(nonce) = dpop_nonce(headers) {
            *self.nonce.lock() = Some(nonce);
        }
    }

    /// Acts on a 401 or 403, and says whether the request is worth sending again.
    pub async fn recover(&self, attempt: &mut Attempt, response: &reqwest::Response) -> Result<bool> {
        let challenge = Challenge::read(response.headers());
        let step_up = challenge.is("insufficient_scope");
        if response.status() == StatusCode::FORBIDDEN && !step_up || attempt.resends >= MAX_RESENDS {
            return Ok(false);
        }
        if challenge.is("use_dpop_nonce") {
            return Ok(true);
        }
        if let Some(peer) = response.remote_addr() {
            self.keeper.grants.fetcher.home_answered_from(peer);
        }
        self.in_turn(attempt.round, async |turn| {
            let may_refresh = !step_up && !attempt.refreshed && !attempt.granted;
            match self.renew(attempt.login.clone(), may_refresh, challenge.metadata_url.as_deref()).await? {
                Renewal::Found => return Ok(true),
                Renewal::Refreshed => {
                    attempt.refreshed = true;
                    return Ok(true);
                }
                Renewal::Impossible => {}
            }
            let pointless =
                if step_up { challenge.scopes.iter().all(|scope| turn.asked.contains(scope)) } else { attempt.granted };
            if pointless || attempt.waiting.is_none() {
                return Ok(false);
            }
            attempt.granted = true;
            turn.asked = self.authorize(&challenge, attempt).await?.into_iter().collect();
            Ok(true)
        })
        .await
    }

    /// Runs `work` alone, unless a round has ended since `round`, whose outcome then stands for this one too.
    async fn in_turn(&self, round: u64, work: impl AsyncFnOnce(&mut Turn) -> Result<bool>) -> Result<bool> {
        let mut turn = self.turn.lock().await;
        if self.round.load(Ordering::Acquire) != round {
            return turn.failure.clone().map_or(Ok(true), Err);
        }
        let outcome = work(&mut turn).await;
        if !matches!(outcome, Ok(false)) {
            turn.failure = outcome.clone().err();
            self.round.fetch_add(1, Ordering::Release);
        }
        outcome
    }

    /// An authorization server that the MCP server has left may never answer again, so its outage must not be waited out.
    async fn renew(&self, stale: Held, may_refresh: bool, advertised: Option<&str>) -> Result<Renewal> {
        let renewal = self.keeper.renew(stale, may_refresh).await;
        if let (Err(_), Some(login)) = (&renewal, self.keeper.held())
            && has_left(&self.keeper.grants.fetcher, advertised, &login.provider.issuer).await
        {
            return Ok(Renewal::Impossible);
        }
        renewal
    }

    async fn renew_early(&self, due: Arc<Login>) -> Result<bool> {
        if !matches!(self.renew(Some(due.clone()), true, None).await?, Renewal::Impossible) {
            return Ok(true);
        }
        let grants = &self.keeper.grants;
        if grants.options.needs_person() {
            return Ok(false);
        }
        match grants.unattended(&due).await {
            Ok(tokens) => {
                self.keeper.replace(Login { tokens: Some(tokens), ..Login::clone(&due) }).await.map(|()| true)
            }
            Err(_) if has_left(&grants.fetcher, None, &due.provider.issuer).await => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Gets new tokens from the start, and gives the scopes that were asked for.
    async fn authorize(&self, challenge: &Challenge, attempt: &Attempt) -> Result<Vec<String>> {
        let grants = &self.keeper.grants;
        let (options, earlier) = (&grants.options, self.keeper.held());
        if options.needs_person() && options.on_authorize.is_none() {
            return Err(self.login_needed(challenge, &earlier));
        }
        let (advertised, issuer) = (challenge.metadata_url.as_deref(), options.fixed_issuer());
        let protection = Protection::discover(&grants.fetcher, advertised, options.resource.as_deref(), issuer).await?;
        let moved = earlier.as_ref().filter(|earlier| earlier.provider.issuer != protection.provider.issuer);
        if let Some(moved) = moved.filter(|_| options.client_id.is_some() && issuer.is_none()) {
            return Err(failure(format!(
                "the server now uses {}, but `client_id` was in use at {}; if it is good there too, set `issuer`",
                protection.provider.issuer, moved.provider.issuer
            )));
        }
        let earlier = earlier.as_ref().filter(|_| moved.is_none());
        if options.has_unbound_secret() && earlier.is_none() {
            return Err(failure(format!(
                "the server asks that the secret be shown to {}; if that is who gave it out, set `issuer` to it",
                protection.provider.issuer
            )));
        }

        let offered = if challenge.scopes.is_empty() { &protection.scopes[..] } else { &[] };
        let mut scopes = earlier.map(|earlier| earlier.scopes.clone()).unwrap_or_default();
        for scope in options.scopes.as_deref().unwrap_or(offered).iter().chain(&challenge.scopes) {
            if !scopes.contains(scope) {
                scopes.push(scope.clone());
            }
        }
        let dpop = options.dpop.unwrap_or(protection.needs_dpop || challenge.dpop && !challenge.bearer);
        let mut login = Login {
            version: VERSION,
            provider: protection.provider,
            resource: protection.resource,
            scopes: scopes.clone(),
            client: earlier.map(|earlier| earlier.client.clone()).unwrap_or_default(),
            dpop_key: dpop.then(new_dpop_key).transpose()?,
            tokens: None,
        };
        match options.on_authorize.as_ref().filter(|_| options.needs_person()) {
            Some(on_authorize) => {
                // A server that has forgotten a registration says so only to the browser. So one that nothing vouches
                // for gets a single try: it leaves the store now, and comes back with the tokens.
                if earlier.is_some() && !challenge.is("insufficient_scope") {
                    self.keeper.forget(|it| it.refresh_token().is_none() && it.client.redirect_uri.is_some()).await?;
                }
                let _waiting = attempt.waiting.as_ref().map(|start| start());
                consent::obtain(grants, on_authorize, &mut login).await?;
            }
            None => {
                login.client = Registration { id: options.client_id.clone(), ..Registration::default() };
                login.tokens = Some(grants.unattended(&login).await?);
            }
        }
        self.keeper.replace(login).await.map(|()| scopes)
    }

    fn login_needed(&self, challenge: &Challenge, earlier: &Held) -> Error {
        let grants = &self.keeper.grants;
        let mut command = format!("ferrule login {}", shown(grants.fetcher.home()));
        command.extend(grants.options.client_id.iter().map(|id| format!(" --client-id {id}")));
        if !challenge.is("insufficient_scope") {
            return failure(format!("the server wants a login: run `{command}`, or set `on_authorize`"));
        }
        // The server chose these words, and the user may paste them into a shell.
        let plain = |scope: &&String| scope.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c));
        let scopes = earlier.iter().flat_map(|login| &login.scopes).chain(&challenge.scopes).filter(plain);
        command.extend(scopes.collect::<indexmap::IndexSet<_>>().iter().map(|scope| format!(" --scope {scope}")));
        failure(format!("the server wants the scopes {:?}: run `{command}`, or set `on_authorize`", challenge.scopes))
    }

    /// Logs in afresh. What is stored is not read, and stays until there is something to replace it.
    pub async fn log_in(&self) -> Result<()> {
        let fetcher = &self.keeper.grants.fetcher;
        let ping = serde_json::json!({"jsonrpc": "2.0", "id": 0, "method": "ping"});
        let reply = fetcher.post(fetcher.home(), HeaderMap::new(), Body::Json(&ping)).await?;
        let mut challenge = Challenge::read(&reply.headers);
        // A server may guard only some of its methods, and then its metadata is the only sign.
        if reply.status != StatusCode::UNAUTHORIZED {
            let found = resource_metadata(fetcher, None, &mut Search::default()).await;
            let (url, _) = found.ok_or_else(|| {
                failure(format!("{} does not ask for a login: it answered {}", shown(fetcher.home()), reply.status))
            })?;
            challenge.metadata_url = Some(url.into());
        }
        self.authorize(&challenge, &Attempt::default()).await.map(drop)
    }

    pub async fn log_out(&self) -> Result<bool> {
        let Ok(login) = self.keeper.forget(|_| true).await else { return self.keeper.erase().await.map(|()| true) };
        let Some(login) = login else { return Ok(false) };
        let revoked = self.keeper.grants.revoke(&login).await;
        revoked.map(|()| true).map_err(|error| error.context("the login is deleted here, but was not revoked"))
    }
}
