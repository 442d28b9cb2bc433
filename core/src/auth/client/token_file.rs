//! The default token store: one JSON file that only its owner can read, shared by all of a user's processes.
//!
//! The file is replaced whole, so a reader needs no lock. Locks are files beside it, which the system releases when
//! their holder dies.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::login::VERSION;
use crate::auth::failure;
use crate::auth::secret::sha256;
use crate::{Error, Result};

/// Longer than the request that a holder may be waiting for.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct TokenFile(PathBuf);

pub(super) struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing is not enough if a forked child has the descriptor too.
        let _ = self.0.unlock();
    }
}

impl TokenFile {
    pub fn new(path: Option<&Path>) -> Option<Self> {
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let path = path.map(PathBuf::from).or_else(|| variable("FERRULE_TOKEN_FILE")).or_else(|| {
            let state = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" });
            Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("ferrule/tokens.json"))
        })?;
        let path = match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir()?.join(rest),
            Err(_) => path,
        };
        // Through a symbolic link, so that a save does not replace the link and all users take the same locks.
        Some(Self(fs::canonicalize(&path).or_else(|_| std::path::absolute(&path)).unwrap_or(path)))
    }

    pub async fn load(&self, key: &str) -> Result<Option<Value>> {
        Ok(self.blocking(Self::read).await?["logins"].get_mut(key).map(Value::take))
    }

    /// Sets one login, or removes it.
    pub async fn store(&self, key: &str, value: Option<Value>) -> Result<()> {
        let lock = self.lock_named(".lock".into()).await?;
        let key = key.to_owned();
        self.blocking(move |file| {
            let _lock = lock;
            let mut document = file.read()?;
            if let Some(logins) = document["logins"].as_object_mut() {
                match value {
                    Some(value) => logins.insert(key, value),
                    None => logins.shift_remove(&key),
                };
            }
            file.replace(format!("{document:#}\n").as_bytes()).map_err(|error| file.failed("write", error))
        })
        .await
    }

    /// Each login has its own lock, so a slow authorization server holds up no other's.
    pub async fn lock(&self, key: &str) -> Result<FileLock> {
        let [a, b, c, d, ..] = sha256(key);
        self.lock_named(format!(".{:08x}.lock", u32::from_be_bytes([a, b, c, d]))).await
    }

    async fn lock_named(&self, suffix: String) -> Result<FileLock> {
        let open = move |file: &Self| {
            let opened = file.make_folder().and_then(|()| private().create(true).open(file.beside(&suffix)));
            opened.map_err(|error| file.failed("lock", error))
        };
        let file = self.blocking(open).await?;
        let deadline = tokio::time::Instant::now() + LOCK_TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(FileLock(file)),
                Err(TryLockError::Error(error)) => return Err(self.failed("lock", error)),
                Err(_) if tokio::time::Instant::now() > deadline => {
                    return Err(self.failed("lock", "another process has held it for a minute"));
                }
                Err(_) => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }

    fn read(&self) -> Result<Value> {
        let text = match fs::read_to_string(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            other => other.map_err(|error| self.failed("read", error))?,
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(json!({"version": VERSION, "logins": {}}));
        }
        let damaged = |why: String| self.failed("read", format!("{why}; repair it, or delete it and log in again"));
        let document: Value = serde_json::from_str(text).map_err(|error| damaged(error.to_string()))?;
        match document["version"].as_u64() {
            Some(VERSION) if document["logins"].is_object() => Ok(document),
            Some(other) if other > VERSION => {
                Err(self.failed("read", format!("version {other} needs a newer Ferrule")))
            }
            _ => Err(damaged("it lacks `version` or `logins`".into())),
        }
    }

    /// The caller holds the write lock, so the temporary name is its own.
    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let temporary = self.beside(".new");
        let _ = fs::remove_file(&temporary);
        let mut file = private().create_new(true).open(&temporary)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&temporary, &self.0)
    }

    fn make_folder(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        self.0.parent().map_or(Ok(()), |folder| builder.recursive(true).create(folder))
    }

    fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.0.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let file = self.clone();
        tokio::task::spawn_blocking(move || work(&file)).await.map_err(|error| self.failed("use", error))?
    }

    fn failed(&self, verb: &str, why: impl std::fmt::Display) -> Error {
        failure(format!("cannot {verb} the token file {}: {why}", self.0.display()))
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    crate::runtime::sys::private(options.write(true));
    options
}
