//! Runs the core's async logic on whichever thread has the news.
//!
//! A future started with [`run`] is first polled by its starter. When a thread inside a [`scope`] wakes it, typically
//! by reading its reply from a pipe, that thread polls it before the scope ends. Any other wake-up goes to the core
//! thread. So the logic is plain async code, and still a call crosses no thread.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};

use async_task::Runnable;

use super::handle;

thread_local! {
    static IN_SCOPE: Cell<bool> = const { Cell::new(false) };
    static READY: RefCell<VecDeque<Runnable>> = const { RefCell::new(VecDeque::new()) };
}

fn schedule(task: Runnable) {
    if IN_SCOPE.get() {
        READY.with_borrow_mut(|ready| ready.push_back(task));
    } else {
        handle().spawn(async move { scope(|| schedule(task)) });
    }
}

/// Starts `future`, which must not block. Call it with no lock held.
pub fn run(future: impl Future<Output = ()> + Send + 'static) {
    // Without a cooperative budget: outside a tokio task nothing would refill it.
    let (task, joined) = async_task::spawn(tokio::task::unconstrained(future), schedule);
    joined.detach();
    scope(|| schedule(task));
}

/// Runs `work`, and then every future that it woke.
pub fn scope<R>(work: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            let mut context = None;
            while let Some(task) = READY.with_borrow_mut(VecDeque::pop_front) {
                // A panic, also of a runtime that cannot start, drops the future, whose guards fail its one call.
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    context.get_or_insert_with(|| handle().enter());
                    task.run()
                }));
            }
            IN_SCOPE.set(false);
        }
    }
    let _leave = (!IN_SCOPE.replace(true)).then(|| Leave);
    work()
}
