//! Change notifications. A modern listener and a legacy session are the same thing here: a set of topics and a sink.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::replicas::Note;
use super::round::Incoming;
use super::session::{self, Key, Session, Sink};
use super::{Core, admit, tasks};
use crate::protocol::question;
use crate::protocol::types::{self, Filter, ListKind};
use crate::wire::envelope::META_SUBSCRIPTION;
use crate::wire::json;
use crate::wire::write;
use crate::{Error, Result, code, runtime};

/// Changes to one list within this time of a notification share the next one.
const COALESCE: Duration = Duration::from_millis(10);

/// A notification's method, and the resource or task that it is about.
type Topic = (&'static str, String);

struct Listener {
    sink: Arc<dyn Sink>,
    /// For a modern listener: its request's id, and the session that knows it by that.
    request: Option<(String, std::sync::Weak<Session>)>,
    topics: HashSet<Topic>,
}

#[derive(Default)]
struct Table {
    listeners: HashMap<u64, Listener>,
    topics: HashMap<Topic, HashSet<u64>>,
    /// Modern listeners, plus the resources and tasks that anyone listens to.
    subscriptions: usize,
    modern: usize,
    /// For each list within its quiet time: whether it has changed again.
    quiet: HashMap<&'static str, bool>,
}

pub(super) struct Listeners {
    table: Mutex<Table>,
    /// Marked whenever a resource gains its first listener or loses its last.
    pub resources_changed: watch::Sender<()>,
}

fn list_topics(filter: &Filter) -> impl Iterator<Item = Topic> {
    let methods = [ListKind::Tools, ListKind::Resources, ListKind::Prompts].map(ListKind::changed);
    methods.into_iter().filter(|method| filter.wants(method, "")).map(|method| (method, String::new()))
}

fn subscription_meta(id: &str) -> String {
    format!(r#""_meta":{{"{META_SUBSCRIPTION}":{id}}}"#)
}

impl Listeners {
    pub fn new() -> Self {
        Self { table: Mutex::default(), resources_changed: watch::Sender::new(()) }
    }

    pub fn len(&self) -> usize {
        self.table.lock().modern
    }

    pub fn resources(&self) -> BTreeSet<String> {
        self.table
            .lock()
            .topics
            .keys()
            .filter(|(method, _)| *method == types::RESOURCE_UPDATED)
            .map(|(_, uri)| uri.clone())
            .collect()
    }

    fn set(&self, table: &mut Table, number: u64, topic: Topic, wanted: bool) {
        let Some(listener) = table.listeners.get_mut(&number) else { return };
        if !(if wanted { listener.topics.insert(topic.clone()) } else { listener.topics.remove(&topic) }) {
            return;
        }
        let (weight, is_resource) = (usize::from(!topic.1.is_empty()), topic.0 == types::RESOURCE_UPDATED);
        let members = table.topics.entry(topic.clone()).or_default();
        if wanted {
            table.subscriptions += weight;
            members.insert(number);
        } else {
            table.subscriptions -= weight;
            members.remove(&number);
        }
        if is_resource && members.len() == usize::from(wanted) {
            self.resources_changed.send_replace(());
        }
        if members.is_empty() {
            table.topics.remove(&topic);
        }
    }

    fn remove(&self, number: u64) -> Option<Listener> {
        let table = &mut *self.table.lock();
        for topic in table.listeners.get(&number)?.topics.clone() {
            self.set(table, number, topic, false);
        }
        let listener = table.listeners.remove(&number)?;
        let weight = usize::from(listener.request.is_some());
        (table.modern, table.subscriptions) = (table.modern - weight, table.subscriptions - weight);
        if table.listeners.is_empty() {
            runtime::memory::emptied(table.listeners.capacity());
            *table = Table { quiet: std::mem::take(&mut table.quiet), ..Table::default() };
        }
        Some(listener)
    }

    /// The client has stopped listening.
    pub fn cancel(&self, number: u64) {
        self.remove(number).filter(|listener| listener.request.is_some()).inspect(|listener| listener.sink.abandon());
    }

    /// Ends a modern listener from our side, with the response that says so.
    fn close(&self, number: u64) {
        let Some(Listener { sink, request: Some((id, session)), .. }) = self.remove(number) else { return };
        let session = session.upgrade().inspect(|session| _ = session.state.lock().listeners.remove(&Key::of(&id)));
        sink.reply(
            write::result(&id, &format!(r#"{{"resultType":"complete",{}}}"#, subscription_meta(&id))),
            None,
            false,
        );
        // Where there is no stream to close, the specification wants this as well.
        if session.is_some_and(|session| session.outlet.is_some()) {
            sink.send(write::cancelled(id));
        }
    }

    pub fn close_all(&self) {
        let modern: Vec<_> = self
            .table
            .lock()
            .listeners
            .iter()
            .filter(|(_, listener)| listener.request.is_some())
            .map(|(number, _)| *number)
            .collect();
        modern.into_iter().for_each(|number| self.close(number));
    }

    /// Says that everything may have changed, after a time in which news from other replicas could not arrive.
    pub fn publish_everything(&self) {
        list_topics(&Filter::lists()).for_each(|(method, _)| self.publish_here(method, "", ""));
        self.resources().iter().for_each(|uri| self.publish_here(types::RESOURCE_UPDATED, uri, &uri_member(uri)));
    }

    /// Sends a notification with these members to everyone on this replica who listens for it.
    pub fn publish_here(&self, method: &str, subject: &str, members: &str) {
        let methods =
            ListKind::ALL.map(ListKind::changed).into_iter().chain([types::RESOURCE_UPDATED, types::TASK_CHANGED]);
        let Some(method) = { methods }.find(|known| *known == method) else { return };
        let mut start = write::open_request(None, method, members.len());
        start.push_str(members);
        let mut behind = Vec::new();
        // Sent under the lock, so that a listener hears nothing before its acknowledgement or after its end.
        let table = self.table.lock();
        for number in table.topics.get(&(method, subject.to_owned())).into_iter().flatten() {
            let listener = &table.listeners[number];
            let mut message = String::with_capacity(start.len() + 96);
            message.push_str(&start);
            listener.request.as_ref().inspect(|(id, _)| write::push_members(&mut message, &subscription_meta(id)));
            if !listener.sink.send(write::close(message)) && listener.request.is_some() {
                behind.push(*number);
            }
        }
        drop(table);
        // One that has missed something is ended, so that it knows.
        behind.into_iter().for_each(|number| self.close(number));
    }
}

impl Core {
    /// Tells the listeners on every replica.
    pub(super) fn publish(&self, method: &str, subject: &str, members: &str) {
        self.listeners.publish_here(method, subject, members);
        if let Some(replicas) = self.replicas.get() {
            replicas.tell_later(
                None,
                &Note::Changed { method: method.into(), subject: subject.into(), members: members.into() },
            );
        }
    }

    pub(crate) fn set_subscription(&self, session: &Session, uri: String, wanted: bool) -> Result<()> {
        if let Some(number) = enrol(self, session) {
            let table = &mut *self.listeners.table.lock();
            self.check_room_to_listen(table, usize::from(wanted))?;
            self.listeners.set(table, number, (types::RESOURCE_UPDATED, uri), wanted);
        }
        Ok(())
    }

    /// Gives a session what another replica has settled with its client.
    #[cfg(feature = "http")]
    pub(crate) fn restore_session(
        &self,
        session: &Session,
        handshake: session::Handshake,
        log_level: Option<types::LogLevel>,
    ) {
        let mut state = session.state.lock();
        state.handshake.get_or_insert_with(|| Arc::new(handshake));
        state.log_level = log_level;
        drop(state);
        enrol(self, session);
    }

    pub(super) fn list_changed(self: &Arc<Self>, list: ListKind) {
        let method = list.changed();
        let mut table = self.listeners.table.lock();
        if !table.topics.contains_key(&(method, String::new())) && self.replicas.get().is_none() {
            return;
        }
        if let Some(again) = table.quiet.get_mut(method) {
            return *again = true;
        }
        table.quiet.insert(method, false);
        drop(table);
        self.publish(method, "", "");
        let core = self.clone();
        runtime::spawn(async move {
            runtime::sleep(COALESCE).await;
            if core.listeners.table.lock().quiet.remove(method) == Some(true) {
                core.list_changed(list);
            }
        });
    }

    fn check_room_to_listen(&self, table: &Table, more: usize) -> Result<()> {
        match table.subscriptions + more > self.options.max_subscriptions {
            true => Err(Error::limit("Too many subscriptions", "max_subscriptions", self.options.max_subscriptions)),
            false => Ok(()),
        }
    }

    /// Even the news that a resource has changed is only for those who may read it.
    fn check_may_watch(&self, incoming: &Incoming<'_>, uri: &str) -> Result<()> {
        let found = self.catalog.read().resource(uri);
        found.map_or(Ok(()), |(entry, _)| admit::check_scopes(incoming, &entry))
    }
}

/// `subscriptions/listen`.
pub(super) fn open(core: &Arc<Core>, incoming: &Incoming<'_>) -> Result<()> {
    let (origin, id) = (incoming.origin, incoming.id.unwrap_or_default());
    let filter = json::member(incoming.params.raw, "notifications").unwrap_or("null");
    let mut filter: Filter = serde_json::from_str(filter)
        .map_err(|error| Error::invalid_params(format!("Invalid notifications filter: {error}")))?;
    if !filter.task_ids.is_empty() {
        question::require_tasks(incoming.capabilities())?;
    }
    core.check_room_to_listen(
        &core.listeners.table.lock(),
        1 + filter.task_ids.len() + filter.resource_subscriptions.len(),
    )?;
    let elsewhere = |task| core.replicas().is_some_and(|replicas| replicas.foreign_owner(task).is_some());
    let known: Vec<_> = filter
        .task_ids
        .iter()
        .filter(|task| elsewhere(task) || core.tasks.get(task, origin.subject()).is_some())
        .cloned()
        .collect();
    filter.task_ids = known;
    filter.resource_subscriptions.retain(|uri| !uri.is_empty() && core.check_may_watch(incoming, uri).is_ok());
    let resources = filter.resource_subscriptions.iter().map(|uri| (types::RESOURCE_UPDATED, uri.clone()));
    let tasks = filter.task_ids.iter().map(|task| (types::TASK_CHANGED, tasks::topic(task, origin.subject())));

    let (number, mut session) = (session::serial(), origin.session.state.lock());
    if session.closed || session.listeners.contains_key(&Key::of(id)) {
        return Err(Error::rpc(code::INVALID_REQUEST, "This id belongs to a request that is still in flight"));
    }
    let table = &mut *core.listeners.table.lock();
    let acknowledgement = format!(r#"{{{},"notifications":{}}}"#, subscription_meta(id), crate::Json::of(&filter));
    if !origin.sink.send(write::notification(types::ACKNOWLEDGED, &acknowledgement)) {
        return Err(Error::rpc(
            code::INVALID_REQUEST,
            "Listening needs a client that accepts text/event-stream, and reads it",
        ));
    }
    session.listeners.insert(Key::of(id), number);
    let request = Some((id.to_owned(), Arc::downgrade(&origin.session)));
    table.listeners.insert(number, Listener { sink: origin.sink.clone(), request, topics: HashSet::new() });
    (table.modern, table.subscriptions) = (table.modern + 1, table.subscriptions + 1);
    list_topics(&filter).chain(resources).chain(tasks).for_each(|topic| core.listeners.set(table, number, topic, true));
    Ok(())
}

/// A legacy session hears of every change to the lists. Returns its listener's number.
pub(super) fn enrol(core: &Core, session: &Session) -> Option<u64> {
    let mut state = session.state.lock();
    if state.subscriber.is_none() && !state.closed {
        let (number, table) = (session::serial(), &mut *core.listeners.table.lock());
        table
            .listeners
            .insert(number, Listener { sink: session.outlet.clone()?, request: None, topics: HashSet::new() });
        list_topics(&Filter::lists()).for_each(|topic| core.listeners.set(table, number, topic, true));
        state.subscriber = Some(number);
    }
    state.subscriber
}

/// `resources/subscribe` and `resources/unsubscribe`.
pub(super) fn subscribe(core: &Core, incoming: &Incoming<'_>) -> Result<()> {
    let uri = incoming.params.uri.and_then(json::string).filter(|uri| !uri.is_empty());
    let uri = uri.ok_or_else(|| Error::invalid_params(format!("{} needs a uri", incoming.method)))?;
    let wanted = incoming.method == "resources/subscribe";
    if wanted {
        core.check_may_watch(incoming, &uri)?;
    }
    core.set_subscription(&incoming.origin.session, uri.into_owned(), wanted)?;
    incoming.answer(core, "");
    Ok(())
}

fn uri_member(uri: &str) -> String {
    format!("\"uri\":{}", crate::Json::of(uri))
}

pub(super) fn resource_updated(core: &Arc<Core>, uri: &str) {
    // A process that serves nobody may still have news for the replicas that do.
    core.replicas();
    core.publish(types::RESOURCE_UPDATED, uri, &uri_member(uri));
}
