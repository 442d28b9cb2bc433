//! A client, for a binding.

use std::sync::Arc;

use super::event::{self, Started, arguments};
use super::{Lane, Object, Operation, Server, unknown};
use crate::client::{CallOptions, ClientOptions, Connector};
use crate::protocol::types::{Filter, ListKind, LogLevel, Notification};
use crate::transport::Command;
use crate::wire::json::{self, Json};
use crate::{Error, Observer, Result};

/// The options that say how to reach the server.
const TARGET: &[&str] = &[
    "command",
    "env",
    "cwd",
    "inherit_env",
    "on_stderr",
    "url",
    "transport",
    "headers",
    "auth",
    "proxy",
    "ca_files",
    "cert_file",
    "key_file",
    "http_client",
];

#[derive(Clone)]
pub struct Client {
    pub(super) client: crate::Client,
}

impl Client {
    /// `options` has the target's members beside the client's own.
    pub fn new(options: &str, lanes: Vec<Lane>) -> Result<Self> {
        let options = json::checked(options)?;
        let target = json::members(&options).filter(|(name, _)| TARGET.contains(&&**name));
        let target = target.fold(json::Object::new(), |target, (name, value)| target.raw(&name, value)).end();
        let target = target.as_str();
        let connector: Arc<dyn Connector> = match json::pick(target, ["command", "url"]) {
            [Some(_), None] => Arc::new(event::read::<Command>(target, &lanes)?),
            #[cfg(feature = "http")]
            [None, Some(_)] => Arc::new(event::read::<crate::transport::Remote>(target, &lanes)?),
            #[cfg(not(feature = "http"))]
            [None, Some(_)] => return Err(Error::invalid("this build has no HTTP; use the full library")),
            _ => return Err(Error::invalid("a client's target has either a command or a url")),
        };
        Self::with(connector, json::Object::from(&options, TARGET).end().as_str(), &lanes)
    }

    pub fn in_memory(server: &Server, options: &str, lanes: Vec<Lane>) -> Result<Self> {
        Self::with(server.server.clone(), options, &lanes)
    }

    fn with(connector: impl Connector, options: &str, lanes: &[Lane]) -> Result<Self> {
        let options: ClientOptions = event::read(options, lanes)?;
        crate::wire::scan::check_depth(options.max_depth)?;
        Ok(Self { client: crate::Client::new(connector, options) })
    }

    /// The `call_tool` operation, without JSON around its parts. `arguments` and `options` may be empty.
    pub fn call_tool(&self, name: &str, arguments: &str, options: &str, lane: &Lane, op: u64) -> Operation {
        let options = match options {
            "" | "{}" => Ok(CallOptions::default()),
            _ => event::read(options, std::slice::from_ref(lane)),
        };
        let (client, split, text) = (self.client.clone(), name.len(), [name, arguments].concat());
        event::operate(lane, op, async move { client.call_tool(&text[..split], &text[split..], options?).await })
    }
}

impl Object for Client {
    fn command(&self, name: &str, _: &str) -> Result<Json> {
        match name {
            "info" => Ok(self.client.info()),
            "abort" => {
                self.abort();
                Ok(Json::null())
            }
            _ => Err(unknown(name)),
        }
    }

    fn abort(&self) {
        self.client.abort();
    }

    fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Operation {
        let client = self.client.clone();
        event::named(name, args, lane, op, async move |Started { name, args, lanes }| {
            match name.as_str() {
                "connect" => return client.connect().await,
                "request" => {
                    arguments!(&args, &lanes, { method: String, params: Option<Json>, #[serde(default)] options: CallOptions });
                    return client.request(&method, params.unwrap_or_else(Json::empty_object), options).await;
                }
                "call_tool" => {
                    arguments!(&args, &lanes, { name: String, arguments: Option<Json>, #[serde(default)] options: CallOptions });
                    return client.call_tool(&name, arguments.as_ref().map_or("{}", Json::as_str), options).await;
                }
                "list" => {
                    arguments!(&args, &lanes, { kind: ListKind, #[serde(default)] options: CallOptions });
                    return client.list(kind, options).await;
                }
                "wait_task" => {
                    arguments!(&args, &lanes, { task_id: String, #[serde(default)] options: CallOptions });
                    return client.wait_task(&task_id, options).await;
                }
                "listen" => {
                    arguments!(&args, &lanes, { filter: Filter, on_event: Observer<Notification> });
                    client.listen(filter, on_event).await?;
                }
                "notify" => {
                    arguments!(&args, &lanes, { method: String, params: Option<Json> });
                    client.notify(&method, params.unwrap_or_else(Json::empty_object)).await?;
                }
                "set_log_level" => {
                    arguments!(&args, &lanes, { level: LogLevel });
                    client.set_log_level(level).await?;
                }
                "set_roots" => {
                    arguments!(&args, &lanes, { roots: Json });
                    client.set_roots(roots).await?;
                }
                "close" => client.close().await,
                _ => return Err(unknown(&name)),
            }
            Ok(Json::null())
        })
    }
}
