//! Events, and the two ways that they arise: operations that a binding starts, and callbacks that it has registered.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::{Call, Lane};
use crate::hook::{self, Reference, Resolver};
use crate::runtime::{self, Work};
use crate::wire::json;
use crate::{Delivery, Error, ErrorKind, Hook, Json, Observer, Result};

/// A host that is this far behind loses notices rather than filling memory. Calls and results are always queued.
const MAX_NOTICES: usize = 100_000;

pub enum Event {
    Call { key: u64, call: Call },
    Cancelled { call: u64 },
    Callback { key: u64, input: Json, answer: Answer },
    Withdrawn { answer: u64 },
    Notice { key: u64, input: Json },
    Done { op: u64, result: Result<Json> },
    Http { op: u64, head: Option<HttpHead>, chunk: Bytes, last: bool },
    Released { context: u64 },
}

impl Work for Event {
    fn is_stale(&self) -> bool {
        matches!(self, Self::Call { call, .. } if call.has_ended())
    }
}

pub struct HttpHead {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

/// Where a callback's result goes. Dropping it fails the callback.
pub struct Answer {
    id: u64,
    sender: oneshot::Sender<Result<Json>>,
}

impl Answer {
    /// Unique in this process, among calls too.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Nobody waits for it any more. This is true before the [`Event::Withdrawn`] is queued.
    pub fn is_cancelled(&self) -> bool {
        self.sender.is_closed()
    }

    pub fn send(self, result: Result<Json>) {
        runtime::scope(|| drop(self.sender.send(result)));
    }
}

/// The wait for an [`Answer`], which tells the host if it is given up.
struct Awaited {
    id: u64,
    receiver: oneshot::Receiver<Result<Json>>,
    lane: Lane,
}

impl Awaited {
    async fn answer(mut self) -> Result<Json> {
        let dropped = |_| Err(Error::new(ErrorKind::Closed, "a callback was dropped without an answer"));
        (&mut self.receiver).await.unwrap_or_else(dropped)
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if !self.receiver.is_terminated() {
            self.receiver.close();
            self.lane.push(Event::Withdrawn { answer: self.id });
        }
    }
}

/// A started operation. Dropping this does not cancel it.
#[derive(Clone)]
pub struct Operation(AbortHandle);

impl Operation {
    /// It still ends with its one `Done`: as cancelled, unless it had ended already.
    pub fn cancel(&self) {
        runtime::scope(|| self.0.abort());
    }
}

/// Reports an operation's end, also if its future is dropped by a panic.
struct Ending(Lane, u64, Option<Result<Json>>);

impl Drop for Ending {
    fn drop(&mut self) {
        let result = self.2.take().unwrap_or_else(|| Err(Error::panicked()));
        self.0.push(Event::Done { op: self.1, result });
    }
}

/// Runs `work` as the operation `op` of `lane`.
pub(super) fn operate(lane: &Lane, op: u64, work: impl Future<Output = Result<Json>> + Send + 'static) -> Operation {
    let (handle, registration) = AbortHandle::new_pair();
    let mut ending = Ending(lane.clone(), op, None);
    lane.originate(|| {
        runtime::run(async move {
            let result = Abortable::new(work, registration).await;
            ending.2 = Some(result.unwrap_or_else(|_| Err(Error::cancelled().with_delivery(Delivery::Unknown))));
            drop(ending);
        });
    });
    Operation(handle)
}

pub(super) fn lane_of(lanes: &[Lane], reference: Reference) -> Result<Lane> {
    lanes.get(reference.lane).cloned().ok_or_else(|| Error::invalid(format!("there is no lane {}", reference.lane)))
}

struct Lanes(Vec<Lane>);

impl Resolver for Lanes {
    fn hook(&self, reference: Reference) -> Result<Hook> {
        let lane = lane_of(&self.0, reference)?;
        Ok(Hook::new(move |input| {
            let (id, (sender, receiver)) = (crate::server::serial(), oneshot::channel());
            lane.push(Event::Callback { key: reference.key, input, answer: Answer { id, sender } });
            Awaited { id, receiver, lane: lane.clone() }.answer()
        }))
    }

    fn observer(&self, reference: Reference) -> Result<Observer> {
        let lane = lane_of(&self.0, reference)?;
        Ok(Observer::new(move |input| lane.push_below(MAX_NOTICES, Event::Notice { key: reference.key, input })))
    }
}

/// Reads options or arguments, whose callbacks go to `lanes`.
pub(super) fn read<T: DeserializeOwned>(text: &str, lanes: &[Lane]) -> Result<T> {
    let text = json::checked(if text.is_empty() { "{}" } else { text })?;
    hook::resolving(Rc::new(Lanes(lanes.to_vec())), || serde_json::from_str(&text)).map_err(|error| {
        // The position is in text that the user never saw, so it is given as the option's name.
        let (message, path) =
            (error.to_string(), path_to(&text, text.as_ptr() as usize + error.column().saturating_sub(1)));
        let error = Error::invalid(message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message));
        if path.is_empty() { error } else { error.context(path.join(".")) }
    })
}

/// The names of the members of `object` that hold the byte at `address`, but none below a map whose keys may be secrets.
fn path_to(object: &str, address: usize) -> Vec<String> {
    let holds = |value: &str| (value.as_ptr() as usize..value.as_ptr() as usize + value.len()).contains(&address);
    let Some((name, value)) = json::members(object).find(|(_, value)| holds(value)) else { return Vec::new() };
    let below = if name == "tokens" { Vec::new() } else { path_to(value, address) };
    [vec![name.into_owned()], below].concat()
}

/// Declares a variable for each member of a command's arguments, and returns an error if they do not fit.
macro_rules! arguments {
    ($text:expr, $lanes:expr, { $($(#[$attribute:meta])* $name:ident: $type:ty),* $(,)? }) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Arguments { $($(#[$attribute])* $name: $type),* }
        let Arguments { $($name),* } = $crate::embed::event::read($text, $lanes)?;
    };
}
pub(super) use arguments;

/// What an operation's future needs of the call that started it.
pub(super) struct Started {
    pub name: String,
    pub args: Arc<str>,
    pub lanes: [Lane; 1],
}

/// Runs a named operation, whose arguments are read inside its future so that a mistake in them is its result.
pub(super) fn named<F>(name: &str, args: &str, lane: &Lane, op: u64, work: impl FnOnce(Started) -> F) -> Operation
where
    F: Future<Output = Result<Json>> + Send + 'static,
{
    operate(lane, op, work(Started { name: name.to_owned(), args: args.into(), lanes: [lane.clone()] }))
}
