//! One server of a host: its state as callers see it. `supervise` is what changes that state.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::callers::{Callers, Lease};
use super::catalog::{Catalog, Item, Items};
use super::common::{Common, closed};
use super::connect::{Info, is_connected};
use super::{Entry, ServerConfig, State, Status, Target, names};
use crate::client::{Caller, Client};
use crate::protocol::types::ListKind;
use crate::{Delivery, Error, ErrorKind, Json, Result, runtime};

/// How long a list waits for a server to list again, before it makes do with what is known.
const RELIST_PATIENCE: Duration = Duration::from_secs(2);

pub(super) enum Source {
    Entry(Entry),
    /// Somebody else's, which reconnects by itself and is never closed from here.
    Client(Client),
}

pub(super) struct Upstream {
    pub name: String,
    pub prefix: Option<String>,
    pub source: Source,
    pub common: Arc<Common>,
    pub now: watch::Sender<Now>,
    pub callers: Callers,
    /// The last request did not reach a remote server. The next is still sent, since trying costs little.
    unreachable: AtomicBool,
}

pub(super) struct Now {
    pub state: State,
    /// Counts the times that it was stopped, so that a supervisor that is on its way out changes nothing.
    pub run: u64,
    pub supervisor: Option<AbortHandle>,
    pub client: Option<Client>,
    /// Whether that client said that it takes questions for a gateway's callers.
    pub relays: bool,
    pub catalog: Catalog,
    /// For each list, whether the server has it and does not tell of changes to it.
    pub mute: [bool; 4],
    /// The lists are up to date when `listed` has caught up with `wanted`.
    pub wanted: u64,
    pub listed: u64,
    pub stale_since: Instant,
    pub restarts: u32,
    pub failure: Option<Failure>,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub error: Error,
    pub exit_status: Option<i32>,
    pub stderr: Option<String>,
}

impl Upstream {
    pub fn new(name: String, prefix: Option<String>, source: Source, common: Arc<Common>) -> Arc<Self> {
        let (state, error) = match &source {
            Source::Entry(Entry::Disabled) => (State::Disabled, None),
            Source::Entry(Entry::Invalid(error)) => (State::Failed, Some(error.clone())),
            _ => (State::Idle, None),
        };
        let now = Now {
            state,
            run: 0,
            supervisor: None,
            client: None,
            relays: false,
            catalog: Catalog::default(),
            mute: [false; 4],
            wanted: 0,
            listed: 0,
            stale_since: Instant::now(),
            restarts: 0,
            failure: error.map(|error| Failure { error, exit_status: None, stderr: None }),
        };
        Arc::new(Self {
            name,
            prefix,
            source,
            common,
            now: watch::Sender::new(now),
            callers: Callers::default(),
            unreachable: false.into(),
        })
    }

    pub fn config(&self) -> Option<&ServerConfig> {
        match &self.source {
            Source::Entry(Entry::Enabled(config)) => Some(config),
            _ => None,
        }
    }

    pub fn is_child(&self) -> bool {
        self.config().is_some_and(|config| matches!(config.target, Target::Command { .. }))
    }

    pub fn is_lazy(&self) -> bool {
        self.config().and_then(|config| config.lazy).unwrap_or(self.common.options.lazy)
    }

    pub fn startup_timeout(&self) -> Duration {
        self.config().and_then(|config| config.startup_timeout).unwrap_or(self.common.options.startup_timeout)
    }

    pub fn shows(&self, tool: &str) -> bool {
        self.config().is_none_or(|config| config.shows(tool))
    }

    pub fn qualified_uri(&self, uri: &str) -> String {
        names::qualified_uri(self.prefix.as_deref().unwrap_or_default(), uri)
    }

    pub fn warn(&self, message: impl Display) {
        self.common.options.on_log.warning(format!("server {:?}: {message}", self.name));
    }

    /// Says which server failed. What the server itself answered passes unchanged.
    pub fn blame(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Protocol | ErrorKind::Cancelled => error,
            _ if self.prefix.is_none() => error,
            _ => error.context(format_args!("server {:?}", self.name)),
        }
    }

    /// Notes what the end of a request says about the server. A child's death is the supervisor's to notice.
    pub fn observe(&self, outcome: Result<Json>) -> Result<Json> {
        let outcome = outcome.map_err(|error| self.blame(error));
        let lost = outcome.as_ref().err().filter(|error| error.kind() == ErrorKind::Connection && !self.is_child());
        if let Some(error) = lost.cloned() {
            self.now.send_modify(|now| now.failure = Some(Failure { error, exit_status: None, stderr: None }));
        }
        self.unreachable.store(lost.is_some(), Ordering::Relaxed);
        outcome
    }

    /// What it listed last, even if it is down.
    pub fn catalog(&self) -> Catalog {
        self.now.borrow().catalog.clone()
    }

    /// What can be used now, or after a short wait.
    pub fn offered(&self, kind: ListKind) -> Option<Arc<Items>> {
        let now = self.now.borrow();
        (!matches!(now.state, State::Failed | State::Closed)).then(|| now.catalog.get(kind).clone())
    }

    pub fn state(&self) -> State {
        self.now.borrow().state
    }

    pub fn status(&self) -> Status {
        let (state, restarts, failure, client) = {
            let now = self.now.borrow();
            (now.state, now.restarts, now.failure.clone(), now.client.clone())
        };
        let info = client.filter(|_| state != State::Closed).map(|client| Info::of(&client));
        let protocol_version = info.as_ref().and_then(|info| info.protocol_version);
        Status {
            name: self.name.clone(),
            state: if state == State::Ready && self.unreachable.load(Ordering::Relaxed) {
                State::Failed
            } else {
                state
            },
            era: protocol_version.map(|version| version.era()),
            protocol_version,
            tools: self.offered(ListKind::Tools).map_or(0, |tools| tools.len()),
            restarts,
            pid: info.and_then(|info| info.pid),
            exit_status: failure.as_ref().and_then(|failure| failure.exit_status),
            stderr: failure.as_ref().and_then(|failure| failure.stderr.clone()),
            error: failure.map(|failure| failure.error),
        }
    }

    pub async fn wait_until(&self, condition: impl Fn(&Now) -> bool) {
        let _ = self.now.subscribe().wait_for(condition).await;
    }

    /// Starts it if it is idle, and waits until it is up or has failed.
    pub async fn settle(self: &Arc<Self>) {
        self.begin();
        self.wait_until(|now| !matches!(now.state, State::Idle | State::Starting)).await;
    }

    /// Whether only asking again can show that this list has changed.
    pub fn is_mute(&self, kind: ListKind) -> bool {
        let now = self.now.borrow();
        now.state == State::Ready && now.mute[kind as usize]
    }

    /// Settles it, and also waits a little for a list that may have changed.
    pub async fn settle_list(self: &Arc<Self>, kind: ListKind) {
        if self.is_mute(kind) {
            self.mark_stale();
        }
        self.settle().await;
        self.relisted().await;
    }

    pub fn mark_stale(&self) {
        self.now.send_modify(|now| {
            if now.listed == now.wanted {
                now.stale_since = Instant::now();
            }
            now.wanted += 1;
        });
    }

    async fn relisted(&self) {
        let (wanted, waited) = {
            let now = self.now.borrow();
            (now.wanted, now.stale_since.elapsed())
        };
        let caught_up = self.wait_until(|now| now.listed >= wanted || now.state != State::Ready);
        runtime::timeout(RELIST_PATIENCE.saturating_sub(waited), caught_up).await;
    }

    /// A tool or a prompt. `None` if the server is up and has none of this name.
    pub async fn find(self: &Arc<Self>, kind: ListKind, name: &str) -> Result<Option<Arc<Item>>> {
        let known = || self.now.borrow().catalog.get(kind).get(name).cloned();
        // While a list is stale, the verdict of the policy may be too.
        let is_fresh = |now: &Now| now.state == State::Ready && now.listed == now.wanted;
        if let Some(item) = known().filter(|_| is_fresh(&self.now.borrow())) {
            return Ok(Some(item));
        }
        self.ready().await?;
        if known().is_none() {
            // The server may have added it without a word, or its word may still be on the way.
            self.mark_stale();
        }
        self.relisted().await;
        Ok(known())
    }

    /// The client for this caller's request.
    pub async fn lease(self: &Arc<Self>, caller: Option<&Caller>) -> Result<Lease> {
        let shared = self.ready().await?;
        match caller.filter(|_| self.common.options.per_caller && self.config().is_some()) {
            Some(caller) => self.callers.lease(self, caller).await.map_err(|error| self.blame(error)),
            None => Ok(Lease::shared(shared)),
        }
    }

    /// Its client, once it is up. Nothing is sent to a child that is known to be dead.
    async fn ready(self: &Arc<Self>) -> Result<Client> {
        if let Some(outcome) = self.readiness(&self.now.borrow()) {
            return outcome;
        }
        self.settle().await;
        runtime::timeout(self.startup_timeout(), self.wait_until(|now| self.readiness(now).is_some())).await;
        self.readiness(&self.now.borrow()).unwrap_or_else(|| {
            let error = Error::new(ErrorKind::Connection, "it has not come back yet; status() says why it went down");
            Err(self.blame(error).with_delivery(Delivery::NotSent))
        })
    }

    fn readiness(&self, now: &Now) -> Option<Result<Client>> {
        let error = match now.state {
            State::Idle | State::Starting | State::Restarting => return None,
            State::Ready => return now.client.clone().filter(|it| !self.is_child() || is_connected(it)).map(Ok),
            State::Failed => now.failure.as_ref()?.error.clone(),
            State::Disabled => Error::invalid(format!("server {:?} is disabled in the config", self.name)),
            State::Closed => closed(format_args!("server {:?}", self.name)),
        };
        Some(Err(error.with_delivery(Delivery::NotSent)))
    }
}
