//! Makes the client for a server's entry, and reads what a client knows of its server.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::Deserialize;

use super::upstream::{Source, Upstream};
use super::{Direction, Entry, Target, Traffic};
use crate::client::{self, Client, Connector};
use crate::protocol::Revision;
use crate::protocol::types::ListKind;
use crate::transport::Command;
use crate::wire::json;
use crate::{Error, ErrorKind, Hook, Json, Observer, Result, runtime};

/// What a legacy server is told that a gateway's callers can answer. Roots are left out: such a server asks once and
/// keeps the answer, so one caller's folders would hold for all.
const RELAYED: &str = r#"{"elicitation":{"form":{},"url":{}},"sampling":{"tools":{}}}"#;

#[derive(Default, Deserialize)]
pub(super) struct Info {
    pub protocol_version: Option<Revision>,
    pub capabilities: Option<Json>,
    pub instructions: Option<String>,
    pub pid: Option<u32>,
}

impl Info {
    pub fn of(client: &Client) -> Self {
        client.info().read().unwrap_or_default()
    }

    /// Whether the server's capabilities have something at this JSON pointer.
    pub fn offers(&self, path: &str) -> bool {
        let value = self.capabilities.as_ref().and_then(|all| all.at(path));
        value.is_some_and(|value| !matches!(value.as_str(), "null" | "false"))
    }

    pub fn has(&self, kind: ListKind) -> bool {
        self.offers(&format!("/{}", kind.capability()))
    }
}

/// The attempt runs in a task of its own. Dropping it would end the child unobserved: its stderr would be lost, and
/// closing the client would not wait for it to go.
pub(super) async fn connect(client: &Client, limit: Duration) -> Result<()> {
    let client = client.clone();
    let attempt = runtime::timeout(limit, runtime::spawn(async move { client.connect().await })).await;
    attempt
        .ok_or_else(|| too_slow(limit))?
        .map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))?
        .map(drop)
}

pub(super) fn too_slow(limit: Duration) -> Error {
    Error::new(ErrorKind::Timeout, format!("it did not answer within startup_timeout = {limit:?}"))
}

pub(super) fn is_connected(client: &Client) -> bool {
    client.disconnected().now_or_never().is_none()
}

impl Upstream {
    /// A client that has not connected yet. One that is not `shared` is for a single caller of a gateway.
    pub fn client(&self, shared: bool, relays: bool) -> Result<Client> {
        let config = match &self.source {
            Source::Client(client) => return Ok(client.clone()),
            Source::Entry(Entry::Enabled(config)) => config,
            Source::Entry(_) => return Err(Error::invalid("it has no usable entry")),
        };
        let mut options = self.common.options.client.clone();
        if let Some(protocol) = &config.protocol {
            options.protocol = protocol.parse()?;
        }
        if relays {
            options.capabilities = Some(json::merge(RELAYED, options.capabilities.as_ref().map_or("{}", Json::as_str)));
        }
        options.timeout = config.call_timeout.unwrap_or(options.timeout);
        // Later than the host's own deadline, whose message names the right setting.
        options.connect_timeout = self.startup_timeout().saturating_mul(2);
        // The supervisor restarts a shared child, with pauses.
        options.reconnect = !self.is_child() || (!shared && self.common.options.restart);
        options.on_elicit = options.on_elicit.map(|hook| self.signing(hook));
        options.on_sample = options.on_sample.map(|hook| self.signing(hook));
        options.on_log = self.common.options.on_log.clone();
        options.on_wire = self.tracer(|(direction, text)| match direction {
            client::Direction::Sent => (Direction::Sent, text),
            client::Direction::Received => (Direction::Received, text),
            client::Direction::Skipped => (Direction::Noise, text),
        });
        let connector: Arc<dyn Connector> = match config.target.clone() {
            Target::Command { command, env, cwd, inherit_env } => {
                let on_stderr = self.tracer(|line| (Direction::Stderr, line));
                Arc::new(Command { command, env, cwd, inherit_env, on_stderr })
            }
            #[cfg(feature = "http")]
            Target::Url { url, sse, headers, options: mut remote } => {
                // The user's own login is not for a gateway to hand to each of its callers.
                let has_own_auth = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
                if cfg!(feature = "auth") && shared && !has_own_auth {
                    remote.entry("auth").or_insert(serde_json::json!({"oauth": {}}));
                }
                let transport = if sse { "sse" } else { "auto" };
                let remote = json::Object::from(Json::of(&remote).as_str(), &[]).text("transport", transport);
                Arc::new(remote.text("url", &url).value("headers", &headers).end().read::<crate::transport::Remote>()?)
            }
            #[cfg(not(feature = "http"))]
            Target::Url { .. } => return Err(Error::invalid("a remote server needs a build with the `http` feature")),
        };
        Ok(Client::new(connector, options))
    }

    /// One callback answers all the servers, and the user must be shown which one asks. A server cannot name another.
    fn signing(&self, hook: Hook) -> Hook {
        if self.prefix.is_none() {
            return hook;
        }
        let name = Json::from(serde_json::json!({"_meta": {"ferrule/server": self.name}}));
        Hook::new(move |params: Json| hook.call(json::merge(params.as_str(), name.as_str())))
    }

    fn tracer<T>(&self, read: fn(T) -> (Direction, String)) -> Option<Observer<T>>
    where
        T: 'static,
    {
        let (on_traffic, server) = (self.common.options.on_traffic.clone()?, self.name.clone());
        Some(Observer::new(move |seen| {
            let (direction, text) = read(seen);
            on_traffic.tell(Traffic { server: server.clone(), direction, text });
        }))
    }

    /// Whether it may have been told, in a legacy handshake, that nobody answers questions.
    pub fn cannot_relay(&self) -> bool {
        let (client, relays) = {
            let now = self.now.borrow();
            (now.client.clone(), now.relays)
        };
        let is_modern = |client: Client| Info::of(&client).protocol_version.is_some_and(Revision::is_modern);
        let has_callback = self.common.options.client.on_elicit.is_some();
        self.config().is_some() && !relays && !has_callback && client.is_some_and(|client| !is_modern(client))
    }
}
