//! Keeps the entries of a server the same as those of the host that is mounted in it.

use std::sync::Arc;

use futures_util::future::join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Front;
use super::forward::Forward;
use crate::host::catalog::with_text;
use crate::host::lists::Version;
use crate::host::{Host, names, search};
use crate::protocol::types::ListKind;
use crate::server::{Call, Completer, Entry, Kind, Reply, Server};
use crate::wire::json::Object;
use crate::{Json, Result, runtime};

/// Catches reads of what no server lists, such as the target of a resource link.
const ANY_URI: &str = "{+forwarded_uri}";

pub(super) struct Lists {
    front: Front,
    host: Host,
    prefix: Option<String>,
    /// Of several mounts in one server, the first has it.
    has_fallback: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    versions: [Option<Version>; 4],
    offers: [Offers; 4],
    /// The name of the middleware that asks mute servers again, once there is such a server.
    refresher: Option<String>,
}

/// By the host's name.
type Offers = IndexMap<String, Offer>;

struct Offer {
    /// As the host has it.
    definition: Json,
    /// Its name in the server, if the server took it.
    taken_as: Option<String>,
}

fn kind_of(list: ListKind) -> Kind {
    match list {
        ListKind::Tools => Kind::Tool,
        ListKind::Prompts => Kind::Prompt,
        ListKind::Resources | ListKind::Templates => Kind::Resource,
    }
}

/// Takes the entries out, the last first, so that the server's table does not close each gap in turn.
fn remove(server: &Server, list: ListKind, offers: impl DoubleEndedIterator<Item = Offer>) {
    offers.rev().filter_map(|offer| offer.taken_as).for_each(|name| _ = server.remove(kind_of(list), &name));
}

impl Lists {
    pub fn new(front: Front, host: Host, prefix: Option<String>) -> Arc<Self> {
        let fallback = Entry::new(Kind::Resource, Object::new().text("uriTemplate", ANY_URI).end());
        let (fallback, forward) = (Entry { forwarded: true, unlisted: true, ..fallback }, Forward::new(&host, ""));
        let has_fallback = front.server().is_some_and(|server| server.add(fallback, forward).is_ok());
        Arc::new(Self { front, host, prefix, has_fallback, state: Mutex::default() })
    }

    /// `None` once the server is gone or the host is closed.
    pub fn update(self: &Arc<Self>) -> Option<()> {
        let (server, state) = (self.front.server()?, &mut *self.state.lock());
        self.host.check_open().ok()?;
        for list in ListKind::ALL {
            // Taken before the list is read, so that a change in between is seen next time.
            let (now, before) = (self.host.version(list), state.versions[list as usize].take());
            if before.as_ref() != Some(&now) {
                self.update_list(&server, list, &before.unwrap_or_default(), &now, &mut state.offers[list as usize]);
            }
            state.versions[list as usize] = Some(now);
        }
        let is_mute = |list| self.host.servers().iter().any(|upstream| upstream.is_mute(list));
        if state.refresher.is_none() && ListKind::ALL.into_iter().any(is_mute) {
            state.refresher = self.add_refresher(&server).ok();
        }
        Some(())
    }

    /// Takes all that was added out of the server.
    pub fn withdraw(&self) {
        let Some(server) = self.front.server() else { return };
        let state = std::mem::take(&mut *self.state.lock());
        for (list, offers) in ListKind::ALL.into_iter().zip(state.offers) {
            remove(&server, list, offers.into_values());
        }
        state.refresher.inspect(|name| _ = server.remove(Kind::Middleware, name));
        if self.has_fallback {
            server.remove(Kind::Resource, ANY_URI);
        }
    }

    fn update_list(&self, server: &Server, list: ListKind, before: &Version, now: &Version, offers: &mut Offers) {
        let (searching, listed);
        // What should be there, and the names that must go unless they are among that.
        let (wanted, doubted): (IndexMap<&str, &Json>, Vec<String>) = match list {
            ListKind::Tools if self.host.0.common.options.search => {
                searching = self.host.search_tools().map(Json::from);
                ([search::SEARCH, search::CALL].into_iter().zip(&searching).collect(), Vec::new())
            }
            ListKind::Tools | ListKind::Prompts => (
                now.beyond(before).map(|item| (&*item.shown, &item.definition)).collect(),
                before.beyond(now).map(|item| item.shown.clone()).collect(),
            ),
            // How one server's URI is shown depends on whether another has it too.
            ListKind::Resources | ListKind::Templates => {
                listed = self.host.listed(list);
                (listed.iter().map(|it| (it.key(), it.definition())).collect(), offers.keys().cloned().collect())
            }
        };
        let gone = doubted.iter().filter(|name| !wanted.contains_key(&***name));
        remove(server, list, gone.filter_map(|name| offers.swap_remove(name)));
        for (name, definition) in wanted {
            let known = offers.get(name);
            if known.is_none_or(|known| known.definition != *definition) {
                let old = known.and_then(|known| known.taken_as.clone());
                let taken_as = self.offer(server, list, name, definition, old.is_some()).or(old);
                offers.insert(name.to_owned(), Offer { definition: definition.clone(), taken_as });
            }
        }
    }

    /// The entry's name in the server, if the server takes it.
    fn offer(&self, server: &Server, list: ListKind, name: &str, definition: &Json, replace: bool) -> Option<String> {
        let (kind, forward) = (kind_of(list), Forward::new(&self.host, name));
        // The gateway waits for a server's task itself, so its callers must not ask for one.
        let mut definition = Object::from(definition.as_str(), &["execution"]).end();
        let mut key = name.to_owned();
        if let Some(prefix) = self.prefix.as_ref().filter(|_| kind != Kind::Resource) {
            key = names::qualified(prefix, name);
            definition = with_text(definition.as_str(), "name", &key);
        }
        let completes = matches!(list, ListKind::Prompts | ListKind::Templates);
        let complete = completes.then(|| Completer(Arc::new(forward.clone())));
        let added = server.add(Entry { replace, complete, forwarded: true, ..Entry::new(kind, definition) }, forward);
        let warn = |error| server.options().on_log.warning(format!("a mounted server's {key:?} is left out: {error}"));
        added.map_err(warn).ok().map(|()| key)
    }

    /// A server answers lists from its own entries, so without this it would never see a mute server's changes.
    fn add_refresher(self: &Arc<Self>, server: &Server) -> Result<String> {
        let name = format!("mounted host {}", crate::random::number());
        let definition = Object::new().text("name", &name).value("methods", &ListKind::ALL.map(ListKind::method));
        let lists = self.clone();
        let refresher = move |call: Call| {
            let lists = lists.clone();
            runtime::run(async move {
                if let Some(list) = ListKind::ALL.into_iter().find(|list| list.method() == call.method()) {
                    let servers = lists.host.servers();
                    join_all(servers.iter().filter(|it| it.is_mute(list)).map(|it| it.settle_list(list))).await;
                    lists.update();
                }
                call.finish(match &call.next(None, 0).await {
                    Ok(result) => Reply::Result(result.as_str()),
                    Err(error) => Reply::Error(error.clone()),
                });
            });
        };
        server.add(Entry::new(Kind::Middleware, definition.end()), refresher).map(|()| name)
    }
}
