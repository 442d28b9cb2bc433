//! The host's own lists, each joined from those of its servers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::catalog::{Item, Items, key_of, with_text};
use super::upstream::Upstream;
use super::{Action, Host};
use crate::protocol::types::ListKind;
use crate::wire::json::{self, Object};
use crate::{Json, Result};

/// An entry of one of them.
pub(super) struct Listed {
    pub server: Arc<Upstream>,
    pub item: Arc<Item>,
    /// The URI and the definition of a resource that several servers have.
    qualified: Option<(String, Json)>,
}

impl Listed {
    pub fn key(&self) -> &str {
        self.qualified.as_ref().map_or(&self.item.shown, |(key, _)| key)
    }

    pub fn definition(&self) -> &Json {
        self.qualified.as_ref().map_or(&self.item.definition, |(_, definition)| definition)
    }
}

/// Two are equal only if the list is the same, and comparing them looks at no entry.
#[derive(Default)]
pub(super) struct Version(Vec<Arc<Items>>);

impl Version {
    /// The entries of those servers whose part is not the same in `other`.
    pub fn beyond(&self, other: &Self) -> impl Iterator<Item = &Arc<Item>> {
        let same: HashSet<_> = other.0.iter().map(Arc::as_ptr).collect();
        self.0.iter().filter(move |part| !same.contains(&Arc::as_ptr(part))).flat_map(|part| allowed(part))
    }
}

fn allowed(items: &Items) -> impl Iterator<Item = &Arc<Item>> {
    items.values().filter(|item| item.action != Action::Deny)
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Arc::as_ptr).eq(other.0.iter().map(Arc::as_ptr))
    }
}

impl Host {
    /// One list of all the servers. Lazy ones are started for it, and failed ones add nothing.
    pub async fn list(&self, kind: ListKind) -> Result<Json> {
        self.gather(kind).await?;
        let definitions = match kind == ListKind::Tools && self.0.common.options.search {
            true => json::array(self.search_tools().map(Json::from)),
            false => json::array(self.listed(kind).iter().map(Listed::definition)),
        };
        Ok(Object::new().raw(kind.member(), definitions.as_str()).end())
    }

    /// Waits until every server has given this list, or has failed.
    pub(super) async fn gather(&self, kind: ListKind) -> Result<()> {
        self.check_open()?;
        join_all(self.servers().iter().map(|server| server.settle_list(kind))).await;
        self.check_open()
    }

    pub(super) fn version(&self, kind: ListKind) -> Version {
        Version(self.servers().iter().filter_map(|server| server.offered(kind)).filter(|it| !it.is_empty()).collect())
    }

    pub(super) fn listed(&self, kind: ListKind) -> Vec<Listed> {
        let mut all = Vec::new();
        for server in self.servers() {
            let Some(items) = server.offered(kind) else { continue };
            all.extend(allowed(&items).map(|item| Listed {
                server: server.clone(),
                item: item.clone(),
                qualified: None,
            }));
        }
        // Names have their server's prefix, so only a URI can be listed twice.
        if matches!(kind, ListKind::Resources | ListKind::Templates) {
            let mut holders = HashMap::<_, usize>::new();
            all.iter().for_each(|it| *holders.entry(it.item.shown.clone()).or_default() += 1);
            for entry in all.iter_mut().filter(|it| holders[&it.item.shown] > 1) {
                let uri = entry.server.qualified_uri(&entry.item.shown);
                let definition = with_text(entry.item.definition.as_str(), key_of(kind), &uri);
                entry.qualified = Some((uri, definition));
            }
        }
        all
    }
}
