//! The server: a catalog of entries, and everything between a message's arrival and its handler.
//!
//! It owns no thread and knows no transport. A transport gives [`Core::receive`] a message and an [`Origin`], on
//! whichever thread read it, and gets every answer through that origin's [`Sink`].

mod admit;
mod ask;
mod call;
mod catalog;
mod dispatch;
mod entry;
mod guards;
mod job;
mod lifecycle;
mod listen;
mod metrics;
mod nested;
mod options;
mod park;
mod replicas;
mod reply;
mod round;
#[doc(hidden)]
pub mod seal;
mod session;
mod tasks;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

pub use self::admit::resource_not_found;
pub use self::call::Call;
pub(crate) use self::entry::Registered;
pub use self::entry::{Completer, Entry, Handler, Kind, TaskStart, TaskSupport};
pub(crate) use self::guards::spend;
#[cfg(feature = "http")]
pub(crate) use self::lifecycle::Duty;
pub(crate) use self::lifecycle::settle;
pub use self::options::{CacheHint, CacheScope, RateLimit, ServerOptions, ShowErrors};
#[cfg(feature = "http")]
pub(crate) use self::replicas::{Note, Replicas};
pub use self::reply::Reply;
#[cfg(feature = "http")]
pub(crate) use self::session::{Carrier, Handshake, Session};
pub(crate) use self::session::{Origin, Sink, serial};
use crate::audit::Audit;
use crate::store::{self, Store};
use crate::wire::envelope::META_SERVER;
use crate::wire::json::{Json, Object};
use crate::{Error, Result};

/// An MCP server. Clones share it, and it can serve any number of clients and transports at once.
#[derive(Clone)]
pub struct Server {
    pub(crate) core: Arc<Core>,
}

pub(crate) struct Core {
    pub options: ServerOptions,
    /// Legacy HTTP sessions, counted by the transport that keeps them.
    pub sessions: AtomicUsize,
    /// What a transport or an interface keeps for each server, made on first use.
    #[cfg(any(feature = "http", feature = "typed"))]
    attachments: Mutex<Vec<Arc<dyn std::any::Any + Send + Sync>>>,
    info: Json,
    /// The `_meta` of a modern result, and all the members that end a complete one.
    result_meta: Json,
    result_tail: String,
    catalog: RwLock<catalog::Catalog>,
    jobs: Mutex<foldhash::HashMap<u64, Arc<job::Job>>>,
    /// Jobs that a handler still holds, ended or not.
    held: AtomicUsize,
    parked: park::Parked,
    /// One reference for each call that waits for a legacy client's answer.
    legacy_waits: Arc<()>,
    tasks: tasks::Tasks,
    listeners: listen::Listeners,
    sealer: OnceLock<seal::Sealer>,
    store: Option<Arc<dyn Store>>,
    replicas: OnceLock<Arc<replicas::Replicas>>,
    audit: Option<Audit>,
    noise: Mutex<guards::Throttle>,
    lifecycle: lifecycle::Lifecycle,
}

impl Core {
    /// Made on first use, so that workers forked from one parent have keys of their own.
    fn sealer(self: &Arc<Self>) -> &seal::Sealer {
        self.sealer.get_or_init(|| match self.replicas().filter(|_| self.options.state_keys.is_empty()) {
            Some(replicas) => seal::Sealer::new(std::slice::from_ref(&replicas.secret)),
            None => seal::Sealer::new(&self.options.state_keys),
        })
    }

    /// `name`, marked as this replica's if there are others.
    fn tag(self: &Arc<Self>, name: String) -> String {
        self.replicas().map(|replicas| replicas.tag(&name)).unwrap_or(name)
    }

    /// This server's one `T`.
    #[cfg(any(feature = "http", feature = "typed"))]
    pub fn attachment<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut attachments = self.attachments.lock();
        if let Some(found) = attachments.iter().find_map(|one| one.clone().downcast().ok()) {
            return Ok(found);
        }
        let made = Arc::new(make()?);
        attachments.push(made.clone());
        Ok(made)
    }

    #[cfg(feature = "http")]
    pub fn find_route(&self, path: &str) -> Option<Arc<Registered>> {
        self.catalog.read().route(path)
    }
}

impl Server {
    /// A server with default options. It starts no thread and opens nothing.
    pub fn new(name: impl Into<String>) -> Self {
        Self::assemble(ServerOptions { name: name.into(), ..ServerOptions::default() }, None, None)
    }

    pub fn with_options(options: ServerOptions) -> Result<Self> {
        if options.versions.is_empty() {
            return Err(Error::invalid("versions must name at least one revision"));
        }
        if options.state_keys.iter().any(|key| key.len() < 16) {
            return Err(Error::invalid("each of state_keys must be a random secret of at least 16 characters"));
        }
        #[cfg(feature = "auth")]
        options.auth.iter().try_for_each(|auth| auth.check(options.public_url.as_deref()))?;
        crate::wire::scan::check_depth(options.max_depth)?;
        let audit =
            options.audit.as_ref().map(|target| Audit::open(target, options.audit_arguments, options.on_log.clone()));
        let store = options.store.as_deref().map(store::open);
        Ok(Self::assemble(options, audit.transpose()?, store.transpose()?))
    }

    fn assemble(options: ServerOptions, audit: Option<Audit>, store: Option<Arc<dyn Store>>) -> Self {
        let brief = || Object::new().text("name", &options.name).text("version", &options.version);
        let info = brief()
            .maybe_text("title", options.title.as_deref())
            .maybe_text("description", options.description.as_deref())
            .maybe_text("websiteUrl", options.website_url.as_deref())
            .maybe_raw("icons", options.icons.as_ref().map(Json::as_str))
            .end();
        // Icons can be large, so only discovery carries the whole identity.
        let result_meta = Object::new().raw(META_SERVER, brief().end().as_str()).end();
        let core = Core {
            sessions: AtomicUsize::new(0),
            #[cfg(any(feature = "http", feature = "typed"))]
            attachments: Mutex::default(),
            info,
            result_tail: format!(r#""resultType":"complete","_meta":{result_meta}"#),
            result_meta,
            catalog: RwLock::default(),
            jobs: Mutex::default(),
            held: AtomicUsize::new(0),
            parked: park::Parked::default(),
            legacy_waits: Arc::default(),
            tasks: tasks::Tasks::default(),
            listeners: listen::Listeners::new(),
            sealer: OnceLock::new(),
            store,
            replicas: OnceLock::new(),
            audit,
            noise: Mutex::default(),
            lifecycle: lifecycle::Lifecycle::default(),
            options,
        };
        Self { core: Arc::new(core) }
    }

    pub fn options(&self) -> &ServerOptions {
        &self.core.options
    }

    /// Adds an entry, at any time. Clients that listen are told.
    pub fn add(&self, entry: Entry, handler: impl Handler + 'static) -> Result<()> {
        let entry = Registered::new(entry, Arc::new(handler), &self.core.options)?;
        let list = entry.list;
        let _replaced = self.core.catalog.write().add(entry)?;
        list.inspect(|list| self.core.list_changed(*list));
        Ok(())
    }

    /// `name` is a resource's URI or template, or a route's path. False if there was no such entry.
    pub fn remove(&self, kind: Kind, name: &str) -> bool {
        let removed = self.core.catalog.write().remove(kind, name);
        removed.as_ref().and_then(|entry| entry.list).inspect(|list| self.core.list_changed(*list));
        removed.is_some()
    }

    /// Tells modern listeners and legacy subscribers that a resource has changed.
    pub fn notify_resource_updated(&self, uri: &str) {
        listen::resource_updated(&self.core, uri);
    }

    /// The resources that somebody listens to, and a receiver that is marked when that set changes.
    pub fn subscriptions(&self) -> (BTreeSet<String>, tokio::sync::watch::Receiver<()>) {
        let changes = self.core.listeners.resources_changed.subscribe();
        (self.core.listeners.resources(), changes)
    }
}
