//! A host, for a binding, and the mounting of hosts and clients in a server.

use super::event::{self, Started, arguments};
use super::{Client, Lane, Object, Operation, Server, unknown};
use crate::client::CallOptions;
use crate::host::Api;
use crate::protocol::types::{Filter, ListKind, Notification};
use crate::{Error, ErrorKind, Json, Observer, Result, runtime};

#[derive(Clone)]
pub struct Host {
    host: crate::host::Host,
}

impl Host {
    pub fn new(options: &str, lanes: Vec<Lane>) -> Result<Self> {
        crate::host::Host::new(event::read(options, &lanes)?).map(|host| Self { host })
    }

    /// The `call_tool` operation, without JSON around its parts. `arguments` and `options` may be empty.
    pub fn call_tool(&self, name: &str, arguments: &str, options: &str, lane: &Lane, op: u64) -> Operation {
        let options = match options {
            "" | "{}" => Ok(CallOptions::default()),
            _ => event::read(options, std::slice::from_ref(lane)),
        };
        let arguments = if arguments.is_empty() { Ok(Json::empty_object()) } else { Json::parse(arguments) };
        let (host, name) = (self.host.clone(), name.to_owned());
        event::operate(lane, op, async move { host.call_tool(&name, arguments?, options?).await })
    }
}

impl Object for Host {
    fn command(&self, name: &str, _: &str) -> Result<Json> {
        match name {
            "status" => Ok(Json::of(&self.host.status())),
            "abort" => {
                self.abort();
                Ok(Json::null())
            }
            _ => Err(unknown(name)),
        }
    }

    fn abort(&self) {
        self.host.abort();
    }

    fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Operation {
        let host = self.host.clone();
        event::named(name, args, lane, op, async move |Started { name, args, lanes }| match name.as_str() {
            "start" => host.start().await.map(|status| Json::of(&status)),
            "call_tool" => {
                arguments!(&args, &lanes, { name: String, arguments: Option<Json>, #[serde(default)] options: CallOptions });
                host.call_tool(&name, arguments.unwrap_or_else(Json::empty_object), options).await
            }
            "request" => {
                arguments!(&args, &lanes, { method: String, params: Option<Json>, #[serde(default)] options: CallOptions });
                host.request(&method, params.unwrap_or_else(Json::empty_object), options).await
            }
            "list" => {
                arguments!(&args, &lanes, { kind: ListKind, #[serde(default)] options: CallOptions });
                let late = || Err(Error::new(ErrorKind::Timeout, "the timeout passed while servers were starting"));
                runtime::timeout(options.timeout.unwrap_or(crate::seconds::FOREVER), host.list(kind))
                    .await
                    .unwrap_or_else(late)
            }
            "listen" => {
                arguments!(&args, &lanes, { filter: Filter, on_event: Observer<Notification> });
                host.listen(filter, on_event).await.map(|()| Json::null())
            }
            "add_server" => {
                arguments!(&args, &lanes, { name: String, config: serde_json::Value });
                host.add_entry(&name, &config).await.map(|status| Json::of(&status))
            }
            "remove_server" => {
                arguments!(&args, &lanes, { name: String });
                host.remove_server(&name).await.map(|()| Json::null())
            }
            "restart_server" => {
                arguments!(&args, &lanes, { name: String });
                host.restart_server(&name).await.map(|status| Json::of(&status))
            }
            "tools_for" => {
                arguments!(&args, &lanes, { api: Api, search: Option<bool> });
                host.tools_for(api, search).await.map(|tools| Json::of(&tools))
            }
            "run_tool_calls" => {
                arguments!(&args, &lanes, { api: Api, message: Json, #[serde(default)] options: CallOptions });
                host.run_tool_calls(api, message, options).await.map(|messages| Json::of(&messages))
            }
            "close" => {
                host.close().await;
                Ok(Json::null())
            }
            _ => Err(unknown(&name)),
        })
    }
}

impl Server {
    pub fn mount_host(&self, host: &Host, options: &str, lane: &Lane, op: u64) -> Operation {
        let (server, host, options) = (self.server.clone(), host.host.clone(), event::read(options, &[]));
        event::operate(lane, op, async move { server.mount_host(&host, options?).await.map(|()| Json::null()) })
    }

    pub fn mount_client(&self, client: &Client, options: &str, lane: &Lane, op: u64) -> Operation {
        let (server, client, options) = (self.server.clone(), client.client.clone(), event::read(options, &[]));
        event::operate(lane, op, async move { server.mount_client(&client, options?).await.map(|()| Json::null()) })
    }
}
