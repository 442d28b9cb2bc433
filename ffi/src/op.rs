//! Operations: the blocking way to run one, the way with a callback, and the handle that cancels it.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::embed::{Event, Lane, Operation};
use ferrule::{Error, Json};
use parking_lot::{Condvar, Mutex};

use crate::callbacks::{Callbacks, Done, UserData};
use crate::dispatcher::{Dispatcher, Side, closed};
use crate::error::{ErrorOut, FERRULE_PENDING, Failure, Status, guard, quietly, required};
use crate::lane::seconds;
use crate::text::{Str, TextOut, deliver};

type Outcome = Result<Json, Error>;

/// An operation that has been started. Any thread may use it.
pub struct Op {
    operation: Operation,
    slot: Arc<Slot>,
    dispatcher: Arc<Dispatcher>,
}

pub type OpOut<'a> = Option<&'a mut MaybeUninit<Box<Op>>>;

/// Where an outcome is kept for threads that wait.
#[derive(Default)]
pub struct Slot {
    outcome: Mutex<Option<Outcome>>,
    filled: Condvar,
}

impl Slot {
    pub fn wait(&self, timeout: Option<std::time::Duration>) -> Option<Outcome> {
        let mut outcome = self.outcome.lock();
        match timeout {
            Some(timeout) => drop(self.filled.wait_while_for(&mut outcome, |outcome| outcome.is_none(), timeout)),
            None => self.filled.wait_while(&mut outcome, |outcome| outcome.is_none()),
        }
        outcome.clone()
    }
}

/// Those who hear when an operation ends.
pub struct Pending {
    done: Done,
    data: UserData,
    slot: Option<Arc<Slot>>,
    /// The callbacks in its arguments.
    keys: Vec<u64>,
}

impl Pending {
    pub fn new(done: Done, data: UserData) -> Self {
        Self { done, data, slot: None, keys: Vec::new() }
    }

    pub fn waited_for(slot: &Arc<Slot>) -> Self {
        let data = UserData::new(std::ptr::null_mut(), None);
        Self { slot: Some(slot.clone()), ..Self::new(None, data) }
    }

    pub fn has_callback(&self) -> bool {
        self.done.is_some()
    }

    pub fn end(self, outcome: Outcome, dispatcher: &Dispatcher) {
        let Self { done, data, slot, keys } = self;
        match (done, &outcome) {
            (Some(done), Ok(result)) => done(data.pointer, Str::new(result.as_str()), None),
            (Some(done), Err(error)) => done(data.pointer, Str::default(), Some(&Failure::new(error.clone()))),
            (None, _) => {}
        }
        // A thread that waits may rely on the destructors having run.
        dispatcher.release(keys);
        drop(data);
        if let Some(slot) = slot {
            *slot.outcome.lock() = Some(outcome);
            slot.filled.notify_all();
        }
    }
}

/// Begins an operation whose notices and completion go to `dispatcher`.
pub fn start(
    dispatcher: &Arc<Dispatcher>,
    args: &str,
    callbacks: Option<&Callbacks>,
    mut pending: Pending,
    out: OpOut,
    begin: impl FnOnce(&str, &Lane, u64) -> Operation,
) -> Result<(), Error> {
    dispatcher.staff(Side::Ordered)?;
    let args = dispatcher.register(args, callbacks, &mut pending.keys, |_| Side::Workers);
    let args = args.inspect_err(|_| dispatcher.release(pending.keys.drain(..)))?;
    let handle = out.map(|out| (out, pending.slot.insert(Arc::default()).clone(), dispatcher.clone()));
    let operation = begin(&args, dispatcher.lane(Side::Ordered), dispatcher.expect(pending)?);
    if let Some((out, slot, dispatcher)) = handle {
        out.write(Box::new(Op { operation, slot, dispatcher }));
    }
    Ok(())
}

thread_local! {
    /// Lanes for this thread's blocking calls. There is more than one only if a callback made a call of its own.
    static SPARE: RefCell<Vec<Lane>> = const { RefCell::new(Vec::new()) };
}

/// Runs an operation, and its callbacks, on this thread, which reads the reply from the wire itself.
pub fn perform(
    dispatcher: &Arc<Dispatcher>,
    args: &str,
    callbacks: Option<&Callbacks>,
    begin: impl FnOnce(&str, &Lane, u64) -> Operation,
) -> Outcome {
    let args = Callbacks::splice(callbacks, args, |index, _| Ok((index as u64, 0)))?;
    let lane = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_else(Lane::blocking);
    begin(&args, &lane, 0);
    let outcome = loop {
        match lane.wait(None).ok_or_else(closed)? {
            Event::Done { result, .. } => break result,
            event @ (Event::Notice { key, .. } | Event::Callback { key, .. }) => {
                if let Some(callback) = callbacks.and_then(|set| set.iter().nth(key as usize)) {
                    callback.run(event, dispatcher);
                }
            }
            _ => {}
        }
    };
    // A thread that is ending has no further use for it.
    let _ = SPARE.try_with(|spare| spare.borrow_mut().push(lane));
    outcome
}

/// Asks the operation to stop, and tells the peer. It then ends with FERRULE_CANCELLED, unless it has ended already.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_op_cancel(op: Option<&Op>) {
    quietly(|| op.map(|op| op.operation.cancel()));
}

/// Blocks up to `timeout` seconds (for ever if negative) and gives the operation's outcome, as often as it is asked.
/// FERRULE_PENDING, with no error object, means that it goes on. Do not wait from a notice or a completion.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_op_wait(op: Option<&Op>, timeout: f64, result: TextOut, error: ErrorOut) -> Status {
    let mut going_on = false;
    let status = guard(error, || {
        let op = required(op, "op")?;
        let mut outcome = op.slot.outcome.lock().clone();
        if outcome.is_none() && timeout != 0.0 {
            op.dispatcher.may_block()?;
            outcome = op.slot.wait(seconds(timeout));
        }
        match outcome {
            Some(outcome) => deliver(outcome?, result),
            None => going_on = true,
        }
        Ok(())
    });
    if going_on { FERRULE_PENDING } else { status }
}

/// Frees the handle. The operation goes on.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_op_free(op: Option<Box<Op>>) {
    quietly(|| drop(op));
}
