//! Mounts a host in a server: keeps the server's catalog and subscriptions in step with the host's.
//!
//! Translating between eras needs no code here. The server speaks each caller's revision, and each client its server's.

mod forward;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use tokio::task::AbortHandle;

use super::catalog::with_text;
use super::connect::Info;
use super::upstream::Source;
use super::{Host, HostOptions, Scope, State, names, search};
use crate::client::Client;
use crate::protocol::types::ListKind;
use crate::server::{Completer, Core, Entry, Kind, Server, ServerOptions};
use crate::wire::json::{self, Object};
use crate::{Json, Observer, Result, runtime};
use forward::Forward;

/// How long a mount waits for one more server, once some are up. Those that come later are announced as changes.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(5);

/// Catches reads of what no server lists, such as the target of a resource link.
const ANY_URI: &str = "{+forwarded_uri}";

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
        Mount::attach(self, host, options);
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
        Mount::attach(&server, self, MountOptions::default());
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

struct Mount {
    server: Weak<Core>,
    host: Host,
    prefix: Option<String>,
    /// For each list, by name in the server: the definition last offered, and whether the server took it.
    offered: [IndexMap<String, (Json, bool)>; 4],
    subscriptions: HashMap<String, Subscription>,
}

struct Subscription(AbortHandle);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Mount {
    fn attach(server: &Server, host: &Host, options: MountOptions) {
        let mut mount = Self {
            server: Arc::downgrade(&server.core),
            host: host.clone(),
            prefix: options.prefix.as_deref().map(names::prefix),
            offered: Default::default(),
            subscriptions: HashMap::new(),
        };
        let (mut changes, (_, mut listeners)) = (host.0.common.changes.subscribe(), server.subscriptions());
        let fallback = Entry::new(Kind::Resource, Object::new().text("uriTemplate", ANY_URI).end());
        // Of several mounts the first has it.
        let has_fallback = server.add(Entry { forwarded: true, unlisted: true, ..fallback }, mount.forward("")).is_ok();
        mount.update_lists();
        listeners.mark_changed();
        runtime::spawn(async move {
            let common = mount.host.0.common.clone();
            let follow = async {
                loop {
                    tokio::select! {
                        _ = changes.changed() => mount.update_lists()?,
                        // This fails once the server is dropped, which lets go of the host.
                        changed = listeners.changed() => changed.ok()?,
                    };
                    mount.update_subscriptions()?;
                }
            };
            let _: Result<Option<()>> = common.until_closed(follow).await;
            mount.update_lists();
            mount.server().filter(|_| has_fallback).map(|server| server.remove(Kind::Resource, ANY_URI))
        });
    }

    fn server(&self) -> Option<Server> {
        self.server.upgrade().map(|core| Server { core })
    }

    fn forward(&self, name: &str) -> Forward {
        Forward { host: self.host.clone(), name: name.into() }
    }

    /// The host's names and definitions.
    fn wanted(&self, kind: ListKind) -> Vec<(String, Json)> {
        match kind {
            _ if self.host.0.common.is_closed() => Vec::new(),
            ListKind::Tools if self.host.0.common.options.search => [search::SEARCH, search::CALL]
                .map(String::from)
                .into_iter()
                .zip(self.host.search_tools().map(Json::from))
                .collect(),
            _ => self.host.listed(kind).into_iter().map(|it| (it.key, it.definition)).collect(),
        }
    }

    fn update_lists(&mut self) -> Option<()> {
        let server = self.server()?;
        for list in ListKind::ALL {
            let kind = match list {
                ListKind::Tools => Kind::Tool,
                ListKind::Prompts => Kind::Prompt,
                ListKind::Resources | ListKind::Templates => Kind::Resource,
            };
            let mut before = std::mem::take(&mut self.offered[list as usize]);
            for (name, definition) in self.wanted(list) {
                let (key, definition) = self.as_served(kind, &name, definition);
                let is_taken = match before.swap_remove(&key) {
                    Some((known, is_taken)) if known == definition => is_taken,
                    known => {
                        let replace = known.is_some_and(|(_, is_taken)| is_taken);
                        let completes = matches!(list, ListKind::Prompts | ListKind::Templates);
                        let complete = completes.then(|| Completer(Arc::new(self.forward(&name))));
                        let entry =
                            Entry { replace, complete, forwarded: true, ..Entry::new(kind, definition.clone()) };
                        let added = server.add(entry, self.forward(&name));
                        if let Err(error) = &added {
                            server.options().on_log.warning(format!("a mounted server's {key:?} is left out: {error}"));
                        }
                        added.is_ok() || replace
                    }
                };
                self.offered[list as usize].insert(key, (definition, is_taken));
            }
            for (key, _) in before.into_iter().filter(|(_, (_, is_taken))| *is_taken) {
                server.remove(kind, &key);
            }
        }
        Some(())
    }

    fn as_served(&self, kind: Kind, name: &str, definition: Json) -> (String, Json) {
        // The gateway waits for a server's task itself, so its callers must not ask for one.
        let definition = match json::member(definition.as_str(), "execution") {
            Some(_) => Object::from(definition.as_str(), &["execution"]).end(),
            None => definition,
        };
        match self.prefix.as_ref().filter(|_| kind != Kind::Resource).map(|prefix| names::qualified(prefix, name)) {
            Some(key) => (key.clone(), with_text(definition.as_str(), "name", &key)),
            None => (name.to_owned(), definition),
        }
    }

    fn update_subscriptions(&mut self) -> Option<()> {
        let wanted: BTreeSet<_> = self.server()?.subscriptions().0;
        self.subscriptions.retain(|uri, _| wanted.contains(uri));
        for uri in wanted {
            self.subscriptions.entry(uri).or_insert_with_key(|uri| {
                let (server, host, uri) = (self.server.clone(), self.host.clone(), uri.clone());
                let task = runtime::spawn(async move {
                    let mut changes = host.0.common.changes.subscribe();
                    // The resource may be the server's own, or belong to one that is not up yet.
                    let (upstream, own) = loop {
                        match host.locate(&uri).await {
                            Ok(found) => break found,
                            Err(_) => changes.changed().await.ok()?,
                        }
                    };
                    let updated = Observer::new(move |_| {
                        server.upgrade().into_iter().for_each(|core| Server { core }.notify_resource_updated(&uri));
                    });
                    upstream.follow(&own, Arc::default(), updated).await;
                    Some(())
                });
                Subscription(task.abort_handle())
            });
        }
        Some(())
    }
}
