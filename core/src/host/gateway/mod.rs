//! Mounts a host in a server. `lists` and `subscriptions` keep the server in step with it, and `forward` runs the calls.
//!
//! Translating between eras needs no code here. The server speaks each caller's revision, and each client its server's.

mod forward;
mod lists;
mod subscriptions;

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Deserialize;

use super::connect::Info;
use super::upstream::Source;
use super::{Host, HostOptions, Scope, State, names};
use crate::client::Client;
use crate::server::{Core, Server, ServerOptions};
use crate::{Result, runtime};
use lists::Lists;
use subscriptions::Subscriptions;

/// How long a mount waits for one more server, once some are up. Those that come later are announced as changes.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MountOptions {
    /// Shows each tool and prompt as `<prefix>__<name>`.
    pub prefix: Option<String>,
}

impl Server {
    /// Offers all that the host's servers do, until the host is closed. It starts them, the lazy ones too.
    pub async fn mount_host(&self, host: &Host, options: MountOptions) -> Result<()> {
        host.start_relaying().await?;
        attach(self, host, options);
        Ok(())
    }

    /// Offers all that the client's server does. A legacy server can ask callers questions only if the client has
    /// declared that capability.
    pub async fn mount_client(&self, client: &Client, options: MountOptions) -> Result<()> {
        client.connect().await?;
        let host_options = HostOptions { on_log: self.options().on_log.clone(), ..HostOptions::default() };
        let host = Host::empty(Scope::default(), host_options)?;
        let server =
            host.insert(options.prefix.clone().unwrap_or("mounted".into()), true, Source::Client(client.clone()))?;
        server.settle().await;
        server.status().error.map_or(Ok(()), Err)?;
        self.mount_host(&host, options).await
    }
}

impl Host {
    /// A new server with this host mounted in it. Unless `options` has instructions, it has those of the servers.
    pub async fn gateway(&self, mut options: ServerOptions) -> Result<Server> {
        self.start_relaying().await?;
        let told = self.servers().into_iter().filter_map(|server| {
            let client = server.now.borrow().client.clone()?;
            let text = Info::of(&client).instructions?;
            Some(server.prefix.as_ref().map_or(text.clone(), |prefix| format!("For the tools {prefix}__*:\n{text}")))
        });
        let told = told.collect::<Vec<_>>().join("\n\n");
        options.instructions = options.instructions.or(Some(told).filter(|text| !text.is_empty()));
        let server = Server::with_options(options)?;
        attach(&server, self, MountOptions::default());
        Ok(server)
    }

    async fn start_relaying(&self) -> Result<()> {
        self.check_open()?;
        self.0.common.relays.store(true, Ordering::Relaxed);
        let mut changes = self.0.common.changes.subscribe();
        let servers = self.servers();
        for server in &servers {
            if server.cannot_relay() {
                server.begin_again();
            }
            server.begin();
        }
        let count = |state| servers.iter().filter(|server| server.state() == state).count();
        while let starting @ 1.. = count(State::Starting) + count(State::Idle) {
            let one_more = async {
                while count(State::Starting) + count(State::Idle) >= starting && changes.changed().await.is_ok() {}
            };
            if count(State::Ready) == 0 {
                one_more.await;
            } else if runtime::timeout(STRAGGLER_PATIENCE, one_more).await.is_none() {
                break;
            }
        }
        self.check_open()
    }
}

/// The server, held weakly: once its owner drops it, the mount lets go of the host.
#[derive(Clone)]
struct Front(Weak<Core>);

impl Front {
    fn server(&self) -> Option<Server> {
        self.0.upgrade().map(|core| Server { core })
    }
}

fn attach(server: &Server, host: &Host, options: MountOptions) {
    let (front, common) = (Front(Arc::downgrade(&server.core)), host.0.common.clone());
    let (mut changes, (_, mut listeners)) = (common.changes.subscribe(), server.subscriptions());
    let lists = Lists::new(front.clone(), host.clone(), options.prefix.as_deref().map(names::prefix));
    let mut subscriptions = Subscriptions::new(front, host.clone());
    lists.update();
    listeners.mark_changed();
    runtime::spawn(async move {
        let follow = async {
            loop {
                tokio::select! {
                    _ = changes.changed() => lists.update()?,
                    // This fails once the server is dropped.
                    changed = listeners.changed() => changed.ok().and_then(|()| subscriptions.update())?,
                }
            }
        };
        let _: Result<Option<()>> = common.until_closed(follow).await;
        lists.withdraw();
    });
}
