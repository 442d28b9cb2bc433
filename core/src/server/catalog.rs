//! The entries of a server, and their lists, which are serialised once for each change.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::entry::{Kind, Registered};
use super::{Core, ServerOptions};
use crate::protocol::template::{Found, Prefixes, Template};
use crate::protocol::types::ListKind;
use crate::protocol::{Principal, Revision, TASKS_EXTENSION, downgrade};
use crate::wire::json::{self, Json};
use crate::{Error, Result};

/// Entries in the order of their adding, each with a number that rises in that order. A cursor is such a number, so
/// that a change between two pages neither skips nor repeats an entry.
type Table = IndexMap<String, (u64, Arc<Registered>), foldhash::fast::RandomState>;

#[derive(Default)]
pub(super) struct Catalog {
    lists: [Table; 4],
    completion: Table,
    methods: Table,
    middleware: Table,
    routes: Table,
    serial: u64,
    /// Made on the first read after a change.
    prefixes: OnceLock<Prefixes>,
    pages: Mutex<HashMap<(ListKind, Revision, usize), Arc<str>>>,
}

impl Catalog {
    fn table(&mut self, kind: Kind, list: Option<ListKind>) -> &mut Table {
        self.pages.get_mut().retain(|(cached, ..), _| Some(*cached) != list);
        if list == Some(ListKind::Templates) {
            self.prefixes.take();
        }
        match (list, kind) {
            (Some(list), _) => &mut self.lists[list as usize],
            (_, Kind::Completion) => &mut self.completion,
            (_, Kind::Middleware) => &mut self.middleware,
            (_, Kind::Route) => &mut self.routes,
            _ => &mut self.methods,
        }
    }

    /// Returns the entry that it replaced, to be dropped outside the lock.
    pub fn add(&mut self, mut entry: Registered) -> Result<Option<Arc<Registered>>> {
        self.serial += 1;
        let (serial, table) = (self.serial, self.table(entry.options.kind, entry.list));
        match table.get_mut(&entry.name) {
            Some((_, old)) if entry.options.replace => {
                entry.counters = old.counters.clone();
                Ok(Some(std::mem::replace(old, Arc::new(entry))))
            }
            Some(_) => Err(Error::invalid(format!(
                "{:?} is already registered; remove it first, or use another name",
                entry.name
            ))),
            None => {
                table.insert(entry.name.clone(), (serial, Arc::new(entry)));
                Ok(None)
            }
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) -> Option<Arc<Registered>> {
        let list = match kind {
            Kind::Tool => Some(ListKind::Tools),
            Kind::Prompt => Some(ListKind::Prompts),
            Kind::Resource if self.get(ListKind::Templates, name).is_some() => Some(ListKind::Templates),
            Kind::Resource => Some(ListKind::Resources),
            _ => None,
        };
        let name = if kind == Kind::Completion { "completion" } else { name };
        self.table(kind, list).shift_remove(name).map(|(_, entry)| entry)
    }

    pub fn get(&self, list: ListKind, name: &str) -> Option<&Arc<Registered>> {
        self.lists[list as usize].get(name).map(|(_, entry)| entry)
    }

    pub fn entries(&self, list: ListKind) -> impl Iterator<Item = &Arc<Registered>> {
        self.lists[list as usize].values().map(|(_, entry)| entry)
    }

    pub fn method(&self, name: &str) -> Option<Arc<Registered>> {
        self.methods.get(name).map(|(_, entry)| entry.clone())
    }

    #[cfg(feature = "http")]
    pub fn route(&self, path: &str) -> Option<Arc<Registered>> {
        self.routes.get(path).map(|(_, entry)| entry.clone())
    }

    pub fn completion(&self) -> Option<Arc<Registered>> {
        self.completion.first().map(|(_, (_, entry))| entry.clone())
    }

    /// The first middleware for `method` that comes after the one numbered `after`, and its own number.
    pub fn middleware(&self, method: &str, after: u64) -> Option<(u64, Arc<Registered>)> {
        let applies = |entry: &Registered| {
            let [methods] = json::pick(entry.definition.as_str(), ["methods"]);
            methods.is_none_or(|methods| {
                json::elements(methods).any(|one| json::string(one).is_some_and(|one| one == method))
            })
        };
        self.middleware.values().find(|(serial, entry)| *serial > after && applies(entry)).cloned()
    }

    /// The resource or template that serves `uri`, with the template's variables.
    pub fn resource(&self, uri: &str) -> Option<(Arc<Registered>, Found)> {
        if let Some(entry) = self.get(ListKind::Resources, uri) {
            return Some((entry.clone(), Found { values: Json::empty_object(), escapes: false }));
        }
        let templates = &self.lists[ListKind::Templates as usize];
        let prefixes = self.prefixes.get_or_init(|| {
            Prefixes::new(
                self.entries(ListKind::Templates).map(|entry| entry.template.as_ref().map_or("", Template::prefix)),
            )
        });
        let mut candidates = prefixes.of(uri);
        candidates.sort_unstable_by_key(|place| (templates[*place].1.options.unlisted, *place));
        let mut candidates = candidates.into_iter().map(|place| &templates[place].1);
        candidates.find_map(|entry| entry.template.as_ref()?.read(uri).map(|found| (entry.clone(), found)))
    }

    /// The members of one page of a list.
    pub fn page(
        &self,
        list: ListKind,
        revision: Revision,
        cursor: Option<&str>,
        principal: Option<&Principal>,
        options: &ServerOptions,
    ) -> Result<Arc<str>> {
        let table = &self.lists[list as usize];
        let from =
            cursor.map_or(Some(0), |cursor| json::string(cursor)?.parse().ok().filter(|from| *from <= self.serial));
        let from = from.ok_or_else(|| Error::invalid_params("Invalid cursor; list again from the start"))?;
        let start = table.partition_point(|_, (serial, _)| *serial < from);
        if let Some(page) = self.pages.lock().get(&(list, revision, start)) {
            return Ok(page.clone());
        }
        let size = options.page_size.map_or(usize::MAX, usize::from);
        let mut visible =
            table[start..].values().filter(|(_, entry)| !entry.options.unlisted && entry.allows(principal));
        let entries = json::array(visible.by_ref().take(size).map(|(_, entry)| match list {
            ListKind::Tools => downgrade::tool(entry.definition.as_str(), revision),
            _ => entry.definition.as_str().into(),
        }));
        let mut page = format!("\"{}\":{entries}", list.member());
        if let Some((next, _)) = visible.next() {
            page += &format!(",\"nextCursor\":\"{next}\"");
        }
        let scoped = table.values().any(|(_, entry)| !entry.options.scopes.is_empty());
        if revision.is_modern() {
            page.extend([",", &options.list_cache.members(scoped)]);
        }
        let page = Arc::<str>::from(page);
        // Only pages that a walk from the start reaches are kept, so that made-up cursors cannot fill the cache.
        if !scoped && start.is_multiple_of(size) {
            self.pages.lock().insert((list, revision, start), page.clone());
        }
        Ok(page)
    }
}

impl Core {
    /// All three lists are offered even when empty: entries can come later, and a legacy client asks only once.
    pub(super) fn capabilities(&self, revision: Revision) -> Json {
        let catalog = self.catalog.read();
        let added = self.options.capabilities.as_ref().map_or("{}", Json::as_str);
        let completes = catalog.completion().is_some()
            || catalog.lists.iter().flatten().any(|(_, (_, entry))| entry.completion.is_some());
        let tasks = revision.is_modern() && catalog.entries(ListKind::Tools).any(|tool| tool.options.task.is_some());
        let mut all = serde_json::json!({
            "tools": { "listChanged": true },
            "resources": { "subscribe": true, "listChanged": true },
            "prompts": { "listChanged": true },
            "logging": {},
        });
        if completes && revision > Revision::V2024_11_05 {
            all["completions"] = serde_json::json!({});
        }
        if tasks {
            all["extensions"] = serde_json::json!({ TASKS_EXTENSION: {} });
        }
        json::merge(Json::from(all).as_str(), added)
    }
}
