//! Text that is kept until it expires, within a bound on the count and on the bytes.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

/// When `ENTRIES` or `BYTES` would be passed, the older half goes.
pub(crate) struct Cache<K, const ENTRIES: usize, const BYTES: usize> {
    entries: IndexMap<K, (Instant, Arc<str>)>,
    bytes: usize,
}

impl<K, const ENTRIES: usize, const BYTES: usize> Default for Cache<K, ENTRIES, BYTES> {
    fn default() -> Self {
        Self { entries: IndexMap::new(), bytes: 0 }
    }
}

impl<K: Hash + Eq, const ENTRIES: usize, const BYTES: usize> Cache<K, ENTRIES, BYTES> {
    pub fn get(&self, key: &K) -> Option<Arc<str>> {
        self.entries.get(key).filter(|(expiry, _)| *expiry > Instant::now()).map(|(_, text)| text.clone())
    }

    /// Text that would take more than half of the room is not kept.
    pub fn insert(&mut self, key: K, text: &str, life: Duration) {
        if text.len() > BYTES / 2 {
            return;
        }
        while self.entries.len() >= ENTRIES || self.bytes + text.len() > BYTES {
            let older = self.entries.drain(..self.entries.len().div_ceil(2));
            self.bytes -= older.map(|(_, (_, old))| old.len()).sum::<usize>();
        }
        self.bytes += text.len();
        self.bytes -= self.entries.insert(key, (Instant::now() + life, text.into())).map_or(0, |(_, old)| old.len());
    }

    pub fn retain(&mut self, keep: impl Fn(&K) -> bool) {
        self.entries.retain(|key, _| keep(key));
        self.bytes = self.entries.values().map(|(_, text)| text.len()).sum();
    }
}
