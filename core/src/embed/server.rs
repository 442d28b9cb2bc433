//! A server, for a binding.

use std::sync::Arc;
use std::time::Duration;

use super::event::{self, Started, arguments};
use super::{Call, Event, Lane, Object, Operation, unknown};
use crate::hook::Reference;
use crate::server::{Entry, Handler, Kind};
use crate::wire::json::{self, Json};
use crate::{Error, Result, runtime, seconds};

#[derive(Clone)]
pub struct Server {
    pub(super) server: crate::Server,
    lanes: Arc<[Lane]>,
}

/// A handler in the host's table.
struct Queued {
    lane: Lane,
    key: u64,
}

impl Handler for Queued {
    fn start(&self, call: Call) {
        self.lane.push_call(Event::Call { key: self.key, call });
    }

    fn cancelled(&self, call: u64) {
        if self.lane.is_polled() {
            self.lane.push(Event::Cancelled { call });
        }
    }

    fn waiting(&self, waiting: bool) {
        self.lane.excuse(waiting);
    }
}

impl Server {
    pub fn new(options: &str, lanes: Vec<Lane>) -> Result<Self> {
        Ok(Self { server: crate::Server::with_options(event::read(options, &lanes)?)?, lanes: lanes.into() })
    }

    pub fn max_message_size(&self) -> usize {
        self.server.options().max_message_size
    }

    fn add(&self, args: &str) -> Result<()> {
        let args = json::checked(args)?;
        let handler: Reference = event::read(
            json::member(&args, "handler").ok_or_else(|| Error::invalid("an entry needs a handler"))?,
            &[],
        )?;
        let entry: Entry = event::read(json::Object::from(&args, &["handler"]).end().as_str(), &self.lanes)?;
        self.server.add(entry, Queued { lane: event::lane_of(&self.lanes, handler)?, key: handler.key })
    }
}

impl Object for Server {
    fn command(&self, name: &str, args: &str) -> Result<Json> {
        let server = &self.server;
        match name {
            "add" => self.add(args)?,
            "remove" => {
                arguments!(args, &[], { kind: Kind, #[serde(default)] name: String });
                return Ok(Json::of(&server.remove(kind, &name)));
            }
            "notify_resource_updated" => {
                arguments!(args, &[], { uri: String });
                server.notify_resource_updated(&uri);
            }
            "claim_stdio" => server.claim_stdio()?,
            #[cfg(feature = "http")]
            "listen" => return Ok(Json::of(&server.listen(&event::read(args, &[])?)?)),
            #[cfg(not(feature = "http"))]
            "listen" => return Err(Error::invalid("this build has no HTTP; use the full library")),
            "stats" => return Ok(server.stats()),
            "metrics" => return Ok(server.metrics()),
            "prometheus" => return Ok(Json::of(&server.prometheus())),
            _ => return Err(unknown(name)),
        }
        Ok(Json::null())
    }

    fn abort(&self) {
        let server = self.server.clone();
        runtime::run(async move { server.shutdown(Some(Duration::ZERO)).await });
    }

    fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Operation {
        let server = self.server.clone();
        event::named(name, args, lane, op, async move |Started { name, args, .. }| {
            match name.as_str() {
                "serve_stdio" => server.serve_stdio().await?,
                "shutdown" => {
                    arguments!(&args, &[], { #[serde(default, deserialize_with = "seconds::optional")] timeout: Option<Duration> });
                    server.shutdown(timeout).await;
                }
                "stopped" => server.stopped().await,
                _ => return Err(unknown(&name)),
            }
            Ok(Json::null())
        })
    }
}
