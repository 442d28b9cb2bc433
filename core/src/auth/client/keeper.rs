//! Holds one login, and keeps it in step with a store that other processes change too.
//!
//! A refresh token may be good for one use. So each change reads the store again under its lock, and runs as a task of
//! its own: a caller who gives up must not come between spending the old token and saving the new one.

use std::future::Future;
use std::sync::Arc;

use parking_lot::Mutex;

use super::grant::Grants;
use super::login::Login;
use super::store::Store;
use crate::auth::discovery::same_issuer;
use crate::auth::failure;
use crate::{Result, runtime};

/// The verdicts after which a refresh token is certainly of no more use. Servers have others of their own, such as
/// `interaction_required`: after one of those the login is kept until a new one replaces it.
const GRANT_IS_DEAD: &str = "invalid_grant";
const CLIENT_IS_DEAD: [&str; 2] = ["invalid_client", "unauthorized_client"];

pub(super) type Held = Option<Arc<Login>>;

pub(super) struct Keeper {
    pub grants: Grants,
    store: Option<Store>,
    state: Mutex<State>,
    changing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    login: Held,
    loaded: bool,
    /// The last save failed, so what is here is newer than the store.
    unsaved: bool,
}

pub(super) enum Renewal {
    /// Somebody else had already done it.
    Found,
    Refreshed,
    /// There is no refresh token that works.
    Impossible,
}

impl Keeper {
    pub fn new(grants: Grants, store: Option<Store>) -> Arc<Self> {
        Arc::new(Self { grants, store, state: Mutex::default(), changing: tokio::sync::Mutex::default() })
    }

    pub fn held(&self) -> Held {
        self.state.lock().login.clone()
    }

    /// The login, from the store if this is its first use.
    pub async fn current(&self) -> Result<Held> {
        if !self.state.lock().loaded {
            let _changing = self.changing.lock().await;
            if !self.state.lock().loaded {
                return self.reread().await;
            }
        }
        Ok(self.held())
    }

    /// Gets past `stale`, by taking a newer token from the store or else, if `may_refresh`, by refreshing.
    pub async fn renew(self: &Arc<Self>, stale: Held, may_refresh: bool) -> Result<Renewal> {
        // A client that never logged in should leave no lock file behind.
        if stale.is_none() {
            let _changing = self.changing.lock().await;
            if self.reread().await?.is_none() {
                return Ok(Renewal::Impossible);
            }
        }
        self.change(move |keeper| async move {
            let Some(login) = keeper.reread().await? else { return Ok(Renewal::Impossible) };
            if is_newer(&login, &stale) && !(login.is_due() && may_refresh && login.refresh_token().is_some()) {
                return Ok(Renewal::Found);
            }
            let Some(token) = login.refresh_token().filter(|_| may_refresh) else { return Ok(Renewal::Impossible) };
            let refusal = match keeper.grants.refresh(&login, token).await {
                Ok(tokens) => {
                    keeper.keep(Some(Login { tokens: Some(tokens), ..Login::clone(&login) })).await?;
                    return Ok(Renewal::Refreshed);
                }
                Err(refusal) => refusal,
            };
            let is_client_dead = refusal.code.as_deref().is_some_and(|code| CLIENT_IS_DEAD.contains(&code));
            // A wrong secret in the options is no reason to drop a login, and a new one would fail in the same way.
            if refusal.code.is_none() || is_client_dead && login.client.redirect_uri.is_none() {
                return Err(refusal.error.context("cannot refresh the login, which is kept"));
            }
            // A store with no lock may have been changed by the process that beat us to the token.
            if keeper.reread().await?.is_some_and(|now| is_newer(&now, &Some(login.clone()))) {
                return Ok(Renewal::Found);
            }
            if is_client_dead {
                keeper.keep(None).await?;
            } else if refusal.code.as_deref() == Some(GRANT_IS_DEAD) {
                keeper.keep(Some(Login { tokens: None, ..Login::clone(&login) })).await?;
            }
            Ok(Renewal::Impossible)
        })
        .await
    }

    pub async fn replace(self: &Arc<Self>, login: Login) -> Result<()> {
        self.change(|keeper| async move { keeper.keep(Some(login)).await }).await
    }

    /// Deletes the login if `unwanted` says so of what is stored now, and gives what was deleted.
    pub async fn forget(self: &Arc<Self>, unwanted: impl FnOnce(&Login) -> bool + Send + 'static) -> Result<Held> {
        self.change(|keeper| async move {
            let login = keeper.reread().await?.filter(|login| unwanted(login));
            if login.is_some() {
                keeper.keep(None).await?;
            }
            Ok(login)
        })
        .await
    }

    /// Deletes the login without reading it.
    pub async fn erase(self: &Arc<Self>) -> Result<()> {
        self.change(|keeper| async move { keeper.keep(None).await }).await
    }

    async fn change<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T> {
        let (keeper, work) = (self.clone(), Box::pin(work(self.clone())));
        let task = runtime::spawn(async move {
            let _changing = keeper.changing.lock().await;
            match &keeper.store {
                Some(store) => store.locked(work).await,
                None => work.await,
            }
        });
        task.await.map_err(|error| failure(format!("the token store stopped: {error}")))?
    }

    async fn reread(&self) -> Result<Held> {
        let unsaved = self.state.lock().unsaved;
        if let Some(store) = self.store.as_ref().filter(|_| !unsaved) {
            // Refreshing another issuer's login would show it credentials that are not for it.
            let issuer = self.grants.options.fixed_issuer();
            let login =
                store.load().await?.filter(|it| issuer.is_none_or(|ours| same_issuer(ours, &it.provider.issuer)));
            self.state.lock().login = login.map(Arc::new);
        }
        self.state.lock().loaded = true;
        Ok(self.held())
    }

    /// If saving fails the caller is told, and this process goes on with what it has.
    async fn keep(&self, login: Option<Login>) -> Result<()> {
        let login = login.map(Arc::new);
        *self.state.lock() = State { login: login.clone(), loaded: true, unsaved: true };
        if let Some(store) = &self.store {
            store.save(login.as_deref()).await?;
        }
        self.state.lock().unsaved = false;
        Ok(())
    }
}

fn is_newer(login: &Login, than: &Held) -> bool {
    login.tokens.is_some() && login.tokens.as_ref() != than.as_ref().and_then(|old| old.tokens.as_ref())
}
