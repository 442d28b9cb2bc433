//! One login's place in whichever store the options chose.

use std::future::Future;

use serde_json::Value;
use url::{Position, Url};

use super::login::{Login, VERSION};
use super::token_file::TokenFile;
use super::{OAuth, StoreAction, StoreRequest, TokenStore};
use crate::auth::failure;
use crate::{Error, Hook, Json, Result};

pub(super) struct Store {
    key: String,
    place: Place,
}

enum Place {
    File(TokenFile),
    Callback(Hook<StoreRequest, Option<Json>>),
}

impl Store {
    /// `None` if the login is to stay in memory.
    pub fn open(options: &OAuth, server: &Url) -> Result<Option<Self>> {
        let place = match (&options.token_store, &options.token_file) {
            (Some(_), Some(_)) => return Err(Error::invalid("give `token_store` or `token_file`, not both")),
            // Two users of one program would find each other's tokens, and a new one is only a request away.
            _ if !options.needs_person() => return Ok(None),
            (Some(TokenStore::Memory), _) => return Ok(None),
            (Some(TokenStore::Callback(hook)), _) => Place::Callback(hook.clone()),
            (None, path) => match TokenFile::new(path.as_deref()) {
                Some(file) => Place::File(file),
                None => return Err(Error::invalid("this user has no home folder; set `token_file` or `token_store`")),
            },
        };
        let path = server.path().trim_end_matches('/');
        let query = &server[Position::AfterPath..Position::AfterQuery];
        let mut key = format!("{}{path}{query}", server.origin().ascii_serialization());
        if let Some(id) = &options.client_id {
            key = format!("{key} {id}");
        }
        Ok(Some(Self { key, place }))
    }

    pub async fn load(&self) -> Result<Option<Login>> {
        let value = match &self.place {
            Place::File(file) => file.load(&self.key).await?,
            Place::Callback(hook) => {
                self.ask(hook, StoreAction::Load, None).await?.map(|json| json.read()).transpose()?
            }
        };
        // serde's message could quote a token.
        let unreadable = || failure("the stored login is damaged or from a newer Ferrule; log out, then in again");
        let read = |value: Value| {
            serde_json::from_value(value).ok().filter(|login: &Login| login.version == VERSION).ok_or_else(unreadable)
        };
        value.map(read).transpose()
    }

    /// Saves the login, or with `None` deletes it.
    pub async fn save(&self, login: Option<&Login>) -> Result<()> {
        let value = login.map(serde_json::to_value).transpose()?;
        match &self.place {
            Place::File(file) => file.store(&self.key, value).await,
            Place::Callback(hook) => {
                let action = if value.is_some() { StoreAction::Save } else { StoreAction::Delete };
                self.ask(hook, action, value.map(Json::from)).await.map(drop)
            }
        }
    }

    /// Runs `work` while no other process does so for this login. It must not be dropped halfway.
    pub async fn locked<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match &self.place {
            Place::File(file) => {
                let _lock = file.lock(&self.key).await?;
                work.await
            }
            Place::Callback(hook) => {
                self.ask(hook, StoreAction::Lock, None).await?;
                let outcome = work.await;
                let unlocked = self.ask(hook, StoreAction::Unlock, None).await;
                outcome.and_then(|value| unlocked.map(|_| value))
            }
        }
    }

    async fn ask(
        &self,
        hook: &Hook<StoreRequest, Option<Json>>,
        action: StoreAction,
        value: Option<Json>,
    ) -> Result<Option<Json>> {
        let answer = hook.call(StoreRequest { action, key: self.key.clone(), value }).await;
        let verb = format!("{action:?}").to_lowercase();
        answer.map_err(|error| failure(format!("the token store failed to {verb}: {error}")))
    }
}
