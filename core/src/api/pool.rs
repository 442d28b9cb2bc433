//! Where Rust handlers run: Rust is a host like any other, with a pool of threads that read the wire themselves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Once};

use async_task::Runnable;
use futures_util::FutureExt;
use tokio::runtime::{Handle, Runtime};

use crate::runtime::{Lane, Work};
use crate::server::Handler;
use crate::{Call, Reply, Server};

/// Handlers that may block at once.
const MAX_THREADS: usize = 256;

pub(super) type Run = Arc<dyn Fn(&Call, &Lane<Job>) + Send + Sync>;

pub(super) enum Job {
    Start(Call, Run),
    /// An async handler that has had its answer.
    Resume(Runnable, Handle),
}

impl Work for Job {
    fn is_stale(&self) -> bool {
        matches!(self, Self::Start(call, _) if call.has_ended())
    }
}

impl Job {
    fn run(self, lane: &Lane<Self>) {
        match self {
            Self::Start(call, run) => report(&call, catch_unwind(AssertUnwindSafe(|| run(&call, lane)))),
            Self::Resume(task, runtime) => {
                let _context = runtime.enter();
                task.run();
            }
        }
    }
}

struct Pool {
    lane: Lane<Job>,
    started: Once,
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.lane.close();
    }
}

pub(super) struct Pooled {
    pool: Arc<Pool>,
    run: Run,
    /// The handler keeps its thread while it waits for an answer.
    blocks: bool,
}

impl Pooled {
    pub fn new(server: &Server, run: Run, blocks: bool) -> crate::Result<Self> {
        let pool = server.core.attachment(|| Ok(Pool { lane: Lane::pool(MAX_THREADS), started: Once::new() }))?;
        Ok(Self { pool, run, blocks })
    }
}

impl Handler for Pooled {
    fn start(&self, call: Call) {
        let Pool { lane, started } = &*self.pool;
        started.call_once(|| {
            let (worker, lane) = (lane.worker(), lane.clone());
            std::thread::spawn(|| worker.run(Arc::new(move |job| job.run(&lane))));
        });
        lane.push_call(Job::Start(call, self.run.clone()));
    }

    fn waiting(&self, waiting: bool) {
        if self.blocks {
            self.pool.lane.excuse(waiting);
        }
    }
}

fn report(call: &Call, outcome: std::thread::Result<()>) {
    if let Err(panic) = outcome {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        call.finish(Reply::Exception { type_name: "panic", message: message.unwrap_or_default(), trace: "" });
    }
}

/// A task that goes to the pool unless it is run. So a runtime that has shut down does not drop a handler inside its
/// waker, where the call's lock may be held.
struct Woken(Option<Runnable>, Lane<Job>, Handle);

impl Woken {
    fn run(mut self) {
        self.0.take().map(Runnable::run);
    }
}

impl Drop for Woken {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            self.1.push(Job::Resume(task, self.2.clone()));
        }
    }
}

/// Polls `future` here. What the wire wakes goes on in the pool, with no change of thread, and the rest on a runtime:
/// the one that was current at registration, else one of our own. Never the core's, which user code must not block.
pub(super) fn drive(
    runtime: Option<&Handle>,
    lane: &Lane<Job>,
    call: &Call,
    future: impl Future<Output = ()> + Send + 'static,
) {
    static OWN: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the process can start threads"));
    let runtime = runtime.unwrap_or_else(|| OWN.handle());
    let (home, lane, call) = (runtime.clone(), lane.clone(), call.clone());
    let guarded = async move {
        tokio::select! {
            biased;
            outcome = AssertUnwindSafe(future).catch_unwind() => report(&call, outcome),
            _ = call.ended() => {}
        }
    };
    let (task, joined) = async_task::spawn(guarded, move |task| {
        let woken = Woken(Some(task), lane.clone(), home.clone());
        if !crate::runtime::is_reader() {
            home.spawn(async { woken.run() });
        }
    });
    joined.detach();
    let _context = runtime.enter();
    task.run();
}
