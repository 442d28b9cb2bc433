//! A store that servers in one process share by name. It lets a program's behaviour as replicas be tried without Redis.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Fields, Heard, Store};
use crate::{Observer, Result};

#[derive(Default)]
struct Data {
    records: HashMap<String, (Instant, HashMap<String, String>)>,
    channels: HashMap<String, Vec<mpsc::UnboundedSender<String>>>,
}

impl Data {
    /// A record that has not expired. One that is new expires at once unless its time is set.
    fn record(&mut self, key: String) -> &mut (Instant, HashMap<String, String>) {
        let now = Instant::now();
        if self.records.len() == self.records.capacity() {
            self.records.retain(|_, (expiry, _)| *expiry > now);
            self.records.reserve(self.records.len());
        }
        let record = self.records.entry(key).or_insert_with(|| (now, HashMap::new()));
        if record.0 <= now {
            *record = (now, HashMap::new());
        }
        record
    }
}

pub(super) struct Memory(Arc<Mutex<Data>>);

impl Memory {
    pub fn named(name: &str) -> Self {
        static ALL: Mutex<BTreeMap<String, Weak<Mutex<Data>>>> = Mutex::new(BTreeMap::new());
        let mut all = ALL.lock();
        all.retain(|_, data| data.strong_count() > 0);
        let data = all.get(name).and_then(Weak::upgrade).unwrap_or_default();
        all.insert(name.to_owned(), Arc::downgrade(&data));
        Self(data)
    }

    fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Data) -> T) -> BoxFuture<'static, Result<T>> {
        Box::pin(std::future::ready(Ok(work(&mut self.0.lock()))))
    }
}

impl Store for Memory {
    fn connect(&self, channels: Vec<String>, observer: Observer<Heard>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let (sender, mut messages) = mpsc::unbounded_channel();
            channels
                .into_iter()
                .for_each(|channel| self.0.lock().channels.entry(channel).or_default().push(sender.clone()));
            observer.tell(Heard::Connected);
            while let Some(message) = messages.recv().await {
                observer.tell(Heard::Message(message));
            }
        })
    }

    fn put(&self, key: String, fields: Fields, ttl: Duration) -> BoxFuture<'_, Result<()>> {
        self.with(|data| {
            let (expiry, record) = data.record(key);
            *expiry = Instant::now() + ttl;
            for (field, value) in fields {
                match value {
                    Some(value) => record.insert(field, value),
                    None => record.remove(&field),
                };
            }
        })
    }

    fn get(&self, key: String, renew: Option<Duration>) -> BoxFuture<'_, Result<HashMap<String, String>>> {
        self.with(|data| {
            let (expiry, record) = data.record(key);
            *expiry = renew.filter(|_| !record.is_empty()).map_or(*expiry, |ttl| Instant::now() + ttl);
            record.clone()
        })
    }

    fn pick(&self, key: String, fields: Vec<String>) -> BoxFuture<'_, Result<Vec<Option<String>>>> {
        self.with(|data| {
            let (_, record) = data.record(key);
            fields.iter().map(|field| record.get(field).cloned()).collect()
        })
    }

    fn delete(&self, key: String) -> BoxFuture<'_, Result<()>> {
        self.with(|data| _ = data.records.remove(&key))
    }

    fn spend(&self, key: String, cost: Duration, budget: Duration) -> BoxFuture<'_, Result<Option<Duration>>> {
        // The record expires when the allowance is whole again, and that time is all there is to keep.
        self.with(|data| crate::server::spend(&mut data.record(key).0, cost, budget))
    }

    fn publish(&self, channel: String, message: String) -> BoxFuture<'_, Result<bool>> {
        self.with(|data| {
            data.channels.get_mut(&channel).is_some_and(|listeners| {
                listeners.retain(|listener| listener.send(message.clone()).is_ok());
                !listeners.is_empty()
            })
        })
    }
}
