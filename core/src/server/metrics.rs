//! Counters and latency for each tool, and the audit record that goes with each count.

use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::entry::Registered;
use super::session::Origin;
use super::{Core, Server};
use crate::Json;
use crate::audit::{Outcome, Record};
use crate::protocol::types::ListKind;

/// Upper bounds of the latency buckets, in microseconds.
const BOUNDS: [u64; 8] = [100, 1_000, 10_000, 100_000, 500_000, 1_000_000, 10_000_000, 60_000_000];
const OUTCOMES: [&str; 5] = ["ok", "error", "refused", "cancelled", "timeout"];

#[derive(Default)]
pub(super) struct Counters {
    outcomes: [AtomicU64; OUTCOMES.len()],
    buckets: [AtomicU64; BOUNDS.len()],
    nanoseconds: AtomicU64,
}

impl Counters {
    fn outcomes(&self) -> impl Iterator<Item = (&str, u64)> {
        OUTCOMES.into_iter().zip(self.outcomes.iter().map(|count| count.load(Relaxed)))
    }

    fn calls(&self) -> u64 {
        self.outcomes().map(|(_, count)| count).sum()
    }

    fn seconds(&self) -> f64 {
        self.nanoseconds.load(Relaxed) as f64 / 1e9
    }

    /// Each bound in seconds, with the calls that took no longer.
    fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.iter().zip(&self.buckets).scan(0, |total, (bound, count)| {
            *total += count.load(Relaxed);
            Some((*bound as f64 / 1e6, *total))
        })
    }
}

impl Core {
    /// Records a request that was refused before its caller was known.
    #[cfg(feature = "http")]
    pub(crate) fn audit_stranger(&self, method: &str, name: &str) {
        let record = Record {
            caller: None,
            method,
            name,
            outcome: Outcome::Refused,
            duration: Duration::ZERO,
            arguments: "{}",
            result_size: 0,
        };
        self.audit.as_ref().inspect(|audit| audit.record(&record));
    }

    /// Counts a logical call that has ended.
    pub(super) fn record(
        &self,
        origin: &Origin,
        method: &str,
        name: &str,
        entry: Option<&Registered>,
        (outcome, duration): (Outcome, Duration),
        (arguments, result_size): (&str, usize),
    ) {
        if let Some(counters) = entry.map(|entry| &entry.counters) {
            let nanoseconds = duration.as_nanos() as u64;
            counters.outcomes[outcome as usize].fetch_add(1, Relaxed);
            counters.nanoseconds.fetch_add(nanoseconds, Relaxed);
            if let Some(bucket) = BOUNDS.iter().position(|bound| nanoseconds <= bound * 1000) {
                counters.buckets[bucket].fetch_add(1, Relaxed);
            }
        }
        if let Some(audit) = &self.audit {
            audit.record(&Record { caller: origin.subject(), method, name, outcome, duration, arguments, result_size });
        }
    }
}

impl Server {
    /// What is alive now: `{calls, sessions, parked, listeners, tasks}`.
    pub fn stats(&self) -> Json {
        let core = &self.core;
        let (calls, sessions) = (core.jobs.lock().len(), core.sessions.load(Relaxed));
        json!({ "calls": calls, "sessions": sessions, "parked": core.parked_count(), "listeners": core.listeners.len(), "tasks": core.tasks.len() }).into()
    }

    /// `{tools: {name: {calls, errors, outcomes, seconds, buckets}}}`. `errors` counts every outcome but `ok`.
    pub fn metrics(&self) -> Json {
        let catalog = self.core.catalog.read();
        let tools = catalog.entries(ListKind::Tools).map(|tool| {
            let counters = &tool.counters;
            let outcomes: Map<_, _> = counters.outcomes().map(|(name, count)| (name.to_owned(), count.into())).collect();
            let errors: u64 = counters.outcomes().skip(1).map(|(_, count)| count).sum();
            let buckets: Vec<_> = counters.buckets().collect();
            (tool.name.clone(), json!({ "calls": counters.calls(), "errors": errors, "outcomes": outcomes, "seconds": counters.seconds(), "buckets": buckets }))
        });
        json!({ "tools": Value::Object(tools.collect()) }).into()
    }

    /// The same in Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let mut counts = String::from(
            "# HELP ferrule_tool_calls_total Tool calls that have ended.\n# TYPE ferrule_tool_calls_total counter\n",
        );
        let mut times = String::from(
            "# HELP ferrule_tool_seconds How long tool calls took.\n# TYPE ferrule_tool_seconds histogram\n",
        );
        for tool in self.core.catalog.read().entries(ListKind::Tools) {
            // A name has no control characters.
            let (label, counters) =
                (format!("tool=\"{}\"", tool.name.replace('\\', "\\\\").replace('"', "\\\"")), &tool.counters);
            for (outcome, count) in counters.outcomes() {
                let _ = writeln!(counts, "ferrule_tool_calls_total{{{label},outcome=\"{outcome}\"}} {count}");
            }
            let bounds = counters.buckets().map(|(bound, count)| (bound.to_string(), count));
            for (bound, count) in bounds.chain([("+Inf".into(), counters.calls())]) {
                let _ = writeln!(times, "ferrule_tool_seconds_bucket{{{label},le=\"{bound}\"}} {count}");
            }
            let _ = writeln!(
                times,
                "ferrule_tool_seconds_sum{{{label}}} {}\nferrule_tool_seconds_count{{{label}}} {}",
                counters.seconds(),
                counters.calls()
            );
        }
        for (name, count) in crate::wire::json::members(self.stats().as_str()) {
            let _ = writeln!(times, "# TYPE ferrule_{name} gauge\nferrule_{name} {count}");
        }
        counts + &times
    }
}
