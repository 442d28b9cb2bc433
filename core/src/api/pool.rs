//! Where Rust handlers run: Rust is a host like any other, with a pool of threads that read the wire themselves.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Once};
use std::task::{Context, Waker};

use futures_util::FutureExt;
use tokio::runtime::{Handle, Runtime};

use crate::runtime::{Lane, Work};
use crate::server::Handler;
use crate::{Call, Reply, Server};

/// Handlers that may block at once.
const MAX_THREADS: usize = 256;

pub(super) type Run = Arc<dyn Fn(&Call) + Send + Sync>;

struct Job(Call, Run);

impl Work for Job {
    fn is_stale(&self) -> bool {
        self.0.has_ended()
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

pub(super) struct Pooled(Arc<Pool>, Run);

impl Pooled {
    pub fn new(server: &Server, run: Run) -> crate::Result<Self> {
        Ok(Self(server.core.attachment(|| Ok(Pool { lane: Lane::pool(MAX_THREADS), started: Once::new() }))?, run))
    }
}

impl Handler for Pooled {
    fn start(&self, call: Call) {
        let Pool { lane, started } = &*self.0;
        started.call_once(|| {
            let worker = lane.worker();
            std::thread::spawn(|| {
                worker.run(Arc::new(|Job(call, run)| report(&call, catch_unwind(AssertUnwindSafe(|| run(&call))))))
            });
        });
        lane.push_call(Job(call, self.1.clone()));
    }

    fn waiting(&self, waiting: bool) {
        self.0.lane.excuse(waiting);
    }
}

fn report(call: &Call, outcome: std::thread::Result<()>) {
    if let Err(panic) = outcome {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        call.finish(Reply::Exception { type_name: "panic", message: message.unwrap_or_default(), trace: "" });
    }
}

/// Polls `future` here, and moves it to a runtime only if it has to wait: the one that was current at registration,
/// else one of our own. Never the core's, which user code must not be able to block.
pub(super) fn drive(runtime: Option<&Handle>, call: &Call, future: impl Future<Output = ()> + Send + 'static) {
    static OWN: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the process can start threads"));
    let runtime = runtime.unwrap_or_else(|| OWN.handle());
    let (_context, mut future) = (runtime.enter(), Box::pin(future));
    if future.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending() {
        let call = call.clone();
        runtime.spawn(async move {
            tokio::select! {
                biased;
                outcome = AssertUnwindSafe(future).catch_unwind() => report(&call, outcome),
                _ = call.ended() => {}
            }
        });
    }
}
