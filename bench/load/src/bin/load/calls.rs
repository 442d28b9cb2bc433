//! Which calls are in flight, what each sends next, and what their replies mean. No I/O.

use crate::case::{Case, result_of};
use crate::{Plan, Round};
use anyhow::{Context, Result, ensure};
use bench_load::{Buffer, number};
use memchr::memmem::{self, Finder};
use serde_json::{Value, json};
use std::time::Instant;

/// Ids keep ten digits, so that a request's length is known before its id is.
pub const FIRST_ID: usize = 1_000_000_000;

/// A request's bytes on either side of its id.
pub struct Request(Vec<u8>, Vec<u8>);

impl Request {
    /// `headers` is `None` on stdio.
    pub fn new(method: &str, params: &Value, headers: Option<&str>) -> Self {
        let key = if method.starts_with("notifications/") { "" } else { r#""id":"# };
        let (before, after) =
            (format!(r#"{{"jsonrpc":"2.0",{key}"#), format!(r#""method":"{method}","params":{params}}}"#));
        let Some(headers) = headers else { return Self(before.into(), (after + "\n").into()) };
        let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
        let name = name.map(|name| format!("mcp-name: {name}\r\n")).unwrap_or_default();
        let length = before.len() + after.len() + if key.is_empty() { 0 } else { format!("{FIRST_ID},").len() };
        let head = format!("POST /mcp HTTP/1.1\r\n{headers}mcp-method: {method}\r\n{name}content-length: {length}");
        Self(format!("{head}\r\n\r\n{before}").into(), after.into())
    }

    pub fn write(&self, id: usize, output: &mut Buffer) {
        output.push(&self.0);
        if self.0.ends_with(b":") {
            output.push(itoa::Buffer::new().format(id).as_bytes());
            output.push(b",");
        }
        output.push(&self.1);
    }
}

struct Slot {
    /// 0 once it is answered.
    id: usize,
    case: usize,
    began: Instant,
    /// The next step of a call that was answered with a question or a task.
    follow_up: Option<Request>,
}

pub struct Calls {
    pub plan: Plan,
    pub headers: Option<String>,
    requests: Vec<Request>,
    slots: Vec<Slot>,
    sent: usize,
    begun: usize,
    id_key: Finder<'static>,
    pub notices: usize,
    pub acknowledged: usize,
}

impl Calls {
    pub fn new(plan: Plan, headers: Option<String>) -> Self {
        let encode = |case: &Case| Request::new(&case.method, &case.params, headers.as_deref());
        let idle = |_| Slot { id: 0, case: 0, began: Instant::now(), follow_up: None };
        let (requests, slots) = (plan.cases.iter().map(encode).collect(), (0..plan.slots()).map(idle).collect());
        let id_key = Finder::new(r#""id":"#);
        Self { plan, headers, requests, slots, sent: 0, begun: 0, id_key, notices: 0, acknowledged: 0 }
    }

    pub fn begin(&mut self, slot: usize, now: Instant, output: &mut Buffer) {
        let varied = self.requests.len() - usize::from(self.plan.beside);
        self.slots[slot].case = if slot < self.plan.width { self.begun % varied } else { varied };
        self.slots[slot].began = now;
        self.begun += 1;
        self.send(slot, output);
    }

    fn send(&mut self, index: usize, output: &mut Buffer) {
        self.sent += 1;
        let slot = &mut self.slots[index];
        slot.id = FIRST_ID + (self.sent % 1_000_000) * self.plan.slots() + index;
        slot.follow_up.take().as_ref().unwrap_or(&self.requests[slot.case]).write(slot.id, output);
    }

    /// Goes on with an answered slot, and says whether its call is complete.
    pub fn advance(&mut self, index: usize, now: Instant, output: &mut Buffer, round: &mut Round) -> Result<bool> {
        let slot = &self.slots[index];
        ensure!(slot.id == 0, "a response ended without its result");
        if slot.follow_up.is_some() {
            self.send(index, output);
            return Ok(false);
        }
        if index < self.plan.width {
            round.record(slot.began, now);
        }
        Ok(true)
    }

    /// Checks a message, and gives the slot that it answers.
    pub fn receive(&mut self, message: &[u8]) -> Result<Option<usize>> {
        let Some(at) = self.id_key.find(message) else {
            let has = |text: &str| usize::from(memmem::find(message, text.as_bytes()).is_some());
            self.notices += has(&self.plan.notice);
            self.acknowledged += has("notifications/subscriptions/acknowledged");
            return Ok(None);
        };
        let (before, rest) = message.split_at(at + self.id_key.needle().len());
        let (id, digits) = number(rest);
        let index = id.wrapping_sub(FIRST_ID) % self.slots.len();
        let slot = Some(&mut self.slots[index]).filter(|slot| id != 0 && slot.id == id);
        let slot =
            slot.with_context(|| format!("not the reply to a call: {:.800}", String::from_utf8_lossy(message)))?;
        slot.id = 0;
        let case = &mut self.plan.cases[slot.case];
        if !case.seen(before, &rest[digits..]) {
            let result = result_of(message)?;
            if let Some((method, params)) = follow_up(case, &result) {
                slot.follow_up = Some(Request::new(method, &params, self.headers.as_deref()));
            } else {
                case.verify(&result)?;
                case.remember(before, &rest[digits..]);
            }
        }
        Ok(Some(index))
    }
}

/// Answers a question with the call's own arguments, or polls a task.
fn follow_up(case: &Case, result: &Value) -> Option<(&'static str, Value)> {
    if let Some(questions) = result["inputRequests"].as_object() {
        let mut params = case.params.clone();
        for key in questions.keys() {
            params["inputResponses"][key] =
                json!({"action": "accept", "content": {"b": case.params["arguments"]["a"]}});
        }
        if let Some(state) = result.get("requestState") {
            params["requestState"] = state.clone();
        }
        return Some(("tools/call", params));
    }
    let unfinished = result["resultType"] == "task" || result["status"] == "working";
    unfinished.then(|| ("tasks/get", json!({"taskId": result["taskId"], "_meta": case.params["_meta"]})))
}
