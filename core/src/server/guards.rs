//! Per-entry guards: rate, concurrency, confirmation, result size and cached results. One that is off costs a branch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::Instant;

use super::Call;
use super::entry::Registered;
use super::job::Job;
use super::round::Incoming;
use super::session::Origin;
use crate::cache::Cache;
use crate::protocol::downgrade::text_block;
use crate::wire::json::{self, Json, Object};
use crate::{Error, Result, code};

/// What one tool's cache may hold.
const CACHE_ENTRIES: usize = 4096;
const CACHE_BYTES: usize = 32 << 20;
/// Headers that differ between two requests without saying anything of the caller.
const INCIDENTAL_HEADERS: [&str; 6] =
    ["content-length", "traceparent", "tracestate", "baggage", "x-request-id", "dpop"];

pub(super) type CacheKey = [u8; 32];

#[derive(Default)]
pub(super) struct Guards {
    /// For each caller, when their allowance will be whole again.
    rates: Mutex<HashMap<String, Instant>>,
    running: Arc<Mutex<HashMap<String, usize>>>,
    cache: Mutex<Cache<CacheKey, CACHE_ENTRIES, CACHE_BYTES>>,
}

/// One of a caller's concurrent calls.
pub(super) struct Permit(Arc<Mutex<HashMap<String, usize>>>, String);

impl Drop for Permit {
    fn drop(&mut self) {
        let mut running = self.0.lock();
        match running.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(running.remove(&self.1)),
        }
    }
}

/// Takes `cost` from an allowance of `budget` that will be whole again at `whole_at`, or says how long to wait.
pub(crate) fn spend(whole_at: &mut Instant, cost: Duration, budget: Duration) -> Option<Duration> {
    let now = Instant::now();
    let next = now.max(*whole_at) + cost;
    if next > now + budget {
        return Some(next - (now + budget));
    }
    *whole_at = next;
    None
}

pub(super) fn too_often(entry: &Registered, limit: super::RateLimit, wait: Duration) -> Error {
    let message = format!(
        "{} is called too often: its rate_limit is {} in {:?}; try again in {:.1} s",
        entry.name,
        limit.calls,
        limit.per,
        wait.as_secs_f64()
    );
    Error::rpc(code::LIMIT, message).with_data(Object::new().value("retryAfterMs", &wait.as_millis()).end())
}

impl Guards {
    pub fn check_rate(&self, entry: &Registered, origin: &Origin) -> Result<()> {
        let Some(limit) = entry.options.rate_limit else { return Ok(()) };
        let (now, mut rates) = (Instant::now(), self.rates.lock());
        // Callers whose allowance is whole are forgotten whenever the table would have to grow.
        if rates.len() == rates.capacity() {
            rates.retain(|_, whole_at| *whole_at > now);
            let left = rates.len();
            rates.reserve(left);
        }
        let wait = spend(rates.entry(origin.caller()).or_insert(now), limit.cost(), limit.per);
        wait.map_or(Ok(()), |wait| Err(too_often(entry, limit, wait)))
    }

    pub fn take_permit(&self, entry: &Registered, origin: &Origin) -> Result<Option<Permit>> {
        let Some(max) = entry.options.max_concurrency else { return Ok(None) };
        let (caller, mut running) = (origin.caller(), self.running.lock());
        if running.get(&caller).copied().unwrap_or(0) >= max {
            return Err(Error::limit(format!("Too many calls to {} at once", entry.name), "max_concurrency", max));
        }
        *running.entry(caller.clone()).or_default() += 1;
        Ok(Some(Permit(self.running.clone(), caller)))
    }

    pub fn cached(&self, key: &CacheKey) -> Option<Arc<str>> {
        self.cache.lock().get(key)
    }

    pub fn remember(&self, entry: &Registered, key: CacheKey, members: &str) {
        entry.options.cache_ttl.inspect(|ttl| self.cache.lock().insert(key, members, *ttl));
    }
}

/// Handlers can read headers, so two requests share a result only if those agree too.
pub(super) fn cache_key(incoming: &Incoming<'_>) -> CacheKey {
    let origin = incoming.origin;
    let mut text = Json::of(&(origin.caller(), incoming.revision)).into_string();
    if let Some(carrier) = &origin.carrier {
        json::push_canonical(&mut text, Object::from(carrier.headers().as_str(), &INCIDENTAL_HEADERS).end().as_str());
    }
    json::push_canonical(&mut text, incoming.params.arguments.unwrap_or("{}"));
    let hash = digest(&SHA256, text.as_bytes());
    std::array::from_fn(|index| hash.as_ref()[index])
}

/// Asks the user before the handler runs. The retry is bound to these arguments, and its ticket works once.
pub(super) async fn confirm(call: &Call) -> Result<()> {
    let question = match call.job.entry.options.confirm.as_deref() {
        Some("") | None => format!("Run {}?", call.name()),
        Some(message) => message.to_owned(),
    };
    let mut message = format!("{question}\n");
    // Each name once, with the value that the handler will get, so that the user approves what will run.
    let shown: IndexMap<_, _> = json::members(call.arguments()).collect();
    shown.iter().for_each(|(name, value)| message += &format!("\n{}: {value}", Json::of(name)));
    match call.confirm(message.trim_end()).await? {
        true => Ok(()),
        false => Err(Error::tool(format!("The user did not confirm {}, so it was not run", call.name()))),
    }
}

/// Cuts the tool's result in `out[start..]` down to its `max_result_size`. True if that has made it a failure.
pub(super) fn cap_size(job: &Job, out: &mut String, start: usize) -> bool {
    let size = out.len() - start;
    let Some(max) = job.entry.options.max_result_size.filter(|max| size > *max) else { return false };
    let whole = format!("{{{}}}", out.split_off(start));
    let [content, structured, is_error] = json::pick(&whole, ["content", "structuredContent", "isError"]);
    let (mut kept, mut room, mut cut, mut dropped) = (Vec::new(), max, 0, 0);
    for block in json::elements(content.unwrap_or("[]")) {
        match json::text_of(block, "text") {
            _ if block.len() <= room => kept.push(Json::trusted(block)),
            Some(text) if room > 0 => {
                let escaped_end = |(_, used): &(usize, usize)| *used <= room;
                let sizes = text.char_indices().scan(0, |used, (at, letter)| {
                    *used += Json::of(&letter).as_str().len() - 2;
                    Some((at + letter.len_utf8(), *used))
                });
                let end = sizes.take_while(escaped_end).last().map_or(0, |(end, _)| end);
                cut += text.len() - end;
                kept.push(text_block(&text[..end]));
            }
            _ => {
                dropped += 1;
                continue;
            }
        }
        room = room.saturating_sub(block.len());
    }
    let lost = [
        (cut > 0, format!("the last {cut} bytes of text")),
        (dropped > 0, format!("{dropped} content blocks")),
        (structured.is_some(), "the structured content".into()),
    ];
    let lost: Vec<_> = lost.into_iter().filter_map(|(applies, what)| applies.then_some(what)).collect();
    if !lost.is_empty() {
        kept.push(text_block(&format!(
            "[This result of {size} bytes was cut to max_result_size = {max}. Left out: {}.]",
            lost.join(", ")
        )));
    }
    // A client must reject a success that lacks the structured content that the tool declares.
    let failed = is_error == Some("true") || job.entry.output.is_some();
    *out += &format!("\"content\":{},\"isError\":{failed}", json::array(kept));
    failed
}

/// Lets through a few events a second.
#[derive(Default)]
pub(super) struct Throttle(Option<Instant>, u32);

impl Throttle {
    pub fn allows(&mut self) -> bool {
        if self.0.is_none_or(|since| since.elapsed().as_secs() >= 1) {
            *self = Self(Some(Instant::now()), 0);
        }
        self.1 = self.1.saturating_add(1);
        self.1 <= 10
    }
}
