//! Shutting down: stop taking work, let calls finish, end the rest, and be ready to start again.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::job::Place;
use super::{Core, Server};
use crate::audit::Outcome;
use crate::{Error, code, runtime};

/// The phase is a counter that only rises, so that a transport which looks late still sees that its run has ended.
const DRAINING: u64 = 1;
const CLOSING: u64 = 2;
const PHASES: u64 = 3;
/// How long transports get to write their last responses.
const CLOSING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lifecycle {
    phase: watch::Sender<u64>,
    /// One reference for each [`Duty`].
    duties: Arc<()>,
    /// One reference for each connection that may still bring a request.
    intake: Arc<()>,
}

/// A transport's part in a shutdown, which waits for it to be dropped.
#[derive(Clone)]
pub(crate) struct Duty {
    phase: watch::Receiver<u64>,
    run: u64,
    _counted: Arc<()>,
}

impl Duty {
    async fn reached(&self, phase: u64) {
        let _ = self.phase.clone().wait_for(|now| *now >= self.run + phase).await;
    }

    /// Take no new connections.
    #[cfg(feature = "http")]
    pub async fn draining(&self) {
        self.reached(DRAINING).await;
    }

    /// Every call has been answered: flush and close.
    pub async fn closing(&self) {
        self.reached(CLOSING).await;
    }
}

/// Checks `done` now and then, for at most `time`. Only a shutdown polls.
pub(crate) async fn settle(time: Duration, done: impl Fn() -> bool) {
    let polling = async {
        while !done() {
            runtime::sleep(Duration::from_millis(2)).await;
        }
    };
    runtime::timeout(time, polling).await;
}

impl Core {
    pub(crate) fn duty(&self) -> Duty {
        let phase = self.lifecycle.phase.subscribe();
        let run = *phase.borrow() / PHASES * PHASES;
        Duty { phase, run, _counted: self.lifecycle.duties.clone() }
    }

    /// The drain waits while this is held.
    #[cfg(feature = "http")]
    pub(crate) fn intake(&self) -> Arc<()> {
        self.lifecycle.intake.clone()
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_draining(&self) -> bool {
        !self.lifecycle.phase.borrow().is_multiple_of(PHASES)
    }

    /// Whether any client is waiting for a response. Among replicas, a parked call or a task can still be reached too.
    fn is_answering(&self) -> bool {
        let jobs: Vec<_> = self.jobs.lock().values().cloned().collect();
        Arc::strong_count(&self.lifecycle.intake) > 1
            || jobs.iter().any(|job| self.store.is_some() || matches!(job.state.lock().place, Place::Attached(_)))
    }

    async fn shut_down(&self, time: Duration) {
        let lifecycle = &self.lifecycle;
        self.listeners.close_all();
        settle(time, || !self.is_answering()).await;
        let jobs: Vec<_> = self.jobs.lock().values().cloned().collect();
        for job in jobs {
            let error = Error::rpc(
                code::INTERNAL_ERROR,
                "The server shut down before the call had finished; it may have run in part",
            );
            job.abort(Some(error), Outcome::Cancelled);
        }
        self.listeners.close_all();
        lifecycle.phase.send_modify(|phase| *phase += 1);
        settle(CLOSING_TIME, || Arc::strong_count(&lifecycle.duties) == 1).await;
        if let Some(replicas) = self.replicas.get() {
            runtime::timeout(CLOSING_TIME, replicas.flush()).await;
        }
        runtime::stderr::flush().await;
        lifecycle.phase.send_modify(|phase| *phase += 1);
    }
}

impl Server {
    /// Closes listeners, gives calls in flight `time` (by default `drain_timeout`) to finish, and ends the rest. It
    /// goes on if the future is dropped. Afterwards the server can be started again.
    pub fn shutdown(&self, time: Option<Duration>) -> impl Future<Output = ()> + Send + use<> {
        let (core, stopped) = (self.core.clone(), self.stopped());
        let begin = |phase: &mut u64| {
            let serving = phase.is_multiple_of(PHASES);
            *phase += u64::from(serving) * DRAINING;
            serving
        };
        if core.lifecycle.phase.send_if_modified(begin) {
            runtime::spawn(async move { core.shut_down(time.unwrap_or(core.options.drain_timeout)).await });
        }
        stopped
    }

    /// Resolves when the next shutdown has ended.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let Duty { mut phase, run, .. } = self.core.duty();
        async move { drop(phase.wait_for(|now| *now >= run + PHASES).await) }
    }
}
