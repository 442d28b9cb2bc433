//! Handlers that wait while a modern client has their questions, and the retry that brings them back.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::Core;
use super::job::{Job, Place, State};
use super::round::Incoming;
use super::seal::{Binding, Sealed};
use crate::audit::Outcome;
use crate::wire::json::{Json, Object};
use crate::{Error, ErrorKind, Result, random, runtime};

enum Spot {
    Waiting(Arc<Job>),
    /// The handler ended while the client was away.
    Left(Result<Json>),
}

/// Handlers that wait for a modern client's retry, by single-use ticket. Dropping the sender ends a spot's expiry timer.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<u64, (Spot, oneshot::Sender<()>)>>);

impl Parked {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    fn take(&self, ticket: u64) -> Option<Spot> {
        let mut spots = self.0.lock();
        let taken = spots.remove(&ticket);
        if spots.is_empty() && runtime::memory::emptied(spots.capacity()) {
            spots.shrink_to_fit();
        }
        taken.map(|(spot, _)| spot)
    }

    pub fn forget(&self, ticket: u64) {
        self.take(ticket);
    }

    pub fn leave(&self, ticket: u64, result: Result<Json>) {
        let old = self.0.lock().get_mut(&ticket).map(|(spot, _)| std::mem::replace(spot, Spot::Left(result)));
        drop(old);
    }
}

pub(super) fn input_required(job: &Job, requests: Option<&str>, state: &Sealed) -> Json {
    let (first, core) = (&job.first, &job.core);
    let binding = Binding {
        subject: first.origin.subject(),
        method: first.method(),
        name: &job.subject(),
        arguments: first.arguments(),
    };
    Object::new()
        .text("resultType", "input_required")
        .maybe_raw("inputRequests", requests)
        .text("requestState", &core.tag(core.sealer().seal(state, &binding, core.options.question_timeout)))
        .raw("_meta", core.result_meta.as_str())
        .end()
}

/// Shows the client the job's open questions, if it has any and there is a way to.
pub(super) fn present(job: &Arc<Job>, mut state: MutexGuard<'_, State>) {
    let (core, requests) = (&job.core, state.questions.as_mut().and_then(|questions| questions.requests()));
    match (&state.place, requests) {
        (Place::Task(task), requests) => task.show(core, requests),
        (Place::Attached(round), Some(requests)) => {
            let (round, ticket) = (round.clone(), random::number());
            let (cancel_timer, cancelled) = oneshot::channel();
            core.parked.0.lock().insert(ticket, (Spot::Waiting(job.clone()), cancel_timer));
            state.place = Place::Parked(ticket);
            drop(state);
            round.answer(input_required(job, Some(requests.as_str()), &Sealed::Parked { ticket }).as_str());
            let core = core.clone();
            runtime::run(async move {
                if runtime::timeout(core.options.question_timeout, cancelled).await.is_none()
                    && let Some(Spot::Waiting(job)) = core.parked.take(ticket)
                {
                    job.abort(Some(unanswered(&core)), Outcome::Timeout);
                }
            });
        }
        _ => {}
    }
}

pub(super) fn unanswered(core: &Core) -> Error {
    Error::new(
        ErrorKind::Timeout,
        format!("The client did not answer in time: question_timeout is {:?}", core.options.question_timeout),
    )
}

/// A retry has come for the handler parked under `ticket`.
pub(super) fn resume(core: &Arc<Core>, incoming: &Incoming<'_>, ticket: u64) -> Result<()> {
    let gone = || {
        Error::invalid_params(
            "The requestState has been used, or the call that it belongs to has ended; nothing was run again",
        )
    };
    let round = Arc::new(incoming.keep());
    let job = match core.parked.take(ticket).ok_or_else(gone)? {
        Spot::Left(result) => return result.map(|result| round.answer(result.as_str())),
        Spot::Waiting(job) => job,
    };
    let mut state = job.state.lock();
    if !matches!(state.place, Place::Parked(_)) {
        return Err(gone());
    }
    match job.track(&round) {
        Ok(true) => state.place = Place::Attached(round),
        other => {
            job.end(state, None, Some(Outcome::Cancelled));
            return other.map(drop);
        }
    }
    state.questions.get_or_insert_default().deliver(incoming.params.input_responses.unwrap_or("{}"));
    // What is still unanswered is asked again.
    present(&job, state);
    Ok(())
}

/// A task's questions have had answers.
pub(super) fn update(job: &Arc<Job>, responses: &str) {
    let mut state = job.state.lock();
    state.questions.get_or_insert_default().deliver(responses);
    present(job, state);
}
