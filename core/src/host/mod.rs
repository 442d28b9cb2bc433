//! Many servers as one: a config file in, one dependable set of tools out.
//!
//! [`Host::from_config`] reads a file and starts its servers. They can also be added one by one:
//!
//! ```
//! use ferrule::host::{Action, Api, Host, HostOptions, Policy, ServerConfig};
//! use serde_json::json;
//!
//! # let clock = ferrule::Server::new("clock");
//! # clock.tool("hour").blocking(|_: ferrule::api::NoArguments, _| Ok(12))?;
//! # clock.tool("set").blocking(|_: ferrule::api::NoArguments, _| Ok(0))?;
//! # let url = clock.listen(&ferrule::transport::http::Listen { port: 0, ..Default::default() })?.url;
//! let policy = Policy::new(Action::Allow).rule(Action::Deny, "set*");
//! let host = Host::new(HostOptions { policy, ..Default::default() })?;
//! ferrule::api::block_on(async {
//!     host.add_server("clock", ServerConfig::url(url)).await?;
//!     assert_eq!(host.call("clock__hour", &json!({})).await?.value::<u8>()?, 12);
//!     assert_eq!(host.tools_for(Api::Anthropic, None).await?.len(), 1);
//!     host.close().await;
//!     Ok::<(), ferrule::Error>(())
//! })?;
//! # Ok::<(), ferrule::Error>(())
//! ```
//!
//! This file owns the set of servers. `upstream` and `supervise` keep one alive, `lists` joins what they offer, `route`
//! finds the one that a request is for, `model` serves an LLM, and `gateway` serves MCP clients.

mod audit;
mod bridge;
mod callers;
mod catalog;
mod common;
mod config;
mod connect;
mod gateway;
mod listen;
mod lists;
mod model;
mod names;
mod options;
mod policy;
mod route;
mod search;
mod supervise;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::RwLock;

use crate::runtime::Generation;
use crate::{Error, Result};
pub use bridge::{Api, schema_faults};
use common::{Common, closed};
pub use config::{Config, Entry, Scope, ServerConfig, Target, read_json};
pub use gateway::MountOptions;
pub use names::{MAX_NAME, is_portable};
pub use options::{Approval, Direction, HostOptions, State, Status, Traffic};
pub use policy::{Action, Hints, Policy, Rule};
use upstream::{Source, Upstream};

/// Cheap to clone. When the last clone is dropped, the servers are ended without waiting.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    common: Arc<Common>,
    scope: Scope,
    /// By prefix, in the config's order. A server whose names have no prefix is under `""`.
    servers: RwLock<IndexMap<String, Arc<Upstream>>>,
    generation: Generation,
}

impl Host {
    /// Reads a config file and starts its servers.
    pub async fn from_config(path: impl Into<PathBuf>) -> Result<Self> {
        let host = Self::new(HostOptions { path: Some(path.into()), ..HostOptions::default() })?;
        host.start().await?;
        Ok(host)
    }

    /// Reads the config that the options name, if any. It starts nothing.
    pub fn new(mut options: HostOptions) -> Result<Self> {
        let (variables, inputs) = (std::mem::take(&mut options.variables), std::mem::take(&mut options.inputs));
        let scope = Scope { base_dir: options.base_dir.take(), variables, inputs };
        let config = match (options.path.take(), options.config.take()) {
            (Some(_), Some(_)) => return Err(Error::invalid("give a host either `path` or `config`, not both")),
            (Some(path), None) => Config::load(path, scope)?,
            (None, document) => Config::from_value(&document.unwrap_or_else(|| serde_json::json!({})), scope)?,
        };
        Self::with_config(config, options)
    }

    /// Fails if the config has faulty entries and no good one. Otherwise those show in [`Host::status`].
    pub fn with_config(config: Config, options: HostOptions) -> Result<Self> {
        let faults = config.servers.values().filter_map(|entry| match entry {
            Entry::Invalid(error) => Some(error.message()),
            _ => None,
        });
        let faults: Vec<_> = faults.collect();
        if !faults.is_empty() && !config.servers.values().any(|entry| matches!(entry, Entry::Enabled(_))) {
            return Err(Error::invalid(faults.join("\n")));
        }
        faults.into_iter().for_each(|fault| options.on_log.error(fault));
        let host = Self::empty(config.scope, options)?;
        for (name, entry) in config.servers {
            host.insert(name, config.bare, Source::Entry(entry))?;
        }
        Ok(host)
    }

    fn empty(scope: Scope, options: HostOptions) -> Result<Self> {
        let common = Arc::new(Common::new(options)?);
        Ok(Self(Arc::new(Inner { common, scope, servers: RwLock::default(), generation: Generation::now() })))
    }

    fn insert(&self, name: String, bare: bool, source: Source) -> Result<Arc<Upstream>> {
        let prefix = (!bare).then(|| names::prefix(&name));
        let mut servers = self.0.servers.write();
        // Checked under the lock, or a server added while the host closes would be left running.
        self.check_open()?;
        let key = prefix.clone().unwrap_or_default();
        if let Some(other) = servers.get(&key).or_else(|| servers.get("")) {
            return Err(Error::invalid(format!("cannot add {name:?}: its names would clash with {:?}", other.name)));
        }
        let server = Upstream::new(name, prefix, source, self.0.common.clone());
        servers.insert(key, server.clone());
        Ok(server)
    }

    fn check_open(&self) -> Result<()> {
        self.0.generation.check("host")?;
        match self.0.common.is_closed() {
            true => Err(closed("the host")),
            false => Ok(()),
        }
    }

    fn servers(&self) -> Vec<Arc<Upstream>> {
        self.0.servers.read().values().cloned().collect()
    }

    fn server(&self, name: &str) -> Result<Arc<Upstream>> {
        self.check_open()?;
        let found = self.0.servers.read().values().find(|server| server.name == name).cloned();
        found.ok_or_else(|| Error::invalid(format!("there is no server {name:?}; status() lists them")))
    }

    /// Starts all servers but the lazy ones, side by side, and ends when each is up or has failed.
    /// One that is up can be called before then.
    pub async fn start(&self) -> Result<Vec<Status>> {
        self.check_open()?;
        join_all(self.servers().iter().filter(|server| !server.is_lazy()).map(Upstream::settle)).await;
        self.check_open().map(|()| self.status())
    }

    pub fn status(&self) -> Vec<Status> {
        self.servers().iter().map(|server| server.status()).collect()
    }

    /// Adds a server and, unless it is lazy, starts it. If that fails it stays, with the reason in its status.
    pub async fn add_server(&self, name: impl Into<String>, config: ServerConfig) -> Result<Status> {
        self.add(name.into(), Entry::Enabled(Box::new(config))).await
    }

    /// The same, from an entry as it would stand in a config file.
    pub async fn add_entry(&self, name: &str, entry: &serde_json::Value) -> Result<Status> {
        match self.0.scope.entry(name, entry) {
            Entry::Invalid(error) => Err(error),
            entry => self.add(name.to_owned(), entry).await,
        }
    }

    async fn add(&self, name: String, entry: Entry) -> Result<Status> {
        let server = self.insert(name, false, Source::Entry(entry))?;
        if !server.is_lazy() {
            server.settle().await;
        }
        Ok(server.status())
    }

    /// Ends a server and takes away its tools.
    pub async fn remove_server(&self, name: &str) -> Result<()> {
        let server = self.server(name)?;
        self.0.servers.write().retain(|_, other| !Arc::ptr_eq(other, &server));
        self.0.common.announce();
        server.close().await;
        Ok(())
    }

    /// Ends a server if it is running, and starts it again.
    pub async fn restart_server(&self, name: &str) -> Result<Status> {
        let server = self.server(name)?;
        server.restart().await;
        Ok(server.status())
    }

    /// Ends every server, and all that it started. It can be called more than once.
    pub async fn close(&self) {
        if self.0.generation.is_current() {
            self.0.common.close();
            join_all(self.servers().iter().map(|server| server.close())).await;
        }
    }

    /// Closes without waiting for the servers to leave by themselves.
    pub fn abort(&self) {
        self.0.abort();
    }
}

impl Inner {
    fn abort(&self) {
        // After a fork the servers are the parent's.
        if self.generation.is_current() {
            self.common.close();
            let servers: Vec<_> = self.servers.read().values().cloned().collect();
            servers.iter().for_each(|server| server.abort());
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.abort();
    }
}
