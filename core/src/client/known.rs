//! What a client remembers of its server: results that may be cached, and what the tools' definitions ask of callers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use crate::cache::Cache;
use crate::protocol::headers::Mirror;
use crate::protocol::schema::Schema;
use crate::protocol::types::{self, ListKind};
use crate::wire::json::{self, Json};
use crate::{Error, Result};

/// What the cache may hold.
const CACHE_ENTRIES: usize = 1024;
const CACHE_BYTES: usize = 64 << 20;

pub(super) struct Tool {
    output: Option<Schema>,
    pub mirrors: Vec<Mirror>,
    /// It runs only as a task of revision 2025-11-25.
    pub needs_legacy_task: bool,
}

impl Tool {
    pub fn new(definition: &str, http: bool) -> Result<(String, Self)> {
        let [name, input, output, execution] =
            json::pick(definition, ["name", "inputSchema", "outputSchema", "execution"]);
        let name = name.and_then(json::string).ok_or_else(|| Error::invalid("a tool has no name"))?.into_owned();
        let mirrors = Mirror::all(input.filter(|_| http).unwrap_or("{}"))
            .map_err(|error| error.context(format!("the tool {name:?}")))?;
        let needs_legacy_task =
            execution.and_then(|execution| json::member(execution, "taskSupport")) == Some("\"required\"");
        Ok((name, Self { output: output.map(|schema| Schema::new(Json::trusted(schema))), mirrors, needs_legacy_task }))
    }

    pub fn check(&self, name: &str, result: &str) -> Result<()> {
        let Some(schema) = &self.output else { return Ok(()) };
        let problem = match json::pick(result, ["isError", "structuredContent"]) {
            [Some("true"), _] => None,
            [_, None] => json::member(result, "structuredContent")
                .map_or(Ok(Some("it has no structured content".into())), |null| schema.problems(null))
                .transpose(),
            [_, Some(structured)] => schema.problems(structured).transpose(),
        };
        let Some(problem) = problem else { return Ok(()) };
        let problem = problem.unwrap_or_else(|error| error.to_string());
        let message = format!(
            "the result of {name} does not match its output schema: {problem}; check_output = false accepts it"
        );
        Err(Error::invalid(message).with_delivery(crate::Delivery::Unknown))
    }
}

#[derive(Default)]
struct Results {
    /// By method, and by the URI or the cursor.
    results: Cache<(&'static str, Option<String>), CACHE_ENTRIES, CACHE_BYTES>,
    /// Counts invalidations, so that a result that was overtaken by one is not kept.
    epoch: u64,
}

#[derive(Default)]
pub(super) struct Known {
    cache: Mutex<Results>,
    /// `None` until the tools have been listed.
    tools: RwLock<Option<HashMap<String, Arc<Tool>>>>,
}

impl Known {
    pub fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        self.tools.read().as_ref()?.get(name).cloned()
    }

    pub fn has_tools(&self) -> bool {
        self.tools.read().is_some()
    }

    pub fn set_tools(&self, tools: Option<HashMap<String, Arc<Tool>>>) {
        *self.tools.write() = tools;
    }

    /// A fresh result, or the epoch to store the next one under.
    pub fn cached(&self, key: &(&'static str, Option<String>)) -> Result<Json, u64> {
        let cache = self.cache.lock();
        cache.results.get(key).map(|result| Json::trusted(&*result)).ok_or(cache.epoch)
    }

    pub fn store(&self, key: (&'static str, Option<String>), epoch: u64, result: &Json) {
        let ttl = json::member(result.as_str(), "ttlMs").and_then(|ttl| ttl.parse::<f64>().ok());
        let Some(ttl) = ttl.filter(|ttl| *ttl > 0.0) else { return };
        let mut cache = self.cache.lock();
        if cache.epoch == epoch {
            cache.results.insert(key, result.as_str(), Duration::from_secs_f64(ttl.min(1e12) / 1000.0));
        }
    }

    pub fn forget(&self, stale: impl Fn(&str, Option<&str>) -> bool) {
        let cache = &mut *self.cache.lock();
        cache.epoch += 1;
        cache.results.retain(|(method, detail)| !stale(method, detail.as_deref()));
    }

    /// Drops what the notification `method` says is out of date.
    pub fn invalidate(&self, method: &str, uri: Option<&str>) {
        if method == types::RESOURCE_UPDATED {
            let uri = uri.and_then(json::string);
            self.forget(|method, detail| method == "resources/read" && detail == uri.as_deref());
        }
        for list in ListKind::ALL.into_iter().filter(|list| list.changed() == method) {
            self.forget(|method, _| method == list.method());
        }
        if method == ListKind::Tools.changed() {
            self.set_tools(None);
        }
    }
}
